"""Products with PyTorch's int4 and int8 weights. Each has the bits of `linear` with the decoded weights."""

import weakref
from typing import NamedTuple

import torch
from torch import Tensor

from repro import ops
from repro._tensors import HALVES
from repro.ops._torch_int4 import reader_of
from repro.torch._arguments import refuse, require_factors, require_one_device
from repro.torch._report import NotOurs
from repro.torch._settings import for_product

_ACTIVATIONS = HALVES | {torch.float32}


class _Repacked(NamedTuple):
    sources: list[Tensor]  # copies of the bytes that it was made from
    weights: ops.PackedWeights


# By a weight's memory, and then by its place there and its arguments.
repacked: weakref.WeakKeyDictionary[torch.UntypedStorage, dict[object, _Repacked]] = (
    weakref.WeakKeyDictionary()
)


def _linear(x: Tensor, weight: Tensor | ops.PackedWeights) -> Tensor:
    mode, split_k, arithmetic = for_product(x)
    has_kernel = x.dtype in HALVES and mode == "ordered" and not (x.is_cuda and arithmetic == "ieee")
    if isinstance(weight, ops.PackedWeights) and not has_kernel:
        weight = ops.decode_weights(weight, out_dtype=x.dtype)
    return ops.linear(x, weight, mode=mode, split_k=split_k, arithmetic=arithmetic)


def int8_mm(x: Tensor, weight: Tensor, scales: Tensor) -> Tensor:
    """Decoding takes no longer than packing would, and serves any K."""
    if x.dtype not in _ACTIVATIONS or scales.dtype not in _ACTIVATIONS:
        raise NotOurs
    if (x.ndim, scales.ndim, weight.dtype) != (2, 1, torch.int8) or weight.shape != (
        *scales.shape,
        x.shape[1],
    ):
        refuse("_weight_int8pack_mm", "expected M x K, N x K of int8, and N scales", x, weight, scales)
    # Unless the scales have x's type, the rule rounds a weight into float32 first.
    decoded = weight.to(x.dtype if scales.dtype is x.dtype else torch.float32)
    return _linear(x, ops.binary(decoded, scales[:, None], "multiply", out=decoded).to(x.dtype))


def _as_words(x: Tensor) -> Tensor:
    """Its bytes, which are a multiple of 8, in the type that is quickest to compare."""
    data = x.contiguous().view(-1).view(torch.uint8)
    return (data.clone() if data.storage_offset() % 8 else data).view(torch.int64)


def _packed_on_cpu(weight: Tensor, group_size: int, scales_and_zeros: Tensor) -> ops.PackedWeights:
    """Packing takes far longer than a product of a few rows, so its result is kept.

    A write through `.data` or NumPy leaves no trace, so each call compares every byte.
    """
    sources = [_as_words(weight), _as_words(scales_and_zeros)]
    key = (weight.storage_offset(), weight.shape, group_size, scales_and_zeros.shape, scales_and_zeros.dtype)
    known = repacked.setdefault(weight.untyped_storage(), {})
    entry = known.get(key)
    if entry is None or not all(map(torch.equal, entry.sources, sources)):
        weights = ops.pack_torch_int4(weight, scales_and_zeros, group_size=group_size)
        entry = known[key] = _Repacked([x.clone() for x in sources], weights)
    return entry.weights


def int4_mm(x: Tensor, weight: Tensor, group_size: int, scales_and_zeros: Tensor) -> Tensor:
    """It takes the layout of either device on both, so a CPU can replay a GPU's model."""
    require_one_device("_weight_int4pack_mm", x, weight, scales_and_zeros)
    require_factors("_weight_int4pack_mm", x, scales_and_zeros)
    if x.ndim != 2 or scales_and_zeros.shape[2:] != (2,) or scales_and_zeros.shape[1] % 8:
        refuse(
            "_weight_int4pack_mm",
            "expected M x K, and scales and zeros of [groups, N, 2]",
            x,
            scales_and_zeros,
        )
    if x.dtype not in _ACTIVATIONS or x.shape[1] % 16 or reader_of(weight) is None:
        raise NotOurs
    if x.is_cpu:
        return _linear(x, _packed_on_cpu(weight, group_size, scales_and_zeros))
    # A GPU packs at each call, since the comparison would wait for it, and a CUDA graph would skip that.
    return _linear(x, ops.pack_torch_int4(weight, scales_and_zeros, group_size=group_size))
