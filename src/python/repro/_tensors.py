"""What all parts of the package need to know about tensors."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch._C._dynamo.eval_frame import _FrameAction, _FrameExecStrategy, set_code_exec_strategy

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Allocate = Callable[[tuple[int, ...], tuple[int, ...], torch.dtype], Tensor]
_empty_strided_cpu: _Allocate = torch._C._dynamo.guards._empty_strided_cpu  # type: ignore[attr-defined]
_empty_strided_cuda: _Allocate = torch._C._dynamo.guards._empty_strided_cuda  # type: ignore[attr-defined]

FP8 = frozenset({torch.float8_e4m3fn, torch.float8_e5m2})
HALVES = frozenset({torch.float16, torch.bfloat16})
FLOATS = HALVES | {torch.float32, torch.float64}


def accumulator_type(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype is torch.float64 else torch.float32


def empty(like: Tensor, shape: tuple[int, ...], strides: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """A new tensor on the device of `like`. Inductor's functions for that take half the time of the usual."""
    if like.is_cpu:
        return _empty_strided_cpu(shape, strides, dtype)
    if like.is_cuda and like.get_device() == torch._C._cuda_getDevice():
        return _empty_strided_cuda(shape, strides, dtype)
    return like.new_empty_strided(shape, strides, dtype=dtype)


def aligned(tensor: Tensor) -> Tensor:
    """The tensor, or a copy if the library would refuse its address, as in some mapped checkpoints."""
    return tensor.clone() if tensor.data_ptr() % tensor.element_size() else tensor


def wrap_dim(dim: int, ndim: int) -> int:
    ndim = max(ndim, 1)
    if not -ndim <= dim < ndim:
        raise IndexError(
            f"Dimension out of range (expected to be in range of [{-ndim}, {ndim - 1}], but got {dim})"
        )
    return dim % ndim


def hidden_from_dynamo(function: _Function) -> _Function:
    """Dynamo cannot follow the C calls. Unlike `torch.compiler.disable`, this costs a call nothing."""
    set_code_exec_strategy(function.__code__, _FrameExecStrategy(_FrameAction.SKIP, _FrameAction.SKIP))
    function._torchdynamo_disable = True  # type: ignore[attr-defined]
    return function
