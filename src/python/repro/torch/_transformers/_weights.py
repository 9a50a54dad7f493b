"""The weights that `eager` attention returns beside its output. Our kernels never store them."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only
from transformers.utils import output_capturing


def are_wanted(kind: str, module: Any, options: Any) -> bool:
    # A config is slow to read, and takes this setting only with eager attention.
    config = getattr(module, "config", None) if kind == "eager" else None
    if options.get("output_attentions") or getattr(config, "output_attentions", False):
        return True
    if torch.compiler.is_compiling():
        return False
    return any("attentions" in x for x in output_capturing._active_collector.get() or ())


def are_hooked(module: Any) -> bool:
    """transformers leaves hooks of its own on a model, but they keep the weights only if those are wanted."""
    hooks = getattr(module, "_forward_hooks", {}).values()
    return any(getattr(hook, "__module__", None) != output_capturing.__name__ for hook in hooks)


def outside_checkpoints() -> contextlib.AbstractContextManager[None]:
    """A checkpoint must save the same tensors when it runs again, whether or not these are still wanted."""
    if torch.compiler.is_compiling():
        return contextlib.nullcontext()
    return torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda x: x)


def with_gradient(out: Tensor, weights: Tensor | None, value: Tensor) -> tuple[Tensor, Tensor | None]:
    """Gives the weights the gradient that they would have if `out` came from them.

    Our kernel passes that gradient on already, so here it cancels before it reaches the queries and keys.
    """
    if weights is None or not weights.requires_grad or weights.shape[3:] != value.shape[2:3]:
        return out, weights
    returned = weights.clone()
    value = value.repeat_interleave(out.shape[2] // value.shape[1], 1)
    zeros = ((weights - returned).to(value.dtype) @ value).nan_to_num()
    return out - zeros.transpose(1, 2).to(out.dtype), returned


class LazyWeights(Tensor):
    """Computed only if something reads them, which few callers do unasked."""

    elements: Callable[[], Tensor]

    @staticmethod
    def __new__(cls: Any, compute: Callable[[Tensor], Tensor], key: Tensor) -> Any:
        if hasattr(key, "_dynamo_static_input_type"):  # a static cache, which later steps overwrite
            key = key.clone()
        weights: Any = Tensor._make_subclass(cls, torch.empty(0))
        weights.elements = functools.cache(lambda: compute(key))
        return weights

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = tree_map_only(LazyWeights, lambda x: x.elements(), (args, kwargs or {}))
        return function(*args, **kwargs)
