import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.nn.functional import ScalingType

import repro
from repro.torch import UncoveredError, enabled
from support import assert_close, assert_same_bits, random, wide

pytestmark = pytest.mark.usefixtures("routed")
FP8 = torch.float8_e4m3fn
M, N, K = 256, 384, 640
SPANS = {
    ScalingType.TensorWise: (1024, 1024),
    ScalingType.RowWise: (1, 1024),
    ScalingType.BlockWise1x128: (1, 128),
    ScalingType.BlockWise128x128: (128, 128),
}


def scaled_operand(lines, recipe, device):
    """Its values, its factors as lines by parts of K, and what they stand for."""
    values, (across, along) = random(lines, K, dtype=FP8, device=device), SPANS[recipe]
    factors = torch.rand(-(-K // along), -(-lines // across), device=device).T + 0.5
    return values, factors, wide(values) * wide(factors).repeat(across, 0).repeat(along, 1)[:lines, :K]


@pytest.mark.parametrize(
    ("setting", "of_fp8", "of_bf16"),
    [
        ("hopper", "hopper", "hopper"),
        ("hopper_f16", "hopper_f16", "hopper"),
        ("ampere", "ampere_f16", "ampere"),
        ("ieee", "hopper", "ieee"),
    ],
)
def test_a_setting_names_the_arithmetic_of_both_widths(setting, of_fp8, of_bf16):
    a, b, one = random(16, K, dtype=FP8), random(16, K, dtype=FP8).T, torch.ones(())
    halves = random(64, K, dtype=torch.bfloat16)
    with enabled(arithmetic=setting):
        scaled, plain = torch._scaled_mm(a, b, one, one, out_dtype=torch.float32), halves @ halves.T
    assert_same_bits(scaled, repro.ops.gemm(a, b, arithmetic=of_fp8, out_dtype=torch.float32))
    assert_same_bits(plain, repro.ops.gemm(halves, halves.T, arithmetic=of_bf16))


def declared(factors, recipe, is_b):
    if recipe == ScalingType.BlockWise128x128:
        return F.pad(factors, (0, -factors.shape[1] % 4)).contiguous().T
    return factors.T if is_b and recipe == ScalingType.RowWise else factors


@pytest.mark.parametrize(
    "names",
    [
        "TensorWise TensorWise",
        "RowWise RowWise",
        "BlockWise1x128 BlockWise128x128",
        "BlockWise128x128 BlockWise1x128",
        "BlockWise1x128 BlockWise1x128",
    ],
)
def test_scaled_mm(names, device):
    of_a, of_b = (getattr(ScalingType, name) for name in names.split())
    (a, scale_a, real_a), (b, scale_b, real_b) = (
        scaled_operand(M, of_a, device),
        scaled_operand(N, of_b, device),
    )
    bias = random(N, dtype=torch.bfloat16, device=device)
    result = torch._scaled_mm(a, b.T, scale_a, scale_b.T, bias, out_dtype=torch.bfloat16)
    assert_close(result, real_a @ real_b.T + wide(bias))
    scales = (declared(scale_a, of_a, False), of_a, declared(scale_b, of_b, True), of_b)
    assert_same_bits(F.scaled_mm(a, b.T, *scales, bias=bias), result)
    out = torch.empty_like(result[:1])
    torch._scaled_mm(a[:1], b.T, scale_a[:1], scale_b.T, bias, out_dtype=torch.bfloat16, out=out)
    assert_same_bits(out, result[:1])


def test_fp8_sums_keep_the_tensor_cores_bits(device):
    x, one = torch.ones(1, 4096, device=device), torch.ones((), device=device)
    x[0, 0] = 256
    x = x.to(FP8)
    assert torch._scaled_mm(x, x.T, one, one, out_dtype=torch.float32).item() == 69504
    with pytest.raises(UncoveredError, match="_scaled_mm"):
        torch._scaled_mm(x, x.T, one, one, out_dtype=FP8)
    with enabled(mode="exact"), pytest.raises(repro.Error, match="scale"):
        torch._scaled_mm(x, x.T, one, one, out_dtype=torch.float32)


ENDS = [16, 16, 48]
CUTS = [np.s_[0:16], np.s_[16:16], np.s_[16:48]]


def grouped_operands(ranks, dtype, device):
    a, b = (random(*(3, 48, 48)[-rank:], dtype=dtype, device=device) for rank in ranks)
    return a, b.mT, None if ranks == (3, 3) else torch.tensor(ENDS, dtype=torch.int32, device=device)


def by_groups(a, b, product):
    """`product` takes the group, and the cuts of M, K and N."""
    every = np.s_[:]
    if a.ndim == b.ndim:
        return torch.stack(
            [product(g, every, cut if a.ndim == 2 else every, every) for g, cut in enumerate(CUTS)]
        )
    if a.ndim == 2:
        return torch.cat([product(g, cut, every, every) for g, cut in enumerate(CUTS)])
    return torch.cat([product(g, every, every, cut) for g, cut in enumerate(CUTS)], 1)


def of_group(x, group):
    return x[group] if x.ndim == 3 else x


@pytest.mark.parametrize("ranks", [(2, 3), (3, 3), (3, 2), (2, 2)])
def test_a_grouped_product_equals_its_dense_ones(ranks, device):
    a, b, ends = grouped_operands(ranks, torch.bfloat16, device)
    with enabled(split_k=2, strict=True):
        expected = by_groups(a, b, lambda g, m, k, n: of_group(a, g)[m, k] @ of_group(b, g)[k, n])
        assert_same_bits(F.grouped_mm(a, b, offs=ends), expected)


@pytest.mark.parametrize("ranks", [(2, 3), (3, 3), (3, 2), (2, 2)])
def test_a_scaled_grouped_product_equals_its_dense_ones(ranks, device):
    a, b, ends = grouped_operands(ranks, FP8, device)
    by_group = torch.rand(2, 3, 48, device=device)
    scales = [
        s if x.ndim == 3 else s.flatten() if ranks == (2, 2) else s[0]
        for x, s in zip((a, b), by_group, strict=True)
    ]

    def dense(g, m, k, n):
        scale_a, scale_b = (s.view(-1, 48)[g if s.numel() > 48 else 0] for s in scales)
        operands = of_group(a, g)[m, k], of_group(b, g)[k, n]
        return torch._scaled_mm(*operands, scale_a[m, None], scale_b[None, n], out_dtype=torch.bfloat16)

    expected = by_groups(a, b, dense)
    assert_same_bits(torch._scaled_grouped_mm(a, b, *scales, ends), expected)
    rows = ScalingType.RowWise
    assert_same_bits(F.scaled_grouped_mm(a, b, scales[0], rows, scales[1], rows, offs=ends), expected)


def test_the_experts_gradients(device):
    a, b, ends = grouped_operands((2, 3), torch.bfloat16, device)
    inputs, upstream = (a.requires_grad_(), b.requires_grad_()), random(48, 48, dtype=a.dtype, device=device)
    dense = by_groups(a, b, lambda g, m, k, n: a[m] @ b[g])
    gradients = (torch.autograd.grad(y, inputs, upstream) for y in (F.grouped_mm(a, b, offs=ends), dense))
    for actual, expected in zip(*gradients, strict=True):
        assert_same_bits(actual, expected)
