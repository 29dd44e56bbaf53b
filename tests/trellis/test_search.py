"""The path search, driven by a trajectory model, against enumeration."""

import itertools
from dataclasses import fields, replace

import numpy as np
import pytest

import deltaspeech as ds
from deltaspeech.acoustic.batch import Batch
from deltaspeech.acoustic.combined import Combined
from deltaspeech.acoustic.emissions.diagonal import Mixtures
from deltaspeech.acoustic.hmm import HMM
from deltaspeech.acoustic.hmm_fa import FactorAnalysedHMM
from deltaspeech.acoustic.hmm_z import NormalizedHMM
from deltaspeech.acoustic.lds import SwitchingLDS
from deltaspeech.acoustic.protocol import Decoder
from deltaspeech.gaussian.incremental import Frontier, Tables
from deltaspeech.gaussian.trajectory import Experts
from deltaspeech.runtime.ragged import Ragged, offsets_of
from deltaspeech.trellis.best import n_best
from deltaspeech.trellis.graphs import Graphs, Weights
from deltaspeech.trellis.options import SearchOptions

WINDOWS = [
    ds.Windows.kaldi(),
    ds.Windows.htk(),
    ds.Windows.hts(),
    ds.Windows.backward(2),
    ds.Windows([[1]]),
]


def case(seed, windows, n_frames=7, n_states=3, n_mix=1):
    rng = np.random.default_rng(seed)
    shape = n_states * n_mix, 2 * len(windows)
    weights = np.full(shape[0], 1 / n_mix)
    first = np.arange(n_states + 1) * n_mix
    hmm = HMM(windows, Mixtures(first, weights, rng.normal(size=shape), rng.uniform(0.2, 2, shape)))
    flat = np.full(n_states, 1 / n_states)
    graphs = Graphs.of_chain(flat, np.tile(flat, (n_states, 1)), np.ones(n_states))
    statics = Ragged.of([rng.normal(size=(n_frames, 2)).astype(np.float32)])
    return NormalizedHMM.of(hmm), Batch(statics, graphs, np.zeros(1, int))


def decoder(model, width):
    return Decoder(model.hmm, options=SearchOptions(np.inf, margin=1e6, candidates=1, width=width))


def optimum(model, batch):
    n_frames = len(batch.statics.values)
    paths = Ragged.of(
        np.array(list(itertools.product(range(len(model.log_weights)), repeat=n_frames)))
    )
    scores = model.experts.log_densities(batch.statics, paths, np.zeros(len(paths), int))
    return scores.max() + n_frames * model.log_weights[0]


@pytest.mark.parametrize("windows", WINDOWS)
@pytest.mark.parametrize("n_frames", [1, 2, 5, 9, 10, 40])
def test_advancing_frame_by_frame_ends_at_the_exact_density(windows, n_frames):
    rng = np.random.default_rng(0)
    shape = 5, 18 * len(windows)
    experts = Experts(windows, rng.uniform(0.3, 3, shape), rng.normal(size=shape))
    statics, paths = rng.normal(size=(n_frames, 18)), np.zeros((1, 0), np.int32)
    frontier = Frontier(Tables(experts), Ragged.of([statics]))
    for t in range(n_frames):
        parent, expert = rng.integers(len(paths), size=4), rng.integers(5, size=4).astype(np.int32)
        scores, paths = (
            frontier.advance(t, parent, expert),
            np.column_stack([paths[parent], expert]),
        )
    expected = [experts.score(statics, path).normalized for path in paths]
    np.testing.assert_allclose(scores, expected, rtol=1e-5)


@pytest.mark.parametrize(("n_states", "n_mix", "n_frames"), [(3, 1, 7), (2, 2, 6)])
def test_a_wide_search_finds_the_enumerated_optimum_where_viterbi_does_not(
    n_states, n_mix, n_frames
):
    found = viterbi = 0
    for seed in range(20):
        model, batch = case(seed, ds.Windows.hts(), n_frames, n_states, n_mix)
        best = optimum(model, batch)
        found += model.densities(batch, decoder(model, 2000)).acoustic[0] == pytest.approx(
            best, abs=1e-3
        )
        rescored = model.densities(batch, decoder(model, 0))
        viterbi += rescored.acoustic[0] == pytest.approx(best, abs=1e-3)
    assert found >= 19 > viterbi


@pytest.mark.parametrize("windows", WINDOWS)
def test_even_the_narrowest_search_returns_no_worse_than_it_was_given(windows):
    for seed in range(10):
        model, batch = case(seed, windows, n_frames=30)
        given, found = decoder(model, 1).n_best(batch, 1), model.densities(batch, decoder(model, 1))
        assert found.acoustic[0] >= model.path_scores(batch.statics, given)[0]
        assert found.acoustic == pytest.approx(model.path_scores(batch.statics, found), rel=1e-5)


