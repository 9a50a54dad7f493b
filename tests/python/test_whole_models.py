"""Whole models in strict mode. Each device must give the same fingerprints, so a CPU vouches for a GPU."""

import functools
import pickle
from unittest import mock

import pytest
import tiny_models
import torch
import transformers
from tiny_models import DECODERS, build, decoder, fingerprint, seeded, tokens, trained

from repro import ops
from repro.torch import SeededSampler, check, enabled
from support import assert_same_bits, threads

DTYPES = {"bf16": torch.bfloat16, "f32": torch.float32}
FINGERPRINTS = {
    "llama": {"bf16": "4331d622e7f5cca6", "f32": "3606bbc8f8a5fe33"},
    "qwen3": {"bf16": "90d44da3c3ced71c", "f32": "4af21a5de77e40bd"},
    "qwen3_moe": {"bf16": "a0870e576efbc58f", "f32": "52d6bf8347137ef8"},
    "gemma3_text": {"bf16": "7db5e711bc110b84", "f32": "1754d64cc41e5a64"},
    "gpt_oss": {"bf16": "9b058f6397f4d0eb", "f32": "7615f07e79440740"},
    "deepseek_v3": {"bf16": "66b8183aef3d07c4", "f32": "861fd04eb3789422"},
}


@pytest.fixture(autouse=True, scope="module")
def strict():
    with enabled(strict=True), torch._inductor.config.patch(compile_threads=1):
        yield


@pytest.fixture(params=DTYPES)
def dtype(request):
    return DTYPES[request.param]


def logits_fingerprint(model, device):
    if ops.default_arithmetic(device, torch.bfloat16) != "hopper":
        pytest.skip("the fingerprints have Hopper's arithmetic")
    with torch.no_grad():
        logits = model(tokens("prompt", 2, 70).to(device), use_cache=False).logits
    assert logits.isfinite().all()
    return fingerprint(logits)


@pytest.mark.parametrize("kind", DTYPES)
@pytest.mark.parametrize("name", DECODERS)
def test_logits_have_their_fingerprint(name, kind, device):
    assert logits_fingerprint(decoder(name, device, DTYPES[kind]), device) == FINGERPRINTS[name][kind]


@pytest.mark.parametrize(
    ("name", "norms", "rotations"), [("llama", 5, 4), ("qwen3_moe", 9, 4), ("gemma3_text", 0, 4)]
)
def test_fused_layers_have_the_bits_of_their_steps(name, norms, rotations, dtype, device):
    model, prompt = decoder(name, device, dtype), tokens("prompt", 3, 20).to(device)
    with (
        mock.patch.object(ops, "rms_norm", wraps=ops.rms_norm),
        mock.patch.object(ops, "rope", wraps=ops.rope),
    ):
        for mode in ("ordered", "exact"):
            with enabled(mode=mode, strict=True):
                in_steps = model(prompt).logits
                for inference in (torch.no_grad, torch.inference_mode):
                    with inference():
                        assert_same_bits(model(prompt).logits, in_steps)
        assert (ops.rms_norm.call_count, ops.rope.call_count) == (2 * norms, 4 * rotations)


