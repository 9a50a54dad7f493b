"""Elementwise functions that PyTorch's CPU and GPU kernels approximate, or fuse, in different ways."""

import functools
from typing import Any

import torch
from torch import Tensor

from repro import ops
from repro._library import Error
from repro._tensors import FLOATS, HALVES, accumulator_type
from repro.torch._operators import Function
from repro.torch._report import NotOurs

_NARROW = HALVES | {torch.float32}  # the types in which our functions are correctly rounded


def _floating(x: Tensor, dtypes: frozenset[torch.dtype]) -> Tensor:
    if not (x.is_floating_point() or x.is_complex()):
        x = x.to(torch.get_default_dtype())
    if x.dtype not in dtypes:
        raise NotOurs
    return x


def unary(function: ops.Unary) -> Function:
    dtypes = FLOATS if function == "sqrt" else _NARROW

    def kernel(x: Tensor) -> Tensor:
        return ops.unary(x if x.dtype in dtypes else _floating(x, dtypes), function)

    kernel.__name__ = function
    return kernel


def rsqrt(x: Tensor) -> Tensor:
    """In f32 and f64 it rounds twice, as our norms do, so a norm that is written in steps has their bits."""
    return ops.unary(x, "rsqrt") if x.dtype in HALVES else _floating(x, FLOATS).sqrt().reciprocal_()


def power(base: Any, exponent: Any) -> Tensor:
    """Either may be a number."""
    if type(exponent) in (int, float) and isinstance(base, Tensor) and base.dtype in FLOATS:
        if exponent == 2:
            return base * base
        if abs(exponent) == 0.5:  # as in PyTorch, and unlike `pow` at -0 and minus infinity
            return base.sqrt() if exponent > 0 else rsqrt(base)
    dtype = torch.result_type(base, exponent)
    on_gpu = any(isinstance(x, Tensor) and x.is_cuda for x in (base, exponent))
    if dtype not in _NARROW:
        if on_gpu and not isinstance(base, Tensor):
            # PyTorch's kernel would come back to us with the number in a form that cannot reach Python.
            return torch.pow(exponent.new_full((), base, dtype=dtype), exponent)
        raise NotOurs

    def operand(x: Any) -> Tensor | float:
        if not isinstance(x, Tensor):
            return float(x)
        return float(x.to(dtype)) if on_gpu and x.is_cpu and not x.ndim else x.to(dtype)

    return ops.binary(operand(base), operand(exponent), "pow")


def _activate(function: ops.Activation, x: Tensor) -> Tensor:
    if x.dtype not in FLOATS:
        raise NotOurs
    return ops.activate(x, function)


def sigmoid(x: Tensor) -> Tensor:
    return ops.activate(_floating(x, FLOATS), "sigmoid")


def silu(x: Tensor) -> Tensor:
    return _activate("silu", x)


def glu(x: Tensor, dim: int = -1) -> Tensor:
    if x.ndim == 0 or x.shape[dim] % 2 or not x.numel():
        raise NotOurs
    values, gates = x.chunk(2, dim)
    return values * _activate("sigmoid", gates)


def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    if approximate not in ("none", "tanh"):
        raise Error(f"gelu: approximate must be 'none' or 'tanh', but is {approximate!r}")
    return _activate("gelu" if approximate == "none" else "gelu_tanh", x)


def _widened(factor: Any, *tensors: Tensor) -> tuple[torch.dtype, list[Tensor]]:
    """The result's type, and the tensors in the type of the steps."""
    if type(factor) is complex or any(x.dtype not in FLOATS for x in tensors):
        raise NotOurs
    deciding = [x for x in tensors if x.ndim] or tensors
    dtype = functools.reduce(torch.promote_types, (x.dtype for x in deciding))
    return dtype, [x.to(accumulator_type(dtype)) for x in tensors]


def addcmul(x: Tensor, a: Tensor, b: Tensor, *, value: float = 1) -> Tensor:
    dtype, (x, a, b) = _widened(value, x, a, b)
    return (x + (a if value == 1 else a * value) * b).to(dtype)


def addcdiv(x: Tensor, a: Tensor, b: Tensor, *, value: float = 1) -> Tensor:
    dtype, (x, a, b) = _widened(value, x, a, b)
    return (x + (a if value == 1 else a * value) / b).to(dtype)


def lerp(start: Tensor, end: Tensor, weight: Tensor | float) -> Tensor:
    """Measured from the nearer end, so that weights of 0 and 1 give the ends themselves."""
    if end.dtype is not start.dtype:
        raise NotOurs
    dtype, (start, end) = _widened(weight, start, end)
    span = end - start
    if not isinstance(weight, Tensor):
        return (start + span * weight if abs(weight) < 0.5 else end - span * (1 - weight)).to(dtype)
    weight = weight.to(span.dtype)
    return torch.where(weight.abs() < 0.5, start + span * weight, end - span * (1 - weight)).to(dtype)
