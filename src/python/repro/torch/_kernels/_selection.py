"""Top-k and sorting, in which the lowest index wins a tie."""

import torch
from torch import Tensor

from repro import ops
from repro._tensors import FLOATS
from repro.torch._report import NotOurs


def topk(
    x: Tensor, k: int, dim: int = -1, largest: bool = True, in_order: bool = True
) -> tuple[Tensor, Tensor]:
    if not x.ndim or not 0 <= k <= x.size(dim):
        raise NotOurs
    if x.dtype in FLOATS:
        values, indices = ops.top_k(x, k, dim, largest=largest)
    else:
        values, indices = (
            y.narrow(dim, 0, k) for y in torch.sort(x, stable=True, dim=dim, descending=largest)
        )
    return values.contiguous(), indices.contiguous()


def sort(
    x: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = False
) -> tuple[Tensor, Tensor]:
    if x.dtype in FLOATS and x.ndim:
        return topk(x, x.size(dim), dim, descending)
    if stable:
        raise NotOurs  # a stable sort of integers has one result
    return torch.sort(x, stable=True, dim=dim, descending=descending)
