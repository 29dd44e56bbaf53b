"""Tries: a node for each distinct prefix of some sequences, such as pronunciations or n-grams."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from deltaspeech.language.ngrams import NGrams
from deltaspeech.language.symbols import START, STOP
from deltaspeech.runtime.ragged import Ragged

EMPTY = 0  # the node of the empty prefix
START_NUMBER, STOP_NUMBER = -2, -1  # beside the lexicon's numbers for words


class Trie(NamedTuple):
    """The nodes are in order of length, then of parent, then of last symbol."""

    parent: np.ndarray  # (nodes,) the prefix without its last symbol
    symbol: np.ndarray
    levels: list[slice]  # the nodes of length 1, 2, ...
    node: np.ndarray  # (sequences,) where each one ends

    @classmethod
    def of(cls, sequences: Ragged) -> Trie:
        """Build the trie of sequences of integers from 0."""
        lengths, size = sequences.lengths, int(sequences.values.max(initial=0)) + 1
        node, keys, bounds = np.full(len(lengths), EMPTY), [np.zeros(1, np.int64)], [1]
        longer = np.arange(len(lengths))
        for place in range(lengths.max(initial=0)):
            longer = longer[lengths[longer] > place]
            symbols = sequences.values[sequences.offsets[longer] + place]
            distinct, which = np.unique(node[longer] * size + symbols, return_inverse=True)
            node[longer] = bounds[-1] + which
            keys.append(distinct)
            bounds.append(bounds[-1] + len(distinct))
        parent, symbol = np.divmod(np.concatenate(keys), size)
        return cls(parent, symbol, [slice(*pair) for pair in pairwise(bounds)], node)


@dataclass(frozen=True)
class NGramTrie:
    """A node for each n-gram, and for each prefix of one that pruning has left unlisted."""

    history: np.ndarray  # (nodes,) the n-gram without its last word
    word: np.ndarray
    levels: list[slice]  # the nodes of order 1, 2, ...
    shorter: np.ndarray  # the longest proper suffix that has a node
    log_probability: np.ndarray
    backed_off: np.ndarray  # the log probability that it would have if it were not listed
    back_off: np.ndarray
    start: int  # the node of <s>

    @classmethod
    def of(cls, ngrams: NGrams, index: Mapping[str, int]) -> NGramTrie:
        """Keep the n-grams whose words `index` has. Of two that are the same, the likelier stays.

        A model that never stops may stop at no cost.
        """
        known = ngrams.among([START, STOP, *filter(index.__contains__, ngrams.words)])
        words = known.words
        # Every word gets a unigram, so that backing off always finds one.
        trie = Trie.of(known.grams + Ragged(np.arange(len(words)), np.arange(len(words) + 1)))
        node, (start, stop) = trie.node[: len(known.grams)], trie.node[len(known.grams) :][:2]
        n_nodes = len(trie.parent)
        is_listed = np.bincount(node, minlength=n_nodes) > 0
        log_probability, back_off = np.full(n_nodes, -np.inf), np.where(is_listed, -np.inf, 0.0)
        np.maximum.at(log_probability, node, known.log_probability)
        likeliest = known.log_probability == log_probability[node]
        np.maximum.at(back_off, node[likeliest], known.back_off[likeliest])
        if log_probability[stop] == -np.inf:
            log_probability[stop] = 0.0

        shorter, backed_off = np.full(n_nodes, EMPTY), np.full(n_nodes, -np.inf)
        for level in trie.levels[1:]:
            shorter[level], passed = _suffixes(trie, shorter, back_off, level)
            backed_off[level] = passed + log_probability[shorter[level]]
            np.copyto(log_probability[level], backed_off[level], where=~is_listed[level])
        numbers = np.array([START_NUMBER, STOP_NUMBER, *(index[word] for word in words[2:])])
        return cls(
            trie.parent, numbers[trie.symbol], trie.levels, shorter, log_probability,
            backed_off, back_off, start,
        )  # fmt: skip

    def longest_among(self, histories: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return for each node the place in `histories` of its longest suffix that is there.

        The sum of the back-off weights on the way to that suffix comes with it.
        """
        place, passed = np.full(len(self.word), -1), np.zeros(len(self.word))
        place[histories] = np.arange(len(histories))
        for level in self.levels:
            other = level.start + np.flatnonzero(place[level] < 0)
            place[other] = place[self.shorter[other]]
            passed[other] = self.back_off[other] + passed[self.shorter[other]]
        return place, passed

    def log_probabilities_of(self, word: int) -> np.ndarray:
        """Return log P(word | n-gram) for each node."""
        logs, listed = np.full(len(self.word), np.nan), np.flatnonzero(self.word == word)
        logs[self.history[listed]] = self.log_probability[listed]
        for level in self.levels:
            backed_off = self.back_off[level] + logs[self.shorter[level]]
            np.copyto(logs[level], backed_off, where=np.isnan(logs[level]))
        return logs


def _suffixes(
    trie: Trie, shorter: np.ndarray, back_off: np.ndarray, level: slice
) -> tuple[np.ndarray, np.ndarray]:
    """Back off from the histories of one order's n-grams, until each one's word is found.

    Return the n-grams where that happens, and the sums of the back-off weights on the way.
    """
    size = trie.symbol.max() + 1
    keys = trie.parent[1 : level.start] * size + trie.symbol[1 : level.start]
    history, word = trie.parent[level].copy(), trie.symbol[level]
    found, passed = np.empty_like(history), np.zeros(len(history))
    seeking = np.arange(len(history))
    while len(seeking):
        passed[seeking] += back_off[history[seeking]]
        history[seeking] = shorter[history[seeking]]
        wanted = history[seeking] * size + word[seeking]
        at = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        found[seeking] = 1 + at
        seeking = seeking[keys[at] != wanted]
    return found, passed
