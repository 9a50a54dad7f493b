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
from repro._tensors import FLOATS, hidden_from_dynamo
from repro.torch import _canonical, _covered, _lines, _subclasses, _uncovered
from repro.torch._operators import Function, in_forward_mode, retry_aligned
from repro.torch._report import NotOurs, report

_DENSE_KEYS = ("CPU", "CUDA")
_OTHER_KEYS = (
    "MkldnnCPU",
    *(kind + key for kind in ("Sparse", "SparseCsr", "NestedTensor") for key in _DENSE_KEYS),
)
_COMPOSITE_KEY = "CompositeImplicitAutograd"
_SUBCLASS_KEY = "Python"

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
    name = _uncovered.stem_of(operator.name())

    @hidden_from_dynamo
    def kernel(*args: Any, **kwargs: Any) -> Any:
        if _thread.reported or not _uncovered.order_matters(operator, args, kwargs):
            return stock.call_boxed(keys, *args, **kwargs)
        report(name, f"{operator} in {_uncovered.inexact_type(args, kwargs)}{layout}")
        _lines.note_origin(args)
        _thread.reported = True
        try:
            return stock.call_boxed(keys, *args, **kwargs)
        finally:
            _thread.reported = False

    return kernel


def _stock(key: str, operator: OpOverload) -> Function:
    if _uncovered.reduces(operator.name()):
        return _reporting(operator, key)
    return functools.partial(_kernel_now(operator, key).call_boxed, DispatchKeySet(_parse_key(key)))


def _noting_origin(inner: Function) -> Function:
    """For an operator that is not reported itself, but whose gradient is."""

    @hidden_from_dynamo
    def kernel(*args: Any, **kwargs: Any) -> Any:
        _lines.note_origin(args)
        return inner(*args, **kwargs)

    return kernel


def _otherwise(operator: OpOverload, key: str) -> Function | None:
    """The kernel for arguments that none of ours takes."""
    if operator in canonical(key):
        return _canonical.kernel_for(operator, *canonical(key)[operator], functools.partial(_stock, key))
    has_stock = torch._C._dispatch_has_computed_kernel_for_dispatch_key(operator.name(), key)
    return _reporting(operator, key) if has_stock else None


def _ours(operator: OpOverload, key: str, ours: Function) -> Function:
    otherwise = _otherwise(operator, key)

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


def takes_steps(args: tuple[Any, ...]) -> bool:
    has_floats = False
    for arg in args:
        for x in arg if isinstance(arg, list) else (arg,):
            if isinstance(x, Tensor):
                if x.layout is not torch.strided or x.is_nested or not (x.is_cuda or x.is_cpu):
                    return False
                has_floats = has_floats or x.dtype in FLOATS
    return has_floats


def _composite(operator: OpOverload, direct: Function, in_steps: Function | None) -> Function:
    stock = _kernel_now(operator, _COMPOSITE_KEY)

    @hidden_from_dynamo
    def kernel(keys: DispatchKeySet, *args: Any, **kwargs: Any) -> Any:
        differentiated = in_forward_mode() or (torch.is_grad_enabled() and torch._C._any_requires_grad(*args))
        try:
            if keys.raw_repr() in _PLAIN and not differentiated:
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


def _before_dtensor(operator: OpOverload, in_steps: Function) -> Function:
    """In inference mode a subclass gets the operator whole, and DTensor would shard it by PyTorch's steps."""
    to_subclass = _kernel_now(operator, _SUBCLASS_KEY)

    @hidden_from_dynamo
    def kernel(keys: DispatchKeySet, *args: Any, **kwargs: Any) -> Any:
        with contextlib.suppress(NotOurs):
            if _subclasses.is_dtensor(args[0]) and takes_steps(args):
                return in_steps(*args, **kwargs)
        return to_subclass.call_boxed(keys, *args, **kwargs)

    return kernel


@functools.cache
def covered(key: str) -> dict[OpOverload, Function]:
    kernels = _covered.KERNELS | (_covered.CPU_KERNELS if key == "CPU" else {})
    found = {_uncovered.find(f"aten::{name}"): kernel for name, kernel in kernels.items()}
    return {operator: kernel for operator, kernel in found.items() if operator is not None}


@functools.cache
def canonical(key: str) -> dict[OpOverload, tuple[OpOverload, _canonical.Rule]]:
    return {
        operator: (base, rule)
        for name, rule in _covered.CANONICAL.get(key, {}).items()
        for operator, base in _canonical.overloads(name, rule)
        if torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), key)  # a build may lack CUDA
    }


@functools.cache
def composites() -> dict[OpOverload, tuple[Function, Function | None]]:
    found = {_uncovered.find(f"aten::{name}"): kernels for name, kernels in _covered.COMPOSITES.items()}
    return {operator: kernels for operator, kernels in found.items() if operator is not None}


@functools.lru_cache(maxsize=1)
def _reported(operators: tuple[OpOverload, ...]) -> list[tuple[OpOverload, str]]:
    def is_reported(operator: OpOverload, key: str) -> bool:
        if key in _DENSE_KEYS and operator in covered(key):
            return False
        if operator in canonical(key):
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
    return [(operator, key) for operator in operators for key in keys if is_reported(operator, key)]


@functools.lru_cache(maxsize=1)
def _with_reported_gradients(operators: tuple[OpOverload, ...]) -> set[tuple[OpOverload, str]]:
    return {
        (forward, key)
        for operator, key in _reported(operators)
        if key in _DENSE_KEYS
        and (forward := _uncovered.forward_of(operator)) is not None
        and torch._C._dispatch_has_kernel_for_dispatch_key(forward.name(), key)
        and not _uncovered.reduces(forward.name())
    }


def _device_kernels() -> dict[tuple[OpOverload, str], Function]:
    reported = _reported(_uncovered.operators())
    kernels = {(operator, key): _reporting(operator, key) for operator, key in reported}
    for key in _DENSE_KEYS:
        for operator, ours in covered(key).items():
            kernels[operator, key] = _ours(operator, key, ours)
        for operator, (base, rule) in canonical(key).items():
            if operator not in covered(key):
                stock = functools.partial(_stock, key)
                kernels[operator, key] = _canonical.kernel_for(operator, base, rule, stock)
    for forward, key in _with_reported_gradients(_uncovered.operators()):
        kernels[forward, key] = _noting_origin(kernels.get((forward, key)) or _stock(key, forward))
    return kernels


def _kernels() -> Iterator[tuple[OpOverload, str, Function]]:
    for (operator, key), kernel in _device_kernels().items():
        yield operator, key, kernel
    for operator, (direct, in_steps) in composites().items():
        yield operator, _COMPOSITE_KEY, _composite(operator, direct, in_steps)
        if in_steps in (_subclasses.rms_norm, _subclasses.attention):
            yield operator, _SUBCLASS_KEY, _before_dtensor(operator, in_steps)


def install() -> None:
    kernels = list(_kernels())
    with contextlib.ExitStack() as stack, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        libraries = {
            namespace: stack.enter_context(torch.library._scoped_library(namespace, "IMPL"))
            for namespace in {operator.namespace for operator, _, _ in kernels}
        }
        for operator, key, kernel in kernels:
            # Some of PyTorch's own kernels are written in Python. They come back when ours go.
            libraries[operator.namespace].impl(
                operator, kernel, key, with_keyset=key in (_COMPOSITE_KEY, _SUBCLASS_KEY), allow_override=True
            )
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
