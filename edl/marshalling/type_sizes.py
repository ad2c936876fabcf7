"""Finds the size and alignment of C types on x86-64 Linux.

Pointers and the common scalars come from a table. For any other type, the C compiler is given the
EDL's headers and an array initialised with the type's `sizeof` and `_Alignof`, and the numbers are
read from its assembly output. Nothing is linked or run. If the headers do not compile together,
bisection finds the faulty ones, which are left out.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from callfold.edl.compiler import run_compiler
from callfold.edl.header import LIBC_HEADERS
from callfold.edl.model import Interface


@dataclass(frozen=True)
class SizeAndAlignment:
    kind: str  # as in Field.kind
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
    name: SizeAndAlignment(kind, size, size)
    for (kind, size), names in _SCALARS.items()
    for name in names.split(", ")
}
_POINTER = SizeAndAlignment("pointer", 8, 8)
_MAX_TRIES = 200  # the most compiler runs that one search for faulty headers may take

# Maps the results of __builtin_classify_type to kinds. Every other class is taken as a struct.
_CLASSES = {1: "uint", 2: "uint", 3: "uint", 4: "uint", 5: "pointer", 8: "float"}
_PRELUDE = "#include <stdbool.h>\n#include <stddef.h>\n#include <stdint.h>\n"
_HOST_HEADERS = "".join(f"#include <{name}>\n" for name in (*LIBC_HEADERS, "sgx_edger8r.h"))
_ABI_HEADERS = Path(__file__).parents[1] / "abi"
# A type's size, alignment, class and signedness. Each has 1 added, because the compiler would merge
# zeroes into a `.zero` directive. This is not a C macro, because an error must point at the line of
# the type that caused it.
_MEASUREMENTS = (
    "sizeof({0}) + 1, _Alignof({0}) + 1, __builtin_classify_type(*({0} *)0) + 1, _Generic("
    "*({0} *)0, char: 2, signed char: 2, short: 2, int: 2, long: 2, long long: 2, default: 1)"
)
_MEASURED = re.compile(r"^callfold_shape_(\d+):" + r"\s+\.quad\s+(\d+).*" * 4, re.MULTILINE)
_ERROR = re.compile(r"^(.+?):(\d+):(?:\d+:)? (?:fatal )?error: ", re.MULTILINE)


def measure_types(
    types: Iterable[str], interface: Interface, include_dirs: Sequence[Path]
) -> dict[str, SizeAndAlignment]:
    """Returns the size and alignment of each of `types`, leaving out those that are not found."""
    sizes, foreign = {}, []
    for name in dict.fromkeys(types):
        if name.endswith("*"):
            sizes[name] = _POINTER
        elif name in _KNOWN:
            sizes[name] = _KNOWN[name]
        else:
            foreign.append(name)
    if not foreign:
        return sizes

    folders = [f"-I{folder}" for folder in (interface.path.parent, *include_dirs, Path())]
    # Angle brackets are used because, with quotes, a header of the same name in the working folder
    # would be found first.
    headers = [
        f"#if __has_include(<{header}>)\n#include <{header}>\n#endif\n"
        for header in dict.fromkeys(include.header for include in interface.includes)
    ]
    snippets = headers + [f"{definition}\n" for definition in interface.definitions]
    folders += ["-idirafter", str(_ABI_HEADERS)]
    # A header of the enclave may define its own version of a C library type, which conflicts with
    # the host's. So the types that fail after the host's headers are tried again without those
    # headers.
    for prefix in (_HOST_HEADERS, ""):
        if missing := [name for name in foreign if name not in sizes]:
            sizes |= _measure_despite_errors(prefix, snippets, missing, folders)
    return sizes


def _measure_despite_errors(
    prefix: str, snippets: list[str], types: list[str], folders: list[str]
) -> dict[str, SizeAndAlignment]:
    """Measures `types` after `prefix` and those of the `snippets` of C that compile."""
    found = _ask_compiler(prefix + "".join(snippets), types, folders)
    if found is None:
        usable = _snippets_that_compile(prefix, snippets, folders, iter(range(_MAX_TRIES)))
        found = _ask_compiler(prefix + usable, types, folders)
    return found or {}


def _snippets_that_compile(
    prefix: str, snippets: list[str], folders: list[str], tries: Iterator[int]
) -> str:
    """Returns the text of the snippets that compile after `prefix`, found by bisection.

    One bad header should cost only the calls that depend on it. Each compiler run uses up one item
    of `tries`; once none is left, the remaining snippets are dropped.
    """
    if next(tries, None) is None:
        return ""
    if _ask_compiler(prefix + "".join(snippets), ["int"], folders):
        return "".join(snippets)
    if len(snippets) <= 1:
        return ""
    first = _snippets_that_compile(prefix, snippets[: len(snippets) // 2], folders, tries)
    return first + _snippets_that_compile(
        prefix + first, snippets[len(snippets) // 2 :], folders, tries
    )


def _ask_compiler(
    preamble: str, types: list[str], folders: list[str]
) -> dict[str, SizeAndAlignment] | None:
    """Measures `types` after `preamble`, leaving out any type that the compiler rejects.

    Returns None if the preamble itself does not compile, or if there is no compiler.
    """
    tables = "".join(
        f"const long long callfold_shape_{index}[] = {{{_MEASUREMENTS.format(name)}}};\n"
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
        return _ask_compiler(preamble, rest, folders) if len(rest) < len(types) else None
    sizes = {}
    for index, *numbers in _MEASURED.findall(done.stdout):
        size, alignment, type_class, signed = (int(number) - 1 for number in numbers)
        kind = "int" if signed else _CLASSES.get(type_class, "struct")
        sizes[types[int(index)]] = SizeAndAlignment(kind, size, alignment)
    return sizes
