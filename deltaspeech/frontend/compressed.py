"""Compressed audio and video soundtracks as samples. A length is counted, never estimated."""

from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import av
import numpy as np

from deltaspeech.errors import InputError
from deltaspeech.frontend.sources import MAX_HOURS, check_layout, undecodable
from deltaspeech.frontend.timeline import Chunk, position_chunks
from deltaspeech.frontend.track import Track, open_track
from deltaspeech.runtime.inputs import file_version
from deltaspeech.runtime.progress import log

_MAX_PLANES = 2
_OPUS_RATES = (8000, 12000, 16000, 24000, 48000)
_get_sample_count = attrgetter("samples")


class _SeekPoint(NamedTuple):
    """A packet, identified by its timestamp and size."""

    timestamp: int
    size: int
    decoded_count: int  # samples up to the end of its output
    recording_length: int  # the same with gaps and without overlaps


class _Index(NamedTuple):
    """The result of a full pass, from which a segment gets the same samples."""

    length: int
    seek_points: list[_SeekPoint]  # at least a second of decoded audio apart
    shifts: list[tuple[int, int]]  # (first decoded sample, shift) wherever the shift changes


class Compressed:
    """A `Source` for the first audio track of a file, on the container's timeline."""

    def __init__(self, name: str) -> None:
        self._name = name
        with open_track(name) as track:
            # Only a decoded frame gives the true rate: HE-AAC's header gives half of it.
            first = next((decoded for decoded in track.decode() if decoded[1]), None)
            if first is None:
                raise undecodable("it holds no samples")
            packet, (frame, *_), time = first
            codec = track.codec
            self._layout = frame.layout
            self._origin = 0.0 if time is None else track.get_origin(time)
            self._declared_end = track.get_declared_end(packet)
            self.channels = frame.layout.nb_channels
            self.rate = _get_opus_rate(codec) if codec.name == "opus" else frame.sample_rate
            self.encoding = f"{track.format} {codec.codec.canonical_name}".upper()
        check_layout(self.rate, self.channels, self._declared_end - self._origin)
        self._index_cache = _get_index_cache(name, file_version(name))

    @property
    def length(self) -> int:
        return self._get_index().length

    def blocks(self, first: int, last: int | None, size: int) -> Iterator[np.ndarray]:
        frames: list[Any] = []
        start = first  # of the next block
        stop = first  # of `frames`, whose samples before `start` are dropped
        for shift, chunk in self._decode_from(first):
            position = chunk.start + shift
            if position != stop or stop - start >= size:
                if stop > start:
                    yield self._concatenate(frames)[start - stop :]
                    start = stop
                frames = []
                gap_stop = position if last is None else min(position, last)
                while start < gap_stop:
                    silence = np.zeros((min(gap_stop - start, size), self.channels), np.float32)
                    start += len(silence)
                    yield silence
            stop = chunk.stop + shift
            if stop > start:
                frames += chunk.frames
            if last is not None and stop >= last:
                if start < last:
                    yield self._concatenate(frames)[start - stop :][: last - start]
                return
        if stop > start:
            yield self._concatenate(frames)[start - stop :]

    def _concatenate(self, frames: list[Any]) -> np.ndarray:
        """Concatenate float32 frames as (samples, channels)."""
        width = 1 if frames[0].format.is_planar else self.channels
        counts = [frame.samples * width for frame in frames]
        columns = []
        for planes in zip(*(frame.planes for frame in frames)):
            arrays = [np.frombuffer(plane, "f4", count) for plane, count in zip(planes, counts)]
            columns.append(np.concatenate(arrays).reshape(-1, width))
        return np.hstack(columns)

    def _get_index(self) -> _Index:
        if not self._index_cache:
            for _ in self._decode_all():
                pass
        return self._index_cache[0]

    def _decode_all(self) -> Iterator[tuple[int, Chunk]]:
        """Yield (shift, chunk) for the whole track, then report its damage and cache its index."""
        seek_points: list[_SeekPoint] = []
        shifts = [(0, 0)]
        length = 0
        next_seek_point = self.rate
        with open_track(self._name) as track:
            chunks = self._convert(track)
            warn = track.warnings.append
            for shift, chunk in position_chunks(chunks, self.rate, track.resolution, warn):
                if shift != shifts[-1][1]:
                    shifts.append((chunk.start, shift))
                length = max(length, chunk.stop + shift)
                if chunk.stop >= next_seek_point:
                    if length > MAX_HOURS * 3600 * self.rate:
                        raise InputError(f"lasts more than the limit of {MAX_HOURS} hours")
                    if (packet := chunk.packet) is not None and packet.pts is not None:
                        seek_points.append(_SeekPoint(packet.pts, packet.size, chunk.stop, length))
                        next_seek_point = chunk.stop + self.rate
                yield shift, chunk
            end = max(length / self.rate, chunk.stop / self.rate + chunk.offset)
            track.check_complete(self._origin + end, self._declared_end)
        for warning in track.warnings:
            log.warning(f"{self._name}: {warning}")
        # Timestamps that restart do not identify packets, and Shorten decodes only from its start.
        is_ordered = all(a.timestamp < b.timestamp for a, b in pairwise(seek_points))
        is_seekable = is_ordered and not self.encoding.endswith("SHORTEN")
        self._index_cache[:] = [_Index(length, seek_points if is_seekable else [], shifts)]

    def _decode_from(self, first: int) -> Iterator[tuple[int, Chunk]]:
        """Yield what `_decode_all` does, starting at or before sample `first` of the recording."""
        if not first:
            yield from self._decode_all()
            return
        _, seek_points, shifts = self._get_index()
        for chunk in self._seek_and_convert(seek_points, first):
            yield shifts[bisect_right(shifts, chunk.start, key=itemgetter(0)) - 1][1], chunk

    def _seek_and_convert(self, seek_points: list[_SeekPoint], first: int) -> Iterator[Chunk]:
        # Skipping the last seek point gives a second of pre-roll, even if `first` follows a gap.
        count = bisect_right(seek_points, first, key=lambda point: point.recording_length) - 1
        if count > 1:
            previous, point = seek_points[count - 2 : count]
            with open_track(self._name) as track:
                if track.seek(previous.timestamp, (point.timestamp, point.size)):
                    yield from self._convert(track, point)
                    return
        with open_track(self._name) as track:
            yield from self._convert(track)

    def _convert(self, track: Track, after: _SeekPoint | None = None) -> Iterator[Chunk]:
        """Yield float32 chunks at `self.rate`, for the packets that follow `after`."""
        # Lossy decoders give planes, which then pass unchanged. PyAV is safe with a few only.
        sample_format = "fltp" if self.channels <= _MAX_PLANES else "flt"
        resampler = av.AudioResampler()
        input_format = None
        start = 0
        offset = 0.0
        expected_time = self._origin  # counted before the resampler, which delays its output
        for packet, decoded_frames, time in track.decode():
            if time is not None:
                offset = time - expected_time
            frames: list[Any] = []
            for frame in decoded_frames:
                # Concatenated files may change their rate or channels.
                input_rate = frame.sample_rate
                frame_format = frame.format.name, frame.layout.name, input_rate
                if frame_format != input_format:
                    frames += resampler.resample(None) if input_format else []
                    resampler = av.AudioResampler(sample_format, self._layout, self.rate)
                    input_format = frame_format
                expected_time += frame.samples / input_rate
                frames += resampler.resample(frame)
            stop = start + sum(map(_get_sample_count, frames))
            if after is None:
                if frames:
                    yield Chunk(start, stop, offset, frames, packet)
            elif (packet.pts, packet.size) == (after.timestamp, after.size):
                stop = after.decoded_count
                after = None
            start = stop
        frames = resampler.resample(None) if input_format else []
        yield Chunk(start, start + sum(map(_get_sample_count, frames)), offset, frames, None)


@lru_cache(maxsize=4096)
def _get_index_cache(name: str, version: tuple[int, ...]) -> list[_Index]:
    """Return the list that caches a file's index, so that its segments share one full pass."""
    return []


def _get_opus_rate(codec: Any) -> int:
    """Return the lowest of Opus's five rates that is at least the encoder's input rate."""
    input_rate = int.from_bytes((codec.extradata or b"")[12:16], "little")
    return next((rate for rate in _OPUS_RATES if 0 < input_rate <= rate), _OPUS_RATES[-1])
