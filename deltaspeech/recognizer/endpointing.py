"""Deciding where utterances end. Pauses propose the endpoints, and the first pass decides.

An utterance ends at a pause if the grammar is then in a final state, or if nothing in it fits
better than the background. Otherwise it continues with the next sound.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from deltaspeech.acoustic.batch import Batch
from deltaspeech.acoustic.protocol import Decoder
from deltaspeech.frontend.mel import check_duration
from deltaspeech.frontend.segmenter import LONGEST_STRETCH, Pause, Segmenter, Stretch
from deltaspeech.frontend.speech import Speech
from deltaspeech.language.grammar import MIN_STOP_WEIGHT
from deltaspeech.recognizer.first_pass import FirstPass
from deltaspeech.runtime.ragged import Ragged

_TRAILING_SECONDS = 0.25  # of a proposed pause, most of which must be non-speech
_CONTEXT_SECONDS = 3  # before the end of a pause, which give it its level and normalisation
_MIN_PAUSE_DEPTH = 100.0  # the ratio of a peak's power to that of a pause which masks no word
_NOISY_PAUSE_SECONDS = 1.0
_TIMEOUT_SECONDS = 1.5  # between two sounds of one utterance, not counting their margins
_SHORT_PAUSE_SECONDS = 0.15  # may separate two phrases of a list
# A sound beside an utterance is usually its background. So it is an utterance of its own only with
# a gain of so many nats, if the pause is short or its power is lower by this ratio.
_SPLIT_GAIN = 100.0
_MAX_LEVEL_RATIO = 30.0


class AudioSegment(NamedTuple):
    """What is normalised and searched as one utterance. Times are seconds into the recording."""

    speech: Speech
    start: float
    end: float
    is_complete: bool = True  # False if it is only the beginning of a listed phrase


class _Prefix(NamedTuple):
    """The first pass's best path through some audio, which may stop before the grammar does."""

    ratio: float  # its log likelihood ratio against the background
    speech_ratio: float  # `BackgroundRatios.speech`
    stop_weight: float  # the grammar's log probability of stopping after it


@dataclass(frozen=True)
class _Candidate:
    """Audio that may be an utterance. It is searched only if a decision depends on that."""

    first_pass: FirstPass
    speech: Speech
    start: float
    end: float

    @cached_property
    def prefix(self) -> _Prefix:
        first_pass, group = self.first_pass, np.zeros(1, np.int64)
        statics = _normalize_alone(self.speech, first_pass)
        background = first_pass.lone_background
        batch = Batch(statics, first_pass.prefix_graphs.followed_by(group), group)
        paths = Decoder(background.hmm, first_pass.weights, first_pass.search).n_best(batch, 1)
        if not len(paths):
            return _Prefix(-np.inf, -np.inf, 0.0)
        (ratios,) = background.compare_paths(statics, paths.states)
        stop_weight = first_pass.grammar.score_stop(paths.label_sequence(0))
        return _Prefix(ratios.total, ratios.speech, stop_weight)

    @property
    def is_unfinished(self) -> bool:
        """Whether it fits the beginning of something in the grammar, which has to continue."""
        if not self.first_pass.grammar.has_nonfinal_nodes:
            return False
        return self.prefix.ratio > 0 and self.prefix.stop_weight < MIN_STOP_WEIGHT

    def concatenate(self, following: _Candidate) -> _Candidate:
        speech = Speech(*map(np.concatenate, zip(self.speech, following.speech)))
        return _Candidate(self.first_pass, speech, self.start, following.end)

    def to_segment(self) -> AudioSegment:
        is_fragment = self.first_pass.grammar.is_finite and self.is_unfinished
        is_complete = not is_fragment or self.prefix.stop_weight > -np.inf
        return AudioSegment(self.speech, self.start, self.end, is_complete)


