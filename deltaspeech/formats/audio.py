"""Writing audio in the format that the file's extension names."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from deltaspeech.errors import InputError
from deltaspeech.frontend.audio import resample
from deltaspeech.runtime.files import PathLike, atomic


class AudioFormat(NamedTuple):
    """libsndfile's names for a container and a codec, and the codec's sample rates if limited."""

    container: str
    subtype: str = "PCM_16"
    rates: tuple[int, ...] = ()


_MP3_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
_FORMATS = {
    ".wav": AudioFormat("WAV"),
    ".flac": AudioFormat("FLAC"),
    ".mp3": AudioFormat("MP3", "MPEG_LAYER_III", _MP3_RATES),
    ".ogg": AudioFormat("OGG", "VORBIS", (*_MP3_RATES, 96000)),
    ".opus": AudioFormat("OGG", "OPUS", (8000, 12000, 16000, 24000, 48000)),
    ".aif": AudioFormat("AIFF"),
    ".aiff": AudioFormat("AIFF"),
    ".au": AudioFormat("AU"),
    ".caf": AudioFormat("CAF"),
    ".sph": AudioFormat("NIST"),
}
# libsndfile's Vorbis encoder allocates a whole write on the stack.
_BLOCK_SAMPLES = 1 << 16


def get_audio_format(path: PathLike) -> AudioFormat:
    """Return the format that the extension of `path` names, or WAV if it has none."""
    extension = Path(path).suffix.lower() or ".wav"
    if extension not in _FORMATS:
        raise InputError(
            f"{path}: audio is not written as {extension}; use one of {', '.join(_FORMATS)}"
        )
    return _FORMATS[extension]


def write_audio(path: PathLike, samples: np.ndarray, rate: int) -> None:
    """Write mono float32 `samples`, resampled to the next rate if the codec lacks `rate`."""
    container, subtype, rates = get_audio_format(path)
    file_rate = next((r for r in rates if r >= rate), max(rates, default=rate))
    samples = resample(samples, rate, file_rate)
    with (
        atomic(path) as partial,
        soundfile.SoundFile(partial, "w", file_rate, 1, subtype, format=container) as file,
    ):
        for start in range(0, len(samples), _BLOCK_SAMPLES):
            file.write(samples[start : start + _BLOCK_SAMPLES])
