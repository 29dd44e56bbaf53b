"""Altering a recording as it is read, in the same way every time."""

import zlib
from dataclasses import dataclass

import numpy as np

from deltaspeech.frontend.audio import resample
from deltaspeech.frontend.noise import Source

_TAPE_RATE = 10_000  # only the ratio of two rates matters to a change of speed
_POLES = 4  # at each end of a band
_FRAME_SECONDS = 0.02
_ACTIVE_DB = 30.0  # below the loudest frame


@dataclass(frozen=True)
class Noise:
    """Noise whose mean power lies `snr` decibels below the `speech_power` of the recording."""

    source: Source
    snr: float
    seed: int = 0


@dataclass(frozen=True)
class Room:
    """Reverberation: Gaussian echoes that die away by 60 dB in `seconds`."""

    seconds: float
    direct_db: float  # the direct sound's energy over the echoes'
    seed: int = 0

    def apply(self, samples: np.ndarray, rate: int) -> np.ndarray:
        size = max(round(self.seconds * rate), 2)
        response = np.random.default_rng(self.seed).standard_normal(size) * np.logspace(0, -3, size)
        response[0] = np.linalg.norm(response[1:]) * 10 ** (self.direct_db / 20)
        return _filtered(samples, response)


@dataclass(frozen=True)
class Distortion:
    """What is done to a recording, in this order: speed, room, noises and band.

    The noise that a recording gets follows from the seed and from the recording's own samples. It
    does not depend on the recording's name, on other recordings or on the order of reading, and it
    is the same noise at every SNR.
    """

    speed: float = 1.0  # as of a tape, so the pitch changes with it
    room: Room | None = None
    noises: tuple[Noise, ...] = ()
    band: tuple[float, float] | None = None  # the corners of a Butterworth band-pass, in Hz
    is_copy: bool = False  # whether it is an extra, beside the utterance of the same id

    def apply(self, samples: np.ndarray, rate: int) -> np.ndarray:
        """Return the altered float32 samples, turned down if they would pass full scale."""
        own = zlib.crc32(np.ascontiguousarray(samples, "<f4").data)
        if self.speed != 1:
            faster = resample(samples, round(_TAPE_RATE * self.speed), _TAPE_RATE)
            samples = faster if len(faster) else samples
        if self.room:
            samples = self.room.apply(samples, rate)
        mixed, power = samples.astype(np.float64), speech_power(samples, rate)
        for place, noise in enumerate(self.noises):
            random = np.random.default_rng([noise.seed, own, place])
            drawn = noise.source.draw(len(mixed), rate, random)
            if variance := drawn.var():
                mixed += (drawn - drawn.mean()) * np.sqrt(power / variance / 10 ** (noise.snr / 10))
        if self.band:
            mixed = _band_limited(mixed, rate, *self.band)
        return (mixed / max(np.abs(mixed).max(), 1.0)).astype(np.float32)


def speech_power(samples: np.ndarray, rate: int) -> float:
    """The mean power of the 20 ms frames within 30 dB of the loudest, so pauses do not count."""
    size = min(round(_FRAME_SECONDS * rate), len(samples))
    powers = samples[: len(samples) // size * size].reshape(-1, size).var(1, dtype=np.float64)
    return float(powers[powers >= powers.max() / 10 ** (_ACTIVE_DB / 10)].mean())


def _filtered(samples: np.ndarray, response: np.ndarray) -> np.ndarray:
    """Convolve with an impulse response, and keep the length."""
    from scipy import fft

    size = fft.next_fast_len(len(samples) + len(response), real=True)
    return fft.irfft(fft.rfft(samples, size) * fft.rfft(response, size), size)[: len(samples)]


def _band_limited(samples: np.ndarray, rate: int, low: float, high: float) -> np.ndarray:
    from scipy import fft

    size = fft.next_fast_len(len(samples) + rate // 20, real=True)
    hz = np.maximum(fft.rfftfreq(size, 1 / rate), 1.0)
    gain = ((1 + (low / hz) ** (2 * _POLES)) * (1 + (hz / high) ** (2 * _POLES))) ** -0.5
    return fft.irfft(fft.rfft(samples, size) * gain, size)[: len(samples)]
