import numpy as np
import pytest
from scipy.special import logsumexp, softmax

from deltaspeech.acoustic.emissions.loglinear import LogLinear
from deltaspeech.runtime.ragged import Ragged, offsets_of
from deltaspeech.trellis.best import viterbi
from deltaspeech.trellis.graphs import Graphs
from deltaspeech.trellis.posteriors import OCCUPANCY, forward_backward
from deltaspeech.trellis.pruning import Pruning

FIRST = offsets_of([1, 7, 2, 1, 13])
precisions = pytest.mark.parametrize(("dtype", "error"), [(np.float32, 1e-4), (np.float64, 1e-9)])


def case(dtype):
    """A model, 60 frames, their features, and each state's (60, components) scores."""
    rng = np.random.default_rng(0)
    model = LogLinear(FIRST, rng.integers(6, size=(19, 2)), rng.normal(size=(FIRST[-1], 19)))
    frames = rng.normal(size=(60, 5)).astype(dtype)
    features = np.column_stack([frames, np.ones(60)])[:, model.pairs].prod(2)
    return model, frames, features, np.split(features @ model.coefficients.T, FIRST[1:-1], axis=1)


@precisions
@pytest.mark.parametrize(("combine", "oracle"), [("sum", logsumexp), ("max", np.max)])
def test_scores_equal_the_formula_for_the_wanted_states(dtype, error, combine, oracle):
    model, frames, _, parts = case(dtype)
    wanted = Ragged.of([np.array(states) for states in ([0, 1, 2, 3, 4], [3], [4, 1], [0, 2])])
    lengths = offsets_of([33, 1, 16, 10])
    table = Ragged(np.column_stack([oracle(part, axis=1) for part in parts]), lengths)
    scores = model.scores(Ragged(frames, lengths), wanted, combine)
    for found, expected, states in zip(scores, table, wanted):
        np.testing.assert_allclose(found, expected[:, states].ravel(), rtol=0, atol=error)


def test_scores_at_pairs_of_frame_and_state_equal_the_formula():
    model, frames, _, parts = case(np.float32)
    frame, state = np.random.default_rng(0).integers([[60], [5]], size=(2, 90))
    expected = [logsumexp(parts[s][t]) for t, s in zip(frame, state)]
    np.testing.assert_allclose(
        model.scores_at(Ragged.of([frames]), frame, state), expected, atol=1e-4
    )


@pytest.mark.parametrize("pruning", [Pruning(), Pruning(beam=6.0)])
def test_a_search_that_scores_on_demand_equals_one_that_is_given_every_score(pruning):
    rng, first, n = np.random.default_rng(0), offsets_of([1, 7, 200, 2, *[13] * 20]), 24
    model = LogLinear(first, rng.integers(6, size=(19, 2)), rng.normal(size=(first[-1], 19)))
    frames = Ragged(rng.normal(size=(150, 5)).astype(np.float32), offsets_of([33, 1, 16, 100]))
    onward = (np.eye(n) + np.roll(np.eye(n), 1, axis=1)) / 2
    graphs = Graphs.of_chain(np.ones(n) / n, onward, np.ones(n)).followed_by(np.zeros(4))
    sources = model.emissions(frames), model.scores(frames, graphs.wanted)
    found, expected = (viterbi(graphs, each, pruning=pruning) for each in sources)
    np.testing.assert_array_equal(found.states.values, expected.states.values)
    np.testing.assert_allclose(found.acoustic, expected.acoustic, rtol=1e-6)
    for pair in zip(*(forward_backward(graphs, each, pruning) for each in sources)):
        np.testing.assert_array_equal(*pair)


@precisions
def test_statistics_are_posterior_weighted_sums_of_features(dtype, error):
    model, frames, features, parts = case(dtype)
    rng, shares = np.random.default_rng(1), np.empty(200, OCCUPANCY)
    shares["frame"], shares["state"] = rng.integers(60, size=200), rng.integers(1, 5, 200)
    shares["weight"], expected = rng.random(200), np.zeros(model.coefficients.shape)
    for frame, state, weight in shares:
        posterior = weight * softmax(parts[state][frame])
        expected[FIRST[state] : FIRST[state + 1]] += np.outer(posterior, features[frame])
    np.testing.assert_allclose(model.statistics(frames, shares), expected, atol=10 * error)


@precisions
def test_best_components_are_ranked_and_padded(dtype, error):
    model, frames, _, parts = case(dtype)
    frame, state = np.arange(60) // 2, np.arange(60) % 5
    best, scores = model.best_components(frames, frame, state, 3)
    for i in range(60):
        own = parts[state[i]][frame[i]]
        order = np.argsort(-own)[:3]
        missing = 3 - len(order)
        assert best[i].tolist() == [*(FIRST[state[i]] + order), *[-1] * missing]
        np.testing.assert_allclose(scores[i], [*own[order], *[-np.inf] * missing], atol=error)
