"""Cutting audio into stretches at its pauses, as it arrives and in bounded memory."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from deltaspeech.frontend.pauses import (
    HISTORY,
    NO_ONSET,
    ONSET,
    PAUSE,
    PEAK,
    fresh_state,
    next_pause,
    state_after_pause,
)
from deltaspeech.frontend.settings import MelSettings
from deltaspeech.frontend.stream import EnergyStream

LONGEST_STRETCH = 20  # seconds

# Lengths in frames of 10 ms.
_LONGEST = 100 * LONGEST_STRETCH
_LEAD = 25  # kept before an onset
_SPARED = 5  # at the end of a pause, which are left for the next stretch
_OPENING = 100  # an onset this soon may be a later syllable of speech that was already under way
_DIP = 15  # the quietest so many frames are where unbroken sound is cut

_BANDS = 8
_FAINTEST = 0.3  # in steps of 16-bit audio, the deviation of a noise that is added to the powers
_BLOCK = 1 << 18  # samples analysed at once


class Stretch(NamedTuple):
    """Sound between two pauses, with a margin of each. Times are seconds into the recording."""

    samples: np.ndarray
    start: float
    end: float
    peak: float  # the greatest power that was held for longer than a click


class Pause(NamedTuple):
    """A pause so far."""

    seconds: float
    power: float  # the mean of its last `PAUSE` frames, in the unit of `Stretch.peak`


class Segmenter:
    """Gives each stretch a third of a second after its sound ends, however the audio is divided.

    Sound without a pause is cut, before it lasts `LONGEST_STRETCH`, where it was quietest.
    `confirm_pause` sees each pause with the stretch that it would end, and while it refuses sees
    them again every 50 ms.
    """

    def __init__(
        self,
        rate: int,
        confirm_pause: Callable[[Stretch, Pause], bool] = lambda *_: True,
    ) -> None:
        self._confirm_pause = confirm_pause
        self._pause_ends = range(0)  # the latest run of frames that each complete a pause
        analysis = _analysis(rate)
        self._rate, self._energies = rate, EnergyStream(rate, analysis)
        window, self._hop = analysis.frame_samples(rate)
        self._faintest = (_FAINTEST * window) ** 2 / _BANDS / 5
        # What is held, from frame `_first` on. The samples are joined only when they are needed.
        self._chunks: list[np.ndarray] = []
        self._powers = np.empty((0, _BANDS))
        self._first = self._next = self._cut = 0
        self._state = fresh_state(_BANDS)
        self._follows_pause = False

    def push(self, samples: np.ndarray) -> list[Stretch]:
        """Return the stretches that these mono float32 samples complete."""
        found: list[Stretch] = []
        for low in range(0, len(samples), _BLOCK):
            self._chunks.append(samples[low : low + _BLOCK].copy())
            energies = self._energies.push(self._chunks[-1])[:, :-1].astype(np.float64)
            if len(energies):
                self._powers = np.concatenate([self._powers, np.exp(energies) + self._faintest])
                found += self._scan()
        return found

    def flush(self) -> list[Stretch]:
        """Return the stretch that the recording's end completes, if one is open."""
        if self._state[PEAK] < 0 or not self._chunks:
            return []
        return [self._take(self._first + len(self._samples()) / self._hop)]

    @property
    def next_start(self) -> float:
        """The time in seconds before which no later stretch can start."""
        return self._start() * self._hop / self._rate

    def _scan(self) -> Iterator[Stretch]:
        known = self._first + len(self._powers)
        while self._next < known:
            # Scanning stops at the limit that holds now. An onset can only move the limit on.
            stop = min(known, self._start() + _LONGEST)
            self._next = next_pause(self._powers, self._first, self._next, stop, PAUSE, self._state)
            if self._next < stop:
                yield from self._propose_pause()
                self._next += 1
            elif self._next == self._start() + _LONGEST:
                dip = self._quietest(self._next - _LONGEST // 2, self._next)
                yield self._take(dip)
                self._open(dip, fresh_state(_BANDS))
                self._next = dip
        # Dropping is rare enough that small chunks are not joined again and again.
        needless = min(self._start(), self._next) - HISTORY - self._first
        if needless > _OPENING:
            self._chunks = [self._samples()[needless * self._hop :]]
            self._powers, self._first = self._powers[needless:], self._first + needless

    def _propose_pause(self) -> Iterator[Stretch]:
        """Yield the stretch that ends in the pause up to frame `_next`, if that is confirmed."""
        run, stop = self._pause_ends, self._next + 1
        self._pause_ends = run = range(run.start if run.stop == self._next else self._next, stop)
        if (len(run) - 1) % _SPARED:
            return
        power = self._powers[stop - PAUSE - self._first : stop - self._first].sum() / PAUSE
        pause = Pause((PAUSE + len(run) - 1) * self._hop / self._rate, power)
        if self._confirm_pause(stretch := self._take(stop - _SPARED), pause):
            yield stretch
            self._open(stop - _SPARED, state_after_pause(_BANDS))

    def _open(self, cut: int, state: np.ndarray) -> None:
        self._cut, self._state, self._follows_pause = cut, state, bool(state[PEAK] < 0)

    def _start(self) -> int:
        """The frame at which the open stretch starts, or before which the next one cannot."""
        onset = int(self._state[ONSET])
        if self._follows_pause:
            return max((self._next - HISTORY if onset == NO_ONSET else onset) - _LEAD, self._cut)
        return self._cut if onset < self._cut + _OPENING else onset - _LEAD

    def _quietest(self, low: int, high: int) -> int:
        power = self._powers[low - self._first : high - self._first].sum(1)
        return low + int(np.convolve(power, np.hanning(_DIP), "valid").argmin()) + _DIP // 2

    def _samples(self) -> np.ndarray:
        if len(self._chunks) > 1:
            self._chunks = [np.concatenate(self._chunks)]
        return self._chunks[0]

    def _take(self, end: float) -> Stretch:
        start, hop = self._start(), self._hop
        low, high, held = start * hop, round(end * hop), self._first * hop
        samples = self._samples()[low - held : high - held].copy()
        return Stretch(samples, low / self._rate, high / self._rate, self._state[PEAK])


@lru_cache(maxsize=8)
def _analysis(rate: int) -> MelSettings:
    """Wide bands over the range of speech, above hum and rumble."""
    return MelSettings(
        window_ms=25, preemphasis=0, taper="hann", kind="fbank", n_filters=_BANDS, n_cepstra=_BANDS,
        low_hz=100.0, high_hz=min(rate / 2, 6000),
    )  # fmt: skip
