"""One linear dynamical system's checked parameters, with its inference and its EM updates."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from deltaspeech.errors import InputError
from deltaspeech.gaussian import kalman
from deltaspeech.gaussian.kalman import ObservationModel, RegimeSequence, Smoothed, TransitionModel
from deltaspeech.gaussian.regression import UNSEEN, floored, least_squares, residual
from deltaspeech.gaussian.trajectory import LOG_2PI
from deltaspeech.runtime.ragged import Ragged

_ONWARD, _OPENING = 0, 1  # the two transitions


@dataclass(frozen=True, eq=False)
class StateSpace:
    """x[t] = A x[t-1] + N(0, Q), y[t] = C x[t] + d + N(0, R), x[0] ~ N(m1, Q1). NaN is missing."""

    transition: np.ndarray  # A (k, k)
    state_noise: np.ndarray  # Q (k, k)
    loadings: np.ndarray  # C (D, k)
    offset: np.ndarray  # d (D,)
    noise: np.ndarray  # R (D,) or (D, D)
    start_mean: np.ndarray  # m1 (k,)
    start_covariance: np.ndarray  # Q1 (k, k)

    @cached_property
    def transitions(self) -> TransitionModel:
        return TransitionModel.of(
            np.stack([self.transition, 0 * self.transition]),
            np.stack([0 * self.start_mean, self.start_mean]),
            np.stack([self.state_noise, self.start_covariance]),
        )

    @cached_property
    def full_noise(self) -> np.ndarray:
        return self.noise if self.noise.ndim == 2 else np.diag(self.noise)

    @cached_property
    def _complete(self) -> tuple[ObservationModel, np.ndarray | None]:
        return self._observations(np.ones((1, len(self.offset)), bool))

    def _observations(self, seen: np.ndarray) -> tuple[ObservationModel, np.ndarray | None]:
        """Return each missing-data pattern's model, and the matrix that decorrelates a full R."""
        if self.noise.ndim == 1:
            offsets, variances = seen * self.offset, np.where(seen, self.noise, np.inf)
            return ObservationModel.of(self.loadings, offsets, variances), None
        both = seen[:, :, None] & seen[:, None]
        roots = np.linalg.cholesky(np.where(both, self.noise, np.eye(len(self.noise))))
        spread = np.einsum("nii->ni", roots)
        unmix = spread[:, :, None] * np.linalg.inv(roots)
        variances = np.where(seen, spread**2, np.inf)
        return ObservationModel.of(unmix @ self.loadings, np.zeros(seen.shape), variances), unmix

    def problem(
        self, frames: np.ndarray, starts: np.ndarray | int = 0
    ) -> tuple[TransitionModel, ObservationModel, np.ndarray, RegimeSequence]:
        """Return `kalman`'s arguments for sequences laid end to end that begin at `starts`.

        Frames with nothing missing may be a (sequences, T, D) stack.
        """
        n = frames.shape[-2]
        (observations, unmix), (transition, pattern) = self._complete, np.zeros((2, n), np.int64)
        transition[starts] = _OPENING
        if frames.ndim == 2 and (missing := np.isnan(frames)).any():
            seen, pattern = _patterns(missing)
            observations, unmix = self._observations(seen)
            frames = np.where(missing, self.offset, frames)
        if unmix is not None:
            frames = frames - self.offset
            for matrix, rows in zip(unmix, _groups(pattern)):
                frames[rows] = frames[rows] @ matrix.T
        regimes = RegimeSequence(np.arange(n), transition, pattern)
        return self.transitions, observations, frames, regimes

    def expectations(self, frames: Ragged) -> tuple[float, np.ndarray, np.ndarray]:
        """The E-step: the log likelihood, transition moments, and moments of (y - d, x, 1)."""
        problem = self.problem(frames.values, frames.offsets[:-1])
        found, size = kalman.smoothed(*problem), len(self.offset)
        total = np.zeros((size + len(self.transition) + 1,) * 2)
        for seen, moments in self._moments(frames.values, found):
            if not seen.all():
                # Given x and the rest of y, the missing coordinates are linear in both, plus noise.
                lost, kept, noise = np.flatnonzero(~seen), np.flatnonzero(seen), self.full_noise
                cross, fill = noise[lost][:, kept], np.eye(len(total))
                gain = least_squares(cross, noise[kept][:, kept]) if cross.any() else cross
                fill[lost[:, None], kept] = gain
                fill[lost, size:-1] = self.loadings[lost] - gain @ self.loadings[kept]
                moments = fill @ moments @ fill.T
                doubt = noise[lost][:, lost] - gain @ cross.T
                moments[lost[:, None], lost] += moments[-1, -1] * doubt
            total += moments
        return (
            found.log_likelihood,
            kalman.transition_moments(found, problem[3].transition, 2),
            total,
        )

    def _moments(self, frames: np.ndarray, found: Smoothed) -> Iterator[tuple[np.ndarray, ...]]:
        """Each pattern of present coordinates, and its moments with 0 for the missing ones."""
        missing, size = np.isnan(frames), len(self.offset)
        joined = np.column_stack([frames - self.offset, found.means, np.ones(len(frames))])
        joined[:, :size][missing] = 0
        patterns, pattern = _patterns(missing)
        for seen, rows in zip(patterns, _groups(pattern)):
            part = joined[rows]
            moments = part.T @ part
            moments[size:-1, size:-1] += found.covariances[rows].sum(0)
            yield seen, moments

    def updated(
        self, transitions: np.ndarray, observations: np.ndarray,
        free: Mapping[str, np.ndarray], floor: np.ndarray,
    ) -> StateSpace:  # fmt: skip
        """The M-step. `free` says which entries of each parameter may change."""
        k = len(self.transition)
        new: dict[str, np.ndarray] = {}
        if (count := transitions[_ONWARD, -1, -1]) > UNSEEN:
            moments = transitions[_ONWARD, :-1, :-1] / count
            matrix = _refit(moments, self.transition, free["transition"], self.state_noise)
            new |= {"transition": matrix, "state_noise": _semidefinite(residual(moments, matrix))}
        own = np.r_[:k, -1]
        moments = transitions[_OPENING][own][:, own] / transitions[_OPENING, -1, -1]
        mean = moments[:k, -1] if free["start_mean"].all() else self.start_mean
        spread = _semidefinite(residual(moments, mean[:, None]))
        new |= {"start_mean": mean, "start_covariance": spread}
        moments, start = (
            observations / observations[-1, -1],
            np.column_stack([self.loadings, 0 * self.offset]),
        )
        movable = np.column_stack([free["loadings"], free["offset"]])
        matrix = _refit(moments, start, movable, self.full_noise)
        noise = residual(moments, matrix)
        noise = floored(noise, floor) if self.noise.ndim == 2 else np.maximum(np.diag(noise), floor)
        new |= {"loadings": matrix[:, :-1], "offset": self.offset + matrix[:, -1], "noise": noise}
        return replace(self, **{name: value for name, value in new.items() if free[name].any()})

    def expected_log_joint(self, frames: np.ndarray, belief: Smoothed) -> float:
        """The mean of log p(x, y) over a distribution of x."""
        k, transition = len(self.transition), np.zeros(len(frames), np.int64)
        transition[0] = _OPENING
        onward, opening = kalman.transition_moments(belief, transition, 2)
        zeros = np.zeros((k, k + 1))
        total = _log_normal(
            onward, np.column_stack([self.transition, zeros[:, 0]]), self.state_noise
        )
        total += _log_normal(
            opening, np.column_stack([zeros[:, 1:], self.start_mean]), self.start_covariance
        )
        for seen, moments in self._moments(frames, belief):
            own, matrix = np.r_[seen, np.ones(k + 1, bool)], np.pad(self.loadings, [(0, 0), (0, 1)])
            total += _log_normal(moments[own][:, own], matrix[seen], self.full_noise[seen][:, seen])
        return total


