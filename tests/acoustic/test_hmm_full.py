from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from deltaspeech.acoustic.emissions.full import FullMixtures
from deltaspeech.acoustic.hmm_full import FullHMM, smoothing_for
from deltaspeech.errors import InputError


@pytest.fixture(scope="module")
def aligned(data):
    """All augmented frames, and their states."""
    statics, states = zip(*data.utterances())
    frames = np.vstack([data.hmm.windows.apply(each.astype(float)) for each in statics])
    return frames, np.concatenate(states)


def test_a_covariance_is_its_states_scatter_with_some_frames_of_the_pooled_one(data, aligned):
    frames, states = aligned
    model = FullHMM.train(replace(data, curve=[]), smoothing=40.0, rounds=0)
    errors = frames - model.mixtures.means[states]
    for state in np.unique(states)[::10]:
        own = errors[states == state]
        expected = (own.T @ own + 40 * errors.T @ errors / len(errors)) / (len(own) + 40)
        np.testing.assert_allclose(own.mean(0), 0, atol=1e-4)
        np.testing.assert_allclose(model.mixtures.variances[state], expected, atol=1e-3)


@pytest.mark.parametrize("speakers, frames", [("aa", 25), ("ab", 200), ([None], 200)])
def test_covariances_are_smoothed_more_unless_there_is_known_to_be_one_speaker(speakers, frames):
    data = SimpleNamespace(speakers=lambda: iter(speakers))
    assert (smoothing_for(data, 0.0), smoothing_for(data, 7.0)) == (frames, 7)


def test_frame_scores_are_gaussian_log_densities(data):
    model = FullHMM.train(replace(data, curve=[]), rounds=0)
    statics, mixtures = next(data.utterances())[0].astype(float), model.mixtures
    expected = multivariate_normal(mixtures.means[5], mixtures.variances[5])
    np.testing.assert_allclose(
        model.frame_scores(statics)[:, 5], expected.logpdf(model.windows.apply(statics))
    )


def test_realigning_raises_the_likelihood_and_held_out_speakers_are_recognised(task, data):
    own = replace(data, curve=[])
    model = FullHMM.train(own, rounds=1)
    assert own.curve[1] > own.curve[0]
    assert task.errors(model) < 0.1 * task.words


def test_unseen_states_and_constant_columns_get_sound_gaussians():
    start = FullMixtures.spherical(np.full((2, 3), 7.0))
    frames = np.c_[np.random.default_rng(0).normal(size=(50, 2)), np.zeros(50)]
    statistics = start.loglinear.assigned_statistics(frames, np.zeros(50, int))
    fitted = start.smoothed(statistics, 0.0, 0.01)
    fitted.check_stored(2, 3)
    np.testing.assert_allclose(fitted.means, [frames.mean(0), [7, 7, 7]])
    np.testing.assert_allclose(*fitted.variances)
    with pytest.raises(InputError, match="positive definite"):
        replace(fitted, variances=-fitted.variances).check_stored(2, 3)
