"""Our decoder, as a model of vLLM's. It brings its attention and its sampler with it."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from vllm.compilation.decorators import support_torch_compile
from vllm.logger import init_logger
from vllm.model_executor.layers.attention import Attention
from vllm.model_executor.layers.quantization.base_config import QuantizeMethodBase
from vllm.transformers_utils.config import get_safetensors_params_metadata
from vllm.v1.worker.gpu.model_states.default import DefaultModelState

from repro import ops
from repro._library import Error
from repro.vllm import _attention, _formats, _layers, _ranks, _rotary, _sampler, _steps
from repro.vllm._weights import Checkpoint, Held, Matrices, TiedHead

_logger = init_logger("vllm.repro")  # vLLM prints only the loggers below its own
_HEAD, _EMBEDDINGS = "lm_head.weight", "model.embed_tokens.weight"


def _blueprint(vllm_config: Any) -> _layers.Blueprint:
    model = vllm_config.model_config
    config = copy.deepcopy(model.hf_config)
    config.head_dim = model.get_head_size()
    _layers.refuse_variants(config)
    format = _formats.format_of(config)
    if format and model.dtype is torch.float32:
        raise Error("repro: dtype is float32, but must be bfloat16 or float16 with quantised weights")
    header = get_safetensors_params_metadata(model.model, revision=model.revision) if format else {}
    if format and not header:
        raise Error(f"repro: {model.model} is quantised, but has no safetensors files")

    def attention(name: str, heads: int, key_heads: int) -> Any:
        options = {"cache_config": vllm_config.cache_config, "attn_backend": _attention.Backend}
        return Attention(heads, config.head_dim, config.head_dim**-0.5, key_heads, prefix=name, **options)

    split_k = vllm_config.additional_config["repro"]["split_k"]
    return _layers.Blueprint(config, Checkpoint(model.dtype, format, header), split_k, attention)


@support_torch_compile(dynamic_arg_dims={"tokens": 0, "positions": 0})
class Decoder(nn.Module):
    cos: Tensor
    sin: Tensor

    def __init__(self, *, vllm_config: Any, prefix: str = "", blueprint: _layers.Blueprint) -> None:
        super().__init__()
        config = blueprint.config
        self.embed_tokens = _layers.vocabulary(blueprint, "model.embed_tokens")
        if self.embed_tokens.format:
            raise Error("repro: the checkpoint's embeddings are quantised, but must not be")
        self.first_token = self.embed_tokens.shares[0].rows.start
        self.layers = nn.ModuleList(_layers.Layer(blueprint, i) for i in range(config.num_hidden_layers))
        self.norm = _layers.Norm(blueprint, {"model.norm": 1}, config.hidden_size)
        # A draft may run past the end of a sequence.
        length = vllm_config.model_config.max_model_len + vllm_config.num_speculative_tokens + 1
        cos, sin = _rotary.tables(config, length, blueprint.checkpoint.dtype)
        self.register_buffer("cos", cos, persistent=False)
        self.register_buffer("sin", sin, persistent=False)

    def embed(self, tokens: Tensor) -> Any:
        return _steps.embed(tokens, self.embed_tokens.weight, self.first_token)

    def forward(self, tokens: Tensor, positions: Tensor) -> Any:
        x, residual = self.embed(tokens), None
        for layer in self.layers:
            x, residual = layer(x, residual, positions, self.cos, self.sin)
        return self.norm(x, residual)[0]


class _Packing(QuantizeMethodBase):
    """vLLM calls a module's `quant_method` after each loading of its weights."""

    create_weights = apply = None

    def process_weights_after_loading(self, layer: Matrices) -> None:
        layer.pack()


class _State(DefaultModelState):
    def custom_sampler(self, sampler: Any) -> tuple[Any, Any]:
        _sampler.replace_logprobs()
        ours, speculation = _sampler.Sampler(sampler), self.vllm_config.speculative_config
        return ours, speculation and _sampler.DraftVerifier(ours, speculation, self.device)


