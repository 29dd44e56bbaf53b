"""Checks on the parts of a model file. Kernels trust their arrays, so nothing unchecked may pass.

Each takes an object and the name of its field. In a shape, None stands for any size but 0.
"""

import dataclasses
from collections.abc import Sequence
from types import UnionType
from typing import Any, get_args, get_origin

import numpy as np

from deltaspeech.errors import InputError

# Models describe normalised frames, so that these limits are far beyond any trained value.
LARGEST, LEAST_VARIANCE = 1e6, 1e-15

Shape = tuple[int | None, ...]


def require(holds: Any, owner: Any, field: str, expected: str) -> None:
    if not holds:
        raise InputError(f"{type(owner).__name__}.{field}: expected {expected}")


def check_types(owner: Any) -> None:
    """Check the fields of our dataclasses and named tuples, at any depth, against their types."""
    if dataclasses.is_dataclass(owner) or hasattr(owner, "_fields"):
        for kind in type(owner).__mro__:
            if kind.__module__.startswith("deltaspeech."):
                for field, annotation in kind.__annotations__.items():
                    value = getattr(owner, field)
                    wanted = getattr(annotation, "__name__", annotation)
                    require(_is_a(value, annotation), owner, field, f"a valid {wanted}")
                    check_types(value)
    elif isinstance(owner, tuple):
        for item in owner:
            if not isinstance(item, str | float):
                check_types(item)


def _is_a(value: Any, annotation: Any) -> bool:
    if annotation is str:  # Half a surrogate pair could not be printed.
        return isinstance(value, str) and value.encode(errors="replace").decode() == value
    if annotation is float or annotation is int:
        return type(value) in (annotation, int)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is UnionType:
        return any(_is_a(value, each) for each in arguments)
    if origin is Sequence or (origin is tuple and arguments[-1] is ...):
        return isinstance(value, tuple) and all(_is_a(item, arguments[0]) for item in value)
    kind = origin or annotation
    return kind is Any or not isinstance(kind, type) or isinstance(value, kind)


def check_number(owner: Any, field: str, low: float, high: float) -> None:
    require(low <= getattr(owner, field) <= high, owner, field, f"{low:g} to {high:g}")


def check_array(
    owner: Any, field: str, shape: Shape, low: float = -LARGEST, high: float = LARGEST,
    dtype: type = np.float64,
) -> tuple[int, ...]:  # fmt: skip
    """Check an array's type, shape and range of values, and return its shape."""
    array = getattr(owner, field)
    fits = array.ndim == len(shape) and all(
        size > 0 if wanted is None else size == wanted for wanted, size in zip(shape, array.shape)
    )
    if not fits or array.dtype != dtype:
        wanted = f"{dtype.__name__} of shape {shape}".replace("None", "any")
        require(False, owner, field, f"{wanted}, got {array.dtype} of shape {array.shape}")
    within = not array.size or (low <= array.min() and array.max() <= high)
    require(within, owner, field, f"values from {low:g} to {high:g}")
    return array.shape


def check_indices(owner: Any, field: str, count: int | None, stop: int, start: int = 0) -> int:
    """Check that an array holds `count` integers in range(start, stop), and return its length."""
    return check_array(owner, field, (count,), start, stop - 1, np.int64)[0]


def check_offsets(owner: Any, field: str, runs: int, least: int = 1) -> int:
    """Check the offsets of consecutive runs, each of at least `least`, and return their total."""
    check_indices(owner, field, runs + 1, 2**31)
    offsets = getattr(owner, field)
    rises = runs > 0 and offsets[0] == 0 and np.diff(offsets).min() >= least
    require(rises, owner, field, f"offsets that rise from 0 in steps of at least {least}")
    return int(offsets[-1])


def check_weights(owner: Any, field: str, first: np.ndarray) -> None:
    """Check mixture weights, of which state s has first[s]:first[s + 1]."""
    check_array(owner, field, (int(first[-1]),), 0, 1.001)
    totals = np.add.reduceat(getattr(owner, field), first[:-1])
    require(abs(totals - 1).max() < 1e-3, owner, field, "each state's to sum to 1")


def check_variances(owner: Any, field: str, shape: Shape) -> None:
    """Check an array of variances, or of their inverses."""
    check_array(owner, field, shape, LEAST_VARIANCE, 1 / LEAST_VARIANCE)


def check_covariances(owner: Any, field: str, shape: Shape) -> None:
    """Check a stack of matrices for being symmetric and positive definite."""
    check_array(owner, field, shape, -(LARGEST**2), LARGEST**2)
    matrices = getattr(owner, field)
    symmetric = abs(matrices - matrices.mT).max() <= 1e-6 * abs(matrices).max()
    require(symmetric, owner, field, "symmetric matrices")
    try:
        np.linalg.cholesky(matrices - LEAST_VARIANCE * np.eye(matrices.shape[-1]))
    except np.linalg.LinAlgError:
        require(False, owner, field, "positive definite matrices")
