"""The training recipe, as a list of stages. Nothing runs until a stage's result is asked for.

`plan_training` is the whole recipe. It calls `fit` for the acoustic models, `refit` for twins of
them that have not heard a held-out part, and `tune` for the weights chosen on development data.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from deltaspeech.acoustic.algorithms.baum_welch import regrown
from deltaspeech.acoustic.controls import options_of
from deltaspeech.acoustic.data import TrainingData
from deltaspeech.acoustic.protocol import Model, PathModel
from deltaspeech.acoustic.systems import model_class
from deltaspeech.corpus.corpus import Corpus
from deltaspeech.corpus.problems import listing
from deltaspeech.frontend.speech import FrontEnd
from deltaspeech.language.grammar import Grammar
from deltaspeech.language.lexicon import Lexicon
from deltaspeech.recognizer.clips import Clips, suits_adaptation
from deltaspeech.recognizer.confidence import DEFAULT_CALIBRATION, Calibration
from deltaspeech.recognizer.decoding import adapt_shards, align_clips, search_shards
from deltaspeech.recognizer.first_pass import FirstPass, TranscribedBatch
from deltaspeech.recognizer.recognizer import Recognizer
from deltaspeech.runtime.progress import log
from deltaspeech.runtime.shards import Shards, joined
from deltaspeech.training.audit import find_problems
from deltaspeech.training.augment import plan_copies
from deltaspeech.training.cache import Stage
from deltaspeech.training.calibration import (
    cross_validate,
    development_trials,
    fit_calibration,
)
from deltaspeech.training.flat_start import FlatStartOptions, flat_start
from deltaspeech.training.front_end import choose_front_end
from deltaspeech.training.held_out import hold_out_development, part_of, with_development
from deltaspeech.training.job import Job, tolerate
from deltaspeech.training.long_recordings import in_passages
from deltaspeech.training.projection import plan_projection
from deltaspeech.training.settings import Settings
from deltaspeech.training.sizes import unmet_settings
from deltaspeech.training.tuning import choose_values, choose_weights
from deltaspeech.training.vocabulary import (
    choose_grammar,
    choose_lexicon,
    report_guesses,
    with_predicted_words,
)
from deltaspeech.trellis.graphs import Weights
from deltaspeech.trellis.options import ALIGNING, SearchOptions


@dataclass(frozen=True)
class Fit:
    """The stages that fit acoustic models to one corpus, and what was decided from its headers."""

    corpus: Corpus
    sample_rate: int
    front_end: FrontEnd | Stage[FrontEnd]  # a stage, if it has a projection to fit
    adapts: bool
    lexicon: Lexicon
    grammar: Grammar
    clips: Stage[Shards[Clips]]
    aligner: Stage[FirstPass]  # without a grammar
    first_pass: Stage[FirstPass]  # with untuned weights
    aligned: Stage[Shards[TranscribedBatch]]
    trained: Mapping[str, Stage[tuple[Model, list[float]]]]  # each with its training curve
    audit: Stage[list[tuple[str, str]]]
    lost: Stage[float]  # the share of the frames that the first pass could not train on

    def model(self, system: str) -> Stage[Model]:
        return self.trained[system].item(0)


@dataclass(frozen=True)
class Tuned:
    """Per system, the stages that choose on development data."""

    weights: Mapping[str, Stage[Weights]]
    errors: Mapping[str, Stage[tuple[int, int]]]  # with those weights, and the tokens
    choices: Mapping[str, Stage[Any]]  # of the models that have values of their own to choose
    trials: Mapping[str, Stage[np.ndarray]]  # for their confidences, except the first pass's


@dataclass(frozen=True)
class Training:
    fit: Fit
    first_pass: Stage[FirstPass]  # with its final weights
    recognizers: Mapping[str, Stage[Recognizer]]
    # Each system's (errors, tokens) on a given development set, if weights were chosen there.
    development: Mapping[str, Stage[tuple[int, int]]]
    calibration: Stage[Calibration]  # the first pass's, which `recognizers` do not have yet
    trials: Mapping[str, Stage[np.ndarray]]  # of other systems, on development data

    def calibrated(self, system: str) -> Recognizer:
        """The recogniser with the first pass's calibration, refined by its own trials if any."""
        recognizer, calibration = self.recognizers[system].get(), self.calibration.get()
        if system in self.trials:
            calibration = fit_calibration(self.trials[system].get(), calibration)
        return replace(recognizer, calibration=calibration)


