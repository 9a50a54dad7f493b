"""The exact sum, or dot, of an array that is sharded in any way."""

import torch
from torch import Tensor

from repro._tensors import hidden_from_dynamo
from repro.distributed._agreement import agree
from repro.distributed._arguments import Group, require_alike, require_float
from repro.ops import Accumulator


@hidden_from_dynamo
def sum(tensor: Tensor, group: Group = None, *, dtype: torch.dtype | None = None) -> Tensor:
    """The exact sum of all the ranks' elements, rounded once, however they are shared out.

    It is always checked, waits for the GPU, and has no gradient.
    """
    return _exact_total("sum", (tensor,), dtype or tensor.dtype, group)


@hidden_from_dynamo
def dot(x: Tensor, y: Tensor, group: Group = None, *, dtype: torch.dtype | None = None) -> Tensor:
    """As `sum`, of the products of x's and y's elements."""
    return _exact_total("dot", (x, y), dtype or x.dtype, group)


def _saved_sum(factors: tuple[Tensor, ...]) -> bytes:
    require_alike(*factors)
    if factors[0].shape != factors[-1].shape:
        raise ValueError(f"x is {list(factors[0].shape)} but y is {list(factors[-1].shape)}")
    total = Accumulator()
    if len(factors) == 1:
        total.add(*factors)
    else:
        total.add_products(*factors)
    return total.save()


def _exact_total(operation: str, factors: tuple[Tensor, ...], dtype: torch.dtype, group: Group) -> Tensor:
    def prepare() -> tuple[str, bytes]:
        require_float(dtype)
        return f"shards into {dtype}", _saved_sum(factors)

    total = Accumulator()
    for saved in agree(operation, prepare, group):
        total.merge(Accumulator.load(saved))
    return total.round(dtype).to(factors[0].device)
