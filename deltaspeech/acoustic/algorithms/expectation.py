"""The E-step of any mixture model: by forward-backward, or on fixed state paths."""

from typing import Any, NamedTuple

import numpy as np

from deltaspeech.acoustic.batch import AlignedBatch, Batch
from deltaspeech.acoustic.hmm import MixtureModel
from deltaspeech.runtime.shards import Shards
from deltaspeech.trellis.options import ALIGNING
from deltaspeech.trellis.posteriors import forward_backward, occupancies_of

_NEGLIGIBLE = 1e-4  # a state's posterior at a frame


class Expectation(NamedTuple):
    """The sufficient statistics of an E-step, which add up over shards."""

    statistics: np.ndarray  # (components, features)
    log_likelihood: float
    frames: int
    stays: np.ndarray  # (states,) expected self-loops
    visits: np.ndarray  # (states,) expected frames


def expect(
    shards: Shards[Batch], model: MixtureModel, stay: np.ndarray | None = None
) -> Expectation:
    """A pruned Baum-Welch E-step. `stay` replaces the graphs' self-loop probabilities."""
    return Expectation(*shards.sum(_expect, model, stay))


def _expect(batch: Batch, model: MixtureModel, stay: np.ndarray | None) -> tuple[Any, ...]:
    graphs = batch.with_self_loops(stay).graphs
    frames, n_states = model.frames(batch.statics), len(model.loglinear.first) - 1
    scores = model.loglinear.emissions(frames)
    totals, occupancy, uses = forward_backward(graphs, scores, ALIGNING.pruning(), _NEGLIGIBLE)
    loops, found = graphs.arcs.source == graphs.arcs.target, totals > -np.inf
    return (
        model.loglinear.statistics(frames.values, occupancy),
        float(totals[found].sum()),
        int(frames.lengths[found].sum()),
        np.bincount(graphs.state[graphs.arcs.source[loops]], uses[loops], n_states),
        np.bincount(occupancy["state"], occupancy["weight"], n_states),
    )


def aligned_statistics(batch: AlignedBatch, model: MixtureModel) -> np.ndarray:
    """Accumulate the E-step's statistics with the states fixed to the batch's alignments."""
    frames = model.frames(batch.statics)
    return model.loglinear.statistics(frames.values, occupancies_of(batch.paths, frames))
