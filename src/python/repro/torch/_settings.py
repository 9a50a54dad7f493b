"""The options in force, and whose they are when several blocks are open."""

import dataclasses
from collections.abc import Iterable
from threading import get_ident
from typing import NamedTuple

import torch

from repro import ops
from repro._library import MODES, Arithmetic, Error, Mode, check_split_k, code_of
from repro._tensors import FP8, HALVES

# What each setting means for 8-bit floats, which have no `ieee`.
_FOR_FP8: dict[Arithmetic | None, Arithmetic | None] = {
    None: None,
    "hopper": "hopper",
    "hopper_f16": "hopper_f16",
    "ampere": "ampere_f16",
    "ieee": "hopper",
}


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
    code_of("arithmetic", arithmetic, _FOR_FP8)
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


def for_halves(setting: Arithmetic | None) -> Arithmetic | None:
    return "hopper" if setting == "hopper_f16" else setting


def own_setting(device: torch.device) -> Arithmetic | None:
    """The one that gives a device's default bits anywhere, or None if it has no tensor cores that we know."""
    try:
        arithmetic = ops.default_arithmetic(device, torch.float8_e4m3fn)
    except Error:
        return None
    return "ampere" if arithmetic == "ampere_f16" else arithmetic


def for_product(a: torch.Tensor) -> tuple[Mode, int, Arithmetic | None]:
    """The mode, `split_k` and arithmetic of a product of a's type."""
    mode, split_k, arithmetic, _, _ = _innermost.get(get_ident()) or _of_other_threads()
    dtype = a.dtype
    if dtype in HALVES:
        return mode, split_k, for_halves(arithmetic)
    if dtype in FP8:
        return mode, split_k, _FOR_FP8[arithmetic]
    if dtype is torch.float32 and a.is_cuda and torch.backends.cuda.matmul.fp32_precision == "tf32":
        return mode, split_k, for_halves(own_setting(a.device))
    return mode, split_k, None
