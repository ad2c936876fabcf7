"""Checks that the files which hold a binary's split debug information can be read.

With -gsplit-dwarf, only the line table stays in the binary. If the rest is missing, a symbolizer
gives no warning, and gives an inlined function's lines to the function that it was inlined into.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from elftools.common.exceptions import DWARFError, ELFError
from elftools.elf.elffile import ELFFile

from callfold.tracer.elf.debug_files import debug_file, dwarf_package
from callfold.tracer.symbols.symbolizers import LLVM_PACKAGE, reads_split_dwarf, symbolizers

_UNREADABLE = (OSError, ELFError, DWARFError, KeyError, AssertionError)  # all from pyelftools


class Problem(NamedTuple):
    cause: str
    fix: str


class _SplitUnit(NamedTuple):
    file: Path  # the .dwo file that the compiler wrote
    identity: bytes  # the unit's DWO id, which that file or a package's index must also hold


def split_dwarf_problem(path: Path) -> Problem | None:
    """Returns what keeps the split DWARF of `path` from being read, or None if nothing does."""
    units = _split_units(path)
    if not units:
        return None
    if not any(map(reads_split_dwarf, symbolizers())):
        cause = "its DWARF is split, and only llvm-symbolizer 16 or later reads all of that"
        return Problem(cause, f"Install it: apt install {LLVM_PACKAGE}")
    package = dwarf_package(path)
    missing = _missing_files(units, package)
    if not missing:
        return None
    files = f"{missing[0]} and {len(missing) - 1} more" if len(missing) > 1 else str(missing[0])
    if package:
        cause = f"{package} lacks this build's split DWARF from {files}"
        return Problem(cause, "Make that package again, or delete it.")
    cause = f"its split DWARF in {files} is gone, or is from another build"
    return Problem(cause, f"Build it again, or put {path.name}.dwp beside it.")


def _split_units(path: Path) -> list[_SplitUnit]:
    debug = debug_file(path)
    # To open every unit of a large program takes seconds, so first look for such a file's name.
    if b".dwo\0" not in _contents(debug, ".debug_str", ".debug_line_str"):
        return []
    try:
        with debug.open("rb") as file:
            elf: Any = ELFFile(file)
            dwarf = elf.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)
            return list(_skeletons(dwarf))
    except _UNREADABLE:
        return []


def _missing_files(units: list[_SplitUnit], package: Path | None) -> list[Path]:
    """Returns the .dwo files that are gone or from another build. If there is a package, the units
    are sought in the package instead."""
    if package:
        index = _contents(package, ".debug_cu_index")
        return [unit.file for unit in units if unit.identity not in index]
    return [
        unit.file for unit in units if unit.identity not in _contents(unit.file, ".debug_info.dwo")
    ]


def _skeletons(dwarf: Any) -> Iterator[_SplitUnit]:
    for unit in dwarf.iter_CUs():
        values = {key: found.value for key, found in unit.get_top_DIE().attributes.items()}
        # In DWARF 4, these attributes are GNU extensions.
        name = values.get("DW_AT_dwo_name") or values.get("DW_AT_GNU_dwo_name")
        identity = unit.header.get("dwo_id") or values.get("DW_AT_GNU_dwo_id")
        if isinstance(name, bytes) and identity:
            file = os.path.join(values.get("DW_AT_comp_dir", b""), name)
            yield _SplitUnit(Path(os.fsdecode(file)), identity.to_bytes(8, "little"))


def _contents(path: Path, *names: str) -> bytes:
    """Returns the uncompressed bytes of the sections that have these names."""
    if not path.is_file():
        return b""
    try:
        with path.open("rb") as file:
            elf: Any = ELFFile(file)
            return b"".join(part.data() for part in elf.iter_sections() if part.name in names)
    except _UNREADABLE:
        return b""
