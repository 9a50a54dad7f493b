"""Fused attention, its gradients, and writes to its cache."""

import operator
from typing import Any

import torch
from torch import Tensor

from repro import _abi
from repro._library import ALIGNMENTS, ARITHMETICS, Alignment, Arithmetic, code_of
from repro._tensors import hidden_from_dynamo
from repro.ops._call import Plan, function_of, prepared, run
from repro.ops._views import ADDRESS, Layout, dtype_code, matrix, number, output, refuse, vector

# The struct's views, in its order. `run` gets a tensor, or None, for each.
_VIEWS = [
    (field, kind)
    for field, kind, *_ in _abi.AttentionArgs._fields_
    if kind in (_abi.Heads, _abi.Vector, _abi.Matrix)
]
_OUT_AT, _GRAD_QUERIES_AT = 3, 16
_WITHOUT_WIDTH = ("logsumexp", "grad_sinks")


def _heads(name: str, field: str, layout: Layout, heads_first: bool) -> _abi.Heads:
    shape, strides, dtype = layout
    if field in _WITHOUT_WIDTH:
        shape, strides = (*shape, 1), (*strides, 1)
    if len(shape) not in (3, 4):
        refuse(name, f"expected {field} to have the dimensions of a batch, or of one of its entries", layout)
    order = operator.itemgetter(0, 2, 1, 3) if heads_first else operator.itemgetter(0, 1, 2, 3)
    code = _abi.I8 if dtype is torch.bool else dtype_code(dtype)
    return _abi.Heads(ADDRESS, code, *order((1, *shape)[-4:]), *order((0, *strides)[-4:]))


def _view(name: str, field: str, kind: type, layout: Layout, heads_first: bool) -> object:
    if kind is _abi.Heads:
        return _heads(name, field, layout, heads_first)
    if len(layout[0]) != (2 if kind is _abi.Matrix else 1):
        refuse(name, f"expected {field} to be a {kind.__name__.lower()}", layout)
    return matrix(layout) if kind is _abi.Matrix else vector(layout)


def _factors(key_scale: float, value_scale: float) -> dict[str, float]:
    factors = {"key_scale": key_scale, "value_scale": value_scale}
    for argument, factor in factors.items():
        if number(argument, factor) == 0:
            raise ValueError(f"{argument} cannot be 0")
    return factors


def _plan(name: str, options: Any, *given: Layout | None) -> Plan:
    heads_first, dtype, scale, causal, alignment, window, soft_cap, arithmetic, any_order, *factors = options
    layouts: list[Any] = list(given)
    queries, _, values, out = layouts[:4]
    shape = (*queries[0][:-1], *values[0][-1:])
    layouts[_OUT_AT] = out = output(name, shape, out, dtype, queries[2])
    if type(window) is not int or not 0 <= window < 2**63:
        raise ValueError(f"window is {window!r}, but must be an int, and not negative")
    args = _abi.AttentionArgs(
        scale=0 if scale is None else number("scale", scale),
        zero_scale=scale == 0,
        causal=bool(causal),
        alignment=code_of("alignment", alignment, ALIGNMENTS),
        window=window,
        soft_cap=number("soft_cap", soft_cap),
        arithmetic=code_of("arithmetic", arithmetic, ARITHMETICS),
        any_order=bool(any_order),
        **_factors(*factors),
    )
    for (field, kind), layout in zip(_VIEWS, layouts, strict=False):
        if layout is not None:
            setattr(args, field, _view(name, field, kind, layout, heads_first))
    return prepared(function_of(name), args, out)


