"""Matrix products: dense, batched and grouped."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from repro import _abi
from repro._library import ARITHMETICS, MODES, SCALINGS, Arithmetic, Mode, Scaling, check_split_k, code_of
from repro._tensors import FLOATS, hidden_from_dynamo
from repro.ops import _views
from repro.ops._call import Plan, function_of, prepared, run
from repro.ops._packed import PackedWeights, packed_view
from repro.ops._views import Layout, number, output, refuse


class Scale(NamedTuple):
    """The f32 factors that an 8-bit operand's values are multiplied by.

    They have a row for each row of a or column of b, or for each 128 of them, and a column for each block
    along K. With one column they may be a vector. A third dimension, in front, gives each matrix its own.
    """

    kind: Scaling
    factors: Tensor


class Options(NamedTuple):
    """The functions pass a plain tuple of these, which is quicker to make."""

    out_dtype: torch.dtype | None
    alpha: float
    beta: float
    mode: Mode
    split_k: int
    arithmetic: Arithmetic | None
    scaling_a: Scaling | None = None
    scaling_b: Scaling | None = None


def with_scales(options: Any, tensors: list[Any], a: Scale | None, b: Scale | None) -> tuple[Any, list[Any]]:
    return (*options, a and a.kind, b and b.kind), [*tensors, a and a.factors, b and b.factors]


def scale_view(name: str, kind: Scaling | None, factors: Layout | None, matrices: int | None) -> _abi.Scale:
    if factors is None:
        return _abi.Scale()
    shape, strides, dtype = factors
    if len(shape) > 2 and (len(shape), shape[0]) != (3, matrices):
        refuse(name, "expected one matrix of factors, or one for each matrix of a batch", factors)
    view = _views.matrix(
        ((*shape, 1, 1)[: max(len(shape), 2)], (*strides, 1, 1)[: max(len(shape), 2)], dtype)
    )
    return _abi.Scale(code_of("a scale's kind", kind, SCALINGS), view, strides[0] if len(shape) == 3 else 0)


def bias_view(name: str, bias: Layout | None, size: int, products: int | None = None) -> _abi.Vector:
    if bias is None:
        return _abi.Vector()
    if bias[0] not in ((size,), (products, size)):
        refuse(name, f"expected a bias of {size} elements", bias)
    return _abi.Vector(_views.ADDRESS, _views.dtype_code(bias[2]), size, bias[1][-1])


def set_epilogue(name: str, args: Any, options: Options, out: Layout | None) -> None:
    args.alpha, args.beta = number("alpha", options.alpha), number("beta", options.beta)
    args.mode = code_of("mode", options.mode, MODES)
    if out is None and options.beta != 0:
        raise ValueError(f"{name}: beta is {options.beta}, but there is no out to multiply by it")


def set_order(args: Any, options: Options) -> None:
    args.split_k = check_split_k(options.split_k)
    args.arithmetic = code_of("arithmetic", options.arithmetic, ARITHMETICS)


def _usual_dtype(a: torch.dtype, b: torch.dtype, is_scaled: bool) -> torch.dtype:
    if a is b and a in FLOATS:
        return a
    return torch.int32 if a is torch.int8 and not is_scaled else torch.float32


def _dense(name: str, a: Layout, b: Layout, c: Layout) -> _abi.GemmArgs | Plan:
    of_a, of_c = _views.folded(a), _views.folded(c)
    if of_c is None:
        refuse(name, "expected the rows of out to be evenly spaced", c)
    return {0: Tensor.contiguous} if of_a is None else _abi.GemmArgs(a=of_a, b=_views.matrix(b), c=of_c)


def _batched(name: str, a: Layout, b: Layout, c: Layout) -> _abi.GemmArgs | Plan:
    shares = len(a[0]) == len(b[0]) and a[0][:-3] == b[0][:-3] and b[0][-3] and a[0][-3] % b[0][-3] == 0
    if a[0][:-2] != b[0][:-2] and not shares:
        refuse(name, "the shapes cannot be multiplied", a, b)
    of_a, of_b, of_c = map(_views.batch, (a, b, c))
    if of_c is None:
        refuse(name, "expected the matrices of out to be evenly spaced", c)
    if of_a is None or of_b is None:
        return dict.fromkeys((0, 1), _views.evenly_spaced)
    matrices = {"a": _views.matrix(a), "b": _views.matrix(b), "c": _views.matrix(c)}
    return _abi.GemmArgs(**matrices, form=_abi.BATCHED, a_batch=of_a, b_batch=of_b, c_batch=of_c)


def _grouped(name: str, a: Layout, b: Layout, c: Layout, ends: Layout) -> _abi.GemmArgs:
    if (len(a[0]), len(b[0])) != (2, 3) or ends[0] != b[0][:1]:
        refuse(name, "expected a matrix, a batch of matrices, and an end for each of those", a, b, ends)
    matrices = {"a": _views.matrix(a), "b": _views.matrix(b), "c": _views.matrix(c)}
    return _abi.GemmArgs(
        **matrices, form=_abi.GROUPED, b_batch=_views.batch(b), group_ends=_views.vector(ends)
    )


def product(
    name: str,
    function: Any,
    options: Options,
    a: Layout,
    b: Layout,
    out: Layout | None,
    bias: Layout | None = None,
    ends: Layout | None = None,
    factors_a: Layout | None = None,
    factors_b: Layout | None = None,
) -> Plan:
    if not a[0] or len(b[0]) < 2 or a[0][-1] != b[0][-2]:
        refuse(name, "the shapes cannot be multiplied", a, b)
    c = output(
        name,
        (*a[0][:-1], b[0][-1]),
        out,
        options.out_dtype,
        _usual_dtype(a[2], b[2], bool(factors_a or factors_b)),
    )
    args: _abi.GemmArgs | Plan
    if ends is not None:
        args = _grouped(name, a, b, c, ends)
    else:
        args = (_dense if len(b[0]) == 2 else _batched)(name, a, b, c)
    if not isinstance(args, _abi.GemmArgs):
        return args
    set_epilogue(name, args, options, out)
    set_order(args, options)
    args.bias = bias_view(name, bias, b[0][-1], args.c_batch.count or args.b_batch.count or None)
    args.bias_batch_stride = bias[1][0] if bias is not None and len(bias[0]) == 2 else 0
    args.scale_a = scale_view(name, options.scaling_a, factors_a, args.a_batch.count or None)
    args.scale_b = scale_view(name, options.scaling_b, factors_b, args.b_batch.count or None)
    return prepared(function, args, c)


def _plan(name: str, options: Any, *layouts: Any) -> Plan:
    return product(name, function_of("gemm"), Options(*options), *layouts)


def _plan_linear(name: str, options: Any, x: Layout, weight: Layout, *others: Any) -> Plan:
    shape, strides, dtype = weight
    if len(shape) != 2:
        refuse(name, "expected a weight matrix", weight)
    return product(
        name, function_of("gemm"), Options(*options), x, (shape[::-1], strides[::-1], dtype), *others
    )


def _plan_packed(
    name: str,
    given: Any,
    a: Layout,
    data: Layout,
    out: Layout | None,
    bias: Layout | None,
    ends: Layout | None,
) -> Plan:
    options, weights = Options(*given[0]), packed_view(name, data, given[1])
    rows, cols, count = weights.layout.rows, weights.layout.cols, weights.layout.count
    if a[0][-1:] != (cols,):
        refuse(name, f"expected {cols} columns, as the weights have", a)
    if ends is None and len(data[0]) != 1:
        refuse(name, "expected the bytes of one packed matrix, since experts need grouped_gemm", data)
    if ends is not None and (len(a[0]), len(data[0]), ends[0]) != (2, 2, (count,)):
        refuse(name, "expected a matrix, packed experts, and an end for each of those", a, data, ends)
    c = output(name, (*a[0][:-1], rows), out, options.out_dtype, a[2])
    of_a = _views.folded(a)
    of_c = _views.folded(c) or refuse(name, "expected the rows of out to be evenly spaced", c)
    if of_a is None:
        return {0: Tensor.contiguous}
    args = _abi.PackedGemmArgs(a=of_a, weights=weights, c=of_c, group_ends=_views.vector(ends))
    set_epilogue(name, args, options, out)
    set_order(args, options)
    args.bias = bias_view(name, bias, rows, ends and count)
    args.bias_batch_stride = bias[1][0] if bias is not None and len(bias[0]) == 2 else 0
    return prepared(function_of("packed_gemm"), args, c)


def _run_packed(
    name: str, options: Any, tensors: list[Any], ends: Tensor | None, scale: Scale | None
) -> Tensor:
    if scale:
        raise TypeError(f"{name}: packed weights hold their own scales, and take no other")
    a, (data, layout), out, bias = tensors
    return run(name, _plan_packed, (options, tuple(layout)), 2, [a, data, out, bias, ends])


def _plan_gemv(
    name: str,
    given: Any,
    a: Layout,
    x: Layout,
    out: Layout | None,
    bias: Layout | None,
    factors_a: Layout | None,
    factors_x: Layout | None,
) -> Plan:
    options = Options(*given)
    if len(a[0]) != 2 or x[0] != a[0][1:]:
        refuse(name, "expected a matrix and a vector as long as its rows", a, x)
    y = output(name, a[0][:1], out, options.out_dtype, _usual_dtype(a[2], x[2], bool(factors_a or factors_x)))
    args = _abi.GemvArgs(a=_views.matrix(a), x=_views.vector(x), y=_views.vector(y))
    set_epilogue(name, args, options, out)
    set_order(args, options)
    args.bias = bias_view(name, bias, a[0][0])
    args.scale_a = scale_view(name, options.scaling_a, factors_a, None)
    args.scale_b = scale_view(name, options.scaling_b, factors_x, None)
    return prepared(function_of("gemv"), args, y)


@hidden_from_dynamo
def gemm(
    a: Tensor,
    b: Tensor | PackedWeights,
    *,
    bias: Tensor | None = None,
    alpha: float = 1.0,
    beta: float = 0.0,
    scale_a: Scale | None = None,
    scale_b: Scale | None = None,
    mode: Mode = "ordered",
    split_k: int = 1,
    arithmetic: Arithmetic | None = None,
    out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """alpha * a @ b + beta * out + bias.

    If b is a matrix, a is [..., K]. Otherwise both are batches with the same leading sizes, except that b may
    have fewer heads, in the dimension before its matrices. Each then serves several of a's in a row.
    Packed weights of N x K stand for their transpose.
    """
    options, tensors = (out_dtype, alpha, beta, mode, split_k, arithmetic), [a, b, out, bias]
    if type(b) is PackedWeights:
        return _run_packed("gemm", options, tensors, None, scale_a or scale_b)
    if scale_a or scale_b:
        options, tensors = with_scales(options, [*tensors, None], scale_a, scale_b)
    return run("gemm", _plan, options, 2, tensors)


@hidden_from_dynamo
def linear(
    x: Tensor,
    weight: Tensor | PackedWeights,
    bias: Tensor | None = None,
    *,
    scale_x: Scale | None = None,
    scale_weight: Scale | None = None,
    mode: Mode = "ordered",
    split_k: int = 1,
    arithmetic: Arithmetic | None = None,
    out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """x @ weight.T + bias, with the bits of `gemm`."""
    options, tensors = (out_dtype, 1.0, 0.0, mode, split_k, arithmetic), [x, weight, out, bias]
    if type(weight) is PackedWeights:
        return _run_packed("linear", options, tensors, None, scale_x or scale_weight)
    if scale_x or scale_weight:
        options, tensors = with_scales(options, [*tensors, None], scale_x, scale_weight)
    return run("linear", _plan_linear, options, 2, tensors)


@hidden_from_dynamo
def grouped_gemm(
    a: Tensor,
    b: Tensor | PackedWeights,
    group_ends: Tensor,
    *,
    bias: Tensor | None = None,
    alpha: float = 1.0,
    beta: float = 0.0,
    scale_a: Scale | None = None,
    scale_b: Scale | None = None,
    mode: Mode = "ordered",
    split_k: int = 1,
    arithmetic: Arithmetic | None = None,
    out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """As `gemm`, where b[g] multiplies the rows of a from `group_ends[g - 1]`, or 0, up to `group_ends[g]`.

    The ends are int32. Rows past the last end are left alone in `out`, and are zero in a new tensor.
    """
    options = (out_dtype, alpha, beta, mode, split_k, arithmetic)
    if isinstance(b, PackedWeights):
        if out is None and beta == 0:
            out = a.new_zeros((*a.shape[:-1], b.shape[-2]), dtype=out_dtype)
        return _run_packed("grouped_gemm", options, [a, b, out, bias], group_ends, scale_a or scale_b)
    if out is None and beta == 0:
        dtype = out_dtype or _usual_dtype(a.dtype, b.dtype, bool(scale_a or scale_b))
        out = a.new_zeros((*a.shape[:-1], *b.shape[-1:]), dtype=dtype)
    scaled, tensors = with_scales(options, [a, b, out, bias, group_ends], scale_a, scale_b)
    return run("grouped_gemm", _plan, scaled, 2, tensors)


@hidden_from_dynamo
def gemv(
    a: Tensor,
    x: Tensor,
    *,
    bias: Tensor | None = None,
    alpha: float = 1.0,
    beta: float = 0.0,
    scale_a: Scale | None = None,
    scale_x: Scale | None = None,
    mode: Mode = "ordered",
    split_k: int = 1,
    arithmetic: Arithmetic | None = None,
    out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """alpha * a @ x + beta * out + bias, for a vector x, with the bits of `gemm`."""
    options = (out_dtype, alpha, beta, mode, split_k, arithmetic)
    scaled, tensors = with_scales(options, [a, x, out, bias], scale_a, scale_x)
    return run("gemv", _plan_gemv, scaled, 2, tensors)
