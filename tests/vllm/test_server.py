"""`vllm serve` on loopback, with a pretrained model, as the guide shows it."""

import concurrent.futures
import contextlib
import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SAMPLING = {"temperature": 0.8, "seed": 7, "max_tokens": 8, "return_token_ids": True}
COMPLETION = {"prompt": "The sky is blue because", "logprobs": 0, "n": 2, **SAMPLING}
CHAT = {"messages": [{"role": "user", "content": "Why is the sky blue?"}], "logprobs": True, **SAMPLING}

pytestmark = pytest.mark.slow


def call(port, path, body=None):
    data = body and json.dumps(body).encode()
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/{path}", data, {"Content-Type": "application/json"}
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=600) as response:
        return response.read()


@pytest.fixture(scope="module")
def port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "vllm.entrypoints.cli.main", "serve", MODEL, "--enforce-eager"]
    command += ["--host=127.0.0.1", f"--port={port}", "--max-model-len=256", "--max-num-seqs=4"]
    command += ["--kv-cache-memory-bytes=100000000", "--no-async-scheduling"]
    paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    environment = os.environ | {"REPRO_VLLM": "1", "PYTHONPATH": paths}
    with subprocess.Popen(command, env=environment) as server:
        try:
            for _ in range(600):
                assert server.poll() is None
                with contextlib.suppress(OSError):
                    call(port, "health")
                    break
                time.sleep(1)
            yield port
        finally:
            server.terminate()


def test_answers_are_the_same_under_load_and_pass_the_audit(port, tmp_path):
    requests = [("v1/completions", COMPLETION), ("v1/chat/completions", CHAT)]
    alone = [json.loads(call(port, *request)) for request in requests]
    with concurrent.futures.ThreadPoolExecutor() as pool:
        loaded = list(pool.map(lambda request: json.loads(call(port, *request)), requests))
    assert [x["choices"] for x in alone] == [x["choices"] for x in loaded]

    for response, count in zip(loaded, (16, 8), strict=True):
        (tmp_path / "answer.json").write_text(json.dumps(response))
        command = [sys.executable, "-m", "repro.vllm.audit", MODEL, tmp_path / "answer.json"]
        printed = subprocess.check_output([*command, "--temperature=0.8", "--seed=7"], text=True)
        assert printed == f"all {count} tokens and their logprobs replay exactly\n"
