import numpy as np
import pytest
from scipy import stats
from statsmodels.tsa.vector_ar.var_model import VARProcess

from deltaspeech import InputError
from deltaspeech.williams.autoregression import ARProcess

LAGS = np.array([[[0.5, 0.3], [-0.2, 0.4]], [[-0.3, 0.0], [0.1, 0.2]]])
NOISE, MEAN = np.array([[1.0, 0.4], [0.4, 0.5]]), np.array([3.0, -1.0])


def ring_matrix(lags, n):
    shifts = (np.kron(np.roll(np.eye(n), i, axis=0), a) for i, a in enumerate(lags, 1))
    return np.eye(n * lags.shape[1]) - sum(shifts)


def dense_covariance(ends, n):
    if ends == "periodic":
        inverse = np.linalg.inv(ring_matrix(LAGS, n))
        return inverse @ np.kron(np.eye(n), NOISE) @ inverse.T
    lag = VARProcess(LAGS, None, NOISE).acf(n + 2)
    return np.block([[lag[i - j] if i >= j else lag[j - i].T for j in range(n)] for i in range(n)])


@pytest.mark.parametrize("ends", ["open", "periodic"])
@pytest.mark.parametrize("n", [1, 2, 3, 7])
def test_density_equals_one_dense_gaussian(ends, n):
    x = np.random.default_rng(0).normal(size=(n, 2))
    expected = stats.multivariate_normal(np.tile(MEAN, n), dense_covariance(ends, n)).logpdf(
        x.ravel()
    )
    assert ARProcess(LAGS, NOISE, MEAN, ends=ends).score(x) == pytest.approx(expected)


@pytest.mark.parametrize("ends", ["open", "periodic"])
def test_samples_have_the_dense_covariance_under_any_noise(ends):
    process, rng = (
        ARProcess(LAGS, NOISE, ends=ends, noise=stats.uniform(2, 5)),
        np.random.default_rng(0),
    )
    draws = np.array([process.sample(4, rng).ravel() for _ in range(4000)])
    assert np.allclose(draws.T @ draws / 4000, dense_covariance(ends, 4), atol=0.15)


@pytest.mark.parametrize("a", [0.8, -0.6, 1.3])
def test_scalar_ring_has_its_closed_forms(a):
    n, variance = 7, 1.7
    process, matrix = ARProcess([a], variance, ends="periodic"), ring_matrix(np.array([[[a]]]), n)
    dense, j = variance * np.linalg.inv(matrix.T @ matrix), np.arange(n)
    c = variance * (a**j + a ** (n - j)) / ((1 - a**2) * (1 - a**n))
    assert np.allclose([np.exp(process.log_jacobian(n)), abs(np.linalg.det(matrix))], abs(1 - a**n))
    assert np.allclose(dense[0], c) and np.allclose(process.ring_covariances(n).ravel(), c)
    w = np.vstack([np.eye(n), np.eye(n) - np.roll(np.eye(n), 1, axis=0)])
    joint, gap = w @ dense @ w.T, c[0] - c[1]
    assert np.allclose(joint[::n, ::n], [[c[0], gap], [gap, 2 * gap]])
    assert not np.allclose(np.linalg.inv(joint[::n, ::n]), process.difference_form().matrix)
    assert np.linalg.matrix_rank(joint) == n
    fourier = np.fft.fft(np.eye(n), norm="ortho")
    rotated = fourier @ dense @ fourier.conj().T
    assert np.allclose(rotated, np.diag(np.diag(rotated)))


def test_vector_ring_covariances_equal_dense_algebra():
    found = ARProcess(LAGS, NOISE).ring_covariances(5)
    assert np.allclose(found.reshape(10, 2), dense_covariance("periodic", 5)[:, :2])


def test_likelihood_factorises_over_differences_under_laplace_noise():
    process = ARProcess([0.5, -0.3], 2.0, 4.0, ends="periodic", noise=stats.laplace())
    x, form = process.sample(9, 0), process.difference_form()
    residuals = form.residuals(form.observe(np.vstack([x[-2:], x])))
    jacobian = np.linalg.slogdet(ring_matrix(process.coefficients, 9))[1]
    assert process.score(x) == pytest.approx(stats.laplace.logpdf(residuals).sum() + jacobian)


def test_an_unstable_process_starts_from_rest():
    x = np.array([0.3, -1.0, 2.0, 0.5])
    errors = np.convolve(x, [1, -1.5, -0.2])[:4]
    assert ARProcess([1.5, 0.2], 1.0).score(x[:, None]) == pytest.approx(
        stats.norm.logpdf(errors).sum()
    )


@pytest.mark.parametrize("ends", ["open", "periodic"])
def test_fit_recovers_unlike_lags_in_order(ends):
    truth = ARProcess(LAGS, NOISE, MEAN, ends=ends)
    found = ARProcess.fit([truth.sample(n, n) for n in (1, 9000, 12000)], 2, ends=ends)
    assert np.allclose(found.coefficients, LAGS, atol=0.03)
    assert np.allclose(found.covariance, NOISE, atol=0.03)
    assert np.allclose(found.mean, MEAN, atol=0.05)


@pytest.mark.parametrize("order", [0, 2])
def test_diagonal_fit_treats_each_column_alone_even_a_constant_one(order):
    x = np.column_stack([ARProcess(LAGS, NOISE).sample(200, 0), np.full(200, 0.1)])
    apart = sum(ARProcess.fit([column[:, None]], order).score(column[:, None]) for column in x.T)
    assert ARProcess.fit([x], order, coupling="diagonal").score(x) == pytest.approx(apart)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ARProcess([1.0], 1.0, ends="periodic").sample(5), "unit root"),
        (lambda: ARProcess([0.5], -1.0), "positive definite"),
        (lambda: ARProcess([0.5], 1.0, noise=stats.cauchy()), "finite variance"),
        (lambda: ARProcess.fit([np.eye(3)], 2), "too few"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, message):
    with pytest.raises(InputError, match=message):
        call()
