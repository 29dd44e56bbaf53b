import math

import pytest

from deltaspeech.language.grammar import Grammar
from deltaspeech.language.ngrams import estimate_bigram


def test_phrase_list_stops_only_after_whole_phrase():
    grammar = Grammar.of_sentences([(0,), (0, 1), (2, 1)])
    assert grammar.is_finite and grammar.has_nonfinal_nodes
    actual = [grammar.score_stop(words) for words in ([0], [0, 1], [2])]
    assert actual == pytest.approx([math.log(1 / 2), 0, -math.inf])
    assert grammar.allow_prefixes().score_stop([2]) == 0


def test_bigram_stops_by_backing_off():
    ngrams = estimate_bigram(500 * [("turn", "on"), ("turn", "off")])
    grammar = Grammar.of_ngrams(ngrams, {"turn": 0, "on": 1, "off": 2})
    assert not grammar.is_finite and grammar.has_nonfinal_nodes
    assert -math.inf < grammar.score_stop([0]) < -5
    assert grammar.score_stop([0, 1]) == pytest.approx(0, abs=0.01)
