"""The options of a request beyond the draw itself."""

import re

import torch
import trainer
import transformers
from asking import Request, as_numbers, ask, counter, generate
from engines import IS_OLDER, serve
from trainer import VOCABULARY, prompt
from vllm.sampling_params import StructuredOutputsParams
from vllm.v1.worker.gpu.spec_decode import rejection_sampler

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
        Request(prompt(60), 8, plain | {"top_p": 1e-50}),
    ]
    first, last, (penalised, unpenalised, masked, narrowest) = serve(
        trainer.save(tmp_path, "llama"),
        lambda engine: [ask(engine, some) for some in (requests[:1], requests[-1:], requests)],
    )
    assert (first, last) == ([penalised], [narrowest])
    assert penalised.tokens != unpenalised.tokens
    assert [unpenalised] == trainer.answers(tmp_path, requests[1:2])
    assert min(masked.tokens) >= VOCABULARY - 3


def test_a_grammar_masks_the_draw_but_not_the_logprobs(tmp_path):
    tokenizer = trainer.save_tokenizer(trainer.save(tmp_path, "llama"))
    grammar = {"temperature": 1.0, "seed": 2, "structured_outputs": StructuredOutputsParams(regex="[ab]{20}")}
    requests = [Request(prompt(40), 8), Request(prompt(30), 10, grammar)]
    drafts = {"method": "ngram", "num_speculative_tokens": 2, "prompt_lookup_min": 1, "prompt_lookup_max": 2}

    def script(engine):
        rejection_sampler.MAX_CHUNK_BYTES = 1  # so that each request's drafts are verified apart
        if IS_OLDER:  # it would pin memory, which takes a GPU
            torch.tensor = lambda *args, pin_memory=False, stock=torch.tensor, **rest: stock(*args, **rest)
        return ask(engine, requests), IS_OLDER or counter(engine, "spec_decode_num_draft_tokens") > 0

    (free, bound), has_drafted = serve(
        tmp_path, script, skip_tokenizer_init=False, speculative_config=None if IS_OLDER else drafts
    )
    assert has_drafted
    assert re.fullmatch("[ab]{10}", tokenizer.decode(bound.tokens))
    assert [free] == trainer.answers(tmp_path, requests[:1])
    with torch.no_grad(), repro.torch.enabled(strict=True):
        model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
        logits = model(torch.tensor([requests[1].prompt + bound.tokens[:-1]])).logits[0, -10:]
        rows = logits.float().log_softmax(-1).tolist()
    assert bound.logprobs == [
        {x: row[x] for x in step} for row, step in zip(rows, bound.logprobs, strict=True)
    ]
