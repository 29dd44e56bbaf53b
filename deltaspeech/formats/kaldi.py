"""Kaldi archives: a key, a space and a matrix, over and over. Matrices are binary or text."""

import re
import struct
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np

from deltaspeech.errors import InputError
from deltaspeech.formats.stored import check_shape, read_values, write_rows

_SHAPE = struct.Struct("<bibi")  # Each integer follows its size in bytes.
_COMPRESSED = struct.Struct("<ffii")  # least value, range, rows, columns
_MAX_KEY = 4096
_MAX_LINE = 1 << 20
_SPARE_ROWS = 3  # Kaldi lets a range pass the last row by this many, as segment times are rounded.
_SPAN = r"(?:([0-9]{1,9}):([0-9]{1,9})|:)"
# An offset with a range of rows and perhaps of columns, ends included: 17[0:99] or 17[:,0:12].
RANGED = re.compile(rf"([0-9]{{1,18}})\[{_SPAN}(?:,{_SPAN})?\]")


def read_archive(file: IO[bytes]) -> Iterator[tuple[str, int, np.ndarray]]:
    """Yield (key, offset, matrix) for each entry. The offset is what an scp file gives."""
    while key := _token(file):
        offset = file.tell()
        try:
            yield key.decode(errors="surrogateescape"), offset, read_matrix(file)
        except InputError as error:
            raise InputError(f"entry {key[:60].decode(errors='replace')!r}: {error}") from None


def read_entry(file: IO[bytes], entry: int | str) -> np.ndarray:
    """Return the matrix at an offset, or the part of it that a `RANGED` entry names."""
    ranged = RANGED.fullmatch(str(entry))
    file.seek(int(ranged[1] if ranged else entry))
    matrix = read_matrix(file)
    if not ranged:
        return matrix
    rows, columns = matrix.shape
    top, bottom = int(ranged[2] or 0), int(ranged[3] or rows - 1)
    left, right = int(ranged[4] or 0), int(ranged[5] or columns - 1)
    if not (top <= bottom < rows + _SPARE_ROWS and top < rows and left <= right < columns):
        raise InputError(f"the range is not within its {rows} rows and {columns} columns")
    return matrix[top : bottom + 1, left : right + 1].copy()


@np.errstate(all="ignore")  # Damage shows as NaN, and is pointed out where the frames are used.
def read_matrix(file: IO[bytes]) -> np.ndarray:
    """Return the matrix at the file's position: float64 if it was stored so, otherwise float32."""
    start = file.tell()
    if file.read(2) != b"\0B":
        file.seek(start)
        return _text_matrix(file)
    kind = _token(file)
    if kind in (b"FM", b"DM"):
        _, rows, _, columns = _SHAPE.unpack(read_values(file, "u1", _SHAPE.size).data)
        check_shape(rows, columns)
        dtype = "<f4" if kind == b"FM" else "<f8"
        return read_values(file, dtype, rows * columns).reshape(rows, columns)
    if kind not in (b"CM", b"CM2", b"CM3"):
        raise InputError("not a matrix of features; vectors, alignments and audio are not read")
    least, extent, rows, columns = _COMPRESSED.unpack(read_values(file, "u1", 16).data)
    check_shape(rows, columns)

    def linear(dtype: str, *shape: int) -> np.ndarray:
        codes = read_values(file, dtype, shape[0] * shape[1]).reshape(shape)
        return least + codes.astype(np.float32) * (extent / np.iinfo(dtype).max)

    if kind != b"CM":
        return linear("<u2" if kind == b"CM2" else "u1", rows, columns)
    # Column by column: bytes 0, 64, 192 and 255 are its least value, quartiles and greatest.
    quartiles = linear("<u2", columns, 4)
    shares = np.array([np.interp(np.arange(256), [0, 64, 192, 255], row) for row in np.eye(4)])
    codes = read_values(file, "u1", rows * columns).reshape(columns, rows)
    values = np.take_along_axis((quartiles @ shares).astype(np.float32), codes, axis=1)
    return np.ascontiguousarray(values.T)


def write_matrix(file: IO[bytes], blocks: Iterable[np.ndarray]) -> None:
    write_rows(file, blocks, "<f4", lambda rows, width: b"\0BFM " + _SHAPE.pack(4, rows, 4, width))


def _token(file: IO[bytes]) -> bytes:
    """Read the next word, and one byte of the space after it. It is empty at the end."""
    token = b""
    for _ in range(_MAX_KEY):
        byte = file.read(1)
        if not byte or (byte.isspace() and token):
            return token
        token += byte.strip()
    raise InputError("not a Kaldi archive")


def _text_matrix(file: IO[bytes]) -> np.ndarray:
    before, bracket, line = file.readline(_MAX_LINE).partition(b"[")
    if before.strip() or not bracket:
        raise InputError("no Kaldi matrix starts here")
    rows = []
    try:
        while True:
            numbers, closed, _ = line.partition(b"]")
            if fields := numbers.split():
                rows.append(np.array(list(map(float, fields)), np.float32))
                check_shape(len(rows), len(fields))
            if closed:
                return np.array(rows) if rows else np.empty((0, 0), np.float32)
            if not (line := file.readline(_MAX_LINE)):
                raise InputError("cut short: a matrix has no closing ]")
    except InputError:
        raise
    except ValueError:
        raise InputError("a text matrix must have only numbers, and as many in each row") from None
