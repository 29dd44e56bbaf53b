"""Mixtures of autoregressions, one per state: x[t] ~ N(b + sum A_i x[t-i], S).

The D coefficients fall into B independent blocks of d each: D blocks of 1 for diagonal matrices,
and one block of D for full ones.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from deltaspeech.acoustic.emissions.diagonal import log_weights, updated_weights
from deltaspeech.acoustic.emissions.full import AllProducts
from deltaspeech.acoustic.emissions.loglinear import LogLinear, symmetric
from deltaspeech.errors import InputError
from deltaspeech.gaussian.regression import UNSEEN, floored, regress, residual
from deltaspeech.gaussian.trajectory import LOG_2PI
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.runtime.validation import (
    check_array,
    check_covariances,
    check_offsets,
    check_weights,
    require,
)
from deltaspeech.trellis.emissions import Emissions

MOST_ORDER = 64
_MOST_MOMENTS = 1 << 27  # over all components: a gibibyte


def check_form(order: int, matrices: str) -> None:
    if matrices not in ("diagonal", "full"):
        raise InputError(f"matrices: expected diagonal or full, got {matrices!r}")
    if order > MOST_ORDER:
        raise InputError(f"order: expected at most {MOST_ORDER}, got {order}")


def lagged(statics: Ragged, order: int, opening: np.ndarray) -> Ragged:
    """The frames that `Regressions` scores: (x[t], x[t-1], ..., x[t-order], 1, 0).

    Before the start, x[0] stands in. x[0] itself has no past, so unless the order is 0, its row is
    (0, ..., 0, log N(x[0]; mean, variance)) for `opening` = (mean, variance), each of D values.
    """
    values, starts = statics.values, statics.offsets[:-1]
    size, first = values.shape[1], np.repeat(starts, statics.lengths)
    out = np.empty((len(values), (order + 1) * size + 2), values.dtype)
    out[:, :size], out[:, -2], out[:, -1] = values, 1, 0
    for lag in range(1, order + 1):
        rows = np.maximum(np.arange(len(values)) - lag, first)
        out[:, lag * size : (lag + 1) * size] = values.take(rows, axis=0)
    if order:
        mean, variance = opening
        costs = (values[starts] - mean) ** 2 / variance + np.log(variance) + LOG_2PI
        out[starts] = 0
        out[starts, -1] = -costs.sum(1) / 2
    return statics.like(out)


@dataclass(frozen=True)
class _Whitened(AllProducts):
    """One regression a state, scored by its whitened residuals.

    Those take (order + 1) D^2 operations, where all products take (order + 1)^2 D^2 / 2.
    """

    residuals: LogLinear  # each state's log normaliser, and then its D residuals

    def emissions(self, frames: Ragged, combine: str = "sum") -> Emissions:
        return self.residuals.emissions(frames, "squares")


@dataclass(frozen=True)
class Regressions:
    """State s has the components first[s]:first[s + 1], of G in all."""

    first: np.ndarray  # (states + 1,)
    weights: np.ndarray  # (G,)
    matrices: np.ndarray  # (G, B, d, order * d): A_1, A_2, ... side by side
    offsets: np.ndarray  # (G, B, d)
    covariances: np.ndarray  # (G, B, d, d)

    @classmethod
    def flat(
        cls, first: np.ndarray, order: int, matrices: str, variance: np.ndarray
    ) -> Regressions:
        """Equal components of white noise with this (D,) variance."""
        size, sizes = len(variance) if matrices == "full" else 1, np.diff(first)
        if first[-1] * len(variance) // size * ((order + 1) * size + 1) ** 2 > _MOST_MOMENTS:
            raise InputError(
                f"order {order} with {matrices} matrices is too large for {first[-1]} components "
                f"of {len(variance)} columns: their statistics would pass 1 GiB"
            )
        offsets = np.zeros((first[-1], len(variance) // size, size))
        covariances = (offsets + variance.reshape(-1, size))[..., None] * np.eye(size)
        zeros = np.zeros((*offsets.shape, order * size))
        return cls(first, np.repeat(1 / sizes, sizes), zeros, offsets, covariances)

    @property
    def order(self) -> int:
        return self.matrices.shape[3] // self.matrices.shape[2]

    @property
    def parameters(self) -> int:
        spread = (self.covariances.size + self.offsets.size) // 2
        free_weights = len(self.weights) - len(self.first) + 1
        return self.matrices.size + self.offsets.size + spread + free_weights

    def check_stored(self, n_states: int, n_statics: int) -> None:
        count = check_offsets(self, "first", n_states)
        check_weights(self, "weights", self.first)
        _, blocks, size = check_array(self, "offsets", (count, None, None))
        require(blocks * size == n_statics, self, "offsets", f"{n_statics} for each component")
        order = min(self.matrices.size // (count * n_statics * size), MOST_ORDER)
        check_array(self, "matrices", (count, blocks, size, order * size))
        check_covariances(self, "covariances", (count, blocks, size, size))

    def dense(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the full A (G, order, D, D), b (G, D) and S (G, D, D)."""
        (count, blocks, size), order = self.offsets.shape, self.order
        lags, apart = self.matrices.reshape(count, blocks, size, order, size), np.eye(blocks)
        square = blocks * size, blocks * size
        return (
            np.einsum("gbipj,bc->gpbicj", lags, apart).reshape(count, order, *square),
            self.offsets.reshape(count, -1),
            np.einsum("gbij,bc->gbicj", self.covariances, apart).reshape(count, *square),
        )

    def shifted(self, by: np.ndarray) -> Regressions:
        """Return the equivalent model of x + by."""
        blocks = by.reshape(self.offsets.shape[1:])
        past = (self.matrices @ np.tile(blocks, self.order)[:, :, None])[..., 0]
        return replace(self, offsets=self.offsets + blocks - past)

    @cached_property
    def _whitening(self) -> tuple[np.ndarray, np.ndarray]:
        """L^-1 for S = L L', and each component's log normaliser."""
        roots = np.linalg.cholesky(self.covariances)
        log_roots = np.log(np.einsum("gbii->gbi", roots)).sum((1, 2))
        return np.linalg.inv(roots), -log_roots - self.offsets[0].size * LOG_2PI / 2

    @cached_property
    def loglinear(self) -> LogLinear:
        """The features are z z' for z = (x, its past, 1), then the opening score, and then 1.

        Each entry of the upper triangle comes for every block in turn.
        """
        count, blocks, size = self.offsets.shape
        inverse, normalizers = self._whitening
        rest = np.concatenate([self.matrices, self.offsets[..., None]], axis=3)
        whiten = np.concatenate([inverse, -inverse @ rest], axis=3)
        rows, columns = np.triu_indices(whiten.shape[3])
        terms = (whiten.mT @ whiten)[:, :, rows, columns] * np.where(rows == columns, -0.5, -1)
        terms[:, 0, -1] += normalizers
        one = (self.order + 1) * blocks * size
        places = np.arange(one).reshape(-1, blocks, size).swapaxes(0, 1).reshape(blocks, -1)
        places = np.column_stack([places, np.full(blocks, one)])
        pairs = np.column_stack([places.T[rows].ravel(), places.T[columns].ravel()])
        pairs = np.vstack([pairs, [one + 1, one + 2], [one + 2, one + 2]])
        parts = terms.mT.reshape(count, -1), np.ones(count), log_weights(self.weights)
        coefficients = np.ascontiguousarray(np.column_stack(parts))
        if size == 1 or self.order < 2 or count >= len(self.first):
            return (AllProducts if size > 1 else LogLinear)(self.first, pairs, coefficients)
        linear = np.zeros((count, 1 + size, one + 2))
        linear[:, 0, one], linear[:, 0, -1], linear[:, 1:, :-1] = normalizers, 1, whiten[:, 0]
        entries = np.column_stack([np.arange(one + 2), np.full(one + 2, one + 2)])
        residuals = LogLinear(self.first * (1 + size), entries, linear.reshape(-1, one + 2))
        return _Whitened(self.first, pairs, coefficients, residuals)

    def moments(self, statistics: np.ndarray) -> np.ndarray:
        """Unpack the statistics into the (G, B, n, n) sums of z z'."""
        count, blocks, size = self.offsets.shape
        upper = statistics[:, :-2].reshape(count, -1, blocks).mT
        return symmetric(upper, (self.order + 1) * size + 1)

    def updated(
        self, statistics: np.ndarray, floor: np.ndarray, prior: np.ndarray, prior_frames: float
    ) -> Regressions:
        """The M-step for the likelihood plus `log_prior`, with S at least diag(floor)."""
        moments, shape = self.moments(statistics), self.offsets.shape[1:]
        matrices, offsets, covariances = regress(moments, shape[1], prior, prior_frames)
        seen = moments[:, :, -1:, -1:] > UNSEEN
        return replace(
            self,
            weights=updated_weights(self.first, self.weights, statistics[:, -1]),
            matrices=np.where(seen, matrices, self.matrices),
            offsets=np.where(seen[..., 0], offsets, self.offsets),
            covariances=floored(
                np.where(seen, covariances, self.covariances), floor.reshape(shape)
            ),
        )

    def log_prior(self, prior: np.ndarray, prior_frames: float) -> float:
        """The expected log likelihood of so many frames per component, offsets aside.

        `prior` is their (B, n - 1, n - 1) covariance of x and its past.
        """
        inverse, normalizers = self._whitening
        costs = (inverse @ residual(prior, self.matrices) * inverse).sum()
        return prior_frames * float(normalizers.sum() - costs / 2)
