"""An autoregression written in difference observations (Williams, 2004).

For x[t] = b + sum_i A_i x[t-i] + noise, and p + 1 independent combinations
Y^i[t] = sum_j K[i, j] x[t-j], the noise is sum_i B_i Y^i[t] - b. With Gaussian noise of covariance
S and b = 0 the exponent is a sum of Y[t]' M Y[t], with blocks M_ij = B_i' S^-1 B_j.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from deltaspeech.errors import InputError
from deltaspeech.gaussian.checks import as_covariance, as_numbers
from deltaspeech.gaussian.windows import Windows
from deltaspeech.runtime.arrays import as_frames


def combinations(windows: Windows | ArrayLike) -> np.ndarray:
    """K, (p + 1, p + 1): row i holds the weights of x[t], x[t-1], ..., x[t-p] in Y^i[t].

    Windows that look ahead, such as the HTS ones, are delayed until they do not.
    """
    if isinstance(windows, Windows):
        windows = windows.taps[-1, windows.reach[0], :, ::-1]
    matrix = as_frames(windows, "combinations").astype(np.float64)
    count, span = matrix.shape
    if count != span or np.linalg.matrix_rank(matrix) < span:
        raise InputError(
            f"{span} frames need {span} independent combinations, as in "
            f"Windows.backward({span - 1}); got {count} of rank {np.linalg.matrix_rank(matrix)}"
        )
    return matrix


def lagged(frames: np.ndarray, order: int) -> np.ndarray:
    """(T, D) frames to a (T - p, p + 1, D) view of x[t], x[t-1], ..., x[t-p], for t from p on."""
    if len(frames) <= order:
        return np.empty((0, order + 1, frames.shape[1]))
    return np.lib.stride_tricks.sliding_window_view(frames, order + 1, axis=0).mT[:, ::-1]


@dataclass(frozen=True, eq=False)
class DifferenceForm:
    """An autoregression as a function of Y[t] alone."""

    combinations: np.ndarray  # K, (p + 1, p + 1)
    blocks: np.ndarray  # B_i, (p + 1, D, D)
    covariance: np.ndarray  # S, (D, D)
    offset: np.ndarray  # b, (D,)

    @classmethod
    def of(
        cls,
        coefficients: ArrayLike,
        covariance: ArrayLike,
        windows: Windows | ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> DifferenceForm:
        """From (p, D, D) A_1..A_p and (D, D) S. The windows are backward differences by default."""
        noise = as_covariance(covariance, "covariance")
        size = len(noise)
        lags = as_numbers(coefficients, "coefficients", (None, size, size))
        matrix = combinations(Windows.backward(len(lags)) if windows is None else windows)
        if len(matrix) != len(lags) + 1:
            raise InputError(
                f"order {len(lags)} needs {len(lags) + 1} combinations, got {len(matrix)}"
            )
        polynomial = np.concatenate([np.eye(size)[None], -lags]).reshape(len(matrix), -1)
        blocks = np.linalg.solve(matrix.T, polynomial).reshape(-1, size, size)
        shift = np.zeros(size) if offset is None else as_numbers(offset, "offset", (size,))
        return cls(matrix, blocks, noise, shift)

    @property
    def weights(self) -> np.ndarray:
        """[B_0 ... B_p], (D, (p + 1) D)."""
        return np.hstack(list(self.blocks))

    @property
    def matrix(self) -> np.ndarray:
        """M, ((p + 1) D, (p + 1) D). It has rank D, and is not the inverse covariance of Y."""
        return self.weights.T @ np.linalg.solve(self.covariance, self.weights)

    def observe(self, frames: ArrayLike) -> np.ndarray:
        """(T, D) frames to (T - p, (p + 1) D) observations. To get T, put p frames in front."""
        values = as_frames(frames, "frames", len(self.offset))
        stacked = self.combinations @ lagged(values, len(self.blocks) - 1)
        return stacked.reshape(-1, self.weights.shape[1])

    def residuals(self, observations: ArrayLike) -> np.ndarray:
        """(T, D): sum_i B_i Y^i[t] - b, which is the noise whatever its law."""
        weights = self.weights
        return as_frames(observations, "observations", weights.shape[1]) @ weights.T - self.offset

    def log_likelihoods(self, observations: ArrayLike) -> np.ndarray:
        """(T,): log p(x[t] | x[t-1], ..., x[t-p]) under Gaussian noise, from Y[t] alone."""
        root = np.linalg.cholesky(self.covariance)
        white = np.linalg.solve(root, self.residuals(observations).T)
        constant = np.log(np.diag(root)).sum() + len(root) * np.log(2 * np.pi) / 2
        return -np.einsum("dt,dt->t", white, white) / 2 - constant
