import numpy as np
import pytest
from scipy import linalg, optimize

import deltaspeech as ds
from deltaspeech.acoustic.algorithms.fmllr import (
    Adapter,
    RowStatistics,
    best_rows,
    weighted_scatter,
)
from deltaspeech.acoustic.algorithms.lda import discriminants
from deltaspeech.acoustic.algorithms.trees import ContextSums, grow_trees
from deltaspeech.acoustic.algorithms.tying import Tying
from deltaspeech.acoustic.batch import AlignedBatch
from deltaspeech.acoustic.emissions.diagonal import Mixtures
from deltaspeech.acoustic.hmm import HMM
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.trellis.graphs import Graphs, Paths


def test_row_updates_reach_the_optimum_that_a_general_optimiser_finds():
    rng = np.random.default_rng(0)
    frames = np.column_stack([rng.normal(size=(400, 3)), np.ones(400)])
    precisions = rng.uniform(0.5, 2, (400, 3))
    means = frames @ (np.eye(3, 4) + 0.2 * rng.normal(size=(3, 4))).T + rng.normal(size=(400, 3))

    def loss(rows):
        rows = rows.reshape(3, 4)
        return (
            np.sum(precisions * (frames @ rows.T - means) ** 2) / 2
            - 400 * np.linalg.slogdet(rows[:, :3])[1]
        )

    found = best_rows(
        RowStatistics(400, weighted_scatter(frames, precisions), (precisions * means).T @ frames)
    )
    np.testing.assert_allclose(
        found.ravel(), optimize.minimize(loss, np.eye(3, 4).ravel()).x, atol=2e-3
    )


@pytest.mark.parametrize(("prior_frames", "undone"), [(1.0, True), (1e9, False)])
def test_a_speakers_distortion_is_undone_unless_the_prior_outweighs_the_audio(prior_frames, undone):
    rng, windows = np.random.default_rng(0), ds.Windows.kaldi()
    states = np.repeat(rng.integers(8, size=500), 12)
    clean = 3 * rng.normal(size=(8, 3))[states] + rng.normal(size=(len(states), 3))
    frames = windows.apply(clean)
    moments = ([f(frames[states == k], 0) for k in range(8)] for f in (np.mean, np.var))
    hmm = HMM(windows, Mixtures.single(*map(np.array, moments)))
    heard = Ragged.of(
        [(clean @ (np.eye(3) + 0.2 * rng.normal(size=(3, 3))) + 1).astype(np.float32)]
    )
    paths = Paths(np.zeros(1, int), heard.like(states), heard.like(states), *np.zeros((3, 1)))
    batch = AlignedBatch(
        heard,
        Graphs.of_chain(np.ones(1), np.ones((1, 1)), np.ones(1)),
        np.zeros(1, int),
        paths=paths,
    )
    adapt = Adapter(hmm, np.zeros(8, bool), prior_frames).adapt
    expected = adapt(batch, heard.like(clean)).statics if undone else heard
    np.testing.assert_allclose(adapt(batch, heard).statics.values, expected.values, atol=0.1)


def test_discriminants_are_the_generalised_eigenvectors():
    rng = np.random.default_rng(0)
    classes = rng.integers(6, size=900)
    frames = rng.normal(size=(6, 4))[classes] + rng.normal(size=(900, 4)) @ rng.normal(size=(4, 4))
    centres = np.array([frames[classes == k].mean(0) for k in range(6)])[classes]
    _, expected = linalg.eigh(np.cov(centres.T, bias=True), np.cov((frames - centres).T, bias=True))
    found = discriminants(
        np.eye(6)[classes].T @ np.column_stack([np.ones(900), frames]), frames.T @ frames
    )
    np.testing.assert_allclose(abs(found), abs(expected[:, ::-1]), rtol=0.02, atol=1e-3)


def test_a_tree_splits_on_the_context_that_matters_and_extends_it_to_a_similar_unit():
    rng, tying = np.random.default_rng(0), Tying.without_context(np.full(6, 2))
    sound = np.array([-9.0, 0.0, 4.0, 4.2, 4.1, -4.0])
    root, contexts = rng.integers(12, size=20_000), rng.integers([[6], [6], [4]], size=(3, 20_000))
    keep = (root != 2) | (contexts[0] != 4)
    root, contexts = root[keep], contexts[:, keep]
    frames = (
        sound[root // 2]
        + rng.normal(size=len(root))
        + 3 * ((root == 2) & np.isin(contexts[0], [2, 3]))
    )
    data = ContextSums._merged(
        tying.keys(root, contexts), np.column_stack([frames**0, frames, frames**2])
    )
    tied = grow_trees(tying, data, np.array([0.01]), 100, 20, 50.0)
    assert len(tied.state_root) == 13
    states = tied.states(np.full(6, 2), np.stack([np.arange(6), *np.zeros((2, 6), int)]))
    assert states[0] == states[1] == states[5] != states[2] == states[3]
