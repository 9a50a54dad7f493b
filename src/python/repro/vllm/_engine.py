"""Steers an engine's configuration to our model, refuses what is not invariant, and checks the outcome."""

import importlib.metadata
import os
from typing import Any

import torch
from vllm import envs
from vllm.config import VllmConfig
from vllm.v1.worker.worker_base import WorkerWrapperBase

from repro._library import VERSION, Error

_ARCHITECTURES = ("LlamaForCausalLM", "Qwen3ForCausalLM", "Qwen3MoeForCausalLM")
_MODEL = "repro.vllm._model:CausalLM"
_IS_OLDER = importlib.metadata.version("vllm").startswith("0.26.")


def attach(split_k: int) -> None:
    """vLLM has no hook for a general plug-in at either of these two points."""
    update_config = VllmConfig.try_verify_and_update_config
    initialise_cache = WorkerWrapperBase.initialize_from_config

    def update_and_steer(config: Any) -> None:
        update_config(config)
        if config.model_config is not None:
            _steer(config, split_k)

    def verify_and_initialise(wrapper: Any, *args: Any, **kwargs: Any) -> Any:
        from repro.vllm._model import verify

        verify(wrapper.worker.model_runner)
        return initialise_cache(wrapper, *args, **kwargs)

    VllmConfig.try_verify_and_update_config = update_and_steer
    WorkerWrapperBase.initialize_from_config = verify_and_initialise
    if _IS_OLDER:  # for some models it would choose its first runner, whose sampler has no hook
        os.environ.setdefault("VLLM_USE_V2_MODEL_RUNNER", "1")


def _steer(config: Any, split_k: int) -> None:
    """Settings go into the configuration, which reaches workers on other machines and keys compiled code."""
    config.additional_config = {"repro": {"split_k": split_k, "version": VERSION}, **config.additional_config}
    _refuse_unsupported(config)
    model = config.model_config
    model.model_class_overrides = {model.architecture: _MODEL}
    if model.quantization and not _IS_OLDER:  # the other way loads into parameters that packing has freed
        os.environ.setdefault("VLLM_RELOAD_MODE", "layerwise")
    model.quantization = None  # our model reads the checkpoint's own description


def _refuse_unsupported(config: Any) -> None:
    model, ranks = config.model_config, config.parallel_config.tensor_parallel_size
    options = [*_of_engine(config), *_of_model(model), *_of_speculation(config.speculative_config)]
    if reasons := [_reason(name, value, taken) for name, value, taken in options if value not in taken]:
        raise Error(f"repro cannot make this engine reproducible: {'; '.join(reasons)}")
    split_k = config.additional_config["repro"]["split_k"]
    if split_k % ranks:
        raise Error(
            f"repro: tensor_parallel_size is {ranks}, but must divide REPRO_VLLM_SPLIT_K, which is {split_k}."
            " Set that to the greatest size that you use, a power of two, in every engine and in the trainer"
        )


def _reason(name: str, value: object, taken: tuple[object, ...]) -> str:
    if taken in (_UNSET, _OFF):
        return f"{name} is set"
    return f"{name} is {value}, but must be {' or '.join(map(str, taken))}"


# A name, its value, and the values that we take.
_Option = tuple[str, object, tuple[object, ...]]
_UNSET, _OFF = (None,), (False,)


def _unset(owner: Any, *names: str) -> list[_Option]:
    """One release of vLLM may lack an option of the other."""
    return [(name, bool(getattr(owner, name, None)), _OFF) for name in names]


def _of_engine(config: Any) -> list[_Option]:
    parallel = config.parallel_config
    sizes = ["pipeline_parallel_size", "decode_context_parallel_size", "prefill_context_parallel_size"]
    if config.model_config.is_moe:  # replicas of a dense model share nothing
        sizes.append("data_parallel_size")
    return [
        ("the device", "rocm" if torch.version.hip else config.device_config.device_type, ("cuda", "cpu")),
        *((name, getattr(parallel, name), (1,)) for name in sizes),
        *_unset(parallel, "enable_expert_parallel", "enable_eplb", "enable_dbo", "ubatch_size"),
        *_unset(parallel, "enable_batch_sharded_sampling"),
        *_unset(config, "kv_transfer_config", "watermark_config"),
        *_unset(config.cache_config, "kv_offloading_size"),
        *_unset(config.offload_config.uva, "cpu_offload_gb"),
        *_unset(config.offload_config.prefetch, "offload_group_size"),
        *_unset(getattr(config, "aux_output_config", config.model_config), "enable_return_routed_experts"),
        *_unset(envs, "VLLM_BATCH_INVARIANT"),
        ("enable_lora", config.lora_config, _UNSET),
        ("attention_backend", config.attention_config.backend, _UNSET),
        ("kv_cache_dtype", config.cache_config.cache_dtype, ("auto",)),
        ("VLLM_USE_V2_MODEL_RUNNER", getattr(config, "use_v2_model_runner", True), (True,)),
    ]


def _of_model(model: Any) -> list[_Option]:
    is_quantised = bool(getattr(model.hf_config, "quantization_config", None))
    processors = importlib.metadata.entry_points(group="vllm.logits_processors")
    return [
        ("the model", model.architecture, _ARCHITECTURES),
        ("runner", model.runner_type, ("generate",)),
        ("model_impl", model.model_impl, ("auto", "vllm")),
        ("head_dtype", model.head_dtype, (model.dtype,)),
        ("logprobs_mode", model.logprobs_mode, ("raw_logprobs", "raw_logits")),
        ("quantization of an unquantised checkpoint", bool(model.quantization) and not is_quantised, _OFF),
        ("model_class_overrides", bool(set(model.model_class_overrides.values()) - {_MODEL}), _OFF),
        ("a plug-in of vllm.logits_processors", bool(processors), _OFF),
        *_unset(model, "quantization_config", "logits_processors", "enable_prompt_embeds"),
        *_unset(model, "return_sampling_mask", "enable_trace_replay", "disable_sliding_window"),
        *_unset(model, "masked_token_ids"),
    ]


def _of_speculation(speculation: Any) -> list[_Option]:
    if speculation is None:
        return []
    if _IS_OLDER:
        return [("speculative_config, which needs vLLM 0.36,", speculation, _UNSET)]
    return [
        ("the speculative method", speculation.method, ("ngram", "ngram_gpu")),
        ("rejection_sample_method", speculation.rejection_sample_method, ("standard",)),
        *_unset(speculation, "enable_adaptive_verification"),
    ]
