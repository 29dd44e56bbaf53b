from itertools import product

import numpy as np
import pytest
from scipy import sparse
from scipy.special import log_softmax, logsumexp, softmax

from deltaspeech.acoustic.neural import objective
from deltaspeech.acoustic.neural.chain import LEAK, Chain
from deltaspeech.acoustic.neural.chunks import Chunks

RNG, N = np.random.default_rng(0), 5
PRIORS, STEPS = RNG.dirichlet(np.ones(N)), RNG.dirichlet(np.ones(N), N)
# Two chunks of four rows. The first is a mix, and the second has a gap.
WEIGHTS = np.array([[0.7] * 4 + [1, 0, 1, 1], [0.3] * 4 + [0] * 4])
MIXED = Chunks(np.zeros((2, 4, 1)), RNG.integers(N, size=(2, 8, 5)), None, WEIGHTS)
PLAIN = Chunks(MIXED.frames, MIXED.states[:1], None, np.ceil(WEIGHTS[:1]))


def cross_entropy(logits, chunks):
    logs, rows = log_softmax(logits, 1), np.arange(8)[:, None]
    near = logs[rows, chunks.states] @ [0, 0.2, 0.6, 0.2, 0]
    return -(chunks.weights * (0.95 * near + 0.05 * logs @ PRIORS)).sum()


def mutual_information(logits, chunks):
    scores = objective._ACOUSTIC_SCALE * (log_softmax(logits, 1) - np.log(PRIORS))
    right = (chunks.states[0, ..., None] == range(N)).any(1)

    def total(scores, rows, choices):
        paths = np.array(list(product(*choices)))
        steps = np.log(STEPS + LEAK * PRIORS)[paths[:, :-1], paths[:, 1:]].sum(1)
        return logsumexp(np.log(PRIORS)[paths[:, 0]] + steps + scores[rows, paths].sum(1))

    loss = 0
    for rows in [0, 1, 2, 3], [4], [6, 7]:
        loss += total(scores - objective._BOOST * right, rows, [range(N)] * len(rows))
        loss -= total(scores, rows, map(set, chunks.states[0, rows]))
    return loss / objective._ACOUSTIC_SCALE + objective._CROSS_ENTROPY * cross_entropy(
        logits, chunks
    )


@pytest.mark.parametrize(("loss", "chunks"), [(cross_entropy, MIXED), (mutual_information, PLAIN)])
def test_the_slopes_are_those_of_the_loss_over_enumerated_paths(loss, chunks):
    logits, chain = RNG.normal(size=(8, N)), Chain(sparse.csr_array(STEPS), PRIORS)
    steps = 1e-6 * np.eye(logits.size).reshape(-1, *logits.shape)
    expected = [
        (loss(logits + step, chunks) - loss(logits - step, chunks)) / 2e-6 for step in steps
    ]
    found = getattr(objective, loss.__name__)(softmax(logits, 1), chunks, chain)
    np.testing.assert_allclose(found.ravel(), expected, atol=1e-6)
