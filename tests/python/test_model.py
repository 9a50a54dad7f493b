"""Runs the examples, and the benchmark."""

import contextlib
import runpy
import sys
from pathlib import Path

import pytest
import torch
from tiny_models import decoder, trained
from transformers import AutoConfig, LlamaConfig, LlamaForCausalLM

from support import assert_same_bits, missing, run_manual, threads

ROOT = Path(__file__).parents[2]
PRETRAINED = "HuggingFaceTB/SmolLM2-135M-Instruct"
LLAMA = str(ROOT / "docs/example/llama-3-8b-widths")


@pytest.fixture
def run(monkeypatch, capsys):
    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        with pytest.raises(SystemExit) as status:
            runpy.run_path(str(ROOT / script), run_name="__main__")
        output = capsys.readouterr().out
        print(output)
        assert not status.value.code
        return output

    return run


def require_pretrained():
    try:
        AutoConfig.from_pretrained(PRETRAINED)
    except OSError as error:
        missing("data", f"{PRETRAINED} cannot be had: {error}")


@pytest.mark.parametrize(("dtype", "attention"), [("float32", "eager"), ("bfloat16", "sdpa")])
def test_a_pretrained_model_on_the_cpu(run, dtype, attention, tmp_path):
    require_pretrained()
    options = ["--model", PRETRAINED, "--device", "cpu", "--dtype", dtype, "--attention", attention]
    output = run("docs/example/same_logits.py", *options, "--batch-sizes", 1, 2, 5, "--out", tmp_path)
    assert "With repro: one result" in output


@pytest.mark.gpu
@pytest.mark.parametrize("attention", ["eager", "sdpa"])
def test_a_llama_shaped_model_on_the_gpu(run, attention, tmp_path):
    options = ["--model", LLAMA, "--random-weights", "--attention", attention, "--out", tmp_path]
    output = run("docs/example/same_logits.py", *options, "--batch-sizes", *range(1, 65))
    assert "With repro: one result" in output
    assert "Stock PyTorch: the results differ" in output


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_pretrained_sampler_and_trainer_agree(run, dtype):
    require_pretrained()
    output = run("docs/example/zero_kl.py", "--device", "cpu", "--dtype", dtype, "--tokens", 3)
    assert "With repro: KL 0; 0 of" in output
    assert "Stock PyTorch: KL 0;" not in output


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_llama_shaped_sampler_and_trainer_agree(run, dtype):
    output = run("docs/example/zero_kl.py", "--model", LLAMA, "--random-weights", "--dtype", dtype)
    assert "With repro: KL 0; 0 of" in output
    assert "Stock PyTorch: KL 0;" not in output


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_sampler_and_a_compiled_trainer_agree(run, dtype, device, tmp_path):
    tiny_llama().save_pretrained(tmp_path)
    options = ["--model", tmp_path, "--random-weights", "--device", device, "--dtype", dtype, "--compile"]
    assert "With repro: KL 0; 0 of" in run("docs/example/zero_kl.py", *options)


def test_stock_training_follows_the_thread_count():
    def weights(count, name, dtype):
        with threads(count):
            return trained(name, "cpu", dtype)

    cases = [("qwen3_moe", torch.float32), ("llama", torch.bfloat16)]  # which differs depends on the CPU
    assert any(weights(1, *case) != weights(3, *case) for case in cases)


def tiny_llama():
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "vocab_size": 64}
    return LlamaConfig(**sizes, num_attention_heads=4, num_key_value_heads=2)


def test_the_readmes_example():
    model, tokens = LlamaForCausalLM(tiny_llama()), torch.randint(64, (33, 1))
    alone, batched = (run_manual("README.md", model=model, tokens=t)["logits"] for t in (tokens[:1], tokens))
    assert_same_bits(alone, batched[:1])


def test_the_examples_for_whole_models():
    left = run_manual("docs/guide/whole-models.md", model=decoder("llama"), tokens=torch.tensor([[3, 1, 4]]))
    assert "on the CPU" in left["report"].ways
    assert left["text"].shape == (1, 11)


def test_the_benchmark_runs(run, device, tmp_path):
    tiny_llama().save_pretrained(tmp_path)
    options = ["--model", tmp_path, "--device", device, "--context", 5, "--prefill", 16, 32, "--train", 24]
    output = run("bench/torch_model.py", *options, "--seconds", 0)
    assert all(case in output for case in ("batch 32", "prefill of 16", "prefill of 32", "backward of 24"))


def test_the_attention_benchmark_runs_and_its_record_fills_a_table(run, device, tmp_path):
    suites = ["prefill", "decode", "backward", "masked", "any-order-decode", "any-order-prefill"]
    sizes = ["--batch", 2, "--tokens", 128, "--heads", 4, 2, "--seconds", 0]
    with torch.cuda.stream(torch.cuda.Stream()) if device == "cuda" else contextlib.nullcontext():
        run(
            "bench/torch_attention.py",
            "--device",
            device,
            "--suite",
            *suites,
            *sizes,
            "--json",
            tmp_path / "a.json",
        )
    select = runpy.run_path(str(ROOT / "bench/tables.py"))["select"]
    assert [len(select(tmp_path, f"a {suite}:")) for suite in suites] == [1, 1, 1, 3, 1, 1]
