"""Running llama.cpp's programs, and llama-logits, with the plug-in or without."""

import hashlib
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from models import VOCABULARY

# Where the plug-ins are. The programs are on the PATH.
LIBRARIES = Path(os.environ["REPRO_LIBRARIES"])
PLUG_IN = {"GGML_BACKEND_PATH": str(LIBRARIES / "libggml-repro.so")}
STRICT = PLUG_IN | {"REPRO_STRICT": "1"}
FAKE_GPU = STRICT | {"GGML_BACKEND_PATH": str(LIBRARIES / "libfake-gpu-ggml.so")}
STOCK = {}


def missing(what, reason):
    """Skips a test, unless REPRO_TEST_REQUIRE lists what it lacks."""
    if what in os.environ.get("REPRO_TEST_REQUIRE", "").split(","):
        pytest.fail(reason)
    pytest.skip(reason)


def run(command, environment):
    environment = os.environ | environment | {"GGML_NO_BACKTRACE": "1"}
    return subprocess.run(
        command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300
    )


@dataclass
class Result:
    status: int
    errors: str
    logits: dict  # for each way of running the prompt

    def fingerprints(self):
        assert self.status == 0, self.errors
        return {way: hashlib.sha256(values.tobytes()).hexdigest()[:16] for way, values in self.logits.items()}

    def notices(self):
        return [line for line in self.errors.splitlines() if line.startswith("repro: ")]


def logits(model, environment, **settings):
    with tempfile.TemporaryDirectory() as folder:
        done = run(
            ["llama-logits", model, folder, *(f"{name}={value}" for name, value in settings.items())],
            environment,
        )
        found = {
            file.name: np.fromfile(file, np.float32).reshape(-1, VOCABULARY)
            for file in Path(folder).iterdir()
        }
    return Result(done.returncode, done.stderr, found)
