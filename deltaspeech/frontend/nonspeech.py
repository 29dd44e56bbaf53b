"""Generated sounds that are not speech, from which a recogniser learns its background model."""

from dataclasses import dataclass

import numpy as np

from deltaspeech.frontend.noise import Clicks, Coloured, Restless, Source

_WAVETABLE_SIZE = 1024
_MAX_VOICE_HZ = 350.0  # a lower tone keeps its pitch, since a glide would resemble a vowel
_PADDING_SECONDS = 0.2


@dataclass(frozen=True)
class Tone:
    """A beep, hum, whistle or cry.

    Harmonic k has an amplitude of about ``k ** -rolloff``. The log of the pitch follows a random
    piecewise linear contour around `pitch_hz`, with the standard deviation `glide`.
    """

    pitch_hz: float
    harmonic_count: int
    rolloff: float
    glide: float

    def draw(self, count: int, rate: int, random: np.random.Generator) -> np.ndarray:
        knots = random.normal(0, self.glide, 4 + 3 * count // rate)
        contour = np.interp(np.linspace(0, len(knots) - 1, count), np.arange(len(knots)), knots)
        pitch = self.pitch_hz * np.exp(contour)
        harmonic_count = np.clip(int(rate / 2 / pitch.max()), 1, self.harmonic_count)
        amplitudes = np.arange(1.0, harmonic_count + 1) ** -self.rolloff
        amplitudes *= random.lognormal(0, 0.7, harmonic_count)
        phases = np.exp(2j * np.pi * random.random(harmonic_count))
        wavetable = np.fft.irfft(np.append(0, amplitudes * phases), _WAVETABLE_SIZE)
        positions = np.arange(_WAVETABLE_SIZE + 1) / _WAVETABLE_SIZE
        return np.interp(np.cumsum(pitch / rate) % 1, positions, np.append(wavetable, wavetable[0]))


def generate_nonspeech(rate: int, random: np.random.Generator) -> np.ndarray:
    """Return up to 1.4 s of a random noise or tone over a noise floor, as float32 samples.

    About a third of the sounds are steady, a third start and stop abruptly, and the rest fade.
    """
    samples = _choose_source(random).draw(round(rate * random.uniform(0.15, 1)), rate, random)
    samples = samples / samples.std()
    envelope = random.choice(["steady", "abrupt", "fading"])
    if envelope == "fading":
        samples *= np.hanning(len(samples)) ** random.uniform(0.3, 2)
    if envelope != "steady":
        samples = np.pad(samples, round(_PADDING_SECONDS * rate))
    floor = _choose_colour(random).draw(len(samples), rate, random)
    floor *= 10 ** (-random.uniform(10, 70) / 20) / floor.std()
    return (0.05 * (samples + floor)).astype(np.float32)


def _choose_source(random: np.random.Generator) -> Source:
    colour = _choose_colour(random)
    match random.choice(["coloured", "modulated", "clicks", "tone"], p=[0.3, 0.15, 0.15, 0.4]):
        case "coloured":
            return colour
        case "modulated":
            seconds, mels = 10 ** random.uniform([-1.8, 1.5], [-0.5, 2.6])
            return Restless(colour, random.uniform(4, 16), seconds, mels)
        case "clicks":
            return Clicks(colour, random.uniform(1, 8), 10 ** random.uniform(-2.7, -0.8))
    pitch_hz = np.exp(random.uniform(np.log(40), np.log(3500)))
    harmonic_count = 1 if random.random() < 0.35 else int(random.integers(2, 30))
    glide = 0.15 if pitch_hz > _MAX_VOICE_HZ and random.random() < 0.6 else 0.0
    return Tone(pitch_hz, harmonic_count, random.uniform(0, 2), glide)


def _choose_colour(random: np.random.Generator) -> Coloured:
    ripple = max(random.uniform(-3, 10), 0)
    flutter = max(random.uniform(-6, 8), 0)
    return Coloured(random.uniform(-1, 2.5), ripple, flutter)
