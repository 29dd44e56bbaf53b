from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, norm

import deltaspeech as ds

FORMS = ["diagonal", "full"]


def random_model(matrices, order, n_mix=2, size=2):
    rng, full = np.random.default_rng(order), matrices == "full"
    roots = rng.normal(size=(2, n_mix, size, size))
    covariances = roots @ roots.mT + np.eye(size)
    return ds.ARHMM(
        2, order, n_mix=n_mix, matrices=matrices, topology="ergodic", start=[0.3, 0.7],
        transitions=[[0.8, 0.2], [0.4, 0.6]], weights=rng.dirichlet(np.ones(n_mix), 2),
        coefficients=0.3 * rng.normal(size=(2, n_mix, order, size) + (size,) * full),
        offsets=rng.normal(size=(2, n_mix, size)), opening=rng.uniform(1, 2, (2, size)),
        covariances=covariances if full else np.einsum("...ii->...i", covariances),
    )  # fmt: skip


def frame_score(model, x, t, k):
    if t == 0 and model.order:
        return norm(model.opening[0], np.sqrt(model.opening[1])).logpdf(x[0]).sum()
    square, terms = np.diag if model.matrices == "diagonal" else np.array, []
    for m in range(model.n_mix):
        lags = enumerate(model.coefficients[k, m], 1)
        mean = model.offsets[k, m] + sum(square(a) @ x[max(t - i, 0)] for i, a in lags)
        terms.append(multivariate_normal(mean, square(model.covariances[k, m])).logpdf(x[t]))
    return logsumexp(terms, b=model.weights[k])


@pytest.mark.parametrize("matrices", FORMS)
@pytest.mark.parametrize("order, n, n_mix", [(0, 3, 2), (1, 1, 2), (2, 6, 2), (3, 2, 2), (2, 6, 1)])
def test_inference_equals_the_enumeration_of_paths(matrices, order, n, n_mix):
    model = random_model(matrices, order, n_mix)
    x, _ = model.sample(n, 0)
    table = np.array([[frame_score(model, x, t, k) for k in range(2)] for t in range(n)])
    paths = np.array(list(product(range(2), repeat=n)))
    totals = table[np.arange(n), paths].sum(1) + np.log(model.start)[paths[:, 0]]
    totals += np.log(model.transitions)[paths[:, :-1], paths[:, 1:]].sum(1)
    assert model.score(x) == pytest.approx(logsumexp(totals))
    assert model.score_differences(x) == pytest.approx(logsumexp(totals))
    assert (model.decode(x).states == paths[totals.argmax()]).all()
    shares = np.exp(totals - logsumexp(totals)) @ paths
    np.testing.assert_allclose(model.posteriors(x)[:, 1], shares, atol=1e-6)


def test_any_independent_differences_give_the_same_likelihood():
    model = random_model("full", 2)
    x, _ = model.sample(50, 0)
    for windows in ds.Windows.hts(), np.random.default_rng(0).normal(size=(3, 3)):
        assert model.score_differences(x, windows) == pytest.approx(model.score(x))


def test_the_density_integrates_to_one_over_the_first_frames_too():
    model, grid = random_model("diagonal", 3, size=1), np.arange(-11, 13, 0.5)
    scores = [model.score([[a], [b]]) for a in grid for b in grid]
    assert np.exp(scores).sum() / 4 == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("matrices", FORMS)
