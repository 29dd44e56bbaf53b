"""Cutting a recording and its transcript into short passages that match, and naming the rest."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from deltaspeech.corpus.headers import Measured, Problem
from deltaspeech.corpus.utterance import Utterance
from deltaspeech.errors import InputError
from deltaspeech.frontend.audio import open_audio
from deltaspeech.frontend.normalize import Normalizer
from deltaspeech.frontend.segmenter import Segmenter
from deltaspeech.frontend.speech import FrontEnd, Speech
from deltaspeech.recognizer.clips import plan_shards, seen_from, speech_of
from deltaspeech.recognizer.first_pass import FirstPass
from deltaspeech.recognizer.matching import match_words
from deltaspeech.recognizer.segments import Segment
from deltaspeech.runtime.progress import track
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.runtime.shards import Shards, Workers

LONGEST_CLIP = 30.0  # seconds; a longer utterance is cut into passages before it is aligned
_CONTEXT_SECONDS = 5.0  # read on each side of a detected sound

# In frames.
_PAUSE, _MARGIN = 20, 25  # a passage ends at a pause this long, and keeps so much of it
_SHORTEST, _LONGEST = 150, 1500  # of a passage, as far as the pauses and the gaps allow


class Mismatch(NamedTuple):
    """A place where a transcript and its audio differ. Times are as those of the words.

    The `kind` is "untranscribed" for speech without text, "unspoken" for `text` without speech, and
    "doubtful" for a clip that was aligned although none of its `text` could be made out.
    """

    kind: str
    start: float
    end: float
    text: str = ""

    def __str__(self) -> str:
        if self.kind == "untranscribed":
            return "speech that is not in the transcript"
        lead = "not spoken" if self.kind == "unspoken" else "does not sound like"
        return f"{lead}: {self.text}"


class Passages(NamedTuple):
    """An utterance, cut up. The times of `noises` and `mismatches` count from its start."""

    clips: list[Utterance]  # each with the words that are spoken in it
    noises: list[Segment]  # the words between them that the lexicon lacks
    mismatches: list[Mismatch]
    fits: np.ndarray  # of each frame of untranscribed speech, taken as silence
    is_significant: bool = False  # whether the words fit better than chance explains
    is_plausible: bool = False  # whether they at least fit better than a gap


def cut_utterances(
    measured: Sequence[Measured], first_pass: FirstPass, workers: Workers
) -> tuple[dict[str, Passages], list[Problem]]:
    """Each utterance's passages by id, and the problems of those that cannot be read."""
    plans = [[item for (item,) in plan] for plan in plan_shards(measured, pooled=False)]
    parts = Shards.of(plans, workers).map(_cut, first_pass, Path.cwd())
    found = [each for part in track(parts, "Finding the words", len(plans)) for each in part]
    return (
        {name: each for name, each in found if isinstance(each, Passages)},
        [Problem(name, each) for name, each in found if isinstance(each, str)],
    )


def read_stretches(item: Measured, front_end: FrontEnd, folder: Path) -> list[Speech]:
    """A clip whole, or a long recording's stretches of sound, each relative to its own level."""
    with seen_from(folder, item.utterance) as utterance:
        if item.columns or item.seconds <= LONGEST_CLIP:
            return [speech_of(utterance, front_end)]
        with open_audio(utterance.path, *utterance.stretch) as (blocks, rate):
            front_end.check_rate(rate)
            segments = [
                (front_end.speech(samples, rate), start)
                for samples, start in _split_with_context(blocks, rate)
            ]
        return [speech._replace(times=speech.times + start) for speech, start in segments]


