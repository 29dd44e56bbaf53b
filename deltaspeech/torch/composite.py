"""The operators in differentiable PyTorch operations, for forward mode and higher derivatives.

With the frames in N blocks of S = `windows.span`, R = W'PW is block tridiagonal. Cyclic reduction
solves it in O(T) time with O(log T) calls. Blocked tensors are (N, B, D, S, S) or (N, B, D, S, 1).
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from deltaspeech.gaussian.trajectory import LOG_2PI
from deltaspeech.gaussian.windows import Windows


def log_prob(
    windows: Windows, lengths: Tensor, means: Tensor, variances: Tensor, statics: Tensor
) -> tuple[Tensor]:
    """Return (log|R| - u'Ru - T log 2 pi) / 2, with u = c - R^-1 W'Pm, summed over coefficients."""
    lengths = lengths.cpu()
    diagonal, upper, rhs = _build_system(windows, lengths, means, variances)
    trajectory, log_determinant = _solve_system(diagonal, upper, rhs)
    blocks = _split_blocks(_fill_padding(statics, lengths, 0.0), windows.span)
    residual = blocks.mT[..., None] - trajectory
    quadratic = residual * (diagonal @ residual + 2 * upper @ _shift_blocks(residual, 1))
    constant = lengths.double() * statics.shape[2] * LOG_2PI
    return ((log_determinant.sum(1) - quadratic.sum((0, 2, 3, 4)) - constant) / 2,)


def generate(windows: Windows, lengths: Tensor, means: Tensor, variances: Tensor) -> tuple[Tensor]:
    """Return R^-1 W'Pm as (B, T, D)."""
    trajectory, _ = _solve_system(*_build_system(windows, lengths.cpu(), means, variances))
    frames = trajectory[..., 0].permute(1, 0, 3, 2).flatten(1, 2)
    return (frames[:, : means.shape[1]].contiguous(),)


def _build_system(
    windows: Windows, lengths: Tensor, means: Tensor, variances: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the blocks R[n, n], R[n, n + 1] and (W'Pm)[n]. R is the identity beyond `lengths`."""
    precisions = _fill_padding(variances, lengths, torch.inf).reciprocal()
    scaled_means = precisions * means.to("cpu", torch.float64).masked_fill(precisions == 0, 0.0)

    def gather_rows(values: Tensor) -> Tensor:
        """Return (N, B, 3 * S * windows, D): the rows of the blocks n - 1, n and n + 1."""
        blocks = _split_blocks(values, windows.span).unflatten(3, (len(windows), -1)).flatten(2, 3)
        return torch.cat([_shift_blocks(blocks, -1), blocks, _shift_blocks(blocks, 1)], 2)

    precisions, scaled_means = gather_rows(precisions), gather_rows(scaled_means)
    columns = _build_columns(windows, lengths, len(precisions))
    next_columns = pad(_shift_blocks(columns, 1), (0, 0, windows.span * len(windows), 0))
    diagonal, upper = (
        torch.einsum("nbrd,nbrij->nbdij", precisions, columns[..., None] * right[..., None, :])
        for right in (columns, next_columns[:, :, : columns.shape[2]])
    )
    frames = torch.arange(len(columns) * windows.span, device="cpu").view(-1, 1, 1, windows.span)
    identity = torch.diag_embed(frames >= lengths[:, None, None])
    return diagonal + identity, upper, (scaled_means.mT @ columns)[..., None]


def _build_columns(windows: Windows, lengths: Tensor, block_count: int) -> Tensor:
    """Return (N, B, 3 * S * windows, S): W's column block n, in the row blocks n - 1 to n + 1."""
    span = windows.span
    starts = span * torch.arange(block_count, device="cpu").view(-1, 1, 1, 1)
    frames = starts + torch.arange(-span, 2 * span, device="cpu")[:, None]
    lengths = lengths[:, None, None]
    first_columns = torch.minimum(frames - windows.reach[0], lengths - span).clamp(min=0)
    tap_indices = starts + torch.arange(span, device="cpu") - first_columns
    mask = (frames >= 0) & (frames < lengths) & (tap_indices >= 0) & (tap_indices < span)
    taps = torch.from_numpy(windows.taps).mT[
        lengths.clamp(max=span) - 1,
        (frames - first_columns).clamp(0, span - 1),
        tap_indices.clamp(0, span - 1),
    ]
    return (taps * mask[..., None]).mT.flatten(2, 3)


def _solve_system(diagonal: Tensor, upper: Tensor, rhs: Tensor) -> tuple[Tensor, Tensor]:
    """Return R^-1 `rhs` and the (B, D) log|R|, by eliminating the even blocks and recursing."""
    span, odd_count = diagonal.shape[-1], len(diagonal) // 2
    factor = torch.linalg.cholesky_ex(diagonal[::2]).L
    log_determinant = 2 * factor.diagonal(dim1=-2, dim2=-1).log().sum((0, 3))
    couplings = torch.cat([_shift_blocks(upper, -1)[::2].mT, upper[::2], rhs[::2]], -1)
    whitened = torch.linalg.solve_triangular(factor, couplings, upper=False)
    left, right, even_rhs = whitened.split([span, span, 1], -1)
    solution = torch.zeros_like(rhs)
    if odd_count:
        # Each odd block's Schur complement has a term from the even block on either side.
        previous = (right.mT @ whitened[..., span:])[:odd_count]
        following = _shift_blocks(left.mT @ whitened, 1)[:odd_count]
        solution[1::2], odd_log_determinant = _solve_system(
            diagonal[1::2] - previous[..., :span] - following[..., :span],
            -following[..., span:-1],
            rhs[1::2] - previous[..., -1:] - following[..., -1:],
        )
        log_determinant = log_determinant + odd_log_determinant
        even_rhs = even_rhs - left @ _shift_blocks(solution, -1)[::2]
        even_rhs = even_rhs - right @ _shift_blocks(solution, 1)[::2]
    solution[::2] = torch.linalg.solve_triangular(factor.mT, even_rhs, upper=True)
    return solution, log_determinant


def _fill_padding(values: Tensor, lengths: Tensor, fill_value: float) -> Tensor:
    is_padding = torch.arange(values.shape[1], device="cpu") >= lengths[:, None]
    return values.to("cpu", torch.float64).masked_fill(is_padding[..., None], fill_value)


def _split_blocks(values: Tensor, span: int) -> Tensor:
    """Reshape (B, T, columns) to (N, B, S, columns), padding T with zeros."""
    return pad(values, (0, 0, 0, -values.shape[1] % span)).unflatten(1, (-1, span)).movedim(1, 0)


def _shift_blocks(blocks: Tensor, offset: int) -> Tensor:
    """Return ``blocks[n + offset]`` for each n, and zeros out of range. `offset` is 1 or -1."""
    zeros = torch.zeros_like(blocks[:1])
    return torch.cat([blocks[1:], zeros] if offset == 1 else [zeros, blocks[:-1]])
