"""Finds the source tree of a traced enclave and of the program that called it.

A plan's safety rests on that source. So it is used only if the enclave's file is still the traced
one, and is newer than every source file and header that it was compiled from.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from callfold.edl.model import ENTRY_ECALL
from callfold.errors import CallfoldError
from callfold.paths import file_digest, read_text
from callfold.store import Enclave, Trace
from callfold.suggest.planner import busiest_enclave
from callfold.suggest.source.commands import read_commands
from callfold.tracer.elf.binary import Binary
from callfold.tracer.elf.compilation_units import CompilationUnit, compilation_units
from callfold.tracer.interface.bridges import default_on_error
from callfold.ui.discovery.cached_source import is_cached, tree_with_copy
from callfold.ui.discovery.header_folders import DATABASE, build_folders, folders_for
from callfold.ui.discovery.project_folders import (
    DoubtError,
    check_not_newer,
    files_below,
    may_be_project,
    shown,
    with_folders,
)
from callfold.ui.options.common import note

_BRIDGES = "_t.c"
_GENERATED = re.compile(r".*_[tu]\.[ch]")
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<](?:[^">\n]*/)?([^">/\n]+)', re.M)
_SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".C")
_WITHOUT = "going on without the enclave's source, which --source can name"
_TOP_FILES = ("CMakeLists.txt", "Makefile", "meson.build", DATABASE)
_LEVELS_UP = 3  # how far above the EDL's folder the tree's root may lie


class FoundSource(NamedTuple):
    root: Path
    edl: Path
    include_dirs: tuple[Path, ...]
    compiled: frozenset[Path]  # the tree's files that the enclave may have been compiled from

    def has_all(self, analysed: Iterable[Path]) -> bool:
        """Whether the enclave was compiled from each of these sources. If not, a note says so.

        The tree may hold a namesake of a function that the enclave takes from a library."""
        for path in (each.resolve() for each in analysed):
            is_source = path.suffix in _SOURCE_SUFFIXES and not _GENERATED.fullmatch(path.name)
            if is_source and path not in self.compiled:
                note(f"{_WITHOUT}: the enclave's debug information does not name {shown(path)}")
                return False
        return True


def find_source(
    trace: Trace, edl: Path | None, include_dirs: tuple[Path, ...]
) -> FoundSource | None:
    """Returns the source of the enclave that a plan would be for, and says what was found or what
    is in doubt. `edl` and `include_dirs` are sought only if the user gave none."""
    enclave = busiest_enclave(trace)
    if not (enclave and enclave.layout and (edl or enclave.edl)):
        return None
    try:
        found = _source_of(enclave, trace, (edl or Path(enclave.edl)).resolve(), include_dirs)
    except (CallfoldError, DoubtError, OSError) as doubt:
        note(f"{_WITHOUT}: {doubt}")
        return None
    if found:
        note(f"found the source in {with_folders(found.root, found.include_dirs)}")
    return found


def _source_of(
    enclave: Enclave, trace: Trace, edl: Path, include_dirs: tuple[Path, ...]
) -> FoundSource | None:
    binary = Path(enclave.path)
    digest = file_digest(binary)
    if not (digest and edl.is_file()):
        return None  # The trace may come from another machine.
    if digest != enclave.digest:
        raise DoubtError(f"{shown(binary)} is not the traced file any more")
    units = _units_of(enclave.path)
    stacks = trace.table.stacks
    traced = {Path(frame.file) for stack in stacks for frame in stack.frames if frame.file}
    cached = [unit.source for unit in units if is_cached(unit.source)]
    if cached:
        return _copy_of(cached, traced, edl, include_dirs)
    near = [unit.source for unit in units if _is_near(unit.source, edl)]
    if not (definers := [path for path in near if _defines_an_ecall(path, enclave)]):
        return None
    callers = [path.resolve() for path in traced if _is_near(path.resolve(), edl)]
    root = _root_with_database(_common_folder([edl, *definers, *callers]), definers)
    compiled = [unit.source for unit in units if unit.source.is_relative_to(root)]
    compiled = _with_headers(compiled, root)
    check_not_newer(compiled, binary)
    bridges = [unit for unit in units if unit.source.name == f"{edl.stem}{_BRIDGES}"]
    if bridges and not include_dirs:
        include_dirs = folders_for(edl, build_folders(bridges[0]))
    return FoundSource(root, edl, include_dirs, frozenset(compiled))


def _copy_of(
    sources: Sequence[Path], traced: Iterable[Path], edl: Path, include_dirs: tuple[Path, ...]
) -> FoundSource:
    """Returns the user's copy of an enclave's `sources`, which lie in one folder of the cache."""
    folder = sources[0].parent
    code = [
        path for path in files_below(folder) if path.suffix in (*_SOURCE_SUFFIXES, ".h", ".edl")
    ]
    root = tree_with_copy(folder, code, traced)
    copies = frozenset(root / path.relative_to(folder.parent) for path in code)
    own_edl = next((path for path in copies if path.name == edl.name), edl)
    return FoundSource(root, own_edl, include_dirs, copies)


@default_on_error(list[CompilationUnit])
def _units_of(path: str) -> list[CompilationUnit]:
    return compilation_units(Binary.load(path).debug_path, _BRIDGES)


def _common_folder(files: Iterable[Path]) -> Path:
    return Path(os.path.commonpath([path.parent for path in files]))


def _is_near(path: Path, edl: Path) -> bool:
    """Whether a file is one that somebody wrote for the EDL's own project."""
    if _GENERATED.fullmatch(path.name) or not path.is_file():
        return False
    common = _common_folder([path, edl])
    return common in edl.parents[: _LEVELS_UP + 1] and may_be_project(common)


def _defines_an_ecall(path: Path, enclave: Enclave) -> bool:
    assert enclave.layout
    names = "|".join(call.name for call in enclave.layout.ecalls if call.name != ENTRY_ECALL)
    return bool(re.search(rf"\b(?:{names})\s*\([^;{{}}]*\)[^;{{}}]*{{", read_text(path)))


def _root_with_database(root: Path, definers: Sequence[Path]) -> Path:
    """Widens the root to the project's top, if only that holds the enclave's compile commands."""
    above = (
        folder
        for folder in root.parents[:_LEVELS_UP]
        if may_be_project(folder) and any((folder / name).is_file() for name in _TOP_FILES)
    )
    for folder in (root, *above):
        for database in (*folder.glob(DATABASE), *folder.glob(f"*/{DATABASE}")):
            with suppress(CallfoldError):
                if any(command.source in definers for command in read_commands(database)):
                    return folder
    return root


def _with_headers(sources: Sequence[Path], root: Path) -> list[Path]:
    """Returns the sources, and each file of the tree that they may include.

    Debug information would not do here, since it omits a header that only defines macros."""
    by_name = defaultdict(list)
    for path in files_below(root):
        by_name[path.name].append(path)
    files = [path for path in dict.fromkeys(sources) if not _GENERATED.fullmatch(path.name)]
    for path in files:  # The list grows as it is read.
        for name in _INCLUDE.findall(read_text(path)):
            files += filter(Path.is_file, by_name.pop(name, []))
    return [path for path in files if not _GENERATED.fullmatch(path.name)]
