"""The trajectory density p(c | s) = N(Wc; m, P^-1) / Z(s), its gradient and its moments."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from deltaspeech.errors import InputError
from deltaspeech.gaussian import banded
from deltaspeech.gaussian.banded import Rows, applied, get, locate, rows_of, span_of
from deltaspeech.gaussian.windows import Windows
from deltaspeech.runtime import lanes
from deltaspeech.runtime.jit import inline, kernel
from deltaspeech.runtime.lanes import filled, from_lanes, if_positive, load, load_some, store
from deltaspeech.runtime.ragged import Ragged

LOG_2PI = float(np.log(2 * np.pi))
LARGEST = 1e150  # of a mean or a precision, so that their products stay finite
_MILD = 1e6  # a bound on the condition number of R; trained models of speech reach about 1e5
_RING = 32  # the rows that a score works through before it moves the open ones back to the start
_AHEAD = 8  # frames by which experts are fetched before they are used


class TrajectoryScore(NamedTuple):
    """log N(Wc; m, P^-1), log Z(s), and their difference, the log density of the statics."""

    independent: float
    log_z: float
    normalized: float


class Gradient(NamedTuple):
    """Derivatives of a weighted sum of log densities: observed minus expected statistics."""

    scores: np.ndarray  # (paths,) the log densities
    precisions: np.ndarray  # (experts, windows * D)
    scaled_means: np.ndarray


class Table(NamedTuple):
    """Experts as kernels read them: two (experts, windows * D) arrays of one dtype."""

    spreads: np.ndarray  # P or the variances, of which one row may serve all experts
    centres: np.ndarray  # Pm or the means
    is_natural: bool  # whether they are P and Pm


class ExpertTable:
    """A table of diagonal Gaussians over augmented frames. A path picks one per frame.

    Methods take statics (one sequence per utterance), paths (row numbers, one per frame) and the
    utterance of each path. An expert with P = 0 has no say. Arithmetic is in float64, but for the
    gradient at float32 statics of a table that `is_well_conditioned`.
    """

    windows: Windows

    def table(self, dtype: Any) -> Table:
        raise NotImplementedError

    @property
    def size(self) -> int:
        """The number of statics, D."""
        raise NotImplementedError

    @property
    def is_well_conditioned(self) -> bool:
        return False

    def log_densities(self, statics: Ragged, paths: Ragged, utterance: np.ndarray) -> np.ndarray:
        """log p(c | s) for each path."""
        return self._both_scores(*_flattened(statics, paths, utterance))[1]

    def score(self, statics: np.ndarray, path: np.ndarray) -> TrajectoryScore:
        """The three scores of one sequence."""
        ends = np.array([0, len(path)])
        (independent,), (normalized,) = self._both_scores(statics, ends[:1], path, ends).tolist()
        return TrajectoryScore(independent, independent - normalized, normalized)

    def gradient(
        self, statics: Ragged, paths: Ragged, utterance: np.ndarray, weights: np.ndarray
    ) -> Gradient:
        """The gradient of the sum over paths of weight * log p(c | s), by P and Pm."""
        return self._differentiate(statics, paths, utterance, weights, None)

    def gradient_with_taps(
        self, statics: Ragged, paths: Ragged, utterance: np.ndarray
    ) -> tuple[Gradient, np.ndarray]:
        """`gradient` for equal weights, and the gradient with respect to `windows.taps`."""
        by_taps = np.zeros(self.windows.taps.shape)
        flat = by_taps.reshape(-1, self.windows.span)
        return self._differentiate(statics, paths, utterance, np.ones(len(paths)), flat), by_taps

    def moments(
        self, path: np.ndarray, noise: np.ndarray | None = None, lags: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The (T, D) mean trajectory, and the (T, span, D) covariances of c[t] with c[t + j].

        With (T, D) standard normal `noise`, an exact sample takes the mean's place. With `lags`,
        only that many of the covariances are returned.
        """
        mean, covariances, is_usual = self._moments(path, noise, lags or self.windows.span)
        if not is_usual:
            self._check_unusual(covariances[:, 0])
        return mean, covariances

    def _check_unusual(self, variances: np.ndarray | None = None) -> None:
        """Called if a variance was not positive and finite, or a value was near `LARGEST`.

        It is given the (T, D) diagonal of R^-1 if that is at hand.
        """

    def _moments(
        self, path: np.ndarray, noise: np.ndarray | None, lags: int
    ) -> tuple[np.ndarray, np.ndarray, bool]:
        size = self.size
        mean, covariances = np.empty((len(path), size)), np.empty((len(path), lags, size))
        span = self.windows.span  # numpy asks for huge pages, which makes a long system cheaper.
        system = lanes.empty(((len(path) + span) * (span + 2), lanes.width(mean.dtype)), mean.dtype)
        is_usual = _moments(
            rows_of(self.windows, np.float64), self.table(np.float64),
            mean[:0] if noise is None else np.ascontiguousarray(noise, np.float64),
            np.ascontiguousarray(path, np.int32), system, mean, covariances,
        )  # fmt: skip
        return mean, covariances, is_usual

    def _both_scores(
        self, statics: np.ndarray, starts: np.ndarray, paths: np.ndarray, offsets: np.ndarray
    ) -> np.ndarray:
        """(2, paths): log N(Wc; m, P^-1) and log p(c | s)."""
        scores, is_usual = _scores(
            rows_of(self.windows, np.float64), self.table(np.float64),
            np.ascontiguousarray(statics, np.float64), starts,
            np.ascontiguousarray(paths, np.int32), offsets,
        )  # fmt: skip
        if not is_usual:
            self._check_unusual()
        return scores

    def _differentiate(
        self, statics: Ragged, paths: Ragged, utterance: np.ndarray, weights: np.ndarray,
        by_taps: np.ndarray | None,
    ) -> Gradient:  # fmt: skip
        if not self.is_well_conditioned:
            statics = statics.like(statics.values.astype(np.float64, copy=False))
        dtype, size = statics.values.dtype, self.size
        table, width = self.table(dtype), lanes.width(dtype)
        shape = -(-size // width), len(table.centres), 2, len(self.windows), width
        sums = lanes.zeros(shape, dtype)
        scores = _gradient(
            rows_of(self.windows, dtype), table, *_flattened(statics, paths, utterance),
            np.asarray(weights, dtype), sums, by_taps,
        )  # fmt: skip
        slopes = from_lanes(sums, size).swapaxes(0, 1).astype(np.float64, order="C")
        return Gradient(scores, *slopes.reshape(2, *table.centres.shape))


def _flattened(
    statics: Ragged, paths: Ragged, utterance: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    experts = np.ascontiguousarray(paths.values, np.int32)
    return np.ascontiguousarray(statics.values), statics.offsets[utterance], experts, paths.offsets


@dataclass(frozen=True)
class Experts(ExpertTable):
    """The table of a model: an expert for each mixture component."""

    windows: Windows
    precisions: np.ndarray  # (experts, windows * D)
    scaled_means: np.ndarray

    def table(self, dtype: Any) -> Table:
        if (dtype := np.dtype(dtype)) not in self._made:
            arrays = self.precisions, self.scaled_means
            precisions, scaled_means = (np.array(each, dtype, order="C") for each in arrays)
            self._made[dtype] = Table(precisions, scaled_means, is_natural=True)
        return self._made[dtype]

    @property
    def size(self) -> int:
        return self.precisions.shape[1] // len(self.windows)

    @cached_property
    def is_well_conditioned(self) -> bool:
        """Whether no expert's deltas so outweigh its statics that float32 would lose those."""
        windows = self.windows
        gains = abs(windows.taps[-1, windows.reach[0]]).sum(1) ** 2
        each = self.precisions.reshape(len(self.precisions), len(windows), -1)
        is_mild = (np.einsum("k,gkd->gd", gains, each) < _MILD * each[:, 0]).all()
        return windows.filters[0] == (1.0,) and bool(is_mild)

    @cached_property
    def _made(self) -> dict[np.dtype, Table]:
        return {}


def check_determines_statics(windows: Windows) -> None:
    """Refuse windows under which some change to the statics would go unnoticed by every expert."""
    if windows.filters[0] == (1.0,):
        return
    n_frames = 2 * windows.span
    if np.linalg.matrix_rank(windows.matrix(n_frames)) < n_frames:
        raise InputError("the windows do not determine the statics: include the filter [1]")


@inline
def expert_at(
    table: Table, expert: int | np.integer, column: int, count: int
) -> tuple[Any, Any, Any]:
    """P, 1 / P and Pm in `count` columns of an expert's row. Further lanes get N(0, 1)."""
    at = expert * table.centres.shape[1] + column
    spread = load_some(table.spreads, at if len(table.spreads) > 1 else column, count, 1.0)
    centre, inverse = load_some(table.centres, at, count, 0.0), 1.0 / spread
    if table.is_natural:
        return spread, inverse, centre
    return inverse, spread, if_positive(inverse, inverse * centre, 0.0)


@inline
def _fetch(array: np.ndarray, position: int) -> None:
    """Start to bring a vector into the cache. It may lie across two lines."""
    lanes.prefetch(array, position)
    lanes.prefetch(array, position + 64 // array.itemsize - 1)


@inline
def _factor(
    rows: Rows, table: Table, statics: np.ndarray, start: int, path: np.ndarray, low: int,
    system: np.ndarray,
) -> tuple[float, float, bool]:  # fmt: skip
    """Build and eliminate one path's system, for the block of coefficients from `low`.

    Returns their log N(Wc; m, P^-1) and log p(c | s), and whether the experts were all usual. The
    statics begin at row `start`; none stand for zeros. A system too short for the path is reused.
    """
    n_frames, span, size = len(path), span_of(rows), table.centres.shape[1] // rows.n_windows
    count, room = min(size - low, system.shape[1]), len(system) // (span + 2) - span
    # Each sum of logarithms is kept as a product near 1 and the rest of the sum.
    pivots = precisions = filled(system, 1.0)
    normalized = independent = largest = filled(system, 0.0)
    t, origin = 0 * n_frames, 0 * n_frames  # not literals, for which callees would compile again
    for i in range(1 - span, n_frames):
        if i - origin == room:
            for n in range(span * (span + 2)):
                store(system, (n,), load(system, (room * (span + 2) + n,)))
            origin = i
        newest = i + span - 1
        n_read = count if len(statics) and newest < n_frames else 0
        own = load_some(statics, (start + newest) * size + low, n_read, 0.0)
        banded.start_row(system, rows, newest - origin, own)
        while t < n_frames:
            first, row = locate(rows, t, n_frames)
            if first > i:
                break
            expert, later = np.int64(path[t]), path[min(t + _AHEAD, n_frames - 1)]
            for k in range(rows.n_windows):
                column = k * size + low
                _fetch(table.spreads, later * table.centres.shape[1] + column)
                _fetch(table.centres, later * table.centres.shape[1] + column)
                precision, variance, pull = expert_at(table, expert, column, count)
                largest += if_positive(precision, precision + pull * pull * (1 + variance), np.inf)
                if len(statics):
                    pull -= precision * applied(system, rows, row + k, i - origin, span + 1)
                banded.add_expert(system, rows, row + k, i - origin, precision, pull)
                if banded.has_say(rows, row + k):
                    precisions, rest = lanes.split(
                        precisions * if_positive(precision, precision, 1)
                    )
                    independent += rest - if_positive(
                        precision, pull * variance * pull + LOG_2PI, 0
                    )
            t += 1
        if i >= 0:
            pivot, cost = banded.eliminate(system, rows, i - origin, span)
            pivots, rest = lanes.split(pivots * pivot)
            normalized += rest - cost - LOG_2PI
    return (
        lanes.total(lanes.head(independent + lanes.log(precisions), count)) / 2,
        lanes.total(lanes.head(normalized + lanes.log(pivots), count)) / 2,
        lanes.total(largest) < LARGEST,
    )


@kernel
def _scores(
    rows: Rows, table: Table, statics: np.ndarray, starts: np.ndarray, paths: np.ndarray,
    offsets: np.ndarray,
) -> tuple[np.ndarray, bool]:  # fmt: skip
    scores, is_usual = np.zeros((2, len(starts))), True
    system = banded.new_system(rows, _RING)
    for p in range(len(starts)):
        path = paths[offsets[p] : offsets[p + 1]]
        for low in range(0, statics.shape[1], system.shape[1]):
            independent, normalized, usual = _factor(
                rows, table, statics, starts[p], path, low, system
            )
            scores[0, p] += independent
            scores[1, p] += normalized
            is_usual &= usual
    return scores, is_usual


@kernel
def _gradient(
    rows: Rows, table: Table, statics: np.ndarray, starts: np.ndarray, paths: np.ndarray,
    offsets: np.ndarray, weights: np.ndarray, sums: np.ndarray, by_taps: np.ndarray | None,
) -> np.ndarray:  # fmt: skip
    """Add the slopes by P and Pm to `sums`, which is (blocks, experts, 2, windows, lanes)."""
    scores, span, size, longest = np.zeros(len(starts)), span_of(rows), statics.shape[1], 0
    for p in range(len(starts)):
        longest = max(longest, offsets[p + 1] - offsets[p])
    system = banded.new_system(rows, longest)
    for p in range(len(starts)):
        path = paths[offsets[p] : offsets[p + 1]]
        for b in range(len(sums)):
            low, t = b * system.shape[1], len(path) - 1
            scores[p] += _factor(rows, table, statics, starts[p], path, low, system)[1]
            for i in range(len(path) - 1, -1, -1):
                banded.invert(system, rows, i)
                while t >= 0:
                    first, row = locate(rows, t, len(path))
                    if first < i:
                        break
                    g, soon = np.int64(path[t]), b * sums.shape[1] + path[max(t - 2, 0)]
                    for n in range(2 * rows.n_windows):
                        lanes.prefetch(sums, (soon * 2 * rows.n_windows + n) * sums.shape[4])
                    for k in range(rows.n_windows):
                        # The model expects o + shift, with this variance, where the data has o.
                        observed, shift, variance = banded.project(system, rows, row + k, i)
                        excess = (variance + shift * (shift + 2.0 * observed)) * 0.5
                        store(sums, (b, g, 0, k), load(sums, (b, g, 0, k)) + excess * weights[p])
                        store(sums, (b, g, 1, k), load(sums, (b, g, 1, k)) - shift * weights[p])
                        if by_taps is not None:
                            precision, _, pull = expert_at(table, g, k * size + low, size - low)
                            pull -= precision * observed
                            for j in range(min(span, len(path))):
                                drift = get(system, span, i + j, span)
                                mean = get(system, span, i + j, span + 1) + drift
                                spread = banded.covariance(system, rows, row + k, i, j)
                                slope = precision * (spread + shift * mean) - pull * drift
                                by_taps[row + k, j] += lanes.total(lanes.head(slope, size - low))
                    t -= 1
    return scores


@kernel
def _moments(
    rows: Rows, table: Table, noise: np.ndarray, path: np.ndarray, system: np.ndarray,
    mean: np.ndarray, covariances: np.ndarray,
) -> bool:  # fmt: skip
    (n_frames, size), span, is_usual = mean.shape, span_of(rows), True
    lags = covariances.shape[1]
    for low in range(0, size, system.shape[1]):
        is_usual &= _factor(rows, table, mean[:0], 0 * low, path, low, system)[2]
        for i in range(n_frames - 1, -1, -1):
            _fetch(mean, (i - _AHEAD) * size + low)
            _fetch(covariances, (i - _AHEAD) * lags * size + low)
            if len(noise):
                banded.perturb(system, span, i, load_some(noise, i * size + low, size - low, 0.0))
            banded.invert(system, rows, i)
            lanes.store_some(mean, i * size + low, size - low, get(system, span, i, span))
            for j in range(lags):
                at = (i * lags + j) * size + low
                lanes.store_some(covariances, at, size - low, get(system, span, i, j))
    return is_usual
