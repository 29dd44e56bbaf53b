"""The pruned forward pass that Baum-Welch, Viterbi and lattices all start from.

Scores come as a `Ragged` with one flattened (T, len(graphs.wanted[u])) matrix per utterance, or as
`Emissions`, which are scored where the search goes.

Layer t of the trellis holds the nodes alive after t frames: the emitting ones, then the others in
order of depth. Only an arc into an emitting node leads to the next layer.
"""

from typing import NamedTuple

import numpy as np

from deltaspeech.runtime.jit import inline, subroutine
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.trellis.emissions import Emissions, load_frames, new_block, score_states
from deltaspeech.trellis.graphs import NO_LABEL, NON_EMITTING, Graphs, Weights
from deltaspeech.trellis.pruning import MORE_ACTIVE, TRIES, WIDER_BEAM, Pruning, cutoff_of

Scores = Ragged | Emissions

# `alpha` includes `score`, which is that of the frame that the node emits.
TOKEN = np.dtype([("node", "i8"), ("alpha", "f8"), ("score", "f8")])
STEP = np.dtype([("target", "i4"), ("column", "i4"), ("weight", "f8")])

_FULL = -1
_NEGLIGIBLE = 36  # nats; a term this far behind does not register in a float64 sum


class Network(NamedTuple):
    """What the kernels read of `Graphs`, with each arc's weights summed, and the batch's sizes."""

    steps: np.ndarray
    first_arc: np.ndarray
    state: np.ndarray
    column: np.ndarray
    depth: np.ndarray
    start: np.ndarray  # per utterance
    width: np.ndarray  # per utterance, the columns of its scores
    n_frames: np.ndarray
    offsets: np.ndarray  # where each utterance starts in the table of scores, or among the frames


def arc_weights(graphs: Graphs, weights: Weights) -> np.ndarray:
    arcs = graphs.arcs
    return arcs.transition + weights.scale * arcs.grammar + weights.bonus * (arcs.label != NO_LABEL)


def network(
    graphs: Graphs, scores: Scores, weights: Weights
) -> tuple[Network, np.ndarray, Emissions | None]:
    """The arguments of `forward`: the network, and either a table of scores or their source."""
    steps, width = np.empty(len(graphs.arcs.target), STEP), graphs.states.lengths[graphs.which]
    steps["target"], steps["column"] = graphs.arcs.target, graphs.column[graphs.arcs.target]
    steps["weight"] = arc_weights(graphs, weights)
    if isinstance(scores, Emissions):
        table, emissions, n_frames = (
            np.zeros(0, scores.frames.dtype),
            scores,
            np.diff(scores.offsets),
        )
    else:
        table, emissions, n_frames = scores.values, None, scores.lengths // width
    net = Network(
        steps, graphs.first_arc, graphs.state, graphs.column, graphs.depth,
        graphs.start[graphs.which], width, n_frames, scores.offsets,
    )  # fmt: skip
    return net, table, emissions


@inline
def grown(array: np.ndarray, used: int, needed: int) -> np.ndarray:
    """Return the array if it has `needed` items, or a longer copy of its first `used`."""
    if needed <= len(array):
        return array
    longer = np.empty(2 * needed, array.dtype)
    for i in range(used):
        longer[i] = array[i]
    return longer


@inline
def is_end(net: Network, node: int | np.integer) -> bool:
    return net.state[node] == NON_EMITTING and net.first_arc[node] == net.first_arc[node + 1]


def _softplus_series() -> np.ndarray:
    """Row i: log(1 + exp(-x)) near (i + 1/2) / 8, as a polynomial in x. The last row is 0."""
    x = (np.arange(8 * _NEGLIGIBLE) + 0.5) / 8
    # The derivative is -p for p = 1 / (1 + exp(x)), whose own series follows from p' = p^2 - p.
    p = [1 / (1 + np.exp(x))]
    for n in range(6):
        p.append((sum(p[k] * p[n - k] for k in range(n + 1)) - p[n]) / (n + 1))
    series = np.column_stack([np.log1p(np.exp(-x)), *(-p[n] / (n + 1) for n in range(7))])
    for low in range(7):  # Horner's scheme moves the centre of the Taylor series to 0.
        for n in range(6, low - 1, -1):
            series[:, n] -= x * series[:, n + 1]
    return np.vstack([series, np.zeros(8)])


_SOFTPLUS = _softplus_series()


@inline
def _log_add(old: float, new: float) -> float:
    """log(exp(old) + exp(new)) to within 1e-14, for a finite `new`, without a branch."""
    x = min(abs(old - new), _NEGLIGIBLE)
    row, square, c = np.uint64(np.int64(8 * x)), x * x, _SOFTPLUS
    low = c[row, 0] + x * c[row, 1] + square * (c[row, 2] + x * c[row, 3])
    high = c[row, 4] + x * c[row, 5] + square * (c[row, 6] + x * c[row, 7])
    return max(old, new) + (low + square * square * high)


