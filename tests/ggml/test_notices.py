"""Nothing runs stock in silence, and failures name their cause."""

import engine
import pytest

OTHER_VERSION = {"LD_PRELOAD": str(engine.LIBRARIES / "libother-ggml-version.so")}


@pytest.mark.parametrize(
    ("weights", "environment", "settings", "cause"),
    [
        ("quantised", {}, {}, "loaded but not in use"),
        ("quantised", {}, {"devices": "REPRO-CPU", "layers": 2}, "left part of the model"),
        ("quantised", {}, {"devices": "REPRO-CPU", "layers": 0}, "left part of the model"),
        ("foreign", {}, {"devices": "REPRO-CPU"}, "ggml runs MUL_MAT of q4_1"),
        ("quantised", {}, {"devices": "REPRO-CPU", "shift": 1}, "shifts keys"),
        ("quantised", {}, {"devices": "REPRO-CPU", "shift": 1, "cache": "q8_0"}, "shifts keys"),
        ("quantised", OTHER_VERSION, {}, "this is ggml 0.9.4 and it knows only 0.12.x and 1.0.x"),
    ],
)
def test_each_cause_is_reported_once_and_strict_mode_fails(model, weights, environment, settings, cause):
    settings = settings | {"ways": "prefill,decoding"}
    lenient = engine.logits(model(weights=weights), engine.PLUG_IN | environment, **settings)
    assert lenient.status == 0, lenient.errors
    [warning] = lenient.notices()
    assert warning.startswith("repro: warning: ")
    assert cause in warning

    strict = engine.logits(model(weights=weights), engine.STRICT | environment, **settings)
    [error] = strict.notices()
    assert (strict.status, strict.logits) == (1, {})
    assert cause in error


@pytest.mark.parametrize("devices", ["FAKE0,REPRO-CPU", "REPRO-CPU,FAKE0"])
def test_a_gpu_of_another_back_end_is_reported(model, devices):
    other = engine.FAKE_GPU["GGML_BACKEND_PATH"]
    result = engine.logits(model(), engine.PLUG_IN, load=other, devices=devices, ways="prefill")
    assert result.status == 0, result.errors
    assert sum("FAKE0 runs part of the model" in notice for notice in result.notices()) == 1


def test_a_wrong_setting_is_refused(model):
    result = engine.logits(model(), engine.PLUG_IN | {"REPRO_STRICT": "yes"}, devices="REPRO-CPU")
    assert (result.status, result.notices()) == (
        1,
        ['repro: error: REPRO_STRICT is "yes" but must be 0 or 1'],
    )


def test_a_cache_of_another_type_is_refused_by_name(model):
    result = engine.logits(model(), engine.PLUG_IN, devices="REPRO-CPU", cache="q4_0")
    assert result.status == 1
    assert "SET_ROWS of q4_0 cannot write cache_k_l0 on REPRO-CPU" in result.errors.splitlines()[-1]


def test_llama_cpp_sees_memory_run_out(model):
    """A GPU that grows fails first for the weights, then for the context, and then within a graph."""
    failures = []
    for mebibytes in range(0, 64):
        environment = engine.FAKE_GPU | {"FAKE_GPU_MIB": str(mebibytes)}
        result = engine.logits(model("qwen3moe"), environment, devices="FAKE0", ways="prefill")
        if result.status == 0:
            break
        assert result.status == 2
        assert "FAKE0 is full" in result.notices()[0]
        assert "unfinished" not in result.errors
        failures.append(result.errors.splitlines()[-1].removeprefix("llama-logits: "))
    assert result.status == 0
    assert list(dict.fromkeys(failures)) == [
        "llama.cpp loaded no model",
        "llama.cpp made no context",
        "llama_decode gave -2",
    ]
