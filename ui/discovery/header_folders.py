"""Finds the folders in which a build sought an EDL's imports and headers."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from callfold.edl import Interface, read_edl
from callfold.errors import CallfoldError
from callfold.suggest.source.commands import CompileCommand, read_commands
from callfold.tracer.elf.compilation_units import CompilationUnit
from callfold.ui.discovery.project_folders import files_below, may_be_project
from callfold.ui.options.common import edl_search_path

DATABASE = "compile_commands.json"
_FOLDER_FLAGS = ("-I", "-iquote", "-isystem", "-idirafter")
_SYSTEM = ("/usr/include", "/usr/lib", "/lib")
_LEVELS_UP = 3  # how far above a compiler's folder the project's database may lie


def build_folders(unit: CompilationUnit) -> list[Path]:
    """Returns the folders of a unit's compile command, and then those of its debug information."""
    folders = [*_command_folders(unit), unit.source.parent, *unit.header_folders]
    return [folder for folder in dict.fromkeys(folders) if folder.is_dir() and _is_own(folder)]


def folders_for(edl: Path, of_build: Sequence[Path]) -> tuple[Path, ...]:
    """Returns the -I options with which to read an EDL.

    A build names the folders of imports only to sgx_edger8r, which leaves no record of them. So if
    the compiler's folders lack one, it is sought in the project, from the EDL's folder upwards."""
    folders = list(of_build)
    for root in edl.parents[: _LEVELS_UP + 1]:
        with suppress(CallfoldError):
            return _needed_folders(read_edl(edl, edl_search_path(tuple(folders))), folders)
        found = [path for path in files_below(root) if path.suffix == ".edl"]
        copies = Counter(path.name for path in found)
        folders += (path.parent for path in found if copies[path.name] == 1)
    return _needed_folders(read_edl(edl, edl_search_path(tuple(folders))), folders)


def _needed_folders(interface: Interface, folders: Sequence[Path]) -> tuple[Path, ...]:
    """Returns those of `folders` that have the interface's imports or headers, and which callfold
    would not search anyway."""
    headers = [Path(include.header) for include in interface.includes]
    # Debug information names a header's own folder, which for "lib/a.h" lies below the one to name.
    above = (
        folder.parents[len(header.parts) - 2]
        for header in headers
        for folder in folders
        if len(header.parts) > 1 and folder.parts[1 - len(header.parts) :] == header.parts[:-1]
    )
    declaring = [Path(call.place.path).resolve() for call in interface.ecalls + interface.ocalls]
    beside = interface.path.parent
    imported = {path.parent for path in declaring if not path.is_relative_to(beside)}
    searched = {beside, *(folder.resolve() for folder in edl_search_path(()))}
    return tuple(
        folder
        for folder in dict.fromkeys([*folders, *above])
        if folder not in searched
        and (folder in imported or any((folder / header).is_file() for header in headers))
    )


def _is_own(folder: Path) -> bool:
    """The system's folders and the SDK's libc for enclaves would hide the host's own headers, and
    callfold has its own copy of the runtime's."""
    is_sdk_library = any((above / "sgx_trts.h").is_file() for above in folder.parents[:3])
    is_runtime = (folder / "hotcall_gate.edl").is_file()
    return not (is_sdk_library or is_runtime or any(map(folder.is_relative_to, _SYSTEM)))


def enclave_folders(edl: Path) -> list[Path]:
    """Returns the folders with which an EDL's bridges are compiled.

    Only these may hold the EDL of a trusted library, which the host's build has no use for."""
    for command in _commands_near([edl.parent, *edl.parent.parents[:_LEVELS_UP]]):
        if command.source.name == f"{edl.stem}_t.c":
            return [folder for folder in _folders(command) if folder.is_dir() and _is_own(folder)]
    return []


def _command_folders(unit: CompilationUnit) -> list[Path]:
    # `callfold build` does not list the generated proxies, but gives the program the same folders.
    for command in _commands_in(unit.source.parent / "app" / DATABASE):
        return _folders(command)
    around = [unit.folder, *unit.folder.parents[:_LEVELS_UP], unit.source.parent]
    own = (command for command in _commands_near(around) if command.source == unit.source)
    return next(map(_folders, own), [])


def _commands_near(folders: Sequence[Path]) -> Iterator[CompileCommand]:
    for folder in filter(may_be_project, folders):
        yield from _commands_in(folder / DATABASE)
        yield from _commands_in(folder / "build" / DATABASE)


def _commands_in(database: Path) -> Iterator[CompileCommand]:
    if database.is_file():
        with suppress(CallfoldError):
            yield from read_commands(database)


def _folders(command: CompileCommand) -> list[Path]:
    pairs = pairwise(command.flags)
    return [Path(value).resolve() for flag, value in pairs if flag in _FOLDER_FLAGS]
