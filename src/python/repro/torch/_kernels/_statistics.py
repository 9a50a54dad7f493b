"""Prefix sums, variances and vector norms. An empty list of dimensions stands for all of them."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from repro import ops
from repro._tensors import FLOATS, accumulator_type
from repro.torch._arguments import converted
from repro.torch._kernels._reductions import Dims
from repro.torch._operators import Function
from repro.torch._report import NotOurs

_LONG = 1 << 20  # `dot` gives the same bits as `vector_norm`, and spreads one row over a whole GPU


def cumsum(x: Tensor, dim: int, *, dtype: torch.dtype | None = None) -> Tensor:
    return ops.prefix_sum(converted(x, dtype or x.dtype), dim, out_dtype=dtype)


def spread(name: str) -> Function:
    """The kernel of `var`, `std`, `var_mean` or `std_mean`."""
    root, with_mean = name.startswith("std"), name.endswith("mean")

    def kernel(
        x: Tensor, dims: Dims = None, *, correction: float | None = None, keepdim: bool = False
    ) -> Tensor | tuple[Tensor, Tensor]:
        if x.dtype not in FLOATS:
            raise NotOurs
        correction = 1 if correction is None else correction
        result = ops.variance(x, dims or None, keepdim, correction=correction, root=root)
        return (result, ops.mean(x, dims or None, keepdim)) if with_mean else result

    kernel.__name__ = name
    return kernel


def vector_norm(
    x: Tensor,
    order: float | None = 2,
    dims: Dims = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
) -> Tensor:
    if x.dtype not in FLOATS or type(order) is complex or order in (0, math.inf, -math.inf):
        raise NotOurs
    x = converted(x, dtype := dtype or x.dtype)
    if order == 2 and not (dims or keepdim) and x.numel() >= _LONG and x.is_contiguous():
        return ops.dot(x, x, out_dtype=accumulator_type(dtype)).sqrt().to(dtype)
    if order is None or order in (1, 2):
        return ops.vector_norm(x, order or 2, dims or None, keepdim, out_dtype=dtype)
    total = ops.sum((x if dtype is torch.float64 else x.float()).abs() ** order, dims or None, keepdim)
    return (total ** (1 / order)).to(dtype)


def norms_of_each(
    tensors: Sequence[Tensor], order: float = 2, dtype: torch.dtype | None = None
) -> list[Tensor]:
    return [torch.linalg.vector_norm(x, order, dtype=dtype) for x in tensors]
