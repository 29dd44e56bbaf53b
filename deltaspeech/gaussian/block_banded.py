"""Block-banded algebra for a product of full-covariance Gaussian experts over o = Wc.

As in `banded`, R = W'PW and g = W'P(m - Wc), but here an entry of R is a D x D block. Elimination
turns R into U, where R = U'U, and g into z, where U'z = g. Then

    log p(c) = (log|R| - z'z - TD log 2 pi) / 2

A system is an array (frames, span + 1, rows, vectors, lanes). ``system[i, j]`` is the block
R[i, i + j] for j < span, and the first row of ``system[i, span]`` is g[i]. Frame numbers wrap
around, so `span` frames suffice unless the factors are wanted afterwards. A row's vectors are
contiguous, so its entry a is ``[0, a]`` even beyond the first vector.
"""

from typing import Any, NamedTuple

import numpy as np

from deltaspeech.gaussian.windows import first_column, rows_at
from deltaspeech.runtime import lanes
from deltaspeech.runtime.jit import inline, subroutine
from deltaspeech.runtime.lanes import filled, load, store

_TILE = 5  # rows updated at once: as many as have room in the registers
_LEAST_PIVOT = 1e-6  # of the pivot before its frame's elimination; any less is rounding


class Blocks(NamedTuple):
    """Experts as kernels read them. K windows are the experts' own, and J more are shared."""

    taps: np.ndarray  # of all K + J windows
    before: int
    precisions: np.ndarray  # (experts, K, K, D, vectors, lanes)
    means: np.ndarray  # (experts, K * D)
    shared: np.ndarray  # (1, J, J, D, vectors, lanes), of an expert whose mean is zero


