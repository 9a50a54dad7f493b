"""Grouped products, plain and scaled, as in a mixture of experts."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import ScalingType

from repro._library import SCALE_ROW
from repro._views import matrix
from repro.torch import _calls
from repro.torch._arguments import device_of, device_of_factors, refuse
from repro.torch._report import NotOurs
from repro.torch._scaled import check_fp8


def _grouped(
    a: Tensor, b: Tensor, ends: Tensor | None, scales: Sequence[Tensor], dtype: torch.dtype
) -> Tensor:
    """The ends cut whichever operand is 2-D, or K if both are. Scales are by row."""
    device = device_of("grouped_mm", a, b, ends, *scales)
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

    def run(a: Tensor, b: Tensor, c: Tensor, form: bytes, scales: Sequence[Tensor]) -> None:
        form += b"".join(_calls.scale(SCALE_ROW, factors.unsqueeze(-1)) for factors in scales)
        _calls.gemm(device, matrix(a), matrix(b), matrix(c), form)

    if ends is None:
        c = a.new_empty(groups, m, n, dtype=dtype)
        run(a, b, c, _calls.batched((groups, a.stride(0)), (groups, b.stride(0)), (groups, m * n)), scales)
    elif cuts_k:
        # No kernel cuts K, so the host must see the ends.
        if a.is_cuda and torch.cuda.is_current_stream_capturing():
            raise NotOurs
        c = a.new_empty(groups, m, n, dtype=dtype)
        for group, (start, end) in enumerate(itertools.pairwise([0, *ends.tolist()])):
            if not start <= end <= a.shape[1]:
                refuse("grouped_mm", f"expected offsets that ascend within K, unlike {start}, {end}", a, b)
            own_scales = [factors.view(groups, -1)[group] for factors in scales]
            run(a[:, start:end], b[start:end], c[group], _calls.DENSE_FORM, own_scales)
    else:
        c = a.new_zeros(m, n, dtype=dtype)  # what lies past the last end is not written
        if b.ndim == 3:
            run(a, b, c, _calls.grouped((groups, b.stride(0)), ends), scales)
        else:
            run(b.t(), a.mT, c.t(), _calls.grouped((groups, a.stride(0)), ends), scales[::-1])
    return c


def grouped_mm(
    a: Tensor,
    b: Tensor,
    ends: Tensor | None = None,
    bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    device_of_factors("grouped_mm", a, b)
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
