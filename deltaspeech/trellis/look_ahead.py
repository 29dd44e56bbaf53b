"""What an n-gram model says of a range of a prefix tree's leaves: language model look-ahead.

The leaves under a node of the tree are a range of numbers. After history h, the look-ahead score

    L(h) = max(the best listed log P(leaf | h) in the range, back_off(h) + L(h's shorter history))

is at least the score of any of them. If h lists none of them, a path can back off at once, and then
merges with the paths of other histories. That loses nothing, since it would have to do so later.
"""

from typing import Any, NamedTuple

import numpy as np

from deltaspeech.runtime.jit import inline, subroutine
from deltaspeech.runtime.ragged import offsets_of
from deltaspeech.trellis.graphs import NO_LABEL, Arcs

STOP_LEAF = 0  # the end of the sentence
NO_MOVE = -1  # of an arc that changes neither the history nor the leaves ahead
_NONE = -1

# What an arc of the tree does: it passes a leaf or NO_LABEL, and leads to leaves low:high.
MOVE = np.dtype([("leaf", "i4"), ("low", "i4"), ("high", "i4")])
# What that does to a history: its next one, the log weight that is due, and the look-ahead score.
OUTCOME = np.dtype([("key", "i8"), ("history", "i8"), ("weight", "f8"), ("ahead", "f8")])


class Successors(NamedTuple):
    """History h lists the entries first[h]:first[h + 1], in order of leaf. Paths start with h = 0.

    `best` is a segment tree: its second half has the entries' log weights, and best[i] is the
    greater of best[2i] and best[2i + 1].
    """

    first: np.ndarray
    leaf: np.ndarray
    target: np.ndarray  # the history after the leaf
    best: np.ndarray
    shorter: np.ndarray  # (histories,) where each backs off to, or _NONE
    back_off: np.ndarray

    @classmethod
    def of(cls, entries: Arcs, back_offs: Arcs, final: np.ndarray) -> Successors:
        """Build from arcs between histories, labelled with leaves, and the weights of stopping."""
        ended = len(final)  # one more history, which follows the end of the sentence
        stops = Arcs.of(np.arange(ended + 1), np.array([ended]), STOP_LEAF, 0, np.append(final, 0))
        source, target, leaf, _, weight = Arcs.join([stops, entries])
        order = np.argsort(source.astype(np.int64) << 32 | leaf)
        best, high = np.append(np.empty(len(order)), weight[order]), len(order)
        while high > 1:
            low = (high + 1) // 2
            best[low:high] = np.maximum(*best[2 * low : 2 * high].reshape(-1, 2).T)
            high = low
        shorter, back_off = np.full(ended + 1, _NONE, np.int32), np.full(ended + 1, -np.inf)
        shorter[back_offs.source], back_off[back_offs.source] = back_offs.target, back_offs.grammar
        first = offsets_of(np.bincount(source))
        return cls(first, leaf[order], target[order], best, shorter, back_off)


@inline
def _first_from(leaves: np.ndarray, low: int, high: int, leaf: int) -> int:
    """Return the first of the places low:high whose leaf is not before this one, or else `high`."""
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if leaves[middle] < leaf else (low, middle)
    return low


@inline
def _maximum(best: np.ndarray, low: int, high: int) -> float:
    """Return the greatest weight of the entries low:high."""
    low, high, found = low + len(best) // 2, high + len(best) // 2, -np.inf
    while low < high:
        found = max(found, best[low], best[high - 1])
        low, high = (low + 1) >> 1, high >> 1
    return found


@subroutine
def follow(successors: Successors, history: Any, move: np.record, outcome: np.record) -> None:
    """Fill in the outcome of a move after a history. A move that is impossible scores -inf."""
    first, leaves, target, best, shorter, back_off = successors
    weight = 0.0
    while move.leaf != NO_LABEL and weight > -np.inf:
        at = _first_from(leaves, first[history], first[history + 1], move.leaf)
        if at < first[history + 1] and leaves[at] == move.leaf:
            history, weight = target[at], weight + best[len(leaves) + at]
            break
        history, weight = shorter[history], weight + back_off[history]
    outcome.history, outcome.weight, outcome.ahead = _NONE, weight, -np.inf
    passed = 0.0
    while history != _NONE:
        low = _first_from(leaves, first[history], first[history + 1], move.low)
        high = _first_from(leaves, low, first[history + 1], move.high)
        if low < high and outcome.history == _NONE:
            outcome.history, outcome.weight, passed = history, weight + passed, 0.0
        outcome.ahead = max(outcome.ahead, passed + _maximum(best, low, high))
        history, passed = shorter[history], passed + back_off[history]
