"""A decoder layer of Llama, Qwen3 or Qwen3-MoE, in our steps."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor, nn

from repro._library import Error
from repro.vllm import _ranks, _rotary, _steps
from repro.vllm._formats import require
from repro.vllm._weights import Checkpoint, Matrices, NormWeight, Share

_LEAF_UNIT = 16  # a product's leaves are multiples of this


class Blueprint(NamedTuple):
    config: Any  # transformers'
    checkpoint: Checkpoint
    split_k: int
    attention: Callable[[str, int, int], nn.Module]  # from its name, its heads and its key heads


def refuse_variants(config: Any) -> None:
    """vLLM's own models read these settings, and so would compute something else than we do."""
    settings = config.to_dict()
    require(settings, "model_type", "llama", "qwen3", "qwen3_moe")
    require(settings, "hidden_act", "silu")
    for name in ("sliding_window", "shared_expert_intermediate_size", "dual_chunk_attention_config"):
        require(settings, name, None)
    require(settings, "logit_scale", 1)
    require(config.rope_parameters, "rope_type", *_rotary.TYPES)
    require(config.rope_parameters, "partial_rotary_factor", 1)
    require(config.rope_parameters, "mrope_section", None)
    if not settings.get("is_causal", True):
        raise Error("repro: the checkpoint's is_causal is False, but must be True")


def _own(name: str, size: int, unit: int = 1) -> range:
    """This rank's equal part of `size` units."""
    each, rest = divmod(size, _ranks.count())
    if rest:
        raise Error(f"repro: tensor_parallel_size is {_ranks.count()}, but must divide the {size} of {name}")
    return range(_ranks.rank() * each * unit, (_ranks.rank() + 1) * each * unit)


def _share(name: str, size: int, unit: int = 1) -> Share:
    return Share(name, size * unit, _own(name, size, unit))


class Linear(Matrices):
    def __init__(self, blueprint: Blueprint, shares: list[Share], inputs: int, **options: Any) -> None:
        super().__init__(blueprint.checkpoint, shares, inputs, **options)
        self.split_k, self.has_all_inputs = blueprint.split_k, len(self.cols) == inputs

    def forward(self, x: Tensor) -> Any:
        step = _steps.linear if self.has_all_inputs else _steps.row_parallel
        return step(x, self.weight, self.layout, self.bias, self.split_k)


def _row_parallel(blueprint: Blueprint, name: str, inputs: int, has_bias: bool) -> Linear:
    if _ranks.count() > 1 and inputs % (_LEAF_UNIT * blueprint.split_k):
        raise Error(
            f"repro: {name} has {inputs} inputs, but under tensor parallelism that must be a multiple of "
            f"{_LEAF_UNIT} times REPRO_VLLM_SPLIT_K, which is {blueprint.split_k}"
        )
    width = blueprint.config.hidden_size
    whole = Share(name, width, range(width))
    return Linear(blueprint, [whole], inputs, cols=_own(name, inputs), has_bias=has_bias)