class Endpointer:
    """Cuts audio into utterances as it arrives, in bounded memory.

    The segments depend neither on how the audio is divided, nor on when `poll` is called.
    """

    def __init__(self, first_pass: FirstPass, rate: int) -> None:
        first_pass.front_end.check_rate(rate)
        self._first_pass = first_pass
        self._rate = rate
        self._segmenter = Segmenter(rate, confirm_pause=self._confirm_pause)
        self._pending: _Candidate | None = None
        self._previous: Stretch | None = None  # that of the latest utterance

    def push(self, samples: np.ndarray) -> list[AudioSegment]:
        """Take mono float32 samples, and return the utterances that a later sound has ended."""
        return list(self._add_stretches(self._segmenter.push(samples)))

    def poll(self) -> list[AudioSegment]:
        """Return the latest utterance if no later sound can continue it."""
        if self._pending is None or self._may_continue(self._pending, self._segmenter.next_start):
            return []
        return self._take_pending()

    def flush(self) -> list[AudioSegment]:
        """Return the utterances that the end of the audio completes."""
        return [*self._add_stretches(self._segmenter.flush()), *self._take_pending()]

    def _confirm_pause(self, stretch: Stretch, pause: Pause) -> bool:
        """Whether the pause is one. The segmenter takes held vowels and masked words for pauses.

        Where noise may mask a word, a grammar that can continue needs a longer pause.
        """
        is_shallow = pause.power * _MIN_PAUSE_DEPTH > stretch.peak
        if is_shallow and pause.seconds < _NOISY_PAUSE_SECONDS and self._can_continue(stretch):
            return False
        first_pass, samples = self._first_pass, stretch.samples[-_CONTEXT_SECONDS * self._rate :]
        speech = first_pass.front_end.speech(samples, self._rate)
        count = np.count_nonzero(speech.times > len(samples) / self._rate - _TRAILING_SECONDS)
        if not count:  # The front end has dropped it all as silence.
            return True
        statics = _normalize_alone(speech, first_pass).values[-count:]
        speech_count = np.count_nonzero(first_pass.lone_background.find_speech(statics))
        return bool(speech_count * first_pass.front_end.hop < _TRAILING_SECONDS / 2)

    def _can_continue(self, stretch: Stretch) -> bool:
        grammar = self._first_pass.grammar
        if not grammar.is_finite:
            return True
        if not grammar.has_nonfinal_nodes:
            return False
        speech = self._first_pass.front_end.speech(stretch.samples, self._rate)
        return _Candidate(self._first_pass, speech, stretch.start, stretch.end).is_unfinished

    def _add_stretches(self, stretches: list[Stretch]) -> Iterator[AudioSegment]:
        for stretch in stretches:
            previous = self._previous
            is_distant = (
                previous is not None
                and stretch.start < previous.end + _TIMEOUT_SECONDS
                and stretch.peak * _MAX_LEVEL_RATIO < previous.peak
            )
            for index, candidate in enumerate(self._split_stretch(stretch)):
                pending = self._pending
                if not index and pending and self._may_continue(pending, candidate.start):
                    joined = pending.concatenate(candidate)
                    if not _is_better_apart(pending, candidate, joined):
                        self._pending = joined
                        continue
                yield from self._take_pending()
                if not is_distant or candidate.prefix.ratio > _SPLIT_GAIN:
                    self._pending = candidate
                    self._previous = stretch

    def _may_continue(self, pending: _Candidate, next_start: float) -> bool:
        deadline = min(pending.end + _TIMEOUT_SECONDS, pending.start + LONGEST_STRETCH)
        return next_start < deadline and pending.is_unfinished

    def _take_pending(self) -> list[AudioSegment]:
        pending, self._pending = self._pending, None
        return [] if pending is None else [pending.to_segment()]

    def _split_stretch(self, stretch: Stretch) -> list[_Candidate]:
        """Return the stretch, or the phrases of a list that follow each other closely in it.

        Parts of a sentence resemble phrases too. So the stretch stays whole unless its parts, on
        average, fit their phrases better than they fit other speech.
        """
        first_pass, samples, rate = self._first_pass, stretch.samples, self._rate
        front_end = first_pass.front_end
        window = front_end.mel.frame_samples(front_end.sample_rate)[0]
        min_samples = (window + 1) * rate / front_end.sample_rate
        if len(samples) < min_samples:
            return []

        def extract_candidate(start: int, stop: int) -> _Candidate:
            speech = front_end.speech(samples[start:stop], rate)
            offset = stretch.start + start / rate
            speech = speech._replace(times=speech.times + offset)
            return _Candidate(first_pass, speech, offset, stretch.start + stop / rate)

        whole = extract_candidate(0, len(samples))
        if not first_pass.grammar.is_finite:
            return [whole]
        pauses = _find_short_pauses(whole.speech, first_pass)
        cuts = [round((time - stretch.start) * rate) for time in pauses]
        cuts = [cut for cut in cuts if min_samples <= cut <= len(samples) - min_samples]
        if not cuts:
            return [whole]
        start, stops = 0, [*cuts, len(samples)]
        parts = [extract_candidate(start, stops[0])]
        for cut, stop in pairwise(stops):
            following, joined = extract_candidate(cut, stop), extract_candidate(start, stop)
            if _is_better_apart(parts[-1], following, joined):
                parts.append(following)
                start = cut
            else:
                parts[-1] = joined
        ratios = (part.prefix.speech_ratio * (part.end - part.start) for part in parts)
        if len(parts) > 1 and sum(ratios) < 0:
            return [whole]
        return parts


def _normalize_alone(speech: Speech, first_pass: FirstPass) -> Ragged:
    statics, group = Ragged.of([speech.statics]), np.zeros(1, np.int64)
    return first_pass.normalizer.apply(statics, speech.active, group)


def _find_short_pauses(speech: Speech, first_pass: FirstPass) -> list[float]:
    """Return the time of the middle of each pause that the model hears between two sounds."""
    statics = _normalize_alone(speech, first_pass).values
    times = speech.times[first_pass.lone_background.find_speech(statics)]
    return ((times[1:] + times[:-1]) / 2)[np.diff(times) > _SHORT_PAUSE_SECONDS].tolist()


def _is_better_apart(first: _Candidate, second: _Candidate, joined: _Candidate) -> bool:
    """Whether each part beats the background, and together they clearly beat `joined`."""
    if second.prefix.ratio <= 0 or first.prefix.ratio <= 0:
        return False
    return first.prefix.ratio + second.prefix.ratio > joined.prefix.ratio + _SPLIT_GAIN


def find_segments(
    blocks: Iterable[np.ndarray], rate: int, first_pass: FirstPass
) -> Iterator[AudioSegment]:
    """Yield the utterances of a whole recording, which comes in blocks of mono samples."""
    endpointer, sample_count = Endpointer(first_pass, rate), 0
    for block in blocks:
        sample_count += len(block)
        yield from endpointer.push(block)
    front_end = first_pass.front_end
    own_rate = front_end.sample_rate
    check_duration(sample_count * own_rate // rate, own_rate, front_end.mel)
    yield from endpointer.flush()
