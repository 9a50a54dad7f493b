"""Reductions. Several dimensions make one row, in row-major order, whatever the layout."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from repro import _abi
from repro._library import MODES, Error, Mode, code_of
from repro._tensors import hidden_from_dynamo, wrap_dim
from repro.ops import _views
from repro.ops._call import Plan, function_of, prepared, run
from repro.ops._views import ADDRESS, Layout, Sizes, dtype_code, output, refuse

Dims = int | Sequence[int] | None


def parted_dims(name: str, shape: Sizes, dims: Dims, keepdim: bool) -> tuple[list[int], list[int], Sizes]:
    """The dimensions that are kept, those that are reduced, and the result's shape."""
    dims = range(len(shape)) if dims is None else (dims,) if isinstance(dims, int) else dims
    reduced = {wrap_dim(dim, len(shape)) for dim in dims}
    if len(reduced) < len(dims):
        raise Error(f"{name}: a dim appears multiple times in the list of dims {list(dims)}")
    kept = [dim for dim in range(len(shape)) if dim not in reduced]
    along = [dim for dim in range(len(shape)) if dim in reduced]
    sizes = [1 if dim in reduced else size for dim, size in enumerate(shape) if keepdim or dim in kept]
    return kept, along, tuple(sizes)


def _plan_rows(name: str, options: Any, x: Layout, out: Layout | None) -> Plan:
    dims, keepdim, dtype, mode = options
    kept, along, sizes = parted_dims(name, x[0], dims, keepdim)
    out = output(name, sizes, out, dtype, x[2])
    rows, cols, results = (
        _views.as_one(kept, x),
        _views.as_one(along, x),
        _views.as_one(range(len(sizes)), out),
    )
    if results is None or (name == "argmax" and results[0] > 1 and results[1] != 1):
        refuse(name, "expected out to be contiguous", out)
    if rows is None or cols is None:
        return {0: functools.partial(_views.stored_in_order, kept + along)}
    matrix = _abi.Matrix(ADDRESS, dtype_code(x[2]), rows[0], cols[0], rows[1], cols[1])
    args: Any
    if name == "sum":
        args = _abi.SumAxisArgs(x=matrix, out=_views.vector(out), axis=1, mode=code_of("mode", mode, MODES))
    elif name == "argmax":
        args = _abi.ArgmaxArgs(x=_abi.Rows(matrix, count=1), out=ADDRESS, out_size=results[0])
    else:
        args = _abi.RowReduceArgs(x=_abi.Rows(matrix, count=1), out=_views.vector(out))
    return prepared(function_of("sum_axis" if name == "sum" else name), args, out)


def _plan_whole(name: str, options: Any, x: Layout, out: Layout | None, y: Layout | None = None) -> Plan:
    dtype, mode = options
    if y is not None and x[0] != y[0]:
        refuse(name, "expected two tensors of one shape", x, y)
    out, of_x, of_y = output(name, (), out, dtype, x[2]), _views.vector(x), _views.vector(y)
    if of_x is None or of_y is None:
        return {0 if of_x is None else 2: Tensor.contiguous}
    args = _abi.ReduceArgs(x=of_x, y=of_y, out=ADDRESS, out_dtype=dtype_code(out[2]))
    args.mode = code_of("mode", mode, MODES)
    return prepared(function_of(name), args, out)


def hashable_dims(dim: Dims) -> Any:
    return dim if dim is None or isinstance(dim, int) else tuple(dim)


@hidden_from_dynamo
def sum(
    x: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    mode: Mode = "ordered",
    out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """The sum along these dimensions, or along all of them."""
    return run("sum", _plan_rows, (hashable_dims(dim), keepdim, out_dtype, mode), 1, [x, out])


@hidden_from_dynamo
def mean(
    x: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """The ordered sum along these dimensions, divided by the number of its terms."""
    return run("mean", _plan_rows, (hashable_dims(dim), keepdim, out_dtype, None), 1, [x, out])


@hidden_from_dynamo
def logsumexp(
    x: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """log(sum(exp(x))) along these dimensions."""
    return run("logsumexp", _plan_rows, (hashable_dims(dim), keepdim, out_dtype, None), 1, [x, out])


@hidden_from_dynamo
def argmax(x: Tensor, dim: Dims = None, keepdim: bool = False, *, out: Tensor | None = None) -> Tensor:
    """The int64 index of the greatest value along these dimensions. The first wins a tie, and NaN wins."""
    return run("argmax", _plan_rows, (hashable_dims(dim), keepdim, torch.int64, None), 1, [x, out])


@hidden_from_dynamo
def dot(
    x: Tensor,
    y: Tensor,
    *,
    mode: Mode = "ordered",
    out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """The sum of the products of all the elements of two tensors of one shape and type."""
    return run("dot", _plan_whole, (out_dtype, mode), 1, [x, out, y])


@hidden_from_dynamo
def asum(
    x: Tensor, *, mode: Mode = "ordered", out: Tensor | None = None, out_dtype: torch.dtype | None = None
) -> Tensor:
    """The sum of the magnitudes of all the elements."""
    return run("asum", _plan_whole, (out_dtype, mode), 1, [x, out])


@hidden_from_dynamo
def nrm2(x: Tensor, *, out: Tensor | None = None, out_dtype: torch.dtype | None = None) -> Tensor:
    """The square root of the exact sum of the squares of all the elements, rounded once."""
    return run("nrm2", _plan_whole, (out_dtype, "exact"), 1, [x, out])
