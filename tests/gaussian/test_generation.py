"""`generate` and `trajectory_score` on the inputs of synthesis, against dense algebra."""

import sys
from unittest.mock import Mock

import numpy as np
import pytest
from scipy.stats import multivariate_normal, norm

import deltaspeech as ds

HTS = [(0, 0, np.array([1.0])), (1, 1, np.array([-0.5, 0, 0.5])), (1, 1, np.array([1.0, -2, 1]))]
UNEVEN = [(0, 0, [1.0]), (1, 0, [-1.0, 1.0]), (2, 2, [1.0, 0, -2, 0, 1])]


def drawn(n_frames, size=11, seed=0):
    rng = np.random.default_rng(seed)
    shape = n_frames, 3 * size
    return rng.normal(size=(n_frames, size)), rng.normal(size=shape), rng.uniform(0.1, 2, shape)


def dense(triples, n_frames, rule):
    """W, and whether each of its rows has a say, as the two toolkits define them."""
    t, widest = np.arange(n_frames), max(max(left, right) for left, right, _ in triples)
    blocks = [
        sum(tap * np.eye(n_frames, k=lag) for lag, tap in enumerate(taps, -left))
        for left, _, taps in triples
    ]
    margins = [max(left, right) for left, right, _ in triples]
    margins = margins if rule == "sptk" else [0, *[widest] * (len(triples) - 1)]
    kept = [(t >= margin) & (t < n_frames - margin) for margin in margins]
    return np.vstack(blocks), np.concatenate(kept)


@pytest.mark.parametrize("n_frames", [1, 2, 3, 5, 6, 20])
@pytest.mark.parametrize("triples", [HTS, UNEVEN])
@pytest.mark.parametrize("rule", ["nnmnkwii", "sptk"])
def test_the_edge_rules_and_infinite_variances_switch_experts_off(n_frames, triples, rule):
    statics, means, variances = drawn(n_frames)
    variances[2:4, 11:], means[2:4, 11:] = np.inf, np.nan
    variances[8:9, :11] = np.inf
    windows = triples if rule == "nnmnkwii" else ds.Windows(ds.Windows.of(triples).filters, rule)
    mean, spread = ds.generate(means, variances, windows)
    score, (matrix, kept) = (
        ds.trajectory_score(statics, means, variances, windows),
        dense(triples, n_frames, rule),
    )
    independent = normalized = 0
    for d in range(11):
        m, v = means[:, d::11].T.ravel(), variances[:, d::11].T.ravel()
        w, m, v = (each[kept & (v < np.inf)] for each in (matrix, m, v))
        covariance = np.linalg.inv(w.T @ (w / v[:, None]))
        np.testing.assert_allclose(mean[:, d], covariance @ w.T @ (m / v), atol=1e-10)
        np.testing.assert_allclose(spread[:, d], np.diag(covariance))
        normalized += multivariate_normal(mean[:, d], covariance).logpdf(statics[:, d])
        independent += norm.logpdf(w @ statics[:, d], m, np.sqrt(v)).sum()
    assert score == pytest.approx((independent, independent - normalized, normalized), abs=1e-8)


@pytest.mark.parametrize("n_frames", [1, 3, 4, 200])
@pytest.mark.parametrize("triples", [HTS, UNEVEN])
def test_generation_equals_nnmnkwiis(n_frames, triples, monkeypatch):
    # nnmnkwii imports this module, which setuptools has dropped, only to find its example files.
    monkeypatch.setitem(sys.modules, "pkg_resources", Mock(resource_filename=lambda *_: ""))
    mlpg = pytest.importorskip("nnmnkwii.paramgen").mlpg
    _, means, variances = drawn(n_frames)
    triples = [(left, right, np.array(taps)) for left, right, taps in triples]
    for given in variances, variances[0]:
        expected = mlpg(means, given, triples)
        np.testing.assert_allclose(ds.generate(means, given, triples)[0], expected, atol=1e-10)


def test_lists_give_lists_and_shared_variances_equal_repeated_ones():
    statics, means, variances = zip(*(drawn(n, seed=n) for n in (4, 9)))
    rows = [each[0] for each in variances]
    for given, whole in (variances, variances), (rows, rows), (rows[0], [rows[0]] * 2):
        results = ds.generate(list(means), given, "sptk")
        scores = ds.trajectory_score(statics, means, given, "sptk")
        for c, m, v, result, score in zip(statics, means, whole, results, scores, strict=True):
            v = np.broadcast_to(v, m.shape)
            np.testing.assert_array_equal(result, ds.generate(m.tolist(), v.tolist(), "sptk"))
            assert score == ds.trajectory_score(c, m, v, "sptk")
    assert len(ds.generate(np.stack([means[0]] * 3), rows[0])) == 3 and ds.generate([], []) == []


def test_a_global_variance_is_reached_and_true_is_that_of_samples():
    _, means, variances = drawn(300, size=2)
    plain, spread = ds.generate(means, variances, "hts")
    found = ds.generate(means, variances, "hts", global_variance=[4.0, 9.0])[0]
    np.testing.assert_allclose([found.var(0), found.mean(0)], [[4, 9], plain.mean(0)])
    own = ds.generate(means, variances, "hts", global_variance=True)[0]
    samples = plain + np.sqrt(spread) * np.random.default_rng(1).normal(size=(200, *plain.shape))
    np.testing.assert_allclose(own.var(0), samples.var(1).mean(0), rtol=0.03)
    constant = ds.generate(np.tile([3.0, 0, 0], (9, 1)), np.ones(3), global_variance=[1.0])[0]
    np.testing.assert_allclose(constant, 3)


def edited(array, where, value):
    array = array.copy()
    array[where] = value
    return array


_, M, V = drawn(9, size=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((M, V, "wide"), "windows: expected"), ((M, V, 3), "windows: expected"),
        ((M, V, [(1, 1, [1.0])]), "left \\+ right"), ((M, V, [[1, 2]]), "odd number"),
        ((M, V[:4]), "one row"), ((M[:, :5], V[:, :5]), "3 \\* coefficients"),
        ((None, V), "means"), ((M, 1.0), "variances"), ((M, {}), "variances"),
        ((M, edited(V, (3, 1), 0)), "frame 3, column 1"),
        ((M, edited(V, (3, 1), np.nan)), "frame 3, column 1"),
        ((edited(M, (2, 4), np.inf), V), "means: inf at frame 2, column 4"),
        ((M, edited(V, slice(2, 7), np.inf), "hts"), "nothing determines .* frame [345]"),
        ((M, edited(V, (slice(None), 1), np.inf), "hts"), "nothing determines coefficient 1"),
        (([M, M], [V]), "2 sequences"), (([M, M], [V, -V]), "sequence 1: variances"),
    ],
)  # fmt: skip
def test_a_wrong_argument_is_named(arguments, message):
    with pytest.raises(ds.InputError, match=message):
        ds.generate(*arguments)
