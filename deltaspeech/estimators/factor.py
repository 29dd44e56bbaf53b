"""Linear Gaussian models without dynamics: y = mean + C x + v, x ~ N(0, I), v ~ N(0, R).

R is diagonal in factor analysis, a multiple of I in SPCA, and vanishes in PCA (Roweis and
Ghahramani, 1999).
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from deltaspeech.errors import InputError
from deltaspeech.estimators.base import Estimator
from deltaspeech.estimators.inputs import Sequences, read_sequences, read_table
from deltaspeech.gaussian.checks import as_count, as_numbers, as_variances, check_choice
from deltaspeech.gaussian.outliers import typical_variance, warn_about_outliers
from deltaspeech.gaussian.scatter import Rows, Scatter, smaller_scatter
from deltaspeech.gaussian.trajectory import LOG_2PI

_SCATTERS: dict[str, Callable[[np.ndarray], Scatter]] = {"eigen": smaller_scatter, "em": Rows.of}


class Posterior(NamedTuple):
    """x given each row: N(B(y - mean), I - BC)."""

    means: np.ndarray  # (N, k)
    covariance: np.ndarray  # (k, k), the same for every row


@dataclass(eq=False)
class _Static(Estimator):
    """What the three models share: `fit`, and the maps between rows and factors."""

    k: int
    _: KW_ONLY
    n_iter: int = 1000
    tol: float = 1e-7
    mean: Any = field(default=None, repr=False)
    loadings: Any = field(default=None, repr=False)
    converged: bool = field(default=False, init=False, repr=False)
    _output_format: str = field(default="default", init=False, repr=False)

    def fit(self, X: ArrayLike, y: Any = None, *, lengths: ArrayLike | None = None) -> Self:
        """Train on the rows of a table.

        Parameters
        ----------
        X
            An (N, p) array or data frame, or a list of them, whose rows are pooled.
        y, lengths
            As for `GMMHMM.fit`. They are validated, and have no effect on independent rows.
        """
        sequences = read_sequences(X, y, lengths)
        rows = sequences.concatenate()
        self._prepare_fit(rows.shape[1])
        if self.loadings is not None:
            rows = read_table(rows, "X", len(self._loadings()))
        if self.k > min(len(rows) - 1, rows.shape[1]):
            raise InputError(
                f"k={self.k} needs at least {self.k + 1} rows and {self.k} columns; "
                f"X has shape {rows.shape}"
            )
        with np.errstate(over="ignore", invalid="ignore"):
            scatter = self._scatter(rows)
        warn_about_outliers(scatter.variances, [rows])
        self.history, self.converged = [], False
        loadings = self._fit(scatter, rows)
        largest = loadings[abs(loadings).argmax(axis=0), np.arange(self.k)]
        self._store(mean=scatter.mean, loadings=loadings * np.where(largest < 0, -1, 1))
        self._column_count = rows.shape[1]
        self._column_names = sequences.column_names
        return self

    def posterior(self, X: ArrayLike) -> Posterior:
        """The distribution of the factors behind each row."""
        return Posterior(self.predict(X), self._gain()[1])

    def predict(self, X: Any, lengths: ArrayLike | None = None) -> Any:
        """Return the posterior means: (N, k) for a table, or a list for a list of tables.

        Parameters
        ----------
        X, lengths
            As for `fit`. Rows in float32 stay in float32.
        """
        sequences = self._read(X, None, lengths)
        if sequences.is_table:
            return self._project(sequences.concatenate())
        return [self._project(rows) for rows in sequences.arrays]

    def transform(self, X: Any) -> Any:
        """Return `predict(X)`, in the container that `set_output` selected."""
        if self._output_format == "default":
            return self.predict(X)
        from sklearn.preprocessing import FunctionTransformer

        names = self.get_feature_names_out()
        transformer = FunctionTransformer(self.predict, feature_names_out=lambda *_: names)
        return transformer.set_output(transform=self._output_format).fit_transform(X)

    def fit_transform(self, X: Any, y: Any = None, *, lengths: ArrayLike | None = None) -> Any:
        """Call `fit` with these arguments, and return `transform(X)`."""
        return self.fit(X, y, lengths=lengths).transform(X)

    def aic(self, X: Any, lengths: ArrayLike | None = None) -> float:
        """Return Akaike's information criterion, ``2 * n_parameters - 2 * log p(X)``."""
        scores = self._score_rows(self._read(X, None, lengths).concatenate())
        return self._compute_criterion(scores.sum(), 2)

    def bic(self, X: Any, lengths: ArrayLike | None = None) -> float:
        """Return the Bayesian criterion, ``log(rows) * n_parameters - 2 * log p(X)``."""
        scores = self._score_rows(self._read(X, None, lengths).concatenate())
        return self._compute_criterion(scores.sum(), np.log(len(scores)))

    @property
    def n_parameters(self) -> int:
        """The mean, and the loadings and noise less the rotations of the factors."""
        size = len(self._loadings())
        count = size * self.k - self.k * (self.k - 1) // 2 + self._count_noise_parameters(size)
        return size + min(count, size * (size + 1) // 2)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Return the factors' names, such as ``pca0``. `input_features` does not affect them."""
        return np.array([f"{type(self).__name__.lower()}{i}" for i in range(self.k)], object)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Select the container that `transform` returns, as in scikit-learn.

        Parameters
        ----------
        transform
            ``"default"`` for an array, ``"pandas"``, ``"polars"``, or None for no change.
        """
        if transform is not None:
            check_choice(transform, "transform", ("default", "pandas", "polars"))
            self._output_format = transform
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import TransformerTags

        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags(preserves_dtype=["float64", "float32"])
        return tags

    def __sklearn_clone__(self) -> Self:
        return super().__sklearn_clone__().set_output(transform=self._output_format)

    def inverse_transform(self, factors: ArrayLike) -> np.ndarray:
        """Map (N, k) factors to mean + C x, (N, p)."""
        return read_table(factors, "factors", self.k) @ self._loadings().T + self._mean()

    def _read(self, X: Any, y: Any, lengths: ArrayLike | None) -> Sequences:
        return read_sequences(X, y, lengths, len(self._loadings()), self._column_names)

    def _project(self, rows: np.ndarray) -> np.ndarray:
        gain = self._gain()[0]
        means = gain.astype(rows.dtype) @ rows.T
        means -= (gain @ self._mean()).astype(rows.dtype)[:, None]
        return means.T

    def _score_rows(self, rows: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _count_noise_parameters(self, column_count: int) -> int:
        return 1

    def _loadings(self) -> np.ndarray:
        if self.loadings is None:
            raise InputError("the model is untrained: call fit, or set its parameters")
        return as_numbers(self.loadings, "loadings", (None, self.k))

    def _mean(self) -> np.ndarray:
        size = len(self._loadings())
        return np.zeros(size) if self.mean is None else as_numbers(self.mean, "mean", (size,))

    def _record(self, objective: float, tol: float) -> bool:
        """Add to the history, and say whether to stop."""
        self.converged = bool(self.history and tol and abs(objective - self.history[-1]) < tol)
        self.history.append(float(objective))
        return self.converged

    def _scatter(self, rows: np.ndarray) -> Scatter:
        return smaller_scatter(rows.astype(np.float64, copy=False))

    def _fit(self, scatter: Scatter, rows: np.ndarray) -> np.ndarray:
        """Return the loadings, and store the other estimates."""
        raise NotImplementedError

    def _gain(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the (k, p) gain B, and the posterior covariance I - BC."""
        raise NotImplementedError


@dataclass(eq=False, kw_only=True)
class _Noisy(_Static):
    """A model with noise, which therefore has a likelihood and samples."""

    noise: Any = field(default=None, repr=False)

    def log_likelihoods(self, X: ArrayLike) -> np.ndarray:
        """Return log N(y; mean, CC' + R) for each row, without a p x p matrix."""
        return self._score_rows(self._read(X, None, None).concatenate())

    def _score_rows(self, rows: np.ndarray) -> np.ndarray:
        loadings, noise, (gain, covariance) = self._loadings(), self._noise(), self._gain()
        errors = rows - self._mean()
        factors = errors @ gain.T
        errors -= factors @ loadings.T
        squares = np.square(errors, out=errors) @ (1 / noise)
        squares += np.einsum("nk,nk->n", factors, factors)
        return -(squares + _log_volume(noise, covariance)) / 2

    def score(self, X: Any, y: Any = None, *, lengths: ArrayLike | None = None) -> float:
        """Return the total log likelihood of the rows. The arguments are those of `fit`."""
        return float(self._score_rows(self._read(X, y, lengths).concatenate()).sum())

    def sample(
        self, n_rows: int, seed: int | np.random.Generator | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw (N, p) rows and their (N, k) factors."""
        rng, noise = np.random.default_rng(seed), self._noise()
        factors = rng.normal(size=(as_count(n_rows, "n_rows"), self.k))
        errors = rng.normal(size=(n_rows, len(noise))) * np.sqrt(noise)
        return self.inverse_transform(factors) + errors, factors

    def _noise(self) -> np.ndarray:
        size = len(self._loadings())
        given = [self.noise] * size if np.ndim(self.noise) == 0 else self.noise
        return as_variances(as_numbers(given, "noise", (size,)), "noise")

    def _gain(self) -> tuple[np.ndarray, np.ndarray]:
        return _gain(self._loadings(), self._noise())

    def _em(
        self, scatter: Scatter, count: int, loadings: np.ndarray, noise: np.ndarray | float,
        constrain: Callable[[np.ndarray], np.ndarray],
    ) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
        """EM from these parameters, or those that are set. `constrain` makes variances a valid R.

        After two steps an iteration extrapolates along them (SQUAREM), and keeps the result only
        if the likelihood has not fallen. A point is [C, log R], in units of the starting noise.
        """
        loadings = loadings if self.loadings is None else self._loadings()
        if self.loadings is not None and self.noise is not None:
            noise = self._noise()
        unit = constrain(np.broadcast_to(noise, len(loadings)))
        root, longest = np.sqrt(unit)[:, None], 4.0

        def unpack(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return point[:, :-1] * root, constrain(unit * np.exp(point[:, -1].clip(-100, 100)))

        def step(point: np.ndarray) -> tuple[float, np.ndarray]:
            value, loadings, variances = _em_step(scatter, *unpack(point))
            return value, np.column_stack([loadings / root, np.log(constrain(variances) / unit)])

        point = np.column_stack([loadings / root, np.zeros(len(unit))])
        for _ in range(self.n_iter):
            value, once = step(point)
            if self._record(count * value, count * len(unit) * self.tol):
                break
            value, twice = step(once)
            slope, bend = once - point, twice - 2 * once + point
            ratio = float(np.linalg.norm(slope) / (np.linalg.norm(bend) + 1e-100))
            length = min(max(ratio, 1.0), longest)
            reached, beyond = step(point + 2 * length * slope + length**2 * bend)
            if reached >= value:
                point, longest = beyond, min(max(longest, 4 * length), 1e4)
            else:
                point, longest = twice, max(length / 4, 1.0)
        loadings, noise = unpack(point)
        rotation = np.linalg.eigh(loadings.T @ (loadings / noise[:, None])).eigenvectors
        return loadings @ rotation[:, ::-1], noise


@dataclass(eq=False, kw_only=True)
class FactorAnalysis(_Noisy):
    """k factors, and noise with its own variance in each column. Trained by EM.

    Parameters
    ----------
    n_iter, tol
        EM stops after `n_iter` iterations, or at one that gains less than `tol` nats for each
        number in the table. ``tol=0`` runs them all.
    mean, loadings, noise
        (p,), C as (p, k), and the diagonal of R as (p,). `fit` starts from `loadings` and `noise`
        if they are set. It leaves C'R^-1 C diagonal and decreasing, and each noise variance at
        1e-6 of its column's or more.

    Attributes
    ----------
    history, converged
        The log likelihood before each iteration of the last `fit`, and whether `tol` stopped it.
    """

    def _count_noise_parameters(self, column_count: int) -> int:
        return column_count

    def _fit(self, scatter: Scatter, rows: np.ndarray) -> np.ndarray:
        variances = np.where(scatter.variances > 1e-280, scatter.variances, 1.0)
        values, axes = scatter.leading(self.k, np.sqrt(variances))
        loadings = axes * np.sqrt(values * variances[:, None])
        noise = np.maximum(variances - (loadings**2).sum(axis=1), variances / 10)
        floor = 1e-6 * typical_variance(variances, [rows])
        loadings, noise = self._em(
            scatter, len(rows), loadings, noise, lambda noise: np.maximum(noise, floor)
        )
        self._store(noise=noise)
        return loadings


@dataclass(eq=False, kw_only=True)
class SPCA(_Noisy):
    """Sensible, or probabilistic, PCA: `FactorAnalysis` with one `noise` variance for all columns.

    Parameters
    ----------
    method
        ``"eigen"`` is the exact maximum. ``"em"`` forms no p x p matrix.
    seed
        Of EM's starting point.
    """

    tol: float = 1e-9
    method: str = "eigen"
    seed: int = 0

    def _scatter(self, rows: np.ndarray) -> Scatter:
        return _SCATTERS[self.method](rows)

    def _fit(self, scatter: Scatter, rows: np.ndarray) -> np.ndarray:
        size, average = len(scatter.mean), float(scatter.variances.mean())
        floor = _compute_isotropic_floor(scatter, rows)
        if self.method == "eigen":
            values, axes = scatter.leading(self.k)
            variance = max(_compute_residual_variance(scatter, values), floor)
            self._store(noise=variance)
            self.converged = True
            return axes * np.sqrt((values - variance).clip(0))
        # Large noise would shrink the weaker factors to nothing, where EM is slow to leave.
        start = _random_axes(scatter, self.k, self.seed) * np.sqrt(average)
        loadings, noise = self._em(
            scatter, len(rows), start, floor * 1e4, lambda r: np.full(size, max(r.mean(), floor))
        )
        self._store(noise=float(noise[0]))
        return loadings


@dataclass(eq=False, kw_only=True)
class PCA(_Static):
    """The k axes of greatest variance: the limit of `SPCA` without noise.

    It has no likelihood, so no `score`. `aic` and `bic` are those of the `SPCA` with the same axes.

    Parameters
    ----------
    method, seed
        ``"eigen"``, or ``"em"`` from a random start, which forms no p x p matrix.
    n_iter, tol
        EM stops after `n_iter` iterations, or at one that explains less than `tol` more of the
        variance.

    Attributes
    ----------
    mean, loadings, variances
        (p,), the orthonormal axes as (p, k), and the (k,) variances along them, largest first.
    history, converged
        The squared error of reconstruction before each EM iteration, and whether `tol` stopped it.
    """

    tol: float = 1e-12
    method: str = "eigen"
    seed: int = 0
    variances: Any = field(default=None, init=False, repr=False)
    _residual_variance: float = field(default=0.0, init=False, repr=False)

    def _scatter(self, rows: np.ndarray) -> Scatter:
        return _SCATTERS[self.method](rows)

    def _score_rows(self, rows: np.ndarray) -> np.ndarray:
        if self.variances is None:
            raise InputError("the model is untrained: call fit, which estimates the noise variance")
        noise = self._residual_variance
        loadings = self._loadings() * np.sqrt((self.variances - noise).clip(0))
        return SPCA(self.k, mean=self.mean, loadings=loadings, noise=noise)._score_rows(rows)

    def _fit(self, scatter: Scatter, rows: np.ndarray) -> np.ndarray:
        axes = self._fit_axes(scatter, rows)
        variance = _compute_residual_variance(scatter, self.variances)
        self._residual_variance = max(variance, _compute_isotropic_floor(scatter, rows))
        return axes

    def _fit_axes(self, scatter: Scatter, rows: np.ndarray) -> np.ndarray:
        if self.method == "eigen":
            (self.variances, axes), self.converged = scatter.leading(self.k), True
            return axes
        total, given = scatter.variances.sum(), self.loadings is not None
        axes = (
            np.linalg.qr(self._loadings()).Q if given else _random_axes(scatter, self.k, self.seed)
        )
        for _ in range(self.n_iter):
            # With C'C = I the E step is X = C'Y, and the M step, YX'(XX')^-1, spans what SC does.
            product = scatter.times(axes)
            if self._record(
                len(rows) * (total - np.vdot(axes, product)), len(rows) * total * self.tol
            ):
                break
            axes = np.linalg.qr(product).Q
        values, rotation = np.linalg.eigh(axes.T @ scatter.times(axes))
        self.variances = values[::-1].clip(0)
        return axes @ rotation[:, ::-1]

    def _gain(self) -> tuple[np.ndarray, np.ndarray]:
        loadings = self._loadings()
        return np.linalg.pinv(loadings.T @ loadings) @ loadings.T, np.zeros((self.k, self.k))


def _compute_residual_variance(scatter: Scatter, eigenvalues: np.ndarray) -> float:
    """Return the mean of the eigenvalues of the scatter other than the leading `eigenvalues`."""
    residual_count = max(len(scatter.mean) - len(eigenvalues), 1)
    return float(scatter.variances.sum() - eigenvalues.sum()) / residual_count


def _compute_isotropic_floor(scatter: Scatter, rows: np.ndarray) -> float:
    return 1e-10 * float(typical_variance(scatter.variances, [rows]).mean())


def _random_axes(scatter: Scatter, k: int, seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    return np.linalg.qr(scatter.times(rng.normal(size=(len(scatter.mean), k)))).Q


def _gain(loadings: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """B = C'(CC' + R)^-1 = V C'R^-1, and V = I - BC = (I + C'R^-1 C)^-1."""
    weighted = loadings.T / noise
    covariance = np.linalg.inv(np.eye(len(weighted)) + weighted @ loadings)
    return covariance @ weighted, covariance


def _log_volume(noise: np.ndarray, covariance: np.ndarray) -> float:
    """log |2 pi (CC' + R)|, from R and the posterior covariance."""
    return np.log(noise).sum() - np.linalg.slogdet(covariance).logabsdet + len(noise) * LOG_2PI


def _em_step(
    scatter: Scatter, loadings: np.ndarray, noise: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """The log likelihood per row, then the next C and the variances that it leaves unexplained.

    The step also estimates the covariance of x and folds it into C (parameter expansion), which
    leaves it an EM step, and a much longer one when the noise is small.
    """
    gain, covariance = _gain(loadings, noise)
    cross = scatter.times(gain.T)  # E[y x']
    moment = gain @ cross  # of the posterior means
    errors = scatter.variances - np.einsum("pk,pk->p", 2 * cross - loadings @ moment, loadings)
    value = -(errors @ (1 / noise) + moment.trace() + _log_volume(noise, covariance)) / 2
    loadings = cross @ np.linalg.inv(np.linalg.cholesky(moment + covariance)).T
    return value, loadings, scatter.variances - np.einsum("pk,pk->p", loadings, loadings)
