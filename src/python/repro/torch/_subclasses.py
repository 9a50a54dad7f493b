"""rms_norm and attention of tensor subclasses.

Both are operators of our own, which a subclass that unwraps its tensors for any operator runs as they are. A
DTensor has a rule for each operator that it knows, so its shards are taken out here. Any other subclass that
refuses gets PyTorch's operators, which are routed or reported in their turn.
"""

import math
import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from repro._library import Error
from repro.torch._kernels import _attention, _norms
from repro.torch._operators import Function
from repro.torch._report import NotOurs


def is_dtensor(x: Tensor) -> bool:
    # Importing it takes a second, and whoever has a DTensor has done so.
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(x, module.DTensor)


def _or_refused(function: Function, *args: Any, **kwargs: Any) -> Tensor | None:
    try:
        result: Tensor = function(*args, **kwargs)
    except (Error, NotOurs):
        raise
    except Exception:
        # Subclasses agree on no exception for an operator that they do not know.
        if not any(
            isinstance(x, Tensor) and torch._C._dispatch_keys(x).has(torch.DispatchKey.Python) for x in args
        ):
            raise
        return None
    return result


def _shard(x: Any, cuts: Sequence[int | None], shared: Sequence[int | None]) -> Tensor:
    """This rank's part of x, cut along one dimension, or none, for each dimension of the mesh.

    Where the work is `shared` out and x is not, each rank gets a part of x's gradient.
    """
    from torch.distributed.tensor import Partial, Replicate, Shard

    if not is_dtensor(x):
        raise NotOurs
    placements = [Replicate() if cut is None else Shard(x.ndim + cut) for cut in cuts]
    gradients = [
        Partial() if cut is None and work is not None else placement
        for placement, cut, work in zip(placements, cuts, shared, strict=True)
    ]
    if list(x.placements) != placements:
        # In inference mode, torch 2.11 cannot redistribute a tensor that requires a gradient.
        x = x.clone() if x.requires_grad and torch.is_inference_mode_enabled() else x
        x = x.redistribute(placements=placements)
    local: Tensor = x.to_local(grad_placements=gradients)
    return local


def _joined(local: Tensor, like: Any, cuts: Sequence[int | None], shape: Sequence[int]) -> Tensor:
    from torch.distributed.tensor import DTensor, Replicate, Shard

    placements = [Replicate() if cut is None else Shard(len(shape) + cut) for cut in cuts]
    # Models `view` the transpose of attention's result, so the whole is laid out as its shards are.
    order = sorted(range(local.ndim), key=local.stride().__getitem__, reverse=True)
    strides = tuple(math.prod(shape[d] for d in order[order.index(dim) + 1 :]) for dim in range(local.ndim))
    return DTensor.from_local(local, like.device_mesh, placements, shape=torch.Size(shape), stride=strides)


def _cuts(x: Any, whole_dims: int) -> list[int | None]:
    """The dimensions along which x is sharded, counted from the end, but for the last `whole_dims`."""
    from torch.distributed.tensor import Shard

    dims = [placement.dim - x.ndim if type(placement) is Shard else None for placement in x.placements]
    return [dim if dim is not None and dim < -whole_dims else None for dim in dims]


def rms_norm(
    x: Tensor, shape: Sequence[int], weight: Tensor | None = None, epsilon: float | None = None
) -> Tensor:
    if is_dtensor(x):
        cuts = _cuts(x, len(shape))
        weight = None if weight is None else _shard(weight, [None] * len(cuts), cuts)
        return _joined(rms_norm(_shard(x, cuts, cuts), shape, weight, epsilon), x, cuts, x.shape)
    result = _or_refused(_norms.rms_norm_in_steps, x, shape, weight, epsilon)
    if result is None:
        raise NotOurs
    return result


def _attention_of_shards(
    query: Any, key: Tensor, value: Tensor, mask: Tensor | None, *args: Any, **options: Any
) -> Tensor:
    if torch.ops.aten._scaled_dot_product_flash_attention.default in query._op_dispatcher._custom_op_handlers:
        raise NotOurs  # context parallelism, which reorders the tokens
    mesh, others = query.device_mesh, [x for x in (key, value, mask) if x is not None]

    def size(x: Tensor, dim: int) -> int:
        return x.shape[dim] if -dim <= x.ndim else 1

    def lines_up(dim: int) -> bool:
        """Whether each shard of the queries needs just the same shard of the others, or all of them."""
        ranks = math.prod(mesh.size(axis) for axis, cut in enumerate(wanted) if cut == dim)
        even = size(query, dim) % ranks == 0
        return all(
            size(x, dim) in (1, size(query, dim)) or (even and size(x, dim) % ranks == 0) for x in others
        )

    wanted = _cuts(query, 2)
    cuts = [dim if dim is not None and size(query, dim) > 1 and lines_up(dim) else None for dim in wanted]
    shards = [
        None if x is None else _shard(x, [dim if dim and size(x, dim) > 1 else None for dim in cuts], cuts)
        for x in (query, key, value, mask)
    ]
    local = attention(*shards, *args, **options)
    shape = [query.shape[dim] if dim in cuts else local.shape[dim] for dim in range(-local.ndim, 0)]
    return _joined(local, query, cuts, shape)


def attention(
    query: Any, key: Any, value: Any, mask: Tensor | None = None, *args: Any, **options: Any
) -> Tensor:
    if is_dtensor(query):
        return _attention_of_shards(query, key, value, mask, *args, **options)
    result = _or_refused(_attention.attention_in_steps, query, key, value, mask, *args, **options)
    if result is None:
        if mask is not None and mask.dtype is torch.bool:
            mask = torch.zeros_like(mask, dtype=query.dtype).masked_fill(~mask, -math.inf)
        result = torch.ops.aten._scaled_dot_product_attention_math(query, key, value, mask, *args, **options)[
            0
        ]
    return result
