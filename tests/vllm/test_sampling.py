"""The options of a request beyond the draw itself."""

import torch
import trainer
import transformers
from asking import Request, as_numbers, ask, generate
from engines import serve
from trainer import VOCABULARY, prompt

import repro.torch


def test_logprobs_of_a_prompt_and_of_named_tokens(tmp_path):
    tokens, named = prompt(300), [3, 96, 50]
    requests = [
        Request(tokens, 1, {"temperature": 0, "prompt_logprobs": 2, "logprobs": 6}),
        Request(tokens, 1, {"temperature": 0, "logprobs": None, "logprob_token_ids": named}),
    ]

    def script(engine):
        first, second = generate(engine, requests)
        lists = (first.prompt_logprobs[1:], first.outputs[0].logprobs, second.outputs[0].logprobs)
        return [as_numbers(x) for x in lists]

    of_prompt, likeliest, of_named = serve(
        trainer.save(tmp_path, "llama"), script, max_num_batched_tokens=200
    )
    with torch.no_grad(), repro.torch.enabled(strict=True):
        logits = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)(torch.tensor([tokens])).logits[0]
        rows, best = logits.float().log_softmax(-1).tolist(), logits.topk(6).indices.tolist()
    assert of_prompt == [{x: rows[i][x] for x in (token, *best[i][:2])} for i, token in enumerate(tokens[1:])]
    assert likeliest == [{x: rows[-1][x] for x in best[-1]}]
    assert of_named == [{x: rows[-1][x] for x in (best[-1][0], *named)}]


def test_penalties_and_masks_act_and_are_invariant(tmp_path):
    plain = {"temperature": 0.7, "seed": 1}
    penalties = {"repetition_penalty": 1.7, "frequency_penalty": 0.9, "logit_bias": {5: 2.5}}
    requests = [
        Request(prompt(60), 8, plain | penalties),
        Request(prompt(60), 8, plain),
        Request(prompt(60), 8, plain | {"allowed_token_ids": list(range(VOCABULARY - 3, VOCABULARY))}),
    ]
    alone, (penalised, unpenalised, masked) = serve(
        trainer.save(tmp_path, "llama"), lambda engine: (ask(engine, requests[:1]), ask(engine, requests))
    )
    assert alone == [penalised]
    assert penalised.tokens != unpenalised.tokens
    assert [unpenalised] == trainer.answers(tmp_path, requests[1:2])
    assert min(masked.tokens) >= VOCABULARY - 3
