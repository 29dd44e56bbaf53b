"""The hypotheses of the path search: extending them by a frame, and making a lattice of them all.

A hypothesis is a row of integers. Those with the same states and options throughout share a track,
which a model scores once, though they may stand for different words.
"""

import numpy as np

from deltaspeech.runtime.jit import inline, kernel
from deltaspeech.trellis.best import hashed
from deltaspeech.trellis.lattices import END, ROUNDING, Lattices

_MAX_PER_POINT = 0.05  # the share of the beam that one point may fill, unless there are few points
IMPOSSIBLE = -1e30
_FAR = 1e4  # nats behind the best, which only paths that a model all but rules out are
_NEW = -2

# A hypothesis's columns. RECENT has a 16-bit hash of the state and option at each of four frames.
_UTTERANCE, _PARENT, _POINT, _OPTION, _RECENT, _TRACK = range(6)


def empty_hypotheses(roots: np.ndarray) -> np.ndarray:
    """One for each utterance, at its lattice's root."""
    rows = np.zeros((len(roots), 6), np.int64)
    rows[:, _UTTERANCE], rows[:, _POINT] = np.arange(len(roots)), roots
    return rows


@kernel
def extend(
    points: np.ndarray, links: np.ndarray, weight: np.ndarray, lookahead: np.ndarray,
    place: np.ndarray, option_scores: np.ndarray, latest: np.ndarray, old: np.ndarray,
    score: np.ndarray, prior: np.ndarray, first: int, width: int, beam: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:  # fmt: skip
    """Extend hypotheses by a frame. Return each utterance's best, their priors, edges and tracks.

    A prior is the weight of a hypothesis's links. An edge is (source, target, link), where the
    `old` hypotheses are numbered from `first` and the new ones follow. An extension that a better
    one at its point keeps out still gets an edge, to that one. `place` has each point's number for
    the tracker, and `latest` is zero at the points ahead.
    """
    room = 0
    for at in old[:, _POINT]:
        room += (points[at].last - points[at].first) * option_scores.shape[1]
    extensions, edges = np.empty((room, 3), np.int32), np.empty((room, 3), np.int32)
    new, new_prior = np.empty((room, old.shape[1]), np.int64), np.empty(room)
    earlier = np.empty(room, np.int32)  # `latest` and this chain the hypotheses at a point
    costs, order, spare = np.empty(room), np.empty(room, np.uint32), np.empty(room + 1, np.uint32)
    high, count, n_edges = 0, 0, 0
    while high < len(old):
        low, utterance = high, old[high, _UTTERANCE]
        while high < len(old) and old[high, _UTTERANCE] == utterance:
            high += 1
        if _is_final(points[old[low, _POINT]], links):
            continue
        n_points, n_found, least = 0, 0 * first, np.inf
        for parent in range(low, high):
            at = old[parent, _POINT]
            for link in range(points[at].first, points[at].last):
                point = links[link].target
                n_points, latest[point] = n_points + (latest[point] == 0), -1
                so_far = score[parent] + prior[parent] + weight[link] + lookahead[point]
                for option in range(option_scores.shape[1]):
                    cost = -so_far - option_scores[place[point], option]
                    if option_scores[place[point], option] > -np.inf and not cost > least + beam:
                        i, n_found = np.uint64(n_found), n_found + 1
                        extensions[i, 0], extensions[i, 1], extensions[i, 2] = parent, link, option
                        costs[i], least = cost, min(least, cost)
        _sort(costs, n_found, least, order, spare)
        most, full = max(2, int(_MAX_PER_POINT * width), width // n_points), count + width
        for rank in range(n_found):
            i = order[rank]
            if count == full or costs[i] > least + beam:
                break
            parent, link, option = extensions[i, 0], extensions[i, 1], extensions[i, 2]
            point = links[link].target
            recent = old[parent, _RECENT] << 16 | hashed(points[point].state, option << 24) & 0xFFFF
            other, n_others, target = latest[point], 0, count
            while other > 0 and new[other - 1, _RECENT] != recent:
                target, other, n_others = other - 1, earlier[other - 1], n_others + 1
            if other > 0:
                target = other - 1
            elif n_others < most:
                new[count, _UTTERANCE], new[count, _PARENT] = utterance, parent
                new[count, _POINT], new[count, _OPTION], new[count, _RECENT] = point, option, recent
                new_prior[count], earlier[count] = prior[parent] + weight[link], latest[point]
                target, count = count, count + 1
                latest[point], other = count, _NEW
            # A tie gets no edge, or the lattice's best path might not be the one that was scored.
            lead = score[new[target, _PARENT]] + new_prior[target]
            is_behind = score[parent] + prior[parent] + weight[link] < lead - ROUNDING
            if other == _NEW or (is_behind and new[target, _OPTION] == option):
                edges[n_edges, 0], edges[n_edges, 1] = first + parent, first + len(old) + target
                edges[n_edges, 2], n_edges = link, n_edges + 1
    new = new[:count].copy()
    return new, new_prior[:count], edges[:n_edges].copy(), _tracks(points, place, old, new)


@inline
def _sort(costs: np.ndarray, n: int, least: float, order: np.ndarray, starts: np.ndarray) -> None:
    """Put the places of the first n costs into `order`, cheapest first and ties as they come.

    The costs are dealt into n buckets of about equal share, which leaves little to exchange.
    """
    total, n_usual = 1e-100, 0
    for i in range(n):
        is_usual = costs[i] - least < _FAR
        total, n_usual = total + (costs[i] - least if is_usual else 0.0), n_usual + is_usual
        starts[i + 1] = 0
    mean, starts[0] = total / max(n_usual, 1), 0
    for i in range(n):
        starts[_bucket(costs[i] - least, mean, n) + np.uint64(1)] += 1
    for i in range(n):
        starts[i + 1] += starts[i]
    for i in range(n):
        bucket = _bucket(costs[i] - least, mean, n)
        order[starts[bucket]] = i
        starts[bucket] += 1
    for i in range(1, n):
        own, at = order[i], np.uint64(i)
        while at > 0 and costs[order[at - np.uint64(1)]] > costs[own]:
            order[at], at = order[at - np.uint64(1)], at - np.uint64(1)
        order[at] = own


@inline
def _bucket(excess: float, mean: float, n: int) -> np.uint64:
    return np.uint64(int((n - 1) * excess / (excess + mean)) if excess < _FAR else n - 1)


@inline
def _is_final(point: np.record, links: np.ndarray) -> bool:
    return links[point.first].target == END


@inline
def _tracks(points: np.ndarray, place: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Give the new hypotheses their tracks. Returns the tracks' parents, places and options."""
    tracks, count = np.empty((3, len(new)), np.int64), 0
    # The children of a parent are chained. `leader` has the first hypothesis on each track.
    child, sibling, leader = np.full(len(old), -1), np.empty(len(new), np.int64), tracks[0].copy()
    for h in range(len(new)):
        parent, point = new[h, _PARENT], new[h, _POINT]
        track = child[old[parent, _TRACK]]
        while track >= 0 and not (
            new[leader[track], _UTTERANCE] == new[h, _UTTERANCE]
            and new[leader[track], _OPTION] == new[h, _OPTION]
            and points[new[leader[track], _POINT]].state == points[point].state
        ):
            track = sibling[track]
        if track < 0:
            track, count, source = count, count + 1, old[parent, _TRACK]
            tracks[0, track], tracks[1, track] = source, place[point]
            tracks[2, track], leader[track] = new[h, _OPTION], h
            sibling[track], child[source] = child[source], track
        new[h, _TRACK] = track
    return tracks[:, :count].copy()


@kernel
def scores_of(rows: np.ndarray, tracked: np.ndarray, before: np.ndarray) -> np.ndarray:
    """Finite scores. While a tracker cannot judge a hypothesis yet, its parent's score stands."""
    scores = np.empty(len(rows))
    for h in range(len(rows)):
        given = tracked[rows[h, _TRACK]]
        scores[h] = before[rows[h, _PARENT]] if np.isnan(given) else max(given, IMPOSSIBLE)
    return scores


def lattices_of(
    points: np.ndarray, links: np.ndarray, rows: np.ndarray, scores: np.ndarray, edges: np.ndarray,
    n_options: int, n_frames: np.ndarray,
) -> Lattices:  # fmt: skip
    """A point for each hypothesis of all frames, and a link for each edge or way to the end.

    A point's score is its gain over its parent's. A point without links is a dead end.
    """
    order = np.argsort(-rows[:, _UTTERANCE].astype(np.int16), kind="stable")[::-1]
    number = np.empty(len(rows), np.int64)
    number[order] = np.arange(len(rows))
    made = _lattices_of(points, links, rows, scores, edges, number, n_options)
    return Lattices(*made, number[: len(n_frames)], n_frames)


@kernel
def _lattices_of(
    points: np.ndarray, links: np.ndarray, rows: np.ndarray, scores: np.ndarray, edges: np.ndarray,
    number: np.ndarray, n_options: int,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    new_points, counts = np.empty(len(rows), points.dtype), np.zeros(len(rows), np.int32)
    for edge in range(len(edges)):
        counts[edges[edge, 0]] += 1
    n_links = 0
    for h in range(len(rows)):
        old, new = points[rows[h, _POINT]], new_points[number[h]]
        new.state, new.frame = old.state * n_options + rows[h, _OPTION], old.frame
        new.first, new.last, new.score = n_links, n_links, 0.0
        n_links += old.last - old.first if _is_final(old, links) else counts[h]
    new_links = np.empty(n_links, links.dtype)
    for edge in range(len(edges) - 1, -1, -1):  # A hypothesis's first edge is from its parent.
        source, target = edges[edge, 0], edges[edge, 1]
        new = new_points[number[source]]
        new_links[new.last] = links[edges[edge, 2]]
        new_links[new.last].target = number[target]
        new.last += 1
        new_points[number[target]].score = scores[target] - scores[source]
    for h in range(len(rows)):
        old, new = points[rows[h, _POINT]], new_points[number[h]]
        if _is_final(old, links):
            for link in range(old.first, old.last):
                new_links[new.last] = links[link]
                new.last += 1
    return new_points, new_links
