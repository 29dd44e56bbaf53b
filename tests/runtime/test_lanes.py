import numba
import numpy as np
import pytest

from deltaspeech.runtime import lanes

dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@numba.njit
def compute(a, b, out, totals):
    for i in range(len(a)):
        x, y = lanes.load(a, (i,)), lanes.load(b, (i,))
        lanes.store(out, (0, i), (2 * x + y * 0.5 - 1) / y)
        lanes.store(out, (1, i), lanes.maximum(x, y) - lanes.filled(a, 3.0))
        lanes.store(out, (2, i), lanes.log(x))
        totals[i] = lanes.total(y)


@dtypes
def test_vector_arithmetic_equals_numpys(dtype):
    rng, shape, kind = np.random.default_rng(0), (200, lanes.width(dtype)), np.finfo(dtype)
    a = np.exp(rng.uniform(-0.95, 0.95, shape) * np.log(kind.max)).astype(dtype)
    a[:100], b = rng.uniform(0.5, 2, (100, shape[1])), rng.uniform(2, 3, shape).astype(dtype)
    out, totals = np.empty((3, *shape), dtype), np.empty(200)
    compute(a, b, out, totals)
    expected = (2 * a + b * 0.5 - 1) / b, np.maximum(a, b) - 3, np.log(a)
    np.testing.assert_allclose(out, expected, rtol=8 * kind.eps)
    np.testing.assert_allclose(totals, b.sum(1), rtol=8 * kind.eps)


@dtypes
@pytest.mark.parametrize("size", [1, 8, 13, 16, 39])
def test_lanes_are_padded_and_read_back(dtype, size):
    array = np.arange(6.0 * size).reshape(2, 3, size)
    packed = lanes.to_lanes(array, dtype, fill=-1)
    assert packed.shape[1:] == (2, 3, lanes.width(dtype))
    assert np.sum(packed != -1) == array.size
    np.testing.assert_array_equal(lanes.from_lanes(packed, size), array)
