"""Prefix sums, variances and vector norms."""

import functools
import math
from typing import Any

import torch
from torch import Tensor

from repro import _abi
from repro._library import code_of
from repro._tensors import hidden_from_dynamo, wrap_dim
from repro.ops import _views
from repro.ops._call import Plan, function_of, prepared, run
from repro.ops._reductions import Dims, hashable_dims, parted_dims
from repro.ops._rows import contiguous_inputs
from repro.ops._views import Layout, output, refuse

_NORMS = {1: _abi.NORM_L1, 2: _abi.NORM_L2, math.inf: _abi.NORM_MAX}


def _plan_prefix_sum(name: str, options: Any, x: Layout, out: Layout | None) -> Plan:
    dim, dtype = options
    out, dims, dim = output(name, x[0], out, dtype, x[2]), range(len(x[0])), wrap_dim(dim, len(x[0]))
    views = _views.rows([other for other in dims if other != dim], dims[dim : dim + 1], (x, out))
    if views is None:
        return contiguous_inputs(name, {0: x})
    return prepared(function_of(name), _abi.PrefixSumArgs(x=views[0], out=views[1]), out)


def _plan_spread(name: str, options: Any, x: Layout, out: Layout | None, mean: Layout | None = None) -> Plan:
    dims, keepdim, dtype, setting = options
    kept, along, shape = parted_dims(name, x[0], dims, keepdim)
    out = output(name, shape, out, dtype, x[2])
    results, means = _views.vector(out), _views.vector(mean)
    if results is None or means is None:
        refuse(name, "expected outputs whose elements are evenly spaced", out, mean)
    views = _views.rows(kept, along, [x])
    if views is None:
        return {0: functools.partial(_views.stored_in_order, kept + along)}
    args: Any
    if name == "variance":
        args = _abi.VarianceArgs(x=views[0], out=results, mean=means, root=bool(setting[1]))
        args.correction = _views.number("correction", setting[0])
    else:
        args = _abi.VectorNormArgs(x=views[0], out=results, norm=code_of("order", setting, _NORMS))
    return prepared(function_of(name), args, out)


@hidden_from_dynamo
def prefix_sum(
    x: Tensor, dim: int = -1, *, out: Tensor | None = None, out_dtype: torch.dtype | None = None
) -> Tensor:
    """As `torch.cumsum`. Each entry has the bits of the ordered `sum` of the elements up to it."""
    return run("prefix_sum", _plan_prefix_sum, (dim, out_dtype), 1, [x, out])


@hidden_from_dynamo
def variance(
    x: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    correction: float = 1,
    root: bool = False,
    mean_out: Tensor | None = None,
    out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """As `torch.var`, or with `root` as `torch.std`. `mean_out` receives the means."""
    if mean_out is not None:
        torch._C._increment_version((mean_out,))
    options = (hashable_dims(dim), keepdim, out_dtype, (correction, root))
    return run("variance", _plan_spread, options, 1, [x, out, mean_out])


@hidden_from_dynamo
def vector_norm(
    x: Tensor,
    order: float = 2,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """As `torch.linalg.vector_norm`, for the orders 1, 2 and infinity."""
    return run("vector_norm", _plan_spread, (hashable_dims(dim), keepdim, out_dtype, order), 1, [x, out])
