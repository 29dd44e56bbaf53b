"""Banded algebra for a product of Gaussian experts over o = Wc, one coefficient to a lane.

With experts of precisions P and means m, write a candidate for the statics as c + u. Then

    R = W'PW        g = W'P(m - Wc)        u ~ N(R^-1 g, R^-1)
    log p(c) = (log|R| - g'R^-1 g - T log 2 pi) / 2

A system is an array of vectors, span + 2 to a row. Row i has R[i, i + j] for j < span, then g[i],
then c[i]. Elimination turns it, row by row, into the factors of R = L D L', with 1 / D first. Rows
of zeros follow the last, so that all are treated alike.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from deltaspeech.gaussian.windows import DROPPING, Windows, first_column
from deltaspeech.runtime import lanes
from deltaspeech.runtime.jit import inline
from deltaspeech.runtime.lanes import filled, load, store

_UNROLLED_SPANS = 3, 9  # of HTS's windows, and of Kaldi's and HTK's


class Rows(NamedTuple):
    """The distinct rows of W, in the order of `Windows.taps`. `locate` finds those of a frame."""

    taps: np.ndarray  # (rows, span)
    extents: np.ndarray  # (rows, 2) the range that holds each row's taps other than 0
    unrolled: tuple[int, ...]  # see `span_of`
    before: int
    n_windows: int
    is_dropping: bool  # whether the expert on a row of zeros has no say


@lru_cache(maxsize=8)
def rows_of(windows: Windows, dtype: Any) -> Rows:
    span = windows.span
    taps = windows.taps.reshape(-1, span).astype(dtype, copy=False)
    used = taps != 0
    extents = np.column_stack([used.argmax(1), (span - used[:, ::-1].argmax(1)) * used.any(1)])
    unrolled = (0,) * span if span in _UNROLLED_SPANS else ()
    return Rows(taps, extents, unrolled, windows.reach[0], len(windows), windows.edges in DROPPING)


@inline
def span_of(rows: Rows) -> int:
    """A usual span is the length of a tuple, and so a constant of the kernel that is compiled.

    The compiler then unrolls the loops over it, including those that stop early with `break`.
    """
    return len(rows.unrolled) or rows.taps.shape[1]


@inline
def locate(rows: Rows, t: int, n_frames: int) -> tuple[int, int]:
    """The column of W at which frame t's taps start, and the number of its first window's row."""
    span = span_of(rows)
    first = first_column(t, n_frames, rows.before, span)
    return first, ((min(n_frames, span) - 1) * span + t - first) * rows.n_windows


@inline
def _extent(rows: Rows, k: int) -> tuple[int, int]:
    return rows.extents[np.uint64(k), 0], rows.extents[np.uint64(k), 1]


@inline
def _tap(rows: Rows, k: int, i: int) -> float:
    return rows.taps[np.uint64(k), np.uint64(i)]


@inline
def has_say(rows: Rows, k: int) -> bool:
    return not rows.is_dropping or _extent(rows, k)[1] > 0


@inline
def new_system(rows: Rows, n_rows: int) -> np.ndarray:
    """Uninitialised room for so many rows, and for `span` more."""
    span = span_of(rows)
    return np.empty(((n_rows + span) * (span + 2), 64 // rows.taps.itemsize), rows.taps.dtype)


@inline
def get(system: np.ndarray, span: int, i: int, j: int) -> Any:
    return load(system, (i * (span + 2) + j,))


@inline
def put(system: np.ndarray, span: int, i: int, j: int, value: Any) -> None:
    store(system, (i * (span + 2) + j,), value)


@inline
def start_row(system: np.ndarray, rows: Rows, i: int, statics: Any) -> None:
    span = span_of(rows)
    for j in range(span + 1):
        put(system, span, i, j, filled(system, 0.0))
    put(system, span, i, span + 1, statics)


@inline
def applied(system: np.ndarray, rows: Rows, k: int, first: int, j: int) -> Any:
    """W's row k, whose taps start at row `first` of the system, applied to its column j."""
    value, (low, high) = filled(system, 0.0), _extent(rows, k)
    for i in range(span_of(rows)):
        if low + i >= high:
            break
        value += get(system, span_of(rows), first + low + i, j) * _tap(rows, k, low + i)
    return value


