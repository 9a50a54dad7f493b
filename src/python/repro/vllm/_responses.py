"""Reads what a response of vLLM's server says about its answers."""

from typing import Any, NamedTuple


class Logprob(NamedTuple):
    token: int | None  # None for an alternative, which the server names only by its text
    value: float


class Answer(NamedTuple):
    prompt: list[int]
    tokens: list[int]
    logprobs: dict[int, list[Logprob]]  # by the place in prompt + tokens
    texts: list[str]


def _is_list_of(values: Any, *kinds: type) -> bool:
    return isinstance(values, list) and bool(values) and all(type(x) in kinds for x in values)


def _own_and_alternatives(logprobs: Any) -> tuple[Any, list[list[float]]]:
    if not isinstance(logprobs, dict):
        return logprobs, []
    if steps := logprobs.get("content"):  # of a chat
        alternatives = [[x["logprob"] for x in step.get("top_logprobs") or ()] for step in steps]
        return [step["logprob"] for step in steps], alternatives
    return logprobs.get("token_logprobs"), [[*(x or {}).values()] for x in logprobs.get("top_logprobs") or ()]


def _answer(choice: dict[str, Any], response: dict[str, Any]) -> Answer:
    prompt: Any = choice.get("prompt_token_ids") or response.get("prompt_token_ids")
    tokens: Any = choice.get("token_ids")
    if not (_is_list_of(prompt, int) and _is_list_of(tokens, int)):
        raise ValueError("an answer needs prompt_token_ids and token_ids: ask for return_token_ids")
    own, alternatives = _own_and_alternatives(choice.get("logprobs"))
    if not _is_list_of(own, float, int) or len(own) != len(tokens) or len(alternatives) > len(tokens):
        raise ValueError("an answer needs one logprob for each token: ask for logprobs, without echo")
    logprobs = {place: [Logprob(*x)] for place, x in enumerate(zip(tokens, own, strict=True), len(prompt))}
    for place, values in enumerate(alternatives, len(prompt)):
        logprobs[place] += [Logprob(None, value) for value in values]

    if of_prompt := choice.get("prompt_logprobs") or response.get("prompt_logprobs"):
        if len(of_prompt) != len(prompt) or of_prompt[0]:
            raise ValueError(
                "prompt_logprobs needs an entry for each token of the prompt, and the first null"
            )
        for place, step in enumerate(of_prompt[1:], 1):
            logprobs[place] = [Logprob(int(token), x["logprob"]) for token, x in step.items()]
    message = choice.get("message") or {}
    texts = [choice.get("text"), message.get("content"), message.get("reasoning")]
    return Answer(prompt, tokens, logprobs, [text for text in texts if text])


def answers_in(response: Any) -> list[Answer]:
    """From a response of either of the completion APIs, or from one answer alone."""
    choices: Any = response.get("choices", [response]) if isinstance(response, dict) else None
    if not _is_list_of(choices, dict):
        raise ValueError("the file holds no answer")
    return [_answer(choice, response) for choice in choices]
