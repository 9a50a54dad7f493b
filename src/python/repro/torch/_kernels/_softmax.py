"""Softmax and log-softmax. Their gradients are elementwise steps around our sums."""

import torch
from torch import Tensor

from repro import ops
from repro._tensors import accumulator_type
from repro.torch._arguments import converted
from repro.torch._kernels._reductions import sum_of


def softmax(x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    return ops.softmax(converted(x, dtype or x.dtype).contiguous(), dim, out_dtype=dtype)


def log_softmax(x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    return ops.log_softmax(converted(x, dtype or x.dtype).contiguous(), dim, out_dtype=dtype)


def safe_softmax(x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    x = converted(x, dtype or x.dtype).contiguous()
    return ops.softmax(x, dim, zero_masked_rows=True, out_dtype=dtype)


def inner_softmax(x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    return softmax(x, dim, torch.float32 if half_to_float else None)


def inner_log_softmax(x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    return log_softmax(x, dim, torch.float32 if half_to_float else None)


def softmax_backward(grad: Tensor, output: Tensor, dim: int, input_dtype: torch.dtype) -> Tensor:
    grad, output = (x.to(accumulator_type(output.dtype)) for x in (grad, output))
    return (output * (grad - sum_of(grad * output, [dim], True))).to(input_dtype).contiguous()


def log_softmax_backward(grad: Tensor, output: Tensor, dim: int, input_dtype: torch.dtype) -> Tensor:
    grad, output = (x.to(accumulator_type(output.dtype)) for x in (grad, output))
    return (grad - output.exp().mul_(sum_of(grad, [dim], True))).to(input_dtype).contiguous()
