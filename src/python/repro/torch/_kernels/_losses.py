"""Losses that reduce. PyTorch's own kernel gives each element's term, and our sum adds them."""

from typing import Any

import torch
from torch import Tensor

from repro._tensors import FLOATS, accumulator_type
from repro.torch._kernels._reductions import mean, sum_of
from repro.torch._operators import Function
from repro.torch._report import NotOurs

_NONE, _MEAN = 0, 1  # of `reduction`


def elementwise_loss(name: str) -> Function:
    operator = getattr(torch.ops.aten, name).default
    place = [argument.name for argument in operator._schema.arguments].index("reduction")

    def kernel(*args: Any) -> Tensor:
        reduction, dtype = args[place] if place < len(args) else _MEAN, torch.result_type(*args[:2])
        if reduction == _NONE or dtype not in FLOATS:
            raise NotOurs
        tensors = [x if x is None else x.to(accumulator_type(dtype)) for x in args[:place]]
        terms = operator(*tensors, *[None] * (place - len(tensors)), _NONE, *args[place + 1 :])
        return (mean if reduction == _MEAN else sum_of)(terms).to(dtype)

    kernel.__name__ = name
    return kernel


def likelihood_loss(name: str) -> Function:
    """The kernel of `nll_loss_forward` or `nll_loss2d_forward`: the loss, and the targets' total weight."""
    operator = getattr(torch.ops.aten, name).default

    def kernel(
        x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int
    ) -> tuple[Tensor, Tensor]:
        if reduction == _NONE or x.dtype not in FLOATS:
            raise NotOurs
        wide = accumulator_type(x.dtype)
        total = sum_of(operator(x, target, weight, _NONE, ignored)[0], dtype=wide)
        skipped = target.long() == ignored
        if weight is None:
            count = (~skipped).sum().to(wide)
        else:
            weights = weight.flatten()[target.long().masked_fill(skipped, 0)]
            count = sum_of(weights.masked_fill(skipped, 0), dtype=wide)
        return (total / count if reduction == _MEAN else total).to(x.dtype), count.to(x.dtype)

    return kernel
