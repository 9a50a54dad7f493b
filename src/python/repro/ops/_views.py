"""Tensors' layouts as the views of repro.h, with a mark where each address will go."""

import functools
import math
import numbers
from collections.abc import Iterable, Sequence
from typing import NoReturn

import torch
from torch import Tensor

from repro import _abi
from repro._library import Error

Sizes = tuple[int, ...]
Layout = tuple[Sizes, Sizes, torch.dtype]  # the shape, strides and type

ADDRESS = 1
_DTYPES = {
    torch.float16: _abi.F16,
    torch.bfloat16: _abi.BF16,
    torch.float32: _abi.F32,
    torch.float64: _abi.F64,
    torch.float8_e4m3fn: _abi.E4M3,
    torch.float8_e5m2: _abi.E5M2,
    torch.int8: _abi.I8,
    torch.int32: _abi.I32,
}


def refuse(name: str, rule: str, *layouts: Layout | None) -> NoReturn:
    given = (f"{str(x[2]).removeprefix('torch.')}{list(x[0])}" for x in layouts if x is not None)
    raise Error(f"{name}: {rule}, but got {' and '.join(given)}")


def dtype_code(dtype: torch.dtype) -> int:
    if dtype not in _DTYPES:
        raise Error(f"repro has no operation on {dtype}")
    return _DTYPES[dtype]


def number(argument: str, value: float) -> float:
    """Plans are cached by their arguments, so a tensor, whose value may change, cannot be one."""
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{argument} is a {type(value).__name__}, but must be a real number")
    return float(value)


def dense(shape: Sizes, dtype: torch.dtype) -> Layout:
    return shape, tuple(math.prod(shape[dim + 1 :]) for dim in range(len(shape))), dtype


def output(
    name: str, shape: Sizes, out: Layout | None, asked: torch.dtype | None, usual: torch.dtype
) -> Layout:
    """The layout of `out`, which is checked, or else that of a new tensor."""
    if out is None:
        return dense(shape, asked or usual)
    if out[0] != shape or asked not in (None, out[2]):
        refuse(name, f"expected out to be {str(asked or out[2]).removeprefix('torch.')}{list(shape)}", out)
    return out


def merged(dims: Iterable[int], *layouts: Layout) -> list[tuple[int, Sizes]]:
    """These dimensions of tensors of one shape, as few as possible: each one's size, and stride in each."""
    groups: list[tuple[int, Sizes]] = []
    for dim in dims:
        size, strides = layouts[0][0][dim], tuple(layout[1][dim] for layout in layouts)
        if size == 0:
            return [(0, strides)]
        if groups and groups[-1][1] == tuple(size * stride for stride in strides):
            groups[-1] = (groups[-1][0] * size, strides)
        elif size > 1:
            groups.append((size, strides))
    return groups


def as_one(dims: Iterable[int], layout: Layout) -> tuple[int, int] | None:
    """The size and stride of these dimensions as one, or None if no stride serves."""
    (size, (stride,)), *more = merged(dims, layout) or [(1, (0,))]
    return None if more else (size, stride)


def vector(layout: Layout | None) -> _abi.Vector | None:
    """All the elements, or None if they are not evenly spaced. No layout gives an absent view."""
    if layout is None:
        return _abi.Vector()
    line = as_one(range(len(layout[0])), layout)
    return line and _abi.Vector(ADDRESS, dtype_code(layout[2]), line[0], line[1] if line[0] > 1 else 1)


def indices(name: str, layout: Layout) -> _abi.Vector | None:
    """As `vector`, of int32 or int64."""
    if layout[2] not in (torch.int32, torch.int64):
        refuse(name, "expected indices of int32 or int64", layout)
    view = vector((*layout[:2], torch.int32))
    if view is not None and layout[2] is torch.int64:
        view.dtype = _abi.I64
    return view


def matrix(layout: Layout) -> _abi.Matrix:
    """The last two dimensions."""
    shape, strides, dtype = layout
    return _abi.Matrix(ADDRESS, dtype_code(dtype), *shape[-2:], *strides[-2:])


def folded(layout: Layout) -> _abi.Matrix | None:
    """All the rows, or None if they are not evenly spaced."""
    shape, strides, dtype = layout
    rows = as_one(range(len(shape) - 1), layout)
    return rows and _abi.Matrix(ADDRESS, dtype_code(dtype), rows[0], shape[-1], rows[1], strides[-1])


def batch(layout: Layout) -> _abi.Batch | None:
    """All the matrices, or None if they are not evenly spaced."""
    matrices = as_one(range(len(layout[0]) - 2), layout)
    return matrices and _abi.Batch(*matrices)


def rows(across: Iterable[int], along: Iterable[int], layouts: Sequence[Layout]) -> list[_abi.Rows] | None:
    """Tensors of one shape as rows, or None if their strides do not allow it."""
    outer, inner = merged(across, *layouts), merged(along, *layouts) or [(1, (1,) * len(layouts))]
    if len(outer) > 2 or len(inner) > 1:
        return None
    (count, steps), (height, pitches) = ([(1, (0,) * len(layouts))] * 2 + outer)[-2:]
    ((cols, strides),) = inner
    return [
        _abi.Rows(_abi.Matrix(ADDRESS, dtype_code(layout[2]), height, cols, pitch, stride), count, step)
        for layout, step, pitch, stride in zip(layouts, steps, pitches, strides, strict=True)
    ]


def strided(layout: Layout) -> _abi.Tensor:
    shape, strides, dtype = layout
    return _abi.Tensor(ADDRESS, dtype_code(dtype), len(shape), tuple(shape), tuple(strides))


def stored_in_order(order: list[int], x: Tensor) -> Tensor:
    """A copy whose dimensions lie in memory in this order."""
    return x.permute(order).contiguous().permute([order.index(dim) for dim in range(len(order))])


def evenly_spaced(tensor: Tensor) -> Tensor:
    """The tensor, or a copy if no one stride leads from each of its matrices to the next."""
    if tensor.ndim < 4 or _is_evenly_spaced(tensor.shape, tensor.stride()):
        return tensor
    return tensor.mT.contiguous().mT if tensor.stride(-2) == 1 else tensor.contiguous()


@functools.lru_cache(maxsize=4096)
def _is_evenly_spaced(shape: Sizes, strides: Sizes) -> bool:
    return batch((shape, strides, torch.float32)) is not None
