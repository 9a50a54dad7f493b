"""Puts requests to an engine, and reads its answers."""

from typing import NamedTuple

import vllm

ALTERNATIVES = 5


class Request(NamedTuple):
    prompt: list
    count: int = 6
    options: dict = {"temperature": 0}


class Answer(NamedTuple):
    tokens: list
    logprobs: list  # for each token, a dictionary of its own and the likeliest

    @classmethod
    def of(cls, result):
        output = result.outputs[0]
        return cls(list(output.token_ids), as_numbers(output.logprobs))

    def record(self, request):
        """As the audit reads it."""
        own = [step[token] for token, step in zip(self.tokens, self.logprobs, strict=True)]
        return {"prompt_token_ids": request.prompt, "token_ids": self.tokens, "logprobs": own}


def generate(engine, requests):
    options = [
        vllm.SamplingParams(max_tokens=x.count, detokenize=False, **{"logprobs": ALTERNATIVES, **x.options})
        for x in requests
    ]
    return engine.generate([{"prompt_token_ids": x.prompt} for x in requests], options, use_tqdm=False)


def as_numbers(logprobs):
    return [{token: entry.logprob for token, entry in step.items()} for step in logprobs]


def ask(engine, requests):
    return [Answer.of(result) for result in generate(engine, requests)]


def counter(engine, name):
    return sum(metric.value for metric in engine.get_metrics() if metric.name == f"vllm:{name}")
