"""The trajectory density of many partial paths under full covariances, a frame at a time.

The method is that of `incremental`, in blocks. A step costs far more here, so paths with the same
experts share one system, and a path's last child takes its system over instead of copying it.
"""

import numpy as np

from deltaspeech.gaussian import block_banded
from deltaspeech.gaussian.block_banded import Blocks, new_systems, padded
from deltaspeech.gaussian.full_trajectory import FullExperts
from deltaspeech.gaussian.trajectory import LOG_2PI
from deltaspeech.gaussian.windows import first_column
from deltaspeech.runtime.jit import kernel, subroutine
from deltaspeech.runtime.lanes import load, store
from deltaspeech.runtime.ragged import Ragged

_CLOSED_AHEAD = 2  # frames after the present one that are closed; later ones are taken as given


class FullTables:
    """A model's arrays in the form that `FullFrontier` reads."""

    def __init__(self, experts: FullExperts) -> None:
        self.windows, self.blocks = experts.all_windows, experts.blocks(np.float32)
        span, size = self.windows.span, experts.size
        n_closed = min(span - 1, self.windows.reach[1] + _CLOSED_AHEAD)
        message = _message(experts).reshape(span - 1, size, span - 1, size)
        self.outlook = new_systems(self.blocks, n_closed)
        self.outlook[:] = 0
        for i in range(n_closed):
            later = message[i, :, i:n_closed].swapaxes(0, 1)
            self.outlook[i, : len(later), :size] = padded(later, np.float32)

    def frontier(self, statics: Ragged) -> FullFrontier:
        (frames,) = statics
        return FullFrontier(self, frames)


def _message(experts: FullExperts) -> np.ndarray:
    """What a long run of average experts adds to R in the span - 1 open frames."""
    windows, size, own = experts.all_windows, experts.size, experts.means.shape[1]
    span, n_windows = windows.span, len(windows)
    average = np.zeros((n_windows * size, n_windows * size))
    average[:own, :own], average[own:, own:] = experts.precisions.mean(0), experts.jitter
    rows = windows.matrix(4 * span).reshape(4 * span, n_windows, -1)
    rows = rows[span + windows.reach[0] :, :, span:]
    pairs = np.einsum("tki,tlj->klij", rows, rows)
    joint = np.tensordot(pairs, average.reshape(n_windows, size, n_windows, size), ((0, 1), (0, 2)))
    joint = joint.swapaxes(1, 2).reshape(3 * span * size, -1)
    near, far = slice((span - 1) * size), slice((span - 1) * size, None)
    ridge = 1e-9 * joint.max() * np.eye(len(joint[far]))
    through = np.linalg.solve(joint[far, far] + ridge, joint[far, near])
    return joint[near, near] - joint[near, far] @ through


class FullFrontier:
    """The partial paths through one utterance. Each has the slot of a system."""

    def __init__(self, tables: FullTables, statics: np.ndarray) -> None:
        self.tables, self.observed = tables, tables.windows.apply(statics.astype(np.float32))
        self.constant = -statics.size * LOG_2PI / 2
        self.systems = new_systems(tables.blocks, 16, tables.windows.span)
        self.spare = new_systems(tables.blocks, 2, tables.windows.span)
        self.slot, self.settled = np.zeros(1, np.int64), np.zeros(len(self.systems))

    def advance(self, t: int, parent: np.ndarray, expert: np.ndarray) -> np.ndarray:
        """Extend each parent by an expert at frame t. At the last frame, gives log p(c | s)."""
        if (room := len(self.systems)) < len(parent):
            grown = new_systems(self.tables.blocks, 2 * len(parent), self.systems.shape[1])
            grown[:room], self.systems = self.systems, grown
            self.settled = np.pad(self.settled, (0, len(grown) - room))
        self.slot, scores = _advance(
            self.tables.blocks, self.tables.outlook, self.observed, t, self.slot[parent],
            expert.astype(np.int64), self.systems, self.settled, self.spare,
        )  # fmt: skip
        return scores + self.constant


@subroutine
def _branch(
    source: np.ndarray, expert: np.ndarray, systems: np.ndarray, settled: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give each distinct pair of source and expert a slot that holds the source's system.

    Returns each path's slot, and each slot's expert, or -1 if the slot is free.
    """
    slot, taken = np.empty(len(source), np.int64), np.full(len(systems), -1)
    sibling, free = np.full(len(systems), -1), 0
    for h in range(len(source)):
        taken[source[h]] = expert[h]
    for h in range(len(source)):
        at = source[h]
        while taken[at] != expert[h] and sibling[at] >= 0:
            at = sibling[at]
        if taken[at] != expert[h]:
            while taken[free] >= 0:
                free += 1
            for n in range(systems[0].size // systems.shape[-1]):
                store(systems, (free, 0, 0, 0, n), load(systems, (at, 0, 0, 0, n)))
            taken[free], settled[free], sibling[at] = expert[h], settled[at], free
            at = free
        slot[h] = at
    return slot, taken


@kernel
def _advance(
    blocks: Blocks, outlook: np.ndarray, observed: np.ndarray, t: int, source: np.ndarray,
    expert: np.ndarray, systems: np.ndarray, settled: np.ndarray, spare: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    n_frames, span, size = len(observed), len(blocks.taps), blocks.precisions.shape[3]
    slot, taken = _branch(source, expert, systems, settled)
    oldest = first_column(t + 1, n_frames, blocks.before, span)
    n_closed = 0 if t == n_frames - 1 else min(len(outlook), n_frames - oldest)
    closed, work, vectors = spare[0], spare[1], systems.shape[4]
    totals, errors = np.empty(len(systems)), np.empty(observed.shape[1], observed.dtype)
    for at in range(len(systems)):
        if taken[at] >= 0:
            system = systems[at]
            settled[at] += block_banded.advance(
                blocks, observed, t, taken[at], system, errors, work
            )
            totals[at] = settled[at]
            for i in range(n_closed):
                row = (oldest + i) % span
                for j in range(n_closed - i):
                    for n in range(system.shape[2] * vectors):
                        block = load(system, (row, j, 0, n)) + load(outlook, (i, j, 0, n))
                        store(closed, (i, j, 0, n), block)
                for v in range(vectors):
                    store(closed, (i, span, 0, v), load(system, (row, span, 0, v)))
            for i in range(n_closed):
                totals[at] += block_banded.eliminate(closed, i, n_closed, size, work)
    scores = np.empty(len(slot))
    for h in range(len(slot)):
        scores[h] = totals[slot[h]] / 2
    return slot, scores
