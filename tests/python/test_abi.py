"""repro/_abi.py against the header that it is generated from."""

import ctypes
import runpy
import subprocess
from pathlib import Path

from repro import _abi

GENERATOR = runpy.run_path(str(Path(__file__).parents[2] / "src/python/generate_abi.py"))
HEADER = GENERATOR["HEADER"]


def test_the_module_is_not_stale():
    generated = GENERATOR["generate"](HEADER.read_text())
    assert Path(_abi.__file__).read_text() == generated, "run python src/python/generate_abi.py"


def test_a_new_field_or_constant_makes_it_stale():
    for old, new in (("double beta;", "double beta; int64_t gamma;"), ("REPRO_EXACT = 1", "REPRO_EXACT = 2")):
        assert GENERATOR["generate"](HEADER.read_text().replace(old, new)) != Path(_abi.__file__).read_text()


def test_the_c_compiler_agrees_with_every_offset_and_constant():
    claims = []
    for name, value in vars(_abi).items():
        if isinstance(value, int):
            claims.append(f"REPRO_{name} == {value}")
        elif hasattr(value, "_fields_"):
            struct = "repro" + "".join(f"_{c.lower()}" if c.isupper() else c for c in name)
            claims.append(f"sizeof({struct}) == {ctypes.sizeof(value)}")
            claims += [f"offsetof({struct}, {f}) == {getattr(value, f).offset}" for f, _ in value._fields_]
    assert len(claims) > 100
    source = f'#include <stddef.h>\n#include "{HEADER}"\n'
    source += "".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims)
    subprocess.run(["cc", "-fsyntax-only", "-x", "c", "-"], input=source, text=True, check=True)
