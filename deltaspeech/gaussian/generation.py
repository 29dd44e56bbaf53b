"""Parameter generation (MLPG) and trajectory scores, from a mean and a variance for each frame."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from deltaspeech.errors import InputError
from deltaspeech.gaussian.trajectory import (
    LARGEST,
    ExpertTable,
    Table,
    TrajectoryScore,
    check_determines_statics,
)
from deltaspeech.gaussian.windows import Windows
from deltaspeech.runtime.arrays import as_frames, as_table

_OBJECTS = np.dtype("O")
_WORST_CONDITION = 1e13  # a variance times the largest precision; beyond it, rounding decides


class FrameExperts(ExpertTable):
    """One sequence's experts, one to a frame, from a user's (T, windows * D) arrays.

    The variances may be one row for all frames. An infinite variance switches its expert off, and
    its mean is then not read.
    """

    def __init__(self, means: ArrayLike, variances: ArrayLike, windows: Windows) -> None:
        self.windows, self.means = windows, as_table(means, "means")
        self.variances = as_table(variances, "variances", one_row=True)
        (n_frames, columns), given = self.means.shape, self.variances.shape
        if columns % len(windows) or given not in ((n_frames, columns), (1, columns)):
            raise InputError(
                f"means must be (frames, {len(windows)} * coefficients), and variances the same "
                f"or one row of it; got {self.means.shape} and {np.shape(variances)}"
            )
        check_determines_statics(windows)
        self.path = np.arange(n_frames, dtype=np.int32)

    @property
    def size(self) -> int:
        return self.means.shape[1] // len(self.windows)

    def table(self, dtype: Any) -> Table:
        return Table(np.asarray(self.variances, dtype), np.asarray(self.means, dtype), False)

    def score_of(self, statics: ArrayLike) -> TrajectoryScore:
        """The scores of a user's statics. They are searched for a fault only if one shows."""
        frames = as_table(statics, "statics")
        if frames.shape != (len(self.path), self.size):
            as_frames(frames, "statics", self.size)
            raise InputError(f"{len(frames)} frames of statics, but {len(self.path)} of means")
        score = self.score(frames, self.path)
        if not math.isfinite(score.normalized):
            as_frames(frames, "statics")
        return score

    def trajectory(self) -> tuple[np.ndarray, np.ndarray]:
        """The (T, D) mean R^-1 W'Pm, and the diagonal of its covariance R^-1."""
        mean, covariances = self.moments(self.path, lags=1)
        return mean, covariances[:, 0]

    def _check_unusual(self, variances: np.ndarray | None = None) -> None:
        self._check_values()
        if variances is None:
            variances = self._moments(self.path, None, 1)[1][:, 0]
        self._check_determined(variances)

    def _check_values(self) -> None:
        variances = np.broadcast_to(self.variances, self.means.shape).astype(np.float64)
        if len(bad := np.argwhere(~(variances >= 1 / LARGEST))):
            frame, column = bad[0]
            raise InputError(
                f"variances: not positive at frame {frame}, column {column} "
                f"({variances[frame, column]:g})"
            )
        sound = abs(self.means.astype(np.float64)) <= LARGEST
        for frame, column in np.argwhere(~sound & (variances < np.inf)):
            raise InputError(
                f"means: {self.means[frame, column]} at frame {frame}, column {column}"
            )

    def _check_determined(self, spread: np.ndarray) -> None:
        """Refuse a sequence in which the experts that remain leave some static free."""
        least = self.variances.reshape(-1, self.size).min(0).astype(np.float64)
        if (spread > 0).all() and (spread < _WORST_CONDITION * least).all():
            return
        # With very weak experts in place of the missing ones, the free statics vary most.
        weak = np.tile(np.where(least < np.inf, 1e10 * least, 1e10), len(self.windows))
        variances = np.where(self.variances < np.inf, self.variances, weak)
        spread = FrameExperts(np.zeros(self.means.shape), variances, self.windows).trajectory()[1]
        frame, column = divmod(int((spread / weak[: self.size]).argmax()), self.size)
        raise InputError(
            f"variances: so many are infinite that nothing determines coefficient {column} at "
            f"frame {frame}; give its static a large finite variance, or cut such frames out"
        )


