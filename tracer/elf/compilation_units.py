"""Reads from debug information which files a binary was compiled from, and where."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from elftools.elf.elffile import ELFFile


class CompilationUnit(NamedTuple):
    source: Path
    folder: Path  # where the compiler ran
    # The folders of the headers whose types or code the unit uses. Only the units that are asked
    # for by name have them.
    header_folders: tuple[Path, ...] = ()


def compilation_units(debug_path: Path, with_headers: str = "") -> list[CompilationUnit]:
    """Returns each unit whose place is known. Those whose file name ends in `with_headers` also
    get their headers' folders. A damaged file may raise any exception."""
    with debug_path.open("rb") as file:
        elf: Any = ELFFile(file)
        if not elf.get_section_by_name(".debug_info"):
            return []
        dwarf = elf.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)
    found = []
    for unit in dwarf.iter_CUs():
        values = unit.get_top_DIE().attributes
        name, folder = (_text(values.get(key)) for key in ("DW_AT_name", "DW_AT_comp_dir"))
        # With -fdebug-prefix-map, the folder may be relative to a place that is not recorded.
        if not (name and os.path.isabs(folder)):
            continue
        lines = with_headers and name.endswith(with_headers) and dwarf.line_program_for_CU(unit)
        listed = lines.header.include_directory if lines else ()
        headers = tuple(_joined(folder, os.fsdecode(each)) for each in listed)
        found.append(CompilationUnit(_joined(folder, name), _joined(folder, "."), headers))
    return found


def _text(attribute: Any) -> str:
    return os.fsdecode(attribute.value) if attribute and isinstance(attribute.value, bytes) else ""


def _joined(folder: str, name: str) -> Path:
    return Path(os.path.realpath(os.path.join(folder, name)))
