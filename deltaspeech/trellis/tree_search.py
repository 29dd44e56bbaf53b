"""Searching a prefix tree of the words together with an n-gram model that is not compiled in."""

from collections.abc import Iterable

import numpy as np

from deltaspeech.runtime.ragged import Ragged
from deltaspeech.trellis.graphs import Weights
from deltaspeech.trellis.lattices import ROUNDING, Lattices
from deltaspeech.trellis.look_ahead import OUTCOME, STOP_LEAF
from deltaspeech.trellis.pruning import MORE_ACTIVE, TRIES, WIDER_BEAM, Pruning
from deltaspeech.trellis.token_lattices import lattice_of
from deltaspeech.trellis.tokens import EDGE, STEP, TOKEN, Tree, Trellis, advance, prune
from deltaspeech.trellis.tree_graphs import TreeGraph

_FIRST_ROOM = 1 << 19  # tokens, and as many edges
_SLOTS_PER_ACTIVE, _MOST_FIRST_SLOTS = 16, 1 << 20
_OUTCOMES = 1 << 17


def tree_lattices(
    graph: TreeGraph, scores: Iterable[Ragged], weights: Weights = Weights(),
    pruning: Pruning = Pruning(), margin: float = np.inf,
) -> Lattices:  # fmt: skip
    """Search each utterance's flattened (T, states) scores, and keep the paths within `margin`.

    The lattices are as those of a compiled graph: a label is a word, on the link where it starts.
    """
    search = _Search(graph, weights, float(min(margin, 1e300) + ROUNDING))
    width = len(graph.states.values)
    parts = [search.lattice(each.values.reshape(-1, width), pruning) for each in scores]
    n_frames = np.array([part.n_frames[0] for part in parts], np.int64)
    return Lattices.join([(np.array([u]), part) for u, part in enumerate(parts)], n_frames)


class _Search:
    """The arrays that serve one utterance after another."""

    def __init__(self, graph: TreeGraph, weights: Weights, margin: float) -> None:
        arcs, steps = graph.arcs, np.empty(len(graph.move), STEP)
        steps["target"], steps["column"] = arcs.target, graph.column[arcs.target]
        bonus = weights.bonus * (arcs.label > STOP_LEAF)
        steps["move"] = graph.move
        steps["weight"] = arcs.transition + weights.scale * arcs.grammar + bonus
        self.tree = Tree(
            steps, graph.first_step, graph.column, graph.depth, graph.moves, graph.successors,
            float(weights.scale),
        )  # fmt: skip
        self.graph, self.margin = graph, margin
        self.tokens, self.edges = np.empty(_FIRST_ROOM, TOKEN), np.empty(_FIRST_ROOM, EDGE)
        self.outcomes = np.full(_OUTCOMES, -1, OUTCOME)

    def lattice(self, scores: np.ndarray, pruning: Pruning) -> Lattices:
        """Search one utterance's (T, states) scores."""
        graph, (beam, max_active) = self.graph, pruning
        for _ in range(TRIES):
            trellis = self._forward(scores, float(beam), max_active)
            last = trellis.tokens[trellis.newest : trellis.n_tokens]
            ends = graph.is_end(last["node"])
            if ends.any() or beam == np.inf:
                break
            beam, max_active = WIDER_BEAM * beam, MORE_ACTIVE * max_active
        extra, totals = np.full(trellis.n_tokens, np.inf), last["alpha"][ends]
        extra[trellis.newest :][ends] = totals.max(initial=-np.inf) - totals
        n_tokens, n_edges = prune(trellis, extra, self.margin)
        kept = self.tokens[:n_tokens], self.edges[:n_edges], extra[:n_tokens]
        return lattice_of(graph, *kept, scores, self.margin)

    def _forward(self, scores: np.ndarray, beam: float, max_active: int) -> Trellis:
        """Whenever the room runs out, drop what no longer leads to the newest tokens."""
        self.tokens[0] = self.graph.start[0], 0, -1, 0.0, 0.0
        trellis = Trellis(self.tokens, self.edges, 0, 0, 1, 0)
        n_slots = 1 << min(_SLOTS_PER_ACTIVE * max_active, _MOST_FIRST_SLOTS).bit_length()
        while True:
            done, slots = trellis.n_frames, np.full(n_slots, -1, np.int32)
            counts = advance(
                self.tree, scores, beam, max_active, self.margin, trellis, slots, self.outcomes
            )
            trellis = Trellis(self.tokens, self.edges, *counts)
            n_newest = trellis.n_tokens - trellis.newest
            if trellis.n_frames > len(scores) or not n_newest:
                return trellis
            extra = np.repeat([np.inf, 0.0], [trellis.newest, n_newest])
            n_tokens, n_edges = prune(trellis, extra, self.margin)
            is_stuck = trellis.n_frames == done
            n_slots *= 1 + is_stuck
            if is_stuck or 3 * n_edges > len(self.edges):
                self.tokens = _doubled(self.tokens, n_tokens)
                self.edges = _doubled(self.edges, n_edges)
            newest = n_tokens - n_newest
            trellis = Trellis(self.tokens, self.edges, trellis.n_frames, newest, n_tokens, n_edges)


def _doubled(array: np.ndarray, used: int) -> np.ndarray:
    longer = np.empty(2 * len(array), array.dtype)
    longer[:used] = array[:used]
    return longer