@hidden_from_dynamo
def attention(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    *,
    heads_first: bool = False,
    scale: float | None = None,
    causal: bool = False,
    alignment: Alignment = "last",
    window: int = 0,
    soft_cap: float = 0.0,
    query_starts: Tensor | None = None,
    key_starts: Tensor | None = None,
    key_lengths: Tensor | None = None,
    page_table: Tensor | None = None,
    dropped_keys: Tensor | None = None,
    mask: Tensor | None = None,
    bias: Tensor | None = None,
    alibi_slopes: Tensor | None = None,
    sinks: Tensor | None = None,
    kept: Tensor | None = None,
    key_scale: float = 1.0,
    value_scale: float = 1.0,
    arithmetic: Arithmetic | None = None,
    any_order: bool = False,
    logsumexp_out: Tensor | None = None,
    out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """softmax(scale * queries @ keys.T) @ values, with the options of C++'s `attention`.

    Tensors are [batch, tokens, heads, width], or [batch, heads, tokens, width] with `heads_first`. A batch of
    1 may be left out. The width of a mask counts the keys, and `logsumexp_out` has none.
    """
    if out is None and query_starts is not None:
        out = queries.new_zeros(queries.shape[:-1] + values.shape[-1:], dtype=out_dtype)
    options = (heads_first, out_dtype, scale, causal, alignment, window, soft_cap, arithmetic, any_order)
    tensors = [queries, keys, values, out, query_starts, key_starts, key_lengths, page_table, dropped_keys]
    tensors += (mask, bias, alibi_slopes, sinks, kept, logsumexp_out)
    out = run("attention", _plan, (*options, key_scale, value_scale), _OUT_AT, tensors)
    if logsumexp_out is not None:
        torch._C._increment_version((logsumexp_out,))
    return out


@hidden_from_dynamo
def attention_backward(
    grad: Tensor,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    out: Tensor,
    logsumexp: Tensor,
    *,
    heads_first: bool = False,
    scale: float | None = None,
    causal: bool = False,
    alignment: Alignment = "last",
    window: int = 0,
    soft_cap: float = 0.0,
    query_starts: Tensor | None = None,
    key_starts: Tensor | None = None,
    key_lengths: Tensor | None = None,
    dropped_keys: Tensor | None = None,
    mask: Tensor | None = None,
    bias: Tensor | None = None,
    alibi_slopes: Tensor | None = None,
    sinks: Tensor | None = None,
    kept: Tensor | None = None,
    key_scale: float = 1.0,
    value_scale: float = 1.0,
    arithmetic: Arithmetic | None = None,
    grad_bias_out: Tensor | None = None,
    grad_sinks_out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of the queries, keys and values, from that of `out` and from the forward call.

    `grad_bias_out` receives one for each visible key of each query, and is otherwise left alone.
    `grad_sinks_out` is like `logsumexp`, and receives each query's share.
    """
    # The library leaves alone the tokens that lie in no sequence.
    for_queries = torch.empty_like if query_starts is None else torch.zeros_like
    for_keys = torch.empty_like if key_starts is None and key_lengths is None else torch.zeros_like
    gradients = (
        for_queries(queries, dtype=out_dtype),
        for_keys(keys, dtype=out_dtype),
        for_keys(values, dtype=out_dtype),
    )
    options = (heads_first, None, scale, causal, alignment, window, soft_cap, arithmetic, False)
    tensors = [queries, keys, values, out, query_starts, key_starts, key_lengths, None, dropped_keys]
    tensors += (mask, bias, alibi_slopes, sinks, kept, logsumexp, grad, *gradients)
    tensors += (grad_bias_out, grad_sinks_out)
    run("attention_backward", _plan, (*options, key_scale, value_scale), _GRAD_QUERIES_AT, tensors)
    torch._C._increment_version([x for x in (grad_bias_out, grad_sinks_out) if x is not None])
    return gradients


def _plan_write(name: str, options: Any, *layouts: Layout) -> Plan:
    heads_first, *factors = options
    *heads, slots = layouts
    fields = ("keys", "values", "key_cache", "value_cache")
    views = {field: _heads(name, field, x, heads_first) for field, x in zip(fields, heads, strict=True)}
    if vector(slots) is None:
        return {4: Tensor.contiguous}
    args = _abi.WriteCacheArgs(**views, slots=vector(slots), **_factors(*factors))
    return prepared(function_of(name), args, heads[2])


@hidden_from_dynamo
def write_cache(
    keys: Tensor,
    values: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    slots: Tensor,
    *,
    heads_first: bool = False,
    key_scale: float = 1.0,
    value_scale: float = 1.0,
) -> None:
    """Divides new keys and values by their scales, and rounds them into caches of pages.

    `slots` is int32, and gives each token's page * page size + its place in the page. A token whose slot lies
    outside the cache, such as -1, is skipped.
    """
    options = (heads_first, key_scale, value_scale)
    run("write_cache", _plan_write, options, 2, [keys, values, key_cache, value_cache, slots])
    torch._C._increment_version((value_cache,))
