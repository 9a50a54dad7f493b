"""Products of 8-bit floats, with their scales."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import ScalingType

from repro import ops
from repro._tensors import FLOATS, FP8
from repro.ops import Scale
from repro.torch._arguments import refuse
from repro.torch._report import NotOurs
from repro.torch._settings import for_product

_RECIPES: dict[int, ops.Scaling] = {
    ScalingType.TensorWise.value: "tensor",
    ScalingType.RowWise.value: "row",
    ScalingType.BlockWise1x128.value: "block_1x128",
    ScalingType.BlockWise128x128.value: "block_128x128",
}


def _blocks(size: int) -> int:
    return -(-size // 128)


def check_fp8(a: Tensor, b: Tensor, scales: Sequence[Tensor], out_dtype: torch.dtype | None) -> torch.dtype:
    takes_scales = all(scale.dtype is torch.float32 for scale in scales)
    if a.dtype not in FP8 or b.dtype not in FP8 or not takes_scales or out_dtype not in FLOATS:
        raise NotOurs
    return out_dtype


def _dense(a: Tensor, b: Tensor, scales: Sequence[Scale], bias: Tensor | None, dtype: torch.dtype) -> Tensor:
    if bias is not None:
        if bias.numel() != b.shape[1] or bias.dtype not in FLOATS:
            refuse("scaled_mm", "expected one floating-point bias for each column", b, bias)
        bias = bias.reshape(-1) if bias.dtype is dtype else bias.reshape(-1).float()
    mode, split_k, arithmetic = for_product(a)
    scale_a, scale_b = scales
    return ops.gemm(
        a,
        b,
        bias=bias,
        scale_a=scale_a,
        scale_b=scale_b,
        mode=mode,
        split_k=split_k,
        arithmetic=arithmetic,
        out_dtype=dtype,
    )


def _check_matrices(a: Tensor, b: Tensor) -> None:
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[0]:
        refuse("scaled_mm", "expected two matrices whose shapes can be multiplied", a, b)


def _inferred(operand: Tensor, factors: Tensor) -> Scale:
    lines, k = operand.shape
    if factors.numel() == 1:
        return Scale("tensor", factors.reshape(1, 1))
    shapes: dict[ops.Scaling, tuple[int, int]] = {
        "row": (lines, 1),
        "block_1x128": (lines, _blocks(k)),
        "block_128x128": (_blocks(lines), _blocks(k)),
    }
    for kind, shape in shapes.items():
        if factors.shape == shape:
            return Scale(kind, factors)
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


def _declared(operand: Tensor, factors: Sequence[Tensor], recipes: Sequence[int]) -> Scale:
    if len(factors) != 1 or len(recipes) != 1 or recipes[0] not in _RECIPES:
        raise NotOurs
    kind = _RECIPES[recipes[0]]
    if kind in ("tensor", "row"):
        return Scale(kind, factors[0].reshape(-1, 1))
    if factors[0].ndim != 2:
        refuse("scaled_mm", "expected a matrix of block scales", factors[0])
    if kind == "block_1x128":
        return Scale(kind, factors[0])
    # These come with K first, padded to a multiple of four blocks.
    return Scale(kind, factors[0][: _blocks(operand.shape[1])].t())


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
