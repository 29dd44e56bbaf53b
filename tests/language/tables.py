"""N-gram models as plain dictionaries, which the back-off formula can be read from."""

import itertools
import math

import numpy as np

from deltaspeech.language.ngrams import NGrams
from deltaspeech.runtime.ragged import Ragged


def as_ngrams(table):
    words = sorted({word for gram in table for word in gram})
    grams = Ragged.of([np.array([words.index(word) for word in gram]) for gram in table])
    return NGrams(tuple(words), grams, *np.array([*table.values()], float).T)


def as_table(ngrams):
    grams = [tuple(ngrams.words[word] for word in gram) for gram in ngrams.grams]
    return dict(zip(grams, zip(ngrams.log_probability.tolist(), ngrams.back_off.tolist())))


def log_probability(table, words):
    def one(gram):
        if gram in table or len(gram) == 1:
            return table.get(gram, [-math.inf])[0]
        return table.get(gram[:-1], (0, 0))[1] + one(gram[1:])

    padded = ("<s>", *words, "</s>")
    return sum(one(padded[: i + 1]) for i in range(1, len(padded)))


def random_table(rng, words, order):
    """A model pruned with no regard for prefixes or suffixes, some of whose n-grams are "never"."""
    table = {("<s>",): (-math.inf, rng.normal())}
    for n in range(1, order + 1):
        for gram in itertools.product(["<s>", *words, "</s>"], repeat=n):
            is_sound = "<s>" not in gram[1:] + gram[-1:] and "</s>" not in gram[:-1]
            if is_sound and (n == 1 or rng.random() < 0.8 / n**0.7):
                never = n > 1 and rng.random() < 0.05
                back_off = rng.normal() if n < order and rng.random() < 0.8 else 0.0
                table[gram] = -math.inf if never else -3 * rng.random(), back_off
    return table
