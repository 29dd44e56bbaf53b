from itertools import islice

import numpy as np
import pytest

from deltaspeech.acoustic.batch import AlignedBatch
from deltaspeech.acoustic.neural import chunks
from deltaspeech.acoustic.neural.network import STRIDE
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.runtime.shards import Shards, Threads
from deltaspeech.trellis.graphs import Paths

N_STATES = 12
UNITS = 1 + np.arange(N_STATES)


def shard(number, lengths):
    """Utterances whose frames say which state they are in: shard n has states 2n and 2n + 1."""
    states = Ragged.of([2 * number + np.arange(n) // 20 % 2 for n in lengths])
    statics = states.like(np.eye(N_STATES, dtype=np.float32)[states.values])
    zeros = np.zeros(len(lengths))
    return AlignedBatch(
        statics, None, zeros, Paths(np.arange(len(lengths)), states, states, zeros, zeros, zeros)
    )


@pytest.fixture
def shards():
    return Shards.of([shard(n, [1, 90, 300]) for n in range(6)], Threads(1))


def test_a_tape_holds_each_frame_once_and_repeats_the_ends_in_its_gaps():
    batch = shard(0, [1, 30])
    tape = next(
        chunks.draws(Shards.of([batch], Threads(1)), UNITS, 1, np.random.default_rng(0))
    ).tape
    padded = [np.pad(each, ((6, 6), (0, 0)), "edge") for each in batch.statics]
    np.testing.assert_array_equal(tape.statics, np.vstack(padded))
    labelled = [np.pad(each, 6, constant_values=-1) for each in batch.paths.states]
    np.testing.assert_array_equal(tape.states, np.hstack(labelled))
    assert tape.contexts[[6, 19, 38, 39]].tolist() == [[0, 1, 0], [0, 1, 2], [0, 1, 2], [1, 2, 0]]


def test_a_corpus_larger_than_the_pool_is_all_seen_a_few_shards_at_a_time(shards, monkeypatch):
    monkeypatch.setattr(chunks, "_POOL_VALUES", 500 * N_STATES)
    drawn = list(islice(chunks.draws(shards, UNITS, 2, np.random.default_rng(0)), 12))
    assert {len(each.tape.states) for each in drawn} == {2 * (391 + 3 * 12)}
    seen = set()
    for tape, starts, _ in drawn:
        seen |= {
            *tape.states.take(starts[:, None] + np.arange(chunks.ROWS * STRIDE), mode="wrap").flat
        }
    assert seen == {-1, *range(N_STATES)}


def test_the_weighted_alignments_follow_the_distorted_frames(shards):
    centre = np.eye(2 * chunks.REACH + 1, dtype=np.float32)[[chunks.REACH]]
    draw = next(chunks.draws(shards, UNITS, 30, np.random.default_rng(0)))
    made = chunks.mixed(chunks.distorted(draw, centre), draw.rng)
    np.testing.assert_allclose(made.weights.sum(0), made.present)
    targets = (made.weights[..., None] * np.eye(N_STATES)[made.states[..., chunks.TOLERANCE]]).sum(
        0
    )
    whole = made.weights > 0
    own = made.states[..., chunks.TOLERANCE][whole]
    np.testing.assert_array_equal(made.contexts[..., 1][whole], UNITS[own])
    noise = (made.frames.reshape(targets.shape) - targets)[made.present == 1]
    assert 0.02 < np.median(abs(noise)) < 0.1
    assert (
        np.corrcoef(
            made.frames[made.present.reshape(30, -1) == 1].ravel(),
            targets[made.present == 1].ravel(),
        )[0, 1]
        > 0.8
    )
