"""The forms in which estimators accept data: arrays, data frames, lists of them, and `lengths`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from deltaspeech.errors import InputError
from deltaspeech.runtime.arrays import as_frames, masked_as_nan, refuse_masked

type ColumnNames = tuple[str, ...]  # empty if the columns have no names


@dataclass(frozen=True)
class Sequences:
    """Validated (T, D) arrays, which may be views of the caller's data."""

    arrays: list[np.ndarray]
    column_names: ColumnNames
    is_table: bool  # X was one (N, D) table, not a collection of sequences
    has_targets: bool  # the second positional argument was scikit-learn's y

    @property
    def frame_count(self) -> int:
        return sum(map(len, self.arrays))

    def concatenate(self) -> np.ndarray:
        """Return all frames as one table, without a copy if there is only one sequence."""
        return self.arrays[0] if len(self.arrays) == 1 else np.concatenate(self.arrays)

    def format_results(self, results: list[np.ndarray]) -> Any:
        """Concatenate per-sequence results if X was one table; otherwise return the list."""
        return np.concatenate(results) if self.is_table else results


def read_table(
    table: Any,
    name: str,
    column_count: int | None = None,
    column_names: ColumnNames = (),
    allow_missing: bool = False,
) -> np.ndarray:
    """Validate an array or data frame, and return it as a (T, D) array.

    Parameters
    ----------
    table
        An array, nested lists, or a pandas or polars data frame.
    name
        The argument's name in error messages.
    column_count, column_names
        The expected columns. Names are compared only if `table` has them too.
    allow_missing
        Whether NaN, null and masked entries are accepted. They are returned as NaN.
    """
    if _is_data_frame(table):
        actual_names = get_column_names(table)
        if column_names and actual_names and actual_names != column_names:
            raise InputError(
                f"{name}: expected the columns {list(column_names)}, in that order; "
                f"got {list(actual_names)}"
            )
        table = _convert_data_frame(table, name)
    if not allow_missing:
        return as_frames(table, name, column_count)
    try:
        table = np.asarray(masked_as_nan(table))
        missing = np.isnan(table)
    except TypeError, ValueError:
        return as_frames(table, name, column_count)  # raises with the cause
    if not missing.any():
        return as_frames(table, name, column_count)
    return np.where(missing, np.nan, as_frames(np.where(missing, 0, table), name, column_count))


def read_sequences(
    X: Any,
    y: Any,
    lengths: ArrayLike | None,
    column_count: int | None = None,
    column_names: ColumnNames = (),
    allow_missing: bool = False,
) -> Sequences:
    """Split `X` into validated sequences.

    Parameters
    ----------
    X
        One (N, D) table, or an iterable of (T, D) tables.
    y
        The second positional argument: scikit-learn's targets, one for each item of `X`, or
        hmmlearn's `lengths`.
    lengths
        The frame count of each sequence.
    column_count, column_names, allow_missing
        As for `read_table`.
    """
    if not isinstance(X, Iterable | np.ndarray) and not hasattr(X, "__array__"):
        raise InputError(f"X: expected a table or a list of tables, got {type(X).__name__}")
    if not hasattr(X, "shape") and not isinstance(X, Sequence):
        X = list(X) if isinstance(X, Iterable) else np.asarray(X)
    is_table = is_single_table(X)
    arrays = []
    for index, table in enumerate([X] if is_table else X):
        name = "X" if is_table else f"sequence {index}"
        arrays.append(read_table(table, name, column_count, column_names, allow_missing))
        column_count = arrays[0].shape[1]
        column_names = column_names or get_column_names(table)
    if not arrays:
        raise InputError("X: there are no sequences")

    item_count = len(arrays[0]) if is_table else len(arrays)
    if y is not None and lengths is None and is_table and _is_lengths(y, item_count):
        lengths, y = y, None
    if y is not None and _count_entries(y) != item_count:
        raise InputError(
            f"y: expected one entry for each of the {item_count} items of X, "
            f"got {_count_entries(y)}"
        )
    if lengths is not None:
        arrays = _apply_lengths(arrays, lengths, is_table)
    return Sequences(arrays, column_names, is_table, y is not None)


def get_column_names(table: Any) -> ColumnNames:
    """Return a data frame's column names if all are strings, as scikit-learn does."""
    if _is_data_frame(table) and all(isinstance(name, str) for name in table.columns):
        return tuple(table.columns)
    return ()


def _is_data_frame(value: Any) -> bool:
    return hasattr(type(value), "columns") and hasattr(value, "to_numpy")


def _convert_data_frame(table: Any, name: str) -> np.ndarray:
    """Copy the numeric and boolean columns of a pandas or polars frame, with NaN for nulls."""
    is_polars = hasattr(type(table), "schema")
    for column, dtype in zip(table.columns, table.dtypes):
        is_real = (
            (dtype.is_numeric() or str(dtype) == "Boolean") if is_polars else dtype.kind in "fiub"
        )
        if not is_real:
            raise InputError(f"{name}: column {column!r} has dtype {dtype}; expected real numbers")
    values = table.to_numpy()
    if values.dtype == object:
        values = table.cast(float).to_numpy() if is_polars else table.astype(float).to_numpy()
    return np.array(values, order="C")


def is_single_table(X: Any) -> bool:
    """Whether the items of `X` are frames or scalars, rather than sequences."""
    if len(getattr(X, "shape", ())) == 2:
        return True
    if getattr(X, "shape", None) == ():
        raise InputError("X: expected a table or a list of tables, got a scalar")
    if isinstance(X, Iterator):
        return False
    for item in X:
        if hasattr(item, "shape"):
            return len(item.shape) < 2
        return not (isinstance(item, Sequence) and item and np.array(item[0], object).ndim)
    return False


def _count_entries(y: Any) -> int:
    try:
        return len(y)
    except TypeError:
        raise InputError(f"expected lengths or y as the second argument, got {y!r}") from None


def _is_lengths(y: Any, frame_count: int) -> bool:
    """Distinguish hmmlearn's lengths from targets, which have one entry for each frame."""
    if _count_entries(y) != frame_count:
        return True
    values = np.asarray(y)
    if frame_count > 1 and values.ndim == 1 and values.dtype.kind in "iu" and (values == 1).all():
        raise InputError(
            f"the second argument is {frame_count} ones, which could be y or lengths; "
            "pass lengths= by keyword, or omit y, which is not used"
        )
    return False


def _apply_lengths(
    arrays: list[np.ndarray], lengths: ArrayLike, is_table: bool
) -> list[np.ndarray]:
    """Split one table by `lengths`, or verify that separate sequences have those lengths."""
    refuse_masked(lengths, "lengths")
    counts = np.asarray(lengths)
    is_vector = counts.ndim == 1 and counts.dtype.kind in "iuf"
    if not is_vector or not ((counts >= 1) & (counts == counts.round())).all():
        raise InputError(f"lengths: expected a list of positive integers, got {counts}")
    if not is_table:
        if counts.tolist() != list(map(len, arrays)):
            raise InputError("lengths: X is already a list of sequences, and their lengths differ")
        return arrays
    if counts.sum() != len(arrays[0]):
        raise InputError(
            f"lengths: they sum to {counts.sum()}, but X has {len(arrays[0])} frames; "
            "for cross-validation, pass a list of sequences, so that each is kept whole"
        )
    return np.split(arrays[0], np.cumsum(counts[:-1], dtype=np.int64))
