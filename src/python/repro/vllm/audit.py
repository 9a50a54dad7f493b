"""Replays a served answer on the CPU, in transformers, and compares every bit of its logprobs.

Exits with 0 if all is equal, with 1 if a logprob, a token or the text differs, and with 2 if it cannot check.
"""

import argparse
import json
import os
import sys
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import repro.torch
from repro import ops
from repro.vllm import _formats
from repro.vllm._responses import Answer, Logprob, answers_in

_LEAST_SERVED = -9999.0  # vLLM's server raises lower logprobs to this
_ROWS_AT_ONCE = 128  # of logits


def _decoded_weights(name: str, format: _formats.Format, dtype: torch.dtype) -> dict[str, Tensor]:
    from huggingface_hub import snapshot_download
    from safetensors.torch import load_file

    folder = Path(name if Path(name).is_dir() else snapshot_download(name, allow_patterns="*.safetensors"))
    tensors = {key: x for file in folder.glob("*.safetensors") for key, x in load_file(file).items()}
    for owner in [key.rpartition(".")[0] for key in tensors if key.endswith(f".{format.scales}")]:
        stored = [(how, tensors.pop(f"{owner}.{part}")) for part, how in format.tensors.items()]
        how, codes = stored[0]
        outputs = len(how.by_rows(codes, 0)) * how.rows
        packed = format.pack(*(how.by_rows(x, outputs) for how, x in stored))
        tensors[f"{owner}.weight"] = ops.decode_weights(packed, out_dtype=dtype)
    return {key: x for key, x in tensors.items() if key.rpartition(".")[2] not in _formats.UNUSED}


def _load(name: str, dtype_name: str) -> Any:
    import transformers

    config = transformers.AutoConfig.from_pretrained(name)
    # As vLLM does, serve an f32 checkpoint in bf16 unless told otherwise.
    usual = torch.float16 if config.dtype is torch.float16 else torch.bfloat16
    dtype = usual if dtype_name == "auto" else getattr(torch, dtype_name)
    kind = transformers.MODEL_FOR_CAUSAL_LM_MAPPING[type(config)]
    options = {"config": config, "dtype": dtype, "output_loading_info": True}
    if format := _formats.format_of(config):
        del config.quantization_config
        model, report = kind.from_pretrained(
            None, state_dict=_decoded_weights(name, format, dtype), **options
        )
    else:
        model, report = kind.from_pretrained(name, **options)
    if report["missing_keys"]:
        raise ValueError(f"the checkpoint has no {min(report['missing_keys'])}")
    return model


def _mismatch(served: Logprob, replayed: Tensor) -> str | None:
    candidates = replayed if served.token is None else replayed[served.token]
    value = torch.tensor(served.value, dtype=torch.float32)  # JSON may hold an f32 with few digits
    if (candidates <= value if served.value == _LEAST_SERVED else candidates == value).any():
        return None
    if served.token is None:
        return f"an alternative has the logprob {served.value}, but no token replays as that"
    return f"id {served.token} has the logprob {served.value}, but replays as {candidates.item()}"


def _first_difference(model: Any, answer: Answer, sampling: dict[str, Any] | None, seed: int) -> str | None:
    sequence, start = answer.prompt + answer.tokens, len(answer.prompt)
    named = [x.token for step in answer.logprobs.values() for x in step if x.token is not None]
    if not all(0 <= token < model.config.vocab_size for token in sequence + named):
        raise ValueError(f"a token lies outside the model's vocabulary of {model.config.vocab_size}")
    states = model.base_model(torch.tensor([sequence[:-1]]), use_cache=False).last_hidden_state[0]
    for first in range(min(answer.logprobs), len(sequence), _ROWS_AT_ONCE):
        logits = model.get_output_embeddings()(states[first - 1 :][:_ROWS_AT_ONCE])
        for place, row in enumerate(logits.float(), first):
            where = f"token {place - start}" if place >= start else f"token {place} of the prompt"
            replayed = row.log_softmax(-1)
            for served in answer.logprobs[place]:
                if mismatch := _mismatch(served, replayed):
                    return f"at {where}, {mismatch}"
            if sampling is not None and place >= start:
                drawn = ops.sample(row, torch.tensor(seed), torch.tensor(place), **sampling)
                if drawn != sequence[place]:
                    return f"{where} is id {sequence[place]}, but the sampler draws {drawn.item()}"
    return None


def _other_text(name: str, answer: Answer) -> str | None:
    """A stop string or a parser may cut a text from what the tokens spell, but adds nothing."""
    import transformers

    if not answer.texts:
        return None
    decode, spellings = transformers.AutoTokenizer.from_pretrained(name).decode, []
    for skips in (True, False):  # a request may keep the special tokens
        before, whole = (
            str(decode(ids, skip_special_tokens=skips, clean_up_tokenization_spaces=False))
            for ids in (answer.prompt, answer.prompt + answer.tokens)
        )
        spellings.append(whole.removeprefix(os.path.commonprefix([before, whole])))
    for text in answer.texts:
        if not any(text in spelling for spelling in spellings):
            return f"its text is {text!r}, but its tokens spell {spellings[0]!r}"
    return None


def _parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m repro.vllm.audit", description=__doc__)
    parser.add_argument("model", help="a name or a folder")
    parser.add_argument("answer", type=Path, help="a JSON file")
    server = parser.add_argument_group("the server's settings")
    server.add_argument("--dtype", choices=["auto", "bfloat16", "float16", "float32"], default="auto")
    server.add_argument("--split-k", type=int, default=1)
    server.add_argument("--arithmetic", choices=["hopper", "ampere", "ieee"], default="hopper")
    request = parser.add_argument_group("the request's settings, to check the choice of tokens too")
    for name, kind in {
        "temperature": float,
        "seed": int,
        "top-k": int,
        "top-p": float,
        "min-p": float,
    }.items():
        request.add_argument(f"--{name}", type=kind)
    request.add_argument("--n", type=int, default=1, help="the answers to each prompt")
    options = parser.parse_args(arguments)
    if options.n < 1:
        parser.error(f"--n is {options.n}, but must be at least 1")
    given = {name: getattr(options, name) for name in ("temperature", "top_k", "top_p", "min_p")}
    options.sampling = {name: value for name, value in given.items() if value is not None}
    if options.seed is None and options.temperature != 0:
        if options.sampling:
            parser.error("checking the choice of tokens needs --seed, or --temperature 0")
        options.sampling = None
    return options


def _audit(options: argparse.Namespace) -> int:
    answers = answers_in(json.loads(options.answer.read_text()))
    settings = {"split_k": options.split_k, "arithmetic": options.arithmetic}
    with torch.no_grad(), repro.torch.enabled(**settings, strict=True):
        model = _load(options.model, options.dtype)
        for number, answer in enumerate(answers):
            seed = (options.seed or 0) + number % options.n  # a prompt's answers have consecutive seeds
            difference = _first_difference(model, answer, options.sampling, seed)
            if difference := difference or _other_text(options.model, answer):
                print(f"answer {number} differs: {difference}")
                return 1
    checked = "logprobs" if options.sampling is None else "tokens and their logprobs"
    print(f"all {sum(len(answer.tokens) for answer in answers)} {checked} replay exactly")
    return 0


def main(arguments: list[str] | None = None) -> int:
    options = _parse(arguments)
    try:
        return _audit(options)
    except Exception as error:  # Python would exit with 1, which means a difference
        print(f"cannot audit {options.answer}: {type(error).__name__}: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
