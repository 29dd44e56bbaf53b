import numpy as np
from scipy.stats import ortho_group

from deltaspeech.acoustic.neural.soap import Soap


def test_the_first_direction_is_the_gradients_polar_factor():
    left, right = ortho_group.rvs(4, 2, random_state=0)
    gradient = (left * [1, 2, 3, 4] @ right).astype(np.float32) * 1e-3
    direction = Soap((4, 4), (0, 1)).direction(gradient)
    # Rounding gives the other entries of the rotated gradient a size, so only the diagonal counts.
    np.testing.assert_allclose(np.diag(left.T @ direction @ right.T), 1, atol=1e-3)


def test_rotating_solves_an_ill_conditioned_regression_that_adam_does_not():
    rng = np.random.default_rng(0)
    inputs = (
        rng.normal(size=(200, 12)) * np.logspace(0, -2.5, 12) @ ortho_group.rvs(12, random_state=0)
    )
    truth = rng.normal(size=(12, 8))

    def error(axes):
        weights, optimiser = np.zeros_like(truth), Soap(truth.shape, axes)
        for rate in np.linspace(0.2, 0, 150):
            gradient = inputs.T @ inputs @ (weights - truth)
            weights -= rate * optimiser.direction(gradient.astype(np.float32))
        return np.linalg.norm(weights - truth) / np.linalg.norm(truth)

    assert error((0, 1)) < 0.05 < 0.3 < error(())
