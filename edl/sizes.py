"""The size and alignment of C types on x86-64 Linux. Typedefs are put to the C compiler."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from callfold.edl.model import Interface
from callfold.edl.preprocess import run_compiler


@dataclass(frozen=True)
class Shape:
    kind: str
    size: int
    alignment: int


_SCALARS = {
    ("int", 1): "char, int8_t",
    ("int", 2): "short, short int, int16_t",
    ("int", 4): "int, int32_t, wchar_t",
    ("int", 8): "long, long int, long long, int64_t, ssize_t, intptr_t, ptrdiff_t",
    ("uint", 1): "unsigned char, uint8_t, bool, void",
    ("uint", 2): "unsigned short, unsigned short int, uint16_t",
    ("uint", 4): "unsigned, unsigned int, uint32_t, sgx_status_t",
    ("uint", 8): "unsigned long, unsigned long int, unsigned long long, uint64_t, size_t, "
    "uintptr_t, sgx_enclave_id_t",
    ("float", 4): "float",
    ("float", 8): "double",
    ("float", 16): "long double",
}
_KNOWN = {
    name: Shape(kind, size, size)
    for (kind, size), names in _SCALARS.items()
    for name in names.split(", ")
}
_POINTER = Shape("pointer", 8, 8)

# The answers of __builtin_classify_type; every other class is taken as a struct.
_CLASSES = {1: "uint", 2: "uint", 3: "uint", 4: "uint", 5: "pointer", 8: "float"}
_PRELUDE = """
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#define SIGNED(T) _Generic(*(T *)0, char: 1, signed char: 1, short: 1, int: 1, long: 1, \\
                           long long: 1, default: 0)
/* One is added because the assembly would merge zeroes. */
#define SHAPE(T) sizeof(T) + 1, _Alignof(T) + 1, __builtin_classify_type(*(T *)0) + 1, SIGNED(T) + 1
"""


def shapes_of(
    types: Iterable[str], interface: Interface, include_dirs: Sequence[Path]
) -> dict[str, Shape]:
    """The shape of each type that can be found. The rest are left out."""
    shapes, foreign = {}, []
    for name in dict.fromkeys(types):
        if shape := _POINTER if name.endswith("*") else _KNOWN.get(name):
            shapes[name] = shape
        else:
            foreign.append(name)
    if not foreign:
        return shapes

    folders = [f"-I{folder}" for folder in (interface.path.parent, *include_dirs, Path())]
    preamble = _PRELUDE
    headers = [
        f'#if __has_include("{include.header}")\n#include "{include.header}"\n#endif\n'
        for include in interface.includes
    ]
    pieces = headers + [f"{definition}\n" for definition in interface.definitions]
    if found := _ask(preamble + "".join(pieces), foreign, folders):
        return shapes | found
    # One bad header or unknown type should cost only the calls that depend on it.
    for piece in pieces:
        if _ask(preamble + piece, ["int"], folders):
            preamble += piece
    for name in foreign:
        shapes |= _ask(preamble, [name], folders)
    return shapes


def _ask(preamble: str, types: list[str], folders: list[str]) -> dict[str, Shape]:
    table = ", ".join(f"SHAPE({name})" for name in types)
    text = f"{preamble}\nconst long long callfold_shapes[] = {{{table}}};\n"
    try:
        done = run_compiler(["-S", "-w", "-o", "-", *folders], text)
    except OSError:
        return {}
    assembly = done.stdout.partition("callfold_shapes:")[2]
    numbers = [int(number) - 1 for number in re.findall(r"\.quad\s+(\d+)", assembly)]
    if done.returncode or len(numbers) < 4 * len(types):
        return {}
    shapes = {}
    for index, name in enumerate(types):
        size, alignment, type_class, signed = numbers[4 * index : 4 * index + 4]
        kind = "int" if signed else _CLASSES.get(type_class, "struct")
        shapes[name] = Shape(kind, size, alignment)
    return shapes
