"""The accumulators against dense products."""

import numpy as np
import pytest

from deltaspeech.gaussian.sums import sums_by, totals_by, weighted_products


@pytest.mark.parametrize("size", [1, 7, 8, 21])
@pytest.mark.parametrize("count", [0, 500])
def test_sums_by_an_index_equal_dense_products(size, count):
    rng = np.random.default_rng(size)
    frames, weight = rng.normal(size=(30, size)), rng.random(count)
    frame, index = rng.integers(30, size=count), rng.integers(3, size=count)
    members, z = index[:, None] == np.arange(4), np.column_stack([frames, np.ones(30)])[frame]
    expected = np.einsum("tg,t,ti,tj->gij", members, weight, z, z)
    pairs = rng.integers(size + 1, size=(9, 2))
    found = weighted_products(frames, frame, index, weight, 4, pairs)
    np.testing.assert_allclose(found, expected[:, *pairs.T], atol=1e-12)
    np.testing.assert_allclose(sums_by(index, 4, weight[:, None] * z, z), expected, atol=1e-12)
    np.testing.assert_allclose(totals_by(index, 4, z), members.T @ z, atol=1e-12)
