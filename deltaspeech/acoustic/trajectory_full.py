"""`trajectory+full`: the full-covariance Gaussians of `hmm+full`, trained and scored under Z(s)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from deltaspeech.acoustic.algorithms.baum_welch import FLOOR_SHARE
from deltaspeech.acoustic.algorithms.full_ascent import ascend_full
from deltaspeech.acoustic.algorithms.substates import (
    ComponentAlignment,
    first_choice,
    realigned,
    substate_hmm,
)
from deltaspeech.acoustic.batch import AlignedBatch
from deltaspeech.acoustic.data import TrainingData
from deltaspeech.acoustic.emissions.full import FullMixtures
from deltaspeech.acoustic.hmm import HMM
from deltaspeech.acoustic.hmm_full import ONE_SPEAKER, smoothing_for
from deltaspeech.acoustic.product import ProductModel
from deltaspeech.gaussian.differences import MOST_DIFFERENCES
from deltaspeech.gaussian.full_incremental import FullTables
from deltaspeech.gaussian.full_trajectory import FullExperts
from deltaspeech.runtime.shards import Shards
from deltaspeech.runtime.validation import check_array, check_covariances, require
from deltaspeech.trellis.options import ALIGNING, SearchOptions

_PRIOR_FRAMES = 400.0


@dataclass(frozen=True)
class FullTrajectory(ProductModel[FullExperts]):
    """A product of full-covariance experts, trained to maximise p(c | s)."""

    experts: FullExperts

    grammar_scale = 0.35
    search_share = 0.15

    @classmethod
    def train(
        cls, data: TrainingData, n_iter: int = 120, rounds: int = 0, differences: int = 2,
        smoothing: float = 0.0, prior_frames: float = _PRIOR_FRAMES, mixtures: int = 1,
    ) -> Self:  # fmt: skip
        """See `fit`. With several `mixtures` a state, a diagonal HMM chooses among them."""
        model, curve = cls.fit(
            substate_hmm(data, mixtures), data.shards, n_iter, rounds, differences, data.seed,
            smoothing_for(data, smoothing), prior_frames,
        )  # fmt: skip
        data.curve.extend(curve)
        return model

    @classmethod
    def fit(
        cls, hmm: HMM, aligned: Shards[AlignedBatch], n_iter: int, rounds: int, differences: int,
        seed: int, smoothing: float = ONE_SPEAKER, prior_frames: float = _PRIOR_FRAMES,
        search: SearchOptions = ALIGNING,
    ) -> tuple[Self, list[float]]:  # fmt: skip
        """Maximise log p(c | s) on the given alignments, then realign and repeat `rounds` times.

        The experts start as full covariances for the HMM's components, smoothed as in `hmm+full`,
        and a prior holds them near there. Also returns the log density per frame at each step.
        """
        chosen, curve = aligned.derive(first_choice, hmm), list[float]()
        blank = FullMixtures.spherical(hmm.mixtures.means)
        for done in range(rounds + 1):
            anchor = blank.smoothed(chosen.sum(_statistics, hmm, blank), smoothing, FLOOR_SHARE)
            experts, values = ascend_full(
                chosen, hmm.windows, anchor, differences, n_iter, prior_frames, seed
            )
            model, curve = cls(hmm, experts), curve + values
            if done < rounds:
                chosen = aligned.derive(realigned, model, hmm, search)
        return model, curve

    @property
    def parameters(self) -> int:
        (count, n), shared = self.experts.means.shape, len(self.experts.jitter)
        weights = count - (len(self.hmm.mixtures.first) - 1)
        return count * n * (n + 3) // 2 + weights + shared * (shared + 1) // 2

    @cached_property
    def tables(self) -> FullTables:
        return FullTables(self.experts)

    def gaussians(self, components: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        used, place = np.unique(components, return_inverse=True)
        variances = np.einsum("gii->gi", np.linalg.inv(self.experts.precisions[used]))
        return self.experts.means[components], variances[place]

    def independent(self, statics: np.ndarray, components: np.ndarray) -> float:
        return self.experts.independent(statics, components)

    def check_stored(self, n_states: int, n_statics: int) -> None:
        super().check_stored(n_states, n_statics)
        experts, (count, n) = self.experts, self.hmm.mixtures.means.shape
        check_array(experts, "means", (count, n))
        check_covariances(experts, "precisions", (count, n, n))
        sizes = [(order * n_statics,) * 2 for order in range(MOST_DIFFERENCES + 1)]
        require(experts.jitter.shape in sizes, experts, "jitter", "a row for each difference")
        (check_covariances if experts.jitter.size else check_array)(
            experts, "jitter", experts.jitter.shape
        )


def _statistics(chosen: ComponentAlignment, hmm: HMM, mixtures: FullMixtures) -> np.ndarray:
    frames = hmm.frames(chosen.statics.take(chosen.utterance))
    return mixtures.loglinear.assigned_statistics(frames.values, chosen.components.values)
