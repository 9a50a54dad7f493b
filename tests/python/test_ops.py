"""repro.ops, with routing off unless a test says otherwise."""

import itertools
import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing._internal.two_tensor import TwoTensor

import repro
from repro import ops
from repro.torch import enabled
from support import (
    FLOATS,
    assert_close,
    assert_same_bits,
    exact_dot,
    pairwise_sum,
    random,
    run_manual,
    trap,
    wide,
)

BF16, F32, F64, FP8 = torch.bfloat16, torch.float32, torch.float64, torch.float8_e4m3fn


def layouts(x):
    """The same values with the dimensions stored in every order, and with gaps."""
    for order in itertools.permutations(range(x.ndim)):
        yield x.permute(order).contiguous().permute([order.index(dim) for dim in range(x.ndim)])
    yield F.pad(x, (0, 1) * x.ndim)[tuple(map(slice, x.shape))]


def test_the_manuals_example():
    left = run_manual("docs/reference/python-ops.md")
    for quantised in (left["quantised"], left["by_op"]):
        assert_same_bits(quantised, ops.linear(left["x"], left["decoded"]))
    assert_same_bits(left["alone"], left["y"][:1])
    assert left["total"].item() == 1
    assert left["can"] is True


def test_the_options_decide_and_the_settings_do_not(device, allow_tf32):
    x, w = trap(device=device)

    def results():
        options = ({}, {"split_k": 4}, {"mode": "exact"})
        products = [ops.gemm(x[None], w[:, None], **given).item() for given in options]
        return [*products, ops.linear(x[:1] * 0 + 2049, w[None, 1:2]).item()]

    assert results() == [0, 3072, 4094, 2049]
    allow_tf32()
    with enabled(mode="exact", split_k=2), torch.autocast(device, BF16):
        assert results() == [0, 3072, 4094, 2049]


@pytest.mark.parametrize("dtype", FLOATS)
def test_every_form_of_product_gives_a_row_the_same_bits(dtype, device):
    x, w, bias = (random(*shape, dtype=dtype, device=device) for shape in ((2, 3, 70), (5, 70), (5,)))
    expected = ops.linear(x, w, bias, split_k=2)
    assert_close(expected, wide(x) @ wide(w).T + wide(bias))
    options, ends = {"bias": bias, "split_k": 2}, torch.tensor([1, 6], dtype=torch.int32, device=device)
    for laid_out in layouts(x):
        assert_same_bits(ops.gemm(laid_out, w.T, **options), expected)
        assert_same_bits(ops.gemm(laid_out, w.T[None], **options), expected)
    assert_same_bits(ops.gemv(w, x[1, 2], **options), expected[1, 2])
    grouped = ops.grouped_gemm(x.view(6, 70), w.T.expand(2, 70, 5), ends, **options)
    assert_same_bits(grouped, expected.view(6, 5))


def test_batches_share_heads_and_take_their_own_bias(device):
    a, b, c, bias = (random(*s, device=device) for s in ((2, 4, 3, 9), (2, 2, 9, 5), (2, 4, 3, 5), (8, 5)))
    expected = 0.5 * wide(a) @ wide(b).repeat(2, 1) - 2 * wide(c) + wide(bias).reshape(2, 4, 1, 5)
    for laid_out in layouts(b):
        assert_close(ops.gemm(a, laid_out, bias=bias, alpha=0.5, beta=-2, out=c.clone()), expected)


def test_groups_leave_the_last_rows_alone(device):
    a, b = random(6, 8, device=device), random(3, 8, 4, device=device)
    ends = torch.tensor([2, 2, 5], dtype=torch.int32, device=device)
    expected = np.concatenate([wide(a[:2]) @ wide(b[0]), wide(a[2:5]) @ wide(b[2])])
    for out, last in ((None, 0), (a.new_full((6, 4), 7), 7)):
        result = ops.grouped_gemm(a, b, ends, out=out)
        assert_close(result[:5], expected)
        assert result[5].tolist() == [last] * 4


def test_integers_and_their_scales(device):
    x, w = (torch.randint(-128, 128, (rows, 64), dtype=torch.int8, device=device) for rows in (3, 5))
    exact, of_x, of_w = wide(x) @ wide(w).T, random(3, device=device), torch.tensor(0.5, device=device)
    assert (ops.linear(x, w).dtype, ops.linear(x, w).tolist()) == (torch.int32, exact.tolist())
    scaled = ops.linear(x, w, scale_x=ops.Scale("row", of_x), scale_weight=ops.Scale("tensor", of_w))
    assert_close(scaled, exact * wide(of_x)[:, None] * 0.5)
    assert_same_bits(
        ops.gemv(x, w[1], scale_a=ops.Scale("row", of_x), scale_x=ops.Scale("tensor", of_w)), scaled[:, 1]
    )