def test_em_is_monotone_and_recovers_each_lag_in_its_place(matrices):
    lags = np.array([[[1.2, 0.5], [-0.6, 0.2]], [[-0.5, -0.1], [0.1, -0.7]]])
    covariances = np.array([[0.5, 1], [1, 0.3]])
    if matrices == "full":
        lags, covariances = lags[..., None] * np.eye(2), covariances[..., None] * np.eye(2) + 0.1
        lags[:, 0, 0, 1] = 0.25
    steps, options = [[0.97, 0.03], [0.05, 0.95]], {"matrices": matrices, "topology": "ergodic"}
    true = ds.ARHMM(2, 2, transitions=steps, coefficients=lags, covariances=covariances, **options)
    sequences = [5 + true.sample(n, n)[0] for n in range(150, 200)]
    model = ds.ARHMM(2, 2, n_iter=25, tol=0, **options).fit(sequences)
    assert len(model.history) == 25 and np.diff(model.history).min() > -1e-5
    order = np.argsort(-model.coefficients.reshape(2, -1)[:, 0])
    np.testing.assert_allclose(model.coefficients[order, 0], lags, atol=0.06)
    np.testing.assert_allclose(model.covariances[order, 0], covariances, atol=0.08)
    np.testing.assert_allclose(model.transitions[order][:, order], steps, atol=0.02)


@pytest.mark.parametrize("matrices", FORMS)
@pytest.mark.parametrize("prior_frames", [0, 30])
def test_mixtures_train_monotonically_whatever_the_order_of_the_sequences(matrices, prior_frames):
    sequences = [random_model(matrices, 2).sample(40, seed)[0] for seed in range(20)]
    blank = ds.ARHMM(3, 2, n_mix=2, matrices=matrices, prior_frames=prior_frames, tol=0)
    one, other = replace(blank).fit(sequences), replace(blank).fit(sequences[::-1])
    assert one.history == other.history and np.diff(one.history).min() > 0


def test_fit_starts_from_what_is_set_and_an_unvisited_state_keeps_it():
    start = replace(random_model("full", 2), start=[1, 0], transitions=[[1, 0], [0.5, 0.5]])
    sequences = [start.sample(50, seed)[0] for seed in range(4)]
    model = replace(start).fit(sequences)
    assert model.history[0] == pytest.approx(sum(map(start.score, sequences)))
    assert (model.transitions == start.transitions).all()
    for name in "weights", "coefficients", "offsets", "covariances":
        np.testing.assert_allclose(getattr(model, name)[1], getattr(start, name)[1])


@pytest.mark.parametrize("matrices", FORMS)
@pytest.mark.parametrize("order", [0, 2])
def test_a_constant_column_and_a_last_state_of_final_frames_train(matrices, order):
    rng = np.random.default_rng(0)
    sequences = [np.c_[rng.normal(size=n), np.full(n, 7.0)] for n in range(3, 20)]
    for frames in sequences:
        frames[-1, 0] += 100
    model = ds.ARHMM(3, order, matrices=matrices).fit(sequences)
    assert np.isfinite(model.score(sequences[-1])) and model.transitions[-1, -1] > 0
    assert model.covariances.reshape(3, -1)[:, -1] == pytest.approx(1e-6)


def test_two_frames_have_no_path_through_three_states():
    model = ds.ARHMM(3).fit([np.random.default_rng(0).normal(size=(30, 2))])
    assert model.score(np.zeros((2, 2))) == -np.inf
    for call in model.decode, lambda x: model.fit([x]):
        with pytest.raises(ds.InputError, match="no path"):
            call(np.zeros((2, 2)))


def test_an_unreachable_state_far_ahead_leaves_the_likelihood_exact():
    model = ds.ARHMM(3, coefficients=np.zeros(3), offsets=[0, 0, 40], covariances=np.ones(3))
    expected = norm.logpdf([0, 40, 0]).sum() + 3 * np.log(0.5)
    assert model.score([[0], [40], [40]]) == pytest.approx(expected)


def test_an_order_that_would_not_fit_in_memory_is_refused():
    with pytest.raises(ds.InputError, match="too large"):
        ds.ARHMM(30, 60, matrices="full").fit([np.eye(39)])


def test_nan_is_refused_with_its_place():
    frames = np.zeros((5, 2))
    frames[3, 1] = np.nan
    for call in random_model("full", 1).score, lambda x: ds.ARHMM(1).fit([x]):
        with pytest.raises(ds.InputError, match="nan at frame 3, column 1"):
            call(frames)
