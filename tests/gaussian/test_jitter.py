from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from deltaspeech.errors import InputError
from deltaspeech.gaussian.differences import with_differences
from deltaspeech.gaussian.jitter import JitterExperts
from deltaspeech.gaussian.windows import Windows
from deltaspeech.runtime.ragged import Ragged


def example(windows, n_frames):
    rng, shape = np.random.default_rng(0), (3, len(windows))
    experts = JitterExperts(
        windows, rng.uniform(0.5, 2, shape), rng.normal(size=shape), np.array([[2.0], [0.7]])
    )
    return experts, rng.normal(size=(n_frames, 1)), rng.integers(3, size=n_frames)


@pytest.mark.parametrize("n_frames", [1, 4, 15])
@pytest.mark.parametrize("windows", [Windows.htk(), Windows.backward(2), Windows([[1.0]])])
def test_jitter_experts_add_their_differences_to_the_dense_precision(windows, n_frames):
    experts, statics, path = example(windows, n_frames)
    extended, w = np.pad(np.eye(n_frames), ((1, 1), (0, 0)), "edge"), windows.matrix(n_frames)
    first, second = np.diff(extended[:-1], axis=0), np.diff(extended, 2, axis=0)
    precision = w.T * experts.precisions[path].ravel() @ w
    covariance = np.linalg.inv(precision + 2.0 * first.T @ first + 0.7 * second.T @ second)
    mean = covariance @ w.T @ experts.scaled_means[path].ravel()
    score = experts.score(statics, path)
    assert score.normalized == pytest.approx(
        multivariate_normal(mean, covariance).logpdf(statics[:, 0])
    )
    assert score.log_z == pytest.approx(experts.score(statics + 1, path).log_z)
    found, band = experts.moments(path)
    np.testing.assert_allclose(found[:, 0], mean)
    np.testing.assert_allclose(band[:, 0, 0], np.diag(covariance))


def test_the_gradient_is_by_the_states_own_experts():
    experts, statics, path = example(Windows.kaldi(), 12)
    data = Ragged.of([statics]), Ragged.of([path]), np.zeros(1, int)
    gradient, step = experts.gradient(*data, np.ones(1)), 1e-6 * np.arange(9).reshape(3, 3)
    for name in "precisions", "scaled_means":
        up, down = (replace(experts, **{name: getattr(experts, name) + s}) for s in (step, -step))
        change = (up.log_densities(*data) - down.log_densities(*data))[0] / 2
        assert np.vdot(getattr(gradient, name), step) == pytest.approx(change, rel=1e-5)


def test_differences_go_up_to_the_eighth():
    windows = with_differences(Windows.hts(), 8)
    np.testing.assert_allclose(windows.apply(np.arange(20.0)[:, None] ** 8)[4:-4, -1], 40320)
    with pytest.raises(InputError, match="differences: expected 0 to 8, got 9"):
        with_differences(Windows.hts(), 9)