@pytest.mark.parametrize("ranks", [1, 2, 4])
def test_partials_add_up_to_the_whole_product(ranks, device):
    a, b, bias = (random(*shape, dtype=BF16, device=device) for shape in ((3, 1000), (1000, 5), (5,)))
    partials = []
    for rank in range(ranks):
        shard = {"rank": rank, "ranks": ranks, "split_k": 4}
        held = ops.k_range(1000, BF16, **shard)
        partials.append(ops.gemm_partial(a[:, held], b[held], k=1000, **shard))
    result = ops.combine_partials(torch.stack(partials), bias=bias, alpha=0.5)
    assert_same_bits(result, ops.gemm(a, b, bias=bias, alpha=0.5, split_k=4, out_dtype=F32))


def test_experts_are_added_in_f32_in_the_order_of_their_slots(device):
    outputs = torch.tensor([[256.0], [1], [1]], dtype=BF16, device=device)
    rows = torch.tensor([[0, 1, 2], [1, -1, 2]], dtype=torch.int32, device=device)
    weights = torch.tensor([[1.0, 1, 1], [2, 9, 3]], device=device)
    assert ops.combine_experts(outputs, rows, weights).tolist() == [[258], [5]]


def test_reductions_follow_the_tree_in_any_layout(device):
    x = random(3, 4, 37, device=device)
    rows, flat = x.cpu().numpy().transpose(1, 0, 2).reshape(4, -1), x.cpu().numpy().ravel()
    for y in layouts(x):
        assert ops.sum(y, [0, 2]).tolist() == pairwise_sum(rows).tolist()
        assert ops.mean(y, (2, 0), True).flatten().tolist() == (pairwise_sum(rows) / 111).tolist()
        assert ops.argmax(y, 1).tolist() == wide(x).argmax(1).tolist()
        assert ops.argmax(y).item() == flat.argmax()
        assert ops.sum(y).item() == pairwise_sum(flat)
        assert ops.asum(y).item() == pairwise_sum(abs(flat))
        assert ops.dot(x, y, mode="exact", out_dtype=F64).item() == float(exact_dot(flat, flat))
        assert_close(ops.nrm2(y), np.linalg.norm(wide(x)), steps=1)
        assert_close(ops.logsumexp(y, -1), np.log(np.exp(wide(x)).sum(-1)))


ROWS = {
    "softmax": (lambda x, **out: ops.softmax(x, 1, **out), lambda x: x.softmax(1)),
    "log_softmax": (ops.log_softmax, lambda x: x.log_softmax(-1)),
    "rms_norm": (lambda x, **out: ops.rms_norm(x, epsilon=0.1, **out), lambda x: F.rms_norm(x, [9], eps=0.1)),
    "layer_norm": (
        lambda x, **out: ops.layer_norm(x, x[0, 0], x[0, 1], epsilon=0.1, dims=2, **out),
        lambda x: F.layer_norm(x, [4, 9], x[0, 0], x[0, 1], 0.1),
    ),
    "silu": (lambda x, **out: ops.activate(x, "silu", **out), F.silu),
    "gelu_tanh": (
        lambda x, **out: ops.activate(x, "gelu_tanh", **out),
        lambda x: F.gelu(x, approximate="tanh"),
    ),
}


@pytest.mark.parametrize("name", ROWS)
def test_rows_in_any_layout(name, device):
    (function, stock), x = ROWS[name], random(2, 3, 4, 9, device=device)
    expected = function(x)
    assert_close(expected, stock(x.double()))
    for laid_out in layouts(x):
        assert_same_bits(function(laid_out), expected)
        assert_same_bits(function(laid_out, out=x.new_empty(2, 3, 4, 9, 2)[..., 0]), expected)
        assert_same_bits(function(laid_out, out_dtype=BF16), expected.bfloat16())


def test_a_norm_adds_a_residual_in_place_and_gives_its_statistics(device):
    x, residual, (mean, rstd) = *random(2, 3, 70, device=device), random(2, 3, device=device)
    total = x + residual
    ops.layer_norm(x, epsilon=0, residual=residual, sum_out=residual, mean_out=mean, rstd_out=rstd, out=x)
    assert_same_bits(residual, total)
    assert_same_bits(x, ops.layer_norm(total, epsilon=0))
    assert_close(mean, wide(total).mean(1))
    assert_close(rstd, 1 / wide(total).std(1))


def test_a_norm_may_round_before_its_weight(device):
    x, weight = (random(*shape, dtype=torch.bfloat16, device=device) for shape in ((5, 300), (300,)))
    in_steps = ops.rms_norm(x, epsilon=0.1) * weight
    assert_same_bits(ops.rms_norm(x, weight, epsilon=0.1, round_before_weight=True), in_steps)
    assert not torch.equal(ops.rms_norm(x, weight, epsilon=0.1), in_steps)


