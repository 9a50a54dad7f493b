"""The elementwise functions of repro.ops, against PyTorch in f64 and against transformers."""

import itertools
import math

import gguf
import pytest
import torch
import torch.nn.functional as F
from transformers import LlamaConfig
from transformers.models.gptj import modeling_gptj
from transformers.models.llama import modeling_llama

import repro
from repro import ops
from support import FLOATS, assert_same_bits, random

BF16, F32, F64 = torch.bfloat16, torch.float32, torch.float64
NARROW = FLOATS[:3]
STOCK_NAMES = {"negate": "neg"}


@pytest.mark.parametrize("function", ops.Unary.__args__)
def test_a_function_is_its_value_in_f64_rounded(device, function):
    x = random(3, 500, device=device).abs()
    expected = getattr(torch, STOCK_NAMES.get(function, function))(x.cpu().double()).float()
    assert_same_bits(ops.unary(x, function), expected)


@pytest.mark.parametrize("function", ops.Binary.__args__)
def test_a_function_of_two_is_its_value_in_f64_rounded(device, function):
    x, y = random(4, 1, 50, device=device).abs(), random(3, 1, dtype=BF16, device=device)
    stock = getattr(torch, function)
    tenth = torch.tensor(0.1).double()
    assert_same_bits(ops.binary(x, y, function), stock(x.cpu().double(), y.cpu().double()).float())
    assert_same_bits(ops.binary(x, 0.1, function), stock(x.cpu().double(), tenth).float())
    assert_same_bits(ops.binary(0.1, x, function), stock(tenth, x.cpu().double()).float())


@pytest.mark.parametrize("dtype", FLOATS)
def test_any_shapes_and_strides_give_pytorchs_sum(device, dtype):
    x = random(2, 3, 4, 8, dtype=dtype, device=device)
    for order in itertools.permutations(range(4)):
        permuted = x.permute(order)
        others = (
            permuted.contiguous(),
            permuted[0, :, :1],
            permuted[0, 0, 0, 0],
            F.pad(permuted, (1, 0))[..., 1:],
        )
        for other in others:
            total = ops.binary(permuted, other, "add")
            assert_same_bits(total, permuted + other)
            assert total.stride() == permuted.stride()
    assert ops.binary(x[:0], x[0], "add").shape == (0, 3, 4, 8)
    deep = random(*[2] * 11, dtype=dtype, device=device)
    expected = deep + 1
    assert_same_bits(ops.binary(deep, 1, "add", out=deep), expected)


def test_a_cached_plan_tells_the_zeros_apart(device):
    one = torch.ones((), device=device)
    assert [ops.binary(one, zero, "divide").item() for zero in (0.0, -0.0)] == [math.inf, -math.inf]


def test_a_cast_rounds_once(device):
    x = torch.tensor([1 + 2**-8 + 2**-40], dtype=F64, device=device)
    assert ops.cast(x, BF16).item() == 1 + 2**-7
    assert x.float().bfloat16().item() == 1


@pytest.mark.parametrize(("dtype", "function"), list(itertools.product(NARROW, ops.Activation.__args__)))
def test_a_gated_activation_has_the_bits_of_its_two_steps(device, dtype, function):
    gate, up = random(5, 2 * 136, dtype=dtype, device=device).chunk(2, -1)
    assert_same_bits(ops.gated_activation(gate, up, function), ops.activate(gate, function) * up)


