"""Testing each trained system on one test set."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from time import perf_counter
from typing import Any

from deltaspeech.acoustic.batch import Batch
from deltaspeech.acoustic.protocol import PathModel
from deltaspeech.corpus.corpus import Corpus
from deltaspeech.corpus.headers import Measured, Problem
from deltaspeech.experiment.nbest import Entry, nbest_lists
from deltaspeech.experiment.reference import REFERENCE, score_reference
from deltaspeech.recognizer.clips import plan_shards
from deltaspeech.recognizer.decoding import adapt_shards, search_shards, spoken
from deltaspeech.recognizer.first_pass import AdaptedClips, FirstPass
from deltaspeech.recognizer.recognizer import Recognizer
from deltaspeech.recognizer.segment_batches import SegmentClips, group_segments, open_shard
from deltaspeech.runtime.progress import track
from deltaspeech.runtime.shards import Shards
from deltaspeech.training.cache import Stage, Unkeyed
from deltaspeech.training.job import Job
from deltaspeech.training.pipeline import Training
from deltaspeech.trellis.graphs import Weights


@dataclass(frozen=True)
class Outcome:
    """One system on one split. An utterance in which no words were accepted has no entry."""

    hypotheses: Mapping[str, Sequence[str]]
    oracle_errors: Mapping[str, int]  # of the best of its candidates
    densities: Mapping[str, Sequence[float]]  # log density and frames, given the transcript
    density_over: str
    parameters: int
    train_seconds: float
    decode_seconds: float
    curve: Sequence[float] = ()
    recognizer: Recognizer | None = None
    nbest: Mapping[str, Sequence[Entry]] = field(default_factory=dict)


@dataclass(frozen=True)
class Evaluation:
    """The stages that prepare a test set as every system gets it."""

    training: Training
    test: Corpus
    job: Job
    # The segments as `recognize` cuts and adapts them, with the seconds that adapting took.
    segments: Stage[tuple[Shards[AdaptedClips], float]]
    searched: Stage[tuple[Shards[AdaptedClips], float]]  # the same with lattices, for path models
    # Whole utterances, also adapted without their transcripts, for densities and the report.
    adapted: Stage[Shards[AdaptedClips]]
    problems: Stage[list[Problem]]  # the recordings that could not be read

    @classmethod
    def plan(cls, training: Training, test: Corpus, job: Job) -> Evaluation:
        cache, first_pass = job.cache, training.first_pass
        read = job.read(test, training.fit.front_end, training.fit.adapts)
        problems = read.item(1)
        segments = cache.shared(_prepare_segments, test, problems, first_pass, Unkeyed(job))
        searched = cache.shared(_timed_search, segments, first_pass)
        adapted = cache.shared(adapt_shards, read.item(0), first_pass)
        return cls(training, test, job, segments, searched, adapted, problems)

    def outcomes(self, systems: Iterable[str]) -> dict[str, Outcome]:
        return {
            name: self._reference() if name == REFERENCE else self._outcome(name)
            for name in systems
        }

    def _outcome(self, system: str) -> Outcome:
        trained = self.training.recognizers[system]
        recognizer, title = trained.get(), f"Testing {system} on {len(self.test)} utterances"
        model = recognizer.model
        test = self.searched if isinstance(model, PathModel) else self.segments
        return Outcome(
            **self.job.cache.stored(title, _score, test, self.adapted, self.test, trained).get(),
            density_over=model.density_over, parameters=int(model.parameters),
            train_seconds=trained.seconds(), curve=self.training.fit.trained[system].get()[1],
            recognizer=recognizer,
        )  # fmt: skip

    def _reference(self) -> Outcome:
        fit = self.training.fit
        scored = self.job.cache.stored(
            f"Training and testing {REFERENCE}", score_reference, fit.aligned, self.adapted,
            fit.first_pass, self.job.settings.seed,
        )  # fmt: skip
        return Outcome(**scored.get(), oracle_errors={}, densities={}, density_over="augmented")


def _prepare_segments(
    test: Corpus, problems: list[Problem], first_pass: FirstPass, job: Job
) -> tuple[Shards[AdaptedClips], float]:
    """Cut the readable recordings into segments, and adapt those, exactly as `recognize` does."""
    unreadable = dict(problems)
    measured = [item for item in job.measure(test)[0] if item.utterance.id not in unreadable]
    plans = plan_shards(measured, pooled=first_pass.unadapted is not None)
    clips: Shards[Any] = Shards.of(plans, job.workers).derive(_read_shard, first_pass, Path.cwd())
    clips = Shards(clips.workers, list(compress(clips.handles, clips.map(bool))))
    start = perf_counter()
    return adapt_shards(clips, first_pass), perf_counter() - start


def _read_shard(
    plan: list[list[Measured]], first_pass: FirstPass, directory: Path
) -> SegmentClips | None:
    groups = list(group_segments(open_shard(plan, first_pass, directory), first_pass, {}))
    return SegmentClips.from_groups(groups) if groups else None


def _timed_search(
    test: tuple[Shards[AdaptedClips], float], first_pass: FirstPass
) -> tuple[Shards[AdaptedClips], float]:
    start = perf_counter()
    return search_shards(test[0], first_pass), test[1] + perf_counter() - start


def _score(
    segments: tuple[Shards[AdaptedClips], float],
    adapted: Shards[AdaptedClips],
    test: Corpus,
    recognizer: Recognizer,
) -> dict[str, Any]:
    (shards, seconds), first_pass = segments, recognizer.first_pass
    references = {
        utterance.id: first_pass.split_tokens(spoken(utterance, first_pass.lexicon))
        for utterance in test
    }
    start = perf_counter()
    parts = track(shards.map(nbest_lists, recognizer, references), "Decoding", len(shards.handles))
    nbest = {name: entries for part in parts for name, entries in part.items()}
    return {
        "decode_seconds": seconds + perf_counter() - start,
        "nbest": nbest,
        "hypotheses": {name: tuple(entries[0][0].split()) for name, entries in nbest.items()},
        "oracle_errors": {name: min(each[1] for each in own) for name, own in nbest.items()},
        "densities": {
            name: pair for part in adapted.map(_densities, recognizer) for name, pair in part
        },
    }


def transcribed(
    adapted: AdaptedClips, first_pass: FirstPass
) -> tuple[FirstPass, Batch, list[bool]]:
    """A first pass and a batch that align the transcripts, and whether each can be spelt.

    Those that cannot are aligned as if they were empty.
    """
    clips = adapted.clips
    lexicon = first_pass.lexicon.including(word for each in clips.utterances for word in each.words)
    known = [all(word in lexicon.index for word in each.words) for each in clips.utterances]
    utterances = tuple(
        each if ok else replace(each, text="") for each, ok in zip(clips.utterances, known)
    )
    first_pass = replace(first_pass, lexicon=lexicon)
    batch = first_pass.forced(replace(adapted, clips=replace(clips, utterances=utterances)))
    return first_pass, batch, known


def _densities(
    adapted: AdaptedClips, recognizer: Recognizer
) -> list[tuple[str, tuple[float, int]]]:
    """The log density and the frames of each utterance whose words the model has."""
    first_pass, batch, known = transcribed(adapted, recognizer.first_pass)
    paths, utterances = (
        recognizer.model.densities(batch, first_pass.aligner),
        adapted.clips.utterances,
    )
    rows = zip(paths.utterance, paths.total(Weights()).tolist(), paths.states.lengths.tolist())
    return [(utterances[u].id, (total, frames)) for u, total, frames in rows if known[u]]
