"""What an acoustic model must do to join a comparison, and the searches that it gets in return.

Subclass `FrameModel` or `PathModel`; set `density_over` and `parameters`; write `train` and either
`frame_scores` or `path_score`. The built-in models override the batched methods instead.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from deltaspeech.acoustic.batch import AlignedBatch, Batch, SearchedBatch
from deltaspeech.errors import InputError
from deltaspeech.runtime.arrays import refuse_masked
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.runtime.shards import Shards
from deltaspeech.trellis.best import n_best, narrowed
from deltaspeech.trellis.forward import Scores
from deltaspeech.trellis.graphs import Paths, Weights
from deltaspeech.trellis.lattices import Lattices, lattices
from deltaspeech.trellis.options import ALIGNING, SearchOptions
from deltaspeech.trellis.search import PathSearch, RunningSum, Tracker
from deltaspeech.trellis.tree_graphs import TreeGraph
from deltaspeech.trellis.tree_search import tree_lattices


@dataclass(frozen=True)
class Decoder:
    """A frame model with the weights and options of its search. By default it aligns transcripts.

    Every system decodes with the first pass's `Decoder` at hand: it sets how hard to search, and
    supplies the lattices that a path model rescores.
    """

    model: FrameModel
    weights: Weights = Weights()
    options: SearchOptions = ALIGNING

    def lattices(self, batch: Batch, margin: float) -> Lattices:
        """Every path that scores within `margin` nats of its utterance's best."""
        if isinstance(batch, SearchedBatch):
            return narrowed(batch.lattices, self.weights, margin)
        return self.model.lattices(batch, self, self.weights, margin)

    def n_best(self, batch: Batch, n: int) -> Paths:
        return self.model.candidates(batch, self, self.weights, n)

    def align(self, batch: Batch) -> AlignedBatch:
        """The batch with each utterance's Viterbi path."""
        return batch.with_paths(self.n_best(batch, 1))


class NBest(NamedTuple):
    """The first pass's N-best lists for a shard of development data."""

    statics: Ragged  # per utterance
    paths: Paths
    errors: np.ndarray  # (paths,) word errors against the transcript


class Model:
    """An acoustic model over the first pass's states."""

    density_over = "statics"  # or "augmented", which is not a density of the data
    grammar_scale = 1.0  # a first guess at its best grammar weight, over the first pass's
    search_share = 1.0  # of `search.width` and `search.candidates`; less where a path is costly
    discriminative = False  # whether training needs the grammar, to find competitors
    needs_development = False  # whether `choose` has anything to choose
    validates = False  # whether `train` reads `data.development`
    tracks_batches = False  # whether `batch_tracker` takes several utterances
    combinable = True  # whether `path_scores` can score any path through the shared statics

    @property
    def parameters(self) -> int:
        raise NotImplementedError

    @classmethod
    def check_installed(cls) -> None:
        """Raise `InputError` if training needs a package that is missing."""

    @classmethod
    def builds_on(cls, settings: Any) -> Sequence[str]:
        """The systems to train first. Their models follow `data` in the call to `train`."""
        return ()

    @classmethod
    def train(cls, data: Any, *args: Any, **options: Any) -> Self:
        """Fit a model to a `TrainingData`.

        Keyword arguments with defaults become settings: ``--set system.name=value``.
        """
        raise NotImplementedError

    def refitted(self, data: Any, *args: Any, **options: Any) -> Self:
        """Return a twin fitted to `data`, which is this model's training set less a held-out part.

        The twin recognises that part, so that weights can be chosen. By default it is trained
        anew. A model may instead keep what all its states share, and estimate only the rest again.
        """
        return self.train(data, *args, **options)

    def check_stored(self, n_states: int, n_statics: int) -> None:
        """Raise `InputError` unless what a model file gave is sound, and of these sizes."""

    def choose(self, development: Shards[NBest], weights: Weights) -> Any:
        """Choose values on held-out data, which the first pass decoded with `weights`."""
        raise NotImplementedError

    def with_choice(self, choice: Any) -> Self:
        """This model with what `choose` returned, perhaps for a twin trained on less data."""
        raise NotImplementedError

    def candidates(self, batch: Batch, first_pass: Decoder, weights: Weights, n: int) -> Paths:
        """About n paths for each utterance, best first, each as `path_scores` scores it."""
        raise NotImplementedError

    def alternatives(self, batch: Batch, first_pass: Decoder, weights: Weights) -> Lattices | Paths:
        """The paths that one search leaves to choose from under other weights, for tuning."""
        return self.candidates(batch, first_pass, weights, first_pass.options.candidates)

    def densities(self, batch: Batch, first_pass: Decoder) -> Paths:
        """Each utterance's best path, counting mixture components as part of the path."""
        return self.candidates(batch, first_pass, Weights(), 1).firsts()

    def path_scores(self, statics: Ragged, paths: Paths) -> np.ndarray:
        """log p(statics | states) for each path."""
        raise NotImplementedError

    def tracker(self, statics: np.ndarray, frame: np.ndarray, state: np.ndarray) -> Tracker | None:
        """A scorer of partial paths through these pairs of frame and state, if it has one."""
        if self.tracks_batches:
            return self.batch_tracker(Ragged.of([statics]), frame, state)
        return None

    def batch_tracker(
        self, statics: Ragged, frame: np.ndarray, state: np.ndarray
    ) -> Tracker | None:
        """`tracker` for a batch, through which the ascending frames are counted."""
        return self.tracker(statics.values, frame, state)


