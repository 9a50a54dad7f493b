"""Holds repro-check's pages of the manual to the program, which must be on the PATH."""

import json
import re
import struct
import subprocess
import tempfile
import unittest
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
PAGES = [f"guide/{page}.md" for page in ("repro-check", "run-and-record", "testing")]
PAGES += [f"reference/{page}.md" for page in ("diff", "dump-formats", "text-dumps")]

# The CPU gives the GPU's bits, so it stands in. The user's scripts copy what this test made.
STAND_INS = """
repro-check() { command repro-check "${@/#cuda/cpu}"; }
PATH=$PWD/bin:$PATH
"""
PYTHON = """#!/bin/sh
case "$*" in
  train.py) echo loss 0.25 ;;
  forward.py) mkdir -p dumps && cp batch8.npy dumps/ ;;
  "forward.py --batch $BATCH") cp "batch$BATCH.npy" logits.npy ;;
  *) exit 1 ;;
esac
"""

Rows = list[list[float]]
ROW = [1e20, 1.0, -1e20, 0.5]


def blocks(page: str, language: str) -> list[str]:
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def f32(rows: Rows) -> bytes:
    return b"".join(struct.pack(f"<{len(row)}f", *row) for row in rows)


def npy(rows: Rows) -> bytes:
    header = repr({"descr": "<f4", "fortran_order": False, "shape": (len(rows), len(rows[0]))}).encode()
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header + f32(rows)


def safetensors(outer: Sequence[int] = (), /, **tensors: Rows) -> bytes:
    entries, data = {}, b""
    for name, rows in tensors.items():
        offsets = [len(data), len(data) + len(f32(rows))]
        dtype = "I32" if name == "qweight" else "F32"
        entries[name] = {"dtype": dtype, "shape": [*outer, len(rows), len(rows[0])], "data_offsets": offsets}
        data += f32(rows)
    header = json.dumps(entries).encode()
    return struct.pack("<Q", len(header)) + header + data


def write_inputs(folder: Path) -> None:
    """The files that the examples name. Those that an example compares agree."""
    files = {
        "bin/python": PYTHON.encode(),
        "layer.safetensors": safetensors(a=[[1, 2]], b=[[3, 4]], out=[[11]]),
        "gptq-layer.safetensors": safetensors(a=[ROW * 4], qweight=[[1], [2]], scales=[[3]]),
        "step.safetensors": safetensors([1], queries=[ROW], keys=[ROW], values=[ROW]),
        "values.npy": npy([ROW]),
        "shuffled.npy": npy([sorted(ROW)]),
        "whole.npy": npy([ROW]),
        "model.safetensors": safetensors(up_proj=[ROW], heads=[ROW], norm=[ROW]),
        "model-1-of-2.safetensors": safetensors(up_proj=[ROW], heads=[ROW]),
        "model-2-of-2.safetensors": safetensors(norm=[ROW]),
        "one-gpu/h.safetensors": safetensors(up_proj=[ROW], heads=[ROW], norm=[ROW]),
    }
    files |= {f"batch{size}.npy": npy([ROW] * size) for size in (1, 8, 64)}
    files |= {f"{run}/h.npy": npy([ROW]) for run in ("run-a", "run-b")}
    for rank, part in enumerate((ROW[:2], ROW[2:])):
        files[f"rank{rank}.npy"] = npy([part])
        files[f"tp8/rank{rank}/h.safetensors"] = safetensors(up_proj=[part], heads=[part], norm=[ROW])
    for name, contents in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(contents)
    (folder / "bin/python").chmod(0o755)
    for run in "abc":
        with zipfile.ZipFile(folder / f"{run}.npz", "w") as archive:
            archive.writestr("h.0.attn.npy", npy([ROW]))


