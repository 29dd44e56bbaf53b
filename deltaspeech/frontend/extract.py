"""Features from a file or an array, in one call."""

import os
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from deltaspeech.errors import InputError
from deltaspeech.frontend.audio import as_samples, joined, open_audio, resample_blocks
from deltaspeech.frontend.deltas import preset_windows
from deltaspeech.frontend.mel import padding, project, statics, within_range
from deltaspeech.frontend.settings import MelSettings
from deltaspeech.frontend.sources import as_rate
from deltaspeech.frontend.stream import EnergyStream
from deltaspeech.gaussian.windows import Windows
from deltaspeech.runtime.files import PathLike
from deltaspeech.runtime.ragged import Ragged


def mfcc(
    path_or_samples: PathLike | ArrayLike,
    sample_rate: int | None = None,
    preset: str | MelSettings = "kaldi",
) -> np.ndarray:
    """Compute mel-frequency cepstra, (T, 13) float32, or the statics that the settings describe.

    Parameters
    ----------
    path_or_samples
        An audio file, or an array of shape (samples,) or (samples, channels): int16, int32, or
        floats in [-1, 1]. Channels are averaged, after turning over any of opposite polarity.
    sample_rate
        An array's rate, which must be given. A file is resampled to it, if it is given.
    preset
        ``"kaldi"``, ``"htk"``, ``"librosa"``, or settings of your own.
    """
    settings = MelSettings.of(preset)
    wanted = None if sample_rate is None else as_rate(sample_rate)
    if isinstance(path_or_samples, str | os.PathLike):
        energies = joined(_energy_blocks(path_or_samples, wanted, settings))
        return project(within_range(energies, settings), settings)
    if wanted is None:
        raise InputError("sample_rate: an array of samples needs its rate")
    return statics(as_samples(path_or_samples), wanted, settings)


def fbank(
    path_or_samples: PathLike | ArrayLike, sample_rate: int | None = None, preset: str = "kaldi"
) -> np.ndarray:
    """Return a preset's log mel filter bank, (T, n_filters) float32. The arguments are `mfcc`'s."""
    return mfcc(path_or_samples, sample_rate, MelSettings.preset(preset, kind="fbank"))


def features(
    path_or_samples: PathLike | ArrayLike,
    sample_rate: int | None = None,
    preset: str | MelSettings = "kaldi",
    windows: Windows | None = None,
) -> np.ndarray:
    """Compute `mfcc` with deltas and delta-deltas, (T, 39). `windows` replaces the preset's."""
    settings = MelSettings.of(preset)
    frames = mfcc(path_or_samples, sample_rate, settings)
    batch = Ragged(frames, np.array([0, len(frames)]))
    return (windows or preset_windows(settings.style)).apply_each(batch).values


def statics_blocks(
    path: PathLike, rate: int | None, settings: MelSettings, stretch: tuple = ()
) -> Iterator[np.ndarray]:
    """Yield the `mfcc` of a file's (start, end, channel) block by block, in constant memory."""
    peak = None
    if settings.style == "librosa":  # Its floor takes a pass of its own, unless one block is all.
        peak, count = -np.inf, 0
        for energies in _energy_blocks(path, rate, settings, stretch):
            peak, count = max(peak, float(energies[:, :-1].max())), count + 1
        if count == 1:
            yield project(within_range(energies, settings), settings)
            return
    for energies in _energy_blocks(path, rate, settings, stretch):
        yield project(within_range(energies, settings, peak), settings)


def _energy_blocks(
    path: PathLike, rate: int | None, settings: MelSettings, stretch: tuple = ()
) -> Iterator[np.ndarray]:
    with open_audio(path, *stretch) as (blocks, own_rate):
        rate = rate or own_rate
        stream = EnergyStream(rate, settings)
        blocks = resample_blocks(blocks, own_rate, rate)
        if any(zeros := padding(rate, settings)):
            blocks = _padded(blocks, *zeros)
        yield from filter(len, map(stream.push, blocks))
        stream.finish()


def _padded(blocks: Iterator[np.ndarray], before: int, after: int) -> Iterator[np.ndarray]:
    held = np.pad(next(blocks), (before, 0))
    for block in blocks:
        yield held
        held = block
    yield np.pad(held, (0, after))
