"""Each trainer improves its own objective, on its training set and on held-out speakers.

A figure is a pair (training, held out). Each is set beside what an idle update would leave.
"""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import norm

import deltaspeech as ds
from deltaspeech.acoustic.algorithms import lda, mmi
from deltaspeech.acoustic.algorithms.baum_welch import Trainer
from deltaspeech.acoustic.algorithms.competitors import find_competitors
from deltaspeech.acoustic.algorithms.expectation import expect
from deltaspeech.acoustic.algorithms.tying import SILENCE, Tying
from deltaspeech.acoustic.arhmm import SwitchingAR
from deltaspeech.acoustic.batch import AlignedBatch, Batch
from deltaspeech.acoustic.combined import Combined
from deltaspeech.acoustic.emissions.diagonal import log_weights
from deltaspeech.acoustic.hmm_mmi import DiscriminativeHMM
from deltaspeech.acoustic.hmm_sat import SpeakerAdapted
from deltaspeech.acoustic.hmm_statics import StaticsHMM
from deltaspeech.acoustic.hmm_z import NormalizedHMM
from deltaspeech.acoustic.lds import SwitchingLDS
from deltaspeech.acoustic.trajectory import Trajectory
from deltaspeech.acoustic.trajectory_mmi import DiscriminativeTrajectory
from deltaspeech.gaussian.independent import IndependentExperts
from deltaspeech.gaussian.whitened import WhitenedGaussians
from deltaspeech.recognizer.first_pass import transcript_graphs
from deltaspeech.training.job import start_job
from deltaspeech.training.pipeline import fit
from deltaspeech.training.tuning import _n_best_lists


def assert_gains(after, before, least):
    assert np.subtract(after, before).min() > least


def density(model, pair):
    """The log density per frame along the alignments."""

    def totals(batch):
        return model.path_scores(batch.statics, batch.paths).sum(), len(batch.paths.states.values)

    return [np.divide(*shards.sum(totals)) for shards in pair]


def likelihood(trainer, pair):
    """The log likelihood per frame, over all paths that spell the transcripts."""
    found = [expect(shards, trainer.hmm, trainer.stay) for shards in pair]
    return [each.log_likelihood / each.frames for each in found]


def adapted_density(adapter, pair):
    """fMLLR's objective per frame: the density of the transformed frames, with the Jacobian."""

    def totals(batch):
        adapted = adapter.adapt(batch, batch.statics).statics
        total = adapter.hmm.path_scores(adapted, batch.paths).sum()
        groups = np.repeat(batch.group, adapted.lengths)
        for group in np.unique(groups):
            x, y = (each.values[groups == group] for each in (batch.statics, adapted))
            matrix = np.linalg.lstsq(np.c_[x, np.ones(len(x))], y)[0][:-1]
            total += len(x) * len(adapter.hmm.windows) * np.linalg.slogdet(matrix)[1]
        return total, len(groups)

    return [np.divide(*shards.sum(totals)) for shards in pair]


def mmi_figures(data, hmm, pair, before, after, grammar_scale=1.0):
    """The mean log posterior of the references, after and before, with the same competitors."""
    weights = data.weights.times(grammar_scale)
    criterion = mmi.Criterion(log_weights(hmm.mixtures.weights), weights, 1.0, 1.0)
    sets = [each.derive(find_competitors, hmm, data.recognition, data.weights, 50) for each in pair]
    temperature = mmi.SOFTNESS * np.divide(*sets[0].sum(criterion.gaps, before))
    criterion = replace(criterion, temperature=temperature)
    sizes = [each.sum(lambda shard: len(shard.statics) if shard else 0) for each in sets]
    return [
        [each.sum(criterion, experts)[0] / temperature / n for each, n in zip(sets, sizes)]
        for experts in (after, before)
    ]


def independent(hmm):
    return IndependentExperts(**vars(hmm.experts))


