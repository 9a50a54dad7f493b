"""What every call takes, and the checks that need no other rank."""

import torch
import torch.distributed as dist
from torch import Tensor

from repro._tensors import FLOATS

Group = dist.ProcessGroup | None


def require_float(dtype: torch.dtype) -> None:
    if dtype not in FLOATS:
        raise TypeError(f"the dtype is {dtype}, but must be float16, bfloat16, float32 or float64")


def require_alike(first: Tensor, *others: Tensor) -> None:
    require_float(first.dtype)
    if not (first.is_cpu or first.is_cuda):
        raise ValueError(f"the tensor is on {first.device}, but must be on the CPU or a CUDA device")
    for each in (first, *others):
        # The library reads the memory as it lies.
        if each.layout is not torch.strided or each.is_nested or each.is_neg():
            raise ValueError("the tensor is sparse, nested or lazily negated, but must be a plain one")
        if (each.dtype, each.device) != (first.dtype, first.device):
            raise ValueError(
                f"{first.dtype} on {first.device} does not go with {each.dtype} on {each.device}"
            )
