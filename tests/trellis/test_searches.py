"""Forward-backward, Viterbi and N-best against the enumeration of every path."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy.special import logsumexp

from deltaspeech.runtime.ragged import Ragged
from deltaspeech.trellis.best import n_best, narrowed, viterbi
from deltaspeech.trellis.graphs import NO_LABEL, NON_EMITTING, Arcs, Graphs, Weights
from deltaspeech.trellis.lattices import Lattices, lattices
from deltaspeech.trellis.options import SearchOptions
from deltaspeech.trellis.posteriors import forward_backward, occupancies_of
from deltaspeech.trellis.pruning import Pruning

N_STATES = 5
SEEDS = range(25)


class Route(NamedTuple):
    score: float
    states: tuple
    labels: tuple
    arcs: tuple


def random_batch(seed):
    """Three graphs of four emitting and four non-emitting nodes, and six (T, N_STATES) inputs."""
    rng = np.random.default_rng(seed)
    state, parts = [], []
    for base in (0, 8, 16):
        state += [*rng.integers(N_STATES, size=4), *[NON_EMITTING] * 4]
        present = rng.random((8, 8)) < 0.3
        present[4:, 4:] = np.triu(rng.random((4, 4)) < 0.5, 1)
        present[4, 0], present[7] = True, False
        source, target = np.nonzero(present)
        twice = rng.integers(len(source))
        source, target = np.append(source, source[twice]), np.append(target, target[twice])
        label = np.where(target < 4, rng.integers(-2, 3, len(target)).clip(NO_LABEL), NO_LABEL)
        parts.append(
            Arcs.of(base + source, base + target, label, *rng.normal(size=(2, len(label))))
        )
    arcs = Arcs.join(parts)
    arcs = arcs.take(rng.permutation(len(arcs.source)))
    graphs = Graphs.build(np.array(state), np.arange(24) // 8, np.array([4, 12, 20]), arcs)
    matrices = [rng.normal(0, 2, (n, N_STATES)) for n in (3, 1, 4, 2, 4, 3)]
    for matrix in matrices:
        matrix[rng.random(matrix.shape) < 0.15] = -np.inf
    return graphs.followed_by(rng.integers(3, size=6)), matrices


def batch_scores(graphs, matrices):
    return Ragged.of([m[:, states].ravel() for m, states in zip(matrices, graphs.wanted)])


def routes(graphs, utterance, matrix, weights=Weights()):
    """Every path with a finite score, best first."""
    arcs, found = graphs.arcs, []

    def walk(node, so_far):
        onward = np.flatnonzero(arcs.source == node)
        if (
            graphs.state[node] == NON_EMITTING
            and not len(onward)
            and len(so_far.states) == len(matrix)
        ):
            found.append(so_far)
        for arc in onward:
            score, states, labels, used = so_far
            score += arcs.transition[arc] + weights.scale * arcs.grammar[arc]
            state = graphs.state[arcs.target[arc]]
            if state != NON_EMITTING:
                if len(states) == len(matrix):
                    continue
                score, states = score + matrix[len(states), state], (*states, state)
            if arcs.label[arc] != NO_LABEL:
                score, labels = score + weights.bonus, (*labels, arcs.label[arc])
            if score > -np.inf:
                walk(arcs.target[arc], Route(score, states, labels, (*used, arc)))

    walk(graphs.start[graphs.which[utterance]], Route(0.0, (), (), ()))
    return sorted(found, reverse=True)


def dense(shares, n_frames, n_states):
    table = np.zeros((n_frames, n_states))
    np.add.at(table, (shares["frame"], shares["state"]), shares["weight"])
    return table


def chain(start, transitions, end, n_utterances=1):
    graphs = Graphs.of_chain(*(np.array(part, float) for part in (start, transitions, end)))
    return graphs.followed_by(np.zeros(n_utterances))


def test_the_random_cases_include_no_path_and_many_paths():
    batches = [random_batch(seed) for seed in SEEDS]
    counts = [len(routes(g, u, m)) for g, matrices in batches for u, m in enumerate(matrices)]
    assert min(counts) == 0 and np.median(counts) > 3 and max(counts) > 100


@pytest.mark.parametrize("seed", SEEDS)
def test_forward_backward_equals_enumeration(seed):
    graphs, matrices = random_batch(seed)
    found = forward_backward(graphs, batch_scores(graphs, matrices))
    totals, tables, counts = [], [], np.zeros(len(graphs.arcs.source))
    for u, matrix in enumerate(matrices):
        every = routes(graphs, u, matrix)
        totals.append(logsumexp([-np.inf] + [route.score for route in every]))
        tables.append(np.zeros(matrix.shape))
        for route in every:
            share = np.exp(route.score - totals[-1])
            tables[-1][np.arange(len(matrix)), route.states] += share
            np.add.at(counts, list(route.arcs), share)
    table = np.vstack(tables)
    np.testing.assert_allclose(found.log_likelihood, totals, atol=1e-10)
    np.testing.assert_allclose(dense(found.shares, *table.shape), table, atol=1e-9)
    np.testing.assert_allclose(found.arc_counts, counts, atol=1e-9)


@pytest.mark.parametrize("weights", [Weights(), Weights(2.5, -0.7)])
@pytest.mark.parametrize("seed", SEEDS)
def test_viterbi_equals_enumeration(seed, weights):
    graphs, matrices = random_batch(seed)
    paths = viterbi(graphs, batch_scores(graphs, matrices), weights)
    every = [routes(graphs, u, matrix, weights) for u, matrix in enumerate(matrices)]
    assert paths.utterance.tolist() == [u for u, some in enumerate(every) if some]
    for p, u in enumerate(paths.utterance):
        ties = [route for route in every[u] if route.score > every[u][0].score - 1e-9]
        assert paths.total(weights)[p] == pytest.approx(ties[0].score)
        assert (tuple(paths.states[p]), paths.label_sequence(p)) in [tie[1:3] for tie in ties]
        along = matrices[u][np.arange(len(matrices[u])), paths.states[p]]
        assert paths.acoustic[p] == pytest.approx(along.sum())


@pytest.mark.parametrize(("n", "margin"), [(3, np.inf), (1000, np.inf), (1000, 3.0)])
@pytest.mark.parametrize("seed", SEEDS)
def test_n_best_holds_the_best_path_of_each_label_sequence(seed, n, margin):
    graphs, matrices = random_batch(seed)
    weights = Weights(0.6, 0.4)
    found = lattices(graphs, batch_scores(graphs, matrices), weights, margin=margin)
    paths = n_best(found, n, weights)
    for u, matrix in enumerate(matrices):
        best = {route.labels: route.score for route in routes(graphs, u, matrix, weights)[::-1]}
        ranked = sorted(best.values(), reverse=True)
        expected = [score for score in ranked[:n] if score >= ranked[0] - margin]
        own = np.flatnonzero(paths.utterance == u)
        if margin < np.inf:  # links of two close paths may join into one outside the margin
            own = own[: len(expected)]
        totals = paths.total(weights)[own]
        np.testing.assert_allclose(totals, expected)
        np.testing.assert_allclose(totals, [best[paths.label_sequence(p)] for p in own])
        assert len({paths.label_sequence(p) for p in own}) == len(own)


@pytest.mark.parametrize("margin", [0.0, 2.0])
@pytest.mark.parametrize("seed", SEEDS)
def test_narrowed_lattices_hold_the_frames_of_exactly_the_paths_within_the_margin(seed, margin):
    graphs, matrices = random_batch(seed)
    weights, order = Weights(0.6, 0.4), [np.array([4, 1, 3]), np.array([0, 5, 2])]
    parts = []
    for own in order:
        some = graphs.followed_by(graphs.which[own])
        parts.append((own, lattices(some, batch_scores(some, [matrices[u] for u in own]), weights)))
    found = narrowed(Lattices.join(parts, Ragged.of(matrices).lengths), weights, margin)
    expected = set()
    for u, matrix in enumerate(matrices):
        every = routes(graphs, u, matrix, weights)
        for route in every:
            if route.score >= every[0].score - margin - 1e-9:
                expected |= {(u, t, state) for t, state in enumerate(route.states)}
    points = zip(found.owners, found.points["frame"], found.points["state"])
    assert {each for each in points if each[2] != NON_EMITTING} == expected


def test_a_larger_graph_keeps_more_nodes_alive_unless_their_number_is_set():
    sizes = 10, 40_000, 10**7
    automatic = [SearchOptions().pruning(n_nodes=n).max_active for n in sizes]
    assert automatic[0] < automatic[1] < automatic[2] == 3000
    assert {SearchOptions(max_active=70).pruning(n_nodes=n).max_active for n in sizes} == {70}


def test_two_frames_have_no_path_through_three_states():
    graphs = chain([1, 0, 0], [[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0, 0.5]], [0, 0, 0.5])
    scores = Ragged.of([np.zeros(6)])
    for pruning in Pruning(), Pruning(beam=5.0):
        found = forward_backward(graphs, scores, pruning)
        assert found.log_likelihood[0] == -np.inf
        assert not len(found.shares) and not found.arc_counts.any()
        assert not len(viterbi(graphs, scores, pruning=pruning))
    assert not len(n_best(lattices(graphs, scores), 5))


@pytest.mark.parametrize("deficit", [5.0, 60.0])
def test_a_beam_that_loses_the_end_is_widened(deficit):
    graphs = chain([0.5, 0.5], np.eye(2), [0, 1])
    scores, pruning = Ragged.of([np.tile([0.0, -deficit], 3)]), Pruning(beam=8.0)
    exact = np.log(0.5) - 3 * deficit
    assert forward_backward(graphs, scores, pruning).log_likelihood[0] == pytest.approx(exact)
    assert viterbi(graphs, scores, pruning=pruning).states.values.tolist() == [1, 1, 1]


@pytest.mark.parametrize("pruning", [Pruning(beam=5.0), Pruning(max_active=1)])
def test_pruning_drops_a_path_that_starts_far_behind(pruning):
    graphs, scores = chain([0.5, 0.5], np.eye(2), [1, 1]), Ragged.of([np.array([0, -90.0, -99, 0])])
    assert viterbi(graphs, scores).states.values.tolist() == [1, 1]
    assert viterbi(graphs, scores, pruning=pruning).states.values.tolist() == [0, 0]
    found = forward_backward(graphs, scores, pruning)
    np.testing.assert_allclose(dense(found.shares, 2, 2), [[1, 0], [1, 0]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_long_utterances_outgrow_every_buffer_and_stay_exact(dtype):
    """With uniform transitions the frames are independent, which gives a closed form."""
    rng, n = np.random.default_rng(0), 6
    matrices = [rng.normal(size=(length, n)).astype(dtype) for length in (5, 9000, 7)]
    graphs = chain(np.full(n, 1 / n), np.full((n, n), 1 / n), np.ones(n), 3)
    scores, stacked = batch_scores(graphs, matrices), np.vstack(matrices).astype(float)
    found, each = forward_backward(graphs, scores), logsumexp(stacked, 1, keepdims=True)
    assert found.log_likelihood.sum() == pytest.approx(np.sum(each - np.log(n)))
    table = dense(found.shares, *stacked.shape)
    np.testing.assert_allclose(table, np.exp(stacked - each), atol=1e-7)
    for paths in viterbi(graphs, scores), n_best(lattices(graphs, scores), 1):
        np.testing.assert_array_equal(paths.states.values, stacked.argmax(1))
    hard = dense(occupancies_of(paths, Ragged.of(matrices)), *stacked.shape)
    np.testing.assert_array_equal(hard, np.eye(n)[stacked.argmax(1)])


def test_a_long_n_best_list_holds_the_best_state_sequences_in_order():
    graphs = chain([1, 1], np.ones((2, 2)), [1, 1])
    labels = graphs.state[graphs.arcs.target]
    graphs = Graphs.build(
        graphs.state, np.zeros(4, int), graphs.start, graphs.arcs._replace(label=labels)
    )
    matrix = np.random.default_rng(0).normal(size=(12, 2))
    paths = n_best(lattices(graphs, Ragged.of([matrix.ravel()])), 500)
    every = matrix[np.arange(12), np.arange(4096)[:, None] >> np.arange(12) & 1].sum(1)
    np.testing.assert_allclose(paths.total(Weights()), np.sort(every)[::-1][:500])


def test_a_cycle_of_non_emitting_nodes_is_refused():
    arcs = Arcs.of(np.array([1, 2, 1]), np.array([2, 1, 0]))
    with pytest.raises(ValueError, match="cycle"):
        Graphs.build(
            np.array([0, NON_EMITTING, NON_EMITTING]), np.zeros(3, int), np.array([1]), arcs
        )


def test_two_paths_add_up_to_full_precision_at_every_gap():
    gaps = np.linspace(0, 40, 3001)
    graphs = chain([1, 1], np.eye(2), [1, 1], len(gaps))
    found = forward_backward(graphs, Ragged.of([np.array([0, -gap]) for gap in gaps]))
    np.testing.assert_allclose(found.log_likelihood, np.log1p(np.exp(-gaps)), rtol=0, atol=1e-14)
