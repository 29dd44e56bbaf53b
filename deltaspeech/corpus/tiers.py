"""Choosing the annotation tiers that hold speech, and converting them to segments."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from deltaspeech.corpus.channels import Span, assign_channels, has_distinct_channels
from deltaspeech.corpus.folders import normalize_name
from deltaspeech.corpus.headers import header_of
from deltaspeech.corpus.labels import is_silence
from deltaspeech.corpus.problems import some
from deltaspeech.corpus.segments import Segment
from deltaspeech.errors import InputError
from deltaspeech.runtime.files import PathLike
from deltaspeech.runtime.progress import log

TierNames = str | Sequence[str] | None
Interval = tuple[float, float, str]  # start, end, label

# A tier named for its content, perhaps with its speaker: "words", or "ann - phones".
_KINDS = {
    "text": "utterances?|sentences?|phrases?|text|transcripts?|transcriptions?|orthography|speech",
    "words": "words?|ort|ort-mau",
    "phones": "phones?|phonemes?|segments?|mau",
    "other": "notes?|comments?|translations?|gloss(?:es)?|syllables?|tones?|silences|kan-mau|misc"
    "|noises?|events?",
}
_KIND_GROUPS = "|".join(f"(?P<{kind}>{names})" for kind, names in _KINDS.items())
_TIER_NAME = re.compile(rf"(?:(?P<speaker>.*?)[\s_-]+)??(?:{_KIND_GROUPS})", re.IGNORECASE)
_PAUSE_SECONDS = 1.0  # between aligned words that ends an utterance; each side keeps half of it
_BOUNDARY_TOLERANCE_SECONDS = 0.011
_MAX_LISTED_NAMES = 20


class Tier(NamedTuple):
    """Labelled intervals in order of time. `kind` is a key of `_KINDS`."""

    name: str
    kind: str
    speaker: str | None
    intervals: list[Interval]


def create_tier(name: str, intervals: Iterable[Interval], speaker: str | None = None) -> Tier:
    """Return a tier without its silences, with the kind and speaker that its name implies.

    Parameters
    ----------
    name
        Such as ``ann``, ``words``, ``ann - words`` or, as in ELAN, ``words@ann``.
    intervals
        (start, end, label), with times in seconds.
    speaker
        The tier's participant, if the file states one.
    """
    content, _, participant = name.partition("@")
    match = _TIER_NAME.fullmatch(content)
    kind = next(kind for kind in _KINDS if match[kind]) if match else "text"
    speaker = speaker or participant or (match["speaker"] if match else name) or None
    labelled = [interval for interval in intervals if interval[2] and not is_silence(interval[2])]
    return Tier(name, kind, speaker, sorted(labelled))


class TierSelection:
    """The tier names that a user requested, and those that a corpus's files have.

    Parameters
    ----------
    names
        A name, several names, or None to choose automatically. ``*`` is a wildcard.
    """

    def __init__(self, names: TierNames) -> None:
        self.names = [names] if isinstance(names, str) else list(names or ())
        self._available_names: dict[str, None] = {}
        self._unmatched_files: list[str] = []

    def select(self, names: Sequence[str], path: PathLike) -> set[str]:
        """Return those of the tier `names` of the file `path` that were requested."""
        self._available_names |= dict.fromkeys(names)
        selected = {name for name in names if any(_match(name, other) for other in self.names)}
        if not selected:
            self._unmatched_files.append(str(path))
        return selected

    def check_names(self, corpus: PathLike) -> None:
        """Raise if a requested name is in no file of `corpus`, and warn of files that have none."""
        available = list(self._available_names)
        if self.names and not available:
            log.warning(f"{corpus}: has no tiers, so --tier does not apply to it")
            return
        for requested in self.names:
            if not any(_match(name, requested) for name in available):
                source = self._unmatched_files[0] if self._unmatched_files else corpus
                raise InputError(
                    f"{source}: has no tier {requested!r}; the tiers are {format_names(available)}"
                )
        if self._unmatched_files:
            log.warning(
                f"{some(self._unmatched_files)}: no tier is named {format_names(self.names)}, so "
                "there is no transcript"
            )


def _match(name: str, requested: str) -> bool:
    name = normalize_name(name)
    requested = normalize_name(" ".join(requested.split()))
    return fnmatchcase(name, re.sub(r"[\[?]", r"[\g<0>]", requested))


def format_names(names: Iterable[str]) -> str:
    """Return tier `names` quoted and separated by commas, for a message."""
    return some([repr(name) for name in names], _MAX_LISTED_NAMES)


def convert_tiers(
    tiers: Sequence[Tier], end: float, selection: TierSelection, path: Path, recording: Path
) -> list[Segment]:
    """Return the segments of the requested tiers or, by default, of each speaker's transcript.

    Parameters
    ----------
    tiers
        All interval tiers of one file.
    end
        The end of the annotated time, in seconds.
    selection
        The requested tiers. Without any, tiers over the same times are an `InputError`.
    path, recording
        The annotation file and its audio.
    """
    candidates = _choose_transcripts([tier for tier in tiers if tier.kind != "other"])
    selected = candidates
    if selection.names:
        names = selection.select([tier.name for tier in tiers], path)
        selected = _choose_transcripts([tier for tier in tiers if tier.name in names])
    for first, second in combinations(selected, 2):
        is_checked = first.speaker == second.speaker or not selection.names
        if is_checked and _annotate_same_speech(first, second, recording):
            raise InputError(
                f"{path}: the tiers {first.name!r} and {second.name!r} cover the same times; "
                "choose the transcript with --tier NAME, once for each speaker, from "
                f"{format_names(tier.name for tier in tiers)}"
            )
    speaker_tiers = selected
    if selection.names and len(selected) == 1:
        (tier,) = selected
        others = [other for other in candidates if other.speaker != tier.speaker]
        if not any(_annotate_same_speech(tier, other, recording) for other in others):
            speaker_tiers = candidates
        elif tier.speaker == tier.name:  # The name tells the tier from its translation or gloss.
            selected = speaker_tiers = [tier._replace(speaker=None)]
    channels = _choose_channels(speaker_tiers, recording)
    aligned_speakers = {tier.speaker for tier in tiers if tier.kind == "phones" and tier.intervals}
    segments = []
    for tier in selected:
        intervals = tier.intervals
        if tier.kind in ("words", "phones") and tier.speaker in aligned_speakers:
            intervals = _join_between_pauses(intervals, end)
        channel = channels.get(tier.speaker or "")
        segments += [Segment(*interval, tier.speaker, channel) for interval in intervals]
    return segments


def _choose_transcripts(tiers: Sequence[Tier]) -> list[Tier]:
    """Keep each speaker's labelled tiers of one kind: the first in `_KINDS` that it has."""
    labelled = [tier for tier in tiers if tier.intervals]
    kinds = defaultdict(set)
    for tier in labelled:
        kinds[tier.speaker].add(tier.kind)
    return [
        tier for tier in labelled if tier.kind == min(kinds[tier.speaker], key=list(_KINDS).index)
    ]


