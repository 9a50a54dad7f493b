"""The options in force, and whose they are when several blocks are open."""

import dataclasses
from threading import get_ident
from typing import NamedTuple

import torch

from repro._library import ARITHMETICS, MODES, check_split_k, code_of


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
    check_split_k(split_k)
    return Settings(
        code_of("mode", mode, MODES), split_k, code_of("arithmetic", arithmetic, ARITHMETICS), bool(strict)
    )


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
