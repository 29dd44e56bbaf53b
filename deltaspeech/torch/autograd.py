"""Autograd and `torch.func` rules for an operator that has a kernel and a composite form.

The kernels give the value and the first reverse-mode derivative. PyTorch derives all other
derivatives from the composite form. Each derivative is again an `Operator`, so rules nest to any
order.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

type Tensors = tuple[Tensor, ...]


@dataclass(frozen=True)
class Operator:
    """A function of ``(lengths, *inputs)``. Axis 0 of each input and output is the batch.

    Attributes
    ----------
    composite
        The function in differentiable PyTorch operations. It returns a tuple.
    kernel
        A faster implementation that need not be differentiable.
    backward_kernel
        The VJP of a function with one output, from
        ``(input_mask, lengths, *inputs, cotangent, output)``. It may return zeros for an input
        whose entry in `input_mask` is False.
    """

    composite: Callable[..., Tensors]
    kernel: Callable[..., Any] | None = None
    backward_kernel: Callable[..., Any] | None = None


def apply_operator(operator: Operator, lengths: Tensor, *inputs: Tensor) -> Tensor:
    """Return the only output of `operator`, recorded for differentiation."""
    return _OperatorFunction.apply(operator, lengths, *inputs)[0]


class _OperatorFunction(torch.autograd.Function):
    @staticmethod
    def forward(*arguments: Any) -> Tensors:
        operator, *tensors = arguments
        outputs = (operator.kernel or operator.composite)(*tensors)
        return (outputs,) if isinstance(outputs, Tensor) else tuple(outputs)

    @staticmethod
    def setup_context(context: Any, arguments: tuple[Any, ...], outputs: Tensors) -> None:
        operator, *tensors = arguments
        context.operator = operator
        context.save_for_backward(*tensors, *(outputs if operator.backward_kernel else ()))
        context.save_for_forward(*tensors)

    @staticmethod
    def backward(context: Any, *cotangents: Tensor) -> Any:
        operator = context.operator
        lengths, *inputs = context.saved_tensors
        kernel, outputs = None, []
        if operator.backward_kernel:
            kernel = partial(operator.backward_kernel, list(context.needs_input_grad[2:]))
            outputs.append(inputs.pop().detach())
        vjp = Operator(partial(_compute_vjp, operator.composite, len(inputs)), kernel)
        return None, None, *_OperatorFunction.apply(vjp, lengths, *inputs, *cotangents, *outputs)

    @staticmethod
    def jvp(context: Any, *tangents: Tensor) -> Any:
        # PyTorch disables forward mode in this method, except within Function.apply. Any other
        # tensor operation here would make jvp(jvp(f)) zero.
        jvp = Operator(partial(_compute_jvp, context.operator.composite))
        return _OperatorFunction.apply(jvp, *context.saved_tensors, *tangents[2:])

    @staticmethod
    def vmap(info: Any, in_dims: Any, operator: Operator, *tensors: Tensor) -> Any:
        """Merge the mapped axis into the batch axis."""
        stacked = [
            tensor.expand(info.batch_size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)
            for tensor, dim in zip(tensors, in_dims[1:])
        ]
        outputs = _OperatorFunction.apply(operator, *[tensor.flatten(0, 1) for tensor in stacked])
        return tuple(output.unflatten(0, stacked[0].shape) for output in outputs), 0


def _compute_vjp(
    function: Callable[..., Tensors], input_count: int, lengths: Tensor, *tensors: Tensor
) -> Tensors:
    """`tensors` are the inputs, the cotangents, and optionally an output, which is ignored."""
    outputs, pullback, *_ = torch.func.vjp(partial(function, lengths), *tensors[:input_count])
    return pullback(tensors[input_count : input_count + len(outputs)])


def _compute_jvp(function: Callable[..., Tensors], lengths: Tensor, *tensors: Tensor) -> Tensors:
    """`tensors` are the inputs, then their tangents.

    The JVP is computed as the transpose of the VJP, because `torch.func.jvp` cannot be called
    within `torch.autograd.forward_ad.dual_level`.
    """
    input_count = len(tensors) // 2
    outputs, pullback, *_ = torch.func.vjp(partial(function, lengths), *tensors[:input_count])
    _, pushforward, *_ = torch.func.vjp(pullback, tuple(map(torch.zeros_like, outputs)))
    return pushforward(tensors[input_count:])[0]
