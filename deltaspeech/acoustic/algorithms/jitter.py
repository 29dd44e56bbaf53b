"""How much the statics jitter: the covariance from which jitter experts start."""

import numpy as np

from deltaspeech.acoustic.algorithms.substates import ComponentAlignment
from deltaspeech.gaussian.differences import with_differences
from deltaspeech.gaussian.windows import Windows
from deltaspeech.runtime.shards import Shards

_RIDGE, _LEAST_VARIANCE = 1e-2, 1e-4  # for columns that repeat, and for constant ones


def difference_covariance(chosen: Shards[ComponentAlignment], order: int) -> np.ndarray:
    """(order * D, order * D): the mean products of the differences of orders 1 to `order`."""
    products, n_frames = chosen.sum(_products, with_differences(Windows([[1.0]]), order))
    covariance = products / max(n_frames, 1)
    return covariance + np.diag(_RIDGE * np.diag(covariance) + _LEAST_VARIANCE)


def _products(chosen: ComponentAlignment, windows: Windows) -> tuple[np.ndarray, int]:
    statics = chosen.statics.take(chosen.utterance)
    values = windows.apply_each(statics).values[:, statics.values.shape[1] :].astype(np.float64)
    return values.T @ values, len(values)
