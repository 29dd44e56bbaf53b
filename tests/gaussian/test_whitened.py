from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from deltaspeech.errors import InputError
from deltaspeech.gaussian.whitened import WhitenedGaussians


@pytest.mark.parametrize("size", [1, 7, 20])
@pytest.mark.parametrize("order", [np.sort, np.asarray])
def test_the_log_densities_are_scipys_in_any_order(size, order):
    rng = np.random.default_rng(0)
    means, roots = rng.normal(size=(3, size)), rng.normal(size=(3, size, size))
    covariances = roots @ roots.mT + np.eye(size)
    frames, biases = rng.normal(size=(9, size)).astype(np.float32), rng.normal(size=(2, size))
    frame, gaussian, bias = (rng.integers(n, size=100) for n in (9, 3, 2))
    gaussian = order(gaussian)
    expected = [
        multivariate_normal(means[g] + biases[b], covariances[g]).logpdf(frames[t])
        for t, g, b in zip(frame, gaussian, bias)
    ]
    found = WhitenedGaussians.of(means, covariances).log_densities(
        frames, frame, gaussian, biases, bias
    )
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_stored_triangles_need_their_size_and_positive_diagonals():
    gaussians = WhitenedGaussians.of(np.zeros((1, 2)), np.eye(2)[None])
    gaussians.check_stored(1, 2)
    for triangles in gaussians.triangles[:, :2], -gaussians.triangles:
        with pytest.raises(InputError, match="triangles"):
            replace(gaussians, triangles=triangles).check_stored(1, 2)
