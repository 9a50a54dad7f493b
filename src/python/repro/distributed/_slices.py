"""The three steps of a sum: send slice r to rank r, add there, and gather the results."""

import torch
import torch.distributed as dist
from torch import Tensor

from repro import ops
from repro._library import Mode
from repro.distributed._arguments import Group

_PIECE_BYTES = 32 << 20  # bounds the temporary tensors
_SLICE_UNIT = 8  # elements, so that slices keep 16-byte alignment

# PyTorch has renamed it.
_all_gather = getattr(dist, "all_gather_single", dist.all_gather_into_tensor)


def slice_capacity(dtype: torch.dtype, ranks: int) -> int:
    return slice_length(_PIECE_BYTES // dtype.itemsize, ranks)


def slice_length(elements: int, ranks: int) -> int:
    return -(-elements // (ranks * _SLICE_UNIT)) * _SLICE_UNIT


def as_slices(flat: Tensor, ranks: int) -> Tensor:
    """A row for each rank: a view, or a copy if it needs padding."""
    padding = slice_length(len(flat), ranks) * ranks - len(flat)
    return (torch.nn.functional.pad(flat, (0, padding)) if padding else flat).view(ranks, -1)


def exchange(slices: Tensor, group: Group) -> Tensor:
    """Sends row r to rank r. Row r of the result came from rank r."""
    inbox = torch.empty_like(slices)
    dist.all_to_all_single(_bytes_of(inbox), _bytes_of(slices), group=group)
    return inbox


def combine(inbox: Tensor, out: Tensor, mode: Mode, beta: float = 0.0) -> None:
    """Adds up the first `len(out)` columns."""
    ops.combine_partials(inbox[:, : len(out)], beta=beta, mode=mode, out=out)


def gather(own: Tensor, slices: Tensor, flat: Tensor, group: Group) -> None:
    """Fills `flat` with every rank's own slice. `slices` is `as_slices` of it."""
    _all_gather(_bytes_of(slices), _bytes_of(own), group)
    if slices.numel() != flat.numel():
        flat.copy_(slices.view(-1)[: flat.numel()])


def _bytes_of(tensor: Tensor) -> Tensor:
    return tensor.view(-1).view(torch.uint8)
