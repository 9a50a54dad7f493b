"""Operators of our own, which autograd and the compilers treat as single steps."""

from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.utils._pytree import tree_flatten, tree_unflatten

from repro._library import Error
from repro._tensors import aligned, hidden_from_dynamo
from repro.torch._report import NotOurs

Function = Callable[..., Any]

_library = torch.library.Library("repro", "FRAGMENT")


def retry_aligned(refusal: Error, kernel: Function, args: Any, kwargs: Any) -> Any:
    """Runs the kernel on copies of its misaligned tensors. Waiting for a refusal keeps other calls fast."""
    given, structure = tree_flatten((args, kwargs))
    copies = [aligned(x) if isinstance(x, torch.Tensor) else x for x in given]
    if all(x is copy for x, copy in zip(given, copies, strict=True)):
        raise refusal
    args, kwargs = tree_unflatten(copies, structure)
    result = kernel(*args, **kwargs)
    # An in-place or `out=` overload returns the tensor that it wrote.
    return next((x.copy_(result) for x, copy in zip(given, copies, strict=True) if copy is result), result)


def define(
    schema: str, kernel: Function, fake: Function, gradient: tuple[Function, Function] | None = None
) -> Function:
    """`gradient` is a function that saves what the other, the backward function, needs."""
    name = schema.partition("(")[0]
    _library.define(schema)

    @hidden_from_dynamo
    def run(*args: Any, **kwargs: Any) -> Any:
        with torch.no_grad():
            try:
                return kernel(*args, **kwargs)
            except Error as refusal:
                return retry_aligned(refusal, kernel, args, kwargs)

    _library.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"repro::{name}", fake, lib=_library)
    if gradient is not None:
        torch.library.register_autograd(
            f"repro::{name}", gradient[1], setup_context=gradient[0], lib=_library
        )
    operator: Function = getattr(torch.ops.repro, name).default
    return operator


def in_forward_mode() -> bool:
    return forward_ad._current_level >= 0


def are_usable() -> bool:
    """These operators have no rules for forward-mode derivatives or `torch.func`."""
    return not (in_forward_mode() or torch._C._are_functorch_transforms_active())


def check_usable() -> None:
    if not are_usable():
        raise NotOurs
