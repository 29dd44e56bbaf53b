"""The maximum likelihood linear transform (MLLT), under which diagonal Gaussians fit best.

It is Gales's semi-tied covariance (1999), with one matrix for all states.
"""

import numpy as np

from deltaspeech.acoustic.algorithms.fmllr import RowStatistics, best_rows, weighted_scatter
from deltaspeech.acoustic.batch import AlignedBatch
from deltaspeech.acoustic.hmm import HMM
from deltaspeech.runtime.shards import Shards

_STEP = 3  # frames; spliced neighbours share most of their input, and so say little more


def estimate_mllt(shards: Shards[AlignedBatch], hmm: HMM) -> np.ndarray:
    """Return the A that maximises T log|A| - sum_i a_i G_i a_i' / 2, for frames and means alike."""
    count, quadratic = shards.sum(_residual_scatter, hmm)
    return best_rows(RowStatistics(count, quadratic, np.zeros(quadratic.shape[:2])))


def _residual_scatter(batch: AlignedBatch, hmm: HMM) -> tuple[int, np.ndarray]:
    """Return the frame count T, and G_i = sum_t (x_t - m_t)(x_t - m_t)' / variance_ti."""
    frames, paths = batch.statics.values, batch.paths
    frame = batch.statics.rows(paths.utterance)[::_STEP]
    component = hmm.loglinear.best_components(frames, frame, paths.states.values[::_STEP])[0][:, 0]
    residuals = (frames[frame] - hmm.mixtures.means[component]).astype(np.float32)
    precisions = (1 / hmm.mixtures.variances[component]).astype(np.float32)
    return len(component), weighted_scatter(residuals, precisions)
