"""Casts, arithmetic and functions of each element, with broadcasting."""

import functools
import itertools
from typing import Any

import torch
from torch import Tensor

from repro import _abi
from repro._library import ACTIVATIONS, BINARIES, UNARIES, Activation, Binary, Unary, code_of
from repro._tensors import FLOATS, hidden_from_dynamo
from repro.ops import _views
from repro.ops._call import Plan, function_of, prepared, run
from repro.ops._views import Layout, Sizes, output, refuse

_MAX_DIMENSIONS = len(_abi.Tensor().shape)


def _broadcast_shape(name: str, inputs: tuple[Layout, ...]) -> Sizes:
    from_last = itertools.zip_longest(*(reversed(x[0]) for x in inputs), fillvalue=1)
    choices = [set(sizes) - {1} or {1} for sizes in from_last]
    if any(len(sizes) > 1 for sizes in choices):
        refuse(name, "expected shapes that can be broadcast together", *inputs)
    return tuple(sizes.pop() for sizes in reversed(choices))


def _expanded(x: Layout, shape: Sizes) -> Layout:
    strides = tuple(stride if size > 1 else 0 for size, stride in zip(x[0], x[1], strict=True))
    return shape, (0,) * (len(shape) - len(strides)) + strides, x[2]


def _dense_like(shape: Sizes, inputs: list[Layout]) -> Sizes:
    """Strides in the order of the first input that is not broadcast, or else row-major."""
    dims = [dim for dim, size in enumerate(shape) if size > 1]
    model = next((x[1] for x in inputs if all(x[1][dim] for dim in dims)), None)
    order = list(range(len(shape)))
    if model is not None:
        for place, dim in zip(dims, sorted(dims, key=lambda dim: -model[dim]), strict=True):
            order[place] = dim
    strides, step = [0] * len(shape), 1
    for dim in reversed(order):
        strides[dim], step = step, step * max(shape[dim], 1)
    return tuple(strides)


def _views_of(
    name: str, dtype: torch.dtype | None, given: Layout | None, *inputs: Layout
) -> tuple[list[_abi.Tensor], Layout]:
    """Views of the inputs and then the output, in as few dimensions as possible; and the output's layout."""
    shape = _broadcast_shape(name, inputs)
    layouts = [_expanded(x, shape) for x in inputs]
    if any(x[2] not in FLOATS for x in inputs):
        refuse(name, "expected float16, bfloat16, float32 or float64", *inputs)
    out = output(name, shape, given, dtype, functools.reduce(torch.promote_types, (x[2] for x in inputs)))
    if given is None:
        out = (shape, _dense_like(shape, layouts), out[2])
    layouts.append(out)
    groups = _views.merged(sorted(range(len(shape)), key=lambda dim: -out[1][dim]), *layouts)
    if len(groups) > _MAX_DIMENSIONS:
        refuse(name, f"expected strides that {_MAX_DIMENSIONS} dimensions can describe", *inputs)
    sizes = tuple(size for size, _ in groups)
    merged = [(sizes, tuple(strides[i] for _, strides in groups), x[2]) for i, x in enumerate(layouts)]
    return [_views.strided(x) for x in merged], out


def _plan_cast(name: str, dtype: torch.dtype | None, x: Layout, given: Layout | None) -> Plan:
    views, out = _views_of(name, dtype, given, x)
    return prepared(function_of(name), _abi.CastArgs(0, *views), out)


def _plan_unary(name: str, options: Any, x: Layout, given: Layout | None) -> Plan:
    function, dtype = options
    views, out = _views_of(name, dtype, given, x)
    return prepared(function_of(name), _abi.UnaryArgs(0, *views, code_of("function", function, UNARIES)), out)


def _plan_binary(name: str, options: Any, x: Layout, y: Layout, given: Layout | None) -> Plan:
    function, dtype = options
    views, out = _views_of(name, dtype, given, x, y)
    args = _abi.BinaryArgs(0, *views, code_of("function", function, BINARIES))
    return prepared(function_of(name), args, out)


def _plan_with_number(name: str, options: Any, tensor: Layout, given: Layout | None) -> Plan:
    function, dtype, field, number = options
    (view, out_view), out = _views_of(name, dtype, given, tensor)
    args = _abi.BinaryArgs(**{field: view}, out=out_view, function=code_of("function", function, BINARIES))
    args.number = float.fromhex(number)
    return prepared(function_of(name), args, out)


def _plan_gated(name: str, function: Activation, gate: Layout, up: Layout, given: Layout | None) -> Plan:
    views, out = _views_of(name, None, given, gate, up)
    args = _abi.GatedActivationArgs(0, *views, code_of("function", function, ACTIVATIONS))
    return prepared(function_of(name), args, out)


@hidden_from_dynamo
def cast(x: Tensor, out_dtype: torch.dtype | None = None, *, out: Tensor | None = None) -> Tensor:
    """A copy, with each element rounded once to nearest even."""
    return run("cast", _plan_cast, out_dtype, 1, [x, out])


@hidden_from_dynamo
def unary(
    x: Tensor, function: Unary, *, out: Tensor | None = None, out_dtype: torch.dtype | None = None
) -> Tensor:
    """The function of each element, correctly rounded into the output's type."""
    return run("unary", _plan_unary, (function, out_dtype), 1, [x, out])


@hidden_from_dynamo
def binary(
    x: Tensor | float,
    y: Tensor | float,
    function: Binary,
    *,
    out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """The function of each pair of elements, correctly rounded into the output's type.

    One input may be a number, which is first rounded to float32 unless a tensor is float64.
    """
    if not isinstance(y, Tensor):
        tensor, field, number = x, "x", y
    elif not isinstance(x, Tensor):
        tensor, field, number = y, "y", x
    else:
        return run("binary", _plan_binary, (function, out_dtype), 2, [x, y, out])
    if not isinstance(tensor, Tensor):
        raise TypeError("binary: x or y must be a tensor")
    # As text, because a plan's key must tell -0.0 from 0.0, and find NaN again.
    text = (number if type(number) is float else _views.number("a number", number)).hex()
    return run("binary", _plan_with_number, (function, out_dtype, field, text), 1, [tensor, out])


@hidden_from_dynamo
def gated_activation(gate: Tensor, up: Tensor, function: Activation, *, out: Tensor | None = None) -> Tensor:
    """`activate(gate, function) * up` in one pass, with the same bits."""
    return run("gated_activation", _plan_gated, function, 2, [gate, up, out])
