"""Growing the decision trees that tie states, with questions found by clustering the units."""

import heapq
from dataclasses import dataclass

import numpy as np

from deltaspeech.acoustic.algorithms.tying import LEAF, N_PLACES, SILENCE, Tying
from deltaspeech.gaussian.sums import totals_by
from deltaspeech.trellis.graphs import Paths


@dataclass(frozen=True)
class ContextSums:
    """The sums of (1, x, x^2) over the frames of each root in each context that occurs."""

    keys: np.ndarray  # see Tying.keys
    sums: np.ndarray

    @classmethod
    def of(cls, tying: Tying, paths: Paths, frames: np.ndarray) -> ContextSums:
        terms = np.column_stack([np.ones(len(frames)), frames, frames**2])
        return cls._merged(tying.keys(*tying.contexts(paths)), terms)

    @classmethod
    def _merged(cls, keys: np.ndarray, terms: np.ndarray) -> ContextSums:
        keys, index = np.unique(keys, return_inverse=True)
        return cls(keys, totals_by(index, len(keys), terms))

    def __add__(self, other: ContextSums) -> ContextSums:
        return self._merged(np.append(self.keys, other.keys), np.vstack([self.sums, other.sums]))


def _log_likelihood(sums: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """The log likelihood of frames under their own Gaussian, less a constant per frame."""
    count = np.maximum(sums[..., :1], 1e-9)
    first, second = np.split(sums[..., 1:] / count, 2, axis=-1)
    return -0.5 * sums[..., 0] * np.log(np.maximum(second - first**2, floor)).sum(-1)


def _clusters(sums: np.ndarray, floor: np.ndarray) -> list[np.ndarray]:
    """Cluster (units, positions, statistics) bottom-up, and return every set that is formed."""
    members, sums = np.eye(len(sums), dtype=bool), sums.copy()
    found, alive = list(members.copy()), np.ones(len(sums), bool)

    def losses(i: int) -> np.ndarray:
        own = _log_likelihood(sums, floor).sum(-1)
        loss = own + own[i] - _log_likelihood(sums + sums[i], floor).sum(-1)
        return np.where(alive & (np.arange(len(sums)) != i), loss, np.inf)

    cost = np.array([losses(i) for i in range(len(sums))])
    for _ in range(len(sums) - 2):
        i, j = divmod(int(cost.argmin()), len(sums))
        sums[i], members[i], alive[j] = sums[i] + sums[j], members[i] | members[j], False
        cost[i] = cost[:, i] = losses(i)
        cost[j] = cost[:, j] = np.inf
        found.append(members[i].copy())
    return found


def find_questions(tying: Tying, by_root: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """Return the questions: sets of acoustically similar units, and sets of word positions."""
    low, high = tying.first[:-1], tying.first[1:] - 1
    sums = by_root[np.column_stack([low, (low + high) // 2, high])]
    # Equal counts, or rare units would merge first whatever they sound like.
    sums = sums / np.maximum(sums[..., :1], 1.0)
    views = sums[:, :1], sums[:, 1:2], sums[:, 2:], sums
    units = np.unique([members for view in views for members in _clusters(view, floor)], axis=0)
    places = np.arange(1, 2 ** (N_PLACES - 1))[:, None] >> np.arange(N_PLACES) & 1 == 1
    size = max(len(low), N_PLACES)
    return np.vstack(
        [np.pad(sets, [(0, 0), (0, size - sets.shape[1])]) for sets in (units, places)]
    )


def grow_trees(
    tying: Tying, data: ContextSums, floor: np.ndarray, most_states: int, least_frames: float,
    least_gain: float,
) -> Tying:  # fmt: skip
    """Split whichever leaf gains most, until none gains `least_gain` nats. Silence stays whole."""
    n_roots = int(tying.first[-1])
    row_root, contexts = tying.unpack(data.keys)
    sets = find_questions(tying, totals_by(row_root, n_roots, data.sums), floor)
    nodes = [[root, LEAF, 0, 0] for root in range(n_roots)]  # root, child, side, question
    splits: list[tuple[float, int, int, int, np.ndarray]] = []

    def propose(node: int, rows: np.ndarray) -> None:
        sums = data.sums[rows]
        whole, asked = sums.sum(0), sets[:, contexts[:, rows]].swapaxes(0, 1)
        counts = asked @ sums[:, 0]
        allowed = np.minimum(counts, whole[0] - counts) >= least_frames
        yes, gain = asked[allowed] @ sums, np.full(allowed.shape, -np.inf)
        gain[allowed] = (
            _log_likelihood(yes, floor)
            + _log_likelihood(whole - yes, floor)
            - _log_likelihood(whole, floor)
        )
        side, question = divmod(int(gain.argmax()), len(sets))
        if gain[side, question] > least_gain:
            heapq.heappush(splits, (-gain[side, question], node, side, question, rows))

    for root in range(tying.first[SILENCE + 1], n_roots):
        propose(root, np.flatnonzero(row_root == root))
    while splits and (len(nodes) + n_roots) // 2 < most_states:
        _, node, side, question, rows = heapq.heappop(splits)
        nodes[node][1:] = len(nodes), side, question
        answers = sets[question, contexts[side][rows]]
        for part in rows[~answers], rows[answers]:
            nodes.append([nodes[node][0], LEAF, 0, 0])
            propose(len(nodes) - 1, part)
    root_of, child, side_of, question_of = np.array(nodes).T
    return Tying(tying.first, root_of, child, side_of, question_of, sets)
