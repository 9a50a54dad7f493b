"""Fills the manual's tables and figures from the records in docs/results/records.

A table lies between the lines `<!-- table: KIND MACHINE... -->` and `<!-- end of table -->`. `TABLES` lists
the kinds, and a machine is a folder of records. A figure within a sentence lies between
`<!-- MEASURE MACHINE: SELECTOR -->` and `<!---->`. `MEASURES` lists what it can be.
"""

import argparse
import functools
import json
import re
import statistics
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

PAGES = ["README.md", "docs/results/benchmarks.md", "docs/results/power.md"]
MARKED = re.compile(r"(<!-- table: (.*?) -->\n)(.*?)(<!-- end of table -->)", re.DOTALL)
FIGURE = re.compile(r"(<!-- (\S+) (\w+): ([^>]*) -->)[^<]*(<!---->)")

# The headings, and then the rows.
Table = list[list[str]]


class Case(NamedTuple):
    # What a row can select it by: its suite, and the words of its name.
    words: set[str]
    speed_up: float
    row: Any


def load(machine: Path, name: str) -> Any:
    return json.loads((machine / f"{name}.json").read_text())


def three_digits(value: float) -> str:
    return f"{value:.{0 if value >= 99.95 else 1 if value >= 9.995 else 2}f}"


def cases_of(machine: Path, name: str) -> Iterator[Case]:
    record = load(machine, name)
    if record.get("format") == "repro-bench":
        for row in record["rows"]:
            words, times = {f"{row['suite']}:", *row["case"].replace(",", "").split()}, row["microseconds"]
            for baseline in times.keys() - {"repro"} or {"repro"}:
                kind = "usual" if baseline == (row["peer"] or "repro") else "other"
                against = {f"against={baseline.replace(' ', '-')}", kind}
                yield Case(words | against, times[baseline] / times["repro"], row)
    elif record.get("format") == "repro-torch-bench":
        for row in record["rows"]:
            for kind, ratio in row["ratios"].items():
                yield Case({f"{kind}:", "usual", *row["case"].split(), f"graphs={row['graphs']}"}, ratio, row)
    elif record.get("format") == "repro-vllm-bench":
        for row in record["rows"]:
            yield Case({"usual", *row["case"].split()}, row["ratios"]["repro"], row)
    else:  # torch_rows.py's record names no format.
        for suite in record.keys() - {"version", "device", "torch"}:
            for row in record[suite]:
                ratio = row["torch_microseconds"] / row["repro_microseconds"]
                words = {f"{suite}:", "usual", row["function"], "{rows}x{length}".format(**row)}
                yield Case(words, ratio, {"microseconds": {"repro": row["repro_microseconds"]}})


def select(machine: Path, selector: str) -> list[Case]:
    """The cases of a selector such as `reduce exact: f32,f64`: a record, and words that a case must have.

    A comma separates alternatives. `against=NAME` picks another baseline than the benchmark's usual one.
    """
    name, *wanted = (selector if "against=" in selector else f"{selector} usual").split()
    fits = [
        case
        for case in cases_of(machine, name)
        if all(case.words.intersection(word.split(",")) for word in wanted)
    ]
    if not fits:
        raise LookupError(f"no case of {machine.name} fits `{selector}`")
    return fits


def summary(cases: list[Case]) -> str:
    ratios = [case.speed_up for case in cases]
    mean, worst = (
        f"{x:.{3 if x < 0.1 else 2 if x < 10 else 0}f}"
        for x in (statistics.geometric_mean(ratios), min(ratios))
    )
    return mean if len(ratios) == 1 else f"{mean} ({worst})"


def greatest(figure: Callable[[Any], float], digits: int) -> Callable[[list[Case]], str]:
    return lambda cases: f"{max(figure(case.row) for case in cases):.{digits}f}"


def terabytes_per_second(row: Any) -> float:
    """Of a reduction's input, or of a product's 16-bit weights."""
    return float(row.get("bytes", 2 * row["n"] * row["k"]) / row["microseconds"]["repro"] / 1e6)


MEASURES: dict[str, Callable[[list[Case]], str]] = {
    "speed-ups": summary,
    "us": lambda cases: three_digits(max(case.row["microseconds"]["repro"] for case in cases)),
    "TB/s": greatest(terabytes_per_second, 1),
    "recomputed": greatest(lambda row: 100 * row["recomputed"] / row["m"] / row["n"], 2),
}


