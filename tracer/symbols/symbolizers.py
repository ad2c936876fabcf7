"""Runs the tools that turn addresses into source positions: llvm-symbolizer, or else addr2line."""

import os
import re
import shutil
import subprocess
from collections.abc import Collection
from pathlib import Path

from callfold.errors import CallfoldError
from callfold.tracer.elf.debug_files import debug_file, dwarf_package

LLVM_PACKAGE = "llvm-19"  # of Debian
# Earlier versions misread the address ranges of split DWARF, and lose some inlined frames.
_SPLIT_DWARF_SINCE = 16
_SECONDS = 600  # far more than the largest program takes
_LLVM_NAME = re.compile(r"llvm-symbolizer-(\d+)")
_MANGLED = re.compile(r"_[ZR][\w.$]+", re.ASCII)


def symbolizers() -> list[str]:
    """Returns the paths of the installed symbolizers, the best first."""
    files = (file for folder in os.get_exec_path() for file in Path(folder).glob("llvm-symb*"))
    versions = {int(found[1]) for file in files if (found := _LLVM_NAME.fullmatch(file.name))}
    llvm = [f"llvm-symbolizer-{version}" for version in sorted(versions, reverse=True)[:1]]
    found_paths = map(shutil.which, [*llvm, "llvm-symbolizer", "addr2line"])
    return list({os.path.realpath(path): path for path in found_paths if path}.values())


def is_llvm(tool: str) -> bool:
    return Path(tool).name.startswith("llvm-")


def reads_split_dwarf(tool: str) -> bool:
    try:
        version = is_llvm(tool) and re.search(r"version (\d+)", _run([tool, "--version"], ""))
    except CallfoldError:
        return False
    return bool(version and int(version[1]) >= _SPLIT_DWARF_SINCE)


def symbolize(tool: str, path: Path, addresses: Collection[int]) -> list[str]:
    """Returns the tool's output: a line for each address, followed by two lines (the function and
    its position) for each frame, innermost first.

    Raises CallfoldError if the tool fails, since its output may then be incomplete.
    """
    command = [tool, "--addresses", "--functions", "--inlines", f"--exe={debug_file(path)}"]
    if not is_llvm(tool):
        # Each address is asked twice, because addr2line's first answer names an inlined static C++
        # function after the function that it was inlined into.
        questions = "".join(f"{address:#x}\n" * 2 for address in addresses)
        return _run([*command, "--demangle"], questions).split("\n")[:-1]
    if package := dwarf_package(path):
        command.append(f"--dwp={package}")
    # GNU's demangler spells a name as addr2line does, so a plan fits a trace from either tool.
    demangler = shutil.which("c++filt")
    command += ["--output-style=GNU", "--no-demangle" if demangler else "--demangle"]
    lines = _run(command, "".join(f"{address:#x}\n" for address in addresses)).split("\n")[:-1]
    return _demangled(lines, demangler) if demangler else lines


def _demangled(lines: list[str], demangler: str) -> list[str]:
    mangled = sorted(set(filter(_MANGLED.fullmatch, lines)))
    if not mangled:
        return lines
    names = _run([demangler, "--no-verbose"], "\n".join(mangled) + "\n").split("\n")
    plain = dict(zip(mangled, names, strict=False))
    return [plain.get(line, line) for line in lines]


def _run(command: list[str], text: str) -> str:
    """Returns a tool's output for the input `text`. Raises CallfoldError with the cause if the tool
    cannot start, hangs, is killed or exits with a status other than 0."""
    name = Path(command[0]).name
    # The first would make a recording wait for a server, and the second changes what is printed.
    unwanted = ("DEBUGINFOD_URLS", "LLVM_SYMBOLIZER_OPTS")
    environment = {key: value for key, value in os.environ.items() if key not in unwanted}
    try:
        done = subprocess.run(
            command,
            input=text.encode(),
            capture_output=True,
            check=False,
            env=environment,
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired as error:
        raise CallfoldError(f"{name} had not finished after {_SECONDS} s") from error
    except OSError as error:
        raise CallfoldError(f"cannot run {name}: {error.strerror}") from error
    if done.returncode < 0:
        raise CallfoldError(f"{name} was killed by signal {-done.returncode}")
    if done.returncode:
        complaint = os.fsdecode(done.stderr).strip().partition("\n")[0] or "it gave no reason"
        raise CallfoldError(f"{name} ended with status {done.returncode}: {complaint}")
    return os.fsdecode(done.stdout)
