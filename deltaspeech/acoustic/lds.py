"""The switching linear dynamical system as an acoustic model.

In state s and its sub-state g, with x carried across every boundary:

    x[t] = A_s x[t-1] + b_s + w,  w ~ N(0, Q_s)
    y[t] = C_s x[t] + d_g + v,    v ~ N(0, diag r_g)
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from deltaspeech.acoustic.algorithms.substates import (
    ComponentAlignment,
    first_choice,
    proposals,
    realigned,
    substate_hmm,
)
from deltaspeech.acoustic.data import TrainingData
from deltaspeech.acoustic.emissions.diagonal import log_weights, owners, updated_weights
from deltaspeech.acoustic.hmm import HMM
from deltaspeech.acoustic.protocol import PathModel
from deltaspeech.errors import InputError
from deltaspeech.gaussian import kalman
from deltaspeech.gaussian.kalman import ObservationModel, RegimeSequence, TransitionModel
from deltaspeech.gaussian.regression import UNSEEN, centred, least_squares, pooled, regress
from deltaspeech.gaussian.sums import sums_by, totals_by
from deltaspeech.runtime.progress import track
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.runtime.validation import (
    check_array,
    check_covariances,
    check_variances,
    check_weights,
    require,
)
from deltaspeech.trellis.graphs import Paths
from deltaspeech.trellis.search import Tracker

_FLOOR = 0.02  # of r, over the hmm's typical variance
_SMOOTHING = 0.4  # the share of the prior's frames that r gets: it has fewer parameters


@dataclass(frozen=True)
class SwitchingLDS(PathModel):
    """For S states, G sub-states, k latent and D observed values. Row S opens an utterance."""

    hmm: HMM  # proposes the sub-states
    weights: np.ndarray  # (G,)
    transitions: np.ndarray  # (S + 1, k, k) A
    drifts: np.ndarray  # (S + 1, k) b
    noises: np.ndarray  # (S + 1, k, k) Q
    loadings: np.ndarray  # (S, D, k) C
    offsets: np.ndarray  # (G, D) d
    variances: np.ndarray  # (G, D) r

    grammar_scale = 0.7
    tracks_batches = True
    first_memory = 0.7  # A, before training

    @classmethod
    def train(
        cls, data: TrainingData, latent: int = 8, observe: str = "augmented", mixtures: int = 1,
        n_iter: int = 3, rounds: int = 1, prior_frames: float = 50.0,
    ) -> Self:  # fmt: skip
        """EM on the first pass's paths, then `rounds` more times on those of its own search.

        Each state is drawn towards the average one by `prior_frames` frames.
        """
        if observe not in ("statics", "augmented"):
            raise InputError(f"lds.observe: expected statics or augmented, got {observe!r}")
        size = data.hmm.mixtures.means.shape[1]
        size //= len(data.hmm.windows) if observe == "statics" else 1
        if not 1 <= latent <= size:
            raise InputError(f"lds.latent: expected 1 to {size}, the values observed; got {latent}")
        hmm = substate_hmm(data, mixtures)
        chosen = data.shards.derive(first_choice, hmm)
        model = cls._initial(hmm, pooled(chosen.sum(_residual_moments, hmm, size)), latent)
        floor = _FLOOR * np.median(hmm.mixtures.variances[:, :size], axis=0)
        for done in range(rounds + 1):
            if done:
                chosen = data.shards.derive(realigned, model, model.hmm)
            for _ in track(range(n_iter), "EM", n_iter):
                total, dynamics, observations = chosen.sum(_expect, model)
                data.curve.append(total / dynamics[:, -1, -1].sum())
                model = model._with_transitions(dynamics, prior_frames)._with_observations(
                    observations, floor, prior_frames
                )
        return model

    def refitted(self, data: TrainingData, **options: Any) -> Self:
        """Train anew, but without the search for alignments of its own."""
        return self.train(data, **{**options, "rounds": 0})

    @classmethod
    def _initial(cls, hmm: HMM, covariance: np.ndarray, k: int) -> Self:
        """The hmm's Gaussians, with the principal components of their residuals as x."""
        mixtures, size = hmm.mixtures, len(covariance)
        n, spread = len(mixtures.first) - 1, np.sqrt(np.diag(covariance).clip(1e-12))
        values, vectors = np.linalg.eigh(covariance / np.outer(spread, spread))
        loadings = spread[:, None] * vectors[:, -k:] * np.sqrt(0.7 * values[-k:].clip(1e-6))
        memory = np.append(np.full(n, cls.first_memory), 0)[:, None, None]
        return cls(
            hmm, mixtures.weights, memory * np.eye(k), np.zeros((n + 1, k)),
            (1 - memory**2) * np.eye(k), np.repeat(loadings[None], n, axis=0),
            mixtures.means[:, :size], 0.6 * mixtures.variances[:, :size],
        )  # fmt: skip

    @property
    def density_over(self) -> str:  # type: ignore[override]
        whole = self.offsets.shape == self.hmm.mixtures.means.shape
        return self.hmm.density_over if whole else "statics"

    @property
    def parameters(self) -> int:
        dynamics = self.transitions[:-1].size + (self.noises.size + 3 * self.drifts.size) // 2
        free_weights = len(self.weights) - len(self.loadings)
        return dynamics + self.loadings.size + 2 * self.offsets.size + free_weights

    @property
    def memoryless(self) -> np.ndarray:
        """Whether each of the S + 1 rows has its A held at 0."""
        return np.arange(len(self.transitions)) == len(self.loadings)

    @cached_property
    def states(self) -> np.ndarray:
        """The state of each sub-state."""
        return owners(self.hmm.mixtures.first)

    @cached_property
    def tables(self) -> tuple[TransitionModel, ObservationModel]:
        observations = ObservationModel.of(self.loadings[self.states], self.offsets, self.variances)
        observations = observations._replace(
            constant=observations.constant + log_weights(self.weights)
        )
        return TransitionModel.of(self.transitions, self.drifts, self.noises), observations

    def check_stored(self, n_states: int, n_statics: int) -> None:
        self.hmm.check_stored(n_states, n_statics)
        count, augmented = self.hmm.mixtures.means.shape
        _, size, k = check_array(self, "loadings", (n_states, None, None))
        require(size in (n_statics, augmented), self, "loadings", "a row for each observed value")
        check_weights(self, "weights", self.hmm.mixtures.first)
        check_array(self, "transitions", (n_states + 1, k, k))
        check_array(self, "drifts", (n_states + 1, k))
        check_covariances(self, "noises", (n_states + 1, k, k))
        check_array(self, "offsets", (count, size))
        check_variances(self, "variances", (count, size))

    def observed(self, statics: Ragged) -> np.ndarray:
        frames = statics if self.density_over == "statics" else self.hmm.frames(statics)
        return frames.values.astype(np.float64)

    def regimes(self, chosen: ComponentAlignment) -> RegimeSequence:
        statics, components, utterance = chosen
        observation = components.values.astype(np.int64)
        transition = self.states[observation]
        transition[components.offsets[:-1]] = len(self.loadings)
        return RegimeSequence(statics.rows(utterance), transition, observation)

    def path_scores(self, statics: Ragged, paths: Paths) -> np.ndarray:
        components = self.hmm.components(statics, paths.utterance, paths.states)
        regimes = self.regimes(ComponentAlignment(statics, components, paths.utterance))
        return np.bincount(components.owners, self.regime_scores(statics, regimes), len(paths))

    def regime_scores(self, statics: Ragged, regimes: RegimeSequence) -> np.ndarray:
        """Each update's log density, given those before it in its sequence."""
        order, scores = self.order_of(regimes), np.empty(len(regimes.frame))
        scores[order] = kalman.frame_scores(
            *self.tables, self.observed(statics), regimes.take(order)
        )
        return scores

    def order_of(self, regimes: RegimeSequence) -> np.ndarray | slice:
        """The order in which the filter is to take these updates."""
        return slice(None)

    def batch_tracker(self, statics: Ragged, frame: np.ndarray, state: np.ndarray) -> Tracker:
        return _Tracker(self, statics, frame, state)

    def _with_transitions(self, moments: np.ndarray, prior_frames: float) -> Self:
        """The M-step for A, b and Q. The prior is of states with the average covariance."""
        k, rows = self.drifts.shape[1], self.memoryless
        moments[rows, k:-1] = moments[rows, :, k:-1] = 0
        prior = np.repeat(pooled(moments[:-1])[None], len(moments), axis=0)
        prior[-1, k:] = prior[-1, :, k:] = 0
        matrices, drifts, noises = regress(moments, k, prior, prior_frames)
        seen = moments[:, -1:, -1:] > UNSEEN
        return replace(
            self,
            transitions=np.where(seen, matrices, self.transitions),
            drifts=np.where(seen[:, 0], drifts, self.drifts),
            noises=np.where(seen, noises, self.noises),
        )

    def _with_observations(
        self, observations: tuple[np.ndarray, ...], floor: np.ndarray, prior_frames: float
    ) -> Self:
        """The M-step for C and d given r, then for r.

        It takes each sub-state's sums of (x, 1)(x, 1)', y (x, 1)' and y^2.
        """
        latent, cross, squares = observations
        first, (count, mean, scatter) = self.hmm.mixtures.first, centred(latent)
        count, sums = count[:, 0], cross[:, :, -1]
        safe, cross = np.maximum(count, UNSEEN), cross[:, :, :-1] - sums[:, :, None] * mean.mT
        # Each row of each state's C is a least-squares fit, with sub-states weighted by 1 / r.
        precisions, spans = 1 / self.variances, list(map(slice, first[:-1], first[1:]))
        grams = np.stack([np.tensordot(precisions[s], scatter[s], (0, 0)) for s in spans])
        targets = np.add.reduceat(cross * precisions[:, :, None], first[:-1])[:, :, None]
        share = prior_frames / count.sum()
        loadings = least_squares(targets + share * targets.sum(0), grams + share * grams.sum(0))
        visited = np.add.reduceat(count, first[:-1])[:, None] > UNSEEN
        loadings = np.where(visited, loadings[:, :, 0], self.loadings)
        own, seen = loadings[self.states], count > UNSEEN
        errors = squares - sums**2 / safe + ((own @ scatter - 2 * cross) * own).sum(2)
        smoothing = _SMOOTHING * prior_frames
        variances = (errors + smoothing * errors.sum(0) / count.sum()) / (safe + smoothing)
        return replace(
            self,
            weights=updated_weights(first, self.weights, count[:, 0] + (prior_frames > 0)),
            loadings=loadings,
            offsets=np.where(seen, sums / safe - (own @ mean)[:, :, 0], self.offsets),
            variances=np.maximum(np.where(seen, variances, self.variances), floor),
        )


