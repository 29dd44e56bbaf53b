from itertools import product

import numpy as np
from scipy import sparse

from deltaspeech.acoustic.neural.chain import LEAK, Chain, count_pairs
from deltaspeech.runtime.ragged import Ragged


def test_pairs_are_counted_about_a_stride_apart_and_within_utterances():
    counts = count_pairs(Ragged.of([np.array([0, 0, 1, 1, 2]), np.array([3]), np.array([1, 0])]), 4)
    expected = np.zeros((4, 4))
    expected[0, 1], expected[0, 2], expected[1, 2] = 0.3 + 0.7, 0.7 + 0.15, 0.15
    np.testing.assert_allclose(counts.toarray(), expected)


def test_posteriors_agree_with_enumeration_on_each_side_of_an_empty_row():
    rng = np.random.default_rng(0)
    weights, priors = rng.random((4, 4)) * (rng.random((4, 4)) < 0.5), rng.dirichlet(np.ones(4))
    rows = [[0, 2], [1, 2, 3], [0, 1, 2, 3], [], [3, 1], [0, 2]]
    states = Ragged.of([np.array(each, int) for each in rows])
    likelihoods = rng.random(len(states.values))
    likelihoods[3] = 0
    expected = np.zeros(len(likelihoods))
    for sequence in (0, 1, 2), (4, 5):
        for path in map(list, product(*(states.rows(np.array([t])) for t in sequence))):
            s = states.values[path]
            steps = (weights + LEAK * priors)[s[:-1], s[1:]]
            expected[path] += priors[s[0]] * steps.prod() * likelihoods[path].prod()
    expected /= np.bincount(states.owners, expected)[states.owners]
    found = Chain(sparse.csr_array(weights), priors).posteriors(states, likelihoods)
    np.testing.assert_allclose(found, expected)
