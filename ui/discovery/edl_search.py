"""Finds the EDL from which a program's proxies were generated.

Symbols and debug information show an EDL's names and types, but not the direction or the size of
a buffer. So an EDL that fits is used only if it is older than the program, and if no other file
that fits as well says something else.
"""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from callfold.edl import Interface, Layout, lay_out, read_edl, read_hints
from callfold.errors import CallfoldError
from callfold.tracer.elf.binary import Binary, mentions
from callfold.tracer.elf.compilation_units import CompilationUnit, compilation_units
from callfold.tracer.interface import edl_fit
from callfold.tracer.interface.bridges import default_on_error, ocall_tables
from callfold.tracer.interface.proxies import read_proxies
from callfold.tracer.process.maps import loaded_modules
from callfold.ui.discovery.header_folders import build_folders, enclave_folders, folders_for
from callfold.ui.discovery.project_folders import (
    DoubtError,
    check_not_newer,
    files_below,
    shown,
    with_folders,
)
from callfold.ui.options.common import edl_search_path, note, read_layout

_PROXIES = "_u.c"
_MOST_PROJECTS = 8  # a large program has units from many folders, and each costs a walk


class FoundEdl(NamedTuple):
    path: Path
    include_dirs: tuple[Path, ...]
    layout: Layout


class _Proxies(NamedTuple):
    """One generated `_u.c` in a program."""

    program: Binary
    table: int  # the address of its OCall table
    stem: str
    unit: CompilationUnit
    all_units: list[CompilationUnit]

    @property
    def edl_name(self) -> str:
        return f"{self.unit.source.name.removesuffix(_PROXIES)}.edl"


def find_edls(target: Sequence[str] | int, include_dirs: tuple[Path, ...]) -> list[FoundEdl]:
    """Returns the EDLs of a command or a process, and says what was found and what is in doubt.

    If the user gave `include_dirs`, no others are sought."""
    found: dict[Path, FoundEdl] = {}
    for proxies in (each for path in _programs(target) for each in _proxies_in(path)):
        try:
            if edl := _edl_of(proxies, include_dirs):
                found.setdefault(edl.path, edl)
        except (DoubtError, OSError) as doubt:
            note(f"going on without {proxies.edl_name}, which --edl can name: {doubt}")
    if found:
        described = (with_folders(edl.path, edl.include_dirs) for edl in found.values())
        note(f"found the EDL {' and '.join(described)}")
    return list(found.values())


def find_hints(edls: Sequence[FoundEdl]) -> list[Path]:
    """Returns NAME.hints.toml if it lies beside a program's only EDL, NAME.edl, and says so."""
    if len(edls) != 1 or not (path := edls[0].path.with_suffix(".hints.toml")).is_file():
        return []
    try:
        read_hints(path, edls[0].layout)
    except CallfoldError as problem:
        note(f"going on without the hints beside the EDL: {problem}")
        return []
    note(f"found the hints {shown(path)}")
    return [path]


def read_with_build_folders(target: Sequence[str] | int, edl: Path) -> Layout:
    """Reads an EDL that the user named. If it lacks an import or a header, the program's build
    supplies the folders, provided that the EDL fits the program with them."""
    plain = None
    with suppress(CallfoldError):
        plain = read_layout(edl, ())
    if plain and _is_complete(plain):
        return plain
    for proxies in (each for path in _programs(target) for each in _proxies_in(path)):
        with suppress(CallfoldError, DoubtError):
            if proxies.edl_name == edl.name:
                _, found = _fitting(edl.resolve(), proxies, ())
                if found.layout != plain:
                    note(f"reading {with_folders(edl, found.include_dirs)}")
                    return found.layout
    return plain or read_layout(edl, ())


def _programs(target: Sequence[str] | int) -> list[str]:
    """Returns the files that may hold proxies. Any word of a command may be the program, since the
    command may begin with `env` or `taskset`."""
    paths: list[str | None] = []
    if isinstance(target, int):
        with suppress(CallfoldError, OSError):  # Attaching will say what is wrong.
            paths = [each.readable_path for each in loaded_modules(target) if not each.deleted]
    else:
        paths = [shutil.which(word) for word in target]
    files = dict.fromkeys(os.path.abspath(path) for path in paths if path)
    return [path for path in files if os.path.isfile(path) and mentions(path, b"sgx_ecall")]


