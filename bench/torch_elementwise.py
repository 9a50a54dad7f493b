"""Times the elementwise operations beside PyTorch's kernels, at the sizes that Llama-3-8B has.

On a GPU both run in CUDA graphs, over enough copies of the inputs to defeat the L2 cache. RoPE and the gated
activation are timed beside the several kernels that transformers calls.
"""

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
from torch.nn.functional import embedding, gelu, silu
from torch_attention import ROTATED_BYTES, Contest, error_of, microseconds

from repro import ops

WIDTH, INNER, HEADS, HEAD_WIDTH, VOCABULARY = 4096, 14336, 32, 128, 128256
FUNCTIONS: tuple[ops.Unary, ...] = (
    "rsqrt",
    "exp",
    "exp2",
    "expm1",
    "log",
    "log1p",
    "tanh",
    "sin",
    "cos",
    "erf",
)


class Case(NamedTuple):
    name: str
    inputs: list[Tensor]  # those that are rotated
    ours: Callable[..., Tensor]
    stock: Callable[..., Tensor]


class Size(NamedTuple):
    tokens: int
    dtype: torch.dtype
    device: str

    def random(self, *shape: int) -> Tensor:
        return torch.randn((self.tokens, *shape), dtype=self.dtype, device=self.device)


def arithmetic(size: Size) -> Iterator[Case]:
    x, y = size.random(WIDTH), size.random(WIDTH)
    other = torch.float32 if size.dtype is torch.bfloat16 else torch.bfloat16
    multiply = functools.partial(ops.binary, function="multiply")
    yield Case("add", [x, y], functools.partial(ops.binary, function="add"), torch.add)
    yield Case("multiply by a row", [x, y[0]], multiply, torch.mul)
    yield Case("multiply by a column", [x, size.random(1)], multiply, torch.mul)
    yield Case("multiply by a number", [x], lambda x: multiply(x, 0.1), lambda x: x * 0.1)
    yield Case("cast", [x], lambda x: ops.cast(x, other), lambda x: x.to(other))


def functions(size: Size) -> Iterator[Case]:
    x = size.random(WIDTH)
    positive = x.abs() + 0.01
    for name in FUNCTIONS:
        ours = functools.partial(ops.unary, function=name)
        yield Case(name, [positive if name.startswith(("log", "rsqrt")) else x], ours, getattr(torch, name))
    yield Case("pow", [positive, x], functools.partial(ops.binary, function="pow"), torch.pow)


def gated(size: Size) -> Iterator[Case]:
    inputs = [size.random(INNER), size.random(INNER)]
    stock: dict[ops.Activation, Any] = {
        "silu": silu,
        "gelu_tanh": functools.partial(gelu, approximate="tanh"),
    }
    for name, function in stock.items():
        ours = functools.partial(ops.gated_activation, function=name)
        yield Case(name, inputs, ours, functools.partial(lambda act, gate, up: act(gate) * up, function))


def rope(size: Size) -> Iterator[Case]:
    """PyTorch's time leaves out the tables, which a model makes once for all its layers."""
    half = HEAD_WIDTH // 2
    positions = torch.arange(size.tokens, device=size.device) + 1000
    frequencies = 500000 ** -(torch.arange(half, device=size.device) / half)
    angles = (positions[:, None] * frequencies).repeat(1, 2)[:, None]
    cos, sin = angles.cos().to(size.dtype), angles.sin().to(size.dtype)
    tables: dict[str, Any] = {"cos": cos[:, 0, :half], "sin": sin[:, 0, :half]}

    def stock(x: Tensor) -> Tensor:
        return x * cos + torch.cat((-x[..., half:], x[..., :half]), -1) * sin

    inputs = [size.random(HEADS, HEAD_WIDTH)]
    yield Case(
        "from frequencies", inputs, lambda x: ops.rope(x, positions, frequencies, round_each_step=True), stock
    )
    yield Case("from tables", inputs, lambda x: ops.rope(x, round_each_step=True, **tables), stock)


def gather(size: Size) -> Iterator[Case]:
    table = size._replace(tokens=VOCABULARY if size.device == "cuda" else 4096).random(WIDTH)
    tokens = torch.randint(len(table), (size.tokens,), device=size.device)
    yield Case("gather", [tokens], functools.partial(ops.gather_rows, table), lambda x: embedding(x, table))


SUITES = {suite.__name__: suite for suite in (arithmetic, functions, gated, rope, gather)}


def measure(suite: str, case: Case, size: Size, seconds: float) -> dict[str, Any]:
    expected = case.stock(*case.inputs)
    moved = expected.nbytes + (expected.nbytes if suite == "gather" else sum(x.nbytes for x in case.inputs))
    count = min(max(math.ceil(ROTATED_BYTES / moved), 2), 32) if size.device == "cuda" else 1
    # Each copy of the tokens takes other rows.
    rows = int(case.inputs[0].max()) + 1 if suite == "gather" else 0
    copies = [[(x + copy) % rows if rows else x.clone() for x in case.inputs] for copy in range(count)]
    calls = {"repro": lambda copy: case.ours(*copies[copy]), "torch": lambda copy: case.stock(*copies[copy])}
    contest = Contest(case.name, count, calls, moved / 1e12, lambda: (case.ours(*case.inputs), expected))
    rounds = microseconds(contest, size.device, seconds)
    ours, theirs = (statistics.median(rounds[name]) for name in calls)
    agrees = error_of(*contest.results()) < 2 * torch.finfo(expected.dtype).eps
    name = f"{suite}: {case.name} {str(size.dtype).removeprefix('torch.')} tokens={size.tokens}"
    print(
        f"{name:56} {theirs / ours:5.2f} {1e6 * contest.work / ours:6.3f} TB/s",
        f"repro {ours:<8.2f} torch {theirs:<8.2f}",
        "" if agrees else "WRONG",
        flush=True,
    )
    graphs = size.device == "cuda"
    return {
        "case": name,
        "graphs": graphs,
        "microseconds": rounds,
        "ratios": {suite: theirs / ours},
        "agrees": agrees,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--suite", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--tokens", nargs="+", type=int, default=[1, 32, 4096])
    parser.add_argument(
        "--dtype", nargs="+", choices=["bfloat16", "float16", "float32"], default=["bfloat16", "float32"]
    )
    parser.add_argument("--seconds", type=float, default=0.03, help="for each case")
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
    print(f"{notes}. PyTorch's time over ours, our rate, and microseconds.")
    sizes = [
        Size(tokens, getattr(torch, dtype), options.device)
        for dtype in options.dtype
        for tokens in options.tokens
    ]
    rows: list[dict[str, Any]] = []
    for suite in options.suite:
        found = [
            measure(suite, case, size, options.seconds) for size in sizes for case in SUITES[suite](size)
        ]
        ratios = [row["ratios"][suite] for row in found]
        print(f"{suite}: geometric mean {statistics.geometric_mean(ratios):.2f}, worst {min(ratios):.2f}\n")
        rows += found
        if on_gpu:  # Each graph had a pool of its own, which nothing else can use.
            torch.cuda.empty_cache()
    if options.json:
        record = {"format": "repro-torch-bench", "version": 1, "notes": notes, "rows": rows}
        options.json.write_text(json.dumps(record, indent=1) + "\n")
    return 0 if all(row["agrees"] for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
