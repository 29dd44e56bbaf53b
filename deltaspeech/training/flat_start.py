"""Training the first pass from nothing, with sizes that follow from the amount of data."""

from dataclasses import dataclass, fields, replace

import numpy as np

from deltaspeech.acoustic.algorithms.baum_welch import LevelSplit, Trainer
from deltaspeech.acoustic.algorithms.tying import SILENCE, Tying
from deltaspeech.acoustic.algorithms.window_learning import learn_windows
from deltaspeech.acoustic.batch import Batch
from deltaspeech.frontend.normalize import PRIOR_FRAMES, Normalizer, group_moments
from deltaspeech.frontend.speech import FrontEnd
from deltaspeech.gaussian.windows import Windows
from deltaspeech.language.grammar import Grammar
from deltaspeech.language.lexicon import Lexicon
from deltaspeech.recognizer.background import train_noise_model
from deltaspeech.recognizer.clips import Clips
from deltaspeech.recognizer.first_pass import FirstPass, transcript_graphs
from deltaspeech.runtime.progress import track
from deltaspeech.runtime.shards import Shards
from deltaspeech.training.named_windows import windows_of
from deltaspeech.training.pauses import collect_pauses
from deltaspeech.training.settings import Settings
from deltaspeech.trellis.graphs import Weights
from deltaspeech.trellis.options import ALIGNING

_PHONE_STATES = 3
_FRAMES_PER_WORD_STATE = 3.5
_FRAMES_PER_GAUSSIAN = 100
_FIRST_ITERATIONS = 10  # with one Gaussian a state, and no context
_ROUGH_ITERATIONS, _ROUGH_FRAMES = 7, 600  # the first ones, and the frames a state that they need
_MOST_GAUSSIANS = 20_000
_MOST_CONTEXT_UNITS = 200
_SPLIT_GAIN = 300.0  # nats, for a tree to split a state
_TRUNCATION_COST = 4.0  # nats for each state that a clip ends without
_FIRST_GUESS = Weights(14.0, 7.0)


@dataclass(frozen=True)
class FlatStartOptions:
    """The settings that the first pass's acoustics depend on."""

    windows: str | Windows
    prior_frames: float | None
    pause: float
    states: int | None
    context: bool | None
    tied_states: int | None
    gaussians: int | None
    mixtures: int | None
    variance_floor: float
    seed: int

    @classmethod
    def of(cls, settings: Settings) -> FlatStartOptions:
        return cls(*(getattr(settings, each.name) for each in fields(cls)))


