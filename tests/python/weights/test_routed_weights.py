"""PyTorch's own int4 and int8 products, under routing."""

import os
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from checkpoints import gpu_int4_layout, scales, torch_int4

import repro
from repro import ops
from repro.ops import _torch_int4
from repro.torch import UncoveredError, enabled
from support import assert_close, assert_same_bits, random

BF16 = torch.bfloat16
DTYPES = [BF16, torch.float16, torch.float32]


def converted(codes, device, inner_k_tiles=2):
    if device == "cpu":
        return torch._convert_weight_to_int4pack_for_cpu(codes.int(), 1)
    pairs = (codes[:, ::2] << 4 | codes[:, 1::2]).byte().cuda()
    return torch._convert_weight_to_int4pack(pairs, inner_k_tiles)


def int4_mm(x, weight, scales_and_zeros):
    product = torch._weight_int4pack_mm if weight.ndim == 4 else torch._weight_int4pack_mm_for_cpu
    return product(x, weight, 64, scales_and_zeros)


def int4_layer(shape, dtype, device):
    codes, scales_and_zeros, values = torch_int4(shape, dtype)
    return converted(codes, device), scales_and_zeros.to(device), values.to(dtype).to(device)


@pytest.mark.parametrize("rows", [16, 64, 176])
def test_int4_decodes_as_pytorchs_kernel_does(rows, device):
    for dtype in DTYPES[:2] if device == "cpu" else [BF16]:
        weight, scales_and_zeros, values = int4_layer((rows, 256), dtype, device)
        decoded = ops.decode_weights(
            ops.pack_torch_int4(weight, scales_and_zeros, group_size=64), out_dtype=dtype
        )
        assert_same_bits(decoded, values)
        identity = torch.eye(256, dtype=dtype, device=device)
        assert torch.equal(decoded, int4_mm(identity, weight, scales_and_zeros).T)


def test_int8_decodes_as_pytorchs_kernel_does(device):
    codes = torch.randint(-128, 128, (24, 64), dtype=torch.int8, device=device)
    for dtype in DTYPES:
        scale, identity = scales(24, dtype=dtype).to(device), torch.eye(64, dtype=dtype, device=device)
        decoded = ops.decode_weights(ops.pack_int(codes, scale, bits=8), out_dtype=dtype)
        assert torch.equal(decoded, torch._weight_int8pack_mm(identity, codes, scale).to(dtype).T)


@pytest.mark.parametrize("inner_k_tiles", [2, 4, 8])
def test_a_gpus_int4_layout_is_read_on_either_device(inner_k_tiles, device):
    codes, scales_and_zeros, values = torch_int4((24, 256), BF16)
    weight, x = gpu_int4_layout(codes, inner_k_tiles).to(device), random(3, 256, dtype=BF16, device=device)
    if device == "cuda":
        assert torch.equal(weight, converted(codes, device, inner_k_tiles))
    with enabled(strict=True):
        assert_same_bits(int4_mm(x, weight, scales_and_zeros.to(device)), F.linear(x, values.to(x)))


@pytest.mark.parametrize("settings", [{}, {"split_k": 4}, {"arithmetic": "ieee"}, {"mode": "exact"}], ids=str)
def test_a_routed_product_is_linear_with_the_decoded_weights(settings, device):
    with enabled(strict=True, **settings):
        for dtype in DTYPES:
            x = random(5, 1024, dtype=dtype, device=device)
            weight, scales_and_zeros, values = int4_layer((48, 1024), dtype, device)
            assert_same_bits(int4_mm(x, weight, scales_and_zeros), F.linear(x, values))
            assert int4_mm(x[:0], weight, scales_and_zeros).shape == (0, 48)

            x, codes = x[:, :1001], torch.randint(-128, 128, (7, 1001), dtype=torch.int8, device=device)
            for scale in (scales(7, dtype=dtype).to(device), scales(7, dtype=torch.float32).to(device)):
                values = (codes * scale.float()[:, None]).to(dtype)
                assert_same_bits(torch._weight_int8pack_mm(x, codes, scale), F.linear(x, values))


