"""Delayed-decision beam search over a lattice, for models whose score depends on the whole path.

Viterbi merges the paths that meet in a state. Here they merge only once their last few frames agree
too, and the model scores each survivor with its whole history. The first pass supplies the lattice,
and the look-ahead score of each hypothesis. The hypotheses and their merges form a new lattice, in
which a point's score is what the model's score gained at that frame.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from deltaspeech.runtime.ragged import Ragged, ranges
from deltaspeech.trellis.best import best_ahead, n_best, narrowed
from deltaspeech.trellis.graphs import NON_EMITTING, Paths, Weights
from deltaspeech.trellis.hypotheses import (
    IMPOSSIBLE,
    empty_hypotheses,
    extend,
    lattices_of,
    scores_of,
)
from deltaspeech.trellis.lattices import NOTHING, Lattices, link_weights

_MOST_OPTIONS = 64
_MOST_UTTERANCES, _MOST_HYPOTHESES = 32, 1600  # searched in step: more would not stay in the cache


class Tracker(Protocol):
    """Scores a set of partial paths through an utterance's points, a frame at a time.

    If it follows several utterances at once, their points and paths come in order of utterance, and
    t counts from the start of each.
    """

    # (points, options): a point may index options, such as mixture components. How far each falls
    # short of the best in the first pass's score; -inf where there are fewer.
    option_scores: np.ndarray

    def advance(
        self, t: int, parent: np.ndarray, point: np.ndarray, option: np.ndarray
    ) -> np.ndarray:
        """Extend the previous call's paths `parent` to frame t, and return their scores so far.

        At t = 0 the parent is 0, the empty path. At the last frame, the scores are exact.
        """


class RunningSum:
    """The tracker of a model whose frames are independent, given (points, options) scores.

    A search that is given one needs no hypotheses: it puts the scores on the lattice.
    """

    def __init__(self, scores: np.ndarray) -> None:
        self.scores, self.totals = scores, np.zeros(1)
        self.option_scores = np.where(scores > -np.inf, 0.0, -np.inf)

    def advance(
        self, t: int, parent: np.ndarray, point: np.ndarray, option: np.ndarray
    ) -> np.ndarray:
        self.totals = self.totals[parent] + self.scores[point, option]
        return self.totals


StartTracker = Callable[[Ragged, np.ndarray, np.ndarray], Tracker | None]
# The first arguments of `extend`, which are the same at every frame.
_Tables = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class PathSearch:
    """A search of the first pass's lattices, `width` hypotheses wide, under a model's `weights`."""

    found: Lattices
    statics: Ragged
    start_tracker: StartTracker  # from statics, and each point's frame among them and its state
    first_pass: Weights
    weights: Weights
    width: int
    beam: float  # in nats below the best hypothesis, look-ahead included
    in_step: bool  # whether a tracker can follow several utterances at once

    def lattices(self, margin: float) -> Lattices:
        """The paths within `margin` nats of the best, with each point's first option.

        The best path's score is exact. Another path's is approximate, since after a merge it takes
        over the gains of a hypothesis with a different past. Without a tracker there are no paths.
        """
        return self._run(margin, 1)

    def best_with_options(self) -> tuple[Paths, Ragged]:
        """The best path of each utterance and its option at each frame, chosen together."""
        paths = n_best(self._run(0.0, _MOST_OPTIONS), 1, self.weights)
        states, options = map(paths.states.like, np.divmod(paths.states.values, _MOST_OPTIONS))
        return replace(paths, states=states), options

    def _run(self, margin: float, n_options: int) -> Lattices:
        """The new lattices, whose points have ``state * n_options + option`` as their state."""
        found, points = self.found, self.found.points
        # The first pass's scores are put on this model's scale by the ratio of grammar weights.
        ratio = self.weights.scale / self.first_pass.scale
        lookahead = ratio * (best_ahead(points, found.links, self.first_pass)[0] + points["score"])
        weight = link_weights(found.links, self.weights)
        place, latest = np.zeros(len(points), np.int64), np.zeros(len(points), np.int32)
        rescored, parts = points.copy(), []
        for group, own, tracker in self._trackers():
            roots, n_frames = found.root[group], found.n_frames[group]
            if isinstance(tracker, RunningSum):
                scores = tracker.scores[:, :n_options]
                rescored["score"][own] = np.maximum(scores.max(1), IMPOSSIBLE)
                rescored["state"][own] = points["state"][own] * n_options + scores.argmax(1)
                whole = Lattices(rescored, found.links, roots, n_frames)
            else:
                place[own] = np.arange(len(own))
                options = np.array(ratio * tracker.option_scores[:, :n_options], float, order="C")
                tables = points, found.links, weight, lookahead, place, options, latest
                trellis = self._sweep(roots, n_frames.max(), tracker, tables)
                whole = lattices_of(points, found.links, *trellis, n_options, n_frames)
            parts.append((group, narrowed(whole, self.weights, margin)))
        return Lattices.join(parts, found.n_frames)

    def _trackers(self) -> Iterator[tuple[np.ndarray, np.ndarray, Tracker]]:
        """Each group of utterances, with its emitting points and the tracker for those."""
        found, points = self.found, self.found.points
        sizes = np.bincount(found.owners, minlength=len(found.root))
        for group in self._groups():
            statics = self.statics.take(group)
            member = np.repeat(np.arange(len(group)), sizes[group])
            own = found.root[group][member] - ranges(np.zeros_like(group), sizes[group])
            emits = points["state"][own] != NON_EMITTING
            own, frame = own[emits], (statics.offsets[member] + points["frame"][own])[emits]
            tracker = self.start_tracker(statics, frame, points["state"][own])
            if tracker is None:
                return
            yield group, own, tracker

    def _groups(self) -> list[np.ndarray]:
        """Utterances of like length, whose frames share the cost of each call into Python."""
        able = np.flatnonzero(self.found.root != NOTHING)
        able = able[np.argsort(self.found.n_frames[able], kind="stable")]
        size = min(max(_MOST_HYPOTHESES // self.width, 1), _MOST_UTTERANCES) if self.in_step else 1
        return [able[start : start + size] for start in range(0, len(able), size)]

    def _sweep(
        self, roots: np.ndarray, n_frames: int, tracker: Tracker, tables: _Tables
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """All frames' hypotheses in one series, their scores, and the edges between them."""
        rows, score, prior = empty_hypotheses(roots), np.zeros(len(roots)), np.zeros(len(roots))
        layers, first = [(rows, score, np.zeros((0, 3), np.int32))], 0
        for t in range(n_frames):
            rows, prior, edges, tracks = extend(
                *tables, rows, score, prior, first, self.width, self.beam
            )
            first += len(score)
            score = scores_of(rows, tracker.advance(t, tracks[0], tracks[1], tracks[2]), score)
            layers.append((rows, score, edges))
        every, scores, all_edges = map(np.concatenate, zip(*layers))
        return every, scores, all_edges
