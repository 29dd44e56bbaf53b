"""Accumulators that sum rows by an index, such as each frame's state or speaker."""

import math

import numpy as np

from deltaspeech.gaussian.panels import LANES, n_panels, unpacked
from deltaspeech.runtime import lanes
from deltaspeech.runtime.jit import kernel
from deltaspeech.runtime.lanes import load, load_lane, load_some, store

_TILE = 4  # rows summed at once: as many as have room in the registers
_RUN = 60  # frames summed at once, which stay in the nearest cache


def sums_by(index: np.ndarray, n: int, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the (n, a, b) sums of left[t] right[t]' over the rows t of each index."""
    out = lanes.zeros((n, n_panels(right.shape[1]), left.shape[1], LANES), np.float64)
    _add_outer(out, index, *(np.ascontiguousarray(each, np.float64) for each in (left, right)))
    return unpacked(out, right.shape[1])


def totals_by(index: np.ndarray, n: int, values: np.ndarray) -> np.ndarray:
    """Return the (n, ...) sums of values[t] over the rows t of each index."""
    out = np.zeros((n, *values.shape[1:]))
    size = math.prod(values.shape[1:])
    _add_rows(out.reshape(n, size), index, np.ascontiguousarray(values).reshape(len(values), size))
    return out


def weighted_products(
    frames: np.ndarray, frame: np.ndarray, index: np.ndarray, weight: np.ndarray, n: int,
    pairs: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """Return each index's sums of weight z[i] z[j] for these pairs, with z = (frames[frame], 1)."""
    panels, (low, high) = n_panels(frames.shape[1] + 1), np.sort(pairs, axis=1).T
    is_wanted = np.zeros((panels * LANES // _TILE, panels), bool)
    is_wanted[low // _TILE, high // LANES] = True
    out = lanes.zeros((n, panels, panels * LANES, LANES), np.float64)
    values = np.ascontiguousarray(frames, np.float64)
    _add_tiles(out, np.argwhere(is_wanted).copy(), values, frame, index, weight)
    return out[:, high // LANES, low, high % LANES]


@kernel
def _add_tiles(
    out: np.ndarray, tiles: np.ndarray, frames: np.ndarray, frame: np.ndarray, index: np.ndarray,
    weight: np.ndarray,
) -> None:  # fmt: skip
    """Each index gathers a run of its frames, and then sums each tile of rows over that run."""
    runs, counts = np.empty((len(out), _RUN), np.int64), np.zeros(len(out), np.int64)
    rows, size = np.empty((out.shape[1], _RUN, LANES)), frames.shape[1]
    last = len(rows) - 1
    for entry in range(len(index) + len(out)):  # The further turns finish each index's last run.
        g = index[entry] if entry < len(index) else entry - len(index)
        if entry < len(index):
            runs[g, counts[g]] = entry
            counts[g] += 1
            if counts[g] < _RUN:
                continue
        count, counts[g] = counts[g], 0
        for t in range(count):
            own, root = frame[runs[g, t]], np.sqrt(weight[runs[g, t]])
            for b in range(last):
                store(rows, (b, t), load_some(frames, own * size + b * LANES, LANES, 0.0) * root)
            rest = load_some(frames, own * size + last * LANES, size - last * LANES, 1.0)
            store(rows, (last, t), rest * root)
        for tile in range(len(tiles)):
            i, b = tiles[tile, 0] * _TILE, tiles[tile, 1]
            panel, lane = i // LANES, i % LANES
            s0, s1 = load(out, (g, b, i)), load(out, (g, b, i + 1))
            s2, s3 = load(out, (g, b, i + 2)), load(out, (g, b, i + 3))
            for t in range(count):
                row = load(rows, (b, t))
                s0 += row * load_lane(rows, (panel, t), lane)
                s1 += row * load_lane(rows, (panel, t), lane + 1)
                s2 += row * load_lane(rows, (panel, t), lane + 2)
                s3 += row * load_lane(rows, (panel, t), lane + 3)
            store(out, (g, b, i), s0)
            store(out, (g, b, i + 1), s1)
            store(out, (g, b, i + 2), s2)
            store(out, (g, b, i + 3), s3)


@kernel
def _add_outer(out: np.ndarray, index: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    size = right.shape[1]
    for t in range(len(index)):
        g = index[t]
        for b in range(out.shape[1]):
            row = load_some(right, t * size + b * LANES, size - b * LANES, 0.0)
            for i in range(left.shape[1]):
                store(out, (g, b, i), load(out, (g, b, i)) + row * left[t, i])


@kernel
def _add_rows(out: np.ndarray, index: np.ndarray, values: np.ndarray) -> None:
    for t in range(len(index)):
        g = np.uint64(index[t])
        for j in range(values.shape[1]):
            out[g, j] += values[t, j]
