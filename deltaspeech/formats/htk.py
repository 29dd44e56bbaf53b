"""HTK parameter files: a big-endian header of frames, period, bytes per frame and kind."""

import os
import struct
from collections.abc import Iterable
from typing import IO

import numpy as np

from deltaspeech.errors import InputError
from deltaspeech.formats.stored import Stored, check_shape, read_values, write_rows

_HEADER = struct.Struct(">iihH")
_TICK = 1e-7  # seconds
_BASES = {
    "LPC": 1, "LPREFC": 2, "LPCEPSTRA": 3, "LPDELCEP": 4, "MFCC": 6, "FBANK": 7, "MELSPEC": 8,
    "USER": 9, "PLP": 11,
}  # fmt: skip
_QUALIFIERS = {
    "E": 0x40, "0": 0x2000, "N": 0x80, "D": 0x100, "A": 0x200, "T": 0x8000, "Z": 0x800,
    "C": 0x400, "K": 0x1000,
}  # fmt: skip
_MODULUS = 36897


@np.errstate(all="ignore")  # Damage shows as NaN, and is pointed out where the frames are used.
def read_htk(file: IO[bytes]) -> Stored:
    """Read an HTK file. ``_C`` is expanded, and the checksum of ``_K`` is verified."""
    rows, period, row_bytes, code = _HEADER.unpack(read_values(file, "u1", _HEADER.size).data)
    base = next((name for name, number in _BASES.items() if number == code & 0x3F), None)
    flags = [name for name, bit in _QUALIFIERS.items() if code & bit]
    columns, spare = divmod(row_bytes, 2 if "C" in flags else 4)
    if not base or spare or min(rows - 4 * ("C" in flags), period, columns - 1) < 0:
        raise InputError(
            "not an HTK feature file in HTK's usual big-endian order "
            "(waveforms, VQ codes and Sphinx's .mfc are not read)"
        )
    check_shape(rows, columns)
    expected = _HEADER.size + rows * row_bytes + 2 * ("K" in flags)
    if (size := os.fstat(file.fileno()).st_size) != expected:
        raise InputError(f"cut short or not HTK: it has {size} bytes, its header says {expected}")
    words = read_values(file, ">u2", rows * row_bytes // 2)
    if "K" in flags and checksum(words) != read_values(file, ">u2", 1)[0]:
        raise InputError("damaged: its checksum does not match")
    if "C" in flags:  # value = (x + B) / A, where A and B take the room of four rows.
        scale, shift = words[: 4 * columns].view(">f4").reshape(2, columns)
        values = (words[4 * columns :].view(">i2").reshape(-1, columns) + shift) / scale
    else:
        values = words.view(">f4").byteswap(inplace=True).view("<f4").reshape(rows, columns)
    kind = "_".join([base, *flags])
    return Stored(np.asarray(values, np.float32), period * _TICK or None, kind)


def write_htk(file: IO[bytes], blocks: Iterable[np.ndarray], hop: float, kind: str) -> None:
    """Write an HTK file. `kind` is a name such as ``MFCC_0_D_A``, without ``_C`` or ``_K``."""
    base, *flags = kind.split("_")
    code, period = _BASES[base] + sum(_QUALIFIERS[flag] for flag in flags), round(hop / _TICK)
    write_rows(file, blocks, ">f4", lambda rows, width: _HEADER.pack(rows, period, 4 * width, code))


def checksum(words: np.ndarray) -> int:
    """Compute HTK's checksum, c = (65536 c + word) mod 36897, over the 16-bit words."""
    powers = np.array([pow(65536, n, _MODULUS) for n in range(1024, -1, -1)])
    total = 0
    for start in range(0, len(words), 1024):
        part = words[start : start + 1024]
        total = int(total * powers[-len(part) - 1] + part @ powers[-len(part) :]) % _MODULUS
    return total
