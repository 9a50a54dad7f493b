"""The C library, and Python's names for its options."""

import ctypes
import importlib.resources
from collections.abc import Mapping
from typing import Any, Literal, TypeVar

from repro import _abi

_Code = TypeVar("_Code")
Mode = Literal["ordered", "exact"]
Arithmetic = Literal["hopper", "ampere", "ieee", "integer", "hopper_f16", "ampere_f16"]
Activation = Literal["sigmoid", "silu", "gelu", "gelu_tanh"]
Unary = Literal[
    "negate", "abs", "reciprocal", "sqrt", "rsqrt", "exp", "exp2", "expm1",
    "log", "log2", "log1p", "tanh", "sin", "cos", "erf",
]  # fmt: skip
Binary = Literal["add", "subtract", "multiply", "divide", "maximum", "minimum", "pow"]
Pairing = Literal["halves", "neighbours"]
Alignment = Literal["last", "first"]
Scaling = Literal["tensor", "row", "block_1x128", "block_128x128"]


def _codes(names: Any, prefix: str = "") -> dict[Any, int]:
    return {name: getattr(_abi, prefix + name.upper()) for name in names.__args__}


MODES = _codes(Mode)
ARITHMETICS = {None: 0} | _codes(Arithmetic)
ACTIVATIONS = _codes(Activation)
UNARIES = _codes(Unary, "UNARY_")
BINARIES = _codes(Binary, "BINARY_")
PAIRINGS = _codes(Pairing, "PAIR_")
ALIGNMENTS = _codes(Alignment, "ALIGN_")
SCALINGS = _codes(Scaling, "SCALE_")


def _load() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(importlib.resources.files("repro") / "librepro_c.so"))
    for name, (result, *arguments) in _abi.FUNCTIONS.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, arguments
    return loaded


library = _load()
VERSION = ".".join(str(library.repro_version() // unit % 1000) for unit in (1_000_000, 1000, 1))


class Error(RuntimeError):
    """A call was refused, or failed."""

    __module__ = "repro"


def check(status: int) -> None:
    if status:
        raise Error(f"repro: {library.repro_last_error().decode(errors='replace')}")


def code_of(argument: str, value: object, codes: Mapping[Any, _Code]) -> _Code:
    if value not in codes:
        raise ValueError(f"{argument} is {value!r}, but must be one of {list(codes)}")
    return codes[value]


def check_split_k(split_k: int) -> int:
    if type(split_k) is not int or not 0 < split_k < 2**63 or split_k.bit_count() != 1:
        raise ValueError(f"split_k is {split_k!r}, but must be a power of two")
    return split_k
