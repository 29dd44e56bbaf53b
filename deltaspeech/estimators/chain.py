"""The Markov chain of an HMM on plain arrays: its inference, sampling and re-estimation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from deltaspeech.acoustic.emissions.loglinear import LogLinear
from deltaspeech.errors import InputError
from deltaspeech.gaussian.checks import ROUNDING, as_parameter, as_probabilities
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.trellis.best import viterbi
from deltaspeech.trellis.graphs import Graphs
from deltaspeech.trellis.posteriors import forward_backward

_NO_EXIT = 1e-7  # a smaller probability of leaving is taken for rounding
_LEAST_PROBABILITY = 1e-10  # training closes no arc, so unseen lengths and orders keep a path


class Decoding(NamedTuple):
    """The Viterbi result holds log p(frames, best path), and that path's (T,) states.

    For a list of sequences, `log_likelihood` is the total and `states` is a list.
    """

    log_likelihood: float
    states: Any


@dataclass(frozen=True)
class Chain:
    """A path s weighs start[s[0]] * prod transitions[s[t-1], s[t]] * end[s[-1]].

    Either `end` is the probability of leaving, which the rows of `transitions` lack, or the rows
    sum to 1, the length is given, and `end` is 1 in the states where a path may stop.
    """

    start: np.ndarray  # (K,)
    transitions: np.ndarray  # (K, K)
    end: np.ndarray  # (K,)

    @classmethod
    def of(
        cls, topology: str, n: int, start: ArrayLike | None, transitions: ArrayLike | None,
        duration: float = 2.0,
    ) -> Chain:  # fmt: skip
        """Check the user's arrays. Without them, a state lasts `duration` frames on average."""
        ergodic, leave = topology == "ergodic", 1 / max(duration, 2.0)
        if start is None:
            start = np.full(n, 1 / n) if ergodic else np.eye(n)[0]
        if transitions is None:
            onward = np.full((n, n), 1 / n) if ergodic else np.eye(n, k=1)
            transitions = (1 - leave) * np.eye(n) + leave * onward
        start = as_probabilities(start, "start", (n,))
        matrix = as_parameter(transitions, "transitions", (n, n))
        lack = 1 - matrix.sum(1)
        if ergodic or lack[-1] < _NO_EXIT:
            matrix = as_probabilities(matrix, "transitions", (n, n))
            return cls(start, matrix, np.ones(n) if ergodic else np.eye(n)[-1])
        as_probabilities(matrix[:-1], "transitions", (n - 1, n))
        if matrix[-1].min() < 0:
            raise InputError("transitions: the last row holds a negative probability")
        return cls(start, matrix, lack * np.eye(n)[-1])

    @property
    def leaves(self) -> bool:
        """Whether the chain models the length of a sequence."""
        return bool(self.end[-1] + self.transitions[-1].sum() < 1 + ROUNDING)

    @property
    def parameter_count(self) -> int:
        """The number of free probabilities. Zeros are structural, so they are not counted."""
        nonzero_count = np.count_nonzero(self.start) + np.count_nonzero(self.transitions)
        return int(nonzero_count) + self.leaves - 1 - len(self.start)

    @cached_property
    def graph(self) -> Graphs:
        return Graphs.of_chain(self.start, self.transitions, self.end)

    def updated(self, counts: np.ndarray) -> Chain:
        """The M-step, from the expected uses of `graph`'s arcs. An unused row stays as it is."""
        n, arcs = len(self.start), self.graph.arcs
        old, used = np.zeros((2, n + 1, n + 2))
        old[n, :n], old[:n, :n], old[:n, -1] = self.start, self.transitions, self.end
        used[arcs.source, arcs.target] = counts
        free = slice(None) if self.leaves else slice(n)
        used, new = used[:, free], old.copy()
        totals = used.sum(1, keepdims=True)
        used = np.where(totals > 1e-6, np.maximum(used, _LEAST_PROBABILITY * totals), old[:, free])
        used *= old[:, free] > 0
        new[:, free] = used / used.sum(1, keepdims=True)
        chain = Chain(new[n, :n], new[:n, :n], new[:n, -1])
        # The same arcs with new weights: on small data, building a graph costs as much as its use.
        weights = np.log(new[arcs.source, arcs.target])
        vars(chain)["graph"] = replace(self.graph, arcs=arcs._replace(transition=weights))
        return chain

    def trellis(self, emissions: LogLinear, frames: Ragged) -> tuple[Graphs, Ragged]:
        """Return each sequence's graph, and the log likelihood of every frame in every state."""
        n, count = len(self.start), len(frames)
        wanted = Ragged(np.arange(n * count) % n, np.arange(count + 1) * n)
        return self.graph.followed_by(np.zeros(count, np.int64)), emissions.scores(frames, wanted)

    def log_likelihoods(self, emissions: LogLinear, frames: Ragged) -> np.ndarray:
        """Return each sequence's log likelihood over all paths, or -inf if it has no path."""
        return forward_backward(*self.trellis(emissions, frames), floor=np.inf).log_likelihood

    def decode(self, emissions: LogLinear, frames: np.ndarray) -> Decoding:
        paths = viterbi(*self.trellis(emissions, Ragged.of([frames])))
        if not len(paths):
            raise _no_path(len(frames))
        return Decoding(float(paths.acoustic[0] + paths.transition[0]), paths.states.values)

    def posteriors(self, emissions: LogLinear, frames: np.ndarray) -> np.ndarray:
        """Return the (T, K) state occupancies, p(state at t | frames)."""
        totals, shares, _ = forward_backward(*self.trellis(emissions, Ragged.of([frames])))
        if totals[0] == -np.inf:
            raise _no_path(len(frames))
        table = np.zeros((len(frames), len(self.start)))
        table[shares["frame"], shares["state"]] = shares["weight"]
        return table / table.sum(1, keepdims=True)

    def check_lengths(self, lengths: Sequence[int]) -> None:
        """Refuse training sequences of a length that no path has."""
        alive, arcs, ends = self.start > 0, self.transitions > 0, []
        for _ in range(max(lengths)):
            ends.append(self.end[alive].any())
            alive, previous = alive @ arcs, alive
            if (alive == previous).all():
                break
        bad = [i for i, length in enumerate(lengths) if not ends[min(length, len(ends)) - 1]]
        if bad:
            which = f"sequence {bad[0]} ({len(bad)} of {len(lengths)} are like it)"
            raise InputError(f"{which}: {_no_path(lengths[bad[0]])}")

    def sample(self, n_frames: int | None, rng: np.random.Generator) -> np.ndarray:
        """Draw a state path of that length or, for None, one that runs until the chain ends."""
        with np.errstate(divide="ignore"):
            weights, steps, end = np.log(self.start), np.log(self.transitions), np.log(self.end)
        path: list[int] = []
        if n_frames is None:
            reach = np.linalg.matrix_power((self.transitions + np.eye(len(end))) > 0, len(end))
            if not self.leaves or not (reach @ self.end)[(self.start > 0) @ reach].all():
                raise InputError("n_frames: needed, because this chain need not end by itself")
            weights, steps = np.append(weights, -np.inf), np.column_stack([steps, end])
            while (state := draw(weights, rng)) < len(end):
                path.append(int(state))
                weights = steps[state]
            return np.array(path)
        ahead = [end]
        for _ in range(n_frames - 1):
            ahead.append(np.logaddexp.reduce(steps + ahead[-1], axis=1))
        if n_frames < 1 or np.max(weights + ahead[-1]) == -np.inf:
            raise _no_path(n_frames)
        for rest in reversed(ahead):
            path.append(int(draw(weights + rest, rng)))
            weights = steps[path[-1]]
        return np.array(path)


def draw(log_weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw an index into the last axis, in proportion to the weights."""
    return np.argmax(log_weights + rng.gumbel(size=log_weights.shape), axis=-1)


def _no_path(n_frames: int) -> InputError:
    return InputError(
        f"no path of {n_frames} frames reaches the end of the chain; "
        "a left-to-right model needs a frame for each state"
    )
