"""The sample covariance S of a table, as far as its products and leading eigenvectors."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.linalg import eigsh

from deltaspeech.errors import InputError


@dataclass(frozen=True, eq=False)
class Scatter:
    """S itself, (p, p), for a table with more rows than columns."""

    values: np.ndarray
    mean: np.ndarray
    variances: np.ndarray

    def __post_init__(self) -> None:
        if not np.isfinite(self.variances).all():
            raise InputError(
                f"column {self.variances.argmax()}: the values are too large to square"
            )
        if self.variances.max() < 1e-280:
            raise InputError("X: every row is the same")

    @classmethod
    def of(cls, rows: np.ndarray) -> Self:
        """Blocks of rows are multiplied in their own precision, and summed in float64."""
        # About a typical row nothing cancels, and a constant column is exactly zero.
        typical = np.sort(rows[:: 1 + len(rows) // 32], axis=0)
        origin = typical[len(typical) // 2]
        if (abs(origin) <= typical[-1] - typical[0]).all():
            origin[:] = 0  # Near enough: the rows need no copy.
        work = np.empty_like(rows[: max(1024, 4 * len(origin))])
        ones = np.ones(len(work), rows.dtype)
        sums, products = np.zeros(len(origin)), np.zeros((len(origin),) * 2)
        for start in range(0, len(rows), len(work)):
            block = rows[start : start + len(work)]
            if origin.any():
                block = np.subtract(block, origin, out=work[: len(block)])
            sums += ones[: len(block)] @ block
            products += block.T @ block
        shift = sums / len(rows)
        products -= np.outer(sums, shift)
        products /= len(rows)
        return cls(products, origin + shift, np.diag(products))

    def times(self, vectors: np.ndarray) -> np.ndarray:
        """S V, for (p, k) V."""
        return self.values @ vectors

    def leading(self, k: int, scale: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The k largest eigenvalues and (p, k) eigenvectors, with columns divided by `scale`."""
        return _leading(self.values if scale is None else self.values / np.outer(scale, scale), k)


class Rows(Scatter):
    """S = X'X, held as the centred and scaled (N, p) table X: no p x p matrix is formed."""

    @classmethod
    def of(cls, rows: np.ndarray) -> Self:
        centred = np.subtract(rows, rows[0], dtype=np.float64)
        shift = centred.mean(axis=0)
        centred -= shift
        centred *= len(rows) ** -0.5
        return cls(centred, rows[0] + shift, np.einsum("np,np->p", centred, centred))

    def times(self, vectors: np.ndarray) -> np.ndarray:
        return ((self.values @ vectors).T @ self.values).T

    def leading(self, k: int, scale: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        table = self.values if scale is None else self.values / scale
        values, vectors = _leading(table @ table.T, k)
        return values, np.linalg.qr((vectors.T @ table).T).Q


def smaller_scatter(rows: np.ndarray) -> Scatter:
    return (Scatter if len(rows) >= rows.shape[1] else Rows).of(rows)


def _leading(matrix: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    size = len(matrix)
    if size > 400 + 20 * k:
        values, vectors = eigsh(matrix, k, v0=np.random.default_rng(0).normal(size=size))
    else:
        values, vectors = eigh(matrix, subset_by_index=(size - k, size - 1), check_finite=False)
    return values[::-1].clip(0), vectors[:, ::-1]
