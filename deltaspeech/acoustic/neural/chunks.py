"""An endless stream of distorted chunks of the training set, read a few shards at a time."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deltaspeech.acoustic.algorithms.tying import SILENCE
from deltaspeech.acoustic.batch import AlignedBatch
from deltaspeech.acoustic.neural.network import STRIDE, TAPS
from deltaspeech.runtime.shards import Shards

ROWS = 40  # of a chunk, a stride apart
REACH = 5  # frames on each side that the input windows see
TOLERANCE = 2  # frames on each side of a row whose states count as right
_GAP = -1  # in place of a state
_MARGIN = max(REACH, STRIDE * (TAPS // 2))  # gap frames on each side of an utterance
_POOL_VALUES = 2**24  # statics that are shuffled together: 3.6 hours of 13 coefficients

_TEMPO = 0.15  # the most by which the log of a chunk's speed changes
_TRANSFORM = 0.05  # the deviation of each entry of A - I, for 13 coefficients
_SHIFT = 0.1
_MIXUP = 0.4  # both parameters of the beta distribution
_TIME_MASK = 0.08


class Chunks(NamedTuple):
    """Inputs, each a stretch of speech or a mix of two, with the alignment of each source."""

    frames: np.ndarray  # (chunks, rows of a chunk, inputs)
    states: np.ndarray  # (sources, rows, 2 TOLERANCE + 1) at the frames around each row
    contexts: np.ndarray  # (sources, rows, 3) the unit before, this one and the next
    weights: np.ndarray  # (sources, rows), which sum to 1 in an utterance and are 0 in a gap

    @property
    def present(self) -> np.ndarray:
        """For each row, 1 in an utterance and 0 in a gap."""
        return self.weights.any(0).astype(self.frames.dtype)


class Tape(NamedTuple):
    """Utterances end to end, in a loop. The gaps between them repeat their end frames."""

    statics: np.ndarray  # (frames, D)
    states: np.ndarray  # (frames,) or _GAP
    contexts: np.ndarray  # (frames, 3) the unit before, this one and the next


class Draw(NamedTuple):
    """Where some chunks start on a tape, and the source of their distortions."""

    tape: Tape
    starts: np.ndarray
    rng: np.random.Generator


def draws(
    shards: Shards[AlignedBatch], units: np.ndarray, size: int, rng: np.random.Generator
) -> Iterator[Draw]:
    """Pass over the shards for ever in random order, `size` chunks at a time.

    `units` has the unit of each state.
    """
    span = ROWS * STRIDE
    while True:
        for tape in _tapes(replace(shards, handles=_shuffled(shards.handles, rng)), units):
            count = size * -(-len(tape.states) // (size * span))
            starts = rng.integers(len(tape.states)) + span * rng.permutation(count)
            for some in starts.reshape(-1, size):
                yield Draw(tape, some, rng.spawn(1)[0])


def _shuffled(items: list, rng: np.random.Generator) -> list:
    return [items[n] for n in rng.permutation(len(items))]


def _tapes(shards: Shards[AlignedBatch], units: np.ndarray) -> Iterator[Tape]:
    pool: list[Tape] = []
    for tape in filter(None, shards.map(_tape, units)):
        if sum(each.statics.size for each in pool) >= _POOL_VALUES:
            yield Tape(*map(np.concatenate, zip(*pool)))
            pool = []
        pool.append(tape)
    yield Tape(*map(np.concatenate, zip(*pool)))


def _tape(batch: AlignedBatch, units: np.ndarray) -> Tape | None:
    statics, states = batch.aligned()
    if not len(states):
        return None
    lengths = statics.lengths + 2 * _MARGIN
    owner = np.repeat(np.arange(len(lengths)), lengths)
    place = np.arange(len(owner)) - (2 * owner + 1) * _MARGIN
    nearest = place.clip(statics.offsets[owner], statics.offsets[owner + 1] - 1)
    spoken = np.where(place == nearest, states.values[nearest], _GAP)
    unit = np.where(spoken == _GAP, SILENCE, units[spoken])
    begins = np.diff(unit, prepend=-1) != 0
    contexts = unit[begins].take(np.cumsum(begins)[:, None] + [-2, -1, 0], mode="wrap")
    return Tape(statics.values[nearest], spoken, contexts.astype(np.int32))


def distorted(draw: Draw, filters: np.ndarray) -> Chunks:
    """Cut each chunk as if another speaker had said it, and apply (n, 2 REACH + 1) filters."""
    tape, starts, rng = draw
    speeds = np.exp(rng.uniform(-_TEMPO, _TEMPO, (len(starts), 1)))
    centres = np.rint(starts[:, None] + STRIDE * speeds * np.arange(ROWS)).astype(int)

    def around(values: np.ndarray, reach: int) -> np.ndarray:
        return values.take(centres[..., None] + np.arange(-reach, reach + 1), 0, mode="wrap")

    frames = filters @ _transformed(around(tape.statics, REACH), rng)
    frames = frames.reshape(*centres.shape, -1)
    masked = rng.random(centres.shape) < _TIME_MASK / 2
    frames[masked | np.roll(masked, 1, 1)] = 0
    states, own = around(tape.states, TOLERANCE), around(tape.states, 0)
    states, present = np.where(states == _GAP, own, states).clip(0), own[..., 0] != _GAP
    labels = states, around(tape.contexts, 0)
    states, contexts = (each.reshape(1, centres.size, -1) for each in labels)
    return Chunks(frames, states, contexts, present.reshape(1, -1).astype(float))


def mixed(chunks: Chunks, rng: np.random.Generator) -> Chunks:
    """Mixup: where the chunk before also has speech, up to half of each row comes from that one."""
    frames, rows = chunks.frames, chunks.frames.shape[1]
    present = chunks.present.reshape(frames.shape[:2])
    share = rng.beta(_MIXUP, _MIXUP, (len(frames), 1)).astype(frames.dtype)
    share = np.minimum(share, 1 - share) * present * np.roll(present, 1, 0)
    return Chunks(
        frames + share[..., None] * (np.roll(frames, 1, 0) - frames),
        np.vstack([chunks.states, np.roll(chunks.states, rows, 1)]),
        np.vstack([chunks.contexts, np.roll(chunks.contexts, rows, 1)]),
        np.stack([present - share, share]).reshape(2, -1),
    )


def _transformed(statics: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """x A + b, with a random A near I and b near 0 for each chunk of (chunks, ..., D) statics."""
    n_chunks, size = len(statics), statics.shape[-1]
    matrices = rng.normal(np.eye(size), _TRANSFORM * np.sqrt(13 / size), (n_chunks, size, size))
    moved = statics.reshape(n_chunks, -1, size) @ matrices.astype(np.float32)
    moved += rng.normal(0, _SHIFT, (n_chunks, 1, size)).astype(np.float32)
    return moved.reshape(statics.shape)
