"""Group and batch normalisation, in steps that autograd can follow."""

import math

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format

from repro._tensors import FLOATS, accumulator_type
from repro.torch._arguments import refuse
from repro.torch._report import NotOurs


def _check_channels(name: str, x: Tensor, *parameters: Tensor | None) -> None:
    if x.dtype not in FLOATS or x.ndim < 2:
        raise NotOurs
    if any(given is not None and given.numel() != x.shape[1] for given in parameters):
        refuse(name, "expected parameters with an element for each channel", x, *parameters)


def _by_channel(x: Tensor, parameter: Tensor) -> Tensor:
    return parameter.to(accumulator_type(x.dtype)).reshape(x.shape[1], *[1] * (x.ndim - 2))


def group_norm(
    x: Tensor,
    groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    epsilon: float = 1e-5,
    cudnn_enabled: bool = True,
) -> Tensor:
    _check_channels("group_norm", x, weight, bias)
    if groups < 1 or x.shape[1] % groups:
        refuse("group_norm", f"expected channels that {groups} groups can share", x)
    length = math.prod(x.shape[1:]) // groups
    rows = x.to(accumulator_type(x.dtype)).reshape(x.shape[0], groups, length)
    result = torch.layer_norm(rows, [length], eps=epsilon).view(x.shape)
    if weight is not None:
        result = result * _by_channel(x, weight)
    if bias is not None:
        result = result + _by_channel(x, bias)
    # As PyTorch's own kernels lay it out.
    layout = suggest_memory_format(x) if x.is_cpu else torch.contiguous_format
    return result.to(x.dtype).contiguous(memory_format=layout)


def batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_variance: Tensor | None,
    training: bool,
    momentum: float,
    epsilon: float,
    cudnn_enabled: bool,
) -> Tensor:
    _check_channels("batch_norm", x, weight, bias, running_mean, running_variance)
    if x.numel() == 0:
        raise NotOurs
    if training:
        variance, mean = torch.var_mean(x.to(accumulator_type(x.dtype)), [0, *range(2, x.ndim)], correction=0)
        count = x.numel() // x.shape[1]
        unbiased = variance.detach() * count / (count - 1)
        for running, seen in ((running_mean, mean.detach()), (running_variance, unbiased)):
            if running is not None:
                running.detach().copy_(running.detach().to(seen.dtype) * (1 - momentum) + seen * momentum)
    elif running_mean is None or running_variance is None:
        raise NotOurs
    else:
        variance, mean = running_variance.detach(), running_mean.detach()
    scale = (_by_channel(x, variance) + epsilon).rsqrt()
    result = (x - _by_channel(x, mean)) * (scale if weight is None else scale * _by_channel(x, weight))
    return (result if bias is None else result + _by_channel(x, bias)).to(x.dtype)
