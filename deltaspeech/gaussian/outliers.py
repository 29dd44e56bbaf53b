"""Outliers, such as a sentinel or a corrupt frame, which would set every variance floor."""

from collections.abc import Sequence

import numpy as np

from deltaspeech.runtime.progress import log

_LEAST_FRAMES = 20  # with fewer, no value counts as an outlier
_SAMPLE_FRAMES = 64
_FRAMES_PER_OUTLIER = 500  # values that are more common than this may be a state of their own
_OUTLIER_RANGES = 10.0
_LEAST_SHARE = 1e-6  # of the variance; a floor under that share would be lost in rounding


def typical_variance(variance: np.ndarray, blocks: Sequence[np.ndarray]) -> np.ndarray:
    """The (D,) `variance` of some (T, D) blocks, lowered where a few far values make most of it.

    The limit is half the squared range of the middle 90% of a sample: five times the variance of
    a normal column.
    """
    step = 1 + sum(map(len, blocks)) // _SAMPLE_FRAMES
    low, high = _inner_range(np.concatenate([block[::step] for block in blocks]), 20)
    return np.clip((high - low) ** 2 / 2, _LEAST_SHARE * variance, variance)


def warn_about_outliers(
    variance: np.ndarray, blocks: Sequence[np.ndarray], origin: np.ndarray | float = 0.0
) -> None:
    """Log a warning if isolated outliers dominate the variance of a column of training data.

    Parameters
    ----------
    variance
        The (D,) variances of the columns.
    blocks
        (T, D) arrays, which are not modified.
    origin
        The (D,) offset that was subtracted from `blocks`.
    """
    columns = np.flatnonzero(typical_variance(variance, blocks) < variance)
    if not len(columns):
        return
    frames = np.concatenate([block[:, columns] for block in blocks])
    frames = frames + np.broadcast_to(origin, variance.shape)[columns]
    outlier_mask = _find_outliers(frames)
    if outlier_mask.any():
        log.warning(
            f"training set: outliers {_describe_outliers(frames, outlier_mask, columns)}; "
            "they are fitted like all other values, so remove them if they are errors"
        )


def without_wild(frames: np.ndarray, name: str) -> np.ndarray:
    """Copy a feature file's (T, D) frames, with each outlier replaced by the preceding value."""
    outlier_mask = _find_outliers(frames)
    if not outlier_mask.any():
        return frames
    description = _describe_outliers(frames, outlier_mask, np.arange(frames.shape[1]))
    log.warning(f"{name}: ignoring wild values {description}")
    source = np.where(outlier_mask, outlier_mask.argmin(0), np.arange(len(frames))[:, None])
    return np.take_along_axis(frames, np.maximum.accumulate(source), 0)


def _find_outliers(frames: np.ndarray) -> np.ndarray:
    """Mark the (T, D) values that lie outside their column's range by ten times that range.

    The range excludes one value in 500 at each end, and at least one. NaN is never an outlier.
    """
    lower, upper = _inner_range(frames, _FRAMES_PER_OUTLIER)
    margin = _OUTLIER_RANGES * (upper - lower)
    return (frames < lower - margin) | (frames > upper + margin)


def _describe_outliers(frames: np.ndarray, outlier_mask: np.ndarray, columns: np.ndarray) -> str:
    row, index = np.argwhere(outlier_mask)[0]
    inliers = frames[~outlier_mask[:, index], index]
    return (
        f"({outlier_mask.sum():,}), such as {frames[row, index]:.6g} in column {columns[index]}, "
        f"which otherwise runs from {np.nanmin(inliers):.3g} to {np.nanmax(inliers):.3g}"
    )


def _inner_range(frames: np.ndarray, one_in: int) -> tuple[np.ndarray, np.ndarray]:
    """Each column's ends without its most extreme values: infinite, if that leaves no range."""
    ordered, count = np.sort(frames, axis=0), len(frames) - np.isnan(frames).sum(0)
    cut, columns = np.maximum(count // one_in, count >= _LEAST_FRAMES), np.arange(len(count))
    low, high = ordered[[cut, count - 1 - cut], columns].astype(np.float64)
    known = (cut > 0) & (low < high)
    return np.where(known, low, -np.inf), np.where(known, high, np.inf)
