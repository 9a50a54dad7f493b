"""repro-check compute and audit on checkpoints' tensors. The program must be on the PATH."""

import json
import subprocess

import checkpoints
import pytest
import torch
from checkpoints import GGUF_BLOCKS, KINDS, gguf_blocks
from safetensors.torch import load_file, save_file

from repro import ops
from support import assert_same_bits, random

BF16 = torch.bfloat16


@pytest.fixture
def check(tmp_path):
    """Runs a command on a file of these tensors. It gives `out`, audit's JSON or the error."""

    def run(command, tensors, *flags, status=0):
        source, out = tmp_path / "layer.safetensors", tmp_path / "out.safetensors"
        if isinstance(tensors, dict):
            save_file(tensors, source)
        start = ["audit", "--json"] if command == "audit" else ["compute", "gemm", "-o", out]
        arguments = ["repro-check", *start, source if isinstance(tensors, dict) else tensors, *flags]
        done = subprocess.run(arguments, capture_output=True, text=True, timeout=120)
        assert done.returncode == status, done.stderr
        if status == 2:
            return done.stderr
        return json.loads(done.stdout) if command == "audit" else load_file(out)["out"]

    return run


def ways(report):
    return [(way["arithmetic"], way["split_k"]) for way in report["matches"]]


@pytest.mark.parametrize("name", KINDS)
def test_compute_gives_the_product_of_the_checkpoints_values(name, check):
    _, values, tensors, kind = KINDS[name]((40, 320), "cpu")
    a, bias = random(5, 320, dtype=BF16), random(40, dtype=BF16)
    out = check("compute", {"a": a, "bias": bias, **tensors}, "--weights", kind, "--split-k", "2")
    assert_same_bits(out, ops.linear(a, values.to(BF16), bias, split_k=2))

    _, values, tensors, _ = KINDS[name]((3, 24, 320), "cpu")
    ends = torch.tensor([1, 1, 4], dtype=torch.int32)
    out = check("compute", {"a": a, "group_ends": ends, **tensors}, "--weights", kind)
    assert_same_bits(out, ops.grouped_gemm(a, values.to(BF16).mT, ends))


def test_pytorchs_int4_on_a_device(check, device):
    (codes, scales_and_zeros, values), a = checkpoints.torch_int4((24, 256), BF16), random(3, 256, dtype=BF16)
    tensors = {"a": a, "weight": checkpoints.gpu_int4_layout(codes, 4), "scales_and_zeros": scales_and_zeros}
    out = check("compute", tensors, "--weights", "torch_int4", "--device", device)
    assert_same_bits(out, ops.linear(a.to(device), values.to(BF16).to(device)))


def test_f32_activations_and_exact_mode_take_the_decoded_weights(check):
    _, values, tensors, _ = checkpoints.awq((16, 128), "cpu")
    a = random(3, 128)
    assert_same_bits(check("compute", {"a": a, **tensors}, "--weights", "awq"), ops.linear(a, values))
    out = check("compute", {"a": a.half(), **tensors}, "--weights", "awq", "--mode", "exact")
    assert_same_bits(out, ops.linear(a.half(), values.half(), mode="exact"))


def test_the_group_size_follows_from_the_scales_unless_it_is_given(check):
    a = random(3, 768, dtype=BF16)
    for group, flags in ((384, ()), (512, ("--group-size", "512"))):
        _, values, tensors, _ = checkpoints.gptq((8, 768), "cpu", group=group)
        out = check("compute", {"a": a, **tensors}, "--weights", "gptq", *flags)
        assert_same_bits(out, ops.linear(a, values.to(BF16)))


@pytest.mark.parametrize("tensor_type", GGUF_BLOCKS)
def test_gguf_bytes(tensor_type, check):
    blocks, a = gguf_blocks(tensor_type, (20, 512)), random(3, 512, dtype=BF16)
    weights = ops.pack_gguf(blocks, tensor_type)
    assert_same_bits(
        check("compute", {"a": a, "weight": blocks}, "--weights", weights.format), ops.linear(a, weights)
    )


