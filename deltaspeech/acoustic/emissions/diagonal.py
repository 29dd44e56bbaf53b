"""Gaussian mixtures with diagonal covariances, one per state: their M-step and their growth."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from deltaspeech.acoustic.emissions.loglinear import LogLinear
from deltaspeech.gaussian.regression import UNSEEN
from deltaspeech.gaussian.trajectory import LOG_2PI
from deltaspeech.runtime.ragged import offsets_of, ranges
from deltaspeech.runtime.validation import (
    check_array,
    check_offsets,
    check_variances,
    check_weights,
)


def owners(first: np.ndarray) -> np.ndarray:
    """The state of each component."""
    return np.repeat(np.arange(len(first) - 1), np.diff(first))


def log_weights(weights: np.ndarray) -> np.ndarray:
    """Return log weights, with -1e30 for a weight of zero so that products stay finite."""
    return np.log(weights, out=np.full(len(weights), -1e30), where=weights > 0)


def updated_weights(first: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The M-step for mixture weights."""
    totals = np.add.reduceat(counts, first[:-1])[owners(first)]
    return np.where(totals > UNSEEN, counts / np.maximum(totals, UNSEEN), weights)


def allot(counts: np.ndarray, total: int, least_frames: float) -> np.ndarray:
    """Divide `total` components among the states in proportion to occupancy^0.3."""
    claims = counts**0.3
    most = np.maximum(1, counts // least_frames)
    return np.clip(np.round(total * claims / claims.sum()), 1, most).astype(np.int64)


@dataclass(frozen=True)
class Mixtures:
    """State s has the components first[s]:first[s + 1]."""

    first: np.ndarray  # (states + 1,)
    weights: np.ndarray  # (components,)
    means: np.ndarray  # (components, D)
    variances: np.ndarray  # (components, D)

    @classmethod
    def single(cls, means: np.ndarray, variances: np.ndarray) -> Mixtures:
        """One Gaussian per state."""
        return cls(np.arange(len(means) + 1), np.ones(len(means)), means, variances)

    @property
    def parameters(self) -> int:
        return 2 * self.means.size + len(self.weights) - (len(self.first) - 1)

    @property
    def heaviest(self) -> np.ndarray:
        """Each state's most probable component."""
        return np.lexsort((-self.weights, owners(self.first)))[self.first[:-1]]

    @cached_property
    def loglinear(self) -> LogLinear:
        """The log densities are linear in (1, x, x^2), which is also the statistics' layout."""
        size = self.means.shape[1]
        each, one = np.arange(size), np.full(size, size)
        pairs = np.concatenate([[size], each, each, [size], one, each]).reshape(2, -1).T.copy()
        scaled = self.means / self.variances
        exponent = (LOG_2PI + np.log(self.variances) + scaled * self.means).sum(1)
        constant = log_weights(self.weights) - exponent / 2
        return LogLinear(
            self.first, pairs, np.column_stack([constant, scaled, -0.5 / self.variances])
        )

    def check_stored(self, n_states: int, size: int) -> None:
        shape = check_offsets(self, "first", n_states), size
        check_weights(self, "weights", self.first)
        check_array(self, "means", shape)
        check_variances(self, "variances", shape)

    def updated(
        self, statistics: np.ndarray, floor: np.ndarray | float, smoothing: float = 0.0
    ) -> Mixtures:
        """The M-step. Variances are floored, and smoothed with so many frames of pooled ones."""
        counts = statistics[:, :1]
        sums, squares = np.split(statistics[:, 1:], 2, axis=1)
        seen, safe = counts > UNSEEN, np.maximum(counts, UNSEEN)
        scatter = squares - sums**2 / safe
        variances = (scatter + smoothing * scatter.sum(0) / safe.sum()) / (safe + smoothing)
        return Mixtures(
            self.first,
            updated_weights(self.first, self.weights, counts[:, 0]),
            np.where(seen, sums / safe, self.means),
            np.maximum(np.where(seen, variances, self.variances), floor),
        )

    def split(self, sizes: np.ndarray, rng: np.random.Generator) -> Mixtures:
        """Grow each state towards its size, at most twofold, by halving its heaviest components."""
        state, have = owners(self.first), np.diff(self.first)
        extra = np.clip(sizes - have, 0, have)
        parents = np.lexsort((-self.weights, state))[ranges(self.first[:-1], extra)]
        shift = 0.2 * np.sqrt(self.variances[parents])
        shift *= rng.choice([-1.0, 1.0], shift.shape)
        weights, means = self.weights.copy(), self.means.copy()
        weights[parents] /= 2
        means[parents] += shift
        order = np.argsort(np.append(state, state[parents]), kind="stable")
        return Mixtures(
            offsets_of(have + extra),
            np.append(weights, weights[parents])[order],
            np.vstack([means, means[parents] - 2 * shift])[order],
            np.vstack([self.variances, self.variances[parents]])[order],
        )
