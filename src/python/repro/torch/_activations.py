"""The elementwise functions that we have kernels for."""

import torch
from torch import Tensor

from repro import ops
from repro._library import Error
from repro._tensors import FLOATS
from repro.torch._report import NotOurs


def _activate(function: ops.Activation, x: Tensor) -> Tensor:
    if x.dtype not in FLOATS:
        raise NotOurs
    return ops.activate(x, function)


def sigmoid(x: Tensor) -> Tensor:
    exact = x.is_floating_point() or x.is_complex()
    return _activate("sigmoid", x if exact else x.to(torch.get_default_dtype()))


def silu(x: Tensor) -> Tensor:
    return _activate("silu", x)


def glu(x: Tensor, dim: int = -1) -> Tensor:
    if x.ndim == 0 or x.shape[dim] % 2 or not x.numel():
        raise NotOurs
    values, gates = x.chunk(2, dim)
    return values * _activate("sigmoid", gates)


def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    if approximate not in ("none", "tanh"):
        raise Error(f"gelu: approximate must be 'none' or 'tanh', but is {approximate!r}")
    return _activate("gelu" if approximate == "none" else "gelu_tanh", x)
