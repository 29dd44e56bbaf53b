"""Sources of noise. Each gives any number of samples at any rate, and at no particular level."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from deltaspeech.errors import InputError
from deltaspeech.frontend.audio import audio_info, open_audio, read_audio, resample
from deltaspeech.runtime.inputs import file_version
from deltaspeech.runtime.record import text_digest

# Generated noise lies in the band that recognisers use, whatever the recording's rate.
_LOWEST_HZ, _HIGHEST_HZ = 50.0, 8000.0
_RIPPLES = 5  # independent gains for each factor of e in 700 + f, which is the mel scale
_FLUTTER_HZ = 6  # independent levels a second
_HOP_SECONDS = 0.016
_TRIES = 100  # to find a stretch of a recording that is not digital silence


class Source(Protocol):
    """A frozen dataclass, whose repr changes whenever its sound does."""

    def draw(self, count: int, rate: int, random: np.random.Generator) -> np.ndarray:
        """Return `count` samples, which depend on the arguments alone."""


@dataclass(frozen=True)
class Coloured:
    """Gaussian noise whose power density is f^-exponent: 0 is white, 1 pink and 2 brown.

    `ripple` gives its spectrum random peaks and dips, and `flutter` makes its level wander. Each
    is a standard deviation in decibels.
    """

    exponent: float = 1.0
    ripple: float = 0.0
    flutter: float = 0.0

    def draw(self, count: int, rate: int, random: np.random.Generator) -> np.ndarray:
        from scipy import fft

        size = fft.next_fast_len(count, real=True)
        hz = fft.rfftfreq(size, 1 / rate)
        gain = np.maximum(hz, _LOWEST_HZ) ** (-self.exponent / 2) * (hz <= _HIGHEST_HZ)
        white = random.standard_normal(2 * len(hz)).view(complex)
        gain *= _wandering(np.log1p(hz / 700) * _RIPPLES, self.ripple, random)
        level = _wandering(np.arange(count) * (_FLUTTER_HZ / rate), self.flutter, random)
        return fft.irfft(white * gain, size)[:count] * level


@dataclass(frozen=True)
class Restless:
    """A noise whose spectrum keeps changing: each patch of its spectrogram has a random gain."""

    noise: Coloured
    decibels: float  # the gains' standard deviation
    seconds: float  # a patch's length
    mels: float  # and its height

    def draw(self, count: int, rate: int, random: np.random.Generator) -> np.ndarray:
        hop = round(_HOP_SECONDS * rate)
        n_frames, taper = count // hop + 2, np.sin(np.pi * np.arange(2 * hop) / (2 * hop))
        samples = self.noise.draw((n_frames + 1) * hop, rate, random)
        spectra = np.fft.rfft(sliding_window_view(samples, 2 * hop)[::hop] * taper)
        mels = 1127 * np.log1p(np.fft.rfftfreq(2 * hop, 1 / rate) / 700)
        rows = (np.arange(n_frames) * _HOP_SECONDS / self.seconds + random.random()).astype(int)
        columns = (mels / self.mels + random.random()).astype(int)
        gains = 10 ** random.normal(0, self.decibels / 20, (rows[-1] + 1, columns[-1] + 1))
        frames = np.fft.irfft(spectra * gains[rows][:, columns]) * taper
        return (frames[:-1, hop:] + frames[1:, :hop]).ravel()[:count]


@dataclass(frozen=True)
class Clicks:
    """Bursts of a noise at random times, which start at once and die away."""

    noise: Coloured
    per_second: float
    decay: float  # seconds, for the amplitude to fall by a factor of e

    def draw(self, count: int, rate: int, random: np.random.Generator) -> np.ndarray:
        level, tail = np.zeros(count), np.exp(-np.arange(0, 8, 1 / (self.decay * rate)))
        for start in random.integers(
            count, size=1 + random.poisson(self.per_second * count / rate)
        ):
            level[start : start + len(tail)] += random.lognormal() * tail[: count - start]
        return self.noise.draw(count, rate, random) * level


@dataclass(frozen=True)
class Babble:
    """Several recordings at once, equally loud. Each is given by the arguments of `read_audio`."""

    voices: tuple[tuple[Path, float, float | None, int | None], ...]

    def draw(self, count: int, rate: int, random: np.random.Generator) -> np.ndarray:
        total = np.zeros(count)
        for voice in self.voices:
            samples = resample(*read_audio(*voice), rate)
            if len(samples) and (spread := samples.std()):
                total += _looped(samples, count, random) / spread
        return total


@dataclass(frozen=True)
class Recordings:
    """A stretch of one of some audio files, each chosen in proportion to its length.

    A file that is shorter than the stretch is repeated.
    """

    paths: tuple[Path, ...] = field(repr=False, compare=False)
    seconds: tuple[float, ...] = field(repr=False, compare=False)
    version: str  # stands for the files, and changes when one is rewritten

    @classmethod
    def of(cls, files: Iterable[Path]) -> Recordings:
        """Raise `InputError` for a file that cannot be read or holds no sound."""
        paths = tuple(each.absolute() for each in files)
        for path in paths:
            with open_audio(path) as (blocks, _):
                if not any(np.ptp(block) for block in blocks):
                    raise InputError("is silent, so it cannot be mixed in as noise")
        seconds = tuple(audio_info(path).seconds for path in paths)
        return cls(paths, seconds, text_digest(ascii([(p, file_version(p)) for p in paths])))

    def draw(self, count: int, rate: int, random: np.random.Generator) -> np.ndarray:
        wanted, shares = (count + 2) / rate, np.divide(self.seconds, math.fsum(self.seconds))
        for _ in range(_TRIES):
            chosen = random.choice(len(shares), p=shares)
            spare = self.seconds[chosen] - wanted
            start = random.random() * max(spare, 0.0)
            end = start + wanted if spare > 0 else None
            samples = resample(*read_audio(self.paths[chosen], start, end), rate)
            if len(samples) and np.ptp(samples):
                return np.resize(samples, count) if spare > 0 else _looped(samples, count, random)
        raise InputError(f"{self.paths[chosen]}: is almost all silence, so it cannot be mixed in")


def _looped(samples: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    return np.resize(np.roll(samples, random.integers(len(samples))), count)


def _wandering(places: np.ndarray, decibels: float, random: np.random.Generator) -> np.ndarray:
    """Gains at some rising places, which run straight between random ones at each whole number."""
    if not decibels:
        return np.ones(1)
    knots = random.normal(0, decibels, int(places[-1]) + 3)
    return 10 ** (np.interp(places + random.random(), np.arange(len(knots)), knots) / 20)
