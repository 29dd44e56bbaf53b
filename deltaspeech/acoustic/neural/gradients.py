"""The network's forward and backward passes over training chunks, in PyTorch."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch.nn import functional

from deltaspeech.acoustic.neural.chunks import Chunks
from deltaspeech.acoustic.neural.network import EPSILON, Network
from deltaspeech.acoustic.neural.objective import context_loss


def confine_thread() -> None:
    """Keep the calling thread's torch operations to itself. No other thread is affected."""
    torch.get_num_threads()  # A thread's first call sets its OpenMP limit, and would undo ours.
    threadpool_limits(1, "openmp")


def gradient(
    network: Network, chunks: Chunks, n_states: int, slopes_at: Callable[..., np.ndarray],
    auxiliary: float,
) -> tuple[Network, np.ndarray]:  # fmt: skip
    """Return the gradient of a loss, and the (rows, states) posteriors.

    `slopes_at` gives, for those posteriors, the loss's slopes by the states' logits. The network's
    further outputs are three softmaxes over the units, whose `context_loss` counts by `auxiliary`.
    """
    leaves: list[Any] = [torch.from_numpy(each).requires_grad_() for each in network]
    frames, present = torch.from_numpy(chunks.frames), torch.from_numpy(chunks.present)
    logits = _logits(Network(*leaves), frames, present)
    own, further = logits.detach()[:, :n_states], logits.detach()[:, n_states:]
    posteriors = torch.softmax(own, 1).numpy()
    contexts = torch.softmax(further.unflatten(1, (3, -1)), 2).numpy()
    by_logits = np.hstack([slopes_at(posteriors), auxiliary * context_loss(contexts, chunks)])
    slopes = torch.autograd.grad(logits, leaves, torch.from_numpy(by_logits))
    return Network(*(each.numpy() for each in slopes)), posteriors


def _logits(network: Any, frames: torch.Tensor, present: torch.Tensor) -> torch.Tensor:
    """`Network.embeddings` and `logits` for (chunks, rows, F) frames that are a stride apart."""
    (n_chunks, n_rows, _), (_, width, taps) = frames.shape, network.kernels.shape
    h = _Affine.apply(frames.flatten(0, 1), network.input, network.input_bias)
    for kernel, up, up_bias, down, down_bias in zip(
        network.kernels, network.up, network.up_bias, network.down, network.down_bias
    ):
        normal = functional.layer_norm(h, (width,), eps=EPSILON) * present.view(-1, 1)
        # As an image with its channels last, the convolution needs no copy.
        image = normal.view(n_chunks, 1, n_rows, width).permute(0, 3, 1, 2)
        image = functional.conv2d(
            image, kernel.view(width, 1, 1, taps), padding=(0, taps // 2), groups=width
        )
        mixed = image.permute(0, 2, 3, 1).reshape(-1, width)
        h = h + _Affine.apply(_Affine.apply(mixed, up, up_bias).relu_(), down, down_bias)
    normal = functional.layer_norm(h, (width,), eps=EPSILON)
    return _Affine.apply(normal, network.output, network.output_bias)


class _Affine(torch.autograd.Function):
    """x W + b by numpy's BLAS, which on AMD processors is 1.6 times as fast as torch's."""

    @staticmethod
    def forward(context: Any, x: torch.Tensor, w: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        context.save_for_backward(x, w)
        y = x.detach().numpy() @ w.detach().numpy()
        y += b.detach().numpy()
        return torch.from_numpy(y)

    @staticmethod
    def backward(context: Any, slope: Any) -> Any:
        (x, w), g = (each.detach().numpy() for each in context.saved_tensors), slope.numpy()
        by_x = torch.from_numpy(g @ w.T) if context.needs_input_grad[0] else None
        return by_x, torch.from_numpy(x.T @ g), slope.sum(0)
