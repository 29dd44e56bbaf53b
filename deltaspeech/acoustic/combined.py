"""`combined`: a weighted sum of other systems' scores, searched like any path-dependent model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from deltaspeech.acoustic.controls import members_of
from deltaspeech.acoustic.data import TrainingData
from deltaspeech.acoustic.protocol import Model, NBest, PathModel
from deltaspeech.acoustic.systems import SYSTEMS, model_class
from deltaspeech.errors import InputError
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.runtime.shards import Shards
from deltaspeech.runtime.validation import check_array, require
from deltaspeech.trellis.graphs import Paths, Weights
from deltaspeech.trellis.search import RunningSum, Tracker

_LEAST_SHARE = 0.03  # a member with less is not worth its time


@dataclass(frozen=True)
class Combined(PathModel):
    members: Sequence[Model]
    shares: np.ndarray  # (members,) on the first pass's scale

    density_over = "augmented"
    needs_development = True
    combinable = False

    @classmethod
    def builds_on(cls, settings: Any) -> Sequence[str]:
        names = members_of(settings)
        for name in names:
            if name not in SYSTEMS or not model_class(name).combinable:
                raise InputError(
                    f"combine: {name!r} is not a built-in system on the shared statics"
                )
        return names

    @classmethod
    def train(cls, data: TrainingData, *members: Model) -> Self:
        """Weight the members equally, once their scores are put on the first pass's scale."""
        return cls(members, np.array([1 / (len(members) * each.grammar_scale) for each in members]))

    def choose(self, development: Shards[NBest], weights: Weights) -> np.ndarray:
        """Return the interpolation weights that minimise the N-best lists' expected errors."""
        parts = list(development.map(_terms, self.members))
        scores, errors = (np.concatenate([part[i] for part in parts]) for i in (0, 1))
        utterance = np.concatenate([part[2] + (n << 32) for n, part in enumerate(parts)])
        n = len(self.shares)
        start = np.r_[self.shares, weights.scale, weights.bonus] / weights.scale
        found = fit_shares(scores, errors, utterance, start, n)[:n]
        return found / np.mean(found / self.shares)

    def with_choice(self, choice: np.ndarray) -> Self:
        kept = np.flatnonzero(choice >= _LEAST_SHARE * choice.sum())
        return type(self)(tuple(self.members[i] for i in kept.tolist()), choice[kept])

    @property
    def parameters(self) -> int:
        return sum(member.parameters + 1 for member in self.members)

    @property
    def search_share(self) -> float:  # type: ignore[override]
        return min(member.search_share for member in self.members)

    def check_stored(self, n_states: int, n_statics: int) -> None:
        require(self.members, self, "members", "at least one")
        check_array(self, "shares", (len(self.members),), 0)
        for member in self.members:
            require(member.combinable, self, "members", "systems on the shared statics")
            member.check_stored(n_states, n_statics)

    def path_scores(self, statics: Ragged, paths: Paths) -> np.ndarray:
        return self.shares @ [member.path_scores(statics, paths) for member in self.members]

    @property
    def tracks_batches(self) -> bool:  # type: ignore[override]
        return all(member.tracks_batches for member in self.members)

    def batch_tracker(
        self, statics: Ragged, frame: np.ndarray, state: np.ndarray
    ) -> Tracker | None:
        parts = [member.batch_tracker(statics, frame, state) for member in self.members]
        firsts = [part.scores[:, 0] for part in parts if isinstance(part, RunningSum)]
        if len(firsts) == len(parts):
            return RunningSum((self.shares @ firsts)[:, None])
        able = [part for part in parts if part is not None]
        return _Sum(able, self.shares) if len(able) == len(parts) else None


class _Sum:
    """Sums the members' weighted scores, each with its best mixture component."""

    def __init__(self, parts: Sequence[Tracker], shares: np.ndarray) -> None:
        self.parts, self.shares = parts, shares
        self.option_scores = np.zeros((len(parts[0].option_scores), 1))

    def advance(
        self, t: int, parent: np.ndarray, point: np.ndarray, option: np.ndarray
    ) -> np.ndarray:
        return self.shares @ [part.advance(t, parent, point, option) for part in self.parts]


def _terms(lists: NBest, members: Sequence[Model]) -> tuple[np.ndarray, ...]:
    """Return each path's scores (members, grammar, word count), errors and utterance."""
    statics, paths, errors = lists
    columns = [
        member.path_scores(statics, paths) + paths.transition * member.grammar_scale
        for member in members
    ]
    return np.column_stack([*columns, paths.grammar, paths.n_labels]), errors, paths.utterance


def fit_shares(
    scores: np.ndarray, errors: np.ndarray, utterance: np.ndarray, start: np.ndarray, n_members: int
) -> np.ndarray:
    """Fit w to minimise sum_n softmax(scores @ w)_n errors_n, for (paths, features) scores.

    Candidates compete within an utterance, by a softmax. The first `n_members` coefficients stay
    non-negative, and all are drawn towards `start`, which decides where the errors do not.
    """
    from scipy.optimize import minimize

    first = np.flatnonzero(np.diff(utterance, prepend=-1))
    owner = np.cumsum(np.diff(utterance, prepend=-1) != 0) - 1
    scores, unit = scores - scores[first][owner], np.where(start != 0, np.abs(start), 1.0)

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        logits = scores @ (x * unit)
        posterior = np.exp(logits - np.logaddexp.reduceat(logits, first)[owner])
        expected = np.add.reduceat(posterior * errors, first)
        slope, away = (posterior * (errors - expected[owner])) @ scores * unit, x - start / unit
        return expected.sum() + away @ away, slope + 2 * away

    bounds = [(1e-3 if i < n_members else None, None) for i in range(len(start))]
    return minimize(objective, start / unit, jac=True, bounds=bounds).x * unit
