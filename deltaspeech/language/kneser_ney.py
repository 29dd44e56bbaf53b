"""Kneser-Ney n-grams over integer tokens, which the letter-to-sound rules search."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from deltaspeech.runtime.jit import inline
from deltaspeech.runtime.ragged import Ragged, offsets_of

EDGE = 0  # the token before and after a word


class TokenModel(NamedTuple):
    """A node for each n-gram. Node 0 is the empty one, and node 1 is the word's edge alone."""

    first: np.ndarray  # (nodes + 1,) node n's continuations are first[n]:first[n + 1]
    token: np.ndarray  # the n-gram's last, which rises among a node's continuations
    shorter: np.ndarray  # the n-gram without its first token
    log_probability: np.ndarray
    back_off: np.ndarray


def kneser_ney(words: Ragged, highest_order: int) -> TokenModel:
    """Estimate an interpolated n-gram with Chen and Goodman's three discounts for each order."""
    padded = Ragged(
        np.insert(words.values, np.repeat(words.offsets, 2)[1:-1], EDGE),
        offsets_of(words.lengths + 2),
    )
    tokens, size = padded.values, int(padded.values.max()) + 1
    place = np.arange(len(tokens)) - padded.offsets[padded.owners]

    # 1. Number the n-grams, order by order. `node` is the one that ends at each place.
    node, bounds = np.zeros(len(tokens), np.int64), [1]
    parts = [np.zeros((5, 1), np.int64)]
    for order in range(1, highest_order + 1):
        at = np.flatnonzero(place >= order - 1)
        keys, one, gram, count = np.unique(
            node[at - 1] * size + tokens[at], True, return_inverse=True, return_counts=True
        )
        opens = (place[at[one]] == order - 1) & (order > 1)
        parts.append(np.stack([*np.divmod(keys, size), node[at[one]], count, opens]))
        node[at] = bounds[-1] + gram
        bounds.append(bounds[-1] + len(keys))
    history, token, shorter, counts, opens = np.concatenate(parts, axis=1)

    # 2. An n-gram that can be extended to the left counts its distinct extensions.
    extensions = np.bincount(shorter, minlength=len(counts))
    counts = np.where(opens | (extensions == 0), counts, extensions)

    # 3. Discount, and share what that frees as the next lower order does.
    probability, freed = np.full(len(counts), 1 / size), np.ones(len(counts))
    for low, high in pairwise(bounds):
        count, before = counts[low:high], history[low:high]
        n = np.bincount(np.minimum(count, 5), minlength=6)[1:5] + 1.0
        r = np.arange(1, 4)
        discounts = np.clip(r - (r + 1) * n[0] / (n[0] + 2 * n[1]) * n[1:] / n[:3], 0.3, 0.95 * r)
        discount = discounts[np.minimum(count, 3) - 1]
        total = np.bincount(before, count)[before]
        freed[before] = np.bincount(before, discount)[before] / total
        lower = probability[shorter[low:high]]
        probability[low:high] = (count - discount) / total + freed[before] * lower
    first = 1 + np.searchsorted(history[1:], np.arange(len(counts) + 1))
    return TokenModel(first, token, shorter, np.log(probability), np.log(freed))


@inline
def follow(model: TokenModel, node: int, token: int) -> tuple[int, float]:
    """Return the longest n-gram that ends in this token after the node, and its log weight."""
    weight = 0.0
    while True:
        low, high = model.first[node], model.first[node + 1]
        while low < high:
            middle = (low + high) // 2
            if model.token[middle] == token:
                return middle, weight + model.log_probability[middle]
            low, high = (middle + 1, high) if model.token[middle] < token else (low, middle)
        weight, node = weight + model.back_off[node], model.shorter[node]
