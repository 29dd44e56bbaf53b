"""Distorted copies of the training set, from which a model learns to bear noise."""

import random
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from deltaspeech.corpus.corpus import Corpus
from deltaspeech.corpus.headers import Measured
from deltaspeech.corpus.noisy import check_audio
from deltaspeech.frontend.distortion import Distortion, Noise, Room
from deltaspeech.frontend.noise import Babble, Clicks, Coloured, Restless, Source
from deltaspeech.frontend.speech import FrontEnd
from deltaspeech.recognizer.clips import Clips, read_clips
from deltaspeech.runtime.shards import Shards
from deltaspeech.training.cache import Stage, Unkeyed
from deltaspeech.training.job import Job


class _Copy(NamedTuple):
    snrs: tuple[float, float]  # the range, in decibels
    speed_change: float  # the most, either way
    channel_share: float  # of the utterances that get a room, and of those that get a band limit


_COPIES = [_Copy((5, 30), 0.1, 0.25)]
_COPIES += 2 * [_Copy((-2, 10), 0.05, 0.05)] + 2 * [_Copy((-5, 7), 0.05, 0.05)]
_BABBLE_SHARE, _RESTLESS_SHARE, _CLICK_SHARE = 0.15, 0.45, 0.2
_VOICE_SECONDS = 10.0  # the most that babble takes from one utterance


def plan_copies(
    corpus: Corpus, front_end: FrontEnd | Stage[FrontEnd], pooled: bool, job: Job
) -> list[Stage[Shards[Clips]]]:
    """Return the stages that read each copy of the corpus; none, unless `augment` is set.

    A speaker's clips in one copy are normalised and adapted apart from those in the others.
    """
    if not job.settings.augment:
        return []
    check_audio(corpus, "augment")
    return [
        job.cache.shared(_read, corpus, front_end, pooled, job.settings.seed, copy, Unkeyed(job))
        for copy in range(len(_COPIES))
    ]


def distorted(measured: Sequence[Measured], seed: int, copy: int) -> list[Measured]:
    """Give each utterance a random distortion. Babble is made of these utterances and no others."""
    draws, kind, found = random.Random(f"{seed} {copy}"), _COPIES[copy], []
    for item in measured:
        own = draws.getrandbits(32)
        noises = [Noise(_background(measured, item, draws), draws.uniform(*kind.snrs), own)]
        if draws.random() < _CLICK_SHARE:
            clicks = Clicks(_colour(draws), draws.uniform(1, 8), 10 ** draws.uniform(-2.7, -1))
            noises.append(Noise(clicks, draws.uniform(*kind.snrs), own))
        room = Room(draws.uniform(0.15, 0.7), draws.uniform(0, 12), own)
        band = draws.uniform(100, 400), draws.uniform(2800, 7000)
        distortion = Distortion(
            round(1 + kind.speed_change * draws.uniform(-1, 1), 2),
            room if draws.random() < kind.channel_share else None,
            (*(item.utterance.distortion or Distortion()).noises, *noises),
            band if draws.random() < kind.channel_share else None,
            is_copy=True,
        )
        found.append(item._replace(utterance=replace(item.utterance, distortion=distortion)))
    return found


def _read(
    corpus: Corpus, front_end: FrontEnd, pooled: bool, seed: int, copy: int, job: Job
) -> Shards[Clips]:
    """What cannot be read is left out here, and reported when the originals are read."""
    copies = distorted(job.measure(corpus)[0], seed, copy)
    return read_clips(copies, front_end, pooled, job.workers)[0]


def _background(measured: Sequence[Measured], item: Measured, draws: random.Random) -> Source:
    if (chance := draws.random()) < _RESTLESS_SHARE:
        seconds, mels = 10 ** draws.uniform(-1.8, -0.5), 10 ** draws.uniform(1.5, 2.6)
        return Restless(_colour(draws), draws.uniform(4, 16), seconds, mels)
    if chance < _RESTLESS_SHARE + _BABBLE_SHARE:
        chosen = draws.sample(measured, min(draws.randint(3, 6), len(measured)))
        voices = tuple(
            (
                each.path.absolute(),
                each.start,
                each.start + min(seconds, _VOICE_SECONDS),
                each.channel,
            )
            for each, _, seconds, _ in chosen
            if each is not item.utterance
        )
        return Babble(voices)
    return _colour(draws)


def _colour(draws: random.Random) -> Coloured:
    return Coloured(draws.uniform(-1, 2), draws.uniform(0, 10), max(draws.uniform(-6, 8), 0))
