"""Sound from statics: the inverse mel transform, then Griffin-Lim for the phase."""

import math

import numpy as np
from numpy.typing import ArrayLike

from deltaspeech.errors import InputError
from deltaspeech.frontend import mel
from deltaspeech.frontend.banks import filter_bank
from deltaspeech.frontend.lazy_librosa import lazy_librosa
from deltaspeech.frontend.settings import MelSettings
from deltaspeech.frontend.sources import as_rate
from deltaspeech.runtime.arrays import as_frames

_ITERATIONS = 32
_LOUDEST = 80.0  # a log energy; full scale is under 35
_LEAST_RESPONSE = 0.1  # of the pre-emphasis filter, which is nearly 0 at 0 Hz


def to_audio(
    statics: ArrayLike, sample_rate: int, preset: str | MelSettings = "kaldi"
) -> np.ndarray:
    """Return float32 samples whose `mfcc` or `fbank` under this preset is near the (T, D) statics.

    The statics hold no pitch, so the result sounds whispered. It is the same on every call.
    """
    settings, rate = MelSettings.of(preset), as_rate(sample_rate)
    mel.check_settings(rate, settings)
    frames = as_frames(statics, "statics", settings.n_columns).astype(np.float64)
    window, hop = settings.frame_samples(rate)
    size, extra = settings.fft_size(rate), math.ceil(window / hop)
    magnitudes = np.pad(_magnitudes(frames, rate, settings, size), [(extra, extra), (0, 0)], "edge")
    with lazy_librosa() as librosa:
        samples = librosa.griffinlim(
            magnitudes.T.astype(np.float32),
            n_iter=_ITERATIONS,
            hop_length=hop,
            win_length=window,
            n_fft=size,
            window=mel.taper_of(settings, rate),
            rng=np.random.RandomState(0),
        )
    # librosa centres its frames, and the repeated ones at each end are there to be cut off.
    before, after = mel.padding(rate, settings)
    start = extra * hop - window // 2 + before
    return samples[start : start + max((len(frames) - 1) * hop + window - before - after, 1)]


def _magnitudes(frames: np.ndarray, rate: int, settings: MelSettings, size: int) -> np.ndarray:
    """Return the (T, size / 2 + 1) spectra of the tapered frames, on a full scale of 1."""
    matrix = mel.project(np.eye(settings.n_filters + 1, dtype=np.float32), settings)
    logs = frames @ np.linalg.pinv(matrix.astype(np.float64), 1e-6)
    if logs.max() > _LOUDEST:
        raise InputError("statics: too large to be those of any sound under this preset")
    # Each frame is solved on its own scale, or the loud ones would set the solver's tolerance.
    peaks, bank = logs[:, :-1].max(1, keepdims=True), filter_bank(settings, rate, size)
    with lazy_librosa() as librosa:
        spectra = librosa.util.nnls(bank, np.exp(logs[:, :-1] - peaks).T).T * np.exp(peaks)
    magnitudes = np.sqrt(spectra) if settings.spectrum == "power" else spectra
    response = abs(1 - settings.preemphasis * np.exp(-2j * np.pi * np.fft.rfftfreq(size)))
    magnitudes = magnitudes / np.maximum(response, _LEAST_RESPONSE)
    if settings.energy == "raw":  # By Parseval's theorem, the energy before the taper is this.
        taper = mel.taper_of(settings, rate)
        energies = 2 * (magnitudes**2).sum(1, keepdims=True) / (size * np.mean(taper**2))
        magnitudes *= np.sqrt(np.exp(logs[:, -1:]) / np.maximum(energies, 1e-300))
    return magnitudes / mel.SCALES[settings.style][0]
