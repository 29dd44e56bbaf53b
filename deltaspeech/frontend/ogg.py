"""The page structure of an Ogg file (RFC 3533). Both decoders skip damaged pages silently."""

import mmap
import struct
import zlib
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from deltaspeech.runtime.inputs import file_version

_CAPTURE_PATTERN = b"OggS\0"
# Flags, granule position, serial number, sequence number, checksum and segment count.
_HEADER = struct.Struct("<5xBqIIIB")
_END_OF_STREAM = 4
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class OggStructure(NamedTuple):
    """A summary of the pages of all logical streams in a file."""

    lost_page_count: int
    is_truncated: bool
    # Whether the bytes before the first intact page with samples include a damaged page.
    is_start_damaged: bool
    # Whether the file is one complete Vorbis stream whose granule positions have no gap.
    is_contiguous_vorbis: bool
    # Granule position by byte offset, for pages whose start time no preceding page gives.
    resume_granules: dict[int, int]
    last_page_sample_count: int


class _Page(NamedTuple):
    start: int
    stop: int
    flags: int
    granule: int  # at the end of the last packet; 0 for headers, -1 if no packet ends here
    serial: int
    sequence: int
    packet_count: int


def scan_ogg(name: str) -> OggStructure:
    """Verify the checksum and sequence number of every page, once per version of the file."""
    return _scan_version(name, file_version(name))


@lru_cache(maxsize=4096)
def _scan_version(name: str, version: tuple[int, ...]) -> OggStructure:
    last_pages: dict[int, _Page] = {}
    granules: dict[int, int] = {}  # by serial number, since the stream's start or last lost page
    resume_granules: dict[int, int] = {}
    lost_page_count = 0
    sample_count = 0
    position = 0
    is_start_damaged = False
    with open(name, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        max_packet_samples = _get_max_vorbis_packet_samples(data[:58])
        is_contiguous = max_packet_samples > 0
        for page in _read_pages(data):
            is_start_damaged |= page.start > position and not resume_granules
            position = page.stop
            previous = last_pages.get(page.serial)
            is_contiguous &= page.start == 0 or (previous is not None and page.sequence > 0)
            if previous is not None and page.sequence != previous.sequence + 1:
                lost_page_count += max(page.sequence - previous.sequence - 1, 0)
                granules.pop(page.serial, None)
            last_pages[page.serial] = page
            if page.granule <= 0:
                continue
            sample_count = page.granule - granules.get(page.serial, 0)
            if page.serial in granules:
                is_contiguous &= sample_count <= page.packet_count * max_packet_samples
            else:
                resume_granules[page.start] = page.granule
            granules[page.serial] = page.granule
    is_truncated = not all(page.flags & _END_OF_STREAM for page in last_pages.values())
    is_contiguous &= not (lost_page_count or is_truncated)
    return OggStructure(
        lost_page_count,
        is_truncated,
        is_start_damaged,
        is_contiguous,
        resume_granules,
        sample_count,
    )


def _read_pages(data: mmap.mmap) -> Iterator[_Page]:
    """Yield the pages whose checksum is correct."""
    position = 0
    while 0 <= (start := data.find(_CAPTURE_PATTERN, position)) <= len(data) - _HEADER.size:
        flags, granule, serial, sequence, checksum, segment_count = _HEADER.unpack_from(data, start)
        segment_sizes = data[start + _HEADER.size : start + _HEADER.size + segment_count]
        stop = start + _HEADER.size + segment_count + sum(segment_sizes)
        position = start + 1
        if checksum == _compute_checksum(data[start:stop]):
            position = stop
            packet_count = segment_count - segment_sizes.count(255)
            yield _Page(start, stop, flags, granule, serial, sequence, packet_count)


def _compute_checksum(page: bytes) -> int:
    """Ogg's CRC is zlib's with the opposite bit order and no initial or final inversion."""
    message = (page[:22] + bytes(4) + page[26:]).translate(_REVERSED_BITS)
    reflected = zlib.crc32(message, 0xFFFF_FFFF) ^ 0xFFFF_FFFF
    return int.from_bytes(reflected.to_bytes(4, "little").translate(_REVERSED_BITS))


def _get_max_vorbis_packet_samples(first_page: bytes) -> int:
    """Return half the long block size in a Vorbis identification header, or 0 for other codecs."""
    is_vorbis = len(first_page) == 58 and first_page[28:35] == b"\1vorbis"
    return 2 ** (first_page[56] >> 4) // 2 if is_vorbis else 0
