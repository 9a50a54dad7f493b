"""Puts our kernels into PyTorch's dispatcher, and takes them out. Other operators pay nothing."""

import contextlib
import functools
import threading
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch import DispatchKey, DispatchKeySet, Tensor
from torch._ops import OpOverload

from repro._library import Error
from repro._views import FLOATS
from repro.torch import _covered, _uncovered
from repro.torch._operators import Function, hidden_from_dynamo, in_forward_mode, retry_aligned
from repro.torch._report import NotOurs, report

_DENSE_KEYS = ("CPU", "CUDA")
_OTHER_KEYS = (
    "MkldnnCPU",
    *(kind + key for kind in ("Sparse", "SparseCsr", "NestedTensor") for key in _DENSE_KEYS),
)
_COMPOSITE_KEY = "CompositeImplicitAutograd"

# The dispatch keys of ordinary tensors, with and without inference mode.
_PLAIN = {
    keys.raw_repr()
    for dense, autograd in (
        (DispatchKey.CPU, DispatchKey.AutogradCPU),
        (DispatchKey.CUDA, DispatchKey.AutogradCUDA),
    )
    for keys in (DispatchKeySet(dense), DispatchKeySet(dense).add(autograd))
}


class _Thread(threading.local):
    reported = False  # the operator that is running; its inner steps need no report of their own


_parse_key = functools.cache(torch._C._dispatch_key_parse)
_thread = _Thread()
_installed = contextlib.ExitStack()
_retired: list[object] = []


def _kernel_now(operator: OpOverload, key: str) -> Any:
    # An alias has no slot of its own in the table, but fills the CPU's.
    return torch.library.get_kernel(operator, _parse_key("CPU" if key == _COMPOSITE_KEY else key))


def _reporting(operator: OpOverload, key: str) -> Function:
    stock, keys = _kernel_now(operator, key), DispatchKeySet(_parse_key(key))
    layout = "" if key in _DENSE_KEYS else f" with {key} tensors"

    @hidden_from_dynamo
    def kernel(*args: Any, **kwargs: Any) -> Any:
        if _thread.reported or not _uncovered.order_matters(operator, args, kwargs):
            return stock.call_boxed(keys, *args, **kwargs)
        report(f"{operator} in {_uncovered.inexact_type(args, kwargs)}{layout}")
        _thread.reported = True
        try:
            return stock.call_boxed(keys, *args, **kwargs)
        finally:
            _thread.reported = False

    return kernel


def _ours(operator: OpOverload, key: str, ours: Function) -> Function:
    has_stock = torch._C._dispatch_has_computed_kernel_for_dispatch_key(operator.name(), key)
    otherwise = _reporting(operator, key) if has_stock else None

    @hidden_from_dynamo
    def kernel(*args: Any, **kwargs: Any) -> Any:
        try:
            return ours(*args, **kwargs)
        except Error as refusal:
            return retry_aligned(refusal, ours, args, kwargs)
        except NotOurs:
            if otherwise is None:
                raise NotImplementedError(f"{operator} has no {key} kernel for these arguments") from None
        return otherwise(*args, **kwargs)

    return kernel


def _is_differentiated(args: tuple[Any, ...]) -> bool:
    if in_forward_mode():
        return True
    return torch.is_grad_enabled() and any(isinstance(arg, Tensor) and arg.requires_grad for arg in args)


def takes_steps(args: tuple[Any, ...]) -> bool:
    return args[0].dtype in FLOATS and all(
        arg.layout is torch.strided and not arg.is_nested and arg.device.type in ("cpu", "cuda")
        for arg in args
        if isinstance(arg, Tensor)
    )


def _composite(operator: OpOverload, direct: Function, in_steps: Function | None) -> Function:
    stock = _kernel_now(operator, _COMPOSITE_KEY)

    @hidden_from_dynamo
    def kernel(keys: DispatchKeySet, *args: Any, **kwargs: Any) -> Any:
        try:
            if keys.raw_repr() in _PLAIN and not _is_differentiated(args):
                try:
                    return direct(*args, **kwargs)
                except Error as refusal:
                    return retry_aligned(refusal, direct, args, kwargs)
            if in_steps is not None and takes_steps(args):
                return in_steps(*args, **kwargs)
        except NotOurs:
            pass
        # PyTorch's own steps are each routed or reported in their turn.
        return stock.call_boxed(keys, *args, **kwargs)

    return kernel


@functools.cache
def covered(key: str) -> dict[OpOverload, Function]:
    kernels = _covered.KERNELS | (_covered.CPU_KERNELS if key == "CPU" else {})
    found = {_uncovered.find(f"aten::{name}"): kernel for name, kernel in kernels.items()}
    return {operator: kernel for operator, kernel in found.items() if operator is not None}


@functools.cache
def composites() -> dict[OpOverload, tuple[Function, Function | None]]:
    found = {_uncovered.find(f"aten::{name}"): kernels for name, kernels in _covered.COMPOSITES.items()}
    return {operator: kernels for operator, kernels in found.items() if operator is not None}


@functools.cache
def _reported() -> list[tuple[OpOverload, str]]:
    def is_reported(operator: OpOverload, key: str) -> bool:
        if key in _DENSE_KEYS and operator in covered(key):
            return False
        if torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), key):
            return True
        if torch.Tag.generated in operator.tags:
            return False  # it only calls another overload
        # Where a report depends on the arguments, as index_put's does, the innermost operator's is enough.
        generic = any(
            torch._C._dispatch_has_kernel_for_dispatch_key(
                operator.name(), f"CompositeExplicitAutograd{kind}"
            )
            for kind in ("", "NonFunctional")
        )
        return key in _DENSE_KEYS and generic and not _uncovered.conditions(operator)

    keys = (*_DENSE_KEYS, *_OTHER_KEYS)
    return [
        (operator, key) for operator in _uncovered.operators() for key in keys if is_reported(operator, key)
    ]


def _kernels() -> Iterator[tuple[OpOverload, str, Function]]:
    for operator, key in _reported():
        yield operator, key, _reporting(operator, key)
    for key in _DENSE_KEYS:
        for operator, ours in covered(key).items():
            yield operator, key, _ours(operator, key, ours)
    for operator, (direct, in_steps) in composites().items():
        yield operator, _COMPOSITE_KEY, _composite(operator, direct, in_steps)


def install() -> None:
    kernels = list(_kernels())
    with contextlib.ExitStack() as stack, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        libraries = {
            namespace: stack.enter_context(torch.library._scoped_library(namespace, "IMPL"))
            for namespace in {operator.namespace for operator, _, _ in kernels}
        }
        for operator, key, kernel in kernels:
            libraries[operator.namespace].impl(operator, kernel, key, with_keyset=key == _COMPOSITE_KEY)
        stack.callback(_retire, kernels)
        # nn.MultiheadAttention's fused path would go around us.
        stack.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
        torch.backends.mha.set_fastpath_enabled(False)
        _installed.push(stack.pop_all())


def _retire(kernels: list[tuple[OpOverload, str, Function]]) -> None:
    # Another thread may be inside one of them, or waiting to enter it. These references keep them alive.
    if threading.active_count() > 1:
        _retired[:] = [_kernel_now(operator, key) for operator, key, _ in kernels]


def uninstall() -> None:
    _installed.close()
