"""One prompt gets one set of logits, however it is run. Needs transformers, and repro-check on the PATH.

The prompt runs at several batch sizes, places in the batch and thread counts, with padding on either side,
and a token at a time. Each run's logits go to a file, and `repro-check diff` compares the files.
"""

import argparse
import inspect
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, DynamicCache

import repro.torch

PROMPT = "The order of a sum should not depend on who else is"
# How far from stock PyTorch's a logit may lie, as a share of the largest.
TOLERANCES = {"float32": 1e-4, "float16": 0.01, "bfloat16": 0.05}


def load(options: argparse.Namespace) -> tuple[Any, torch.Tensor]:
    """The model, and the prompt's tokens."""
    torch.manual_seed(0)
    kind = {"dtype": getattr(torch, options.dtype), "attn_implementation": options.attention}
    model: Any
    if options.random_weights:
        with torch.device(options.device):
            model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(options.model), **kind)
        tokens = torch.randint(model.config.vocab_size, (12,))
    else:
        model = AutoModelForCausalLM.from_pretrained(options.model, **kind)
        tokens = torch.tensor(AutoTokenizer.from_pretrained(options.model)(PROMPT).input_ids)
    return model.to(options.device).eval(), tokens.to(options.device)


def runs(model: Any, prompt: torch.Tensor, batch_sizes: Sequence[int]) -> Iterator[tuple[str, torch.Tensor]]:
    """Each way to run the prompt, with the logits of all its tokens."""
    length = len(prompt)

    def among_others(size: int, place: int, tokens: int = length) -> torch.Tensor:
        batch = torch.randint(model.config.vocab_size, (size, tokens), device=prompt.device)
        batch[place, :length] = prompt
        return batch

    for size in batch_sizes:
        for place in sorted({0, size // 2, size - 1}) if size == max(batch_sizes) else [size // 2]:
            yield f"batch-{size:03}-place-{place}", model(among_others(size, place)).logits[place]

    padded = among_others(2, 1, length + 7)
    mask = torch.ones_like(padded)
    mask[1, length:] = 0
    yield "padded", model(padded, attention_mask=mask).logits[1, :length]

    padded, mask = padded.roll(7, 1), mask.roll(7, 1)
    positions = (mask.cumsum(1) - 1).clamp(min=0)
    yield "padded-left", model(padded, attention_mask=mask, position_ids=positions).logits[1, 7:]

    # Releases of transformers differ in this name.
    cache_argument = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"
    for size in (1, 3):
        cache = {cache_argument: DynamicCache(config=model.config)}
        steps = [model(tokens, **cache).logits[-1] for tokens in among_others(size, size - 1).split(1, dim=1)]
        yield f"decoded-in-batch-{size}", torch.cat(steps)

    if prompt.is_cpu:
        usual = torch.get_num_threads()
        for threads in (1, 3, usual):
            torch.set_num_threads(threads)
            yield f"threads-{threads}", model(prompt[None]).logits[0]


def record(folder: Path, logits_by_run: Iterator[tuple[str, torch.Tensor]]) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for name, logits in logits_by_run:
        paths.append(folder / f"{name}.safetensors")
        save_file({"logits": logits.contiguous()}, paths[-1])
    return paths


def agree(*arguments: Path | str) -> bool:
    diff = subprocess.run(["repro-check", "diff", *arguments], stdout=subprocess.PIPE, text=True)
    if diff.returncode not in (0, 1):
        sys.exit("repro-check could not compare the runs")
    print("  repro-check diff:", diff.stdout.partition("\n")[0])
    return diff.returncode == 0


def compare(options: argparse.Namespace, out: Path) -> bool:
    model, prompt = load(options)
    with torch.inference_mode():
        stock = record(out / "stock", runs(model, prompt, options.batch_sizes))
        with repro.torch.enabled(strict=True):
            ours = record(out / "repro", runs(model, prompt, options.batch_sizes))

    for title, paths in (("Stock PyTorch", stock), ("With repro", ours)):
        same = agree(*paths)
        distinct = len({path.read_bytes() for path in paths})
        print(f"{title}: {'one result' if same else 'the results differ'} ({distinct} in {len(paths)} runs)")

    theirs, mine = (load_file(paths[0])["logits"].float() for paths in (stock, ours))
    tolerance = TOLERANCES[options.dtype] * theirs.abs().max().item()
    close = agree(stock[0], ours[0], "--atol", f"{tolerance:.3g}")
    print(
        f"The largest gap from stock PyTorch is {(mine - theirs).abs().max():.3g}; {tolerance:.3g} is allowed"
    )
    return same and close


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name or a folder")
    parser.add_argument("--random-weights", action="store_true", help="read only the model's configuration")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--dtype", choices=TOLERANCES, default="bfloat16")
    parser.add_argument("--attention", choices=["sdpa", "eager"], default="sdpa")
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[1, 2, 3, 8, 17])
    parser.add_argument("--out", type=Path, help="a folder in which to keep the logits")
    options = parser.parse_args()
    if min(options.batch_sizes) < 1:
        parser.error("batch sizes start at 1")
    if shutil.which("repro-check") is None:
        parser.error("repro-check is not on the PATH; `./build.sh demo` builds it into build/bin")
    with tempfile.TemporaryDirectory() as scratch:
        return 0 if compare(options, options.out or Path(scratch)) else 1


if __name__ == "__main__":
    sys.exit(main())
