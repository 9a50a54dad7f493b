"""Which tensors each kind of quantised checkpoint stores for a matrix of N outputs by K inputs."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from torch import Tensor

from repro import ops
from repro._library import Error


class Stored(NamedTuple):
    """How one of those tensors lies."""

    rows: int = 1  # the outputs that are packed into one element
    cols: int = 1  # the inputs that share one element, or 0 for all
    transposed: bool = False
    repeats: int = 1  # the outputs that share one scale, or 0 for all

    def by_rows(self, tensor: Tensor, outputs: int) -> Tensor:
        """With its rows along N, and a scale for each output. Matrices can then be cut and stacked."""
        tensor = tensor.reshape(-1, 1) if tensor.ndim < 2 else tensor.mT if self.transposed else tensor
        repeats = self.repeats or outputs
        if repeats > 1 and len(tensor) == -(-outputs // repeats):
            return tensor.repeat_interleave(repeats, 0)[:outputs]
        return tensor

    def shape(self, outputs: int, inputs: int) -> tuple[int, int]:
        """Of what `by_rows` gives."""
        return -(-outputs // self.rows), -(-inputs // self.cols) if self.cols else 1


class Format(NamedTuple):
    """`pack` takes the tensors in their order here, `by_rows`. Codes come first, and scales second."""

    tensors: dict[str, Stored]
    pack: Callable[..., ops.PackedWeights]

    @property
    def scales(self) -> str:
        """A matrix that has no tensor of this name is not quantised."""
        return list(self.tensors)[1]


# Activations keep their 16 bits, and so does the cache.
_OF_ACTIVATIONS = ("input_scale", "input_zero_point", "input_global_scale", "k_scale", "v_scale", "q_scale")
# The last two only repeat what the configuration says.
UNUSED = (*_OF_ACTIVATIONS, "weight_shape", "g_idx")


def require(config: Mapping[str, Any], name: str, *taken: Any) -> Any:
    """A setting, which must be among those taken. The first of them is also its default."""
    value = config.get(name) or taken[0]
    if value not in taken:
        choices = " or ".join(str(choice or "unset") for choice in taken)
        raise Error(f"repro: the checkpoint's {name} is {value}, but must be {choices}")
    return value


def _layout(config: Mapping[str, Any], older_name: str, *taken: str) -> Any:
    """As in transformers, the older name of `format` wins."""
    return require(config, older_name if config.get(older_name) else "format", *taken)


def _gptq(config: Mapping[str, Any]) -> Format:
    for name in ("desc_act", "dynamic"):
        require(config, name, None)
    bits, group = require(config, "bits", 4, 8), max(config["group_size"], 0)
    version = _layout(config, "checkpoint_format", "gptq", "gptq_v2")
    return Format(
        {
            "qweight": Stored(cols=32 // bits, transposed=True),
            "scales": Stored(cols=group, transposed=True),
            "qzeros": Stored(32 // bits, group, transposed=True),
        },
        lambda codes, scales, zeros: ops.pack_gptq(
            codes.mT, zeros.mT, scales.mT, bits=bits, group_size=group or -1, checkpoint_format=version
        ),
    )


def _awq(config: Mapping[str, Any]) -> Format:
    require(config, "bits", 4)
    _layout(config, "version", "gemm", "GEMM")
    group = max(config["group_size"], 0)
    return Format(
        {
            "qweight": Stored(8, transposed=True),
            "scales": Stored(cols=group, transposed=True),
            "qzeros": Stored(8, group, transposed=True),
        },
        lambda codes, scales, zeros: ops.pack_awq(codes.mT, zeros.mT, scales.mT, group_size=group or -1),
    )


def _fp8_with(name: str, scales: Stored) -> Format:
    block = (1, scales.cols) if scales.cols else None
    return Format({"weight": Stored(), name: scales}, lambda *both: ops.pack_fp8(*both, block=block))


def _fp8(config: Mapping[str, Any]) -> Format:
    if block := config.get("weight_block_size"):
        return _fp8_with("weight_scale_inv", Stored(cols=block[1], repeats=block[0]))
    return _fp8_with("weight_scale", Stored(cols=0, repeats=0))


def _compressed_tensors(config: Mapping[str, Any]) -> Format:
    for name in ("transform_config", "sparsity_config", "kv_cache_scheme"):
        require(config, name, None)
    scheme, *others = (group["weights"] for group in config["config_groups"].values())
    if any(other != scheme for other in others):
        raise Error("repro: the checkpoint's config_groups differ, but must quantise all weights alike")
    require(scheme, "actorder", None, "weight", "static")
    strategy = require(scheme, "strategy", "group", "tensor_group", "channel", "tensor", "block")
    repeats, group = scheme.get("block_structure") or (int(strategy != "tensor"), scheme.get("group_size"))
    group, bits = max(group or 0, 0), require(scheme, "num_bits", 4, 8)
    scales = Stored(cols=group, repeats=repeats)
    kinds = ("pack-quantized", "float-quantized", "nvfp4-pack-quantized", "mxfp4-pack-quantized")
    match require(config, "format", *kinds):
        case "float-quantized":
            return _fp8_with("weight_scale", scales)
        case "mxfp4-pack-quantized":
            return Format({"weight_packed": Stored(cols=2), "weight_scale": scales}, ops.pack_mxfp4)
        case "nvfp4-pack-quantized":
            overall = Stored(cols=0, repeats=0)
            return Format(
                {"weight_packed": Stored(cols=2), "weight_scale": scales, "weight_global_scale": overall},
                lambda codes, scales, overall: ops.pack_nvfp4(codes, scales, global_scale=overall),
            )
    tensors = {"weight_packed": Stored(cols=32 // bits), "weight_scale": scales}
    if not scheme.get("symmetric", True):
        tensors["weight_zero_point"] = Stored(32 // bits, group)
    return Format(tensors, lambda *stored: ops.pack_int(*stored, bits=bits, group_size=group or None))


def format_of(model_config: Any) -> Format | None:
    """None if the checkpoint is not quantised."""
    config = getattr(model_config, "quantization_config", None)
    if not config:
        return None
    readers = {"compressed-tensors": _compressed_tensors, "gptq": _gptq, "awq": _awq, "fp8": _fp8}
    return readers[require(config, "quant_method", *readers)](config)
