"""Draws the plots of a `repro-bench power --json` record. Needs matplotlib."""

import argparse
import io
import json
import math
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullFormatter, StrMethodFormatter

Json = Any

OURS, PEER, EXACT, ATOMIC = "#0072b2", "#d55e00", "#009e73", "#cc79a7"
COLOURS = [OURS, PEER, EXACT, ATOMIC, "#e69f00", "#56b4e9", "#000000", "#999999", "#7b3294"]
MARKERS: list[Any] = [*"osD^vP*X<>pdhH", (4, 1), (6, 1), (8, 1), (3, 1), (4, 1, 45), (5, 0, 180)]
STYLE: Any = {
    "text.parse_math": False,  # names come from the user's machine, and may hold dollar signs
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "legend.fontsize": 8,
    "svg.fonttype": "none",
    "svg.hashsalt": "repro",
}


class NothingToDraw(Exception):
    """The record lacks what a plot shows."""


def require(items: Iterable[Json], what: str) -> list[Json]:
    if found := list(items):
        return found
    raise NothingToDraw(f"the record has no {what}")


def unique(items: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(items))


def rate_unit(row: Json, record: Json) -> tuple[float, str]:
    """The divisor for a row's rates, and the unit that it gives."""
    if row["unit"] == "GFLOP" and not record["notes"]["device"].startswith("CPU"):
        return 1000, "TFLOP/s"
    return 1, f"{row['unit']}/s"


def bars(spreads: list[Json], scale: float = 1) -> tuple[list[float], list[list[float]]]:
    """Medians, and the distances to their least and greatest values."""
    return [s["median"] * scale for s in spreads], [
        [(s["median"] - s["min"]) * scale for s in spreads],
        [(s["max"] - s["median"]) * scale for s in spreads],
    ]


def new_figure(record: Json, title: str, width: float, height: float) -> Figure:
    figure = Figure(figsize=(width, height), layout="constrained")
    figure.suptitle(f"{title}\n{record['notes']['device']}", fontsize=10)
    return figure


def panels(figure: Figure, count: int, columns: int) -> list[Axes]:
    return [figure.add_subplot(math.ceil(count / columns), min(count, columns), i + 1) for i in range(count)]


def log_axis(axes: Axes, which: str, base: int = 10) -> None:
    """With plain numbers: the usual labels are mathtext, which is off."""
    (axes.set_xscale if which == "x" else axes.set_yscale)("log", base=base)
    axis = axes.xaxis if which == "x" else axes.yaxis
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(NullFormatter())


def key(label: str, colour: str, marker: str = "o", filled: bool = True) -> Line2D:
    face = colour if filled else "none"
    return Line2D([], [], color=colour, marker=marker, markerfacecolor=face, linestyle="", label=label)


def speed_panel(axes: Axes, curves: list[Json]) -> None:
    for i, curve in enumerate(curves):
        peer = curve["contenders"][1]
        times = [(point["microseconds"]["repro"], point["microseconds"][peer]) for point in curve["points"]]
        ratios, errors = bars(
            [
                {"median": p["median"] / o["median"], "min": p["min"] / o["max"], "max": p["max"] / o["min"]}
                for o, p in times
            ]
        )
        axes.errorbar(
            [point["m"] for point in curve["points"]],
            ratios,
            errors,
            color=COLOURS[i % len(COLOURS)],
            marker=MARKERS[i % len(MARKERS)],
            markersize=4,
            linewidth=1.2,
            label=f"{curve['kernel']}, N={curve['n']} K={curve['k']}, against {peer}",
        )
    axes.axhline(1, color="black", linewidth=0.8)
    log_axis(axes, "x", base=2)
    axes.set(xlabel="batch size M", ylabel="the peer's time over ours")
    axes.set_ylim(bottom=0)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))


