"""A trajectory HMM on the user's own statics."""

from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from deltaspeech.acoustic.algorithms.window_learning import learn_windows
from deltaspeech.acoustic.batch import AlignedBatch, Batch
from deltaspeech.acoustic.emissions.diagonal import Mixtures
from deltaspeech.acoustic.hmm import HMM
from deltaspeech.acoustic.hmm_z import NormalizedHMM
from deltaspeech.acoustic.product import ProductModel
from deltaspeech.acoustic.protocol import Decoder
from deltaspeech.acoustic.trajectory import fit_trajectories
from deltaspeech.acoustic.trajectory_full import FullTrajectory
from deltaspeech.errors import InputError
from deltaspeech.estimators.base import SequenceModel
from deltaspeech.estimators.chain import Chain, Decoding, draw
from deltaspeech.estimators.gmmhmm import GMMHMM
from deltaspeech.estimators.hmm import center_and_check
from deltaspeech.estimators.initialization import Assignment, center_frames
from deltaspeech.estimators.inputs import is_single_table
from deltaspeech.gaussian.checks import as_count
from deltaspeech.gaussian.differences import with_differences
from deltaspeech.gaussian.outliers import typical_variance
from deltaspeech.gaussian.trajectory import check_determines_statics
from deltaspeech.gaussian.windows import Windows
from deltaspeech.runtime.arrays import refuse_masked
from deltaspeech.runtime.ragged import Ragged, batches
from deltaspeech.runtime.shards import Shards, Threads
from deltaspeech.trellis.graphs import NON_EMITTING, Arcs, Graphs, Paths
from deltaspeech.trellis.options import SearchOptions

_STEPS_PER_ITERATION = 5  # with full covariances, whose steps are stochastic and short


class _Fitted(NamedTuple):
    """The model is over (statics - centre) / scale."""

    model: ProductModel[Any]
    chain: Chain
    centre: np.ndarray
    scale: np.ndarray


@dataclass(eq=False)
class _FirstPass(GMMHMM):
    """The HMM over statics and deltas from which training starts."""

    static_count: int = field(kw_only=True)

    def _center(self, data: list[Ragged]) -> tuple[np.ndarray, np.ndarray]:
        """Do not warn about outliers again: these frames are derived from the user's."""
        origin, variance = center_frames(data)
        return origin, typical_variance(variance, [shard.values for shard in data])

    def _assign_states(
        self, data: list[Ragged], deviations: np.ndarray, covariance: str, rng: np.random.Generator
    ) -> Assignment:
        """Compare only the statics. Deltas would cluster the changes of state."""
        return super()._assign_states(data, deviations[: self.static_count], covariance, rng)