@pytest.mark.parametrize("inference", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("how", ["copied", "in place", "by a patch"])
def test_rotary_tables_whose_halves_differ_are_read_whole(how, inference, device, monkeypatch):
    model, prompt = decoder("llama", device), tokens("prompt", 1, 20).to(device)
    rotary, edit = model.model.rotary_emb, torch.Tensor.mul_ if how == "in place" else torch.Tensor.mul

    def skewed(tables):
        return tuple(edit(x, torch.linspace(0, 1, x.shape[2], device=device)) for x in tables)

    if how == "by a patch":
        steps = type(rotary).forward
        patch = functools.wraps(steps)(lambda *args, **kwargs: skewed(steps(*args, **kwargs)))
        monkeypatch.setattr(type(rotary), "forward", patch)
    else:
        rotary.register_forward_hook(lambda _, inputs, tables: skewed(tables))
    with enabled(strict=True):
        in_steps = model(prompt).logits
        with inference():
            assert_same_bits(model(prompt).logits, in_steps)


@torch.no_grad()
def test_a_model_can_be_pickled_while_routing_is_on():
    model, prompt = decoder("llama", "cpu"), tokens("prompt", 1, 20)
    with enabled(strict=True):
        assert_same_bits(pickle.loads(pickle.dumps(model))(prompt).logits, model(prompt).logits)


def quick(*chosen):
    """Compiling takes long, so all other cases are marked slow."""
    cases = [(name, kind) for name in DECODERS for kind in DTYPES]
    return [pytest.param(*case, marks=() if case in chosen else pytest.mark.slow) for case in cases]


@pytest.mark.parametrize(("name", "kind"), quick(("qwen3_moe", "bf16")))
def test_compiled_logits_have_the_same_fingerprint(name, kind, device):
    torch.compiler.reset()
    torch._dynamo.utils.counters.clear()
    model = torch.compile(decoder(name, device, DTYPES[kind]))
    assert logits_fingerprint(model, device) == FINGERPRINTS[name][kind]
    assert torch._dynamo.utils.counters["stats"]["calls_captured"] > 100


@pytest.mark.parametrize("name", DECODERS)
def test_a_decoder_is_invariant(name, dtype, device):
    model, prompt = decoder(name, device, dtype), tokens("prompt", 1, 21).to(device)
    report = check(model, prompt, batch_sizes=[5], cpu=device == "cuda")
    assert report, str(report)
    assert {"in a batch of 5", "padded on the left", "padded on the right", "decoded"} < set(report.ways)


def test_a_request_samples_the_same_tokens_in_any_batch_and_on_any_device(dtype, device):
    def sampled(device, prompts, seeds):
        batch = torch.nn.utils.rnn.pad_sequence(prompts, batch_first=True, padding_side="left").to(device)
        sampler = SeededSampler(seeds, batch != 0, temperature=0.9, top_k=40, top_p=0.95, min_p=0.01)
        options = {"max_new_tokens": 12, "do_sample": False, "logits_processor": [sampler]}
        generated = decoder("llama", device, dtype).generate(
            batch, attention_mask=(batch != 0).long(), **options
        )
        return generated[:, -12:].tolist()

    short, long = tokens("short", 5), tokens("long", 19)
    _, together, with_other_seed = sampled(device, [long, short, short], [1, 2, 3])
    with enabled(strict=True, arithmetic=ops.default_arithmetic(device, torch.bfloat16)):
        assert sampled("cpu", [short], [2]) == [together] != [with_other_seed]


@pytest.mark.parametrize(
    "compiled", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["eager", "compiled"]
)
@pytest.mark.parametrize("name", ["llama", "qwen3_moe"])
def test_ten_steps_give_the_same_weights_at_every_run_and_thread_count(name, dtype, compiled, device):
    torch.compiler.reset()
    results = set()
    for count in (1, 3):
        with threads(count if device == "cpu" else 1):
            results.add(trained(name, device, dtype, compiled))
    assert len(results) == 1


class SentenceEmbedding(torch.nn.Module):
    def __init__(self, encoder):
        super().__init__()
        self.encoder = encoder

    def forward(self, input_ids, attention_mask):
        states = self.encoder(input_ids, attention_mask=attention_mask).last_hidden_state
        weights = attention_mask[..., None].to(states.dtype)
        return torch.nn.functional.normalize((states * weights).sum(1) / weights.sum(1))


ENCODER = {"hidden_size": 128, "intermediate_size": 96, "num_hidden_layers": 1, "num_attention_heads": 2}


def whisper(device, dtype):
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 96}
    options = {f"{part}_{key}": size for part in ("encoder", "decoder") for key, size in sizes.items()}
    options |= {f"{token}_token_id": 0 for token in ("pad", "bos", "eos", "decoder_start")}
    options |= {"d_model": 128, "vocab_size": tiny_models.VOCABULARY, "max_source_positions": 50}
    model = build(transformers.AutoModelForSpeechSeq2Seq, "whisper", device, dtype, **options)
    return model, {
        "input_features": seeded("sound", 1, 80, 100).to(dtype),
        "decoder_input_ids": tokens("text", 1, 9),
    }


def vit(device, dtype):
    model = build(transformers.AutoModel, "vit", device, dtype, **ENCODER, image_size=64)
    return model, {"pixel_values": seeded("image", 1, 3, 64, 64).to(dtype)}


def sentence_embedding(device, dtype):
    encoder = build(
        transformers.AutoModel, "bert", device, dtype, **ENCODER, vocab_size=tiny_models.VOCABULARY
    )
    return SentenceEmbedding(encoder), {
        "input_ids": tokens("text", 1, 21),
        "attention_mask": torch.ones(1, 21).long(),
    }


@pytest.mark.parametrize(
    "compiled", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["eager", "compiled"]
)
@pytest.mark.parametrize("make", [whisper, vit, sentence_embedding])
def test_an_encoder_is_batch_invariant(make, dtype, compiled, device):
    torch.compiler.reset()
    model, inputs = make(device, dtype)
    inputs = {name: x.to(device) for name, x in inputs.items()}
    report = check(torch.compile(model) if compiled else model, inputs, cpu=device == "cuda" and not compiled)
    assert report, str(report)
    assert ("padded on the right" in report.ways) == (make is sentence_embedding)


@pytest.mark.parametrize(
    ("name", "dtype", "options"),
    [
        ("mamba", torch.bfloat16, {}),
        (
            "mamba2",
            torch.float32,
            {"num_heads": 4, "head_dim": 32, "n_groups": 1, "state_size": 16, "chunk_size": 8},
        ),
    ],
)
def test_mamba_is_batch_invariant_but_decodes_by_another_formula(name, dtype, options, device):
    sizes = {"hidden_size": 64, "num_hidden_layers": 1, "vocab_size": tiny_models.VOCABULARY}
    model = build(transformers.AutoModelForCausalLM, name, device, dtype, **sizes, **options)
    report = check(model, tokens("p", 1, 21).to(device))
    found = {difference.way: difference for difference in report.differences}
    assert found.keys() - {"padded on the left"} == {"decoded"}, str(report)
    assert " in backbone.layers.0.mixer, at " in found["decoded"].skipped_step, str(report)
    assert "another formula" in str(report)