def unadapted(task, tying):
    first = task.first

    def batch(clips):
        statics = first.normalizer.apply(clips.statics, clips.active, clips.group)
        graphs = transcript_graphs(clips, first.lexicon, tying, first.pause)
        return Batch(statics, graphs, clips.group)

    return [clips.derive(batch) for clips in task.clips]


@pytest.fixture(scope="module")
def monophones(task):
    """A trainer after a flat start and eight iterations, with its tying, data and first figures."""
    tying = Tying.without_context(np.diff(task.first.tying.first))
    pair = unadapted(task, tying)
    trainer = Trainer.flat(pair[0], task.first.hmm.windows, tying.state_unit == SILENCE, 0.01, 0)
    flat = likelihood(trainer, pair)
    trainer.iterate(pair[0], 8)
    return trainer, tying, pair, flat


def test_baum_welch_raises_the_likelihood_at_every_iteration_from_a_flat_start(monophones):
    trainer, _, pair, flat = monophones
    assert np.diff(trainer.curve).min() > 0
    assert_gains(likelihood(trainer, pair), flat, 1)


def test_the_first_pass_recognises_held_out_speakers_but_not_perfectly(task):
    assert 0 < task.errors(task.first.hmm) < 0.1 * task.words


def test_splitting_gaussians_raises_the_likelihood(monophones):
    trainer, _, pair, _ = monophones
    grown = deepcopy(trainer)
    grown.grow(grown.align(pair[0]), np.full(len(trainer.stay), 2))
    assert_gains(likelihood(grown, pair), likelihood(trainer, pair), 0.1)


def test_tied_triphones_are_likelier_than_monophones_trained_as_long(task, monophones):
    trainer, tying, pair, _ = monophones
    tied, control = deepcopy(trainer), deepcopy(trainer)
    trees = tied.tie(pair[0], tying, 100, 0.0)
    control.refine(control.align(pair[0]), 1)
    assert_gains(likelihood(tied, unadapted(task, trees)), likelihood(control, pair), 0.1)


def test_fmllr_raises_the_density_with_its_jacobian(task):
    first = task.first
    pair = [
        each.derive(lambda b: first.aligner.align(b.with_self_loops(first.stay)))
        for each in unadapted(task, first.tying)
    ]
    assert_gains(adapted_density(first.adapter, pair), density(first.hmm, pair), 0.2)


def test_hmm_statics_improves_on_its_single_gaussians(task, data):
    own = replace(data, curve=[])
    model = StaticsHMM.train(own)
    start = Trainer.aligned(replace(data, curve=[]), data.shards, model.windows).hmm
    assert len(own.curve) == 4 and np.diff(own.curve).min() > 0
    assert_gains(density(model, task.aligned), density(start, task.aligned), 0.1)


def test_hmm_mmi_raises_the_posterior_of_the_transcripts(task, data):
    model = DiscriminativeHMM.train(data)
    experts = independent(data.hmm), independent(model)
    assert_gains(*mmi_figures(data, data.hmm, task.aligned, *experts), 0.01)
    assert task.errors(model) < task.errors(data.hmm)


@pytest.fixture(scope="module")
def trajectory(data):
    own = replace(data, curve=[])
    return Trajectory.train(own, n_iter=5, rounds=0), own.curve


def test_trajectory_training_raises_the_normalised_density(task, data, trajectory):
    model, curve = trajectory
    rescaled = Trajectory.train(replace(data, curve=[]), n_iter=0, rounds=0)
    figures = [density(m, task.aligned) for m in (NormalizedHMM.train(data), rescaled, model)]
    assert len(curve) == 5 and np.diff(curve).min() > 0
    assert_gains(figures[1], figures[0], 0.1)
    assert_gains(figures[2], figures[1], 0.01)


def test_trajectory_mmi_raises_the_posterior_of_the_transcripts(task, data, trajectory):
    start = trajectory[0]
    model = DiscriminativeTrajectory.train(data, start, n_iter=4)
    experts = start.experts, model.experts
    assert_gains(*mmi_figures(data, data.hmm, task.aligned, *experts, model.grammar_scale), 0.01)


