"""Graphs of HMM states, and the paths through them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from deltaspeech.runtime.ragged import Ragged, offsets_of

NON_EMITTING = -1
NO_LABEL = -1


class Weights(NamedTuple):
    """A path scores acoustic + transition + scale * grammar + bonus * (number of labels)."""

    scale: float = 1.0
    bonus: float = 0.0
    reach: float = 1.0  # the share of a lattice's margin within which a second pass may choose

    def times(self, factor: float) -> Weights:
        return self._replace(scale=factor * self.scale, bonus=factor * self.bonus)


class Arcs(NamedTuple):
    """Arcs as parallel arrays. In plain `Graphs`, only those into emitting nodes have labels."""

    source: np.ndarray
    target: np.ndarray
    label: np.ndarray
    transition: np.ndarray
    grammar: np.ndarray

    def take(self, which: np.ndarray) -> Arcs:
        return Arcs(*(field[which] for field in self))

    def then(self, onward: Arcs) -> Arcs:
        """Join each arc to its counterpart in `onward`. At most one of the two may have a label."""
        label = np.maximum(self.label, onward.label)
        weights = self.transition + onward.transition, self.grammar + onward.grammar
        return Arcs(self.source, onward.target, label, *weights)

    @classmethod
    def join(cls, parts: Sequence[Arcs]) -> Arcs:
        return cls(*map(np.concatenate, zip(*parts)))

    @classmethod
    def of(
        cls,
        source: np.ndarray,
        target: np.ndarray,
        label: np.ndarray | int = NO_LABEL,
        transition: np.ndarray | float = 0.0,
        grammar: np.ndarray | float = 0.0,
    ) -> Arcs:
        values = source, target, label, transition, grammar
        kinds = np.int32, np.int32, np.int32, np.float64, np.float64
        return cls(*(np.full(len(source), value, kind) for value, kind in zip(values, kinds)))


@dataclass(frozen=True)
class Graphs:
    """Several graphs in one set of arrays, and which of them each utterance is to follow.

    A node either emits one frame from a model state or is non-emitting. A path runs from its
    graph's non-emitting start node to an end node, which is any non-emitting node without arcs.
    """

    state: np.ndarray  # (nodes,) the model state, or NON_EMITTING
    column: np.ndarray  # (nodes,) the state's place in its graph's `states`, or NON_EMITTING
    depth: np.ndarray  # (nodes,) the longest run of non-emitting nodes before such a node
    first_arc: np.ndarray  # (nodes + 1,)
    arcs: Arcs  # in order of source
    start: np.ndarray  # (graphs,)
    states: Ragged  # per graph, the distinct states that it uses
    which: np.ndarray  # (utterances,) a graph

    @classmethod
    def build(cls, state: np.ndarray, owner: np.ndarray, start: np.ndarray, arcs: Arcs) -> Graphs:
        """Build from each node's state and graph, each graph's start, and arcs in any order."""
        arcs = arcs.take(np.argsort(arcs.source, kind="stable"))
        emits, n_states = state != NON_EMITTING, state.max() + 2
        used, place = np.unique(
            owner[emits].astype(np.int64) * n_states + state[emits], return_inverse=True
        )
        states = Ragged(
            used % n_states, np.searchsorted(used // n_states, np.arange(len(start) + 1))
        )
        column = np.full(len(state), NON_EMITTING, np.int32)
        column[emits] = place - states.offsets[owner[emits]]
        first_arc = offsets_of(np.bincount(arcs.source, minlength=len(state)))
        depth = _depths(len(state), arcs.take(~emits[arcs.source] & ~emits[arcs.target]))
        return cls(
            state.astype(np.int32), column, depth, first_arc, arcs, start.astype(np.int64), states,
            np.arange(len(start)),
        )  # fmt: skip

    @classmethod
    def of_chain(cls, start: np.ndarray, transitions: np.ndarray, end: np.ndarray) -> Graphs:
        """Build a graph from a Markov chain's (K,) start, (K, K) transition and (K,) end weights.

        Node k is state k, node K the start and node K + 1 the end. A zero weight makes no arc.
        """
        n = len(start)
        matrix = np.zeros((n + 2, n + 2))
        matrix[n, :n], matrix[:n, :n], matrix[:n, n + 1] = start, transitions, end
        source, target = np.nonzero(matrix)
        arcs = Arcs.of(source, target, transition=np.log(matrix[source, target]))
        state = np.append(np.arange(n), [NON_EMITTING, NON_EMITTING])
        return cls.build(state, np.zeros(n + 2, int), np.array([n]), arcs)

    def followed_by(self, which: np.ndarray) -> Graphs:
        """Let utterance u follow graph which[u]."""
        return replace(self, which=np.asarray(which, np.int64))

    def with_self_loops(self, stay: np.ndarray) -> Graphs:
        """Set the transitions from each model state's probability of staying in its node."""
        # The extra entries serve NON_EMITTING, which is index -1.
        staying, leaving = np.append(np.log(stay), 0.0), np.append(np.log1p(-stay), 0.0)
        state, loops = self.state[self.arcs.source], self.arcs.source == self.arcs.target
        transition = np.where(loops, staying[state], leaving[state])
        return replace(self, arcs=self.arcs._replace(transition=transition))

    @property
    def wanted(self) -> Ragged:
        """Per utterance, the states whose scores a search needs, in the order of its columns."""
        return self.states.take(self.which)


