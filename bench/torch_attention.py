"""Times attention beside the fastest of PyTorch's fused kernels, and compares their errors.

docs/results/method.md describes the suites. The options that give sizes replace a suite's own.
"""

import argparse
import functools
import itertools
import json
import math
import statistics
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from repro import ops

# A call on one of the copies of the inputs.
Call = Callable[[int], Any]
ROTATED_BYTES = 250e6
LEAST_ROUNDS, MOST_ROUNDS = 3, 21
PEERS = {
    "cuda": {"cudnn": SDPBackend.CUDNN_ATTENTION, "flash": SDPBackend.FLASH_ATTENTION},
    "cpu": {"flash": SDPBackend.FLASH_ATTENTION},
}


class Shape(NamedTuple):
    batch: int
    tokens: int
    width: int
    heads: int
    key_heads: int
    page_size: int
    dtype: torch.dtype
    device: str

    def random(self, *sizes: int) -> Tensor:
        return torch.randn(sizes, dtype=self.dtype, device=self.device)

    def copies(self, heads: int) -> int:
        """How many copies of that many heads keep a GPU's L2 cache from holding them."""
        size = self.batch * self.tokens * heads * self.width * self.dtype.itemsize
        return min(math.ceil(ROTATED_BYTES / size), 64) if self.device == "cuda" else 1

    def prompts(self) -> list[list[Tensor]]:
        """Copies of queries, keys and values. They are indexed heads first, and lie as a model's do."""
        heads = (self.heads, self.key_heads, self.key_heads)
        return [
            [self.random(self.batch, self.tokens, count, self.width).transpose(1, 2) for count in heads]
            for _ in range(self.copies(sum(heads)))
        ]

    @property
    def causal_pairs(self) -> int:
        return self.batch * self.tokens * (self.tokens + 1) // 2

    def teraflop(self, pairs: int) -> float:
        return 4e-12 * pairs * self.heads * self.width


class Contest(NamedTuple):
    name: str
    copies: int
    calls: dict[str, Call]  # "repro" first
    work: float  # in TFLOP, or in TB for decoding
    results: Callable[[], tuple[Tensor, Tensor]]  # ours, and what it should be near
    share: float = 1  # of a peer's work that ours has to do


def fused(backend: SDPBackend, call: Call, copy: int) -> Any:
    with sdpa_kernel(backend):
        return call(copy)


def with_peers(shape: Shape, ours: Call, stock: Call) -> dict[str, Call]:
    """Leaves out a kernel that does not take this shape."""
    calls = {"repro": ours}
    for name, backend in PEERS[shape.device].items():
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                fused(backend, stock, 0)
        except RuntimeError as error:
            print(f"{name} is left out: {str(error).splitlines()[0]}")
        else:
            calls[name] = functools.partial(fused, backend, stock)
    return calls