def test_trajectory_mmi_starts_from_the_model_that_the_trajectory_settings_give(noisy):
    found = []
    for n_iter in 1, 3:
        settings = {"trajectory.n_iter": n_iter, "trajectory.rounds": 0, "trajectory+mmi.n_iter": 0}
        with start_job(settings, None, None, 1, None) as job:
            fitted = fit(noisy[0][:25], ["trajectory", "trajectory+mmi"], job)
            start, curve = fitted.trained["trajectory"].get()
            found.append(fitted.model("trajectory+mmi").get().experts.precisions)
        assert len(curve) == n_iter
        np.testing.assert_allclose(found[-1], start.experts.precisions)
    assert not np.allclose(*found, rtol=0.01)


@pytest.mark.parametrize(
    "kind, options", [(SwitchingAR, {"mixtures": 1}), (SwitchingLDS, {"latent": 4, "rounds": 0})]
)
def test_em_raises_the_density_of_a_dynamic_model(task, data, kind, options):
    start, model = (kind.train(replace(data, curve=[]), n_iter=n, **options) for n in (0, 3))
    if kind is SwitchingAR:  # It trains over all paths, and so is judged over all.
        found = [[expect(each, m) for each in task.aligned] for m in (model, start)]
        figures = [[each.log_likelihood / each.frames for each in pair] for pair in found]
    else:
        figures = [density(m, task.aligned) for m in (model, start)]
    assert_gains(*figures, 0.002)


def test_combineds_weights_lower_the_expected_errors_of_other_speakers_too(task, data):
    rng, mixtures = np.random.default_rng(0), data.hmm.mixtures
    deaf = replace(data.hmm, mixtures=replace(mixtures, means=rng.permutation(mixtures.means)))
    lists = list(task.adapted.map(_n_best_lists, task.first))
    halves = [data.shards.of(lists[start::2], data.shards.workers) for start in (0, 1)]
    equal = Combined.train(data, deaf, data.hmm)
    tuned = equal.with_choice(equal.choose(halves[0], data.weights))

    def expected_errors(shard, model):
        statics, paths, errors = shard
        totals = replace(paths, acoustic=model.path_scores(statics, paths)).total(data.weights)
        totals /= data.weights.scale
        each = [paths.utterance == u for u in np.unique(paths.utterance)]
        return sum(softmax(totals[own]) @ errors[own] for own in each)

    before, after = ([half.sum(expected_errors, m) for half in halves] for m in (equal, tuned))
    assert_gains(before, after, 5)


@pytest.fixture(scope="module")
def sat(data):
    return SpeakerAdapted.train(replace(data, curve=[]), splice=2, dimensions=16, mmi_iter=5)


@pytest.fixture(scope="module")
def spliced(task, sat):
    """For each set, the spliced frames and their states."""
    parts = [list(shards.map(AlignedBatch.aligned)) for shards in task.aligned]
    return [
        (
            np.vstack([sat.splice.apply_each(statics).values for statics, _ in part]),
            np.concatenate([states.values for _, states in part]),
        )
        for part in parts
    ]


def by_state(statistic, frames, states):
    return np.array([statistic(frames[states == s], axis=0) for s in range(states.max() + 1)])


def test_lda_separates_the_states_better_than_the_frames_principal_components(sat, spliced):
    def separation(projection):
        """log |total covariance| / |covariance about the training set's state means|."""
        means = by_state(np.mean, *spliced[0])
        return [
            np.linalg.slogdet(np.cov((x @ projection).T))[1]
            - np.linalg.slogdet(np.cov(((x - means[states]) @ projection).T))[1]
            for x, states in spliced
        ]

    principal = np.linalg.eigh(np.cov(spliced[0][0].T))[1][:, -16:]
    for control in principal, np.eye(*sat.projection.shape):
        assert_gains(separation(sat.projection), separation(control), 0.02)


