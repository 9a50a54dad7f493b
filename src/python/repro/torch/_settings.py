"""The options in force, and whose they are when several blocks are open."""

import dataclasses
from threading import get_ident
from typing import NamedTuple

import torch

from repro._library import ARITHMETICS, MODES


class Settings(NamedTuple):
    mode: int = MODES["ordered"]
    split_k: int = 1
    arithmetic: int = ARITHMETICS[None]
    strict: bool = False


@dataclasses.dataclass(eq=False)
class Scope:
    settings: Settings
    thread: int | None


DEFAULT = Settings()

# Oldest first. Both are replaced whole, so reading them needs no lock.
scopes: list[Scope] = []
_innermost: dict[int | None, Settings] = {}


def parse(mode: str, split_k: int, arithmetic: str | None, strict: bool) -> Settings:
    if mode not in MODES:
        raise ValueError(f"mode is {mode!r}, but must be one of {list(MODES)}")
    if arithmetic not in ARITHMETICS:
        raise ValueError(f"arithmetic is {arithmetic!r}, but must be one of {list(ARITHMETICS)}")
    if not isinstance(split_k, int) or not 0 < split_k < 2**63 or split_k.bit_count() != 1:
        raise ValueError(f"split_k is {split_k!r}, but must be a power of two")
    return Settings(MODES[mode], split_k, ARITHMETICS[arithmetic], bool(strict))


def adopt(new_scopes: list[Scope]) -> None:
    global scopes, _innermost
    _innermost = {scope.thread: scope.settings for scope in new_scopes}
    scopes = new_scopes


def current() -> Settings:
    own = _innermost.get(get_ident())
    if own is not None:
        return own
    open_scopes = scopes
    if not open_scopes:
        return DEFAULT
    # A GPU's backward pass runs on autograd's threads, for a caller who waits in its block.
    in_backward = torch._C._current_graph_task_id() != -1
    return open_scopes[-1 if in_backward else 0].settings
