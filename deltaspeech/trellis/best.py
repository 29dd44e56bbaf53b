"""The best path, and the best paths for the N best label sequences."""

import heapq

import numpy as np

from deltaspeech.runtime.jit import inline, kernel
from deltaspeech.runtime.ragged import Ragged, offsets_of
from deltaspeech.trellis.forward import grown
from deltaspeech.trellis.graphs import NO_LABEL, Graphs, Paths, Weights
from deltaspeech.trellis.lattices import END, NOTHING, ROUNDING, Lattices, lattices, link_weight
from deltaspeech.trellis.pruning import Pruning


def viterbi(
    graphs: Graphs, scores: Ragged, weights: Weights = Weights(), pruning: Pruning = Pruning()
) -> Paths:
    """The best path of each utterance that has one."""
    return n_best(lattices(graphs, scores, weights, pruning, margin=0.0), 1, weights)


def n_best(found: Lattices, n: int, weights: Weights = Weights()) -> Paths:
    """Per utterance, up to n paths with distinct label sequences, best first."""
    ahead, best_link = best_ahead(found.points, found.links, weights)
    if n == 1:
        return _paths_along(found, np.flatnonzero(found.root != NOTHING), _follow(found, best_link))
    return _paths_along(found, *_n_best(found, ahead, best_link, n, weights))


def narrowed(found: Lattices, weights: Weights, margin: float) -> Lattices:
    """The part of some lattices that lies on paths within `margin` nats of the best."""
    ahead, best_link = best_ahead(found.points, found.links, weights)
    kept = _narrowed(found, ahead, best_link, weights, min(margin, 1e300) + ROUNDING)
    return Lattices(*kept, found.n_frames)


def _paths_along(found: Lattices, utterance: np.ndarray, route: np.ndarray) -> Paths:
    """Build paths from their concatenated links: T + 1 for each, the last leading to END."""
    lengths, links = found.n_frames[utterance], found.links.take(route)
    path, emits = np.repeat(np.arange(len(lengths)), lengths + 1), links["target"] != END
    points = found.points.take(links["target"][emits])
    states = Ragged(points["state"].copy(), offsets_of(lengths))
    return Paths(
        utterance,
        states,
        states.like(links["label"][emits]),
        np.bincount(path[emits], points["score"], len(lengths)),
        np.bincount(path, links["transition"], len(lengths)),
        np.bincount(path, links["grammar"], len(lengths)),
    )


@inline
def _through(link: np.record, points: np.ndarray, ahead: np.ndarray, weights: Weights) -> float:
    rest = 0.0 if link.target == END else points[link.target].score + ahead[link.target]
    return link_weight(link, weights) + rest


@kernel
def best_ahead(
    points: np.ndarray, links: np.ndarray, weights: Weights
) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's look-ahead score (of its best path to the end) and that first link."""
    ahead, best_link = np.empty(len(points)), np.empty(len(points), np.int64)
    for point in range(len(points)):
        ahead[point], best_link[point] = -np.inf, points[point].first
        for link in range(points[point].first, points[point].last):
            value = _through(links[link], points, ahead, weights)
            if value > ahead[point]:
                ahead[point], best_link[point] = value, link
    return ahead, best_link


@kernel
def _follow(found: Lattices, best_link: np.ndarray) -> np.ndarray:
    route, length = np.empty(len(found.points), np.int64), 0
    for point in found.root:
        while point >= 0:
            route[length] = best_link[point]
            point = found.links[route[length]].target
            length += 1
    return route[:length]


@kernel
def _narrowed(
    found: Lattices, ahead: np.ndarray, best_link: np.ndarray, weights: Weights, margin: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """An extra cost is how far the best path through a point or link falls short of the best."""
    points, links, root = found.points, found.links, found.root.copy()
    extra, is_kept = np.full(len(points), np.inf), np.zeros(len(links), np.bool_)
    for point in root:
        if point != NOTHING:
            extra[point] = 0.0
    n_points = n_links = 0
    for point in range(len(points) - 1, -1, -1):
        if extra[point] <= margin:
            n_points += 1
            for link in range(points[point].first, points[point].last):
                cost, target = extra[point], links[link].target
                if link != best_link[point]:
                    cost += ahead[point] - _through(links[link], points, ahead, weights)
                if cost <= margin:
                    is_kept[link], n_links = True, n_links + 1
                    if target != END:
                        extra[target] = min(extra[target], cost)
    new_points, new_links = np.empty(n_points, points.dtype), np.empty(n_links, links.dtype)
    number, n_points, n_links = np.empty(len(points), np.int32), 0, 0
    for point in range(len(points)):
        if extra[point] <= margin:
            new_points[n_points], number[point] = points[point], n_points
            new_points[n_points].first = n_links
            for link in range(points[point].first, points[point].last):
                if is_kept[link]:
                    new_links[n_links] = links[link]
                    if links[link].target != END:
                        new_links[n_links].target = number[links[link].target]
                    n_links += 1
            new_points[n_points].last = n_links
            n_points += 1
    for u in range(len(root)):
        if root[u] != NOTHING:
            root[u] = number[root[u]]
    return new_points, new_links, root


@inline
def hashed(history: int, item: int) -> int:
    """A 64-bit hash of a sequence, from the hash of all but its last item."""
    mixed = (history + item + 2) * 0x2545F4914F6CDD1D
    return mixed ^ (mixed >> 29)


@kernel
def _n_best(
    found: Lattices, ahead: np.ndarray, best_link: np.ndarray, n: int, weights: Weights
) -> tuple[np.ndarray, np.ndarray]:
    """Run A* with exact look-ahead scores, keeping one path per point and label sequence."""
    points, links = found.points, found.links
    owners, n_paths = np.empty(64, np.int64), 0
    route, length = np.empty(1 << 12, np.int64), 0
    for u in range(len(found.root)):
        if found.root[u] == NOTHING:
            continue
        trail, seen, stop = [(-1, -1)], {0}, n_paths + n  # a trail entry: (link, earlier entry)
        heap = [(0.0, -1, 0, 0)]  # extra cost, link to take, trail entry, hash of the labels
        while heap and n_paths < stop:
            extra_cost, link, entry, labels = heapq.heappop(heap)
            point = found.root[u]
            while True:
                if link >= 0:
                    point = links[link].target
                    if links[link].label != NO_LABEL:
                        labels = hashed(labels, links[link].label)
                    key = hashed(labels, point + (1 << 32))
                    if key in seen:
                        break
                    seen.add(key)
                    trail.append((link, entry))
                    entry = len(trail) - 1
                if point == END:
                    owners = grown(owners, n_paths, n_paths + 1)
                    route = grown(route, length, length + found.n_frames[u] + 1)
                    for t in range(found.n_frames[u], -1, -1):
                        route[length + t], entry = trail[entry]
                    owners[n_paths] = u
                    n_paths, length = n_paths + 1, length + found.n_frames[u] + 1
                    break
                link = best_link[point]
                for other in range(points[point].first, points[point].last):
                    if other != link:
                        loss = ahead[point] - _through(links[other], points, ahead, weights)
                        detour = extra_cost + loss, np.int64(other), entry, labels
                        heapq.heappush(heap, detour)  # type: ignore[misc]
    return owners[:n_paths], route[:length]