def test_mllt_makes_diagonal_gaussians_fit_better_than_lda_alone(data, sat, spliced):
    def diagonal_fit(projection):
        frames, states = spliced[0][0] @ projection, spliced[0][1]
        means, spreads = (by_state(each, frames, states) for each in (np.mean, np.std))
        jacobian = np.linalg.slogdet(projection.T @ projection)[1] / 2
        scores = [norm.logpdf(x @ projection, means[s], spreads[s]) for x, s in spliced]
        return [each.sum(1).mean() + jacobian for each in scores]

    alone = lda.discriminants(*data.shards.sum(lda.class_sums, sat.splice, data.n_states))[:, :16]
    assert_gains(diagonal_fit(sat.projection), diagonal_fit(alone), 0.02)


@pytest.fixture(scope="module")
def projected(task, sat):
    return [each.derive(lda.projected, sat.splice, sat.projection) for each in task.aligned]


def test_speaker_adaptive_training_beats_adapting_only_afterwards(data, sat, projected):
    # So heavy a prior holds every training speaker's transform at the identity.
    control = SpeakerAdapted.train(replace(data, curve=[]), 2, 16, prior_frames=1e9, mmi_iter=0)
    np.testing.assert_array_equal(control.projection, sat.projection)
    afterwards = replace(sat.adapter, hmm=control.hmm)
    figures = adapted_density(sat.adapter, projected)
    assert_gains(figures, density(sat.adapter.hmm, projected), 0.1)
    assert_gains(figures, adapted_density(afterwards, projected), 0.005)


def test_hmm_sat_adapts_to_an_offset_in_the_speech_that_it_recognises(task, sat):
    def score(shard, model):
        shifted = replace(shard, statics=shard.statics.like(shard.statics.values + 1))
        return model.densities(task.first.free(shifted), task.first.decoder).acoustic.sum()

    frozen = replace(sat, adapter=replace(sat.adapter, prior_frames=1e9))
    n_frames = task.adapted.sum(lambda shard: len(shard.statics.values))
    assert_gains(*(task.adapted.sum(score, m) / n_frames for m in (sat, frozen)), 0.5)


def test_hmm_sats_mmi_raises_the_posterior_of_the_transcripts(data, sat, projected):
    pair = [each.derive(lambda b: sat.adapter.adapt(b, b.statics)) for each in projected]
    experts = independent(sat.adapter.hmm), independent(sat.hmm)
    assert_gains(*mmi_figures(data, sat.adapter.hmm, pair, *experts), 0.01)


def test_the_rescorers_covariances_fit_better_than_one_for_all_states(sat, projected):
    rescorer = sat.rescorer

    def totals(batch, gaussians):
        statics, states = sat.adapter.adapt(batch, batch.statics).aligned()
        frames = lda.project(statics, rescorer.splice, rescorer.projection).values
        t, no_bias = np.arange(len(frames)), np.zeros_like(frames[:1])
        state = states.values.astype(np.int64)
        return gaussians.log_densities(frames, t, state, no_bias, 0 * t).sum(), len(t)

    # LDA makes the covariance within all states the identity.
    n, size = rescorer.gaussians.means.shape
    tied = WhitenedGaussians.of(rescorer.gaussians.means, np.tile(np.eye(size), (n, 1, 1)))
    figures = (
        [np.divide(*each.sum(totals, gaussians)) for each in projected]
        for gaussians in (rescorer.gaussians, tied)
    )
    assert_gains(*figures, 0.5)


def test_hmm_sat_recognises_when_the_first_pass_does_not_adapt(demo, tmp_path):
    settings = {"adapt": False, "lm_weight": 14, "hmm+sat.mmi_iter": 1, "hmm+sat.dimensions": 20}
    ds.train(demo[0], "hmm+sat", out=tmp_path / "a.model", settings=settings, jobs=1)
    recognizer = ds.load(tmp_path / "a.model")
    assert recognizer.model.rescorer.projection.shape == (100, 80)
    assert recognizer.first_pass.unadapted is None
    right = [str(recognizer.recognize(each.path)) == each.text for each in demo[1]]
    assert np.mean(right) >= 0.8
