"""Reading utterances into shards of statics, with each speaker's kept together."""

import math
import platform
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from deltaspeech.corpus.given_features import read_features_of
from deltaspeech.corpus.headers import Measured, Problem
from deltaspeech.corpus.utterance import Utterance
from deltaspeech.errors import InputError
from deltaspeech.frontend.speech import FrontEnd, Speech
from deltaspeech.runtime.inputs import located
from deltaspeech.runtime.progress import track
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.runtime.shards import Shards, Workers

SPEAKER_SECONDS = 8.0  # a speaker with less is treated as so many lone clips
_SHARD_SECONDS = 120.0  # also the most that one speaker transform is estimated from


@dataclass(frozen=True)
class Clips:
    """A shard of utterances, through the front end."""

    utterances: tuple[Utterance, ...]
    statics: Ragged
    times: Ragged
    active: np.ndarray
    group: np.ndarray  # (utterances,) those of one group are normalised and adapted together

    @classmethod
    def of(
        cls, utterances: Sequence[Utterance], speech: Sequence[Speech], group: Sequence[int]
    ) -> Clips:
        statics, times, active = map(Ragged.of, zip(*speech))
        return cls(
            tuple(utterances),
            statics,
            times,
            active.values,
            np.unique(group, return_inverse=True)[1],
        )

    def take(self, chosen: Sequence[int]) -> Clips:
        active = self.statics.like(self.active)
        speech = [Speech(self.statics[u], self.times[u], active[u]) for u in chosen]
        return Clips.of(
            [self.utterances[u] for u in chosen], speech, [self.group[u] for u in chosen]
        )


def speaker_groups(measured: Sequence[Measured]) -> list[list[Measured]]:
    """Each labelled speaker with enough audio, dealt into even groups; other clips alone."""
    speakers = defaultdict(list)
    for item in measured:
        speakers[item.utterance.speaker].append(item)
    groups = []
    for speaker, items in speakers.items():
        seconds = sum(item.seconds for item in items)
        pooled = speaker is not None and seconds >= SPEAKER_SECONDS
        count = min(math.ceil(seconds / _SHARD_SECONDS), len(items)) if pooled else len(items)
        groups += [items[start::count] for start in range(count)]
    return groups


def suits_adaptation(measured: Sequence[Measured]) -> bool:
    """Whether most of the audio comes from labelled speakers who say enough."""
    groups = [group for group in speaker_groups(measured) if len(group) > 1]
    pooled = sum(item.seconds for group in groups for item in group)
    return pooled > sum(item.seconds for item in measured) / 2


def plan_shards(measured: Sequence[Measured], pooled: bool) -> list[list[list[Measured]]]:
    """Each shard's groups of clips. They depend on the audio alone, never on the workers.

    If `pooled`, a speaker's clips form groups that are normalised and adapted together.
    """
    groups = speaker_groups(measured) if pooled else [[item] for item in measured]
    lengths = [sum(item.seconds for item in group) for group in groups]
    size = min(_SHARD_SECONDS, max(sum(lengths) / 8, 10.0))
    plans: list[list[list[Measured]]] = []
    filled = math.inf
    for group, seconds in zip(groups, lengths):
        if filled + seconds / 2 > size:
            plans.append([])
            filled = 0.0
        plans[-1].append(group)
        filled += seconds
    return plans


def read_clips(
    measured: Sequence[Measured], front_end: FrontEnd, pooled: bool, workers: Workers
) -> tuple[Shards[Clips], list[Problem]]:
    """Put the shards of `plan_shards` through the front end."""
    plans = plan_shards(measured, pooled)
    read = Shards.of(plans, workers).derive(_read, front_end, Path.cwd())
    outcomes = list(track(read.map(_outcome), "Reading audio", len(plans)))
    usable = [handle for handle, (any_read, _) in zip(read.handles, outcomes) if any_read]
    problems = [problem for _, found in outcomes for problem in found]
    return Shards(workers, usable).derive(_clips), problems


def speech_of(utterance: Utterance, front_end: FrontEnd) -> Speech:
    if utterance.is_features:
        return front_end.given(read_features_of(utterance, front_end.hop).values, utterance.source)
    samples, rate = utterance.read()
    try:
        return front_end.speech(samples, rate)
    except InputError as error:
        raise InputError(f"{utterance.path}: {error}") from None


@contextmanager
def seen_from(folder: Path, utterance: Utterance) -> Iterator[Utterance]:
    """Yield the utterance with a path that a worker elsewhere can open."""
    with located(utterance.path, folder) as path:
        if not path.exists():  # It did when its header was read.
            raise InputError(
                f"{path}: not found on {platform.node()}; every worker must see it at the same path"
            )
        yield replace(utterance, path=path)


_Read = tuple[Clips | None, list[Problem]]


def _read(groups: list[list[Measured]], front_end: FrontEnd, folder: Path) -> _Read:
    rows, problems = [], []
    for number, group in enumerate(groups):
        for utterance, *_ in group:
            try:
                with seen_from(folder, utterance) as found:
                    speech = speech_of(found, front_end)
                rows.append((utterance, speech, number))
            except InputError as error:
                problems.append(Problem(utterance.id, str(error)))
    return Clips.of(*zip(*rows)) if rows else None, problems


def _outcome(read: _Read) -> tuple[bool, list[Problem]]:
    return read[0] is not None, read[1]


def _clips(read: _Read) -> Clips:
    assert read[0] is not None
    return read[0]
