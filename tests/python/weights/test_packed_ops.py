"""repro.ops on quantised weights."""

import checkpoints
import pytest
import torch
import torch.nn.functional as F
from checkpoints import GGUF_BLOCKS, KINDS, gguf_blocks, random_bytes, scales

import repro
from repro import ops
from support import assert_same_bits, misaligned, random

HALVES = [torch.bfloat16, torch.float16]


@pytest.mark.parametrize("shape", [(72, 320), (3, 24, 192)])
@pytest.mark.parametrize("kind", KINDS)
def test_decoding_gives_the_checkpoints_values(kind, shape, device):
    weights, values, *_ = KINDS[kind](shape, device)
    assert weights.shape == shape
    assert_same_bits(ops.decode_weights(weights), values)
    for dtype in HALVES:
        assert_same_bits(ops.decode_weights(weights, out_dtype=dtype), values.to(dtype))


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("kind", KINDS)
def test_the_product_is_that_of_the_decoded_weights(kind, dtype, device):
    weights, values, *_ = KINDS[kind]((72, 1216), device)
    decoded = values.to(dtype).to(device)
    x, bias = random(2, 5, 1216, dtype=dtype, device=device), random(72, dtype=dtype, device=device)
    assert_same_bits(
        ops.linear(x.transpose(0, 1), weights, bias), ops.linear(x.transpose(0, 1), decoded, bias)
    )
    assert_same_bits(ops.linear(x[0, 0], weights), ops.linear(x, decoded)[0, 0])
    old, options = (
        random(2, 5, 72, device=device),
        {"alpha": 0.3, "beta": 2, "split_k": 4, "arithmetic": "ampere"},
    )
    if device == "cuda":
        del options["arithmetic"]
    expected = ops.gemm(x, decoded.T, out=old.clone(), **options)
    assert_same_bits(ops.gemm(x, weights, out=old, **options), expected)


@pytest.mark.parametrize("kind", KINDS)
def test_experts(kind, device):
    weights, values, *_ = KINDS[kind]((3, 24, 192), device)
    x, bias = (random(rows, cols, dtype=torch.bfloat16, device=device) for rows, cols in ((9, 192), (3, 24)))
    ends = torch.tensor([2, 2, 7], dtype=torch.int32, device=device)
    result = ops.grouped_gemm(x, weights, ends, bias=bias)
    assert_same_bits(result, ops.grouped_gemm(x, values.to(x).mT, ends, bias=bias))
    assert_same_bits(ops.linear(x[2:7], weights._replace(data=weights.data[2]), bias[2]), result[2:7])


@pytest.mark.parametrize("tensor_type", GGUF_BLOCKS)
def test_gguf_products_are_close_and_the_same_in_any_batch_on_any_device(tensor_type, device):
    blocks = gguf_blocks(tensor_type, (2, 20, 2048))
    on_cpu, weights = ops.pack_gguf(blocks[1], tensor_type), ops.pack_gguf(blocks.to(device), tensor_type)
    x, values = random(19, 2048), ops.decode_weights(on_cpu).double()
    alone = torch.stack([ops.linear(row, on_cpu) for row in x])
    ends = torch.tensor([0, 19], dtype=torch.int32, device=device)
    assert_same_bits(ops.grouped_gemm(x.to(device), weights, ends), alone)
    assert_same_bits(ops.linear(x.to(device), on_cpu.to(device)), alone)
    exact = x.double() @ values.T
    assert (alone - exact).norm() < exact.norm() / 64  # the activations are rounded to 8 bits


def test_a_row_keeps_its_bits_in_a_batch_which_decoding_and_pytorchs_linear_do_not(device):
    weights, values, *_ = checkpoints.gptq((128, 8192), device)
    x = random(65, 8192, dtype=torch.float16, device=device)
    batched = ops.linear(x, weights, out_dtype=torch.float32)
    for rows in (1, 7, 33):
        assert_same_bits(ops.linear(x[:rows], weights, out_dtype=torch.float32), batched[:rows])
    x, decoded = x.float(), values.half().float().to(device)
    assert not torch.equal(F.linear(x[:1], decoded), F.linear(x, decoded)[:1])


def test_gathering_rows(device):
    table, values, *_ = checkpoints.gptq((72, 256), device)
    indices = torch.tensor([[71, 0, 5], [5, 64, 9]], device=device).T
    rows = ops.gather_rows(table, indices, out_dtype=torch.float16)
    assert_same_bits(rows, values[indices.cpu()].half())
    outside = ops.gather_rows(table, torch.tensor([-1, 3, 72], device=device).int(), zero_outside=True)
    assert_same_bits(outside, torch.stack([torch.zeros(256), values[3], torch.zeros(256)]))


def test_parameters_and_odd_addresses_are_packed():
    codes, scale = torch.randint(-128, 128, (8, 32), dtype=torch.int8), scales(8)
    for given in (torch.nn.Parameter(scale), misaligned(scale)):
        assert_same_bits(
            ops.decode_weights(ops.pack_int(codes, given, bits=8)), codes * scale.float()[:, None]
        )


def test_gptq_without_zero_points_is_symmetric():
    codes, _, scale, _ = checkpoints.integers((8, 64), 4, 32)
    options = {"bits": 4, "group_size": 32, "checkpoint_format": "gptq"}
    weights = ops.pack_gptq(checkpoints.words(codes, 4).T, None, scale.T, **options)
    assert_same_bits(ops.decode_weights(weights), (codes - 8) * checkpoints.spread(scale.float(), 32, 64))