class _Tracker:
    """A Kalman filter for each hypothesis. Two banks of beliefs take turns to be the parents."""

    def __init__(
        self, model: SwitchingLDS, statics: Ragged, frame: np.ndarray, state: np.ndarray
    ) -> None:
        self.model, self.frames, self.frame = model, model.observed(statics), frame.astype(np.int64)
        self.components, self.option_scores = proposals(model.hmm, statics, frame, state)
        self.beliefs, self.totals = model.tables[0].beliefs(2), np.zeros(1)

    def advance(
        self, t: int, parent: np.ndarray, point: np.ndarray, option: np.ndarray
    ) -> np.ndarray:
        model, n, observation = self.model, len(parent), self.components[point, option]
        if 2 * n > len(self.beliefs.means):
            old, self.beliefs = self.beliefs, model.tables[0].beliefs(4 * n)
            for kept, room in zip(old, self.beliefs):
                room[: len(kept)] = kept
        transition = model.states[observation] if t else np.full(n, len(model.loadings))
        scores, _ = kalman.advance(
            *model.tables, self.frames, RegimeSequence(self.frame[point], transition, observation),
            self.beliefs, 2 * parent + t % 2, np.arange(1 - t % 2, 2 * n, 2),
        )  # fmt: skip
        self.totals = self.totals[parent] + scores
        return self.totals


