"""WAV, FLAC, SPHERE and the other files whose header gives their length, read by libsndfile."""

from collections.abc import Iterator

import numpy as np
import soundfile

from deltaspeech.errors import InputError
from deltaspeech.frontend.ogg import scan_ogg
from deltaspeech.frontend.sources import CONVERT, check_layout
from deltaspeech.frontend.truncation import read_sphere_sample_count

_MAX_VORBIS_BLOCK_SAMPLES = 8192


class Sndfile:
    """A `Source` whose header has been checked against what the file holds."""

    def __init__(self, name: str, sound: soundfile.SoundFile) -> None:
        self._sound, self.encoding = sound, f"{sound.format} {sound.subtype}"
        self.rate, self.channels, self.length = sound.samplerate, sound.channels, sound.frames
        check_layout(self.rate, self.channels, self.length / max(self.rate, 1))
        if self.length == 0:
            raise InputError(
                f"its header declares no samples; if it was written to a pipe, {CONVERT}"
            )
        # Telephone codecs such as GSM can only be read from the start.
        self._max_seek_position = self.length if sound.seekable() else 0
        if self.encoding == "OGG VORBIS":  # A seek into the last page returns the wrong samples.
            tail_length = scan_ogg(name).last_page_sample_count + _MAX_VORBIS_BLOCK_SAMPLES
            self._max_seek_position = max(self.length - tail_length, 0)
        if self.encoding.startswith("NIST"):
            count = read_sphere_sample_count(name)
            # Some writers count the samples of all channels.
            if count > self.length and count != self.length * self.channels:
                raise InputError(f"cut short: it holds {self.length} of {count} samples")

    def blocks(self, first: int, last: int | None, size: int) -> Iterator[np.ndarray]:
        """Read in blocks, so that a header's false claim cannot exhaust the memory."""
        sound, position, last = self._sound, first, last or self.length
        if seek_position := min(first, self._max_seek_position):
            sound.seek(seek_position)
        for skipped in range(seek_position, first, size):
            sound.read(min(first - skipped, size), "int16")
        while position < last:
            wanted = min(last - position, size)
            if self.encoding.endswith(" PCM_16"):  # numpy converts faster than libsndfile.
                block = sound.read(wanted, "int16", always_2d=True).astype(np.float32)
                block *= 2.0**-15
            else:
                block = sound.read(wanted, "float32", always_2d=True)
            position += len(block)
            if len(block) < wanted:
                raise InputError(f"cut short: it ends after {position} of {self.length} samples")
            yield block
