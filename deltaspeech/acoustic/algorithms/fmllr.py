"""Affine transforms of the frames that fit a speaker to a model (fMLLR), or a model to its data.

One matrix acts on every block of an augmented frame, and the offset on the statics alone, so the
result is still W times the transformed statics.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from operator import add
from typing import NamedTuple

import numpy as np

from deltaspeech.acoustic.batch import AlignedBatch, Batch
from deltaspeech.acoustic.emissions.diagonal import owners
from deltaspeech.acoustic.emissions.loglinear import symmetric
from deltaspeech.acoustic.hmm import HMM
from deltaspeech.runtime.jit import kernel
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.trellis.best import n_best
from deltaspeech.trellis.graphs import Weights
from deltaspeech.trellis.lattices import Lattices

_BLOCK_VALUES = 100_000  # products formed at once, which then stay in the cache
_ROUGH_FRAMES = 2500
_SWEEPS = 15
_SILENCE_WEIGHT = 0.1


class RowStatistics(NamedTuple):
    """The objective of rows w = [A, b] is count log|A| + sum_i (w_i k_i - w_i G_i w_i / 2)."""

    count: float  # type: ignore[assignment]
    quadratic: np.ndarray  # G: (D, columns, columns)
    linear: np.ndarray  # k: (D, columns)


def weighted_scatter(inputs: np.ndarray, precisions: np.ndarray) -> np.ndarray:
    """G_i = sum over rows n of precisions[n, i] * inputs[n] inputs[n]'."""
    size, precisions = inputs.shape[1], precisions.astype(np.float32, copy=False)
    n_pairs = size * (size + 1) // 2
    sums, block = np.zeros((n_pairs, precisions.shape[1])), max(_BLOCK_VALUES // n_pairs, 256)
    products = np.empty((n_pairs, block), np.float32)
    for low in range(0, len(inputs), block):
        columns = np.ascontiguousarray(inputs[low : low + block].T, np.float32)
        _products(columns, products)
        sums += products[:, : columns.shape[1]] @ precisions[low : low + block]
    return symmetric(sums.T, size)


@kernel
def _products(columns: np.ndarray, out: np.ndarray) -> None:
    row = 0
    for i in range(len(columns)):
        for j in range(i, len(columns)):
            first, second, product = columns[i], columns[j], out[row]
            for n in range(len(first)):
                product[n] = first[n] * second[n]
            row += 1


def best_rows(statistics: RowStatistics) -> np.ndarray:
    """Maximise the objective row by row from the identity, and return the (D, columns) rows."""
    count, quadratic, linear = statistics
    ridge = 1e-7 * np.trace(quadratic, axis1=1, axis2=2)[:, None, None] * np.eye(linear.shape[1])
    rows = np.eye(*linear.shape)
    _sweep(float(count), np.linalg.inv(quadratic + ridge), linear, rows, np.eye(len(rows)))
    return rows


@kernel
def _sweep(
    count: float, inverses: np.ndarray, linear: np.ndarray, rows: np.ndarray, duals: np.ndarray
) -> None:
    """`duals` is the inverse of A, transposed: its row i is proportional to row i's cofactors."""
    size, columns = rows.shape
    along, base = np.empty(columns), np.empty(columns)
    for step in range(_SWEEPS * size):
        i, square, cross = step % size, 0.0, 0.0
        for j in range(columns):
            first = second = 0.0
            for k in range(size):
                first += inverses[i, j, k] * duals[i, k]
            for k in range(columns):
                second += inverses[i, j, k] * linear[i, k]
            along[j], base[j] = first, second
        for j in range(size):
            square += duals[i, j] * along[j]
            cross += duals[i, j] * base[j]
        # The root that keeps the determinant positive.
        factor = (np.sqrt(cross**2 + 4 * square * count) - cross) / (2 * square)
        for j in range(columns):
            rows[i, j] = factor * along[j] + base[j]
        for k in range(size):
            duals[i, k] /= factor * square + cross
        for j in range(size):
            if j != i:
                overlap = 0.0
                for k in range(size):
                    overlap += rows[i, k] * duals[j, k]
                for k in range(size):
                    duals[j, k] -= overlap * duals[i, k]


@dataclass(frozen=True)
class Adapter:
    """Estimates each group's transform for a model.

    The prior is `prior_frames` frames drawn from the model itself, which call for no transform. A
    group with little audio therefore stays close to where it was.
    """

    hmm: HMM
    silent: np.ndarray  # (states,)
    prior_frames: float

    def adapt_afresh(self, batch: AlignedBatch) -> AlignedBatch:
        """Adapt statics that are not adapted yet: a rough transform picks the components."""
        return self.adapt(self.adapt(batch, batch.statics, _ROUGH_FRAMES), batch.statics)

    def adapt(self, batch: AlignedBatch, base: Ragged, enough: int = 2**40) -> AlignedBatch:
        """Transform `base` to suit the batch's paths. The batch's statics pick the components.

        Of a group with several times `enough` frames, only evenly spaced ones are used.
        """
        hmm, paths, out = self.hmm, batch.paths, base.values.copy()
        frames, frame = hmm.frames(base).values, base.rows(paths.utterance)
        picking = frames if batch.statics is base else hmm.frames(batch.statics).values
        frame_group = np.repeat(batch.group, base.lengths)
        for group in np.unique(batch.group[paths.utterance]):
            own = np.flatnonzero(frame_group[frame] == group)
            step = max(len(own) // enough, 1)
            rows, states = frame[own[::step]], paths.states.values[own[::step]]
            component = hmm.loglinear.best_components(picking, rows, states)[0][:, 0]
            weights = step * self._component_weights[component]
            found = self._statistics(frames.take(rows, axis=0), component, weights)
            affine = best_rows(RowStatistics(*map(add, found, self._prior))).astype(out.dtype)
            members = np.flatnonzero(frame_group == group)
            out[members] = base.values.take(members, axis=0) @ affine[:, :-1].T + affine[:, -1]
        return replace(batch, statics=base.like(out))

    def adapt_within(
        self, batch: Batch, found: Lattices, weights: Weights, passes: int
    ) -> AlignedBatch:
        """Adapt to the lattices' best paths, and choose those again, `passes` times in all."""
        base = batch.statics
        adapted = self.adapt_afresh(batch.with_paths(n_best(found, 1, weights)))
        for _ in range(passes - 1):
            paths = n_best(self.hmm.rescored(adapted.statics, found), 1, weights)
            adapted = self.adapt(adapted.with_paths(paths), base)
        return adapted

    @cached_property
    def _component_weights(self) -> np.ndarray:
        return np.where(self.silent, _SILENCE_WEIGHT, 1.0)[owners(self.hmm.mixtures.first)]

    @cached_property
    def _gaussians(self) -> tuple[np.ndarray, np.ndarray]:
        """The components' precisions and means, in the precision of the statistics."""
        mixtures = self.hmm.mixtures
        return (1 / mixtures.variances).astype(np.float32), mixtures.means.astype(np.float32)

    @cached_property
    def _prior(self) -> RowStatistics:
        mixtures, n_blocks = self.hmm.mixtures, len(self.hmm.windows)
        weights = mixtures.weights * self._component_weights
        weights *= self.prior_frames / weights.sum()
        prior = self._statistics(mixtures.means, np.arange(len(weights)), weights)
        variances = mixtures.variances.reshape(n_blocks * len(weights), -1)
        each = np.arange(variances.shape[1])
        prior.quadratic[:, each, each] += (np.repeat(weights, n_blocks) / variances.T) @ variances
        return prior

    def _statistics(
        self, frames: np.ndarray, component: np.ndarray, weights: np.ndarray
    ) -> RowStatistics:
        windows = self.hmm.windows
        size = frames.shape[1] // len(windows)
        inputs = np.empty((len(frames), len(windows), size + 1), np.float32)
        inputs[..., :-1] = frames.reshape(len(frames), len(windows), size)
        inputs[..., -1] = windows.apply(np.ones((1, 1)))[0]
        inputs = inputs.reshape(-1, size + 1)
        precisions, means = (table.take(component, axis=0) for table in self._gaussians)
        precisions *= weights.astype(np.float32)[:, None]
        linear = (precisions * means).reshape(-1, size).T @ inputs
        quadratic = weighted_scatter(inputs, precisions.reshape(-1, size))
        return RowStatistics(len(windows) * weights.sum(), quadratic, linear.astype(np.float64))