def test_empty_tensors(device):
    for shape in ((0, 3, 4), (2, 0, 4), (2, 3, 0)):
        x = torch.ones(shape, device=device)
        assert ops.gemm(x, x.mT).tolist() == (x @ x.mT).tolist()
        assert ops.sum(x, 1).tolist() == x.sum(1).tolist()
        for result in (ops.softmax(x, 1), ops.rms_norm(x, epsilon=0), ops.activate(x, "gelu")):
            assert result.shape == shape


def test_an_accumulator_is_exact_and_survives_saving(device):
    x = random(100, dtype=F64, device=device) * 1e20
    first, second = ops.Accumulator(), ops.Accumulator()
    first.add(x.view(10, 10).T)
    first.add(0.1)
    second.add_products(x, x)
    assert first != second
    first.merge(pickle.loads(pickle.dumps(second)))
    assert first.round().item() == float(sum(map(Fraction, x.tolist())) + Fraction(0.1) + exact_dot(x, x))
    assert ops.Accumulator.load(first.save()) == first
    with pytest.raises(repro.Error):
        ops.Accumulator.load(first.save()[:-1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ops.gemm(x, x), "cannot be multiplied"),
        (lambda x: ops.gemm(x.expand(3, 2, 3), x.T.expand(2, 3, 2)), "cannot be multiplied"),
        (lambda x: ops.gemm(x, x.T, out=x), r"out to be float32\[2, 2\]"),
        (lambda x: ops.gemm(x, x.T, beta=1), "no out"),
        (lambda x: ops.gemm(x, x.T, alpha=x[0, 0]), "alpha is a Tensor"),
        (lambda x: ops.gemm(x, x.T, bias=x[0]), "bias of 2"),
        (lambda x: ops.gemm(x, x.T, split_k=3), "split_k"),
        (lambda x: ops.gemm(x, x.T.double()), "f64"),
        (lambda x: ops.gemm(x[:, :2], x[:, :2], out=x[:, :2]), "overlap"),
        (lambda x: ops.gemm(x[None], x.T[None], scale_a=ops.Scale("row", x[:, :2, None])), "for each matrix"),
        (lambda x: ops.grouped_gemm(x, x.T[None], x[0].int()), "an end for each"),
        (lambda x: ops.sum(x, mode="fast"), "mode"),
        (lambda x: ops.sum(x.long()), "int64"),
        (lambda x: ops.sum(x.to("meta")), "meta"),
        (lambda x: ops.dot(x, x.to("meta")), "same device"),
        (lambda x: ops.sum(torch._neg_view(x)), "negated"),
        (lambda x: ops.sum(TwoTensor(x, x)), "TwoTensor"),
        (lambda x: ops.sum(x.requires_grad_()), "no gradient"),
        (lambda x: ops.argmax(x, 1, out=x.long()[:, 0]), "contiguous"),
        (lambda x: ops.activate(x, "relu"), "function"),
        (lambda x: ops.rms_norm(x, x, epsilon=0), "parameters"),
        (lambda x: ops.rms_norm(x, epsilon=0, rstd_out=x[0]), "for each row"),
        (lambda x: ops.rms_norm(x, epsilon=0, residual=x[0]), "residual"),
    ],
)
def test_bad_arguments_are_named(call, message, device):
    with pytest.raises((repro.Error, ValueError, TypeError), match=message):
        call(random(2, 3, device=device))


def test_autograd_notices_a_write():
    x = random(3).requires_grad_()
    y = x.exp()
    ops.activate(x.detach(), "silu", out=y.detach())
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        y.sum().backward()


@pytest.mark.parametrize("rows", [0, 1, 1 << 20])
def test_supports_needs_no_data_and_ignores_the_batch(rows, device):
    def takes(function, dtype, **options):
        x, w = (torch.empty(count, 4096, dtype=dtype, device="meta") for count in (rows, 1 << 20))
        return ops.supports(function, *([x, w] if function is ops.linear else [x]), device=device, **options)

    assert takes(ops.linear, BF16)
    assert takes(ops.linear, FP8, mode="exact")
    assert not takes(ops.linear, F64, arithmetic="hopper")
    assert not takes(ops.linear, BF16, out_dtype=torch.int32)
    assert takes(ops.softmax, BF16)
    assert not takes(ops.softmax, FP8)
    assert not takes(ops.rms_norm, F32, epsilon=-1)


def test_supports_writes_nothing(device):
    x, out = random(2, 2, device=device), torch.full((2, 2), math.pi, device=device)
    assert ops.supports(ops.gemm, x, x, out=out)
    assert not ops.supports(ops.gemm, x, x.to("meta"), out=out)
    assert (out == math.pi).all()


def test_the_default_arithmetic_is_the_one_that_is_used(device):
    x = random(8, 512, dtype=BF16, device=device)
    named = ops.linear(x, x, arithmetic=ops.default_arithmetic(device, BF16), out_dtype=F32)
    assert_same_bits(ops.linear(x, x, out_dtype=F32), named)
    assert [ops.default_arithmetic(device, dtype) for dtype in (F32, torch.int8)] == ["ieee", "integer"]