@dataclass(eq=False)
class TrajectoryHMM(SequenceModel):
    """An HMM over statics and deltas, normalised by Z(s) to be a density of the statics.

    Parameters
    ----------
    n_states, n_mix, topology, seed, jobs
        As for the `GMMHMM` that training starts from. A mixture component is part of the path.
    n_iter, rounds
        Steps of gradient ascent on that HMM's paths, and how many times to repeat them on the paths
        that this model's own search finds.
    windows
        Kaldi's by default. ``"learned"`` fits the filters too, and `fit` puts them here.
    covariance
        ``"diagonal"``, or ``"full"`` over all of a frame's statics and deltas.
    differences
        The highest order of the differences that get jitter experts, which all states share.
    width
        Hypotheses per frame in the search.

    Attributes
    ----------
    history
        The log density per frame at each step; for diagonal covariances, with its penalty.
    """

    n_states: int
    n_mix: int = 1
    topology: str = "left-to-right"
    n_iter: int = 30
    _: KW_ONLY
    windows: Windows | str = field(default_factory=Windows.kaldi)
    covariance: str = "diagonal"
    differences: int = 0
    rounds: int = 1
    width: int = 100
    seed: int = 0
    jobs: int | None = None
    _fitted: _Fitted | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        with_differences(Windows.hts(), as_count(self.differences, "differences", least=0))
        if isinstance(self.windows, Windows):
            check_determines_statics(self.windows)
        elif self.windows != "learned":
            raise InputError(f"windows: expected a Windows or 'learned', got {self.windows!r}")

    @property
    def n_parameters(self) -> int:
        """The number of free parameters, with the taps of learned windows."""
        model, chain, _, _ = self._parts()
        is_learned = self.get_params()["windows"] == "learned"
        tap_count = sum(map(len, model.hmm.windows.filters[1:])) if is_learned else 0
        return chain.parameter_count + model.parameters + tap_count

    def _fit(self, arrays: list[np.ndarray]) -> None:
        data = list(batches(arrays))
        centre, variance = center_and_check(data)
        scale = np.sqrt(variance)
        data = [shard.like(shard.values / scale) for shard in data]
        if not isinstance(windows := self.get_params()["windows"], Windows):
            hmm, _, shards = self._aligned(data, Windows.hts())
            windows = learn_windows(shards, hmm)
            self._store(windows=windows)
        hmm, chain, shards = self._aligned(data, windows)
        model, self.history = self._trained(hmm, shards)
        self._fitted = _Fitted(model, chain, centre, scale)

    def score(
        self, X: Any, y: Any = None, *, lengths: ArrayLike | None = None, states: Any = None
    ) -> float:
        """Return log p(statics, states), transitions included, or -inf for an impossible path.

        Parameters
        ----------
        X, lengths
            The statics, as for `fit`.
        y
            As for `fit`. With one entry for each row of a table, this is `states`, unless `fit`
            was given targets too, as it is by scikit-learn.
        states
            The path, in the form that `predict` returns. The default is the best path, which gives
            a lower bound on log p(statics).
        """
        if y is not None and states is None and self._is_path(X, y):
            states, y = y, None
        sequences = self._read(X, y, lengths)
        if states is None:
            return self._score_sequences(sequences.arrays)
        paths = [self._checked(path) for path in ([states] if sequences.is_table else states)]
        if (state_count := sum(map(len, paths))) != sequences.frame_count:
            raise InputError(
                f"states: {state_count} of them, but {sequences.frame_count} frames of statics"
            )
        frame_counts = list(map(len, sequences.arrays))
        if sequences.is_table:
            paths = np.split(paths[0], np.cumsum(frame_counts)[:-1])
        if list(map(len, paths)) != frame_counts:
            raise InputError(f"states: expected paths of lengths {frame_counts}")
        return sum(map(self._score, map(self._standardized, sequences.arrays), paths))

    def decode(self, X: Any, lengths: ArrayLike | None = None) -> Decoding:
        """Return `score`, and the best paths' states as `predict` does.

        Parameters
        ----------
        X, lengths
            The statics, as for `fit`.
        """
        sequences = self._read(X, None, lengths)
        total, paths = 0.0, []
        for frames in map(self._standardized, sequences.arrays):
            if (path := self._best_path(frames)) is None:
                raise InputError(
                    f"no path of {len(frames)} frames; a left-to-right model needs at least "
                    f"n_states={self.n_states}"
                )
            total += self._score(frames, path)
            paths.append(path)
        return Decoding(total, sequences.format_results(paths))

    def predict(self, X: Any, lengths: ArrayLike | None = None) -> Any:
        """Return the best paths' states: (N,) for a table, or a list of (T,) arrays for a list.

        Parameters
        ----------
        X, lengths
            The statics, as for `fit`.
        """
        return self.decode(X, lengths).states

    def sample(
        self, n_frames: int | None = None, seed: int | np.random.Generator | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw (T, D) statics and their (T,) states. A left-to-right model can choose T."""
        (model, chain, centre, scale), rng = self._parts(), np.random.default_rng(seed)
        states = chain.sample(n_frames, rng)
        path = states * self.n_mix + draw(model.log_weights.reshape(-1, self.n_mix)[states], rng)
        return centre + scale * model.experts.moments(
            path, rng.normal(size=(len(path), len(scale)))
        )[0], states

    def generate(self, states: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The (T, D) mean trajectory and variances of (T,) states' heaviest components."""
        (model, _, centre, scale), path = self._parts(), self._checked(states)
        mean, covariances = model.experts.moments(model.hmm.mixtures.heaviest[path])
        return centre + scale * mean, scale**2 * covariances[:, 0]

    @property
    def means(self) -> np.ndarray:
        """(K, M, windows * D): the experts' means."""
        model, _, centre, _ = self._parts()
        means = model.gaussians(np.arange(len(model.log_weights)))[0] * self._units
        return self._by_state(means + model.experts.windows.apply(centre[None]))

    @property
    def variances(self) -> np.ndarray:
        """(K, M, windows * D): the experts' variances."""
        model = self._parts().model
        variances = model.gaussians(np.arange(len(model.log_weights)))[1]
        return self._by_state(variances * self._units**2)

    @property
    def covariances(self) -> np.ndarray:
        """The experts' (K, M, windows * D, windows * D) covariances; if diagonal, `variances`."""
        if not isinstance(model := self._parts().model, FullTrajectory):
            return self.variances
        covariances = np.linalg.inv(model.experts.precisions)
        return self._by_state(covariances * np.outer(self._units, self._units))

    @property
    def _units(self) -> np.ndarray:
        model, _, _, scale = self._parts()
        return np.tile(scale, len(model.experts.windows))

    def _by_state(self, array: np.ndarray) -> np.ndarray:
        return array.reshape(self.n_states, self.n_mix, *array.shape[1:])

    def _trained(
        self, hmm: HMM, shards: Shards[AlignedBatch]
    ) -> tuple[ProductModel[Any], list[float]]:
        if self.covariance != "full":
            return fit_trajectories(
                NormalizedHMM.of(hmm), shards, self.n_iter, self.rounds, self.differences,
                search=self._options,
            )  # fmt: skip
        return FullTrajectory.fit(
            hmm, shards, _STEPS_PER_ITERATION * self.n_iter, self.rounds, self.differences,
            self.seed, search=self._options,
        )  # fmt: skip

    def _aligned(
        self, data: list[Ragged], windows: Windows
    ) -> tuple[HMM, Chain, Shards[AlignedBatch]]:
        frames = [each for shard in data for each in windows.apply_each(shard)]
        shape = self.n_states, self.n_mix, self.topology
        static_count = data[0].values.shape[1]
        first_pass = _FirstPass(
            *shape, variance_floor=1e-3, seed=self.seed, jobs=self.jobs, static_count=static_count
        )
        chain, emissions, origin = first_pass.fit(frames).parts()
        assert isinstance(emissions, Mixtures)
        hmm = HMM(windows, replace(emissions, means=emissions.means + origin))
        shards = Shards.of([_batch(shard, chain.graph) for shard in data], Threads(self.jobs))
        return hmm, chain, shards.derive(Decoder(hmm, options=self._options).align)

    @property
    def _options(self) -> SearchOptions:
        return SearchOptions(np.inf, margin=100.0, candidates=1, width=self.width)

    def _parts(self) -> _Fitted:
        if self._fitted is None:
            raise InputError("the model is untrained: call fit")
        return self._fitted

    def _is_path(self, X: Any, y: Any) -> bool:
        """Whether the second argument of `score` is `states`, rather than targets or lengths."""
        if self._has_targets or not is_single_table(X):
            return False
        return bool(np.size(y) == len(X) or np.sum(y) != len(X))

    def _get_column_count(self) -> int:
        return len(self._parts().scale)

    def _score_sequences(self, arrays: list[np.ndarray]) -> float:
        total = 0.0
        for frames in map(self._standardized, arrays):
            path = self._best_path(frames)
            total += -np.inf if path is None else self._score(frames, path)
        return total

    def _standardized(self, statics: np.ndarray) -> np.ndarray:
        _, _, centre, scale = self._parts()
        return (statics - centre) / scale

    def _checked(self, states: ArrayLike) -> np.ndarray:
        refuse_masked(states, "states")
        path = np.asarray(states)
        is_list = path.ndim == 1 and path.dtype.kind in "iu" and len(path) > 0
        if not (is_list and 0 <= path.min() <= path.max() < self.n_states):
            raise InputError(f"states: expected a list of integers from 0 to {self.n_states - 1}")
        return path.astype(np.int32)

    def _search(self, frames: np.ndarray, graph: Graphs) -> Paths:
        model = self._parts().model
        decoder = Decoder(model.hmm, options=self._options)
        return model.densities(_batch(Ragged.of([frames]), graph), decoder)

    def _best_path(self, frames: np.ndarray) -> np.ndarray | None:
        paths = self._search(frames, self._parts().chain.graph)
        return paths.states[0] if len(paths) else None

    def _score(self, frames: np.ndarray, path: np.ndarray) -> float:
        """Mixture components are searched for along the path, however the path was found."""
        model, chain, _, scale = self._parts()
        steps = np.r_[chain.start[path[0]], chain.transitions[path[:-1], path[1:]]]
        if not (steps.all() and chain.end[path[-1]]):
            return -np.inf
        if self.n_mix == 1:
            one = Ragged.of([frames]), Ragged.of([path]), np.zeros(1, np.int64)
            density = model.experts.log_densities(*one)[0]
        else:
            density = self._search(frames, _graph_of(path)).acoustic[0]
        prior = np.log(steps).sum() + np.log(chain.end[path[-1]])
        return float(density + prior - len(frames) * np.log(scale).sum())


def _graph_of(path: np.ndarray) -> Graphs:
    """A graph with this one path."""
    state = np.r_[NON_EMITTING, path, NON_EMITTING]
    nodes = np.arange(len(state))
    return Graphs.build(state, np.zeros_like(nodes), nodes[:1], Arcs.of(nodes[:-1], nodes[1:]))


def _batch(statics: Ragged, graph: Graphs) -> Batch:
    zeros = np.zeros(len(statics), np.int64)
    return Batch(statics, graph.followed_by(zeros), zeros)
