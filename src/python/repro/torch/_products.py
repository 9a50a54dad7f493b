"""Dense and batched products.

A product with one weight matrix takes the settings' `split_k`. A batched one takes 1: its K may be the
number of keys, which must be free to grow by masked entries.
"""

import functools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from repro._views import DTYPES, NO_VECTOR, View, evenly_spaced, matrix, merge, vector
from repro.torch import _calls
from repro.torch._arguments import device_of, device_of_factors, refuse
from repro.torch._report import NotOurs

Sizes = tuple[int, ...]
_ALIGNMENT = 8  # elements between the rows of a 16-bit operand, for a GPU's fastest kernels


def padded(like: Tensor, cols: int, dtype: torch.dtype) -> Tensor:
    """An empty tensor with the rows of `like`, each of them aligned."""
    return like.new_empty_strided(*_padded_layout(like.shape, cols), dtype=dtype)


@functools.lru_cache(maxsize=4096)
def _padded_layout(shape: Sizes, cols: int) -> tuple[Sizes, Sizes]:
    pitch = cols + -cols % _ALIGNMENT
    return (*shape[:-1], cols), (*(pitch * math.prod(shape[dim:-1]) for dim in range(1, len(shape))), 1)


@functools.lru_cache(maxsize=4096)
def _batch_layouts(*shapes_and_strides: Sizes) -> tuple[View, View, View, bytes] | None:
    operands = list(zip(shapes_and_strides[::2], shapes_and_strides[1::2], strict=True))
    a, b, c = (merge(shape, strides, 2) for shape, strides in operands)
    if a is None or b is None or c is None:
        return None
    of_a, of_b, of_c = ((*shape[-2:], *strides[-2:]) for shape, strides in operands)
    return of_a, of_b, of_c, _calls.batched(a, b, c)


def multiply_batches(a: Tensor, b: Tensor, c: Tensor, alpha: float = 1.0, beta: float = 0.0) -> Tensor:
    """c = alpha * a @ b + beta * c. b may have fewer heads, and c's matrices must be evenly spaced."""
    if not c.numel():
        return c
    layouts = _batch_layouts(a.shape, a.stride(), b.shape, b.stride(), c.shape, c.stride())
    if layouts is None:
        return multiply_batches(evenly_spaced(a), evenly_spaced(b), c, alpha, beta)
    of_a, of_b, of_c, form = layouts
    if of_a[2] % _ALIGNMENT and of_a[3] == 1 and _repays_aligning(a, b):
        return multiply_batches(padded(a, of_a[1], a.dtype).copy_(a), b, c, alpha, beta)
    dtype = DTYPES[a.dtype]
    views = (a.data_ptr(), dtype, *of_a), (b.data_ptr(), dtype, *of_b), (c.data_ptr(), DTYPES[c.dtype], *of_c)
    _calls.gemm(c.get_device(), *views, form, alpha=alpha, beta=beta, split=False)
    return c


def _repays_aligning(a: Tensor, b: Tensor) -> bool:
    """When decoding, a few weights of any length meet all the values. The copy costs only its launch."""
    if not a.is_cuda or a.element_size() != 2 or not 0 < a.numel() * 4 < b.numel():
        return False
    return b.numel() >= 1 << 25 or torch.cuda.is_current_stream_capturing()


def _destination(
    shape: Sequence[int], dtype: torch.dtype, out: Tensor | None, a: Tensor, *inputs: Tensor | None
) -> Tensor:
    """`out` if the library can write straight into it, or else a new tensor."""
    if (
        out is not None
        and (out.shape, out.dtype, out.device) == (shape, dtype, a.device)
        and out.is_contiguous()
    ):
        memory = out.untyped_storage().data_ptr()
        if all(x is None or x.untyped_storage().data_ptr() != memory for x in (a, *inputs)):
            return out
    return a.new_empty(*shape) if dtype is a.dtype else a.new_empty(shape, dtype=dtype)


