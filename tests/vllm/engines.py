"""Runs each engine in a fork of this process, since importing vLLM costs more than a test."""

import faulthandler
import gc
import importlib
import multiprocessing
import os
import signal
import sys
import traceback

import pytest
import vllm
from vllm.model_executor.layers.quantization import get_quantization_config
from vllm.model_executor.models import registry

SECONDS = 300
IS_OLDER = vllm.__version__.startswith("0.26.")

# vLLM would import itself again, in another process, to look at a model's class.
registry._run_in_subprocess = lambda function: function()

# Each fork would otherwise import these for itself.
get_quantization_config("fp8")
_MODULES = ["entrypoints.llm", "model_executor.models.qwen3_moe", "v1.engine.core"]
for _name in _MODULES if IS_OLDER else [*_MODULES, "entrypoints.common.cli_args"]:
    importlib.import_module(f"vllm.{_name}")
for _name in ("cpu_worker", "repro.vllm._model"):
    importlib.import_module(_name)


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
