from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.linalg import circulant

from deltaspeech import InputError, Windows
from deltaspeech.williams.autoregression import ARProcess
from deltaspeech.williams.product import ProductOfExperts

FIRST = Windows.backward(1)


@pytest.mark.parametrize("ends", ["open", "periodic"])
@pytest.mark.parametrize("n", [1, 2, 8])
def test_density_and_z_equal_dense_algebra(ends, n):
    step = np.eye(n) - np.roll(np.eye(n), 1, axis=0)
    step[0] *= ends == "periodic"
    precision = 0.4 * np.eye(n) + 2.0 * step.T @ step
    model, x = ProductOfExperts(FIRST, [0.4, 2.0], 3.0, ends=ends), np.linspace(0, 2, n) ** 2
    dense = stats.multivariate_normal(np.full(n, 3.0), np.linalg.inv(precision))
    assert model.score(x[:, None]) == pytest.approx(dense.logpdf(x))
    assert model.log_z(n) == pytest.approx(-np.linalg.slogdet(precision / (2 * np.pi))[1] / 2)


@pytest.mark.parametrize("a", [0.7, -0.4])
def test_first_order_experts_are_the_stable_root_of_the_ratio(a):
    a0, a1 = 3 * (1 - a) ** 2, 3 * a
    process = ProductOfExperts(FIRST, [a0, a1], ends="periodic").to_ar()
    assert process.coefficients.item() == pytest.approx(a)
    precision = np.linalg.inv(circulant(process.ring_covariances(5).ravel()))
    assert np.allclose(precision, circulant([a0 + 2 * a1, -a1, 0, 0, -a1]))
    mirrored = ProductOfExperts.from_ar(ARProcess([1 / a], 1.0))
    assert mirrored.to_ar().coefficients.item() == pytest.approx(a)


@pytest.mark.parametrize("ratio", [-4, -3.9, -2, -0.1, 0])
@pytest.mark.parametrize("a1", [1, -1])
def test_no_process_exists_for_a_ratio_from_minus_four_to_zero(ratio, a1):
    with pytest.raises(InputError, match="no AR process exists"):
        ProductOfExperts(FIRST, [ratio * a1, a1]).to_ar()


@pytest.mark.parametrize(
    "windows",
    [Windows.backward(0), Windows.backward(3), Windows.hts(), Windows.kaldi(), Windows.htk()],
)
def test_conversion_keeps_the_density_both_ways(windows):
    rng = np.random.default_rng(0)
    model = ProductOfExperts(
        windows, rng.uniform(0.1, 9, (len(windows), 2)), [1, 2], ends="periodic"
    )
    process, x = model.to_ar(), rng.normal(size=(11, 2))
    assert process.stable
    assert process.score(x) == pytest.approx(model.score(x))
    assert ProductOfExperts.from_ar(process).score(x) == pytest.approx(model.score(x))


@pytest.mark.parametrize("ends", ["open", "periodic"])
def test_fit_finds_the_maximum_and_recovers_the_precisions(ends):
    truth = ProductOfExperts(Windows.hts(), [[0.2, 50], [3, 90], [1, 20]], [5, 0], ends=ends)
    data = [truth.sample(n, n) for n in range(1, 250)]
    found = ProductOfExperts.fit(data, truth.windows, ends=ends)
    assert np.allclose(found.precisions, truth.precisions, rtol=0.1)
    best = sum(map(found.score, data))
    for change in np.random.default_rng(0).normal(1, 0.002, (4, 3, 2)):
        assert sum(map(replace(found, precisions=found.precisions * change).score, data)) < best


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ProductOfExperts(FIRST, [0, 1]).log_z(4), "no finite Z"),
        (lambda: ProductOfExperts(FIRST, [1, -1], ends="periodic").log_z(4), "no finite Z"),
        (lambda: ProductOfExperts(FIRST, [9, -1]).log_z(4), "periodic"),
        (lambda: ProductOfExperts.fit([np.full((9, 1), 0.1)], FIRST), "no variation"),
        (lambda: ProductOfExperts.from_ar(ARProcess(np.ones((1, 2, 2)), np.eye(2))), "couples"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, message):
    with pytest.raises(InputError, match=message):
        call()