def speed_by_batch(record: Json) -> Figure:
    curves = require(
        (c for c in record["batch_curves"] if len(c["contenders"]) > 1), "GEMM timed beside a peer"
    )

    def kind(curve: Json) -> str:
        if curve["mode"] == "exact":
            return "exact"
        if curve["type"] in ("bf16", "f16"):
            return "ordered, 16-bit"
        return "ordered, other types"

    kinds = unique(map(kind, curves))
    title = "Speed by batch size, in bursts: above 1, ours is faster"
    figure = new_figure(record, title, 10, 0.6 + 2.9 * len(kinds))
    for name, axes in zip(kinds, panels(figure, len(kinds), 1), strict=True):
        speed_panel(axes, [curve for curve in curves if kind(curve) == name])
        axes.set_title(name)
    return figure


def case_label(case: Json) -> str:
    if case["pattern"] == "normal":
        return "normal"
    names = {"a": "activations", "b": "weights"} if case["family"] == "gemm" else {}
    return f"{case['pattern']} in {names.get(case['operand'], case['operand'])}"


def energy_panel(axes: Axes, cases: list[Json]) -> None:
    names = [contender["name"] for contender in cases[-1]["contenders"]]
    height = 0.8 / len(names)
    for i, name in enumerate(names):
        spreads = [case["contenders"][i]["joules_per_call"] for case in cases]
        joules, errors = bars([spread for spread in spreads if spread], 1000)
        places = [row + (i - (len(names) - 1) / 2) * height for row, spread in enumerate(spreads) if spread]
        drawn = axes.barh(places, joules, height, xerr=errors, color=[OURS, PEER, ATOMIC][i], label=name)
        axes.bar_label(drawn, [f"{j:.0f}" if j >= 100 else f"{j:.3g}" for j in joules], padding=3, fontsize=7)
    axes.set_yticks(range(len(cases)), map(case_label, cases))
    axes.set(title=cases[0]["description"], xlabel="millijoules per call", ylim=(len(cases) - 0.5, -0.5))
    axes.margins(x=0.08)
    axes.grid(False, axis="y")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))


def energy_by_pattern(record: Json) -> Figure:
    cases = require(
        (c for c in record["patterns"] if c["contenders"][0]["joules_per_call"]), "energy of a sweep"
    )
    sweeps = [[c for c in cases if c["kernel"] == kernel] for kernel in unique(c["kernel"] for c in cases)]
    heights = [0.8 + 0.3 * len(sweep) for sweep in sweeps]
    figure = new_figure(record, "Energy by data pattern: less is better", 7.5, 0.5 + sum(heights))
    column = figure.subplots(len(sweeps), 1, height_ratios=heights, squeeze=False)
    for axes, sweep in zip(column.flat, sweeps, strict=True):
        energy_panel(axes, sweep)
    return figure


def throughput_by_clock(record: Json) -> Figure:
    # Each type's largest GEMM: smaller ones wait for memory, whatever the clock.
    gemms = require(
        (
            row
            for row in record["kernels"] + record["patterns"]
            if row["family"] == "gemm" and row["contenders"][0]["sm_megahertz"]
        ),
        "GEMM with an SM clock",
    )
    types = unique(row["type"] for row in gemms)
    figure = new_figure(
        record,
        "Sustained throughput against SM clock, by data type",
        8.5,
        0.8 + 3.2 * math.ceil(len(types) / 3),
    )
    patterns = unique(row["pattern"] for row in gemms)
    clocks = [row["contenders"][0]["sm_megahertz"]["median"] for row in gemms]
    span = [0.95 * min(clocks), max(clocks)]
    for dtype, axes in zip(types, panels(figure, len(types), 3), strict=True):
        largest = max((row for row in gemms if row["type"] == dtype), key=lambda row: row["operations"])
        divisor, unit = rate_unit(largest, record)
        for row in (row for row in gemms if row["description"] == largest["description"]):
            for contender, colour in zip(row["contenders"], [OURS, PEER], strict=False):
                if not contender["sm_megahertz"]:
                    continue
                point = contender["sm_megahertz"]["median"], contender["sustained_rate"]["median"] / divisor
                face = colour if contender["power_capped_share"] else "none"
                marker = MARKERS[patterns.index(row["pattern"]) % len(MARKERS)]
                axes.plot(*point, marker=marker, color=colour, markerfacecolor=face, alpha=0.8)
        axes.set(title=f"{dtype}, {largest['m']} x {largest['n']} x {largest['k']}", ylabel=unit)
        axes.set_xlabel("SM clock, MHz")
        ours = largest["contenders"][0]
        slope = ours["sustained_rate"]["median"] / divisor / ours["sm_megahertz"]["median"]
        (line,) = axes.plot(span, [slope * clock for clock in span], color="grey", linewidth=0.6, zorder=1)
    line.set_label("ours, if in proportion")
    handles = [
        key(c["name"], colour) for c, colour in zip(gemms[0]["contenders"], [OURS, PEER], strict=False)
    ]
    handles += [key(pattern, "grey", MARKERS[i % len(MARKERS)]) for i, pattern in enumerate(patterns)]
    figure.legend(
        handles=[*handles, line, key("hollow: not capped", "grey", filled=False)], loc="outside right center"
    )
    return figure


