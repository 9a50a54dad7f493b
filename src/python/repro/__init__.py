"""Matrix products and reductions whose bits do not change with the batch size, the device or the run."""

import importlib
from types import ModuleType

from repro._library import VERSION, Error

__all__ = ["Error", "__version__"]
__version__ = VERSION


def __getattr__(name: str) -> ModuleType:
    # These import torch, which takes seconds.
    if name in ("torch", "distributed", "ops"):
        return importlib.import_module(f"repro.{name}")
    raise AttributeError(f"module 'repro' has no attribute {name!r}")
