import math

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention as attention

import repro
from repro import ops
from repro.torch import enabled
from support import FLOATS, assert_close, assert_same_bits, random

# The shapes of the queries, the keys and the mask, and the options.
CASES = {
    "plain": ((2, 3, 9, 16), (2, 3, 13, 16), None, {}),
    "causal": ((2, 3, 13, 16), (2, 3, 13, 16), None, {"is_causal": True, "scale": 0.3}),
    "causal, more keys": ((2, 3, 9, 16), (2, 3, 13, 16), None, {"is_causal": True}),
    "causal, more queries": ((2, 3, 13, 16), (2, 3, 6, 16), None, {"is_causal": True}),
    "grouped": ((2, 6, 9, 16), (2, 2, 13, 16), (2, 1, 9, 13), {"enable_gqa": True}),
    "decoding": ((3, 6, 1, 16), (3, 2, 13, 16), (3, 1, 1, 13), {"enable_gqa": True}),
    "a mask by head": ((3, 6, 1, 16), (3, 2, 13, 16), (6, 1, 13), {"enable_gqa": True}),
    "two dims": ((9, 16), (13, 16), (9, 13), {}),
    "broadcast": ((2, 1, 3, 9, 16), (4, 1, 13, 16), (4, 1, 9, 13), {}),
    "no keys": ((2, 3, 9, 16), (2, 3, 0, 16), None, {}),
    "a scale of 0": ((2, 3, 9, 16), (2, 3, 13, 16), (1, 13), {"scale": 0.0}),
    "no queries": ((2, 3, 0, 16), (2, 3, 13, 16), None, {}),
}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64])
@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_are_near_pytorchs(name, dtype, device):
    of_query, of_key, of_mask, options = CASES[name]
    shapes = [of_query, of_key, (*of_key[:-1], 8), *([of_mask] if of_mask else [])]
    inputs = [random(*shape, dtype=dtype, device=device).requires_grad_() for shape in shapes]
    with sdpa_kernel(SDPBackend.MATH):
        stock = attention(*(x.double() for x in inputs), **options)
    upstream = torch.randn_like(stock).to(dtype)
    stock_gradients = torch.autograd.grad(stock, inputs, upstream.double(), materialize_grads=True)
    with enabled(strict=True):
        result = attention(*inputs, **options)
        assert_close(result, stock)
        for actual, expected in zip(
            torch.autograd.grad(result, inputs, upstream), stock_gradients, strict=True
        ):
            assert_close(actual, expected)
        with torch.inference_mode():
            assert_same_bits(attention(*inputs, **options), result)


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_token_gets_one_result_however_it_is_asked_for(dtype, device):
    q, k, v = (random(3, 21, heads, 32, dtype=dtype, device=device).transpose(1, 2) for heads in (4, 2, 2))
    seen = torch.ones(21, 21, dtype=torch.bool, device=device).tril()
    lowest = torch.zeros_like(seen, dtype=dtype).masked_fill(~seen, torch.finfo(dtype).min)
    with enabled(strict=True):
        whole = attention(q, k, v, is_causal=True, enable_gqa=True)
    with enabled(strict=True, split_k=8):
        for mask in (seen, lowest):
            assert_same_bits(attention(q, k.repeat_interleave(2, 1), v.repeat_interleave(2, 1), mask), whole)
        for token in (0, 7, 16, 20):
            query, expected = q[1:2, :, token : token + 1], whole[1:2, :, token : token + 1]
            keys, values = k[1:2, :, : token + 1], v[1:2, :, : token + 1]
            assert_same_bits(attention(query, keys, values, enable_gqa=True), expected)
            assert_same_bits(
                attention(query, k[1:2], v[1:2], seen[token : token + 1], enable_gqa=True), expected
            )


@pytest.mark.parametrize("name", ["causal", "grouped", "broadcast"])
def test_second_derivatives_are_near_pytorchs(name, device):
    of_query, of_key, of_mask, options = CASES[name]
    shapes = [of_query, of_key, of_key, *([of_mask] if of_mask else [])]
    inputs = [random(*shape, dtype=torch.float64, device=device).requires_grad_() for shape in shapes]

    def derivatives():
        first = torch.autograd.grad(attention(*inputs, **options).square().sum(), inputs, create_graph=True)
        return torch.autograd.grad(sum(x.square().sum() for x in first), inputs)

    with sdpa_kernel(SDPBackend.MATH):
        stock = derivatives()
    with enabled(strict=True):
        for actual, expected in zip(derivatives(), stock, strict=True):
            assert_close(actual, expected, steps=256)


def test_the_result_is_laid_out_like_the_queries(device):
    q = random(2, 5, 3, 8, device=device)
    with enabled(strict=True):
        for given in (q, q.transpose(1, 2)):
            assert attention(given, given, given).stride() == given.stride()