def generate(
    means: Any, variances: Any, windows: Any = None, *, global_variance: ArrayLike | bool = False
) -> Any:
    """The mean trajectory c = R^-1 W'Pm, with R = W'PW, and its variances, each (T, D).

    Parameters
    ----------
    means
        (T, windows * D), or a list of such sequences, for which a list of results is returned.
    variances
        Like the means, or (windows * D,) for all frames. `np.inf` switches an expert off.
    windows
        Anything that `Windows.of` takes: by default Kaldi's.
    global_variance
        Stretch each coefficient about its average until its variance over time is this (D,) array.
        True stands for what a sample of the model would have on average.
    """

    def generated(experts: FrameExperts) -> tuple[np.ndarray, np.ndarray]:
        mean, spread = experts.trajectory()
        if global_variance is False or global_variance is None:
            return mean, spread
        return compensated(mean, spread, global_variance), spread

    if _is_batch(means):
        return _map(generated, means, variances, windows)
    return generated(FrameExperts(means, variances, Windows.of(windows)))


def trajectory_score(statics: Any, means: Any, variances: Any, windows: Any = None) -> Any:
    """Score (T, D) statics against a path's means and variances, given as for `generate`.

    The result is a `TrajectoryScore`, or a list of them for lists of sequences.
    """
    is_batch = _is_batch(means)
    if is_batch != _is_batch(statics) or (is_batch and len(statics) != len(means)):
        raise InputError("statics and means must be one sequence each, or lists of equal length")
    if is_batch:
        return _map(FrameExperts.score_of, means, variances, windows, statics)
    return FrameExperts(means, variances, Windows.of(windows)).score_of(statics)


def compensated(mean: np.ndarray, variances: np.ndarray, target: ArrayLike | bool) -> np.ndarray:
    """A trajectory stretched to a global variance. A constant coefficient stays as it is."""
    centre, spread = mean.mean(0), mean.var(0)
    if target is True:
        wanted = spread + variances.mean(0)
    else:
        wanted = as_table(target, "global_variance", one_row=True)
        if wanted.shape != (1, len(centre)) or not (np.isfinite(wanted) & (wanted >= 0)).all():
            raise InputError(f"global_variance: expected True, or {len(centre)} finite variances")
    moves = spread > 1e-20 * (centre**2 + variances.mean(0))
    return centre + (mean - centre) * np.sqrt(
        np.where(moves, wanted, 1) / np.where(moves, spread, 1)
    )


def _is_batch(sequences: Any) -> bool:
    """Whether these are several (T, columns) arrays, and not the rows of one."""
    if isinstance(sequences, list | tuple):
        return not sequences or _depth(sequences) == 3
    return getattr(sequences, "ndim", 0) == 3 or getattr(sequences, "dtype", None) == _OBJECTS


def _depth(values: Any) -> int:
    if isinstance(values, list | tuple) and values:
        return 1 + _depth(values[0])
    return getattr(values, "ndim", 0)


def _map(
    function: Callable[..., Any], means: Any, variances: Any, windows: Any, *more: Iterable[Any]
) -> list[Any]:
    """The function of each sequence's experts. One row of variances may serve them all."""
    windows = Windows.of(windows)
    if _depth(variances) < 2 and not _is_batch(variances):
        variances = [variances] * len(means)
    if len(variances) != len(means):
        raise InputError(f"{len(means)} sequences of means, but {len(variances)} of variances")
    return map_sequences(function, windows, zip(means, variances, *more))


def map_sequences(
    function: Callable[..., Any], windows: Windows, rows: Iterable[tuple[Any, ...]]
) -> list[Any]:
    """``function(experts, *rest)`` for each (means, variances, *rest). An error names its row."""
    results = []
    for number, (means, variances, *rest) in enumerate(rows):
        try:
            results.append(function(FrameExperts(means, variances, windows), *rest))
        except InputError as error:
            raise InputError(f"sequence {number}: {error}") from None
    return results