def _residual_moments(chosen: ComponentAlignment, hmm: HMM, size: int) -> np.ndarray:
    frames = hmm.frames(chosen.statics).take(chosen.utterance).values
    errors = (frames - hmm.mixtures.means[chosen.components.values])[:, :size]
    errors = np.column_stack([errors, np.ones(len(errors))])
    return (errors.T @ errors)[None]


def _expect(chosen: ComponentAlignment, model: SwitchingLDS) -> tuple[Any, ...]:
    """The E-step returns the log likelihood, and the sums for transitions and sub-states."""
    frames, regimes, n = model.observed(chosen.statics), model.regimes(chosen), len(model.weights)
    regimes = regimes.take(model.order_of(regimes))
    found = kalman.smoothed(*model.tables, frames, regimes)
    frames = frames.take(regimes.frame, axis=0)
    latent = np.column_stack([found.means, np.ones(len(frames))])
    moments = sums_by(regimes.observation, n, latent, latent)
    moments[:, :-1, :-1] += totals_by(regimes.observation, n, found.covariances)
    observations = (
        moments,
        sums_by(regimes.observation, n, latent, frames).mT,
        totals_by(regimes.observation, n, frames**2),
    )
    return (
        found.log_likelihood,
        kalman.transition_moments(found, regimes.transition, len(model.drifts)),
        observations,
    )
