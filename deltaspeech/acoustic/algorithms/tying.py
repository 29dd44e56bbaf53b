"""State tying: decision trees map a unit's context and word position to its HMM states."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from deltaspeech.runtime.ragged import Ragged, offsets_of, ranges
from deltaspeech.runtime.validation import check_array, check_indices, check_offsets, require
from deltaspeech.trellis.graphs import NO_LABEL, Paths

SILENCE = 0  # the unit; it is also the context at an utterance's ends
LEAF = -1
OPENS, CLOSES, N_PLACES = 1, 2, 4  # a unit's place in its word is a sum of the first two


@dataclass(frozen=True)
class Tying:
    """A decision tree for each position in each unit. Its leaves are the states, in node order.

    Unit u's positions have the roots first[u]:first[u + 1], and there are at least two. A node asks
    whether one of the contexts is in a set; it leads to `child` for no, `child + 1` for yes.
    """

    first: np.ndarray  # (units + 1,)
    root: np.ndarray  # (nodes,)
    child: np.ndarray  # (nodes,) or LEAF
    side: np.ndarray  # (nodes,) the context asked about: left unit, right unit or place
    question: np.ndarray  # (nodes,) a row of `sets`
    sets: np.ndarray  # (questions, at least units and N_PLACES) bool

    @classmethod
    def without_context(cls, lengths: np.ndarray) -> Tying:
        """Build monophone trees from the number of states of each unit."""
        first = offsets_of(lengths)
        zeros, no_sets = np.zeros(first[-1], np.int64), np.zeros((0, len(lengths)), bool)
        return cls(first, np.arange(first[-1]), zeros + LEAF, zeros, zeros, no_sets)

    @property
    def uses_context(self) -> bool:
        return len(self.child) > self.first[-1]

    @cached_property
    def state_root(self) -> np.ndarray:
        return self.root[self.child == LEAF]

    @cached_property
    def state_unit(self) -> np.ndarray:
        return np.searchsorted(self.first, self.state_root, side="right") - 1

    def check_stored(self, n_units: int) -> int:
        """Check that a model file's arrays are valid trees, and return the number of states."""
        n_roots = check_offsets(self, "first", n_units, least=2)
        n_nodes = check_indices(self, "root", None, n_roots)
        check_indices(self, "child", n_nodes, n_nodes - 1, LEAF)
        check_indices(self, "side", n_nodes, 3)
        asks = np.flatnonzero(self.child != LEAF)
        parents, children = np.tile(asks, 2), np.append(self.child[asks], self.child[asks] + 1)
        require(
            n_nodes == n_roots + len(children)
            and np.array_equal(np.sort(children), np.arange(n_roots, n_nodes))
            and (children > parents).all(),
            self, "child", "one earlier parent for each node that is not a root",
        )  # fmt: skip
        require(
            np.array_equal(self.root[:n_roots], np.arange(n_roots))
            and (self.root[children] == self.root[parents]).all(),
            self, "root", "the root of each node's tree",
        )  # fmt: skip
        n_sets = len(self.sets) if self.sets.ndim else 0
        _, width = check_array(self, "sets", (n_sets, None), dtype=bool)
        check_indices(self, "question", n_nodes, max(n_sets, 1))
        answers = not len(asks) or (n_sets and width >= max(n_units, N_PLACES))
        require(answers, self, "sets", "an answer for each unit and place")
        return n_nodes - len(asks)

    def states(self, root: np.ndarray, contexts: np.ndarray) -> np.ndarray:
        """The state at each root, given (3, n) contexts: left unit, right unit and place."""
        node = root.copy()
        while len(asked := np.flatnonzero(self.child[node] != LEAF)):
            at = node[asked]
            answer = self.sets[self.question[at], contexts[self.side[at], asked]]
            node[asked] = self.child[at] + answer
        return (np.cumsum(self.child == LEAF) - 1)[node]

    def keys(self, item: np.ndarray, contexts: np.ndarray) -> np.ndarray:
        """Pack each root or unit, with its contexts, into one integer."""
        return np.ravel_multi_index((item, *contexts), self._key_shape)

    def unpack(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        item, *contexts = np.unravel_index(keys, self._key_shape)
        return item, np.array(contexts)

    @property
    def _key_shape(self) -> tuple[int, ...]:
        return int(self.first[-1]), len(self.first) - 1, len(self.first) - 1, N_PLACES

    def sequences(self, unit: np.ndarray, contexts: np.ndarray) -> tuple[Ragged, np.ndarray]:
        """The distinct state sequences of units in context, and which of them each has."""
        keys, key = np.unique(self.keys(unit, contexts), return_inverse=True)
        unit, contexts = self.unpack(keys)
        lengths = np.diff(self.first)[unit]
        states = self.states(ranges(self.first[unit], lengths), np.repeat(contexts, lengths, 1))
        table = np.full((len(unit), lengths.max()), -1)
        table[np.arange(table.shape[1]) < lengths[:, None]] = states
        table, row = np.unique(table, axis=0, return_inverse=True)
        return Ragged(table[table >= 0], offsets_of((table >= 0).sum(1))), row.ravel()[key]

    def unit_starts(self, states: Ragged) -> np.ndarray:
        """For the frames of some state paths, whether a unit begins there."""
        root = self.state_root[states.values]
        starts = (root == self.first[self.state_unit[states.values]]) & (root != np.roll(root, 1))
        starts[states.offsets[:-1]] = True
        return starts

    def contexts(self, paths: Paths) -> tuple[np.ndarray, np.ndarray]:
        """For the frames of paths whose labels mark the words, the root and (3, n) contexts."""
        states, starts = paths.states, self.unit_starts(paths.states)
        segment, unit = np.cumsum(starts) - 1, self.state_unit[states.values[starts]]
        left, right = np.roll(unit, 1), np.roll(unit, -1)
        left[segment[states.offsets[:-1]]] = right[segment[states.offsets[1:] - 1]] = SILENCE
        opens = paths.labels.values[starts] != NO_LABEL
        place = OPENS * opens + CLOSES * (np.roll(opens, -1) | (right == SILENCE))
        return self.state_root[states.values], np.stack([left, right, place])[:, segment]
