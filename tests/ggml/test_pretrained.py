"""llama.cpp's own programs, unmodified, on SmolLM2-135M."""

import contextlib
import json
import os
import re
import socket
import subprocess
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import engine
import models
import pytest
from huggingface_hub import snapshot_download

PRETRAINED = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = Path("/usr/share/common-licenses/GPL-3")
OURS = ("--device", "REPRO-CPU")


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    try:
        TEXT.stat()
        folder = snapshot_download(
            PRETRAINED, allow_patterns=["config.json", "tokenizer.json", "model.safetensors"]
        )
    except OSError as error:
        engine.missing("data", f"{PRETRAINED} or {TEXT} cannot be had: {error}")
    return models.write_pretrained(tmp_path_factory.mktemp("pretrained") / "model.gguf", folder)


@contextlib.contextmanager
def serving(model, environment, *options):
    """Gives a function that completes a prompt."""
    with socket.create_server(("127.0.0.1", 0)) as vacant:
        port = vacant.getsockname()[1]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(path, request=None):
        body = None if request is None else json.dumps(request).encode()
        with direct.open(f"http://127.0.0.1:{port}/{path}", body, timeout=300) as reply:
            return json.load(reply)

    def complete(prompt, **request):
        return ask(
            "completion", {"prompt": prompt, "n_predict": 12, "temperature": 0, "n_probs": 5} | request
        )

    command = [
        "llama-server",
        "-m",
        model,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "-c",
        "2048",
        "-t",
        "1",
    ]
    with subprocess.Popen([*command, *options], env=os.environ | environment) as server:
        try:
            deadline = time.monotonic() + 120
            while True:
                with contextlib.suppress(OSError):
                    ask("health")
                    break
                assert server.poll() is None and time.monotonic() < deadline, "the server did not start"
                time.sleep(0.1)
            yield complete
        finally:
            server.kill()


def answers(complete):
    """One prompt's tokens and probabilities: alone, from the cache, and among other requests."""
    text = " ".join(TEXT.read_text().split())
    prompt = text[300:900]
    alone = complete(prompt, cache_prompt=False)
    cached = complete(prompt)
    assert alone["timings"]["prompt_n"] > 100 > cached["timings"]["prompt_n"]
    with ThreadPoolExecutor(4) as pool:
        prompts = [text[2000:2150], text[3000:3050], prompt, text[4000:4250]]
        crowded = list(pool.map(lambda each: complete(each, cache_prompt=False), prompts))[2]
    return {json.dumps(answer["completion_probabilities"]) for answer in (alone, cached, crowded)}


def test_the_server_gives_one_answer_and_stock_several(pretrained):
    with serving(pretrained, engine.STRICT, *OURS) as complete:
        assert len(answers(complete)) == 1
    with serving(pretrained, engine.STOCK) as complete:
        assert len(answers(complete)) > 1


def test_speculative_decoding_gives_the_tokens_of_plain_decoding(pretrained):
    text = " ".join(TEXT.read_text().split())
    replies = []
    for kind in ("none", "ngram-simple"):
        with serving(pretrained, engine.STRICT, *OURS, "--spec-type", kind) as complete:
            replies.append(complete(f"{text[300:700]} {text[300:400]}", n_predict=40, n_probs=0))
    plain, speculative = replies
    assert speculative["timings"]["draft_n_accepted"] > 0
    assert speculative["content"] == plain["content"]


def test_llama_cli_answers(pretrained):
    command = ["llama-cli", "-m", pretrained, *OURS, "-c", "256", "-t", "1", "-n", "12", "--temp", "0"]
    done = engine.run([*command, "--single-turn", "-p", "What is the capital of France?"], engine.STRICT)
    assert done.returncode == 0, done.stderr
    assert "Paris" in done.stdout


@pytest.mark.parametrize(
    "placing", [(), ("--no-mmproj-offload",), ("--override-tensor", "token_embd=REPRO-CPU")], ids=str
)
def test_an_image_is_reported_wherever_its_encoder_runs(pretrained, tmp_path, placing):
    image = tmp_path / "image.ppm"
    image.write_bytes(b"P6 32 32 255\n" + models.random_bytes("image", 32 * 32 * 3).tobytes())
    encoder = models.write_encoder(tmp_path / "encoder.gguf", model_width=576)
    command = ["llama-cli", "-m", pretrained, "--mmproj", encoder, *OURS, *placing]
    command += ["-c", "256", "-t", "1", "-n", "2", "--single-turn", "-p", "What is this?"]
    cause = "a prompt has embeddings from outside the model"

    text_alone = engine.run(command, engine.STRICT)
    assert text_alone.returncode == 0, text_alone.stderr
    lenient = engine.run([*command, "--image", image], engine.PLUG_IN)
    assert (lenient.returncode, lenient.stderr.count(cause)) == (0, 1), lenient.stderr
    strict = engine.run([*command, "--image", image], engine.STRICT)
    assert (strict.returncode, strict.stderr.count(cause)) == (1, 1), strict.stderr


def test_perplexity_is_near_that_of_stock(pretrained):
    def perplexity(environment, *options):
        command = ["llama-perplexity", "-m", pretrained, "-f", TEXT, "-c", "256", "--chunks", "4", "-t", "1"]
        done = engine.run([*command, *options], environment)
        assert done.returncode == 0, done.stderr
        return float(re.search(r"Final estimate: PPL = (\S+)", done.stdout + done.stderr)[1])

    ours, stock = perplexity(engine.STRICT, *OURS), perplexity(engine.STOCK)
    print(f"perplexity: {ours}, and stock's {stock}")
    assert stock < 30  # or the model was converted wrongly
    assert ours == pytest.approx(stock, rel=0.005)
