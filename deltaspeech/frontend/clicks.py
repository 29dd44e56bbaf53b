"""Removing clicks, which would otherwise set a clip's level or be heard as part of a word."""

import numpy as np

_BLOCK = 0.005  # seconds
_PERIOD = 4  # blocks: the longest gap between the pulses of a voice
_LONGEST = 7  # blocks: what lasts longer is no click
_AROUND, _BESIDE = 30, 5  # blocks on each side of a click
# Ratios of a click's amplitude to that of lasting sound: the loudest, and what is near it.
_TOWERING = 5.0
_PROMINENT, _ALONE = 3.0, 16.0
_ABRUPT = 8.0
_HIGH = 0.75  # of full scale


def without_clicks(samples: np.ndarray, rate: int) -> np.ndarray:
    """Replace each click by the sound beside it. Samples that have none are returned as they are.

    A click lasts under 35 ms and is louder than all lasting sound: by far, or clearly and amid
    quiet, or abruptly and near full scale. A plosive's burst and a lip smack are none of these.
    """
    size = round(_BLOCK * rate)
    if len(samples) < 6 * _LONGEST * size:
        return samples
    envelope = np.maximum.reduceat(np.abs(samples), np.arange(0, len(samples), size))
    # A closing bridges the gaps between pulses, and an opening then removes what is short.
    bridged = _running(np.maximum, envelope, _PERIOD)
    lasting = _running(np.minimum, bridged, _PERIOD + _LONGEST)
    loudest = lasting.max()
    high = max(_HIGH, loudest)
    if envelope.max() <= min(_PROMINENT * loudest, high):
        return samples
    lost = len(envelope) - len(lasting)
    around, beside = (
        _running(np.maximum, np.pad(lasting, reach + lost), 2 * reach + lost + 1)
        for reach in (_AROUND, _BESIDE)
    )
    limit = np.clip(_ALONE * around, _PROMINENT * loudest, _TOWERING * loudest)
    if not (clicks := envelope > np.minimum(limit, np.maximum(_ABRUPT * beside, high))).any():
        return samples
    # A click's fading edges go with it.
    within = _running(np.maximum, np.pad(clicks, _LONGEST), 2 * _LONGEST + 1) & (envelope > beside)
    edges = np.flatnonzero(np.diff(within | clicks, prepend=False, append=False)) * size
    return _mended(samples, np.minimum(edges, len(samples)).reshape(-1, 2))


def _mended(samples: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Fill each (low, high) span with the mirror image of what comes before it, or else after."""
    mended = samples.copy()
    for low, high in spans:
        length = high - low
        beside = mended[low - length : low] if low >= length else samples[high : high + length]
        mended[low:high] = np.resize(beside[::-1], length)
    return mended


def _running(extreme: np.ufunc, values: np.ndarray, width: int) -> np.ndarray:
    """The maximum or minimum of every `width` values in a row, by doubling the span."""
    span = 1
    while span < width:
        step = min(span, width - span)
        values, span = extreme(values[:-step], values[step:]), span + step
    return values
