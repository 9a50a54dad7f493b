"""Runs one of PyTorch's own kernels in one canonical way, in all of its overloads.

A `Rule` says which calls need that, and how it is done. Other calls go straight to PyTorch's kernel.
"""

import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._ops import OpOverload

from repro._tensors import FLOATS, hidden_from_dynamo
from repro.torch._arguments import store, store_in_place
from repro.torch._operators import Function


class Rule(NamedTuple):
    applies: Callable[..., bool]  # takes the operator's arguments
    compute: Function  # takes PyTorch's kernel, and then the arguments
    writes: bool = False  # `compute` also serves the overloads that write to an argument


class _Thread(threading.local):
    computing = False  # PyTorch's kernel may call another overload of its operator


_thread = _Thread()
_WIDEST = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}


def _inputs(operator: OpOverload) -> list[tuple[str, str]]:
    return [(arg.name, str(arg.type)) for arg in operator._schema.arguments if not arg.is_out]


def _overloads(packet: str) -> list[OpOverload]:
    found = getattr(torch.ops.aten, packet, None)
    candidates = [getattr(found, name) for name in found.overloads()] if found else []
    return [
        operator
        for operator in candidates
        if torch._C._dispatch_has_kernel(operator.name())
        and torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), "CPU")
    ]


def overloads(name: str, rule: Rule) -> Iterator[tuple[OpOverload, OpOverload]]:
    """Each overload of "add" or "clamp.Tensor", in place and `out=` too, with its plain overload."""
    packet, _, only = name.partition(".")
    family = _overloads(packet) + _overloads(packet + "_")
    for base in family:
        if rule.writes:
            yield base, base
        elif not base._schema.is_mutable and only in ("", base._overloadname):
            yield from ((operator, base) for operator in family if _inputs(operator) == _inputs(base))


def _new_scalar(x: complex) -> Tensor:
    dtype = torch.uint64 if type(x) is int and x >= 2**63 else _WIDEST[type(x)]
    scalar = torch.scalar_tensor(x, dtype=dtype, device="cpu")
    scalar.stands_for_number = True  # type: ignore[attr-defined]
    return scalar


def is_number(x: Tensor) -> bool:
    """Whether the caller gave a number, rather than a tensor with no dimensions."""
    return hasattr(x, "stands_for_number")


_known_scalar = functools.lru_cache(maxsize=256, typed=True)(_new_scalar)


def _as_tensor(x: Any) -> Tensor:
    if isinstance(x, Tensor):
        return x
    # A cache would take -0 for +0.
    return _new_scalar(x) if x == 0 or type(x) is complex else _known_scalar(x)


def _taking_numbers(kernel: Function, functional: Function, finish: Function) -> Function:
    """The 2 of `x * 2` reaches Python as a number, and cannot be handed back as one.

    A tensor with no dimensions stands in for it. That has the same say in the result's type as long as the
    other operand has dimensions, and a type of the result's kind.
    """

    @hidden_from_dynamo
    def with_tensors(a: Any, b: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(a, Tensor) and isinstance(b, Tensor):
            return kernel(a, b, *args, **kwargs)
        if isinstance(a, Tensor) and a.ndim and a.dtype in FLOATS:
            return kernel(a, _as_tensor(b), *args, **kwargs)
        dtype, pair = torch.result_type(a, b), [_as_tensor(a), _as_tensor(b)]
        if torch.result_type(*pair) is dtype:
            return kernel(*pair, *args, **kwargs)
        other = isinstance(b, Tensor)
        pair[other] = pair[other].to(dtype).unsqueeze(0)
        return finish(lambda *given, **named: functional(*given, **named).squeeze_(0), pair, a, args, kwargs)

    return with_tensors


def kernel_for(
    operator: OpOverload, base: OpOverload, rule: Rule, stock_of: Callable[[OpOverload], Function]
) -> Function:
    stock, base_stock, name = stock_of(operator), stock_of(base), operator.overloadpacket.__name__
    outs = [arg.name for arg in operator._schema.arguments if arg.is_out and operator is not base]

    def compute(*args: Any, **kwargs: Any) -> Any:
        _thread.computing = True
        try:
            return rule.compute(base_stock, *args, **kwargs)
        finally:
            _thread.computing = False

    def functional(*args: Any, **kwargs: Any) -> Any:
        return (compute if rule.applies(*args, **kwargs) else base_stock)(*args, **kwargs)

    def finish(function: Function, first: Any, target: Any, rest: Any, kwargs: dict[str, Any]) -> Any:
        """Calls a function that returns its result, and puts that where this overload does."""
        targets = [kwargs.pop(out) for out in outs]
        result = function(*first, *rest, **kwargs)
        if operator is base:
            return result
        if not targets:
            return store_in_place(name, result, target)
        if len(targets) == 1:
            return store(name, result, targets[0], casts=True)
        return tuple(store(name, part, out) for part, out in zip(result, targets, strict=True))

    @hidden_from_dynamo
    def kernel(*args: Any, **kwargs: Any) -> Any:
        if rule.applies(*args, **kwargs) and not _thread.computing:
            return finish(compute, args, args[0], (), kwargs)
        return stock(*args, **kwargs)

    binary = [kind for _, kind in _inputs(operator)[:2]] == ["Tensor", "Tensor"]
    return _taking_numbers(kernel, functional, finish) if binary else kernel
