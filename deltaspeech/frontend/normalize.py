"""Mean and variance normalisation that is safe on any amount of audio."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from deltaspeech.runtime.arrays import as_frames
from deltaspeech.runtime.ragged import Ragged

PRIOR_FRAMES = 100.0
_TINY = 1e-10


def cmvn(statics: ArrayLike) -> np.ndarray:
    """Bring each column of (T, D) frames to mean 0 and, unless it is constant, variance 1."""
    frames = as_frames(statics, "statics")
    centred = frames - frames.mean(0, dtype=np.float64)
    return (centred / np.sqrt(np.maximum(centred.var(0), _TINY))).astype(frames.dtype)


def group_moments(statics: Ragged, active: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Return the count, sum and sum of squares of each group's active frames, (groups, 3, D)."""
    values = statics.values.astype(np.float64) * active[:, None]
    terms = np.broadcast_to(active[:, None], values.shape).astype(np.float64), values, values**2
    each = np.stack([np.add.reduceat(term, statics.offsets[:-1]) for term in terms], axis=1)
    moments = np.zeros((group.max() + 1, *each.shape[1:]))
    np.add.at(moments, group, each)
    return moments


@dataclass(frozen=True)
class Normalizer:
    """Standardises each group of utterances by its own moments, drawn towards the training set's.

    The training set counts as `prior_frames` frames. A speaker with minutes of audio is normalised
    fully. One short word, whose mean says more about the word than the speaker, hardly moves.
    """

    mean: np.ndarray
    variance: np.ndarray
    prior_frames: float

    @classmethod
    def of(cls, moments: np.ndarray, prior_frames: float) -> Normalizer:
        """Take the prior mean and variance from the training set's (3, D) moments."""
        mean = moments[1] / moments[0]
        return cls(mean, np.maximum(moments[2] / moments[0] - mean**2, _TINY), prior_frames)

    def apply(self, statics: Ragged, active: np.ndarray, group: np.ndarray) -> Ragged:
        count, total, squares = group_moments(statics, active, group).swapaxes(0, 1)
        weight, scatter = count + self.prior_frames, squares - total**2 / np.maximum(count, 1)
        mean = (total + self.prior_frames * self.mean) / weight
        variance = (scatter + self.prior_frames * self.variance) / weight
        rows = np.repeat(group, statics.lengths)
        scale = np.maximum(variance, _TINY) ** -0.5
        return statics.like(((statics.values - mean[rows]) * scale[rows]).astype(np.float32))
