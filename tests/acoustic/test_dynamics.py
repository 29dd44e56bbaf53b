"""The switching AR-HMM and the switching LDS as acoustic models."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.stats import multivariate_normal

import deltaspeech as ds
from deltaspeech.acoustic.arhmm import SwitchingAR
from deltaspeech.acoustic.lds import SwitchingLDS
from deltaspeech.acoustic.protocol import Decoder
from deltaspeech.runtime.ragged import Ragged


@pytest.fixture(scope="module")
def batch(data):
    return next(data.shards.map(replace))


def two_short_paths(batch, n):
    """The start of the first utterance, along its own path and along one that moves on sooner."""
    states = batch.paths.states[0]
    paths = replace(
        batch.paths.take(np.zeros(2, int)), states=Ragged.of([states[:n], states[::2][:n]])
    )
    return Ragged.of([batch.statics[paths.utterance[0]][:n]]), replace(
        paths, utterance=np.zeros(2, int)
    )


@pytest.mark.parametrize("observe", ["statics", "augmented"])
def test_a_paths_score_is_one_dense_gaussians_and_the_tracker_agrees(data, batch, observe):
    model, n, k = SwitchingLDS.train(data, 3, observe, n_iter=2, rounds=0), 14, 3
    assert model.density_over == observe
    statics, paths = two_short_paths(batch, n)
    scores, chosen = (
        model.path_scores(statics, paths),
        model.hmm.components(statics, paths.utterance, paths.states),
    )
    for states, components, score in zip(paths.states, chosen, scores):
        steps = np.r_[-1, states[1:]]
        onward = np.roll(block_diag(*model.transitions[steps]), -k, axis=1)
        mix = block_diag(*model.loadings[states]) @ np.linalg.inv(np.eye(n * k) - onward)
        mean = mix @ model.drifts[steps].ravel() + model.offsets[components].ravel()
        covariance = mix @ block_diag(*model.noises[steps]) @ mix.T
        covariance += np.diag(model.variances[components].ravel())
        expected = multivariate_normal(mean, covariance).logpdf(model.observed(statics).ravel())
        assert score == pytest.approx(expected + np.log(model.weights[components]).sum())
    tracker = model.tracker(statics[0], np.tile(np.arange(n), 2), paths.states.values)
    for t in range(n):  # the two hypotheses change places at every frame
        parent, path = np.array([1, 0]) * (t > 0), np.array([t, t + 1]) % 2
        totals = tracker.advance(t, parent, path * n + t, np.zeros(2, int))
    np.testing.assert_allclose(totals, scores[path])


def test_without_a_prior_the_lds_em_is_monotone_and_realignment_helps(data):
    data = replace(data, curve=[])
    SwitchingLDS.train(data, 4, "statics", mixtures=1, n_iter=4, rounds=1, prior_frames=0)
    assert len(data.curve) == 8 and np.diff(data.curve).min() > 0


@pytest.mark.parametrize("matrices", ["diagonal", "full"])
def test_the_ar_em_is_monotone_and_the_past_raises_the_density(data, matrices):
    curves = {order: [] for order in (0, 2)}
    for order, curve in curves.items():
        SwitchingAR.train(replace(data, curve=curve), order, matrices, n_iter=3)
        assert np.diff(curve).min() > 0
    assert curves[2][0] > curves[0][-1] + 1


def without_paths(batch):
    return replace(batch, paths=batch.paths.take(np.zeros(0, int)))


@pytest.mark.parametrize("kind", [SwitchingAR, SwitchingLDS])
def test_unvisited_states_and_a_shard_without_paths_leave_finite_scores(data, batch, kind):
    few = Decoder(data.hmm).align(batch.take(np.arange(1)))
    shards = data.shards.of([few, without_paths(few)], data.shards.workers)
    model = kind.train(replace(data, shards=shards), mixtures=0)
    assert len(np.unique(few.paths.states.values)) < data.n_states
    assert np.isfinite(model.path_scores(batch.statics, batch.paths)).all()


@pytest.mark.parametrize("system, kind", [("arhmm", SwitchingAR), ("lds", SwitchingLDS)])
def test_a_saved_model_scores_as_before_and_recognises_unseen_voices(
    task, data, batch, system, kind, tmp_path
):
    model = kind.train(replace(data, curve=[]))
    weights = data.weights.times(model.grammar_scale)
    ds.Recognizer(system, task.first, model, weights, True).save(tmp_path / "model")
    loaded = ds.load(tmp_path / "model").model
    scores = [each.path_scores(batch.statics, batch.paths) for each in (loaded, model)]
    np.testing.assert_array_equal(*scores)
    assert task.errors(loaded) < 0.1 * task.words


@pytest.mark.parametrize(
    "kind, options",
    [(SwitchingAR, {"matrices": "banded"}), (SwitchingAR, {"order": 1000}),
     (SwitchingLDS, {"observe": "deltas"}), (SwitchingLDS, {"latent": 0})],
)  # fmt: skip
def test_a_bad_setting_is_named(data, kind, options):
    with pytest.raises(ds.InputError, match=next(iter(options))):
        kind.train(data, **options)
