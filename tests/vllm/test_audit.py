"""The command that replays a served answer."""

import copy
import json

import numpy as np
import pytest
import torch
import trainer
from asking import Request, ask
from engines import serve

from repro.vllm import audit

SAMPLING = {"temperature": 0.8, "seed": 7, "top_k": 40, "top_p": 0.9}
FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in SAMPLING.items()]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return trainer.save(tmp_path_factory.mktemp("model"), "qwen3_moe")


@pytest.fixture(scope="module")
def answer(model):
    request = Request(trainer.prompt(150), 8, SAMPLING)
    return serve(model, lambda engine: ask(engine, [request]))[0].record(request)


@pytest.fixture
def run(model, tmp_path, capsys):
    def run(content, *flags):
        (tmp_path / "answer.json").write_text(content if isinstance(content, str) else json.dumps(content))
        capsys.readouterr()
        status = audit.main([str(model), str(tmp_path / "answer.json"), *flags])
        printed = capsys.readouterr()
        return status, printed.err if status == 2 else printed.out

    return run


def test_a_true_answer_passes(run, answer):
    assert run(answer) == (0, "all 8 logprobs replay exactly\n")
    assert run(answer, *FLAGS) == (0, "all 8 tokens and their logprobs replay exactly\n")


def test_one_changed_bit_is_named(run, answer):
    changed = copy.deepcopy(answer)
    changed["logprobs"][5] = float(np.nextafter(np.float32(changed["logprobs"][5]), np.float32(0)))
    status, text = run(changed)
    assert (status, text.partition(",")[0]) == (1, "answer 0 differs: token 5")


def test_a_changed_token_is_named(run, answer):
    changed = copy.deepcopy(answer)
    changed["token_ids"][3] = (changed["token_ids"][3] + 1) % trainer.VOCABULARY
    status, text = run({"choices": [answer, changed]})
    assert (status, text.partition(",")[0]) == (1, "answer 1 differs: token 3")


def test_other_settings_differ(run, answer):
    assert "the sampler draws" in run(answer, *FLAGS, "--seed=8")[1]
    assert run(answer, "--split-k=4")[0] == 1
    assert run(answer, "--dtype=float16")[0] == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"token_ids": [], "logprobs": []}, "return_token_ids"),
        ({"logprobs": [-1.0]}, "one logprob for each"),
        ({"prompt_token_ids": [trainer.VOCABULARY]}, "vocabulary"),
        ({"choices": []}, "no answer"),
    ],
)
def test_what_cannot_be_checked_does_not_pass(run, answer, change, message):
    status, text = run(answer | change)
    assert status == 2 and message in text


def test_a_file_that_is_not_json(run):
    assert run("{")[0] == 2


@pytest.mark.parametrize(
    ("dtype", "settings", "flag"),
    [
        (torch.float32, {}, "--dtype=float32"),
        (torch.float16, {"arithmetic": "ampere"}, "--arithmetic=ampere"),
    ],
)
def test_another_servers_settings_need_their_flag(tmp_path, dtype, settings, flag):
    request = Request(trainer.prompt(150), 8)
    (answer,) = trainer.answers(trainer.save(tmp_path, "llama", dtype), [request], **settings)
    (tmp_path / "answer.json").write_text(json.dumps(answer.record(request)))
    arguments = [str(tmp_path), str(tmp_path / "answer.json")]
    assert (audit.main(arguments), audit.main([*arguments, flag])) == (1, 0)