def test_every_change_to_int4_weights_is_seen():
    x = random(2, 128, dtype=BF16)
    weight, scales_and_zeros, _ = int4_layer((32, 128), BF16, "cpu")
    changes = (
        lambda: weight[31, 63].bitwise_not_(),
        lambda: weight.data[0, 0].bitwise_not_(),
        lambda: weight.numpy().fill(7),
        lambda: scales_and_zeros.data[1, 31, 1].add_(1),
        lambda: setattr(weight, "data", weight + 1),
    )
    with enabled(strict=True):
        before = int4_mm(x, weight, scales_and_zeros)
        for change in changes:
            change()
            after = int4_mm(x, weight, scales_and_zeros)
            assert_same_bits(
                after, ops.linear(x, ops.pack_torch_int4(weight, scales_and_zeros, group_size=64))
            )
            assert not torch.equal(after, before)
            before = after


@pytest.mark.parametrize("capability", ["default", "avx2"])
def test_int4_gives_one_result_whatever_pytorchs_instruction_set(capability, tmp_path):
    """Each has a layout of its own."""
    (codes, scales_and_zeros, values), x = torch_int4((176, 128), BF16), random(3, 128, dtype=BF16)
    torch.save((x, codes.int(), scales_and_zeros, ops.linear(x, values.to(BF16))), tmp_path / "layer.pt")
    program = """import torch, repro.torch
x, codes, scales, expected = torch.load("layer.pt")
weight = torch._convert_weight_to_int4pack_for_cpu(codes, 1)
repro.torch.enable(strict=True)
assert torch.equal(torch._weight_int4pack_mm_for_cpu(x, weight, 64, scales), expected)"""
    environment = os.environ | {"ATEN_CPU_CAPABILITY": capability}
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=environment, check=True, timeout=300)


def test_an_unknown_layout_is_reported_and_not_guessed(monkeypatch):
    convert = torch._convert_weight_to_int4pack_for_cpu
    monkeypatch.setattr(torch, "_convert_weight_to_int4pack_for_cpu", lambda *args: convert(*args).flip(1))
    monkeypatch.setattr(_torch_int4, "reader_for", _torch_int4.reader_for.__wrapped__)
    weight, scales_and_zeros, _ = int4_layer((32, 128), BF16, "cpu")
    with pytest.raises(repro.Error, match="in a way that repro does not know"):
        ops.pack_torch_int4(weight, scales_and_zeros, group_size=64)
    with enabled(strict=True), pytest.raises(UncoveredError, match="int4pack_mm"):
        int4_mm(random(2, 128, dtype=BF16), weight, scales_and_zeros)


def test_bad_arguments_are_refused():
    x, (weight, scales_and_zeros, _) = random(2, 128, dtype=BF16), int4_layer((32, 128), BF16, "cpu")
    with enabled(strict=True):
        for call, message in (
            (lambda: int4_mm(x[:, :64], weight, scales_and_zeros), "expected 128 columns"),
            (lambda: int4_mm(x, weight, scales_and_zeros[:1]), "the scales are 32x1"),
            (lambda: int4_mm(x, weight, scales_and_zeros.half()), "same dtype"),
            (lambda: int4_mm(x, weight.char(), scales_and_zeros), "that PyTorch has packed"),
            (lambda: torch._weight_int8pack_mm(x, x.char(), x[0]), "N scales"),
        ):
            with pytest.raises(repro.Error, match=message):
                call()


@pytest.mark.gpu
def test_a_cuda_graph_sees_changed_weights():
    x, (weight, scales_and_zeros, _) = (
        random(2, 256, dtype=BF16, device="cuda"),
        int4_layer((32, 256), BF16, "cuda"),
    )
    graph = torch.cuda.CUDAGraph()
    _torch_int4.reader_for.cache_clear()
    with enabled(strict=True):
        with torch.cuda.graph(graph):
            result = int4_mm(x, weight, scales_and_zeros)
        weight.bitwise_not_()
        graph.replay()
        assert_same_bits(result, int4_mm(x, weight, scales_and_zeros))
    assert_close(result, int4_mm(x, weight, scales_and_zeros))