def by_selectors(measure: str, old: Table, *machines: Path) -> Table:
    """Keeps the page's own rows, and fills each machine's column by the selector in a row's comment."""
    headings, *rows = old
    for machine in machines:
        column = [heading.lower() for heading in headings].index(machine.name)
        for row in rows:
            (selector,) = re.findall("<!-- (.*) -->", row[0])
            row[column] = MEASURES[measure](select(machine, selector))
    return old


def bits(_: Table, *machines: Path) -> Table:
    table = [["GPU", "Batch sizes", "repro", "cuBLAS", "cuBLASLt"]]
    for machine in machines:
        layers = [each for each in load(machine, "gemm")["distinct_results"] if each["suite"] == "grid"]
        most = [max(layer["results"][library] for layer in layers) for library in table[0][2:]]
        table.append([machine.name.upper(), str(layers[0]["batch_sizes"]), *map(str, most)])
    return table


def set_up(_: Table, machine: Path) -> Table:
    notes = load(machine, "reduce")["notes"]
    facts = load(machine, "machine") | {"Our kernels": notes["cpu"], "OpenBLAS": notes["openblas"]}
    return [["Part", "What ran"], *map(list, facts.items())]


def diff(_: Table, machine: Path) -> Table:
    table = [["Case", "Our seconds", "Baseline", "Speed-up", "Our private MB"]]
    for row in load(machine, "diff")["rows"]:
        beside = (
            [row["peer"], f"{row['ratio']:.2f}", f"{row['megabytes']:.0f}"] if "peer" in row else [""] * 3
        )
        table.append([row["case"], f"{row['seconds']:.2f}", *beside])
    return table


def grid(_: Table, machine: Path) -> Table:
    layers: dict[str, dict[str, str]] = {}
    for row in load(machine, "gemm")["rows"]:
        if row["suite"] == "grid":
            layers.setdefault("{n}, {k}".format(**row), {})[f"M = {row['m']}"] = f"{row['ratio']:.2f}"
    headings = ["N, K", *next(iter(layers.values()))]
    return [headings, *([layer, *ratios.values()] for layer, ratios in layers.items())]


def weights(_: Table, machine: Path) -> Table:
    """Each format's speed-ups on the layers of the grid, and the worst of them."""
    cases = select(machine, "weights grid:")
    sizes = sorted({case.row["m"] for case in cases})
    table = [["Weights", *(f"M = {m}" for m in sizes)]]
    for name in dict.fromkeys(case.row["case"].split()[-1] for case in cases):
        by_size = ([case for case in cases if {name, f"M={m}"} <= case.words] for m in sizes)
        table.append([f"`{name}`", *(summary(each) if each else "" for each in by_size)])
    return table


def model(_: Table, *machines: Path) -> Table:
    table = [["Case", "GPU", "Speed-up", "Our ms"]]
    for machine in machines:
        for row in load(machine, "torch-model")["rows"]:
            case = row["case"] + (", in a CUDA graph" if row["graphs"] else "")
            speed_up = f"{row['ratios']['fused']:.2f}"
            milliseconds = statistics.median(row["microseconds"]["repro sdpa"]) / 1000
            table.append([case, machine.name.upper(), speed_up, three_digits(milliseconds)])
    return table


def vllm(_: Table, machine: Path) -> Table:
    record = load(machine, "vllm")
    names = list(record["distinct_results"])
    rows = ([row["case"], *(f"{row['ratios'][name]:.2f}" for name in names)] for row in record["rows"])
    results = ["results of one request in five batches", *map(str, record["distinct_results"].values())]
    return [["Case", *names], *rows, results]


def our_power(kernel: Any, field: str, unit: float = 1) -> str:
    return three_digits(kernel["contenders"][0][field]["median"] / unit)


def power_ratios(kernel: Any) -> list[str]:
    return [f"{kernel['contenders'][1][field]['median']:.2f}" for field in ("speed_ratio", "energy_ratio")]


def partials(_: Table, machine: Path) -> Table:
    table = [["Partials", "Our us", "Speed-up"]]
    for row in load(machine, "ranks")["rows"]:
        if row["suite"] == "combine":
            table.append([row["case"], three_digits(row["microseconds"]["repro"]), f"{row['ratio']:.2f}"])
    return table