class FrameModel(Model):
    """A frame's score depends on its own state alone, so the Viterbi search is exact."""

    tracks_batches = True

    def frame_scores(self, statics: np.ndarray) -> np.ndarray:
        """(T, states) log scores for one utterance."""
        raise NotImplementedError

    def batch_scores(self, utterances: list[np.ndarray]) -> Iterable[np.ndarray]:
        """`frame_scores` for each utterance of a batch, for a model that is faster on many."""
        return map(self.frame_scores, utterances)

    def scores(self, statics: Ragged, wanted: Ragged, combine: str = "sum") -> Ragged:
        """Per utterance, flattened (T, wanted states) scores: the components' sum or max."""
        parts = []
        every = self.batch_scores(list(statics))
        for frames, states, given in zip(statics, wanted, every, strict=True):
            refuse_masked(given, f"{type(self).__name__}.frame_scores")
            scores = np.asarray(given, np.float32)
            fits = (
                scores.ndim == 2 and len(scores) == len(frames) and scores.shape[1] > states.max()
            )
            if not (fits and (scores < np.inf).all()):
                raise InputError(
                    f"{type(self).__name__}.frame_scores must return (frames, states) log scores "
                    f"without NaN; for {len(frames)} frames it gave shape {scores.shape}"
                )
            parts.append(scores[:, states].ravel())
        return Ragged.of(parts)

    def emissions(self, batch: Batch, combine: str) -> Scores:
        """The scores that a search of the batch's graphs reads."""
        return self.scores(batch.statics, batch.graphs.wanted, combine)

    def lattices(
        self, batch: Batch, first_pass: Decoder, weights: Weights, margin: float,
        combine: str = "sum",
    ) -> Lattices:  # fmt: skip
        graphs = batch.graphs
        if isinstance(graphs, TreeGraph):  # Its search reaches most states at most frames.
            each = (self.scores(Ragged.of([one]), graphs.states, combine) for one in batch.statics)
            pruning = first_pass.options.pruning(weights, graphs.size)
            return tree_lattices(graphs, each, weights, pruning, margin)
        pruning = first_pass.options.pruning(weights, len(graphs.state))
        return lattices(graphs, self.emissions(batch, combine), weights, pruning, margin)

    def candidates(self, batch: Batch, first_pass: Decoder, weights: Weights, n: int) -> Paths:
        margin = first_pass.options.margin * weights.scale if n > 1 else 0.0
        return n_best(self.lattices(batch, first_pass, weights, margin), n, weights)

    def alternatives(self, batch: Batch, first_pass: Decoder, weights: Weights) -> Lattices:
        return self.lattices(batch, first_pass, weights, first_pass.options.margin * weights.scale)

    def densities(self, batch: Batch, first_pass: Decoder) -> Paths:
        return n_best(self.lattices(batch, first_pass, Weights(), 0.0, "max"), 1)

    def point_scores(self, statics: np.ndarray, frame: np.ndarray, state: np.ndarray) -> np.ndarray:
        """One utterance's scores at pairs of frame and state."""
        states, column = np.unique(state.astype(np.int64), return_inverse=True)
        scores = self.scores(Ragged.of([statics]), Ragged.of([states])).values
        return scores[frame * len(states) + column].astype(np.float64)

    def path_scores(self, statics: Ragged, paths: Paths) -> np.ndarray:
        totals = np.zeros(len(paths))
        for utterance in np.unique(paths.utterance):
            own, frames = np.flatnonzero(paths.utterance == utterance), statics[utterance]
            frame, state = np.tile(np.arange(len(frames)), len(own)), paths.states.take(own).values
            totals[own] = self.point_scores(frames, frame, state).reshape(len(own), -1).sum(1)
        return totals

    def batch_tracker(self, statics: Ragged, frame: np.ndarray, state: np.ndarray) -> Tracker:
        cuts = np.searchsorted(frame, statics.offsets)
        frames = Ragged(frame - np.repeat(statics.offsets[:-1], np.diff(cuts)), cuts)
        scores = map(self.point_scores, statics, frames, frames.like(state))
        return RunningSum(np.concatenate(list(scores))[:, None])


