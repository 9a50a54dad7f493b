"""The exact sum, or dot, of an array that is sharded in any way."""

import contextlib
import ctypes
import struct
from collections.abc import Iterator

import torch
from torch import Tensor

from repro import _library
from repro._contexts import context_for
from repro._library import library
from repro._views import DTYPES, aligned, vector
from repro.distributed._agreement import agree
from repro.distributed._arguments import Group, eager, require_alike, require_float


@eager
def sum(tensor: Tensor, group: Group = None, *, dtype: torch.dtype | None = None) -> Tensor:
    """The exact sum of all the ranks' elements, rounded once, however they are shared out.

    It is always checked, waits for the GPU, and has no gradient.
    """
    return _exact_total("sum", (tensor,), dtype or tensor.dtype, group)


@eager
def dot(x: Tensor, y: Tensor, group: Group = None, *, dtype: torch.dtype | None = None) -> Tensor:
    """As `sum`, of the products of x's and y's elements."""
    return _exact_total("dot", (x, y), dtype or x.dtype, group)


@contextlib.contextmanager
def _accumulator() -> Iterator[ctypes.c_void_p]:
    handle = ctypes.c_void_p()
    _library.check(library.repro_accumulator_create(ctypes.byref(handle)))
    try:
        yield handle
    finally:
        library.repro_accumulator_destroy(handle)


def _saved_sum(factors: tuple[Tensor, ...]) -> bytes:
    require_alike(*factors)
    if factors[0].shape != factors[-1].shape:
        raise ValueError(f"x is {list(factors[0].shape)} but y is {list(factors[-1].shape)}")
    flat = [aligned(factor.detach()).reshape(-1) for factor in factors]
    add = library.repro_accumulator_add_vector if len(flat) == 1 else library.repro_accumulator_add_products
    with _accumulator() as total:
        views = [struct.pack("4q", *vector(factor)) for factor in flat]
        _library.check(add(total, context_for(flat[0].get_device()), *views))
        size = ctypes.c_uint64()
        _library.check(library.repro_accumulator_save(total, None, size, ctypes.byref(size)))
        saved = ctypes.create_string_buffer(size.value)
        _library.check(library.repro_accumulator_save(total, saved, size, ctypes.byref(size)))
    return saved.raw


def _exact_total(operation: str, factors: tuple[Tensor, ...], dtype: torch.dtype, group: Group) -> Tensor:
    def prepare() -> tuple[str, bytes]:
        require_float(dtype)
        return f"shards into {dtype}", _saved_sum(factors)

    with _accumulator() as total, _accumulator() as part:
        for saved in agree(operation, prepare, group):
            _library.check(library.repro_accumulator_load(part, saved, ctypes.c_uint64(len(saved))))
            _library.check(library.repro_accumulator_merge(total, part))
        result = torch.empty((), dtype=dtype, device="cpu")
        address, code = ctypes.c_void_p(result.data_ptr()), ctypes.c_int64(DTYPES[dtype])
        _library.check(library.repro_accumulator_round(total, address, code))
    return result.to(factors[0].device)
