"""A prefix tree of HMM states, with the n-gram model that is consulted while it is searched."""

from dataclasses import dataclass, replace

import numpy as np

from deltaspeech.runtime.jit import kernel
from deltaspeech.runtime.ragged import offsets_of
from deltaspeech.trellis.graphs import NO_LABEL, NON_EMITTING, Graphs
from deltaspeech.trellis.look_ahead import MOVE, NO_MOVE, Successors


@dataclass(frozen=True)
class TreeGraph(Graphs):
    """One graph whose labels are leaves. They stand where a word becomes known, on any arc."""

    is_in_prefix: np.ndarray  # (nodes,) whether a word has begun there, but is not known yet
    leaf_word: np.ndarray  # (leaves,) a word, or NO_LABEL for the end of the sentence
    first_step: np.ndarray  # (2 nodes + 1,) each node's arcs to non-emitting nodes, then others
    move: np.ndarray  # (arcs,) one of `moves`, or NO_MOVE
    moves: np.ndarray
    successors: Successors

    @classmethod
    def of(
        cls, graph: Graphs, is_in_prefix: np.ndarray, leaf_word: np.ndarray, successors: Successors
    ) -> TreeGraph:
        """Sort a graph's arcs for the search, and find what each does to the leaves ahead."""
        part = 2 * graph.arcs.source + (graph.state[graph.arcs.target] != NON_EMITTING)
        graph = replace(graph, arcs=graph.arcs.take(np.argsort(part, kind="stable")))
        first_step = offsets_of(np.bincount(part, minlength=2 * len(graph.state)))
        source, target, leaf = graph.arcs[:3]
        n = len(leaf_word) + 1
        low, high = _leaves_ahead(graph.first_arc, target, leaf)
        span = low * n + high
        moving = (leaf != NO_LABEL) | (span[source] != span[target])
        keys = span[target[moving]] * n + leaf[moving] - NO_LABEL
        keys, which = np.unique(keys, return_inverse=True)
        move, moves = np.full(len(leaf), NO_MOVE, np.int32), np.empty(len(keys), MOVE)
        move[moving], moves["leaf"] = which, keys % n + NO_LABEL
        moves["low"], moves["high"] = np.divmod(keys // n, n)
        return cls(
            **vars(graph), is_in_prefix=is_in_prefix, leaf_word=leaf_word,
            first_step=first_step.astype(np.int32), move=move, moves=moves, successors=successors,
        )  # fmt: skip

    def is_end(self, nodes: np.ndarray) -> np.ndarray:
        return self.first_arc[nodes] == self.first_arc[nodes + 1]

    @property
    def size(self) -> int:
        """The number of pairs of node and history, any of which a token may stand for."""
        return len(self.state) * len(self.successors.shorter)


@kernel
def _leaves_ahead(
    first_arc: np.ndarray, target: np.ndarray, leaf: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return for each node the least range low:high that holds all the leaves that may come next.

    An end node has the range 0:1 of the end of the sentence.
    """
    low, high = np.full(len(first_arc) - 1, 1 << 31), np.full(len(first_arc) - 1, 0)
    changed = True
    while changed:
        changed = False
        for node in range(len(low) - 1, -1, -1):
            before = low[node], high[node]
            if first_arc[node] == first_arc[node + 1]:
                low[node], high[node] = 0, 1
            for arc in range(first_arc[node], first_arc[node + 1]):
                is_leaf = leaf[arc] != NO_LABEL
                low[node] = min(low[node], leaf[arc] if is_leaf else low[target[arc]])
                high[node] = max(high[node], leaf[arc] + 1 if is_leaf else high[target[arc]])
            changed |= before != (low[node], high[node])
    return low, high
