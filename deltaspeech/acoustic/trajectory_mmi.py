"""`trajectory+mmi`: the trajectory HMM after discriminative training."""

from collections.abc import Sequence
from typing import Any, Self

from deltaspeech.acoustic.algorithms import mmi
from deltaspeech.acoustic.data import TrainingData
from deltaspeech.acoustic.hmm_z import NormalizedHMM


class DiscriminativeTrajectory(NormalizedHMM):
    """The experts of `trajectory`, moved to favour each transcript over its competitors."""

    discriminative = True

    @classmethod
    def builds_on(cls, settings: Any) -> Sequence[str]:
        return ("trajectory",)

    @classmethod
    def train(  # type: ignore[override]
        cls, data: TrainingData, start: NormalizedHMM, softness: float = mmi.SOFTNESS,
        prior_frames: float = mmi.PRIOR_FRAMES, n_iter: int = mmi.N_ITER,
    ) -> Self:  # fmt: skip
        experts = mmi.discriminate(
            start.experts, start.hmm, data, cls.grammar_scale, softness, prior_frames, n_iter
        )
        return cls(start.hmm, experts)
