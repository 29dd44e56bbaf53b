import numpy as np
import pytest
from scipy import linalg, signal, stats

import deltaspeech as ds
from deltaspeech.gaussian.trajectory import Experts
from deltaspeech.runtime.ragged import Ragged


def smooth_sequences(seed, count):
    rng = np.random.default_rng(seed)
    steps = (
        np.repeat([[0, 4], [5, 0], [-3, 2]], rng.integers(10, 20, 3), axis=0) for _ in range(count)
    )
    return [
        1000 + each + signal.lfilter([1], [1, -1.2, 0.5], rng.normal(size=each.shape), axis=0) / 3
        for each in steps
    ]


@pytest.fixture(scope="module")
def model():
    return ds.TrajectoryHMM(3, windows=ds.Windows.hts()).fit(smooth_sequences(0, 60))


def dense(model, states, d=0):
    """The mean and covariance of one coefficient."""
    matrix = model.windows.matrix(len(states))
    means, precisions = (
        model.means[states, 0, d::2].ravel(),
        1 / model.variances[states, 0, d::2].ravel(),
    )
    covariance = np.linalg.inv(matrix.T * precisions @ matrix)
    return covariance @ matrix.T @ (precisions * means), covariance


def test_it_is_a_better_density_of_correlated_frames_than_an_hmm(model):
    plain, held = ds.GMMHMM(3).fit(smooth_sequences(0, 60)), smooth_sequences(1, 10)
    assert sum(map(model.score, held)) > sum(map(plain.score, held))
    assert model.history[:30] == sorted(model.history[:30])


def test_the_score_is_the_paths_density_in_the_users_units(model):
    statics = smooth_sequences(1, 1)[0]
    score, states = model.decode(statics)
    chain = model._fitted.chain
    prior = np.log(chain.transitions[states[:-1], states[1:]]).sum() + np.log(chain.end[-1])
    density = ds.trajectory_score(
        statics, model.means[states, 0], model.variances[states, 0], model.windows
    )
    assert score == pytest.approx(density.normalized + prior, abs=1e-2)
    assert model.score(statics[:2]) == -np.inf


def test_a_given_path_scores_its_dense_density_and_its_transitions(model):
    statics, chain = smooth_sequences(1, 1)[0][:12], model._fitted.chain
    states = np.repeat([0, 1, 2], [7, 2, 3])
    prior = np.log(chain.transitions[states[:-1], states[1:]]).sum() + np.log(chain.end[-1])
    density = sum(
        stats.multivariate_normal(*dense(model, states, d)).logpdf(statics[:, d]) for d in (0, 1)
    )
    assert model.score(statics, states) == pytest.approx(density + prior)
    assert model.score(statics, states[::-1]) == -np.inf
    with pytest.raises(ds.InputError, match="11 of them, but 12 frames"):
        model.score(statics, states[1:])
    with pytest.raises(ds.InputError, match="integers from 0 to 2"):
        model.score(statics, states + 1)


@pytest.mark.parametrize("n_mix", [1, 2])
def test_the_decoded_path_scores_the_same_when_it_is_given(n_mix):
    model = ds.TrajectoryHMM(3, n_mix, n_iter=3).fit(smooth_sequences(0, 20))
    statics = smooth_sequences(1, 1)[0]
    score, states = model.decode(statics)
    assert model.score(statics, states) == model.score(statics) == score
    assert model.score(statics, np.r_[[0] * 5, states[:-5]]) < score


def test_generation_gives_the_dense_mean_and_variances(model):
    states = np.repeat([0, 1, 2], 4)
    (mean, variances), (expected, covariance) = model.generate(states), dense(model, states)
    np.testing.assert_allclose(mean[:, 0], expected)
    np.testing.assert_allclose(variances[:, 0], np.diag(covariance))


def test_samples_have_the_models_mean_and_covariance(model):
    rng, white = np.random.default_rng(0), []
    for _ in range(1500):
        statics, states = model.sample(6, rng)
        mean, covariance = dense(model, states)
        white.append(np.linalg.solve(np.linalg.cholesky(covariance), statics[:, 0] - mean))
    np.testing.assert_allclose(np.mean(white, 0), 0, atol=0.09)
    np.testing.assert_allclose(np.cov(np.transpose(white)), np.eye(6), atol=0.12)
    assert stats.kstest(np.ravel(white), "norm").pvalue > 0.01


