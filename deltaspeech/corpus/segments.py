"""The segments of a transcript, and their conversion to utterances."""

from collections.abc import Sequence
from typing import NamedTuple

from deltaspeech.corpus.utterance import Utterance, escape_id


class Segment(NamedTuple):
    """A span of a recording in seconds, with its text. `end` is None if the text has no times."""

    start: float
    end: float | None
    text: str
    speaker: str | None = None
    channel: int | None = None


def create_utterances(recording: Utterance, segments: Sequence[Segment]) -> list[Utterance]:
    """Return an utterance for each segment, in order of start time.

    Parameters
    ----------
    recording
        The whole recording. It supplies the id prefix and the default speaker.
    segments
        If there are none, the result is ``[recording]``, which has no transcript.
    """
    has_several_speakers = len({segment.speaker or recording.speaker for segment in segments}) > 1
    has_several_channels = len({segment.channel for segment in segments}) > 1
    utterances = []
    for start, end, text, speaker, channel in sorted(segments, key=lambda segment: segment.start):
        # A label in running text, such as "A:", is less specific than the directory's name.
        speaker = (recording.speaker or speaker) if end is None else (speaker or recording.speaker)
        utterance_id = recording.id
        if has_several_speakers and speaker:
            utterance_id += escape_id(f"+{speaker}")
        elif has_several_channels:
            utterance_id += f"#{channel}"
        if end is not None:
            utterance_id += f"@{start:.3f}"
        utterances.append(
            Utterance(utterance_id, recording.path, text, speaker, start, end, channel=channel)
        )
    return utterances or [recording]
