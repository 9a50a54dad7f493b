"""Looking up rows of a table, and rotary position embeddings."""

from typing import Any

import torch
from torch import Tensor

from repro import _abi
from repro._library import PAIRINGS, Pairing, code_of
from repro._tensors import hidden_from_dynamo
from repro.ops import _views
from repro.ops._call import Plan, function_of, prepared, run
from repro.ops._packed import PackedWeights, plan_decode
from repro.ops._views import Layout, output, refuse


def _plan_gather(name: str, options: Any, table: Layout, indices: Layout, out: Layout | None) -> Plan:
    zero_outside, dtype = options
    if len(table[0]) != 2:
        refuse(name, "expected the table to be a matrix", table)
    index_view = _views.indices(name, indices)
    if index_view is None:
        return {1: Tensor.contiguous}
    out = output(name, (*indices[0], table[0][1]), out, dtype, table[2])
    rows = _views.folded(out) or refuse(name, "expected an out whose rows are evenly spaced", out)
    args = _abi.GatherRowsArgs(0, _views.matrix(table), index_view, rows, bool(zero_outside))
    return prepared(function_of(name), args, out)


def _tokens_first(layout: Layout, heads_first: bool) -> Layout:
    shape, strides = (
        (*sizes[:-3], sizes[-2], sizes[-3], sizes[-1]) if heads_first else sizes for sizes in layout[:2]
    )
    return shape, strides, layout[2]


def _plan_rope(
    name: str,
    options: Any,
    x: Layout,
    given: Layout | None,
    positions: Layout | None,
    frequencies: Layout | None,
    cos: Layout | None,
    sin: Layout | None,
) -> Plan:
    pairing, round_each_step, scale, heads_first = options
    if len(x[0]) not in (3, 4):
        refuse(name, "expected an x of 3 or 4 dimensions", x)
    if (cos is None) != (sin is None) or (cos is None) == (frequencies is None) or not (positions or cos):
        raise TypeError("rope: pass positions and frequencies, or cos and sin with or without positions")
    if _views.number("scale", scale) == 0:
        raise ValueError("scale is 0, but must not be")
    out = output(name, x[0], given, None, x[2])
    x_view, out_view = _tokens_first(x, heads_first), _tokens_first(out, heads_first)
    if given is None:  # with each token's heads together, as attention reads them
        out_view = output(name, x_view[0], None, None, x[2])
        out = _tokens_first(out_view, heads_first)
    args = _abi.RopeArgs(0, _views.strided(x_view), _views.strided(out_view))
    args.pairing, args.scale = code_of("pairing", pairing, PAIRINGS), scale
    args.round_each_step = bool(round_each_step)

    tokens = tuple(x_view[0][:-2])
    if any(table is not None and len(table[0]) < 2 for table in (cos, sin)):
        refuse(name, "expected cos and sin to have a row for each token or position", cos, sin)
    for entries in [positions[0]] if positions else [table[0][:-1] for table in (cos, sin) if table]:
        if tuple(entries) not in (tokens, tokens[-1:], (1, tokens[-1])):
            refuse(name, f"expected an entry for each of {list(tokens)} tokens", positions or cos)
    if frequencies is not None and len(frequencies[0]) != 1:
        refuse(name, "expected the frequencies to be a vector", frequencies)
    views = {
        "positions": _views.indices(name, positions) if positions else _abi.Vector(),
        "frequencies": _views.vector(frequencies),
        "cos": _views.folded(cos) if cos else _abi.Matrix(),
        "sin": _views.folded(sin) if sin else _abi.Matrix(),
    }
    if uneven := [place for place, view in enumerate(views.values(), 2) if view is None]:
        return dict.fromkeys(uneven, Tensor.contiguous)
    for field, view in views.items():
        setattr(args, field, view)
    return prepared(function_of(name), args, out)


@hidden_from_dynamo
def gather_rows(
    table: Tensor | PackedWeights,
    indices: Tensor,
    *,
    zero_outside: bool = False,
    out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """`table[indices]`, for int32 or int64 indices of any shape.

    An index outside the table, even -1, gives zeros with `zero_outside`. Otherwise a CPU refuses it, and a
    GPU gives NaN. A packed table gives the rows of `decode_weights`, with one expert's after another's.
    """
    if type(table) is PackedWeights:
        options = (tuple(table.layout), zero_outside, out_dtype)
        return run("gather_rows", plan_decode, options, 1, [table.data, out, indices])
    return run("gather_rows", _plan_gather, (zero_outside, out_dtype), 2, [table, indices, out])


@hidden_from_dynamo
def rope(
    x: Tensor,
    positions: Tensor | None = None,
    frequencies: Tensor | None = None,
    *,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    pairing: Pairing = "halves",
    round_each_step: bool = False,
    scale: float = 1.0,
    heads_first: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Turns pair i of each head of x, `[batch, tokens, heads, width]`, by `position * frequencies[i]`.

    The batch may be left out. Tables `cos` and `sin`, with a column for each pair, may stand in for the
    frequencies. They have a row for each position, or without `positions` for each token. `round_each_step`
    rounds where transformers' Llama does.
    """
    options = (pairing, round_each_step, scale, heads_first)
    return run("rope", _plan_rope, options, 1, [x, out, positions, frequencies, cos, sin])
