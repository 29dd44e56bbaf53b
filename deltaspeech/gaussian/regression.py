"""The M-step of any linear-Gaussian conditional, from second moments."""

import numpy as np

UNSEEN = 1e-6  # frames; with fewer, a conditional keeps its parameters


def centred(moments: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sums of (z, 1)(z, 1)' as count (..., 1, 1), mean (..., n, 1) and scatter (..., n, n)."""
    count = moments[..., -1:, -1:]
    mean = moments[..., :-1, -1:] / np.maximum(count, UNSEEN)
    return count, mean, moments[..., :-1, :-1] - count * (mean * mean.mT)


def least_squares(cross: np.ndarray, gram: np.ndarray) -> np.ndarray:
    """cross gram^-1, with a ridge at the level of rounding for regressors that repeat."""
    ridge = 1e-12 * np.einsum("...ii->...i", gram).clip(0) + 1e-200
    return np.linalg.solve(gram + ridge[..., None] * np.eye(gram.shape[-1]), cross.mT).mT


def residual(covariance: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """From the second moment of (x, u), that of x - matrix u."""
    size = matrix.shape[-2]
    whole = np.concatenate([np.broadcast_to(np.eye(size), (*matrix.shape[:-1], size)), -matrix], -1)
    out = whole @ covariance @ whole.mT
    return (out + out.mT) / 2


def regress(
    moments: np.ndarray, size: int, prior: np.ndarray | float = 0.0, prior_frames: float = 0.0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A, b and S of x ~ N(A u + b, S), from the sums of z z' for z = (x, u, 1); x has `size` rows.

    The covariance of (x, u) is first mixed with `prior_frames` frames of the covariance `prior`.
    """
    count, mean, scatter = centred(moments)
    covariance = (scatter + prior_frames * prior) / np.maximum(count + prior_frames, UNSEEN)
    matrix = least_squares(covariance[..., :size, size:], covariance[..., size:, size:])
    offset = mean[..., :size, :] - matrix @ mean[..., size:, :]
    return matrix, offset[..., 0], residual(covariance, matrix)


def pooled(moments: np.ndarray) -> np.ndarray:
    """The covariance within the groups along the first axis."""
    count, _, scatter = centred(moments)
    return scatter.sum(0) / np.maximum(count.sum(0), UNSEEN)


def floored(covariances: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """For (..., D, D) scatter, the likeliest covariances that are at least diag(floor)."""
    scale = np.sqrt(floor)[..., :, None] * np.sqrt(floor)[..., None, :]
    values, vectors = np.linalg.eigh(covariances / scale)
    lift = (vectors * np.maximum(1 - values, 0)[..., None, :]) @ vectors.mT
    return covariances + scale * (lift + lift.mT) / 2
