"""Each element's sum over the ranks."""

import torch.distributed as dist
from torch import Tensor

from repro._library import MODES, Mode, code_of
from repro._tensors import aligned, hidden_from_dynamo
from repro.distributed._agreement import begin
from repro.distributed._arguments import Group, require_alike
from repro.distributed._slices import as_slices, combine, exchange, gather, slice_capacity


@hidden_from_dynamo
def all_reduce(tensor: Tensor, mode: Mode = "ordered", group: Group = None, *, check: bool = False) -> None:
    """Replaces each element by its sum over the ranks.

    "ordered" adds adjacent ranks, then pairs of pairs, in float32 (float64 for float64). Either mode rounds
    into the tensor's dtype once, and gives the same bits at any length. Autograd does not see the call.
    """
    begin("all_reduce", lambda: _describe_sum(tensor, mode), group, check)
    ranks = dist.get_world_size(group)
    dense = tensor.detach().contiguous()
    for piece in dense.view(-1).split(slice_capacity(tensor.dtype, ranks) * ranks) if dense.numel() else ():
        slices = as_slices(piece, ranks)
        inbox = exchange(slices, group)
        combine(inbox, inbox[0], mode)
        gather(inbox[0], slices, piece, group)
    if not tensor.is_contiguous():
        tensor.detach().copy_(dense)


@hidden_from_dynamo
def reduce_scatter(
    tensor: Tensor, mode: Mode = "ordered", group: Group = None, *, check: bool = False
) -> Tensor:
    """As `all_reduce`, for this rank's slice of a contiguous tensor alone. Returns a flat view of that slice.

    Slices have ceil(numel / ranks) elements; the last ones may be short or empty.
    """

    def describe() -> str:
        description = _describe_sum(tensor, mode)
        if not tensor.is_contiguous() or aligned(tensor) is not tensor:
            raise ValueError("the tensor must be contiguous, and at a multiple of its element's size")
        return description

    begin("reduce_scatter", describe, group, check)
    rank, ranks = dist.get_rank(group), dist.get_world_size(group)
    flat = tensor.detach().view(-1)
    pitch = -(-len(flat) // ranks)
    capacity = slice_capacity(tensor.dtype, ranks)
    own = flat[rank * pitch : (rank + 1) * pitch]
    for first in range(0, pitch, capacity):
        end = min(first + capacity, pitch)
        if len(flat) == ranks * pitch:
            slices = flat.view(ranks, pitch)[:, first:end].contiguous()
        else:
            slices = flat.new_zeros(ranks, end - first)
            for peer, row in enumerate(slices):
                held = flat[peer * pitch + first : peer * pitch + end]
                row[: len(held)] = held
        combine(exchange(slices, group), own[first:end], mode)
    return own


def _describe_sum(tensor: Tensor, mode: str) -> str:
    require_alike(tensor)
    code_of("mode", mode, MODES)
    return f"{list(tensor.shape)} {tensor.dtype}, {mode}"
