"""The delta operator W, edge rule included: o = Wc."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from deltaspeech.errors import InputError
from deltaspeech.runtime.arrays import as_frames, refuse_masked
from deltaspeech.runtime.jit import inline, kernel
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.runtime.validation import require

DROPPING = ("sptk", "nnmnkwii")
EDGES = ("clamp", "cascade", "hold", *DROPPING)
MAX_SPAN = 65


@dataclass(frozen=True, init=False)
class Windows:
    """Filters that turn (T, D) statics into (T, len(filters) * D) augmented frames.

    Parameters
    ----------
    filters
        One list of taps per output block, the statics' ``[1]`` included. Each has odd length, is
        centred on the frame, and runs from the past to the future.
    edges
        ``"clamp"`` repeats the first and last frame of the statics (Kaldi). ``"cascade"`` applies
        each filter to the previous filter's output, repeating that output's ends (HTK). ``"hold"``
        repeats the nearest output whose window fits (librosa), and clamps where none does.
        ``"sptk"`` drops a filter at the frames where it does not fit: its output is 0, and its
        expert has no say. ``"nnmnkwii"`` drops every delta where the widest does not fit.
    """

    filters: tuple[tuple[float, ...], ...]
    edges: str

    def __init__(self, filters: Sequence[ArrayLike], edges: str = "clamp") -> None:
        refuse_masked(filters, "filters")
        try:
            arrays = [np.asarray(taps, np.float64) for taps in filters]
        except TypeError, ValueError:
            raise InputError("filters: expected lists of numbers") from None
        if not arrays or any(taps.ndim != 1 or len(taps) % 2 == 0 for taps in arrays):
            raise InputError("filters: each needs an odd number of taps, as in [[1], [-.5, 0, .5]]")
        if not all(np.isfinite(taps).all() and taps.any() for taps in arrays):
            raise InputError("filters: taps must be finite, and not all zero")
        if edges not in EDGES:
            raise InputError(f"edges: expected one of {', '.join(EDGES)}, got {edges!r}")
        object.__setattr__(self, "filters", tuple(tuple(taps.tolist()) for taps in arrays))
        object.__setattr__(self, "edges", edges)
        if max(len(self), self.span) > MAX_SPAN:
            raise InputError(f"filters: the limit is {MAX_SPAN} filters over {MAX_SPAN} frames")

    @classmethod
    def of(cls, windows: Any) -> Windows:
        """Windows from a name in `NAMED`, lists of taps, or nnmnkwii's (left, right, taps) triples.

        Triples take nnmnkwii's edge rule, and None stands for Kaldi's windows.
        """
        if isinstance(windows, Windows):
            return windows
        if windows is None or (isinstance(windows, str) and windows in NAMED):
            return NAMED[windows or "kaldi"]
        if not isinstance(windows, list | tuple | np.ndarray):
            raise InputError(
                f"windows: expected a Windows, lists of taps, (left, right, taps) triples or one "
                f"of {', '.join(NAMED)}, got {windows!r}"
            )
        if len(windows) and all(map(_is_triple, windows)):
            return _of_triples(tuple((int(a), int(b), tuple(map(float, c))) for a, b, c in windows))
        return cls(list(windows))

    @classmethod
    def kaldi(cls, order: int = 2, width: int = 2) -> Windows:
        """Regression over `width` frames each side, convolved with itself for higher orders."""
        filters = [np.ones(1)]
        for slope in _regressions(order, width):
            filters.append(np.convolve(filters[-1], slope))
        return cls(filters)

    @classmethod
    def htk(cls, order: int = 2, width: int = 2) -> Windows:
        """The same regression, applied to the previous order's output."""
        return cls([[1.0], *_regressions(order, width)], "cascade")

    @classmethod
    def hts(cls) -> Windows:
        """Central first and second differences."""
        return cls([[1.0], [-0.5, 0.0, 0.5], [1.0, -2.0, 1.0]])

    @classmethod
    def backward(cls, order: int) -> Windows:
        """x[t], x[t] - x[t-1], and so on up to the difference of that order."""
        _check_size(order, 1)
        filters = [np.ones(1)]
        for _ in range(order):
            filters.append(np.convolve(filters[-1], [-1.0, 1.0, 0.0]))
        return cls(filters)

    @classmethod
    def splice(cls, width: int) -> Windows:
        """The frames from `width` before to `width` after, side by side."""
        return cls(list(np.eye(2 * width + 1)))

    def __len__(self) -> int:
        return len(self.filters)

    @cached_property
    def reach(self) -> tuple[int, int]:
        """How many frames before and after t the outputs at t depend on, away from the edges."""
        lags = [np.flatnonzero(taps) - len(taps) // 2 for taps in self.filters]
        if self.edges not in ("clamp", "cascade"):
            return (max(map(len, self.filters)) // 2,) * 2
        combine = sum if self.edges == "cascade" else max
        return (
            int(combine(max(-lag[0], 0) for lag in lags)),
            int(combine(max(lag[-1], 0) for lag in lags)),
        )

    @property
    def span(self) -> int:
        """The number of statics that one augmented frame can depend on."""
        return sum(self.reach) + 1

    @cached_property
    def taps(self) -> np.ndarray:
        """Every distinct row of W, as (span, span, len(self), span). `rows_at` indexes it.

        ``taps[n - 1]`` is W for n frames. Longer sequences repeat the one row of ``taps[-1]`` that
        touches no edge.
        """
        table = np.zeros((self.span, self.span, len(self), self.span))
        for n in range(1, self.span + 1):
            previous = np.eye(n)
            for block, taps in enumerate(self.filters):
                half, centres = len(taps) // 2, np.arange(n)
                if self.edges == "hold" and n > 2 * half:
                    centres = centres.clip(half, n - 1 - half)
                sources = (centres[:, None] + np.arange(-half, half + 1)).clip(0, n - 1)
                table[n - 1, :n, block, :n] = rows = np.array(taps) @ previous[sources]
                if self.edges == "cascade":
                    previous = rows
                if half and self.edges in DROPPING:
                    margin = half if self.edges == "sptk" else self.reach[0]
                    table[n - 1, :n, block][np.minimum(centres, centres[::-1]) < margin] = 0
        return table

    def check_stored(self) -> None:
        peaks = [max(map(abs, taps)) for taps in self.filters]
        require(min(peaks) > 1e-12 and max(peaks) < 1e3, self, "filters", "taps near 1")

    def apply(self, statics: ArrayLike) -> np.ndarray:
        """(T, D) statics to (T, len(self) * D): statics, deltas, delta-deltas. Keeps float64."""
        frames = as_frames(statics, "statics")
        return self.apply_each(Ragged(frames, np.array([0, len(frames)]))).values

    def apply_each(self, statics: Ragged) -> Ragged:
        """`apply` for a batch of sequences that have been checked already."""
        values = statics.values
        out = np.empty((len(values), len(self), values.shape[1]), values.dtype)
        _apply(self.taps.astype(values.dtype), self.reach[0], values, statics.offsets, out)
        return statics.like(out.reshape(len(values), len(self) * values.shape[1]))

    def apply_transposed(self, frames: np.ndarray) -> np.ndarray:
        """W' applied to one sequence's (T, len(self) * D) float64 values, which gives (T, D)."""
        blocks = np.ascontiguousarray(frames).reshape(len(frames), len(self), -1)
        return _apply_transposed(self.taps, self.reach[0], blocks)

    def matrix(self, n_frames: int) -> np.ndarray:
        """W for one coefficient, dense: (n_frames * len(self), n_frames), frame by frame."""
        return self.apply(np.eye(n_frames)).reshape(-1, n_frames)


def _is_triple(window: Any) -> bool:
    if not (isinstance(window, list | tuple) and len(window) == 3):
        return False
    left, right, taps = window
    is_list = isinstance(taps, list | tuple) or getattr(taps, "ndim", 0) == 1
    return is_list and all(isinstance(each, Real) for each in (left, right, *taps))


@lru_cache(maxsize=16)
def _of_triples(triples: tuple[tuple[int, int, tuple[float, ...]], ...]) -> Windows:
    filters = []
    for left, right, taps in triples:
        if min(left, right) < 0 or len(taps) != left + right + 1:
            raise InputError(f"windows: ({left}, {right}, taps) needs left + right + 1 taps")
        filters.append(np.pad(taps, (max(right - left, 0), max(left - right, 0))))
    return Windows(filters, "nnmnkwii")


def _check_size(order: int, width: int) -> None:
    if order < 0 or width < 1 or 2 * max(order, 1) * width >= MAX_SPAN:
        raise InputError(
            f"deltas of order {order} and width {width}: the order must be at least 0, the width "
            f"at least 1, and together they may span {MAX_SPAN} frames"
        )


def _regressions(order: int, width: int) -> list[np.ndarray]:
    _check_size(order, width)
    lags = np.arange(-width, width + 1)
    return [lags / np.sum(lags**2)] * order


NAMED = {
    "kaldi": Windows.kaldi(),
    "htk": Windows.htk(),
    "hts": Windows.hts(),
    "narrow": Windows.kaldi(width=1),
    "third": Windows.kaldi(order=3),
    "backward": Windows.backward(2),
    "sptk": Windows(Windows.hts().filters, "sptk"),
    "nnmnkwii": Windows(Windows.hts().filters, "nnmnkwii"),
}


@inline
def first_column(t: int, n_frames: int, before: int, span: int) -> int:
    """The first of the min(span, n_frames) statics that augmented frame t depends on."""
    return max(0, min(t - before, n_frames - span))


@inline
def rows_at(taps: np.ndarray, before: int, t: int, n_frames: int) -> tuple[int, np.ndarray]:
    """W's rows for frame t: their first column, and their (windows, span) taps from there on."""
    first = first_column(t, n_frames, before, len(taps))
    return first, taps[min(n_frames, len(taps)) - 1, t - first]


@kernel
def _apply(
    taps: np.ndarray, before: int, statics: np.ndarray, offsets: np.ndarray, out: np.ndarray
) -> None:
    span, width = len(taps), statics.shape[1]
    flat = statics.reshape(-1)
    total = np.empty(128 * width, statics.dtype)
    for item in range(len(offsets) - 1):
        base, n_frames = offsets[item], offsets[item + 1] - offsets[item]
        t = 0
        while t < n_frames:
            first, rows = rows_at(taps, before, t, n_frames)
            # Frames between the edges share their taps, so a run of them is one long vector.
            run = max(1, min(128, n_frames - span + 1 - first)) if t - first == before else 1
            for block in range(len(rows)):
                total[: run * width] = 0
                for lag in range(min(span, n_frames)):
                    tap = rows[block, lag]
                    if tap != 0:
                        source = flat[(base + first + lag) * width :]
                        for i in range(run * width):
                            total[i] += tap * source[i]
                for step in range(run):
                    target, part = out[base + t + step, block], total[step * width :]
                    for i in range(width):
                        target[i] = part[i]
            t += run


@kernel
def _apply_transposed(taps: np.ndarray, before: int, blocks: np.ndarray) -> np.ndarray:
    n_frames, _, width = blocks.shape
    out = np.zeros((n_frames, width))
    for t in range(n_frames):
        first, rows = rows_at(taps, before, t, n_frames)
        for block in range(len(rows)):
            for lag in range(min(len(taps), n_frames)):
                for i in range(width):
                    out[first + lag, i] += rows[block, lag] * blocks[t, block, i]
    return out