def test_an_interpolation_is_searched_as_the_weighted_sum():
    model, batch = case(0, ds.Windows.kaldi(), n_frames=20)
    both = Combined((model.hmm, model), np.array([0.3, 1.2]))
    paths = both.candidates(batch, decoder(model, 100), Weights(), 1)
    parts = [each.path_scores(batch.statics, paths) for each in both.members]
    np.testing.assert_allclose(paths.acoustic, 0.3 * parts[0] + 1.2 * parts[1], rtol=1e-5)


@pytest.mark.parametrize("system", ["hmm+z", "lds", "combined"])
def test_a_state_path_has_one_score_however_it_was_found(system):
    model, batch = case(0, ds.Windows.kaldi(), n_frames=30, n_mix=3)
    lds = SwitchingLDS._initial(model.hmm, np.eye(6) + 0.5, 2)
    both = Combined((model, lds), np.array([0.3, 1.2]))
    scorer = {"hmm+z": model, "lds": lds, "combined": both}[system]
    paths = scorer.candidates(batch, decoder(model, 50), Weights(), 5)
    np.testing.assert_array_equal(paths.acoustic, scorer.path_scores(batch.statics, paths))
    # The search maximises that same score.
    found = n_best(scorer.alternatives(batch, decoder(model, 50), Weights()), 1)
    assert found.acoustic == pytest.approx(scorer.path_scores(batch.statics, found), rel=1e-5)


def test_the_searchs_lattice_holds_the_best_paths_for_other_weights():
    model, batch = case(1, ds.Windows.hts(), n_frames=12)
    arcs = batch.graphs.arcs
    label = np.where((arcs.source != arcs.target) & (arcs.target < 3), arcs.target, -1)
    graphs = replace(batch.graphs, arcs=arcs._replace(label=label.astype(np.int32)))
    batch, wide = replace(batch, graphs=graphs), decoder(model, 1000)
    found, lengths = model.alternatives(batch, wide, Weights()), set()
    for weights in Weights(bonus=-30), Weights(), Weights(bonus=30):
        kept, fresh = n_best(found, 1, weights), model.candidates(batch, wide, weights, 1)
        assert kept.label_sequence(0) == fresh.label_sequence(0)
        lengths.add(len(kept.label_sequence(0)))
    assert len(lengths) == 3


@pytest.mark.parametrize("system", ["hmm+z", "lds", "combined"])
def test_utterances_searched_in_step_get_what_each_gets_alone(system):
    model, batch = case(0, ds.Windows.kaldi(), n_frames=150, n_mix=2)
    statics = Ragged(batch.statics.values, offsets_of([20, 1, 9, 30, 9, 3, 25, 14, 8, 31]))
    batch = Batch(statics, batch.graphs.followed_by(np.zeros(10)), np.zeros(10, int))
    lds = SwitchingLDS._initial(model.hmm, np.eye(6) + 0.5, 2)
    both = Combined((model.hmm, model, lds), np.array([0.5, 0.3, 1.2]))
    scorer, narrow = {"hmm+z": model, "lds": lds, "combined": both}[system], decoder(model, 6)
    together = n_best(scorer.alternatives(batch, narrow, Weights()), 1)
    for u in range(10):
        alone = n_best(scorer.alternatives(batch.take(np.array([u])), narrow, Weights()), 1)
        assert together.states[u].tolist() == alone.states.values.tolist()
    assert together.acoustic == pytest.approx(scorer.path_scores(statics, together), rel=1e-5)


@pytest.mark.parametrize("system", ["hmm+fa", "combined"])
def test_the_narrowest_search_is_exact_if_frames_are_independent(system):
    model, batch = case(3, ds.Windows.hts(), n_frames=6, n_mix=2)
    factored = FactorAnalysedHMM._initial(model.hmm, np.eye(6) + 0.5, 2)
    factored = replace(factored, drifts=np.random.default_rng(0).normal(size=(4, 2)))
    both = Combined((model.hmm, factored), np.array([0.3, 1.2]))
    scorer = factored if system == "hmm+fa" else both
    found = n_best(scorer.alternatives(batch, decoder(model, 1), Weights()), 1)
    states = Ragged.of(np.array(list(itertools.product(range(3), repeat=6))))
    every = replace(found.take(np.zeros(len(states), int)), states=states)
    assert found.acoustic[0] == pytest.approx(scorer.path_scores(batch.statics, every).max())
    # The order in which the frames are filtered makes no difference.
    in_order = SwitchingLDS(*(getattr(factored, each.name) for each in fields(factored)))
    scores = (each.path_scores(batch.statics, every) for each in (factored, in_order))
    np.testing.assert_allclose(*scores, rtol=1e-12)
