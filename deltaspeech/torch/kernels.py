"""The banded kernels as `torch.library` operators, which `torch.compile` treats as opaque.

Inputs are float32 or float64, on any device. Values are returned in float64 on the CPU, and each
gradient with the dtype and device of its input.
"""

import json
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import compress, count, repeat
from typing import Any

import numpy as np
import torch
from torch import Tensor

from deltaspeech.errors import InputError
from deltaspeech.gaussian.generation import FrameExperts
from deltaspeech.gaussian.trajectory import Experts, Table
from deltaspeech.gaussian.windows import Windows
from deltaspeech.runtime.ragged import Ragged


@lru_cache(maxsize=16)
def format_windows(windows: Windows) -> str:
    """Return `windows` as JSON, since an operator's schema admits no Python objects."""
    return json.dumps([windows.filters, windows.edges])


@lru_cache(maxsize=16)
def parse_windows(windows_json: str) -> Windows:
    """Invert `format_windows`."""
    return Windows(*json.loads(windows_json))


@torch.library.custom_op("deltaspeech::log_prob", mutates_args=())
def log_prob(
    windows_json: str,
    is_mixed_precision: bool,
    lengths: Tensor,
    means: Tensor,
    variances: Tensor,
    statics: Tensor,
) -> Tensor:
    def compute_score(experts: FrameExperts, sequence: np.ndarray) -> float:
        return experts.score_of(sequence).normalized

    tensors = means, variances, statics
    scores = _map_forward(compute_score, windows_json, is_mixed_precision, lengths, *tensors)
    return torch.from_numpy(np.fromiter(scores, np.float64))


@torch.library.custom_op("deltaspeech::generate", mutates_args=())
def generate(
    windows_json: str, is_mixed_precision: bool, lengths: Tensor, means: Tensor, variances: Tensor
) -> Tensor:
    def compute_mean(experts: FrameExperts) -> np.ndarray:
        return experts.trajectory()[0]

    output = np.zeros(_get_trajectory_shape(windows_json, means))
    trajectories = _map_forward(
        compute_mean, windows_json, is_mixed_precision, lengths, means, variances
    )
    for trajectory, padded, length in zip(trajectories, output, lengths.tolist()):
        padded[:length] = trajectory
    return torch.from_numpy(output)


