"""Compiled graphs against spelling out every sentence by hand."""

import functools
import itertools
import math

import numpy as np
import pytest

from deltaspeech.acoustic.algorithms.tying import CLOSES, LEAF, OPENS, Tying
from deltaspeech.language.compile import compile_graphs
from deltaspeech.language.grammar import Grammar, NGramGrammar
from deltaspeech.language.lexicon import SILENCE_NAME, Lexicon
from deltaspeech.language.ngrams import NGrams, estimate_bigram
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.trellis import tree_search
from deltaspeech.trellis.best import n_best
from deltaspeech.trellis.graphs import Weights
from deltaspeech.trellis.lattices import lattices
from deltaspeech.trellis.pruning import Pruning
from deltaspeech.trellis.tree_graphs import TreeGraph
from deltaspeech.trellis.tree_search import tree_lattices
from tests.language.tables import as_ngrams, as_table, log_probability, random_table

ENTRIES = {
    "a": {("x",): 1.0},
    "b": {("y", "x"): 3.0, ("z",): 1.0},
    "c": {("z", "y", "x"): 1.0},
    "d": {("z", "y"): 1.0, ("y", "x"): 2.0},
}
LEXICON = Lexicon.of(ENTRIES)
BIGRAM = as_table(estimate_bigram(["ab", "bca", "a", "aab", "d"]))


def random_tying(rng):
    nodes = [[root, LEAF, 0, 0] for root in range(8)]
    for question in range(14):
        node = rng.choice([n for n, row in enumerate(nodes) if row[1] == LEAF and row[0] >= 2])
        nodes[node][1:] = len(nodes), rng.integers(3), question
        nodes += [[nodes[node][0], LEAF, 0, 0] for _ in range(2)]
    return Tying(np.arange(0, 9, 2), *np.array(nodes).T, rng.random((14, 4)) < 0.5)


def best_score(words, tying, scores, pause):
    """Over pronunciations, silences and durations."""
    best = -np.inf
    for ways in itertools.product(*(ENTRIES[word].items() for word in words)):
        prior = sum(math.log(p / sum(ENTRIES[w].values())) for w, (_, p) in zip(words, ways))
        prior += (len(words) + 1) * math.log(1 - pause)
        for rests in itertools.product(range(5 if pause else 1), repeat=len(words) + 1):
            spelt = [(SILENCE_NAME, 0)] * rests[0]
            for (way, _), rest in zip(ways, rests[1:]):
                spelt += [
                    (u, OPENS * (i == 0) + CLOSES * (i == len(way) - 1)) for i, u in enumerate(way)
                ]
                spelt += [(SILENCE_NAME, 0)] * rest
            if not 0 < 2 * len(spelt) <= len(scores):
                continue
            units = [0, *(LEXICON.units.index(name) for name, _ in spelt), 0]
            contexts = np.repeat([units[:-2], units[2:], [place for _, place in spelt]], 2, axis=1)
            states = tying.states(
                np.array([2 * u + i for u in units[1:-1] for i in (0, 1)]), contexts
            )
            alpha = np.r_[scores[0, states[0]], np.full(len(states) - 1, -np.inf)]
            for row in scores[1:]:
                alpha = np.maximum(alpha, np.r_[-np.inf, alpha[:-1]]) + row[states]
            best = max(best, alpha[-1] + prior + (sum(rests) * math.log(pause) if pause else 0))
    return best


def search(graphs, scores, n, weights=Weights(), pruning=Pruning(), margin=np.inf):
    matrix = Ragged.of([scores[:, states].ravel() for states in graphs.wanted])
    if isinstance(graphs, TreeGraph):
        return n_best(tree_lattices(graphs, [matrix], weights, pruning, margin), n, weights)
    return n_best(lattices(graphs, matrix, weights, pruning, margin), n, weights)


def texts_of(paths):
    return ["".join(LEXICON.words[w] for w in paths.label_sequence(p)) for p in range(len(paths))]


def random_scores(seed, n_frames):
    rng = np.random.default_rng(seed)
    tying = random_tying(rng) if seed else Tying.without_context(np.full(4, 2))
    return tying, rng.normal(size=(n_frames, len(tying.state_root))).astype(np.float32)


@functools.cache
def spelt_by_hand(seed, pause):
    tying, scores = random_scores(seed, 7)
    every = ["".join(words) for n in range(4) for words in itertools.product(ENTRIES, repeat=n)]
    return {text: best_score(text, tying, scores.astype(float), pause) for text in every}


