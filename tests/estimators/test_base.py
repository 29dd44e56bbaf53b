import pickle

import numpy as np
import pytest
from sklearn.base import clone

import deltaspeech as ds

RNG = np.random.default_rng(0)
SEQUENCES = [np.linspace(0, 9, n)[:, None] + RNG.normal(size=(n, 3)) for n in range(20, 28)]
LOADINGS = [[1.0, 0.0], [0.5, 1.0], [0.0, 2.0]]
CASES = [
    (ds.GMMHMM, {}),
    (ds.GMMHMM, {"means": [[1, 1, 1], [7, 7, 7]]}),
    (ds.ARHMM, {}),
    (ds.ARHMM, {"coefficients": np.full((2, 3), 0.5), "opening": np.ones((2, 3))}),
    (ds.TrajectoryHMM, {"windows": ds.Windows.hts(), "rounds": 0}),
    (ds.TrajectoryHMM, {"windows": "learned", "rounds": 0}),
    (ds.LDS, {}),
    (ds.LDS, {"loadings": LOADINGS, "frozen": ["loadings"]}),
    (ds.LDS, {"transition": np.eye(2), "frozen": {"transition": np.eye(2) == 0}}),
    (ds.FactorAnalysis, {}),
    (ds.FactorAnalysis, {"loadings": LOADINGS, "noise": np.ones(3)}),
    (ds.SPCA, {}),
    (ds.SPCA, {"method": "em", "loadings": LOADINGS, "noise": 0.5}),
    (ds.PCA, {}),
    (ds.PCA, {"method": "em", "loadings": LOADINGS}),
]


def fit_and_use(model):
    if hasattr(model, "transform"):
        return model.fit(np.vstack(SEQUENCES)).transform(SEQUENCES[0])
    return model.fit(SEQUENCES).score(SEQUENCES[0])


@pytest.mark.parametrize("kind, given", CASES)
def test_a_clone_is_unfitted_and_trains_to_the_same_model(kind, given):
    model = kind(2, n_iter=2, **given)
    params, early = model.get_params(), clone(model)
    expected = fit_and_use(model)
    assert all(value is params[name] for name, value in model.get_params().items())
    for twin in early, clone(model), clone(pickle.loads(pickle.dumps(model))):
        assert twin.history == []
        for name, value in params.items():
            assert type(getattr(twin, name)) is type(value)
        np.testing.assert_array_equal(fit_and_use(twin), expected)


def test_a_parameter_set_after_training_is_cloned_and_the_estimates_are_not():
    model = ds.GMMHMM(2).fit(SEQUENCES).fit(SEQUENCES)
    model.start = [1.0, 0.0]
    twin = clone(model.set_params(means=model.means))
    assert twin.start == [1.0, 0.0] and twin.covariances is None
    np.testing.assert_array_equal(twin.means, model.means)


@pytest.mark.parametrize("bad", [{"tol": -1}, {"states": 3}])
def test_refused_options_change_nothing(bad):
    model = ds.LDS(2)
    with pytest.raises(ds.InputError, match=next(iter(bad))):
        model.set_params(n_iter=5, **bad)
    assert model.n_iter == 10
