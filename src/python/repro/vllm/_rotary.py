"""The cosines and sines of rotary embeddings, as transformers computes them under `repro.torch`."""

import contextlib
from typing import Any

import torch
from torch import Tensor
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

from repro import ops
from repro.torch import _routing, is_enabled

# With the others, a position's angle depends on the longest sequence in the batch.
TYPES = ("default", "linear", "llama3", "yarn")


def _frequencies(config: Any) -> tuple[Tensor, float]:
    parameters, width = config.rope_parameters, config.head_dim
    with contextlib.ExitStack() as stack, torch.device("cpu"):
        if not is_enabled():
            # PyTorch's own pow differs among machines. `enabled` would also leave its hooks in the compiler.
            _routing.install()
            stack.callback(_routing.uninstall)
        if parameters["rope_type"] == "default":
            return 1.0 / parameters["rope_theta"] ** (torch.arange(0, width, 2).float() / width), 1.0
        frequencies, scale = ROPE_INIT_FUNCTIONS[parameters["rope_type"]](config)
        return frequencies, scale


def tables(config: Any, length: int, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """A row for each position and a column for each pair, on the default device."""
    frequencies, scale = _frequencies(config)
    positions = torch.arange(length).float()
    angles = positions[:, None] * frequencies.to(positions.device)
    return (ops.unary(angles, "cos") * scale).to(dtype), (ops.unary(angles, "sin") * scale).to(dtype)
