from dataclasses import replace
from inspect import signature

import numpy as np
import pytest
from scipy.stats import multivariate_normal

import deltaspeech as ds
from deltaspeech.acoustic.controls import options_of, with_controls
from deltaspeech.acoustic.systems import model_class


@pytest.mark.parametrize(
    ("asked", "combine", "expected"),
    [
        ("hmm lds arhmm", "hmm", "hmm hmm+fa lds arhmm-0 arhmm"),
        ("trajectory hmm+z hybrid", "hmm", "hmm trajectory hmm+z hybrid"),
        ("lds hmm+fa hmm+sat mine:Own", "hmm", "lds hmm+fa hmm+sat mine:Own"),
        ("trajectory+mmi", "hmm", "hmm+mmi trajectory+mmi"),
        ("trajectory+full", "hmm", "hmm+full trajectory+full"),
        ("combined", "hmm, lds", "combined-control combined"),
        ("combined", "hmm,hmm+mmi", "combined"),
    ],
)
def test_each_dynamic_system_brings_its_control(asked, combine, expected):
    assert with_controls(asked.split(), ds.Settings(combine=combine)) == expected.split()


def test_the_control_of_a_combination_has_each_members_control_once():
    settings = ds.Settings(combine="hmm,trajectory,lds,hmm+mmi")
    assert model_class("combined-control").builds_on(settings) == ["hmm", "hmm+fa", "hmm+mmi"]


def test_a_control_has_its_systems_settings_and_defaults():
    given = {"lds.latent": 3, "lds.rounds": 0, "hmm+fa.rounds": 2}
    options = ds.Settings.of(given | {"arhmm.order": 2, "arhmm.mixtures": 4}).options
    assert options_of("hmm+fa", options) == {"latent": 3, "rounds": 2}
    assert options_of("arhmm-0", options) == {"mixtures": 4}
    assert options_of("arhmm", options) == {"order": 2, "mixtures": 4}
    for system, control in ("lds", "hmm+fa"), ("arhmm", "arhmm-0"):
        theirs, ours = (dict(signature(model_class(n).train).parameters) for n in (system, control))
        theirs.pop("order", None)
        assert ours == theirs


def test_the_factor_analysed_hmm_scores_frames_as_independent_gaussians(data):
    curve = []
    options = {"latent": 3, "rounds": 0, "prior_frames": 0.0}
    model = model_class("hmm+fa").train(replace(data, curve=curve), **options)
    assert not model.transitions.any() and (np.diff(curve) > 0).all()
    batch = next(data.shards.map(lambda shard: shard))
    path = batch.paths.take(np.array([0]))
    frames, expected = model.hmm.frames(batch.statics)[path.utterance[0]], 0.0
    for t, (frame, state) in enumerate(zip(frames, path.states[0])):
        row, loadings = state if t else -1, model.loadings[state]
        expected += multivariate_normal.logpdf(
            frame,
            loadings @ model.drifts[row] + model.offsets[state],
            loadings @ model.noises[row] @ loadings.T + np.diag(model.variances[state]),
        )
    assert model.path_scores(batch.statics, path) == pytest.approx([expected], rel=1e-5)


def test_the_autoregressions_control_does_not_look_at_the_past(data):
    model = model_class("arhmm-0").train(data)
    statics = next(data.shards.map(lambda shard: shard)).statics[0]
    assert model.frame_scores(statics[::-1]) == pytest.approx(model.frame_scores(statics)[::-1])
