"""Products of 8-bit floats, with their scales."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import ScalingType

from repro._library import SCALE_BLOCK_1X128, SCALE_BLOCK_128X128, SCALE_ROW, SCALE_TENSOR
from repro._views import FLOATS, matrix, vector
from repro.torch import _calls
from repro.torch._arguments import device_of, refuse
from repro.torch._report import NotOurs

_FP8 = (torch.float8_e4m3fn, torch.float8_e5m2)
_RECIPES = {
    ScalingType.TensorWise.value: SCALE_TENSOR,
    ScalingType.RowWise.value: SCALE_ROW,
    ScalingType.BlockWise1x128.value: SCALE_BLOCK_1X128,
    ScalingType.BlockWise128x128.value: SCALE_BLOCK_128X128,
}


class _Scale(NamedTuple):
    kind: int
    factors: Tensor  # lines by parts of K, perhaps for each of several matrices


def _blocks(size: int) -> int:
    return -(-size // 128)


def check_fp8(a: Tensor, b: Tensor, scales: Sequence[Tensor], out_dtype: torch.dtype | None) -> torch.dtype:
    takes_scales = all(scale.dtype is torch.float32 for scale in scales)
    if a.dtype not in _FP8 or b.dtype not in _FP8 or not takes_scales or out_dtype not in FLOATS:
        raise NotOurs
    return out_dtype


def _dense(a: Tensor, b: Tensor, scales: Sequence[_Scale], bias: Tensor | None, dtype: torch.dtype) -> Tensor:
    device = device_of("scaled_mm", a, b, bias, *(scale.factors for scale in scales))
    if bias is not None:
        if bias.numel() != b.shape[1] or bias.dtype not in FLOATS:
            refuse("scaled_mm", "expected one floating-point bias for each column", b, bias)
        bias = bias.reshape(-1) if bias.dtype is dtype else bias.reshape(-1).float()
    c = a.new_empty(a.shape[0], b.shape[1], dtype=dtype)
    form = _calls.DENSE_FORM + b"".join(_calls.scale(*scale) for scale in scales)
    _calls.gemm(device, matrix(a), matrix(b), matrix(c), form, bias=vector(bias))
    return c


def _check_matrices(a: Tensor, b: Tensor) -> None:
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[0]:
        refuse("scaled_mm", "expected two matrices whose shapes can be multiplied", a, b)


def _inferred(operand: Tensor, factors: Tensor) -> _Scale:
    lines, k = operand.shape
    if factors.numel() == 1:
        return _Scale(SCALE_TENSOR, factors.reshape(1, 1))
    for kind, shape in (
        (SCALE_ROW, (lines, 1)),
        (SCALE_BLOCK_1X128, (lines, _blocks(k))),
        (SCALE_BLOCK_128X128, (_blocks(lines), _blocks(k))),
    ):
        if factors.shape == shape:
            return _Scale(kind, factors)
    refuse("scaled_mm", "expected scales by tensor, by row, or by blocks of 128", operand, factors)


def scaled_mm(
    a: Tensor,
    b: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    bias: Tensor | None = None,
    scale_result: Tensor | None = None,  # only for 8-bit results
    out_dtype: torch.dtype | None = None,
    use_fast_accum: bool = False,
) -> Tensor:
    dtype = check_fp8(a, b, (scale_a, scale_b), out_dtype)
    _check_matrices(a, b)
    return _dense(a, b, (_inferred(a, scale_a), _inferred(b.t(), scale_b.t())), bias, dtype)


def _declared(operand: Tensor, factors: Sequence[Tensor], recipes: Sequence[int]) -> _Scale:
    if len(factors) != 1 or len(recipes) != 1 or recipes[0] not in _RECIPES:
        raise NotOurs
    kind = _RECIPES[recipes[0]]
    if kind in (SCALE_TENSOR, SCALE_ROW):
        return _Scale(kind, factors[0].reshape(-1, 1))
    if factors[0].ndim != 2:
        refuse("scaled_mm", "expected a matrix of block scales", factors[0])
    if kind == SCALE_BLOCK_1X128:
        return _Scale(kind, factors[0])
    # These come with K first, padded to a multiple of four blocks.
    return _Scale(kind, factors[0][: _blocks(operand.shape[1])].t())


def scaled_mm_v2(
    a: Tensor,
    b: Tensor,
    scale_a: Sequence[Tensor],
    recipe_a: Sequence[int],
    swizzle_a: Sequence[int],
    scale_b: Sequence[Tensor],
    recipe_b: Sequence[int],
    swizzle_b: Sequence[int],
    bias: Tensor | None,
    out_dtype: torch.dtype | None,
    contraction_dim: Sequence[int] = (),
    use_fast_accum: bool = False,
) -> Tensor:
    dtype = check_fp8(a, b, (*scale_a, *scale_b), out_dtype)
    if any((*swizzle_a, *swizzle_b)) or [dim % 2 for dim in contraction_dim] not in ([], [1, 0]):
        raise NotOurs
    _check_matrices(a, b)
    return _dense(a, b, (_declared(a, scale_a, recipe_a), _declared(b.t(), scale_b, recipe_b)), bias, dtype)
