"""Writes repro/_abi.py from include/repro/repro.h. Run it after changing that header; it needs pycparser."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pycparser import CParser, c_ast, c_generator

HEADER = Path(__file__).parents[2] / "include/repro/repro.h"
MODULE = Path(__file__).parent / "repro/_abi.py"

_INTEGERS = ("int32_t", "int64_t", "uint64_t")
_PREAMBLE = '''"""repro.h for ctypes. Do not edit: src/python/generate_abi.py writes this file."""

from ctypes import Structure, c_char_p, c_double, c_int32, c_int64, c_uint64, c_void_p
'''


def _declarations(header: str) -> list[Any]:
    # pycparser cannot read the system's headers, and only these types come from them.
    source = "".join(f"typedef int {name};" for name in _INTEGERS) + "\n" + re.sub("#include.*", "", header)
    text = subprocess.check_output(["cc", "-E", "-P", "-x", "c", "-"], input=source, text=True)
    return list(CParser().parse(text).ext[len(_INTEGERS) :])


def _class_name(name: str) -> str:
    return name.removeprefix("repro_").title().replace("_", "")


def _ctype(node: Any, types: dict[str, str]) -> str:
    if isinstance(node, c_ast.PtrDecl):
        return "c_char_p" if getattr(node.type.type, "names", None) == ["char"] else "c_void_p"
    if isinstance(node, c_ast.ArrayDecl):
        return f"{_ctype(node.type, types)} * {node.dim.value}"
    return types[node.type.names[0]]


def _constants(enum: Any) -> Iterator[str]:
    for enumerator in enum.values.enumerators:
        yield f"{enumerator.name.removeprefix('REPRO_')} = {c_generator.CGenerator().visit(enumerator.value)}"


def _struct(name: str, fields: list[Any], types: dict[str, str]) -> str:
    lines = "".join(f'        ("{field.name}", {_ctype(field.type, types)}),\n' for field in fields)
    return f"class {name}(Structure):\n    _fields_ = (\n{lines}    )\n"


def generate(header: str) -> str:
    types = {"void": "None", "double": "c_double"} | {name: f"c_{name[:-2]}" for name in _INTEGERS}
    constants, structs, functions = [], [], []
    for node in _declarations(header):
        if isinstance(node.type, c_ast.Enum):
            constants.append("".join(f"{line}\n" for line in _constants(node.type)))
        elif isinstance(node.type, c_ast.FuncDecl):
            result, *arguments = (_ctype(x.type, types) for x in (node.type, *node.type.args.params))
            signature = ", ".join([result, *(argument for argument in arguments if argument != "None")])
            functions.append(f'    "{node.name}": [{signature}],\n')
        elif not isinstance(node.type.type, c_ast.Struct):
            types[node.name] = _ctype(node.type, types)
        elif node.type.type.decls:
            types[node.name] = _class_name(node.name)
            structs.append(_struct(types[node.name], node.type.type.decls, types))
    table = "# Each function's result, and then its arguments.\nFUNCTIONS: dict[str, list[type | None]] = {\n"
    return "\n\n".join(["\n".join([_PREAMBLE, *constants]), *structs, table + "".join(functions) + "}\n"])


if __name__ == "__main__":
    MODULE.write_text(generate(HEADER.read_text()))
