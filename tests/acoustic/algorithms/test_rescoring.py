from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from deltaspeech.acoustic.algorithms import rescoring
from deltaspeech.acoustic.algorithms.rescoring import Rescorer
from deltaspeech.acoustic.batch import AlignedBatch
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.runtime.shards import Shards, Threads
from deltaspeech.trellis.best import n_best
from deltaspeech.trellis.graphs import NO_LABEL, Graphs, Paths, Weights
from deltaspeech.trellis.lattices import lattices

CHAIN = Graphs.of_chain(np.ones(2), np.array([[0.98, 0.02], [0.02, 0.98]]), np.ones(2))
STATES = np.repeat(np.arange(6) % 2, 50).astype(np.int32)


def speech(seed, group, shift=0.0):
    """The states have one mean and one variance, and differ only in the sign of a correlation."""
    rng, n = np.random.default_rng(seed), len(group)
    noise = rng.normal(size=(n, len(STATES), 2))
    noise[..., 1] = 0.6 * noise[..., 1] + 0.8 * noise[..., 0] * (2 * STATES - 1)
    states = Ragged.of([STATES] * n)
    labels = states.like(np.full_like(states.values, NO_LABEL))
    paths = Paths(np.arange(n), states, labels, *np.zeros((3, n)))
    statics = Ragged.of(list((noise + shift).astype(np.float32)))
    return AlignedBatch(statics, CHAIN.followed_by(np.zeros(n)), np.array(group), paths)


def trained(batches, dimensions=10):
    return Rescorer.train(Shards.of(batches, Threads(1)), 2, dimensions, 0)


def flat(batch, score=0.0):
    """Lattices in which every path has the same acoustic score."""
    scores = Ragged.of([np.full(2 * len(each), score, np.float32) for each in batch.statics])
    return lattices(batch.graphs, scores)


@pytest.fixture(scope="module")
def training():
    return [speech(seed, [0] * 5) for seed in range(3)]


def test_rescoring_tells_apart_states_that_differ_only_in_their_correlations(training):
    batch = speech(9, [0, 1])
    paths = n_best(trained(training).rescored(batch, flat(batch), Weights()), 1)
    assert (paths.states.values == batch.paths.states.values).mean() > 0.9


def test_a_new_score_is_the_mean_of_the_old_and_a_smoothed_gaussians(training, monkeypatch):
    monkeypatch.setattr(rescoring, "_CHUNK", 2000)
    model, batch = trained(training, 4), speech(9, [0])

    def projected(frames):
        t = np.arange(len(frames))
        spliced = [frames[np.clip(t + lag, 0, t[-1])] for lag in (-8, -4, 0, 4, 8)]
        return np.hstack(spliced) @ model.projection

    z = np.array([projected(each) for part in training for each in part.statics])
    own = [z[:, state == STATES].reshape(-1, 4) for state in (0, 1)]
    spreads, n = np.array([np.cov(each.T, bias=True) for each in own]), len(own[0])
    spreads = (n * spreads + 200 * spreads.mean(0)) / (n + 200) + 0.01 * np.eye(4)
    gaussians = [multivariate_normal(each.mean(0), spread) for each, spread in zip(own, spreads)]
    expected = np.array([each.logpdf(projected(batch.statics[0])) for each in gaussians])
    points = model.rescored(batch, flat(batch, -3.0), Weights()).points
    points = points[points["state"] >= 0]
    wanted = (expected[points["state"], points["frame"]] - 3) / 2
    np.testing.assert_allclose(points["score"], wanted, rtol=1e-4)


def test_a_bias_comes_from_the_groups_other_utterances_alone(training):
    model, batch = trained(training, 2), speech(9, [0, 1, 0, 0])
    frames, biases = batch.statics, model.biases(batch.statics, batch.paths, batch.group)
    for state, kind in enumerate(model.classes):
        others = np.vstack([frames[u][state == STATES] for u in (2, 3)])
        total = (others - model.gaussians.means[state]).sum(0)
        expected = total / (len(others) + model.prior_frames)
        np.testing.assert_allclose(biases[0, kind], expected, atol=1e-6)
    assert not biases[1].any()


def test_biases_fit_a_shifted_speaker_and_leave_a_lone_clip_as_it_is(training):
    model, batch = trained(training), speech(9, [0, 0, 0, 1], shift=1.0)
    adapted, plain = (
        n_best(each.rescored(batch, flat(batch), Weights()), 1).acoustic
        for each in (model, replace(model, prior_frames=1e12))
    )
    assert (adapted[:3] > plain[:3] + len(STATES) / 2).all() and adapted[3] == plain[3]


def test_repeated_columns_and_unseen_states_give_a_sound_model(training):
    twice = [
        replace(each, statics=each.statics.like(np.tile(each.statics.values, 2)))
        for each in training
    ]
    model = Rescorer.train(Shards.of(twice, Threads(1)), 3, 80, 0)
    model.check_stored(3, 4)
    assert model.projection.shape == (20, 20) and abs(model.gaussians.triangles).max() < 11
