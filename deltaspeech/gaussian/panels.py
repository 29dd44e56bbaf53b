"""Small float64 matrices for kernels, cut into panels of as many columns as a vector has lanes.

An array of them is (matrices, panels, rows, lanes), with zeros after the last column. A pair of
arguments such as (out, o) stands for the matrix out[o]; slicing it would count references.
"""

from typing import Any

import numpy as np

from deltaspeech.runtime import lanes
from deltaspeech.runtime.jit import inline
from deltaspeech.runtime.lanes import filled, load, load_lane, store, store_lane

LANES = lanes.width(np.float64)


def n_panels(columns: int) -> int:
    return -(-columns // LANES)


def packed(matrices: np.ndarray) -> np.ndarray:
    """(n, rows, columns) matrices in panels, or (n, columns) rows as matrices of one row.

    Matrices get rows of zeros too, up to a whole number of panels, as `row_product` needs of y.
    """
    given = matrices if matrices.ndim == 3 else matrices[:, None]
    n, rows, columns = given.shape
    n_rows = n_panels(rows) * LANES if matrices.ndim == 3 else 1
    out = lanes.zeros((n, n_panels(columns), n_rows, LANES), np.float64)
    for b, low in enumerate(range(0, columns, LANES)):
        out[:, b, :rows, : columns - low] = given[:, :, low : low + LANES]
    return out


def unpacked(matrices: np.ndarray, columns: int) -> np.ndarray:
    """The (n, rows, columns) matrices, as a view if they have one panel."""
    n, panels, rows, _ = matrices.shape
    return matrices.swapaxes(1, 2).reshape(n, rows, panels * LANES)[:, :, :columns]


@inline
def entry(x: np.ndarray, n: int, i: int, j: int) -> float:
    """x[n][i, j]."""
    return load_lane(x, (n, j // LANES, i), j % LANES)


@inline
def row_product(x: np.ndarray, n: int, i: int, y: np.ndarray, m: int, b: int) -> Any:
    """Panel b of row i of x[n] y[m], where y has a row for each lane of x's panels."""
    even = odd = filled(y, 0.0)
    for panel in range(x.shape[1]):
        for j in range(0, LANES, 2):
            row = panel * LANES + j
            even += load_lane(x, (n, panel, i), j) * load(y, (m, b, row))
            odd += load_lane(x, (n, panel, i), j + 1) * load(y, (m, b, row + 1))
    return even + odd


@inline
def product(
    out: np.ndarray, o: int, x: np.ndarray, n: int, y: np.ndarray, m: int, n_rows: int
) -> None:
    """out[o] = x[n] y[m]."""
    for b in range(out.shape[1]):
        for i in range(n_rows):
            store(out, (o, b, i), row_product(x, n, i, y, m, b))


@inline
def add_product(
    out: np.ndarray, o: int, base: np.ndarray, a: int, x: np.ndarray, n: int, y: np.ndarray, m: int,
    n_rows: int,
) -> None:  # fmt: skip
    """out[o] = base[a] + x[n] y[m]. A base of one row is added to every row."""
    step = min(base.shape[2] - 1, 1)
    for b in range(out.shape[1]):
        for i in range(n_rows):
            store(out, (o, b, i), load(base, (a, b, i * step)) + row_product(x, n, i, y, m, b))


@inline
def add_outer(
    out: np.ndarray, o: int, column: np.ndarray, factor: float, x: np.ndarray, n: int, i: int
) -> None:
    """Add to out[o] the outer product of `column` with `factor` times row i of x[n]."""
    for b in range(out.shape[1]):
        row = load(x, (n, b, i)) * factor
        for j in range(len(column)):
            store(out, (o, b, j), load(out, (o, b, j)) + row * column[j])


@inline
def transpose(out: np.ndarray, o: int, x: np.ndarray, n: int) -> None:
    """out[o] = x[n]', for two different square matrices with a row for each lane."""
    for a in range(x.shape[1]):
        for b in range(x.shape[1]):
            for i in range(LANES):
                for j in range(LANES):
                    value = load_lane(x, (n, b, a * LANES + i), j)
                    store_lane(out, (o, a, b * LANES + j), i, value)
