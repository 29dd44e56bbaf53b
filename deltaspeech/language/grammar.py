"""Weighted graphs of words: what a recogniser may hear."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from deltaspeech.errors import InputError
from deltaspeech.language.ngrams import MAX_ORDER, NGrams
from deltaspeech.language.tries import EMPTY, STOP_NUMBER, NGramTrie
from deltaspeech.runtime.ragged import offsets_of, ranges
from deltaspeech.runtime.validation import check_array, check_indices, check_offsets, require

BACK_OFF = -1
MIN_STOP_WEIGHT = -5.0  # a node is final if the log probability of stopping there reaches this
_MOST_COMPILED_WORDS = 500
_ROUNDING = 1e-3  # nats; an ARPA file may have only four decimals


@dataclass(frozen=True)
class Grammar:
    """Word graphs. Graph g has the nodes first[g]:first[g + 1], and starts at the first."""

    first: np.ndarray
    final: np.ndarray  # (nodes,) the log weight of stopping there
    source: np.ndarray  # (arcs,)
    target: np.ndarray
    word: np.ndarray  # a word's number, or BACK_OFF
    weight: np.ndarray

    @classmethod
    def of_transcripts(cls, transcripts: Sequence[Sequence[int]]) -> Grammar:
        """Build a linear graph for each transcript, which allows no other words."""
        lengths = np.array([len(words) for words in transcripts], np.int64)
        first = offsets_of(lengths + 1)
        final = np.full(first[-1], -np.inf)
        final[first[1:] - 1] = 0.0
        source = ranges(first[:-1], lengths)
        word = np.array([word for words in transcripts for word in words], np.int64)
        return cls(first, final, source, source + 1, word, np.zeros(len(word)))

    @classmethod
    def one_of(cls, choices: Sequence[Sequence[int]]) -> Grammar:
        """Build a graph of equally likely choices, each of one word or of none."""
        weight = -math.log(len(choices))
        word = np.array([word for choice in choices for word in choice], np.int64)
        final = np.array([weight if len(word) < len(choices) else -np.inf, 0.0])
        source = np.zeros(len(word), np.int64)
        return cls(np.array([0, 2]), final, source, source + 1, word, np.full(len(word), weight))

    @classmethod
    def of_sentences(cls, sentences: Sequence[tuple[int, ...]]) -> Grammar:
        """Build a graph of these distinct sentences, all equally likely, with a node per prefix."""
        counts = Counter(each[:n] for each in sentences for n in range(len(each) + 1))
        node = {prefix: number for number, prefix in enumerate(counts)}
        final = np.full(len(node), -np.inf)
        final[[node[each] for each in sentences]] = [-math.log(counts[each]) for each in sentences]
        arcs = [
            (node[prefix[:-1]], node[prefix], prefix[-1], math.log(count / counts[prefix[:-1]]))
            for prefix, count in counts.items()
            if prefix
        ]
        return cls(np.array([0, len(node)]), final, *map(np.array, zip(*arcs)))

    @staticmethod
    def of_ngrams(ngrams: NGrams, index: Mapping[str, int]) -> Grammar:
        """Build a node for each history that predicts something, without words outside `index`.

        A plain graph may back off at any time, so it is right only if that never beats a listed
        n-gram, and it grows with the n-grams. It is used for small bigrams of that kind. Any other
        model gives an `NGramGrammar`.
        """
        trie = NGramTrie.of(ngrams, index)
        # A listed n-gram that is impossible matters only if it forbids what backing off allows.
        counts = np.maximum(trie.log_probability, trie.backed_off) > -np.inf
        arcs = np.flatnonzero(counts & (trie.word >= 0))
        if not len(arcs):
            raise InputError("the language model and the lexicon have no word in common")
        stops = np.flatnonzero(counts & (trie.word == STOP_NUMBER))
        predicting = np.setdiff1d(trie.history[np.append(arcs, stops)], [trie.start])
        histories = np.append(trie.start, predicting)
        node, entering = trie.longest_among(histories)
        backing = histories[histories != EMPTY]
        source = node[np.append(trie.history[arcs], backing)]
        reached = np.append(arcs, trie.shorter[backing])
        weight = np.append(trie.log_probability[arcs], trie.back_off[backing]) + entering[reached]
        word = np.append(trie.word[arcs], np.full(len(backing), BACK_OFF))
        first, rest = np.array([0, len(histories)]), (source, node[reached], word, weight)
        if (
            len(trie.levels) <= 2
            and not trie.back_off[trie.levels[0].stop :].any()
            and np.count_nonzero(trie.history[arcs] == EMPTY) <= _MOST_COMPILED_WORDS
            and (trie.backed_off <= trie.log_probability + _ROUNDING).all()
        ):
            final = np.full(len(histories), -np.inf)
            final[node[trie.history[stops]]] = trie.log_probability[stops]
            return Grammar(first, final, *rest)
        return NGramGrammar(first, trie.log_probabilities_of(STOP_NUMBER)[histories], *rest)

    def check_stored(self, n_words: int) -> None:
        """Refuse what a model file gave, unless it is one graph with a way from start to stop."""
        n_nodes = check_offsets(self, "first", 1)
        check_array(self, "final", (n_nodes,), -np.inf)
        n_arcs = check_indices(self, "source", None, n_nodes)
        check_indices(self, "target", n_arcs, n_nodes)
        check_indices(self, "word", n_arcs, n_words, BACK_OFF)
        check_array(self, "weight", (n_arcs,), -np.inf)
        free = np.flatnonzero(self.word == BACK_OFF)
        for _ in range(MAX_ORDER):
            free = free[np.isin(self.source[free], self.target[free])]
        require(not len(free), self, "target", "backing off to come to an end")
        reached, count = np.arange(n_nodes) == 0, 0
        while count < (count := int(reached.sum())):
            reached[self.target[reached[self.source]]] = True
        require((self.word[reached[self.source]] != BACK_OFF).any(), self, "word", "a first word")
        require((self.final[reached] > -np.inf).any(), self, "final", "a place to stop")

    @property
    def vocabulary(self) -> list[int]:
        """The numbers of the words that are on its arcs."""
        return np.flatnonzero(np.bincount(self.word[self.word != BACK_OFF])).tolist()

    @cached_property
    def is_isolated(self) -> bool:
        """Whether no word can follow another."""
        return not np.isin(self.target, self.source).any()

    @cached_property
    def is_finite(self) -> bool:
        """Whether it is a list of words or phrases, which cannot follow one with another."""
        return bool((self.target > self.source).all())

    @cached_property
    def has_nonfinal_nodes(self) -> bool:
        """Whether some words lead to a node that is not final."""
        return bool(
            (self._stop_weights[self.target[self.word != BACK_OFF]] < MIN_STOP_WEIGHT).any()
        )

    def score_stop(self, words: Sequence[int]) -> float:
        """Return the log probability of stopping after `words`, on their best path."""
        scores = np.where(np.arange(len(self.final)) == 0, 0.0, -np.inf)
        for word in words:
            arcs = np.flatnonzero(self.word == word)
            before = self._follow_back_offs(scores, self.source, self.target)
            scores = np.full(len(scores), -np.inf)
            np.maximum.at(scores, self.target[arcs], before[self.source[arcs]] + self.weight[arcs])
        return float(self._stop_weights[scores.argmax()])

    def allow_prefixes(self) -> Grammar:
        """Return the grammar in which a path may stop after any word, at no cost."""
        final = self.final.copy()
        final[self.target[self.word != BACK_OFF]] = 0.0
        return replace(self, final=final)

    @cached_property
    def _stop_weights(self) -> np.ndarray:
        return self._follow_back_offs(self.final, self.target, self.source)

    def _follow_back_offs(
        self, scores: np.ndarray, origin: np.ndarray, destination: np.ndarray
    ) -> np.ndarray:
        """Propagate node `scores` along the back-off arcs, from `origin` to `destination`."""
        arcs, scores = np.flatnonzero(self.word == BACK_OFF), scores.copy()
        for _ in range(MAX_ORDER if len(arcs) else 0):
            np.maximum.at(scores, destination[arcs], scores[origin[arcs]] + self.weight[arcs])
        return scores


@dataclass(frozen=True)
class NGramGrammar(Grammar):
    """One graph that scores words by the back-off formula, and is consulted during the search.

    A node's BACK_OFF arc may be taken only for a word that the node has no arc for. `final` already
    includes any backing off.
    """

    @cached_property
    def has_nonfinal_nodes(self) -> bool:
        """False: an utterance ends at any pause, since its prefixes would need a second tree."""
        return False

    def check_stored(self, n_words: int) -> None:
        super().check_stored(n_words)
        n_back_offs = np.bincount(self.source[self.word == BACK_OFF], minlength=1)
        require(n_back_offs.max() <= 1, self, "source", "at most one way to back off from a node")