def _depths(n_nodes: int, epsilon_arcs: Arcs) -> np.ndarray:
    """Return the length of the longest run of these arcs that ends in each node."""
    depth = np.zeros(n_nodes, np.int32)
    source, target = epsilon_arcs[:2]
    for level in range(1, n_nodes + 1):
        if not len(source):
            return depth
        depth[target] = level
        deeper = depth[source] == level
        source, target = source[deeper], target[deeper]
    raise ValueError("the non-emitting nodes form a cycle")


@dataclass(frozen=True)
class Paths:
    """State paths for a batch of utterances: none, one or several each, in order of utterance."""

    utterance: np.ndarray  # (paths,)
    states: Ragged  # per path, (T,) states
    labels: Ragged  # per path, (T,) the label of the arc into each frame
    acoustic: np.ndarray  # (paths,) log scores
    transition: np.ndarray
    grammar: np.ndarray

    def __len__(self) -> int:
        return len(self.utterance)

    @property
    def n_labels(self) -> np.ndarray:
        return np.bincount(self.labels.owners, self.labels.values != NO_LABEL, len(self))

    def total(self, weights: Weights) -> np.ndarray:
        prior = self.transition + weights.scale * self.grammar + weights.bonus * self.n_labels
        return self.acoustic + prior

    def label_sequence(self, path: int) -> tuple[int, ...]:
        labels = self.labels[path]
        return tuple(labels[labels != NO_LABEL].tolist())

    def take(self, which: np.ndarray) -> Paths:
        return Paths(
            self.utterance[which], self.states.take(which), self.labels.take(which),
            self.acoustic[which], self.transition[which], self.grammar[which],
        )  # fmt: skip

    def ranked(self, weights: Weights) -> Paths:
        """Sort the paths by utterance, and within an utterance from best to worst."""
        return self.take(np.lexsort((-self.total(weights), self.utterance)))

    def firsts(self) -> Paths:
        """Keep each utterance's first path."""
        return self.take(np.unique(self.utterance, return_index=True)[1])

    def __add__(self, other: Paths) -> Paths:
        """Join two sets of paths, which are then in no order: see `ranked`."""
        return Paths(
            np.append(self.utterance, other.utterance),
            self.states + other.states,
            self.labels + other.labels,
            np.append(self.acoustic, other.acoustic),
            np.append(self.transition, other.transition),
            np.append(self.grammar, other.grammar),
        )
