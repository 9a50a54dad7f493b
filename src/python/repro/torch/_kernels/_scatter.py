"""Sums at given indices, which are also the gradients of indexing and of embeddings.

The library skips an index that is out of range. So each index first picks from a range of numbers, by
PyTorch's own kernel, which refuses a bad one as it usually does.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from repro import ops
from repro._tensors import FLOATS, accumulator_type, wrap_dim
from repro.torch._arguments import refuse
from repro.torch._report import NotOurs

_MOST_INDICES, _MOST_ROWS = 1 << 30, 1 << 31


def _require_floats(name: str, x: Tensor, source: Tensor) -> None:
    if x.dtype not in FLOATS:
        raise NotOurs
    if source.dtype is not x.dtype:
        refuse(name, "expected the source to have the same dtype as the tensor", source, x)


def _add_rows(x: Tensor, leading: int, rows: Tensor, source: Tensor) -> None:
    """x's leading dimensions count its rows."""
    count = math.prod(x.shape[:leading])
    if rows.numel() > _MOST_INDICES or count > _MOST_ROWS:
        raise NotOurs
    dense = x.contiguous()
    ops.scatter_add(dense.view(count, *x.shape[leading:]), rows, source)
    if dense is not x:
        x.copy_(dense)


def index_add_(x: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1) -> Tensor:
    _require_floats("index_add", x, source)
    dim = wrap_dim(dim, x.ndim)
    table, terms = (torch.atleast_1d(given).movedim(dim, 0) for given in (x, source))
    if index.ndim > 1 or terms.shape != (index.numel(), *table.shape[1:]):
        refuse("index_add", f"expected a slice of the source along {dim} for each index", x, index, source)
    rows = torch.arange(len(table), device=x.device).index_select(0, index)
    _add_rows(table, 1, rows, terms if alpha == 1 else terms.to(accumulator_type(x.dtype)) * alpha)
    return x


def scatter_add_(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    _require_floats("scatter_add", x, source)
    dim = wrap_dim(dim, x.ndim)
    if not index.numel():
        return x
    table, index, source = torch.atleast_1d(x, index, source)
    if not table.ndim == index.ndim == source.ndim or any(map(int.__gt__, index.shape, source.shape)):
        refuse(
            "scatter_add",
            "expected as many dimensions in each, and an element for each index",
            x,
            index,
            source,
        )
    terms = source[tuple(map(slice, index.shape))]
    if dim == 0 and index.shape[1:] == table.shape[1:] and not any(index.stride()[1:]):
        return index_add_(x, 0, index.as_strided(index.shape[:1], index.stride()[:1]), terms)

    def counting(along: int, size: int) -> Tensor:
        step = math.prod(table.shape[along + 1 :])
        return (torch.arange(size, device=x.device) * step).view(size, *[1] * (table.ndim - along - 1))

    places = counting(dim, table.shape[dim]).expand(table.shape).gather(dim, index)
    for other, size in enumerate(index.shape):
        if other != dim:
            places += counting(other, size)
    _add_rows(table, table.ndim, places, terms)
    return x


def index_put_(
    x: Tensor,
    indices: Sequence[Tensor | None],
    values: Tensor,
    accumulate: bool = False,
    unsafe: bool = False,
) -> Tensor:
    if not accumulate:
        raise NotOurs
    _require_floats("index_put", x, values)
    indices = list(indices)
    while indices and indices[-1] is None:
        indices.pop()
    masks = (torch.bool, torch.uint8)
    leading = sum(index.ndim if index is not None and index.dtype in masks else 1 for index in indices)
    rows = torch.arange(math.prod(x.shape[:leading]), device=x.device).view(x.shape[:leading])
    if indices:
        rows = torch.ops.aten.index.Tensor(rows, indices)
    values = values if values.ndim else values.to(x.device)
    _add_rows(x, leading, rows, values.expand((*rows.shape, *x.shape[leading:])))
    return x


def embedding_backward(grad: Tensor, indices: Tensor, count: int, padding: int, by_frequency: bool) -> Tensor:
    if grad.dtype not in FLOATS:
        raise NotOurs
    table = grad.new_zeros(count, grad.shape[-1])
    rows = indices.masked_fill(indices == padding, -1)
    if by_frequency:
        uses = torch.zeros(count, dtype=torch.int64, device=grad.device)
        uses.index_add_(0, indices.flatten(), uses.new_ones(indices.numel()))
        grad = grad.to(accumulator_type(grad.dtype)) / uses[indices].unsqueeze(-1)
    _add_rows(table, 1, rows, grad)
    return table
