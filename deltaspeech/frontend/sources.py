"""The interface of the audio decoders, and the limits that hold for all of them."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from deltaspeech.errors import InputError

MIN_RATE, MAX_RATE = 1_000, 768_000
MAX_CHANNELS = 64
MAX_HOURS = 100
CONVERT = "convert it, as in: ffmpeg -i INPUT OUTPUT.wav"

_NUMBERS = int, float, np.integer, np.floating


class Source(Protocol):
    """An open audio file."""

    rate: int
    channels: int
    encoding: str

    @property
    def length(self) -> int:
        """The number of samples in each channel."""

    def blocks(self, first: int, last: int | None, size: int) -> Iterator[np.ndarray]:
        """Yield float32 (about `size`, channels) blocks from sample `first` up to `last`."""


def as_rate(rate: float) -> int:
    """Check a sample rate and return it as an integer."""
    number = isinstance(rate, _NUMBERS)
    if not (number and MIN_RATE <= rate <= MAX_RATE and rate == int(rate)):
        raise InputError(
            f"the sample rate must be a whole number from {MIN_RATE} to {MAX_RATE} Hz, not {rate!r}"
        )
    return int(rate)


def check_layout(rate: int, channels: int, seconds: float) -> None:
    """Refuse a header that is past a limit."""
    as_rate(rate)
    if channels > MAX_CHANNELS:
        raise InputError(f"has {channels} channels; the limit is {MAX_CHANNELS}")
    if seconds > MAX_HOURS * 3600:
        raise InputError(f"its header declares more than the limit of {MAX_HOURS} hours")


def undecodable(cause: str | None) -> InputError:
    return InputError(
        f"damaged, or not audio that can be decoded ({cause}); if it plays, {CONVERT}"
    )
