"""scaled_dot_product_attention: its checks and its broadcasting, around our fused kernels."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from repro.torch._arguments import refuse, require_factors, require_one_device
from repro.torch._kernels import _fused_attention
from repro.torch._kernels._fused_attention import Problem

_NAME = "scaled_dot_product_attention"


def _check(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, dropout: float) -> None:
    require_factors(_NAME, query, key)
    require_factors(_NAME, query, value)
    require_one_device(_NAME, query, mask)
    if min(query.ndim, key.ndim, value.ndim) < 2:
        refuse(_NAME, "expected at least two dimensions", query, key, value)
    if query.shape[-1] != key.shape[-1] or key.shape[-2] != value.shape[-2]:
        refuse(_NAME, "expected queries as wide as the keys, and a value for each key", query, key, value)
    if mask is not None and mask.dtype not in (torch.bool, torch.float32, query.dtype):
        refuse(_NAME, "expected a mask of bool, float32 or the query's dtype", mask, query)
    if not 0 <= dropout <= 1:
        raise ValueError(f"{_NAME}: dropout_p is {dropout}, but must lie between 0 and 1")


def _attend(
    forward: Callable[[Problem], Tensor],
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    dropout: float = 0.0,
    causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    _check(query, key, value, mask, dropout)
    tensors = (query, key, value)
    leading: tuple[int, ...] = query.shape[:-2]
    shapes = [key.shape[:-2], value.shape[:-2]]
    if enable_gqa:
        if not all((leading, *shapes)) or any(not shape[-1] or leading[-1] % shape[-1] for shape in shapes):
            refuse(_NAME, "expected the key heads to divide the query heads", *tensors)
        shapes = [torch.Size((*shape[:-1], leading[-1])) for shape in shapes]
    usual = len(leading) == 2 and leading == shapes[0] == shapes[1]
    if not usual:
        leading = torch.broadcast_shapes(leading, *shapes)
        query = _in_four_dimensions(query, leading, broadcast_heads=True)
        key, value = (_in_four_dimensions(x, leading) for x in (key, value))
    if key.shape[1] != value.shape[1]:
        key, value = (_fused_attention.for_each_head(x, query) for x in (key, value))
    scores = (*leading, query.shape[2], key.shape[2])
    bias = None
    if mask is not None:
        if mask.ndim > len(scores) or any(
            a not in (1, b) for a, b in zip(mask.shape[::-1], scores[::-1], strict=False)
        ):
            refuse(_NAME, f"expected a mask that broadcasts to {list(scores)}", mask)
        if len(scores) > 4:
            mask = _in_four_dimensions(mask[(None,) * (len(scores) - mask.ndim)], leading)
        elif mask.ndim < 4:
            mask = mask[(None,) * (4 - mask.ndim)]
        if mask.dtype is not torch.bool:
            mask, bias = None, mask
    # Fused attention lays its result out like the queries, and models rely on that to `view` its transpose.
    tokens_first = bool(usual and query.shape[2] > 1 and query.stride(1) < query.stride(2))
    options: dict[str, Any] = {"scale": scale, "causal": causal, "alignment": "first", "dropout": dropout}
    out = forward(Problem(query, key, value, bias, mask=mask, tokens_first=tokens_first, **options))
    return out if usual else out.reshape(*leading, *out.shape[2:])


def _in_four_dimensions(x: Tensor, leading: tuple[int, ...], broadcast_heads: bool = False) -> Tensor:
    *batch, heads = leading or (1,)
    if not broadcast_heads:
        heads = x.shape[-3] if x.ndim > 2 else 1
    return x.expand(*batch, heads, *x.shape[-2:]).reshape(math.prod(batch), heads, *x.shape[-2:])


def attention(*arguments: Any, **options: Any) -> Tensor:
    return _attend(_fused_attention.directly, *arguments, **options)


def attention_in_steps(*arguments: Any, **options: Any) -> Tensor:
    return _attend(_fused_attention.as_operator, *arguments, **options)
