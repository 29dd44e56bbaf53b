"""What the GMM-HMM and the AR-HMM share: Baum-Welch, scoring and decoding."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from deltaspeech.acoustic.emissions.diagonal import log_weights
from deltaspeech.acoustic.emissions.loglinear import LogLinear
from deltaspeech.estimators.base import SequenceEstimator
from deltaspeech.estimators.chain import Chain, Decoding, draw
from deltaspeech.estimators.initialization import (
    Assignment,
    center_frames,
    cluster_frames,
    segment_sequences,
)
from deltaspeech.gaussian.outliers import typical_variance, warn_about_outliers
from deltaspeech.runtime.ragged import Ragged, batches
from deltaspeech.runtime.shards import Shards
from deltaspeech.trellis.posteriors import forward_backward

_LEAST_OCCUPANCY = 1e-8
_TRIAL_SHARDS = 2  # on which alternative initialisations are compared
_TRIAL_ITERATIONS = 3


class Emissions(Protocol):
    @property
    def loglinear(self) -> LogLinear: ...

    def updated(self, statistics: np.ndarray, floor: np.ndarray) -> Self: ...


class _Options:
    """The options that each HMM declares as fields itself, because their positions differ."""

    n_states: int
    n_mix: int
    topology: str
    n_iter: int
    tol: float


@dataclass(eq=False, kw_only=True)
class HMMEstimator[PartsT](SequenceEstimator[PartsT], _Options):
    """An HMM with a mixture in each state, whose frames can be scored one at a time."""

    start: Any = field(default=None, repr=False)
    transitions: Any = field(default=None, repr=False)
    weights: Any = field(default=None, repr=False)
    covariances: Any = field(default=None, repr=False)

    def decode(self, X: Any, lengths: ArrayLike | None = None) -> Decoding:
        """Return the Viterbi paths' total log likelihood, and their states as `predict` does.

        Parameters
        ----------
        X, lengths
            As for `fit`.
        """
        sequences = self._read(X, None, lengths)
        scores, paths = zip(*(Chain.decode(*self._prepared(x)) for x in sequences.arrays))
        return Decoding(sum(scores), sequences.format_results(list(paths)))

    def predict(self, X: Any, lengths: ArrayLike | None = None) -> Any:
        """Return the Viterbi states: (N,) for a table, or a list of (T,) arrays for a list.

        Parameters
        ----------
        X, lengths
            As for `fit`.
        """
        return self.decode(X, lengths).states

    def posteriors(self, X: Any, lengths: ArrayLike | None = None) -> Any:
        """Return each frame's state probabilities: (N, K) for a table, or a list for a list.

        Parameters
        ----------
        X, lengths
            As for `fit`.
        """
        sequences = self._read(X, None, lengths)
        tables = [Chain.posteriors(*self._prepared(frames)) for frames in sequences.arrays]
        return sequences.format_results(tables)

    predict_proba = posteriors  # the name that scikit-learn's meta-estimators call

    def _score_sequences(self, arrays: list[np.ndarray]) -> float:
        total = 0.0
        for frames in arrays:
            chain, emissions, prepared = self._prepared(frames)
            total += float(chain.log_likelihoods(emissions, Ragged.of([prepared]))[0])
        return total

    def _prepared(self, frames: np.ndarray) -> tuple[Chain, LogLinear, np.ndarray]:
        """Return the chain, the emissions, and validated frames as those emissions read them."""
        raise NotImplementedError

    def _training_set(self, arrays: list[np.ndarray]) -> tuple[Chain, list[Ragged]]:
        """Return the chain to start from, and copies of the sequences in shards."""
        lengths = [len(frames) for frames in arrays]
        duration = sum(lengths) / len(lengths) / self.n_states if self.topology != "ergodic" else 2
        chain = Chain.of(self.topology, self.n_states, self.start, self.transitions, duration)
        chain.check_lengths(lengths)
        return chain, list(batches(arrays))

    def _center(self, data: list[Ragged]) -> tuple[np.ndarray, np.ndarray]:
        """Centre the shards in place. Return the origin and the columns' robust variances."""
        return center_and_check(data)

    def _assign_states(
        self, data: list[Ragged], deviations: np.ndarray, covariance: str, rng: np.random.Generator
    ) -> Assignment:
        """Assign a sample of frames to states, by the leading columns that `deviations` covers."""
        if self.topology == "ergodic":
            return cluster_frames(data, self.n_states, self.n_mix, deviations, covariance, rng)
        return segment_sequences(data, self.n_states, self.n_mix, deviations, rng)

    def _baum_welch[Emitter: Emissions](
        self, data: list[Ragged], chain: Chain, emissions: Emitter, floor: np.ndarray,
        log_prior: Callable[[Emitter], float] = lambda _: 0.0,
    ) -> Emitter:  # fmt: skip
        """Train the model, store its chain, and return its emissions.

        The change in `log_prior` since the start is added to the log likelihood.
        """
        first_prior = log_prior(emissions)

        def iterate(shards: Shards[Ragged], model: tuple[Chain, Emitter]) -> tuple[float, Any]:
            chain, emissions = model
            total, counts, statistics = shards.sum(expectations, chain, emissions.loglinear)
            total += log_prior(emissions) - first_prior
            return total, (chain.updated(counts), emissions.updated(statistics, floor))

        chain, emissions = self._run_em(iterate, (chain, emissions), data, self.n_iter, self.tol)
        self._store(start=chain.start, transitions=chain.transitions)
        return emissions

    def _by_state(self, array: np.ndarray) -> np.ndarray:
        """Reshape an array with a row for each component to (K, M, ...)."""
        return array.reshape(self.n_states, self.n_mix, *array.shape[1:])

    def _draw_components(
        self, states: np.ndarray, weights: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Draw a mixture component for each state of a path."""
        return states * self.n_mix + draw(self._by_state(log_weights(weights))[states], rng)


def center_and_check(data: list[Ragged]) -> tuple[np.ndarray, np.ndarray]:
    """Centre shards in place and warn about outliers. Return the origin and robust variances."""
    origin, variance = center_frames(data)
    blocks = [shard.values for shard in data]
    warn_about_outliers(variance, blocks, origin)
    return origin, typical_variance(variance, blocks)


def select_emissions[Emitter: Emissions](
    candidates: list[Emitter], data: list[Ragged], chain: Chain, floor: np.ndarray
) -> Emitter:
    """Return the initial emissions that are the most likely after a short trial of EM."""
    if len(candidates) == 1:
        return candidates[0]
    shards = data[:: -(-len(data) // _TRIAL_SHARDS)]

    def score_after_update(emissions: Emitter) -> float:
        trial_chain = chain
        for _ in range(_TRIAL_ITERATIONS):
            results = [expectations(shard, trial_chain, emissions.loglinear) for shard in shards]
            total, arc_counts, statistics = (np.sum(values, axis=0) for values in zip(*results))
            trial_chain = trial_chain.updated(arc_counts)
            emissions = emissions.updated(statistics, floor)
        return float(total)

    return max(candidates, key=score_after_update)


def expectations(
    frames: Ragged, chain: Chain, emissions: LogLinear
) -> tuple[float, np.ndarray, np.ndarray]:
    """The E-step returns one shard's log likelihood, arc counts and emission statistics."""
    found = forward_backward(*chain.trellis(emissions, frames), floor=_LEAST_OCCUPANCY)
    statistics = emissions.statistics(frames.values, found.shares)
    return float(found.log_likelihood.sum()), found.arc_counts, statistics
