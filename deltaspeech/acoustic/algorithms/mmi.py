"""Maximum mutual information (MMI) over N-best competitors, for the HMM and trajectory HMM."""

from dataclasses import dataclass, replace

import numpy as np

from deltaspeech.acoustic.algorithms.competitors import Competitors, find_competitors
from deltaspeech.acoustic.algorithms.lbfgs import Coordinates, ascend
from deltaspeech.acoustic.data import TrainingData
from deltaspeech.acoustic.emissions.diagonal import log_weights
from deltaspeech.acoustic.hmm import HMM
from deltaspeech.gaussian.independent import IndependentExperts
from deltaspeech.gaussian.trajectory import Experts
from deltaspeech.trellis.graphs import Weights

# The temperature T over the competitors' mean gap, the prior's strength, and the L-BFGS steps.
SOFTNESS, PRIOR_FRAMES, N_ITER = 0.55, 20.0, 10

_SENTENCES = 50
_NEGLIGIBLE = 1e-3  # a posterior


@dataclass(frozen=True)
class Criterion:
    """F = -T sum over segments of log(1 + sum_h exp((score_h - score_reference) / T + margin))."""

    log_weights: np.ndarray  # of the components
    weights: Weights
    temperature: float
    margin: float  # added to every competitor's divided score

    def log_ratios(self, shard: Competitors, experts: Experts) -> np.ndarray:
        """Return each hypothesis's log score minus that of its segment's reference."""
        components = shard.components
        scores = experts.log_densities(shard.statics, components, shard.segment)
        scores += np.add.reduceat(self.log_weights[components.values], components.offsets[:-1])
        scores += shard.extra_words * (self.weights.scale * shard.word_cost + self.weights.bonus)
        return scores - scores[shard.references][shard.segment]

    def gaps(self, shard: Competitors | None, experts: Experts) -> tuple[float, int]:
        """Return the sum of the competitors' absolute log ratios, and their number."""
        if shard is None:
            return 0.0, 0
        return float(abs(self.log_ratios(shard, experts)).sum()), len(shard.segment) - len(
            shard.statics
        )

    def __call__(
        self, shard: Competitors | None, experts: Experts
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Return F and its gradients with respect to the precisions P and scaled means Pm."""
        if shard is None:
            return 0.0, np.zeros_like(experts.precisions), np.zeros_like(experts.precisions)
        components, segment, first = shard.components, shard.segment, shard.references
        log_ratios = self.log_ratios(shard, experts) / self.temperature + self.margin
        log_ratios[first] = 0.0
        totals = np.logaddexp.reduceat(log_ratios, first)
        gamma = -np.exp(log_ratios - totals[segment])
        gamma[gamma > -_NEGLIGIBLE] = gamma[first] = 0.0
        gamma[first] = -np.add.reduceat(gamma, first)
        some = np.flatnonzero(gamma)
        gradient = experts.gradient(
            shard.statics, components.take(some), segment[some], gamma[some]
        )
        return -self.temperature * float(totals.sum()), gradient.precisions, gradient.scaled_means


def discriminate(
    experts: Experts, hmm: HMM, data: TrainingData, grammar_scale: float, softness: float,
    prior_frames: float, n_iter: int,
) -> Experts:  # fmt: skip
    """Maximise the MMI criterion from maximum-likelihood experts, which centre the prior."""
    weights = data.weights.times(grammar_scale)
    competitors = data.shards.derive(
        find_competitors, hmm, data.recognition, data.weights, _SENTENCES
    )
    criterion = Criterion(log_weights(hmm.mixtures.weights), weights, 1.0, 1.0)
    # Competitors trail by far more in short, easy utterances than in long, hard ones.
    total, count = competitors.sum(criterion.gaps, experts)
    criterion = replace(criterion, temperature=max(softness * total / max(count, 1), 1.0))
    coordinates = Coordinates(experts, np.zeros(len(experts.precisions)), prior_frames)
    return ascend(lambda each: competitors.sum(criterion, each), experts, coordinates, n_iter)[0]


def discriminate_hmm(
    hmm: HMM, data: TrainingData, softness: float = SOFTNESS, prior_frames: float = PRIOR_FRAMES,
    n_iter: int = N_ITER,
) -> HMM:  # fmt: skip
    """Train an HMM's means and variances by MMI. Its mixture weights stay as they are."""
    start = IndependentExperts(**vars(hmm.experts))
    experts = discriminate(start, hmm, data, 1.0, softness, prior_frames, n_iter)
    variances = 1 / experts.precisions
    mixtures = replace(hmm.mixtures, means=experts.scaled_means * variances, variances=variances)
    return replace(hmm, mixtures=mixtures)