def test_a_custom_op_takes_the_bytes_and_the_layout(device):
    @torch.library.custom_op(f"repro_test::packed_{device}", mutates_args=())
    def product(x: torch.Tensor, data: torch.Tensor, layout: list[int]) -> torch.Tensor:
        return ops.linear(x, ops.PackedWeights(data, layout))

    product.register_fake(
        lambda x, data, layout: x.new_empty(len(x), ops.PackedWeights(data, layout).shape[0])
    )
    weights = checkpoints.awq((24, 128), device).weights
    x = random(3, 128, dtype=torch.float16, device=device)
    assert_same_bits(product(x, *weights), ops.linear(x, weights))
    assert product(x.to("meta"), *weights.to("meta")).shape == (3, 24)


@pytest.mark.gpu
def test_a_cuda_graph_replays_the_products():
    x = random(4, 512, dtype=torch.bfloat16, device="cuda")
    both = (
        checkpoints.gptq((72, 512), "cuda").weights,
        ops.pack_gguf(gguf_blocks("Q4_K", (72, 512)).cuda(), "Q4_K"),
    )
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = [ops.linear(x, weights) for weights in both]
    x.normal_()
    graph.replay()
    for result, weights in zip(results, both, strict=True):
        assert_same_bits(result, ops.linear(x, weights))


def test_supports():
    weights = checkpoints.awq((24, 128), "cpu").weights
    assert weights.format == "int4"
    assert ops.supports(ops.linear, torch.empty(3, 128, dtype=torch.float16), weights)
    assert not ops.supports(ops.linear, torch.empty(3, 128), weights)
    assert ops.supports(ops.pack_mxfp4, random_bytes(4, 32), random_bytes(4, 2))
    assert not ops.supports(ops.pack_mxfp4, random_bytes(4, 32), random_bytes(4, 3))


def test_bad_checkpoints_are_refused_by_name():
    def gptq(scale_rows=2, g_idx=None, **changes):
        options = {"bits": 4, "group_size": 32, "checkpoint_format": "gptq"} | changes
        return ops.pack_gptq(torch.zeros(8, 16).int(), None, scales(scale_rows, 16), g_idx, **options)

    e4m3 = torch.zeros(4, 256).to(torch.float8_e4m3fn)
    for call, message in (
        (lambda: gptq(g_idx=torch.arange(64).flip(0) // 32), "g_idx.*desc_act"),
        (lambda: gptq(g_idx=torch.arange(32)), "g_idx to have 64 columns"),
        (lambda: gptq(bits=3), "3 bits"),
        (lambda: gptq(group_size=48), "the group is 48"),
        (lambda: gptq(scale_rows=3), "the scales are 16x3 .* need 16x2"),
        (lambda: ops.pack_int(torch.zeros(4, 24).char(), scales(4), bits=8), "K is 24"),
        (lambda: ops.pack_int(torch.zeros(4, 32).char() + 8, scales(4), bits=4), "from -8 to 7"),
        (lambda: ops.pack_int(random_bytes(4, 32), scales(4), bits=8), "int8 or int32, but got uint8"),
        (lambda: ops.pack_fp8(e4m3, scales(1, 2)), "the scales are 1x2 .* need 4x1"),
        (lambda: ops.pack_fp8(e4m3, scales(2, 1, 2), block=(128, 128)), "expected matrices"),
        (lambda: ops.pack_mxfp4(random_bytes(4, 24), random_bytes(4, 2)), "K is 48"),
        (lambda: ops.pack_gguf(random_bytes(4, 140), "Q4_K"), "whole Q4_K blocks, of 144 bytes"),
        (lambda: ops.pack_gguf(random_bytes(4, 84), "Q2_K"), "the type is 'Q2_K'"),
    ):
        with pytest.raises(repro.Error, match=message):
            call()
    with pytest.raises(TypeError, match="either global_scale or scale_2"):
        ops.pack_nvfp4(random_bytes(4, 128), e4m3[:, :16])


def test_bad_products_are_refused_by_name():
    one, experts = (checkpoints.awq(shape, "cpu").weights for shape in ((24, 128), (2, 24, 128)))
    x, ends = random(3, 128, dtype=torch.float16), torch.tensor([1, 3]).int()
    for call, message in (
        (lambda: ops.linear(x[:, :64], one), "expected 128 columns"),
        (lambda: ops.linear(x.float(), one), "multiply bf16 or f16, but a is f32"),
        (lambda: ops.linear(x, one, mode="exact"), "no exact mode"),
        (lambda: ops.linear(x, experts), "experts need grouped_gemm"),
        (lambda: ops.grouped_gemm(x, experts, ends[:1]), "an end for each"),
        (lambda: ops.linear(x, one._replace(data=one.data[:-16])), "these weights pack into"),
        (lambda: ops.linear(x, one._replace(data=experts.data.flatten()[::2])), "contiguous"),
        (lambda: ops.linear(x, one._replace(layout=one.layout[1:])), "no layout of packed weights"),
        (lambda: ops.gather_rows(one, torch.tensor([24])), "the table has 24 rows"),
    ):
        with pytest.raises(repro.Error, match=message):
            call()
    with pytest.raises(TypeError, match="hold their own scales"):
        ops.linear(x, one, scale_x=ops.Scale("tensor", torch.ones(1)))
