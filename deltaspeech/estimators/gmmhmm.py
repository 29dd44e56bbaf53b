"""A GMM-HMM on the user's own arrays."""

from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from deltaspeech.acoustic.emissions.diagonal import Mixtures
from deltaspeech.acoustic.emissions.full import FullMixtures
from deltaspeech.acoustic.emissions.loglinear import LogLinear
from deltaspeech.estimators import exchange
from deltaspeech.estimators.chain import Chain
from deltaspeech.estimators.hmm import HMMEstimator
from deltaspeech.estimators.initialization import assign_components
from deltaspeech.gaussian.checks import (
    as_parameter,
    as_probabilities,
    as_variances,
    check_positive_definite,
)
from deltaspeech.runtime.ragged import Ragged

_KINDS: dict[str, Any] = {"diagonal": Mixtures, "diag": Mixtures, "full": FullMixtures}


class Parts(NamedTuple):
    """A model's checked parameters. The emissions are over frames minus `origin`."""

    chain: Chain
    emissions: Mixtures | FullMixtures
    origin: np.ndarray


@dataclass(eq=False)
class GMMHMM(HMMEstimator[Parts]):
    """A hidden Markov model with a mixture of Gaussians in each state.

    Parameters
    ----------
    n_states, n_mix
        K states of M Gaussians each.
    topology
        A ``"left-to-right"`` path must end in the last state; an ``"ergodic"`` one ends anywhere.
    n_iter, tol
        Training stops after `n_iter` iterations, or at one that gains less than `tol` nats per
        frame. ``tol=0`` runs them all.
    covariance
        ``"diagonal"`` or ``"full"``.
    variance_floor
        The least variance, as a fraction of the column's (of 1, if the column is constant).
    seed, jobs
        The seed of the initialisation, and the number of threads (all cores by default).
    start, transitions, weights, means, covariances
        (K,), (K, K), (K, M), (K, M, D), and (K, M, D) or (K, M, D, D). `fit` starts from those
        that are set, keeps their zeros, and replaces them all. What the last row of a
        left-to-right model's `transitions` lacks of 1 is its probability of ending.

    Attributes
    ----------
    history
        The training set's log likelihood before each update of the last `fit`.
    converged
        Whether `tol` stopped that training.
    """

    n_states: int
    n_mix: int = 1
    topology: str = "left-to-right"
    n_iter: int = 10
    tol: float = 1e-4
    _: KW_ONLY
    covariance: str = "diagonal"
    means: Any = field(default=None, repr=False)
    _counts_zeros: bool = field(default=False, init=False, repr=False)

    _defined_by = (
        "n_states", "n_mix", "topology", "covariance", "start", "transitions", "weights", "means",
        "covariances",
    )  # fmt: skip

    @property
    def n_parameters(self) -> int:
        """The number of free parameters. Zeros in `start` and `transitions` are not counted."""
        chain, emissions, _ = self.parts()
        chain_count = self.n_states**2 - 1 if self._counts_zeros else chain.parameter_count
        return chain_count + emissions.parameters

    def _fit(self, arrays: list[np.ndarray]) -> None:
        chain, data = self._training_set(arrays)
        origin, variance = self._center(data)
        initial = self._initial(data, origin, variance)
        emissions = self._baum_welch(data, chain, initial, self.variance_floor * variance)
        self._store(
            weights=self._by_state(emissions.weights),
            means=self._by_state(emissions.means + origin),
            covariances=self._by_state(emissions.variances),
        )
        self._counts_zeros = False

    def sample(
        self, n_frames: int | None = None, seed: int | np.random.Generator | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw (T, D) frames and their (T,) states. A left-to-right model can choose T itself."""
        (chain, emissions, origin), rng = self.parts(), np.random.default_rng(seed)
        states = chain.sample(n_frames, rng)
        chosen = self._draw_components(states, emissions.weights, rng)
        noise = rng.normal(size=(len(states), len(origin)))
        for g in np.unique(chosen):
            spread = emissions.variances[g]
            root = np.linalg.cholesky(spread if spread.ndim == 2 else np.diag(spread))
            noise[chosen == g] = noise[chosen == g] @ root.T
        return origin + emissions.means[chosen] + noise, states

    @classmethod
    def from_hmmlearn(cls, model: Any) -> Self:
        """The same model as hmmlearn's `GaussianHMM` or `GMMHMM`: ergodic, with the same zeros."""
        converted = cls(**exchange.from_hmmlearn(model))
        converted._counts_zeros = True  # hmmlearn's estimates can underflow to zero
        return converted

    def to_hmmlearn(self) -> Any:
        """A `GaussianHMM`, or for mixtures a `GMMHMM`. A left-to-right model loses its exit."""
        chain, emissions, origin = self.parts()
        arrays = emissions.weights, emissions.means + origin, emissions.variances
        return exchange.to_hmmlearn(chain, *map(self._by_state, arrays))

    def _checked_parts(self) -> Parts:
        self._require("means", "covariances")
        chain = Chain.of(self.topology, self.n_states, self.start, self.transitions)
        emissions = self._with_given(self._flat(np.ones(self._size())), 0.0)
        origin = np.median(emissions.means[emissions.weights > 0], axis=0)
        return Parts(chain, replace(emissions, means=emissions.means - origin), origin)

    def _prepared(self, frames: np.ndarray) -> tuple[Chain, LogLinear, np.ndarray]:
        chain, emissions, origin = self.parts()
        return chain, emissions.loglinear, frames - origin

    def _get_column_count(self) -> int:
        return len(self.parts().origin)

    def _get_preset_column_count(self) -> int | None:
        return None if self.means is None else self._size()

    def _size(self) -> int:
        return max(1, np.size(np.array(self.means, object)) // (self.n_states * self.n_mix))

    def _flat(self, variance: np.ndarray) -> Any:
        """Return emissions whose components are all equal, with their means at the origin."""
        count = self.n_states * self.n_mix
        spread = np.diag(variance) if self.covariance == "full" else variance
        return _KINDS[self.covariance](
            np.arange(self.n_states + 1) * self.n_mix, np.full(count, 1 / self.n_mix),
            np.zeros((count, len(variance))), np.repeat(spread[None], count, axis=0),
        )  # fmt: skip

    def _with_given(self, emissions: Any, origin: np.ndarray | float) -> Any:
        """Replace the emissions' parameters with those that the user has set."""
        weights, means, variances = emissions.weights, emissions.means, emissions.variances
        if self.weights is not None:
            weights = as_probabilities(self.weights, "weights", self._by_state(weights).shape)
        if self.means is not None:
            means = as_parameter(self.means, "means", self._by_state(means).shape) - origin
        if self.covariances is not None:
            given = as_parameter(self.covariances, "covariances", self._by_state(variances).shape)
            variances = given.reshape(variances.shape)
            check = check_positive_definite if variances.ndim == 3 else as_variances
            check(variances, "covariances")
        means = means.reshape(emissions.means.shape)
        return replace(emissions, weights=weights.ravel(), means=means, variances=variances)

    def _initial(self, data: list[Ragged], origin: np.ndarray, variance: np.ndarray) -> Any:
        emissions, floor = self._flat(variance), self.variance_floor * variance
        count = len(emissions.weights)
        if self.means is None:
            rng = np.random.default_rng(self.seed)
            deviations = np.sqrt(variance)
            assignment = self._assign_states(data, deviations, self.covariance, rng)
            frames, components = assign_components(assignment, self.n_mix, deviations, rng)
            sums = self._by_state(emissions.loglinear.assigned_statistics(frames, components))
            # One average frame of its state keeps a tiny or empty cluster from starting as a spike.
            sizes = np.bincount(components // self.n_mix, minlength=self.n_states).clip(1)
            sums = sums + sums.sum(1, keepdims=True) / sizes[:, None, None]
            emissions = emissions.updated(sums.reshape(count, -1), floor)
        emissions = self._with_given(emissions, origin)
        if self.covariances is None:
            return emissions
        return emissions.updated(np.zeros(emissions.loglinear.coefficients.shape), floor)