def _product(
    name: str,
    ndim: int,
    a: Tensor,
    b: Tensor,
    out_dtype: torch.dtype | None,
    out: Tensor | None,
    addend: Tensor | None = None,
    alpha: float = 1.0,
    beta: float = 0.0,
) -> Tensor:
    device = device_of_factors(name, a, b)
    a_shape, b_shape = a.shape, b.shape
    if len(a_shape) != ndim or len(b_shape) != ndim:
        refuse(name, f"expected two {ndim}-D tensors", a, b)
    if a_shape[-1] != b_shape[-2] or (ndim == 3 and a_shape[0] != b_shape[0]):
        refuse(name, "the shapes cannot be multiplied", a, b)
    dtype = out_dtype or a.dtype
    if dtype is not a.dtype and (dtype is not torch.float32 or a.dtype is torch.float64):
        refuse(name, f"out_dtype {dtype} must be the inputs' dtype, or float32 for 16-bit inputs", a)
    shape = (*a_shape[:-1], b_shape[-1])
    c = _destination(shape, dtype, out, a, b, None if addend is out else addend)
    bias = NO_VECTOR
    if addend is not None:
        if isinstance(alpha, complex) or isinstance(beta, complex):
            raise NotOurs
        device_of(name, a, addend)
        if addend.dtype not in (a.dtype, dtype):
            refuse(name, "expected the input to have the same dtype as the matrices or the result", addend, a)
        if addend is not c:
            # A bias and beta = 1 give the same bits, so the cheaper one is taken.
            if ndim == 2 and beta == 1 and addend.shape == shape[1:]:
                bias, beta = vector(addend), 0.0
            else:
                expanded = addend.expand(shape)
                if beta != 0:
                    c.copy_(expanded)
    if ndim == 3:
        return multiply_batches(a, b, c, alpha, beta)
    _calls.gemm(device, matrix(a), matrix(b), matrix(c), alpha=alpha, beta=beta, bias=bias)
    return c


def mm(a: Tensor, b: Tensor, out_dtype: torch.dtype | None = None, *, out: Tensor | None = None) -> Tensor:
    return _product("mm", 2, a, b, out_dtype, out)


def bmm(a: Tensor, b: Tensor, out_dtype: torch.dtype | None = None, *, out: Tensor | None = None) -> Tensor:
    return _product("bmm", 3, a, b, out_dtype, out)


def addmm(
    addend: Tensor,
    a: Tensor,
    b: Tensor,
    out_dtype: torch.dtype | None = None,
    *,
    beta: float = 1,
    alpha: float = 1,
    out: Tensor | None = None,
) -> Tensor:
    return _product("addmm", 2, a, b, out_dtype, out, addend, alpha, beta)


def baddbmm(
    addend: Tensor,
    a: Tensor,
    b: Tensor,
    out_dtype: torch.dtype | None = None,
    *,
    beta: float = 1,
    alpha: float = 1,
    out: Tensor | None = None,
) -> Tensor:
    return _product("baddbmm", 3, a, b, out_dtype, out, addend, alpha, beta)


