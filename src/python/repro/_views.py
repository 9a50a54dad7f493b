"""Tensors as the fields of repro.h's views. The caller keeps the tensor alive until the call is queued."""

import functools

import torch
from torch import Tensor

View = tuple[int, ...]

DTYPES = {
    torch.float16: 1,
    torch.bfloat16: 2,
    torch.float32: 3,
    torch.float64: 4,
    torch.float8_e4m3fn: 5,
    torch.float8_e5m2: 6,
    torch.int8: 7,
    torch.int32: 8,
}
FLOATS = frozenset({torch.float16, torch.bfloat16, torch.float32, torch.float64})
NO_VECTOR: View = (0,) * 4


def accumulator_type(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype is torch.float64 else torch.float32


def vector(tensor: Tensor | None) -> View:
    """A `repro_vector` of a tensor that has one dimension, or is contiguous."""
    if tensor is None:
        return NO_VECTOR
    stride = tensor.stride(0) if tensor.ndim == 1 else 1
    return (tensor.data_ptr(), DTYPES[tensor.dtype], tensor.numel(), stride)


def matrix(tensor: Tensor) -> View:
    """A `repro_matrix` of the last two dimensions."""
    *_, rows, cols = tensor.shape
    *_, row_stride, col_stride = tensor.stride()
    return (tensor.data_ptr(), DTYPES[tensor.dtype], rows, cols, row_stride, col_stride)


@functools.lru_cache(maxsize=4096)
def merge(shape: tuple[int, ...], strides: tuple[int, ...], kept: int) -> tuple[int, int] | None:
    """The size and stride of all but the last `kept` dimensions as one, or None if no stride serves."""
    count, step = 1, 0
    for size, stride in reversed(list(zip(shape, strides, strict=True))[: len(shape) - kept]):
        if size == 0:
            return 0, 0
        if count == 1:
            step = stride
        elif size > 1 and stride != count * step:
            return None
        count *= size
    return count, step


def aligned(tensor: Tensor) -> Tensor:
    """The tensor, or a copy if the library would refuse its address, as in some mapped checkpoints."""
    return tensor.clone() if tensor.data_ptr() % tensor.element_size() else tensor


def evenly_spaced(tensor: Tensor) -> Tensor:
    """The tensor, or a copy if no one stride leads from each of its matrices to the next."""
    if merge(tensor.shape, tensor.stride(), 2) is not None:
        return tensor
    return tensor.mT.contiguous().mT if tensor.stride(-2) == 1 else tensor.contiguous()


def as_matrix(tensor: Tensor) -> tuple[Tensor, View]:
    """The tensor, or a copy if its rows are not evenly spaced, with a `repro_matrix` of all its rows."""
    shape, strides = tensor.shape, tensor.stride()
    rows = merge(shape, strides, 1)
    if rows is None:
        return as_matrix(tensor.contiguous())
    return tensor, (tensor.data_ptr(), DTYPES[tensor.dtype], rows[0], shape[-1], rows[1], strides[-1])
