"""Reads and edits the user's source as bytes, and writes the diffs.

Source may be in any encoding, and clang gives its positions as byte offsets, so a file is never
decoded as a whole. The code that a patch adds is built as text, and encoded when it is inserted.
"""

import difflib
import io
import os
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path, PurePath

_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".inc", ".edl")
_LITERAL = rb""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'"""
_COMMENT = re.compile(rb"(%b)|//[^\n]*|/\*.*?\*/|\A%b" % (_LITERAL, BOM_UTF8), re.S)
_NEEDS_ESCAPE = re.compile(rb"[^ !#-\[\]-~]")
# Compilers accept letters beyond ASCII in a name, which `\w` does not match in bytes.
_NAME_BYTE = rb"[\w\x80-\xff]"
NAME = re.compile(rb"[A-Za-z_\x80-\xff]%b*" % _NAME_BYTE)


@dataclass(frozen=True)
class Edit:
    """An insertion of `text` into a file, at the byte offset `start`."""

    path: Path
    start: int
    text: str


def to_text(source: bytes) -> str:
    """Decodes a piece of source so that `to_bytes` gives the same bytes back, valid or not."""
    return source.decode(errors="surrogateescape")


def to_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def source_files(root: Path) -> list[Path]:
    """Lists a tree's sources, headers and EDL files.

    A symbolic link is left out: the file that it leads to is patched in its own place, or not at
    all."""
    found = []
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        found += [Path(folder, name) for name in sorted(names) if name.endswith(_SUFFIXES)]
    return [path for path in found if path.is_file() and not path.is_symlink()]


def uncommented(source: bytes) -> bytes:
    """Replaces each comment with as many spaces, so that every offset stays valid.

    A line break inside a comment becomes a space too, since it ends no preprocessor line."""
    return _COMMENT.sub(lambda found: found[1] or b" " * len(found[0]), source)


def names_in(code: bytes) -> set[str]:
    """Returns the identifiers and keywords that occur in the code."""
    return set(map(to_text, set(NAME.findall(code))))


def whole_word(name: str) -> re.Pattern[bytes]:
    """Returns a pattern that finds the name, but not as a part of a longer one."""
    return re.compile(rb"(?<!%b)%b(?!%b)" % (_NAME_BYTE, re.escape(to_bytes(name)), _NAME_BYTE))


def edited(path: Path, edits: Iterable[Edit]) -> bytes:
    """Returns the file's contents with its edits applied, in the line ending that it mostly uses.

    Equal edits are applied once, and edits at one offset keep their order."""
    source = path.read_bytes()
    ending = b"\r\n" if source.count(b"\r\n") * 2 > source.count(b"\n") else b"\n"
    own = dict.fromkeys(edit for edit in edits if edit.path == path)
    parts, copied_to = [], 0
    for edit in sorted(own, key=lambda edit: edit.start):
        added = to_bytes(edit.text).replace(b"\r\n", b"\n").replace(b"\n", ending)
        parts += [source[copied_to : edit.start], added]
        copied_to = edit.start
    return b"".join([*parts, source[copied_to:]])


def line_start(source: bytes, offset: int) -> int:
    return source.rfind(b"\n", 0, offset) + 1


def indentation(source: bytes, offset: int) -> str:
    """Returns the blanks with which the line at `offset` begins."""
    line = source[line_start(source, offset) : offset + 1]
    return to_text(line[: len(line) - len(line.lstrip(b" \t"))])


def best_matches(traced: str, files: Iterable[Path]) -> list[Path]:
    """Returns the files whose paths end most like a path of the traced build.

    The tree may lie elsewhere than it did when the program was built."""
    traced_parts = PurePath(os.path.normpath(traced)).parts
    shared = {path: _common_tail(traced_parts, path.parts) for path in files}
    most = max(shared.values(), default=0)
    return [path for path, length in shared.items() if length == most] if most else []


def _common_tail(one: tuple[str, ...], other: tuple[str, ...]) -> int:
    pairs = zip(reversed(one), reversed(other), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def diff(root: Path, before: Mapping[Path, bytes], after: Mapping[Path, bytes]) -> bytes:
    """Returns a diff in git's form. A file that is not in `before` is a new one."""
    return b"".join(
        line
        for path in sorted(after)
        if before.get(path) != after[path]
        for line in _file_diff(path.relative_to(root), before.get(path), after[path])
    )


def _file_diff(path: Path, old: bytes | None, new: bytes) -> Iterator[bytes]:
    name = os.fsencode(path)
    a, b = _quoted(b"a/" + name), _quoted(b"b/" + name)
    end = b"\t\n" if b" " in name else b"\n"  # the tab tells `patch` where such a name ends
    yield b"diff --git %b %b\n" % (a, b)
    yield b"new file mode 100644\n--- /dev/null\n" if old is None else b"--- " + a + end
    yield b"+++ " + b + end
    # Unlike splitlines(), readlines() ends no line at a lone carriage return, and nor does git.
    before, after = io.BytesIO(old or b"").readlines(), io.BytesIO(new).readlines()
    for line in list(difflib.diff_bytes(difflib.unified_diff, before, after))[2:]:
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def _quoted(name: bytes) -> bytes:
    """Quotes a file's name as git does, if it has bytes that are not plain ASCII."""
    escaped = _NEEDS_ESCAPE.sub(lambda found: b"\\%03o" % ord(found[0]), name)
    return name if escaped == name else b'"%b"' % escaped
