"""Mel statics = log(max(band energies, floor)) @ projection."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from deltaspeech.errors import InputError
from deltaspeech.frontend.banks import filter_bank
from deltaspeech.frontend.settings import MelSettings
from deltaspeech.frontend.spectrum import Analysis, band_energies
from deltaspeech.runtime.jit import kernel
from deltaspeech.runtime.lanes import NARROW, load_at, narrow, store_at

DB = np.log(10) / 10  # one decibel, in log energy

# Per style: the value of a full-scale sample, and the floor under energies on that scale.
SCALES = {"kaldi": (32768.0, 2.0**-23), "htk": (32768.0, 1.0), "librosa": (1.0, 1e-10)}
_LIBROSA_RANGE = 80 * DB


class _Tables(NamedTuple):
    analysis: Analysis
    gain: float
    floor: float


def statics(samples: np.ndarray, rate: int, settings: MelSettings) -> np.ndarray:
    """Compute (T, n_columns) float32 statics from a whole recording's mono float32 samples."""
    energies = log_energies(padded(samples, rate, settings), rate, settings)
    return project(within_range(energies, settings), settings)


def padding(rate: int, settings: MelSettings) -> tuple[int, int]:
    """Return the zeros before and after a recording. Only librosa centres its frames."""
    window = settings.frame_samples(rate)[0] if settings.style == "librosa" else 0
    return window - window // 2, window // 2


def padded(samples: np.ndarray, rate: int, settings: MelSettings) -> np.ndarray:
    return np.pad(samples, padding(rate, settings)) if settings.style == "librosa" else samples


def check_settings(rate: int, settings: MelSettings) -> None:
    """Refuse settings that cannot work at this rate, before there is any audio."""
    _tables(settings, rate)


def check_duration(n_samples: int, rate: int, settings: MelSettings) -> None:
    if n_samples < (window := settings.frame_samples(rate)[0]):
        raise InputError(
            f"the audio lasts {1000 * n_samples / rate:.4g} ms, "
            f"less than one {1000 * window / rate:.3g} ms window"
        )


def log_energies(samples: np.ndarray, rate: int, settings: MelSettings) -> np.ndarray:
    """Return (T, n_filters + 1) log energies: the bands, then the whole frame.

    The number of frames is T = 1 + (samples - window) // hop.

    A frame depends on its own samples alone, to the last bit, so a signal may be cut into blocks
    at any multiple of the hop.
    """
    tables = _tables(settings, rate)
    check_duration(len(samples), rate, settings)
    energies = band_energies(samples, *tables)
    if settings.range_db:
        ratio = 10 ** (-settings.range_db / (10 if settings.spectrum == "power" else 20))
        bands = energies[:, :-1]
        np.maximum(bands, bands.max(axis=1, keepdims=True) * ratio, out=bands)
    return np.log(energies, out=energies)


def within_range(
    energies: np.ndarray, settings: MelSettings, peak: float | None = None
) -> np.ndarray:
    """Floor the bands in place at 80 dB under `peak`, or their maximum, as only librosa does."""
    if settings.style == "librosa":
        bands = energies[:, :-1]
        top = float(bands.max()) if peak is None else peak
        np.maximum(bands, np.float32(top - _LIBROSA_RANGE), out=bands)
    return energies


def project(energies: np.ndarray, settings: MelSettings) -> np.ndarray:
    """Transform `log_energies` to (T, n_columns) statics."""
    width = settings.n_columns
    out = np.empty(len(energies) * width + NARROW, np.float32)
    _project(energies, _projection(settings), width, out)
    return out[:-NARROW].reshape(-1, width)


def taper_of(settings: MelSettings, rate: int) -> np.ndarray:
    """Return the weights of a frame's samples."""
    name, window = settings.taper, settings.frame_samples(rate)[0]
    if name == "hann":
        return np.hanning(window + 1)[:-1]
    return np.hanning(window) ** 0.85 if name == "povey" else np.hamming(window)


@lru_cache(maxsize=32)
def _projection(settings: MelSettings) -> np.ndarray:
    """Return the liftered DCT-II or the identity, (n_filters + 1, n_columns padded to vectors)."""
    n, orders, style = settings.n_filters, np.arange(settings.n_cepstra), settings.style
    if settings.kind == "fbank":
        matrix = np.eye(n + 1, k=1)
    else:
        matrix = np.zeros((n + 1, len(orders)))
        matrix[:n] = np.sqrt(2 / n) * np.cos(np.pi / n * np.outer(np.arange(n) + 0.5, orders))
        if style != "htk":  # HTK's transform is not orthonormal.
            matrix[:n, 0] = np.sqrt(1 / n)
        if lifter := settings.lifter:
            matrix *= 1 + lifter / 2 * np.sin(np.pi * (orders + (style == "librosa")) / lifter)
    if settings.energy == "raw":
        matrix[:, 0] = np.arange(n + 1) == n
    if settings.energy == "none":
        matrix = matrix[:, 1:]
    elif style == "htk":
        matrix = np.roll(matrix, -1, axis=1)
    if style == "librosa":
        matrix = matrix / DB
    return np.pad(matrix, [(0, 0), (0, -settings.n_columns % NARROW)]).astype(np.float32, order="C")


@lru_cache(maxsize=32)
def _tables(settings: MelSettings, rate: int) -> _Tables:
    window, hop = settings.frame_samples(rate)
    if not NARROW <= window <= 1 << 16:
        raise InputError(
            f"window_ms: at {rate} Hz the window has {window} samples, not {NARROW} to {1 << 16}"
        )
    (scale, floor), exponent = SCALES[settings.style], 2 if settings.spectrum == "power" else 1
    # The kernel's gain is for power, and the bank makes up the difference.
    bank = filter_bank(settings, rate, settings.fft_size(rate)) * scale ** (exponent - 2)
    taper, centring = taper_of(settings, rate), float(settings.style == "kaldi")
    analysis = Analysis.of(taper, hop, settings.preemphasis, bank, centring, exponent)
    return _Tables(analysis, scale**2, floor)


@kernel
def _project(rows: np.ndarray, matrix: np.ndarray, width: int, out: np.ndarray) -> None:
    """rows @ matrix[:, :width], flat. BLAS would round a row differently as the batch grows.

    A row's last store runs into the next row, which then overwrites it; `out` has room to spare.
    """
    for t in range(len(rows)):
        for column in range(0, width, NARROW):
            total = narrow(0)
            for j in range(len(matrix)):
                total = total + narrow(rows[t, j]) * load_at(matrix, j * matrix.shape[1] + column)
            store_at(out, t * width + column, total)
