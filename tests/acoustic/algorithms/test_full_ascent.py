import numpy as np
import pytest

from deltaspeech.acoustic.algorithms import full_ascent
from deltaspeech.acoustic.algorithms.full_ascent import Coordinates, Variables, ascend_full
from deltaspeech.acoustic.algorithms.substates import ComponentAlignment
from deltaspeech.acoustic.emissions.full import FullMixtures
from deltaspeech.gaussian.full_trajectory import FullExperts
from deltaspeech.gaussian.windows import Windows
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.runtime.shards import Shards, Threads

WINDOWS = Windows.hts()


def covariances(rng, n, size):
    roots = rng.normal(size=(n, size, 2 * size)) / np.sqrt(size)
    return roots @ roots.mT + 0.1 * np.eye(size)


def test_the_gradient_of_every_variable_matches_differences():
    rng = np.random.default_rng(0)
    anchor = FullMixtures(np.arange(4), np.ones(3), rng.normal(size=(3, 6)), covariances(rng, 3, 6))
    counts, spread = np.array([3, 4, 5]), covariances(rng, 1, 4)[0]
    coordinates = Coordinates(WINDOWS, anchor, counts, spread, np.dtype(float))
    x = Variables(*(0.1 * rng.normal(size=each.shape) for each in coordinates.origin()))
    statics, path, point = rng.normal(size=(12, 2)), rng.integers(3, size=12), coordinates.at(x)
    # These 24 noises have exactly the second moments of standard normal ones.
    noises = np.sqrt(24) * np.eye(24).reshape(24, 1, 12, 2)
    draws = [
        full_ascent._Draw(0.0, path, statics, point.experts.departures(statics, path, noise)[1])
        for noise in noises
    ]
    slopes = point.gradient(full_ascent._accumulated(iter([draws]), point.experts)[2])
    for name, value, slope in zip(x._fields, x, slopes):
        step = 1e-6 * rng.normal(size=value.shape)
        up, down = (
            coordinates.at(x._replace(**{name: value + each})).experts.score(statics, path)
            for each in (step, -step)
        )
        change = (up.normalized - down.normalized) / 2
        assert np.vdot(slope, step) / 24 == pytest.approx(change, rel=1e-5), name


@pytest.fixture(scope="module")
def simulated():
    """A true model, five shards of samples from it, and an HMM's Gaussians for the first four."""
    rng = np.random.default_rng(0)
    true = FullExperts(
        WINDOWS, covariances(rng, 3, 6), rng.normal(size=(3, 6)), 3 * covariances(rng, 1, 2)[0]
    )
    shards = []
    for _ in range(5):
        paths = [np.repeat(rng.integers(3, size=25), 4) for _ in range(12)]
        statics = [
            true.departures(np.zeros((100, 2)), p, rng.normal(size=(1, 100, 2))) for p in paths
        ]
        statics = Ragged.of([each[1].sum(0) for each in statics])
        shards.append(ComponentAlignment(statics, Ragged.of(paths), np.arange(12)))
    blank = FullMixtures.spherical(np.zeros((3, 6)))
    statistics = sum(
        blank.loglinear.assigned_statistics(WINDOWS.apply_each(statics).values, paths.values)
        for statics, paths, _ in shards[:4]
    )
    return true, shards, blank.smoothed(statistics, 1.0, 0.01)


def test_training_comes_close_to_the_true_models_density_on_new_samples(simulated):
    true, shards, anchor = simulated
    data = Shards.of(shards[:4], Threads(1))
    start, fitted = (ascend_full(data, WINDOWS, anchor, 1, n, 1.0, 0)[0] for n in (0, 200))
    figures = [each.log_densities(*shards[4]).sum() / 1200 for each in (start, fitted, true)]
    assert figures[2] - figures[1] < 0.03 and figures[2] - figures[0] > 0.15


def test_the_result_depends_on_the_seed_and_not_on_the_number_of_threads(simulated):
    _, shards, anchor = simulated
    one, three, other = (
        ascend_full(Shards.of(shards, Threads(jobs)), WINDOWS, anchor, 2, 8, 10.0, seed)[0]
        for jobs, seed in [(1, 0), (3, 0), (1, 1)]
    )
    np.testing.assert_array_equal(one.precisions, three.precisions)
    assert not np.array_equal(one.precisions, other.precisions)


def test_each_pass_takes_every_utterance_once(simulated):
    true, shards, _ = simulated
    for first in 0, 5:
        steps = [full_ascent._draw(shards[0], true, 5, first + i, 0) for i in range(5)]
        taken = [draw.statics[0, 0] for step in steps for draw in step]
        assert sorted(taken) == sorted(each[0, 0] for each in shards[0].statics)
