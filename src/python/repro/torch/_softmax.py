"""Softmax and log-softmax. Their gradients are elementwise steps around our sums."""

import torch
from torch import Tensor

from repro._views import DTYPES, accumulator_type
from repro.torch import _calls
from repro.torch._arguments import converted
from repro.torch._reductions import sum_of


def _softmax(name: str, x: Tensor, dim: int, dtype: torch.dtype | None, zero_masked: bool = False) -> Tensor:
    dtype = dtype or x.dtype
    x = converted(x, dtype).contiguous()
    layout = _calls.layout_along(x.shape, dim)
    out = torch.empty_like(x, dtype=dtype)
    if x.numel():
        rows, out_rows = (x.data_ptr(), DTYPES[x.dtype], *layout), (out.data_ptr(), DTYPES[dtype], *layout)
        _calls.softmax(name, x.get_device(), rows, out_rows, zero_masked)
    return out


def softmax(x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    return _softmax("softmax", x, dim, dtype)


def log_softmax(x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    return _softmax("log_softmax", x, dim, dtype)


def safe_softmax(x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    return _softmax("softmax", x, dim, dtype, zero_masked=True)


def inner_softmax(x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    return softmax(x, dim, torch.float32 if half_to_float else None)


def inner_log_softmax(x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    return log_softmax(x, dim, torch.float32 if half_to_float else None)


def softmax_backward(grad: Tensor, output: Tensor, dim: int, input_dtype: torch.dtype) -> Tensor:
    grad, output = (x.to(accumulator_type(output.dtype)) for x in (grad, output))
    return (output * (grad - sum_of(grad * output, [dim], True))).to(input_dtype).contiguous()


def log_softmax_backward(grad: Tensor, output: Tensor, dim: int, input_dtype: torch.dtype) -> Tensor:
    grad, output = (x.to(accumulator_type(output.dtype)) for x in (grad, output))
    return (grad - output.exp() * sum_of(grad, [dim], True)).to(input_dtype).contiguous()
