"""LayerNorm and RMSNorm. Their gradients are elementwise steps around our sums."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from repro import ops
from repro._tensors import FLOATS, accumulator_type
from repro.torch import _operators
from repro.torch._arguments import refuse
from repro.torch._kernels._reductions import mean
from repro.torch._report import NotOurs


def _check_norm(name: str, x: Tensor, shape: Sequence[int]) -> None:
    if x.dtype not in FLOATS:
        raise NotOurs
    if not shape or x.shape[-len(shape) :] != tuple(shape):
        refuse(name, f"expected the input's shape to end with the normalized_shape {list(shape)}", x)


def layer_norm(
    x: Tensor,
    shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    epsilon: float = 1e-5,
    cudnn_enable: bool = True,
) -> Tensor:
    _check_norm("layer_norm", x, shape)
    return ops.layer_norm(x.contiguous(), weight, bias, epsilon=epsilon, dims=len(shape))


def native_layer_norm(
    x: Tensor, shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, epsilon: float
) -> tuple[Tensor, Tensor, Tensor]:
    _check_norm("layer_norm", x, shape)
    # PyTorch's own kernels may be given these, and expect these types.
    parameter = next(given for given in (weight, bias, x) if given is not None)
    dtype = accumulator_type(x.dtype) if x.is_cuda else parameter.dtype
    means = x.new_empty((*x.shape[: -len(shape)], *[1] * len(shape)), dtype=dtype)
    rstd = torch.empty_like(means)
    if not x.numel():
        return x.clone(), means.zero_(), rstd.zero_()
    x, dims = x.contiguous(), len(shape)
    out = ops.layer_norm(x, weight, bias, epsilon=epsilon, dims=dims, mean_out=means, rstd_out=rstd)
    return out, means, rstd


def _summed_over_rows(terms: Tensor, shape: Sequence[int], like: Tensor) -> Tensor:
    return terms.unsqueeze(0).flatten(0, -len(shape) - 1).sum(0, dtype=terms.dtype).to(like.dtype)


def layer_norm_backward(
    grad: Tensor,
    x: Tensor,
    shape: Sequence[int],
    means: Tensor,
    rstd: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    wanted: Sequence[bool],
) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
    dims = range(-len(shape), 0)
    dtype = accumulator_type(x.dtype)
    grad, normal = grad.to(dtype), (x.to(dtype) - means) * rstd
    grad_x = None
    if wanted[0]:
        scaled = grad if weight is None else grad * weight
        centred = scaled - mean(scaled, dims, True) - normal * mean(scaled * normal, dims, True)
        grad_x = (centred * rstd).to(x.dtype).contiguous()
    return (
        grad_x,
        _summed_over_rows(grad * normal, shape, weight) if wanted[1] and weight is not None else None,
        _summed_over_rows(grad, shape, bias) if wanted[2] and bias is not None else None,
    )


def _rms_epsilon(x: Tensor, epsilon: float | None) -> float:
    return torch.finfo(accumulator_type(x.dtype)).eps if epsilon is None else epsilon


def rms_norm(
    x: Tensor, shape: Sequence[int], weight: Tensor | None = None, epsilon: float | None = None
) -> Tensor:
    _check_norm("rms_norm", x, shape)
    return ops.rms_norm(x.contiguous(), weight, epsilon=_rms_epsilon(x, epsilon), dims=len(shape))


def _keep_rms_norm_inputs(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, ctx.shape, weight, ctx.epsilon = inputs
    ctx.save_for_backward(x, weight)


def _rms_norm_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    x, weight = ctx.saved_tensors
    dims = list(range(-len(ctx.shape), 0))
    grad, wide = (given.to(accumulator_type(x.dtype)) for given in (grad, x))
    rstd = ((wide * wide).mean(dims, True) + ctx.epsilon).sqrt().reciprocal()
    normal = wide * rstd
    scaled = grad if weight is None else grad * weight
    grad_x = (scaled - normal * (scaled * normal).mean(dims, True)) * rstd
    grad_weight = _summed_over_rows(grad * normal, ctx.shape, weight) if ctx.needs_input_grad[2] else None
    return grad_x.to(x.dtype), None, grad_weight, None


_rms_norm_operator = _operators.define(
    "rms_norm(Tensor x, SymInt[] shape, Tensor? weight, float epsilon) -> Tensor",
    rms_norm,
    fake=lambda x, *_: x.new_empty(x.shape),
    gradient=(_keep_rms_norm_inputs, _rms_norm_backward),
)


def rms_norm_in_steps(
    x: Tensor, shape: Sequence[int], weight: Tensor | None = None, epsilon: float | None = None
) -> Tensor:
    _check_norm("rms_norm", x, shape)
    _operators.check_usable()
    out: Tensor = _rms_norm_operator(x, shape, weight, _rms_epsilon(x, epsilon))
    return out
