"""Recognising recordings of any length, a few minutes of audio at a time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from deltaspeech.corpus.corpus import Corpus
from deltaspeech.corpus.headers import Measured, measure
from deltaspeech.corpus.utterance import Utterance
from deltaspeech.frontend.bandwidth import find_cutoff_hz
from deltaspeech.frontend.segmenter import LONGEST_STRETCH
from deltaspeech.frontend.sources import MAX_HOURS
from deltaspeech.recognizer.clips import plan_shards
from deltaspeech.recognizer.first_pass import FirstPass
from deltaspeech.recognizer.results import Recognition, failure, of_stretches, rejecting
from deltaspeech.recognizer.segment_batches import (
    Group,
    Recording,
    SegmentClips,
    group_segments,
    open_shard,
)
from deltaspeech.recognizer.transcriber import SegmentResult, Transcriber
from deltaspeech.runtime.progress import log, track
from deltaspeech.runtime.shards import Shards, start_workers

LONGEST_RECORDING = 3600.0 * MAX_HOURS
_DOUBTFUL_CONFIDENCE = 0.5  # under it, missing bands are named as a likely cause
_BATCH_SECONDS = 120.0  # of segments, which are searched at once


def transcribe_files(
    transcriber: Transcriber, utterances: Sequence[Utterance], reject: float, jobs: int | None,
    scheduler: str | None,
) -> list[Recognition]:  # fmt: skip
    """A recognition for each utterance, in their order. A file is the smallest unit of work."""
    by_id = {each.id: each for each in Corpus(utterances)}
    with start_workers(jobs, scheduler) as workers:
        measured, problems = measure(utterances, LONGEST_RECORDING)
        plans = plan_shards(measured, pooled=transcriber.first_pass.unadapted is not None)
        parts = Shards.of(plans, workers).map(_transcribe_shard, transcriber, reject, Path.cwd())
        found = {each.id: each for part in track(parts, "Decoding", len(plans)) for each in part}
    found |= {name: failure(by_id[name], message) for name, message in problems}
    return [found[name] for name in by_id]


def transcribe_recordings(
    transcriber: Transcriber, speakers: Sequence[Sequence[Recording]], reject: float
) -> list[Recognition]:
    """Return a recognition for each recording. `speakers` is as for `group_segments`."""
    errors: dict[str, str] = {}
    results: dict[str, list[SegmentResult]] = defaultdict(list)
    for clips in _batch_groups(group_segments(speakers, transcriber.first_pass, errors)):
        for utterance, result in zip(clips.utterances, transcriber.recognize(clips)):
            results[utterance.id].append(result)
    recognitions = []
    for utterance in (utterance for recordings in speakers for utterance, _ in recordings):
        if utterance.id in errors:
            recognitions.append(failure(utterance, errors[utterance.id]))
            continue
        recognitions.append(_merge_results(utterance, results[utterance.id], reject))
        if not recognitions[-1].text or recognitions[-1].confidence < _DOUBTFUL_CONFIDENCE:
            _warn_of_missing_bands(utterance, results[utterance.id], transcriber.first_pass)
    return recognitions


def _transcribe_shard(
    plan: list[list[Measured]], transcriber: Transcriber, reject: float, directory: Path
) -> list[Recognition]:
    speakers = open_shard(plan, transcriber.first_pass, directory)
    return transcribe_recordings(transcriber, speakers, reject)


def _batch_groups(groups: Iterable[Group]) -> Iterator[SegmentClips]:
    batch, seconds = [], 0.0
    for group in groups:
        batch.append(group)
        seconds += sum(segment.end - segment.start for _, segment in group)
        if seconds > _BATCH_SECONDS:
            yield SegmentClips.from_groups(batch)
            batch, seconds = [], 0.0
    if batch:
        yield SegmentClips.from_groups(batch)


def _merge_results(
    utterance: Utterance, results: Sequence[SegmentResult], reject: float
) -> Recognition:
    """Join a recording's results. A clip that is one segment has no `stretches`."""
    accepted = [rejecting(result.recognition, reject) for result in results if result.is_accepted]
    if len(results) == 1 and (results[0].recognition.end or 0.0) <= LONGEST_STRETCH:
        return accepted[0] if accepted else results[0].recognition
    merged = of_stretches(utterance, accepted)
    if len(accepted) == 1:
        return replace(merged, alternatives=accepted[0].alternatives)
    return merged


def _warn_of_missing_bands(
    utterance: Utterance, results: Sequence[SegmentResult], first_pass: FirstPass
) -> None:
    """Name the likely cause if a recording's doubtful speech lacks bands that training had."""
    front_end = first_pass.front_end
    means = [result.speech_mean for result in results if result.is_speech]
    if front_end.columns or not means:
        return
    deficit = first_pass.normalizer.mean - sum(means) / len(means)
    if cutoff_hz := find_cutoff_hz(deficit, front_end.mel, front_end.sample_rate):
        log.warning(
            "%s: rejected or doubtful. From about %.0f Hz up it has far less energy than the "
            "training audio, as after a low bit rate or a lower sample rate; use a better copy, "
            "or train on audio like this",
            utterance.source,
            round(cutoff_hz, -2),
        )
