"""Finding the utterances that are the same recording, or overlap in one."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from deltaspeech.corpus.given_features import read_features_of
from deltaspeech.corpus.utterance import Utterance
from deltaspeech.errors import InputError
from deltaspeech.frontend.audio import audio_info, open_audio
from deltaspeech.runtime.inputs import file_version

_OPENING = 0.1  # seconds
_TOUCHING = 0.001  # seconds; stretches that share less only meet, at a time that was rounded


def recordings(utterances: Sequence[Utterance]) -> list[Hashable]:
    """Give each utterance a key that is equal where the decoded samples are, in any file format.

    Only audio that is as long as some other, and opens alike, is decoded whole. A file that cannot
    be read equals only itself; whoever needs its samples reports it.
    """
    unlabelled = [replace(each, id="_", text=None, speaker=None) for each in utterances]
    keys: list[Hashable] = [None] * len(utterances)
    for function in _length, _opening, _digest:
        counts = Counter(keys)
        keys = [
            (key, _measure(function, each)) if counts[key] > 1 else key
            for each, key in zip(unlabelled, keys)
        ]
    return keys


def copies(utterances: Sequence[Utterance]) -> list[list[int]]:
    """Group the utterances' indices by their samples. One without a copy is a group of its own."""
    groups = defaultdict(list)
    for index, key in enumerate(recordings(utterances)):
        groups[key].append(index)
    return list(groups.values())


def sharing_audio(utterances: Sequence[Utterance]) -> Iterator[list[int]]:
    """Yield the groups of `copies`, and then each pair of stretches that overlap in a recording.

    Ids and paths do not matter. Two channels of one file are different audio.
    """
    yield from copies(utterances)
    if all(each.stretch == (0.0, None, None) for each in utterances):
        return
    in_file = defaultdict(list)
    for index, each in enumerate(utterances):
        in_file[Utterance("_", each.path, entry=each.entry)].append(index)
    stretches = list(in_file.values())
    for files in copies(list(in_file)):
        running: list[int] = []
        for n in sorted(
            (n for f in files for n in stretches[f]), key=lambda n: utterances[n].start
        ):
            running = [m for m in running if (utterances[m].end or math.inf) > utterances[n].start]
            yield from ([m, n] for m in running if _overlap(utterances[m], utterances[n]))
            running.append(n)


def count_overlapping(utterances: Sequence[Utterance], others: Sequence[Utterance]) -> int:
    """Count the `utterances` that are a copy of one of `others`, or share a stretch with one."""
    groups, count = sharing_audio([*utterances, *others]), len(utterances)
    return len({n for group in groups if max(group) >= count for n in group if n < count})


def _overlap(a: Utterance, b: Utterance) -> bool:
    shared = min(a.end or math.inf, b.end or math.inf) - max(a.start, b.start)
    return shared > _TOUCHING and (a.channel == b.channel or None in (a.channel, b.channel))


def _length(utterance: Utterance) -> Hashable:
    if utterance.is_features:
        return hashlib.sha256(read_features_of(utterance).values.astype("<f4").data).digest()
    info = audio_info(utterance.path)
    stop = info.seconds if utterance.end is None else min(utterance.end, info.seconds)
    return round(stop * info.sample_rate) - round(utterance.start * info.sample_rate)


def _opening(utterance: Utterance) -> Hashable:
    try:
        return _digest(
            replace(utterance, end=min(utterance.start + _OPENING, utterance.end or 1e9))
        )
    except InputError:  # It is shorter than that.
        return None


def _digest(utterance: Utterance) -> Hashable:
    digest = hashlib.sha256()
    if not utterance.is_features:
        with open_audio(utterance.path, *utterance.stretch) as (blocks, _):
            for block in blocks:
                digest.update(block.data)
    return digest.digest()


def _measure(function: Callable[[Utterance], Hashable], utterance: Utterance) -> Hashable:
    try:
        return _remembered(function, utterance, file_version(utterance.path))
    except OSError, ValueError:
        return utterance


@lru_cache(maxsize=1 << 17)
def _remembered(
    function: Callable[..., Hashable], utterance: Utterance, version: tuple
) -> Hashable:
    """Cache a measurement for each version of a file, as cross-validation splits it many times."""
    return function(utterance)