@pytest.mark.parametrize("dtype", NARROW)
def test_rope_has_the_bits_of_llamas(device, dtype, monkeypatch):
    rotary = modeling_llama.LlamaRotaryEmbedding(LlamaConfig(hidden_size=256, num_attention_heads=4)).to(
        device
    )
    rotary.attention_scaling = 1.1386
    x = random(2, 9, 4, 64, dtype=dtype, device=device).transpose(1, 2)
    positions = torch.randint(100_000, (2, 9), device=device)
    for name in ("cos", "sin"):
        monkeypatch.setattr(torch.Tensor, name, lambda angles, name=name: ops.unary(angles, name))
    cos, sin = rotary(x, positions)
    expected, _ = modeling_llama.apply_rotary_pos_emb(x, x, cos, sin)

    options = {"heads_first": True, "round_each_step": True}
    assert_same_bits(ops.rope(x, positions, rotary.inv_freq, scale=1.1386, **options), expected)
    assert_same_bits(ops.rope(x, cos=cos[..., :32], sin=sin[..., :32], **options), expected)
    unrounded = ops.rope(x, positions, rotary.inv_freq, scale=1.1386, heads_first=True)
    assert torch.equal(unrounded, expected) == (dtype is F32)


def test_a_partial_rope_of_neighbours_has_the_bits_of_gptjs(device):
    x = random(2, 9, 4, 64, dtype=BF16, device=device)
    cos, sin = random(2, 20, 8, dtype=BF16, device=device)
    positions = torch.randint(20, (1, 9), dtype=torch.int32, device=device)
    turned = modeling_gptj.apply_rotary_pos_emb(x[..., :16], sin[positions], cos[positions])
    expected = torch.cat([turned, x[..., 16:]], -1)
    ops.rope(x, positions, cos=cos, sin=sin, pairing="neighbours", round_each_step=True, out=x)
    assert_same_bits(x, expected)


def test_gathered_rows_are_an_embedding(device):
    table = random(50, 24, dtype=BF16, device=device)
    tokens = torch.randint(50, (3, 7), device=device)
    for indices in (tokens, tokens.int(), tokens.T, tokens[0, 0], tokens[:0]):
        assert_same_bits(ops.gather_rows(table, indices), F.embedding(indices, table))
    assert_same_bits(ops.gather_rows(table, tokens, out_dtype=F32), table[tokens].float())
    assert not ops.gather_rows(table, tokens - 50, zero_outside=True).any()


def test_refusals():
    x, positions = torch.ones(2, 3, 4), torch.arange(2)
    for message, call in {
        "broadcast": lambda: ops.binary(x, torch.ones(3), "add"),
        "is f64": lambda: ops.unary(x.double(), "exp"),
        "expected float16": lambda: ops.binary(x, x.int(), "add"),
        "int32 or int64": lambda: ops.gather_rows(x[0], x),
        r"indices\[0\] is -1": lambda: ops.gather_rows(x[0], positions - 1),
        "an entry for each": lambda: ops.rope(x, positions[:, None], torch.ones(2)),
    }.items():
        with pytest.raises(repro.Error, match=message):
            call()
    with pytest.raises(TypeError, match="pass positions"):
        ops.rope(x, positions)
    assert ops.supports(ops.binary, x, 2.0, "pow")
    assert not ops.supports(ops.binary, x.double(), 2.0, "pow")


@pytest.mark.parametrize("dtype", NARROW)
def test_q8_0_rows_are_those_of_gguf(device, dtype):
    kind = gguf.GGMLQuantizationType.Q8_0
    x = torch.randn(5, 96).to(device, dtype)
    blocks = ops.quantise_q8_0(x)
    expected = gguf.quantize(x.float().cpu().numpy(), kind)
    assert blocks.cpu().numpy().tobytes() == expected.tobytes()
    assert_same_bits(ops.dequantise_q8_0(blocks).cpu(), torch.from_numpy(gguf.dequantize(expected, kind)))

    cache = torch.zeros(7, 102, dtype=torch.int8, device=device)
    ops.quantise_q8_0(x, rows=torch.tensor([6, -1, 0, 7, 2], device=device), out=cache)
    assert torch.equal(cache[[6, 0, 2]], blocks[::2])
    assert not cache[[1, 3, 4, 5]].any()
    with pytest.raises(repro.Error, match="multiple of 32"):
        ops.quantise_q8_0(x[:, :40])
