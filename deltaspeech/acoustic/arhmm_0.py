"""`arhmm-0`: `arhmm` at order 0, which is its control."""

from typing import Self

from deltaspeech.acoustic import arhmm
from deltaspeech.acoustic.data import TrainingData


class MemorylessAR(arhmm.SwitchingAR):
    """p(x[t] | state) is a mixture of N(b, S) over the statics, whatever came before."""

    grammar_scale = 0.5

    @classmethod
    def train(  # type: ignore[override]
        cls, data: TrainingData, matrices: str = arhmm.MATRICES, mixtures: int = arhmm.MIXTURES,
        n_iter: int = arhmm.N_ITER, prior_frames: float = arhmm.PRIOR_FRAMES,
    ) -> Self:  # fmt: skip
        return super().train(data, 0, matrices, mixtures, n_iter, prior_frames)
