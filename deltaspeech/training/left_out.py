"""Estimating the first pass's Gaussians again without some of the utterances that trained them.

One pass over the data sums the statistics of every fold. An M-step on all folds but one then gives
a model to which that fold's speakers are fairly new, for a small part of the cost of training one.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from deltaspeech.acoustic.algorithms.baum_welch import Trainer
from deltaspeech.acoustic.batch import AlignedBatch
from deltaspeech.acoustic.hmm import HMM
from deltaspeech.acoustic.protocol import Decoder
from deltaspeech.recognizer.clips import Clips
from deltaspeech.recognizer.first_pass import AdaptedClips, FirstPass, TranscribedBatch
from deltaspeech.runtime.shards import Shards
from deltaspeech.trellis.posteriors import occupancies_of


def without_each_fold(
    clips: Shards[Clips], aligned: Shards[TranscribedBatch], first_pass: FirstPass,
    fold_of: Mapping[str, int], n_folds: int,
) -> list[FirstPass]:  # fmt: skip
    """For each fold, the first pass as estimated from the others. `fold_of` has every id."""
    sums = aligned.sum(_adapted_statistics, first_pass.hmm, fold_of, n_folds)
    passes = [replace(first_pass, hmm=hmm) for hmm in _left_out(first_pass.hmm, sums)]
    if first_pass.unadapted is None:
        return passes
    lone = _left_out(
        first_pass.unadapted, clips.sum(_lone_statistics, first_pass, fold_of, n_folds)
    )
    return [replace(each, unadapted=hmm) for each, hmm in zip(passes, lone)]


def _adapted_statistics(
    batch: TranscribedBatch, hmm: HMM, fold_of: Mapping[str, int], n_folds: int
) -> np.ndarray:
    return _statistics(batch, hmm, [fold_of[each.id] for each in batch.utterances], n_folds)


def _lone_statistics(
    clips: Clips, first_pass: FirstPass, fold_of: Mapping[str, int], n_folds: int
) -> np.ndarray:
    hmm, folds = first_pass.unadapted, [fold_of[each.id] for each in clips.utterances]
    assert hmm is not None
    statics = first_pass.normalizer.apply(clips.statics, clips.active, np.arange(len(clips.group)))
    batch = first_pass.forced(AdaptedClips(clips, statics, None))
    return _statistics(Decoder(hmm).align(batch), hmm, folds, n_folds)


def _statistics(batch: AlignedBatch, hmm: HMM, folds: list[int], n_folds: int) -> np.ndarray:
    """The E-step's statistics for each fold's utterances, (folds, components, features)."""
    frames, paths = hmm.frames(batch.statics), batch.paths
    fold_of_path = np.array(folds)[paths.utterance]
    sums = np.zeros((n_folds, *hmm.loglinear.coefficients.shape))
    for fold in np.unique(fold_of_path):
        own = paths.take(np.flatnonzero(fold_of_path == fold))
        sums[fold] = hmm.loglinear.statistics(frames.values, occupancies_of(own, frames))
    return sums


def _left_out(hmm: HMM, statistics: np.ndarray) -> list[HMM]:
    """For each fold, the model after an M-step on all the others."""
    floor, models = hmm.mixtures.variances.min(0), []
    for fold in range(len(statistics)):
        trainer = Trainer(hmm, floor, np.random.default_rng(0), None)
        trainer.update(np.delete(statistics, fold, axis=0).sum(0))
        models.append(trainer.hmm)
    return models