def test_the_settings_choose_the_arithmetic(device, allow_tf32):
    q, k, v = random(3, 1, 2, 300, 64, dtype=torch.bfloat16, device=device)
    usual, ieee = (ops.attention(q, k, v, heads_first=True, arithmetic=name) for name in (None, "ieee"))
    assert not torch.equal(usual, ieee)
    for settings, expected in (({}, usual), ({"arithmetic": "ieee"}, ieee), ({"mode": "exact"}, ieee)):
        with enabled(strict=True, **settings):
            assert_same_bits(attention(q, k, v), expected)
    allow_tf32()
    wide = [x.float() / 3 for x in (q, k, v)]
    with enabled(strict=True):
        assert_same_bits(attention(*wide), ops.attention(*wide, heads_first=True, arithmetic="ieee"))


def test_masked_keys_are_as_if_absent_wherever_they_lie(device):
    q, k, v = random(3, 1, 2, 1100, 32, device=device)
    present = torch.rand(1100, device=device) < 0.7
    present[:37] = False

    def results():
        leaves = [x.clone().requires_grad_() for x in (q, k, v)]
        masked = attention(*leaves, present[None])
        absent = attention(leaves[0], *(x[:, :, present] for x in leaves[1:]))
        return [(out, torch.autograd.grad(out, leaves[0], q)[0]) for out in (masked, absent)]

    masked, absent = results()
    assert not torch.equal(masked[0], absent[0])
    with enabled(strict=True):
        for actual, expected in zip(*results(), strict=True):
            assert_same_bits(actual, expected)


def test_no_layout_changes_a_bit(device):
    q, k, v, grad = random(4, 2, 2, 150, 64, dtype=torch.bfloat16, device=device)
    layouts = (lambda x: x.mT.contiguous().mT, lambda x: torch.nn.functional.pad(x, (1, 2))[..., 1:-2])

    def results(layout):
        leaves = [layout(x).requires_grad_() for x in (q, k, v)]
        out = attention(*leaves, is_causal=True)
        return out, *torch.autograd.grad(out, leaves, layout(grad))

    with enabled(strict=True):
        for layout in layouts:
            for actual, expected in zip(results(layout), results(torch.clone), strict=True):
                assert_same_bits(actual.contiguous(), expected)


def test_keys_and_values_may_have_different_numbers_of_heads(device):
    q, k, v = (random(2, heads, 9, 16, device=device) for heads in (6, 2, 3))
    expected = attention(q, k.repeat_interleave(3, 1), v.repeat_interleave(2, 1))
    with enabled(strict=True):
        assert_close(attention(q, k, v, enable_gqa=True), expected)


@pytest.mark.parametrize(("dtype", "limit"), [(torch.bfloat16, 1.25), (torch.float16, 1.5)])
@pytest.mark.parametrize("spread", [1, 4])
def test_the_error_is_near_that_of_pytorchs_fused_attention(dtype, limit, spread, device):
    q, k, v = random(3, 1, 2, 1100 if device == "cpu" else 4200, 128, dtype=dtype, device=device)
    q = q * spread
    truth = attention(q.double(), k.double(), v.double(), is_causal=True)
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        stock = attention(q, k, v, is_causal=True)
    ours = ops.attention(q, k, v, heads_first=True, causal=True)
    assert float((ours - truth).norm() / (stock - truth).norm()) <= limit


def test_a_wholly_masked_row_gives_zeros(device):
    q = random(1, 1, 2, 8, device=device)
    mask = torch.tensor([[True, False], [False, False]], device=device)
    with enabled(strict=True):
        for given in (mask, torch.where(mask, 0, -math.inf)):
            seeing, blind = attention(q, q, q, given)[0, 0]
            assert_close(seeing, q[0, 0, 0], steps=2)
            assert blind.tolist() == [0] * 8


def test_dropout_drops_and_rescales(device):
    q, v = torch.zeros(1, 64, 64, device=device), torch.eye(64, device=device)[None].requires_grad_()
    with enabled(strict=True):
        weights = attention(q, q, v, dropout_p=0.75)
        assert set(weights.flatten().tolist()) == {0, 4 / 64}
        assert 0.2 < (weights > 0).float().mean() < 0.3
        weights.backward(v.detach())
        assert_close(v.grad, weights.mT)
        assert not attention(q, q, v, dropout_p=1.0).any()


def test_memory_grows_only_with_the_length():
    q = random(2, 2, 1024, 8).requires_grad_()
    with enabled(strict=True), torch.profiler.profile(profile_memory=True) as profile:
        attention(q, q, q).sum().backward()
    assert q.nbytes <= max(event.self_cpu_memory_usage for event in profile.events()) <= 3 * q.nbytes


def test_torchs_own_attention_module_is_routed():
    layer, x = torch.nn.TransformerEncoderLayer(32, 4, 64, batch_first=True).eval(), random(5, 7, 32)
    with enabled(strict=True), torch.no_grad():
        assert_same_bits(layer(x[2:3]), layer(x)[2:3])


def test_bad_shapes_are_named():
    q = random(1, 3, 4, 8)
    with enabled():
        with pytest.raises(repro.Error, match="divide"):
            attention(q, q[:, :2], q[:, :2], enable_gqa=True)
        with pytest.raises(repro.Error, match="broadcasts"):
            attention(q, q, q, random(4, 5))
