"""What a recogniser says about an utterance."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from deltaspeech.acoustic.batch import Batch
from deltaspeech.corpus.utterance import Utterance
from deltaspeech.gaussian.trajectory import TrajectoryScore
from deltaspeech.recognizer.clips import Clips
from deltaspeech.recognizer.confidence import compute_rank_confidence
from deltaspeech.recognizer.first_pass import FirstPass
from deltaspeech.recognizer.segments import Segment, frame_fits, segments, speech_fit
from deltaspeech.trellis.graphs import Paths, Weights

ALTERNATIVES = 5


@dataclass(frozen=True)
class Recognition:
    """Where `error` is set, the utterance could not be read or had no path, and `text` is empty."""

    id: str
    path: Path
    text: str = ""
    confidence: float = 0.0  # the probability that the text is right
    score: float | None = None  # nats per frame of speech by which the path falls short; 0 at best
    words: tuple[Segment, ...] = ()
    units: tuple[Segment, ...] = ()
    alternatives: tuple[tuple[str, float], ...] = ()  # texts with their posteriors, best first
    error: str | None = None
    start: float = 0.0  # seconds: the part of the recording that was searched
    end: float | None = None
    stretches: tuple[Recognition, ...] = ()  # of a recording that was cut at its pauses

    def record(self, *fields: str) -> dict[str, Any]:
        """Return the id, path, text and these other fields for JSON. `units` are "phones"."""
        every = vars(self) | {
            "path": str(self.path),
            "words": [word._asdict() for word in self.words],
            "phones": [unit._asdict() for unit in self.units],
            "alternatives": [{"text": text, "posterior": p} for text, p in self.alternatives],
        }
        return {name: every[name] for name in ("id", "path", "text", *fields)}


def recognitions(
    first_pass: FirstPass, clips: Clips, batch: Batch, paths: Paths, weights: Weights,
) -> Iterator[Recognition]:  # fmt: skip
    """Yield a recognition for each clip, from its ranked candidates, without a calibration."""
    totals = paths.total(weights) / weights.scale
    bounds = np.searchsorted(paths.utterance, np.arange(len(clips.utterances) + 1))
    for u, utterance in enumerate(clips.utterances):
        best, stop = bounds[u : u + 2]
        if best == stop:
            yield failure(
                utterance, f"{utterance.source}: no path: the audio is too short for the words"
            )
            continue
        odds: dict[str, float] = {}
        for path in range(best, stop):
            odds.setdefault(
                " ".join(first_pass.words(paths, path)), np.exp(totals[path] - totals[best])
            )
        odds = dict(list(odds.items())[:ALTERNATIVES])
        alternatives = tuple((text, float(odd / sum(odds.values()))) for text, odd in odds.items())
        states = paths.states[best]
        fits = frame_fits(first_pass, batch.statics[u], states)
        score = speech_fit(first_pass, fits, states)
        words, units = segments(first_pass, states, paths.labels[best], clips.times[u], fits)
        text, posterior = alternatives[0]
        confidence = compute_rank_confidence(posterior, score)
        yield Recognition(
            utterance.id, utterance.path, text, float(confidence), score, words, units, alternatives
        )


def of_stretches(utterance: Utterance, stretches: Sequence[Recognition]) -> Recognition:
    """A recording's recognition. Its confidence and score are the means of its stretches'."""
    if not stretches:
        return Recognition(utterance.id, utterance.path)
    numbered = tuple(replace(each, id=f"{each.id}-{n}") for n, each in enumerate(stretches, 1))
    best = " ".join(word for each in stretches for word in each.alternatives[0][0].split())
    return Recognition(
        utterance.id, utterance.path, " ".join(each.text for each in stretches if each.text),
        fmean(each.confidence for each in stretches),
        fmean(each.score or 0.0 for each in stretches),
        tuple(word for each in stretches for word in each.words),
        tuple(unit for each in stretches for unit in each.units),
        ((best, math.prod(each.alternatives[0][1] for each in stretches)),),
        start=stretches[0].start, end=stretches[-1].end, stretches=numbered,
    )  # fmt: skip


def rejecting(found: Recognition, least: float) -> Recognition:
    """Drop the words if the confidence is under `least`. The alternatives stay."""
    return found if found.confidence >= least else remove_words(found)


def remove_words(recognition: Recognition) -> Recognition:
    return replace(recognition, text="", words=(), units=())


def renamed(found: Recognition, name: str) -> Recognition:
    """Give a recognition another id, with which its stretches' ids then begin."""
    stretches = (replace(e, id=name + e.id.removeprefix(found.id)) for e in found.stretches)
    return replace(found, id=name, stretches=tuple(stretches))


def failure(utterance: Utterance, message: str) -> Recognition:
    return Recognition(utterance.id, utterance.path, error=message)


@dataclass(frozen=True)
class Explanation:
    """A clip, one path through it, and that path under the independent and trajectory readings.

    Arrays are in the model's own space: normalised and adapted, without the silence at the ends.
    """

    text: str
    words: tuple[Segment, ...]
    times: np.ndarray  # (T,) seconds
    statics: np.ndarray  # (T, D)
    states: np.ndarray  # (T,)
    means: np.ndarray  # (T, windows * D) of each frame's mixture component
    variances: np.ndarray
    trajectory: np.ndarray  # (T, D) the mean of p(c | s)
    trajectory_variances: np.ndarray
    score: TrajectoryScore  # without transitions, grammar or mixture weights
