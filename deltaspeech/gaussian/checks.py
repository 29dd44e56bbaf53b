"""Checks on the parameters that users give to Gaussian models."""

from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from deltaspeech.errors import InputError
from deltaspeech.runtime.arrays import refuse_masked

ROUNDING = 1e-5  # how far from 1 a user's probabilities may sum


def as_count(value: object, name: str, least: int = 1) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name}: expected an integer of at least {least}, got {value!r}")
    return int(value)


def check_range(value: object, name: str, least: float, most: float = np.inf) -> None:
    if not isinstance(value, Real) or not least <= float(value) <= most:
        wanted = f"{least:g} to {most:g}" if most < 1e300 else f"a number of at least {least:g}"
        raise InputError(f"{name}: expected {wanted}, got {value!r}")


def check_choice(
    value: object, name: str, choices: tuple[str, ...], synonyms: tuple[str, ...] = ()
) -> None:
    if value not in choices + synonyms:
        raise InputError(f"{name}: expected {' or '.join(choices)}, got {value!r}")


def _as_finite(array: ArrayLike, name: str) -> np.ndarray:
    refuse_masked(array, name)
    try:
        values = np.asarray(array).astype(np.float64, casting="same_kind")
    except TypeError, ValueError:
        raise InputError(f"{name}: expected an array of real numbers") from None
    if not np.isfinite(values).all():
        raise InputError(f"{name}: every value must be finite")
    return values


def as_numbers(array: ArrayLike, name: str, shape: tuple[int | None, ...]) -> np.ndarray:
    """Return a finite float64 copy of that shape, in which None stands for any size."""
    values = _as_finite(array, name)
    if values.ndim != len(shape) or any(n not in (None, m) for n, m in zip(shape, values.shape)):
        wanted = str(shape).replace("None", "any")
        raise InputError(f"{name}: expected shape {wanted}, got {values.shape}")
    return values


def as_parameter(array: ArrayLike, name: str, shape: tuple[int, ...]) -> np.ndarray:
    """Do as `as_numbers` does, but let the array leave out axes of length 1."""
    values = _as_finite(array, name)
    if values.squeeze().shape != tuple(size for size in shape if size != 1):
        raise InputError(f"{name}: expected shape {shape}, got {values.shape}")
    return values.reshape(shape)


def as_probabilities(array: ArrayLike, name: str, shape: tuple[int, ...]) -> np.ndarray:
    """Return a parameter whose last axis holds probabilities that sum to 1."""
    values = as_parameter(array, name, shape)
    if (values < 0).any() or (abs(values.sum(-1) - 1) >= ROUNDING).any():
        raise InputError(f"{name}: each row must be probabilities that sum to 1")
    return values


def as_variances(values: np.ndarray, name: str) -> np.ndarray:
    """Return the values, which must all be positive."""
    if values.min() <= 0:
        raise InputError(f"{name}: every variance must be positive")
    return values


def check_positive_definite(matrices: np.ndarray, name: str) -> None:
    """Test (..., D, D) covariances as correlations, so that the columns' units do not matter."""
    if matrices.shape[-2] == matrices.shape[-1] > 0:
        variances = np.einsum("...ii->...i", matrices)
        if variances.min() > 0:
            spread = np.sqrt(variances)[..., None]
            scaled = matrices / spread.mT / spread
            if abs(scaled - scaled.mT).max() < 1e-5 and np.linalg.eigvalsh(scaled).min() > 1e-14:
                return
    raise InputError(f"{name}: expected a symmetric, positive definite matrix")


def as_covariance(array: ArrayLike, name: str) -> np.ndarray:
    """Return a positive definite (D, D) matrix, made exactly symmetric."""
    matrix = as_numbers(array, name, (None, None))
    check_positive_definite(matrix, name)
    return (matrix + matrix.T) / 2


def check_ends(ends: str) -> None:
    check_choice(ends, "ends", ("open", "periodic"))
