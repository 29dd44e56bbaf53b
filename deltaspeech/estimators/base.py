"""What all estimators share: checked options, scikit-learn's protocols, and EM."""

import pickle
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from deltaspeech.errors import InputError
from deltaspeech.estimators.inputs import ColumnNames, Sequences, read_sequences
from deltaspeech.gaussian.checks import as_count, check_choice, check_range
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.runtime.shards import Shards, Threads

# An option has the same meaning and the same check in every estimator that takes it.
_CHECKS: dict[str, Callable[[Any, str], object]] = {
    **dict.fromkeys(("n_states", "n_mix", "n_latent", "k", "width"), as_count),
    **dict.fromkeys(("n_iter", "rounds", "order", "seed"), partial(as_count, least=0)),
    "tol": partial(check_range, least=0),
    "prior_frames": partial(check_range, least=0, most=np.finfo(float).max),
    "variance_floor": partial(check_range, least=1e-12, most=1),
    "topology": partial(check_choice, choices=("left-to-right", "ergodic")),
    "covariance": partial(check_choice, choices=("diagonal", "full"), synonyms=("diag",)),
    "method": partial(check_choice, choices=("eigen", "em")),
}


@dataclass(eq=False)
class Estimator:
    """A model whose constructor arguments are its dataclass fields.

    `fit` stores its estimates in the attributes that the user may also set by hand. It remembers
    what they replaced, so that `get_params` describes the model as it was before training.
    """

    history: list[float] = field(default_factory=list, init=False, repr=False)
    _replaced: dict[str, tuple[Any, Any]] = field(default_factory=dict, init=False, repr=False)
    _column_count: int = field(default=0, init=False, repr=False)
    _column_names: ColumnNames = field(default=(), init=False, repr=False)
    _estimates_are_stale: bool = field(default=False, init=False, repr=False)

    def __post_init__(self) -> None:
        for each in fields(self):
            if each.name in _CHECKS:
                _CHECKS[each.name](getattr(self, each.name), each.name)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments as the user last set them, never a result of `fit`.

        scikit-learn passes `deep`. It has no effect, because no argument is an estimator.
        """
        params = {each.name: getattr(self, each.name) for each in fields(self) if each.init}
        for name, (given, estimate) in self._replaced.items():
            value = params[name]  # Pickling keeps the identity of an array, but not of a float.
            if value is estimate or (type(value) is type(estimate) is float and value == estimate):
                params[name] = given
        return params

    def set_params(self, **params: Any) -> Self:
        """Assign constructor arguments. If an option is refused, nothing is changed.

        The next `fit` discards the estimates of earlier fits, and starts as a clone would.
        """
        current = self.get_params()
        for name in params:
            if name not in current:
                raise InputError(f"{name}: {type(self).__name__} takes only {', '.join(current)}")
        checked = type(self)(**current | params)
        for name in params:
            setattr(self, name, getattr(checked, name))
        self._replaced = {name: pair for name, pair in self._replaced.items() if name not in params}
        self._estimates_are_stale |= bool(params)
        return self

    @property
    def n_parameters(self) -> int:
        """The number of free parameters, as counted by `aic` and `bic`."""
        raise NotImplementedError

    @property
    def n_features_in_(self) -> int:
        """The number of columns in the last `fit`."""
        if not self._column_count:
            raise AttributeError("n_features_in_ is set by fit")
        return self._column_count

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The column names of the data frame in the last `fit`."""
        if not self._column_names:
            raise AttributeError("feature_names_in_ is set by fit on a data frame")
        return np.array(self._column_names, object)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))

    def __sklearn_clone__(self) -> Self:
        return type(self)(**deepcopy(self.get_params()))

    def __sklearn_is_fitted__(self) -> bool:
        """Whether the model is usable, after `fit` or with parameters that were set by hand."""
        try:
            return self.n_parameters >= 0
        except InputError:
            return False

    def _prepare_fit(self, column_count: int) -> None:
        """Validate the options, and discard estimates for other options or other columns."""
        self.__post_init__()
        if self._estimates_are_stale or column_count != self._column_count:
            for name, value in self.get_params().items():
                setattr(self, name, value)
            self._replaced = {}
            self._estimates_are_stale = False

    def _compute_criterion(self, log_likelihood: float, penalty: float) -> float:
        return float(penalty * self.n_parameters - 2 * log_likelihood)

    def _store(self, **estimates: Any) -> None:
        """Store results of `fit` in the attributes of their names."""
        given = self.get_params()
        self._replaced = self._replaced | {name: (given[name], x) for name, x in estimates.items()}
        for name, estimate in estimates.items():
            setattr(self, name, estimate)


