import tracemalloc

import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn import decomposition

import deltaspeech as ds


def draw(n_rows=400, size=8, k=2, noise=None):
    rng = np.random.default_rng(0)
    noise = rng.uniform(0.2, 1, size) if noise is None else noise
    loadings = rng.normal(size=(size, k)) * np.linspace(2, 1, k)
    truth = ds.FactorAnalysis(k, mean=rng.normal(size=size), loadings=loadings, noise=noise)
    return truth, truth.sample(n_rows, 1)[0]


def covariance(model):
    return model.loadings @ model.loadings.T + np.eye(len(model.mean)) * model.noise


def test_likelihood_and_posterior_equal_dense_algebra():
    model, X = draw()
    gain = model.loadings.T @ np.linalg.inv(covariance(model))
    assert np.allclose(
        model.log_likelihoods(X), multivariate_normal(model.mean, covariance(model)).logpdf(X)
    )
    assert np.allclose(model.posterior(X).means, (X - model.mean) @ gain.T)
    assert np.allclose(model.posterior(X).covariance, np.eye(2) - gain @ model.loadings)


def test_pca_is_the_limit_of_vanishing_noise():
    truth, X = draw()
    C, given = truth.loadings, {"mean": truth.mean, "loadings": truth.loadings}
    expected = (X - truth.mean) @ C @ np.linalg.inv(C.T @ C)
    assert np.allclose(ds.PCA(2, **given).transform(X), expected)
    assert np.allclose(ds.SPCA(2, noise=1e-10, **given).transform(X), expected)
    assert not hasattr(ds.PCA(2), "score")


@pytest.mark.parametrize("shape", [(400, 8), (30, 50)])
def test_factor_analysis_agrees_with_scikit_learn(shape):
    X = draw(*shape)[1]
    ours = ds.FactorAnalysis(2, tol=1e-12).fit(X)
    theirs = decomposition.FactorAnalysis(2, tol=1e-10, max_iter=9999, svd_method="lapack").fit(X)
    assert ours.score(X) / len(X) == pytest.approx(theirs.score(X), abs=1e-7)
    assert np.allclose(ours.noise, theirs.noise_variance_, atol=1e-3)
    assert np.allclose(abs(ours.transform(X)), abs(theirs.transform(X)), atol=1e-3)


@pytest.mark.parametrize("method", ["eigen", "em"])
@pytest.mark.parametrize("shape", [(1500, 8), (30, 50), (600, 500)])
def test_pca_agrees_with_scikit_learn(method, shape):
    X = draw(*shape)[1] + 1e6
    ours, theirs = ds.PCA(2, method=method).fit(X), decomposition.PCA(2, svd_solver="full").fit(X)
    assert np.allclose(ours.loadings.T, theirs.components_, atol=1e-6)
    assert np.allclose(ours.variances * len(X) / (len(X) - 1), theirs.explained_variance_)
    assert np.allclose(ours.transform(X), theirs.transform(X), atol=1e-4)


@pytest.mark.parametrize("method", ["eigen", "em"])
def test_spca_agrees_with_scikit_learn_but_for_its_n_minus_one(method):
    X = draw()[1]
    ours, theirs = ds.SPCA(2, method=method, tol=1e-13).fit(X), decomposition.PCA(2).fit(X)
    assert np.allclose(covariance(ours) * 400 / 399, theirs.get_covariance(), atol=1e-5)
    assert 0 <= ours.score(X) / 400 - theirs.score(X) < 1e-4


@pytest.mark.parametrize("k", [1, 3, 6])
def test_every_em_is_monotone(k):
    X, options = draw()[1], {"n_iter": 30, "tol": 0}
    for model in ds.FactorAnalysis(k, **options), ds.SPCA(k, method="em", **options):
        assert len(model.fit(X).history) == 30 and not model.converged
        assert np.diff([*model.history, model.score(X)]).min() > -1e-7
        assert model.history[-1] > model.history[0]
    assert np.diff(ds.PCA(k, method="em", **options).fit(X).history).max() < 1e-8


@pytest.mark.parametrize(
    ("model", "noise"), [(ds.FactorAnalysis(2), None), (ds.SPCA(2, method="em"), 0.5)]
)
def test_em_recovers_parameters_from_their_samples(model, noise):
    truth, X = draw(100_000, noise=noise)
    assert model.fit(X).converged
    assert np.allclose(model.noise, truth.noise, rtol=0.05)
    assert np.allclose(covariance(model), covariance(truth), rtol=0.02, atol=0.05)


def test_pca_by_em_recovers_the_subspace_without_a_square_matrix():
    truth, X = draw(2000, 1000, noise=0.01)
    tracemalloc.start()
    model = ds.PCA(2, method="em").fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes + 1000 * 1000 * 8 / 4
    assert np.allclose(
        model.loadings @ (model.loadings.T @ truth.loadings), truth.loadings, atol=0.02
    )


def test_fit_starts_from_parameters_that_are_set():
    model, X = draw()
    model.mean = X.mean(axis=0)
    before = model.score(X)
    assert model.fit(X).history[0] == pytest.approx(before)


def test_factor_analysis_ignores_the_units_of_columns():
    X, units = draw()[1], 10.0 ** np.arange(-8, 8, 2)
    plain, scaled = ds.FactorAnalysis(2).fit(X), ds.FactorAnalysis(2).fit(X * units)
    assert np.allclose(scaled.noise / units**2, plain.noise, rtol=1e-3)


@pytest.mark.parametrize("k", [1, 3, 5])
@pytest.mark.parametrize("n_rows", [6, 100])
def test_constant_and_repeated_columns_leave_everything_finite(k, n_rows):
    X = draw(n_rows)[1][:, [0, 0, 1, 1, 2, 2, 3]].astype(np.float32)
    X[:, -1] = 0.1
    for model in ds.FactorAnalysis(k), ds.SPCA(k), ds.SPCA(k, method="em"):
        assert np.isfinite(model.fit(X).score(X))
    for method in "eigen", "em":
        axes = ds.PCA(k, method=method).fit(X).loadings
        assert np.allclose(axes.T @ axes, np.eye(k))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ds.PCA(0), "k: expected"),
        (lambda: ds.PCA(1, method="svd"), "method"),
        (lambda: ds.PCA(3).fit(np.eye(3)), "4 rows"),
        (lambda: ds.SPCA(1).fit(np.ones((5, 2))), "every row is the same"),
        (lambda: ds.SPCA(1).fit(np.eye(3) * 1e200), "too large"),
        (lambda: ds.FactorAnalysis(1).fit([[1, 2], [np.nan, 3]]), "frame 1, column 0"),
        (lambda: ds.FactorAnalysis(1).transform(np.eye(3)), "untrained"),
        (lambda: draw()[0].score(np.eye(3)), "8 columns"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, message):
    with pytest.raises(ds.InputError, match=message):
        call()


@pytest.mark.parametrize("kind", [ds.FactorAnalysis, ds.SPCA, ds.PCA])
@pytest.mark.parametrize("shift", [0, 1000])
def test_float32_rows_give_the_same_model(kind, shift):
    X = (draw(3000)[1] + shift).astype(np.float32)
    single, double = kind(2).fit(X), kind(2).fit(X.astype(float))
    assert np.allclose(single.loadings, double.loadings, atol=1e-5)
    assert np.allclose(single.transform(X), double.transform(X.astype(float)), atol=1e-3)