class PathModel(Model):
    """The score belongs to a whole path. It rescores the first pass, and searches its lattices."""

    def path_score(self, statics: np.ndarray, states: np.ndarray) -> float:
        """log p(statics | states) for one utterance."""
        raise NotImplementedError

    def path_scores(self, statics: Ragged, paths: Paths) -> np.ndarray:
        pairs = zip(paths.utterance, paths.states)
        return np.array([self.path_score(statics[u], states) for u, states in pairs], np.float64)

    def candidates(self, batch: Batch, first_pass: Decoder, weights: Weights, n: int) -> Paths:
        """The first pass's N best stay in the running, so the search cannot make things worse."""
        search = self._search(batch, first_pass, weights)
        listed = math.ceil(self.search_share * first_pass.options.candidates)
        paths = n_best(search.found, max(n, listed), first_pass.weights)
        if search.width:
            paths += n_best(search.lattices(search.beam if n > 1 else 0.0), n, weights)
        return replace(paths, acoustic=self.path_scores(batch.statics, paths)).ranked(weights)

    def alternatives(self, batch: Batch, first_pass: Decoder, weights: Weights) -> Lattices | Paths:
        search = self._search(batch, first_pass, weights)
        if search.width and len((found := search.lattices(search.beam)).points):
            return found
        return super().alternatives(batch, first_pass, weights)

    def densities(self, batch: Batch, first_pass: Decoder) -> Paths:
        search = self._search(batch, first_pass, Weights())
        if search.width and len(best := search.best_with_options()[0]):
            given = n_best(search.found, 1, first_pass.weights)
            given = replace(given, acoustic=self.path_scores(batch.statics, given))
            return (given + best).ranked(Weights()).firsts()
        return super().densities(batch, first_pass)

    def _search(self, batch: Batch, first_pass: Decoder, weights: Weights) -> PathSearch:
        options, scale = first_pass.options, first_pass.weights.scale
        found = first_pass.lattices(batch, weights.reach * options.margin * scale)
        return PathSearch(
            found, batch.statics, self.batch_tracker, first_pass.weights, weights,
            math.ceil(self.search_share * options.width), options.margin * weights.scale,
            self.tracks_batches,
        )  # fmt: skip