class CausalLM(nn.Module):
    def __init__(self, *, vllm_config: Any, prefix: str = "") -> None:
        super().__init__()
        blueprint = _blueprint(vllm_config)
        self.config, self.split_k = blueprint.config, blueprint.split_k
        self.model = Decoder(vllm_config=vllm_config, blueprint=blueprint)
        # 0.36 clears the setting if the checkpoint has a head.
        was_cleared = getattr(vllm_config.model_config, "word_embeddings_untied_by_checkpoint", False)
        self.may_tie = self.config.tie_word_embeddings or was_cleared
        self.tied_head = TiedHead(blueprint.checkpoint.dtype)
        self.lm_head: _layers.Linear | None = _layers.vocabulary(blueprint, "lm_head")
        held = {name: module for name, module in self.named_modules() if isinstance(module, Held)}
        self.places = {x.name: (name, module, x) for name, module in held.items() for x in module.places}
        self.never_loaded = set(self.places)
        for module in held.values():
            if isinstance(module, Matrices) and module.format:
                module.quant_method = _Packing()
        if vllm_config.load_config.load_format == "dummy":
            self._settle_head()

    def _settle_head(self) -> None:
        """As transformers does, ties a head that the configuration ties, unless the checkpoint's differs.

        A trainer has no parameter for a tied head, so a copy would keep its first weights.
        """
        head, may_tie, self.may_tie = self.lm_head, self.may_tie, False
        if not may_tie or head is None or head.format:
            return
        if _HEAD not in self.never_loaded:
            is_equal = torch.equal(head.weight, self.model.embed_tokens.weight)
            if not _ranks.join_columns(head.weight.new_full((1,), is_equal)).all():
                return
        self.lm_head = None
        self.never_loaded.discard(_HEAD)
        del self.places[_HEAD]

    @staticmethod
    def get_model_state_cls() -> type[_State]:
        return _State

    def embed_input_ids(self, input_ids: Tensor) -> Any:
        return self.model.embed(input_ids)

    def forward(self, input_ids: Tensor, positions: Tensor, **_: Any) -> Any:
        return self.model(input_ids, positions)

    def compute_logits(self, hidden_states: Tensor) -> Tensor:
        self.tied_head.end_update()
        head = self.model.embed_tokens if self.lm_head is None else self.lm_head
        return _ranks.join_columns(head(hidden_states))[:, : self.config.vocab_size]

    def load_weights(self, weights: Iterable[tuple[str, Tensor]]) -> set[str]:
        """Takes a checkpoint's tensors or a trainer's, in any number of calls."""
        loaded = set()
        for name, tensor in _expert_by_expert(weights):
            if name == _EMBEDDINGS and (self.may_tie or self.lm_head is None):
                self.tied_head.note_embeddings(tensor)
            if name == _HEAD and self.lm_head is None:
                self.tied_head.note_head(tensor)
            elif name in self.places:
                path, module, place = self.places[name]
                parameter = getattr(module, place.parameter, None)
                if not hasattr(parameter, "weight_loader"):
                    raise Error(f"repro: {name} is already packed. Update it through reload_weights")
                vars(parameter)["weight_loader"](parameter, tensor, place)
                self.never_loaded.discard(name)
                loaded.add(f"{path}.{place.parameter}")
            elif not self._is_unused(name, tensor):
                raise Error(f"repro: the checkpoint has {name}, which is no part of this model")
        self._settle_head()
        return loaded - {_HEAD} if self.lm_head is None else loaded

    def _is_unused(self, name: str, tensor: Tensor) -> bool:
        if name.endswith(".bias"):  # GPTQ may store zeros where a layer has none
            return not tensor.any()
        return name.rpartition(".")[2] in (*_formats.UNUSED, "inv_freq")


def _expert_by_expert(weights: Iterable[tuple[str, Tensor]]) -> Iterator[tuple[str, Tensor]]:
    """A checkpoint has tensors for each expert, but a model of transformers has two for all."""
    stacked = {"gate_up_proj": ("gate_proj", "up_proj"), "down_proj": ("down_proj",)}
    for name, tensor in weights:
        owner, _, last = name.rpartition(".")
        if not owner.endswith(".experts") or last not in stacked:
            yield name, tensor
            continue
        for expert, matrices in enumerate(tensor):
            for part, matrix in zip(stacked[last], matrices.chunk(len(stacked[last])), strict=True):
                yield f"{owner}.{expert}.{part}.weight", matrix


def verify(runner: Any) -> None:
    """Refuses to serve unless the model runner really uses each of our parts."""
    config, model = runner.vllm_config, runner.get_model()
    layers = config.compilation_config.static_forward_context.values()
    verifier = getattr(runner, "rejection_sampler", None)
    in_use = {
        "model": type(model) is CausalLM,
        "attention": {type(getattr(x, "impl", None)) for x in layers} == {_attention.PagedAttention},
        "sampler": type(runner.sampler) is _sampler.Sampler,
        "verifier of drafts": verifier is None or type(verifier) is _sampler.DraftVerifier,
        "logprobs": _sampler.are_logprobs_ours(),
    }
    if stock := [part for part, is_ours in in_use.items() if not is_ours]:
        raise Error(f"repro: vLLM is not using the plug-in's {', '.join(stock)}")
    if model.never_loaded and config.load_config.load_format != "dummy":
        raise Error(f"repro: the checkpoint gave no {min(model.never_loaded)}")
    arithmetic = ops.default_arithmetic(runner.device, config.model_config.dtype)
    _logger.info("repro is in use, with split_k=%d and arithmetic=%s", model.split_k, arithmetic)
