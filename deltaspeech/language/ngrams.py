"""Back-off n-gram models as arrays, and their estimation from transcripts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from deltaspeech.language.symbols import START, STOP, is_symbol
from deltaspeech.runtime.ragged import Ragged, offsets_of

MAX_ORDER = 10


@dataclass(frozen=True)
class NGrams:
    """N-grams in any order, with natural logs of their probabilities and back-off weights.

    P(w | h) is listed, or else it is back_off(h) P(w | h without its first word). A history that is
    not listed has a back-off weight of 1.
    """

    words: tuple[str, ...]
    grams: Ragged  # per n-gram, the numbers of its words
    log_probability: np.ndarray
    back_off: np.ndarray

    @classmethod
    def uniform(cls, words: Sequence[str]) -> NGrams:
        """Build a unigram in which each word is as likely as the end of the sentence."""
        n = len(words) + 1
        grams = Ragged(np.arange(n), np.arange(n + 1))
        return cls((*words, STOP), grams, np.full(n, -np.log(n)), np.zeros(n))

    def among(self, words: Iterable[str]) -> NGrams:
        """Keep the n-grams that are made of these words, and number the words in this order."""
        number = {word: i for i, word in enumerate(dict.fromkeys(words))}
        values = np.array([number.get(word, -1) for word in self.words], np.int32)
        grams = self.grams.like(values[self.grams.values])
        others = np.searchsorted(grams.offsets, np.flatnonzero(grams.values < 0), "right") - 1
        if not len(others):
            return replace(self, words=tuple(number), grams=grams)
        kept = np.delete(np.arange(len(grams)), others)
        logs = self.log_probability[kept], self.back_off[kept]
        return NGrams(tuple(number), grams.take(kept), *logs)

    @property
    def vocabulary(self) -> set[str]:
        """The words that end an n-gram, apart from symbols that have no spelling."""
        last = np.flatnonzero(np.bincount(self.grams.values[self.grams.offsets[1:] - 1]))
        return {word for number in last.tolist() if not is_symbol(word := self.words[number])}


def estimate_bigram(sentences: Iterable[Sequence[str]]) -> NGrams:
    """Interpolate bigram and unigram counts as Witten and Bell do.

    P(w | v) = (c(v, w) + n(v) P(w)) / (c(v) + n(v)), where n(v) different words follow v.
    """
    padded = [(START, *sentence, STOP) for sentence in sentences]
    words = tuple(sorted({word for sentence in padded for word in sentence}))
    number, n = {word: i for i, word in enumerate(words)}, len(words)
    said = [number[v] * n + number[w] for each in padded for v, w in pairwise(each)]
    pairs, count = np.unique(said, return_counts=True)
    before, word = np.divmod(pairs, n)
    unigram = np.bincount(word, count, n) / count.sum()
    kinds = np.bincount(before, minlength=n).clip(1)
    total = np.bincount(before, count, n) + kinds
    bigram = (count + kinds[before] * unigram[word]) / total[before]
    grams = Ragged(
        np.append(np.arange(n), np.column_stack([before, word])),
        offsets_of(np.repeat([1, 2], [n, len(pairs)])),
    )
    with np.errstate(divide="ignore"):
        log_probability = np.log(np.append(unigram, bigram))
    return NGrams(words, grams, log_probability, np.pad(np.log(kinds / total), (0, len(pairs))))
