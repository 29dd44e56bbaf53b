"""Learning the delta filters: those under which a trajectory HMM gives the data most density."""

from dataclasses import replace

import numpy as np

from deltaspeech.acoustic.algorithms.lbfgs import Coordinates, lbfgs
from deltaspeech.acoustic.algorithms.substates import ComponentAlignment, count_frames, first_choice
from deltaspeech.acoustic.batch import AlignedBatch
from deltaspeech.acoustic.hmm import HMM
from deltaspeech.gaussian.trajectory import Experts
from deltaspeech.gaussian.windows import Windows
from deltaspeech.runtime.shards import Shards

_WIDTH = 7  # taps
_ITERATIONS = 60
_MOST_SHARDS = 12  # a few taps need no more data than this


def learn_windows(aligned: Shards[AlignedBatch], hmm: HMM) -> Windows:
    """Ascend on the experts and the taps together, from the HMM's. The statics' [1] stays."""
    some: Shards[AlignedBatch] = Shards(
        aligned.workers, aligned.handles[:: -(-len(aligned.handles) // _MOST_SHARDS)]
    )
    chosen, anchor = some.derive(first_choice, hmm), hmm.experts
    counts = chosen.sum(count_frames, len(anchor.precisions))
    coordinates, unit = Coordinates(anchor, counts, 1.0), (counts.sum() * anchor.size) ** -0.5 / 3
    # No tap is exactly zero, so that the windows' span stays the same throughout.
    start = np.array(
        [np.pad(f, (_WIDTH - len(f)) // 2, constant_values=1e-6) for f in hmm.windows.filters[1:]]
    )
    shape = coordinates.of(anchor).shape
    # `taps` is linear in the filters. This is its derivative by each tap of one filter.
    basis = Windows(list(np.eye(_WIDTH))).taps

    def windows_at(x: np.ndarray) -> Windows:
        return Windows([[1.0], *(start + unit * x[: start.size].reshape(start.shape))])

    def evaluate(x: np.ndarray) -> tuple[float, np.ndarray]:
        windows, by_filters = windows_at(x), np.empty(start.shape)

        def objective(experts: Experts) -> tuple[float, np.ndarray, np.ndarray]:
            value, by_precision, by_mean, by_taps = chosen.sum(
                _gradient, replace(experts, windows=windows)
            )
            by_filters[:] = np.einsum("nrkj,nrij->ki", by_taps[:, :, 1:], basis)
            return value, by_precision, by_mean

        value, slope = coordinates.evaluate(objective, x[start.size :].reshape(shape))
        return value, np.append(unit * by_filters, slope)

    return windows_at(lbfgs(evaluate, np.zeros(start.size + int(np.prod(shape))), _ITERATIONS)[0])


def _gradient(
    chosen: ComponentAlignment, experts: Experts
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    (scores, by_precision, by_mean), by_taps = experts.gradient_with_taps(*chosen)
    return float(scores.sum()), by_precision, by_mean, by_taps
