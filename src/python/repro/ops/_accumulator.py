"""A sum that is held exactly."""

import ctypes
import weakref
from typing import Any

import torch
from torch import Tensor

from repro import _abi
from repro._contexts import context_for
from repro._library import Error, check, library
from repro._tensors import aligned, hidden_from_dynamo
from repro.ops._call import require_plain
from repro.ops._views import dtype_code


class Accumulator:
    """A real-number sum, which starts at zero. No order, grouping or device changes it.

    One thread at a time may change it. Adding a CUDA tensor waits for the GPU.
    """

    __module__ = "repro.ops"

    @hidden_from_dynamo
    def __init__(self) -> None:
        self._handle = ctypes.c_void_p()
        check(library.repro_accumulator_create(ctypes.byref(self._handle)))
        weakref.finalize(self, library.repro_accumulator_destroy, self._handle)

    @hidden_from_dynamo
    def add(self, x: Tensor | float) -> None:
        """Adds a float, or all of a tensor's elements."""
        if isinstance(x, Tensor):
            self._add(library.repro_accumulator_add_vector, x)
        else:
            check(library.repro_accumulator_add(self._handle, x))

    @hidden_from_dynamo
    def add_products(self, x: Tensor, y: Tensor) -> None:
        """Adds the products of the elements of two tensors of one shape and type."""
        if x.shape != y.shape:
            raise Error(f"add_products: x is {list(x.shape)} but y is {list(y.shape)}")
        self._add(library.repro_accumulator_add_products, x, y)

    def merge(self, other: "Accumulator") -> None:
        """Adds another accumulator's sum."""
        check(library.repro_accumulator_merge(self._handle, other._handle))

    @hidden_from_dynamo
    def round(self, dtype: torch.dtype = torch.float64) -> Tensor:
        """The sum, rounded once, as a CPU tensor with no dimensions."""
        result = torch.empty((), dtype=dtype, device="cpu")
        check(library.repro_accumulator_round(self._handle, result.data_ptr(), dtype_code(dtype)))
        return result

    def save(self) -> bytes:
        """The saved form, which is the same on every machine."""
        size = ctypes.c_uint64()
        check(library.repro_accumulator_save(self._handle, None, 0, ctypes.byref(size)))
        saved = ctypes.create_string_buffer(size.value)
        check(library.repro_accumulator_save(self._handle, saved, size, ctypes.byref(size)))
        return saved.raw

    @classmethod
    def load(cls, saved: bytes) -> "Accumulator":
        """The accumulator that `save` described."""
        loaded = cls()
        check(library.repro_accumulator_load(loaded._handle, bytes(saved), len(bytes(saved))))
        return loaded

    def __eq__(self, other: object) -> bool:
        return self.save() == other.save() if isinstance(other, Accumulator) else NotImplemented

    def __reduce__(self) -> tuple[Any, ...]:
        return self.load, (self.save(),)

    def _add(self, function: Any, *factors: Tensor) -> None:
        first = factors[0]
        if not (first.is_cpu or first.is_cuda):
            raise Error(f"add: expected tensors on the CPU or a CUDA device, but got {first.device}")
        for factor in factors:
            require_plain("add", factor, first.device)
        flat = [aligned(factor.detach()).reshape(-1) for factor in factors]
        views = [_abi.Vector(x.data_ptr(), dtype_code(x.dtype), len(x), x.stride(0)) for x in flat]
        check(function(self._handle, context_for(first.get_device()), *map(ctypes.byref, views)))
