"""A plug-in that makes vLLM's tokens and logprobs reproducible. docs/guide/vllm.md describes it.

vLLM calls `register` by its entry point, in each of its processes. Only `_engine`, `_model`, `_attention`,
`_sampler` and `_ranks` import vLLM.
"""

import importlib.metadata
import os

from repro._library import Error, check_split_k

__all__ = ["register"]

# The plug-in leans on vLLM's internals, which change with every release.
_RELEASES = ("0.26", "0.36")


def register() -> None:
    """Does nothing unless REPRO_VLLM is 1."""
    switch = os.environ.get("REPRO_VLLM") or "0"
    if switch == "0":
        return
    if switch != "1":
        raise Error(f"repro: REPRO_VLLM is {switch!r}, but must be 0 or 1")
    version = importlib.metadata.version("vllm")
    if ".".join(version.split(".")[:2]) not in _RELEASES:
        raise Error(f"repro: vLLM is {version}, but the plug-in knows only {' and '.join(_RELEASES)}")
    split_k = os.environ.get("REPRO_VLLM_SPLIT_K") or "1"
    try:
        leaves = check_split_k(int(split_k))
    except ValueError:
        raise Error(f"repro: REPRO_VLLM_SPLIT_K is {split_k!r}, but must be a power of two") from None

    from repro.vllm import _engine

    _engine.attach(leaves)
