"""Times a language model with repro.torch, beside stock PyTorch. Needs transformers."""

import argparse
import contextlib
import inspect
import json
import operator
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AttentionInterface, AutoConfig, AutoModelForCausalLM, DynamicCache
from transformers.integrations.sdpa_attention import sdpa_attention_forward

import repro.torch

Step = Callable[[], object]
ROUNDS = 11
# Under a name of its own, stock sdpa gets no mask even in a graph, as flash attention needs.
SDPA = "maskless"


class Contender(NamedTuple):
    attention: str
    scope: Callable[[], contextlib.AbstractContextManager[object]]


CONTENDERS = {
    "stock eager": Contender("eager", contextlib.nullcontext),
    "repro sdpa": Contender("sdpa", lambda: repro.torch.enabled(strict=True)),
    "stock math": Contender(SDPA, lambda: sdpa_kernel(SDPBackend.MATH)),
    "stock fused": Contender(SDPA, contextlib.nullcontext),
}
RATIOS = {
    "eager": ("stock eager", "repro sdpa"),
    "sdpa": ("stock math", "repro sdpa"),
    "fused": ("stock fused", "repro sdpa"),
}


def forward(model: Any, tokens: torch.Tensor, context: int = 0, **options: Any) -> Step:
    # transformers cannot make its mask for eager attention inside a graph.
    shape = (len(tokens), 1, tokens.shape[1], context + tokens.shape[1])
    lowest = torch.full(shape, torch.finfo(model.dtype).min, dtype=model.dtype, device=model.device)
    masks = {"eager": lowest.triu(context + 1), "sdpa": None, SDPA: None}
    return lambda: model(
        tokens, attention_mask=masks[model.config._attn_implementation], logits_to_keep=1, **options
    )


def decode(model: Any, batch: int, context: int) -> Step:
    tokens = torch.randint(model.config.vocab_size, (batch, context + 1), device=model.device)
    cache: Any = DynamicCache(config=model.config)
    cached = {"cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values": cache}
    model(tokens[:, :-1], logits_to_keep=1, **cached)
    filled = [(layer.keys, layer.values) for layer in cache.layers]
    next_token = forward(model, tokens[:, -1:].clone(), context, **cached)

    def step() -> object:
        for layer, (keys, values) in zip(cache.layers, filled, strict=True):
            layer.keys, layer.values = keys, values
        return next_token()

    return step


def prefill(model: Any, length: int) -> Step:
    return forward(model, torch.randint(model.config.vocab_size, (1, length), device=model.device))


@contextlib.contextmanager
def running(model: Any, contender: Contender) -> Iterator[None]:
    model.config._attn_implementation = contender.attention
    with contender.scope():
        yield


def captured(step: Step) -> Step:
    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def microseconds(step: Step, seconds: float, on_gpu: bool) -> float:
    """The median time of a step that is waited for, as a decoding loop waits for its token."""
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        start = time.perf_counter()
        step()
        if on_gpu:
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times[1:])


def measure(model: Any, step: Step, graphs: bool, seconds: float) -> dict[str, list[float]]:
    """Each contender's time in each round. They take turns, since a host's speed drifts."""
    steps = dict.fromkeys(CONTENDERS, step)
    if graphs:
        for name, contender in CONTENDERS.items():
            with running(model, contender):
                steps[name] = captured(step)
    times: dict[str, list[float]] = {name: [] for name in CONTENDERS}
    for _ in range(ROUNDS if seconds else 1):
        for name, contender in CONTENDERS.items():
            with running(model, contender):
                times[name].append(microseconds(steps[name], seconds / ROUNDS, model.device.type == "cuda"))
    return times


def build(name: str, device: str) -> Any:
    AttentionInterface.register(SDPA, sdpa_attention_forward)
    with torch.device(device):
        return AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(name), dtype=torch.bfloat16).eval()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    llama = Path(__file__).parents[1] / "docs/example/llama-3-8b-widths"
    parser.add_argument("--model", default=str(llama), help="a name or a folder; its weights are not read")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--context", type=int, default=500, help="tokens in the cache when decoding")
    parser.add_argument("--prefill", type=int, default=2048, help="tokens in the prompt")
    parser.add_argument("--seconds", type=float, default=0.5, help="for each figure; 0 is a quick trial")
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()
    on_gpu = options.device == "cuda"
    if on_gpu and not torch.cuda.is_available():
        parser.error("there is no GPU; try --device cpu with a small --model")

    model, rows = build(options.model, options.device), []
    notes = f"{torch.cuda.get_device_name() if on_gpu else 'CPU'}, torch {torch.__version__}"
    print(f"{notes}. Microseconds, then stock's time over ours.")
    print(f"{'':30}", *(f"{name:>11}" for name in CONTENDERS), *(f"{name:>6}" for name in RATIOS))
    with torch.inference_mode():
        cases = {f"decode at batch {batch}": decode(model, batch, options.context) for batch in (1, 32)}
        cases[f"prefill of {options.prefill}"] = prefill(model, options.prefill)
        for graphs in (True, False) if on_gpu else (False,):
            for case, step in cases.items():
                rounds = measure(model, step, graphs, options.seconds)
                times = {name: statistics.median(figures) for name, figures in rounds.items()}
                ratios = {
                    name: statistics.median(map(operator.truediv, rounds[stock], rounds[ours]))
                    for name, (stock, ours) in RATIOS.items()
                }
                rows.append({"case": case, "graphs": graphs, "microseconds": rounds, "ratios": ratios})
                figures = [f"{time:11.0f}" for time in times.values()] + [
                    f"{x:6.2f}" for x in ratios.values()
                ]
                print(f"{case + (', in a graph' if graphs else ''):30}", *figures, flush=True)
    if options.json:
        record = {"format": "repro-torch-bench", "version": 1, "notes": notes, "rows": rows}
        options.json.write_text(json.dumps(record, indent=1) + "\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
