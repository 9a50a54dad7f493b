"""Products with PyTorch's int4 and int8 weights. Each has the bits of `linear` with the decoded weights.

Nothing is kept between calls: a write through `.data`, NumPy or a CUDA graph leaves no trace on a tensor, so
a packed copy could go stale unnoticed.
"""

import torch
from torch import Tensor

from repro import ops
from repro._tensors import HALVES
from repro.ops._torch_int4 import reader_of
from repro.torch._arguments import refuse, require_factors, require_one_device
from repro.torch._report import NotOurs
from repro.torch._settings import for_product

_ACTIVATIONS = HALVES | {torch.float32}


def _linear(x: Tensor, weight: Tensor | ops.PackedWeights) -> Tensor:
    mode, split_k, arithmetic = for_product(x)
    has_kernel = x.dtype in HALVES and mode == "ordered" and not (x.is_cuda and arithmetic == "ieee")
    if isinstance(weight, ops.PackedWeights) and not has_kernel:
        weight = ops.decode_weights(weight, out_dtype=x.dtype)
    return ops.linear(x, weight, mode=mode, split_k=split_k, arithmetic=arithmetic)


def int8_mm(x: Tensor, weight: Tensor, scales: Tensor) -> Tensor:
    """Decoding costs about as much as packing would, and serves any K."""
    if x.dtype not in _ACTIVATIONS or scales.dtype not in _ACTIVATIONS:
        raise NotOurs
    are_matrices = x.ndim == weight.ndim == 2 and weight.dtype is torch.int8
    if not are_matrices or weight.shape != (*scales.shape, x.shape[1]):
        refuse("_weight_int8pack_mm", "expected M x K, N x K of int8, and N scales", x, weight, scales)
    # Unless the scales have x's type, the rule rounds a weight into float32 first.
    decoded = weight.to(x.dtype if scales.dtype is x.dtype else torch.float32)
    return _linear(x, ops.binary(decoded, scales[:, None], "multiply", out=decoded).to(x.dtype))


def int4_mm(x: Tensor, weight: Tensor, group_size: int, scales_and_zeros: Tensor) -> Tensor:
    """It takes the layout of either device on both, so a CPU can replay a GPU's model."""
    require_one_device("_weight_int4pack_mm", x, weight, scales_and_zeros)
    require_factors("_weight_int4pack_mm", x, scales_and_zeros)
    if x.ndim != 2:
        refuse("_weight_int4pack_mm", "expected a matrix", x)
    if x.dtype not in _ACTIVATIONS or x.shape[1] % 16 or reader_of(weight) is None:
        raise NotOurs
    return _linear(x, ops.pack_torch_int4(weight, scales_and_zeros, group_size=group_size))
