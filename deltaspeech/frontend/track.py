"""The first audio track of a container: packets, timestamps and damage, through PyAV."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from typing import Any

import av

from deltaspeech.errors import InputError
from deltaspeech.frontend.ogg import scan_ogg
from deltaspeech.frontend.sources import undecodable
from deltaspeech.frontend.truncation import (
    has_zero_run,
    is_fragmented_mp4,
    read_sphere_sample_count,
)

# Formats that store timestamps. For the others FFmpeg computes them, with rounding that drifts.
_TIMESTAMPED_FORMATS = "asf,avi,flv,matroska,mov,mpeg,mpegts,mxf,ogg"
_RAW_FORMATS = "aac,ac3,aiff,amr,ape,au,caf,dss,eac3,flac,loas,mp3,nistsphere,shn,tta,w64,wav,wv"
# Formats whose packets may stop early without contradicting a declared duration.
_STREAMING_FORMATS = "aac,ac3,asf,avi,eac3,flv,loas,matroska,mpeg,mpegts"
# Playlists, which name other files, are excluded.
_OPTIONS = {
    "format_whitelist": f"{_TIMESTAMPED_FORMATS},{_RAW_FORMATS}",
    "protocol_whitelist": "none",
}
_MAX_MPEG_FRAME_BYTES = 1729
_AVI_UNKNOWN_LENGTH = 2**30  # what FFmpeg writes to a pipe
_MAX_PADDING_SECONDS = 0.25  # by which a codec's padding may make a declared duration too long
# An undamaged packet of MPEG audio starts with a frame header, or with a tag between joined files.
_MPEG_PACKET = re.compile(rb"\xff[\xe0-\xff][\x10-\xef]|\0*(?:ID3|TAG|APETAGEX|LYRICS)")
# The header that LAME and FFmpeg put in an MP3's first frame: its name, flags and frame count.
_MP3_COUNT = re.compile(rb"(?:Xing|Info)\0\0\0[\1\3\5\7\x09\x0b\x0d\x0f](.{4})", re.DOTALL)

# A packet, its frames, and the first frame's time in seconds if the format stores one.
Decoded = tuple[Any, list[Any], float | None]


@contextmanager
def open_track(name: str) -> Iterator[Track]:
    """Open the file's first audio track. FFmpeg's errors in the block become `InputError`."""
    try:
        with open(name, "rb") as file, av.open(_Unnamed(file), "r", options=_OPTIONS) as container:
            yield Track(name, container)
    except av.FFmpegError as error:
        raise undecodable(error.strerror) from None


class Track:
    """One pass over an audio track. `warnings` collects the damage that did not stop it."""

    def __init__(self, name: str, container: Any) -> None:
        streams = container.streams.audio
        if not streams or streams[0].codec_context is None:
            raise undecodable("it has no audio track of a known kind")
        self._name = name
        self._container = container
        self._stream = streams[0]
        self.codec = self._stream.codec_context
        self.format = container.format.name.split(",")[0]
        self.resolution = float(self._stream.time_base)
        self.warnings: list[str] = []
        self._has_timestamps = self.format in _TIMESTAMPED_FORMATS.split(",")
        is_mpeg = self.codec.codec.canonical_name in ("mp2", "mp3")
        self._is_raw_mpeg = is_mpeg and not self._has_timestamps
        self._is_pcm = self.codec.name.startswith("pcm")
        self._has_lost_start = False
        self._other_tracks_end = 0.0
        self._last_offset = 0  # in bytes, of the last packet that decoded

    def decode(self) -> Iterator[Decoded]:
        """Decode from the current position to the end."""
        return self._retime_ogg_pages() if self.format == "ogg" else self._decode_packets()

    def seek(self, timestamp: int, target: tuple[int, int]) -> bool:
        """Seek to `timestamp`. Return whether the packet whose (pts, size) is `target` follows."""
        try:
            self._container.seek(timestamp, stream=self._stream)
            packets = self._container.demux(self._stream)
            packet = next((p for p in packets if p.pts is None or p.pts >= target[0]), None)
            self._container.seek(timestamp, stream=self._stream)
        except av.FFmpegError:
            return False
        return packet is not None and (packet.pts, packet.size) == target

    def get_origin(self, first_time: float) -> float:
        """Return the timestamp of the recording's start, given that of the first decoded frame.

        A recording starts with its earliest track, as in a player. For a single track the first
        frame is more exact than FFmpeg's start time, which may include the codec's delay.
        """
        if self.format == "ogg" and scan_ogg(self._name).is_start_damaged:
            return 0.0
        cover_art = av.stream.Disposition.attached_pic
        track_count = sum(not stream.disposition & cover_art for stream in self._container.streams)
        if self._container.start_time is None or (track_count == 1 and not self._has_lost_start):
            return first_time
        return min(self._container.start_time / av.time_base, first_time)

    def get_declared_end(self, first_packet: Any) -> float:
        """Return the end time in seconds that the file states, or 0 if FFmpeg only estimates it."""
        stream = self._stream
        duration = (stream.duration or 0) * self.resolution
        if self.format == "nistsphere":  # Some writers count the samples of all channels.
            return (
                read_sphere_sample_count(self._name) / self.codec.sample_rate / self.codec.channels
            )
        if self.format == "mp3" and stream.start_time:  # Only a length header gives a start time.
            return min(duration, self._read_mp3_duration(first_packet.pos or 0))
        if self.format in ("matroska", "mxf"):  # The longest track's.
            return (self._container.duration or 0) / av.time_base
        return duration if self.format in ("mov", "flac", "ape", "tta", "wv") else 0.0

    def check_complete(self, end: float, declared_end: float) -> None:
        """Report a file that ends early. Those that are often cut and still usable only warn."""
        is_truncated = max(end, self._other_tracks_end) < declared_end - _MAX_PADDING_SECONDS
        if is_truncated and self.format != "mp3" and not self._other_tracks_end:
            raise InputError(f"cut short: it ends after {end:g} of {declared_end:g} s")
        if self.format == "ogg":
            structure = scan_ogg(self._name)
            is_truncated = structure.is_truncated
            if count := structure.lost_page_count:
                self.warnings.append(f"is damaged; lost Ogg pages ({count}) are read as silence")
        if is_truncated or self._has_zeroed_tail(declared_end):
            self.warnings.append(f"may be cut short; read to {end:g} s")
        if self.format == "avi":
            self._check_avi_length(end)

    def _has_zeroed_tail(self, declared_end: float) -> bool:
        """Test whether zeros end a file whose duration does not show that it is complete."""
        if self._is_pcm:
            return False
        if self.format == "mov":  # FFmpeg stops at the first zeroed fragment, wherever it is.
            span = self._last_offset, os.path.getsize(self._name)
            return is_fragmented_mp4(self._name) and has_zero_run(self._name, span)
        is_stream = self.format in _STREAMING_FORMATS.split(",") and not declared_end
        return is_stream and has_zero_run(self._name)

    def _check_avi_length(self, end: float) -> None:
        """Report lost chunks. AVI times a chunk by counting, so they leave no timestamp gap."""
        stream = self._stream
        lost_seconds = stream.frames * self.resolution - end
        if lost_seconds > _MAX_PADDING_SECONDS and stream.frames != _AVI_UNKNOWN_LENGTH:
            self.warnings.append(
                f"is damaged; {lost_seconds:.2f} s are missing, so times may be too early"
            )

    def _check_gap(self, previous: Any, packet: Any) -> None:
        """Report a timestamp gap between two packets if the bytes between them were zeroed."""
        if packet.pts is None or previous.pts is None:
            return
        gap_seconds = (packet.pts - previous.pts - (previous.duration or 0)) * self.resolution
        if gap_seconds > _MAX_PADDING_SECONDS:
            is_located = previous.pos is not None and packet.pos is not None
            if is_located and has_zero_run(self._name, (previous.pos, packet.pos)):
                self._report_damage(gap_seconds)

    def _decode_packets(self) -> Iterator[Decoded]:
        """Yield the packets that decode, and report those that fail if audio follows them.

        Tags and a partial last frame fail to decode, but hold no audio. FFmpeg puts damaged MPEG
        audio into one packet with the next frame, so its duration is estimated from the bit rate.
        """
        is_mpeg = self._is_raw_mpeg
        lost_seconds = 0.0
        intact_seconds = 0.0
        intact_bytes = 0
        is_damaged = False
        previous_packet = None
        # Ogg's lost pages are counted from its sequence numbers.
        checks_gaps = self._has_timestamps and self.format != "ogg" and not self._is_pcm
        # These formats declare one duration for all tracks.
        needs_all_tracks = self.format in ("matroska", "mxf") and len(self._container.streams) > 1
        packets = self._demux_all() if needs_all_tracks else self._container.demux(self._stream)
        for packet in packets:
            if checks_gaps and previous_packet is not None:
                self._check_gap(previous_packet, packet)
            previous_packet = packet
            duration = (packet.duration or 0) * self.resolution
            if is_mpeg and intact_bytes and packet.size and not _MPEG_PACKET.match(packet):
                lost_seconds += max(packet.size * intact_seconds / intact_bytes - duration, 0.0)
                is_damaged = True
            try:
                frames = packet.decode()
            except av.FFmpegError:
                lost_seconds += duration
                self._has_lost_start |= not intact_bytes
                # A stream that was cut from a longer one may start with a partial packet.
                is_damaged |= not is_mpeg and intact_bytes > 0
                continue
            time = None
            if frames:
                self._last_offset = packet.pos or self._last_offset
                if is_damaged or lost_seconds > _MAX_PADDING_SECONDS:
                    self._report_damage(lost_seconds)
                    is_damaged = False
                if not is_mpeg or packet.size <= _MAX_MPEG_FRAME_BYTES:
                    intact_seconds += duration
                    intact_bytes += packet.size
                if self._has_timestamps and (pts := frames[0].pts) is not None:
                    time = pts * self.resolution
            yield packet, frames, time

    def _demux_all(self) -> Iterator[Any]:
        """Yield this track's packets, and record the time at which the other tracks end."""
        index = self._stream.index
        for packet in self._container.demux():
            if packet.stream.index == index:
                yield packet
            elif packet.pts is not None:
                end = (packet.pts + (packet.duration or 0)) * float(packet.time_base)
                self._other_tracks_end = max(self._other_tracks_end, end)

    def _report_damage(self, lost_seconds: float) -> None:
        if self._has_timestamps:
            message = "is damaged; packets that fail to decode are read as silence"
        elif lost_seconds > _MAX_PADDING_SECONDS:
            raise undecodable(f"{lost_seconds:.1f} s of it are unreadable")
        elif self._is_raw_mpeg:
            message = f"is damaged; later times are about {lost_seconds:.2f} s too early"
        else:  # FFmpeg skips an unknown number of bytes to the next frame.
            message = "is damaged; later times are too early"
        if message not in self.warnings:
            self.warnings.append(message)

    def _retime_ogg_pages(self) -> Iterator[Decoded]:
        """Time a stream's first page, and any after a lost one, back from its granule position.

        FFmpeg starts a page where the last intact page ended, which would delay the gap by a page.
        """
        granules = scan_ogg(self._name).resume_granules
        pre_skip = 0
        if self.codec.name == "opus":  # FFmpeg times the first page of Opus correctly.
            granules = dict(list(granules.items())[1:])
            pre_skip = int.from_bytes(self.codec.extradata[10:12], "little")
        for position, group in groupby(self._decode_packets(), lambda decoded: decoded[0].pos):
            if position not in granules:
                yield from group
                continue
            page = list(group)
            _, last_frames, last_time = page[-1]
            delay = 0.0
            if last_time is not None:
                end = last_time + sum(frame.samples / frame.sample_rate for frame in last_frames)
                delay = max((granules[position] - pre_skip) * self.resolution - end, 0.0)
            for packet, frames, time in page:
                yield packet, frames, None if time is None else time + delay

    def _read_mp3_duration(self, position: int) -> float:
        """Return the duration in the length header before byte `position`.

        FFmpeg replaces it by an estimate if the file is padded.
        """
        with open(self._name, "rb") as file:
            start = file.seek(max(position - _MAX_MPEG_FRAME_BYTES, 0))
            counts = _MP3_COUNT.findall(file.read(position - start))
        sample_count = int.from_bytes(counts[-1]) * self.codec.frame_size if counts else 0
        return sample_count / self.codec.sample_rate - self._stream.start_time * self.resolution


class _Unnamed:
    """An open file without its name, so that FFmpeg probes the content and not the extension."""

    def __init__(self, file: Any) -> None:
        self._file = file

    def read(self, size: int) -> bytes:
        return self._file.read(size)

    def tell(self) -> int:
        return self._file.tell()

    def seek(self, offset: int, whence: int) -> int:
        try:
            return self._file.seek(offset, whence)
        except OSError:  # FFmpeg tries negative offsets, and expects a negative result.
            return -1
