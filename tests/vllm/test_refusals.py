"""What cannot be reproducible is refused by name, before the engine serves."""

import importlib.metadata
from unittest import mock

import pytest
import torch
import trainer
from engines import IS_OLDER, EngineError, serve
from quantise import quantise, read, write

import repro.vllm
from repro.vllm import _formats, _model, _ranks


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return trainer.save(tmp_path_factory.mktemp("llama"), "llama")


def refusal(model, **options):
    with pytest.raises(EngineError, match="repro") as caught:
        serve(model, lambda engine: None, **options)
    return str(caught.value)


def test_options(llama):
    options = {
        "enable_lora": True,
        "enable_prompt_embeds": True,
        "kv_cache_dtype": "fp8",
        "logprobs_mode": "processed_logprobs",
        "attention_backend": "TRITON_ATTN",
        "pipeline_parallel_size": 2,
        "cpu_offload_gb": 1,
        "quantization": "fp8",
    }
    options |= {} if IS_OLDER else {"masked_token_ids": [3]}
    message = refusal(llama, **options)
    assert [name for name in options if name not in message] == []


def test_a_draft_model(llama):
    speculation = {"method": "draft_model", "model": str(llama), "num_speculative_tokens": 2}
    message = "needs vLLM 0.36" if IS_OLDER else "the speculative method is draft_model"
    assert message in refusal(llama, speculative_config=speculation)


def test_more_ranks_than_leaves(llama):
    assert "must divide REPRO_VLLM_SPLIT_K, which is 1" in refusal(llama, tensor_parallel_size=2)


def test_another_architecture(tmp_path):
    assert "the model is Qwen2ForCausalLM" in refusal(trainer.save(tmp_path, "qwen2"))


def test_rotary_angles_that_follow_the_batch(llama):
    dynamic = {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}}
    assert "rope_type is dynamic" in refusal(llama, hf_overrides=dynamic)


@pytest.mark.parametrize(
    ("name", "tensor", "message"),
    [
        ("model.layers.1.self_attn.k_proj.weight", None, "gave no model.layers.1.self_attn.k_proj.weight"),
        ("model.layers.0.self_attn.sinks", torch.ones(4), "sinks, which is no part of this model"),
        ("model.norm.weight", torch.ones(1), "model.norm.weight is [1]"),
    ],
)
def test_a_checkpoint_that_does_not_fit(llama, tmp_path, name, tensor, message):
    tensors, config = read(llama)
    changed = {key: x for key, x in (tensors | {name: tensor}).items() if x is not None}
    assert message in refusal(write(tmp_path, changed, config))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"quant_method": "bitsandbytes"}, "quant_method is bitsandbytes"),
        ({"quant_method": "gptq", "bits": 4, "group_size": 32, "desc_act": True}, "desc_act is True"),
        ({"quant_method": "gptq", "bits": 4, "group_size": 32, "format": "marlin"}, "format is marlin"),
        ({"quant_method": "awq", "bits": 4, "group_size": 32, "format": "gemv"}, "format is gemv"),
        ({"quant_method": "gptq", "bits": 3, "group_size": 32}, "bits is 3"),
        ({"quant_method": "compressed-tensors", "transform_config": {"u": 1}}, "transform_config"),
    ],
)
def test_other_quantisations(config, message):
    with pytest.raises(repro.Error, match=message):
        _formats.format_of(mock.Mock(quantization_config=config))


def test_ranks_that_would_cut_a_block_of_scales(llama):
    quantised, _ = quantise(llama, "fp8_blocks")
    with mock.patch.object(_ranks, "count", lambda: 2):
        assert "cuts model.layers.0.mlp.down_proj.weight_scale_inv" in refusal(quantised, split_k=2)


def test_a_sampler_that_vllm_did_not_take(llama):
    with mock.patch.object(_model._State, "custom_sampler", lambda *_: None):
        assert "not using the plug-in's sampler, logprobs" in refusal(llama)


def test_a_model_that_vllm_did_not_take(llama):
    with mock.patch("vllm.config.ModelConfig._maybe_register_model_class_overrides"):
        assert "not using the plug-in's model, attention, sampler" in refusal(llama)


@pytest.mark.parametrize(
    ("switch", "split_k", "version", "message"),
    [
        ("yes", "1", "0.36.0", "REPRO_VLLM is 'yes'"),
        ("1", "3", "0.36.0", "REPRO_VLLM_SPLIT_K is '3'"),
        ("1", "1", "0.37.0", "vLLM is 0.37.0"),
    ],
)
def test_settings_and_versions(monkeypatch, switch, split_k, version, message):
    monkeypatch.setenv("REPRO_VLLM", switch)
    monkeypatch.setenv("REPRO_VLLM_SPLIT_K", split_k)
    monkeypatch.setattr(importlib.metadata, "version", lambda _: version)
    with pytest.raises(repro.Error, match=message):
        repro.vllm.register()