def test_learned_windows_beat_kaldis_on_held_out_density():
    train, held = smooth_sequences(0, 60), smooth_sequences(1, 10)
    learned, fixed = (
        ds.TrajectoryHMM(3, 2, windows=w).fit(train) for w in ("learned", ds.Windows.kaldi())
    )
    assert sum(map(learned.score, held)) > sum(map(fixed.score, held))


@pytest.mark.parametrize("n_frames", [2, 5, 14])
def test_the_gradient_by_taps_matches_differences(n_frames):
    rng = np.random.default_rng(0)
    filters, step = rng.normal(size=(3, 5)), 1e-6 * rng.normal(size=(3, 5))
    tables = rng.uniform(0.5, 2, (4, 6)), rng.normal(size=(4, 6))
    data = (
        Ragged.of([rng.normal(size=(n_frames, 2))]),
        Ragged.of([rng.integers(4, size=n_frames)]),
        np.zeros(1, int),
    )
    up, down = (Experts(ds.Windows(filters + s), *tables) for s in (step, -step))
    _, by_taps = Experts(ds.Windows(filters), *tables).gradient_with_taps(*data)
    change = up.log_densities(*data) - down.log_densities(*data)
    assert change[0] == pytest.approx(
        np.vdot(by_taps, up.windows.taps - down.windows.taps), rel=1e-5
    )


def test_bad_arguments_are_named(model):
    with pytest.raises(ds.InputError, match="already has deltas"):
        model.score(np.ones((20, 6)))
    with pytest.raises(ds.InputError, match="untrained"):
        ds.TrajectoryHMM(3).score(np.ones((9, 2)))
    with pytest.raises(ds.InputError, match="do not determine"):
        ds.TrajectoryHMM(3, windows=ds.Windows([[-1, 0, 1]]))


def mixed_sequences(seed, count):
    """Smooth sequences whose two coefficients share most of their noise."""
    return [each @ [[1, 1], [0, 0.2]] for each in smooth_sequences(seed, count)]


@pytest.fixture(scope="module")
def full():
    model = ds.TrajectoryHMM(3, windows=ds.Windows.hts(), covariance="full", rounds=0)
    return model.fit(mixed_sequences(0, 40))


def test_full_covariances_score_and_generate_as_their_dense_gaussian(full):
    statics, chain = mixed_sequences(1, 1)[0][:12], full._fitted.chain
    states, w = np.repeat([0, 1, 2], [7, 2, 3]), np.kron(full.windows.matrix(12), np.eye(2))
    precision = np.linalg.inv(linalg.block_diag(*full.covariances[states, 0]))
    covariance = np.linalg.inv(w.T @ precision @ w)
    mean = covariance @ w.T @ precision @ full.means[states, 0].ravel()
    prior = np.log(chain.transitions[states[:-1], states[1:]]).sum() + np.log(chain.end[-1])
    density = stats.multivariate_normal(mean, covariance).logpdf(statics.ravel())
    assert full.score(statics, states) == pytest.approx(density + prior)
    np.testing.assert_allclose(
        np.reshape(full.generate(states), (2, -1)), [mean, np.diag(covariance)]
    )
    np.testing.assert_allclose(full.variances, np.einsum("kmii->kmi", full.covariances))


def test_full_covariances_beat_diagonal_ones_where_coefficients_are_correlated(full):
    diagonal = ds.TrajectoryHMM(3, windows=ds.Windows.hts(), rounds=0).fit(mixed_sequences(0, 40))
    held = mixed_sequences(1, 5)
    gain = sum(map(full.score, held)) - sum(map(diagonal.score, held))
    assert gain > sum(map(len, held))


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
def test_jitter_experts_suit_smooth_sequences_better_than_kaldis_windows_alone(covariance):
    train, held = smooth_sequences(0, 20), smooth_sequences(1, 3)
    plain, jittery = (
        ds.TrajectoryHMM(3, n_iter=10, covariance=covariance, differences=n, rounds=0).fit(train)
        for n in (0, 2)
    )
    assert sum(map(jittery.score, held)) > sum(map(plain.score, held)) + 10


def test_full_mixtures_survive_constant_and_repeated_columns():
    train = [np.c_[each, each[:, 0], np.ones(len(each))] for each in smooth_sequences(0, 8)]
    model = ds.TrajectoryHMM(3, 2, n_iter=6, covariance="full", differences=2, width=10).fit(train)
    score, states = model.decode(train[0])
    assert np.isfinite(score) and set(states) == {0, 1, 2}
    np.testing.assert_allclose(model.sample(20, 0)[0][:, 3], 1, atol=0.05)
