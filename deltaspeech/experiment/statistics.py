"""Intervals for error rates, and paired tests between systems, over speakers or utterances."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import comb
from typing import Self

import numpy as np
from scipy.special import gammaincinv, ndtri, stdtr, stdtrit

from deltaspeech.acoustic.controls import BASELINE

_DRAWS = 10_000
_MANY_SPEAKERS = 10


@dataclass(frozen=True)
class Units:
    """The parts of a test set that are taken to be independent: its speakers or its utterances.

    The methods take a count for each utterance.
    """

    kind: str  # "speakers" or "utterances"
    index: np.ndarray  # (utterances,) the unit of each
    tokens: np.ndarray  # (utterances,)

    @classmethod
    def of(cls, speakers: Sequence[str | None], tokens: Sequence[int], seen: bool | None) -> Self:
        """Take the speakers if they were not `seen` in training, however few, or if they are many.

        Several speakers who may or may not have been seen count as unseen.
        """
        least = {False: 1, None: 2, True: _MANY_SPEAKERS}[seen]
        if None in speakers or len(set(speakers)) < least:
            return cls("utterances", np.arange(len(speakers)), np.array(tokens))
        index = np.unique(np.array(speakers), return_inverse=True)[1]
        return cls("speakers", index, np.array(tokens))

    def __len__(self) -> int:
        return int(self.index.max(initial=-1)) + 1

    def interval(self, errors: np.ndarray, seed: int = 0) -> tuple[float, float]:
        """Return the 95% interval of the error rate, sum(errors) / sum(tokens).

        Over speakers it is a t interval. Their rates are skewed, since a few speakers are much
        harder than the rest, so the upper end is that for the mean of a gamma distribution with the
        same spread. The standard error is never less than that of independent errors, and one
        speaker leaves the rate open.
        """
        tokens = max(float(self.tokens.sum()), 1.0)
        rate = float(errors.sum()) / tokens
        if self.kind == "speakers" and len(self) == 1:
            return 0.0, max(1.0, rate)
        if self.kind == "utterances" or not rate:
            return interval(errors, self.tokens, seed)
        error = max(self.standard_error(errors), np.sqrt(rate / tokens))
        reach = float(stdtrit(len(self) - 1, 0.975) * error)
        shape = (ndtri(0.975) * rate / reach) ** 2
        high = float(rate * shape / max(gammaincinv(shape, 0.025), 1e-100))
        return max(0.0, rate - reach), min(high, 1.0 if rate < 1 else rate + reach)

    def paired_p(self, differences: np.ndarray) -> float:
        """Return the two-sided p of the differences between two systems' error counts.

        Over speakers it is a t test, which is the usual paired one if they say equally much. The
        standard error is never less than that of independent utterances, so a few speakers who
        happen to agree prove nothing. Nor does one speaker.
        """
        if self.kind == "utterances":
            return paired_p(differences)
        if len(self) == 1 or not differences.sum():
            return 1.0
        tokens = max(float(self.tokens.sum()), 1.0)
        error = max(self.standard_error(differences) * tokens, float(np.linalg.norm(differences)))
        return float(2 * stdtr(len(self) - 1, -abs(differences.sum()) / error))

    def standard_error(self, counts: np.ndarray) -> float:
        """Return the standard error of sum(counts) / sum(tokens), by leaving out each unit."""
        own, tokens = np.bincount(self.index, counts), np.bincount(self.index, self.tokens)
        rates = (own.sum() - own) / np.maximum(tokens.sum() - tokens, 1)
        return float(np.sqrt((len(self) - 1) * rates.var()))


def interval(errors: np.ndarray, tokens: np.ndarray, seed: int = 0) -> tuple[float, float]:
    """The 95% percentile bootstrap interval of sum(errors) / sum(tokens), from per-unit counts.

    With no errors every resample has none, so the upper end is the rule of three instead.
    """
    if not errors.any():
        return 0.0, min(1.0, 3 / max(float(tokens.sum()), 1.0))
    kinds, counts = np.unique(np.column_stack([errors, tokens]), axis=0, return_counts=True)
    draws = np.random.default_rng(seed).multinomial(len(errors), counts / len(errors), _DRAWS)
    wrong, said = (draws @ kinds).T
    low, high = np.quantile(wrong / np.maximum(said, 1), [0.025, 0.975])
    return float(low), float(high)


def paired_p(differences: np.ndarray) -> float:
    """The exact two-sided sign-flip test on per-unit differences in error counts."""
    sizes = np.abs(differences[differences != 0]).astype(np.int64)
    # The distribution of the total size that falls on one system's side.
    mass = np.ones(1)
    for size in sizes:
        half, mass = mass / 2, np.zeros(len(mass) + size)
        mass[:-size] = half
        mass[size:] += half
    gaps = np.abs(2 * np.arange(len(mass)) - sizes.sum())
    return min(1.0, float(mass[gaps >= abs(differences.sum())].sum()))


def holm[Key](p_values: Mapping[Key, float]) -> dict[Key, float]:
    """Correct p values for the number of tests, by Holm's step-down method."""
    ranked = sorted(p_values, key=lambda name: p_values[name])
    scaled = [p_values[name] * (len(ranked) - rank) for rank, name in enumerate(ranked)]
    return dict(zip(ranked, np.minimum(np.maximum.accumulate(scaled), 1.0).tolist()))


def paired_tests(
    errors: Mapping[str, np.ndarray], controls: Mapping[str, str], units: Units
) -> dict[tuple[str, str], float]:
    """Return p for each system against hmm and against its control, corrected as one family.

    Without hmm the best two are tested too, corrected for all the pairs that they might have been.
    """

    def test(pair: tuple[str, str]) -> float:
        return units.paired_p(errors[pair[0]] - errors[pair[1]])

    pairs = [(system, BASELINE) for system in errors if BASELINE in errors and system != BASELINE]
    planned = {pair: test(pair) for pair in [*pairs, *controls.items()]}
    found = planned | holm(planned)
    if BASELINE not in errors and len(errors) > 1:
        best, second = sorted(errors, key=lambda system: errors[system].sum())[:2]
        if not found.keys() & {(best, second), (second, best)}:
            found[best, second] = min(1.0, comb(len(errors), 2) * test((best, second)))
    return found
