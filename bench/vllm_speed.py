"""Times vLLM with repro's plug-in, beside stock vLLM and its own invariant mode.

Each contender is an engine in a process of its own. All stay on the GPU together, and take turns.
"""

import argparse
import contextlib
import importlib.metadata
import json
import multiprocessing
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

Work = list[tuple[int, int]]  # for each request, the tokens of its prompt and of its answer


class Contender(NamedTuple):
    environment: dict[str, str]
    options: dict[str, Any]


BASELINES = ("stock", "stock compiled")
CONTENDERS = {
    "stock": Contender({}, {"compilation_config": {"mode": 0, "cudagraph_mode": "FULL_DECODE_ONLY"}}),
    "stock compiled": Contender({}, {}),
    "invariant mode": Contender({"VLLM_BATCH_INVARIANT": "1"}, {}),
    "repro": Contender({"REPRO_VLLM": "1"}, {}),
    "repro split_k=4": Contender({"REPRO_VLLM": "1", "REPRO_VLLM_SPLIT_K": "4"}, {}),
}
ENVIRONMENT = {
    "REPRO_VLLM": "0",
    "REPRO_VLLM_SPLIT_K": "1",
    "VLLM_BATCH_INVARIANT": "0",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "VLLM_NO_USAGE_STATS": "1",
}
# Five engines of 16 layers then need about 70 GiB.
OPTIONS = {
    "dtype": "bfloat16",
    "load_format": "dummy",
    "skip_tokenizer_init": True,
    "enable_prefix_caching": False,
    "max_num_seqs": 256,
    "max_num_batched_tokens": 8192,
    "kv_cache_memory_bytes": 7 << 29,
    "gpu_memory_utilization": 0.1,
}