@subroutine
def _sweep(
    net: Network, u: int, table: np.ndarray, emissions: Emissions | None,
    summing: bool | np.bool_, beam: float, max_active: int, pending: np.ndarray,
    waiting: np.ndarray, tokens: np.ndarray, layers: np.ndarray,
) -> tuple[int, float]:  # fmt: skip
    """Fill `tokens` and `layers`. Returns the token count (or _FULL) and the total score."""
    # Unsigned indices spare the inner loops numba's test for negative ones.
    steps, first_arc, depth = net.steps, net.first_arc, net.depth
    state, column, width, row = net.state, net.column, net.width[u], net.offsets[u]
    emitting, non_emitting = waiting[0], waiting[1]
    n_frames, n_tokens, n_non_emitting, cutoff, total = net.n_frames[u], 0, 1, -np.inf, -np.inf
    non_emitting[0], pending[net.start[u]], layers[0] = net.start[u], 0.0, 0
    if emissions is not None:
        block, chosen = new_block(emissions, width)
        scored, lane = block.scores, block.scores.shape[1] - 1
        scored_at, missing = np.full(width, -1, np.int64), np.empty((width + 1, 2), np.int32)
    for t in range(n_frames + 1):
        done, n_emitting, level = layers[t], 0, 0
        # The backward pass of a sum follows every arc between two tokens, so this one must too.
        least = -np.inf if summing or t == n_frames else cutoff
        while True:
            for i in range(done, n_tokens):
                token = tokens[np.uint64(i)]
                node, alpha = np.uint32(token.node), token.alpha
                if t == n_frames and is_end(net, node):
                    total = _log_add(total, alpha) if summing else max(total, alpha)
                for arc in range(first_arc[node], first_arc[node + np.uint32(1)]):
                    step = steps[np.uint64(arc)]
                    target, value = np.uint32(step.target), alpha + step.weight
                    if value > least:
                        old, emits = pending[target], step.column != NON_EMITTING
                        if summing and old > -np.inf:
                            pending[target] = _log_add(old, value)
                            continue
                        # The target joins both lists, and counts in its own if it is new there.
                        emitting[np.uint64(n_emitting)] = target
                        non_emitting[np.uint64(n_non_emitting)] = target
                        n_emitting += (old == -np.inf) & emits
                        n_non_emitting += (old == -np.inf) & (not emits)
                        pending[target] = max(old, value)
            done = n_tokens
            if n_tokens + n_non_emitting + n_emitting >= len(tokens):
                return _FULL, total
            if n_non_emitting == 0:
                break
            deeper = 0
            for i in range(n_non_emitting):
                node = np.uint32(non_emitting[i])
                if depth[node] > level:
                    non_emitting[deeper] = node
                    deeper += 1
                    continue
                if pending[node] >= cutoff or t == n_frames:
                    token = tokens[np.uint64(n_tokens)]
                    token.node, token.alpha, token.score = node, pending[node], 0.0
                    n_tokens += 1
                pending[node] = -np.inf
            n_non_emitting, level = deeper, level + 1
        layers[t + 1] = n_tokens
        if t == n_frames:
            for i in range(n_emitting):
                pending[emitting[i]] = -np.inf
            break

        if emissions is not None:
            lane, n_missing = (lane + 1) % scored.shape[1], 0
            if lane == 0:
                load_frames(emissions, block, row + t, row + n_frames)
            for i in range(n_emitting):
                node = np.uint32(emitting[i])
                own = np.uint32(column[node])
                if scored_at[own] != t - lane:
                    missing[n_missing, 0], missing[n_missing, 1] = state[node], own
                    scored_at[own], n_missing = t - lane, n_missing + 1
            if n_missing:
                score_states(emissions, block, chosen, missing, n_missing)
        high, best = n_tokens, -np.inf
        for i in range(n_emitting):
            node, token = np.uint32(emitting[i]), tokens[np.uint64(high)]
            if emissions is not None:
                score = scored[np.uint32(column[node]), np.uint32(lane)]
            else:
                score = table[np.uint64(row + t * width + column[node])]
            alpha, pending[node] = pending[node] + score, -np.inf
            token.node, token.alpha, token.score = node, alpha, score
            if alpha > -np.inf:  # and not NaN
                high, best = high + 1, max(best, alpha)
        cutoff = cutoff_of(tokens, n_tokens, high, best, beam, max_active)
        for i in range(n_tokens, high):
            token, kept = tokens[np.uint64(i)], tokens[np.uint64(n_tokens)]
            kept.node, kept.alpha, kept.score = token.node, token.alpha, token.score
            n_tokens += kept.alpha >= cutoff
    return n_tokens, total


@inline
def workspace(net: Network, pruning: Pruning) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pending, waiting and tokens arrays of `forward`, to be reused between utterances."""
    n_nodes, n_tokens = len(net.state), 1 << 12
    for n_frames in net.n_frames:
        n_tokens = max(
            n_tokens, min((n_frames + 2) * min(2 * pruning.max_active, n_nodes), 1 << 20)
        )
    pending, waiting = np.full(n_nodes, -np.inf), np.empty((2, n_nodes + 1), np.int32)
    return pending, waiting, np.empty(n_tokens, TOKEN)


@subroutine
def forward(
    net: Network, u: int, table: np.ndarray, emissions: Emissions | None,
    summing: bool | np.bool_, pruning: Pruning, pending: np.ndarray, waiting: np.ndarray,
    tokens: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, float]:  # fmt: skip
    """Utterance u's tokens, the (T + 2) boundaries of its layers, and its total score.

    The total is over all paths if `summing`, else of the best one, and -inf if there is none.
    """
    layers = np.empty(net.n_frames[u] + 2, np.int64)
    beam, max_active, tries = pruning.beam, pruning.max_active, 1
    while True:
        count, total = _sweep(
            net, u, table, emissions, summing, beam, max_active, pending, waiting, tokens, layers
        )
        if count == _FULL:
            tokens = np.empty(4 * len(tokens), TOKEN)
            pending[:] = -np.inf
        elif total > -np.inf or beam == np.inf or tries == TRIES:
            return tokens, layers, total
        else:
            beam, max_active, tries = WIDER_BEAM * beam, MORE_ACTIVE * max_active, tries + 1
