"""Triangular mel filters, as each toolkit draws them."""

import numpy as np

from deltaspeech.errors import InputError
from deltaspeech.frontend.settings import MelSettings

# Slaney's scale has 15 steps up to 1 kHz, and then 27 for each factor of 6.4.
_KNEE_HZ, _KNEE_MEL, _LOG_STEP = 1000.0, 15.0, np.log(6.4) / 27


def filter_bank(settings: MelSettings, rate: int, fft_size: int) -> np.ndarray:
    """Return (n_filters, fft_size / 2 + 1) weights, with none of the filters empty."""
    low, high = settings.low_hz, settings.high_hz or rate / 2
    if not low < high <= rate / 2:
        raise InputError(f"audio at {rate} Hz does not hold the band from {low:g} to {high:g} Hz")
    step, bins = rate / fft_size, np.arange(fft_size // 2 + 1)
    draw = _linear_in_hertz if settings.style == "librosa" else _linear_in_mel
    bank = draw(bins * step, low, high, settings.n_filters)
    if settings.style == "htk":  # It leaves out the bin nearest to each limit.
        bank[:, (bins < int(low / step + 1.5)) | (bins > int(high / step - 0.5))] = 0
    if not bank.any(axis=1).all():
        raise InputError(
            f"n_filters: a {fft_size}-point FFT at {rate} Hz leaves some of {settings.n_filters} "
            "filters empty; use fewer filters or a longer window"
        )
    return bank


def _linear_in_mel(hertz: np.ndarray, low: float, high: float, count: int) -> np.ndarray:
    """Draw triangles of height 1, which are linear on the scale mel = 1127 ln(1 + f / 700)."""
    corners = np.linspace(np.log1p(low / 700), np.log1p(high / 700), count + 2)
    bank = 1 - np.abs(np.log1p(hertz / 700) - corners[1:-1, None]) / (corners[1] - corners[0])
    return np.where(bank < 1e-9, 0, bank)


def _linear_in_hertz(hertz: np.ndarray, low: float, high: float, count: int) -> np.ndarray:
    """Draw triangles of area 1, linear in hertz, with corners evenly spaced on Slaney's scale."""
    first, last = (
        _KNEE_MEL * min(f / _KNEE_HZ, 1) + np.log(max(f / _KNEE_HZ, 1)) / _LOG_STEP
        for f in (low, high)
    )
    mels = np.linspace(first, last, count + 2)
    corners = _KNEE_HZ * np.where(
        mels < _KNEE_MEL, mels / _KNEE_MEL, np.exp((mels - _KNEE_MEL) * _LOG_STEP)
    )
    triangles = (corners[n : n + 3] for n in range(count))
    return np.array([np.interp(hertz, c, [0, 2 / (c[2] - c[0]), 0]) for c in triangles])
