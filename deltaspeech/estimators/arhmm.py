"""A switching autoregressive HMM on the user's own arrays."""

from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from deltaspeech.acoustic.emissions.diagonal import log_weights
from deltaspeech.acoustic.emissions.loglinear import LogLinear
from deltaspeech.acoustic.emissions.regressions import Regressions, check_form, lagged
from deltaspeech.errors import InputError
from deltaspeech.estimators.chain import Chain
from deltaspeech.estimators.hmm import HMMEstimator, select_emissions
from deltaspeech.estimators.initialization import (
    Assignment,
    assign_components,
    cluster_dynamics,
    cluster_residuals,
)
from deltaspeech.estimators.inputs import read_table
from deltaspeech.gaussian.checks import (
    as_parameter,
    as_probabilities,
    as_variances,
    check_positive_definite,
)
from deltaspeech.gaussian.regression import pooled
from deltaspeech.gaussian.windows import Windows
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.trellis.posteriors import forward_backward
from deltaspeech.williams.difference import DifferenceForm


class Parts(NamedTuple):
    """A model's checked parameters, over frames minus the first frame's mean, `origin`."""

    chain: Chain
    regressions: Regressions
    origin: np.ndarray
    opening: np.ndarray

    def frames(self, frames: np.ndarray) -> Ragged:
        centred = frames - self.origin
        return lagged(
            Ragged(centred, np.array([0, len(centred)])), self.regressions.order, self.opening
        )


@dataclass(frozen=True)
class _Regularized:
    """Regressions with their prior, as Baum-Welch takes them."""

    regressions: Regressions
    prior: np.ndarray
    prior_frames: float

    @property
    def loglinear(self) -> LogLinear:
        return self.regressions.loglinear

    def updated(self, statistics: np.ndarray, floor: np.ndarray) -> Self:
        new = self.regressions.updated(statistics, floor, self.prior, self.prior_frames)
        return replace(self, regressions=new)

    def log_prior(self) -> float:
        return self.regressions.log_prior(self.prior, self.prior_frames)


