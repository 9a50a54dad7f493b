"""Rows in GGUF's Q8_0 blocks, as for a quantised cache."""

import torch
from torch import Tensor

from repro import _abi
from repro._tensors import hidden_from_dynamo
from repro.ops._call import Plan, function_of, prepared, run
from repro.ops._views import Layout, indices, matrix, output, refuse

_VALUES, _BYTES = 32, 34


def _plan_quantise(name: str, _: None, x: Layout, out: Layout | None, rows: Layout | None) -> Plan:
    if len(x[0]) != 2:
        refuse(name, "expected a matrix", x)
    if rows is None:
        count, targets = x[0][0], _abi.Vector()
    elif out is None or len(out[0]) != 2:
        refuse(name, "expected out to be a matrix, which rows can index", rows)
    elif (view := indices(name, rows)) is None:
        return {2: Tensor.contiguous}
    else:
        count, targets = out[0][0], view
    out = output(name, (count, x[0][1] // _VALUES * _BYTES), out, None, torch.int8)
    return prepared(function_of(name), _abi.QuantiseArgs(0, matrix(x), matrix(out), targets), out)


def _plan_dequantise(name: str, dtype: torch.dtype | None, blocks: Layout, out: Layout | None) -> Plan:
    if len(blocks[0]) != 2:
        refuse(name, "expected a matrix", blocks)
    out = output(name, (blocks[0][0], blocks[0][1] // _BYTES * _VALUES), out, dtype, torch.float32)
    return prepared(function_of(name), _abi.DequantiseArgs(0, matrix(blocks), matrix(out)), out)


@hidden_from_dynamo
def quantise_q8_0(x: Tensor, *, rows: Tensor | None = None, out: Tensor | None = None) -> Tensor:
    """Each 32 values of a row become 34 bytes of int8.

    With `rows`, row i goes to row `rows[i]` of `out`. One outside `out`, such as -1, is skipped.
    """
    return run("quantise_q8_0", _plan_quantise, None, 1, [x, out, rows])


@hidden_from_dynamo
def dequantise_q8_0(
    blocks: Tensor, *, out: Tensor | None = None, out_dtype: torch.dtype | None = None
) -> Tensor:
    """The values of such blocks, in float32 unless another type is asked for."""
    return run("dequantise_q8_0", _plan_dequantise, out_dtype, 1, [blocks, out])
