"""Turns routing on and off."""

import contextlib
import os
import threading
from collections.abc import Iterable, Iterator

import torch

from repro._library import Arithmetic, Mode
from repro.torch import _compile, _routing, _settings, _transformers

_lasting = _settings.Scope(_settings.DEFAULT, thread=None)
_lock = threading.Lock()


@contextlib.contextmanager
def enabled(
    *,
    mode: Mode = "ordered",
    split_k: int = 1,
    arithmetic: Arithmetic | None = None,
    strict: bool = False,
    allow: Iterable[str] = (),
) -> Iterator[None]:
    """Routes operations, in every thread, for the length of a `with` block or of a decorated function.

    A routed operator's result for one row depends only on that row's inputs and these settings: not on the
    batch, the layout, the number of threads or the run.

    Args:
        mode: "exact" rounds each product and sum once. Softmax, norms and attention are always ordered.
        split_k: the number of leaves, a power of two, of a product with a weight matrix.
        arithmetic: that of 8- and 16-bit floats. None is the GPU's own, and "hopper" on a CPU.
        strict: a reduction that repro does not cover raises `UncoveredError`, rather than warning.
        allow: the names, or patterns with `*`, of uncovered operators that may run unreported.
    """
    scope = _settings.Scope(_settings.parse(mode, split_k, arithmetic, strict, allow), threading.get_ident())
    _change(opening=scope)
    try:
        yield
    finally:
        _change(closing=scope)


def enable(
    *,
    mode: Mode = "ordered",
    split_k: int = 1,
    arithmetic: Arithmetic | None = None,
    strict: bool = False,
    allow: Iterable[str] = (),
) -> None:
    """Routes operations, in every thread, until `disable`. The arguments are those of `enabled`."""
    _lasting.settings = _settings.parse(mode, split_k, arithmetic, strict, allow)
    _change(closing=_lasting, opening=_lasting)


def disable() -> None:
    """Undoes `enable`. Open `enabled` blocks stay in force."""
    _change(closing=_lasting)


def is_enabled() -> bool:
    """Whether `enable`, or a block in any thread, is in force."""
    return bool(_settings.scopes)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _change(*, closing: _settings.Scope | None = None, opening: _settings.Scope | None = None) -> None:
    with _lock:
        scopes = [scope for scope in _settings.scopes if scope is not closing]
        if opening is not None:
            scopes.insert(0 if opening is _lasting else len(scopes), opening)
        if scopes and not _settings.scopes:
            _compile.attach()
            _routing.install()
        elif not scopes:
            _routing.uninstall()
        _transformers.route(bool(scopes))
        _settings.adopt(scopes)


os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
