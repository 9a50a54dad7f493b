"""However vLLM schedules a request, its tokens and logprobs are those of transformers."""

import dataclasses

import pytest
import torch
import trainer
from asking import Request, ask, counter
from engines import IS_OLDER, serve
from trainer import REQUESTS, in_every_way, prompt
from vllm.config import CUDAGraphMode

# Prompts are prefilled in chunks, which end in other places under load.
CHUNKED = {"max_num_batched_tokens": 200}


@pytest.mark.parametrize(
    ("family", "dtype"),
    [("llama", torch.float32), ("qwen3", torch.float16), ("qwen3_moe", torch.bfloat16)],
    ids=str,
)
def test_alone_under_load_in_chunks_and_from_the_prefix_cache(tmp_path, family, dtype):
    expected = trainer.answers(trainer.save(tmp_path, family, dtype))
    assert serve(tmp_path, in_every_way, dtype=dtype, **CHUNKED) == (expected[:1], expected, expected[:1])


def test_with_the_switch_off_vllm_is_stock_and_differs(tmp_path):
    trainer.save(tmp_path, "llama", torch.float32)
    options = CHUNKED | {"use_fp64_gumbel": IS_OLDER}  # Triton's interpreter lacks what 0.26 uses in f32
    alone, loaded, _ = serve(tmp_path, in_every_way, switch="0", dtype=torch.float32, **options)
    assert alone[0].logprobs != loaded[0].logprobs
    # It is the same model all the same.
    expected = trainer.answers(tmp_path, REQUESTS[:1])[0]
    assert alone[0].logprobs == [pytest.approx(step, abs=1e-3) for step in expected.logprobs]


def test_preemption(tmp_path):
    # Each prompt fills three pages, and the cache has no room for a fourth for all of them.
    requests = [Request(prompt(46, i), 6, {"temperature": 1.0, "seed": i}) for i in range(3)]
    served, preemptions = serve(
        trainer.save(tmp_path, "llama"),
        lambda engine: (ask(engine, requests), counter(engine, "num_preemptions")),
        max_model_len=64,
        num_gpu_blocks_override=11,
    )
    assert preemptions > 0
    assert served == trainer.answers(tmp_path, requests)


@pytest.mark.skipif(IS_OLDER, reason="speculation needs vLLM 0.36")
def test_ngram_speculation_greedy_and_sampled(tmp_path):
    requests = [Request(prompt(40), 24), Request(prompt(90), 24, {"temperature": 0.3, "seed": 5})]

    def script(engine):
        served = ask(engine, requests)
        return served, *(counter(engine, f"spec_decode_num_{x}_tokens") for x in ("accepted", "draft"))

    speculation = {
        "method": "ngram",
        "num_speculative_tokens": 3,
        "prompt_lookup_min": 1,
        "prompt_lookup_max": 2,
    }
    served, accepted, drafted = serve(trainer.save(tmp_path, "qwen3"), script, speculative_config=speculation)
    assert 0 < accepted < drafted
    assert served == trainer.answers(tmp_path, requests)


@pytest.mark.parametrize(("family", "ranks"), [("llama", 1), ("llama", 4), ("qwen3_moe", 2)])
def test_tensor_parallel_sizes(tmp_path, family, ranks):
    expected = trainer.answers(trainer.save(tmp_path, family), split_k=4)
    assert expected != trainer.answers(tmp_path, split_k=2)
    assert serve(tmp_path, lambda x: ask(x, REQUESTS), split_k=4, tensor_parallel_size=ranks) == expected


def test_compiled(tmp_path):
    from vllm.compilation.counter import compilation_counter

    served, pieces = serve(
        trainer.save(tmp_path, "qwen3_moe"),
        lambda engine: (ask(engine, REQUESTS), compilation_counter.num_inductor_compiles),
        enforce_eager=False,
        compilation_config={"mode": "VLLM_COMPILE", "cudagraph_mode": "NONE", "compile_sizes": []},
    )
    assert pieces > 1
    assert served == trainer.answers(tmp_path)


def test_steps_padded_as_for_a_cuda_graph(tmp_path):
    def script(engine):
        runner = engine.llm_engine.model_executor.driver_worker.model_runner
        dispatch, prepare = runner.cudagraph_manager.dispatch, runner.model_state.prepare_attn
        padding = []

        def padded(requests, tokens, *args, **kwargs):
            step = dispatch(requests, tokens, *args, **kwargs)
            return dataclasses.replace(step, num_reqs=requests + 2, num_tokens=tokens + 3)

        def whole(batch, _, *args, **kwargs):
            metadata = prepare(batch, CUDAGraphMode.FULL, *args, **kwargs)
            padding.extend(x.num_actual_tokens - batch.num_tokens for x in metadata.values())
            return metadata

        runner.cudagraph_manager.dispatch, runner.model_state.prepare_attn = padded, whole
        torch.use_deterministic_algorithms(True)  # which fills the rows that nothing writes with NaN
        return ask(engine, REQUESTS), set(padding)

    assert serve(trainer.save(tmp_path, "qwen3_moe"), script) == (trainer.answers(tmp_path), {3})
