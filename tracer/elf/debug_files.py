"""Finds a binary's separate debug information: its debug file, and its DWARF package."""

import os
import zlib
from pathlib import Path
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile


def debug_file(path: Path) -> Path:
    """Returns the file with the debug information of `path`, which may be `path` itself."""
    try:
        with path.open("rb") as file:
            elf: Any = ELFFile(file)
            if elf.get_section_by_name(".debug_info"):
                return path
            return _by_build_id(elf) or _by_link(elf, path) or path
    except (OSError, ELFError):
        return path


def dwarf_package(path: Path) -> Path | None:
    """Returns the .dwp file that holds the split DWARF of `path`, if there is one."""
    beside = (Path(f"{file}.dwp") for file in (path, path.resolve(), debug_file(path)))
    elsewhere = (folder / f"{path.name}.dwp" for folder in _folders())
    return next((candidate for candidate in (*beside, *elsewhere) if candidate.is_file()), None)


def _folders() -> list[Path]:
    chosen = os.environ.get("CALLFOLD_DEBUG_DIRS", "").split(os.pathsep)
    return [Path(folder) for folder in (*chosen, "/usr/lib/debug") if folder]


def _by_build_id(elf: Any) -> Path | None:
    section = elf.get_section_by_name(".note.gnu.build-id")
    ids = [note["n_desc"] for note in section.iter_notes()] if section else []
    names = (f".build-id/{found[:2]}/{found[2:]}.debug" for found in ids)
    candidates = (folder / name for name in names for folder in _folders())
    return next((candidate for candidate in candidates if candidate.is_file()), None)


def _by_link(elf: Any, path: Path) -> Path | None:
    section = elf.get_section_by_name(".gnu_debuglink")
    if not section:
        return None
    data = section.data()
    name, checksum = os.fsdecode(data.partition(b"\0")[0]), int.from_bytes(data[-4:], "little")
    mirrors = (folder / path.absolute().parent.relative_to("/") for folder in _folders())
    for folder in (path.parent, path.parent / ".debug", *_folders(), *mirrors):
        if (folder / name).is_file() and zlib.crc32((folder / name).read_bytes()) == checksum:
            return folder / name
    return None
