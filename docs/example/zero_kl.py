"""A sampler's logprobs equal those of a trainer that packs the same sequences. Needs transformers.

The sampler pads its prompts on the left, and decodes a token at a time from a cache. The trainer packs the
finished sequences into one row, and records gradients. On-policy learning assumes that the two agree.
"""

import argparse
import sys
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

import repro.torch

PROMPTS = ["The sum of", "A short story about a lighthouse:", "Why is the sky blue? Because"]


def load(options: argparse.Namespace) -> tuple[Any, list[Tensor]]:
    torch.manual_seed(0)
    dtype = getattr(torch, options.dtype)
    if options.random_weights:
        with torch.device(options.device):
            model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(options.model), dtype=dtype)
        prompts = [torch.randint(model.config.vocab_size, (len(text),)) for text in PROMPTS]
    else:
        model = AutoModelForCausalLM.from_pretrained(options.model, dtype=dtype)
        prompts = [
            torch.tensor(ids) for ids in AutoTokenizer.from_pretrained(options.model)(PROMPTS).input_ids
        ]
    return model.to(options.device), [prompt.to(options.device) for prompt in prompts]


def sample(model: Any, prompts: list[Tensor], count: int) -> tuple[list[Tensor], Tensor]:
    """The finished sequences, and the logprobs of the whole vocabulary at each new token."""
    mask = pad_sequence([torch.ones_like(x) for x in prompts], batch_first=True, padding_side="left")
    result = model.eval().generate(
        pad_sequence(prompts, batch_first=True, padding_side="left"),
        attention_mask=mask,
        logits_processor=[repro.torch.SeededSampler(range(len(prompts)), mask)],
        do_sample=False,
        max_new_tokens=count,
        min_new_tokens=count,
        return_dict_in_generate=True,
        output_logits=True,
    )
    sequences = [row[-len(prompt) - count :] for row, prompt in zip(result.sequences, prompts, strict=True)]
    return sequences, torch.stack(result.logits, 1).log_softmax(-1)


def score(model: Any, sequences: list[Tensor], count: int) -> Tensor:
    """The same logprobs, as a trainer computes them."""
    positions = torch.cat([torch.arange(len(x), device=x.device) for x in sequences])
    logits = model(torch.cat(sequences)[None], position_ids=positions[None], use_cache=False).logits[0]
    of_new_tokens = [x[-count - 1 : -1] for x in logits.split([len(x) for x in sequences])]
    return torch.stack(of_new_tokens).float().log_softmax(-1)


def agree(title: str, model: Any, trainer: Any, prompts: list[Tensor], count: int) -> bool:
    sequences, sampled = sample(model, prompts, count)
    gaps = sampled.double() - score(trainer.train(), sequences, count).detach()
    divergence = (sampled.exp() * gaps).sum(-1).mean()
    print(f"{title}: KL {divergence:.3g}; {gaps.count_nonzero()} of {gaps.numel()} logprobs differ")
    return not gaps.any()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name or a folder")
    parser.add_argument("--random-weights", action="store_true", help="read only the model's configuration")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--dtype", choices=["bfloat16", "float16", "float32"], default="bfloat16")
    parser.add_argument("--tokens", type=int, default=32, help="to sample for each prompt")
    parser.add_argument("--compile", action="store_true", help="run the trainer under torch.compile")
    options = parser.parse_args()
    if options.tokens < 1:
        parser.error("--tokens starts at 1")
    model, prompts = load(options)
    agree("Stock PyTorch", model, model, prompts, options.tokens)
    with repro.torch.enabled(strict=True):
        trainer = torch.compile(model) if options.compile else model
        return 0 if agree("With repro", model, trainer, prompts, options.tokens) else 1


if __name__ == "__main__":
    sys.exit(main())
