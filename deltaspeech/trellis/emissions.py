"""Mixture scores that are computed only where a search asks for them.

A pruned search visits few of its states at any frame. Frames are scored a block at a time, one in
each SIMD lane, so a state is scored for the whole block when the search first reaches it there.
"""

from typing import Any, NamedTuple

import numpy as np

from deltaspeech.runtime import lanes
from deltaspeech.runtime.jit import inline, subroutine
from deltaspeech.runtime.lanes import filled, load, maximum, store

_GROUP = 6  # components scored at once: as many as have room in the registers
_CHUNK = 15 * _GROUP  # components scored before their states are, which then find them in the cache

# A state's score is its components' log sum, or their maximum, or else the first's less half the
# others' squares.
RULES = "sum", "max", "squares"
_SUM, _SQUARES = RULES.index("sum"), RULES.index("squares")


class Emissions(NamedTuple):
    """A `LogLinear` model's arrays, with the frames of a batch in the same dtype."""

    first: np.ndarray
    pairs: np.ndarray
    coefficients: np.ndarray
    frames: np.ndarray
    offsets: np.ndarray  # (utterances + 1,) into `frames`
    rule: int  # a place in RULES


class Block(NamedTuple):
    """Room for one block of frames. The last axis of each array has a lane for each frame."""

    entries: np.ndarray  # (D + 1, lanes) the frames and a 1
    features: np.ndarray
    parts: np.ndarray  # the scores of some components
    scores: np.ndarray  # (columns, lanes)


@subroutine
def new_block(emissions: Emissions, n_columns: int) -> tuple[Block, np.ndarray]:
    """An empty block, and room to list the components of its `parts`."""
    frames, first, room = emissions.frames, emissions.first, 0
    for state in range(len(first) - 1):
        room = max(room, _CHUNK + first[state + 1] - first[state] + _GROUP)
    width = 64 // frames.itemsize
    block = Block(
        np.ones((frames.shape[1] + 1, width), frames.dtype),
        np.empty((len(emissions.pairs), width), frames.dtype),
        np.empty((room, width), frames.dtype),
        np.empty((n_columns, width), frames.dtype),
    )
    return block, np.zeros(room, np.uint32)


@subroutine
def load_frames(emissions: Emissions, block: Block, start: int, stop: int) -> None:
    """Compute the features of the frames from `start`, as far as the block or `stop` allows."""
    entries, features, frames, pairs = block[0], block[1], emissions.frames, emissions.pairs
    for lane in range(min(entries.shape[1], stop - start)):
        for d in range(frames.shape[1]):
            entries[d, lane] = frames[start + lane, d]
    for f in range(len(pairs)):
        store(features, (f,), load(entries, (pairs[f, 0],)) * load(entries, (pairs[f, 1],)))


@subroutine
def score_states(
    emissions: Emissions, block: Block, chosen: np.ndarray, wanted: np.ndarray, count: int
) -> None:
    """Fill the block's scores for the first `count` rows (state, column) of `wanted`."""
    first, parts, scores, stop = emissions.first, block.parts, block.scores, 0
    while stop < count:
        start, size = stop, 0
        while stop < count and size < _CHUNK:
            for g in range(first[wanted[stop, 0]], first[wanted[stop, 0] + 1]):
                chosen[size] = g
                size += 1
            stop += 1
        _score_components(emissions.coefficients, chosen, size, block.features, parts)
        low = 0
        for row in range(start, stop):
            high = low + first[wanted[row, 0] + 1] - first[wanted[row, 0]]
            top = load(parts, (low,))
            for i in range(low + 1, high):
                part = load(parts, (i,))
                top = top - 0.5 * part * part if emissions.rule == _SQUARES else maximum(top, part)
            if emissions.rule == _SUM and high - low > 1:
                mass = filled(parts, 0.0)
                for i in range(low, high):
                    mass += exp_below_zero(load(parts, (i,)) - top)
                top += lanes.log(mass)
            store(scores, (wanted[row, 1],), top)
            low = high


@inline
def exp_below_zero(x: Any) -> Any:
    """exp(x) for x <= 0, to an absolute error near the type's rounding."""
    y = maximum(x, -40.0) * (1 / 64)
    y = 1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24 + y * (1 / 120 + y * (1 / 720))))))
    for _ in range(6):
        y = y * y
    return y


@inline
def _score_components(
    coefficients: np.ndarray, chosen: np.ndarray, count: int, features: np.ndarray, out: np.ndarray
) -> None:
    """out[i] = coefficients[chosen[i]] @ features, with one frame in each lane."""
    for i in range(0, count, _GROUP):
        g0, g1, g2 = chosen[i], chosen[i + 1], chosen[i + 2]
        g3, g4, g5 = chosen[i + 3], chosen[i + 4], chosen[i + 5]
        s0 = s1 = s2 = s3 = s4 = s5 = filled(features, 0.0)
        for f in range(len(features)):
            value = load(features, (f,))
            s0 += value * coefficients[g0, f]
            s1 += value * coefficients[g1, f]
            s2 += value * coefficients[g2, f]
            s3 += value * coefficients[g3, f]
            s4 += value * coefficients[g4, f]
            s5 += value * coefficients[g5, f]
        store(out, (i,), s0)
        store(out, (i + 1,), s1)
        store(out, (i + 2,), s2)
        store(out, (i + 3,), s3)
        store(out, (i + 4,), s4)
        store(out, (i + 5,), s5)
