"""Runs each engine in a fork of this process, since importing vLLM costs more than a test."""

import faulthandler
import gc
import importlib
import multiprocessing
import os
import signal
import sys
import traceback
from typing import NamedTuple

import pytest
import vllm
from vllm.model_executor.layers.quantization import get_quantization_config
from vllm.model_executor.models import registry

SECONDS = 150
ALTERNATIVES = 5
IS_OLDER = vllm.__version__.startswith("0.26.")

# vLLM would import itself again, in another process, to look at a model's class.
registry._run_in_subprocess = lambda function: function()

# Each fork would otherwise import these for itself.
get_quantization_config("fp8")
if not IS_OLDER:
    importlib.import_module("vllm.entrypoints.common.cli_args")
for _name in ("vllm.entrypoints.llm", "cpu_worker", "repro.vllm._model", "vllm.model_executor.models.qwen3_moe", "vllm.v1.engine.core"):
    importlib.import_module(_name)


class Request(NamedTuple):
    prompt: list
    count: int = 6
    options: dict = {"temperature": 0}


class Answer(NamedTuple):
    tokens: list
    logprobs: list  # for each token, a dictionary of its own and the likeliest

    def record(self, request):
        """As the audit reads it."""
        own = [step[token] for token, step in zip(self.tokens, self.logprobs, strict=True)]
        return {"prompt_token_ids": request.prompt, "token_ids": self.tokens, "logprobs": own}


class EngineError(Exception):
    pass


def in_fork(function, **environment):
    """The function's result, or else its error as an `EngineError`."""

    def run():
        os.setpgid(0, 0)
        faulthandler.dump_traceback_later(SECONDS - 1, exit=True, file=sys.__stderr__)
        os.environ.update(environment)
        try:
            sender.send((function(), None))
        except Exception as error:
            traceback.print_exc()
            sender.send((None, str(error)))

    gc.freeze()  # vLLM collects garbage several times as it starts
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=run)
    child.start()
    sender.close()
    try:
        if not receiver.poll(SECONDS):
            pytest.fail(f"the engine gave no answer in {SECONDS} seconds")
        result, error = receiver.recv()
        child.join(30)
    finally:
        if child.is_alive():
            os.killpg(child.pid, signal.SIGKILL)
            child.join()
    if error is not None:
        raise EngineError(error)
    return result


def arguments(model, **options):
    return {
        "model": str(model),
        "skip_tokenizer_init": True,
        "enforce_eager": True,
        "block_size": 16,
        "max_num_seqs": 8,
        "max_num_batched_tokens": 1024,
        "kv_cache_memory_bytes": 16 << 20,
        "async_scheduling": False,
        "disable_log_stats": False,
        "kernel_config": {} if IS_OLDER else {"enable_jit_warmup": False},
        **options,
    }


def serve(model, script, *, switch="1", split_k=1, **options):
    """What `script` makes of an engine."""

    def run():
        engine = vllm.LLM(**arguments(model, **options))
        try:
            return script(engine)
        finally:
            engine.llm_engine.engine_core.shutdown()

    return in_fork(run, REPRO_VLLM=switch, REPRO_VLLM_SPLIT_K=str(split_k))


def generate(engine, requests):
    options = [
        vllm.SamplingParams(max_tokens=x.count, detokenize=False, **{"logprobs": ALTERNATIVES, **x.options})
        for x in requests
    ]
    return engine.generate([{"prompt_token_ids": x.prompt} for x in requests], options, use_tqdm=False)


def as_numbers(logprobs):
    return [{token: entry.logprob for token, entry in step.items()} for step in logprobs]


def ask(engine, requests):
    outputs = [result.outputs[0] for result in generate(engine, requests)]
    return [Answer(list(x.token_ids), as_numbers(x.logprobs)) for x in outputs]


def counter(engine, name):
    return sum(metric.value for metric in engine.get_metrics() if metric.name == f"vllm:{name}")
