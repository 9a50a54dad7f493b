"""Writes constants.hpp beside this file. It needs mpmath and clang-format-19."""

import struct
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mpmath as mp  # type: ignore[import-untyped]

mp.mp.prec = 400
Function = Callable[[Any], Any]
HEADER = Path(__file__).with_name("constants.hpp")


def rounded(value: Any, real: str) -> float:
    return float(value if real == "double" else struct.unpack("f", struct.pack("f", float(value)))[0])


def listed(values: list[Any], real: str) -> str:
    parts = (rounded(value, real).hex().split("p") for value in values)
    suffix = "" if real == "double" else "F"
    return ", ".join(f"{digits.rstrip('0').rstrip('.')}p{int(power)}{suffix}" for digits, power in parts)


def split(value: Any, count: int, real: str) -> list[float]:
    """Numbers whose sum comes ever closer to the value."""
    first = rounded(value, real)
    return [first, *split(value - first, count - 1, real)] if count else []


def interpolant(function: Function, low: Any, high: Any, terms: int) -> list[Any]:
    return list(reversed(mp.chebyfit(function, [low, high], terms)))


def of_square(function: Function) -> Function:
    """For an odd function: f(x) / x, in terms of x^2."""
    return lambda square: function(mp.sqrt(square)) / mp.sqrt(square)


def tables(real: str) -> str:
    wide = real == "double"
    half_ln2, greatest_z, quarter_turn = 0.3470, 0.1716, 1.58 if wide else 1.60
    # The ends differ, so that no point of interpolation is zero.
    expm1 = interpolant(lambda r: mp.expm1(r) / r, -half_ln2, half_ln2 + 1e-9, 11 if wide else 6)
    log = interpolant(of_square(lambda z: 2 * mp.atanh(z)), 0, greatest_z**2, 7 if wide else 3)
    sin = interpolant(of_square(mp.sin), 0, quarter_turn**2, 9 if wide else 5)
    erf = interpolant(lambda u: of_square(mp.erf)(8 * (u + 1)), -1, 1, 26 if wide else 16)
    arrays = [
        ("As a sum", "kLn2", split(mp.ln2, 2, real)),
        ("As a sum", "kLog2E", split(1 / mp.ln2, 2, real)),
        ("As a sum", "kPi", split(mp.pi, 3, real)),
        ("2 / sqrt(pi), as a sum", "kErfSlope", split(2 / mp.sqrt(mp.pi), 2, real)),
        ("expm1(r) / r, for |r| up to ln(2) / 2", "kExpm1", expm1),
        ("2 atanh(z) / z in powers of z^2, for |z| up to 3 - sqrt(8)", "kLog", log),
        ("sin(r) / r in powers of r^2, for |r| up to a little over pi / 2", "kSin", sin),
        ("erf(x) / x in powers of x^2 / 8 - 1, for |x| up to 4", "kErf", erf),
    ]
    lines = "".join(
        f"// {comment}\nstatic constexpr {real} {name}[] = {{{listed(values, real)}}};\n"
        for comment, name, values in arrays
    )
    return f"template <>\nstruct FunctionConstants<{real}> {{\n{lines}}};\n\n"


def generate() -> str:
    digits = int(mp.floor(2**255 / mp.pi))
    words = ", ".join(f"0x{digits >> shift & 2**64 - 1:016X}" for shift in (192, 128, 64, 0))
    return (
        "// Do not edit: generate_constants.py writes this file. No result depends on the polynomials.\n"
        "#pragma once\n\n#include <cstdint>\n\nnamespace repro::elementwise {\n\n"
        "// Polynomials start from their constant term, and interpolate at Chebyshev points.\n"
        f"template <class Real>\nstruct FunctionConstants;\n\n{tables('float')}{tables('double')}"
        "// 2^255 / pi, from its leading word on.\n"
        f"inline constexpr std::uint64_t kInversePiWords[] = {{{words}}};\n\n"
        "}  // namespace repro::elementwise\n"
    )


if __name__ == "__main__":
    HEADER.write_text(generate())
    subprocess.run(["clang-format-19", "-i", HEADER], check=True)
