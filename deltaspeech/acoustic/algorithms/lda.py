"""Linear discriminant analysis (LDA) of spliced frames, with the aligned states as its classes."""

from dataclasses import replace

import numpy as np

from deltaspeech.acoustic.batch import AlignedBatch
from deltaspeech.gaussian.sums import totals_by
from deltaspeech.gaussian.windows import Windows
from deltaspeech.runtime.ragged import Ragged


def discriminants(sums: np.ndarray, scatter: np.ndarray) -> np.ndarray:
    """Return the LDA directions, which solve B v = lambda W v with v' W v = 1, largest first.

    B and W are the covariances between and within states.
    `sums` is (states, 1 + columns), each state's count and total; `scatter` is the sum of x x'.
    """
    counts, totals = np.maximum(sums[:, :1], 1e-9), sums[:, 1:]
    n_frames, between = counts.sum(), (totals / counts).T @ totals
    spreads, axes = np.linalg.eigh((scatter - between) / n_frames)
    whitening = axes / np.sqrt(spreads.clip(0) + 1e-6 * spreads.max() + 1e-12)
    mean = totals.sum(0) / n_frames
    _, directions = np.linalg.eigh(
        whitening.T @ (between / n_frames - np.outer(mean, mean)) @ whitening
    )
    return whitening @ directions[:, ::-1]


def class_sums(
    batch: AlignedBatch, windows: Windows, n_states: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the arguments of `discriminants` for a batch's spliced frames."""
    statics, states = batch.aligned()
    frames = windows.apply_each(statics).values.astype(np.float64)
    terms = np.column_stack([np.ones(len(frames)), frames])
    return totals_by(states.values.astype(np.int64), n_states, terms), frames.T @ frames


def project(statics: Ragged, windows: Windows, projection: np.ndarray) -> Ragged:
    """Splice each utterance's frames, and multiply them by the (columns, dimensions) matrix."""
    # One product per utterance, so that its rounding does not depend on the rest of the batch.
    matrix = projection.astype(np.float32)
    return Ragged.of([each @ matrix for each in windows.apply_each(statics)])


def projected(batch: AlignedBatch, windows: Windows, projection: np.ndarray) -> AlignedBatch:
    """Return the batch with projected frames in the place of its statics."""
    return replace(batch, statics=project(batch.statics, windows, projection))