def entropy(belief: Smoothed) -> float:
    """Return the entropy of the Gauss-Markov chain with these marginals and lag-one covariances."""
    explained = least_squares(belief.lag_one, belief.covariances[:-1]) @ belief.lag_one.mT
    given_past = np.concatenate([belief.covariances[:1], belief.covariances[1:] - explained])
    return float(np.linalg.slogdet(given_past)[1].sum() + belief.means.size * (1 + LOG_2PI)) / 2


def _patterns(missing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of ~missing, and which of them each frame has."""
    if not missing.any():
        return ~missing[:1], np.zeros(len(missing), np.int64)
    bits = np.packbits(missing, axis=1)
    keys = np.ascontiguousarray(bits).view(f"V{bits.shape[1]}").ravel()
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return ~missing[first], which.astype(np.int64)


def _groups(index: np.ndarray) -> list[Any]:
    """The rows that have each value."""
    if not index.any():
        return [slice(None)]
    return np.split(np.argsort(index, kind="stable"), np.cumsum(np.bincount(index))[:-1])


def _log_normal(moments: np.ndarray, matrix: np.ndarray, covariance: np.ndarray) -> float:
    """The sum of log N(x; matrix (u, 1), covariance), from the moments of (x, u, 1)."""
    sign, log_det = np.linalg.slogdet(covariance)
    if sign <= 0:
        raise InputError("x has no density: state_noise or start_covariance is singular")
    cost = np.trace(np.linalg.solve(covariance, residual(moments, matrix)))
    return -float(cost + moments[-1, -1] * (log_det + len(matrix) * LOG_2PI)) / 2


def _refit(moments: np.ndarray, old: np.ndarray, free: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The likeliest W in x ~ N(W u, noise) that differs from `old` only where `free`."""
    size, new = len(old), old.copy()
    gram = moments[size:, size:]
    slope = moments[:size, size:] - old @ gram
    if (free == free[0]).all() or np.count_nonzero(noise) <= size:  # the rows are separate fits
        for columns in np.unique(free, axis=0) if (free != free[0]).any() else free[:1]:
            block = np.ix_((free == columns).all(1), columns)
            new[block] += least_squares(slope[block], gram[columns][:, columns])
        return new
    (rows, columns), weight = (
        np.nonzero(free),
        least_squares(np.eye(size), noise + 1e-100 * np.eye(size)),
    )
    curvature = weight[rows][:, rows] * gram[columns][:, columns]
    new[free] += least_squares((weight @ slope)[free][None], curvature)[0]
    return new


def _semidefinite(covariance: np.ndarray) -> np.ndarray:
    """Remove the negative eigenvalues that rounding leaves."""
    values, vectors = np.linalg.eigh(covariance)
    lift = (vectors * np.maximum(-values, 0)) @ vectors.T
    return covariance + (lift + lift.T) / 2
