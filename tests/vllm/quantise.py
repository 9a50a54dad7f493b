"""Quantises a checkpoint as each tool stores it. The decoded weights never pass through repro."""

import json

import torch
from compressed_tensors import BaseCompressor
from compressed_tensors.quantization import QuantizationArgs, QuantizationScheme
from safetensors.torch import load_file, save_file

GROUP = 32


def _steps(*shape):
    return (torch.rand(shape) + 0.5).bfloat16() / 32


def _nibbles(codes, order=range(8)):
    """Packs each eight neighbours in a row into an int32."""
    return sum(codes[:, column::8] << 4 * place for place, column in enumerate(order)).int()


def _grouped(weight):
    """Codes, zero points and scales with their rows along K, and the weights that they stand for."""
    n, k = weight.shape
    codes, zeros, scales = (
        torch.randint(16, (k, n)),
        torch.randint(6, 10, (k // GROUP, n)),
        _steps(k // GROUP, n),
    )
    decoded = (codes - zeros.repeat_interleave(GROUP, 0)) * scales.repeat_interleave(GROUP, 0)
    return codes, zeros, scales, decoded.T


def _gptq(weight):
    codes, zeros, scales, decoded = _grouped(weight)
    stored = {"qweight": _nibbles(codes.T).T, "qzeros": _nibbles(zeros - 1), "scales": scales}
    return stored | {"g_idx": torch.arange(len(codes)).int() // GROUP}, decoded


def _awq(weight):
    codes, zeros, scales, decoded = _grouped(weight)
    order = (0, 2, 4, 6, 1, 3, 5, 7)
    return {"qweight": _nibbles(codes, order), "qzeros": _nibbles(zeros, order), "scales": scales}, decoded


def _fp8_blocks(weight):
    n, k = weight.shape
    codes, scales = (weight * 32).to(torch.float8_e4m3fn), _steps(-(-n // 128), -(-k // 128)).float() * 1.001
    spread = scales.repeat_interleave(128, 0).repeat_interleave(128, 1)[:n, :k]
    return {"weight": codes, "weight_scale_inv": scales}, codes.float() * spread


def _fp8(weight):
    codes, scale = (weight * 32).to(torch.float8_e4m3fn), _steps().float() * 1.001
    return {"weight": codes, "weight_scale": scale, "input_scale": torch.ones(())}, codes.float() * scale


def _compressed(format, parameters, **options):
    scheme = QuantizationScheme(targets=["Linear"], weights=QuantizationArgs(**options))
    compressor = BaseCompressor.get_value_from_registry(format)

    def quantise(weight):
        stored = compressor.compress({"weight": weight, **parameters(*weight.shape)}, scheme)
        return stored, compressor.decompress(stored, scheme)["weight"]

    groups = {"group_0": scheme.model_dump(mode="json")}
    return quantise, {"quant_method": "compressed-tensors", "format": format, "config_groups": groups}


FORMATS = {
    "gptq": (
        _gptq,
        {"quant_method": "gptq", "bits": 4, "group_size": GROUP, "desc_act": False, "sym": False},
    ),
    "awq": (_awq, {"quant_method": "awq", "bits": 4, "group_size": GROUP, "zero_point": True}),
    "fp8": (_fp8, {"quant_method": "fp8", "activation_scheme": "static"}),
    "fp8_blocks": (
        _fp8_blocks,
        {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]},
    ),
    "fp8_channels": _compressed(
        "float-quantized", lambda n, k: {"weight_scale": _steps(n, 1)}, type="float", strategy="channel"
    ),
    "int4": _compressed(
        "pack-quantized",
        lambda n, k: {
            "weight_scale": _steps(n, k // GROUP),
            "weight_zero_point": torch.randint(-2, 2, (n, k // GROUP), dtype=torch.int8),
        },
        **{"num_bits": 4, "group_size": GROUP, "symmetric": False},
    ),
    "int8": _compressed(
        "pack-quantized", lambda n, k: {"weight_scale": _steps(n, 1) / 8}, strategy="channel"
    ),
    "mxfp4": _compressed(
        "mxfp4-pack-quantized",
        lambda n, k: {"weight_scale": (2.0 ** torch.randint(-5, -2, (n, k // 32))).bfloat16()},
        **{"type": "float", "num_bits": 4, "group_size": 32, "scale_dtype": torch.uint8},
    ),
    "nvfp4": _compressed(
        "nvfp4-pack-quantized",
        lambda n, k: {
            "weight_scale": (_steps(n, k // 16) * 100).to(torch.float8_e4m3fn).float(),
            "weight_global_scale": torch.rand(1) * 50 + 50,
        },
        **{"type": "float", "num_bits": 4, "group_size": 16, "strategy": "tensor_group"},
    ),
}


def write(folder, tensors, config):
    folder.mkdir(exist_ok=True)
    save_file({name: x.contiguous() for name, x in tensors.items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def read(folder):
    tensors = load_file(folder / "model.safetensors")
    return {name: x.clone() for name, x in tensors.items()}, json.loads((folder / "config.json").read_text())


def quantise(source, format):
    """The quantised checkpoint, and a plain one of the same values."""
    (tensors, config), (function, description) = read(source), FORMATS[format]
    quantised = dict(tensors)
    for name in [name for name in tensors if name.endswith("_proj.weight")]:
        stored, decoded = function(quantised.pop(name))
        quantised |= {name.removesuffix("weight") + part: x for part, x in stored.items()}
        tensors[name] = decoded.bfloat16()
    described = config | {"quantization_config": description}
    return write(source / "quantised", quantised, described), write(source / "decoded", tensors, config)