@dataclass(eq=False)
class ARHMM(HMMEstimator[Parts]):
    """An HMM in whose state k, x[t] ~ N(b_k + sum_i A_ki x[t-i], S_k), or a mixture of such.

    Every frame is scored. x[0] has a diagonal Gaussian of its own, whatever the state, and stands
    in for the frames before it.

    Parameters
    ----------
    n_states, order
        K states that each look p frames back.
    n_mix
        M regressions in each state.
    matrices
        The form of A and S: ``"diagonal"`` or ``"full"``.
    prior_frames
        Each regression is fitted as if it had also seen so many frames of the average one.
    topology, n_iter, tol, variance_floor, seed, jobs
        As for `GMMHMM`.
    start, transitions, weights, coefficients, offsets, covariances, opening
        (K,), (K, K), (K, M), (K, M, p, D), (K, M, D), (K, M, D), and the (2, D) mean and variance
        of x[0]. Full matrices give `coefficients` and `covariances` another axis of D. A_1 comes
        first. `fit` starts from those that are set, and keeps the zeros among the probabilities.
        Without `fit`, set `coefficients` and `covariances`; by default x[0] is then N(0, I).

    Attributes
    ----------
    history
        The log likelihood before each update of the last `fit`, plus the log prior's change so far.
    converged
        Whether `tol` stopped that training.
    """

    n_states: int
    order: int = 1
    _: KW_ONLY
    n_mix: int = 1
    matrices: str = "diagonal"
    topology: str = "left-to-right"
    n_iter: int = 10
    tol: float = 1e-4
    prior_frames: float = 1.0
    coefficients: Any = field(default=None, repr=False)
    offsets: Any = field(default=None, repr=False)
    opening: Any = field(default=None, repr=False)

    _defined_by = (
        "n_states", "n_mix", "order", "matrices", "topology", "start", "transitions", "weights",
        "coefficients", "offsets", "covariances", "opening",
    )  # fmt: skip

    def __post_init__(self) -> None:
        super().__post_init__()
        check_form(self.order, self.matrices)

    @property
    def n_parameters(self) -> int:
        """The number of free parameters, with those of `opening` unless it was set by hand."""
        chain, regressions, _, opening = self.parts()
        fits_opening = self.order > 0 and self.get_params()["opening"] is None
        return chain.parameter_count + regressions.parameters + fits_opening * opening.size

    def _fit(self, arrays: list[np.ndarray]) -> None:
        chain, data = self._training_set(arrays)
        origin, variance = self._center(data)
        opening, floor = self._opening(data, origin, variance), self.variance_floor * variance
        data = [lagged(shard, self.order, opening) for shard in data]
        initial = self._initial(data, chain, origin, variance)
        trained = self._baum_welch(data, chain, initial, floor, _Regularized.log_prior)
        estimates = self._arrays(trained.regressions.shifted(origin))
        self._store(opening=np.stack([opening[0] + origin, opening[1]]), **estimates)

    def difference_forms(
        self, windows: Windows | ArrayLike | None = None
    ) -> list[list[DifferenceForm]]:
        """Return each state's and component's B_i and M, by default for backward differences."""
        parts = self.parts()
        lags, offsets, covariances = parts.regressions.shifted(parts.origin).dense()
        forms = [DifferenceForm.of(a, s, windows, b) for a, b, s in zip(lags, offsets, covariances)]
        return [forms[low : low + self.n_mix] for low in range(0, len(forms), self.n_mix)]

    def score_differences(
        self, frames: ArrayLike, windows: Windows | ArrayLike | None = None
    ) -> float:
        """Compute `score` again, scoring each frame after the first from its differences."""
        parts, forms = self.parts(), self.difference_forms(windows)
        values = read_table(frames, "frames", len(parts.origin), self._column_names)
        seen = forms[0][0].observe(np.pad(values, [(self.order, 0), (0, 0)], "edge"))
        each = np.array([[form.log_likelihoods(seen) for form in state] for state in forms])
        weights = log_weights(parts.regressions.weights).reshape(self.n_states, -1, 1)
        scores = np.logaddexp.reduce(each + weights, axis=1).T
        if self.order:
            scores[0] = parts.frames(values[:1]).values[0, -1]
        graphs = parts.chain.graph.followed_by(np.zeros(1, np.int64))
        return float(forward_backward(graphs, Ragged.of([scores.ravel()])).log_likelihood[0])

    def sample(
        self, n_frames: int | None = None, seed: int | np.random.Generator | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw (T, D) frames and their (T,) states. A left-to-right model can choose T itself."""
        (chain, regressions, origin, opening), rng = self.parts(), np.random.default_rng(seed)
        states, (lags, offsets, covariances) = chain.sample(n_frames, rng), regressions.dense()
        chosen, order = self._draw_components(states, regressions.weights, rng), self.order
        roots = np.linalg.cholesky(covariances)
        frames = np.empty((order + len(states), len(origin)))
        frames[: order + 1] = np.sqrt(opening[1]) * rng.normal(size=len(origin))
        oldest_first = lags[:, ::-1].swapaxes(1, 2).reshape(*offsets.shape, order * len(origin))
        for t, g in list(enumerate(chosen))[min(order, 1) :]:
            mean = offsets[g] + oldest_first[g] @ frames[t : t + order].ravel()
            frames[t + order] = mean + roots[g] @ rng.normal(size=len(origin))
        return frames[order:] + origin, states

    def _checked_parts(self) -> Parts:
        self._require(*(["coefficients"] if self.order else []), "covariances")
        chain = Chain.of(self.topology, self.n_states, self.start, self.transitions)
        origin, variance = self._given_opening(self._size())
        regressions = self._with_given(self._flat(np.ones(len(origin)))).shifted(-origin)
        return Parts(chain, regressions, origin, np.stack([0 * origin, variance]))

    def _prepared(self, frames: np.ndarray) -> tuple[Chain, LogLinear, np.ndarray]:
        parts = self.parts()
        return parts.chain, parts.regressions.loglinear, parts.frames(frames).values

    def _get_column_count(self) -> int:
        return len(self.parts().origin)

    def _get_preset_column_count(self) -> int | None:
        return None if self.covariances is None else self._size()

    def _size(self) -> int:
        each = np.size(np.array(self.covariances, object)) // (self.n_states * self.n_mix)
        return max(1, round(each**0.5) if self.matrices == "full" else each)

    def _flat(self, variance: np.ndarray) -> Regressions:
        first = np.arange(self.n_states + 1) * self.n_mix
        return Regressions.flat(first, self.order, self.matrices, variance)

    def _arrays(self, regressions: Regressions) -> dict[str, np.ndarray]:
        """Return the regressions' parameters, with the names and shapes of the attributes."""
        lags, offsets, covariances = regressions.dense()
        if self.matrices != "full":
            lags, covariances = (np.einsum("...ii->...i", x).copy() for x in (lags, covariances))
        names = "weights", "coefficients", "offsets", "covariances"
        arrays = regressions.weights, lags, offsets, covariances
        return dict(zip(names, map(self._by_state, arrays)))

    def _with_given(self, old: Regressions) -> Regressions:
        """Replace the regressions' parameters with those that the user has set."""
        arrays, (count, blocks, size) = self._arrays(old), old.offsets.shape
        for name, array in arrays.items():
            if (given := getattr(self, name)) is not None:
                check = as_probabilities if name == "weights" else as_parameter
                arrays[name] = check(given, name, array.shape)
        covariances = arrays["covariances"].reshape(old.covariances.shape)
        as_variances(np.einsum("...ii->...i", covariances), "covariances")
        check_positive_definite(covariances, "covariances")
        lags = arrays["coefficients"].reshape(count, self.order, blocks, size, size)
        return Regressions(
            old.first, arrays["weights"].ravel(),
            lags.transpose(0, 2, 3, 1, 4).reshape(old.matrices.shape),
            arrays["offsets"].reshape(old.offsets.shape), covariances,
        )  # fmt: skip

    def _given_opening(self, size: int) -> np.ndarray:
        if self.opening is None:
            return np.stack([np.zeros(size), np.ones(size)])
        opening = as_parameter(self.opening, "opening", (2, size))
        if opening[1].min() <= 0:
            raise InputError("opening: every variance, in its second row, must be positive")
        return opening

    def _opening(self, data: list[Ragged], origin: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Return the Gaussian of x[0]. Unless it is set, fit it with one frame of smoothing."""
        if self.opening is not None:
            return self._given_opening(len(origin)) - [origin, 0 * origin]
        firsts = np.concatenate([shard.values[shard.offsets[:-1]] for shard in data])
        return np.stack(
            [firsts.mean(0), (len(firsts) * firsts.var(0) + variance) / (len(firsts) + 1)]
        )

    def _initial(
        self, data: list[Ragged], chain: Chain, origin: np.ndarray, variance: np.ndarray
    ) -> _Regularized:
        """Initialise from the most likely clustering: of values, residuals or dynamics."""
        rng = np.random.default_rng(self.seed)
        deviations = np.sqrt(variance)
        rows = [_fill_first_rows(shard) for shard in data] if self.order else data
        assignments = [self._assign_states(rows, deviations, self.matrices, rng)]
        if self.topology == "ergodic" and self.order and self.coefficients is None:
            assignments.append(
                cluster_residuals(rows, self.n_states, self.n_mix, deviations, self.matrices, rng)
            )
            size = self.n_states, self.n_mix, self.order
            assignments.append(cluster_dynamics(rows, *size, deviations, rng))
        candidates = [
            self._regress(assign_components(states, self.n_mix, deviations, rng), origin, variance)
            for states in assignments
        ]
        return select_emissions(candidates, data, chain, self.variance_floor * variance)

    def _regress(
        self, assignment: Assignment, origin: np.ndarray, variance: np.ndarray
    ) -> _Regularized:
        """Fit each component to its frames, and apply the parameters that are set."""
        flat = self._flat(variance)
        floor = self.variance_floor * variance
        statistics = flat.loglinear.assigned_statistics(*assignment)
        prior = pooled(flat.moments(statistics))
        guess = flat.updated(statistics, floor, prior, self.prior_frames + 10).shifted(origin)
        if self.coefficients is not None:
            guess = replace(guess, offsets=0 * guess.offsets)
        start = self._with_given(guess).shifted(-origin)
        return _Regularized(start, prior, self.prior_frames).updated(0 * statistics, floor)


def _fill_first_rows(shard: Ragged) -> Ragged:
    """Copy lagged frames, with each sequence's second row for its first, which holds no values."""
    values = shard.values.copy()
    starts = shard.offsets[:-1][shard.lengths > 1]
    values[starts] = values[starts + 1]
    return shard.like(values)
