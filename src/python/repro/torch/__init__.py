"""Routes PyTorch's products and reductions through repro. docs/guide/pytorch.md lists them.

with repro.torch.enabled():
    logits = model(tokens).logits  # the same bits at any batch size
"""

from repro.torch._check import CheckReport, Difference, check
from repro.torch._report import UncoveredError, UncoveredWarning
from repro.torch._sampler import SeededSampler
from repro.torch._switch import disable, enable, enabled, is_enabled

__all__ = [
    "CheckReport",
    "Difference",
    "SeededSampler",
    "UncoveredError",
    "UncoveredWarning",
    "check",
    "disable",
    "enable",
    "enabled",
    "is_enabled",
]
