"""The manual's tables agree with its records, and bench/tables.py notices when they do not."""

import json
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
        path = self.results / "records/h200/power.json"
        record = json.loads(path.read_text())
        record["kernels"][0]["contenders"][1]["energy_ratio"]["median"] = 77.777
        path.write_text(json.dumps(record))
        self.assertEqual(tables(self.root, "--check").returncode, 1)
        self.assertNotIn("77.78", (self.results / "power.md").read_text())
        self.assertEqual(tables(self.root).returncode, 0)
        self.assertIn("| 77.78 |\n", (self.results / "power.md").read_text())
        self.assertEqual(tables(self.root, "--check").returncode, 0)

    def test_a_missing_record_is_named_and_nothing_is_written(self):
        (self.results / "records/h200/power.json").unlink()
        outcome = tables(self.root)
        self.assertEqual(outcome.returncode, 2)
        self.assertIn("power.json", outcome.stderr)
        self.assertEqual(
            (self.results / "power.md").read_text(), (ROOT / "docs/results/power.md").read_text()
        )


if __name__ == "__main__":
    unittest.main()
