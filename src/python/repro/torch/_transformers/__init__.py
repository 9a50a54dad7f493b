"""Gives transformers' models our attention and fused layers, once the program imports transformers."""

import contextlib
import importlib
import importlib.util
import sys
import threading
import warnings
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from repro.torch._transformers import _layers

_MODULE = "transformers.modeling_utils"
_OLDEST = (5, 17)

_lock = threading.Lock()
_installed = contextlib.ExitStack()
_hooks: ModuleType | None = None
_wanted = False


def route(wanted: bool) -> None:
    """Whether models get our attention in place of `sdpa` and `eager`."""
    global _wanted
    with _lock:
        if wanted != _wanted and _hooks is not None:
            _installed.close()
            if wanted:
                _hooks.install(_installed)
                for name in _layers.MODULES & sys.modules.keys():
                    _layers.install(sys.modules[name], _installed)
        _wanted = wanted


def _fuse(module: ModuleType) -> None:
    with _lock:
        if _wanted and _hooks is not None:
            _layers.install(module, _installed)


def _attach() -> None:
    global _hooks
    version = sys.modules["transformers"].__version__
    if tuple(map(int, version.split(".")[:2])) < _OLDEST:
        return
    try:
        hooks = importlib.import_module(f"{__name__}._hooks")
    except (ImportError, AttributeError) as error:
        warnings.warn(f"repro cannot give transformers {version} its attention: {error}", stacklevel=2)
        return
    with _lock:
        _hooks = hooks
        hooks.register_name()
        if _wanted:
            hooks.install(_installed)


class _AfterImport:
    """A finder that finds nothing of its own, but attaches once one of those modules has run."""

    finding = False

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if (name != _MODULE and name not in _layers.MODULES) or self.finding:
            return None
        self.finding = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.finding = False
        if spec is None:
            return None
        run = spec.loader.exec_module

        def run_and_attach(module: ModuleType) -> None:
            run(module)
            if module.__name__ == _MODULE:
                _attach()
            elif module.__name__ in _layers.MODULES:
                _fuse(module)

        spec.loader.exec_module = run_and_attach
        found: ModuleSpec = spec
        return found


if _MODULE in sys.modules:
    _attach()
sys.meta_path.insert(0, _AfterImport())
