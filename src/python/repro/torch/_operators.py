"""Operators of our own, which autograd and the compilers treat as single steps."""

from collections.abc import Callable
from typing import Any

import torch
from torch._C._dynamo.eval_frame import _FrameAction, _FrameExecStrategy, set_code_exec_strategy
from torch.autograd import forward_ad

from repro.torch._report import NotOurs

Function = Callable[..., Any]

_library = torch.library.Library("repro", "FRAGMENT")


def hidden_from_dynamo(kernel: Function) -> Function:
    """Dynamo would compile a Python kernel that runs between two graphs. Unlike `disable`, this is free."""
    set_code_exec_strategy(kernel.__code__, _FrameExecStrategy(_FrameAction.SKIP, _FrameAction.SKIP))
    return kernel


def define(
    schema: str, kernel: Function, fake: Function, gradient: tuple[Function, Function] | None = None
) -> Function:
    """`gradient` is a function that saves what the other, the backward function, needs."""
    name = schema.partition("(")[0]
    _library.define(schema)

    @hidden_from_dynamo
    def run(*args: Any, **kwargs: Any) -> Any:
        with torch.no_grad():
            return kernel(*args, **kwargs)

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


def check_usable() -> None:
    """These operators have no rules for forward-mode derivatives or `torch.func`."""
    if in_forward_mode() or torch._C._are_functorch_transforms_active():
        raise NotOurs