def plan_training(corpus: Corpus, dev: Corpus | None, systems: Iterable[str], job: Job) -> Training:
    settings, cache = job.settings, job.cache
    names = _with_prerequisites(["hmm", *systems], settings)

    # 1. Fit every model to the whole training set, with its long recordings cut into passages.
    corpus = in_passages(corpus, job)
    whole = fit(corpus, names, job, dev)

    # 2. Choose weights on development data. If none is given, hold some out, and estimate the
    #    models again from the rest.
    tunes_weights = settings.lm_weight is None and not whole.grammar.is_isolated
    tuned = Tuned({}, {}, {}, {})
    if tunes_weights or any(model_class(name).needs_development for name in names):
        if dev is not None:
            tuned = tune(whole, dev, job)
        else:
            rest, held = hold_out_development(corpus, job)
            tuned = tune(refit(whole, rest, held, job), held, job) if held else tuned
    weights = tuned.weights if tunes_weights else {}
    fixed = settings.lm_weight, settings.word_bonus

    # 3. Put the models of step 1 together with the weights of step 2.
    first_pass = cache.shared(with_weights, whole.first_pass, weights.get("hmm"), *fixed)
    recognizers = {}
    for name in names:
        model = whole.model(name)
        if name in tuned.choices:
            model = cache.shared(_with_choice, model, tuned.choices[name])
        recognizers[name] = cache.shared(
            _recognizer, name, first_pass, model, weights.get(name), *fixed, settings.normalize_text
        )

    # 4. Calibrate the confidence. Only a recogniser that is kept needs this.
    has_own_bigram = job.ngrams is None and settings.grammar != "loop"
    calibration = cache.stored(
        "Calibrating the confidence", cross_validate, whole.clips, whole.aligned, first_pass,
        has_own_bigram and not whole.grammar.is_isolated, settings.seed,
    )  # fmt: skip
    errors = tuned.errors if tunes_weights and dev is not None else {}
    trials = tuned.trials if tunes_weights else {}
    return Training(whole, first_pass, recognizers, errors, calibration, trials)


def fit(corpus: Corpus, systems: Iterable[str], job: Job, dev: Corpus | None = None) -> Fit:
    """`systems` come after those that they build on. Only those that validate see `dev`."""
    settings, cache, size = job.settings, job.cache, f"on {len(corpus)} utterances"

    # 1. From the headers and the transcripts: the front end, the units and the grammar.
    measured, problems = job.measure(corpus)
    if not measured:
        tolerate(problems, corpus, settings.skip_bad)
    plain = choose_front_end(measured, settings.mel, settings.sample_rate)
    front_end = plan_projection(corpus, plain, job, lambda other: fit(corpus, [], other).aligned)
    adapts = suits_adaptation(measured) if settings.adapt is None else settings.adapt
    spoken = choose_lexicon(corpus, job.entries, settings)
    lexicon = with_predicted_words(spoken, job.ngrams)
    grammar = choose_grammar(corpus, lexicon, job.ngrams, settings)

    # 2. Compute the statics, and with `augment` those of distorted copies.
    read = job.read(corpus, front_end, adapts)
    versions = [read.item(0), *plan_copies(corpus, front_end, adapts, job)]
    clips = cache.shared(joined, *versions)

    # 3. Train the conventional HMM from a flat start. It needs no language model.
    options = FlatStartOptions.of(settings)
    started = cache.stored(
        f"Training hmm {size}", flat_start, clips, front_end, spoken, options, adapts
    )
    aligner = started.item(0)
    first_pass = cache.shared(
        _with_grammar, aligner, lexicon, grammar, settings.passes, settings.search
    )

    # 4. Align the transcripts with it, and list those that do not fit their audio.
    each_aligned = [cache.shared(_aligned, each, aligner) for each in versions]
    aligned = cache.shared(joined, *each_aligned)
    audit = cache.stored(
        "Checking the transcripts against the audio", find_problems, each_aligned[0], first_pass,
        read.item(1),
    )  # fmt: skip

    # 5. Train the other systems on those alignments.
    trained = {"hmm": cache.shared(_own_hmm, started)}
    fitted = Fit(
        corpus, plain.sample_rate, front_end, adapts, lexicon, grammar, clips, aligner, first_pass,
        aligned, trained, audit, started.item(2),
    )  # fmt: skip
    for name in (name for name in systems if name != "hmm"):
        arguments = _training_arguments(name, fitted, dev, job)
        trained[name] = cache.stored(
            f"Training {name} {size}", _train, model_class(name), *arguments
        )
    return fitted