def addmv(addend: Tensor | None, a: Tensor, x: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    name = "mv" if addend is None else "addmv"
    if a.ndim != 2 or x.ndim != 1 or a.shape[1] != x.shape[0] or (addend is not None and addend.ndim > 1):
        refuse(name, "expected a matrix and a vector as long as its rows", addend, a, x)
    return _product(name, 2, x.unsqueeze(0), a.t(), None, None, addend, alpha, beta).squeeze_(0)


def mv(a: Tensor, x: Tensor) -> Tensor:
    return addmv(None, a, x, beta=0)


def dot(x: Tensor, y: Tensor) -> Tensor:
    device_of_factors("dot", x, y)
    if x.ndim != 1 or x.shape != y.shape:
        refuse("dot", "expected two 1-D tensors of one length", x, y)
    if x._is_zerotensor() or y._is_zerotensor():
        return x.new_zeros(())  # forward-mode autograd's zeros have no memory
    out = x.new_empty(())
    _calls.dot(x, y, out)
    return out


@functools.lru_cache(maxsize=4096)
def _linear_layouts(
    shape: Sizes, strides: Sizes, weight_shape: Sizes, weight_strides: Sizes
) -> tuple[Sizes, View, View, View] | None:
    rows = merge(shape, strides, 1)
    if rows is None or len(weight_shape) != 2 or not shape or shape[-1] != weight_shape[1]:
        return None
    (m, row_stride), (n, k) = rows, weight_shape
    return (*shape[:-1], n), (m, k, row_stride, strides[-1]), (k, n, *weight_strides[::-1]), (m, n, n, 1)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """The bits of `linear_in_steps`, with no views or autograd."""
    device = device_of_factors("linear", x, weight)
    layouts = _linear_layouts(x.shape, x.stride(), weight.shape, weight.stride())
    if layouts is None:
        return linear_in_steps(x, weight, bias)
    shape, of_a, of_b, of_c = layouts
    if bias is not None and (bias.shape, bias.dtype, bias.get_device()) != (shape[-1:], x.dtype, device):
        return linear_in_steps(x, weight, bias)
    out, dtype = x.new_empty(*shape), DTYPES[x.dtype]
    a, b, c = (x.data_ptr(), dtype, *of_a), (weight.data_ptr(), dtype, *of_b), (out.data_ptr(), dtype, *of_c)
    _calls.gemm(device, a, b, c, bias=NO_VECTOR if bias is None else vector(bias))
    return out


def linear_in_steps(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """PyTorch's own adds the bias before rounding or after, by the layout of x. This adds it before."""
    if x.ndim == 0 or weight.ndim not in (1, 2):
        raise NotOurs
    if bias is not None and (bias.dtype is not x.dtype or bias.ndim > x.ndim):
        raise NotOurs  # PyTorch takes these in some layouts, by adding after rounding
    if weight.ndim == 1:
        return linear_in_steps(x, weight.unsqueeze(0), None if bias is None else bias.unsqueeze(-1)).squeeze(
            -1
        )
    shape = (*x.shape[:-1], weight.shape[0])
    if bias is None:
        flat = torch.mm(_fold(x), weight.t())
    else:
        flat = torch.addmm(bias if bias.ndim < 2 else _fold(bias.expand(shape)), _fold(x), weight.t())
    return _unfold(flat, shape)


def _fold(x: Tensor) -> Tensor:
    return x.unsqueeze(0) if x.ndim == 1 else x.flatten(0, -2)


def _unfold(flat: Tensor, shape: Sequence[int]) -> Tensor:
    # As in PyTorch's own, the result does not count as a view, so it may be changed in place anywhere.
    unfolded: Tensor = torch.ops.aten._unsafe_view.default(flat, shape)
    return unfolded


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """The bits of `matmul_in_steps`, with no views or autograd for two batches of one shape."""
    device_of_factors("matmul", a, b)
    a_shape, b_shape = a.shape, b.shape
    if len(a_shape) > 2 and len(a_shape) == len(b_shape):
        *batch, m, k = a_shape
        if b_shape[:-1] == (*batch, k):
            return multiply_batches(a, b, a.new_empty(*batch, m, b_shape[-1]))
    return mm(a, b) if len(a_shape) == len(b_shape) == 2 else matmul_in_steps(a, b)


def matmul_in_steps(a: Tensor, b: Tensor) -> Tensor:
    """PyTorch's own picks mm or bmm by the layout and the batch size. This picks by the ranks alone."""
    if a.ndim == 0 or b.ndim == 0:
        raise NotOurs
    if a.ndim == b.ndim == 1:
        return torch.dot(a, b)
    if b.ndim <= 2:
        flat = torch.mm(_fold(a), b if b.ndim == 2 else b.unsqueeze(1))
        return _unfold(flat, (*a.shape[:-1], *b.shape[1:]))
    if a.ndim == 1:
        return matmul_in_steps(b.mT, a)
    if a.ndim == 2:
        return matmul_in_steps(b.mT, a.t()).mT.contiguous()
    batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (x.expand(*batch, *x.shape[-2:]).flatten(0, -3) for x in (a, b))
    return _unfold(torch.bmm(a, b), (*batch, a.shape[1], b.shape[2]))
