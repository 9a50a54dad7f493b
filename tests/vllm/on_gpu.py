"""Compares vLLM on a GPU with transformers on the CPU, bit for bit. It needs a whole installation of vLLM.

python on_gpu.py qwen3_moe --format gptq --options '{"tensor_parallel_size": 2}'
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

import torch
import trainer
import vllm

from repro import ops

SPLIT_K = 4
OPTIONS = {
    "skip_tokenizer_init": True,
    "max_num_seqs": 8,
    "max_num_batched_tokens": 200,
    "kv_cache_memory_bytes": 64 << 20,
    "gpu_memory_utilization": 0.02,
}


def first_difference(served, expected):
    for number, (ours, theirs) in enumerate(zip(served, expected, strict=True)):
        for index, (step, replay) in enumerate(zip(ours.logprobs, theirs.logprobs, strict=True)):
            if (ours.tokens[index], step) != (theirs.tokens[index], replay):
                return (
                    f"request {number}, token {index}: vLLM has {ours.tokens[index]} of {step}, "
                    f"but transformers has {theirs.tokens[index]} of {replay}"
                )
    return None


def check(folder, options):
    dtype = getattr(torch, options.dtype)
    checkpoint = plain = trainer.save(folder, options.family, dtype)
    if options.format:
        from quantise import quantise

        checkpoint, plain = quantise(checkpoint, options.format)
    engine = vllm.LLM(str(checkpoint), dtype=dtype, **OPTIONS | options.options)
    alone, loaded, cached = trainer.in_every_way(engine)
    device = engine.llm_engine.vllm_config.device_config.device_type
    expected = trainer.answers(plain, split_k=SPLIT_K, arithmetic=ops.default_arithmetic(device, dtype))
    status = 0
    for way, served in {"alone": alone, "under load": loaded, "from the prefix cache": cached}.items():
        difference = first_difference(served, expected[: len(served)])
        print(f"{device}, {way}: {difference or 'equal'}", flush=True)
        status |= difference is not None
    return status


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", choices=trainer.FAMILIES)
    parser.add_argument("--dtype", choices=["bfloat16", "float16", "float32"], default="bfloat16")
    parser.add_argument("--format", help="one of those in quantise.py")
    parser.add_argument("--options", type=json.loads, default={}, help="for vllm.LLM, in JSON")
    parser.add_argument("--stock", action="store_true", help="leave the plug-in off, to see it fail")
    arguments = parser.parse_args()
    os.environ.update(REPRO_VLLM=str(int(not arguments.stock)), REPRO_VLLM_SPLIT_K=str(SPLIT_K))
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(check(Path(scratch), arguments))
