"""`arhmm`: the switching AR-HMM, in which each state predicts the statics from their past."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from deltaspeech.acoustic.algorithms.baum_welch import FLOOR_SHARE
from deltaspeech.acoustic.algorithms.expectation import expect
from deltaspeech.acoustic.algorithms.substates import substate_hmm
from deltaspeech.acoustic.batch import AlignedBatch, Batch
from deltaspeech.acoustic.data import TrainingData
from deltaspeech.acoustic.emissions.loglinear import LogLinear
from deltaspeech.acoustic.emissions.regressions import Regressions, check_form, lagged
from deltaspeech.acoustic.hmm import HMM, MixtureModel
from deltaspeech.gaussian.regression import pooled
from deltaspeech.runtime.progress import track
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.runtime.validation import LEAST_VARIANCE, check_array, require

MATRICES, MIXTURES, N_ITER, PRIOR_FRAMES = "full", 2, 1, 50.0
_OPENING_PRIOR = 10.0  # average frames, added to the utterances' first ones


@dataclass(frozen=True)
class SwitchingAR(MixtureModel):
    """p(x[t] | its past, state) is a mixture of N(b + sum A_i x[t-i], S)."""

    regressions: Regressions
    opening: np.ndarray  # (2, D) the mean and variance of an utterance's first frame

    grammar_scale = 0.3

    @classmethod
    def train(
        cls, data: TrainingData, order: int = 1, matrices: str = MATRICES,
        mixtures: int = MIXTURES, n_iter: int = N_ITER, prior_frames: float = PRIOR_FRAMES,
    ) -> Self:  # fmt: skip
        """Baum-Welch, from the first pass's alignment to its states and Gaussians.

        Each component is drawn towards the average one by `prior_frames` frames.
        """
        check_form(order, matrices)
        hmm = substate_hmm(data, mixtures)
        everywhere, starts = data.shards.sum(_moments)
        variance = _gaussian(everywhere)[1]
        floor = FLOOR_SHARE * variance
        opening = _gaussian(starts + _OPENING_PRIOR * everywhere / everywhere[0])
        fitted = Regressions.flat(hmm.mixtures.first, order, matrices, variance)
        statistics = data.shards.sum(_first_statistics, cls(fitted, opening), hmm)
        prior = pooled(fitted.moments(statistics))
        fitted = fitted.updated(statistics, floor, prior, prior_frames)
        start = fitted.log_prior(prior, prior_frames)
        for _ in track(range(n_iter), "Baum-Welch", n_iter):
            found = expect(data.shards, cls(fitted, opening))
            penalty = fitted.log_prior(prior, prior_frames) - start
            data.curve.append((found.log_likelihood + penalty) / found.frames)
            fitted = fitted.updated(found.statistics, floor, prior, prior_frames)
        return cls(fitted, opening)

    @property
    def parameters(self) -> int:
        return self.regressions.parameters + self.opening.size * (self.regressions.order > 0)

    @property
    def loglinear(self) -> LogLinear:
        return self.regressions.loglinear

    def check_stored(self, n_states: int, n_statics: int) -> None:
        self.regressions.check_stored(n_states, n_statics)
        check_array(self, "opening", (2, n_statics))
        require(self.opening[1].min() >= LEAST_VARIANCE, self, "opening", "positive variances")

    def frames(self, statics: Ragged) -> Ragged:
        return lagged(statics, self.regressions.order, self.opening)


def _moments(batch: Batch) -> tuple[np.ndarray, ...]:
    """Return (3, D) sums of 1, x and x^2 over all frames, and over utterances' first frames."""
    values = batch.statics.values.astype(np.float64)
    parts = values, values[batch.statics.offsets[:-1]]
    return tuple(np.stack([(part**power).sum(0) for power in range(3)]) for part in parts)


def _gaussian(sums: np.ndarray) -> np.ndarray:
    mean = sums[1] / sums[0]
    return np.stack([mean, np.maximum(sums[2] / sums[0] - mean**2, 1e-4)])


def _first_statistics(batch: AlignedBatch, model: SwitchingAR, hmm: HMM) -> np.ndarray:
    paths = batch.paths
    components = hmm.components(batch.statics, paths.utterance, paths.states)
    frames = model.frames(batch.statics).take(paths.utterance)
    return model.loglinear.assigned_statistics(frames.values, components.values)
