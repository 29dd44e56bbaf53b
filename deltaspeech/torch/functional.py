"""`log_prob` and `generate`: argument validation, and the dtype and device of the result."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from deltaspeech.errors import InputError
from deltaspeech.gaussian.windows import Windows
from deltaspeech.torch import composite, kernels
from deltaspeech.torch.autograd import Operator, apply_operator

_HALF_DTYPES = torch.float16, torch.bfloat16
_IMPLEMENTATIONS: dict[str, tuple[Callable[..., Any], ...]] = {
    "log_prob": (kernels.log_prob, kernels.log_prob_backward, composite.log_prob),
    "generate": (kernels.generate, kernels.generate_backward, composite.generate),
}


def log_prob(
    statics: Tensor, means: Tensor, variances: Any, windows: Any = None, lengths: Any = None
) -> Tensor:
    """Return log p(c | s) = log N(Wc; m, P^-1) - log Z(s) for each sequence.

    Parameters
    ----------
    statics
        (B, T, D).
    means, variances, windows, lengths
        As for `generate`.

    Returns
    -------
    Tensor
        (B,), with the dtype and device described under `generate`.
    """
    return _evaluate("log_prob", means, variances, windows, lengths, statics)


def generate(means: Tensor, variances: Any, windows: Any = None, lengths: Any = None) -> Tensor:
    """Return the mean trajectory R^-1 W'Pm, with R = W'PW, of each sequence.

    Parameters
    ----------
    means
        (B, T, windows * D).
    variances
        A tensor, array or number that broadcasts to `means`. Infinity disables an expert.
    windows
        Anything that `Windows.of` takes: by default Kaldi's.
    lengths
        (B,) frame counts, by default T. Later frames are not read, and their gradient is 0.

    Returns
    -------
    Tensor
        (B, T, D), with zeros beyond `lengths`, and NaN for a sequence with non-finite input. It has
        the device and dtype of `means`, but half precision is promoted to float32 under autocast
        or if another input tensor is wider.
    """
    return _evaluate("generate", means, variances, windows, lengths)


def _evaluate(
    name: str, means: Tensor, variances: Any, windows: Any, lengths: Any, *statics: Tensor
) -> Tensor:
    serialize = _serialize_windows if isinstance(windows, str | Windows | None) else _serialize_taps
    windows_json, window_count = serialize(windows)
    _check_shapes(window_count, means, *statics)
    tensors = [value for value in (means, variances, *statics) if isinstance(value, Tensor)]
    is_half = [tensor.dtype in _HALF_DTYPES for tensor in tensors if tensor.ndim]
    is_autocast = means.device.type != "meta" and torch.is_autocast_enabled(means.device.type)
    result = _apply_by_name(
        name,
        windows_json,
        is_autocast or any(is_half),
        _convert_lengths(lengths, means),
        _promote_dtype(means),
        _broadcast_variances(variances, means),
        *[_promote_dtype(tensor) for tensor in statics],
    )
    dtype = means.dtype
    if is_autocast or not all(is_half):
        dtype = torch.promote_types(dtype, torch.float32)
    # The backward pass reads `result`, so the caller gets a copy that it may modify in place.
    return result.to(means.device, dtype, copy=True)


@torch.compiler.allow_in_graph  # Dynamo cannot trace an autograd.Function that defines jvp.
def _apply_by_name(
    name: str, windows_json: str, is_mixed_precision: bool, *tensors: Tensor
) -> Tensor:
    kernel, backward_kernel, function = _IMPLEMENTATIONS[name]
    operator = Operator(
        partial(function, kernels.parse_windows(windows_json)),
        partial(kernel, windows_json, is_mixed_precision),
        partial(backward_kernel, windows_json),
    )
    return apply_operator(operator, *tensors)


@torch.compiler.disable  # Tracing would turn the taps into tensors and symbolic floats.
def _serialize_taps(windows: Any) -> tuple[str, int]:
    return _serialize_windows(Windows.of(windows))


@torch.compiler.assume_constant_result
def _serialize_windows(windows: str | Windows | None) -> tuple[str, int]:
    """Return `windows` in the form that the kernels take, and the number of filters."""
    windows = Windows.of(windows)
    return kernels.format_windows(windows), len(windows)


def _check_shapes(window_count: int, means: Any, *statics: Any) -> None:
    is_batch = isinstance(means, Tensor) and means.ndim == 3 and means.is_floating_point()
    if not is_batch or means.shape[2] % window_count:
        raise InputError(
            f"means: expected a tensor of floats, (batch, frames, {window_count} * coefficients), "
            f"got {_describe_value(means)}"
        )
    shape = (*means.shape[:2], means.shape[2] // window_count)
    for tensor in statics:
        if not isinstance(tensor, Tensor) or tensor.shape != shape:
            raise InputError(
                f"statics: expected a tensor of shape {shape}, got {_describe_value(tensor)}"
            )


def _broadcast_variances(variances: Any, means: Tensor) -> Tensor:
    try:
        if isinstance(variances, Tensor):
            return _promote_dtype(variances).expand(means.shape)
        return torch.as_tensor(variances, dtype=torch.float64, device="cpu").expand(means.shape)
    except RuntimeError, TypeError, ValueError:
        raise InputError(
            f"variances: expected a shape that broadcasts to {tuple(means.shape)}, "
            f"got {_describe_value(variances)}"
        ) from None


def _convert_lengths(lengths: Any, means: Tensor) -> Tensor:
    """Return a (B,) integer tensor. The kernels check its values, which tracing cannot read."""
    batch_size, frame_count = means.shape[:2]
    if lengths is None:
        return torch.full((batch_size,), frame_count, device="cpu")
    try:
        tensor = lengths if isinstance(lengths, Tensor) else torch.tensor(lengths, device="cpu")
        is_integer = not (tensor.is_floating_point() or tensor.dtype == torch.bool)
        if tensor.shape == (batch_size,) and (is_integer or not batch_size):
            return tensor.long()
    except RuntimeError, TypeError, ValueError:
        pass
    raise InputError(f"lengths: expected {batch_size} integers, got {_describe_value(lengths)}")


def _promote_dtype(tensor: Tensor) -> Tensor:
    return tensor if tensor.dtype == torch.float64 else tensor.float()


def _describe_value(value: Any) -> str:
    shape = getattr(value, "shape", None)
    return type(value).__name__ + ("" if shape is None else f" of shape {tuple(shape)}")
