import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

import deltaspeech as ds

RNG = np.random.default_rng(0)
SEQUENCES = [np.repeat([0, 8], n)[:, None] + RNG.normal(size=(2 * n, 3)) for n in range(10, 16)]
TABLE = np.vstack(SEQUENCES)
LENGTHS = list(map(len, SEQUENCES))
SIZE_OPTIONS = {
    ds.GMMHMM: "n_states",
    ds.ARHMM: "n_states",
    ds.TrajectoryHMM: "n_states",
    ds.LDS: "n_latent",
    ds.FactorAnalysis: "k",
    ds.SPCA: "k",
}


@pytest.mark.parametrize(("kind", "option"), SIZE_OPTIONS.items())
def test_grid_search_equals_separate_fits(kind, option):
    trained = kind(1, n_iter=2).fit(SEQUENCES)
    search = GridSearchCV(trained, {option: [1, 2]}, cv=2, error_score="raise").fit(SEQUENCES)
    expected = [kind(k, n_iter=2).fit(SEQUENCES[3:]).score(SEQUENCES[:3]) for k in (1, 2)]
    np.testing.assert_allclose(search.cv_results_["split0_test_score"], expected)
    assert len(search.predict(SEQUENCES)) == len(SEQUENCES)


@pytest.mark.parametrize("kind", SIZE_OPTIONS)
def test_cross_validation_of_a_pipeline_ignores_targets(kind):
    pipeline = make_pipeline(StandardScaler(), ds.PCA(2), kind(2, n_iter=2))
    expected = cross_val_score(pipeline, TABLE, cv=2, error_score="raise")
    actual = cross_val_score(pipeline, TABLE, np.arange(len(TABLE)) % 2, cv=2)
    assert np.isfinite(expected).all()
    np.testing.assert_array_equal(actual, expected)


def test_pipeline_passes_lengths_by_prefix_or_by_routing():
    scaled = StandardScaler().fit_transform(TABLE)
    expected = ds.GMMHMM(2).fit(scaled, LENGTHS)
    pipeline = make_pipeline(StandardScaler(), ds.GMMHMM(2))
    assert pipeline.fit(TABLE, gmmhmm__lengths=LENGTHS)[-1].history == expected.history
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = clone(pipeline).fit(TABLE, lengths=LENGTHS)
        assert pipeline.score(TABLE, lengths=LENGTHS) == expected.score(scaled, LENGTHS)
        states = pipeline.predict(TABLE, lengths=LENGTHS)
    np.testing.assert_array_equal(states, expected.predict(scaled, LENGTHS))


def test_set_output_survives_cloning_and_keeps_the_index():
    table = pd.DataFrame(TABLE, index=np.arange(len(TABLE)) + 5, columns=["a", "b", "c"])
    pipeline = clone(make_pipeline(StandardScaler(), ds.PCA(2)).set_output(transform="pandas"))
    factors = pipeline.fit_transform(table)
    assert list(factors.columns) == list(pipeline.get_feature_names_out()) == ["pca0", "pca1"]
    assert factors.index.equals(table.index)


@pytest.mark.parametrize(("kind", "option"), [*SIZE_OPTIONS.items(), (ds.PCA, "k")])
def test_refit_after_set_params_equals_a_new_model(kind, option):
    model = kind(1, n_iter=2)
    with pytest.raises(NotFittedError):
        check_is_fitted(model)
    check_is_fitted(model.fit(SEQUENCES[:2]))
    for params in {option: 2}, {"n_iter": 3}:
        model.set_params(**params).fit(SEQUENCES)
        assert model.aic(SEQUENCES) == kind(**model.get_params()).fit(SEQUENCES).aic(SEQUENCES)
    assert model.fit(TABLE[:, :2]).n_features_in_ == 2


def test_set_params_keeps_preset_parameters_and_a_plain_refit_continues():
    model = ds.GMMHMM(2, topology="ergodic", means=[[8, 8, 8], [0, 0, 0]])
    first_objective = model.fit(SEQUENCES).history[0]
    score = model.score(SEQUENCES)
    assert model.fit(SEQUENCES).history[0] == pytest.approx(score)
    assert model.set_params(n_iter=3).score(SEQUENCES) == pytest.approx(score)
    assert model.fit(SEQUENCES).history[0] == first_objective


def test_estimators_do_not_import_scikit_learn():
    code = (
        "import sys, deltaspeech as ds; ds.GMMHMM, ds.LDS, ds.PCA; print('sklearn' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
