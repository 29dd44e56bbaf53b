"""Token passing through a prefix tree, with a token for each node and n-gram history at a frame.

Every way into a token that comes within a margin of its best is kept as an edge. An edge is listed
after all the edges into its source, so one backward pass finds what lies on good paths.
"""

from typing import Any, NamedTuple

import numpy as np

from deltaspeech.runtime.jit import inline, kernel
from deltaspeech.trellis.graphs import NON_EMITTING
from deltaspeech.trellis.look_ahead import NO_MOVE, Successors, follow
from deltaspeech.trellis.pruning import cutoff_of

# `alpha` includes the look-ahead score `ahead`, times the grammar weight.
TOKEN = np.dtype(
    [("node", "i4"), ("history", "i4"), ("frame", "i8"), ("alpha", "f8"), ("ahead", "f8")]
)
# `alpha` is the target's by this way, and `weight` is the n-gram model's part of the arc.
EDGE = np.dtype(
    [("source", "i4"), ("target", "i4"), ("arc", "i8"), ("alpha", "f8"), ("weight", "f8")]
)
STEP = np.dtype([("target", "i4"), ("column", "i4"), ("move", "i8"), ("weight", "f8")])
_SLACK = 0.1  # of the beam, by which a frame may need a wider one than the frame before


class Tree(NamedTuple):
    """What the search reads of a `TreeGraph`, with each arc's weights summed."""

    steps: np.ndarray
    first_step: np.ndarray
    column: np.ndarray
    depth: np.ndarray
    moves: np.ndarray
    successors: Successors
    scale: float  # of the n-gram model's scores


class Trellis(NamedTuple):
    """Room for a search. The tokens from `newest` on are those of the last of `n_frames` frames."""

    tokens: np.ndarray
    edges: np.ndarray
    n_frames: int
    newest: int
    n_tokens: int
    n_edges: int


@inline
def _slot(high: Any, low: Any, size: int) -> int:
    """Hash two numbers to a place in a table whose size is a power of two."""
    return ((high << 32 | low) * 0x2545F4914F6CDD1D >> 36) & (size - 1)


