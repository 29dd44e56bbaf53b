import numpy as np
from scipy.special import logsumexp, softmax
from scipy.stats import norm

from deltaspeech.acoustic.emissions.diagonal import Mixtures, allot, owners
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.trellis.posteriors import OCCUPANCY

RNG = np.random.default_rng(0)
FRAMES = RNG.normal(size=(80, 3))
MODEL = Mixtures(
    np.array([0, 3, 4]),
    np.array([0.3, 0.7, 0.0, 1.0]),
    RNG.normal(size=(4, 3)),
    RNG.uniform(0.5, 2, (4, 3)),
)
DENSITIES = norm.logpdf(FRAMES[:, None], MODEL.means, np.sqrt(MODEL.variances)).sum(2)


def statistics_of_state_zero(frames):
    shares = np.array([(t, 0, 1.0) for t in range(len(frames))], OCCUPANCY)
    return MODEL.loglinear.statistics(frames, shares)


def test_scores_equal_scipys_densities():
    scores = MODEL.loglinear.scores(Ragged.of([FRAMES]), Ragged.of([np.arange(2)]))
    expected = logsumexp(DENSITIES[:, :3], 1, MODEL.weights[:3]), DENSITIES[:, 3]
    np.testing.assert_allclose(scores.values.reshape(-1, 2).T, expected, atol=1e-9)


def test_the_update_gives_weighted_moments_and_keeps_what_was_unseen():
    new = MODEL.updated(statistics_of_state_zero(FRAMES), 1e-9)
    posteriors = softmax(DENSITIES[:, :2] + np.log(MODEL.weights[:2]), 1)
    np.testing.assert_allclose(new.weights, [*posteriors.mean(0), 0, 1])
    for g, weights in enumerate(posteriors.T):
        np.testing.assert_allclose(new.means[g], np.average(FRAMES, 0, weights))
        covariance = np.cov(FRAMES.T, aweights=weights, ddof=0)
        np.testing.assert_allclose(new.variances[g], np.diag(covariance))
    np.testing.assert_array_equal(new.means[2:], MODEL.means[2:])
    np.testing.assert_array_equal(new.variances[2:], MODEL.variances[2:])


def test_a_constant_column_gets_the_floor():
    new = MODEL.updated(statistics_of_state_zero(FRAMES * [1, 0, 1]), 0.01)
    np.testing.assert_array_equal(new.variances[:2, 1], 0.01)


def test_heavy_smoothing_gives_every_component_the_pooled_variance():
    statistics = statistics_of_state_zero(FRAMES)
    plain, smooth = MODEL.updated(statistics, 0.0), MODEL.updated(statistics, 0.0, 1e12)
    pooled = plain.weights[:2] @ plain.variances[:2]
    np.testing.assert_allclose(smooth.variances[:2], [pooled, pooled], rtol=1e-6)


def test_splitting_halves_the_heaviest_and_keeps_each_states_mean():
    new = MODEL.split(np.array([4, 8]), np.random.default_rng(0))
    np.testing.assert_allclose(new.weights, [0.3, 0.35, 0, 0.35, 0.5, 0.5])
    assert owners(new.first).tolist() == [0, 0, 0, 0, 1, 1]
    before, after = (
        np.add.reduceat(m.weights[:, None] * m.means, m.first[:-1]) for m in (MODEL, new)
    )
    np.testing.assert_allclose(after, before)
    assert (new.means[4] != new.means[5]).all()


def test_components_go_to_states_with_the_frames_to_train_them():
    sizes = allot(np.array([0.0, 45, 1000, 10000]), 40, 20)
    assert sizes[:2].tolist() == [1, 2] and sizes[2] < sizes[3] and sizes.sum() <= 40
