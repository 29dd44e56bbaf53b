from dataclasses import replace

import numpy as np
import pytest

from deltaspeech.acoustic.combined import Combined
from deltaspeech.acoustic.trajectory import Trajectory
from deltaspeech.acoustic.trajectory_full import FullTrajectory
from deltaspeech.errors import InputError
from deltaspeech.experiment.report.residuals import autocorrelation, innovations
from deltaspeech.trellis.options import SearchOptions


@pytest.fixture(scope="module")
def model(data):
    return FullTrajectory.train(replace(data, curve=[]), n_iter=40)


@pytest.fixture(scope="module")
def diagonal(data):
    """`trajectory` without jitter experts, and with them."""
    return [
        Trajectory.train(replace(data, curve=[]), n_iter=3, rounds=0, differences=n) for n in (0, 2)
    ]


@pytest.fixture(scope="module")
def held(task):
    """A shard of held-out speech, aligned."""
    return next(task.aligned[1].map(lambda batch: batch))


def density(model, batch):
    return model.path_scores(batch.statics, batch.paths).sum() / len(batch.paths.states.values)


def test_training_raises_the_density_of_held_out_speakers(data, model, held):
    start = FullTrajectory.train(replace(data, curve=[]), n_iter=0)
    assert density(model, held) > density(start, held) + 0.3


def test_jitter_experts_raise_the_density_and_whiten_the_innovations(model, diagonal, held):
    plain, jittery = diagonal
    assert density(jittery, held) > density(plain, held) + 0.3
    lag_one = [
        autocorrelation([innovations(each, *held.aligned())])[1] for each in (plain, jittery, model)
    ]
    assert max(map(abs, lag_one[1:])) < lag_one[0]


@pytest.mark.parametrize("is_alone", [True, False])
def test_candidates_have_their_path_scores_and_the_search_beats_rescoring(
    task, data, model, is_alone
):
    system = model if is_alone else Combined.train(data, data.hmm, model)
    batch = task.first.free(next(task.adapted.map(lambda shard: shard))).take(np.arange(8))
    weights, decoder = data.weights.times(system.grammar_scale), task.first.decoder
    found = system.candidates(batch, decoder, weights, 3)
    np.testing.assert_array_equal(found.acoustic, system.path_scores(batch.statics, found))
    rescored = system.candidates(
        batch, replace(decoder, options=SearchOptions(width=0)), weights, 3
    )
    gains = found.firsts().total(weights) - rescored.firsts().total(weights)
    assert gains.min() >= 0 and gains.mean() > 0.5


def test_damaged_experts_are_refused(data, model, diagonal):
    experts, shared = model.experts, diagonal[1].experts
    for sound, field, wrong in [
        (model, "precisions", -experts.precisions), (model, "means", experts.means[1:]),
        (model, "jitter", -experts.jitter), (model, "jitter", experts.jitter[1:, 1:]),
        (diagonal[1], "jitter", -shared.jitter), (diagonal[1], "jitter", np.ones((9, 13))),
    ]:  # fmt: skip
        sound.check_stored(data.n_states, 13)
        damaged = replace(sound, experts=replace(sound.experts, **{field: wrong}))
        with pytest.raises(InputError, match=f"Experts.{field}"):
            damaged.check_stored(data.n_states, 13)
