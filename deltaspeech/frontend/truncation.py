"""Truncated and partly zeroed files, which both decoders read without an error."""

import mmap
import os
import re
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from deltaspeech.errors import InputError

_SPHERE_COUNT = re.compile(rb"\nsample_count -i (\d{1,18})\s")
_FLV_FILE_SIZE = re.compile(rb"\0\x08filesize\0(.{8})", re.DOTALL)
# The GUID of the File Properties Object, its size and file ID, then the file size, the flags and
# the maximum packet size.
_ASF_PROPERTIES = re.compile(
    rb"\xa1\xdc\xab\x8c\x47\xa9\xcf\x11.{32}(.{8}).{40}(.).{7}(.{4})", re.DOTALL
)
_ASF_BROADCAST = 1
_MATROSKA_SEGMENT = re.compile(rb"\x18\x53\x80\x67([^\0].{7})", re.DOTALL)
_SEARCH_BYTES = 4096
_MAX_CHUNKS = 10_000
_MIN_ZERO_RUN_BYTES = 4096  # longer than any frame of digital silence


class _ChunkLayout(NamedTuple):
    first_offset: int
    header: struct.Struct  # identifier and size
    alignment: int
    size_includes_header: bool = False


_RIFF = _ChunkLayout(12, struct.Struct("<4sI"), 2)
_IFF = _ChunkLayout(12, struct.Struct(">4sI"), 2)
_CHUNK_LAYOUTS = {
    b"RIFF": _RIFF,
    b"RF64": _RIFF,
    b"BW64": _RIFF,
    b"RIFX": _IFF,
    b"FORM": _IFF,
    b"riff": _ChunkLayout(40, struct.Struct("<4s12xQ"), 8, size_includes_header=True),
    b"caff": _ChunkLayout(8, struct.Struct(">4sQ"), 1),
}


def check_declared_size(file: BinaryIO, head: bytes) -> None:
    """Raise `InputError` if `file`, which starts with `head`, ends before its declared media do."""
    file_size = os.fstat(file.fileno()).st_size
    try:
        declared_size = _find_media_end(file, head, file_size)
    except struct.error:  # The header is incomplete, which the decoder reports.
        return
    if declared_size > file_size + 1:  # Some writers count a padding byte that they omit.
        raise InputError(f"cut short: it holds {file_size} of {declared_size:.0f} bytes")


def read_sphere_sample_count(name: str) -> int:
    """Return `sample_count` of a SPHERE header, or 0 if there is none."""
    with open(name, "rb") as file:
        match = _SPHERE_COUNT.search(file.read(1024))
    return int(match[1]) if match else 0


def has_zero_run(name: str, span: tuple[int, int] | None = None) -> bool:
    """Test for a run of zeros that compressed audio cannot hold, as a download leaves unwritten.

    Parameters
    ----------
    name
        The file's path.
    span
        The first and last byte offsets at which the run may start. By default it ends the file.
    """
    with open(name, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        # ASF pads its packets with zeros, and its audio frames share their packet's offset.
        match = _search_header(file, _ASF_PROPERTIES)
        packet_size = int.from_bytes(match[3], "little") if match else 0
        run_length = min(max(_MIN_ZERO_RUN_BYTES, packet_size), len(data))
        if span is None:
            return not any(data[-run_length:])
        return data.find(bytes(run_length), span[0], span[1] + packet_size + run_length) >= 0


def is_fragmented_mp4(name: str) -> bool:
    """Test whether the MP4 file `name` has fragments, so that no header gives its duration."""
    with open(name, "rb") as file:
        return b"mvex" in file.read(_SEARCH_BYTES)


def _find_media_end(file: BinaryIO, head: bytes, file_size: int) -> float:
    """Return the byte offset at which the media data should end, or 0 if none is declared."""
    magic = head[:4]
    if magic == b"RIFF" and head[8:12] == b"AVI ":  # A large AVI file has several RIFF chunks.
        chunks = _read_chunks(file, _RIFF._replace(first_offset=0), file_size)
        return max((_get_end(*span) for name, *span in chunks if name == magic), default=0)
    if magic in _CHUNK_LAYOUTS:
        return _find_sample_chunk_end(file, _CHUNK_LAYOUTS[magic], file_size)
    if magic in (b".snd", b"dns."):
        return _get_end(*struct.unpack_from(">II" if magic == b".snd" else "<II", head, 4))
    if head[4:8] in (b"ftyp", b"moov", b"mdat", b"wide", b"free"):
        return _find_last_box_end(file, file_size)
    if magic == b"\x1a\x45\xdf\xa3" and (match := _MATROSKA_SEGMENT.search(head)):
        width = 9 - match[1][0].bit_length()
        unknown_size = 2 ** (7 * width) - 1
        size = int.from_bytes(match[1][:width]) & unknown_size
        return 0 if size == unknown_size else match.start(1) + width + size
    if magic == b"FLV\1" and (match := _search_header(file, _FLV_FILE_SIZE)):
        return struct.unpack(">d", match[1])[0]
    if magic == b"\x30\x26\xb2\x75" and (match := _search_header(file, _ASF_PROPERTIES)):
        return 0 if match[2][0] & _ASF_BROADCAST else int.from_bytes(match[1], "little")
    return 0


def _find_sample_chunk_end(file: BinaryIO, layout: _ChunkLayout, file_size: int) -> int:
    rf64_size = 0
    for name, start, size in _read_chunks(file, layout, file_size):
        if name == b"ds64":
            (rf64_size,) = struct.unpack("<8xQ", file.read(16))
        elif name in (b"data", b"SSND", b"BODY"):
            return _get_end(start, rf64_size or size)
    return 0


def _read_chunks(
    file: BinaryIO, layout: _ChunkLayout, file_size: int
) -> Iterator[tuple[bytes, int, int]]:
    """Yield each chunk's identifier, payload offset and payload size, with `file` at the offset."""
    position = layout.first_offset
    for _ in range(_MAX_CHUNKS):
        start = position + layout.header.size
        if start > file_size:
            return
        file.seek(position)
        name, size = layout.header.unpack(file.read(layout.header.size))
        if layout.size_includes_header:
            size = max(size - layout.header.size, 0)
        yield name, start, size
        position = start + size + -size % layout.alignment


def _find_last_box_end(file: BinaryIO, file_size: int) -> int:
    """Return the end of the last top-level box of an MP4 file, or 0 unless it holds media."""
    position = 0
    name = b""
    while position + 16 <= file_size:
        file.seek(position)
        size, name, large_size = struct.unpack(">I4sQ", file.read(16))
        size = large_size if size == 1 else size
        if size < 8:  # Size 0 extends the box to the end of the file.
            return 0
        position = _get_end(position, size) or file_size
    return position if name in (b"mdat", b"moof", b"moov") else 0


def _get_end(start: int, size: int) -> int:
    """Return `start + size`, or 0 if `size` is the placeholder of a writer that cannot seek.

    Placeholders are near 2**31 or 2**32, or at least 2**62.
    """
    is_placeholder = 0x7EFF_0000 <= size <= 0x8001_0000 or size >> 16 == 0xFFFF or size >= 2**62
    return 0 if is_placeholder else start + size


def _search_header(file: BinaryIO, pattern: re.Pattern[bytes]) -> re.Match[bytes] | None:
    file.seek(0)
    return pattern.search(file.read(_SEARCH_BYTES))
