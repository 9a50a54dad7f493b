"""Times `repro-check diff` beside cmp and NumPy, on files in the page cache (docs/results/method.md)."""

import argparse
import json
import statistics
import struct
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

CHUNK_ELEMENTS = 1 << 24
COLUMNS = 4096
ROUNDS = 3
Row = dict[str, Any]


def write_tensor(path: Path, elements: int, nudged: bool) -> int:
    """Writes normal f32 values, each one step larger if nudged. Returns where the data starts."""
    entry = {"dtype": "F32", "shape": [elements // COLUMNS, COLUMNS], "data_offsets": [0, 4 * elements]}
    header = json.dumps({"x": entry}).encode().ljust(248)
    chunk = np.random.default_rng(1).standard_normal(CHUNK_ELEMENTS, dtype=np.float32).view(np.uint32)
    data = (chunk + np.uint32(nudged)).tobytes()
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        for start in range(0, elements, CHUNK_ELEMENTS):
            file.write(data[: 4 * (elements - start)])
    return 8 + len(header)


def run(command: list[str | Path], expected_status: int) -> None:
    status = subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode
    if status != expected_status:
        raise SystemExit(f"{command[0]} gave status {status}, not {expected_status}")


def peak_private_megabytes(command: list[str | Path]) -> float:
    peak_kilobytes = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                if line.startswith("RssAnon:"):
                    peak_kilobytes = max(peak_kilobytes, int(line.split()[1]))
            time.sleep(0.001)
    return peak_kilobytes * 1024 / 1e6


def median_seconds(*contenders: Callable[[], object]) -> list[float]:
    """The contenders take turns."""
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(ROUNDS):
        for own, contender in zip(times, contenders, strict=True):
            start = time.perf_counter()
            contender()
            own.append(time.perf_counter() - start)
    return [statistics.median(own) for own in times]


def compare_with_numpy(left: Path, right: Path, offset: int) -> tuple[int, float]:
    a, b = (np.memmap(path, dtype=np.float32, mode="r", offset=offset) for path in (left, right))
    return int((a != b).sum()), float(np.abs(a - b).max())


def time_large_files(program: Path, folder: Path, gigabytes: float) -> Iterator[Row]:
    elements = max(int(gigabytes * 1e9) // 4 // COLUMNS, 1) * COLUMNS
    a, b = folder / "a.safetensors", folder / "b.safetensors"
    command: list[str | Path] = [program, "diff", a, b]

    def row(how: str, status: int, peer_name: str, peer: Callable[[], object]) -> Row:
        ours, theirs = median_seconds(lambda: run(command, status), peer)
        beside = {"peer": peer_name, "ratio": theirs / ours, "megabytes": peak_private_megabytes(command)}
        return {"case": f"two {gigabytes:g} GB files, {how}", "seconds": ours, **beside}

    offset = write_tensor(a, elements, nudged=False)
    write_tensor(b, elements, nudged=False)
    yield row("identical", 0, "cmp", lambda: run(["cmp", a, b], 0))
    write_tensor(b, elements, nudged=True)
    yield row("all different", 1, "NumPy", lambda: compare_with_numpy(a, b, offset))


def time_small_files(program: Path, folder: Path, count: int) -> Row:
    sides = [folder / f"{count}-{side}" for side in "ab"]
    for side in sides:
        side.mkdir()
        for index in range(count):
            np.save(side / f"layer{index}.npy", np.arange(256, dtype=np.float32) + index)
    (seconds,) = median_seconds(lambda: run([program, "diff", *sides], 0))
    return {"case": f"two folders of {count:,} small files", "seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the path of repro-check")
    parser.add_argument("--gigabytes", type=float, default=4, help="in each large file (default: 4)")
    parser.add_argument("--json", type=Path, help="where to write the figures")
    arguments = parser.parse_args()
    program = arguments.program.resolve()
    with tempfile.TemporaryDirectory() as folder:
        rows = list(time_large_files(program, Path(folder), arguments.gigabytes))
        rows += [time_small_files(program, Path(folder), count) for count in (1000, 10_000)]
    for row in rows:
        beside = (
            ", ratio {ratio:.2f} against {peer}, private memory {megabytes:.0f} MB" if "peer" in row else ""
        )
        print(("{case}: {seconds:.2f} s" + beside).format(**row))
    if arguments.json:
        record = {"format": "repro-diff-bench", "version": 1, "rows": rows}
        arguments.json.write_text(json.dumps(record, indent=1) + "\n")


if __name__ == "__main__":
    main()
