"""Run an EDL file through the C preprocessor, as edger8r does, without losing line numbers."""

import os
import re
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

from callfold.edl.model import Place
from callfold.errors import CallfoldError
from callfold.paths import read_text

_NEEDS_CPP = re.compile(r"^[ \t]*#|\\$", re.MULTILINE)
_LINE_MARKER = re.compile(r'# (\d+) "(.*)"')
_CPP_ERROR = re.compile(r"^(.+?):(\d+):(?:(\d+):)? (?:fatal )?error: (.*)", re.MULTILINE)


@dataclass(frozen=True)
class Source:
    text: str
    origins: list[tuple[str, int]]  # the file and line that each line of the text came from

    def place(self, line: int, column: int) -> Place:
        return Place(*self.origins[min(line, len(self.origins)) - 1], column)


def command_in(variable: str, default: str) -> list[str]:
    """The command that an environment variable such as CC holds."""
    try:
        return shlex.split(os.environ.get(variable, "")) or [default]
    except ValueError as error:
        raise CallfoldError(f"{variable} is not a command: {error}") from error


def run_compiler(
    arguments: list[str], text: str, folder: Path | None = None
) -> subprocess.CompletedProcess[str]:
    """Feed C text to `$CC`. Raises OSError if there is no compiler."""
    return subprocess.run(
        [*command_in("CC", "cc"), "-x", "c", *arguments, "-"],
        input=text,
        cwd=folder,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        env={**os.environ, "LC_ALL": "C"},
        check=False,
    )


def preprocess(path: Path) -> Source:
    text = read_text(path)
    if not _NEEDS_CPP.search(text):
        return Source(text, [(str(path), n) for n in range(1, text.count("\n") + 2)])
    try:
        done = run_compiler(["-E"], text, path.parent)  # where #include looks first
    except OSError as error:
        raise CallfoldError(f"{path} needs the C preprocessor: install gcc") from error

    def named(file: str) -> str:
        return str(path) if file == "<stdin>" else str(path.parent / file)

    if done.returncode:
        if found := _CPP_ERROR.search(done.stderr):
            Place(named(found[1]), int(found[2]), int(found[3] or 1)).fail(found[4])
        raise CallfoldError(f"cannot preprocess {path}: {done.stderr.strip()}")

    lines, origins = [""], [(str(path), 1)]
    file, number = str(path), 1
    for line in done.stdout.split("\n"):
        if marker := _LINE_MARKER.match(line):
            file, number = named(marker[2]), int(marker[1])
            continue
        lines.append(line)
        origins.append((file, number))
        number += 1
    return Source("\n".join(lines), origins)
