"""Mixtures whose components' log densities are linear in some features of the frame.

A diagonal Gaussian is linear in (1, x, x^2), a full one in (1, x, x x'), and an autoregression in
the products of present and past values. So these kernels score them all, and their sufficient
statistics are the sums of the same features.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from deltaspeech.runtime import lanes
from deltaspeech.runtime.jit import inline, kernel, subroutine
from deltaspeech.runtime.lanes import filled, load, store
from deltaspeech.runtime.ragged import Ragged, offsets_of
from deltaspeech.trellis.emissions import (
    RULES,
    Emissions,
    exp_below_zero,
    load_frames,
    new_block,
    score_states,
)
from deltaspeech.trellis.posteriors import OCCUPANCY


@dataclass(frozen=True)
class LogLinear:
    """log(weight * density) of component g is ``coefficients[g] @ features(frame)``.

    A feature is the product of two entries of (frame, 1): index D stands for the 1. Arithmetic is
    in the frames' dtype, so frames should be roughly centred.
    """

    first: np.ndarray  # (states + 1,) state s has the components first[s]:first[s + 1]
    pairs: np.ndarray  # (features, 2)
    coefficients: np.ndarray  # (components, features)

    def scores(self, frames: Ragged, wanted: Ragged, combine: str = "sum") -> Ragged:
        """Per utterance, flattened (T, wanted states) log scores: the components' sum or max."""
        offsets = offsets_of(frames.lengths * wanted.lengths)
        out = np.empty(offsets[-1], frames.values.dtype)
        if len(out):
            columns = np.arange(len(wanted.values)) - wanted.offsets[wanted.owners]
            rows = np.column_stack([wanted.values, columns]).astype(np.int32)
            widest = int(wanted.lengths.max())
            _scores(self.emissions(frames, combine), rows, wanted.offsets, widest, out)
        return Ragged(out, offsets)

    def scores_at(self, frames: Ragged, frame: np.ndarray, state: np.ndarray) -> np.ndarray:
        """The log scores of pairs of frame and state. Frames are counted through the batch."""
        frame, state, out = frame.astype(np.int64), state.astype(np.int32), np.empty(len(frame))
        _scores_at(self.emissions(frames), np.argsort(frame, kind="stable"), frame, state, out)
        return out

    def emissions(self, frames: Ragged, combine: str = "sum") -> Emissions:
        """What a search needs to compute `scores` itself, for the states that it reaches."""
        coefficients, rule = self._layouts(frames.values.dtype)[0], RULES.index(combine)
        return Emissions(self.first, self.pairs, coefficients, frames.values, frames.offsets, rule)

    def statistics(self, frames: np.ndarray, occupancy: np.ndarray) -> np.ndarray:
        """(components, features): each feature's sum over frames, weighted by the posteriors.

        One batch's sums are formed in the frames' dtype, and returned as float64.
        """
        padded = self._layouts(frames.dtype)[1]
        sums = np.zeros_like(padded)
        _statistics(self.first, self.pairs, padded, frames, occupancy, sums)
        return sums.reshape(len(sums), -1)[:, : len(self.pairs)].astype(np.float64, order="C")

    def assigned_statistics(self, frames: np.ndarray, components: np.ndarray) -> np.ndarray:
        """The statistics when each frame belongs wholly to one given component."""
        occupancy = np.empty(len(frames), OCCUPANCY)
        occupancy["frame"], occupancy["state"], occupancy["weight"] = (
            np.arange(len(frames)),
            components,
            1,
        )
        return replace(self, first=np.arange(self.first[-1] + 1)).statistics(frames, occupancy)

    def best_components(
        self, frames: np.ndarray, frame: np.ndarray, state: np.ndarray, n: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """For pairs of frame and state, (pairs, n) components from the best down, and their scores.

        A state with fewer than n is padded with component -1 and score -inf.
        """
        best, scores = np.full((len(frame), n), -1, np.int32), np.full((len(frame), n), -np.inf)
        frame, state = frame.astype(np.int32), state.astype(np.int32)
        _rank(
            self.first,
            self.pairs,
            self._layouts(frames.dtype)[1],
            frames,
            frame,
            state,
            best,
            scores,
        )
        return best, scores

    def _layouts(self, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients in a dtype: as they are, and as (components, blocks, lanes)."""
        if dtype not in self._made:
            plain = self.coefficients.astype(dtype, copy=False)
            self._made[dtype] = plain, lanes.to_lanes(plain, dtype).swapaxes(0, 1).copy()
        return self._made[dtype]

    @cached_property
    def _made(self) -> dict[np.dtype, tuple[np.ndarray, np.ndarray]]:
        return {}


def symmetric(upper: np.ndarray, size: int) -> np.ndarray:
    """Unpack upper triangles, along the last axis, into (..., size, size) symmetric matrices."""
    return upper.take(_places_in_triangle(size), axis=-1).astype(np.float64, copy=False)


@cache
def _places_in_triangle(size: int) -> np.ndarray:
    rows, columns = np.triu_indices(size)
    places = np.empty((size, size), np.int64)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return places


@kernel
def _scores(
    emissions: Emissions, wanted: np.ndarray, wanted_offsets: np.ndarray, widest: int,
    out: np.ndarray,
) -> None:  # fmt: skip
    """`wanted` has the rows (state, column) of each utterance in turn, `widest` at most."""
    block, chosen = new_block(emissions, widest)
    scores, offsets, at = block.scores, emissions.offsets, 0
    for u in range(len(offsets) - 1):
        own = wanted[wanted_offsets[u] : wanted_offsets[u + 1]]
        for t in range(offsets[u], offsets[u + 1], scores.shape[1]):
            load_frames(emissions, block, t, offsets[u + 1])
            score_states(emissions, block, chosen, own, len(own))
            for lane in range(min(scores.shape[1], offsets[u + 1] - t)):
                for column in range(len(own)):
                    out[np.uint64(at + column)] = scores[column, lane]
                at += len(own)


@kernel
def _scores_at(
    emissions: Emissions, order: np.ndarray, frame: np.ndarray, state: np.ndarray, out: np.ndarray
) -> None:
    n_states, stop = len(emissions.first) - 1, 0
    block, chosen = new_block(emissions, n_states)
    wanted, scored_at = np.empty((n_states, 2), np.int32), np.full(n_states, -1)
    while stop < len(order):
        start, t, count = stop, frame[order[stop]], 0 * stop  # a literal 0 would compile twice
        while stop < len(order) and frame[order[stop]] < t + block.scores.shape[1]:
            own, stop = state[order[stop]], stop + 1
            if scored_at[own] != t:
                wanted[count, 0], wanted[count, 1], scored_at[own] = own, own, t
                count += 1
        load_frames(emissions, block, t, len(emissions.frames))
        score_states(emissions, block, chosen, wanted, count)
        for i in order[start:stop]:
            out[i] = block.scores[state[i], frame[i] - t]


@subroutine
def _room(pairs: np.ndarray, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Room for a frame's features in (blocks, lanes), with one block more beyond, and their runs.

    A run is up to a vector of features in which each factor stays the same or moves on by one. Its
    row has the first feature, their number, and whether each factor moves.
    """
    _, n_blocks, width = coefficients.shape
    runs, n_runs, f = np.empty((len(pairs), 4), np.int64), 0, 0
    while f < len(pairs):
        after, count = min(f + 1, len(pairs) - 1), 1
        left, right = pairs[after, 0] > pairs[f, 0], pairs[after, 1] > pairs[f, 1]
        while (
            count < min(width, len(pairs) - f)
            and pairs[f + count, 0] == pairs[f, 0] + left * count
            and pairs[f + count, 1] == pairs[f, 1] + right * count
        ):
            count += 1
        runs[n_runs, 0], runs[n_runs, 1], runs[n_runs, 2], runs[n_runs, 3] = f, count, left, right
        n_runs, f = n_runs + 1, f + count
    return np.zeros((n_blocks + 1, width), coefficients.dtype)[:-1], runs[:n_runs]


@inline
def _factors(frames: np.ndarray, frame: int, entry: int, moves: int) -> Any:
    """Entries of (frame, 1): from this one on, or this one in every lane."""
    size = frames.shape[1]
    if moves:
        return lanes.load_some(frames, frame * size + entry, size - entry, 1.0)
    return filled(frames, frames[np.uint64(frame), np.uint64(entry)] if entry < size else 1.0)


@inline
def _expand(
    pairs: np.ndarray, runs: np.ndarray, frames: np.ndarray, frame: int, features: np.ndarray
) -> None:
    for run in range(len(runs)):
        f = np.uint64(runs[run, 0])
        left = _factors(frames, frame, pairs[f, 0], runs[run, 2])
        right = _factors(frames, frame, pairs[f, 1], runs[run, 3])
        product = lanes.head(left * right, runs[run, 1])
        lanes.store_some(features, runs[run, 0], features.shape[1], product)


@inline
def _dot(coefficients: np.ndarray, g: int, features: np.ndarray) -> float:
    products = filled(features, 0.0)
    for block in range(len(features)):
        products += load(coefficients, (g, block)) * load(features, (block,))
    return lanes.total(products)


@kernel
def _statistics(
    first: np.ndarray, pairs: np.ndarray, coefficients: np.ndarray, frames: np.ndarray,
    occupancy: np.ndarray, sums: np.ndarray,
) -> None:  # fmt: skip
    blocks, runs = _room(pairs, coefficients)
    width, frame, most = blocks.shape[1], -1, 1
    for state in range(len(first) - 1):
        most = max(most, first[state + 1] - first[state])
    in_lanes = np.zeros((most // width + 1, width), frames.dtype)
    posterior = in_lanes.reshape(-1)
    least = np.exp(-3.0 * frames.itemsize)  # a weaker component hardly registers in this precision
    for entry in occupancy:
        if entry.frame != frame:
            frame = entry.frame
            _expand(pairs, runs, frames, frame, blocks)
        low, count = first[entry.state], first[entry.state + 1] - first[entry.state]
        posterior[0], mass = 1.0, 1.0
        if count > 1:
            top, mass = -np.inf, 0.0
            for i in range(count):
                posterior[i] = _dot(coefficients, low + i, blocks)
                top = max(top, posterior[i])
            for i in range(count, (count + width - 1) // width * width):
                posterior[i] = top
            for block in range((count + width - 1) // width):
                store(in_lanes, (block,), exp_below_zero(load(in_lanes, (block,)) - top))
            for i in range(count):
                posterior[i] *= posterior[i] > least
                mass += posterior[i]
        for i in range(count):
            if posterior[i] > 0:
                weight = entry.weight * posterior[i] / mass
                for block in range(len(blocks)):
                    at = low + i, block
                    store(sums, at, load(sums, at) + load(blocks, (block,)) * weight)


@kernel
def _rank(
    first: np.ndarray, pairs: np.ndarray, coefficients: np.ndarray, frames: np.ndarray,
    frame: np.ndarray, state: np.ndarray, best: np.ndarray, scores: np.ndarray,
) -> None:  # fmt: skip
    blocks, runs = _room(pairs, coefficients)
    for i in range(len(frame)):
        if i == 0 or frame[i] != frame[i - 1]:
            _expand(pairs, runs, frames, frame[i], blocks)
        for g in range(first[state[i]], first[state[i] + 1]):
            component, score = g, _dot(coefficients, g, blocks)
            for rank in range(best.shape[1]):
                if score > scores[i, rank]:
                    score, scores[i, rank] = scores[i, rank], score
                    component, best[i, rank] = best[i, rank], component
