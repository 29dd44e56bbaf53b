"""The oracle builds W, P and R = W'PW as dense matrices."""

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.stats import multivariate_normal

from deltaspeech.gaussian.full_incremental import FullTables
from deltaspeech.gaussian.full_trajectory import FullExperts
from deltaspeech.gaussian.windows import Windows
from deltaspeech.runtime.ragged import Ragged

# The windows, the number of differences, D and T.
CASES = [
    (Windows.kaldi(), 2, 13, 24),
    (Windows.kaldi(), 0, 3, 9),
    (Windows.kaldi(), 2, 2, 4),
    (Windows.kaldi(), 1, 2, 1),
    (Windows.htk(), 2, 5, 14),
    (Windows.hts(), 3, 17, 8),
    (Windows.backward(2), 2, 1, 11),
    (Windows([[1.0]]), 0, 16, 5),
]


def precisions(rng, n, size):
    roots = rng.normal(size=(n, size, 2 * size)) / np.sqrt(max(size, 1))
    return roots @ roots.mT + 0.1 * np.eye(size)


def differences(order, n_frames):
    """The centred differences of orders 1 to `order`, with the ends repeated: (T, order, T)."""
    out = np.zeros((n_frames, order, n_frames))
    for n in range(1, order + 1):
        extended = np.pad(np.eye(n_frames), (((n + 1) // 2, n // 2), (0, 0)), "edge")
        out[:, n - 1] = np.diff(extended, n, axis=0)
    return out


class Case:
    def __init__(self, windows, order, size, n_frames):
        rng, own = np.random.default_rng(size), len(windows) * size
        self.experts = FullExperts(
            windows, precisions(rng, 3, own), rng.normal(size=(3, own)),
            precisions(rng, 1, order * size)[0],
        )  # fmt: skip
        self.statics, self.path = rng.normal(size=(n_frames, size)), rng.integers(3, size=n_frames)
        rows = windows.matrix(n_frames).reshape(n_frames, -1, n_frames)
        rows = np.concatenate([rows, differences(order, n_frames)], axis=1)
        self.w = np.kron(rows.reshape(-1, n_frames), np.eye(size))
        each = [(self.experts.precisions[s], self.experts.jitter) for s in self.path]
        self.p = block_diag(*(part for pair in each for part in pair if part.size))
        self.m = np.pad(self.experts.means[self.path], ((0, 0), (0, order * size))).ravel()
        self.covariance = np.linalg.inv(self.w.T @ self.p @ self.w)
        self.mean = self.covariance @ self.w.T @ self.p @ self.m
        self.density = multivariate_normal(self.mean, self.covariance).logpdf(self.statics.ravel())


@pytest.fixture(scope="module", params=CASES, ids=lambda case: f"{case[0].span}-{case[1:]}")
def case(request):
    return Case(*request.param)


@pytest.mark.parametrize("dtype, error", [(np.float64, 1e-10), (np.float32, 1e-5)])
def test_the_score_is_the_dense_gaussians_log_density(case, dtype, error):
    statics = Ragged.of([case.statics[:1].astype(dtype), case.statics.astype(dtype)])
    found = case.experts.log_densities(statics, Ragged.of([case.path] * 2), np.ones(2, int))
    np.testing.assert_allclose(found, case.density, rtol=error)


def test_log_z_is_what_normalises_the_independent_reading_whatever_the_statics(case):
    score, observed = case.experts.score(case.statics, case.path), case.w @ case.statics.ravel()
    exponent = (observed - case.m) @ case.p @ (observed - case.m)
    expected = (np.linalg.slogdet(case.p / (2 * np.pi))[1] - exponent) / 2
    assert score.independent == pytest.approx(expected)
    assert score.log_z == pytest.approx(expected - case.density)
    assert score.log_z == pytest.approx(case.experts.score(case.statics + 1, case.path).log_z)


def test_the_moments_are_the_dense_ones(case):
    (n_frames, size), (mean, band) = case.statics.shape, case.experts.moments(case.path)
    np.testing.assert_allclose(mean.ravel(), case.mean, atol=1e-9)
    for lag in range(min(band.shape[1], n_frames)):
        expected = np.diag(case.covariance, lag * size)
        np.testing.assert_allclose(band[: n_frames - lag, lag].ravel(), expected, atol=1e-9)


def test_samples_are_a_linear_map_of_the_noise_with_the_dense_covariance(case):
    n = case.statics.size
    noise = np.eye(n).reshape(n, *case.statics.shape)
    values = case.experts.departures(case.statics, case.path, noise)[1].reshape(n + 1, n)
    np.testing.assert_allclose(values[0], case.mean - case.statics.ravel(), atol=1e-9)
    np.testing.assert_allclose(values[1:].T @ values[1:], case.covariance, atol=1e-9)
    sample = case.experts.moments(case.path, noise[-1])[0]
    np.testing.assert_allclose(sample.ravel(), case.mean + values[-1], atol=1e-9)


def test_innovations_whiten_each_frame_given_those_before_it(case):
    n_frames, size = case.statics.shape
    # Within a frame, a coefficient is conditioned on the higher ones.
    order = np.arange(n_frames * size).reshape(n_frames, size)[:, ::-1].ravel()
    root = np.linalg.cholesky(case.covariance[np.ix_(order, order)])
    expected = np.linalg.solve(root, (case.statics.ravel() - case.mean)[order])
    found = case.experts.innovations(case.statics, case.path)
    np.testing.assert_allclose(found.ravel()[order], expected, atol=1e-8)


def test_partial_paths_that_branch_repeat_and_die_end_with_their_exact_scores(case):
    rng, frontier = (
        np.random.default_rng(0),
        FullTables(case.experts).frontier(Ragged.of([case.statics])),
    )
    paths = np.zeros((1, 0), int)
    for t in range(len(case.path)):
        count = rng.integers(1, 40)
        parent, expert = rng.integers(len(paths), size=count), rng.integers(3, size=count)
        paths, scores = np.c_[paths[parent], expert], frontier.advance(t, parent, expert)
        assert np.isfinite(scores).all()
    exact = [case.experts.score(case.statics, path).normalized for path in paths]
    np.testing.assert_allclose(scores, exact, rtol=1e-5)
