"""Finds the line of the user's program that a call, or a step of a backward pass, belongs to."""

import collections
import sys
import traceback
from types import FrameType
from typing import Any

import torch

_MOST_ORIGINS = 1 << 14
# By the number that autograd gives each of its nodes.
_origins: collections.OrderedDict[int, str] = collections.OrderedDict()


def frames() -> list[FrameType]:
    """The caller's, and then outwards."""
    return [frame for frame, _ in traceback.walk_stack(sys._getframe(1))]


def is_users(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] not in ("torch", "repro", "contextlib")


def depth_of_user() -> int:
    """A `stacklevel` for the caller's warning."""
    return next((depth for depth, frame in enumerate(frames()) if depth and is_users(frame)), 1)


def line_of(frame: FrameType) -> str:
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def users_line() -> str | None:
    """If that lies in an installed package, such as transformers, the program's own line follows."""
    lines = [line_of(frame) for frame in frames() if is_users(frame)]
    own = next((line for line in lines if "-packages" not in line and not line.startswith("<frozen")), None)
    return (lines[0] if own in (None, lines[0]) else f"{lines[0]} (called from {own})") if lines else None


def note_origin(args: tuple[Any, ...]) -> None:
    """For a kernel whose gradient may be reported. Autograd has just made its node."""
    if torch.is_grad_enabled() and torch._C._any_requires_grad(*args) and (line := users_line()):
        _origins[torch._C._autograd._get_sequence_nr() - 1] = line
        if len(_origins) > _MOST_ORIGINS:
            _origins.popitem(last=False)


def origin_of(node: Any) -> str:
    line = _origins.get(node._sequence_nr())
    return f"the call at {line}" if line else f"the step that made {node.name()}"
