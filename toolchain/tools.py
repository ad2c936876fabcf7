"""Runs the compiler, the archiver and other build tools."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from callfold.edl.compiler import command_in
from callfold.errors import CallfoldError

COMMON_CFLAGS = ("-O2", "-g", "-ffunction-sections", "-fdata-sections")
_MAKE_WORD = re.compile(r"(?:\\[ #]|[^\s])+")
_MAKE_ESCAPE = re.compile(r"\\([ #])|\$(\$)")


def is_cxx(source: Path) -> bool:
    return source.suffix in (".cc", ".cpp", ".cxx", ".C")


def compiler(sources: Iterable[Path]) -> list[str]:
    """Returns the command in `$CXX` if any of the sources is C++, or else the one in `$CC`."""
    variable, default = ("CXX", "c++") if any(map(is_cxx, sources)) else ("CC", "cc")
    return command_in(variable, default)


def run(command: Sequence[str | Path], doing: str, *, quiet: bool = False) -> str:
    """Runs a tool, and returns its output, which also goes to stderr unless `quiet` is set.

    `doing` names the step in the error message, as in "linking the enclave".
    """
    try:
        done = subprocess.run(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            check=False,
        )
    except OSError as error:
        raise CallfoldError(f"cannot run {command[0]}: {error.strerror}") from error
    if done.returncode:
        raise CallfoldError(f"{doing} failed:\n{done.stdout.rstrip()}")
    if not quiet:
        sys.stderr.write(done.stdout)
    return done.stdout


def compile_all(
    sources: Sequence[Path],
    flags: Callable[[Path], Sequence[str]],
    folder: Path,
    *,
    write_commands: bool = False,
) -> list[Path]:
    """Compiles `sources` on every core into `folder`, and returns the object files.

    `write_commands` also writes a compile_commands.json there, which `--source` reads.
    """

    def command(source: Path) -> list[str]:
        return [*compiler([source]), *COMMON_CFLAGS, *flags(source), "-c", str(source.absolute())]

    def compile_one(index: int, source: Path) -> Path:
        target = folder / f"{index}-{source.stem}.o"
        run([*command(source), "-o", target], f"compiling {source}")
        return target

    folder.mkdir(parents=True, exist_ok=True)
    if write_commands:
        entries = [
            {"directory": os.getcwd(), "file": str(each.absolute()), "arguments": command(each)}
            for each in sources
        ]
        (folder / "compile_commands.json").write_text(json.dumps(entries, indent=1))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(compile_one, range(len(sources)), sources))


def files_read(compiled: Path) -> list[str]:
    """Returns the files that an object was compiled from, as listed in the .d file of -MD."""
    rule = os.fsdecode(compiled.with_suffix(".d").read_bytes()).replace("\\\n", " ")
    _, *words = _MAKE_WORD.findall(rule)
    return [_MAKE_ESCAPE.sub(r"\1\2", word) for word in words]


def archive(objects: Sequence[Path], target: Path) -> Path:
    target.unlink(missing_ok=True)
    run(["ar", "rcs", target, *objects], f"archiving {target.name}")
    return target


def include_flags(folders: Iterable[Path]) -> list[str]:
    return [f"-I{folder.absolute()}" for folder in folders]
