"""A linear layer whose input features are shared among the ranks."""

from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from repro import ops
from repro._library import ARITHMETICS, Arithmetic, code_of
from repro._tensors import accumulator_type, aligned, hidden_from_dynamo
from repro.distributed._agreement import begin
from repro.distributed._arguments import Group, require_alike, require_float
from repro.distributed._slices import as_slices, combine, exchange, gather, slice_capacity, slice_length


def k_range(k: int, dtype: torch.dtype, split_k: int, group: Group = None) -> slice:
    """The input features, of `k` in all, that this rank holds in a row-parallel layer."""
    require_float(dtype)
    return ops.k_range(k, dtype, rank=dist.get_rank(group), ranks=dist.get_world_size(group), split_k=split_k)


@hidden_from_dynamo
def row_parallel_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    k: int,
    split_k: int,
    arithmetic: Arithmetic | None = None,
    group: Group = None,
    check: bool = False,
) -> Tensor:
    """A linear layer of `k` input features, of which x and the weight hold this rank's `k_range`.

    Every rank gets the bits that `linear` gives on one device, under `repro.torch.enabled` with the same
    `split_k` and `arithmetic`. Every rank passes the whole bias. The backward pass needs no communication.
    """

    def describe() -> str:
        held = k_range(k, x.dtype, split_k, group)
        if weight.ndim != 2 or {x.shape[-1:], weight.shape[-1:]} != {(held.stop - held.start,)}:
            raise ValueError(
                f"x is {list(x.shape)} and the weight {list(weight.shape)}, but with k={k} and "
                f"split_k={split_k} this rank must hold the features from {held.start} to {held.stop}"
            )
        if bias is not None and bias.shape != weight.shape[:1]:
            raise ValueError(f"the bias is {list(bias.shape)} but the weight is {list(weight.shape)}")
        require_alike(x, weight, x if bias is None else bias)
        code_of("arithmetic", arithmetic, ARITHMETICS)
        name = arithmetic or ops.default_arithmetic(x.device, x.dtype)
        shape = [*x.shape[:-1], k]
        return f"{shape} {x.dtype} into {len(weight)} features, {name}, {split_k=}, bias={bias is not None}"

    def multiply(rows: Tensor, partial: Tensor) -> None:
        a, b, rank, ranks = aligned(rows), aligned(weight).T, dist.get_rank(group), dist.get_world_size(group)
        ops.gemm_partial(
            a, b, k=k, rank=rank, ranks=ranks, split_k=split_k, arithmetic=arithmetic, out=partial
        )

    begin("row_parallel_linear", describe, group, check)
    result: Tensor = _RowParallel.apply(x, weight, bias, multiply, group)
    return result


class RowParallelLinear(torch.nn.Module):
    """This rank's share of `whole`. It takes the `features` of the input, and gives the whole output.

    The bits are those of `row_parallel_linear`. The weight is a copy, and the bias is `whole`'s own.
    """

    __module__ = "repro.distributed"  # as a saved model names it

    def __init__(
        self,
        whole: torch.nn.Linear,
        split_k: int,
        group: Group = None,
        *,
        arithmetic: Arithmetic | None = None,
    ) -> None:
        super().__init__()
        self.k, self.split_k, self.group, self.arithmetic = whole.in_features, split_k, group, arithmetic
        self.features = k_range(self.k, whole.weight.dtype, split_k, group)
        share = whole.weight.detach()[:, self.features].clone(memory_format=torch.contiguous_format)
        self.weight = torch.nn.Parameter(share, whole.weight.requires_grad)
        self.bias = whole.bias

    def forward(self, x: Tensor) -> Tensor:
        return row_parallel_linear(
            x,
            self.weight,
            self.bias,
            k=self.k,
            split_k=self.split_k,
            arithmetic=self.arithmetic,
            group=self.group,
        )


class _RowParallel(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        multiply: Callable[[Tensor, Tensor], None],
        group: Group,
    ) -> Tensor:
        ctx.save_for_backward(x, weight)
        rank, ranks, width = dist.get_rank(group), dist.get_world_size(group), len(weight)
        sums_dtype = accumulator_type(x.dtype)
        result = x.new_empty(*x.shape[:-1], width)
        if not result.numel():
            return result
        height = max(slice_capacity(sums_dtype, ranks) * ranks // width, 1)
        for rows, band in zip(_as_rows(x).split(height), _as_rows(result).split(height), strict=True):
            length = slice_length(band.numel(), ranks)
            partial = x.new_empty(ranks, length, dtype=sums_dtype)
            multiply(rows, partial.view(-1)[: band.numel()].view(band.shape))
            # A slice need not start a row. With beta = 1, a bias that is already in c gives the same bits.
            if bias is not None:
                band.copy_(bias)
            slices = as_slices(band.view(-1), ranks)
            own = slices[rank].clone()
            combine(exchange(partial, group), own, "ordered", beta=0.0 if bias is None else 1.0)
            gather(own, slices, band.view(-1), group)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        rows = _as_rows(gradient)
        return (
            gradient @ weight if ctx.needs_input_grad[0] else None,
            rows.T @ _as_rows(x) if ctx.needs_input_grad[1] else None,
            rows.sum(0) if ctx.needs_input_grad[2] else None,
            None,
            None,
        )


def _as_rows(tensor: Tensor) -> Tensor:
    return tensor.reshape(tensor.shape[:-1].numel(), tensor.shape[-1])
