"""The banded trajectory algebra against dense matrices."""

import itertools

import numpy as np
import pytest
from scipy.stats import multivariate_normal, norm

import deltaspeech as ds
from deltaspeech.gaussian.trajectory import Experts
from deltaspeech.runtime.ragged import Ragged

WINDOWS = {
    "kaldi": ds.Windows.kaldi(),
    "htk": ds.Windows.htk(),
    "hts": ds.Windows.hts(),
    "backward": ds.Windows.backward(2),
    "statics": ds.Windows([[1]]),
    "held": ds.Windows([[1], [-0.2, -0.1, 0, 0.1, 0.2], [1, -2, 1]], "hold"),
    "ahead": ds.Windows([[1], [0, -1, 1]]),
    "spliced": ds.Windows.splice(1),
}
every_window = pytest.mark.parametrize("windows", WINDOWS.values(), ids=WINDOWS)
every_length = pytest.mark.parametrize("n_frames", [1, 2, 5, 9, 70])
SIZE = 11  # more than one block of lanes


def case(windows, n_frames, size=SIZE):
    rng, shape = np.random.default_rng(n_frames), (n_frames, len(windows) * size)
    return rng.normal(size=(n_frames, size)), rng.normal(size=shape), rng.uniform(0.1, 3, shape)


def dense(windows, means, variances):
    """For each coefficient: W, m, P, and the mean and covariance of c."""
    size, w = means.shape[1] // len(windows), windows.matrix(len(means))
    for d in range(size):
        m, p = means[:, d::size].ravel(), 1 / variances[:, d::size].ravel()
        covariance = np.linalg.inv(w.T * p @ w)
        yield w, m, p, covariance @ w.T @ (p * m), covariance


def dense_density(windows, statics, means, variances):
    parts = zip(statics.T, dense(windows, means, variances))
    return sum(multivariate_normal.logpdf(c, *part[3:]) for c, part in parts)


@every_window
@every_length
def test_scores_equal_dense_algebra(windows, n_frames):
    statics, means, variances = case(windows, n_frames)
    log_z = 0.0
    for w, m, p, centre, covariance in dense(windows, means, variances):
        log_z += np.log(p).sum() - m @ (p * m) + centre @ w.T @ (p * m)
        log_z += np.linalg.slogdet(covariance)[1] - (len(m) - n_frames) * np.log(2 * np.pi)
    independent = norm.logpdf(windows.apply(statics), means, np.sqrt(variances)).sum()
    expected = independent, log_z / 2, dense_density(windows, statics, means, variances)
    score = ds.trajectory_score(statics, means, variances, windows)
    np.testing.assert_allclose(score, expected, rtol=1e-10, atol=1e-9)


@every_window
@every_length
def test_moments_and_samples_equal_dense_algebra(windows, n_frames):
    noise, means, variances = case(windows, n_frames)
    experts, path = Experts(windows, 1 / variances, means / variances), np.arange(n_frames)
    mean, spread = ds.generate(means, variances, windows)
    sample, band = experts.moments(path, noise)
    for d, (*_, centre, covariance) in enumerate(dense(windows, means, variances)):
        np.testing.assert_allclose(mean[:, d], centre, atol=1e-10)
        np.testing.assert_allclose(spread[:, d], np.diag(covariance), atol=1e-10)
        for lag in range(min(windows.span, n_frames)):
            expected = np.diag(covariance, lag)
            np.testing.assert_allclose(band[: n_frames - lag, lag, d], expected, atol=1e-10)
        root = np.linalg.cholesky(np.linalg.inv(covariance))
        np.testing.assert_allclose(root.T @ (sample[:, d] - centre), noise[:, d], atol=1e-9)


@every_window
@every_length
def test_gradient_of_a_weighted_batch_equals_dense_algebra(windows, n_frames):
    rng, (_, means, variances) = np.random.default_rng(1), case(windows, 4)
    statics = Ragged.of([rng.normal(size=(n, SIZE)) for n in (12, n_frames)])
    utterance, weights = np.array([0, 1, 1]), np.array([0.3, 1.0, -0.6])
    paths = Ragged.of([rng.integers(4, size=n) for n in statics.lengths[utterance]])
    by_precision, by_mean, scores = np.zeros(means.shape), np.zeros(means.shape), []
    for path, u, weight in zip(paths, utterance, weights):
        own = means[path], variances[path]
        scores.append(dense_density(windows, statics[u], *own))
        for d, (w, _, _, centre, covariance) in enumerate(dense(windows, *own)):
            seen, mean = w @ statics[u][:, d], w @ centre
            excess = np.diag(w @ covariance @ w.T) + mean**2 - seen**2
            np.add.at(by_precision[:, d::SIZE], path, weight * excess.reshape(len(path), -1) / 2)
            np.add.at(by_mean[:, d::SIZE], path, weight * (seen - mean).reshape(len(path), -1))
    experts = Experts(windows, 1 / variances, means / variances)
    gradient = experts.gradient(statics, paths, utterance, weights)
    for found, expected in zip(gradient, (scores, by_precision, by_mean)):
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(experts.log_densities(statics, paths, utterance), scores)


