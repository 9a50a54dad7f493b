"""The C functions, with the settings in force. This is the hot path: it makes no tensor it can do without."""

import functools
import math
import struct

import torch
from torch import Tensor

from repro._contexts import context_for, default_arithmetic
from repro._library import ACTIVATIONS, BATCHED, GROUPED, check, operation
from repro._views import DTYPES, NO_VECTOR, View, matrix, vector
from repro.torch._arguments import wrap_dim
from repro.torch._settings import current

_GEMM = struct.Struct("Q 18q 2d 3q 4q")
_GEMM_FORM = struct.Struct("q 2q8x 2q8x 2q8x 8x 4q")
_SCALE = struct.Struct("8q")
_DOT = struct.Struct("Q 4q 3q 4q")
_SUM_AXIS = struct.Struct("Q 6q 4q 2q")
_ROW_REDUCE = struct.Struct("Q 8q 4q")
_ROW_MAP = struct.Struct("Q 8q 8q q")
_NORM = struct.Struct("Q 8q 8q d 16q")

_gemm = operation("gemm")
_dot = operation("dot")
_sum_axis = operation("sum_axis")

_HALVES = (DTYPES[torch.float16], DTYPES[torch.bfloat16])
_F32 = DTYPES[torch.float32]
_NO_BATCH: View = (0, 0)
DENSE_FORM = bytes(_GEMM_FORM.size)


def gemm(
    device: int,
    a: View,
    b: View,
    c: View,
    form: bytes = b"",
    *,
    alpha: float = 1.0,
    beta: float = 0.0,
    bias: View = NO_VECTOR,
    split: bool = True,
) -> None:
    """`form` is the rest of `repro_gemm_args`. Without `split`, K is one leaf whatever the settings say."""
    mode, split_k, arithmetic, _ = current()
    context = context_for(device)
    if a[1] not in _HALVES:
        tf32 = a[1] == _F32 and device >= 0 and torch.backends.cuda.matmul.fp32_precision == "tf32"
        arithmetic = default_arithmetic(context, torch.bfloat16) if tf32 else 0
    size = _GEMM.size + len(form)
    args = _GEMM.pack(size, *a, *b, *c, alpha, beta, mode, arithmetic, split_k if split else 1, *bias)
    check(_gemm(context, args + form))


def batched(a: View, b: View, c: View) -> bytes:
    """The form of a batched product, from each operand's count and stride."""
    return _GEMM_FORM.pack(BATCHED, *a, *b, *c, *NO_VECTOR)


def grouped(b: View, ends: Tensor) -> bytes:
    return _GEMM_FORM.pack(GROUPED, *_NO_BATCH, *b, *_NO_BATCH, *vector(ends))


def scale(kind: int, factors: Tensor) -> bytes:
    """a's scale follows the form, and b's follows a's."""
    return _SCALE.pack(kind, *matrix(factors), factors.stride(0) if factors.ndim == 3 else 0)


def dot(x: Tensor, y: Tensor, out: Tensor) -> None:
    args = _DOT.pack(_DOT.size, *vector(x), out.data_ptr(), DTYPES[out.dtype], current().mode, *vector(y))
    check(_dot(context_for(x.get_device()), args))


def sum_rows(x: View, out: Tensor) -> None:
    args = _SUM_AXIS.pack(_SUM_AXIS.size, *x, *vector(out), 1, current().mode)
    check(_sum_axis(context_for(out.get_device()), args))


@functools.lru_cache(maxsize=4096)
def layout_along(shape: tuple[int, ...], dim: int) -> View:
    """All but the address and type of the `repro_rows` along one dimension of a contiguous tensor."""
    shape = shape or (1,)
    dim = wrap_dim(dim, len(shape))
    outer, cols, inner = math.prod(shape[:dim]), shape[dim], math.prod(shape[dim + 1 :])
    return (outer, cols, cols, 1, 1, 0) if inner == 1 else (inner, cols, 1, inner, outer, cols * inner)


def rows_of(tensor: Tensor, cols: int) -> View:
    """A contiguous tensor, which is not empty, as `repro_rows` of this length."""
    return (tensor.data_ptr(), DTYPES[tensor.dtype], tensor.numel() // cols, cols, cols, 1, 1, 0)


def reduce_rows(name: str, x: View, out: Tensor) -> None:
    """mean or logsumexp, of a `repro_matrix`."""
    args = _ROW_REDUCE.pack(_ROW_REDUCE.size, *x, 1, 0, *vector(out))
    check(operation(name)(context_for(out.get_device()), args))


def softmax(name: str, device: int, x: View, out: View, zero_masked_rows: bool = False) -> None:
    """softmax or log_softmax."""
    check(operation(name)(context_for(device), _ROW_MAP.pack(_ROW_MAP.size, *x, *out, zero_masked_rows)))


def activate(function: str, device: int, x: View, out: View) -> None:
    args = _ROW_MAP.pack(_ROW_MAP.size, *x, *out, ACTIVATIONS[function])
    check(operation("activate")(context_for(device), args))


def norm(name: str, device: int, x: View, out: View, epsilon: float, *vectors: Tensor | None) -> None:
    """rms_norm or layer_norm. The vectors are the weight, the bias, and the outputs mean and rstd."""
    weight, bias, mean, rstd = map(vector, vectors)
    args = _NORM.pack(_NORM.size, *x, *out, epsilon, *weight, *bias, *mean, *rstd)
    check(operation(name)(context_for(device), args))
