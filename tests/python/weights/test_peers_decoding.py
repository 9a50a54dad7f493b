"""Decoding against the packages that define the formats. Each is imported only by its own tests."""

import numpy as np
import pytest
import torch
from checkpoints import GGUF_BLOCKS, gpt_oss, random_bytes

from repro import ops
from support import assert_same_bits


@pytest.mark.parametrize("tensor_type", GGUF_BLOCKS)
def test_gguf(tensor_type):
    """Any bytes at all, so with NaN, infinite and subnormal scales."""
    import gguf

    blocks = random_bytes(2, 50, 20 * GGUF_BLOCKS[tensor_type][1])
    with np.errstate(all="ignore"):
        expected = torch.from_numpy(gguf.dequantize(blocks.numpy(), gguf.GGMLQuantizationType[tensor_type]))
    decoded = ops.decode_weights(ops.pack_gguf(blocks, tensor_type))
    assert torch.equal(decoded.isnan(), expected.isnan())
    assert_same_bits(decoded[~expected.isnan()], expected[~expected.isnan()])


def compressed(dtype, shape=(200, 384), **options):
    """A checkpoint's tensors as compressed-tensors makes them, and the weights that it decodes from those."""
    from compressed_tensors import BaseCompressor
    from compressed_tensors.quantization import QuantizationArgs, QuantizationScheme

    compressor = BaseCompressor.get_value_from_registry(options.pop("format"))
    given = options.pop("tensors")
    scheme = QuantizationScheme(targets=["Linear"], weights=QuantizationArgs(**options))
    tensors = compressor.compress({"weight": (torch.randn(shape) * 3).to(dtype), **given}, scheme)
    return tensors, compressor.decompress(tensors, scheme)["weight"]


def steps(shape, dtype, bits):
    return ((torch.rand(shape) + 0.5) * 2.0 ** (3 - bits)).to(dtype)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("format", ["pack-quantized", "int-quantized"])
@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize("bits", [4, 8])
def test_compressed_tensors_integers(bits, symmetric, format, dtype):
    for strategy, shape, group in (
        ("tensor", (1,), None),
        ("channel", (200, 1), None),
        ("group", (200, 12), 32),
    ):
        given = {"weight_scale": steps(shape, dtype, bits)}
        if not symmetric:
            given["weight_zero_point"] = torch.randint(-(2 ** (bits - 1)), 2 ** (bits - 1), shape).char()
        options = {"num_bits": bits, "symmetric": symmetric, "strategy": strategy, "group_size": group}
        tensors, expected = compressed(dtype, format=format, tensors=given, type="int", **options)
        codes, zero_point = (
            tensors.get("weight_packed", tensors.get("weight")),
            tensors.get("weight_zero_point"),
        )
        weights = ops.pack_int(codes, tensors["weight_scale"], zero_point, bits=bits, group_size=group)
        assert_same_bits(ops.decode_weights(weights, out_dtype=dtype), expected)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize(
    ("strategy", "shape", "block"),
    [("tensor", (1,), None), ("channel", (200, 1), None), ("block", (2, 3), [128, 128])],
)
def test_compressed_tensors_fp8(strategy, shape, block, dtype):
    options = {"type": "float", "num_bits": 8, "strategy": strategy, "block_structure": block}
    given = {"weight_scale": steps(shape, dtype, 8)}
    tensors, expected = compressed(dtype, format="float-quantized", tensors=given, **options)
    weights = ops.pack_fp8(tensors["weight"], tensors["weight_scale"], block=block)
    assert_same_bits(ops.decode_weights(weights, out_dtype=dtype), expected)


def test_compressed_tensors_mxfp4():
    options = {
        "type": "float",
        "num_bits": 4,
        "strategy": "group",
        "group_size": 32,
        "scale_dtype": torch.uint8,
    }
    given = {"weight_scale": (2.0 ** torch.randint(-3, 4, (200, 12))).bfloat16()}
    tensors, expected = compressed(torch.bfloat16, format="mxfp4-pack-quantized", tensors=given, **options)
    weights = ops.pack_mxfp4(tensors["weight_packed"], tensors["weight_scale"])
    assert_same_bits(ops.decode_weights(weights, out_dtype=torch.bfloat16), expected)


def test_compressed_tensors_nvfp4():
    options = {"type": "float", "num_bits": 4, "strategy": "tensor_group", "group_size": 16}
    scale = (steps((200, 24), torch.float32, 3) * 77).to(torch.float8_e4m3fn).float()
    given = {"weight_scale": scale, "weight_global_scale": torch.tensor([77.7])}
    tensors, expected = compressed(torch.bfloat16, format="nvfp4-pack-quantized", tensors=given, **options)
    weights = ops.pack_nvfp4(
        tensors["weight_packed"], tensors["weight_scale"], global_scale=tensors["weight_global_scale"]
    )
    assert_same_bits(ops.decode_weights(weights, out_dtype=torch.bfloat16), expected)


def test_transformers_gpt_oss():
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    weights, _, tensors, _ = gpt_oss((3, 40, 96), "cpu")
    expected = convert_moe_packed_tensors(**tensors).mT
    assert_same_bits(ops.decode_weights(weights, out_dtype=torch.bfloat16), expected)