def flat_start(
    clips: Shards[Clips], front_end: FrontEnd, lexicon: Lexicon, settings: FlatStartOptions,
    adapt: bool,
) -> tuple[FirstPass, list[float], float]:  # fmt: skip
    """Train a first pass, which can align but has no grammar yet.

    With it come its log likelihood per frame at each iteration, and the share of the frames that
    no path covered.
    """
    moments, n_frames, durations = clips.sum(_survey, lexicon)
    # Where no transform follows, a clip's own moments have to remove more of its speaker.
    prior_frames = settings.prior_frames or (PRIOR_FRAMES if adapt else PRIOR_FRAMES / 2)
    normalizer = Normalizer.of(moments, prior_frames)
    tying = Tying.without_context(_unit_lengths(lexicon, durations, settings))
    gaussians = settings.gaussians or min(n_frames // _FRAMES_PER_GAUSSIAN, _MOST_GAUSSIANS)
    has_context = lexicon.kind != "words" and len(lexicon.units) <= _MOST_CONTEXT_UNITS

    def prepared(source: Shards[Clips]) -> Shards[Batch]:
        return source.derive(_batch, normalizer, lexicon, tying, settings.pause)

    def adapted() -> Shards[Batch]:
        silent = tying.state_unit == SILENCE
        return trainer.adapted(base, silent, prior_frames) if adapt else base

    def started(windows: Windows) -> Trainer:
        silent = tying.state_unit == SILENCE
        trainer = Trainer.flat(base, windows, silent, settings.variance_floor, settings.seed, split)
        for done in track(range(_FIRST_ITERATIONS), "Baum-Welch", _FIRST_ITERATIONS):
            is_rough = step > 1 and done < _ROUGH_ITERATIONS
            trainer.step(base.derive(_sample, done, step) if is_rough else base)
        return trainer

    # From a flat start nothing can be pruned. Where units are shared, a sample gets them going.
    step = 1 if lexicon.kind == "words" else n_frames // (_ROUGH_FRAMES * len(tying.state_unit))
    # A word that is always alone would otherwise spend states on the silence around it.
    is_isolated = lexicon.kind == "words" and all(clips.map(_has_single_words))
    split = LevelSplit(0.5, 0.5) if is_isolated else LevelSplit()
    base = prepared(clips)
    trainer = started(windows_of(settings.windows))
    if settings.windows == "learned":
        trainer = started(learn_windows(trainer.align(base), trainer.hmm))
    if has_context if settings.context is None else settings.context:
        trainer.grow(trainer.align(base), np.minimum(trainer.sizes(gaussians), 4))
        most = settings.tied_states or max(gaussians // 4, 1)
        tying = trainer.tie(adapted(), tying, most, 0.0 if settings.tied_states else _SPLIT_GAIN)
        base = prepared(clips)
    shards = adapted()
    trainer.iterate(shards, 3)
    sizes = trainer.sizes(gaussians)
    if settings.mixtures:
        sizes = np.minimum(trainer.sizes(100 * settings.mixtures * len(sizes)), settings.mixtures)
    for limit, n_iter in (2, 2), (sizes.max(), 5):
        trainer.grow(trainer.align(shards), np.minimum(sizes, limit))
        shards = adapted()
        trainer.iterate(shards, n_iter)

    unadapted = None
    if adapt:
        alone = replace(trainer, curve=[])
        lone_clips = prepared(clips.derive(_one_by_one))
        for _ in range(2):
            alone.refine(alone.align(lone_clips), 3)
        unadapted = alone.hmm
    assert trainer.stay is not None
    placeholder = Grammar.of_transcripts([[0]])
    first_pass = FirstPass(
        front_end, normalizer, lexicon, placeholder, settings.pause, tying, trainer.stay,
        trainer.hmm, unadapted, 1, _FIRST_GUESS, ALIGNING,
    )  # fmt: skip
    pauses = collect_pauses(clips, first_pass, n_frames)
    noise = train_noise_model(front_end, normalizer, trainer.hmm.windows, pauses)
    first_pass = replace(first_pass, noise=noise, truncation_cost=_TRUNCATION_COST)
    return first_pass, trainer.curve, 1 - float(trainer.visits.sum()) / n_frames


def _survey(clips: Clips, lexicon: Lexicon) -> tuple[np.ndarray, int, np.ndarray]:
    """The active frames' moments, the number of frames, and per word (count, sum of durations)."""
    durations = np.zeros((2, len(lexicon.words)))
    for utterance, active in zip(clips.utterances, clips.statics.like(clips.active)):
        for word in utterance.words:
            durations[:, lexicon.index[word]] += 1, active.sum() / len(utterance.words)
    moments = group_moments(clips.statics, clips.active, clips.group).sum(0)
    return moments, len(clips.active), durations


def _has_single_words(clips: Clips) -> bool:
    return all(len(utterance.words) <= 1 for utterance in clips.utterances)


def _unit_lengths(
    lexicon: Lexicon, durations: np.ndarray, settings: FlatStartOptions
) -> np.ndarray:
    lengths = np.full(len(lexicon.units), settings.states or _PHONE_STATES)
    if lexicon.kind == "words" and not settings.states:
        frames = durations[1] / np.maximum(durations[0], 1)
        lengths[lexicon.pronunciations.values] = np.clip(
            frames / _FRAMES_PER_WORD_STATE, 3, 16
        ).round()
    lengths[SILENCE] = _PHONE_STATES
    return lengths


def _sample(batch: Batch, start: int, step: int) -> Batch:
    """Every `step`-th utterance, and at least one."""
    return batch.take(np.arange(start % min(step, len(batch.group)), len(batch.group), step))


def _one_by_one(clips: Clips) -> Clips:
    return replace(clips, group=np.arange(len(clips.group)))


def _batch(
    clips: Clips, normalizer: Normalizer, lexicon: Lexicon, tying: Tying, pause: float
) -> Batch:
    statics = normalizer.apply(clips.statics, clips.active, clips.group)
    return Batch(statics, transcript_graphs(clips, lexicon, tying, pause), clips.group)
