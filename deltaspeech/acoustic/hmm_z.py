"""`hmm+z`: the HMM's own Gaussians, read as a product of experts and normalised by Z(s)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from deltaspeech.acoustic.data import TrainingData
from deltaspeech.acoustic.hmm import HMM
from deltaspeech.acoustic.product import ProductModel
from deltaspeech.gaussian.differences import MOST_DIFFERENCES
from deltaspeech.gaussian.incremental import Tables
from deltaspeech.gaussian.jitter import JitterExperts, whole
from deltaspeech.gaussian.trajectory import Experts
from deltaspeech.runtime.validation import LARGEST, check_array, check_variances, require


@dataclass(frozen=True)
class NormalizedHMM(ProductModel[Experts]):
    """A product of diagonal experts. As trained here, it only adds Z(s) to the HMM."""

    experts: Experts

    grammar_scale = 0.5
    tracks_batches = True

    @classmethod
    def train(cls, data: TrainingData) -> Self:
        return cls.of(data.hmm)

    @classmethod
    def of(cls, hmm: HMM) -> Self:
        return cls(hmm, hmm.experts)

    @property
    def parameters(self) -> int:
        shared = self.experts.jitter.size if isinstance(self.experts, JitterExperts) else 0
        return self.hmm.parameters + shared

    @cached_property
    def tables(self) -> Tables:
        return Tables(whole(self.experts))

    def gaussians(self, components: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        variances = 1 / self.experts.precisions[components]
        return self.experts.scaled_means[components] * variances, variances

    def check_stored(self, n_states: int, n_statics: int) -> None:
        super().check_stored(n_states, n_statics)
        experts, shape = self.experts, self.hmm.mixtures.means.shape
        check_variances(experts, "precisions", shape)
        check_array(experts, "scaled_means", shape, -np.inf, np.inf)
        within = (abs(experts.scaled_means) <= LARGEST * experts.precisions).all()
        require(within, experts, "scaled_means", f"means of at most {LARGEST:g}")
        if isinstance(experts, JitterExperts):
            check_variances(experts, "jitter", (None, n_statics))
            is_short = len(experts.jitter) <= MOST_DIFFERENCES
            require(is_short, experts, "jitter", f"at most {MOST_DIFFERENCES} differences")
