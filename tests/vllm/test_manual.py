"""The guide's example, and the scripts for a GPU, run on the CPU."""

import functools
import json
import re
import runpy
import sys
from pathlib import Path
from unittest import mock

import pytest
import trainer
import vllm
from engines import arguments, in_fork

ROOT = Path(__file__).parents[2]


def on_cpu(**changes):
    return {name: value for name, value in arguments(None, **changes).items() if name != "model"}


def test_the_guide_with_vllms_own_warm_up_and_scheduler(tmp_path):
    code = "".join(re.findall("```python\n(.*?)```", (ROOT / "docs/guide/vllm.md").read_text(), re.DOTALL))
    names = {"checkpoint": str(trainer.save(tmp_path, "qwen3")), "prompt": trainer.prompt(50)}
    options = on_cpu(async_scheduling=True, kernel_config={})

    def run():
        with mock.patch.object(vllm, "LLM", functools.partial(vllm.LLM, **options)):
            exec(code, names)
        return names["served"], names["scored"].flatten().tolist()

    served, scored = in_fork(run, REPRO_VLLM="1")
    assert len(served) == 8 and served == scored


def status_of(script, *flags):
    def run():
        with mock.patch.object(sys, "argv", [script, *flags]), pytest.raises(SystemExit) as stop:
            runpy.run_path(str(ROOT / script), run_name="__main__")
        return stop.value.code

    return in_fork(run)


@pytest.mark.slow
@pytest.mark.parametrize(("flags", "status"), [(["--format=gptq"], 0), (["--stock", "--dtype=float32"], 1)])
def test_the_check_for_a_gpu(flags, status):
    options = json.dumps(on_cpu(use_fp64_gumbel=True))
    assert status_of("tests/vllm/on_gpu.py", "llama", f"--options={options}", *flags) == status


def test_the_benchmark(tmp_path):
    flags = [f"--model={trainer.save(tmp_path, 'llama')}", f"--json={tmp_path / 'record.json'}"]
    flags += ["--layers=1", "--shrink=64", "--rounds=1", f"--options={json.dumps(on_cpu(max_model_len=640))}"]
    assert status_of("bench/vllm_speed.py", *flags, "--contenders", "stock", "repro") == 0
    record = json.loads((tmp_path / "record.json").read_text())
    assert record["distinct_results"]["repro"] == 1
    assert [set(row["seconds"]) for row in record["rows"]] == [{"stock", "repro"}] * 4
