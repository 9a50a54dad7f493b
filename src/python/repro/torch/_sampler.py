"""Seeded sampling for transformers' `generate`."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from repro import ops


class SeededSampler:
    """A logits processor that draws each request's token from its logits, its seed and its position alone.

    It leaves that token with the logarithm of the probability that it was drawn with, and all others with
    minus infinity. Pass `do_sample=False` to `generate`, so that nothing else samples or filters.

    Args:
        seeds: one for each request.
        attention_mask: that of the prompts. A position does not count their padding.
        temperature, top_k, top_p, min_p: as for `repro.ops.sample`; each a number, or one for each request.
    """

    def __init__(
        self,
        seeds: Sequence[int] | Tensor,
        attention_mask: Tensor,
        *,
        temperature: float | Tensor = 1.0,
        top_k: int | Tensor = 0,
        top_p: float | Tensor = 1.0,
        min_p: float | Tensor = 0.0,
    ) -> None:
        self._seeds = torch.as_tensor(seeds)
        if attention_mask.ndim != 2 or self._seeds.shape != attention_mask.shape[:1]:
            raise ValueError(
                f"expected a seed for each row of the mask, but got {list(self._seeds.shape)} seeds "
                f"and a mask of {list(attention_mask.shape)}"
            )
        self._padding = (attention_mask == 0).sum(1)
        self._options = {"temperature": temperature, "top_k": top_k, "top_p": top_p, "min_p": min_p}

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        if len(scores) != len(self._seeds):
            raise ValueError(
                f"the sampler has {len(self._seeds)} seeds, but got {len(scores)} rows of logits"
            )
        device = scores.device
        self._seeds, self._padding = self._seeds.to(device), self._padding.to(device)
        options: dict[str, Any] = {
            name: x.to(device) if isinstance(x, Tensor) else x for name, x in self._options.items()
        }
        logprobs, positions = scores.new_empty(len(scores)), input_ids.shape[1] - self._padding
        tokens = ops.sample(scores.detach(), self._seeds, positions, logprobs_out=logprobs, **options)
        return torch.full_like(scores, -math.inf).scatter_(1, tokens[:, None], logprobs[:, None])
