"""Runs an EDL file through the C preprocessor, as edger8r does, and keeps its line numbers."""

import re
from dataclasses import dataclass
from pathlib import Path

from callfold.edl.compiler import LIMITS, run_compiler
from callfold.edl.model import Place
from callfold.errors import CallfoldError
from callfold.paths import read_edl_or_toml

MAX_EDL_BYTES = 1 << 20
_NEEDS_CPP = re.compile(r"^[ \t]*#|\\$", re.MULTILINE)
_LONGEST_REASON = 500
_LINE_MARKER = re.compile(r'# (\d{1,10}) "(.*)"')
_CPP_ERROR = re.compile(r"^(.+?):(\d+):(?:(\d+):)? (?:fatal )?error: (.*)", re.MULTILINE)


@dataclass(frozen=True)
class PreprocessedText:
    text: str
    origins: list[tuple[str, int]]  # the file and line that each line of the text came from

    def place(self, line: int, column: int) -> Place:
        return Place(*self.origins[min(line, len(self.origins)) - 1], column)


def preprocess(path: Path) -> PreprocessedText:
    text = read_edl_or_toml(path, MAX_EDL_BYTES)
    if not _NEEDS_CPP.search(text):
        return PreprocessedText(text, [(str(path), n) for n in range(1, text.count("\n") + 2)])
    try:
        # #include looks first in the compiler's working folder.
        done = run_compiler(["-E"], text, path.parent)
    except OSError as error:
        raise CallfoldError(f"{path} needs the C preprocessor: install gcc") from error
    except CallfoldError as error:
        raise CallfoldError(f"cannot preprocess {path}: {error}") from error
    if len(done.stdout) > MAX_EDL_BYTES:
        raise CallfoldError(f"{path} expands to more than {MAX_EDL_BYTES >> 20} MiB")

    def original_path(file: str) -> str:
        return str(path) if file == "<stdin>" else str(path.parent / file)

    if done.returncode:
        if found := _CPP_ERROR.search(done.stderr):
            Place(original_path(found[1]), int(found[2]), int(found[3] or 1)).fail(found[4])
        reason = done.stderr.strip()[-_LONGEST_REASON:]
        raise CallfoldError(f"cannot preprocess {path} within {LIMITS}: {reason}")

    lines, origins = [""], [(str(path), 1)]
    file, number = str(path), 1
    for line in done.stdout.split("\n"):
        if marker := _LINE_MARKER.match(line):
            file, number = original_path(marker[2]), int(marker[1])
            continue
        lines.append(line)
        origins.append((file, number))
        number += 1
    return PreprocessedText("\n".join(lines), origins)
