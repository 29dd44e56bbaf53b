"""Reading recordings as batches of segments, for `recognize` and comparisons alike.

The utterances that leave this module have no transcripts, so decoding cannot depend on one.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from deltaspeech.corpus.headers import Measured
from deltaspeech.corpus.utterance import Utterance
from deltaspeech.errors import InputError
from deltaspeech.frontend.audio import open_audio
from deltaspeech.recognizer.clips import Clips, seen_from, speech_of
from deltaspeech.recognizer.endpointing import AudioSegment, find_segments
from deltaspeech.recognizer.first_pass import FirstPass

_MAX_GROUP_SECONDS = 180.0  # of one speaker's segments, which are normalised and adapted together

# The segments are produced on demand, which may raise `InputError`.
type Recording = tuple[Utterance, Iterable[AudioSegment]]
type Group = list[tuple[Utterance, AudioSegment]]


@dataclass(frozen=True)
class SegmentClips(Clips):
    """Clips that are segments. `utterances` has the recording of each."""

    spans: tuple[tuple[float, float], ...]  # start and end, in seconds into the recording
    is_complete: tuple[bool, ...]

    @classmethod
    def from_groups(cls, groups: Sequence[Group]) -> SegmentClips:
        utterances = [replace(utterance, text=None) for group in groups for utterance, _ in group]
        segments = [segment for group in groups for _, segment in group]
        group_indices = [index for index, group in enumerate(groups) for _ in group]
        clips = Clips.of(utterances, [segment.speech for segment in segments], group_indices)
        return cls(
            **vars(clips),
            spans=tuple((segment.start, segment.end) for segment in segments),
            is_complete=tuple(segment.is_complete for segment in segments),
        )


def read_segments(item: Measured, first_pass: FirstPass) -> Iterator[AudioSegment]:
    """Yield a file's segments as it is read. Features have no known level, so they are one."""
    utterance = item.utterance
    if item.columns:
        yield AudioSegment(speech_of(utterance, first_pass.front_end), 0.0, item.seconds)
    elif utterance.distortion:
        samples, rate = utterance.read()
        yield from find_segments([samples], rate, first_pass)
    else:
        with open_audio(utterance.path, *utterance.stretch) as (blocks, rate):
            yield from find_segments(blocks, rate, first_pass)


def open_shard(
    plan: Sequence[Sequence[Measured]], first_pass: FirstPass, directory: Path
) -> list[list[Recording]]:
    """Return the recordings of a shard of `plan_shards`. Paths are relative to `directory`."""

    def read_located(item: Measured) -> Iterator[AudioSegment]:
        with seen_from(directory, item.utterance) as utterance:
            yield from read_segments(item._replace(utterance=utterance), first_pass)

    return [[(item.utterance, read_located(item)) for item in items] for items in plan]


def group_segments(
    speakers: Iterable[Iterable[Recording]], first_pass: FirstPass, errors: dict[str, str]
) -> Iterator[Group]:
    """Yield the groups of segments that are normalised and adapted together.

    Each item of `speakers` holds recordings that may share a group. They do so if the model adapts
    and their speaker is labelled. The message of a recording that cannot be read goes into
    `errors`, under its id.
    """
    for recordings in speakers:
        group: Group = []
        seconds = 0.0
        for utterance, segments in recordings:
            is_pooled = first_pass.unadapted is not None and utterance.speaker is not None
            try:
                for segment in segments:
                    group.append((utterance, segment))
                    seconds += segment.end - segment.start
                    if not is_pooled or seconds > _MAX_GROUP_SECONDS:
                        yield group
                        group, seconds = [], 0.0
            except InputError as error:
                errors[utterance.id] = str(error)
        if group:
            yield group
