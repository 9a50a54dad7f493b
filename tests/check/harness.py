"""Small dumps, and repro-check run on them as a user runs it. The program must be on the PATH."""

import io
import json
import pickle
import struct
import subprocess
import tempfile
import unittest
import zipfile
from pathlib import Path

SAMPLES = Path(__file__).parents[1] / "dumps" / "samples"


def npy(descr, shape, data):
    header = repr({"descr": descr, "fortran_order": False, "shape": shape}).encode()
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header + data


def floats(*values):
    return npy("<f8", (len(values),), struct.pack(f"<{len(values)}d", *values))


def integers(*values):
    return npy("<i8", (len(values),), struct.pack(f"<{len(values)}q", *values))


def archive(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as opened:
        for name, contents in members.items():
            opened.writestr(name, contents)
    return file.getvalue()


def saved(value, **records):
    """What torch.save writes for a value without tensors."""
    return archive(
        {f"a/{name}": data for name, data in {"data.pkl": pickle.dumps(value, 2), **records}.items()}
    )


def safetensors(dtype="U8", **tensors):
    entries, data = {}, b""
    for name, values in tensors.items():
        entries[name] = {
            "dtype": dtype,
            "shape": [len(values)],
            "data_offsets": [len(data), len(data + values)],
        }
        data += values
    header = json.dumps(entries).encode()
    return struct.pack("<Q", len(header)) + header + data


class CheckCase(unittest.TestCase):
    def setUp(self):
        temporary = tempfile.TemporaryDirectory()
        self.addCleanup(temporary.cleanup)
        self.folder = Path(temporary.name)
        self.pairs = 0

    def write(self, name, contents):
        """A dict of contents makes a folder."""
        if isinstance(contents, dict):
            for inner, data in contents.items():
                self.write(f"{name}/{inner}", data)
        else:
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return name

    def check(self, status, *arguments, saying="", **options):
        command = ["env", f"TMPDIR={self.folder}", "repro-check", *map(str, arguments)]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=60, **options)
        self.assertEqual(done.returncode, status, f"{arguments}\n{done.stdout}{done.stderr}")
        self.assertIn(saying, done.stdout + done.stderr)
        return done.stdout

    def write_pair(self, extension, a, b):
        self.pairs += 1
        return self.write(f"a{self.pairs}{extension}", a), self.write(f"b{self.pairs}{extension}", b)

    def diff(self, status, extension, a, b, *flags, saying=""):
        with self.subTest(a=a, b=b, flags=flags):
            paths = self.write_pair(extension, a, b)
            self.check(status, "diff", *paths, *flags, saying=saying)
            self.check(status, "diff", *reversed(paths), *flags)

    def differ_everywhere(self, extension, a, b, saying=""):
        """Each agrees with itself, and with the other in none of diff, run and verify."""
        with self.subTest(a=a, b=b):
            first, second = self.write_pair(extension, a, b)
            self.check(1, "diff", first, second, saying=saying)
            output = f"out{self.pairs}-{{X}}{extension}"
            copy = ["--output", output, "--", "cp", "-rT", "{X}", output]
            self.check(1, "run", "--vary", f"X={first},{second}", *copy)
            self.check(0, "run", "--vary", f"X={first},{first}", *copy)
            for recorded, other in ((first, second), (second, first)):
                self.check(0, "diff", recorded, recorded)
                self.check(0, "record", recorded, "-o", "golden.json")
                self.check(0, "verify", "golden.json", recorded)
                self.check(1, "verify", "golden.json", other)