def roofline(record: Json) -> Figure:
    rows = require(record["kernels"] if record["bandwidth"] else [], "kernels with the ceilings")
    figure = new_figure(record, "Roofline: our kernels' sustained rates under measured ceilings", 9, 5)
    axes = figure.add_subplot()
    bandwidth = max(spread["median"] for spread in record["bandwidth"].values())
    intensities = [row["operations"] / row["bytes"] for row in rows]
    peaks = {peak["type"]: peak["gflops"]["median"] for peak in record["peaks"]}
    left, right = min(intensities) / 2, 2 * max(*intensities, max(peaks.values()) / bandwidth)
    ridge = max(peaks.values()) / bandwidth
    axes.plot(
        [left, ridge], [left * bandwidth, ridge * bandwidth], "k", label=f"memory, {bandwidth:,.0f} GB/s"
    )
    for i, (dtype, peak) in enumerate(peaks.items()):
        style: Any = {"color": COLOURS[i % len(COLOURS)], "linestyle": "--" if i % 2 else "-"}
        axes.plot(
            [peak / bandwidth, right], [peak, peak], label=f"{dtype} peak, {peak:,.0f} GFLOP/s", **style
        )

    # Each product has its own mark; reductions crowd the slope, and share one for each family.
    def label(row: Json) -> str:
        return str(row["kernel"] if row["unit"] == "GFLOP" else row["family"])

    labels = unique(map(label, rows))
    for i, name in enumerate(labels):
        marked = [(x, row) for x, row in zip(intensities, rows, strict=True) if label(row) == name]
        rates = [
            row["contenders"][0]["sustained_rate"]["median"] * (1 if row["unit"] == "GFLOP" else x)
            for x, row in marked
        ]
        shares = sorted(
            round(100 * rate / min(x * bandwidth, peaks.get(row["type"], math.inf)))
            for rate, (x, row) in zip(rates, marked, strict=True)
        )
        share = " to ".join(unique(map(str, (shares[0], shares[-1]))))
        axes.scatter(
            [x for x, _ in marked],
            rates,
            marker=MARKERS[i % len(MARKERS)],
            facecolors="none",
            edgecolors=COLOURS[i % len(COLOURS)],
            label=f"{name}: {share}% of the roof",
            zorder=3,
        )
    log_axis(axes, "x")
    log_axis(axes, "y")
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.7g}"))
    axes.set(xlabel="arithmetic intensity, FLOP per byte", ylabel="GFLOP/s", xlim=(left, right))
    figure.set_figheight(max(5, 1.2 + 0.18 * (len(labels) + len(peaks))))
    figure.legend(loc="outside right center")
    return figure


