"""The options in force, and whose they are when several blocks are open."""

import dataclasses
from collections.abc import Iterable
from threading import get_ident
from typing import NamedTuple

import torch

from repro import ops
from repro._library import ARITHMETICS, MODES, Arithmetic, Mode, check_split_k, code_of
from repro._tensors import HALVES


class Settings(NamedTuple):
    mode: Mode = "ordered"
    split_k: int = 1
    arithmetic: Arithmetic | None = None
    strict: bool = False
    allow: tuple[str, ...] = ()


@dataclasses.dataclass(eq=False)
class Scope:
    settings: Settings
    thread: int | None


DEFAULT = Settings()

# Oldest first. Both are replaced whole, so reading them needs no lock.
scopes: list[Scope] = []
_innermost: dict[int | None, Settings] = {}


def parse(
    mode: Mode, split_k: int, arithmetic: Arithmetic | None, strict: bool, allow: Iterable[str]
) -> Settings:
    code_of("mode", mode, MODES)
    code_of(
        "arithmetic", arithmetic, {name: ARITHMETICS[name] for name in (None, "hopper", "ampere", "ieee")}
    )
    names = tuple(allow)
    if isinstance(allow, str) or not all(isinstance(name, str) for name in names):
        raise ValueError(f'allow is {allow!r}, but must be a list of names, such as ["cumprod"]')
    return Settings(mode, check_split_k(split_k), arithmetic, bool(strict), names)


def adopt(new_scopes: list[Scope]) -> None:
    global scopes, _innermost
    _innermost = {scope.thread: scope.settings for scope in new_scopes}
    scopes = new_scopes


def current() -> Settings:
    return _innermost.get(get_ident()) or _of_other_threads()


def _of_other_threads() -> Settings:
    open_scopes = scopes
    if not open_scopes:
        return DEFAULT
    # A GPU's backward pass runs on autograd's threads, for a caller who waits in its block.
    in_backward = torch._C._current_graph_task_id() != -1
    return open_scopes[-1 if in_backward else 0].settings


def for_product(a: torch.Tensor) -> tuple[Mode, int, Arithmetic | None]:
    """The mode, `split_k` and arithmetic of a product of a's type. The settings name that of 16-bit types."""
    mode, split_k, arithmetic, _, _ = _innermost.get(get_ident()) or _of_other_threads()
    dtype = a.dtype
    if dtype in HALVES:
        return mode, split_k, arithmetic
    if dtype is torch.float32 and a.is_cuda and torch.backends.cuda.matmul.fp32_precision == "tf32":
        return mode, split_k, ops.default_arithmetic(a.device, torch.bfloat16)
    return mode, split_k, None
