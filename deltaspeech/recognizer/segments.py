"""Reading a state path as timed words and units with their fit to the audio, and back."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from deltaspeech.acoustic.algorithms.tying import CLOSES, OPENS, SILENCE, Tying
from deltaspeech.acoustic.hmm import HMM
from deltaspeech.language.lexicon import SILENCE_NAME, Lexicon, written
from deltaspeech.recognizer.first_pass import FirstPass
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.trellis.graphs import NO_LABEL

_BLOCK = 2000  # frames scored against all states at once


class Segment(NamedTuple):
    """`score` is the mean of `frame_fits` over it: 0 at best. Times are seconds into the file."""

    label: str
    start: float
    end: float
    score: float


def state_fits(hmm: HMM, frames: np.ndarray) -> np.ndarray:
    """(T, states): by how many nats each state falls short of the best for frames with deltas."""
    every = Ragged.of([np.arange(len(hmm.mixtures.first) - 1)])
    scores = hmm.loglinear.scores(Ragged.of([frames]), every).values.reshape(len(frames), -1)
    scores -= scores.max(1, keepdims=True)
    return scores


def frame_fits(first_pass: FirstPass, statics: np.ndarray, states: np.ndarray) -> np.ndarray:
    """By how many nats each frame's state falls short of the state that suits it best."""
    frames, fits = first_pass.hmm.frames(Ragged.of([statics])).values, np.empty(len(states))
    for low in range(0, len(frames), _BLOCK):
        block = slice(low, low + _BLOCK)
        every = state_fits(first_pass.hmm, frames[block])
        fits[block] = every[np.arange(len(every)), states[block]]
    return fits


def speech_fit(first_pass: FirstPass, fits: np.ndarray, states: np.ndarray) -> float:
    """The whole shortfall per frame of speech, so that silence around it does not dilute it."""
    return float(fits.sum() / (np.count_nonzero(~first_pass.silent[states]) or len(fits)))


def segments(
    first_pass: FirstPass,
    states: np.ndarray,
    labels: np.ndarray,
    times: np.ndarray,
    fits: np.ndarray,
) -> tuple[tuple[Segment, ...], tuple[Segment, ...]]:
    """Return one path's spoken words, and its units other than silence."""
    lexicon, tying = first_pass.lexicon, first_pass.tying
    starts = np.flatnonzero(tying.unit_starts(Ragged.of([states])))
    runs = starts, np.append(starts[1:], len(states)), tying.state_unit[states[starts]]
    units: list[list[Any]] = []
    words: list[list[Any]] = []
    for low, high, unit, label in np.column_stack([*runs, labels[starts]]).tolist():
        if label != NO_LABEL:
            words.append([lexicon.words[label], low, high])
        if unit != SILENCE:
            units.append([lexicon.units[unit], low, high])
            words[-1][2] = high
    if lexicon.stress is not None:
        _mark_stress(lexicon, words, units)
    spoken = [word for word in words if lexicon.is_spoken(word[0])]
    if not spoken and not units:
        return (), ()
    names, *bounds = zip(*spoken, *units)
    low, high = np.array(bounds)
    # An end is never past the next frame's start, or rounding could make neighbours overlap.
    ends = np.minimum(times[high - 1] + first_pass.front_end.hop, np.append(times, np.inf)[high])
    totals = np.append(0.0, np.cumsum(fits))
    columns = times[low].round(6), ends.round(6), (totals[high] - totals[low]) / (high - low)
    timed = tuple(map(Segment, names, *(each.tolist() for each in columns)))
    return timed[: len(spoken)], timed[len(spoken) :]


def _mark_stress(lexicon: Lexicon, words: list[list[Any]], units: list[list[Any]]) -> None:
    """Rename each word's units as the first of its pronunciations that has them writes them."""
    bounds = np.searchsorted([low for _, low, _ in units], [low for _, low, _ in words])
    for (word, *_), (low, high) in zip(words, pairwise([*bounds, len(units)])):
        ways = [[unit for unit in way if unit != SILENCE_NAME] for way in lexicon.ways(word)]
        said = [name for name, *_ in units[low:high]]
        for unit, name in zip(units[low:high], next((w for w in ways if w == said), said)):
            unit[0] = written(name)


def states_of(
    tying: Tying, spelt: Ragged, left: np.ndarray | int, right: np.ndarray | int
) -> Ragged:
    """The states of some pronunciations, each between a `left` and a `right` unit."""
    heads, tails, units = spelt.offsets[:-1], spelt.offsets[1:] - 1, spelt.values
    contexts = np.stack([np.roll(units, 1), np.roll(units, -1), np.zeros_like(units)])
    contexts[0, heads], contexts[1, tails] = left, right
    contexts[2, heads] += OPENS
    contexts[2, tails] += CLOSES
    contexts[2, units == SILENCE] = 0
    sequences, which = tying.sequences(units, contexts)
    states = sequences.take(which)
    return Ragged(states.values, states.offsets[spelt.offsets])


def typical_states(first_pass: FirstPass, words: Sequence[str]) -> np.ndarray:
    """The state path of some words between two silences, each state with its mean duration."""
    lexicon = first_pass.lexicon
    said = lexicon.pronunciations.take(lexicon.first[[lexicon.index[word] for word in words]])
    silence = Ragged.of([np.array([SILENCE])])
    spelt = silence + said + silence
    left, right = (np.roll(spelt.values, by) for by in (1, -1))
    states = states_of(
        first_pass.tying, spelt, left[spelt.offsets[:-1]], right[spelt.offsets[1:] - 1]
    ).values
    return np.repeat(states, np.round(1 / (1 - first_pass.stay[states])).astype(int))
