"""Vector autoregressive processes, on a line or a ring, with any law of noise."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve_discrete_lyapunov, solve_triangular

from deltaspeech.errors import InputError
from deltaspeech.gaussian.checks import (
    as_count,
    as_covariance,
    as_numbers,
    check_choice,
    check_ends,
)
from deltaspeech.gaussian.windows import Windows
from deltaspeech.runtime.arrays import as_frames, as_sequences, refuse_masked
from deltaspeech.williams.difference import DifferenceForm, lagged


@dataclass(frozen=True, eq=False)
class ARProcess:
    """x[t] - mean = sum_i A_i (x[t-i] - mean) + L e[t], with LL' = S and independent e.

    Parameters
    ----------
    coefficients, covariance, mean
        A_1..A_p as (p, D, D), S as (D, D), and (D,). A scalar process may give (p,) and numbers.
    ends
        ``"periodic"`` joins a sequence into a ring. With ``"open"`` ends the first p frames have
        the stationary covariance; an unstable process has none, and starts from rest at its mean.
    noise
        The law of e, as a frozen `scipy.stats` distribution such as ``laplace()``; it is shifted
        and scaled to mean 0 and variance 1. Gaussian by default.
    """

    coefficients: Any
    covariance: Any
    mean: Any = None
    _: KW_ONLY
    ends: str = "open"
    noise: Any = None

    def __post_init__(self) -> None:
        check_ends(self.ends)
        lags, covariance, mean = self.coefficients, self.covariance, self.mean
        refuse_masked(lags, "coefficients")
        refuse_masked(mean, "mean")
        if np.ndim(covariance) == 0:
            lags, covariance = np.reshape(lags, (-1, 1, 1)), [[covariance]]
        covariance = as_covariance(covariance, "covariance")
        size = len(covariance)
        mean = np.zeros(size) if mean is None else np.atleast_1d(mean)
        object.__setattr__(
            self, "coefficients", as_numbers(lags, "coefficients", (None, size, size))
        )
        object.__setattr__(self, "covariance", covariance)
        object.__setattr__(self, "mean", as_numbers(mean, "mean", (size,)))
        if self.noise is not None and not (
            hasattr(self.noise, "logpdf") and 0 < self._law[1] < np.inf
        ):
            raise InputError("noise: expected a scipy.stats distribution of finite variance")

    @classmethod
    def fit(
        cls, sequences: Iterable[ArrayLike], order: int, *, coupling: str = "full",
        ends: str = "open", noise: Any = None,
    ) -> ARProcess:  # fmt: skip
        """Fit by least squares over the frames that have p before them, which suits any noise.

        With ``coupling="diagonal"`` each column is a process of its own.
        """
        check_choice(coupling, "coupling", ("full", "diagonal"))
        arrays, span = as_sequences(sequences), as_count(order, "order", 0) + 1
        mean = np.concatenate(arrays).mean(axis=0, dtype=np.float64)
        size = len(mean)
        groups = np.arange(size).reshape((1, -1) if coupling == "full" else (-1, 1))
        count = sum(len(x) if ends == "periodic" else max(len(x) - order, 0) for x in arrays)
        if count <= span * groups.shape[1]:
            raise InputError(f"order {order}: {count} frames with a full past are too few to fit")
        gram = np.zeros((span * size, span * size))
        for frames in arrays:
            padded = _wrapped(frames, order) if ends == "periodic" else frames
            rows = lagged(padded - mean, order).reshape(-1, span * size)
            gram += rows.T @ rows / count
        spread = np.sqrt(np.diag(gram)[:size])
        varies = spread > 1e-10 * abs(mean) + 1e-140
        spread = np.where(varies, spread, 1.0)
        gram *= np.outer(np.tile(varies / spread, span), np.tile(varies / spread, span))
        lags, covariance = np.zeros((order, size, size)), 1e-10 * np.eye(size)
        for now in groups:
            past = (size * np.arange(1, span)[:, None] + now).ravel()
            weights = np.linalg.lstsq(gram[np.ix_(past, past)], gram[np.ix_(past, now)])[0]
            lags[:, now[:, None], now] = weights.reshape(order, len(now), len(now)).mT
            covariance[np.ix_(now, now)] += (
                gram[np.ix_(now, now)] - gram[np.ix_(now, past)] @ weights
            )
        lags, covariance = lags * spread[:, None] / spread, covariance * np.outer(spread, spread)
        return cls(lags, covariance, mean, ends=ends, noise=noise)

    @property
    def order(self) -> int:
        return len(self.coefficients)

    @cached_property
    def stable(self) -> bool:
        """Whether the process forgets its past, and so has a stationary law on a line."""
        return bool(abs(np.linalg.eigvals(self._companion)).max(initial=0) < 1 - 1e-9)

    def difference_form(self, windows: Windows | ArrayLike | None = None) -> DifferenceForm:
        """The B_i and M for p + 1 independent combinations: backward differences by default."""
        offset = self.mean - self.coefficients.sum(axis=0) @ self.mean
        return DifferenceForm.of(self.coefficients, self.covariance, windows, offset)

    def score(self, frames: ArrayLike) -> float:
        """The log density of all of (T, D) frames."""
        centred = as_frames(frames, "frames", len(self.mean)) - self.mean
        if self.ends == "periodic":
            head, padded = centred[:0], _wrapped(centred, self.order)
            jacobian = self.log_jacobian(len(centred))
        else:
            head, padded, jacobian = centred[: self.order], centred, 0.0
        root, start = np.linalg.cholesky(self.covariance), self._start(head.size)
        past = lagged(padded, self.order)
        errors = past[:, 0] - np.tensordot(past[:, 1:], self.coefficients, ([1, 2], [0, 2]))
        white = np.append(np.linalg.solve(start, head.ravel()), np.linalg.solve(root, errors.T))
        jacobian -= len(errors) * np.log(np.diag(root)).sum() + np.log(np.diag(start)).sum()
        if self.noise is None:
            return float(jacobian - (white @ white + len(white) * np.log(2 * np.pi)) / 2)
        centre, scale = self._law
        return float(jacobian + (self.noise.logpdf(centre + scale * white) + np.log(scale)).sum())

    def sample(self, n_frames: int, seed: int | np.random.Generator | None = None) -> np.ndarray:
        """Draw (T, D) frames exactly from the density that `score` gives."""
        rng, shape = np.random.default_rng(seed), (as_count(n_frames, "n_frames"), len(self.mean))
        if self.noise is None:
            white = rng.normal(size=shape)
        else:
            white = (self.noise.rvs(size=shape, random_state=rng) - self._law[0]) / self._law[1]
        frames = white @ np.linalg.cholesky(self.covariance).T
        if self.ends == "periodic":
            modes = np.linalg.solve(self._response(n_frames), np.fft.fft(frames, axis=0)[..., None])
            return self.mean + np.fft.ifft(modes[..., 0], axis=0).real
        head = white[: self.order]
        frames[: self.order] = (self._start(head.size) @ head.ravel()).reshape(head.shape)
        if self.order:
            weights = self._companion[-shape[1] :]
            for t in range(self.order, n_frames):
                frames[t] += weights @ frames[t - self.order : t].ravel()
        return self.mean + frames

    def log_jacobian(self, n_frames: int) -> float:
        """log |d noise / d x| on a ring of N frames: log |1 - a^N| for scalar AR(1)."""
        return float(np.linalg.slogdet(self._response(n_frames)).logabsdet.sum())

    def ring_covariances(self, n_frames: int) -> np.ndarray:
        """(N, D, D): cov(x[t + j], x[t]) at each lag j, on a ring of N frames."""
        transfer = np.linalg.inv(self._response(n_frames))
        return np.fft.ifft(transfer @ self.covariance @ transfer.conj().mT, axis=0).real

    def _response(self, n_frames: int) -> np.ndarray:
        """I - sum_i A_i exp(-iwj) at the ring's N frequencies."""
        turns = np.outer(np.arange(as_count(n_frames, "n_frames")), np.arange(1, self.order + 1))
        phases = np.exp(-2j * np.pi * turns / n_frames)
        response = np.eye(len(self.mean)) - np.tensordot(phases, self.coefficients, 1)
        if abs(np.linalg.eigvals(response)).min() < 1e-13:
            raise InputError(f"the process has a unit root, and no density on a ring of {n_frames}")
        return response

    def _start(self, size: int) -> np.ndarray:
        """The Cholesky factor of the covariance of a sequence's first `size` values."""
        return self._start_root[:size, :size] if size else np.eye(0)

    @cached_property
    def _start_root(self) -> np.ndarray:
        size, order = len(self.mean), self.order
        if self.stable:
            spread = np.tile(np.sqrt(np.diag(self.covariance)), order)
            drive = np.pad(self.covariance, ((order - 1) * size, 0)) / np.outer(spread, spread)
            stationary = solve_discrete_lyapunov(self._companion * spread / spread[:, None], drive)
            return spread[:, None] * np.linalg.cholesky(stationary)
        shifts = (np.kron(np.eye(order, k=-i), a) for i, a in enumerate(self.coefficients, 1))
        roots = np.kron(np.eye(order), np.linalg.cholesky(self.covariance))
        return solve_triangular(np.eye(order * size) - sum(shifts), roots, lower=True)

    @cached_property
    def _companion(self) -> np.ndarray:
        """The matrix that advances p frames, oldest first."""
        size = len(self.mean)
        matrix = np.eye(self.order * size, k=size)
        if self.order:
            matrix[-size:] = np.hstack(self.coefficients[::-1])
        return matrix

    @cached_property
    def _law(self) -> tuple[float, float]:
        return float(self.noise.mean()), float(self.noise.std())


def _wrapped(frames: np.ndarray, order: int) -> np.ndarray:
    return frames[np.arange(-order, len(frames)) % len(frames)]
