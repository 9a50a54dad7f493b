"""The C library, and the constants of repro.h. Its structs are passed as the bytes of `struct.pack`."""

import ctypes
import functools
import importlib.resources
from collections.abc import Callable

DTYPES = {"f16": 1, "bf16": 2, "f32": 3, "f64": 4, "e4m3": 5, "e5m2": 6, "i8": 7, "i32": 8}
MODES = {"ordered": 0, "exact": 1}
ARITHMETICS = {None: 0, "hopper": 1, "ampere": 2, "ieee": 3}
ACTIVATIONS = {"sigmoid": 1, "silu": 2, "gelu": 3, "gelu_tanh": 4}
DENSE, BATCHED, GROUPED = range(3)
SCALE_TENSOR, SCALE_ROW, SCALE_BLOCK_1X128, SCALE_BLOCK_128X128 = range(1, 5)

library = ctypes.CDLL(str(importlib.resources.files("repro") / "librepro_c.so"))
library.repro_last_error.restype = ctypes.c_char_p


class Error(RuntimeError):
    """A call was refused, or failed."""


def failure() -> Error:
    """Why this thread's last call returned a status other than zero."""
    return Error(f"repro: {library.repro_last_error().decode(errors='replace')}")


def check(status: int) -> None:
    if status:
        raise failure()


@functools.cache
def operation(name: str) -> Callable[[ctypes.c_void_p, bytes], int]:
    """The function `repro_NAME(context, args)`, which returns a status."""
    function: Callable[[ctypes.c_void_p, bytes], int] = getattr(library, f"repro_{name}")
    return function


def version() -> str:
    number = library.repro_version()
    return f"{number // 1_000_000}.{number // 1000 % 1000}.{number % 1000}"