def refit(whole: Fit, rest: Corpus, held: Corpus, job: Job) -> Fit:
    """Twins of the models, which keep their states and alignments but learn from `rest` alone."""
    settings, cache, size = job.settings, job.cache, f"without {len(held)} utterances"
    grammar = choose_grammar(rest, whole.lexicon, job.ngrams, settings)
    aligned = cache.shared(part_of, whole.aligned, rest)
    started = cache.stored(f"Refitting hmm {size}", _regrown, aligned, whole.aligner, settings.seed)
    aligner, trained = started.item(0), {"hmm": cache.shared(_own_hmm, started)}
    first_pass = cache.shared(
        _with_grammar, aligner, whole.lexicon, grammar, settings.passes, settings.search
    )
    twins = replace(
        whole, corpus=rest, grammar=grammar, aligner=aligner, first_pass=first_pass,
        aligned=aligned, trained=trained,
    )  # fmt: skip
    for name in (name for name in whole.trained if name != "hmm"):
        arguments = _training_arguments(name, twins, held, job)
        trained[name] = cache.stored(
            f"Refitting {name} {size}", _refit, whole.model(name), *arguments
        )
    return twins


def tune(fitted: Fit, dev: Corpus, job: Job) -> Tuned:
    cache, size = job.cache, f"on {len(dev)} development utterances"

    # 1. Adapt to the development speakers, as to test speakers.
    clips = job.read(dev, fitted.front_end, fitted.adapts).item(0)
    first_pass = fitted.first_pass
    adapted = cache.shared(adapt_shards, clips, first_pass)

    # 2. Choose the first pass's weights, and then with it each other system's.
    weights, errors, choices, trials = {}, {}, {}, {}
    for name in fitted.trained:
        model, shards = fitted.model(name), adapted
        if issubclass(model_class(name), PathModel):
            shards = cache.shared(search_shards, adapted, first_pass)
        if model_class(name).needs_development:
            choices[name] = cache.stored(
                f"Tuning {name} {size}", choose_values, shards, first_pass, model
            )
            model = cache.shared(_with_choice, model, choices[name])
        chosen = cache.stored(
            f"Choosing weights for {name} {size}", choose_weights, shards, first_pass, model,
            job.settings.word_bonus,
        )  # fmt: skip
        weights[name], errors[name] = chosen.item(0), chosen.item(1)
        if name == "hmm" and not fitted.grammar.is_isolated:
            first_pass = cache.shared(with_weights, first_pass, weights[name])
        elif name != "hmm":
            trials[name] = cache.stored(
                f"Calibrating {name} {size}", development_trials, adapted, first_pass, model,
                weights[name],
            )  # fmt: skip
    return Tuned(weights, errors, choices, trials)


def plan_development(
    training: Training, dev: Corpus | None, job: Job
) -> tuple[Training, Corpus] | None:
    """A development set, and the same systems trained without it. None if none can be spared.

    The twins of `refit` will not do for choosing sizes, since their trees have seen that set.
    """
    if dev is not None:
        return training, dev
    rest, held = hold_out_development(training.fit.corpus, job)
    if not held:
        return None
    return plan_training(rest, held, training.recognizers, _like(training.fit, job)), held


def report_problems(fitted: Fit, settings: Settings) -> dict[str, str]:
    """Warn of sizes that could not be met and of doubtful utterances, and return those by id."""
    report_guesses(fitted.lexicon)
    for message in unmet_settings(settings, fitted.first_pass.get(), fitted.lost.get()):
        log.warning("%s", message)
    if problems := dict(fitted.audit.get()):
        log.warning("%s", listing("in the training set", list(problems.values())))
    return problems


def with_weights(
    first_pass: FirstPass, tuned: Weights | None, scale: float | None = None,
    bonus: float | None = None,
) -> FirstPass:  # fmt: skip
    return replace(first_pass, weights=_overridden(tuned or first_pass.weights, scale, bonus))


