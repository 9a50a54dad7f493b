"""Times row reductions and activations on a GPU, beside PyTorch's own kernels (docs/results/method.md)."""

import argparse
import json
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, get_args

import torch
from torch import Tensor
from torch.nn import functional

import repro.torch
from repro import ops

# Of x, and of a vector that serves as weight and as bias.
Function = Callable[[Tensor, Tensor], Tensor]

REDUCTIONS: dict[str, Function] = {
    "mean": lambda x, _: x.mean(1),
    "rms_norm": lambda x, w: functional.rms_norm(x, w.shape, w, 1e-5),
    "layer_norm": lambda x, w: functional.layer_norm(x, w.shape, w, w),
    "softmax": lambda x, _: x.softmax(1),
    "log_softmax": lambda x, _: x.log_softmax(1),
    "logsumexp": lambda x, _: x.logsumexp(1),
    "argmax": lambda x, _: x.argmax(1),
}
FUNCTIONS: dict[str, Function] = {
    **REDUCTIONS,
    "softmax by columns": lambda x, _: x.softmax(0),
    "sigmoid": lambda x, _: x.sigmoid(),
    "silu": lambda x, _: functional.silu(x),
    "gelu": lambda x, _: functional.gelu(x),
    "gelu_tanh": lambda x, _: functional.gelu(x, approximate="tanh"),
}
ROTATED_BYTES = 400e6
MOST_CALLS = 40
ROUNDS = 5


class Suite(NamedTuple):
    functions: list[str]
    shapes: list[tuple[int, int]]
    dtypes: tuple[torch.dtype, ...] = (torch.bfloat16, torch.float32)


NORMS_AND_SOFTMAX = ["rms_norm", "layer_norm", "softmax"]
SUITES = {
    "grid": Suite(list(REDUCTIONS), [(4**power, length) for length in (4096, 128256) for power in range(7)]),
    "short": Suite(
        NORMS_AND_SOFTMAX, [(rows, length) for length in (64, 128, 512, 2048) for rows in (1024, 65536)]
    ),
    "odd": Suite(
        NORMS_AND_SOFTMAX, [(1024, 77), (65536, 77), (1024, 1001), (65536, 1001), (1, 50257), (256, 50257)]
    ),
    "columns": Suite(["softmax by columns"], [(64, 65536), (1024, 1024), (4096, 4096)]),
    "f64": Suite(list(REDUCTIONS), [(16, 4096), (4096, 4096), (16, 128256)], (torch.float64,)),
    "activations": Suite(list(get_args(ops.Activation)), [(1, 14336), (32, 14336), (2048, 14336)]),
}


def by_c_function(name: str) -> Function | None:
    """Those that repro.torch leaves alone on a GPU, where PyTorch's own bits depend on no batch."""
    if name == "argmax":
        return lambda x, _: ops.argmax(x, 1)
    activation = next((known for known in get_args(ops.Activation) if known == name), None)
    return None if activation is None else lambda x, _: ops.activate(x, activation)


def capture(
    function: Function, inputs: list[Tensor], vector: Tensor
) -> tuple[torch.cuda.CUDAGraph, list[Tensor]]:
    """The outputs are kept, so that no two calls write the same memory."""
    function(inputs[0], vector)
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    outputs = [function(x, vector) for x in inputs]
    graph.capture_end()
    return graph, outputs


def median_milliseconds(graphs: list[torch.cuda.CUDAGraph]) -> list[float]:
    """The graphs take turns. The first round warms up, and the host stays ahead of the rest."""
    events: list[list[tuple[torch.cuda.Event, torch.cuda.Event]]] = [[] for _ in graphs]
    stream = torch.cuda.current_stream()
    for _ in range(1 + ROUNDS):
        for graph, pairs in zip(graphs, events, strict=True):
            start = stream.record_event(torch.cuda.Event(enable_timing=True))
            graph.replay()
            pairs.append((start, stream.record_event(torch.cuda.Event(enable_timing=True))))
    stream.synchronize()
    return [statistics.median(start.elapsed_time(end) for start, end in pairs[1:]) for pairs in events]


def microseconds(name: str, inputs: list[Tensor], vector: Tensor) -> list[float]:
    """Of one call of ours, and of PyTorch's. Their results must agree."""
    with repro.torch.enabled(strict=True):
        ours, our_outputs = capture(by_c_function(name) or FUNCTIONS[name], inputs, vector)
    stock, stock_outputs = capture(FUNCTIONS[name], inputs, vector)
    times = median_milliseconds([ours, stock])
    tolerance = 0 if name == "argmax" else torch.finfo(vector.dtype).eps ** 0.5
    actual, expected = our_outputs[-1][-4:], stock_outputs[-1][-4:]
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance * expected.abs().max().item())
    return [1000 * time / len(inputs) for time in times]


class Case(NamedTuple):
    function: str
    dtype: str
    rows: int
    length: int
    repro_microseconds: float
    torch_microseconds: float

    @property
    def ratio(self) -> float:
        return self.torch_microseconds / self.repro_microseconds


def measure(suite: Suite) -> Iterator[Case]:
    for dtype in suite.dtypes:
        for rows, length in suite.shapes:
            calls = max(2, min(MOST_CALLS, int(ROTATED_BYTES / (rows * length * dtype.itemsize))))
            inputs = [torch.randn(rows, length, dtype=dtype, device="cuda") for _ in range(calls)]
            vector = torch.randn(length, dtype=dtype, device="cuda")
            for name in suite.functions:
                ours, stock = microseconds(name, inputs, vector)
                yield Case(name, str(dtype).removeprefix("torch."), rows, length, ours, stock)
                # Each graph had a pool of its own, which nothing else can use.
                if torch.cuda.memory_reserved() > torch.cuda.mem_get_info()[0] / 2:
                    torch.cuda.empty_cache()


def summary(cases: list[Case]) -> str:
    ratios = [case.ratio for case in cases]
    return f"geometric mean {statistics.geometric_mean(ratios):.2f}, worst {min(ratios):.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--json", type=Path, help="where to write every time")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        raise SystemExit("torch_rows.py: PyTorch finds no GPU")
    record: dict[str, object] = {
        "version": 1,
        "device": torch.cuda.get_device_name(),
        "torch": torch.__version__,
    }
    print(f"{record['device']}, torch {record['torch']}. Microseconds: ours, PyTorch's, and their ratio.")
    with torch.cuda.stream(torch.cuda.Stream()):
        for name in options.suite:
            cases = []
            for case in measure(SUITES[name]):
                print("{:18} {:8} {:6} x {:6} {:9.2f} {:9.2f} {:6.2f}".format(*case, case.ratio))
                cases.append(case)
            for function in SUITES[name].functions:
                print(f"{name}, {function}: {summary([case for case in cases if case.function == function])}")
            print(f"{name}: {summary(cases)}\n")
            record[name] = [case._asdict() for case in cases]
    if options.json:
        options.json.write_text(json.dumps(record, indent=1) + "\n")


if __name__ == "__main__":
    main()