@kernel
def advance(
    tree: Tree, scores: np.ndarray, beam: float, max_active: int, margin: float, trellis: Trellis,
    slots: np.ndarray, outcomes: np.ndarray,
) -> tuple[int, int, int, int]:  # fmt: skip
    """Pass tokens through (T, columns) scores until there is no room, and return the new counts.

    A step follows the newest tokens' arcs to non-emitting nodes, in order of depth, and then all
    their arcs into the next frame. The last step has no next frame, and leaves `n_frames` at T + 1.
    `slots` is an empty hash table for one frame's tokens, and `outcomes` a cache of `follow`.
    """
    steps, first_step, column, depth, moves, successors, scale = tree
    tokens, edges, t, newest, n_tokens, n_edges = trellis
    while t <= len(scores) and newest < n_tokens:
        before, emitted = (t, newest, n_tokens, n_edges), n_tokens
        best = newest
        for i in range(newest, n_tokens):
            if tokens[i].alpha > tokens[best].alpha:
                best = i
        cutoff = cutoff_of(tokens, newest, n_tokens, tokens[best].alpha, beam, max_active)
        width = min(beam, tokens[best].alpha - cutoff + _SLACK * beam)
        floor, level, deepest = cutoff if t < len(scores) else -np.inf, -1, -1
        layer, low, high = newest, newest, n_tokens
        # A round follows the arcs of tokens low:high, and makes tokens that score above `floor`.
        # Level -1 starts from the emitting tokens, and level d from the others of depth d.
        while True:
            emits = level > deepest
            if emits:
                if t == len(scores):
                    break
                layer, low, floor = n_tokens, newest, -np.inf
                own = column[tokens[best].node]
                if own != NON_EMITTING:  # It can stay where it is.
                    floor = tokens[best].alpha + scores[t, own] - width - _SLACK * beam
            room = min(len(tokens), layer + len(slots) // 2)
            for source in range(low, high):
                token = tokens[np.uint64(source)]
                if token.alpha < (cutoff if emits else floor):
                    continue
                if level >= 0 and not emits and depth[token.node] != level:
                    continue
                part = 2 * token.node + emits
                for arc in range(first_step[np.uint64(part)], first_step[np.uint64(part + 1)]):
                    step = steps[np.uint64(arc)]
                    target, history = np.int64(step.target), np.int64(token.history)
                    alpha, ahead, weight = token.alpha + step.weight, token.ahead, 0.0
                    if emits:
                        alpha += scores[np.uint64(t), np.uint32(step.column)]
                    if step.move != NO_MOVE and alpha > floor:
                        outcome = outcomes[np.uint64(_slot(history, step.move, len(outcomes)))]
                        if outcome.key != history << 32 | step.move:
                            outcome.key = history << 32 | step.move
                            follow(successors, history, moves[step.move], outcome)
                        history, ahead, weight = outcome.history, outcome.ahead, outcome.weight
                        alpha += scale * (weight + ahead - token.ahead)
                    if not alpha > floor:
                        continue
                    if n_edges == len(edges) or n_tokens == room:
                        return before

                    # A slot that holds a token of an earlier frame is free.
                    slot = _slot(history, target, len(slots))
                    while True:
                        found = int(slots[np.uint64(slot)])
                        if found < layer:
                            break
                        other = tokens[np.uint64(found)]
                        if other.node == target and other.history == history:
                            break
                        slot = (slot + 1) & (len(slots) - 1)
                    if found < layer:
                        found, n_tokens = n_tokens, n_tokens + 1
                        slots[np.uint64(slot)], new = found, tokens[np.uint64(found)]
                        new.node, new.history, new.frame = target, history, t - 1 + emits
                        new.alpha, new.ahead = alpha, ahead
                    reached = tokens[np.uint64(found)]
                    if alpha >= reached.alpha - margin:
                        reached.alpha, edge = max(reached.alpha, alpha), edges[np.uint64(n_edges)]
                        edge.source, edge.target, edge.arc = source, found, arc
                        edge.alpha, edge.weight, n_edges = alpha, weight, n_edges + 1
                    if emits:
                        floor = max(floor, alpha - width)
                    else:
                        deepest = max(deepest, depth[target])
            if emits:
                newest = layer
                break
            level, low, high = level + 1, emitted, n_tokens
        t += 1
    return t, newest, n_tokens, n_edges


@kernel
def prune(trellis: Trellis, extra: np.ndarray, margin: float) -> tuple[int, int]:
    """Keep what lies on paths within `margin` of the best, and return how many tokens and edges.

    A token's `extra` cost is how far the best path through it falls short. It is given for the
    tokens where paths end, and is infinite for the others until this fills it in.
    """
    tokens, edges, n_tokens, n_edges = trellis.tokens, trellis.edges, 0, 0
    is_kept, number = np.zeros(trellis.n_edges, np.bool_), np.empty(trellis.n_tokens, np.int32)
    for i in range(trellis.n_edges - 1, -1, -1):
        source, target = np.uint32(edges[i].source), np.uint32(edges[i].target)
        if extra[target] <= margin:
            cost = extra[target] + (tokens[target].alpha - edges[i].alpha)
            is_kept[i], extra[source] = cost <= margin, min(extra[source], cost)
    for i in range(trellis.n_tokens):
        if extra[i] <= margin:
            tokens[n_tokens], extra[n_tokens], number[i] = tokens[i], extra[i], n_tokens
            n_tokens += 1
    for i in range(trellis.n_edges):
        if is_kept[i]:
            edges[n_edges] = edges[i]
            edge, n_edges = edges[n_edges], n_edges + 1
            edge.source, edge.target = number[edge.source], number[edge.target]
    return n_tokens, n_edges
