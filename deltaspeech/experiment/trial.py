"""From the arguments of `compare` to its results: reading the data, training and testing."""

import os
import platform
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from deltaspeech import __version__
from deltaspeech.acoustic.controls import with_controls
from deltaspeech.corpus.corpus import Corpus
from deltaspeech.corpus.noisy import read_noises
from deltaspeech.corpus.split import Split
from deltaspeech.corpus.tiers import TierNames
from deltaspeech.corpus.utterance import Utterance, relative_ids
from deltaspeech.errors import InputError
from deltaspeech.experiment.comparison import Comparison
from deltaspeech.experiment.evaluation import Evaluation
from deltaspeech.experiment.grid import CLEAN, Point, Setup
from deltaspeech.experiment.reference import REFERENCE, check_isolated
from deltaspeech.experiment.report.excerpts import excerpt_of
from deltaspeech.experiment.splits import check_dev, choose_splits, speakers_seen, under_conditions
from deltaspeech.language.extension import Dictionary
from deltaspeech.language.letters import is_unspaced
from deltaspeech.plots.wording import printable
from deltaspeech.recognizer.decoding import spoken
from deltaspeech.recognizer.first_pass import FirstPass
from deltaspeech.runtime.files import PathLike
from deltaspeech.runtime.inputs import note_inputs
from deltaspeech.runtime.progress import log
from deltaspeech.training.job import Job, as_corpus, start_job, tolerate
from deltaspeech.training.pipeline import plan_training, report_problems
from deltaspeech.training.settings import Settings
from deltaspeech.training.tokenization import get_reading_settings

Corpora = tuple[Corpus, Corpus | None, Corpus | None]  # for training, test and development


@dataclass(frozen=True)
class Experiment:
    """The arguments of one call of `compare`."""

    train: Corpus | PathLike
    test: Corpus | PathLike | None
    dev: Corpus | PathLike | None
    folds: int | str | None
    lexicon: Dictionary | None
    lm: PathLike | None
    pattern: str | None
    tier: TierNames
    noise: PathLike | None
    systems: Sequence[str]
    settings: Settings | Mapping[str, Any] | None
    note: str
    out: PathLike | None
    jobs: int | None
    scheduler: str | None

    @property
    def inputs(self) -> dict[str, Any]:
        names = "train", "test", "dev", "lexicon", "lm", "noise"
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def trials(self, points: Sequence[Point], stack: ExitStack) -> list[Trial]:
        """Check each point's values, and read its data. The workers last as long as `stack`."""
        setups = [Setup.of(self.settings, point) for point in points]
        self._check_noise(setups, points[0])
        note_inputs(each for each in self.inputs.values() if isinstance(each, str | os.PathLike))
        noise = None if self.noise is None else read_noises(self.noise)
        stages = None if self.out is None else Path(self.out) / "stages"

        @cache
        def read(**values: Any) -> tuple[Job, Corpora]:
            reading = Settings(**values)
            started = start_job(reading, self.lexicon, self.lm, self.jobs, stages, self.scheduler)
            job = stack.enter_context(started)
            return job, self._corpora(job)

        @cache
        def split(corpora: Corpora, seed: int) -> tuple[list[Split], str]:
            train, test, dev = corpora
            splits, how = choose_splits(train, test, self.folds, seed)
            return splits, how if dev is None else how + check_dev(dev, train, splits)

        trials = []
        for setup in setups:
            settings = setup.settings
            job, corpora = read(**get_reading_settings(settings))
            splits, how = split(corpora, settings.seed)
            splits, more = under_conditions(splits, setup, noise)
            systems, job = with_controls(self.systems, settings), replace(job, settings=settings)
            trials.append(Trial(self, setup, systems, job, corpora, splits, how + more))
        return trials

    def _check_noise(self, setups: Sequence[Setup], point: Point) -> None:
        if self.noise is None and any(each.snr is not None for each in setups):
            raise InputError("snr: needs --noise FOLDER, with the recordings to mix in")
        has_snr = "snr" in point or (isinstance(self.settings, Mapping) and "snr" in self.settings)
        if self.noise is not None and not has_snr:
            raise InputError(f"noise: say how loud it is, as in --vary snr={CLEAN},20,10,5")

    def _corpora(self, job: Job) -> Corpora:
        train = as_corpus(self.train, self.pattern, self.tier, job)
        test, dev = (
            None if each is None else as_corpus(each, self.pattern, self.tier, job, train)
            for each in (self.test, self.dev)
        )
        for corpus in train, test, dev:
            if corpus is not None and not job.settings.skip_bad:
                tolerate(job.measure(corpus)[1], corpus, skip_bad=False)
        return train, test, dev


