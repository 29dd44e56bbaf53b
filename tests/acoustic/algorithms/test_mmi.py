from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import log_softmax

import deltaspeech as ds
from deltaspeech.acoustic.algorithms.competitors import Competitors
from deltaspeech.acoustic.algorithms.mmi import Criterion
from deltaspeech.acoustic.combined import fit_shares
from deltaspeech.gaussian.independent import IndependentExperts
from deltaspeech.gaussian.trajectory import Experts
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.trellis.graphs import Weights


@pytest.mark.parametrize("kind", [Experts, IndependentExperts])
def test_the_criterion_is_the_log_posterior_and_its_gradient_matches_differences(kind):
    rng, windows = np.random.default_rng(0), ds.Windows.kaldi()
    experts = kind(windows, rng.uniform(0.5, 2, (4, 6)), rng.normal(size=(4, 6)))
    statics, segment = (
        Ragged.of([rng.normal(size=(n, 2)) for n in (6, 12)]),
        np.array([0, 0, 0, 1, 1]),
    )
    paths = Ragged.of([rng.integers(4, size=len(statics[c])) for c in segment])
    shard = Competitors(statics, paths, segment, np.zeros(5), 0.0)
    criterion = Criterion(np.zeros(4), Weights(), 30.0, 0.0)

    def score(c, path):
        means, variances = (
            (experts.scaled_means / experts.precisions)[path],
            1 / experts.precisions[path],
        )
        if kind is Experts:
            return ds.trajectory_score(statics[c], means, variances, windows).normalized
        return stats.norm(means, variances**0.5).logpdf(windows.apply(statics[c])).sum()

    scores = np.array([score(c, path) for c, path in zip(segment, paths)]) / 30
    value, *gradients = criterion(shard, experts)
    assert value == pytest.approx(30 * (log_softmax(scores[:3])[0] + log_softmax(scores[3:])[0]))
    for name, gradient in zip(["precisions", "scaled_means"], gradients):
        step = 1e-6 * rng.normal(size=(4, 6))
        up, down = (
            criterion(shard, replace(experts, **{name: getattr(experts, name) + s}))[0]
            for s in (step, -step)
        )
        assert (up - down) / 2 == pytest.approx(np.vdot(gradient, step), rel=1e-4)


def test_shares_go_to_the_member_that_knows_the_errors():
    rng = np.random.default_rng(0)
    errors = rng.integers(3, size=2000)
    scores = np.column_stack([rng.normal(size=2000), -errors + 0.3 * rng.normal(size=2000)])
    shares = fit_shares(scores, errors, np.arange(2000) // 5, np.ones(2), 2)
    assert shares[1] > 10 * shares[0] > 0
