"""Sums, means and logsumexp. Several dimensions make one row, in row-major order, whatever the layout."""

import functools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from repro._library import MODES, Error
from repro._views import DTYPES, View, merge
from repro.torch import _calls, _settings
from repro.torch._arguments import converted, wrap_dim
from repro.torch._cpu_state import ieee_arithmetic

Dims = Sequence[int] | None
_HEADROOM = 2.0**64  # more than any row has elements


@functools.lru_cache(maxsize=4096)
def _plan(
    shape: tuple[int, ...], strides: tuple[int, ...], dims: tuple[int, ...], keepdim: bool
) -> tuple[tuple[int, ...], tuple[int, ...], View | None]:
    """The result's shape, the order of dimensions that makes rows, and their layout if no copy is needed."""
    reduced = {wrap_dim(dim, len(shape)) for dim in dims} or set(range(len(shape)))
    if len(reduced) < len(dims):
        raise Error(f"a dim appears multiple times in the list of dims {list(dims)}")
    kept = [dim for dim in range(len(shape)) if dim not in reduced]
    along = [dim for dim in range(len(shape)) if dim in reduced]
    rows, cols = (
        merge(tuple(shape[dim] for dim in part), tuple(strides[dim] for dim in part), 0)
        for part in (kept, along)
    )
    result = [
        1 if dim in reduced else size for dim, size in enumerate(shape) if keepdim or dim not in reduced
    ]
    layout = (rows[0], cols[0], rows[1], cols[1]) if rows and cols else None
    return tuple(result), (*kept, *along), layout


def _as_rows(x: Tensor, dims: Dims, keepdim: bool, dtype: torch.dtype) -> tuple[Tensor, View, Tensor]:
    """x or a copy, its `repro_matrix`, and a tensor for the result."""
    shape, order, layout = _plan(x.shape, x.stride(), tuple(dims or ()), keepdim)
    out = x.new_empty(*shape) if shape and dtype is x.dtype else x.new_empty(shape, dtype=dtype)
    if layout is None:
        x = x.permute(order).contiguous()
        rows = math.prod(shape)
        cols = x.numel() // max(rows, 1)
        layout = (rows, cols, cols, 1)
    return x, (x.data_ptr(), DTYPES[x.dtype], *layout), out


def sum_of(
    x: Tensor, dims: Dims = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Tensor:
    dtype = dtype or x.dtype
    x, rows, out = _as_rows(converted(x, dtype), dims, keepdim, dtype)
    _calls.sum_rows(rows, out)
    return out


def nansum(
    x: Tensor, dims: Dims = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Tensor:
    x = converted(x, dtype := dtype or x.dtype)
    return sum_of(x.masked_fill(x.isnan(), 0), dims, keepdim, dtype=dtype)


def _exact_mean(x: Tensor, dims: Dims, keepdim: bool, dtype: torch.dtype) -> Tensor:
    """The exact sum, rounded to f64, divided, and rounded to `dtype`."""

    def quotient(x: Tensor) -> Tensor:
        x, rows, total = _as_rows(x, dims, keepdim, torch.float64)
        _calls.sum_rows(rows, total)
        with ieee_arithmetic():
            # A GPU would multiply by the reciprocal of a plain number.
            return total.div_(total.new_full((), rows[3])).to(dtype)

    result = quotient(x)
    # Only a sum of f64 can overflow. To ask whether one did would wait for a GPU.
    if x.dtype is torch.float64 and (x.is_cuda or result.isinf().any()):
        with ieee_arithmetic():
            return torch.where(result.isinf(), quotient(x * _HEADROOM**-1) * _HEADROOM, result)
    return result


def mean(x: Tensor, dims: Dims = None, keepdim: bool = False, *, dtype: torch.dtype | None = None) -> Tensor:
    dtype = dtype or x.dtype
    x = converted(x, dtype)
    if _settings.current().mode == MODES["exact"]:
        return _exact_mean(x, dims, keepdim, dtype)
    x, rows, out = _as_rows(x, dims, keepdim, dtype)
    _calls.reduce_rows("mean", rows, out)
    return out


def logsumexp(x: Tensor, dims: Dims, keepdim: bool = False) -> Tensor:
    dtype = x.dtype if x.is_floating_point() else torch.get_default_dtype()
    x, rows, out = _as_rows(converted(x, dtype), dims, keepdim, dtype)
    _calls.reduce_rows("logsumexp", rows, out)
    return out
