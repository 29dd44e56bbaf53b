"""Audio files and arrays, brought to one form: mono float32 with full scale at 1."""

import math
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import soundfile
from numpy.typing import ArrayLike

from deltaspeech.errors import InputError
from deltaspeech.frontend.channels import Mixer
from deltaspeech.frontend.ogg import scan_ogg
from deltaspeech.frontend.sndfile import Sndfile
from deltaspeech.frontend.sources import MAX_CHANNELS, Source, as_rate, undecodable
from deltaspeech.frontend.truncation import check_declared_size
from deltaspeech.runtime.files import PathLike
from deltaspeech.runtime.inputs import file_version, reading

# Lossy decoders and mixes overshoot full scale a little. Samples on an integer scale go far past.
MAX_PEAK = 16.0

_BLOCK_VALUES = 1 << 20
# A segment's end may pass the file's by this many seconds: times in manifests are rounded.
_END_SLACK = 0.05
# How MPEG audio begins: a tag, a frame, or a WAV header with an MPEG format code.
_MPEG = re.compile(rb"ID3|\xff[\xe0-\xff]|RIFF.{4}WAVE.*?fmt .{4}[\x50\x55]\0", re.DOTALL)
_PLAIN = re.compile(rb"RIFF|RF64|fLaC|FORM|NIST|OggS")
_UNKNOWN_LENGTH = 2**63 - 1


@dataclass(frozen=True)
class AudioInfo:
    sample_rate: int
    channels: int
    seconds: float
    encoding: str = ""


def audio_info(path: PathLike) -> AudioInfo:
    """Read the file's header. Compressed audio is decoded once, to count its samples."""
    with reading(name := os.fspath(path), "an audio file"):
        version = file_version(name)
    return _remembered_info(name, version)


@lru_cache(maxsize=1 << 15)
def _remembered_info(name: str, version: tuple[int, ...]) -> AudioInfo:
    """A run asks for each header several times, so it is kept for each version of the file."""
    with _opened(name) as source:
        return AudioInfo(source.rate, source.channels, source.length / source.rate, source.encoding)


def sample_rate_of(path: PathLike) -> int:
    """Read the file's rate, which takes no pass through compressed audio as `audio_info` does."""
    with _opened(path) as source:
        return source.rate


def read_audio(
    path: PathLike, start: float = 0.0, end: float | None = None, channel: int | None = None
) -> tuple[np.ndarray, int]:
    """Return (samples, rate) from `start` to `end` seconds, of one channel or their mix."""
    with open_audio(path, start, end, channel) as (blocks, rate):
        return joined(blocks), rate


@contextmanager
def open_audio(
    path: PathLike, start: float = 0.0, end: float | None = None, channel: int | None = None
) -> Iterator[tuple[Iterator[np.ndarray], int]]:
    """Open a file to read in blocks. An `InputError` inside the ``with`` gets the file's name."""
    with _opened(path) as source:
        if channel is not None and channel not in range(source.channels):
            raise InputError(f"has no channel {channel}, only {source.channels} counted from 0")
        yield _mono_blocks(source, start, end, channel), source.rate


def joined(blocks: Iterable[np.ndarray]) -> np.ndarray:
    parts = list(blocks)
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def as_samples(array: ArrayLike) -> np.ndarray:
    """Convert int16, int32 or floats, (samples,) or (samples, channels), to mono float32."""
    samples = _as_array(array)
    if samples.ndim == 2 and len(samples) == 1:
        samples = samples[0]
    if samples.size == 0 or (samples.ndim == 2 and samples.shape[1] > len(samples)):
        raise _misshapen(samples)
    channels = as_channels(samples)
    mono = channels if channels.ndim == 1 else Mixer().mix(channels)
    wide = samples.dtype.kind == "i" and samples.dtype.itemsize == 4
    if wide and 0 < max(int(samples.max()), -int(samples.min())) <= 1 << 15:
        raise InputError("samples: these int32 values are on the 16-bit scale; pass them as int16")
    return mono


def as_channels(array: ArrayLike) -> np.ndarray:
    """Convert a piece of a stream to unmixed float32. It may be empty, short or very quiet."""
    samples = _as_array(array)
    kind, size = samples.dtype.kind, samples.dtype.itemsize
    if kind != "f" and not (kind == "i" and size in (2, 4)):
        raise InputError(f"samples: expected int16, int32 or floats, got {samples.dtype}")
    if samples.ndim != 1 and not (samples.ndim == 2 and 0 < samples.shape[1] <= MAX_CHANNELS):
        raise _misshapen(samples)
    if kind == "f":
        _check_level(samples, "samples: ")
        return np.ascontiguousarray(samples, np.float32)
    scaled = samples.astype(np.float32, order="C")
    scaled *= 2.0 ** (1 - 8 * size)
    return scaled


