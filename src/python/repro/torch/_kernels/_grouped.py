"""Grouped products, plain and scaled, as in a mixture of experts."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import ScalingType

from repro import ops
from repro.torch._arguments import refuse, require_factors, require_one_device
from repro.torch._kernels._scaled import check_fp8
from repro.torch._report import NotOurs
from repro.torch._settings import for_product


def _by_rows(scales: Sequence[Tensor]) -> dict[str, Any]:
    named = zip(("scale_a", "scale_b"), scales, strict=False)
    return {name: ops.Scale("row", factors.unsqueeze(-1)) for name, factors in named}


def _grouped(
    a: Tensor, b: Tensor, ends: Tensor | None, scales: Sequence[Tensor], dtype: torch.dtype
) -> Tensor:
    """The ends cut whichever operand is 2-D, or K if both are. Scales are by row."""
    require_one_device("grouped_mm", a, b, ends, *scales)
    if a.ndim not in (2, 3) or b.ndim not in (2, 3) or a.shape[-1] != b.shape[-2]:
        refuse("grouped_mm", "expected 2-D or 3-D tensors whose shapes can be multiplied", a, b)
    if (ends is None) != (a.ndim == b.ndim == 3):
        refuse("grouped_mm", "expected offsets just when an operand is 2-D", a, b, ends)
    if ends is not None and (ends.ndim != 1 or ends.dtype is not torch.int32):
        refuse("grouped_mm", "expected the offsets to be a vector of int32", ends)
    groups = len(a if ends is None else ends)
    if any(x.ndim == 3 and len(x) != groups for x in (a, b)):
        refuse("grouped_mm", "expected one matrix for each group", a, b, ends)
    m, n = a.shape[-2], b.shape[-1]
    cuts_k = a.ndim == b.ndim == 2
    for x, lines, factors in zip((a, b), (m, n), scales, strict=False):
        if factors.shape != ((groups, lines) if x.ndim == 3 else (groups * lines if cuts_k else lines,)):
            refuse("grouped_mm", "expected one scale for each row of a and each column of b", x, factors)

    mode, split_k, arithmetic = for_product(a)
    options: dict[str, Any] = {"mode": mode, "split_k": split_k, "arithmetic": arithmetic, "out_dtype": dtype}
    if ends is None:
        return ops.gemm(a, b, **_by_rows(scales), **options)
    if b.ndim == 3:
        return ops.grouped_gemm(a, b, ends, **_by_rows(scales), **options)
    if a.ndim == 3:
        c = a.new_zeros(m, n, dtype=dtype)  # what lies past the last end is not written
        ops.grouped_gemm(b.t(), a.mT, ends, out=c.t(), **_by_rows(scales[::-1]), **options)
        return c
    # No kernel cuts K, so the host must see the ends.
    if a.is_cuda and torch.cuda.is_current_stream_capturing():
        raise NotOurs
    c = a.new_empty(groups, m, n, dtype=dtype)
    for group, (start, end) in enumerate(itertools.pairwise([0, *ends.tolist()])):
        if not start <= end <= a.shape[1]:
            refuse("grouped_mm", f"expected offsets that ascend within K, unlike {start}, {end}", a, b)
        own_scales = _by_rows([factors.view(groups, -1)[group] for factors in scales])
        ops.gemm(a[:, start:end], b[start:end], out=c[group], **own_scales, **options)
    return c


def grouped_mm(
    a: Tensor,
    b: Tensor,
    ends: Tensor | None = None,
    bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    require_factors("grouped_mm", a, b)
    if bias is not None:
        raise NotOurs
    return _grouped(a, b, ends, (), out_dtype or a.dtype)


def scaled_grouped_mm(
    a: Tensor,
    b: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    ends: Tensor | None = None,
    bias: Tensor | None = None,
    scale_result: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    use_fast_accum: bool = False,
) -> Tensor:
    dtype = check_fp8(a, b, (scale_a, scale_b), out_dtype or torch.bfloat16)
    if bias is not None or scale_result is not None:
        raise NotOurs
    return _grouped(a, b, ends, (scale_a, scale_b), dtype)


def scaled_grouped_mm_v2(
    a: Tensor,
    b: Tensor,
    scale_a: Sequence[Tensor],
    recipe_a: Sequence[int],
    swizzle_a: Sequence[int],
    scale_b: Sequence[Tensor],
    recipe_b: Sequence[int],
    swizzle_b: Sequence[int],
    ends: Tensor | None = None,
    bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    contraction_dim: Sequence[int] = (),
    use_fast_accum: bool = False,
) -> Tensor:
    by_rows = [*recipe_a, *recipe_b] == [ScalingType.RowWise.value] * 2 and len(scale_a) == len(scale_b) == 1
    if not by_rows or any((*swizzle_a, *swizzle_b)) or contraction_dim:
        raise NotOurs
    return scaled_grouped_mm(a, b, scale_a[0], scale_b[0], ends, bias, None, out_dtype)
