"""Operators that are neither sums nor elementwise, and whose CPU kernels follow the layout or the threads."""

from typing import Any

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format
from torch.utils._pytree import tree_leaves, tree_map_only

from repro._tensors import FLOATS
from repro.torch._canonical import Rule
from repro.torch._cpu_state import one_thread
from repro.torch._operators import Function

_VECTORS = 256  # a multiple of every loop's step
_INTEGERS = {2: torch.int16, 4: torch.int32, 8: torch.int64}


def _always(*args: Any, **kwargs: Any) -> bool:
    return True


def _of_floats(x: Tensor, *args: Any, **kwargs: Any) -> bool:
    return x.dtype in FLOATS


def _has_strided_out(*args: Any, out: Tensor | None = None) -> bool:
    return out is not None and not out.is_contiguous()


def _serially(stock: Function, target: Tensor, *args: Any, **kwargs: Any) -> Any:
    """Of several writes to one element, the last in row-major order stays."""
    args = tree_map_only(Tensor, Tensor.contiguous, args)
    with one_thread():
        return stock(target, *args, **kwargs)


def _on_contiguous(stock: Function, x: Tensor, *args: Any) -> Any:
    return _serially(stock, x.contiguous(), *args)


def _laid_out_like(x: Tensor, result: Tensor) -> Tensor:
    return result.contiguous(memory_format=suggest_memory_format(x))


def _unpool(stock: Function, x: Tensor, *args: Any) -> Tensor:
    return _laid_out_like(x, _on_contiguous(stock, x, *args))


def _is_inference(
    x: Tensor, weight: Any, bias: Any, mean: Any, variance: Any, training: bool, *args: Any, **kwargs: Any
) -> bool:
    return not training


def _batch_norm(stock: Function, x: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
    result, *statistics = _serially(stock, x.contiguous(), *args, **kwargs)
    return result if kwargs else _laid_out_like(x, result), *statistics


def _interpolate(stock: Function, x: Tensor, *args: Any) -> Tensor:
    """PyTorch picks a kernel by the channels, their layout and the threads. So each channel goes alone."""
    if x.ndim < 3 or not x.numel():
        result: Tensor = stock(x, *args)
        return result
    planes = stock(x.contiguous().view(-1, 1, *x.shape[2:]), *args)
    return _laid_out_like(x, planes.view(*x.shape[:2], *planes.shape[2:]))


def _extreme(stock: Function, x: Tensor, *args: Any, **kwargs: Any) -> Any:
    """Zeros of both signs compare equal, so PyTorch keeps whichever it meets first. Here -0 is the lesser."""
    results = stock(x, *args, **kwargs)
    if not all(result.all() for result in tree_leaves(results)):
        as_integers = stock(x.view(_INTEGERS[x.element_size()]), *args, **kwargs)
        for result, bits in zip(tree_leaves(results), tree_leaves(as_integers), strict=True):
            result.copy_(torch.where(result == 0, result.copysign(bits), result))
    return results


def _arange(stock: Function, start: float, end: float, step: float = 1, *, out: Tensor) -> Tensor:
    """The values are the start of a longer range, which one thread makes in whole vectors."""
    count = stock(start, end, step, out=out).numel()
    with one_thread():
        longer = stock(start, start + step * (count + _VECTORS), step, out=out.new_empty(0))
    return out.copy_(longer[:count].view(out.shape))


RULES = {
    **dict.fromkeys(("_index_put_impl_", "index_copy", "put_"), Rule(_always, _serially, writes=True)),
    **dict.fromkeys(("max_unpool2d", "max_unpool3d"), Rule(_always, _unpool)),
    **dict.fromkeys(
        ("grid_sampler_2d", "_grid_sampler_2d_cpu_fallback", "histc"), Rule(_always, _on_contiguous)
    ),
    **dict.fromkeys(("upsample_bilinear2d", "upsample_trilinear3d"), Rule(_of_floats, _interpolate)),
    **dict.fromkeys(("amax", "amin", "aminmax", "max.default", "min.default"), Rule(_of_floats, _extreme)),
    "native_batch_norm": Rule(_is_inference, _batch_norm, writes=True),
    "_native_batch_norm_legit": Rule(
        lambda *args, **kwargs: len(args) == 8 and _is_inference(*args), _batch_norm, writes=True
    ),
    "arange": Rule(lambda *args, out: out.dtype in FLOATS, _arange, writes=True),
    # PyTorch's `out=` overloads of these ignore some of the output's strides.
    **dict.fromkeys(
        ("narrow_copy", "tril", "triu"), Rule(_has_strided_out, lambda stock, *args: stock(*args))
    ),
}