def error_by_speed(record: Json) -> Figure:
    rows = require((row for row in record["kernels"] if row["contenders"][0]["error"]), "errors")
    groups = [group for unit in ("GFLOP", "GB") if (group := [row for row in rows if row["unit"] == unit])]
    figure = new_figure(record, "Error against speed, by mode", 9, 7 if len(groups) > 1 else 4)
    kinds = {"ordered": OURS, "exact": EXACT, "peer": PEER, "atomicAdd": ATOMIC}
    for group, axes in zip(groups, panels(figure, len(groups), 1), strict=True):
        divisor, unit = rate_unit(group[0], record)
        is_gemm = group[0]["unit"] == "GFLOP"
        series = [row["kernel"] if is_gemm else row["family"] for row in group]
        shown = set()
        for name, row in zip(series, group, strict=True):
            for contender in row["contenders"]:
                # A GEMM's worst ulps only tell which sample cancelled most.
                error = contender["error"]["relative" if is_gemm else "worst_ulps"]
                if error is None:
                    continue
                kind = {"repro": row["mode"], "atomicAdd": "atomicAdd"}.get(contender["name"], "peer")
                shown.add(kind)
                axes.scatter(
                    contender["sustained_rate"]["median"] / divisor,
                    max(error, 1e-18 if is_gemm else 0.01),
                    s=70 if kind == "peer" else 30,
                    marker=MARKERS[unique(series).index(name) % len(MARKERS)],
                    facecolors="none" if kind == "peer" else kinds[kind],
                    edgecolors=kinds[kind],
                )
        log_axis(axes, "y")
        low, high = map(math.log10, axes.get_ylim())
        axes.set_ylim(10 ** math.floor(low), 10 ** math.ceil(high))
        handles = [
            key(kind, colour, filled=kind != "peer") for kind, colour in kinds.items() if kind in shown
        ]
        handles += [key(name, "grey", MARKERS[i % len(MARKERS)]) for i, name in enumerate(unique(series))]
        if is_gemm:
            log_axis(axes, "x")
            axes.set(title="Products", ylabel="relative error of sampled outputs")
        else:
            handles.append(axes.axhline(0.5, color="black", linewidth=0.8, label="correctly rounded below"))
            left, right = axes.get_xlim()
            axes.set_xlim(min(left, 0.8 * right), right)  # so that a thousandth does not look like a gulf
            axes.set(title="Reductions", ylabel="worst error in ulps (at least 0.01)")
        axes.set_xlabel(f"sustained {unit}")
        axes.legend(
            handles=handles, loc="center left", bbox_to_anchor=(1, 0.5), ncols=math.ceil(len(handles) / 14)
        )
    return figure


PLOTS: dict[str, Callable[[Json], Figure]] = {
    "speed-by-batch": speed_by_batch,
    "energy-by-pattern": energy_by_pattern,
    "throughput-by-clock": throughput_by_clock,
    "roofline": roofline,
    "error-by-speed": error_by_speed,
}


def load(path: Path) -> Json:
    record = json.loads(path.read_bytes())
    if not isinstance(record, dict) or record.get("format") != "repro-bench-power":
        raise ValueError("it is no record of `repro-bench power`")
    if record.get("version") != 1:
        raise ValueError(f"it has version {record.get('version')!r}, and only 1 is known")
    return record


def draw_all(record: Json, extension: str) -> dict[str, bytes]:
    images = {}
    for name, draw in PLOTS.items():
        image = io.BytesIO()
        try:
            with matplotlib.rc_context(STYLE):
                # With no date, the same record gives the same file.
                draw(record).savefig(image, format=extension, dpi=110, metadata={"Date": None})
        except NothingToDraw as reason:
            print(f"no {name}: {reason}")
        else:
            images[f"{name}.{extension}"] = image.getvalue()
    return images


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("record", type=Path)
    parser.add_argument("-o", "--output", type=Path, help="a folder for the plots; default: the record's")
    parser.add_argument("--format", choices=["svg", "png"], default="svg")
    arguments = parser.parse_args()
    folder = arguments.output or arguments.record.parent
    try:
        images = draw_all(load(arguments.record), arguments.format)
        if not images:
            raise ValueError("it has nothing to plot")
        folder.mkdir(parents=True, exist_ok=True)
        for name, image in images.items():
            partial = folder / f".{name}.partial"
            partial.write_bytes(image)
            print(partial.replace(folder / name))
    except OSError as error:
        print(f"plot: {error}", file=sys.stderr)
    except ValueError as error:
        print(f"plot: {arguments.record}: {error}", file=sys.stderr)
    except (LookupError, TypeError) as error:
        print(f"plot: {arguments.record}: a field is missing or wrong ({error})", file=sys.stderr)
    else:
        return 0
    return 2


if __name__ == "__main__":
    sys.exit(main())
