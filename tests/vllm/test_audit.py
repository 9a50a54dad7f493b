"""The command that replays a served answer."""

import copy
import json

import numpy as np
import pytest
import torch
import trainer
from asking import Answer, Request, as_numbers, generate
from engines import serve

from repro.vllm import audit

PROMPT = trainer.prompt(150)
SAMPLING = {"temperature": 0.8, "seed": 7, "top_k": 40, "top_p": 0.9}
FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in SAMPLING.items()]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return trainer.save(tmp_path_factory.mktemp("model"), "qwen3_moe")


@pytest.fixture(scope="module")
def served(model):
    """The logprobs of an answer and of its prompt."""

    def script(engine):
        (result,) = generate(engine, [Request(PROMPT, 8, SAMPLING | {"prompt_logprobs": 1})])
        output = result.outputs[0]
        return Answer(list(output.token_ids), as_numbers(output.logprobs)), as_numbers(
            result.prompt_logprobs[1:]
        )

    return serve(model, script)


@pytest.fixture(scope="module")
def answer(served):
    return served[0].record(Request(PROMPT))


@pytest.fixture(params=["completion", "chat"])
def response(request, model, served, answer):
    """All that either of the server's APIs may say, with one part of it changed."""
    text = trainer.save_tokenizer(model).decode(answer["token_ids"])

    def response(changed=None):
        steps, of_prompt = copy.deepcopy((served[0].logprobs, served[1]))
        if changed in ("alternative", "prompt"):
            step = steps[2] if changed == "alternative" else of_prompt[140]
            token = list(step)[-1]
            step[token] = one_bit_up(step[token])
        said = {"cut": text[:5], "text": text[:5] + "~" + text[6:]}.get(changed, text)
        of_prompt = [None, *({token: {"logprob": x} for token, x in step.items()} for step in of_prompt)]
        shared, own = {"prompt_token_ids": PROMPT, "prompt_logprobs": of_prompt}, answer["logprobs"]
        choice = {"token_ids": answer["token_ids"]}
        if request.param == "completion":
            choice |= {"text": said, "logprobs": {"token_logprobs": own, "top_logprobs": steps}}
            return {"choices": [choice | shared]}
        content = [
            {"logprob": logprob, "top_logprobs": [{"logprob": x} for x in step.values()]}
            for logprob, step in zip(own, steps, strict=True)
        ]
        return {
            "choices": [choice | {"message": {"content": said}, "logprobs": {"content": content}}]
        } | shared

    return response


def one_bit_up(logprob):
    return float(np.nextafter(np.float32(logprob), np.float32(0)))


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
    changed["logprobs"][5] = one_bit_up(changed["logprobs"][5])
    status, text = run(changed)
    assert (status, text.partition(",")[0]) == (1, "answer 0 differs: at token 5")


def test_a_changed_token_is_named(run, answer):
    changed = copy.deepcopy(answer)
    changed["token_ids"][3] = (changed["token_ids"][3] + 1) % trainer.VOCABULARY
    status, text = run({"choices": [answer, changed]})
    assert (status, text.partition(",")[0]) == (1, "answer 1 differs: at token 3")


def test_the_rest_of_a_response_is_checked_too(run, response):
    assert run(response(), *FLAGS)[0] == run(response("cut"))[0] == 0
    named = {
        "alternative": "token 2, an alternative",
        "prompt": "token 141 of the prompt",
        "text": "its text",
    }
    for changed, name in named.items():
        status, text = run(response(changed))
        assert status == 1 and name in text


def test_the_seeds_of_several_answers(run, model):
    """A prompt that is given twice gets the same two answers twice."""
    request = Request(PROMPT[:20], 8, SAMPLING | {"n": 2})

    def script(engine):
        outputs = [x for result in generate(engine, [request] * 2) for x in result.outputs]
        return [Answer(list(x.token_ids), as_numbers(x.logprobs)).record(request) for x in outputs]

    choices = serve(model, script)
    assert run({"choices": choices}, *FLAGS, "--n=2")[0] == 0
    assert run({"choices": choices[::2]}, *FLAGS)[0] == 0
    assert "answer 1 differs" in run({"choices": choices[::2]}, *FLAGS, "--n=2")[1]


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
        ({"prompt_logprobs": [None]}, "an entry for each token of the prompt"),
        ({"choices": []}, "no answer"),
    ],
)
def test_what_cannot_be_checked_does_not_pass(run, answer, change, message):
    status, text = run(answer | change)
    assert status == 2 and message in text


def test_a_file_that_is_not_json(run):
    assert run("{")[0] == 2


@pytest.mark.parametrize(
    ("dtype", "settings", "flags"),
    [
        (torch.float32, {}, ["--dtype=float32", "--arithmetic=ieee"]),  # as the server's log has it
        (torch.float16, {"arithmetic": "ampere"}, ["--arithmetic=ampere"]),
    ],
)
def test_another_servers_settings_need_their_flags(tmp_path, dtype, settings, flags):
    request = Request(PROMPT, 8)
    (answer,) = trainer.answers(trainer.save(tmp_path, "llama", dtype), [request], **settings)
    (tmp_path / "answer.json").write_text(json.dumps(answer.record(request)))
    arguments = [str(tmp_path), str(tmp_path / "answer.json")]
    assert (audit.main(arguments), audit.main(arguments + flags)) == (1, 0)
