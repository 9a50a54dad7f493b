"""Sums, means and logsumexp. An empty list of dimensions stands for all of them."""

from collections.abc import Sequence

import torch
from torch import Tensor

from repro import ops
from repro.torch._arguments import converted
from repro.torch._cpu_state import ieee_arithmetic
from repro.torch._settings import current

Dims = Sequence[int] | None
_HEADROOM = 2.0**64  # more than any row has elements


def sum_of(
    x: Tensor, dims: Dims = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Tensor:
    return ops.sum(
        converted(x, dtype or x.dtype), dims or None, keepdim, mode=current().mode, out_dtype=dtype
    )


def nansum(
    x: Tensor, dims: Dims = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Tensor:
    x = converted(x, dtype := dtype or x.dtype)
    return sum_of(x.masked_fill(x.isnan(), 0), dims, keepdim, dtype=dtype)


def _exact_mean(x: Tensor, dims: Dims, keepdim: bool, dtype: torch.dtype) -> Tensor:
    """The exact sum, rounded to f64, divided, and rounded to `dtype`."""

    def quotient(x: Tensor) -> Tensor:
        total = ops.sum(x, dims or None, keepdim, mode="exact", out_dtype=torch.float64)
        with ieee_arithmetic():
            # A GPU would multiply by the reciprocal of a plain number.
            return total.div_(total.new_full((), x.numel() // max(total.numel(), 1))).to(dtype)

    result = quotient(x)
    # Only a sum of f64 can overflow. To ask whether one did would wait for a GPU.
    if x.dtype is torch.float64 and (x.is_cuda or result.isinf().any()):
        with ieee_arithmetic():
            return torch.where(result.isinf(), quotient(x * _HEADROOM**-1) * _HEADROOM, result)
    return result


def mean(x: Tensor, dims: Dims = None, keepdim: bool = False, *, dtype: torch.dtype | None = None) -> Tensor:
    dtype = dtype or x.dtype
    x = converted(x, dtype)
    if current().mode == "exact":
        return _exact_mean(x, dims, keepdim, dtype)
    return ops.mean(x, dims or None, keepdim, out_dtype=dtype)


def logsumexp(x: Tensor, dims: Dims, keepdim: bool = False) -> Tensor:
    dtype = x.dtype if x.is_floating_point() else torch.get_default_dtype()
    return ops.logsumexp(converted(x, dtype), dims or None, keepdim)
