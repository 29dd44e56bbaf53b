"""A stationary product of Gaussian experts, and its conversion to and from an autoregression."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from numpy.typing import ArrayLike

from deltaspeech.errors import InputError
from deltaspeech.gaussian.checks import as_count, as_numbers, check_ends
from deltaspeech.gaussian.scoring import fit_precisions, spectral_objective
from deltaspeech.gaussian.trajectory import LOG_2PI, Experts, check_determines_statics
from deltaspeech.gaussian.windows import Windows
from deltaspeech.runtime.arrays import as_frames, as_sequences, refuse_masked
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.williams.autoregression import ARProcess


@dataclass(frozen=True, eq=False)
class ProductOfExperts:
    """p(x) = exp(-sum_t sum_k a_k (w_k * (x - mean))[t]^2 / 2) / Z, for each column of x.

    Parameters
    ----------
    windows, precisions, mean
        The K filters w_k, the a_k as (K, D), and (D,). For one column, (K,) and a number will do.
    ends
        ``"open"`` uses the windows' edge rule: a trajectory HMM with one state. ``"periodic"``
        joins a sequence into a ring, where some a_k may be negative if the product stays proper.
    """

    windows: Windows
    precisions: Any
    mean: Any = None
    _: KW_ONLY
    ends: str = "open"

    def __post_init__(self) -> None:
        check_ends(self.ends)
        refuse_masked(self.mean, "mean")
        given = np.array(self.precisions, object).ndim
        shape = (len(self.windows),) if given == 1 else (len(self.windows), None)
        precisions = as_numbers(self.precisions, "precisions", shape).reshape(shape[0], -1)
        mean = np.zeros(precisions.shape[1]) if self.mean is None else np.atleast_1d(self.mean)
        object.__setattr__(self, "precisions", precisions)
        object.__setattr__(self, "mean", as_numbers(mean, "mean", precisions.shape[1:]))

    @classmethod
    def fit(
        cls, sequences: Iterable[ArrayLike], windows: Windows, *, ends: str = "open"
    ) -> ProductOfExperts:
        """The positive precisions of greatest likelihood, Z included, about the sample mean."""
        check_ends(ends)
        check_determines_statics(windows)
        data = Ragged.of(as_sequences(sequences))
        mean, count = data.values.mean(axis=0, dtype=np.float64), len(data.values)
        data = data.like(data.values - mean)
        if ends == "periodic":
            sizes, repeats = np.unique(data.lengths, return_counts=True)
            gains = np.concatenate([_gains(windows, size) for size in sizes])
            energies = np.sum([_gains(windows, len(x)).T @ _power(x) for x in data], 0) / count
        else:
            gains, outputs = _gains(windows, 4096), windows.apply_each(data).values
            energies = np.einsum("ti,ti->i", outputs, outputs).reshape(len(windows), -1) / count
        if (silent := energies <= 1e-24 * mean**2).any():
            window, column = np.argwhere(silent)[0]
            raise InputError(f"column {column}: window {window} sees no variation to fit")
        paths = data.like(np.zeros(count, np.int32))

        def on_a_line(precisions: np.ndarray) -> tuple[float, np.ndarray]:
            found = _table(windows, precisions).gradient(
                data, paths, np.arange(len(data)), np.full(len(data), 1 / count)
            )
            return found.scores.sum() / count, found.precisions.reshape(precisions.shape)

        objective: Any = on_a_line
        if ends == "periodic":
            objective = spectral_objective(gains, np.repeat(repeats / count, sizes), energies)
        return cls(windows, fit_precisions(objective, gains, energies), mean, ends=ends)

    @classmethod
    def from_ar(cls, process: ARProcess) -> ProductOfExperts:
        """Experts on backward differences with the process's density, on a ring of any size.

        |1 - sum_j a_j exp(-iwj)|^2 is a polynomial in u = 2 - 2 cos w, and the k-th difference
        has power u^k. Some precisions may come out negative.
        """
        if process.noise is not None:
            raise InputError("Gaussian experts cannot equal a process with another law of noise")
        matrices = np.concatenate([process.coefficients, process.covariance[None]])
        if (matrices * (1 - np.eye(len(process.mean)))).any():
            raise InputError(
                "the process couples its columns, and these experts do not; "
                "its difference_form() is the same density with one matrix M for each frame"
            )
        precisions = np.zeros((process.order + 1, len(process.mean)))
        for d, (*lags, variance) in enumerate(np.einsum("idd->di", matrices)):
            series = _cosine_series(np.append(1.0, np.negative(lags))) / variance
            powers = Chebyshev(series)(Polynomial([1.0, -0.5])).coef
            precisions[: len(powers), d] = powers
        return cls(Windows.backward(process.order), precisions, process.mean, ends="periodic")

    def to_ar(self) -> ARProcess:
        """The stable autoregression with the same spectrum. On a ring the densities are equal.

        The precision at frequency w, sum_k a_k |w_k(w)|^2, must be positive for every w. Its roots
        pair as z and 1 / z, and the process takes those inside the unit circle.
        """
        size, spectra = len(self.mean), np.array([*map(_cosine_series, _filters(self.windows))])
        lags, variances = np.zeros((self.windows.span - 1, size, size)), np.empty(size)
        for d, series in enumerate(self.precisions.T @ spectra):
            spectrum = Chebyshev(series).trim(1e-15 * abs(series).max())
            cosines = np.append(spectrum.deriv().roots().real.clip(-1, 1), [-1, 1])
            worst = cosines[spectrum(cosines).argmin()]
            if spectrum(worst) <= 1e-14 * abs(series).max():
                raise InputError(
                    f"no AR process exists: in column {d} the experts' precision is "
                    f"{spectrum(worst):.3g} at {np.arccos(worst):.3g} radians per frame, "
                    "and it must be positive at every frequency"
                )
            roots = spectrum.roots().astype(complex)
            poles = 1 / (roots + np.sqrt(roots - 1) * np.sqrt(roots + 1))
            polynomial = np.atleast_1d(np.poly(poles)).real
            lags[: len(poles), d, d] = -polynomial[1:]
            variances[d] = polynomial @ polynomial / series[0]
        return ARProcess(lags, np.diag(variances), self.mean, ends=self.ends)

    def log_z(self, n_frames: int) -> float:
        """log Z for T frames: (T D log 2 pi - log |precision matrix|) / 2."""
        return -self.score(np.tile(self.mean, (as_count(n_frames, "n_frames"), 1)))

    def score(self, frames: ArrayLike) -> float:
        """The log density of (T, D) frames."""
        centred = as_frames(frames, "frames", len(self.mean)) - self.mean
        if self.ends == "periodic":
            modes = self._modes(len(centred))
            return float(np.sum(np.log(modes) - modes * _power(centred) - LOG_2PI) / 2)
        path = Ragged.of([np.zeros(len(centred), np.int32)])
        return float(self._line.log_densities(Ragged.of([centred]), path, np.zeros(1, np.int64))[0])

    def sample(self, n_frames: int, seed: int | np.random.Generator | None = None) -> np.ndarray:
        """(T, D) frames, drawn exactly."""
        shape = as_count(n_frames, "n_frames"), len(self.mean)
        white = np.random.default_rng(seed).normal(size=shape)
        if self.ends == "periodic":
            modes = np.fft.fft(white, axis=0) / np.sqrt(self._modes(n_frames))
            return self.mean + np.fft.ifft(modes, axis=0).real
        return self.mean + self._line.moments(np.zeros(n_frames, np.int32), white)[0]

    def _modes(self, n_frames: int) -> np.ndarray:
        """(N, D): the eigenvalues of the circulant precision matrix."""
        modes = _gains(self.windows, n_frames) @ self.precisions
        if modes.min() <= 0:
            raise InputError(f"the experts have no finite Z on a ring of {n_frames} frames")
        return modes

    @cached_property
    def _line(self) -> Experts:
        if self.precisions.min() < 0:
            raise InputError("precisions: a negative one needs periodic ends")
        for used in np.unique(self.precisions.T > 0, axis=0):
            n_frames = 2 * self.windows.span
            rows = self.windows.matrix(n_frames) * np.tile(used, n_frames)[:, None]
            if np.linalg.matrix_rank(rows) < n_frames:
                raise InputError("the experts have no finite Z: give the filter [1] some precision")
        return _table(self.windows, self.precisions)


def _table(windows: Windows, precisions: np.ndarray) -> Experts:
    return Experts(windows, precisions.reshape(1, -1), np.zeros((1, precisions.size)))


def _filters(windows: Windows) -> np.ndarray:
    """(K, span): W's rows away from the edges."""
    return windows.taps[-1, windows.reach[0]]


def _gains(windows: Windows, n_frames: int) -> np.ndarray:
    """(N, K): each filter's power at the frequencies of a ring."""
    turns = np.outer(np.arange(n_frames), np.arange(windows.span)) / n_frames
    return abs(np.exp(-2j * np.pi * turns) @ _filters(windows).T) ** 2


def _power(frames: np.ndarray) -> np.ndarray:
    return abs(np.fft.fft(frames, axis=0, norm="ortho")) ** 2


def _cosine_series(taps: np.ndarray) -> np.ndarray:
    """The c_j in |sum_j taps[j] exp(-iwj)|^2 = sum_j c_j cos(jw)."""
    series = np.correlate(taps, taps, "full")[len(taps) - 1 :]
    return np.append(series[0], 2 * series[1:])
