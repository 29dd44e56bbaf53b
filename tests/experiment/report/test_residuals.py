"""Each model's innovations against the Cholesky factor of its dense joint Gaussian."""

import numpy as np
import pytest
from scipy.linalg import block_diag

import deltaspeech as ds
from deltaspeech.acoustic.arhmm import SwitchingAR
from deltaspeech.acoustic.emissions.diagonal import Mixtures
from deltaspeech.acoustic.emissions.regressions import Regressions
from deltaspeech.acoustic.hmm import HMM
from deltaspeech.acoustic.hmm_z import NormalizedHMM
from deltaspeech.acoustic.lds import SwitchingLDS
from deltaspeech.experiment.report.residuals import LAGS, autocorrelation, innovations
from deltaspeech.runtime.ragged import Ragged

S, D, K = 3, 2, 2
LENGTHS = 23, 1, 5


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def hmm(rng):
    means, variances = rng.normal(size=(S, 3 * D)), rng.uniform(0.1, 2, (S, 3 * D))
    return HMM(ds.Windows.kaldi(), Mixtures.single(means, variances))


def cases(model, rng):
    statics = Ragged.of([rng.normal(size=(n, D)).astype(np.float32) for n in LENGTHS])
    states = Ragged.of([rng.integers(S, size=n).astype(np.int32) for n in LENGTHS])
    return zip(statics, states, statics.like(innovations(model, statics, states)), strict=True)


def white(errors, covariance):
    return np.linalg.solve(np.linalg.cholesky(covariance), errors.ravel()).reshape(errors.shape)


def test_an_hmms_residuals_are_its_standardised_statics(hmm, rng):
    for x, s, found in cases(hmm, rng):
        expected = (x - hmm.mixtures.means[s, :D]) / hmm.mixtures.variances[s, :D] ** 0.5
        np.testing.assert_allclose(found, expected)


def test_a_trajectorys_residuals_are_whitened_in_order_of_time(hmm, rng):
    for x, s, found in cases(NormalizedHMM.of(hmm), rng):
        w = hmm.windows.matrix(len(x))
        for d in range(D):
            weighted = w.T / hmm.mixtures.variances[s, d::D].ravel()
            covariance = np.linalg.inv(weighted @ w)
            mean = covariance @ weighted @ hmm.mixtures.means[s, d::D].ravel()
            np.testing.assert_allclose(found[:, d], white(x[:, d] - mean, covariance), atol=1e-8)


def test_an_autoregressions_residuals_are_its_prediction_errors(rng):
    a, b, root = rng.normal(size=(S, 1, D, 2 * D)), *rng.normal(size=(2, S, 1, D, D))
    noise, opening = root @ root.mT + np.eye(D), rng.uniform(1, 2, (2, D))
    model = SwitchingAR(Regressions(np.arange(S + 1), np.ones(S), a, b[..., 0], noise), opening)
    for x, s, found in cases(model, rng):
        np.testing.assert_allclose(found[0], (x[0] - opening[0]) / opening[1] ** 0.5)
        for t in range(1, len(x)):
            mean = a[s[t], 0] @ np.append(x[t - 1], x[max(t - 2, 0)]) + b[s[t], 0, :, 0]
            np.testing.assert_allclose(found[t], white(x[t] - mean, noise[s[t], 0]))


@pytest.mark.parametrize("size", [D, 3 * D])
def test_an_ldss_residuals_are_its_kalman_innovations(hmm, rng, size):
    a, b = 0.5 * rng.normal(size=(S + 1, K, K)), rng.normal(size=(S + 1, K))
    a[S], q = 0, rng.uniform(0.5, 2, (S + 1, 1, 1)) * np.eye(K)
    c, d, r = rng.normal(size=(S, size, K)), *rng.uniform(0.5, 2, (2, S, size))
    for x, s, found in cases(SwitchingLDS(hmm, np.ones(S), a, b, q, c, d, r), rng):
        step, n = np.append(S, s[1:]), K * len(s)
        reach = block_diag(*c[s]) @ np.linalg.inv(
            np.eye(n) - block_diag(*a[step]) @ np.eye(n, k=-K)
        )
        errors = hmm.windows.apply(x)[:, :size] - d[s] - (reach @ b[step].ravel()).reshape(-1, size)
        covariance = reach @ block_diag(*q[step]) @ reach.T + np.diag(r[s].ravel())
        np.testing.assert_allclose(found, white(errors, covariance)[:, :D], atol=1e-8)


def test_the_autocorrelation_of_ar1_is_geometric_and_does_not_cross_sequences(rng):
    x = rng.normal(size=(400, 20, 10))
    for t in range(1, 20):
        x[:, t] = 0.8 * x[:, t - 1] + 0.6 * x[:, t]
    np.testing.assert_allclose(autocorrelation(list(x)), 0.8 ** np.arange(LAGS + 1), atol=0.02)
    assert autocorrelation([np.ones((1, 2))] * 5).tolist() == [1] + [0] * LAGS
