"""Dense and batched products.

A product with one weight matrix takes the settings' `split_k`. A batched one takes 1: its K may be the
number of keys, which must be free to grow by masked entries.
"""

import functools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from repro import ops
from repro._tensors import FLOATS, HALVES, empty
from repro.torch._arguments import refuse, require_factors, require_one_device
from repro.torch._report import NotOurs
from repro.torch._settings import current, for_product

Sizes = tuple[int, ...]
_ALIGNMENT = 8  # elements between the rows of a 16-bit operand, for a GPU's fastest kernels


def padded(like: Tensor, cols: int, dtype: torch.dtype, alignment: int = _ALIGNMENT) -> Tensor:
    """An empty tensor with the rows of `like`, each of them aligned."""
    return empty(like, *_padded_layout(like.shape, cols, alignment), dtype)


@functools.lru_cache(maxsize=4096)
def _padded_layout(shape: Sizes, cols: int, alignment: int) -> tuple[Sizes, Sizes]:
    pitch = cols + -cols % alignment
    return (*shape[:-1], cols), (*(pitch * math.prod(shape[dim:-1]) for dim in range(1, len(shape))), 1)


def multiply_batches(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    alpha: float = 1.0,
    beta: float = 0.0,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """c = alpha * a @ b + beta * c. b may have fewer heads, and c's matrices must be evenly spaced."""
    if a.is_cuda and a.stride(-2) % _ALIGNMENT and _repays_aligning(a, b):
        a = padded(a, a.shape[-1], a.dtype).copy_(a)
    mode, _, arithmetic = for_product(a)
    return ops.gemm(
        a, b, alpha=alpha, beta=beta, mode=mode, arithmetic=arithmetic, out=c, out_dtype=out_dtype
    )


def _repays_aligning(a: Tensor, b: Tensor) -> bool:
    """When decoding, a few weights of any length meet all the values. The copy costs only its launch."""
    if a.stride(-1) != 1 or a.dtype not in HALVES or not 0 < a.numel() * 4 < b.numel():
        return False
    return b.numel() >= 1 << 25 or torch.cuda.is_current_stream_capturing()


def _is_writable(out: Tensor, shape: Sizes, dtype: torch.dtype, a: Tensor, *inputs: Tensor | None) -> bool:
    """Whether the library can write the result straight into `out`."""
    if (out.shape, out.dtype, out.device) != (shape, dtype, a.device) or not out.is_contiguous():
        return False
    memory = out.untyped_storage().data_ptr()
    return all(x is None or x.untyped_storage().data_ptr() != memory for x in (a, *inputs))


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
    require_factors(name, a, b)
    a_shape, b_shape = a.shape, b.shape
    if len(a_shape) != ndim or len(b_shape) != ndim:
        refuse(name, f"expected two {ndim}-D tensors", a, b)
    if a_shape[-1] != b_shape[-2] or (ndim == 3 and a_shape[0] != b_shape[0]):
        refuse(name, "the shapes cannot be multiplied", a, b)
    dtype = a.dtype
    if out_dtype not in (None, dtype) and (out_dtype is not torch.float32 or dtype is torch.float64):
        refuse(name, f"out_dtype {out_dtype} must be the inputs' dtype, or float32 for 16-bit inputs", a)
    bias = None
    if addend is not None:
        if type(alpha) is complex or type(beta) is complex:
            raise NotOurs
        if addend.dtype not in (dtype, out_dtype):
            refuse(name, "expected the input to have the same dtype as the matrices or the result", addend, a)
        # A bias and beta = 1 give the same bits, so the cheaper one is taken.
        if ndim == 2 and beta == 1 and addend is not out and addend.shape == (b_shape[1],):
            bias, addend, beta = addend, None, 0.0
    if out is not None or addend is not None:
        shape, dtype = (*a_shape[:-1], b_shape[-1]), out_dtype or dtype
        require_one_device(name, a, b, addend)
        if out is None or not _is_writable(out, shape, dtype, a, b, bias, None if addend is out else addend):
            out = a.new_empty(shape, dtype=dtype)
        if addend is not None and addend is not out:
            expanded = addend.expand(shape)
            if beta != 0:
                out.copy_(expanded)
    if ndim == 3:
        return multiply_batches(a, b, out, alpha, beta, out_dtype)
    mode, split_k, arithmetic = for_product(a)
    return ops.gemm(
        a,
        b,
        bias=bias,
        alpha=alpha,
        beta=beta,
        mode=mode,
        split_k=split_k,
        arithmetic=arithmetic,
        out=out,
        out_dtype=out_dtype,
    )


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
    require_factors("dot", x, y)
    if x.ndim != 1 or x.shape != y.shape:
        refuse("dot", "expected two 1-D tensors of one length", x, y)
    if x._is_zerotensor() or y._is_zerotensor():
        return x.new_zeros(())  # forward-mode autograd's zeros have no memory
    return ops.dot(x, y, mode=current().mode)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """The bits of `linear_in_steps`, with no views or autograd."""
    dtype = x.dtype
    if dtype not in FLOATS or weight.dtype is not dtype:
        require_factors("linear", x, weight)
    if weight.ndim != 2 or not (bias is None or (bias.shape == (weight.shape[0],) and bias.dtype is dtype)):
        return linear_in_steps(x, weight, bias)
    mode, split_k, arithmetic = for_product(x)
    return ops.linear(x, weight, bias, mode=mode, split_k=split_k, arithmetic=arithmetic)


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
    require_factors("matmul", a, b)
    a_shape, b_shape = a.shape, b.shape
    if len(a_shape) > 2 and a_shape[:-2] == b_shape[:-2]:
        return multiply_batches(a, b)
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
