import numpy as np
import pytest

import deltaspeech as ds
from deltaspeech.gaussian.outliers import typical_variance, without_wild

STATES = np.repeat([0, 1, 2], 20)


def sequences(wild=None):
    data = 5.0 * STATES[:, None] + np.random.default_rng(0).normal(size=(20, 60, 2))
    if wild:
        data[3, 30] = wild
    return data


@pytest.mark.parametrize("outlier", [-9999, 1e6, 1e30])
@pytest.mark.parametrize(
    "make_model",
    [
        lambda: ds.GMMHMM(3),
        lambda: ds.GMMHMM(3, topology="ergodic", covariance="full"),
        lambda: ds.ARHMM(3),
        lambda: ds.ARHMM(3, topology="ergodic", matrices="full"),
        lambda: ds.TrajectoryHMM(3, n_iter=3),
        lambda: ds.LDS(1),
        lambda: ds.FactorAnalysis(1),
        lambda: ds.SPCA(1),
        lambda: ds.PCA(1),
    ],
)
def test_outlier_is_reported_once_and_fitted(make_model, outlier, caplog):
    clean = make_model().fit(sequences())
    assert not caplog.text
    data = sequences(outlier)
    model = make_model().fit(data)
    assert len(caplog.records) == 1
    assert f"outliers (2), such as {outlier:.6g} in column 0" in caplog.text
    assert -np.inf < model.aic(data) < clean.aic(data)
    np.testing.assert_array_equal(data, sequences(outlier))


@pytest.mark.parametrize("kind", [ds.GMMHMM, ds.ARHMM, ds.TrajectoryHMM])
def test_rare_distant_frames_get_their_own_state(kind):
    data = np.random.default_rng(0).normal(size=(10, 400, 1))
    data[:2, 50:53] += 300
    states = np.array(kind(2, topology="ergodic", n_iter=3).fit(data).predict(data))
    rare_mask = states == states[0, 51]
    assert rare_mask[:2, 50:53].all() and rare_mask.sum() < 20


def test_outlier_does_not_raise_the_variances_of_other_states():
    model = ds.GMMHMM(4, topology="ergodic").fit(sequences(1e6))
    np.testing.assert_allclose(np.sort(model.covariances, axis=0)[1:], 1, rtol=0.3)


def test_outlier_does_not_raise_the_noise_of_spca():
    rows = np.random.default_rng(0).normal(size=(1000, 5))
    rows[9] = 1e7
    assert ds.SPCA(1).fit(rows).noise == pytest.approx(1, rel=0.1)


def test_far_frames_that_recur_get_a_state_and_do_not_lift_the_floor(caplog):
    data = sequences()
    data[:, -1] += 1e5
    model = ds.GMMHMM(4, means=[[0, 0], [5, 5], [10, 10], [1e5, 1e5]]).fit(data)
    np.testing.assert_allclose(model.covariances[:3], 1, rtol=0.3)
    assert model.means[3].min() > 1e5 and not caplog.text


def test_a_wild_row_does_not_lift_the_noise_of_factor_analysis():
    rows = np.random.default_rng(0).normal(size=(1000, 5))
    rows[9] = 1e6
    np.testing.assert_allclose(ds.FactorAnalysis(1).fit(rows).noise, 1, rtol=0.3)


def test_ordinary_constant_and_sparse_columns_are_left_alone():
    rng = np.random.default_rng(0)
    columns = rng.normal(size=900), rng.laplace(size=900), np.ones(900), np.arange(900) == 5
    frames = np.column_stack(columns)
    np.testing.assert_array_equal(typical_variance(frames.var(0), [frames]), frames.var(0))
    assert without_wild(frames, "frames") is frames


@pytest.mark.parametrize(("place", "source"), [(0, 1), (17, 16), (49, 48)])
def test_a_wild_value_takes_its_neighbours(place, source):
    frames = np.random.default_rng(0).normal(size=(50, 2))
    expected = frames.copy()
    frames[place, 1], expected[place, 1] = 1e4, frames[source, 1]
    np.testing.assert_array_equal(without_wild(frames, "frames"), expected)


@pytest.mark.parametrize("wild", [1e6, 1e9, 1e15])
def test_a_sequence_with_a_wild_frame_still_has_a_whole_path(wild):
    model = ds.GMMHMM(3).fit(sequences())
    for frames in sequences()[:8]:
        frames[30] = wild
        score, states = model.decode(frames)
        assert len(states) == 60 and score == pytest.approx(model.score(frames))
