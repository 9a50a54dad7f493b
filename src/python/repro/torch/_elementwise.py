"""Elementwise functions whose CPU kernels have a vector loop and a scalar loop that give different bits.

The scalar loop takes strided data, and the end of each thread's share. So the operands are copied into whole
vectors, which one thread computes.

Arithmetic with a plain number is here too, which each device rounds in its own way.
"""

import functools
from typing import Any

import torch
from torch import Tensor

from repro import ops
from repro._tensors import FLOATS, HALVES, accumulator_type
from repro.torch._arguments import store
from repro.torch._canonical import Rule, is_number
from repro.torch._cpu_state import one_thread
from repro.torch._operators import Function

_VECTORS = 256  # a multiple of every loop's step
_MEAN, _SUM = 1, 2  # a loss's `reduction`


def _padded(x: Tensor, like: Tensor, dtype: torch.dtype, stride: int) -> Tensor:
    count = like.numel()
    flat = like.new_ones((count + -count % _VECTORS) * stride, dtype=dtype)
    flat.as_strided([count], [stride]).view(like.shape).copy_(x)
    return flat if stride == 1 else flat[::stride]


def in_whole_vectors(stock: Function, *args: Any, stride: int = 1, **kwargs: Any) -> Tensor:
    """With a `stride`, all elements take the scalar loop instead."""
    first, *others = (arg for arg in args if isinstance(arg, Tensor))
    if not first.numel():
        result: Tensor = stock(*args, **kwargs)
        return result
    alike = all((x.dtype, x.shape, x.stride()) == (first.dtype, first.shape, first.stride()) for x in others)
    # PyTorch's kernel checks unlike operands, and knows the shape, type and layout of their result.
    like = first if alike else stock(*args, **kwargs)
    dtype = first.dtype if all(x.dtype is first.dtype for x in others) else like.dtype
    flat = [_padded(arg, like, dtype, stride) if isinstance(arg, Tensor) else arg for arg in args]
    with one_thread():
        values = stock(*flat, **kwargs)
    result = torch.empty_like(first, dtype=values.dtype) if alike else like
    return result.copy_(values[: like.numel()].view(like.shape))


def _has_complex(*args: Any, **kwargs: Any) -> bool:
    return any(arg.is_complex() if isinstance(arg, Tensor) else type(arg) is complex for arg in args)


def _has_inexact(*args: Any, **kwargs: Any) -> bool:
    floats = (arg.is_floating_point() if isinstance(arg, Tensor) else type(arg) is float for arg in args)
    return any(floats) or _has_complex(*args)


def _rounds_a_term(a: Tensor, b: Tensor, *, alpha: complex = 1, out: Tensor | None = None) -> bool:
    """In f32 and f64, both loops fuse the multiplication by alpha, as a GPU does."""
    if alpha == 1:
        return (a.dtype in HALVES and is_number(b)) or (b.dtype in HALVES and is_number(a))
    dtype = torch.result_type(a, b)
    return dtype in HALVES or dtype.is_complex


def _widened(x: Tensor, dtype: torch.dtype) -> Tensor:
    return (x if is_number(x) else x.to(dtype)).to(accumulator_type(dtype))


def _add(stock: Function, a: Tensor, b: Tensor, **alpha: Any) -> Tensor:
    """A 16-bit kernel rounds a number, and alpha's product, into its type. A GPU's keeps them in f32."""
    dtype = torch.result_type(a, b)
    if dtype not in HALVES:
        return in_whole_vectors(stock, a, b, **alpha)
    result: Tensor = stock(_widened(a, dtype), _widened(b, dtype), **alpha)
    return result.to(dtype)


def _divides_by_number(a: Tensor, b: Tensor, *, out: Tensor | None = None) -> bool:
    return b.is_cpu and not b.ndim and a.is_cuda and not (a.is_complex() or b.is_complex())


def divide_by_number(stock: Function, a: Tensor, b: Tensor) -> Tensor:
    """A GPU's kernel would multiply by the reciprocal. A CPU's divides."""
    dtype = torch.result_type(a, b.item() if is_number(b) else b)
    dtype = dtype if dtype in FLOATS else torch.get_default_dtype()
    quotient = ops.binary(a.to(dtype), _widened(b, dtype).item(), "divide", out_dtype=accumulator_type(dtype))
    return quotient.to(dtype)