def padded(array: np.ndarray, dtype: Any) -> np.ndarray:
    """(..., D) as (..., vectors, lanes), filled up with zeros."""
    size, width = array.shape[-1], lanes.width(dtype)
    out = np.zeros((*array.shape[:-1], -(-size // width) * width), dtype)
    out[..., :size] = array
    return out.reshape(*array.shape[:-1], out.shape[-1] // width, width)


def unpadded(array: np.ndarray, size: int) -> np.ndarray:
    """The inverse of `padded`, for D = size."""
    return array.reshape(*array.shape[:-2], -1)[..., :size]


def new_systems(blocks: Blocks, *shape: int) -> np.ndarray:
    """Uninitialised room for systems. The last of `shape` is the number of frames in each."""
    size, vectors, width = blocks.precisions.shape[3:]
    rows = -(-size // _TILE) * _TILE
    shape = *shape, len(blocks.taps) + 1, rows, vectors, width
    return lanes.empty(shape, blocks.precisions.dtype)


@inline
def clear(system: np.ndarray, i: int) -> None:
    for j in range(system.shape[1]):
        for a in range(system.shape[2]):
            for v in range(system.shape[3]):
                store(system, (i, j, a, v), 0.0)


@inline
def _run(array: np.ndarray, i: int, j: int, n: int) -> Any:
    """The nth vector of the block ``array[i, j]``, counting on through its rows."""
    return load(array, (i, j, 0, n))


@subroutine
def _add_expert(
    system: np.ndarray, first: int, rows: np.ndarray, precisions: np.ndarray, expert: int,
    errors: np.ndarray, work: np.ndarray,
) -> None:  # fmt: skip
    """Add an expert on W's `rows`, which start at column `first`. `errors` is m - o."""
    n_windows, size, vectors = precisions.shape[2:5]
    span, length, origin = rows.shape[1], size * vectors, first % len(system)
    low, high = span, 0
    for k in range(n_windows):
        for j in range(span):
            if rows[k, j] != 0:
                low, high = min(low, j), max(high, j + 1)
    for k in range(n_windows):
        # `work` gets window k's rows of P W, and after them its part of P (m - o).
        for j in range(low, high):
            for n in range(length):
                store(work, (0, j, 0, n), 0.0)
            for other in range(n_windows):
                tap = rows[other, j]
                if tap != 0:
                    for n in range(length):
                        term = load(precisions, (expert, k, other, 0, n)) * tap
                        store(work, (0, j, 0, n), _run(work, 0, j, n) + term)
        for v in range(vectors):
            pull = filled(work, 0.0)
            for other in range(n_windows):
                for a in range(size):
                    pull += load(precisions, (expert, other, k, a, v)) * errors[other * size + a]
            store(work, (0, span, 0, v), pull)
        for i in range(low, high):
            tap, at = rows[k, i], _wrapped(system, origin + i)
            if tap != 0:
                for j in range(i, high):
                    for n in range(length):
                        term = _run(work, 0, j, n) * tap
                        store(system, (at, j - i, 0, n), _run(system, at, j - i, n) + term)
                for v in range(vectors):
                    term = _run(work, 0, span, v) * tap
                    store(system, (at, span, 0, v), _run(system, at, span, v) + term)


@inline
def _wrapped(system: np.ndarray, i: int) -> int:
    return i - len(system) if i >= len(system) else i


@inline
def _entry(system: np.ndarray, i: int, j: int, row: int, a: int) -> float:
    return system[np.uint64(i), np.uint64(j), np.uint64(row), 0, np.uint64(a)]


@inline
def _subtract_products(
    system: np.ndarray, i: int, left: int, at: int, a: int, n_pivots: int, reach: int
) -> None:
    """Take U[i, left]' U[i, j] from a tile of rows, from row a of frame `at`, for each j."""
    for j in range(left, reach):
        for v in range(system.shape[3]):
            s0 = s1 = s2 = s3 = s4 = filled(system, 0.0)
            for p in range(n_pivots):
                value = load(system, (i, j, p, v))
                s0 += value * _entry(system, i, left, p, a)
                s1 += value * _entry(system, i, left, p, a + 1)
                s2 += value * _entry(system, i, left, p, a + 2)
                s3 += value * _entry(system, i, left, p, a + 3)
                s4 += value * _entry(system, i, left, p, a + 4)
            to = j - left
            store(system, (at, to, a, v), load(system, (at, to, a, v)) - s0)
            store(system, (at, to, a + 1, v), load(system, (at, to, a + 1, v)) - s1)
            store(system, (at, to, a + 2, v), load(system, (at, to, a + 2, v)) - s2)
            store(system, (at, to, a + 3, v), load(system, (at, to, a + 3, v)) - s3)
            store(system, (at, to, a + 4, v), load(system, (at, to, a + 4, v)) - s4)


@subroutine
def eliminate(system: np.ndarray, frame: int, end: int, size: int, work: np.ndarray) -> float:
    """Integrate a frame out of those before `end`. Returns its share of log|R| - z'z."""
    span, vectors = system.shape[1] - 1, system.shape[3]
    i, reach, zero = frame % len(system), min(span, end - frame), int(np.int64(0))
    total, product = 0.0, 1.0
    for p in range(size):
        work[0, 0, 0, 0, p] = _LEAST_PIVOT * _entry(system, i, 0, p, p)
    for tile in range(0, size, _TILE):
        if tile:
            _subtract_products(system, i, zero, i, tile, tile, reach)
        stop = min(tile + _TILE, size)
        for p in range(tile, stop):
            pivot = max(_entry(system, i, 0, p, p), work[0, 0, 0, 0, p])
            scale = np.reciprocal(np.sqrt(pivot))
            for j in range(reach):
                for v in range(vectors):
                    store(system, (i, j, p, v), load(system, (i, j, p, v)) * scale)
            z = _entry(system, i, span, 0, p) * scale
            for v in range(vectors):
                store(
                    system,
                    (i, span, 0, v),
                    _run(system, i, span, v) - load(system, (i, 0, p, v)) * z,
                )
            work[0, 1, 0, 0, p] = z
            total, product = total - z * z, product * pivot
            for a in range(p + 1, stop):
                factor = _entry(system, i, 0, p, a)
                for j in range(reach):
                    for v in range(vectors):
                        term = load(system, (i, j, p, v)) * factor
                        store(system, (i, j, a, v), load(system, (i, j, a, v)) - term)
        total, product = total + np.log(product), 1.0
    for p in range(size):
        system[i, span, 0, 0, p] = work[0, 1, 0, 0, p]
    for j in range(1, reach):
        at = _wrapped(system, i + j)
        for v in range(vectors):
            pull = _run(system, at, span, v)
            for p in range(size):
                pull -= load(system, (i, j, p, v)) * _entry(system, i, span, 0, p)
            store(system, (at, span, 0, v), pull)
        for tile in range(0, size, _TILE):
            _subtract_products(system, i, j, at, tile, size, reach)
    return total


@subroutine
def advance(
    blocks: Blocks, observed: np.ndarray, t: int, expert: int, system: np.ndarray,
    errors: np.ndarray, work: np.ndarray,
) -> float:  # fmt: skip
    """Add frame t's experts, and eliminate the frames that no later expert reaches.

    `observed` is Wc, and `errors` is room for one of its rows. Returns what `eliminate` does.
    """
    n_frames, span, zero = len(observed), len(blocks.taps), int(np.int64(0))
    n_windows, size = blocks.precisions.shape[2:4]
    if t == 0:
        for i in range(span):
            clear(system, i)
    first, rows = rows_at(blocks.taps, blocks.before, t, n_frames)
    own = n_windows * size
    for a in range(own):
        errors[a] = blocks.means[expert, a] - observed[t, a]
    _add_expert(system, first, rows[:n_windows], blocks.precisions, expert, errors, work)
    for a in range(own, len(errors)):
        errors[a - own] = -observed[t, a]
    _add_expert(system, first, rows[n_windows:], blocks.shared, zero, errors, work)
    is_last, total = t == n_frames - 1, 0.0
    stop = n_frames if is_last else first_column(t + 1, n_frames, blocks.before, span)
    for i in range(first, stop):
        total += eliminate(system, i, n_frames, size, work)
        if not is_last:
            clear(system, (i + span) % len(system))
    return total


@subroutine
def solve(system: np.ndarray, size: int, values: np.ndarray) -> None:
    """After elimination, replace each of the (n, T, vectors, lanes) `values` y with U^-1 y."""
    span, vectors, n_frames = system.shape[1] - 1, system.shape[3], values.shape[1]
    for i in range(n_frames - 1, -1, -1):
        for n in range(len(values)):
            for p in range(size - 1, -1, -1):
                later = filled(system, 0.0)
                for j in range(1, min(span, n_frames - i)):
                    for v in range(vectors):
                        later += load(system, (i, j, p, v)) * load(values, (n, i + j, v))
                value = values[n, i, 0, p] - lanes.total(later)
                for a in range(size - 1, p, -1):
                    value -= _entry(system, i, 0, p, a) * values[n, i, 0, np.uint64(a)]
                values[n, i, 0, p] = value / _entry(system, i, 0, p, p)
