"""What users may hand to a recogniser: corpora, utterances, the paths of either, and arrays."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from deltaspeech.corpus.corpus import Corpus
from deltaspeech.corpus.headers import check_length, measure
from deltaspeech.corpus.tiers import TierNames
from deltaspeech.corpus.unread_transcripts import UnreadTranscriptError
from deltaspeech.corpus.utterance import Utterance, path_id
from deltaspeech.errors import InputError
from deltaspeech.frontend.audio import as_samples
from deltaspeech.frontend.sources import as_rate
from deltaspeech.frontend.speech import Speech
from deltaspeech.recognizer.clips import speech_of
from deltaspeech.recognizer.endpointing import AudioSegment, find_segments
from deltaspeech.recognizer.first_pass import FirstPass
from deltaspeech.recognizer.segment_batches import read_segments
from deltaspeech.runtime.files import PathLike
from deltaspeech.runtime.progress import log

Audio = PathLike | ArrayLike | Utterance
Inputs = PathLike | Iterable[PathLike | Utterance]


class Gathered(NamedTuple):
    """Ids and speaker labels of different inputs may coincide by chance, so they get a prefix."""

    utterances: list[Utterance]
    ids: list[str]  # without the prefix
    unreadable: list[tuple[Utterance, str]]


def gather(inputs: Inputs, pattern: str | None, tier: TierNames) -> Gathered:
    """Load each input. One that cannot be loaded is listed, and does not stop the others."""
    gathered = Gathered([], [], [])
    for number, item in enumerate([inputs] if isinstance(inputs, str | os.PathLike) else inputs):
        if isinstance(item, Utterance):
            gathered.utterances.append(item)
            gathered.ids.append(item.id)
            continue
        if not isinstance(item, str | os.PathLike):
            raise InputError(
                f"expected paths or utterances, got {type(item).__name__}; "
                "samples go in as one array, with their sample_rate"
            )
        try:
            corpus = _load_recordings(item, pattern, tier)
        except InputError as error:
            gathered.unreadable.append((Utterance(path_id(item), Path(item)), str(error)))
            continue
        for each in corpus:
            speaker = each.speaker and f"{number}/{each.speaker}"
            gathered.utterances.append(replace(each, id=f"{number}/{each.id}", speaker=speaker))
            gathered.ids.append(each.id)
    return gathered


def _load_recordings(path: PathLike, pattern: str | None, tier: TierNames) -> Corpus:
    """Load a corpus, without its transcripts if their format is not read: none are required."""
    try:
        return Corpus.load(path, pattern, tier)
    except UnreadTranscriptError as error:
        log.warning("%s", error)
        return Corpus.load(path, "*")


def is_array(inputs: Inputs | ArrayLike, sample_rate: int | None) -> bool:
    """Whether these are samples or features, and not an array of paths."""
    is_numeric = isinstance(inputs, np.ndarray) and np.issubdtype(inputs.dtype, np.number)
    return is_numeric or sample_rate is not None


class Given(NamedTuple):
    """One path, utterance or array, which can be put through the front end in two ways."""

    utterance: Utterance
    whole: Callable[[], Speech]
    segments: Callable[[], Iterable[AudioSegment]]


def as_given(audio: Audio, sample_rate: int | None, first_pass: FirstPass, longest: float) -> Given:
    """Check the input, whose audio may last `longest` seconds."""
    front_end = first_pass.front_end
    if isinstance(audio, str | os.PathLike):
        audio = Utterance("clip", Path(audio))
    if isinstance(audio, Utterance):
        measured, problems = measure([audio], longest)
        if problems:
            raise InputError(problems[0].message)
        whole = partial(speech_of, audio, front_end)
        return Given(audio, whole, partial(read_segments, measured[0], first_pass))
    if front_end.columns and sample_rate is None:
        speech = front_end.given(audio)
        segment = AudioSegment(speech, 0.0, len(speech.times) * front_end.hop)
        return Given(Utterance("clip", Path("features")), lambda: speech, lambda: [segment])
    if sample_rate is None:
        raise InputError("an array of samples needs its sample_rate")
    samples, rate = as_samples(audio), as_rate(sample_rate)
    check_length(len(samples) / rate, "samples", longest)
    front_end.check_rate(rate)
    return Given(
        Utterance("clip", Path("samples")),
        partial(front_end.speech, samples, rate),
        partial(find_segments, [samples], rate, first_pass),
    )