def keys_of(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from keys_of(item)


class Manual(unittest.TestCase):
    def setUp(self) -> None:
        temporary = tempfile.TemporaryDirectory()
        self.addCleanup(temporary.cleanup)
        self.folder = Path(temporary.name)
        write_inputs(self.folder)

    def shell(self, script: str, status: int = 0) -> str:
        command = ["bash", "-ec", STAND_INS + script]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        self.assertEqual(done.returncode, status, script + done.stdout + done.stderr)
        return done.stdout

    def test_every_command_succeeds(self) -> None:
        scripts = [script for page in PAGES for script in blocks(page, "sh")]
        self.assertTrue(scripts)
        for script in scripts:
            with self.subTest(script):
                self.shell(script)

    def test_every_flag_is_described(self) -> None:
        manual = "".join((DOCS / page).read_text() for page in PAGES)
        for command in (
            "diff",
            "run",
            "record",
            "verify",
            "compute gemm",
            "compute attention",
            "audit",
            "selftest",
        ):
            flags = re.findall(r"--[a-z-]+", self.shell(f"repro-check {command} --help"))
            self.assertEqual([flag for flag in flags if flag not in manual], [], command)

    def test_every_json_field_is_described(self) -> None:
        (self.folder / "wrong.safetensors").write_bytes(safetensors(a=[[1, 2]], b=[[3, 4]], out=[[12]]))
        self.shell("repro-check record values.npy -o golden.json")
        for page, command in (
            ("reference/diff.md", "diff values.npy shuffled.npy --logits '*' --ulp 1"),
            ("guide/run-and-record.md", "verify golden.json shuffled.npy"),
            ("guide/repro-check.md", "audit wrong.safetensors"),
        ):
            report = json.loads(self.shell(f"repro-check {command} --json", status=1))
            described = re.findall(r'[`"](\w+)[`"]', (DOCS / page).read_text())
            self.assertEqual(set(keys_of(report)) - set(described), set(), page)

    def test_the_manifest_is_read(self) -> None:
        (manifest,) = blocks("guide/run-and-record.md", "json")
        (self.folder / "golden.json").write_text(manifest)
        report = self.shell("repro-check verify golden.json one-gpu", status=1)
        self.assertIn("missing  layer2:out  f32 [8, 768]", report)

    def test_the_response_has_the_values_that_are_named(self) -> None:
        (response,) = blocks("reference/dump-formats.md", "json")
        (self.folder / "response.json").write_text(response)
        report = json.loads(self.shell("repro-check diff response.json response.json --json"))
        self.assertEqual(
            [each["name"] for each in report["tensors"]], ["id", "content[].token", "content[].logprob"]
        )

    def test_the_tables_compare_as_they_are_said_to(self) -> None:
        page = (DOCS / "reference/text-dumps.md").read_text()
        rows = re.findall(r"^\| `(.*)` \| `(.*)` \| (equal|different|exit)", page, re.MULTILINE)
        self.assertTrue(rows)
        for a, b, result in rows:
            for name, text in (("a.csv", a), ("b.csv", b)):
                (self.folder / name).write_text(text.replace(" / ", "\n"))
            self.shell("repro-check diff a.csv b.csv", status=["equal", "different", "exit"].index(result))

    def test_the_cmake_is_that_of_the_example_project(self) -> None:
        project = (DOCS / "example/CMakeLists.txt").read_text()
        lines = "".join(blocks("guide/testing.md", "cmake")).splitlines()
        self.assertTrue(lines)
        for line in lines:
            self.assertIn(line.removesuffix(")"), project)

    def test_a_report_that_cannot_be_written_is_an_error(self) -> None:
        self.shell("repro-check record values.npy -o golden.json")
        for command in (
            "diff a.npz b.npz",
            "run -- echo words",
            "verify golden.json values.npy",
            "audit layer.safetensors",
            "selftest --device cpu",
        ):
            errors = self.shell(f"repro-check {command} 2>&1 > /dev/full", status=2)
            self.assertIn("cannot write the report", errors)


if __name__ == "__main__":
    unittest.main()