def causal(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    return scaled_dot_product_attention(queries, keys, values, is_causal=True, enable_gqa=True)


def by_flash(call: Call) -> Any:
    return fused(SDPBackend.FLASH_ATTENTION, call, 0)


def prefill(shape: Shape, any_order: bool = False) -> Iterator[Contest]:
    inputs = shape.prompts()

    def ours(copy: int) -> Tensor:
        tokens_first = (x.transpose(1, 2) for x in inputs[copy])
        return ops.attention(*tokens_first, causal=True, any_order=any_order).transpose(1, 2)

    def stock(copy: int) -> Tensor:
        return causal(*inputs[copy])

    calls, work = with_peers(shape, ours, stock), shape.teraflop(shape.causal_pairs)
    yield Contest("prefill", len(inputs), calls, work, lambda: (ours(0), by_flash(stock)))


def decode(shape: Shape, any_order: bool = False) -> Iterator[Contest]:
    """We read as shuffled pages the memory that the peers read as whole sequences."""
    batch, tokens, width, heads, key_heads, page_size = shape[:6]
    if tokens % page_size:
        raise SystemExit(f"torch_attention.py: {tokens} tokens do not fill pages of {page_size}")
    copies = shape.copies(2 * key_heads)
    queries = shape.random(copies, batch, 1, heads, width)
    caches = [[shape.random(batch, key_heads, tokens, width) for _ in "kv"] for _ in range(copies)]
    paged = [[x.view(-1, page_size, key_heads, width) for x in cache] for cache in caches]
    table = torch.randperm(len(paged[0][0]), dtype=torch.int32, device=shape.device).view(batch, -1)
    lengths = table.new_full((batch,), tokens)

    def ours(copy: int) -> Tensor:
        options: dict[str, Any] = {"page_table": table, "key_lengths": lengths, "any_order": any_order}
        return ops.attention(queries[copy], *paged[copy], causal=True, **options)

    def stock(copy: int) -> Tensor:
        keys, values = caches[copy]
        return scaled_dot_product_attention(queries[copy].transpose(1, 2), keys, values, enable_gqa=True)

    def results() -> tuple[Tensor, Tensor]:
        last = [queries[0, -1], *(x[table[-1]].flatten(0, 1) for x in paged[0])]
        query, keys, values = (x.transpose(0, 1)[None] for x in last)
        expected = by_flash(lambda _: scaled_dot_product_attention(query, keys, values, enable_gqa=True))
        return ours(0)[-1], expected[0].transpose(0, 1)

    yield Contest("decode", copies, with_peers(shape, ours, stock), 2e-12 * caches[0][0].nbytes, results)


def backward(shape: Shape) -> Iterator[Contest]:
    inputs = shape.prompts()
    grad = torch.randn_like(inputs[0][0])

    def ours(copy: int) -> tuple[Tensor, ...]:
        queries, keys, values = inputs[copy]
        out, logsumexp = torch.empty_like(queries), queries.new_empty(queries.shape[:3], dtype=torch.float32)
        options: dict[str, Any] = {"heads_first": True, "causal": True}
        ops.attention(queries, keys, values, out=out, logsumexp_out=logsumexp, **options)
        return ops.attention_backward(grad, queries, keys, values, out, logsumexp, **options)

    def stock(copy: int) -> tuple[Tensor, ...]:
        leaves = [x.detach().requires_grad_() for x in inputs[copy]]
        return torch.autograd.grad(causal(*leaves), leaves, grad)

    def results() -> tuple[Tensor, Tensor]:
        return torch.cat(ours(0), 1), torch.cat(by_flash(stock), 1)

    calls, work = with_peers(shape, ours, stock), 3.5 * shape.teraflop(shape.causal_pairs)
    yield Contest("forward and backward", len(inputs), calls, work, results)


def masked(shape: Shape) -> Iterator[Contest]:
    """Through transformers, beside our own causal prefill of the same buffers, for each visible key.

    A model makes its mask once for all its layers, so that is not timed.
    """
    from transformers import MistralConfig, masking_utils
    from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

    import repro.torch  # noqa: F401, for the name that it gives transformers

    inputs, batch, tokens = shape.prompts(), shape.batch, shape.tokens
    config = MistralConfig(sliding_window=tokens // 4, attn_implementation="repro")
    places = torch.arange(tokens, device=shape.device).expand(batch, tokens)
    padding = torch.arange(batch, device=shape.device)[:, None] * (tokens // (2 * batch)) + 5
    starts = places.new_tensor([0, tokens // 8 + 3, tokens // 2 + 7])
    positions = places - starts[torch.bucketize(places.contiguous(), starts, right=True) - 1]
    given = (config, shape.random(batch, tokens, 0))
    # How many keys each query sees, and the mask that says so.
    kinds = {
        "left-padded": (
            (places - padding + 1).clamp(min=0),
            masking_utils.create_causal_mask(*given, places >= padding, None),
        ),
        "packed": (positions + 1, masking_utils.create_causal_mask(*given, None, None, positions)),
        "windowed": (
            (places + 1).clamp(max=config.sliding_window),
            masking_utils.create_sliding_window_causal_mask(*given, None, None),
        ),
    }

    def attend(mask: Tensor | None, copy: int) -> Any:
        return ALL_ATTENTION_FUNCTIONS["repro"](None, *inputs[copy], mask, is_causal=True)[0]

    def results(mask: Tensor, seen: int) -> tuple[Tensor, Tensor]:
        expected = by_flash(lambda _: causal(*(x[-1:, :, -seen:] for x in inputs[0])))
        return attend(mask, 0)[-1, -1], expected[0, :, -1]

    for name, (seen, mask) in kinds.items():
        calls: dict[str, Call] = {
            "repro": functools.partial(attend, mask),
            "causal": functools.partial(attend, None),
        }
        pairs, check = int(seen.sum()), functools.partial(results, mask, int(seen[-1, -1]))
        yield Contest(name, len(inputs), calls, shape.teraflop(pairs), check, pairs / shape.causal_pairs)


class Suite(NamedTuple):
    contests: Callable[[Shape], Iterator[Contest]]
    tokens: tuple[int, ...]
    batch: tuple[int, ...] = (1,)
    width: tuple[int, ...] = (128,)


LENGTHS, CACHES, BATCHES = (2048, 8192, 32768), (1024, 8192, 32768), (1, 8, 32, 128)
SUITES = {
    "prefill": Suite(prefill, LENGTHS),
    "widths": Suite(prefill, LENGTHS, width=(64, 256)),
    "decode": Suite(decode, CACHES, BATCHES),
    "backward": Suite(backward, (4096, 16384)),
    "masked": Suite(masked, (4096, 16384), (4,)),
    "any-order-decode": Suite(functools.partial(decode, any_order=True), CACHES, BATCHES),
    "any-order-prefill": Suite(functools.partial(prefill, any_order=True), LENGTHS[:2]),
    "cpu-prefill": Suite(prefill, (512, 2048)),
    "cpu-decode": Suite(decode, (1024, 8192), (1, 8)),
}


def replay_of(call: Call, copies: int) -> Callable[[], object]:
    """Each call's outputs are kept while it is captured, so that no two write the same memory."""
    call(0)
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    outputs = [call(copy) for copy in range(copies)]
    graph.capture_end()
    del outputs
    return graph.replay


def gpu_seconds(steps: list[Callable[[], object]]) -> list[float]:
    stream = torch.cuda.current_stream()
    steps[-1]()  # so that the host is ahead from the first event on
    events = [stream.record_event(torch.cuda.Event(enable_timing=True))]
    for step in steps:
        step()
        events.append(stream.record_event(torch.cuda.Event(enable_timing=True)))
    stream.synchronize()
    return [start.elapsed_time(end) / 1000 for start, end in itertools.pairwise(events)]


def cpu_seconds(steps: list[Callable[[], object]]) -> list[float]:
    marks = [time.perf_counter()]
    for step in steps:
        step()
        marks.append(time.perf_counter())
    return [end - start for start, end in itertools.pairwise(marks)]


def microseconds(contest: Contest, device: str, seconds: float) -> dict[str, list[float]]:
    """Each contender's time for one call, in each round. They take turns, since a GPU's clock drifts."""
    timer = gpu_seconds if device == "cuda" else cpu_seconds
    steps = [
        replay_of(call, contest.copies) if device == "cuda" else functools.partial(call, 0)
        for call in contest.calls.values()
    ]
    rounds = min(max(int(seconds / sum(timer(steps))), LEAST_ROUNDS), MOST_ROUNDS)
    times = [1e6 * each / contest.copies for each in timer(steps * rounds)]
    return {name: times[place :: len(steps)] for place, name in enumerate(contest.calls)}


def error_of(actual: Tensor, expected: Tensor) -> float:
    return float((actual.double() - expected.double()).norm() / expected.double().norm())


def measure(suite: str, contest: Contest, shape: Shape, seconds: float) -> dict[str, Any]:
    rounds = microseconds(contest, shape.device, seconds)
    times = {name: statistics.median(figures) for name, figures in rounds.items()}
    peer = min(times.keys() - {"repro"}, key=times.__getitem__)
    ratio = contest.share * statistics.median(
        theirs / ours for theirs, ours in zip(rounds[peer], rounds["repro"], strict=True)
    )
    difference = error_of(*contest.results())
    agrees = difference < 0.02
    case = f"{contest.name} batch={shape.batch} tokens={shape.tokens} width={shape.width}"
    rate = 1e6 * contest.work / times["repro"]
    print(
        f"{case:56} {ratio:5.2f}",
        f"{rate:8.3f} {'TB/s' if contest.name == 'decode' else 'TFLOP/s':7}",
        *(f"{name} {figure:<9.1f}" for name, figure in times.items()),
        "" if agrees else f"WRONG: the results differ by {difference:.2g}",
        flush=True,
    )
    graphs = shape.device == "cuda"
    return {
        "case": case,
        "graphs": graphs,
        "microseconds": rounds,
        "ratios": {suite: ratio},
        "agrees": agrees,
    }


def errors(device: str) -> Iterator[dict[str, Any]]:
    """Of causal attention against f64, as the norm of the difference over the norm of the result."""
    tokens = 4096 if device == "cuda" else 1024
    for dtype, spread in itertools.product((torch.bfloat16, torch.float16), (1, 4)):
        queries, keys, values = torch.randn(3, 1, 4, tokens, 128, dtype=dtype, device=device)
        inputs = (queries * spread, keys, values)
        truth = causal(*(x.double() for x in inputs))
        found = {
            name: error_of(ops.attention(*inputs, heads_first=True, causal=True, any_order=any_order), truth)
            for name, any_order in (("repro", False), ("any-order", True))
        }
        for name, backend in PEERS[device].items():
            with sdpa_kernel(backend):
                found[name] = error_of(causal(*inputs), truth)
        case = f"error {str(dtype).removeprefix('torch.')} spread={spread}"
        ratio = found["repro"] / min(found[name] for name in PEERS[device])
        print(f"{case:56} {ratio:5.2f}", *(f"{name} {error:.3e}" for name, error in found.items()))
        yield {"case": case, "errors": found, "ratio": ratio}


def run_suite(name: str, options: argparse.Namespace) -> list[dict[str, Any]]:
    suite, rows = SUITES[name], []
    dtype = getattr(torch, options.dtype or ("bfloat16" if options.device == "cuda" else "float32"))
    heads, key_heads = options.heads
    sizes = (getattr(options, size) or getattr(suite, size) for size in ("width", "batch", "tokens"))
    for width, batch, tokens in itertools.product(*sizes):
        shape = Shape(batch, tokens, width, heads, key_heads, options.page_size, dtype, options.device)
        rows += [measure(name, contest, shape, options.seconds) for contest in suite.contests(shape)]
        # Each graph had a pool of its own, which nothing else can use.
        if options.device == "cuda" and torch.cuda.memory_reserved() > torch.cuda.mem_get_info()[0] / 2:
            torch.cuda.empty_cache()
    ratios = [row["ratios"][name] for row in rows]
    print(f"{name}: geometric mean {statistics.geometric_mean(ratios):.2f}, worst {min(ratios):.2f}\n")
    return rows


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=PEERS, default="cuda")
    parser.add_argument("--suite", nargs="+", choices=[*SUITES, "error"], help="by default, the device's own")
    for size in ("--batch", "--tokens", "--width"):
        parser.add_argument(size, nargs="+", type=int)
    parser.add_argument("--heads", nargs=2, type=int, default=[32, 8], metavar=("QUERY", "KEY"))
    parser.add_argument("--page-size", type=int, default=16)
    parser.add_argument("--dtype", choices=["bfloat16", "float16", "float32"])
    parser.add_argument("--seconds", type=float, default=0.3, help="for each case")
    parser.add_argument("--json", type=Path, help="where to write every time")
    options = parser.parse_args()
    on_gpu = options.device == "cuda"
    if on_gpu and not torch.cuda.is_available():
        parser.error("there is no GPU; try --device cpu")
    if on_gpu:
        torch.cuda.set_stream(torch.cuda.Stream())
    torch.manual_seed(0)

    device = torch.cuda.get_device_name() if on_gpu else f"CPU, {torch.get_num_threads()} threads"
    notes = f"{device}, torch {torch.__version__}"
    print(f"{notes}. The fastest peer's time over ours, our rate, and microseconds.")
    suites = options.suite or [*(name for name in SUITES if name.startswith("cpu") != on_gpu), "error"]
    rows = [row for name in suites if name != "error" for row in run_suite(name, options)]
    record = {"format": "repro-torch-bench", "version": 1, "notes": notes, "rows": rows}
    if "error" in suites:
        print("Our error over the least of the peers', and each error.")
        record["errors"] = list(errors(options.device))
    if options.json:
        options.json.write_text(json.dumps(record, indent=1) + "\n")
    return 0 if all(row["agrees"] for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