def _multiplies(a: Tensor, b: Tensor, *, rounding_mode: str | None = None, out: Tensor | None = None) -> bool:
    """A 16-bit kernel takes a lone b unrounded, such as the one length by which a batch of one is divided."""
    if a.dtype.is_complex or b.dtype.is_complex:
        return True
    if (a.dtype is b.dtype and rounding_mode is None) or (b.ndim == 0 and (rounding_mode or is_number(b))):
        return False
    is_lone = all(size == 1 or stride == 0 for size, stride in zip(b.shape, b.stride(), strict=True))
    return is_lone and torch.result_type(a, b) in HALVES


def _is_power(base: Any, exponent: Any, *, out: Tensor | None = None) -> bool:
    is_square = not isinstance(exponent, Tensor) and exponent == 2  # one multiplication, and common
    return _has_complex(base) if is_square else _has_inexact(base, exponent)


def _lerp(stock: Function, x: Tensor, *args: Any) -> Tensor:
    # With complex weights, the vector loop picks an element's formula by its neighbours.
    return in_whole_vectors(stock, x, *args, stride=2 if x.is_complex() else 1)


def _addr(stock: Function, x: Tensor, column: Tensor, row: Tensor, **factors: Any) -> Tensor:
    result: Tensor = stock(x, column, row, **factors)
    padding = (0, -len(row) % _VECTORS)
    x, row = (torch.constant_pad_nd(given, padding).contiguous() for given in (x.expand_as(result), row))
    with one_thread():
        return result.copy_(stock(x, column.contiguous(), row, **factors)[:, : result.shape[1]])


def _into_output(stock: Function, *args: Any, **output: Tensor) -> Tensor:
    """For an operator whose only CPU kernel is the one that takes an output."""
    ((name, out),) = output.items()
    return store(name, in_whole_vectors(lambda *flat: stock(*flat, **{name: out.new_empty(0)}), *args), out)


def _huber_gradient(
    stock: Function, grad: Tensor, x: Tensor, target: Tensor, reduction: int, *args: Any, **output: Tensor
) -> Tensor:
    if reduction == _MEAN:  # which would count the padding
        grad, reduction = grad / x.numel(), _SUM
    return _into_output(stock, grad, x, target, reduction, *args, **output)


def _each(names: str, applies: Function) -> dict[str, Rule]:
    return dict.fromkeys(names.split(), Rule(applies, in_whole_vectors))


# The two loops approximate these in different ways.
FUNCTIONS = {
    **_each(
        """rsqrt exp2 sinh cosh atanh atan2 hypot logit logaddexp logaddexp2 special_i0e igamma igammac
        elu mish softplus elu_backward mish_backward softplus_backward silu_backward gelu_backward""",
        lambda *args, **kwargs: True,
    ),
    **_each("pow", _is_power),
}

RULES = {
    **FUNCTIONS,
    **dict.fromkeys(("add", "sub"), Rule(_rounds_a_term, _add)),
    **_each("mul div", _multiplies),
    **_each("floor_divide", functools.partial(_multiplies, rounding_mode="floor")),
    # These differ only in the sign of a zero, at a NaN, or where a quotient overflows.
    **_each(
        """maximum minimum clamp.Tensor clamp_min.Tensor clamp_max.Tensor fmod remainder softshrink _add_relu
        softshrink_backward hardshrink_backward hardswish_backward hardtanh_backward logit_backward""",
        _has_inexact,
    ),
    **_each(
        "addcmul addcdiv angle neg sgn silu sigmoid_backward tanh_backward native_dropout_backward",
        _has_complex,
    ),
    "huber_loss_backward": Rule(lambda *args, **kwargs: True, _huber_gradient, writes=True),
    "abs": Rule(_has_complex, _into_output, writes=True),
    "lerp": Rule(_has_inexact, _lerp),
    "addr": Rule(_has_inexact, _addr),
}

GPU_RULES = {"div.Tensor": Rule(_divides_by_number, divide_by_number)}
