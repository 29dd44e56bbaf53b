"""What training minimises: cross-entropy, and lattice-free MMI (Povey and others, 2016).

Each function takes the (rows, states) posteriors of some chunks, and gives the slopes of its loss
by the logits. Only cross-entropy takes mixed chunks, whose alignments count by their weights.
"""

import numpy as np

from deltaspeech.acoustic.neural.chain import Chain
from deltaspeech.acoustic.neural.chunks import TOLERANCE, Chunks
from deltaspeech.runtime.ragged import Ragged

_NEIGHBOURS = {-1: 0.2, 0: 0.6, 1: 0.2}  # by offset, each frame's share of a row's target
_SMOOTHING = 0.05  # the priors' share of every target
_CROSS_ENTROPY = 0.15  # its weight beside MMI
_LEAST_POSTERIOR = 3e-4  # of a competing state
_ACOUSTIC_SCALE = 0.6
_BOOST = 1.0  # nats at each row by which wrong states are favoured among the competitors


def log_posterior(posteriors: np.ndarray, chunks: Chunks) -> float:
    """The total over the rows of the aligned states' log posteriors."""
    own = posteriors[np.arange(len(posteriors)), chunks.states[..., TOLERANCE]]
    return float(np.vdot(chunks.weights, np.log(own + 1e-30)))


def cross_entropy(posteriors: np.ndarray, chunks: Chunks, chain: Chain) -> np.ndarray:
    """The targets are smoothed over the neighbouring frames, and towards the priors."""
    slopes, rows = posteriors - _SMOOTHING * chain.priors, np.arange(len(posteriors))
    for states, weights in zip(chunks.states, chunks.weights):
        for offset, share in _NEIGHBOURS.items():
            slopes[rows, states[:, TOLERANCE + offset]] -= (1 - _SMOOTHING) * share * weights
    slopes[chunks.present == 0] = 0
    return slopes


def context_loss(posteriors: np.ndarray, chunks: Chunks) -> np.ndarray:
    """An auxiliary cross-entropy, for (rows, 3, units) posteriors of the chunks' `contexts`."""
    slopes, rows = posteriors * chunks.present[:, None, None], np.arange(len(posteriors))[:, None]
    for contexts, weights in zip(chunks.contexts, chunks.weights):
        slopes[rows, range(3), contexts] -= weights[:, None]
    return slopes.reshape(len(slopes), -1)


def mutual_information(posteriors: np.ndarray, chunks: Chunks, chain: Chain) -> np.ndarray:
    """The loss is log (all paths / right paths) through the chain, plus some cross-entropy.

    A state's likelihood is (posterior / prior) ** k, and the log is divided by that acoustic scale
    k. A right path may have at each row any state that the alignment has within `TOLERANCE` frames,
    so that boundaries are free to move. Among all paths, right states are handicapped, which asks
    for a margin (boosted MMI).
    """
    slopes = cross_entropy(posteriors, chunks, chain)
    slopes *= _CROSS_ENTROPY
    every, (allowed,) = np.arange(len(posteriors)), chunks.states
    competing = posteriors > _LEAST_POSTERIOR
    competing[every[:, None], allowed] = True
    competing[chunks.present == 0] = False
    row, state = np.divmod(np.flatnonzero(competing), competing.shape[1])

    # An empty row after each chunk keeps it apart from the next.
    spaced = row + row // chunks.frames.shape[1]
    candidates = Ragged(state, np.searchsorted(spaced, np.arange(len(every) + len(chunks.frames))))
    likelihoods = (posteriors[row, state].astype(np.float64) + 1e-12) / chain.priors[state]
    likelihoods **= _ACOUSTIC_SCALE
    right = (allowed[row] == state[:, None]).any(1)
    slopes[row, state] += chain.posteriors(candidates, likelihoods * np.exp(-_BOOST * right))
    slopes[row, state] -= chain.posteriors(candidates, likelihoods * right)
    return slopes