def _split_with_context(
    blocks: Iterable[np.ndarray], rate: int
) -> Iterator[tuple[np.ndarray, float]]:
    """Yield the samples and start time of each sound, extended towards its neighbours.

    In noise the segmenter detects only the loudest syllables, and the others lie between them.
    """
    segmenter, context = Segmenter(rate), round(_CONTEXT_SECONDS * rate)
    buffer, buffer_start = np.zeros(0, np.float32), 0
    spans: list[tuple[int, int]] = []  # of the sounds that have not been yielded, in samples
    for block in chain(blocks, [None]):
        if block is None:
            sounds, horizon = segmenter.flush(), buffer_start + len(buffer) + 2 * context
        else:
            buffer = np.concatenate([buffer, block])
            sounds = segmenter.push(block)
            horizon = round(segmenter.next_start * rate)
        spans += [(round(sound.start * rate), round(sound.end * rate)) for sound in sounds]
        while spans and (len(spans) > 1 or spans[0][1] + 2 * context <= horizon):
            start, stop = spans.pop(0)
            start = max(start - context, buffer_start)
            stop = min(stop + context, (stop + (spans[0][0] if spans else horizon)) // 2)
            yield buffer[start - buffer_start : stop - buffer_start], start / rate
            buffer, buffer_start = buffer[stop - buffer_start :], stop
        unused_count = max((spans[0][0] if spans else horizon) - context - buffer_start, 0)
        buffer, buffer_start = buffer[unused_count:], buffer_start + unused_count


def _cut(
    items: list[Measured], first_pass: FirstPass, folder: Path
) -> list[tuple[str, Passages | str]]:
    def passages(item: Measured) -> Passages | str:
        try:
            stretches = read_stretches(item, first_pass.front_end, folder)
        except InputError as error:
            return str(error)
        return find_passages(first_pass, item.utterance, stretches, item.seconds)

    return [(item.utterance.id, passages(item)) for item in items]


def find_passages(
    first_pass: FirstPass, utterance: Utterance, stretches: Sequence[Speech], seconds: float
) -> Passages:
    """Cut up an utterance, given its `stretches` of sound with times from its start."""
    words, hop = utterance.words, first_pass.front_end.hop
    unspoken = [Mismatch("unspoken", 0.0, seconds, " ".join(words))] if words else []
    unmatched = Passages([], [], unspoken, np.zeros(0))
    if not stretches:
        return unmatched
    statics = normalized_apart(stretches, first_pass.normalizer)
    active = np.concatenate([each.active for each in stretches])
    match = match_words(first_pass, statics, active, words)
    if words and not match.is_significant and seconds > LONGEST_CLIP:
        return unmatched

    # Where the frame before each frame ends, and where that frame starts.
    starts, spoken = np.concatenate([*(each.times for each in stretches), [seconds]]), match.spoken
    end_of = np.append(0.0, np.minimum(starts[:-1] + hop, starts[1:])).round(6).item
    start_of = starts.round(6).item
    is_noise = [word not in first_pass.lexicon.index for word in words]
    mismatches, cuts = [], []
    for n, (first, last, low, high) in enumerate(match.intervals):
        start, end = end_of(low), start_of(high)
        middle = (start + end) / 2
        stop, resume = min(middle, start + _MARGIN * hop), max(middle, end - _MARGIN * hop)
        if last > first:
            mismatches.append(Mismatch("unspoken", start, end, " ".join(words[first:last])))
        if (speech := match.untranscribed.get(n)) is not None:
            onset, offset = start_of(speech[0]), end_of(speech[-1] + 1)
            mismatches.append(Mismatch("untranscribed", onset, offset))
            stop, resume = min(stop, (start + onset) / 2), max(resume, (offset + end) / 2)
        is_inner = 0 < n < len(spoken) and not (is_noise[first - 1] or is_noise[last])
        is_free = is_inner and speech is None
        cuts.append(_Cut(stop, resume, (end - start) / hop if is_free else np.inf))

    clips, noises = [], []
    for low, high in pairwise(_chosen(cuts, hop)):
        word, start, end = spoken[low]
        if is_noise[word]:
            noises.append(Segment(words[word], start_of(start), end_of(end), 0.0))
            continue
        start, end = (round(utterance.start + t, 3) for t in (cuts[low].resume, cuts[high].stop))
        text = " ".join(words[n] for n in spoken[low:high, 0])
        clips.append(
            replace(utterance, id=f"{utterance.id}@{start:.3f}", text=text, start=start, end=end)
        )
    untranscribed = np.concatenate([np.zeros(0, int), *match.untranscribed.values()])
    fits = match.silence_fits[untranscribed]
    return Passages(clips, noises, mismatches, fits, match.is_significant, match.is_plausible)


def normalized_apart(stretches: Sequence[Speech], normalizer: Normalizer) -> Ragged:
    """Each stretch's statics, normalised alone. One at a time, they need little working memory."""
    alone = np.zeros(1, int)
    parts = (normalizer.apply(Ragged.of([e.statics]), e.active, alone) for e in stretches)
    return Ragged.of([each.values for each in parts])


class _Cut(NamedTuple):
    """A place between two spoken words where one passage could stop and the next resume."""

    stop: float
    resume: float
    pause: float  # in frames; infinite where there must be a cut


def _chosen(cuts: Sequence[_Cut], hop: float) -> list[int]:
    """Cut at the longest pause first, and go on in both parts while they are long enough."""
    chosen = [n for n, cut in enumerate(cuts) if cut.pause == np.inf]
    stop, resume, pause = (np.array(each) for each in zip(*cuts))
    waiting = list(pairwise(chosen))
    while waiting:
        low, high = waiting.pop()
        inner = np.arange(low + 1, high)
        room = np.minimum(stop[inner] - resume[low], stop[high] - resume[inner]) / hop
        is_long = stop[high] - resume[low] > _LONGEST * hop
        able = (room >= _SHORTEST) & (is_long | (pause[inner] >= _PAUSE))
        able |= pause[inner] > 4 * _MARGIN
        if able.any():
            chosen.append(
                best := int(inner[able][np.lexsort((room[able], pause[inner][able]))[-1]])
            )
            waiting += [(low, best), (best, high)]
    return sorted(chosen)
