"""That every option of repro.ops's attention reaches the library. The C++ tests check the bits themselves."""

import math

import pytest
import torch

import repro
from repro import ops
from support import assert_close, assert_same_bits, random


def textbook(q, k, v, *, scale=None, causal=False, alignment="last", window=0, soft_cap=0, **more):
    """[batch, tokens, heads, width] in f64, and the log-sum-exp."""
    q, k, v = (x.double().repeat_interleave(q.shape[2] // x.shape[2], 2) for x in (q, k, v))
    scores = torch.einsum("bqhd,bkhd->bqhk", q, k * more.get("key_scale", 1))
    scores = scores * (q.shape[3] ** -0.5 if scale is None else scale)
    scores = soft_cap * (scores / soft_cap).tanh() if soft_cap else scores
    own = torch.arange(q.shape[1]) + (k.shape[1] - q.shape[1] if alignment == "last" else 0)
    back = (own[:, None, None] - torch.arange(k.shape[1])).to(q.device)
    slopes = more.get("alibi_slopes", q.new_zeros(1))
    scores = scores + more.get("bias", 0) - slopes[:, None] * back.abs()
    seen = ((back >= 0) | (not causal)) & (back.abs() < (window or math.inf)) & more.get("mask", True)
    sinks = more.get("sinks", q.new_full((1,), -math.inf))[:, None].expand(*scores.shape[:3], 1)
    scores = torch.cat([scores.masked_fill(~seen, -math.inf), sinks], -1)
    weights = scores.softmax(-1)[..., :-1] * more.get("kept", 1) * more.get("value_scale", 1)
    return torch.einsum("bqhk,bkhd->bqhd", weights, v), scores.logsumexp(-1)


def inputs(device, dtype=torch.float32):
    shapes = ((2, 9, 4, 16), (2, 13, 2, 16), (2, 13, 2, 8))
    return [random(*shape, dtype=dtype, device=device) for shape in shapes]


OPTIONS = {
    "none": lambda _: {},
    "scales": lambda _: {"scale": 0.3, "key_scale": 0.5, "value_scale": 3},
    "a scale of 0": lambda _: {"scale": 0},
    "causal": lambda _: {"causal": True, "soft_cap": 1.5},
    "first": lambda _: {"causal": True, "alignment": "first", "window": 4},
    "by head": lambda d: {"alibi_slopes": random(4, device=d).abs(), "sinks": random(4, device=d)},
    "masks": lambda d: {"mask": random(2, 1, 1, 13, device=d) > -1, "bias": random(2, 9, 4, 13, device=d)},
    "dropout": lambda d: {"kept": random(2, 9, 4, 13, device=d) > 0, "value_scale": 2},
}


@pytest.mark.parametrize("name", OPTIONS)
def test_results_and_gradients_are_near_the_textbooks(name, device):
    heads, options = inputs(device), OPTIONS[name](device)
    logsumexp, grad = random(2, 9, 4, device=device), random(2, 9, 4, 8, device=device)
    out = ops.attention(*heads, logsumexp_out=logsumexp, **options)
    extras = {"bias": grad.new_zeros(2, 9, 4, 13), "sinks": torch.empty_like(logsumexp)}
    extras = {key: x for key, x in extras.items() if key in options}
    outputs = {f"grad_{key}_out": x for key, x in extras.items()}
    gradients = ops.attention_backward(grad, *heads, out, logsumexp, **options, **outputs)

    leaves = [x.requires_grad_() for x in (*heads, *(options[key] for key in extras))]
    expected, expected_logsumexp = textbook(*heads, **options)
    assert_close(out, expected)
    assert_close(logsumexp, expected_logsumexp)
    shares = [x.sum((0, 1)) if key == "sinks" else x for key, x in extras.items()]
    truth = torch.autograd.grad(expected, leaves, grad.double())
    for actual, wanted in zip((*gradients, *shares), truth, strict=True):
        assert_close(actual, wanted)


def test_packed_paged_and_rolling_keys_give_the_dense_bits(device):
    q, k, v = (random(2, 700, heads, 32, dtype=torch.bfloat16, device=device) for heads in (4, 2, 2))
    options = {"causal": True, "window": 200, "out_dtype": torch.float32}
    dense = ops.attention(q, k, v, **options)

    def integers(*values):
        return torch.tensor(values, dtype=torch.int32, device=device)

    transposed = ops.attention(*(x.transpose(1, 2) for x in (q, k, v)), heads_first=True, **options)
    assert_same_bits(transposed.transpose(1, 2), dense)

    starts = integers(0, 700, 1300)
    packed = ops.attention(
        *(x.flatten(0, 1) for x in (q, k, v)), query_starts=starts, key_starts=starts, **options
    )
    assert_same_bits(packed[:1300], dense.flatten(0, 1)[:1300])
    assert not packed[1300:].any()

    rolled = ops.attention(q[:, -1:], k[:, 450:], v[:, 450:], dropped_keys=integers(450, 450), **options)
    assert_same_bits(rolled, dense[:, -1:])

    table = torch.randperm(140, dtype=torch.int32, device=device).view(2, 70)
    slots = table.repeat_interleave(10, 1) * 10 + torch.arange(700, dtype=torch.int32, device=device) % 10
    caches = k.new_full((2, 140, 10, 2, 32), math.nan)
    ops.write_cache(k, v, *caches, slots)
    last = torch.stack([q[0, 699:], q[1, 554:555]])
    paged = ops.attention(last, *caches, page_table=table, key_lengths=integers(700, 555), **options)
    assert_same_bits(paged[:, 0], torch.stack([dense[0, 699], dense[1, 554]]))


def test_an_e4m3_cache_takes_scales(device):
    q, k, v = inputs(device, torch.bfloat16)
    caches = [torch.empty_like(x, dtype=torch.float8_e4m3fn) for x in (k, v)]
    scales = {"key_scale": 0.5, "value_scale": 0.25}
    ops.write_cache(k, v, *caches, torch.arange(26, dtype=torch.int32, device=device), **scales)
    assert_same_bits(caches[1].float(), (v * 4).to(torch.float8_e4m3fn).float())
    assert_close(
        ops.attention(q, *caches, **scales), textbook(q, caches[0].float() / 2, caches[1].float() / 4)[0]
    )


def test_any_order_ignores_the_order_of_the_keys(device):
    q, k, v = inputs(device)
    assert not torch.equal(ops.attention(q, k, v), ops.attention(q, k.flip(1), v.flip(1)))
    assert_same_bits(*(ops.attention(q, *x, any_order=True) for x in ((k, v), (k.flip(1), v.flip(1)))))


def test_keys_past_a_sequences_length_get_no_gradient(device):
    heads, lengths = inputs(device), torch.tensor([13, 5], dtype=torch.int32, device=device)
    logsumexp = random(2, 9, 4, device=device)
    out = ops.attention(*heads, key_lengths=lengths, logsumexp_out=logsumexp)
    for gradient in ops.attention_backward(out, *heads, out, logsumexp, key_lengths=lengths)[1:]:
        assert gradient[1, :5].all() and not gradient[1, 5:].any()


def test_bad_arguments_are_named_and_write_nothing():
    q, k, v = inputs("cpu")
    out = torch.zeros(2, 9, 4, 8)
    refused = {
        "key_lengths is": {"key_lengths": torch.ones(2)},
        "int64": {"key_lengths": torch.ones(2, dtype=torch.int64)},
        "page_table to be a matrix": {"page_table": torch.ones(2, dtype=torch.int32)},
        "mask to have the dimensions": {"mask": torch.ones(9, 13, dtype=torch.bool)},
        "mask is 2x4x9x13": {"mask": torch.ones(2, 4, 9, 13, dtype=torch.bool)},
    }
    for message, options in refused.items():
        with pytest.raises(repro.Error, match=message):
            ops.attention(q, k, v, out=out, **options)
        assert not ops.supports(ops.attention, q, k, v, **options)
    for argument, value in (("value_scale", 0), ("window", -1), ("window", 2**64), ("alignment", "left")):
        with pytest.raises(ValueError, match=argument):
            ops.attention(q, k, v, out=out, **{argument: value})
    assert not out.any()
    assert ops.supports(ops.attention, q, k, v, causal=True)
