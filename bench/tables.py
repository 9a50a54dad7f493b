"""Fills the manual's tables from the records in docs/results/records.

A table lies between the lines `<!-- table: NAME -->` and `<!-- end of table -->`.
"""

import argparse
import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

PAGES = ["README.md", "docs/results/benchmarks.md", "docs/results/power.md"]
MARKED = re.compile(r"(<!-- table: (\S+) -->\n).*?(<!-- end of table -->)", re.DOTALL)

# The headings, and then the rows.
Table = list[list[str]]


def load(records: Path, machine: str, name: str) -> Any:
    return json.loads((records / machine / f"{name}.json").read_text())


def three_digits(value: float) -> str:
    return f"{value:.{0 if value >= 99.95 else 1 if value >= 9.995 else 2}f}"


def power_kernels(records: Path) -> list[Any]:
    return list(load(records, "h200", "power")["kernels"])


def our_power(kernel: Any, field: str, unit: float = 1) -> str:
    return three_digits(kernel["contenders"][0][field]["median"] / unit)


def power_ratios(kernel: Any) -> list[str]:
    return [f"{kernel['contenders'][1][field]['median']:.2f}" for field in ("speed_ratio", "energy_ratio")]


def power_products(records: Path) -> Table:
    table = [
        ["GEMM", "M, N, K", "Burst TFLOP/s", "Sustained", "Watts", "GFLOP/J", "Speed ratio", "Energy ratio"]
    ]
    for kernel in power_kernels(records):
        if kernel["family"] == "gemm":
            rates = [our_power(kernel, field, 1000) for field in ("burst_rate", "sustained_rate")]
            energy = [our_power(kernel, field) for field in ("watts", "per_joule")]
            kind = kernel["description"].split(", M=")[0].removeprefix("ordered gemm, ")
            shape = "{m}, {n}, {k}".format(**kernel)
            table.append(
                [kind.replace("exact gemm,", "exact"), shape, *rates, *energy, *power_ratios(kernel)]
            )
    return table


def power_reductions(records: Path) -> Table:
    table = [["Kernel", "Baseline", "Speed ratio", "Energy ratio"]]
    for kernel in power_kernels(records):
        if kernel["family"] != "gemm" and len(kernel["contenders"]) > 1:
            table.append([f"`{kernel['kernel']}`", kernel["contenders"][1]["name"], *power_ratios(kernel)])
    return table


def power_rows(records: Path) -> Table:
    table = [["Kernel", "Rows, length", "Sustained GB/s", "Watts", "GB/J"]]
    for kernel in power_kernels(records):
        if len(kernel["contenders"]) == 1:
            figures = [our_power(kernel, field) for field in ("sustained_rate", "watts", "per_joule")]
            table.append([f"`{kernel['kernel']}`", "{m}, {k}".format(**kernel), *figures])
    return table


TABLES: dict[str, Callable[[Path], Table]] = {
    "power-products": power_products,
    "power-reductions": power_reductions,
    "power-rows": power_rows,
}


def filled(page: str, records: Path) -> str:
    def fill(marked: re.Match[str]) -> str:
        headings, *rows = TABLES[marked[2]](records)
        lines = [f"| {' | '.join(row)} |\n" for row in (headings, ["---"] * len(headings), *rows)]
        return f"{marked[1]}\n{''.join(lines)}\n{marked[3]}"

    return MARKED.sub(fill, page)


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