@dataclass(frozen=True)
class Trial:
    """One comparison that is ready to run: the only one, or a point of a sweep."""

    experiment: Experiment
    setup: Setup
    systems: Sequence[str]  # with their controls
    job: Job
    corpora: Corpora
    splits: Sequence[Split]
    how: str  # the splits came about

    @property
    def dev(self) -> Corpus | None:
        return self.corpora[2]

    def plan(self) -> Iterator[Evaluation]:
        """Yield the stages for each split. None of them has run yet."""
        ours = [name for name in self.systems if name != REFERENCE]
        for rest, held in self.splits:
            if REFERENCE in self.systems:
                check_isolated(rest)
            yield Evaluation.plan(plan_training(rest, self.dev, ours, self.job), held, self.job)

    def run(self, plan: Iterable[Evaluation]) -> Comparison:
        log.info("%s", self.how)
        experiment, job, splits = self.experiment, self.job, self.splits
        outcomes: dict[str, list[Any]] = {name: [] for name in self.systems}
        references: dict[str, Sequence[str]] = {}
        problems: dict[str, str] = {}
        sizes, excerpts = [], []
        for evaluation in plan:
            training, latest = evaluation.training, evaluation.outcomes(self.systems)
            for name, outcome in latest.items():
                if len(splits) == 1 and outcome.recognizer:  # Only these models are saved.
                    kept = replace(outcome.recognizer, calibration=training.calibration.get())
                    outcome = replace(outcome, recognizer=kept)
                outcomes[name].append(outcome)
            excerpts.append(excerpt_of(evaluation, latest, len(splits)))
            first_pass = training.first_pass.get()
            for utterance in evaluation.test:
                words = spoken(utterance, first_pass.lexicon)
                references[utterance.id] = first_pass.split_tokens(words)
            problems |= report_problems(training.fit, job.settings)
            problems |= dict(evaluation.problems.get() if job.settings.skip_bad else [])
            sizes.append(
                {"states": len(first_pass.stay), "gaussians": len(first_pass.hmm.mixtures.weights)}
            )
        utterances = [each for corpus in self.corpora for each in corpus or ()]
        shown = relative_ids(each.id for each in utterances)
        inputs = _named(experiment.inputs)
        inputs |= {key: each for key in ("pattern", "folds") if (each := getattr(experiment, key))}
        if tier := experiment.tier:
            inputs["tier"] = tier if isinstance(tier, str) else ", ".join(tier)
        if self.setup.train_fraction < 1:
            inputs["train_fraction"] = self.setup.train_fraction
        if self.setup.snr is None:
            inputs.pop("noise", None)
        else:
            inputs["snr"] = self.setup.snr
        about = {
            "note": experiment.note,
            "split": self.how,
            "inputs": inputs,
            "test_speakers_seen": speakers_seen(splits),
            "unseen_test_speakers": sum(len({*b.speakers} - {*a.speakers}) for a, b in splits),
            "units": first_pass.lexicon.kind,
            "scored_as": _get_scoring_unit(first_pass, references),
            "speaker_adapted": first_pass.unadapted is not None,
            "sample_rate": first_pass.front_end.sample_rate,
            "sizes": sizes,
            "problems": _without_folders(problems, utterances, shown),
            "seed": job.settings.seed,
            "settings": job.settings.record(),
            "versions": {"deltaspeech": __version__, "python": platform.python_version()}
            | {package: version(package) for package in ("numpy", "scipy", "numba", "soundfile")},
        }
        test = Corpus(each for _, held in splits for each in held)
        return Comparison(about, test, references, outcomes, excerpts, shown)


def _get_scoring_unit(first_pass: FirstPass, references: Mapping[str, Sequence[str]]) -> str:
    """Return "characters" if `FirstPass.split_tokens` applies to these references, or "words"."""
    tokens = {token for reference in references.values() for token in reference}
    by_character = not first_pass.grammar.is_isolated and any(map(is_unspaced, tokens))
    return "characters" if by_character else "words"


def _without_folders(
    problems: Mapping[str, str], utterances: Sequence[Utterance], shown: Mapping[str, str]
) -> dict[str, str]:
    """The messages with each file's name in place of its path, for a report that is passed on."""
    found = dict(problems)
    for each in utterances:
        if each.id in found:
            for path in each.path.absolute(), each.path:
                found[each.id] = found[each.id].replace(str(path), path.name)
            found[each.id] = found[each.id].replace(each.id, shown[each.id])
    return {shown.get(name, name): message for name, message in found.items()}


def _named(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Files' names without their folders, and the sizes of what came from Python."""

    def name(value: Any) -> str:
        if isinstance(value, Corpus):
            return f"{len(value)} utterances"
        if isinstance(value, Mapping):
            return f"{len(value)} words"
        return printable(Path(value).absolute().name)

    return {key: name(value) for key, value in inputs.items()}