def test_a_gguf_file_must_have_the_type_that_is_named(check, tmp_path):
    import gguf

    blocks, a, path = gguf_blocks("Q4_0", (4, 256)), random(3, 256), tmp_path / "layer.gguf"
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tensor("a", a.numpy())
    writer.add_tensor("weight", blocks.numpy(), raw_dtype=gguf.GGMLQuantizationType.Q4_0)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    assert_same_bits(
        check("compute", path, "--weights", "Q4_0"), ops.linear(a, ops.pack_gguf(blocks, "Q4_0"))
    )
    # Their rows have the same number of bytes.
    assert "weight is Q4_0" in check("compute", path, "--weights", "q4_k", status=2)


def test_audit_finds_the_order_of_a_product_that_is_wider_than_its_first_corner(check):
    weights, _, tensors, _ = checkpoints.gptq((264, 512), "cpu")
    a = random(3, 512, dtype=BF16)
    out = ops.linear(a, weights, arithmetic="ampere", split_k=2, out_dtype=torch.float32)
    report = check("audit", {"a": a, "out": out, **tensors}, "--weights", "gptq")
    assert ways(report) == [("ampere", 2)]
    assert (report["weights"], report["b"]["shape"]) == ({"format": "int4", "group": 128}, [64, 264])
    assert 0 < report["error"]["relative_rms_gap"] < 1e-5
    wrong = check("audit", {"a": a, "out": out, **tensors}, "--weights", "gptq_v2", status=1)
    assert wrong["error"]["relative_rms_gap"] > 0.1


def test_audit_of_gguf_counts_the_rounding_of_the_activations_as_error(check):
    blocks, a = gguf_blocks("Q8_0", (264, 2048)), random(3, 2048, dtype=BF16)
    out = ops.linear(a, ops.pack_gguf(blocks, "Q8_0"), split_k=2, out_dtype=torch.float32)
    report = check("audit", {"a": a, "out": out, "weight": blocks}, "--weights", "q8_0")
    assert (ways(report), report["tried"]) == ([("integer", 2)], 5)
    assert 1e-3 < report["error"]["relative_rms_gap"] < 1e-2
    out[2, 263] += 1
    assert (
        check("audit", {"a": a, "out": out, "weight": blocks}, "--weights", "q8_0", status=1)["differing"]
        == 1
    )


def test_bad_inputs_are_refused_by_name(check):
    a = random(3, 256, dtype=BF16)
    layer, experts = ({"a": a, **checkpoints.gptq(shape, "cpu").tensors} for shape in ((8, 256), (2, 8, 256)))
    assert "name their kind with --weights" in check("compute", layer, status=2)
    for tensors, kind, message in (
        (layer | {"g_idx": layer["g_idx"].flip(0)}, "gptq", "activation order"),
        (layer | {"a": random(3, 192, dtype=BF16)}, "gptq", "cannot be gptq weights with a K of 192"),
        (layer | {"a": a.double()}, "gptq", "a is f64"),
        (layer | {"scales": layer["scales"][:, :4].contiguous()}, "gptq", "the scales are 4x2"),
        (layer | {"weight_scale": torch.ones(1)}, "gptq", "both scales and weight_scale"),
        (layer | {"scale_a": torch.ones(1)}, "gptq", "scale_a, which does not go with --weights"),
        (layer, "awq", "cannot be awq weights"),
        (layer, "fp8", "cannot be fp8 weights"),
        (layer, "torch_int4", "cannot be torch_int4 weights"),
        (experts, "gptq", "needs group_ends"),
        ({"a": a}, "int", "has none of qweight"),
        ({"a": a[:, :32].contiguous(), "weight": gguf_blocks("Q4_K", (2, 256))}, "q4_k", "K is 32"),
    ):
        assert message in check("compute", tensors, "--weights", kind, status=2)