def vocabulary(blueprint: Blueprint, name: str) -> Linear:
    size = blueprint.config.vocab_size
    each = -(-size // _ranks.count())
    share = Share(name, size, range(_ranks.rank() * each, (_ranks.rank() + 1) * each))
    return Linear(blueprint, [share], blueprint.config.hidden_size)


class Norm(NormWeight):
    def __init__(self, blueprint: Blueprint, heads: dict[str, int], width: int) -> None:
        super().__init__(heads, width, blueprint.checkpoint.dtype)
        self.epsilon = blueprint.config.rms_norm_eps

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Any:
        """The norm of x + residual, and that sum."""
        if residual is None:
            return _steps.norm(x, self.weight, self.epsilon), x
        return _steps.add_norm(x, residual, self.weight, self.epsilon)


class SelfAttention(nn.Module):
    def __init__(self, blueprint: Blueprint, name: str) -> None:
        super().__init__()
        config, ranks = blueprint.config, _ranks.count()
        heads, key_heads, self.width = config.num_attention_heads, config.num_key_value_heads, config.head_dim
        shares = [_share(f"{name}.q_proj", heads, self.width)]
        for part in (f"{name}.k_proj", f"{name}.v_proj"):
            if ranks % key_heads:
                shares.append(_share(part, key_heads, self.width))
            else:  # neighbouring ranks hold the same head
                first = _ranks.rank() * key_heads // ranks * self.width
                shares.append(Share(part, key_heads * self.width, range(first, first + self.width)))
        self.heads, self.key_heads = (len(share.rows) // self.width for share in shares[:2])
        self.qkv_proj = Linear(blueprint, shares, config.hidden_size, has_bias=config.attention_bias)
        norms = {f"{name}.q_norm": self.heads, f"{name}.k_norm": self.key_heads}
        self.qk_norm = None if config.model_type == "llama" else Norm(blueprint, norms, self.width)
        self.attn = blueprint.attention(f"{name}.attn", self.heads, self.key_heads)
        self.o_proj = _row_parallel(blueprint, f"{name}.o_proj", heads * self.width, config.attention_bias)

    def forward(self, x: Tensor, positions: Tensor, cos: Tensor, sin: Tensor) -> Any:
        heads = self.qkv_proj(x).unflatten(1, (-1, self.width))
        turning, values = heads.split([self.heads + self.key_heads, self.key_heads], 1)
        if self.qk_norm is not None:
            turning, _ = self.qk_norm(turning)
        queries, keys = _steps.rotate(turning, positions, cos, sin).split([self.heads, self.key_heads], 1)
        return self.o_proj(self.attn(queries, keys, values))


class Mlp(nn.Module):
    def __init__(self, blueprint: Blueprint, name: str) -> None:
        super().__init__()
        config = blueprint.config
        has_bias = config.model_type == "llama" and config.mlp_bias
        shares = [_share(f"{name}.{part}", config.intermediate_size) for part in ("gate_proj", "up_proj")]
        self.gate_up_proj = Linear(blueprint, shares, config.hidden_size, has_bias=has_bias)
        self.down_proj = _row_parallel(blueprint, f"{name}.down_proj", config.intermediate_size, has_bias)

    def forward(self, x: Tensor) -> Any:
        return self.down_proj(_steps.gate(self.gate_up_proj(x)))


class Experts(nn.Module):
    def __init__(self, blueprint: Blueprint, name: str) -> None:
        super().__init__()
        config, expert = blueprint.config, f"{name}.experts.{{}}"
        count, width, inner = config.num_experts, config.hidden_size, config.moe_intermediate_size
        self.gate = Linear(blueprint, [Share(f"{name}.gate", count, range(count))], width)
        shares = [_share(f"{expert}.{part}", inner) for part in ("gate_proj", "up_proj")]
        self.gate_up = Matrices(blueprint.checkpoint, shares, width, experts=count)
        self.down = Matrices(
            blueprint.checkpoint, [_share(f"{expert}.down_proj", width)], inner, experts=count
        )
        self.options = (config.num_experts_per_tok, config.norm_topk_prob, blueprint.split_k)

    def forward(self, x: Tensor) -> Any:
        weights = (self.gate_up.weight, self.gate_up.layout, self.down.weight, self.down.layout)
        return _steps.mix(x, self.gate(x), *weights, *self.options)


class Layer(nn.Module):
    def __init__(self, blueprint: Blueprint, index: int) -> None:
        super().__init__()
        config, name = blueprint.config, f"model.layers.{index}"
        is_sparse = (
            config.model_type == "qwen3_moe"
            and config.num_experts > 0
            and index not in (config.mlp_only_layers or ())
            and (index + 1) % config.decoder_sparse_step == 0
        )
        self.input_norm = Norm(blueprint, {f"{name}.input_layernorm": 1}, config.hidden_size)
        self.self_attn = SelfAttention(blueprint, f"{name}.self_attn")
        self.mlp_norm = Norm(blueprint, {f"{name}.post_attention_layernorm": 1}, config.hidden_size)
        self.mlp = (Experts if is_sparse else Mlp)(blueprint, f"{name}.mlp")

    def forward(self, x: Tensor, residual: Tensor | None, *rotation: Tensor) -> tuple[Tensor, Tensor]:
        x, total = self.input_norm(x, residual)
        x, total = self.mlp_norm(self.self_attn(x, *rotation), total)
        return self.mlp(x), total