@every_window
def test_gradient_equals_finite_differences(windows):
    statics, means, variances = case(windows, 9, 2)
    one = Ragged.of([statics]), Ragged.of([np.arange(9)]), np.zeros(1, np.int64)
    point = np.array([1 / variances, means / variances])
    step = 1e-6 * np.random.default_rng(0).normal(size=point.shape)
    up, down = (Experts(windows, *p).log_densities(*one)[0] for p in (point + step, point - step))
    gradient = Experts(windows, *point).gradient(*one, np.ones(1))
    assert np.sum(gradient[1:] * step) == pytest.approx((up - down) / 2, rel=1e-5)


def test_z_changes_the_best_path():
    """State 1 expects a steep slope at a fixed level, which no trajectory can keep up.

    Independent scoring charges it for that. Z(s) refunds the charge, and its tight variance wins.
    """
    windows, statics = ds.Windows.hts(), np.zeros((5, 1))
    means, variances = np.array([[0, 0, 0], [0, 3.0, 0]]), np.array([[1, 1, 1], [0.01, 1, 1]])
    paths = [list(path) for path in itertools.product([0, 1], repeat=5)]
    scores = [ds.trajectory_score(statics, means[p], variances[p], windows) for p in paths]
    assert paths[np.argmax([score.independent for score in scores])] == [0] * 5
    assert paths[np.argmax([score.normalized for score in scores])] == [1] * 5


@pytest.mark.parametrize("name", ["kaldi", "htk", "hts", "backward"])
def test_a_shared_covariance_fixes_the_determinant_but_not_z(name):
    """log Z(s) = const - (m - Wc*)' P (m - Wc*) / 2, where c* is the mean trajectory."""
    windows, rng = WINDOWS[name], np.random.default_rng(0)
    statics, table, variances = case(windows, 9, 2)
    variances, log_z, misfit = np.tile(variances[0], (9, 1)), [], []
    for _ in range(5):
        means = table[rng.integers(3, size=9)]
        log_z.append(ds.trajectory_score(statics, means, variances, windows).log_z)
        nearest = windows.apply(ds.generate(means, variances, windows)[0])
        misfit.append(np.sum((means - nearest) ** 2 / variances) / 2)
    assert np.ptp(log_z) > 1
    assert np.ptp(np.add(log_z, misfit)) < 1e-9


@pytest.mark.parametrize("name", ["kaldi", "htk", "hts", "backward", "held"])
@every_length
def test_constant_means_give_a_constant_trajectory_at_the_edges_too(name, n_frames):
    variances = case(WINDOWS[name], n_frames, 2)[2]
    mean, _ = ds.generate(np.tile([3.0, -7, 0, 0, 0, 0], (n_frames, 1)), variances, WINDOWS[name])
    np.testing.assert_allclose(mean, np.tile([3.0, -7], (n_frames, 1)))


def test_an_offset_in_statics_and_means_leaves_the_scores_alone():
    statics, means, variances = case(ds.Windows.kaldi(), 40, 1)
    moved = ds.trajectory_score(statics + 1e6, means + [1e6, 0, 0], variances)
    np.testing.assert_allclose(moved, ds.trajectory_score(statics, means, variances), atol=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"statics": np.zeros((4, 2))}, "4 frames of statics, but 5"),
        ({"statics": np.zeros((5, 6))}, "already has deltas"),
        ({"statics": np.zeros((2, 5))}, "transposed"),
        ({"statics": np.zeros((0, 2))}, "statics: expected shape"),
        ({"means": np.full((5, 6), np.nan)}, "means: nan at frame 0, column 0"),
        ({"means": np.zeros((5, 3))}, "variances the same"),
        ({"variances": np.zeros((5, 6))}, "not positive at frame 0"),
        ({"windows": ds.Windows([[-1, 0, 1]])}, "do not determine the statics"),
    ],
)
def test_bad_input_is_named(change, message):
    good = {"statics": np.zeros((5, 2)), "means": np.zeros((5, 6)), "variances": np.ones((5, 6))}
    with pytest.raises(ds.InputError, match=message):
        ds.trajectory_score(**(good | change))


@pytest.mark.parametrize("stiffness", [1, 1e9])
def test_single_precision_statics_give_the_same_gradient_however_stiff_the_deltas(stiffness):
    windows = WINDOWS["kaldi"]
    statics, means, variances = case(windows, 100, 18)
    statics, variances[:, 18:] = statics.astype(np.float32), variances[:, 18:] / stiffness
    experts, rest = Experts(windows, 1 / variances, means / variances), (np.zeros(1, int), [1.0])
    exact, found = (
        experts.gradient(Ragged.of([statics.astype(kind)]), Ragged.of([np.arange(100)]), *rest)
        for kind in (np.float64, np.float32)
    )
    for one, other in zip(found, exact):
        np.testing.assert_allclose(one, other, rtol=1e-5, atol=1e-4)
