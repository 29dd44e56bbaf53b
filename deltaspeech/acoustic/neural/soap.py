"""SOAP: Adam in the eigenbases of a matrix's gradient covariances (Vyas and others, 2024).

For a gradient G with Nesterov momentum M, let P and Q hold the eigenvectors of running sums of G G'
and G' G. The step is P (R / sqrt(v)) Q', where R = P' M Q and v is a running mean of R squared.
"""

import numpy as np

_MOMENTUM = 0.9
_MEMORY = 0.95  # of v, and of the covariances, which take every second gradient
_REFRESH = 20  # steps between eigendecompositions, after the first few
_LONGEST = 512  # a longer axis is not rotated, for that would cost more than the gradient


class Soap:
    """The optimiser of one array. Without axes to rotate, it is Adam with Nesterov momentum."""

    def __init__(self, shape: tuple[int, ...], axes: tuple[int, ...]) -> None:
        self.steps = 0
        self.momentum, self.power = np.zeros((2, *shape), np.float32)
        self.covariances = {
            axis: np.zeros((shape[axis],) * 2, np.float32)
            for axis in axes
            if shape[axis] <= _LONGEST
        }
        self.bases: dict[int, np.ndarray] = {}

    def direction(self, gradient: np.ndarray) -> np.ndarray:
        """What to subtract from the array, at a learning rate of 1."""
        self.steps += 1
        self._update_bases(gradient)
        fresh = (1 - _MOMENTUM) * gradient
        self.momentum *= _MOMENTUM
        self.momentum += fresh
        step = _MOMENTUM * self.momentum + fresh
        for axis, basis in self.bases.items():
            step = step @ basis if axis else basis.T @ step
        self.power *= _MEMORY
        self.power += (1 - _MEMORY) * step**2 + 1e-20
        step *= (1 - _MEMORY**self.steps) ** 0.5 / np.sqrt(self.power)
        for axis, basis in self.bases.items():
            step = step @ basis.T if axis else basis @ step
        return step

    def _update_bases(self, gradient: np.ndarray) -> None:
        for axis, covariance in self.covariances.items():
            if self.steps < 10 or self.steps % 2 == 0:
                covariance *= _MEMORY
                covariance += gradient.T @ gradient if axis else gradient @ gradient.T
            if self.steps in (1, 3, 8) or self.steps % _REFRESH == 0:
                self.bases[axis] = np.linalg.eigh(covariance)[1]