@default_on_error(list[_Proxies])
def _proxies_in(path: str) -> list[_Proxies]:
    program = Binary.load(path)
    tables = ocall_tables(program)
    units = compilation_units(program.debug_path, _PROXIES) if tables else []
    found = []
    for table, stem in tables.items():
        own = [u for u in units if re.sub(r"[^A-Za-z0-9]", "_", u.source.name) == f"{stem}_u_c"]
        if len(own) == 1:
            found.append(_Proxies(program, table, stem, own[0], units))
    return found


def _edl_of(proxies: _Proxies, include_dirs: tuple[Path, ...]) -> FoundEdl | None:
    fitting, problems = [], []
    for path in _candidates(proxies):
        try:
            fitting.append(_fitting(path, proxies, include_dirs))
        except (CallfoldError, DoubtError) as problem:
            problems.append(str(problem))
            # The program may have been built from this file before it was edited. Another copy
            # that fits would then be no evidence.
            check_not_newer([path], proxies.program.path)
    if not fitting:
        if problems:
            raise DoubtError(problems[0])
        return None
    interface, first = fitting[0]
    for _, other in fitting:
        if other.layout != first.layout:
            raise DoubtError(f"both {shown(first.path)} and {shown(other.path)} fit the program")
    check_not_newer(_files_of(interface, first.include_dirs), proxies.program.path)
    return first


def _candidates(proxies: _Proxies) -> list[Path]:
    """Returns the files of the EDL's name, from the nearest kind of place that has any."""
    unit, name = proxies.unit, proxies.edl_name
    # The proxies may have been generated outside the source tree, which the other units show.
    sources = (each.source for each in proxies.all_units if each.source.is_file())
    projects = list(dict.fromkeys(source.parent.parent for source in sources))[:_MOST_PROJECTS]
    for places in (
        (folder / name for folder in build_folders(unit)),
        files_below(unit.folder),
        (path for project in projects for path in files_below(project)),
    ):
        named = (path.resolve() for path in places if path.name == name and path.is_file())
        # `callfold build` leaves an altered copy of the EDL in its folder `generated`.
        if found := [path for path in dict.fromkeys(named) if path.parent.name != "generated"]:
            return found
    return []


def _fitting(
    path: Path, proxies: _Proxies, include_dirs: tuple[Path, ...]
) -> tuple[Interface, FoundEdl]:
    """Reads an EDL with the folders that it needs. Raises unless the program's proxies fit it."""
    folders = () if include_dirs else (*build_folders(proxies.unit), *enclave_folders(path))
    if folders:
        include_dirs = folders_for(path, folders)
    interface, layout = _read(path, include_dirs)
    if folders and not _is_complete(layout):
        # The EDL's headers may include others, from any of the build's folders.
        include_dirs = tuple(dict.fromkeys([*include_dirs, *folders]))
        interface, layout = _read(path, include_dirs)
    program = proxies.program
    if problem := edl_fit.mismatch(layout, str(program.path), proxies.table, ""):
        raise DoubtError(f"{shown(path)} does not fit the program: {problem}")
    has_structs = any(call.members for call in interface.ecalls + interface.ocalls)
    if has_structs and not _shows_types(proxies):
        raise DoubtError(f"{shown(program.path)} has no types to check {shown(path)} against")
    return interface, FoundEdl(path, include_dirs, layout)


@default_on_error(bool)
def _shows_types(proxies: _Proxies) -> bool:
    return read_proxies(proxies.program.debug_path, proxies.table, proxies.stem) is not None


def _read(path: Path, include_dirs: tuple[Path, ...]) -> tuple[Interface, Layout]:
    search_path = edl_search_path(include_dirs)
    interface = read_edl(path, search_path)
    return interface, lay_out(interface, search_path)


def _is_complete(layout: Layout) -> bool:
    return not any(call.unknown for call in layout.by_name.values())


def _files_of(interface: Interface, include_dirs: Sequence[Path]) -> Iterator[Path]:
    """Yields the EDL with the project's own imports and headers."""
    yield interface.path
    installed = edl_search_path(())
    declaring = {Path(call.place.path) for call in interface.ecalls + interface.ocalls}
    yield from sorted(path for path in declaring if path.parent not in installed)
    folders = (interface.path.parent, *include_dirs)
    headers = (folder / include.header for include in interface.includes for folder in folders)
    yield from filter(Path.is_file, headers)
