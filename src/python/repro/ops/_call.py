"""The one path from a function of `repro.ops` to the C library.

An operation has a planner, which sees its options and its tensors' layouts, but no tensor. It checks them and
fills in the C function's struct, all but the addresses. Plans are cached, so a repeated call does little more
than put the addresses in.
"""

import ctypes
import functools
import itertools
import struct
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from repro._contexts import context_for
from repro._library import ARITHMETICS, Arithmetic, Error, check, library
from repro._tensors import empty
from repro.ops._views import Layout, dtype_code

Copy = Callable[[Tensor], Tensor]


class Call(NamedTuple):
    function: Callable[[ctypes.c_void_p, bytes], int]
    pack: Callable[..., bytes]
    parts: list[Any]  # the struct's bytes in pieces, with room for an address between each two
    out: Layout  # of the output, if the caller gives none


# Or else the inputs that must be copied first, by their places.
Plan = Call | dict[int, Copy]


class _Thread(threading.local):
    dry_run: ctypes.c_void_p | None = None  # serves meta tensors while `supports` runs


_thread = _Thread()
_PLAIN_TYPES = (Tensor, torch.nn.Parameter)
_AUTOGRAD = torch.DispatchKey.AutogradFunctionality


def _addresses(kind: Any, start: int = 0) -> Iterator[int]:
    for name, field in kind._fields_:
        offset = start + getattr(kind, name).offset
        if field is ctypes.c_void_p:
            yield offset
        elif issubclass(field, ctypes.Structure):
            yield from _addresses(field, offset)


@functools.cache
def _address_offsets(kind: type) -> list[int]:
    return list(_addresses(kind))


@functools.cache
def _packer(lengths: tuple[int, ...]) -> Callable[..., bytes]:
    return struct.Struct("P".join(f"{length}s" for length in lengths)).pack


@functools.cache
def function_of(name: str) -> Callable[..., int]:
    """Without the declared types of its arguments, whose checks take as long as the call."""
    return library[f"repro_{name}"]


def prepared(function: Callable[..., int], args: ctypes.Structure, out: Layout) -> Call:
    args.struct_size = ctypes.sizeof(args)
    data, width = bytes(args), ctypes.sizeof(ctypes.c_void_p)
    marks = [offset for offset in _address_offsets(type(args)) if any(data[offset : offset + width])]
    pieces = [data[start + width : end] for start, end in itertools.pairwise([-width, *marks, len(data)])]
    parts = [part for piece in pieces for part in (0, piece)][1:]
    return Call(function, _packer(tuple(map(len, pieces))), parts, (tuple(out[0]), *out[1:]))


def _require_device(name: str, device: torch.device, other: torch.device) -> None:
    if other != device:
        raise Error(f"{name}: expected all tensors to be on the same device, but got {device} and {other}")


def require_plain(name: str, x: Tensor, device: torch.device) -> None:
    """The library reads memory as it lies."""
    _require_device(name, device, x.device)
    if x.is_neg():
        raise Error(f"{name}: a tensor is lazily negated; call resolve_neg() on it")
    if torch._C._dispatch_keys(x).has(torch.DispatchKey.Python):
        raise Error(f"{name}: a {type(x).__name__} has no memory of its own; pass a plain tensor")


@functools.lru_cache(maxsize=8192)
def _plan(name: str, planner: Callable[..., Plan], options: Any, *described: Any) -> tuple[Plan, int | None]:
    """The plan, and the device's index. Meta tensors have none."""
    device, *others = (x[3] for x in described if x)
    for other in others:
        _require_device(name, device, other)
    index = None if device.type == "meta" else _index_of(device)
    return planner(name, options, *(x and x[:3] for x in described)), index


def _dry_run(name: str) -> ctypes.c_void_p:
    if _thread.dry_run is None:
        raise Error(f"{name}: meta tensors have no values; only `supports` takes them")
    return _thread.dry_run


def _refuse_if_recorded(name: str) -> None:
    # A kernel that autograd has called gets tensors that require gradients, and is not recorded itself.
    if not torch._C._dispatch_tls_is_dispatch_key_excluded(_AUTOGRAD):
        raise Error(f"{name} has no gradient, but a tensor requires one; use torch.no_grad()")


def run(name: str, planner: Callable[..., Plan], options: Any, out_at: int, tensors: list[Any]) -> Tensor:
    """`tensors` are in the order of the struct's fields, with None for those that are absent."""
    recording = torch.is_grad_enabled()
    described: list[Any] = []
    for x in tensors:
        if x is None:
            described.append(None)
            continue
        if type(x) not in _PLAIN_TYPES or x.is_neg():
            require_plain(name, x, x.device)
        if recording and x.requires_grad:
            _refuse_if_recorded(name)
            recording = False
        described.append((x.shape, x.stride(), x.dtype, x.device))
    plan, index = _plan(name, planner, options, *described)
    if isinstance(plan, dict):
        return run(name, planner, options, out_at, _copied(tensors, plan))
    function, pack, parts, (shape, strides, dtype) = plan
    context = _dry_run(name) if index is None else context_for(index)
    out: Tensor | None = tensors[out_at]
    if out is None:
        out = tensors[out_at] = empty(tensors[0], shape, strides, dtype)
    else:
        torch._C._increment_version((out,))
    parts, place = parts.copy(), 1
    for x in tensors:
        if x is not None:
            parts[place] = x.data_ptr()
            place += 2
    if status := function(context, pack(*parts)):
        check(status)
    return out


def _copied(tensors: list[Any], copies: dict[int, Copy]) -> list[Any]:
    return [copies[place](x) if place in copies else x for place, x in enumerate(tensors)]


def _index_of(device: torch.device | str) -> int:
    device = torch.device(device)
    if device.type not in ("cpu", "cuda"):
        raise Error(f"the device is {device}, but must be the CPU or a CUDA device")
    return (
        -1 if device.type == "cpu" else torch.cuda.current_device() if device.index is None else device.index
    )


def default_arithmetic(device: torch.device | str, dtype: torch.dtype) -> Arithmetic:
    """The arithmetic that inputs of this type get on this device, when a product names none."""
    return _default_arithmetic(_index_of(device), dtype)


@functools.cache
def _default_arithmetic(index: int, dtype: torch.dtype) -> Arithmetic:
    code = ctypes.c_int64()
    check(library.repro_context_default_arithmetic(context_for(index), dtype_code(dtype), ctypes.byref(code)))
    return cast(Arithmetic, next(name for name, known in ARITHMETICS.items() if known == code.value))


def supports(
    function: Callable[..., Tensor], /, *args: Any, device: torch.device | str | None = None, **kwargs: Any
) -> bool:
    """Whether `function(*args, **kwargs)`, a function of this module, would take these arguments.

    Nothing is run, read or written. Only the tensors' types, shapes and strides count, so they may be meta
    tensors if `device` is given. The batch size never changes the answer.
    """
    tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, Tensor)]
    if not tensors:
        raise TypeError("supports: the call has no tensor")
    context, dry_run = context_for(_index_of(device or tensors[0].device)), ctypes.c_void_p()
    if device is None and any(x.device != tensors[0].device for x in tensors):
        return False
    args, kwargs = tree_map_only(
        Tensor,
        lambda x: torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="meta"),
        (args, kwargs),
    )
    check(library.repro_context_create_dry_run(context, ctypes.byref(dry_run)))
    _thread.dry_run = dry_run
    try:
        function(*args, **kwargs)
    except Error:
        return False
    finally:
        _thread.dry_run = None
        library.repro_context_destroy(dry_run)
    return True
