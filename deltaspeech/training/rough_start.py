"""A flat start that works on minutes of unbroken speech.

Baum-Welch with a beam needs models that already know roughly where they are. Here nothing is
pruned, which a coarse model makes affordable: every fourth frame or so, a state for each phone, and
only the two ends of a long recording. A model that is free to cluster the frames settles on a wrong
alignment, so it starts from vowels and consonants, its speech states share their variances, and
their durations vary no more than real ones. From any node the path may jump to any other, at a
heavy cost, which lets it recover where the transcript is wrong.
"""

import math
from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from deltaspeech.acoustic.algorithms.tying import SILENCE, Tying
from deltaspeech.acoustic.emissions.diagonal import Mixtures
from deltaspeech.acoustic.hmm import HMM
from deltaspeech.gaussian.windows import Windows
from deltaspeech.runtime.jit import kernel
from deltaspeech.runtime.progress import track
from deltaspeech.runtime.ragged import Ragged, ranges

MOST_FRAMES = 20_000  # of one recording


class _Start(NamedTuple):
    pause: float  # the probability of one between two words
    power: float  # of the densities, at the first iteration
    smoothing: float  # coarse frames of its first guess that a state adds, likewise


_STARTS = _Start(0.15, 0.2, 300), _Start(0.5, 0.07, 100), _Start(0.15, 0.1, 10)
_AGAIN = _Start(0.3, 0.08, 10)
_LAST_POWER, _LAST_SMOOTHING, _ITERATIONS = 0.3, 10.0, 30
_SPARE_TEXT = 1.3  # times the share of the text that an excerpt would hold at an even pace
_MOST_NODES = 10_000
_DWELL = 1.6  # coarse frames in a state
_FINE = 3  # states of the result for each coarse one
_LONGEST_PHONE = 15  # frames, on average; longer units are words
_PAUSE_STAY, _PREAMBLE_STAY = 0.85, 0.999
_JUMP = 1e-25


class Recording(NamedTuple):
    frames: np.ndarray  # (T, windows * D) normalised
    active: np.ndarray  # (T,)
    words: Ragged  # the units of each


class _Excerpt(NamedTuple):
    """Some coarse frames x, and a chain of states that has a silent one between words."""

    moments: np.ndarray  # rows of (1, x, x^2)
    states: np.ndarray
    pace: float  # frames for each state of the chain, over the whole recording
    is_whole: bool


def rough_start(
    recordings: Sequence[Recording], windows: Windows, n_units: int
) -> tuple[Tying, HMM]:
    """Monophones with one Gaussian a state, good enough to find the words of a transcript."""
    pace = sum(e.active.sum() for e in recordings) / sum(len(e.words.values) for e in recordings)
    step = int(np.clip(round(pace / _DWELL), 1, 5))
    length = max(round(pace / step / _DWELL), 1)
    lengths = np.where(np.arange(n_units) == SILENCE, 1, length)
    excerpts = [e for each in recordings for e in _excerpts(each, step, lengths)]

    # 1. Guess that silence is quiet, that vowels are loud, and that consonants lie between.
    moments = np.concatenate([each.moments for each in excerpts])
    level, prior = moments[:, 1], np.tile(moments.mean(0), (lengths.sum() + 1, 1))
    quiet, faint, loud = np.quantile(level, [0.08, 0.15, 0.6])
    if pace < _LONGEST_PHONE:
        classes = (
            moments[each].mean(0) for each in (level >= loud, (faint <= level) & (level <= loud))
        )
        prior[:-1] = np.where(np.repeat(_vowels(recordings, n_units), lengths)[:, None], *classes)
    prior[SILENCE] = moments[level <= quiet].mean(0)

    # 2. Run Baum-Welch from each start. The right alignment has by far the highest likelihood.
    starts = track(_STARTS, "Flat start on long recordings", len(_STARTS))
    best = max(
        (_baum_welch(excerpts, prior, each, 0 * prior) for each in starts), key=itemgetter(0)
    )

    # 3. If that is right only in part, tempering it again lets the part spread.
    _, sums = max(best, _baum_welch(excerpts, prior, _AGAIN, best[1]), key=itemgetter(0))
    fine = (np.repeat(each[:-1], _FINE, 0) for each in _gaussians(sums))
    return Tying.without_context(_FINE * lengths), HMM(windows, Mixtures.single(*fine))


def _baum_welch(
    excerpts: Sequence[_Excerpt], prior: np.ndarray, start: _Start, sums: np.ndarray
) -> tuple[float, np.ndarray]:
    """The final log likelihood, and each state's moments. The last state is never trained."""
    for power, smoothing in np.geomspace(start[1:], (_LAST_POWER, _LAST_SMOOTHING), _ITERATIONS):
        means, variances = _gaussians(sums + smoothing * prior)
        variances[1:-1] = np.average(variances[1:-1], 0, sums[1:-1, 0] + 1)
        constant = -(means**2 / variances + np.log(variances)).sum(1) / 2
        weights = power * np.column_stack([constant, means / variances, -0.5 / variances])
        total, sums = 0.0, np.zeros_like(prior)
        for excerpt in excerpts:
            scores = excerpt.moments @ weights.T
            best = scores.max(1, keepdims=True)
            densities = np.exp(np.maximum(scores - best, -20))
            posteriors, log_likelihood = _posteriors(densities, excerpt, start.pause)
            sums[:-1] += posteriors[:, :-1].T @ excerpt.moments
            total += log_likelihood + best.sum()
    return total, sums + _LAST_SMOOTHING * prior


