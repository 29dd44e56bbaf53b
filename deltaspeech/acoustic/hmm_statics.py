"""`hmm-statics`: the conventional HMM without deltas, which is the baseline for densities."""

import numpy as np

from deltaspeech.acoustic.algorithms.baum_welch import Trainer, regrown
from deltaspeech.acoustic.data import TrainingData
from deltaspeech.acoustic.hmm import HMM
from deltaspeech.gaussian.windows import Windows


class StaticsHMM(HMM):
    """This HMM has the first pass's states and mixture sizes, and models the statics alone."""

    @classmethod
    def train(cls, data: TrainingData) -> StaticsHMM:
        trainer = Trainer.aligned(data, data.shards, Windows([[1.0]]))
        trainer.grow(data.shards, np.diff(data.hmm.mixtures.first))
        trainer.iterate(data.shards, 4)
        return cls(trainer.hmm.windows, trainer.hmm.mixtures)

    def refitted(self, data: TrainingData) -> StaticsHMM:
        return type(self)(self.windows, regrown(self, data).mixtures)
