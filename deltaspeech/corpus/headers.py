"""The length and sample rate of each utterance, read from headers and checked against its times."""

import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from deltaspeech.corpus.given_features import USUAL_HOP, read_features_of
from deltaspeech.corpus.utterance import Utterance
from deltaspeech.errors import InputError
from deltaspeech.formats.names import format_of
from deltaspeech.frontend.audio import AudioInfo, audio_info

MAX_SECONDS = 1800.0  # of one utterance that is searched whole
MAX_OVERSHOOT = 0.5  # seconds, as in Kaldi's extract-segments


class Problem(NamedTuple):
    """An utterance that could not be used, with a message that names its file and the cause."""

    id: str
    message: str


class Measured(NamedTuple):
    """Audio has a `sample_rate` and features have `columns`. The other is 0."""

    utterance: Utterance
    sample_rate: int
    seconds: float
    columns: int = 0


def measure(
    utterances: Iterable[Utterance], longest_audio: float = MAX_SECONDS
) -> tuple[list[Measured], list[Problem]]:
    """Read each utterance's header. Return the usable ones in order of id, and the problems."""
    measured, problems = [], []
    for utterance in sorted(utterances, key=lambda each: each.id):
        try:
            item = _measure(utterance)
            check_length(
                item.seconds, utterance.source, MAX_SECONDS if item.columns else longest_audio
            )
            measured.append(item)
        except InputError as error:
            problems.append(Problem(utterance.id, str(error)))
    return measured, problems


def check_length(seconds: float, name: str, longest: float = MAX_SECONDS) -> None:
    """Refuse an utterance that lasts more than `longest` seconds."""
    if seconds > longest:
        raise InputError(
            f"{name}: lasts {math.ceil(seconds / 6) / 10:g} minutes, and the limit for one "
            f"utterance is {longest / 60:.0f}; cut it into segments"
        )


def _measure(utterance: Utterance) -> Measured:
    if utterance.is_features:
        values, hop, _ = read_features_of(utterance)
        return Measured(utterance, 0, len(values) * (hop or USUAL_HOP), values.shape[1])
    info = audio_info(utterance.path)
    end = info.seconds if utterance.end is None else utterance.end
    return Measured(utterance, info.sample_rate, end - utterance.start)


def header_of(path: Path) -> AudioInfo | None:
    """Return an audio file's header, or None for features and for unreadable audio."""
    try:
        return None if format_of(path) else audio_info(path)
    except InputError:
        return None


def clip_overshoots(utterances: list[Utterance]) -> list[Utterance]:
    """Clip each segment that ends at most `MAX_OVERSHOOT` after its recording does."""
    headers = {path: header_of(path) for path in {each.path for each in utterances if each.end}}

    def clipped(each: Utterance) -> Utterance:
        if not (each.end and (header := headers[each.path])):
            return each
        overshoots = each.start < header.seconds < each.end <= header.seconds + MAX_OVERSHOOT + 1e-6
        return replace(each, end=header.seconds) if overshoots else each

    return list(map(clipped, utterances)) if headers else utterances
