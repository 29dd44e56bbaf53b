"""The trajectory density of many partial paths at once, advanced a frame at a time.

A path's memory is the few rows of its banded system that later experts can still change. Rows
before them are eliminated for good. To compare paths before those rows are final, they are closed
provisionally, as if experts of average precision followed and agreed with the data.
"""

import numpy as np

from deltaspeech.gaussian import banded
from deltaspeech.gaussian.banded import Rows, get, locate, put, rows_of, span_of
from deltaspeech.gaussian.trajectory import LOG_2PI, Experts
from deltaspeech.runtime import lanes
from deltaspeech.runtime.jit import inline, kernel
from deltaspeech.runtime.lanes import filled, load, load_some, store, to_lanes
from deltaspeech.runtime.ragged import Ragged


def outlook(experts: Experts) -> np.ndarray:
    """What an endless run of average experts adds to the open rows, laid out as `_packed` says."""
    windows = experts.windows
    span, n_frames, n_windows = windows.span, 6 * windows.span, len(windows)
    start = 2 * span
    later = windows.matrix(n_frames)[(start + windows.reach[0]) * n_windows :, start:]
    average = np.exp(np.log(experts.precisions).mean(0)).reshape(n_windows, -1)
    precisions = np.tile(average, (len(later) // n_windows, 1))
    joint = (later.T * precisions.T[:, None]) @ later
    near, far = slice(span - 1), slice(span - 1, None)
    ridge = 1e-9 * joint.max() * np.eye(joint.shape[1] - span + 1)
    through = np.linalg.solve(joint[:, far, far] + ridge, joint[:, far, near])
    message = joint[:, near, near] - joint[:, near, far] @ through
    band = np.zeros((span, span + 1, experts.size))
    for i in range(span - 1):
        band[i, 1 : span - i] = message[:, i, i:].T
    return band[np.add.outer(np.arange(span), np.arange(span + 1)) <= span]


class Tables:
    """A model's arrays in the form that `Frontier` reads."""

    def __init__(self, experts: Experts) -> None:
        self.rows = rows_of(experts.windows, np.float32)
        self.outlook = to_lanes(outlook(experts), np.float32)
        both = np.stack([experts.precisions, experts.scaled_means], axis=1)
        shape = len(both), 2, len(experts.windows), experts.size
        self.experts = to_lanes(both.reshape(shape), np.float32, fill=1.0)

    def frontier(self, statics: Ragged) -> Frontier:
        return Frontier(self, statics)


class Frontier:
    """The partial paths through some utterances. At first, path u is utterance u's empty one."""

    def __init__(self, tables: Tables, statics: Ragged) -> None:
        self.tables, self.statics = tables, np.ascontiguousarray(statics.values, np.float32)
        self.offsets, self.utterance = statics.offsets, np.arange(len(statics))
        self.memory = lanes.zeros((len(statics), *tables.outlook.shape), np.float32)
        self.spare = self.memory[:0]
        self.settled = -statics.lengths * statics.values.shape[1] * LOG_2PI / 2

    def advance(self, t: int, parent: np.ndarray, expert: np.ndarray) -> np.ndarray:
        """Extend each parent by an expert at frame t. At the last frame, gives log p(c | s)."""
        if len(self.spare) < len(parent):
            self.spare = lanes.empty((2 * len(parent), *self.memory.shape[1:]), np.float32)
        self.settled, self.utterance = self.settled[parent], self.utterance[parent]
        tables = self.tables
        scores = _advance(
            tables.rows, tables.experts, tables.outlook, self.statics, self.offsets, t,
            self.utterance, parent, expert, self.memory, self.spare, self.settled,
        )  # fmt: skip
        self.memory, self.spare = self.spare, self.memory
        return scores


@inline
def _packed(i: int, span: int) -> int:
    """Where row i starts in a path's memory, which has each row's g and then its part of R."""
    return i * (span + 1) - i * (i - 1) // 2


@inline
def _share(system: np.ndarray, rows: Rows, n_pivots: int, n_rows: int, count: int) -> float:
    """Eliminate some of the first `n_rows`. Returns their (log|R| - g'R^-1 g) / 2."""
    pivots, total = filled(system, 1.0), filled(system, 0.0)
    for i in range(n_pivots):
        pivot, cost = banded.eliminate(system, rows, i, n_rows - i)
        pivots, rest = lanes.split(pivots * pivot)
        total += rest - cost
    return lanes.total(lanes.head(total + lanes.log(pivots), count)) / 2


@kernel
def _advance(
    rows: Rows, experts: np.ndarray, outlook: np.ndarray, statics: np.ndarray, offsets: np.ndarray,
    t: int, utterance: np.ndarray, parent: np.ndarray, expert: np.ndarray, old: np.ndarray,
    new: np.ndarray, settled: np.ndarray,
) -> np.ndarray:  # fmt: skip
    span, size, width, zero = span_of(rows), statics.shape[1], outlook.shape[2], 0 * t
    scores, high = np.empty(len(parent)), 0
    system, observed = banded.new_system(rows, zero), np.empty((rows.n_windows, width), np.float32)
    while high < len(parent):
        low, u = high, utterance[high]
        while high < len(parent) and utterance[high] == u:
            high += 1
        n_frames = offsets[u + 1] - offsets[u]
        first, row = locate(rows, t, n_frames)
        n_rows, is_last = min(span, n_frames), t == n_frames - 1
        # The oldest open row is final once the next frame's experts no longer reach it.
        shift = zero if is_last else locate(rows, t + 1, n_frames)[0] - first
        n_open = n_rows if is_last else min(n_rows, span - 1)
        for b in range(len(outlook)):
            count = size - b * width
            for i in range(n_rows):
                own = load_some(statics, (offsets[u] + first + i) * size + b * width, count, 0.0)
                put(system, span, i, span + 1, own)
            for k in range(rows.n_windows):
                store(observed, (k,), banded.applied(system, rows, row + k, zero, span + 1))
            for h in range(low, high):
                source = parent[h]
                for i in range(span):
                    at = _packed(i, span)
                    put(system, span, i, span, load(old, (source, b, at)))
                    for j in range(span):
                        if j >= span - i:
                            break
                        put(system, span, i, j, load(old, (source, b, at + 1 + j)))
                for k in range(rows.n_windows):
                    precision = load(experts, (b, expert[h], 0, k))
                    pull = load(experts, (b, expert[h], 1, k)) - precision * load(observed, (k,))
                    banded.add_expert(system, rows, row + k, zero, precision, pull)
                settled[h] += _share(system, rows, shift, n_rows, count)
                for i in range(span):
                    at, n_kept = _packed(i, span) + 1, span - i - shift
                    for j in range(span):
                        if j >= n_kept:
                            break
                        value = get(system, span, i + shift, j)
                        store(new, (h, b, at + j), value)
                        ahead = load(outlook, (b, at + j)) * (0.0 if is_last else 1.0)
                        put(system, span, i, j, value + ahead)
                    if shift:
                        store(new, (h, b, at + n_kept), 0.0)
                    pull = get(system, span, i + shift, span) if n_kept else filled(system, 0.0)
                    store(new, (h, b, at - 1), pull)
                    put(system, span, i, span, pull)
                scores[h] = (scores[h] if b else 0.0) + _share(system, rows, n_open, n_open, count)
    for h in range(len(scores)):
        scores[h] += settled[h]
    return scores
