"""The size and alignment of C types on x86-64 Linux. Typedefs are put to the C compiler."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from callfold.edl.compiler import run_compiler
from callfold.edl.model import Interface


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
_MOST_TRIES = 200  # runs of the compiler, to find the headers that are at fault

# The answers of __builtin_classify_type; every other class is taken as a struct.
_CLASSES = {1: "uint", 2: "uint", 3: "uint", 4: "uint", 5: "pointer", 8: "float"}
_PRELUDE = "#include <stdbool.h>\n#include <stddef.h>\n#include <stdint.h>\n"
# One is added because the assembly would merge zeroes. No macro, or errors would point at it.
_SHAPE = (
    "sizeof({0}) + 1, _Alignof({0}) + 1, __builtin_classify_type(*({0} *)0) + 1, _Generic("
    "*({0} *)0, char: 2, signed char: 2, short: 2, int: 2, long: 2, long long: 2, default: 1)"
)
_ANSWER = re.compile(r"^callfold_shape_(\d+):" + r"\s+\.quad\s+(\d+).*" * 4, re.MULTILINE)
_ERROR = re.compile(r"^(.+?):(\d+):(?:\d+:)? (?:fatal )?error: ", re.MULTILINE)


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
    # In quotes, a header of that name in the working folder would come first.
    headers = [
        f"#if __has_include(<{header}>)\n#include <{header}>\n#endif\n"
        for header in dict.fromkeys(include.header for include in interface.includes)
    ]
    pieces = headers + [f"{definition}\n" for definition in interface.definitions]
    found = _ask("".join(pieces), foreign, folders)
    if found is None:
        found = _ask(_sound_part("", pieces, folders, iter(range(_MOST_TRIES))), foreign, folders)
    return shapes | (found or {})


def _sound_part(before: str, pieces: list[str], folders: list[str], tries: Iterator[int]) -> str:
    """The pieces that compile: one bad header should cost only the calls that depend on it."""
    if next(tries, None) is None:
        return ""
    if _ask(before + "".join(pieces), ["int"], folders):
        return "".join(pieces)
    if len(pieces) <= 1:
        return ""
    first = _sound_part(before, pieces[: len(pieces) // 2], folders, tries)
    return first + _sound_part(before + first, pieces[len(pieces) // 2 :], folders, tries)


def _ask(preamble: str, types: list[str], folders: list[str]) -> dict[str, Shape] | None:
    """Leaves out the types that the compiler complains of. None if the preamble is at fault."""
    tables = "".join(
        f"const long long callfold_shape_{index}[] = {{{_SHAPE.format(name)}}};\n"
        for index, name in enumerate(types)
    )
    text = f'{_PRELUDE}{preamble}\n#line 1 "callfold-shapes"\n{tables}'
    try:
        done = run_compiler(["-S", "-w", "-o", "-", *folders], text)
    except OSError:
        return None
    if done.returncode:
        places = _ERROR.findall(done.stderr)
        if not places or any(file != "callfold-shapes" for file, _ in places):
            return None
        faulty = {int(line) for _, line in places}
        rest = [name for line, name in enumerate(types, 1) if line not in faulty]
        return _ask(preamble, rest, folders) if len(rest) < len(types) else None
    shapes = {}
    for index, *numbers in _ANSWER.findall(done.stdout):
        size, alignment, type_class, signed = (int(number) - 1 for number in numbers)
        kind = "int" if signed else _CLASSES.get(type_class, "struct")
        shapes[types[int(index)]] = Shape(kind, size, alignment)
    return shapes
