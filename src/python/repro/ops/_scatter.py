"""Adding rows into a table, and sorting tokens by expert."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from repro import _abi
from repro._library import Error
from repro._tensors import empty, hidden_from_dynamo
from repro.ops import _views
from repro.ops._call import Plan, function_of, prepared, run
from repro.ops._views import ADDRESS, Layout, as_one, dense, dtype_code, refuse


class ExpertRouting(NamedTuple):
    tokens: Tensor  # int64: `x[tokens]` is the grouped product's input
    group_ends: Tensor  # int32, for `grouped_gemm`
    rows: Tensor  # int32, for `combine_experts`


def _as_matrix(layout: Layout, leading: int) -> _abi.Matrix | None:
    """The leading dimensions make the rows, and the others the columns."""
    rows, cols = as_one(range(leading), layout), as_one(range(leading, len(layout[0])), layout)
    return rows and cols and _abi.Matrix(ADDRESS, dtype_code(layout[2]), rows[0], cols[0], rows[1], cols[1])


def _plan_scatter_add(name: str, _: None, source: Layout, indices: Layout, out: Layout) -> Plan:
    if not out[0] or source[0] != (*indices[0], *out[0][1:]):
        refuse(name, "expected a source with a row of the table for each index", out, indices, source)
    rows, places, table = (
        _as_matrix(source, len(indices[0])),
        _views.indices(name, indices),
        _as_matrix(out, 1),
    )
    if table is None:
        refuse(name, "expected a table whose rows have evenly spaced elements", out)
    if rows is None or places is None:
        return {0 if rows is None else 1: Tensor.contiguous}
    return prepared(function_of(name), _abi.ScatterAddArgs(source=rows, indices=places, out=table), out)


@hidden_from_dynamo
def scatter_add(table: Tensor, indices: Tensor, source: Tensor) -> Tensor:
    """Adds `source[i]` to `table[indices[i]]`, in place, and returns the table.

    The order of the indices changes no bit. An index outside the table, such as -1, is skipped.
    """
    return run("scatter_add", _plan_scatter_add, None, 2, [source, indices, table])


def _plan_sort_by_expert(
    name: str, _: None, experts: Layout, _tokens: None, ends: Layout, rows: Layout
) -> Plan:
    choices, tokens = _views.indices(name, experts), dense((math.prod(experts[0]),), torch.int64)
    if choices is None:
        return {0: Tensor.contiguous}
    args = _abi.SortByExpertArgs(experts=choices, tokens=_views.indices(name, tokens))
    args.group_ends, args.rows = _views.vector(ends), _views.matrix(rows)
    return prepared(function_of(name), args, tokens)


@hidden_from_dynamo
def sort_by_expert(experts: Tensor, count: int) -> ExpertRouting:
    """Sorts the tokens' choices among `count` experts. `experts` has a row for each token, as from `top_k`.

    A choice that names no expert, such as -1, goes after the last group, and its entry in `rows` is -1.
    """
    shape = tuple(experts.shape)
    if len(shape) != 2 or count < 0:
        raise Error(
            f"sort_by_expert: expected a matrix and a count of experts, but got {list(shape)} and {count}"
        )
    ends, rows = (
        empty(experts, (count,), (1,), torch.int32),
        empty(experts, shape, (shape[1], 1), torch.int32),
    )
    tokens = run("sort_by_expert", _plan_sort_by_expert, None, 1, [experts, None, ends, rows])
    return ExpertRouting(tokens, ends, rows)