@inline
def add_expert(
    system: np.ndarray, rows: Rows, k: int, first: int, precision: Any, pull: Any
) -> None:
    """Add the expert on W's row k, whose taps start at row `first`. pull = P (m - o)."""
    span, (low, high) = span_of(rows), _extent(rows, k)
    for i in range(low, high):
        row, scaled = first + i, precision * _tap(rows, k, i)
        put(system, span, row, span, get(system, span, row, span) + pull * _tap(rows, k, i))
        for j in range(span):
            if j >= high - i:
                break
            put(system, span, row, j, get(system, span, row, j) + scaled * _tap(rows, k, i + j))


@inline
def eliminate(system: np.ndarray, rows: Rows, i: int, reach: int) -> tuple[Any, Any]:
    """Integrate u[i] out of the next `reach` - 1 rows. Returns its pivot d, and g^2 / d."""
    span = span_of(rows)
    pivot, pull = load(system, (i * (span + 2),)), get(system, span, i, span)
    inverse = 1.0 / pivot
    for j in range(1, reach):
        row, factor = i + j, get(system, span, i, j) * inverse
        put(system, span, row, span, get(system, span, row, span) - factor * pull)
        for k in range(span - 1):
            if k >= reach - j:
                break
            term = factor * get(system, span, i, j + k)
            put(system, span, row, k, get(system, span, row, k) - term)
        put(system, span, i, j, factor)
    store(system, (i * (span + 2),), inverse)
    return pivot, pull * inverse * pull


@inline
def perturb(system: np.ndarray, span: int, i: int, noise: Any) -> None:
    """After elimination, add standard normal noise to g so that R^-1 g becomes a sample of u."""
    scaled = noise / lanes.sqrt(load(system, (i * (span + 2),)))
    put(system, span, i, span, get(system, span, i, span) + scaled)


@inline
def invert(system: np.ndarray, rows: Rows, i: int) -> None:
    """After elimination, and from the last row back, make a row of R^-1's band and of R^-1 g.

    The row's factors move to the end of the system, which no path reaches.
    """
    span = span_of(rows)
    at, spare = i * (span + 2), len(system) - span
    variance = load(system, (at,))
    mean = get(system, span, i, span) * variance
    for j in range(span - 1, 0, -1):
        factor = get(system, span, i, j)
        mean -= factor * get(system, span, i + j, span)
        store(system, (spare + j,), factor)
    for j in range(1, span):
        value = filled(system, 0.0)
        for k in range(span - 1, 0, -1):
            later = load(system, (at + min(j, k) * (span + 1) + max(j, k),))
            value -= load(system, (spare + k,)) * later
        put(system, span, i, j, value)
        variance -= load(system, (spare + j,)) * value
    store(system, (at,), variance)
    put(system, span, i, span, mean)


@inline
def project(system: np.ndarray, rows: Rows, k: int, first: int) -> tuple[Any, Any, Any]:
    """After `invert`, W's row k applied to c, and its mean and variance when applied to u."""
    span, (low, high) = span_of(rows), _extent(rows, k)
    observed = mean = variance = filled(system, 0.0)
    for i in range(low, high):
        row, tap = first + i, _tap(rows, k, i)
        observed += get(system, span, row, span + 1) * tap
        mean += get(system, span, row, span) * tap
        inner = load(system, (row * (span + 2),)) * 0.5 * tap
        for j in range(1, span):
            if j >= high - i:
                break
            inner += get(system, span, row, j) * _tap(rows, k, i + j)
        variance += inner * tap
    return observed, mean, variance + variance


@inline
def covariance(system: np.ndarray, rows: Rows, k: int, first: int, j: int) -> Any:
    """After `invert`, the covariance of W's row k applied to u with u[first + j]."""
    total, (low, high) = filled(system, 0.0), _extent(rows, k)
    for i in range(low, high):
        total += get(system, span_of(rows), first + min(i, j), abs(i - j)) * _tap(rows, k, i)
    return total
