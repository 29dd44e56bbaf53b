"""Mixture components as sub-states, which a conventional HMM proposes to another model."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deltaspeech.acoustic.algorithms.baum_welch import Trainer
from deltaspeech.acoustic.batch import AlignedBatch, Batch
from deltaspeech.acoustic.data import TrainingData
from deltaspeech.acoustic.hmm import HMM
from deltaspeech.acoustic.protocol import Decoder, PathModel
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.trellis.graphs import Weights
from deltaspeech.trellis.options import ALIGNING, SearchOptions
from deltaspeech.trellis.search import PathSearch

_OPTIONS = 2  # the components of a state, best first under the HMM, that a search may choose from
_REALIGN_MARGIN = 25.0
_REALIGN_WIDTH = 12


class ComponentAlignment(NamedTuple):
    """A component-level alignment: a mixture component for each frame of some utterances."""

    statics: Ragged
    components: Ragged
    utterance: np.ndarray


def substate_hmm(data: TrainingData, most: int) -> HMM:
    """Train an HMM with at most `most` Gaussians a state. For 0, return the first pass's."""
    sizes = np.diff(data.hmm.mixtures.first)
    if not 0 < most < sizes.max():
        return data.hmm
    trainer = Trainer.aligned(replace(data, curve=[]), data.shards, data.hmm.windows)
    trainer.grow(data.shards, np.minimum(sizes, most))
    return trainer.hmm


def first_choice(batch: AlignedBatch, hmm: HMM) -> ComponentAlignment:
    """Choose the HMM's best component at each frame of the batch's alignments."""
    statics, paths = batch.statics, batch.paths
    return ComponentAlignment(
        statics, hmm.components(statics, paths.utterance, paths.states), paths.utterance
    )


def proposals(
    hmm: HMM, statics: Ragged, frame: np.ndarray, state: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For pairs of frame and state, the (pairs, options) components that a search may choose from.

    Also returns how far each falls short of the first under the HMM, or -inf for no component.
    """
    if len(hmm.mixtures.weights) == len(hmm.mixtures.first) - 1:
        return state.astype(np.int64)[:, None], np.zeros((len(state), 1))
    frames = hmm.frames(statics).values
    components, scores = hmm.loglinear.best_components(frames, frame, state, _OPTIONS)
    return components.astype(np.int64), scores - scores[:, :1]


def realigned(
    batch: Batch, model: PathModel, hmm: HMM, options: SearchOptions = ALIGNING
) -> ComponentAlignment:
    """Realign by the model's own search, which chooses among the HMM's best components."""
    lattices = Decoder(hmm, options=options).lattices(batch, _REALIGN_MARGIN)
    found, ranks = PathSearch(
        lattices, batch.statics, model.batch_tracker, Weights(), Weights(), _REALIGN_WIDTH, np.inf,
        model.tracks_batches,
    ).best_with_options()  # fmt: skip
    frame = batch.statics.rows(found.utterance)
    ranked, _ = proposals(hmm, batch.statics, frame, found.states.values)
    components = ranks.like(ranked[np.arange(len(frame)), ranks.values].astype(np.int32))
    return ComponentAlignment(batch.statics, components, found.utterance)


def count_frames(chosen: ComponentAlignment, n_experts: int) -> np.ndarray:
    return np.bincount(chosen.components.values, minlength=n_experts)
