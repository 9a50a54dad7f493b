"""Times a language model with repro.torch, beside stock PyTorch's fused attention. Needs transformers."""

import argparse
import contextlib
import inspect
import json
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
ROUNDS = 7
# Under a name of its own, stock sdpa gets no mask even in a graph, as flash attention needs.
SDPA = "maskless"


class Contender(NamedTuple):
    attention: str
    scope: Callable[[], contextlib.AbstractContextManager[object]]


def preferring(backend: SDPBackend) -> Contender:
    backends = [backend, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]
    return Contender(SDPA, lambda: sdpa_kernel(list(dict.fromkeys(backends)), set_priority=True))


OURS = "repro sdpa"
CONTENDERS = {
    "stock flash": preferring(SDPBackend.FLASH_ATTENTION),
    OURS: Contender("sdpa", lambda: repro.torch.enabled(strict=True)),
    "stock cudnn": preferring(SDPBackend.CUDNN_ATTENTION),
}


def random_tokens(model: Any, batch: int, length: int) -> torch.Tensor:
    return torch.randint(model.config.vocab_size, (batch, length), device=model.device)


def decode(model: Any, batch: int, context: int) -> Step:
    cache: Any = DynamicCache(config=model.config)
    cached = {"cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values": cache}
    model(random_tokens(model, batch, context), logits_to_keep=1, **cached)
    filled, tokens = [(layer.keys, layer.values) for layer in cache.layers], random_tokens(model, batch, 1)

    def step() -> object:
        for layer, (keys, values) in zip(cache.layers, filled, strict=True):
            layer.keys, layer.values = keys, values
        return model(tokens, logits_to_keep=1, **cached)

    return step


def prefill(model: Any, length: int) -> Step:
    tokens = random_tokens(model, 1, length)
    return lambda: model(tokens, logits_to_keep=1)


def forward_and_backward(model: Any, length: int) -> Step:
    tokens = random_tokens(model, 1, length)

    def step() -> None:
        model(tokens, labels=tokens, use_cache=False).loss.backward()
        model.zero_grad()

    return step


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
    while len(times) < 2 or sum(times) < seconds:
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


def timed_row(model: Any, case: str, step: Step, graphs: bool, seconds: float) -> dict[str, Any]:
    rounds = measure(model, step, graphs, seconds)
    times = {name: statistics.median(figures) for name, figures in rounds.items()}
    fastest = min(times.keys() - {OURS}, key=times.__getitem__)
    ratio = statistics.median(stock / ours for stock, ours in zip(rounds[fastest], rounds[OURS], strict=True))
    title = case + (", in a graph" if graphs else "")
    print(f"{title:32}", *(f"{time:11.0f}" for time in times.values()), f"{ratio:6.2f}", flush=True)
    return {"case": case, "graphs": graphs, "microseconds": rounds, "ratios": {"fused": ratio}}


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
    parser.add_argument(
        "--prefill",
        type=int,
        nargs="+",
        default=[2048, 32768],
        help="prompts' lengths; the first also in a graph",
    )
    parser.add_argument("--train", type=int, default=4096, help="tokens of the forward and backward pass")
    parser.add_argument("--seconds", type=float, default=0.5, help="for each figure; 0 is a quick trial")
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()
    on_gpu = options.device == "cuda"
    if on_gpu and not torch.cuda.is_available():
        parser.error("there is no GPU; try --device cpu with a small --model")

    model, rows = build(options.model, options.device), []
    notes = f"{torch.cuda.get_device_name() if on_gpu else 'CPU'}, torch {torch.__version__}"
    print(f"{notes}. Microseconds, then the faster stock time over ours.")
    print(f"{'':32}", *(f"{name:>11}" for name in CONTENDERS))
    with torch.inference_mode():
        cases = {f"decode at batch {batch}": decode(model, batch, options.context) for batch in (1, 32)}
        cases |= {f"prefill of {length}": prefill(model, length) for length in options.prefill}
        for graphs, count in ((True, 3 if on_gpu else 0), (False, len(cases))):
            for case, step in list(cases.items())[:count]:
                rows.append(timed_row(model, case, step, graphs, options.seconds))
    case, step = f"forward and backward of {options.train}", forward_and_backward(model, options.train)
    rows.append(timed_row(model, case, step, False, options.seconds))
    if options.json:
        record = {"format": "repro-torch-bench", "version": 1, "notes": notes, "rows": rows}
        options.json.write_text(json.dumps(record, indent=1) + "\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
