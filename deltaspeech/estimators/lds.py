"""A linear dynamical system on the user's own arrays."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from deltaspeech.errors import InputError
from deltaspeech.estimators.base import SequenceEstimator
from deltaspeech.estimators.inputs import read_table
from deltaspeech.gaussian import kalman
from deltaspeech.gaussian.checks import as_count, as_covariance, as_numbers, as_variances
from deltaspeech.gaussian.kalman import Filtered, Smoothed
from deltaspeech.gaussian.outliers import typical_variance, warn_about_outliers
from deltaspeech.gaussian.regression import floored, least_squares
from deltaspeech.gaussian.statespace import StateSpace, entropy
from deltaspeech.runtime.arrays import refuse_masked
from deltaspeech.runtime.ragged import Ragged, batches
from deltaspeech.runtime.shards import Shards

_NAMES = tuple(each.name for each in fields(StateSpace))
_SHARD_FRAMES = 4096
_GUESS_FRAMES = 50_000


@dataclass(eq=False)
class LDS(SequenceEstimator[StateSpace]):
    """x[t] = A x[t-1] + N(0, Q), y[t] = C x[t] + d + N(0, R), x[0] ~ N(m1, Q1).

    A NaN or masked entry of y is missing, and is marginalised.

    Parameters
    ----------
    n_latent
        k, the size of x.
    n_iter, tol
        Training stops after `n_iter` iterations, or at one that gains less than `tol` nats per
        frame. ``tol=0`` runs them all.
    covariance
        The form of R, ``"diagonal"`` or ``"full"``, unless `noise` is set.
    variance_floor
        The least R, as a fraction of the column's variance (of 1, if the column is constant).
    frozen
        The parameters that `fit` leaves as they were set. As a mapping, it can give a boolean mask
        of the frozen entries of `transition`, `loadings` or `offset`.
    seed, jobs
        The seed of the initialisation, and the number of threads (all cores by default).
    transition, state_noise, loadings, offset, noise, start_mean, start_covariance
        A (k, k), Q (k, k), C (D, k), d (D,), R (D,) or (D, D), m1 (k,) and Q1 (k, k). `fit` starts
        from those that are set. To use a model without `fit`, set A, C and R; the other means then
        default to 0 and the other covariances to I.

    Attributes
    ----------
    history
        The training set's log likelihood before each update of the last `fit`, which is the free
        energy after each E-step.
    converged
        Whether `tol` stopped that training.
    """

    n_latent: int
    n_iter: int = 10
    tol: float = 1e-4
    _: KW_ONLY
    covariance: str = "diagonal"
    frozen: Iterable[str] | Mapping[str, ArrayLike] = ()
    transition: Any = field(default=None, repr=False)
    state_noise: Any = field(default=None, repr=False)
    loadings: Any = field(default=None, repr=False)
    offset: Any = field(default=None, repr=False)
    noise: Any = field(default=None, repr=False)
    start_mean: Any = field(default=None, repr=False)
    start_covariance: Any = field(default=None, repr=False)

    _defined_by = ("n_latent", *_NAMES)
    _allows_missing: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.frozen, Mapping):
            self.frozen = (self.frozen,) if isinstance(self.frozen, str) else tuple(self.frozen)
        for name in self.frozen:
            if name not in _NAMES:
                raise InputError(f"frozen: expected some of {', '.join(_NAMES)}; got {name!r}")

    @property
    def n_parameters(self) -> int:
        """The entries that are not frozen, less the changes of latent basis that they permit."""
        system = self.parts()
        free = self._free(system)
        count = 0
        for name, mask in free.items():
            is_symmetric = name in ("state_noise", "noise", "start_covariance") and mask.ndim == 2
            count += int((np.triu(mask) if is_symmetric else mask).sum())
        return count - _count_basis_changes(system, free)

    def _fit(self, arrays: list[np.ndarray]) -> None:
        data = list(batches(arrays, _SHARD_FRAMES))
        mean, variance = _column_moments(data)
        blocks = [shard.values for shard in data]
        warn_about_outliers(variance, blocks)
        variance_scale = typical_variance(variance, blocks)
        system = self._system(len(mean), self._guess(data, mean, variance))
        free, floor = self._free(system), self.variance_floor * variance_scale

        def iterate(shards: Shards[Ragged], old: StateSpace) -> tuple[float, StateSpace]:
            total, transition_moments, observation_moments = shards.sum(_expectations, old)
            return total, old.updated(transition_moments, observation_moments, free, floor)

        system = self._run_em(iterate, system, data, self.n_iter, self.tol)
        self._store(**{name: getattr(system, name) for name in _NAMES})

    def score(self, X: Any, y: Any = None, *, lengths: ArrayLike | None = None) -> Any:
        """Return the total log likelihood, or for an (N, T, D) array that of each sequence.

        Parameters
        ----------
        X, y, lengths
            As for `fit`.
        """
        if _is_stack(X) and y is None and lengths is None:
            return kalman.frame_scores(*self._problem(X)).sum(-1)
        return super().score(X, y, lengths=lengths)

    def predict(self, X: Any, lengths: ArrayLike | None = None) -> Any:
        """Return the smoothed latent means: (N, k) for a table, or a list for a list.

        Parameters
        ----------
        X, lengths
            As for `fit`.
        """
        sequences = self._read(X, None, lengths)
        return sequences.format_results([self.smooth(frames).means for frames in sequences.arrays])

    def filter(self, frames: ArrayLike) -> Filtered:
        """Return the mean and covariance of each x[t] given y up to t, and log p(y).

        An (N, T, D) stack gives (N, T, k) means, and the covariances that its sequences share.
        """
        return kalman.filtered(*self._problem(frames))

    def smooth(self, frames: ArrayLike) -> Smoothed:
        """As `filter`, but given all y, and with cov(x[t+1], x[t])."""
        return kalman.smoothed(*self._problem(frames))

    def joint_cost(self, latents: ArrayLike, frames: ArrayLike) -> float:
        """Return -log p(x, y) for (T, k) latents. The smoothed means minimise it."""
        (system, observed), k = self._with(frames), self.n_latent
        zeros = np.zeros((len(observed), k, k))
        point = Smoothed(as_numbers(latents, "latents", (len(observed), k)), zeros, zeros[1:], 0.0)
        return -system.expected_log_joint(observed, point)

    def free_energy(self, frames: ArrayLike, posterior: Smoothed) -> float:
        """Return E log p(x, y) + the entropy, under a result of `smooth` from any model.

        It is at most `score`, and equal to it for this model's own posterior.
        """
        system, observed = self._with(frames)
        refuse_masked(posterior, "posterior")
        as_numbers(posterior.means, "posterior.means", (len(observed), self.n_latent))
        return system.expected_log_joint(observed, posterior) + entropy(posterior)

    def sample(
        self, n_frames: int, seed: int | np.random.Generator | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw (T, D) frames and their (T, k) latents."""
        system, rng = self.parts(), np.random.default_rng(seed)
        draws = rng.normal(size=(as_count(n_frames, "n_frames"), self.n_latent))
        latents = draws @ _root(system.state_noise).T
        latents[0] = system.start_mean + _root(system.start_covariance) @ draws[0]
        for t in range(1, n_frames):
            latents[t] += system.transition @ latents[t - 1]
        noise = rng.normal(size=(n_frames, len(system.offset))) @ _root(system.full_noise).T
        return latents @ system.loadings.T + system.offset + noise, latents

    def whitened(self) -> Self:
        """Return the same distribution of y with Q = I: for Q = L L', the latents are L^-1 x."""
        old = self.parts()
        root = np.linalg.cholesky(as_covariance(old.state_noise, "state_noise"))
        inverse = np.linalg.inv(root)
        return replace(
            self, transition=inverse @ old.transition @ root, state_noise=np.eye(len(root)),
            loadings=old.loadings @ root, offset=old.offset.copy(), noise=old.noise.copy(),
            start_mean=inverse @ old.start_mean,
            start_covariance=inverse @ old.start_covariance @ inverse.T,
        )  # fmt: skip

    def _checked_parts(self) -> StateSpace:
        self._require("transition", "loadings", "noise")
        return self._system(len(self._given("loadings", None)), {})

    def _get_column_count(self) -> int:
        return len(self.parts().offset)

    def _get_preset_column_count(self) -> int | None:
        return None if self.loadings is None else len(self._given("loadings", None))

    def _score_sequences(self, arrays: list[np.ndarray]) -> float:
        system = self.parts()
        return float(sum(kalman.frame_scores(*system.problem(frames)).sum() for frames in arrays))

    def _problem(self, frames: Any) -> tuple[Any, ...]:
        if not _is_stack(frames):
            system, observed = self._with(frames)
            return system.problem(observed)
        system, rows = self._with(frames.reshape(-1, frames.shape[2]), "the stack")
        stack = rows.reshape(frames.shape)
        if (missing := np.isnan(stack)).any():
            raise InputError(
                f"sequence {np.argwhere(missing)[0, 0]} has missing values, so it cannot share a "
                "stack's covariances; pass the sequences one at a time"
            )
        return system.problem(stack)

    def _with(self, frames: ArrayLike, name: str = "frames") -> tuple[StateSpace, np.ndarray]:
        system = self.parts()
        size = len(system.offset)
        return system, read_table(frames, name, size, self._column_names, allow_missing=True)

    def _given(self, name: str, size: int | None) -> np.ndarray:
        k, value = self.n_latent, getattr(self, name)
        if name == "noise" and np.array(value, object).ndim == 1:
            return as_variances(as_numbers(value, name, (size,)), name)
        shapes = {"loadings": (size, k), "offset": (size,), "noise": (size, size)}
        array = as_numbers(value, name, (shapes | {"start_mean": (k,)}).get(name, (k, k)))
        if name in ("state_noise", "start_covariance"):
            slack = 1e-6 * abs(array).max()
            if abs(array - array.T).max() > slack or np.linalg.eigvalsh(array)[0] < -slack:
                raise InputError(f"{name}: expected a symmetric, positive semidefinite matrix")
            return (array + array.T) / 2
        return as_covariance(array, name) if name == "noise" else array

    def _system(self, size: int, guess: dict[str, np.ndarray]) -> StateSpace:
        """Take each parameter as the user set it, or else from `guess`, or else as 0 or I."""
        values: dict[str, Any] = {"state_noise": np.eye(self.n_latent)}
        values |= {"start_covariance": np.eye(self.n_latent)}
        values |= {"offset": np.zeros(size), "start_mean": np.zeros(self.n_latent)}
        for name in _NAMES:
            if getattr(self, name) is not None:
                values[name] = self._given(name, size)
            elif name in guess and not (name in self.frozen and name in values):
                values[name] = guess[name]
        return StateSpace(**values)

    def _free(self, system: StateSpace) -> dict[str, np.ndarray]:
        refuse_masked([*self.frozen.values()] if isinstance(self.frozen, Mapping) else (), "frozen")
        free = {name: np.ones(getattr(system, name).shape, bool) for name in _NAMES}
        for name in self.frozen:
            if getattr(self, name) is None and name in ("transition", "loadings", "noise"):
                raise InputError(f"frozen: {name} has not been set")
            mask = np.asarray(self.frozen[name] if isinstance(self.frozen, Mapping) else True)
            by_entry = name in ("transition", "loadings", "offset")
            if mask.dtype != bool or mask.shape not in ((), free[name].shape if by_entry else ()):
                wanted = f" or a boolean mask of shape {free[name].shape}" * by_entry
                raise InputError(f"frozen: for {name}, expected True{wanted}")
            free[name] &= ~mask
        return free

    def _guess(
        self, data: list[Ragged], mean: np.ndarray, variance: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Initialise by regression, with principal components of spliced frames as the latents."""
        k, rng, spread = self.n_latent, np.random.default_rng(self.seed), np.sqrt(variance)
        some = data[:: 1 + sum(len(shard.values) for shard in data) // _GUESS_FRAMES]
        frames = np.concatenate([shard.values[:_GUESS_FRAMES] for shard in some])
        frames = np.nan_to_num((frames - mean) / spread)
        stacked = np.hstack([np.roll(frames, -lag, 0) for lag in range(-(-k // len(mean)))])
        values, vectors = np.linalg.eigh(stacked.T @ stacked / len(frames))
        latents = stacked @ vectors[:, -k:] / np.sqrt(values[-k:].clip(1e-6))
        latents += 0.1 * rng.normal(size=latents.shape)
        gram = latents.T @ latents + np.eye(k)
        loadings = least_squares(frames.T @ latents, gram)
        transition = least_squares(latents[1:].T @ latents[:-1], gram)
        noise = variance * (np.mean((frames - latents @ loadings.T) ** 2, axis=0) + 0.05)
        guess = {
            "transition": transition,
            "loadings": spread[:, None] * loadings,
            "noise": np.diag(noise) if self.covariance == "full" else noise,
        }
        if self.transition is None:
            guess["state_noise"] = floored(np.eye(k) - transition @ transition.T, np.full(k, 0.01))
        return guess | ({"offset": mean} if self.loadings is None else {})


def _expectations(frames: Ragged, system: StateSpace) -> tuple[float, np.ndarray, np.ndarray]:
    return system.expectations(frames)


def _is_stack(frames: Any) -> bool:
    return isinstance(frames, np.ndarray) and frames.ndim == 3 and frames.size > 0


def _count_basis_changes(system: StateSpace, free: Mapping[str, np.ndarray]) -> int:
    """Return the dimension of the maps x -> (I + E) x that preserve the frozen entries.

    Such a map changes the parameters but not the distribution of y.
    """
    k = len(system.transition)
    if all(mask.all() for mask in free.values()):
        return k * k
    basis = np.eye(k * k).reshape(-1, k, k)
    derivatives = {
        "transition": basis @ system.transition - system.transition @ basis,
        "state_noise": basis @ system.state_noise + system.state_noise @ basis.mT,
        "loadings": -system.loadings @ basis,
        "start_mean": basis @ system.start_mean,
        "start_covariance": basis @ system.start_covariance + system.start_covariance @ basis.mT,
    }
    jacobian = np.hstack([values[:, ~free[name]] for name, values in derivatives.items()])
    return k * k - int(np.linalg.matrix_rank(jacobian))


def _column_moments(data: list[Ragged]) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean, and its variance (1 if it has none)."""
    count = np.sum([(~np.isnan(shard.values)).sum(0) for shard in data], axis=0)
    if not count.all():
        raise InputError(f"column {np.argmin(count)}: every value is missing")
    with np.errstate(over="ignore", invalid="ignore"):
        mean = sum(np.nansum(shard.values, axis=0) for shard in data) / count
        variance = sum(np.nansum((shard.values - mean) ** 2, axis=0) for shard in data) / count
    if not np.isfinite(variance).all():
        raise InputError(f"column {np.argmax(variance)}: the values are too large to square")
    return mean, np.where(np.sqrt(variance) > 1e-12 * abs(mean) + 1e-100, variance, 1.0)


def _root(covariance: np.ndarray) -> np.ndarray:
    """Return L with L L' = covariance, which may be singular."""
    spread = np.sqrt(np.diag(covariance).clip(1e-200))
    values, vectors = np.linalg.eigh(covariance / np.outer(spread, spread))
    return spread[:, None] * vectors * np.sqrt(values.clip(0))
