"""`hmm+mmi`: the first pass's HMM after discriminative training."""

from typing import Self

from deltaspeech.acoustic.algorithms import mmi
from deltaspeech.acoustic.data import TrainingData
from deltaspeech.acoustic.hmm import HMM


class DiscriminativeHMM(HMM):
    discriminative = True

    @classmethod
    def train(
        cls, data: TrainingData, softness: float = mmi.SOFTNESS,
        prior_frames: float = mmi.PRIOR_FRAMES, n_iter: int = mmi.N_ITER,
    ) -> Self:  # fmt: skip
        hmm = mmi.discriminate_hmm(data.hmm, data, softness, prior_frames, n_iter)
        return cls(hmm.windows, hmm.mixtures)