def power_products(_: Table, machine: Path, quantised: bool = False) -> Table:
    table = [
        ["GEMM", "M, N, K", "Burst TFLOP/s", "Sustained", "Watts", "GFLOP/J", "Speed ratio", "Energy ratio"]
    ]
    for kernel in load(machine, "power")["kernels"]:
        if kernel["family"] == "gemm" and (" weights" in kernel["description"]) == quantised:
            rates = [our_power(kernel, field, 1000) for field in ("burst_rate", "sustained_rate")]
            energy = [our_power(kernel, field) for field in ("watts", "per_joule")]
            kind = kernel["description"].split(", M=")[0].removeprefix("ordered gemm, ")
            shape = "{m}, {n}, {k}".format(**kernel)
            table.append(
                [kind.replace("exact gemm,", "exact"), shape, *rates, *energy, *power_ratios(kernel)]
            )
    return table


def power_reductions(_: Table, machine: Path) -> Table:
    table = [["Kernel", "Baseline", "Speed ratio", "Energy ratio"]]
    for kernel in load(machine, "power")["kernels"]:
        if kernel["unit"] == "GB" and len(kernel["contenders"]) > 1:
            table.append([f"`{kernel['kernel']}`", kernel["contenders"][1]["name"], *power_ratios(kernel)])
    return table


def power_rows(_: Table, machine: Path) -> Table:
    table = [["Kernel", "Rows, length", "Sustained GB/s", "Watts", "GB/J"]]
    for kernel in load(machine, "power")["kernels"]:
        if kernel["unit"] == "GB" and len(kernel["contenders"]) == 1:
            figures = [our_power(kernel, field) for field in ("sustained_rate", "watts", "per_joule")]
            table.append([f"`{kernel['kernel']}`", "{m}, {k}".format(**kernel), *figures])
    return table


def power_attention(_: Table, machine: Path) -> Table:
    table = [["Attention", "Sustained TFLOP/s", "Watts", "GFLOP/J", "Speed ratio", "Energy ratio"]]
    for kernel in load(machine, "power")["kernels"]:
        if kernel["family"] != "attention":
            continue
        figures = [our_power(kernel, "sustained_rate", 1000)]
        figures += [our_power(kernel, field) for field in ("watts", "per_joule")]
        ratios = power_ratios(kernel) if len(kernel["contenders"]) > 1 else ["", ""]
        table.append([kernel["description"].removeprefix("ordered attention, "), *figures, *ratios])
    return table


TABLES: dict[str, Callable[..., Table]] = {
    **{measure: functools.partial(by_selectors, measure) for measure in MEASURES},
    "bits": bits,
    "set-up": set_up,
    "diff": diff,
    "grid": grid,
    "weights": weights,
    "model": model,
    "vllm": vllm,
    "partials": partials,
    "power-products": power_products,
    "power-weights": functools.partial(power_products, quantised=True),
    "power-reductions": power_reductions,
    "power-rows": power_rows,
    "power-attention": power_attention,
}


def filled(page: str, records: Path) -> str:
    def fill(marked: re.Match[str]) -> str:
        kind, *machines = marked[2].split()
        old = [[cell.strip() for cell in line.split("|")[1:-1]] for line in marked[3].strip().splitlines()]
        headings, *rows = TABLES[kind](old[:1] + old[2:], *(records / machine for machine in machines))
        lines = [f"| {' | '.join(row)} |\n" for row in (headings, ["---"] * len(headings), *rows)]
        return f"{marked[1]}\n{''.join(lines)}\n{marked[4]}"

    def fill_figure(marked: re.Match[str]) -> str:
        return marked[1] + MEASURES[marked[2]](select(records / marked[3], marked[4])) + marked[5]

    return FIGURE.sub(fill_figure, MARKED.sub(fill, page))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--check", action="store_true", help="write nothing, and fail if a page is out of date"
    )
    parser.add_argument("--root", type=Path, default=Path(__file__).parents[1], help="the checkout")
    options = parser.parse_args()
    try:
        old = {options.root / name: (options.root / name).read_text("utf-8") for name in PAGES}
        new = {page: filled(text, options.root / "docs/results/records") for page, text in old.items()}
    except (OSError, ValueError, LookupError, TypeError) as error:
        print(f"tables: a page or a record is missing or wrong: {error}", file=sys.stderr)
        return 2
    stale = [page for page in old if new[page] != old[page]]
    for page in stale:
        if options.check:
            print(f"{page} differs from the records: run bench/tables.py")
        else:
            page.write_text(new[page], "utf-8")
    return 1 if options.check and stale else 0


if __name__ == "__main__":
    sys.exit(main())
