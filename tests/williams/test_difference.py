import numpy as np
import pytest
from scipy.stats import multivariate_normal

from deltaspeech import InputError, Windows
from deltaspeech.williams.difference import DifferenceForm


@pytest.mark.parametrize(
    "windows", [None, Windows.hts(), Windows.splice(1), [[1, 2, 3], [0, 1, -1], [2, 0, 1]]]
)
def test_any_independent_combinations_give_the_autoregressive_likelihood(windows):
    rng = np.random.default_rng(0)
    lags, x, offset = rng.normal(size=(2, 3, 3)), rng.normal(size=(9, 3)), rng.normal(size=3)
    noise = np.cov(rng.normal(size=(3, 8)))
    residuals = x[2:] - x[1:-1] @ lags[0].T - x[:-2] @ lags[1].T
    form = DifferenceForm.of(lags, noise, windows, offset)
    y = form.observe(x)
    assert np.allclose(
        form.log_likelihoods(y), multivariate_normal(offset, noise).logpdf(residuals)
    )
    exponents = np.diag(residuals @ np.linalg.inv(noise) @ residuals.T)
    assert np.allclose(np.diag(y @ form.matrix @ y.T), exponents)
    assert np.linalg.matrix_rank(form.matrix) == 3


def test_scalar_first_order_matrix_has_its_closed_form():
    a, variance = 0.7, 1.3
    expected = np.array([[(1 - a) ** 2, a * (1 - a)], [a * (1 - a), a**2]]) / variance
    assert np.allclose(DifferenceForm.of([[[a]]], [[variance]]).matrix, expected)


def test_observations_are_the_front_ends_away_from_the_edges():
    x = np.random.default_rng(0).normal(size=(9, 2))
    for windows, rows in (Windows.backward(2), slice(2, None)), (Windows.hts(), slice(1, -1)):
        form = DifferenceForm.of(np.zeros((2, 2, 2)), np.eye(2), windows)
        assert np.allclose(form.observe(x), windows.apply(x)[rows])


@pytest.mark.parametrize("windows", [Windows.kaldi(), [[1, 1], [2, 2]], Windows.backward(2)])
def test_combinations_that_do_not_fit_the_order_are_refused(windows):
    with pytest.raises(InputError, match="combinations"):
        DifferenceForm.of([[[0.5]]], [[1.0]], windows)
