"""Runs the plot command on the manual's record, and on damaged and partial copies of it."""

import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).parents[2]
PLOTS = {"speed-by-batch", "energy-by-pattern", "throughput-by-clock", "roofline", "error-by-speed"}


class PlotTest(unittest.TestCase):
    def setUp(self):
        self.record = json.loads((ROOT / "docs/results/records/h100/power.json").read_text())

    def plot(self):
        """The outcome, and the text in each plot."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "record.json"
            path.write_text(json.dumps(self.record))
            outcome = subprocess.run(
                [sys.executable, ROOT / "bench/power/plot.py", path], capture_output=True, text=True
            )
            images = Path(folder).glob("*.svg")
            return outcome, {svg.stem: "".join(ElementTree.parse(svg).getroot().itertext()) for svg in images}

    def test_draws_every_plot_and_keeps_names_as_text(self):
        name = self.record["notes"]["device"] = r"<b> & $\nosuch{x}$"
        outcome, texts = self.plot()
        self.assertEqual((outcome.returncode, outcome.stderr), (0, ""))
        self.assertEqual(set(texts), PLOTS)
        for text in texts.values():
            self.assertIn(name, text)
        for row in self.record["kernels"]:
            self.assertIn(row["kernel" if row["family"] == "gemm" else "family"], texts["roofline"])

    def test_says_what_it_cannot_draw_without_a_meter_or_a_peer(self):
        for row in self.record["kernels"] + self.record["patterns"]:
            row["contenders"] = [row["contenders"][0] | {"joules_per_call": None, "sm_megahertz": None}]
        for curve in self.record["batch_curves"]:
            curve["contenders"] = ["repro"]
        outcome, texts = self.plot()
        self.assertEqual(set(texts), {"roofline", "error-by-speed"})
        self.assertIn("no energy-by-pattern", outcome.stdout)

    def test_refuses_a_damaged_record_and_writes_nothing(self):
        del self.record["peaks"]
        outcome, texts = self.plot()
        self.assertEqual((outcome.returncode, texts), (2, {}))
        self.assertIn("peaks", outcome.stderr)


if __name__ == "__main__":
    unittest.main()
