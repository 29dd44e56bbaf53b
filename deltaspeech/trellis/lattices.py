"""Lattices: every state, frame by frame, that lies on a path close to the best one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deltaspeech.runtime.jit import inline, kernel, subroutine
from deltaspeech.trellis.emissions import Emissions
from deltaspeech.trellis.forward import Network, Scores, forward, grown, is_end, network, workspace
from deltaspeech.trellis.graphs import NO_LABEL, NON_EMITTING, Arcs, Graphs, Weights
from deltaspeech.trellis.pruning import Pruning

# A state at a frame, with its score there and its outgoing links[first:last].
POINT = np.dtype(
    [("state", "i4"), ("frame", "i4"), ("first", "i4"), ("last", "i4"), ("score", "f8")]
)
LINK = np.dtype([("target", "i4"), ("label", "i4"), ("transition", "f8"), ("grammar", "f8")])
END = -1  # the target of a link that ends the utterance
NOTHING = -2

ROUNDING, _RELATIVE_ROUNDING = 1e-6, 1e-12  # of a path's score


class Lattices(NamedTuple):
    """The lattices of a batch. A link's target always precedes its source in `points`."""

    points: np.ndarray
    links: np.ndarray
    root: np.ndarray  # (utterances,) the point before the first frame, or NOTHING if no path
    n_frames: np.ndarray  # (utterances,)

    @classmethod
    def join(cls, parts: Sequence[tuple[np.ndarray, Lattices]], n_frames: np.ndarray) -> Lattices:
        """The lattices of a batch, from those of its parts, each with its utterances' numbers."""
        points = np.empty(sum(len(part.points) for _, part in parts), POINT)
        links = np.empty(sum(len(part.links) for _, part in parts), LINK)
        root, n_points, n_links = np.full(len(n_frames), NOTHING), 0, 0
        for utterances, part in parts:
            _place(part, points, n_points, links, n_links)
            root[utterances] = np.where(part.root == NOTHING, NOTHING, part.root + n_points)
            n_points, n_links = n_points + len(part.points), n_links + len(part.links)
        return cls(points, links, root, n_frames)

    @property
    def owners(self) -> np.ndarray:
        """The utterance of each point. An utterance's points lie together, and end in its root."""
        order = np.argsort(self.root)
        return np.repeat(order, np.diff(np.maximum(self.root[order], -1), prepend=-1))


@kernel
def _place(
    part: Lattices, points: np.ndarray, n_points: int, links: np.ndarray, n_links: int
) -> None:
    for i in range(len(part.points)):
        points[n_points + i] = part.points[i]
        points[n_points + i].first += n_links
        points[n_points + i].last += n_links
    for i in range(len(part.links)):
        links[n_links + i] = part.links[i]
        if part.links[i].target != END:
            links[n_links + i].target += n_points


def lattices(
    graphs: Graphs,
    scores: Scores,
    weights: Weights = Weights(),
    pruning: Pruning = Pruning(),
    margin: float = np.inf,
) -> Lattices:
    """Search, and keep the links on paths that score within `margin` of the best."""
    margin = min(margin, 1e300) + ROUNDING
    return Lattices(*_lattices(*network(graphs, scores, weights), graphs.arcs, pruning, margin))


@inline
def link_weight(link: np.record, weights: Weights) -> float:
    bonus = weights.bonus if link.label != NO_LABEL else 0.0
    return link.transition + weights.scale * link.grammar + bonus


@kernel
def link_weights(links: np.ndarray, weights: Weights) -> np.ndarray:
    each = np.empty(len(links))
    for i in range(len(links)):
        each[i] = link_weight(links[i], weights)
    return each


