"""The C library, and the constants of repro.h. Its structs are passed as the bytes of `struct.pack`."""

import ctypes
import functools
import importlib.resources
from collections.abc import Callable, Mapping
from typing import Any, Literal

Mode = Literal["ordered", "exact"]
Arithmetic = Literal["hopper", "ampere", "ieee"]

MODES = {"ordered": 0, "exact": 1}
ARITHMETICS = {None: 0, "hopper": 1, "ampere": 2, "ieee": 3}
ACTIVATIONS = {"sigmoid": 1, "silu": 2, "gelu": 3, "gelu_tanh": 4}
BATCHED, GROUPED = 1, 2
SCALE_TENSOR, SCALE_ROW, SCALE_BLOCK_1X128, SCALE_BLOCK_128X128 = range(1, 5)

library = ctypes.CDLL(str(importlib.resources.files("repro") / "librepro_c.so"))
library.repro_last_error.restype = ctypes.c_char_p
VERSION = ".".join(str(library.repro_version() // unit % 1000) for unit in (1_000_000, 1000, 1))


class Error(RuntimeError):
    """A call was refused, or failed."""

    __module__ = "repro"


def check(status: int) -> None:
    if status:
        raise Error(f"repro: {library.repro_last_error().decode(errors='replace')}")


def code_of(argument: str, value: str | None, codes: Mapping[Any, int]) -> int:
    if value not in codes:
        raise ValueError(f"{argument} is {value!r}, but must be one of {list(codes)}")
    return codes[value]


def check_split_k(split_k: int) -> None:
    if type(split_k) is not int or not 0 < split_k < 2**63 or split_k.bit_count() != 1:
        raise ValueError(f"split_k is {split_k!r}, but must be a power of two")


@functools.cache
def operation(name: str) -> Callable[[ctypes.c_void_p, bytes], int]:
    """The function `repro_NAME(context, args)`, which returns a status."""
    function: Callable[[ctypes.c_void_p, bytes], int] = getattr(library, f"repro_{name}")
    return function
