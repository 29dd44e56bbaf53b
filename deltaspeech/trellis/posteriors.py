"""The forward-backward algorithm: total likelihoods, state occupancies and arc counts."""

from typing import NamedTuple

import numpy as np

from deltaspeech.runtime.jit import inline, kernel
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.trellis.emissions import Emissions
from deltaspeech.trellis.forward import Network, Scores, forward, grown, is_end, network, workspace
from deltaspeech.trellis.graphs import NON_EMITTING, Graphs, Paths, Weights
from deltaspeech.trellis.pruning import Pruning

# The posterior of a state at a frame. Frames are counted through the whole batch.
OCCUPANCY = np.dtype([("frame", "i4"), ("state", "i4"), ("weight", "f8")])

_STEPS = 32  # to a nat, in the table of exp(-x), which ends where a term no longer registers
_SHARES = np.append(np.exp(-(np.arange(36 * _STEPS) + 0.5) / _STEPS), 0.0)


class Posteriors(NamedTuple):
    log_likelihood: np.ndarray  # (utterances,) -inf where there is no path
    shares: np.ndarray  # of OCCUPANCY; two nodes of one state make two entries
    arc_counts: np.ndarray  # (arcs,) expected uses, summed over utterances


def forward_backward(
    graphs: Graphs, scores: Scores, pruning: Pruning = Pruning(), floor: float = 1e-12
) -> Posteriors:
    """Compute gamma_t(s) = P(s_t = s | frames) for a batch, dropping values under `floor`."""
    return Posteriors(*_forward_backward(*network(graphs, scores, Weights()), pruning, floor))


def occupancies_of(paths: Paths, frames: Ragged) -> np.ndarray:
    """Return the occupancies of Viterbi training: 1 for each frame's state on its path."""
    occupancies = np.empty(len(paths.states.values), OCCUPANCY)
    occupancies["frame"] = frames.rows(paths.utterance)
    occupancies["state"], occupancies["weight"] = paths.states.values, 1.0
    return occupancies


@inline
def _share(cost: float) -> float:
    """exp(-cost) to 13 digits, without a branch or a call. A negligible share counts as 0."""
    steps = min(max(_STEPS * cost, 0.0), len(_SHARES) - 1.0)
    x = (np.floor(steps) + 0.5 - steps) * (1 / _STEPS)
    series = 1 + x + x * x * (1 / 2 + x * (1 / 6) + x * x * (1 / 24 + x * (1 / 120)))
    return _SHARES[np.uint64(np.int64(steps))] * series


@kernel
def _forward_backward(
    net: Network, table: np.ndarray, emissions: Emissions | None, pruning: Pruning, floor: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    steps, first_arc = net.steps, net.first_arc
    pending, waiting, tokens = workspace(net, pruning)
    totals, counts = np.empty(len(net.start)), np.zeros(len(steps))
    occupancies, count, base = np.empty(1 << 12, OCCUPANCY), 0, 0
    # At 2 node + the layer's parity: its posterior, and its alpha before the frame was emitted.
    gamma, arrival = np.zeros(2 * len(net.state)), np.empty(2 * len(net.state))
    for u in range(len(totals)):
        tokens, layers, totals[u] = forward(
            net, u, table, emissions, np.bool_(True), pruning, pending, waiting, tokens
        )
        n_frames = net.n_frames[u]
        if totals[u] > -np.inf:
            occupancies = grown(occupancies, count, count + layers[n_frames + 1])
            for t in range(n_frames, -1, -1):
                now = t & 1
                for i in range(layers[t + 1] - 1, layers[t] - 1, -1):
                    token = tokens[np.uint64(i)]
                    node, alpha, posterior = np.uint32(token.node), token.alpha, 0.0
                    if t == n_frames and is_end(net, node):
                        posterior = np.exp(alpha - totals[u])
                    for arc in range(first_arc[node], first_arc[node + np.uint32(1)]):
                        step = steps[np.uint64(arc)]
                        at = np.uint64(2 * step.target + (now ^ (step.column != NON_EMITTING)))
                        if gamma[at] > 0:
                            flow = gamma[at] * _share(arrival[at] - alpha - step.weight)
                            counts[np.uint64(arc)] += flow
                            posterior += flow
                    if posterior > floor:
                        at = np.uint64(2 * token.node + now)
                        gamma[at], arrival[at] = posterior, alpha
                        if net.state[node] != NON_EMITTING:
                            arrival[at] -= token.score
                            entry = occupancies[np.uint64(count)]
                            entry.frame, entry.state = base + t - 1, net.state[node]
                            entry.weight = posterior
                            count += 1
                for i in range(layers[t + 1], layers[min(t + 2, n_frames + 1)]):
                    gamma[np.uint64(2 * tokens[np.uint64(i)].node + 1 - now)] = 0.0
            for i in range(layers[1]):
                gamma[2 * tokens[i].node] = 0.0
        base += n_frames
    return totals, occupancies[:count], counts
