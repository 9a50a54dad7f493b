"""Elementwise functions that we have no kernel for, and whose scalar CPU loops round unlike the vector ones.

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


def laid_out_for(args: tuple[Any, ...]) -> Tensor:
    """A tensor of the shape, type and layout that PyTorch gives an elementwise function's result."""
    first, *others = (arg for arg in args if isinstance(arg, Tensor))
    return first * others[0] if others else torch.empty_like(first)


def in_whole_vectors(operator: Function) -> Function:
    """A kernel for an operator that takes one tensor or two."""

    def elementwise(*args: Any, **kwargs: Any) -> Tensor:
        tensors = [arg for arg in args if isinstance(arg, Tensor)]
        first, last = tensors[0], tensors[-1]
        alike = (first.dtype, first.shape) == (last.dtype, last.shape)
        if (alike and all(map(_is_piece, tensors))) or torch.result_type(first, last) not in FLOATS:
            raise NotOurs
        like = laid_out_for(args)
        if not (count := like.numel()):
            raise NotOurs
        flat = (x.to(like.dtype).expand(like.shape).reshape(-1) for x in tensors)
        padded = [torch.constant_pad_nd(x, (0, -count % _VECTORS)).contiguous() for x in flat]
        results = []
        for pieces in map(iter, zip(*(x.split(_PIECE) for x in padded), strict=True)):
            results.append(operator(*(next(pieces) if isinstance(x, Tensor) else x for x in args), **kwargs))
        # A complex exponent changes the type.
        return like.to(results[0].dtype).copy_(torch.cat(results)[:count].view(like.shape))

    return elementwise


_any_power = in_whole_vectors(torch.ops.aten.pow.Tensor_Scalar)


def power(x: Tensor, exponent: float) -> Tensor:
    if exponent == 2:
        raise NotOurs  # one multiplication, and common
    result: Tensor = _any_power(x, exponent)
    return result
