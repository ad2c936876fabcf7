"""The user's files as bytes, edits to them, and diffs. Latin-1 stands for the bytes throughout."""

import difflib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path, PurePath

_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".inc", ".edl")
BYTE_ORDER_MARK = "\xef\xbb\xbf"
_LITERAL = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'"""
_COMMENT = re.compile(rf"{_LITERAL}|//[^\n]*|/\*.*?\*/|\A{BYTE_ORDER_MARK}", re.S)
_QUOTED = re.compile(r"[^ !#-\[\]-~]")


@dataclass(frozen=True)
class Edit:
    path: Path
    start: int
    text: str
    length: int = 0  # of what it replaces


def read(path: Path) -> str:
    return path.read_bytes().decode("latin-1")


def spelled(name: str | PurePath) -> str:
    """A file's name as it stands in a text that `read` gives."""
    return os.fsencode(name).decode("latin-1")


def source_files(root: Path) -> list[Path]:
    """A link is left out: the file that it leads to is patched in its own place, or not at all."""
    found = []
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        found += [Path(folder, name) for name in sorted(names) if name.endswith(_SUFFIXES)]
    return [path for path in found if path.is_file() and not path.is_symlink()]


def uncommented(text: str) -> str:
    """Every offset stays. As for the preprocessor, a line break in a comment ends no line."""
    return _COMMENT.sub(lambda m: m[0] if m[0][0] in "\"'" else " " * len(m[0]), text)


def edited(path: Path, edits: Iterable[Edit]) -> str:
    """Equal edits count once, and those at one offset keep their order."""
    text, parts, at = read(path), [], 0
    ending = "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"
    for edit in sorted(dict.fromkeys(e for e in edits if e.path == path), key=lambda e: e.start):
        parts += [text[at : edit.start], edit.text.replace("\r\n", "\n").replace("\n", ending)]
        at = edit.start + edit.length
    return "".join([*parts, text[at:]])


def line_start(text: str, offset: int) -> int:
    return text.rfind("\n", 0, offset) + 1


def indentation(text: str, offset: int) -> str:
    line = text[line_start(text, offset) : offset + 1]
    return line[: len(line) - len(line.lstrip(" \t"))]


def best_matches(traced: str, files: Iterable[Path]) -> list[Path]:
    """The files that share the longest tail with a path of the traced build."""
    tail = PurePath(os.path.normpath(traced)).parts[::-1]
    shared = {
        path: len(list(takewhile(bool, map(str.__eq__, tail, path.parts[::-1])))) for path in files
    }
    most = max(shared.values(), default=0)
    return [path for path, length in shared.items() if length == most and most]


def diff(root: Path, before: Mapping[Path, str], after: Mapping[Path, str]) -> str:
    """In git's form. A file that is not in `before` is new."""
    return "".join(
        line
        for path in sorted(after)
        if before.get(path) != after[path]
        for line in _file_diff(path.relative_to(root), before.get(path), after[path])
    )


def _file_diff(path: Path, old: str | None, new: str) -> Iterator[str]:
    name = spelled(path)
    a, b = (_quoted(f"{side}/{name}") for side in "ab")
    end = "\t" * (" " in name)
    yield f"diff --git {a} {b}\n"
    yield "new file mode 100644\n--- /dev/null\n" if old is None else f"--- {a}{end}\n"
    yield f"+++ {b}{end}\n"
    before, after = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (old or "", new))
    for line in list(difflib.unified_diff(before, after))[2:]:
        yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def _quoted(name: str) -> str:
    escaped = _QUOTED.sub(lambda found: f"\\{ord(found[0]):03o}", name)
    return name if escaped == name else f'"{escaped}"'
