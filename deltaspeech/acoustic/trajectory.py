"""`trajectory`: the HMM's states and Gaussians, trained under the normaliser Z(s)."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from deltaspeech.acoustic.algorithms.jitter import difference_covariance
from deltaspeech.acoustic.algorithms.lbfgs import Coordinates, ascend, lbfgs
from deltaspeech.acoustic.algorithms.substates import (
    ComponentAlignment,
    count_frames,
    first_choice,
    realigned,
)
from deltaspeech.acoustic.batch import AlignedBatch
from deltaspeech.acoustic.data import TrainingData
from deltaspeech.acoustic.hmm_z import NormalizedHMM
from deltaspeech.gaussian.jitter import JitterExperts, whole
from deltaspeech.gaussian.trajectory import Experts
from deltaspeech.runtime.shards import Shards
from deltaspeech.trellis.options import ALIGNING, SearchOptions

_N_ITER, _PRIOR_FRAMES = 12, 1.0
_RESCALING_STEPS, _MOST_RESCALING = 6, 4.0
_FIRST_JITTER = 0.5  # the jitter experts' share of the differences' precision, at the start


class Trajectory(NormalizedHMM):
    """The model of `hmm+z`, with means and variances trained to maximise p(c | s)."""

    @classmethod
    def train(
        cls, data: TrainingData, n_iter: int = _N_ITER, rounds: int = 1,
        prior_frames: float = _PRIOR_FRAMES, differences: int = 2,
    ) -> Self:  # fmt: skip
        """Jitter experts are put on the differences of orders 1 to `differences`."""
        model, curve = fit_trajectories(
            cls.of(data.hmm), data.shards, n_iter, rounds, differences, prior_frames
        )
        data.curve.extend(curve)
        return model

    def refitted(
        self, data: TrainingData, n_iter: int = _N_ITER, prior_frames: float = _PRIOR_FRAMES,
        **others: Any,
    ) -> Self:  # fmt: skip
        """Keep the jitter experts and each column's scale, and ascend from the data's own HMM."""
        start = data.hmm.experts
        factor = np.median(self.experts.precisions / self.hmm.experts.precisions, axis=0)
        anchor = replace(
            self.experts, precisions=factor * start.precisions,
            scaled_means=factor * start.scaled_means,
        )  # fmt: skip
        chosen = data.shards.derive(first_choice, data.hmm)
        counts = chosen.sum(count_frames, len(self.log_weights))
        coordinates = Coordinates(anchor, counts, prior_frames)
        experts, _ = ascend(partial(chosen.sum, _likelihood), anchor, coordinates, n_iter // 2)
        return type(self)(data.hmm, experts)


def fit_trajectories[Fitted: NormalizedHMM](
    model: Fitted, aligned: Shards[AlignedBatch], n_iter: int, rounds: int, differences: int,
    prior_frames: float = _PRIOR_FRAMES, search: SearchOptions = ALIGNING,
) -> tuple[Fitted, list[float]]:  # fmt: skip
    """Maximise log p(c | s) on the given alignments, then realign and repeat `rounds` times.

    Returns the model, and its penalised log density per frame after each step.
    """
    chosen, curve = aligned.derive(first_choice, model.hmm), []
    counts = chosen.sum(count_frames, len(model.log_weights))
    anchor = model.experts
    if differences:
        spread = np.diag(difference_covariance(chosen, differences)).reshape(differences, -1)
        jitter = _FIRST_JITTER / differences / spread
        anchor = JitterExperts(anchor.windows, anchor.precisions, anchor.scaled_means, jitter)
    anchor = _rescaled(anchor, chosen, counts, _RESCALING_STEPS * (2 if differences else 1))
    model = replace(model, experts=anchor)
    for done in range(rounds + 1):
        if done:
            chosen = aligned.derive(realigned, model, model.hmm, search)
            counts = chosen.sum(count_frames, len(counts))
        coordinates = Coordinates(anchor, counts, prior_frames)
        experts, values = ascend(
            partial(chosen.sum, _likelihood), model.experts, coordinates, n_iter
        )
        model = replace(model, experts=experts)
        curve += [value / counts.sum() for value in values]
    return model, curve


def _rescaled(
    experts: Experts, chosen: Shards[ComponentAlignment], counts: np.ndarray, n_iter: int
) -> Experts:
    """Scale each column's precisions by the one factor that maximises the likelihood.

    An HMM counts the same evidence in every window, so all its precisions are off together. That
    shared error would make it a poor centre for the prior. Jitter experts are fitted in this way.
    """
    unit, own = (2 / counts.sum()) ** 0.5, experts.precisions.shape[1]

    def scaled(x: np.ndarray) -> Experts:
        factor, rest = np.split(np.exp(np.clip(unit * x, -_MOST_RESCALING, _MOST_RESCALING)), [own])
        new = replace(
            experts, precisions=experts.precisions * factor,
            scaled_means=experts.scaled_means * factor,
        )  # fmt: skip
        if isinstance(new, JitterExperts):
            return replace(new, jitter=new.jitter * rest.reshape(new.jitter.shape))
        return new

    def evaluate(x: np.ndarray) -> tuple[float, np.ndarray]:
        now = whole(scaled(x))
        value, by_precision, by_mean = chosen.sum(_likelihood, now)
        return value, unit * (by_precision * now.precisions + by_mean * now.scaled_means).sum(0)

    return scaled(lbfgs(evaluate, np.zeros(whole(experts).precisions.shape[1]), n_iter)[0])


def _likelihood(
    chosen: ComponentAlignment, experts: Experts
) -> tuple[float, np.ndarray, np.ndarray]:
    scores, by_precision, by_mean = experts.gradient(*chosen, np.ones(len(chosen.utterance)))
    return float(scores.sum()), by_precision, by_mean
