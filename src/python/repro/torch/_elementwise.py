"""Elementwise functions that we have no kernel for, and whose CPU loops round a tail unlike a vector.

PyTorch's own kernel computes them, on pieces that are whole vectors and too short to share among threads.
"""

from typing import Any

import torch
from torch import Tensor

from repro._views import FLOATS
from repro.torch._operators import Function
from repro.torch._report import NotOurs

_VECTORS = 256  # a multiple of every loop's step
_PIECE = 8192


def _is_piece(x: Tensor) -> bool:
    return x.ndim == 1 and x.stride(0) == 1 and len(x) <= _PIECE and len(x) % _VECTORS == 0


def in_whole_vectors(operator: Function) -> Function:
    """A kernel for an operator whose tensors come first."""

    def elementwise(*args: Any, **kwargs: Any) -> Tensor:
        tensors = [arg for arg in args if isinstance(arg, Tensor)]
        first, rest = tensors[0], args[len(tensors) :]
        alike = all((x.dtype, x.shape) == (first.dtype, first.shape) for x in tensors)
        if first.dtype not in FLOATS or not alike or not first.numel() or all(map(_is_piece, tensors)):
            raise NotOurs
        count = first.numel()
        padded = [torch.constant_pad_nd(x.reshape(-1), (0, -count % _VECTORS)).contiguous() for x in tensors]
        pieces = zip(*(x.split(_PIECE) for x in padded), strict=True)
        flat = torch.cat([operator(*piece, *rest, **kwargs) for piece in pieces])
        return torch.empty_like(first, dtype=flat.dtype).copy_(flat[:count].view(first.shape))

    return elementwise


_any_power = in_whole_vectors(torch.ops.aten.pow.Tensor_Scalar)


def power(x: Tensor, exponent: float) -> Tensor:
    if exponent == 2:
        raise NotOurs  # one multiplication, and common
    result: Tensor = _any_power(x, exponent)
    return result