def _with_prerequisites(systems: Iterable[str], settings: Settings) -> list[str]:
    """Each system once, after those that it builds on."""
    names = []
    for name in systems:
        names += [*_with_prerequisites(model_class(name).builds_on(settings), settings), name]
    return list(dict.fromkeys(names))


def _like(whole: Fit, job: Job) -> Job:
    """A job that decides for a part of the corpus as was decided for the whole."""
    same = replace(job.settings, sample_rate=whole.sample_rate or None, adapt=whole.adapts)
    if whole.lexicon.kind != "phones":
        same = replace(same, units=whole.lexicon.kind)
    return replace(job, settings=same)


def _with_grammar(
    aligner: FirstPass, lexicon: Lexicon, grammar: Grammar, passes: int = 1,
    search: SearchOptions = ALIGNING,
) -> FirstPass:  # fmt: skip
    return replace(aligner, lexicon=lexicon, grammar=grammar, passes=passes, search=search)


def _aligned(clips: Shards[Clips], aligner: FirstPass) -> Shards[TranscribedBatch]:
    return clips.derive(align_clips, aligner)


def _regrown(
    aligned: Shards[TranscribedBatch], aligner: FirstPass, seed: int
) -> tuple[FirstPass, list[float]]:
    hmm = regrown(aligner.hmm, _training_data(aligned, None, aligner, seed))
    return replace(aligner, hmm=hmm), []


def _own_hmm(started: tuple[Any, ...]) -> tuple[Model, list[float]]:
    return started[0].hmm, started[1]


def _training_arguments(system: str, fitted: Fit, dev: Corpus | None, job: Job) -> list[Any]:
    """A system's own settings, its `TrainingData`, and the models that it builds on."""
    settings, cache, kind = job.settings, job.cache, model_class(system)
    source, aligned, held = fitted.aligner, fitted.aligned, None
    if kind.validates:
        aligned, held = with_development(
            fitted.corpus,
            aligned,
            dev,
            source,
            fitted.lexicon,
            fitted.front_end,
            fitted.adapts,
            job,
        )
    if kind.discriminative:
        source = cache.shared(_with_grammar, source, fitted.lexicon, fitted.grammar)
    data = cache.shared(_training_data, aligned, held, source, settings.seed)
    earlier = [fitted.model(each) for each in kind.builds_on(settings)]
    return [sorted(options_of(system, settings.options).items()), data, *earlier]


def _training_data(
    aligned: Shards[TranscribedBatch], held: Shards[TranscribedBatch] | None, first_pass: FirstPass,
    seed: int,
) -> TrainingData:  # fmt: skip
    data = TrainingData(
        aligned, first_pass.hmm, first_pass.silent, first_pass.graphs, first_pass.weights, seed,
        units=first_pass.tying.state_unit,
    )  # fmt: skip
    return data if held is None else replace(data, development=replace(data, shards=held))


def _train(
    kind: type[Model], options: Iterable[tuple[str, Any]], data: TrainingData, *earlier: Model
) -> tuple[Model, list[float]]:
    data = replace(data, curve=[])
    return kind.train(data, *earlier, **dict(options)), data.curve


def _refit(
    model: Model, options: Iterable[tuple[str, Any]], data: TrainingData, *earlier: Model
) -> tuple[Model, list[float]]:
    return model.refitted(replace(data, curve=[]), *earlier, **dict(options)), []


def _with_choice(model: Model, choice: Any) -> Model:
    return model.with_choice(choice)


def _recognizer(
    system: str, first_pass: FirstPass, model: Model, tuned: Weights | None, scale: float | None,
    bonus: float | None, normalize_text: bool,
) -> Recognizer:  # fmt: skip
    weights = _overridden(tuned or first_pass.weights.times(model.grammar_scale), scale, bonus)
    return Recognizer(system, first_pass, model, weights, normalize_text, DEFAULT_CALIBRATION)


def _overridden(weights: Weights, scale: float | None, bonus: float | None) -> Weights:
    """The user's `lm_weight` and `word_bonus` stand where they are set."""
    return weights._replace(
        scale=scale or weights.scale, bonus=weights.bonus if bonus is None else bonus
    )
