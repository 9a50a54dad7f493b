"""repro-check under signals, with few descriptors, and on very deep inputs."""

import os
import resource
import signal
import subprocess
import time
import unittest
from pathlib import Path

from harness import CheckCase, floats, npy


def few_resources():
    resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))
    resource.setrlimit(resource.RLIMIT_CPU, (5, 5))


class Limits(CheckCase):
    def start(self, *arguments):
        process = subprocess.Popen(
            ["repro-check", *arguments],
            cwd=self.folder,
            env=os.environ | {"TMPDIR": str(self.folder)},
            stderr=subprocess.DEVNULL,
        )
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return process

    def test_more_shards_than_descriptors(self):
        for rank in range(300):
            self.write(f"rank{rank}.npy", npy("|u1", (2, 1), bytes([rank % 256, 7])))
        whole = npy("|u1", (2, 300), bytes(rank % 256 for rank in range(300)) + bytes([7] * 300))
        self.check(
            0, "diff", self.write("whole.npy", whole), "rank*", "--join", "1", preexec_fn=few_resources
        )

    def test_deep_json_is_refused_at_once(self):
        dump = self.write("x.npy", floats(1))
        for text in ("[" * 10_000_000, '{"a":' * 2_000_000):
            deep = self.write("deep.json", text)
            self.check(2, "verify", deep, dump, saying="not a manifest", preexec_fn=few_resources)
            self.check(2, "diff", deep, deep, saying="nest more than", preexec_fn=few_resources)

    def test_deep_folders(self):
        self.addCleanup(subprocess.run, ["rm", "-r", self.folder / "d"], check=True)
        subprocess.run(["mkdir", "-p", self.folder / ("d/" * 1100)], check=True)
        self.write("d/" * 1100 + "x.npy", floats(1))
        self.check(0, "diff", "d", "d", preexec_fn=few_resources)
        self.check(
            0, "run", "-n", "2", "-o", "d", "--", "touch", "d/" * 1100 + "x.npy", preexec_fn=few_resources
        )

    def test_a_signal_ends_all_that_a_run_started(self):
        script = "sleep 30 & echo $$ $! > started.tmp; mv started.tmp started; wait"
        for number in (signal.SIGHUP, signal.SIGTERM, signal.SIGUSR1):
            if signal.getsignal(number) == signal.SIG_IGN:
                continue
            started = self.folder / "started"
            process = self.start("run", "--", "sh", "-c", script)
            while not started.exists() and process.poll() is None:
                time.sleep(0.01)
            process.send_signal(number)
            self.assertEqual(process.wait(), -number)
            self.assertEqual([pid for pid in started.read_text().split() if Path("/proc", pid).exists()], [])
            started.unlink()

    def test_a_signal_leaves_no_partial_file(self):
        self.write("in", {name: npy("<f4", (4000, 1), bytes(16000)) for name in ("a.npy", "b.npy")})
        caught = 0
        for _ in range(20):
            process = self.start("compute", "gemm", "in", "-o", "out.safetensors", "--threads", "2")
            partial = self.folder / f".repro-{process.pid}.partial"
            while process.poll() is None and not partial.exists():
                pass
            process.terminate()
            caught += process.wait() == -signal.SIGTERM
            self.assertFalse(partial.exists())
            if caught:
                return
        self.fail("no signal came while the output was being written")


if __name__ == "__main__":
    unittest.main()
