"""Deciding which words of a transcript are spoken, where, and which speech has no text.

Scores are those of `gap_scores`, in which wrong words average 0. The transcript's own mean score,
its separation, is about 0.8 for a familiar voice and 0.2 for a new one in noise. It is measured
first, and tested against the same search for random words. As in a likelihood ratio test between
two Gaussians, a gap then scores about half the separation, and the cost of its ends falls as the
separation grows: a worse fit needs more frames of evidence.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from deltaspeech.acoustic.algorithms.tying import SILENCE
from deltaspeech.recognizer.first_pass import FirstPass
from deltaspeech.recognizer.gap_scores import (
    BLOCK_FRAMES,
    DECOY_BLOCK_WORDS,
    GapScorer,
    ScoredBlocks,
)
from deltaspeech.recognizer.segments import states_of
from deltaspeech.recognizer.spotting import Text, spot
from deltaspeech.runtime.ragged import Ragged, offsets_of, ranges

_MIN_SEPARATION = 0.16  # of a significant match; also assumed until the separation is measured
_CLEAR_SEPARATION = 0.6  # which a familiar voice exceeds
_EDGE_COST = 2.8  # of each end of a gap, at a separation of 1
_GAP_BIAS = 0.1  # a frame against a gap, because dropping a spoken word is the worse error
_MAX_WORD_FRAMES = 500  # on average; longer words are a state that a steady sound happens to fit
_MIN_SPEECH_FRAMES = 20  # for a gap to hold untranscribed speech

_NOISE_NODES = 8  # of a word that has no pronunciation
_SAMPLE_FRAMES = 6 * BLOCK_FRAMES  # searched to measure the separation
_DECOY_WORDS = 2 * DECOY_BLOCK_WORDS  # at least
_DECOY_LEXICON_WORDS = 10


class Interval(NamedTuple):
    """What lies between two spoken words: the words first:last, and the frames low:high."""

    first: int
    last: int
    low: int
    high: int


class Match(NamedTuple):
    """There is an interval before each spoken word, and one after the last."""

    spoken: np.ndarray  # rows of (word, first frame, frame after)
    intervals: list[Interval]
    untranscribed: dict[int, np.ndarray]  # by interval, its frames of speech if they have no text
    silence_fits: np.ndarray  # (T,) by how many nats silence falls short of the best state
    is_significant: bool  # whether the words fit better than chance explains
    is_plausible: bool  # whether they at least fit better than a gap


class _Result(NamedTuple):
    spoken: np.ndarray
    separation: float
    evidence: float  # the path's score above that of a single gap, or above 0 if it has no gap
    has_gap: bool


def match_words(
    first_pass: FirstPass, statics: Ragged, active: np.ndarray, words: Sequence[str]
) -> Match:
    """Match words to the normalised statics of a recording's stretches, which are overwritten.

    Frames are counted through the stretches. A word that is not in the lexicon is spoken noise.
    """
    decoy = _text(first_pass, _draw_decoy(first_pass, words))
    scorer = GapScorer(first_pass, statics, active, decoy)
    text = _text(first_pass, words)
    whole = Interval(0, len(words), 0, len(active))
    scorer.adapt_statics(0, len(active))
    result, is_significant = _match_interval(scorer, text, decoy, whole)
    if len(active) <= BLOCK_FRAMES:
        result = _find_clear_words(scorer, text, whole) or result

    # Where both text and frames are left, another speaker or a noise may only have fitted worse.
    parts = [result.spoken]
    pending = _intervals(result.spoken, whole) if is_significant else []
    while pending:
        interval = pending.pop()
        frame_count = interval.high - interval.low
        if interval.last == interval.first or frame_count < _MIN_SPEECH_FRAMES:
            continue
        if frame_count >= BLOCK_FRAMES:
            scorer.adapt_statics(interval.low, interval.high)
        retry, is_accepted = _match_interval(scorer, text, decoy, interval)
        if is_accepted and len(retry.spoken):
            parts.append(retry.spoken)
            pending += _intervals(retry.spoken, interval)
    spoken = np.concatenate(parts)
    spoken = spoken[np.argsort(spoken[:, 0])]

    intervals = _intervals(spoken, whole)
    untranscribed = {
        index: speech
        for index, interval in enumerate(intervals)
        if _is_gap(scorer, interval, _compute_edge_cost(result.separation))
        and len(speech := scorer.find_speech(interval.low, interval.high)) >= _MIN_SPEECH_FRAMES
    }
    is_plausible = result.evidence > 0
    return Match(
        spoken, intervals, untranscribed, scorer.silence_fits, is_significant, is_plausible
    )


def _find_clear_words(scorer: GapScorer, text: Text, interval: Interval) -> _Result | None:
    """Return the result at a familiar voice's costs, if it has a gap and still has every word.

    A short clip is too little to measure the separation from, once some of it has no text.
    """
    margin = _CLEAR_SEPARATION / 2 - _GAP_BIAS
    pause_scores = scorer.pause_scores.copy()
    result = _search_interval(scorer, text, interval, margin, _compute_edge_cost(_CLEAR_SEPARATION))
    has_all_words = len(result.spoken) == interval.last - interval.first
    if has_all_words and result.has_gap and result.separation > _CLEAR_SEPARATION:
        return result
    scorer.pause_scores = pause_scores
    return None


def _match_interval(
    scorer: GapScorer, text: Text, decoy: Text, interval: Interval
) -> tuple[_Result, bool]:
    """Return the words of an interval, and whether they fit significantly better than `decoy`.

    The separation is measured on the shortest prefix of the frames in which they do.
    """
    frame_count, margin = _SAMPLE_FRAMES, _MIN_SEPARATION / 2
    edge = _compute_edge_cost(_MIN_SEPARATION)
    while True:
        prefix = interval._replace(high=min(interval.low + frame_count, interval.high))
        sample = _search_interval(scorer, text, prefix, margin, edge)
        # A path with gaps has selected its best words, which inflates its separation.
        required = max(2 * _compute_edge_cost(sample.separation), edge * sample.has_gap)
        surplus = sample.evidence - required
        decoy_prefix = prefix._replace(first=0, last=interval.last - interval.first)
        if surplus > 0 and sample.separation > _MIN_SEPARATION:
            control = _search_interval(scorer, decoy, decoy_prefix, margin, edge)
            if surplus > 2 * control.evidence:
                break
        if prefix == interval:
            return sample._replace(separation=_MIN_SEPARATION), False
        frame_count *= 8
    margin = sample.separation / 2 - _GAP_BIAS
    # The more words a gap can resume at, the better the best chance match among them.
    edge = _compute_edge_cost(sample.separation) + np.log1p(interval.last - interval.first)
    spoken = _search_interval(scorer, text, interval, margin, edge).spoken
    return sample._replace(spoken=spoken), True


def _compute_edge_cost(separation: float) -> float:
    """The exponent is between 1, as for equal variances, and 2, as better fits vary less."""
    return _EDGE_COST / separation**1.7


def _search_interval(
    scorer: GapScorer, text: Text, interval: Interval, margin: float, edge: float
) -> _Result:
    """Search with gaps that score `margin` a frame and cost `edge` at each end."""
    blocks = ScoredBlocks(scorer, interval.low, interval.high, margin, edge)
    # A gap scores about half the separation, so correct words gain at least `margin` on it.
    spoken, score = spot(text.part(interval.first, interval.last), blocks, edge, margin)
    spoken += [interval.first, interval.low, interval.low]
    gap_count = sum(_is_gap(scorer, gap, edge) for gap in _intervals(spoken, interval))
    durations = spoken[:, 2] - spoken[:, 1]
    if not len(spoken) or durations.mean() > _MAX_WORD_FRAMES:
        return _Result(spoken, _MIN_SEPARATION, 0.0, True)
    separation = margin + (score + 2 * edge * gap_count) / durations.sum()
    evidence = score + 2 * edge * min(gap_count, 1)
    return _Result(spoken, max(separation, _MIN_SEPARATION), evidence, gap_count > 0)


def _intervals(spoken: np.ndarray, whole: Interval) -> list[Interval]:
    rows = [(whole.first - 1, 0, whole.low), *spoken.tolist(), (whole.last, whole.high, 0)]
    return [Interval(a[0] + 1, b[0], a[2], b[1]) for a, b in pairwise(rows)]


def _is_gap(scorer: GapScorer, interval: Interval, edge: float) -> bool:
    """Return whether an interval skips words, or costs more as a pause than as a gap."""
    pause_score = scorer.pause_scores[interval.low : interval.high].sum()
    return interval.last > interval.first or bool(pause_score < -2 * edge)


def _draw_decoy(first_pass: FirstPass, words: Sequence[str]) -> list[str]:
    """Draw random words of the transcript.

    Counts are capped and words of the lexicon are added, so that the decoy of a short or
    repetitive transcript differs from it.
    """
    lexicon, random = first_pass.lexicon, np.random.default_rng(0)
    counts = Counter(word for word in words if word in lexicon.index)
    pool = [word for word, count in counts.items() for _ in range(min(count, len(counts)))]
    pool += [
        lexicon.words[n] for n in random.integers(len(lexicon.words), size=_DECOY_LEXICON_WORDS)
    ]
    return [pool[index] for index in random.integers(len(pool), size=max(len(words), _DECOY_WORDS))]


def _text(first_pass: FirstPass, words: Sequence[str]) -> Text:
    """Each node has its state between the neighbouring words, and its state between pauses."""
    lexicon, noise = first_pass.lexicon, len(first_pass.stay)
    if not words:
        return Text(offsets_of([]), offsets_of([]), np.zeros((0, 2), np.uint32))
    number = np.array([lexicon.index.get(word, -1) for word in words], np.int64)
    is_known, number = number >= 0, np.maximum(number, 0)
    n_ways = np.where(is_known, lexicon.n_ways[number], 1)
    spelt = lexicon.pronunciations.take(ranges(lexicon.first[number], n_ways))
    first_way, owner = offsets_of(n_ways), np.repeat(np.arange(len(words)), n_ways)
    usual = spelt.take(first_way[:-1])
    opens, closes = (
        np.pad(np.where(is_known, usual.values[at], SILENCE), 1, constant_values=SILENCE)
        for at in (usual.offsets[:-1], usual.offsets[1:] - 1)
    )
    joined = states_of(first_pass.tying, spelt, closes[owner], opens[owner + 2])
    alone = states_of(first_pass.tying, spelt, SILENCE, SILENCE)
    columns = np.column_stack([joined.values, alone.values]).astype(np.uint32)
    chains = joined.like(columns) + Ragged.of([np.full((_NOISE_NODES, 2), noise, np.uint32)])
    chains = chains.take(np.where(is_known[owner], np.arange(len(owner)), len(owner)))
    return Text(first_way, chains.offsets, chains.values)
