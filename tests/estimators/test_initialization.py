from functools import partial

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.signal import lfilter

import deltaspeech as ds

each_seed = pytest.mark.parametrize("seed", range(3))


def draw_states(rng, segment_counts, duration):
    segments = np.repeat(np.arange(len(segment_counts)), segment_counts)
    return np.repeat(rng.permutation(segments), duration)


def draw_frames(rng, levels, column_count=4):
    """Return unit noise, with ten times `levels` added to the first column."""
    frames = rng.normal(size=(len(levels), column_count))
    frames[:, 0] += 10 * levels
    return frames


def compute_min_recall(model, frames, states, lengths=None):
    """Fit the model, and return the lowest recall of a state under the best relabelling."""
    counts = np.zeros((model.n_states, model.n_states))
    np.add.at(counts, (states, model.fit(frames, lengths).predict(frames, lengths)), 1)
    return (counts[linear_sum_assignment(-counts)] / counts.sum(1)).min()


@each_seed
@pytest.mark.parametrize(
    ("segment_counts", "duration", "column_count"),
    [
        ([15] * 4, 30, 40),
        ([8] * 20, 20, 6),
        ([15, 2, 280, 1], 20, 5),
        ([5000, 5, 5000], 3, 3),
        ([500] * 4, 1, 6),
    ],
    ids=["noise-columns", "many-states", "unequal", "rare", "no-persistence"],
)
def test_separated_states_are_found(segment_counts, duration, column_count, seed):
    rng = np.random.default_rng(seed)
    states = draw_states(rng, segment_counts, duration)
    frames = draw_frames(rng, states, column_count) * 10 ** rng.uniform(-4, 4, column_count)
    model = ds.GMMHMM(len(segment_counts), topology="ergodic", seed=seed)
    assert compute_min_recall(model, frames, states) > 0.95


@each_seed
@pytest.mark.parametrize("topology", ["ergodic", "left-to-right"])
@pytest.mark.parametrize(
    "kind", [partial(ds.GMMHMM, n_mix=2), ds.ARHMM, partial(ds.TrajectoryHMM, n_iter=2, rounds=0)]
)
def test_each_hmm_finds_states_of_unequal_duration(kind, topology, seed):
    rng = np.random.default_rng(seed)
    paths = [np.repeat(np.arange(4), rng.poisson([8, 80, 8, 20]) + 2) for _ in range(10)]
    states = np.concatenate(paths)
    frames = draw_frames(rng, rng.permutation(4)[states])
    model = kind(4, topology=topology, seed=seed)
    assert compute_min_recall(model, frames, states, list(map(len, paths))) > 0.85


@each_seed
def test_interleaved_components_are_grouped_by_their_transitions(seed):
    rng = np.random.default_rng(seed)
    states = draw_states(rng, [20] * 3, 30)
    frames = draw_frames(rng, states + 3 * rng.integers(2, size=len(states)))
    assert compute_min_recall(ds.GMMHMM(3, 2, "ergodic", seed=seed), frames, states) > 0.95


@each_seed
def test_a_drifting_column_does_not_define_the_states(seed):
    rng = np.random.default_rng(seed)
    states = draw_states(rng, [15] * 4, 30)
    frames = draw_frames(rng, states)
    frames[:, 1] = lfilter([1], [1, -0.98], frames[:, 1])
    assert compute_min_recall(ds.GMMHMM(4, 1, "ergodic", seed=seed), frames, states) > 0.95


@each_seed
def test_full_covariances_find_states_under_correlated_noise(seed):
    rng = np.random.default_rng(seed)
    states = draw_states(rng, [15] * 4, 30)
    frames = draw_frames(rng, states) + 50 * rng.normal(size=(len(states), 1))
    model = ds.GMMHMM(4, 1, "ergodic", covariance="full", seed=seed)
    assert compute_min_recall(model, frames, states) > 0.95


@each_seed
def test_arhmm_finds_states_that_differ_in_offset_or_in_coefficient(seed):
    rng = np.random.default_rng(seed)
    states = draw_states(rng, [10] * 3, 100)
    by_offset = lfilter([1], [1, -0.9], draw_frames(rng, states), axis=0)
    by_coefficient = rng.normal(size=(len(states), 4))
    for t in range(1, len(states)):
        by_coefficient[t, 0] += 0.95 * (states[t] - 1) * by_coefficient[t - 1, 0]
    for frames in by_offset, by_coefficient:
        assert compute_min_recall(ds.ARHMM(3, topology="ergodic", seed=seed), frames, states) > 0.85
