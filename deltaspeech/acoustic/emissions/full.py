"""Gaussian mixtures with full covariances, one per state."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from deltaspeech.acoustic.emissions.diagonal import log_weights, updated_weights
from deltaspeech.acoustic.emissions.loglinear import LogLinear, symmetric
from deltaspeech.gaussian.regression import UNSEEN, centred, floored, pooled
from deltaspeech.gaussian.sums import weighted_products
from deltaspeech.gaussian.trajectory import LOG_2PI
from deltaspeech.runtime.validation import (
    check_array,
    check_covariances,
    check_offsets,
    check_weights,
)

_LEAST_VARIANCE = 1e-4  # what a constant column counts as having, when the floor is set


class AllProducts(LogLinear):
    """A `LogLinear` over most pairs of columns, whose statistics are matrix products."""

    def statistics(self, frames: np.ndarray, occupancy: np.ndarray) -> np.ndarray:
        n = len(self.coefficients)
        if n > len(self.first) - 1:  # mixtures need the features anyway, for their posteriors
            return super().statistics(frames, occupancy)
        entries = occupancy["frame"], occupancy["state"], occupancy["weight"]
        return weighted_products(frames, *entries, n, self.pairs)


@dataclass(frozen=True)
class FullMixtures:
    """State s has the components first[s]:first[s + 1]."""

    first: np.ndarray  # (states + 1,)
    weights: np.ndarray  # (components,)
    means: np.ndarray  # (components, D)
    variances: np.ndarray  # (components, D, D)

    @classmethod
    def spherical(cls, means: np.ndarray) -> FullMixtures:
        """One Gaussian per state, with the identity for its covariance."""
        n, size = means.shape
        return cls(np.arange(n + 1), np.ones(n), means, np.tile(np.eye(size), (n, 1, 1)))

    @property
    def parameters(self) -> int:
        n, size = self.means.shape
        return n * size * (size + 3) // 2 + n - (len(self.first) - 1)

    def check_stored(self, n_states: int, size: int) -> None:
        n = check_offsets(self, "first", n_states)
        check_weights(self, "weights", self.first)
        check_array(self, "means", (n, size))
        check_covariances(self, "variances", (n, size, size))

    @cached_property
    def loglinear(self) -> LogLinear:
        """The features and statistics are the upper triangle of z z', for z = (x, 1)."""
        size = self.means.shape[1]
        deviations = np.sqrt(np.einsum("gii->gi", self.variances))[:, :, None]
        roots = np.linalg.cholesky(self.variances / (deviations * deviations.mT))
        # The rows of `whiten` take z to independent standard normals.
        inverse = np.linalg.inv(roots) / deviations.mT
        whiten = np.concatenate([inverse, -inverse @ self.means[:, :, None]], axis=2)
        rows, columns = np.triu_indices(size + 1)
        coefficients = (whiten.mT @ whiten)[:, rows, columns] * np.where(rows == columns, -0.5, -1)
        log_roots = np.log(np.einsum("gii->gi", roots * deviations)).sum(1)
        coefficients[:, -1] += log_weights(self.weights) - log_roots - size * LOG_2PI / 2
        pairs = np.column_stack([rows, columns])
        return AllProducts(self.first, pairs, np.ascontiguousarray(coefficients))

    def updated(self, statistics: np.ndarray, floor: np.ndarray) -> FullMixtures:
        """Re-estimate the weights, means and floored covariances from the statistics."""
        size, counts = self.means.shape[1], statistics[:, -1]
        moments = symmetric(statistics, size + 1) / np.maximum(counts, UNSEEN)[:, None, None]
        means, seen = moments[:, :-1, -1:], counts[:, None] > UNSEEN
        scatter = moments[:, :-1, :-1] - means * means.mT
        return FullMixtures(
            self.first,
            updated_weights(self.first, self.weights, counts),
            np.where(seen, means[:, :, 0], self.means),
            floored(np.where(seen[:, None], scatter, self.variances), floor),
        )

    def smoothed(
        self, statistics: np.ndarray, smoothing: float, floor_share: float
    ) -> FullMixtures:
        """The M-step, with `smoothing` frames of the pooled covariance added to each component's.

        No covariance falls under `floor_share` of the pooled variances.
        """
        moments = symmetric(statistics, self.means.shape[1] + 1)
        (counts, means, scatter), within = centred(moments), pooled(moments)
        prior = max(smoothing, UNSEEN)
        floor = floor_share * np.maximum(np.diag(within), _LEAST_VARIANCE)
        return FullMixtures(
            self.first,
            updated_weights(self.first, self.weights, counts.ravel()),
            np.where(counts[:, 0] > UNSEEN, means[:, :, 0], self.means),
            floored((scatter + prior * within) / (counts + prior), floor),
        )