def _as_array(array: ArrayLike) -> np.ndarray:
    if type(array) is np.ndarray:
        return array
    rows = array if isinstance(array, list | tuple) else ()
    if any(hasattr(each, "mask") and np.ma.is_masked(each) for each in (array, *rows)):
        raise InputError("samples: some are masked; fill them, as with .filled(0), or cut them out")
    try:
        return np.asarray(array)
    except ValueError:
        raise InputError("samples: the rows differ in length") from None


def _misshapen(samples: np.ndarray) -> InputError:
    return InputError(
        f"samples: expected (samples,) or (samples, channels), got {samples.shape}; "
        f"time comes first, and the limit is {MAX_CHANNELS} channels"
    )


def resample(samples: np.ndarray, rate: int, new_rate: int) -> np.ndarray:
    """Return the same sound at another rate, band-limited by soxr's high-quality filter."""
    return joined(resample_blocks([samples], rate, new_rate))


def resample_blocks(blocks: Iterable[np.ndarray], rate: int, new_rate: int) -> Iterator[np.ndarray]:
    if rate == new_rate:
        yield from blocks
        return
    import soxr

    stream = soxr.ResampleStream(as_rate(rate), as_rate(new_rate), 1)
    step = _BLOCK_VALUES * rate // new_rate
    for block in blocks:
        for start in range(0, len(block), step):
            yield stream.resample_chunk(block[start : start + step])
    yield stream.resample_chunk(np.empty(0, np.float32), last=True)


@contextmanager
def _opened(path: PathLike) -> Iterator[Source]:
    """Open a file and check its header. Any fault, in the block too, is raised with its name."""
    with reading(name := os.fspath(path), "an audio file"):
        with open(name, "rb", buffering=0) as file:
            head = file.read(256)
            check_declared_size(file, head)
        if not head:
            raise InputError("the file is empty")
        if name.lower().endswith(".raw"):
            raise InputError("raw audio does not say its sample rate; save it as WAV")
        if (sound := _with_libsndfile(name, head)) is None:
            from deltaspeech.frontend.compressed import Compressed

            yield Compressed(name)
            return
        try:
            with sound:
                yield Sndfile(name, sound)
        except soundfile.LibsndfileError as error:
            raise undecodable(error.error_string.removeprefix("Error : ").rstrip(".")) from None


def _with_libsndfile(name: str, head: bytes) -> soundfile.SoundFile | None:
    """Open the file, or return None if libsndfile cannot read it or might stop before its end."""
    # It reads one Ogg stream and ignores timestamps, but ends Vorbis exactly, where FFmpeg may pad.
    if head.startswith(b"OggS") and not scan_ogg(name).is_contiguous_vorbis:
        return None
    # It takes whatever it does not know for MP3, if that is what the name says.
    if _MPEG.match(head) or (name.lower().endswith(".mp3") and not _PLAIN.match(head)):
        return None
    try:
        sound = soundfile.SoundFile(name if os.name == "nt" else os.fsencode(name))
    except soundfile.LibsndfileError:
        return None
    if sound.frames == _UNKNOWN_LENGTH or sound.subtype.startswith("MPEG"):
        sound.close()
        return None
    return sound


def _span(source: Source, start: float, end: float | None) -> tuple[int, int | None]:
    """Convert times to samples. The whole file needs no length, which may take a pass to count."""
    if start == 0 and end is None:
        return 0, None
    rate, length = source.rate, source.length
    seconds = length / rate
    stop = seconds if end is None else end
    if not 0 <= start < min(stop, seconds) or not stop <= seconds + _END_SLACK:
        raise InputError(f"{start:g} to {stop:g} s is not a stretch of its {seconds:g} s")
    first = min(round(start * rate), length - 1)
    return first, min(max(round(stop * rate), first + 1), length)


def _mono_blocks(
    source: Source, start: float, end: float | None, channel: int | None
) -> Iterator[np.ndarray]:
    mixer = Mixer()
    for block in source.blocks(*_span(source, start, end), _BLOCK_VALUES // source.channels):
        if not source.encoding.endswith("PCM_16"):
            _check_level(block, "")
        yield mixer.mix(block) if channel is None else block[:, channel].copy()


def _check_level(samples: np.ndarray, prefix: str) -> None:
    peak = max(float(samples.max(initial=0)), -float(samples.min(initial=0)))
    if not math.isfinite(peak):
        where = np.argwhere(~np.isfinite(samples))[0]
        raise InputError(f"{prefix}sample {where[0]} is {samples[tuple(where)]}")
    if peak > MAX_PEAK:
        raise InputError(
            f"{prefix}floats should lie in [-1, 1], but these reach {peak:g}; "
            "if they are on the 16-bit scale, divide them by 32768"
        )