@pytest.mark.parametrize(("seed", "pause"), [(0, 0.3), (1, 0.0), (2, 0.3)])
@pytest.mark.parametrize("order", [None, 2, 3, 4, 5])
def test_every_sentence_scores_as_its_best_spelling_and_the_back_off_formula(seed, pause, order):
    table = random_table(np.random.default_rng(seed), ENTRIES, order) if order else BIGRAM
    grammar = Grammar.of_ngrams(as_ngrams(table), LEXICON.index)
    assert isinstance(grammar, NGramGrammar) == bool(order)
    tying, scores = random_scores(seed, 7)
    paths = search(compile_graphs(grammar, LEXICON, tying, pause), scores, 999)
    expected = {
        text: total
        for text, score in spelt_by_hand(seed, pause).items()
        if (total := score + log_probability(table, text)) > -np.inf
    }
    assert dict(zip(texts_of(paths), paths.total(Weights()))) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("order", [4, 6])
def test_a_tree_search_gives_each_text_the_path_and_parts_of_its_alignment(seed, order):
    table = random_table(np.random.default_rng(seed), "abd", order)
    (tying, scores), weights = random_scores(seed, 60), Weights(1.5, 2.0)
    stay = np.random.default_rng(seed).uniform(0.2, 0.8, scores.shape[1])
    grammar = Grammar.of_ngrams(as_ngrams(table), LEXICON.index)
    tree = compile_graphs(grammar, LEXICON, tying, 0.3).with_self_loops(stay)
    paths = search(tree, scores, 8, weights, margin=6.0)
    texts = texts_of(paths)
    assert len(texts) == 8 and min(map(len, texts)) > order
    transcripts = Grammar.of_transcripts([[LEXICON.index[w] for w in text] for text in texts])
    graphs = compile_graphs(transcripts, LEXICON, tying, 0.3).with_self_loops(stay)
    aligned = search(graphs, scores, 1, weights, margin=0.0)
    np.testing.assert_array_equal(paths.states.values, aligned.states.values)
    np.testing.assert_array_equal(paths.labels.values, aligned.labels.values)
    np.testing.assert_allclose(paths.acoustic, aligned.acoustic)
    np.testing.assert_allclose(paths.transition, aligned.transition)
    np.testing.assert_allclose(
        paths.grammar - aligned.grammar, [log_probability(table, text) for text in texts]
    )


def test_a_tree_search_finds_the_same_with_little_room_and_within_a_beam(monkeypatch):
    table = random_table(np.random.default_rng(1), ENTRIES, 3)
    tying, scores = random_scores(1, 80)
    tree = compile_graphs(Grammar.of_ngrams(as_ngrams(table), LEXICON.index), LEXICON, tying, 0.3)
    exact = search(tree, scores, 10, margin=5.0)
    monkeypatch.setattr(tree_search, "_FIRST_ROOM", 4)
    monkeypatch.setattr(tree_search, "_MOST_FIRST_SLOTS", 2)
    monkeypatch.setattr(tree_search, "_OUTCOMES", 2)
    for pruning in Pruning(), Pruning(20.0, 200):
        found = search(tree, scores, 10, pruning=pruning, margin=5.0)
        assert texts_of(found) == texts_of(exact)
        np.testing.assert_allclose(found.total(Weights()), exact.total(Weights()))
    assert len(search(tree, scores, 1, pruning=Pruning(1.0, 2), margin=0.0)) == 1
    assert len(search(tree, scores[:1], 1)) == 0


def test_of_two_ngrams_that_are_the_same_the_likelier_stays_with_its_back_off_weight():
    grams = Ragged.of([np.array([word]) for word in (0, 1, 0, 0)])
    ngrams = NGrams(("a", "</s>"), grams, np.array([-3, -1, -2, -4.0]), np.array([-5, 0, -7, -1.0]))
    grammar = Grammar.of_ngrams(ngrams, LEXICON.index)
    assert grammar.weight[grammar.word == 0].tolist() == [-9]


def test_transcript_graphs_allow_only_their_words_and_paths_give_back_their_contexts():
    rng = np.random.default_rng(0)
    tying, texts = random_tying(rng), ["ba", "", "c", "aaa"]
    scores = rng.normal(size=(9, len(tying.state_root)))
    grammar = Grammar.of_transcripts([[LEXICON.index[w] for w in text] for text in texts])
    paths = search(compile_graphs(grammar, LEXICON, tying, 0.4), scores, 5)
    assert list(paths.total(Weights())) == pytest.approx(
        [best_score(t, tying, scores, 0.4) for t in texts]
    )
    np.testing.assert_array_equal(tying.states(*tying.contexts(paths)), paths.states.values)


def test_an_estimated_bigram_sums_to_one_after_every_word():
    ngrams = as_table(estimate_bigram(["ab", "bca", "a", "aab"]))
    for before in "<s>", "a", "b", "c":
        logs = [
            ngrams[before, w][0] if (before, w) in ngrams else ngrams[before,][1] + ngrams[w,][0]
            for w in ("a", "b", "c", "</s>")
        ]
        assert np.exp(logs).sum() == pytest.approx(1)
