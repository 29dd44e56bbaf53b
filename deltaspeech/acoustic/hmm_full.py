"""`hmm+full`: one full-covariance Gaussian a state, with the frames taken to be independent."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from deltaspeech.acoustic.algorithms.baum_welch import FLOOR_SHARE
from deltaspeech.acoustic.algorithms.expectation import aligned_statistics
from deltaspeech.acoustic.batch import AlignedBatch
from deltaspeech.acoustic.data import TrainingData
from deltaspeech.acoustic.emissions.full import FullMixtures
from deltaspeech.acoustic.hmm import WindowedModel
from deltaspeech.acoustic.protocol import Decoder
from deltaspeech.gaussian.windows import Windows
from deltaspeech.runtime.progress import track

# Frames of the pooled covariance. What a few speakers' frames say of a state's covariance holds far
# less for a new speaker than one speaker's frames hold for that speaker.
ONE_SPEAKER, SEVERAL_SPEAKERS = 25.0, 200.0


def smoothing_for(data: TrainingData, smoothing: float) -> float:
    """The given smoothing, or for 0 that which suits the number of training speakers."""
    if smoothing:
        return smoothing
    speakers = set(data.speakers())
    return ONE_SPEAKER if len(speakers) == 1 and None not in speakers else SEVERAL_SPEAKERS


@dataclass(frozen=True)
class FullHMM(WindowedModel):
    """p(o | s) = prod_t N(o_t; m, S), for o = Wc and the mean and covariance of state s_t."""

    windows: Windows
    mixtures: FullMixtures

    density_over = "augmented"

    @classmethod
    def train(cls, data: TrainingData, smoothing: float = 0.0, rounds: int = 1) -> Self:
        """Fit to the first pass's alignments, then realign and fit again `rounds` times.

        Each covariance is mixed with `smoothing` frames of the covariance within all states.
        """
        own, smoothing = data.hmm.mixtures, smoothing_for(data, smoothing)
        model = cls(data.hmm.windows, FullMixtures.spherical(own.means[own.heaviest]))
        for done in track(range(rounds + 1), "Full covariances", rounds + 1):
            if done:
                statistics = data.shards.sum(_realigned_statistics, model)
            else:
                statistics = data.shards.sum(aligned_statistics, model)
            model = cls(model.windows, model.mixtures.smoothed(statistics, smoothing, FLOOR_SHARE))
            total = (model.loglinear.coefficients * statistics).sum()
            data.curve.append(float(total / statistics[:, -1].sum()))
        return model


def _realigned_statistics(batch: AlignedBatch, model: FullHMM) -> np.ndarray:
    return aligned_statistics(Decoder(model).align(batch), model)
