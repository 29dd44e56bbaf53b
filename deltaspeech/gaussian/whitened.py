"""Many large full-covariance Gaussians, kept in the compact form that scores them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from deltaspeech.gaussian.trajectory import LOG_2PI
from deltaspeech.runtime.jit import kernel
from deltaspeech.runtime.lanes import filled, load, store
from deltaspeech.runtime.validation import check_array, require


@dataclass(frozen=True)
class WhitenedGaussians:
    """log N(x; m, S) = log|A| - (|A (x - m)|^2 + D log 2 pi) / 2, for A'A = S^-1.

    A is lower triangular, and is stored row by row without its zeros.
    """

    means: np.ndarray  # (Gaussians, D), float32
    triangles: np.ndarray  # (Gaussians, D (D + 1) / 2), float32

    @classmethod
    def of(cls, means: np.ndarray, covariances: np.ndarray) -> Self:
        rows, columns = np.tril_indices(means.shape[1])
        triangles = np.linalg.inv(np.linalg.cholesky(covariances))[:, rows, columns]
        return cls(means.astype(np.float32), np.ascontiguousarray(triangles, np.float32))

    @property
    def parameters(self) -> int:
        return self.means.size + self.triangles.size

    def check_stored(self, count: int, size: int) -> None:
        check_array(self, "means", (count, size), dtype=np.float32)
        check_array(self, "triangles", (count, size * (size + 1) // 2), dtype=np.float32)
        require(self._diagonals.min() > 0, self, "triangles", "positive diagonals")

    def log_densities(
        self, frames: np.ndarray, frame: np.ndarray, gaussian: np.ndarray, biases: np.ndarray,
        bias: np.ndarray,
    ) -> np.ndarray:  # fmt: skip
        """For each i, return log N(frames[frame[i]] - biases[bias[i]]) under gaussian[i].

        It is fastest when each Gaussian's entries lie together.
        """
        squares = _squares(
            self.means, self.triangles, frames, frame, gaussian, biases.astype(np.float32), bias
        )
        return self._constants[gaussian] - squares / 2

    @property
    def _diagonals(self) -> np.ndarray:
        return self.triangles[:, np.cumsum(np.arange(1, self.means.shape[1] + 1)) - 1]

    @cached_property
    def _constants(self) -> np.ndarray:
        return (np.log(self._diagonals, dtype=np.float64) - LOG_2PI / 2).sum(1)


@kernel
def _squares(
    means: np.ndarray, triangles: np.ndarray, frames: np.ndarray, frame: np.ndarray,
    gaussian: np.ndarray, biases: np.ndarray, bias: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """|A (x - b - m)|^2, for a run of one Gaussian's entries at a time, with one in each lane."""
    size, out, low = means.shape[1], np.empty(len(frame)), 0
    residuals = np.zeros((size, 16), np.float32)
    while low < len(frame):
        g, count = gaussian[low], 0
        while count < 16 and low + count < len(frame) and gaussian[low + count] == g:
            x, b, mean = frames[frame[low + count]], biases[bias[low + count]], means[g]
            for d in range(size):
                residuals[d, count] = x[d] - b[d] - mean[d]
            count += 1
        triangle, entry, total = triangles[g], np.uint64(0), filled(residuals, 0.0)
        for row in range(size):
            whitened = filled(residuals, 0.0)
            for d in range(row + 1):
                whitened += load(residuals, (d,)) * triangle[entry]
                entry += np.uint64(1)
            total += whitened * whitened
        store(residuals, (0,), total)
        for lane in range(count):
            out[low + lane] = residuals[0, lane]
        residuals[0] = 0
        low += count
    return out