@inline
def _arcs_into(arcs: Arcs, n_nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Linked lists: each node's last incoming arc, and for each arc the one before it."""
    last, earlier = np.full(n_nodes, NOTHING), np.empty(len(arcs.target), np.int64)
    for arc in range(len(earlier)):
        earlier[arc], last[arcs.target[arc]] = last[arcs.target[arc]], arc
    return last, earlier


@subroutine
def _gather(
    net: Network, arcs: Arcs, tokens: np.ndarray, layers: np.ndarray,
    total: float, margin: float, place: np.ndarray, arrival: np.ndarray,
    into: tuple[np.ndarray, np.ndarray], called: np.ndarray,
    points: np.ndarray, n_points: int, links: np.ndarray, extras: np.ndarray, n_links: int,
) -> tuple[int, int]:  # fmt: skip
    """Walk back through one trellis. Returns the new counts, or -1s if `links` is too short.

    A link's extra cost is how far the best path through it falls short of the best of all. A
    non-emitting node gets a point only so that the nodes before it can copy its links.

    Few tokens get a point, so only those are visited whose node was `called` in this layer or the
    next, by a new point that it leads to. A stale call only costs a visit.
    """
    steps, first_arc, n_frames = net.steps, net.first_arc, len(layers) - 2
    (last_into, earlier), this_layer = into, n_points
    for t in range(n_frames, -1, -1):
        now, next_layer, this_layer = t & 1, this_layer, n_points  # where their points begin
        for i in range(layers[t + 1] - 1, layers[t] - 1, -1):
            token = tokens[np.uint64(i)]
            node, alpha, first = np.uint32(token.node), token.alpha, n_links
            if np.uint64(called[node] - t) > 1 and t < n_frames:
                continue
            if t == n_frames and is_end(net, node) and total - alpha <= margin:
                if n_links == len(links):
                    return -1, -1
                link = links[n_links]
                link.target, link.label, link.transition, link.grammar = END, NO_LABEL, 0.0, 0.0
                extras[n_links] = total - alpha
                n_links += 1
            for arc in range(first_arc[node], first_arc[node + 1]):
                step = steps[arc]
                side = now ^ (step.column != NON_EMITTING)
                point = place[side, step.target]
                if point < (this_layer if side == now else next_layer):
                    continue
                extra = arrival[side, step.target] - alpha - step.weight
                if n_links + points[point].last - points[point].first >= len(links):
                    return -1, -1
                if side != now:
                    if extra <= margin:
                        link = links[n_links]
                        link.target, link.label = point, arcs.label[arc]
                        link.transition, link.grammar = arcs.transition[arc], arcs.grammar[arc]
                        extras[n_links] = extra
                        n_links += 1
                    continue
                for onward in range(points[point].first, points[point].last):
                    if extra + extras[onward] <= margin:
                        links[n_links] = links[onward]
                        links[n_links].transition += arcs.transition[arc]
                        links[n_links].grammar += arcs.grammar[arc]
                        extras[n_links] = extra + extras[onward]
                        n_links += 1
            if n_links > first:
                new = points[n_points]
                new.state, new.frame, new.first, new.last = net.state[node], t - 1, first, n_links
                new.score, place[now, node], arrival[now, node] = token.score, n_points, alpha
                if new.state != NON_EMITTING:
                    least = np.inf
                    for k in range(first, n_links):
                        least = min(least, extras[k])
                    arrival[now, node] += least - new.score
                n_points += 1
                inward = last_into[node]
                while inward != NOTHING:
                    called[arcs.source[inward]], inward = t, earlier[inward]
    return n_points, n_links


@kernel
def _lattices(
    net: Network, table: np.ndarray, emissions: Emissions | None, arcs: Arcs, pruning: Pruning,
    margin: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:  # fmt: skip
    pending, waiting, tokens = workspace(net, pruning)
    root = np.full(len(net.start), NOTHING)
    points, links, extras = np.empty(1 << 12, POINT), np.empty(1 << 14, LINK), np.empty(1 << 14)
    place, arrival = np.full((2, len(net.state)), NOTHING), np.empty((2, len(net.state)))
    into, called = _arcs_into(arcs, len(net.state)), np.full(len(net.state), NOTHING)
    n_points = n_links = 0 * len(root)  # a literal 0 would compile `_gather` twice
    for u in range(len(root)):
        tokens, layers, total = forward(
            net, u, table, emissions, np.bool_(False), pruning, pending, waiting, tokens
        )
        points = grown(points, n_points, n_points + layers[-1])
        within = margin + _RELATIVE_ROUNDING * abs(total)
        while total > -np.inf:
            counts = _gather(
                net, arcs, tokens, layers, total, within, place, arrival, into, called,
                points, n_points, links, extras, n_links,
            )  # fmt: skip
            if counts[0] >= 0:
                if counts[0] > n_points and points[counts[0] - 1].frame < 0:  # back at the start
                    n_points, n_links = counts
                    root[u] = n_points - 1
                else:
                    place[:] = NOTHING
                break
            links = grown(links, n_links, len(links) + 1)
            extras = np.empty(len(links))
            place[:] = NOTHING
    return points[:n_points], links[:n_links], root, net.n_frames
