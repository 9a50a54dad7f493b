"""Checks that the kernels share. They stand in for PyTorch's, which went with its kernels."""

import warnings
from typing import NoReturn

import torch
from torch import Tensor

from repro._library import Error
from repro._tensors import FLOATS
from repro.torch._cpu_state import ieee_arithmetic
from repro.torch._report import NotOurs


def _describe(tensor: Tensor) -> str:
    return f"{str(tensor.dtype).removeprefix('torch.')}{list(tensor.shape)} on {tensor.device}"


def refuse(name: str, rule: str, *tensors: Tensor | None) -> NoReturn:
    given = " and ".join(_describe(tensor) for tensor in tensors if tensor is not None)
    raise Error(f"{name}: {rule}, but got {given}")


def require_one_device(name: str, first: Tensor, *others: Tensor | None) -> None:
    device = first.get_device()
    for other in others:
        if other is not None and other.get_device() != device:
            refuse(name, "expected all tensors to be on the same device", first, other)


def require_factors(name: str, a: Tensor, b: Tensor) -> None:
    dtype = a.dtype
    if dtype not in FLOATS:
        raise NotOurs
    if b.dtype is not dtype:
        refuse(name, "expected both tensors to have the same dtype", a, b)


def converted(x: Tensor, dtype: torch.dtype) -> Tensor:
    """x, for an operation whose `dtype` argument converts it first. The kernels widen to f32 themselves."""
    if dtype not in FLOATS or x.is_complex():
        raise NotOurs
    if x.dtype is dtype or (dtype is torch.float32 and x.dtype in (torch.float16, torch.bfloat16)):
        return x
    if x.is_cuda:
        return x.to(dtype)
    with ieee_arithmetic():
        return x.to(dtype)


def store(name: str, result: Tensor, out: Tensor, *, casts: bool = False) -> Tensor:
    """Finishes an `out=` overload."""
    if result is out:
        return out
    require_one_device(name, result, out)
    if out.dtype is not result.dtype and not (casts and torch.can_cast(result.dtype, out.dtype)):
        refuse(name, f"expected out tensor to have dtype {result.dtype}", out)
    if out.shape != result.shape:
        if out.numel():
            warnings.warn(
                f"{name}: the output {_describe(out)} was resized to {list(result.shape)}", stacklevel=4
            )
        out.resize_(result.shape)
    return out.copy_(result)


def store_in_place(name: str, result: Tensor, target: Tensor) -> Tensor:
    if result.shape != target.shape:
        refuse(name, "expected the tensor to have the result's shape", target, result)
    return store(name, result, target, casts=True)
