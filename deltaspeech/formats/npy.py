"""NumPy's npy and npz. Nothing is ever unpickled."""

import os
import re
import tokenize
import zipfile
from collections.abc import Iterable
from functools import lru_cache
from typing import IO

import numpy as np

from deltaspeech.errors import InputError
from deltaspeech.formats.stored import check_shape, read_values, write_rows
from deltaspeech.runtime.files import PathLike
from deltaspeech.runtime.inputs import file_version


def read_npy(file: IO[bytes]) -> np.ndarray:
    """Read a two-dimensional array of real numbers: float64 if it was, otherwise float32."""
    try:
        first = np.lib.format.read_magic(file) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
        shape, by_column, dtype = read(file)
    except ValueError, TypeError, SyntaxError, LookupError, RecursionError, tokenize.TokenError:
        raise InputError("not a NumPy array, or its header is damaged") from None
    if dtype.kind not in "fiu" or len(shape) != 2:
        raise InputError(f"expected real numbers as (frames, coefficients), got {dtype} {shape}")
    check_shape(*shape)
    values = read_values(file, dtype, shape[0] * shape[1])
    values = values.reshape(shape, order="F" if by_column else "C")
    return np.ascontiguousarray(values, np.float64 if dtype.itemsize > 4 else np.float32)


def write_npy(file: IO[bytes], blocks: Iterable[np.ndarray]) -> None:
    write_rows(file, blocks, "<f4", _header)


def has_own_header(path: PathLike) -> bool:
    """Return whether `write_npy` wrote the file.

    NumPy spells the same header with a final comma.
    """
    with open(path, "rb") as file:
        start = file.read(len(_header(0, 0)))
    shape = re.search(rb"\((\d+), (\d+)\)", start)
    return shape is not None and start == _header(int(shape[1]), int(shape[2]))


def _header(rows: int, columns: int) -> bytes:
    fields = {"descr": "<f4", "fortran_order": False, "shape": (rows, columns)}
    return b"\x93NUMPY\x01\x00\x76\x00" + f"{fields!s:117}\n".encode()


def npz_names(path: PathLike) -> list[str]:
    return [name.removesuffix(".npy") for name in _archive(path).namelist()]


def read_npz(path: PathLike, name: str) -> np.ndarray:
    try:
        member = _archive(path).open(f"{name}.npy")
    except KeyError:
        raise InputError(f"has no array called {name!r}") from None
    with member:
        return read_npy(member)


def _archive(path: PathLike) -> zipfile.ZipFile:
    return _opened(os.path.abspath(path), file_version(path))


@lru_cache(maxsize=2)
def _opened(path: str, version: tuple) -> zipfile.ZipFile:
    """Keep an archive open, so that its index is not read again for each of its arrays."""
    return zipfile.ZipFile(path)