def cases(shrink: int) -> dict[str, tuple[Work, Work]]:
    """The work to time, and work whose time is taken off, which leaves decoding without its prefill."""
    context, steps, batch, long, many = (max(size // shrink, 2) for size in (500, 128, 32, 8000, 256))
    draw = random.Random(0).randint
    mixed = [(draw(1, context // 2), draw(1, steps)) for _ in range(many)]
    return {
        **{f"decode at batch {n}": ([(context, 1 + steps)] * n, [(context, 1)] * n) for n in (1, batch)},
        f"prefill of {long}": ([(long, 1)], []),
        f"{many} mixed requests": (mixed, []),
    }


def randomise(model: Any) -> None:
    """vLLM's dummy weights are so small that every logit would round alike."""
    for name, weight in model.named_parameters():
        weight.data.fill_(1) if "norm" in name else weight.data.normal_(0, 0.02)


def serve(pipe: Connection, environment: dict[str, str], options: dict[str, Any]) -> None:
    """Answers each work with its seconds, and with the logprobs of its first request if asked."""
    os.environ.update(environment)
    import vllm

    engine = vllm.LLM(**options)
    engine.apply_model(randomise)
    vocabulary = range(engine.llm_engine.model_config.get_vocab_size())
    pipe.send(None)
    while True:
        work, logprobs = pipe.recv()
        draw = random.Random(0).choices
        prompts = [{"prompt_token_ids": draw(vocabulary, k=length)} for length, _ in work]
        sampling = {"temperature": 0, "ignore_eos": True, "detokenize": False, "logprobs": logprobs}
        parameters = [vllm.SamplingParams(max_tokens=count, **sampling) for _, count in work]
        start = time.perf_counter()
        first = engine.generate(prompts, parameters, use_tqdm=False)[0].outputs[0]
        seconds = time.perf_counter() - start
        pipe.send(
            (seconds, repr([sorted(x.logprob for x in step.values()) for step in first.logprobs or ()]))
        )


@contextlib.contextmanager
def started(name: str, options: argparse.Namespace, folder: str) -> Iterator[Connection]:
    environment, own = CONTENDERS[name]
    extra = options.options | ({} if "REPRO_VLLM" in environment else options.stock_options)
    pipe, its_end = multiprocessing.Pipe()
    arguments = (its_end, ENVIRONMENT | environment, {"model": folder} | OPTIONS | own | extra)
    process = multiprocessing.get_context("fork").Process(target=serve, args=arguments, name=name)
    process.start()
    its_end.close()
    try:
        yield pipe
    finally:
        process.kill()
        process.join()


def is_ready(name: str, pipe: Connection) -> bool:
    try:
        pipe.recv()
    except EOFError:
        print(f"{name} did not start, and is left out. Its error is above.", file=sys.stderr)
        return False
    return True


def run(pipe: Connection, work: Work, logprobs: int | None = None) -> tuple[float, str]:
    if not work:
        return 0, ""
    pipe.send((work, logprobs))
    seconds, result = pipe.recv()
    return seconds, result


def print_row(title: str, names: list[str], cell: Callable[[str], str]) -> None:
    print(f"{title:22}", *(f"{cell(name):>17}" for name in names), flush=True)


def timed_row(pipes: dict[str, Connection], case: str, work: Work, less: Work, rounds: int) -> dict[str, Any]:
    times: dict[str, list[float]] = {name: [] for name in pipes}
    for turn in range(1 + rounds):
        for name, pipe in pipes.items():
            seconds = run(pipe, work)[0] - run(pipe, less)[0]
            times[name] += [seconds] if turn else []  # the first turn compiles kernels
    medians = {name: statistics.median(figures) for name, figures in times.items()}
    stock = times[min(pipes.keys() & BASELINES, key=medians.__getitem__)]
    ratios = {
        name: statistics.median(a / b for a, b in zip(stock, times[name], strict=True)) for name in pipes
    }
    print_row(case, list(pipes), lambda name: f"{1e3 * medians[name]:.1f} ({ratios[name]:.2f})")
    return {"case": case, "seconds": times, "ratios": ratios}


def measure(pipes: dict[str, Connection], options: argparse.Namespace) -> dict[str, Any]:
    notes = f"vLLM {importlib.metadata.version('vllm')}"
    print(f"{notes}, {options.layers} layers. Milliseconds, and the faster stock time over that.")
    print_row("", list(pipes), str)
    table = cases(options.shrink)
    rows = [timed_row(pipes, case, work, less, options.rounds) for case, (work, less) in table.items()]
    mixed = list(table.values())[-1][0]
    batches = [mixed[:size] for size in sorted({min(size, len(mixed)) for size in (1, 2, 8, 32, 256)})]
    distinct = {name: len({run(pipe, batch, 20)[1] for batch in batches}) for name, pipe in pipes.items()}
    print_row(f"results in {len(batches)} batches", list(pipes), lambda name: str(distinct[name]))
    return {"notes": notes, "layers": options.layers, "rows": rows, "distinct_results": distinct}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    llama = Path(__file__).parents[1] / "docs/example/llama-3-8b-widths"
    parser.add_argument("--model", type=Path, default=llama, help="a folder with a Llama's config.json")
    parser.add_argument("--layers", type=int, default=16)
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--shrink", type=int, default=1, help="divides lengths and batches, for a quick trial"
    )
    parser.add_argument("--options", type=json.loads, default={}, help="for every vllm.LLM, in JSON")
    parser.add_argument("--stock-options", type=json.loads, default={}, help="for those without the plug-in")
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()

    config = json.loads((options.model / "config.json").read_text())
    config |= {"architectures": ["LlamaForCausalLM"], "num_hidden_layers": options.layers}
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        Path(folder, "config.json").write_text(json.dumps(config))
        pipes = {name: stack.enter_context(started(name, options, folder)) for name in options.contenders}
        pipes = {name: pipe for name, pipe in pipes.items() if is_ready(name, pipe)}
        if not pipes.keys() & BASELINES:
            sys.exit(f"no baseline runs: one of {BASELINES} must")
        record = {"format": "repro-vllm-bench", "version": 1, **measure(pipes, options)}
    if options.json:
        options.json.write_text(json.dumps(record, indent=1) + "\n")
    return 0 if len(pipes) == len(options.contenders) else 2


if __name__ == "__main__":
    sys.exit(main())