def _annotate_same_speech(first: Tier, second: Tier, recording: Path) -> bool:
    """Test whether two tiers cover the same times, other than as speakers on separate channels."""
    shorter, longer = sorted([first, second], key=lambda tier: _sum_durations(tier.intervals))
    shorter_duration = _sum_durations(shorter.intervals)
    solo_duration = _sum_durations(_subtract_intervals(shorter.intervals, longer.intervals))
    overlap = shorter_duration - solo_duration
    if first.speaker == second.speaker:
        return overlap > 0.5 * shorter_duration
    shared_count = _count_shared_intervals(shorter.intervals, longer.intervals)
    shares_boundaries = 2 * shared_count > len(shorter.intervals)
    if shares_boundaries and shared_count > 1:
        return True
    # A listener's short replies lie within the other speaker's turns, but cover little of them.
    coincides = overlap >= max(0.8 * shorter_duration, 0.5 * _sum_durations(longer.intervals))
    if not (shares_boundaries or coincides):
        return False
    spans = [(start, end) for start, end, _ in longer.intervals]
    return not (_is_stereo(recording) and has_distinct_channels(recording, spans))


def _sum_durations(intervals: Iterable[Interval | Span]) -> float:
    return sum(interval[1] - interval[0] for interval in intervals)


def _subtract_intervals(intervals: list[Interval], removed: list[Interval]) -> list[Span]:
    """Return the spans of `intervals` that no interval of the sorted `removed` covers."""
    spans = []
    for start, end, _ in intervals:
        index = bisect_right(removed, start, key=lambda interval: interval[1])
        while index < len(removed) and removed[index][0] < end:
            spans.append((start, removed[index][0]))
            start = max(start, removed[index][1])
            index += 1
        spans.append((start, end))
    return [(start, end) for start, end in spans if start < end]


def _count_shared_intervals(intervals: list[Interval], others: list[Interval]) -> int:
    """Count the `intervals` that start where one of `others` starts and end where one ends."""
    starts = sorted(start for start, _, _ in others)
    ends = sorted(end for _, end, _ in others)

    def has_boundary(times: list[float], time: float) -> bool:
        index = bisect_left(times, time - _BOUNDARY_TOLERANCE_SECONDS)
        return index < len(times) and times[index] <= time + _BOUNDARY_TOLERANCE_SECONDS

    return sum(
        has_boundary(starts, start) and has_boundary(ends, end) for start, end, _ in intervals
    )


def _is_stereo(recording: Path) -> bool:
    header = header_of(recording)
    return header is not None and header.channels == 2


def _choose_channels(tiers: Sequence[Tier], recording: Path) -> dict[str, int]:
    """Map each speaker to a channel, if there are two of each."""
    intervals: dict[str, list[Interval]] = {}
    for tier in tiers:
        intervals.setdefault(tier.speaker or "", []).extend(tier.intervals)
    if len(intervals) != 2 or not _is_stereo(recording):
        return {}
    first, second = map(sorted, intervals.values())
    solo_spans = _subtract_intervals(first, second), _subtract_intervals(second, first)
    return assign_channels(recording, dict(zip(intervals, solo_spans)))


def _join_between_pauses(units: list[Interval], end: float) -> list[Interval]:
    """Join an aligner's words or phones into utterances that end at long pauses."""
    runs = [[units[0]]]
    for unit in units[1:]:
        if unit[0] - runs[-1][-1][1] > _PAUSE_SECONDS:
            runs.append([])
        runs[-1].append(unit)
    return [
        (
            max(run[0][0] - _PAUSE_SECONDS / 2, 0.0),
            min(run[-1][1] + _PAUSE_SECONDS / 2, max(end, run[-1][1])),
            " ".join(label for *_, label in run),
        )
        for run in runs
    ]
