"""A Markov chain over the states, a stride apart, that stands in for the grammar in training.

It is counted from the alignments, so it knows the durations, the contexts and the common sequences
of units. It also leaks: from any state, each other may follow at a small share of its prior.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from deltaspeech.acoustic.neural.network import STRIDE
from deltaspeech.runtime.jit import kernel
from deltaspeech.runtime.ragged import Ragged

LEAK = 0.003
_LAGS = {STRIDE - 1: 0.15, STRIDE: 0.7, STRIDE + 1: 0.15}  # since training varies the tempo


def count_pairs(states: Ragged, n_states: int) -> sparse.csr_array:
    """How often each state is followed by each other, about a stride later in its utterance."""
    counts, owners = sparse.csr_array((n_states, n_states)), states.owners
    for lag, share in _LAGS.items():
        at = np.flatnonzero(owners[lag:] == owners[:-lag])
        pairs = states.values[at], states.values[at + lag]
        counts += sparse.csr_array((np.full(len(at), share), pairs), counts.shape)
    return counts


@dataclass(frozen=True)
class Chain:
    """State j follows i with weight ``transitions[i, j] + LEAK * priors[j]``."""

    transitions: sparse.csr_array
    priors: np.ndarray

    @classmethod
    def of(cls, counts: sparse.csr_array, priors: np.ndarray) -> Chain:
        return cls(sparse.csr_array(counts / (counts.sum(1)[:, None] + 1e-3)), priors)

    def posteriors(self, states: Ragged, likelihoods: np.ndarray) -> np.ndarray:
        """Forward-backward over each row's candidate `states`, each of which has a likelihood.

        A row with no likely candidate ends a sequence, and the next starts from the priors.
        """
        matrix, out = self.transitions, np.zeros(len(likelihoods))
        _forward_backward(
            matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data,
            LEAK * self.priors.astype(np.float64), states.offsets, states.values, likelihoods, out,
        )  # fmt: skip
        return out


@kernel
def _forward_backward(
    first: np.ndarray, target: np.ndarray, probability: np.ndarray, leak: np.ndarray,
    offsets: np.ndarray, state: np.ndarray, likelihood: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """`out` holds the alphas, and then the posteriors. `carried` passes between rows by state."""
    carried, betas = np.zeros(len(leak)), np.zeros(len(state))
    for row in range(len(offsets) - 1):
        own, total = range(offsets[row], offsets[row + 1]), 1e-300
        for k in own:
            out[k] = (carried[state[k]] + leak[state[k]]) * likelihood[k]
            total += out[k]
        carried[:] = 0
        for k in own:
            if out[k] > 0:
                alpha = out[k] / total
                for arc in range(first[state[k]], first[state[k] + 1]):
                    carried[target[arc]] += alpha * probability[arc]
    carried[:], leaked = 0, 0.0
    for row in range(len(offsets) - 2, -1, -1):
        own, total, scale = range(offsets[row], offsets[row + 1]), 1e-300, 1e-300
        for k in own:
            if out[k] > 0:
                beta = leaked if leaked > 0 else 1.0
                for arc in range(first[state[k]], first[state[k] + 1]):
                    beta += probability[arc] * carried[target[arc]]
                out[k] *= beta
                betas[k] = beta * likelihood[k]
                total += out[k]
                scale += betas[k]
        carried[:], leaked = 0, 0.0
        for k in own:
            out[k] /= total
            carried[state[k]] = betas[k] / scale
            leaked += leak[state[k]] * carried[state[k]]
