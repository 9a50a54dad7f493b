"""Top-k, sorting and sampling."""

import functools
import operator
from typing import Any

import torch
from torch import Tensor

from repro import _abi
from repro._library import Error
from repro._tensors import empty, hidden_from_dynamo, wrap_dim
from repro.ops import _views
from repro.ops._call import Plan, function_of, prepared, run
from repro.ops._views import Layout, Sizes, dense, output, refuse


@functools.lru_cache(maxsize=4096)
def _columns_layout(shape: Sizes, k: int) -> Layout:
    if not shape or not 0 <= k <= shape[-1]:
        raise Error(f"top_k: cannot take {k} from the last dimension of {list(shape)}")
    return dense((*shape[:-1], k), torch.int64)


def _plan_top_k(name: str, largest: bool, x: Layout, _: None, columns: Layout) -> Plan:
    rows, values = _views.folded(x), dense(columns[0], x[2])
    if rows is None:
        return {0: Tensor.contiguous}
    args = _abi.TopKArgs(x=rows, values=_views.folded(values), columns=_views.indices(name, columns))
    args.ascending = not largest
    return prepared(function_of(name), args, values)


@hidden_from_dynamo
def top_k(x: Tensor, k: int, dim: int = -1, *, largest: bool = True) -> tuple[Tensor, Tensor]:
    """The k greatest or least values in order, and their int64 indices. The lowest index wins a tie.

    NaN is greater than any number, and +0 ties with -0.
    """
    if dim != -1 and wrap_dim(dim, x.ndim) < x.ndim - 1:
        values, columns = top_k(x.transpose(dim, -1), k, largest=largest)
        return values.transpose(dim, -1), columns.transpose(dim, -1)
    columns = empty(x, *_columns_layout(x.shape, k))
    return run("top_k", _plan_top_k, largest, 1, [x, None, columns]), columns


@hidden_from_dynamo
def sort(x: Tensor, dim: int = -1, *, descending: bool = False) -> tuple[Tensor, Tensor]:
    """A stable sort: `top_k` of the whole dimension."""
    return top_k(x, x.size(dim), dim, largest=descending)


def _plan_sample(name: str, options: Any, logits: Layout, *others: Layout | None) -> Plan:
    if not logits[0]:
        refuse(name, "expected logits with a dimension for the vocabulary", logits)
    shape, rows = logits[0][:-1], _views.folded(logits)
    if rows is None:
        return {0: Tensor.contiguous}
    fields = ("seeds", "positions", "tokens", "temperatures", "top_ks", "top_ps", "min_ps", "logprobs")
    layouts = dict(zip(fields, others, strict=True))
    layouts["tokens"] = tokens = output(name, shape, layouts["tokens"], None, torch.int64)
    args = _abi.SampleArgs(logits=rows, top_k=operator.index(options[1]))
    for field, value in zip(("temperature", "top_p", "min_p"), (options[0], *options[2:]), strict=True):
        setattr(args, field, _views.number(field, value))
    for place, (field, layout) in enumerate(layouts.items(), 1):
        if layout is None:
            continue
        if layout[0] != shape:
            refuse(name, f"expected {field} to have one element for each row of the logits", layout, logits)
        is_index = field in ("seeds", "positions", "tokens", "top_ks")
        view = _views.indices(name, layout) if is_index else _views.vector(layout)
        if view is None:
            if field in ("tokens", "logprobs"):
                refuse(name, "expected outputs whose elements are evenly spaced", layout)
            return {place: Tensor.contiguous}
        setattr(args, field, view)
    return prepared(function_of(name), args, tokens)


@hidden_from_dynamo
def sample(
    logits: Tensor,
    seeds: Tensor,
    positions: Tensor,
    *,
    temperature: float | Tensor = 1.0,
    top_k: int | Tensor = 0,
    top_p: float | Tensor = 1.0,
    min_p: float | Tensor = 0.0,
    logprobs_out: Tensor | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """A token for each row of logits. It depends only on that row, its options, its seed and its position.

    Each option is a number, or a tensor with an element for each row. A temperature of 0 is greedy.
    `logprobs_out` receives the logarithm of the probability that each token was drawn with.
    """
    options: list[Any] = [temperature, top_k, top_p, min_p]
    tensors: list[Any] = [logits, seeds, positions, out, None, None, None, None, logprobs_out]
    for place, option in enumerate(options):
        if type(option) not in (float, int) and isinstance(option, Tensor):
            tensors[4 + place], options[place] = option, 0
    if logprobs_out is not None:
        torch._C._increment_version((logprobs_out,))
    return run("sample", _plan_sample, tuple(options), 3, tensors)
