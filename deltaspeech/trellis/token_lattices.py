"""From the tokens and edges of a tree search to a lattice, with each word's label where it starts.

A token in a shared prefix may lead to several words, and so becomes a point for each of them.
"""

import numpy as np

from deltaspeech.runtime.jit import kernel
from deltaspeech.runtime.ragged import Ragged, offsets_of
from deltaspeech.trellis.graphs import NO_LABEL, NON_EMITTING, Arcs
from deltaspeech.trellis.lattices import END, LINK, NOTHING, POINT, Lattices
from deltaspeech.trellis.tree_graphs import TreeGraph


def lattice_of(
    graph: TreeGraph, tokens: np.ndarray, edges: np.ndarray, extra: np.ndarray, scores: np.ndarray,
    margin: float,
) -> Lattices:  # fmt: skip
    """Build one utterance's lattice. `extra` is how far each token's best path falls short."""
    n_frames, node = np.array([len(scores)]), tokens["node"]
    if not len(tokens):
        return Lattices(np.empty(0, POINT), np.empty(0, LINK), np.array([NOTHING]), n_frames)
    own = graph.arcs.take(edges["arc"])
    word = np.where(own.label == NO_LABEL, NO_LABEL, graph.leaf_word[own.label])
    grammar = own.grammar + edges["weight"]
    steps = Arcs.of(edges["source"], edges["target"], word, own.transition, grammar)
    loss = tokens["alpha"][edges["target"]] - edges["alpha"]
    emits = graph.state[node] != NON_EMITTING
    steps, loss = _bypassed(steps, loss, emits, extra, margin)

    room, in_prefix = 2 * len(loss), graph.is_in_prefix[node]
    while True:
        token, made = np.empty(room, np.int32), np.empty((4, room), np.int32)
        n_points, n_links = _split_by_word(
            steps.source, steps.target, steps.label, loss, emits, in_prefix, extra, margin,
            graph.leaf_word.max() + 1, token, made,
        )  # fmt: skip
        if n_links < room:
            break
        room *= 4
    step, source, target, label = made[:, np.argsort(made[1, :n_links], kind="stable")]
    links, points, token = np.empty(n_links, LINK), np.empty(n_points, POINT), token[:n_points]
    links["target"], links["label"] = np.where(target < 0, END, target), label
    links["transition"], links["grammar"] = steps.transition[step], steps.grammar[step]
    bounds, frame = offsets_of(np.bincount(source)), tokens["frame"][token]
    points["first"], points["last"] = bounds[:-1], bounds[1:]
    points["state"], points["frame"] = graph.state[node[token]], frame
    points["score"] = np.append(scores[frame[:-1], graph.column[node[token[:-1]]]], 0.0)
    return Lattices(points, links, np.array([n_points - 1]), n_frames)


def _bypassed(
    steps: Arcs, loss: np.ndarray, emits: np.ndarray, extra: np.ndarray, margin: float
) -> tuple[Arcs, np.ndarray]:
    """Join steps across non-emitting tokens, but for the start and ends, and sort them by source.

    A step's `loss` is how far it falls short of the best way into its target.
    """
    counts = np.bincount(steps.source, minlength=len(emits))
    leaving = Ragged(np.argsort(steps.source, kind="stable"), offsets_of(counts))
    chosen = np.flatnonzero(emits[steps.source] | (steps.source == 0))
    pending, cost, parts, losses = steps.take(chosen), loss[chosen], [], []
    while len(cost):
        arrived = emits[pending.target] | (counts[pending.target] == 0)
        is_close = cost + extra[pending.target] <= margin
        parts.append(pending.take(arrived & is_close))
        losses.append(cost[arrived & is_close])
        further = np.flatnonzero(~arrived & is_close)
        onward = leaving.take(pending.target[further])
        pending = pending.take(further[onward.owners]).then(steps.take(onward.values))
        cost = cost[further[onward.owners]] + loss[onward.values]
    joined = Arcs.join(parts)
    order = np.argsort(joined.source, kind="stable")
    return joined.take(order), np.concatenate(losses)[order]


@kernel
def _split_by_word(
    source: np.ndarray, target: np.ndarray, word: np.ndarray, loss: np.ndarray, emits: np.ndarray,
    in_prefix: np.ndarray, extra: np.ndarray, margin: float, n_words: int, token: np.ndarray,
    links: np.ndarray,
) -> tuple[int, int]:  # fmt: skip
    """Carry each word back from where it became known to where it starts. Return the counts.

    This fills in each point's `token`, and the rows of `links`: a step, its source point, its
    target point or -1 for an end, and its label. It gives up when those are full.
    """
    point_word, point_extra = np.empty(len(token), np.int64), np.empty(len(token))
    first, last = np.full(len(emits), 0), np.full(len(emits), 0)  # each token's points
    latest, n_points, n_links = np.full(n_words + 1, -1), 0, 0  # The last entry serves NO_LABEL.
    for step in range(len(source) - 1, -1, -1):
        own, other = source[step], target[step]
        if last[own] == 0:
            first[own] = n_points
        low, high = (first[other], last[other]) if emits[other] else (-1, 0)
        for onward in range(low, high):
            cost = loss[step] + (point_extra[onward] if emits[other] else extra[other])
            if cost > margin:
                continue
            if n_links == len(token):
                return n_points, n_links
            said = max(word[step], point_word[onward] if emits[other] else NO_LABEL)
            carried, label = (said, NO_LABEL) if in_prefix[own] else (NO_LABEL, said)
            if latest[carried] < first[own]:
                token[n_points], point_word[n_points], point_extra[n_points] = own, carried, cost
                latest[carried], last[own], n_points = n_points, n_points + 1, n_points + 1
            point = latest[carried]
            point_extra[point] = min(point_extra[point], cost)
            links[0, n_links], links[1, n_links] = step, point
            links[2, n_links], links[3, n_links] = onward, label
            n_links += 1
    return n_points, n_links
