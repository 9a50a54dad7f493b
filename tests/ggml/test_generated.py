"""A prompt's logits in small random models, however llama.cpp runs it."""

import engine
import numpy as np
import pytest

# The fingerprint that every device must give, by architecture, weights, flash attention and cache type.
GOLDEN = {
    ("llama", "quantised", 1, "f16"): "629e276fac716903",
    ("llama", "quantised", 0, "f16"): "fc6af8abae91488b",
    ("llama", "floats", 1, "bf16"): "9c3f6297c2dc16bf",
    ("qwen3", "quantised", 1, "q8_0"): "6c8f365f8a2daa5f",
    ("qwen3", "floats", 0, "bf16"): "c4fca2512d59fa90",
    ("qwen3moe", "quantised", 1, "f16"): "a741affbee7a92ec",
    ("qwen3moe", "floats", 0, "f16"): "b26f80a89a93b532",
    ("gemma3", "quantised", 1, "f16"): "3d69dc982e68ad5d",
    ("gemma3", "quantised", 0, "q8_0"): "72faea84fa758f71",
    ("gemma3", "floats", 1, "q8_0"): "f3dc2b31bc134986",
}
WAYS = 9
each_case = pytest.mark.parametrize("case", GOLDEN, ids=lambda case: "-".join(map(str, case)))


def run_case(model, case, environment, **settings):
    architecture, weights, flash, cache = case
    return engine.logits(model(architecture, weights), environment, flash=flash, cache=cache, **settings)


def assert_golden(result, case, ways=WAYS):
    found = result.fingerprints()
    assert len(found) == ways
    assert set(found.values()) == {GOLDEN[case]}, found
    assert result.notices() == []


@each_case
def test_every_way_gives_one_result_near_that_of_stock_which_gives_several(model, case):
    ours = run_case(model, case, engine.STRICT, devices="REPRO-CPU")
    assert_golden(ours, case)
    stock = run_case(model, case, engine.STOCK, ways="prefill,wrapped,micro-batches")
    # In this one, some builds of ggml round every difference away when they quantise the activations.
    assert len(set(stock.fingerprints().values())) > 1 or case == ("qwen3", "quantised", 1, "q8_0")

    # The median, since the least difference may send a token to another expert.
    expected = stock.logits["prefill"]
    errors = np.linalg.norm(ours.logits["prefill"] - expected, axis=1) / np.linalg.norm(expected, axis=1)
    assert np.median(errors) < (0.03 if case[1] == "quantised" else 0.008)


@pytest.mark.gpu
@each_case
def test_a_gpu_gives_the_same(model, case):
    result = run_case(model, case, engine.STRICT, devices="REPRO0")
    if "there is no device" in result.errors:
        engine.missing("gpu", "there is no GPU")
    assert_golden(result, case)


@pytest.mark.parametrize("devices", ["FAKE0", "FAKE0,REPRO-CPU"])
@pytest.mark.parametrize("case", [("qwen3moe", "quantised", 1, "f16"), ("gemma3", "quantised", 0, "q8_0")])
def test_ggml_never_touches_a_gpus_memory_and_devices_may_share_a_model(model, case, devices):
    assert_golden(
        run_case(model, case, engine.FAKE_GPU, devices=devices, ways="streams,restored"), case, ways=2
    )


def test_decoding_repeats_one_graph_that_a_gpu_can_record(model):
    case = ("qwen3", "quantised", 1, "q8_0")
    result = run_case(model, case, engine.FAKE_GPU, devices="FAKE0", ways="decoding")
    assert_golden(result, case, ways=1)
    # All 20 tokens but the first.
    assert result.errors.splitlines() == ["recorded piece 0", "recorded piece 1"] * 19


def test_graphs_that_take_turns_on_a_gpu_are_not_recorded(model):
    # The GPU gets the layers' long graph, and then a short one for the output, which shares the embeddings.
    case = ("gemma3", "quantised", 0, "q8_0")
    result = run_case(
        model, case, engine.FAKE_GPU, devices="FAKE0,REPRO-CPU", embeddings="FAKE0", ways="decoding"
    )
    assert_golden(result, case, ways=1)
    assert result.errors == ""


def test_embeddings_are_the_same_from_ggml_and_from_packed_weights(model):
    case = ("gemma3", "quantised", 1, "f16")
    result = run_case(model, case, engine.STRICT, devices="REPRO-CPU", embeddings="REPRO-CPU", ways="prefill")
    assert_golden(result, case, ways=1)
