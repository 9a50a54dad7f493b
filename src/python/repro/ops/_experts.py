"""The weighted sum that ends a mixture of experts."""

import torch
from torch import Tensor

from repro import _abi
from repro._tensors import hidden_from_dynamo
from repro.ops._call import Plan, function_of, prepared, run
from repro.ops._views import Layout, matrix, output, refuse


def _plan(
    name: str, dtype: torch.dtype | None, outputs: Layout, rows: Layout, weights: Layout, out: Layout | None
) -> Plan:
    if any(len(layout[0]) != 2 for layout in (outputs, rows, weights)):
        refuse(name, "expected three matrices", outputs, rows, weights)
    out = output(name, (rows[0][0], outputs[0][1]), out, dtype, outputs[2])
    args = _abi.CombineExpertsArgs(
        outputs=matrix(outputs), rows=matrix(rows), weights=matrix(weights), out=matrix(out)
    )
    return prepared(function_of(name), args, out)


@hidden_from_dynamo
def combine_experts(
    outputs: Tensor,
    rows: Tensor,
    weights: Tensor,
    *,
    out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """Row t is the sum of `weights[t, s] * outputs[rows[t, s]]`, in the order of the slots s.

    `rows` is int32. A slot whose row lies outside `outputs`, such as -1, is skipped.
    """
    return run("combine_experts", _plan, out_dtype, 3, [outputs, rows, weights, out])
