import numpy as np
import pytest
from statsmodels.tsa.regime_switching.markov_autoregression import MarkovAutoregression
from statsmodels.tsa.statespace.dynamic_factor import DynamicFactor

import deltaspeech as ds

RNG = np.random.default_rng(0)
TABLE = np.tile(np.repeat([0, 30, 60], 20), 2)[:, None] + RNG.normal(size=(120, 4))
LENGTHS = [60, 60]


@pytest.mark.parametrize("covariance", ["diag", "full"])
@pytest.mark.parametrize("n_mix", [1, 2])
def test_criteria_and_predictions_equal_hmmlearn(covariance, n_mix):
    model = ds.GMMHMM(3, n_mix, "ergodic", covariance=covariance).fit(TABLE, LENGTHS)
    oracle = model.to_hmmlearn()
    # hmmlearn counts the mixture weights of only one of the three states.
    extra_count = 2 * (n_mix - 1)
    for method, penalty in ("aic", 2), ("bic", np.log(len(TABLE))):
        expected = getattr(oracle, method)(TABLE, LENGTHS) + penalty * extra_count
        assert getattr(model, method)(TABLE, LENGTHS) == pytest.approx(expected)
    for method in "score", "predict", "predict_proba":
        expected = getattr(oracle, method)(TABLE, LENGTHS)
        np.testing.assert_allclose(getattr(model, method)(TABLE, LENGTHS), expected, atol=1e-6)


def test_probabilities_that_underflowed_in_hmmlearn_are_counted():
    oracle = ds.GMMHMM(3, topology="ergodic").fit(TABLE).to_hmmlearn()
    oracle.startprob_ = np.eye(3)[0]
    assert ds.GMMHMM.from_hmmlearn(oracle).bic(TABLE) == pytest.approx(oracle.bic(TABLE))


def test_left_to_right_chain_has_one_parameter_for_each_state():
    assert ds.GMMHMM(3).fit(TABLE, LENGTHS).n_parameters == 3 + 3 * 2 * 4
    trajectory = ds.TrajectoryHMM(3, n_iter=1, rounds=0).fit(TABLE, LENGTHS)
    assert trajectory.n_parameters == 3 + 3 * 2 * 12


def test_arhmm_count_equals_statsmodels_plus_the_initial_distributions():
    oracle = MarkovAutoregression(TABLE[:, 0], 3, 2, switching_variance=True)
    model = ds.ARHMM(3, 2, topology="ergodic").fit(TABLE[:, :1])
    assert model.n_parameters == oracle.k_params + (3 - 1) + 2


@pytest.mark.parametrize("frozen", [(), ("state_noise",)])
def test_lds_count_equals_statsmodels_plus_offsets_and_start_less_rotations(frozen):
    oracle = DynamicFactor(TABLE, k_factors=2, factor_order=1)
    model = ds.LDS(2, frozen=frozen).fit(TABLE)
    assert model.n_parameters == oracle.k_params + 4 + (2 + 3) - 1


def test_lds_with_frozen_loadings_has_no_free_basis():
    model = ds.LDS(2, loadings=np.eye(4, 2), frozen=["loadings"]).fit(TABLE)
    assert model.n_parameters == 4 + 3 + 4 + 4 + 2 + 3


@pytest.mark.parametrize(
    ("kind", "k"), [(ds.FactorAnalysis, 1), (ds.FactorAnalysis, 3), (ds.SPCA, 2)]
)
def test_static_count_is_the_rank_of_the_covariance_jacobian_plus_the_mean(kind, k):
    model = kind(k).fit(TABLE)
    products = np.eye(4 * k).reshape(-1, 4, k) @ model.loadings.T
    noise = [np.diag(row) for row in np.eye(4)] if kind is ds.FactorAnalysis else [np.eye(4)]
    jacobian = np.concatenate([products + products.mT, noise]).reshape(-1, 16)
    expected = np.linalg.matrix_rank(jacobian) + 4
    assert model.bic(TABLE) == pytest.approx(expected * np.log(120) - 2 * model.score(TABLE))


def test_pca_criteria_are_those_of_spca():
    assert ds.PCA(2).fit(TABLE).aic(TABLE) == pytest.approx(ds.SPCA(2).fit(TABLE).aic(TABLE))
