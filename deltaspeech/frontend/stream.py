"""Features of audio that arrives in pieces, equal to the last bit to those of the whole."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from deltaspeech.errors import InputError
from deltaspeech.frontend.audio import as_channels
from deltaspeech.frontend.channels import Mixer
from deltaspeech.frontend.deltas import preset_windows
from deltaspeech.frontend.mel import check_duration, check_settings, log_energies, project
from deltaspeech.frontend.settings import MelSettings
from deltaspeech.frontend.sources import as_rate
from deltaspeech.gaussian.windows import Windows
from deltaspeech.runtime.ragged import Ragged


class FeatureStream:
    """`features` for live audio: the results of `push` and then `finish`, stacked, are the same.

    A frame comes out once the frames that its deltas look ahead to are in.
    """

    def __init__(
        self, sample_rate: int, preset: str | MelSettings = "kaldi", windows: Windows | None = None
    ) -> None:
        self._settings, self._rate = MelSettings.of(preset), as_rate(sample_rate)
        if self._settings.style == "librosa":
            raise InputError("librosa's floor depends on the whole recording, so it cannot stream")
        self._windows = windows or preset_windows(self._settings.style)
        self._restart()

    def push(self, samples: ArrayLike) -> np.ndarray:
        """Return the (n, columns) frames that these samples complete. n may be 0."""
        energies = self._energies.push(self._mixer.mix(as_channels(samples)))
        return self._deltas.push(project(energies, self._settings))

    def finish(self) -> np.ndarray:
        """Return the frames held back. The next `push` starts a new recording."""
        energies, deltas = self._energies, self._deltas
        self._restart()
        energies.finish()
        return deltas.finish()

    def _restart(self) -> None:
        self._mixer = Mixer()
        self._energies = EnergyStream(self._rate, self._settings)
        self._deltas = DeltaStream(self._windows)


class EnergyStream:
    """Computes `log_energies` from samples that arrive in pieces."""

    def __init__(self, rate: int, settings: MelSettings) -> None:
        check_settings(rate, settings)
        self._rate, self._settings = rate, settings
        self._window, self._hop = settings.frame_samples(rate)
        self._held = np.empty(0, np.float32)  # the last of the samples
        self._seen = self._next = 0  # the number of samples, and where the next frame starts

    def push(self, samples: np.ndarray) -> np.ndarray:
        self._seen += len(samples)
        if len(self._held):
            samples = np.concatenate([self._held, samples])
        samples = samples[len(samples) - max(self._seen - self._next, 0) :]
        if len(samples) < self._window:
            energies = np.empty((0, self._settings.n_filters + 1), np.float32)
        else:
            energies = log_energies(samples, self._rate, self._settings)
        self._next += len(energies) * self._hop
        self._held = samples[len(energies) * self._hop :].copy()
        return energies

    def finish(self) -> None:
        check_duration(self._seen, self._rate, self._settings)


class DeltaStream:
    """Appends deltas to statics that arrive in pieces, keeping enough context across the cuts."""

    def __init__(self, windows: Windows) -> None:
        self._windows = windows
        self._held = np.empty((0, 0), np.float32)
        self._given = 0  # how many of the held frames have been returned

    def push(self, statics: np.ndarray) -> np.ndarray:
        span, ahead = self._windows.span, self._windows.reach[1]
        self._held = np.concatenate([self._held, statics]) if len(self._held) else statics
        if len(self._held) < span or not len(statics):
            return np.empty((0, len(self._windows) * statics.shape[1]), statics.dtype)
        ready = self._augmented()[self._given : len(self._held) - ahead]
        self._held, self._given = self._held[-span:].copy(), span - ahead
        return ready

    def finish(self) -> np.ndarray:
        return self._augmented()[self._given :]

    def _augmented(self) -> np.ndarray:
        return self._windows.apply_each(Ragged(self._held, np.array([0, len(self._held)]))).values


def with_deltas(blocks: Iterable[np.ndarray], windows: Windows) -> Iterator[np.ndarray]:
    stream = DeltaStream(windows)
    yield from map(stream.push, blocks)
    yield stream.finish()
