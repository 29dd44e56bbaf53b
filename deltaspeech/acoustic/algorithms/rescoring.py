"""Rescoring lattices with one full-covariance Gaussian a state, over a long span of frames.

Diagonal mixtures cannot see how a frame's coefficients move together with those of its neighbours.
A full covariance can, but costs ten times as much to score, so it is scored only in lattices.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from deltaspeech.acoustic.algorithms.lda import class_sums, discriminants, project
from deltaspeech.acoustic.batch import AlignedBatch, Batch
from deltaspeech.gaussian.regression import centred, pooled
from deltaspeech.gaussian.sums import totals_by
from deltaspeech.gaussian.whitened import WhitenedGaussians
from deltaspeech.gaussian.windows import Windows
from deltaspeech.runtime.ragged import Ragged, offsets_of
from deltaspeech.runtime.shards import Shards
from deltaspeech.runtime.validation import check_array, check_indices, check_number
from deltaspeech.trellis.best import n_best
from deltaspeech.trellis.graphs import NON_EMITTING, Paths, Weights
from deltaspeech.trellis.lattices import Lattices

_SPLICE = Windows(list(np.eye(17)[::4]))  # the frames at -8, -4, 0, 4 and 8
_SHARE = 0.5
_SMOOTHING = 200.0  # frames of the covariance within all states, added to each state's
_NOISE = 0.01  # a variance added to every column, since spliced columns may repeat each other
_CLASSES = 256
_PRIOR_FRAMES = 60.0
_CHUNK = 200_000  # frames


@dataclass(frozen=True)
class Rescorer:
    """A state's score becomes (1 - share) times its old one, plus share log N(z_t; m + b, S).

    z_t is the projection of the spliced frames around t. The bias b belongs to the speaker and to
    the state's regression class, which holds states with similar means.
    """

    splice: Windows
    projection: np.ndarray  # (spliced columns, D)
    gaussians: WhitenedGaussians  # one for each state
    classes: np.ndarray  # (states,)
    share: float
    prior_frames: float  # of zero, added to the residuals that a bias is the mean of

    @classmethod
    def train(cls, shards: Shards[AlignedBatch], n_states: int, dimensions: int, seed: int) -> Self:
        """Fit LDA and the Gaussians to frames whose variance within a state is about 1."""
        from scipy.cluster.vq import kmeans, vq

        sums, scatter = shards.sum(class_sums, _SPLICE, n_states)
        noise = _NOISE * sums[:, 0].sum() * np.eye(len(scatter))
        projection = discriminants(sums, scatter + noise)[:, :dimensions].copy()
        size = projection.shape[1]
        moments = np.zeros((n_states, size + 1, size + 1))
        for frames, states in _chunks(shards, projection):
            _add_moments(moments, frames, states)
        (counts, means, scatters), within = centred(moments), pooled(moments)
        covariances = (scatters + _SMOOTHING * within) / (counts + _SMOOTHING)
        gaussians = WhitenedGaussians.of(means[:, :, 0], covariances + _NOISE * np.eye(size))
        rng = np.random.default_rng(seed)
        centres, _ = kmeans(gaussians.means, rng.permutation(gaussians.means)[:_CLASSES])
        classes = vq(gaussians.means, centres)[0].astype(np.int64)
        return cls(_SPLICE, projection, gaussians, classes, _SHARE, _PRIOR_FRAMES)

    @property
    def parameters(self) -> int:
        return self.projection.size + self.gaussians.parameters

    def check_stored(self, n_states: int, n_columns: int) -> None:
        self.splice.check_stored()
        _, size = check_array(self, "projection", (len(self.splice) * n_columns, None))
        self.gaussians.check_stored(n_states, size)
        check_indices(self, "classes", n_states, n_states)
        check_number(self, "share", 0, 1)
        check_number(self, "prior_frames", 1, 1e12)

    def rescored(self, batch: Batch, found: Lattices, weights: Weights) -> Lattices:
        """Rescore the batch's lattices, adapt to their best paths, and rescore with the biases."""
        frames = project(batch.statics, self.splice, self.projection)
        emits = np.flatnonzero(found.points["state"] != NON_EMITTING)
        points, n_frames = found.points[emits], len(frames.values)
        frame = frames.offsets[found.owners[emits]] + points["frame"]
        # Many points share a state and a frame. In order of state, its Gaussian stays in the cache.
        keys, pair = np.unique(
            points["state"].astype(np.int64) * n_frames + frame, return_inverse=True
        )
        state, frame = np.divmod(keys, n_frames)

        def with_biases(biases: np.ndarray, which: np.ndarray) -> Lattices:
            own = self.gaussians.log_densities(frames.values, frame, state, biases, which)
            scored = found.points.copy()
            scored["score"][emits] += self.share * (own[pair] - points["score"])
            return found._replace(points=scored)

        plain = with_biases(np.zeros((1, frames.values.shape[1])), np.zeros_like(state))
        if np.bincount(batch.group).max() < 2:
            return plain
        biases = self.biases(frames, n_best(plain, 1, weights), batch.group)
        which = frames.owners[frame] * biases.shape[1] + self.classes[state]
        return with_biases(biases.reshape(-1, biases.shape[2]), which)

    def biases(self, frames: Ragged, paths: Paths, group: np.ndarray) -> np.ndarray:
        """Return (utterances, classes, D) mean residuals over the rest of each utterance's group.

        An utterance's own path is left out, or the biases would confirm its errors.
        """
        states, n_classes = paths.states.values, self.classes.max() + 1
        residuals = frames.take(paths.utterance).values - self.gaussians.means[states]
        index = paths.utterance[paths.states.owners] * n_classes + self.classes[states]
        terms = np.column_stack([np.ones(len(states)), residuals])
        own = totals_by(index, len(group) * n_classes, terms).reshape(len(group), n_classes, -1)
        rest = totals_by(group, group.max() + 1, own)[group] - own
        return rest[..., 1:] / (rest[..., :1] + self.prior_frames)


def _chunks(
    shards: Shards[AlignedBatch], projection: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the projected frames and the states of several shards at a time.

    A shard's frames take far less room than its moments would, so it is they that travel.
    """
    frames, states = [], []
    for done, part in enumerate(shards.map(_aligned_frames, projection), 1):
        frames += part[0]
        states += part[1]
        if states and (done == len(shards.handles) or sum(map(len, states)) >= _CHUNK):
            yield np.vstack(frames), np.concatenate(states)
            frames, states = [], []


def _aligned_frames(
    batch: AlignedBatch, projection: np.ndarray
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    frames = project(batch.statics, _SPLICE, projection)
    return [frames[u] for u in batch.paths.utterance], list(batch.paths.states)


def _add_moments(moments: np.ndarray, frames: np.ndarray, states: np.ndarray) -> None:
    """Add (z, 1)(z, 1)' of each frame to the moments of its state."""
    bounds = offsets_of(np.bincount(states, minlength=len(moments)))
    for total, own in zip(moments, Ragged(np.argsort(states, kind="stable"), bounds)):
        rows = np.column_stack([frames[own], np.ones(len(own))])
        total += rows.T @ rows
