"""Times prefix sums, statistics, top-k, sampling, routing and scatter-add beside PyTorch's kernels."""

import argparse
import functools
import json
import math
import statistics
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_attention import ROTATED_BYTES, Contest, microseconds

from repro import ops

VOCABULARY = 128256
BF16, F32 = torch.bfloat16, torch.float32


class Case(NamedTuple):
    name: str
    inputs: list[Tensor]
    ours: Callable[..., Any]
    stock: Callable[..., Any]


def random(rows: int, cols: int, dtype: torch.dtype) -> tuple[str, Tensor]:
    return f"{rows}x{cols} {str(dtype).removeprefix('torch.')}", 3 * torch.randn(rows, cols, dtype=dtype)


def prefix_sums() -> Iterator[Case]:
    for rows, cols in ((1, VOCABULARY), (32, VOCABULARY), (256, VOCABULARY), (4096, 128), (32768, 256)):
        name, x = random(rows, cols, F32)
        yield Case(name, [x], ops.prefix_sum, lambda x: x.cumsum(-1))


def spreads() -> Iterator[Case]:
    for rows, cols in ((32, 4096), (4096, 4096), (65536, 128), (1, 1 << 24)):
        name, x = random(rows, cols, BF16)
        yield Case(f"variance {name}", [x], lambda x: ops.variance(x, -1), lambda x: x.var(-1))
        yield Case(f"norm {name}", [x], lambda x: ops.vector_norm(x, 2, -1), lambda x: x.norm(dim=-1))


def top_k() -> Iterator[Case]:
    for rows, cols, k in (
        (32, 128, 8),
        (4096, 256, 8),
        (1, VOCABULARY, 50),
        (32, VOCABULARY, 50),
        (256, VOCABULARY, 50),
    ):
        name, x = random(rows, cols, F32)
        yield Case(
            f"{k} of {name}", [x], functools.partial(ops.top_k, k=k), functools.partial(torch.topk, k=k)
        )


def sorts() -> Iterator[Case]:
    for rows, cols in ((4096, 128), (1, VOCABULARY), (32, VOCABULARY), (256, VOCABULARY)):
        name, x = random(rows, cols, F32)
        yield Case(name, [x], ops.sort, lambda x: x.sort(stable=True))


def stock_sample(
    logits: Tensor, _seeds: Tensor, _positions: Tensor, top_k: int = 0, top_p: float = 1
) -> Tensor:
    """It sorts only what the filters need, and draws without waiting for the device."""
    values, order = logits.float(), None
    if top_k:
        values, order = values.topk(top_k)
    elif top_p < 1:
        values, order = values.sort(descending=True)
    shares = values.softmax(-1)
    if top_p < 1:
        shares.masked_fill_(shares.cumsum(-1) - shares >= top_p, 0)
    drawn = shares.div_(torch.empty_like(shares).exponential_()).argmax(-1, keepdim=True)
    return drawn if order is None else order.gather(-1, drawn)


def sampling() -> Iterator[Case]:
    filters: list[dict[str, Any]] = [{}, {"top_p": 0.9}, {"top_k": 50, "top_p": 0.9}]
    for rows, dtype in ((1, F32), (32, BF16), (256, BF16)):
        name, logits = random(rows, VOCABULARY, dtype)
        for options in filters:
            yield Case(
                " ".join([name, *(f"{key}={value}" for key, value in options.items())]),
                [logits, torch.arange(rows), torch.arange(rows)],
                functools.partial(ops.sample, **options),
                functools.partial(stock_sample, **options),
            )


def stock_routing(chosen: Tensor, places: Tensor) -> tuple[Tensor, ...]:
    experts, order = chosen.flatten().sort(stable=True)
    rows = torch.empty_like(order).scatter_(0, order, places[: len(order)])
    return order // chosen.shape[1], torch.searchsorted(experts, places[:128], right=True), rows


def routing() -> Iterator[Case]:
    for tokens in (1, 32, 4096, 32768):
        inputs = [torch.randn(tokens, 128).topk(8).indices, torch.arange(max(8 * tokens, 128))]
        yield Case(
            f"{tokens} tokens to 8 of 128", inputs, lambda x, _: ops.sort_by_expert(x, 128), stock_routing
        )


def scattering() -> Iterator[Case]:
    kinds = {
        "distinct tokens": (32000, torch.randperm(32000)[:4096]),
        "tokens by Zipf's law": (32000, (32000 ** torch.rand(4096)).long() - 1),
        "8 experts' rows": (512, torch.randperm(4096) % 512),
        "32 rows": (512, torch.randperm(32)),
    }
    for kind, (table_rows, indices) in kinds.items():
        name, source = random(len(indices), 4096, BF16)
        inputs = [torch.zeros(table_rows, 4096, dtype=BF16), indices, source]
        yield Case(f"{name}, {kind}", inputs, ops.scatter_add, lambda table, i, x: table.index_add_(0, i, x))


SUITES = {
    "prefix-sum": prefix_sums,
    "spread": spreads,
    "top-k": top_k,
    "sort": sorts,
    "sample": sampling,
    "routing": routing,
    "scatter-add": scattering,
}


def result_on(device: str, case: Case) -> Tensor:
    result = case.ours(*(x.to(device, copy=True) for x in case.inputs))
    return (result if isinstance(result, Tensor) else result[-1]).cpu()


def measure(suite: str, case: Case, device: str, seconds: float) -> dict[str, Any]:
    size = sum(x.nbytes for x in case.inputs)
    count = min(math.ceil(ROTATED_BYTES / size), 16) if device == "cuda" else 1
    copies = [[x.clone() for x in case.inputs] for _ in range(count)]
    calls = {"repro": lambda copy: case.ours(*copies[copy]), "torch": lambda copy: case.stock(*copies[copy])}
    contest = Contest(case.name, count, calls, 0, lambda: (result_on(device, case), result_on("cpu", case)))
    rounds = microseconds(contest, device, seconds)
    ratio = statistics.median(
        theirs / ours for theirs, ours in zip(rounds["torch"], rounds["repro"], strict=True)
    )
    agrees = torch.equal(*contest.results())
    times = (f"{name} {statistics.median(figures):<9.1f}" for name, figures in rounds.items())
    title = f"{suite} {case.name}"
    print(
        f"{title:56} {ratio:6.2f}", *times, "" if agrees else "WRONG: a CPU gives other results", flush=True
    )
    return {
        "case": title,
        "graphs": device == "cuda",
        "microseconds": rounds,
        "ratios": {suite: ratio},
        "agrees": agrees,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--suite", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--seconds", type=float, default=0.05, help="for each case")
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
    print(f"{notes}. PyTorch's time over ours, and microseconds.")
    rows = []
    for suite in options.suite:
        with torch.device(options.device):
            cases = list(SUITES[suite]())
        found = [measure(suite, case, options.device, options.seconds) for case in cases]
        ratios = [row["ratios"][suite] for row in found]
        print(f"{suite}: geometric mean {statistics.geometric_mean(ratios):.2f}, worst {min(ratios):.2f}\n")
        rows += found
        # Each graph had a pool of its own, which nothing else can use.
        torch.cuda.empty_cache()
    if options.json:
        record = {"format": "repro-torch-bench", "version": 1, "notes": notes, "rows": rows}
        options.json.write_text(json.dumps(record, indent=1) + "\n")
    return 0 if all(row["agrees"] for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
