"""Softmax, norms and activations."""

import functools
import math
from typing import Any

import torch
from torch import Tensor

from repro import _abi
from repro._library import ACTIVATIONS, Activation, code_of
from repro._tensors import hidden_from_dynamo, wrap_dim
from repro.ops import _views
from repro.ops._call import Plan, function_of, prepared, run
from repro.ops._views import Layout, output, refuse

_RESIDUAL_AT = 6


def contiguous_inputs(name: str, inputs: dict[int, Layout | None]) -> Plan:
    """The plan for tensors whose rows cannot be described together."""
    places = [place for place, x in inputs.items() if x is not None and not _is_contiguous(x)]
    if not places:
        refuse(name, "expected outputs whose rows are evenly spaced, for the input", inputs[0])
    return dict.fromkeys(places, Tensor.contiguous)


def _is_contiguous(x: Layout) -> bool:
    line = _views.as_one(range(len(x[0])), x)
    return line is not None and (line[0] < 2 or line[1] == 1)


def _plan_softmax(name: str, options: Any, x: Layout, out: Layout | None) -> Plan:
    dim, dtype, zero_masked_rows = options
    out, dims, dim = output(name, x[0], out, dtype, x[2]), range(len(x[0])), wrap_dim(dim, len(x[0]))
    views = _views.rows([other for other in dims if other != dim], dims[dim : dim + 1], (x, out))
    if views is None:
        return contiguous_inputs(name, {0: x})
    args = _abi.SoftmaxArgs(x=views[0], out=views[1], zero_masked_rows=bool(zero_masked_rows))
    return prepared(function_of(name), args, out)


def _plan_activate(name: str, options: Any, x: Layout, given: Layout | None) -> Plan:
    function, dtype = options
    result = output(name, x[0], given, dtype, x[2])
    if given is None:
        result = (x[0], x[1], result[2])
    # Any order of the elements will do, so that of the output's memory is taken.
    order = sorted(range(len(x[0])), key=lambda dim: -result[1][dim])
    shape = tuple(x[0][dim] for dim in order)
    x, out = ((shape, tuple(strides[dim] for dim in order), dtype) for _, strides, dtype in (x, result))
    if given is None and not _is_contiguous(x):
        return {0: Tensor.clone}
    groups = _views.merged(range(len(shape)), x, out)
    sizes = tuple(size for size, _ in groups)
    layouts = [(sizes, tuple(strides[i] for _, strides in groups), y[2]) for i, y in enumerate((x, out))]
    views = _views.rows(range(len(sizes))[:-1], range(len(sizes))[-1:], layouts)
    if views is None:
        if given is None or len(_views.merged(range(len(shape)), out)) > 3:
            refuse(name, "expected an out whose rows are evenly spaced", given)
        return {0: functools.partial(_views.stored_in_order, order)}
    args = _abi.ActivateArgs(x=views[0], out=views[1], function=code_of("function", function, ACTIVATIONS))
    return prepared(function_of(name), args, result)


def _plan_norm(
    name: str,
    options: Any,
    x: Layout,
    out: Layout | None,
    weight: Layout | None,
    bias: Layout | None,
    mean: Layout | None = None,
    rstd: Layout | None = None,
    residual: Layout | None = None,
    total: Layout | None = None,
) -> Plan:
    epsilon, count, dtype, round_before_weight = options
    shape, dims = x[0], range(len(x[0]))
    if not 0 < count <= len(shape):
        refuse(name, f"expected at least the {count} dimensions to normalise", x)
    if any(other is not None and other[0] != shape for other in (residual, total)):
        refuse(name, "expected the residual and its sum to have the input's shape", x, residual, total)
    if any(parameter is not None and parameter[0] != shape[-count:] for parameter in (weight, bias)):
        refuse(name, f"expected parameters of the shape {list(shape[-count:])}", weight, bias)
    for statistic in filter(None, (mean, rstd)):
        if math.prod(statistic[0]) != math.prod(shape[:-count]) or _views.vector(statistic) is None:
            refuse(name, "expected one evenly spaced element for each row", x, statistic)
    out = output(name, shape, out, dtype, x[2])
    present = {field: y for field, y in {"x": x, "out": out, "residual": residual, "sum": total}.items() if y}
    views = _views.rows(dims[:-count], dims[-count:], list(present.values()))
    if views is None:
        return contiguous_inputs(name, {0: x, _RESIDUAL_AT: residual})
    vectors = dict(
        zip(("weight", "bias", "mean", "rstd"), map(_views.vector, (weight, bias, mean, rstd)), strict=True)
    )
    if None in vectors.values():
        return contiguous_inputs(name, {2: weight, 3: bias})
    args = _abi.NormArgs(**dict(zip(present, views, strict=True)), **vectors)
    args.epsilon = _views.number("epsilon", epsilon)
    args.round_before_weight = bool(round_before_weight)
    return prepared(function_of(name), args, out)


def _with_extras(tensors: list[Any], mean: Any, rstd: Any, residual: Any, total: Any) -> list[Any]:
    torch._C._increment_version([x for x in (mean, rstd, total) if x is not None])
    return [*tensors, mean, rstd, residual, total]


@hidden_from_dynamo
def softmax(
    x: Tensor,
    dim: int = -1,
    *,
    zero_masked_rows: bool = False,
    out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """With `zero_masked_rows`, a row of nothing but minus infinity gives zeros rather than NaN."""
    return run("softmax", _plan_softmax, (dim, out_dtype, zero_masked_rows), 1, [x, out])


@hidden_from_dynamo
def log_softmax(
    x: Tensor, dim: int = -1, *, out: Tensor | None = None, out_dtype: torch.dtype | None = None
) -> Tensor:
    """The logarithm of the softmax along one dimension."""
    return run("log_softmax", _plan_softmax, (dim, out_dtype, False), 1, [x, out])


@hidden_from_dynamo
def activate(
    x: Tensor, function: Activation, *, out: Tensor | None = None, out_dtype: torch.dtype | None = None
) -> Tensor:
    """The function of each element. A new output is laid out as x is."""
    return run("activate", _plan_activate, (function, out_dtype), 1, [x, out])


@hidden_from_dynamo
def rms_norm(
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float,
    dims: int = 1,
    round_before_weight: bool = False,
    residual: Tensor | None = None,
    sum_out: Tensor | None = None,
    rstd_out: Tensor | None = None,
    out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """Normalises the last `dims` dimensions of x, or of x + residual, by their root mean square.

    `sum_out` receives x + residual, and `rstd_out` each row's 1 / sqrt(mean square + epsilon).
    `round_before_weight` rounds the norm into the output's type first, as transformers does for Llama.
    """
    tensors = [x, out, weight, bias]
    if rstd_out is not None or residual is not None or sum_out is not None:
        tensors = _with_extras(tensors, None, rstd_out, residual, sum_out)
    return run("rms_norm", _plan_norm, (epsilon, dims, out_dtype, round_before_weight), 1, tensors)


@hidden_from_dynamo
def layer_norm(
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float,
    dims: int = 1,
    round_before_weight: bool = False,
    residual: Tensor | None = None,
    sum_out: Tensor | None = None,
    mean_out: Tensor | None = None,
    rstd_out: Tensor | None = None,
    out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """As `rms_norm`, after subtracting each row's mean, which `mean_out` receives."""
    tensors = [x, out, weight, bias]
    if mean_out is not None or rstd_out is not None or residual is not None or sum_out is not None:
        tensors = _with_extras(tensors, mean_out, rstd_out, residual, sum_out)
    return run("layer_norm", _plan_norm, (epsilon, dims, out_dtype, round_before_weight), 1, tensors)
