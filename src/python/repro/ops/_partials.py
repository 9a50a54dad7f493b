"""A product whose K is shared among ranks. These functions move nothing between ranks."""

import ctypes
from typing import Any

import torch
from torch import Tensor

from repro import _abi
from repro._library import Arithmetic, Mode, check, check_split_k, library
from repro._tensors import accumulator_type, hidden_from_dynamo
from repro.ops import _gemm, _views
from repro.ops._call import Plan, function_of, prepared, run
from repro.ops._gemm import Options, Scale, with_scales
from repro.ops._views import Layout, output, refuse


def k_range(k: int, dtype: torch.dtype, *, rank: int, ranks: int, split_k: int) -> slice:
    """The columns of a, and the rows of b, that a rank holds when their type is `dtype`."""
    start, end, code = ctypes.c_int64(), ctypes.c_int64(), _views.dtype_code(dtype)
    shard, results = ctypes.byref(_abi.Shard(k, rank, ranks)), (ctypes.byref(start), ctypes.byref(end))
    check(library.repro_k_range(shard, code, code, check_split_k(split_k), *results))
    return slice(start.value, end.value)


def _plan_partial(name: str, options: Any, *layouts: Any) -> Plan:
    shard = bytes(_abi.Shard(*options[0]))

    def function(context: ctypes.c_void_p, args: bytes) -> int:
        return function_of("gemm_partial")(context, args, shard)

    return _gemm.product(name, function, Options(*options[1:]), *layouts)


def _plan_combine(
    name: str,
    given: Any,
    partials: Layout,
    out: Layout | None,
    bias: Layout | None,
    factors_a: Layout | None,
    factors_b: Layout | None,
) -> Plan:
    options, (shape, strides, dtype) = Options(*given), partials
    if len(shape) < 2:
        refuse(name, "expected a partial for each rank, along the first dimension", partials)
    c = output(name, shape[1:], out, options.out_dtype, dtype)
    first, of_c = _views.folded((shape[1:], strides[1:], dtype)), _views.folded(c)
    if of_c is None:
        refuse(name, "expected the rows of out to be evenly spaced", c)
    if first is None:
        return {0: Tensor.contiguous}
    args = _abi.CombinePartialsArgs(partials=first, batch=_abi.Batch(shape[0], strides[0]), c=of_c)
    _gemm.set_epilogue(name, args, options, out)
    args.bias = _gemm.bias_view(name, bias, shape[-1])
    args.scale_a = _gemm.scale_view(name, options.scaling_a, factors_a, None)
    args.scale_b = _gemm.scale_view(name, options.scaling_b, factors_b, None)
    return prepared(function_of(name), args, c)


@hidden_from_dynamo
def gemm_partial(
    a: Tensor,
    b: Tensor,
    *,
    k: int,
    rank: int,
    ranks: int,
    split_k: int,
    scale_a: Scale | None = None,
    scale_b: Scale | None = None,
    arithmetic: Arithmetic | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """One rank's part of a product whose whole K is `k`. a, b and block scales hold the rank's `k_range`.

    It is f64 for f64 inputs, int32 for int8, and otherwise f32.
    """
    dtype = torch.int32 if a.dtype is torch.int8 else accumulator_type(a.dtype)
    options = ((k, rank, ranks), dtype, 1.0, 0.0, "ordered", split_k, arithmetic)
    scaled, tensors = with_scales(options, [a, b, out, None, None], scale_a, scale_b)
    return run("gemm_partial", _plan_partial, scaled, 2, tensors)


@hidden_from_dynamo
def combine_partials(
    partials: Tensor,
    *,
    bias: Tensor | None = None,
    alpha: float = 1.0,
    beta: float = 0.0,
    scale_a: Scale | None = None,
    scale_b: Scale | None = None,
    mode: Mode = "ordered",
    out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """Adds the ranks' partials, which lie along the first dimension, and finishes as `gemm` does."""
    options = (out_dtype, alpha, beta, mode, 1, None)
    scaled, tensors = with_scales(options, [partials, out, bias], scale_a, scale_b)
    return run("combine_partials", _plan_combine, scaled, 1, tensors)
