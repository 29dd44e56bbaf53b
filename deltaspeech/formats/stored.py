"""Features as a file holds them, and the checks that every reader makes first."""

from collections.abc import Callable, Iterable
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from deltaspeech.errors import InputError

MAX_COLUMNS = 8191  # also the most that an HTK header can count
MAX_VALUES = 1 << 30  # of a matrix that is read: 76 hours at 39 columns
_MOST_ROWS = 2**31 - 1  # that Kaldi's and HTK's headers can count


class Stored(NamedTuple):
    """A feature matrix as read from a file. Only HTK's header gives the hop and the kind."""

    values: np.ndarray  # (T, columns)
    hop: float | None = None  # seconds
    kind: str = ""  # such as MFCC_0_D_A


def check_shape(rows: int, columns: int) -> None:
    """Refuse a header that declares a matrix too large to read."""
    if rows < 0 or columns < 0 or max(rows, rows * columns) > MAX_VALUES or columns > MAX_COLUMNS:
        raise InputError(
            f"its header declares {rows} frames of {columns} columns; time comes first, and the "
            f"limits are {MAX_COLUMNS} columns and {MAX_VALUES:,} values"
        )


def read_values(file: IO[bytes], dtype: DTypeLike, count: int) -> np.ndarray:
    """Read in steps, so that memory follows what the file holds and not what its header claims."""
    size, data = count * np.dtype(dtype).itemsize, bytearray()
    while len(data) < size:
        if not (piece := file.read(min(size - len(data), 1 << 24))):
            raise InputError(f"cut short: it holds {len(data)} of the next {size} bytes")
        data += piece
    return np.frombuffer(data, dtype)


def write_rows(
    file: IO[bytes], blocks: Iterable[np.ndarray], dtype: str, header: Callable[[int, int], bytes]
) -> None:
    """Stack the blocks under ``header(rows, columns)``, whose length must not depend on them.

    Only a block is in memory, so the matrix may have more than `MAX_VALUES`.
    """
    start, rows, columns = file.tell(), 0, 1
    file.write(header(rows, columns))
    for block in blocks:
        rows, columns = rows + len(block), block.shape[1]
        if rows > _MOST_ROWS or columns > MAX_COLUMNS:
            raise InputError(
                f"its features have {columns:,} columns and at least {rows:,} frames; "
                f"the limits are {MAX_COLUMNS:,} and {_MOST_ROWS:,}"
            )
        file.write(np.ascontiguousarray(block, dtype).reshape(-1).view(np.uint8).data)
    end = file.tell()
    file.seek(start)
    file.write(header(rows, columns))
    file.seek(end)
