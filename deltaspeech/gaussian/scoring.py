"""Maximum likelihood precisions for Gaussian experts, by Fisher scoring."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import nnls

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]
_FLOOR = 1e-9  # of an expert's precision, relative to the inverse of its energy


def fit_precisions(objective: Objective, gains: np.ndarray, energies: np.ndarray) -> np.ndarray:
    """The positive (K, D) precisions a that maximise a concave log likelihood.

    `objective` gives its value per site and its gradient. `energies` are the experts' (K, D) mean
    squares, and `gains` their (modes, K) power responses: the model's precision at each mode is
    close to ``gains @ a``, which supplies the curvature. No step lowers the likelihood.
    """
    unit = 1 / energies
    precisions = unit / len(unit)
    value, gradient = objective(precisions)
    for _ in range(200):
        target = np.empty_like(precisions)
        for d, scale in enumerate(unit.T):
            slopes = gains * scale / (gains @ precisions[:, d])[:, None]
            root = np.linalg.cholesky(
                slopes.T @ slopes / (2 * len(gains)) + 1e-10 * np.eye(len(unit))
            )
            pull = root.T @ (precisions[:, d] / scale - _FLOOR)
            pull += np.linalg.solve(root, gradient[:, d] * scale)
            target[:, d] = (nnls(root.T, pull, maxiter=100 * len(unit))[0] + _FLOOR) * scale
        step = target - precisions
        # A precision that has hit the floor climbs back only slowly, so stop short of it.
        for length in 0.9 * 0.5 ** np.arange(30):
            reached, slope = objective(precisions + length * step)
            if reached >= value:
                break
        else:
            break
        gained = reached - value
        precisions, value, gradient = precisions + length * step, reached, slope
        if gained < 1e-11:
            break
    return precisions


def spectral_objective(gains: np.ndarray, shares: np.ndarray, energies: np.ndarray) -> Objective:
    """For a model whose precision at each mode is exactly ``gains @ a``. `shares` sum to 1."""

    def objective(precisions: np.ndarray) -> tuple[float, np.ndarray]:
        modes = gains @ precisions
        value = (shares @ np.log(modes)).sum() - (precisions * energies).sum()
        return value / 2, (gains.T @ (shares[:, None] / modes) - energies) / 2

    return objective
