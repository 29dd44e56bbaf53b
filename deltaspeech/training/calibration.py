"""Fitting confidences to how often a recogniser is right on speakers that it has not heard.

The training speakers are dealt into folds. For each fold, the first pass's Gaussians are estimated
again from the other folds, and then recognise a sample of their own.
"""

import math
import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deltaspeech.acoustic.protocol import Model
from deltaspeech.corpus.utterance import Utterance
from deltaspeech.language.grammar import Grammar
from deltaspeech.language.ngrams import estimate_bigram
from deltaspeech.recognizer.clips import Clips
from deltaspeech.recognizer.confidence import DEFAULT_CALIBRATION, Calibration
from deltaspeech.recognizer.first_pass import AdaptedClips, FirstPass, TranscribedBatch
from deltaspeech.recognizer.transcriber import Transcriber
from deltaspeech.runtime.shards import Shards
from deltaspeech.training.confidence_trials import TRIAL, run_trials
from deltaspeech.training.left_out import without_each_fold
from deltaspeech.trellis.graphs import Weights

_FOLDS = 6
_FEWEST_SPEAKERS = 3
# The sample is half the corpus at most. Long sentences are hardly ever wholly right, so few do.
_MOST_UTTERANCES, _MOST_WORDS, _MOST_FRAMES = 800, 3000, 120_000
_POOL_FRAMES = 2000  # of one speaker in the sample, adapted together

_IMPOSTOR_WEIGHT = 0.25  # of all the impostors together, over that of the other trials
_THRESHOLDS = 0.0, 0.2, 0.5, 0.8, 0.95

# The prior's standard deviations. The first is that of the log odds at the typical terms, and the
# others are those of the slopes.
_DEVIATIONS = np.array([0.12, 0.15, 0.1, 0.5, 0.5, 0.3, 0.08, 0.04, 0.3, 0.3, 0.3])
_TYPICAL_TERMS = np.array([0.0, 6.5, 0.0, 0.0, 0.0, 0.0, 0.5, 6.0, 0.0, 0.3, 0.0])


class _Entry(NamedTuple):
    utterance: Utterance
    group: int
    frames: int


def cross_validate(
    clips: Shards[Clips], aligned: Shards[TranscribedBatch], first_pass: FirstPass,
    has_own_bigram: bool, seed: int,
) -> Calibration:  # fmt: skip
    """Calibrate the first pass. A bigram from the transcripts is estimated again for each fold."""
    shards = list(clips.map(_entries))
    utterances = [each.utterance for entries in shards for each in entries]
    fold_of = deal_folds(utterances)
    if len(set(fold_of.values())) < 2:
        return DEFAULT_CALIBRATION
    passes = without_each_fold(clips, aligned, first_pass, fold_of, _FOLDS)
    originals = [each for each in utterances if not each.is_copy]
    heard = {first_pass.lexicon.words[word]: word for word in first_pass.grammar.vocabulary}
    for fold, each in enumerate(passes):
        sentences = [u.words for u in originals if fold_of[u.id] != fold]
        if has_own_bigram and any(word in heard for words in sentences for word in words):
            grammar = Grammar.of_ngrams(estimate_bigram(sentences), heard)
            passes[fold] = replace(each, grammar=grammar)
        else:
            passes[fold] = each.with_decoding_graphs(first_pass.decoding_graphs)
    trials = clips.map(_held_out_trials, passes, fold_of, _sample(shards, seed))
    return fit_calibration(np.concatenate(list(trials)), DEFAULT_CALIBRATION)


def development_trials(
    dev: Shards[AdaptedClips], first_pass: FirstPass, model: Model, weights: Weights
) -> np.ndarray:
    """Recognise development data with any system, and return the trials for `fit_calibration`."""
    return np.concatenate(list(dev.map(run_trials, Transcriber(first_pass, model, weights, None))))


def fit_calibration(trials: np.ndarray, prior: Calibration) -> Calibration:
    """Fit to `TRIAL` records. Those that the background model rejected count in the rates alone.

    Among lone and among pooled clips, the impostors are weighted to a fixed fraction of the trials.
    """
    weights = np.ones(len(trials))
    for is_pooled in False, True:
        is_member = trials["is_pooled"] == is_pooled
        impostors, others = is_member & trials["is_impostor"], is_member & ~trials["is_impostor"]
        weights[impostors] = _IMPOSTOR_WEIGHT * max(others.sum(), 1) / max(impostors.sum(), 1)
    is_accepted = trials["is_accepted"]
    centred_prior = prior.coefficients.copy()
    centred_prior[0] += prior.coefficients @ _TYPICAL_TERMS
    coefficients = fit_logistic_regression(
        trials["terms"][is_accepted] - _TYPICAL_TERMS,
        trials["is_correct"][is_accepted],
        weights[is_accepted],
        centred_prior,
        _DEVIATIONS,
    )
    coefficients[0] -= coefficients @ _TYPICAL_TERMS
    return Calibration(coefficients, _estimate_error_rates(trials, coefficients))