def _vowels(recordings: Sequence[Recording], n_units: int) -> np.ndarray:
    """Which units are vowels, from the text alone.

    Vowels and consonants tend to alternate, so they have opposite signs in the most negative
    eigenvector of the matrix of neighbours. The vowels are those of which there are fewer kinds.
    """
    beside = np.full((n_units, n_units), 1e-3)
    distinct = {tuple(word.tolist()) for each in recordings for word in each.words}
    runs = [word for word in distinct if len(word) > 1]
    for run in runs or [tuple(each.words.values) for each in recordings]:
        np.add.at(beside, (list(run[:-1]), list(run[1:])), 1)
    beside += beside.T
    np.fill_diagonal(beside, 0)
    counts = beside.sum(1)
    side = np.linalg.eigh(beside / np.sqrt(np.outer(counts, counts)))[1][:, 0] > 0
    kinds = [counts[each].sum() ** 2 / (counts[each] ** 2).sum() for each in (side, ~side)]
    return side if kinds[0] < kinds[1] else ~side


def _excerpts(recording: Recording, step: int, lengths: np.ndarray) -> list[_Excerpt]:
    """The whole if it is short enough, or else its beginning, and its end reversed."""
    frames, words = recording.frames[::step], recording.words
    units = np.insert(words.values, words.offsets, SILENCE)
    states = ranges((np.cumsum(lengths) - lengths)[units], lengths[units])
    pace, parts = len(frames) / len(states), [(frames, states)]
    if len(frames) > MOST_FRAMES // step or len(states) > _MOST_NODES:
        n_frames = min(MOST_FRAMES // step, len(frames)) // 2
        n_nodes = min(math.ceil(_SPARE_TEXT * n_frames / pace), _MOST_NODES)
        parts = [(frames[::way][:n_frames], states[::way][:n_nodes]) for way in (1, -1)]
    return [
        _Excerpt(np.column_stack([np.ones(len(x)), x, x**2]), chain, pace, len(parts) == 1)
        for x, chain in parts
    ]


def _gaussians(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    means, squares = np.split(sums[:, 1:] / sums[:, :1], 2, axis=1)
    return means, np.maximum(squares - means**2, 1e-6)


def _posteriors(densities: np.ndarray, excerpt: _Excerpt, pause: float) -> tuple[np.ndarray, float]:
    """(T, states) posteriors, and the log likelihood.

    The last state is any speech, before the chain or after it. The others last so long that the
    chain keeps its recording's pace.
    """
    states = np.pad(excerpt.states, 1, constant_values=densities.shape[1] - 1)
    is_pause = states == SILENCE
    share, pausing = is_pause.mean(), pause / (1 - _PAUSE_STAY)
    dwell = max((excerpt.pace - share * pausing) / (1 - share), 1.2)
    staying = np.where(is_pause, _PAUSE_STAY, 1 - 1 / dwell)
    staying[[0, -1]] = _PREAMBLE_STAY
    onward = np.append(np.where(is_pause[1:], pause, 1.0), 1.0)
    arcs = np.stack([staying, (1 - staying) * onward, (1 - staying) * (1 - onward)])
    first = (np.arange(len(states)) < 3).astype(float)
    last = first[::-1] + _JUMP if excerpt.is_whole else np.ones(len(states))
    return _forward_backward(densities, states.astype(np.uint32), arcs, first, last)


@kernel
def _forward_backward(
    densities: np.ndarray, states: np.ndarray, arcs: np.ndarray, first: np.ndarray, last: np.ndarray
) -> tuple[np.ndarray, float]:
    """arcs[k, n] leads from node n to node n + k. Each frame's values are scaled to sum to 1."""
    n_frames, n_nodes = len(densities), len(states)
    alpha, posteriors = np.empty((n_frames, n_nodes), np.float32), np.zeros(densities.shape)
    here, there = np.zeros(n_nodes + 2), np.zeros(n_nodes + 2)
    there[:n_nodes], log_likelihood = first, 0.0
    for t in range(n_frames):
        total = 0.0
        for n in range(n_nodes):
            here[n] = (there[n] + _JUMP) * densities[t, states[n]]
            total += here[n]
        log_likelihood += np.log(total)
        for n in range(n_nodes):
            alpha[t, n] = here[n] = here[n] / total
            there[n] = here[n] * arcs[0, n]
        for k in range(1, 3):
            onward = there[k:]
            for n in range(n_nodes):
                onward[n] += here[n] * arcs[k, n]
    beta, later = last.copy(), np.zeros(n_nodes + 2)
    next_, second = later[1:], later[2:]
    for t in range(n_frames - 1, -1, -1):
        total = 0.0
        for n in range(n_nodes):
            posteriors[t, states[n]] += alpha[t, n] * beta[n]
            later[n] = beta[n] * densities[t, states[n]]
            total += later[n]
        for n in range(n_nodes):
            ahead = arcs[0, n] * later[n] + arcs[1, n] * next_[n] + arcs[2, n] * second[n]
            beta[n] = ahead / total + _JUMP
        scale = 1 / posteriors[t].sum()
        for state in range(densities.shape[1]):
            posteriors[t, state] *= scale
    return posteriors, log_likelihood + np.log((here[:n_nodes] * last).sum())
