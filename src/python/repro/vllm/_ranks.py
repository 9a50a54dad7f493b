"""Tensor parallelism. vLLM's process group only moves bytes, and our kernel adds."""

import torch
from torch import Tensor
from vllm.distributed import get_tp_group

from repro import ops
from repro.distributed._slices import exchange

_MOST_ROWS_TO_GATHER = 64


def rank() -> int:
    return int(get_tp_group().rank_in_group)


def count() -> int:
    return int(get_tp_group().world_size)


def join_columns(x: Tensor) -> Tensor:
    joined: Tensor = get_tp_group().all_gather(x, -1)
    return joined


def add_up(partial: Tensor, bias: Tensor | None, dtype: torch.dtype) -> Tensor:
    """The sum of the ranks' matrices by the tree. Both ways give the same bits."""
    group, ranks, (rows, width) = get_tp_group(), count(), partial.shape
    # One collective is quicker for a few rows. It is also the one that vLLM has prepared for CUDA graphs.
    if rows <= _MOST_ROWS_TO_GATHER or (partial.is_cuda and torch.cuda.is_current_stream_capturing()):
        partials = group.all_gather(partial, 0).view(ranks, rows, width)
        return ops.combine_partials(partials, bias=bias, out_dtype=dtype)
    if rows % ranks:
        partial = torch.nn.functional.pad(partial, (0, 0, 0, -rows % ranks))
    partials = exchange(partial.view(ranks, -1, width), group.device_group)
    total: Tensor = group.all_gather(ops.combine_partials(partials, bias=bias, out_dtype=dtype), 0)
    return total[:rows]