def _estimate_error_rates(trials: np.ndarray, coefficients: np.ndarray) -> np.ndarray | None:
    """Return `Calibration.error_rates`, or None without both right answers and impostors."""
    if not (trials["is_correct"].any() and trials["is_impostor"].any()):
        return None
    confidences = (1 + np.tanh(trials["terms"] @ coefficients / 2)) / 2
    is_reported = trials["is_accepted"] & (confidences >= np.array(_THRESHOLDS)[:, None])
    false_rejects = 1 - is_reported[:, trials["is_correct"]].mean(1)
    false_accepts = is_reported[:, trials["is_impostor"]].mean(1)
    return np.column_stack([_THRESHOLDS, false_rejects, false_accepts])


def fit_logistic_regression(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, mean: np.ndarray, deviations: np.ndarray
) -> np.ndarray:
    """Maximise sum weights * log P(y | x w) - |(w - mean) / deviations|^2 / 2 over w."""
    w, precision = mean, deviations**-2
    for _ in range(100):
        p = (1 + np.tanh(x @ w / 2)) / 2
        gradient = x.T @ (weights * (y - p)) - precision * (w - mean)
        step = np.linalg.solve((x.T * weights * p * (1 - p)) @ x + np.diag(precision), gradient)
        w = w + step / max(1.0, np.abs(x @ step).max(initial=0) / 2)  # Newton's can overshoot.
        if np.abs(step).max() < 1e-9:
            break
    return w


def deal_folds(utterances: Sequence[Utterance]) -> dict[str, int]:
    """Each id's fold: by speaker, or with too few of them by recording. Copies share ids."""
    by_speaker = len({each.speaker for each in utterances} - {None}) >= _FEWEST_SPEAKERS

    def owner(each: Utterance) -> str:
        return (by_speaker and each.speaker) or f"{each.path} {each.entry} {each.start}"

    owners = {each.id: owner(each) for each in sorted(utterances, key=lambda each: each.id)}
    folds = {name: n % _FOLDS for n, name in enumerate(dict.fromkeys(owners.values()))}
    return {name: folds[each] for name, each in owners.items()}


def _entries(clips: Clips) -> list[_Entry]:
    return list(map(_Entry, clips.utterances, clips.group.tolist(), clips.statics.lengths.tolist()))


def _sample(shards: Sequence[Sequence[_Entry]], seed: int) -> dict[str, int]:
    """The utterances to recognise, each with the number of those that it is adapted with.

    The groups take turns to give a pool. Every other pool is broken up into lone clips, since
    users bring both.
    """
    groups, pools, rng = defaultdict(list), [], random.Random(seed)
    for number, entries in enumerate(shards):
        for each in entries:
            if not each.utterance.is_copy:
                groups[number, each.group].append(each)
    for place, group in enumerate(rng.sample(list(groups.values()), len(groups))):
        count = min(math.ceil(sum(each.frames for each in group) / _POOL_FRAMES), len(group))
        shuffled = rng.sample(group, len(group))
        pools += [(turn, (turn + place) % 2, shuffled[turn::count]) for turn in range(count)]
    most = min(_MOST_UTTERANCES, sum(map(len, groups.values())) / 2)
    chosen, words, frames = dict[str, int](), 0, 0
    for _, is_lone, pool in sorted(pools, key=lambda each: each[0]):
        frames += sum(each.frames for each in pool)
        if len(chosen) >= most or words >= _MOST_WORDS or frames > _MOST_FRAMES:
            break
        first, words = len(chosen), words + sum(len(each.utterance.words) for each in pool)
        chosen |= {each.utterance.id: first + n * is_lone for n, each in enumerate(pool)}
    return chosen


def _held_out_trials(
    clips: Clips, passes: Sequence[FirstPass], fold_of: Mapping[str, int], pools: Mapping[str, int]
) -> np.ndarray:
    """The sampled clips' trials."""
    ids = ["" if each.is_copy else each.id for each in clips.utterances]
    trials = [np.zeros(0, TRIAL)]
    for fold, first_pass in enumerate(passes):
        if own := [u for u, name in enumerate(ids) if name in pools and fold_of[name] == fold]:
            group = np.unique([pools[ids[u]] for u in own], return_inverse=True)[1]
            adapted = first_pass.adapt(replace(clips.take(own), group=group))
            transcriber = Transcriber(first_pass, first_pass.hmm, first_pass.weights, None)
            trials.append(run_trials(adapted, transcriber))
    return np.concatenate(trials)