@torch.library.custom_op("deltaspeech::log_prob_backward", mutates_args=())
def log_prob_backward(
    windows_json: str,
    input_mask: list[bool],
    lengths: Tensor,
    means: Tensor,
    variances: Tensor,
    statics: Tensor,
    cotangent: Tensor,
    output: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    tensors = means, variances, statics, cotangent, output
    return _map_backward(_differentiate_score, windows_json, input_mask, lengths, *tensors)


@torch.library.custom_op("deltaspeech::generate_backward", mutates_args=())
def generate_backward(
    windows_json: str,
    input_mask: list[bool],
    lengths: Tensor,
    means: Tensor,
    variances: Tensor,
    cotangent: Tensor,
    output: Tensor,
) -> tuple[Tensor, Tensor]:
    tensors = means, variances, cotangent, output
    return _map_backward(_differentiate_mean, windows_json, input_mask, lengths, *tensors)


@log_prob.register_fake
def _allocate_scores(_: str, __: bool, lengths: Tensor, means: Tensor, *inputs: Tensor) -> Tensor:
    return _allocate_output(lengths.shape, means)


@generate.register_fake
def _allocate_trajectories(
    windows_json: str, _: bool, lengths: Tensor, means: Tensor, variances: Tensor
) -> Tensor:
    return _allocate_output(_get_trajectory_shape(windows_json, means), means)


@log_prob_backward.register_fake
@generate_backward.register_fake
def _allocate_gradients(
    _: str, __: list[bool], lengths: Tensor, *tensors: Tensor
) -> tuple[Tensor, ...]:
    return tuple(tensor.new_empty(tensor.shape) for tensor in tensors[:-2])


def _allocate_output(shape: tuple[int, ...], means: Tensor) -> Tensor:
    return torch.empty(shape, dtype=torch.float64, device="meta" if means.is_meta else "cpu")


def _get_trajectory_shape(windows_json: str, means: Tensor) -> tuple[int, ...]:
    return *means.shape[:2], means.shape[2] // len(parse_windows(windows_json))


def _map_forward(
    function: Callable[..., Any],
    windows_json: str,
    is_mixed_precision: bool,
    lengths: Tensor,
    *inputs: Tensor,
) -> Iterator[Any]:
    """Yield ``function(experts, *statics)`` for each sequence, or NaN after an overflow."""
    windows = parse_windows(windows_json)
    arrays = [tensor.numpy(force=True) for tensor in inputs]
    frame_count = arrays[0].shape[1]
    for index, length in enumerate(lengths.tolist()):
        if not 1 <= length <= frame_count:
            raise InputError(f"lengths[{index}]: expected 1 to {frame_count}, got {length}")
        means, variances, *statics = (array[index, :length] for array in arrays)
        experts = FrameExperts(means, variances, windows)
        try:
            yield function(experts, *statics)
        except InputError as error:
            is_enabled = variances != np.inf
            values = means[is_enabled], variances[is_enabled], *statics
            is_finite = all(np.isfinite(array).all() for array in values)
            # In half precision, variances also overflow to infinity and underflow to 0.
            if (variances < 0).any() or (is_finite and not is_mixed_precision):
                raise InputError(f"sequence {index}: {error}") from None
            yield np.nan


@np.errstate(all="ignore")  # GradScaler relies on overflow to infinity.
def _map_backward(
    function: Callable[..., Iterator[np.ndarray]],
    windows_json: str,
    input_mask: list[bool],
    lengths: Tensor,
    *tensors: Tensor,
) -> Any:
    """Return the gradients that `input_mask` selects, with NaN where the output is NaN.

    `tensors` are the inputs, the cotangent and the output. `function` yields the gradients of one
    sequence in the order of the inputs, possibly in one buffer, and is not resumed after the last
    one in `input_mask`.
    """
    windows = parse_windows(windows_json)
    *inputs, cotangents, outputs = (tensor.numpy(force=True) for tensor in tensors)
    gradients = [np.zeros(array.shape, array.dtype) for array in inputs]
    gradient_count = max(compress(count(1), input_mask), default=0)
    for index, length in enumerate(lengths.tolist()):
        results: Iterator[Any] = repeat(np.nan)
        if not np.isnan(outputs[index].flat[0]):
            means, variances, *statics = (array[index, :length] for array in inputs)
            trajectory = statics[0] if statics else outputs[index, :length]
            trajectory = np.ascontiguousarray(trajectory, np.float64)
            experts = FrameExperts(means, variances, windows)
            results = function(experts, trajectory, cotangents[index])
        for gradient, result in zip(gradients[:gradient_count], results):
            gradient[index, :length] = result
    return tuple(
        torch.from_numpy(gradient).to(tensor.device) for gradient, tensor in zip(gradients, tensors)
    )


def _differentiate_score(
    experts: FrameExperts, statics: np.ndarray, weight: float
) -> Iterator[np.ndarray]:
    """Yield the gradients of `weight` * log p(c | s) for the means, variances and statics."""
    _, precision_gradient, mean_gradient = experts.gradient(
        _as_batch(statics), _as_batch(experts.path), np.zeros(1, np.int64), np.array([weight])
    )
    precisions = np.reciprocal(experts.variances, dtype=np.float64)
    mean_gradient *= precisions  # The kernel differentiates with respect to Pm.
    yield mean_gradient
    # dL/dv = -P (P dL/dP + m dL/dm). Reusing arrays avoids page faults, which would dominate.
    precision_gradient *= precisions
    mean_gradient *= _mask_means(experts)
    precision_gradient += mean_gradient
    precision_gradient *= precisions
    yield np.negative(precision_gradient, out=precision_gradient)
    yield -weight * experts.windows.apply_transposed(_scale_residuals(experts, precisions, statics))


def _differentiate_mean(
    experts: FrameExperts, trajectory: np.ndarray, cotangent: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield dL/dm = P W R^-1 dL/dc, and the variances' gradient P (Wc - m) dL/dm."""
    precisions = np.reciprocal(experts.variances, dtype=np.float64)
    solution = _solve_system(experts.windows, precisions, cotangent[: len(trajectory)])
    gradient = experts.windows.apply_each(_as_batch(solution)).values
    gradient *= precisions
    yield gradient
    gradient *= _scale_residuals(experts, precisions, trajectory)
    yield gradient


def _scale_residuals(
    experts: FrameExperts, precisions: np.ndarray, statics: np.ndarray
) -> np.ndarray:
    """Return P (Wc - m)."""
    residuals = experts.windows.apply_each(_as_batch(statics)).values
    residuals -= _mask_means(experts)
    residuals *= precisions
    return residuals


def _mask_means(experts: FrameExperts) -> np.ndarray:
    """Return the means with 0 for disabled experts, whose means may be NaN."""
    return np.where(experts.variances < np.inf, experts.means, 0.0)


def _as_batch(sequence: np.ndarray) -> Ragged:
    return Ragged(sequence, np.array([0, len(sequence)]))


def _solve_system(windows: Windows, precisions: np.ndarray, rhs: np.ndarray) -> np.ndarray:
    """Return R^-1 `rhs`: the mean trajectory if Pm is `rhs` for the statics and 0 elsewhere."""
    static_count = rhs.shape[1]
    if windows.filters[0] != (1.0,):
        windows = Windows([[1.0], *windows.filters], windows.edges)
        precisions = np.pad(precisions, [(0, 0), (static_count, 0)])
    scaled_means = np.zeros(precisions.shape)
    scaled_means[:, :static_count] = rhs
    experts = _UncopiedExperts(windows, precisions, scaled_means)
    return experts.moments(np.arange(len(rhs)), lags=1)[0]


class _UncopiedExperts(Experts):
    """`Experts` for one call on contiguous float64 arrays, which need no cached copy."""

    def table(self, dtype: Any) -> Table:
        return Table(self.precisions, self.scaled_means, is_natural=True)
