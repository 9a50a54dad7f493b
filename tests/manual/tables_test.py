"""The manual's tables agree with its records, and bench/tables.py notices when they do not."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).parents[2]


def tables(root, *flags):
    command = [sys.executable, ROOT / "bench/tables.py", "--root", root, *flags]
    return subprocess.run(command, capture_output=True, text=True)


class TablesTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.root = Path(folder.name)
        self.results = shutil.copytree(ROOT / "docs/results", self.root / "docs/results")
        shutil.copy(ROOT / "README.md", self.root)

    def test_the_manual_is_up_to_date(self):
        outcome = tables(ROOT, "--check")
        self.assertEqual((outcome.returncode, outcome.stdout, outcome.stderr), (0, "", ""))

    def test_a_new_record_fails_the_check_until_the_tables_are_filled(self):
        path = self.results / "records/h100/power.json"
        record = json.loads(path.read_text())
        record["kernels"][0]["contenders"][1]["energy_ratio"]["median"] = 77.777
        path.write_text(json.dumps(record))
        self.assertEqual(tables(self.root, "--check").returncode, 1)
        self.assertNotIn("77.78", (self.results / "power.md").read_text())
        self.assertEqual(tables(self.root).returncode, 0)
        self.assertIn("| 77.78 |\n", (self.results / "power.md").read_text())
        self.assertEqual(tables(self.root, "--check").returncode, 0)

    def test_a_row_has_the_summary_that_the_benchmark_itself_computed(self):
        page = self.root / "README.md"
        rows = "| a <!-- gemm grid: --> | |\n| b <!-- gemm grid: against=cuBLASLt --> | |\n"
        page.write_text(f"<!-- table: speed-ups h100 -->\n| | H100 |\n|-|-|\n{rows}<!-- end of table -->\n")
        self.assertEqual(tables(self.root).returncode, 0)
        summaries = json.loads((self.results / "records/h100/gemm.json").read_text())["summaries"]
        expected = [
            "{geometric_mean:.2f} ({worst:.2f})".format(**s) for s in summaries if s["suite"] == "grid"
        ]
        self.assertEqual(re.findall(r"--> \| (.*) \|", page.read_text()), expected)

    def test_the_table_of_weights_has_each_format_at_its_own_batch_sizes(self):
        timed = [("int4", 1, 4), ("int4", 1, 1), ("int4", 8, 3), ("q4_k", 1, 5)]
        rows = [
            {"suite": "grid", "case": f"M={m} {name}", "m": m, "peer": "cuBLAS"}
            | {"microseconds": {"repro": 1, "cuBLAS": time, "our bf16": 9}}
            for name, m, time in timed
        ]
        record = json.dumps({"format": "repro-bench", "rows": rows})
        (self.results / "records/card").mkdir()
        (self.results / "records/card/weights.json").write_text(record)
        page = self.root / "README.md"
        page.write_text("<!-- table: weights card -->\n<!-- end of table -->\n")
        self.assertEqual(tables(self.root).returncode, 0)
        self.assertIn("| `int4` | 2.00 (1.00) | 3.00 |\n| `q4_k` | 5.00 |  |\n", page.read_text())

    def test_a_figure_within_a_sentence_is_the_greatest_of_its_cases(self):
        page = self.root / "README.md"
        page.write_text("It takes <!-- us h100: gemm grid: M=1 -->?<!----> us.\n")
        self.assertEqual(tables(self.root, "--check").returncode, 1)
        self.assertEqual(tables(self.root).returncode, 0)
        rows = json.loads((self.results / "records/h100/gemm.json").read_text())["rows"]
        slowest = max(row["microseconds"]["repro"] for row in rows if (row["suite"], row["m"]) == ("grid", 1))
        self.assertIn(f"-->{slowest:.1f}<!----> us.", page.read_text())

    def test_a_row_that_selects_nothing_is_an_error(self):
        page = self.root / "README.md"
        page.write_text(page.read_text().replace("gemm grid:", "gemm grid: M=3"))
        outcome = tables(self.root)
        self.assertEqual(outcome.returncode, 2)
        self.assertIn("gemm grid: M=3", outcome.stderr)

    def test_a_missing_record_is_named_and_nothing_is_written(self):
        (self.results / "records/h100/power.json").unlink()
        outcome = tables(self.root)
        self.assertEqual(outcome.returncode, 2)
        self.assertIn("power.json", outcome.stderr)
        self.assertEqual(
            (self.results / "power.md").read_text(), (ROOT / "docs/results/power.md").read_text()
        )


if __name__ == "__main__":
    unittest.main()
