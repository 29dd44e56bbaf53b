"""Checks on the arrays that users pass in."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from deltaspeech.errors import InputError


def is_masked(array: Any) -> bool:
    """Whether any entry is masked, in a masked array or in lists of them at any depth."""
    if isinstance(array, np.ndarray) and array.dtype != object:
        return type(array) is not np.ndarray and bool(np.ma.is_masked(array))
    if isinstance(array, np.ndarray):
        return np.ma.is_masked(array) or any(map(is_masked, array.flat))
    if not isinstance(array, Sequence) or isinstance(array, str | bytes | memoryview):
        return False
    return not {float, int}.issuperset(map(type, array)) and any(map(is_masked, array))


def refuse_masked(array: Any, name: str) -> None:
    """numpy's conversions drop a mask, which would put the values under it to use."""
    if is_masked(array):
        raise InputError(f"{name}: has masked values, which cannot be used; fill or remove them")


def masked_as_nan(array: Any) -> Any:
    """The same array or lists, with NaN for each masked entry."""
    if not is_masked(array):
        return array
    if isinstance(array, np.ma.MaskedArray):
        return np.where(array.mask, np.nan, array.data)
    return [masked_as_nan(item) for item in array]


def as_table(array: ArrayLike, name: str, one_row: bool = False) -> np.ndarray:
    """A contiguous (T, D) array with T >= 1: float32 if it was, otherwise float64.

    With `one_row`, a (D,) array is taken as (1, D).
    """
    refuse_masked(array, name)
    try:
        frames = np.asarray(array)
    except ValueError:
        raise InputError(f"{name}: the rows differ in length") from None
    if frames.dtype.kind not in "fiub":
        raise InputError(f"{name}: expected real numbers, got {frames.dtype}")
    if frames.ndim not in (2, 2 - one_row) or 0 in frames.shape:
        raise InputError(f"{name}: expected shape (frames, coefficients), got {frames.shape}")
    dtype = np.float32 if frames.dtype == np.float32 else np.float64
    return np.ascontiguousarray(frames.reshape(-1, frames.shape[-1]), dtype)


def as_frames(array: ArrayLike, name: str, columns: int | None = None) -> np.ndarray:
    """`as_table` for frames, which must be finite, and have `columns` if that is given."""
    frames = as_table(array, name)
    if columns is not None and frames.shape[1] != columns:
        hint = ""
        if len(frames) == columns:
            hint = "; it looks transposed (time comes first)"
        elif frames.shape[1] % columns == 0:
            hint = "; if it already has deltas, pass only the statics"
        raise InputError(f"{name}: expected {columns} columns, got shape {frames.shape}{hint}")
    if not np.isfinite(frames).all():
        frame, column = np.argwhere(~np.isfinite(frames))[0]
        raise InputError(f"{name}: {frames[frame, column]} at frame {frame}, column {column}")
    return frames


def as_sequences(sequences: Iterable[ArrayLike], columns: int | None = None) -> list[np.ndarray]:
    """A training set: one or more (T, D) arrays of the same D."""
    if isinstance(sequences, np.ndarray) and sequences.ndim < 3 and sequences.dtype != object:
        raise InputError("expected a list of (frames, coefficients) arrays; for one, pass [x]")
    checked = []
    for index, sequence in enumerate(sequences):
        checked.append(as_frames(sequence, f"sequence {index}", columns))
        columns = checked[0].shape[1]
    if not checked:
        raise InputError("there are no sequences to train on")
    return checked