@dataclass(eq=False)
class SequenceModel(Estimator):
    """A model of (T, D) sequences.

    Each method takes `X` as a list of arrays or data frames, or as one table. A table is one
    sequence, unless `lengths` gives the frame counts of the sequences concatenated in it.
    """

    _has_targets: bool = field(default=False, init=False, repr=False)

    _allows_missing: ClassVar[bool] = False

    def fit(self, X: Any, y: Any = None, *, lengths: ArrayLike | None = None) -> Self:
        """Train on sequences. Their order does not matter.

        Parameters
        ----------
        X
            A list of (T, D) arrays or data frames, or one (N, D) table.
        y
            scikit-learn's targets, one for each item of `X`, which are ignored. With fewer entries
            than the table has rows, this is `lengths`, as in hmmlearn.
        lengths
            The frame counts of the sequences in the table.
        """
        sequences = read_sequences(X, y, lengths, allow_missing=self._allows_missing)
        if sequences.is_table and isinstance(X, list | tuple) and hasattr(X[0], "shape"):
            raise InputError(
                "X: a list of 1-D arrays could be frames or sequences; expected shape "
                "(frames, coefficients), so stack the frames, or reshape each sequence to (-1, 1)"
            )
        column_count = sequences.arrays[0].shape[1]
        self._prepare_fit(column_count)
        if (expected_count := self._get_preset_column_count()) not in (None, column_count):
            raise InputError(
                f"X: expected {expected_count} columns, as in the parameters that are set; "
                f"got shape {sequences.arrays[0].shape}"
            )
        self._fit(sequences.arrays)
        self._column_count = column_count
        self._column_names = sequences.column_names
        self._has_targets = sequences.has_targets
        return self

    def score(self, X: Any, y: Any = None, *, lengths: ArrayLike | None = None) -> float:
        """Return the total log likelihood, or -inf if a sequence is impossible.

        Parameters
        ----------
        X, y, lengths
            As for `fit`.
        """
        return self._score_sequences(self._read(X, y, lengths).arrays)

    def aic(self, X: Any, lengths: ArrayLike | None = None) -> float:
        """Return Akaike's information criterion, ``2 * n_parameters - 2 * score``.

        Parameters
        ----------
        X, lengths
            As for `fit`.
        """
        return self._compute_criterion(
            self._score_sequences(self._read(X, None, lengths).arrays), 2
        )

    def bic(self, X: Any, lengths: ArrayLike | None = None) -> float:
        """Return the Bayesian information criterion, ``log(frames) * n_parameters - 2 * score``.

        Parameters
        ----------
        X, lengths
            As for `fit`.
        """
        sequences = self._read(X, None, lengths)
        log_likelihood = self._score_sequences(sequences.arrays)
        return self._compute_criterion(log_likelihood, np.log(sequences.frame_count))

    def get_metadata_routing(self) -> Any:
        """Request `lengths` from scikit-learn's metadata routing."""
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=type(self).__name__)
        for method in "fit", "score", "predict", "predict_proba":
            getattr(request, method).add_request(param="lengths", alias=True)
        # Pipeline.score routes sample_weight even when it is None.
        request.score.add_request(param="sample_weight", alias=None)
        return request

    def _read(self, X: Any, y: Any, lengths: ArrayLike | None) -> Sequences:
        """Validate sequences against the trained model's columns."""
        column_count = self._get_column_count()
        return read_sequences(X, y, lengths, column_count, self._column_names, self._allows_missing)

    def _get_column_count(self) -> int:
        """Return the trained model's D, or raise `InputError` if it is untrained."""
        raise NotImplementedError

    def _get_preset_column_count(self) -> int | None:
        """Return the D of the parameters from which `fit` starts, if they determine it."""
        return None

    def _fit(self, arrays: list[np.ndarray]) -> None:
        raise NotImplementedError

    def _score_sequences(self, arrays: list[np.ndarray]) -> float:
        raise NotImplementedError


@dataclass(eq=False, kw_only=True)
class SequenceEstimator[PartsT](SequenceModel):
    """A model of (T, D) sequences that is trained by EM, and can be used with hand-set values."""

    variance_floor: float = 1e-6
    seed: int = 0
    jobs: int | None = None
    converged: bool = field(default=False, init=False, repr=False)
    _cache: tuple[list[Any], PartsT] | None = field(default=None, init=False, repr=False)

    _defined_by: ClassVar[tuple[str, ...]]  # the attributes on which `parts` depends

    def __setattr__(self, name: str, value: Any) -> None:
        """Reject a misspelt parameter. Slots would reject scikit-learn's private attributes too."""
        if not name.startswith("_") and name not in self.__dataclass_fields__:
            raise AttributeError(f"{type(self).__name__} has no parameter {name!r}")
        super().__setattr__(name, value)

    def parts(self) -> PartsT:
        """Return the parameters as the kernels take them, checked again if they have changed."""
        key = [_fingerprint(getattr(self, name)) for name in self._defined_by]
        if self._cache is None or self._cache[0] != key:
            self.__post_init__()
            self._cache = key, self._checked_parts()
        return self._cache[1]

    def _checked_parts(self) -> PartsT:
        raise NotImplementedError

    def _require(self, *names: str) -> None:
        if any(getattr(self, name) is None for name in names):
            raise InputError(f"the model is untrained: call fit, or set {' and '.join(names)}")

    def _run_em[ModelT](
        self, iterate: Callable[[Shards[Ragged], ModelT], tuple[float, ModelT]], model: ModelT,
        data: list[Ragged], n_iter: int, tol: float,
    ) -> ModelT:  # fmt: skip
        """Repeat `iterate`, which returns a model's log likelihood and the updated model.

        Training stops early if an iteration gains less than a positive `tol` nats per frame.
        """
        shards = Shards.of(data, Threads(self.jobs))
        least_gain = tol * sum(len(shard.values) for shard in data)
        history: list[float] = []
        converged = False
        while len(history) < n_iter and not converged:
            total, model = iterate(shards, model)
            converged = bool(tol > 0 and history and total - history[-1] < least_gain)
            history.append(total)
        self.history, self.converged = history, converged
        return model


def _fingerprint(value: Any) -> Any:
    """Return something that changes whenever the value does, even in place."""
    if type(value) is np.ndarray and value.dtype == np.float64:
        return value.shape, value.tobytes()
    return pickle.dumps(value)
