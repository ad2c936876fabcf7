"""Lays out new code like the code around it, and prepares text for comments and messages."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from callfold.suggest.patch.file_edits import to_text
from callfold.suggest.patch.wrapping import wrapped

Line = tuple[int, str]  # a line of new code: its depth of indentation, and its text
_WIDTHS = (80, 100, 120)
# Each of these captures the space, or its absence, that makes a habit.
_CAST = re.compile(rb"[ (]\((?:int|char|unsigned|\w+_t|[\w ]+ \*+)\)( ?)\w")
_LOOP_MACRO = re.compile(rb"\n[ \t]+\w*FOR_?EACH\w*( ?)\(")
_OUR_BLOCK = re.compile(r"^(HOTCALL_(?:IF|ONCE|FOR_EACH\w*))\(")
_OUR_CAST = re.compile(r"\)(?=\w)")
_UNBREAKABLE = re.compile(r"""["'\n]|/\*|^#""")


class Copied(str):
    """A line that comes from the program. Its spacing stays, since a macro could quote it."""

    __slots__ = ()


@dataclass(frozen=True)
class Style:
    unit: str = "    "  # one level of indentation
    width: int = 100  # every line is shorter than this
    is_allman: bool = False  # an opening brace goes on a line of its own
    spaces_casts: bool = False  # as in `(size_t) n`
    spaces_loop_macros: bool = False  # as in `LIST_FOR_EACH (item, list)`

    @classmethod
    def of_tree(cls, sources: Iterable[bytes]) -> "Style":
        """Infers the width and the spacing that most of a tree's code has."""
        widths, casts, loops = Counter[int](), Counter[bytes](), Counter[bytes]()
        for source in sources:
            widths[_width(source)] += len(source)
            casts.update(_CAST.findall(source))
            loops.update(_LOOP_MACRO.findall(source))
        return cls(
            width=max(widths, key=widths.__getitem__, default=cls.width),
            # Where a tree has both habits, a checker may ask for the space, but hardly forbids it.
            spaces_casts=3 * casts[b" "] > casts[b""],
            spaces_loop_macros=loops[b" "] > loops[b""],
        )

    def in_file(self, source: bytes) -> "Style":
        """Adapts the tree's style to the indentation and braces of a file, and to its width if that
        is less."""
        text = to_text(source)
        steps = Counter(re.findall(r"^\S.*\{\r?\n([ \t]+)\S|^\{\r?\n([ \t]+)\S", text, re.M))
        braces_on_own_line = len(re.findall(r"\n[ \t]+\{\r?\n", text))
        braces_on_same_line = len(re.findall(r"\) \{\r?\n", text))
        return replace(
            self,
            unit="".join(steps.most_common(1)[0][0]) if steps else self.unit,
            width=min(self.width, _width(source)),
            is_allman=braces_on_own_line > braces_on_same_line,
        )

    def lines(self, lines: Iterable[Line], margin: str = "") -> str:
        """Indents and wraps the lines, each after `margin`. A line that starts with `//` becomes a
        block comment."""
        out = []
        for depth, text in lines:
            indent = margin + self.unit * depth
            if text.startswith("//"):
                out += self._comment(text[2:].strip(), indent)
            elif self.is_allman and text.endswith(") {"):
                out += [*self._code(type(text)(text[:-2]), indent), f"{indent}{{"]
            else:
                out += self._code(text, indent) if text else [""]
        return "".join(f"{line}\n" for line in out)

    def _comment(self, text: str, indent: str) -> list[str]:
        width = max(40, self.width - len(indent.expandtabs()) - 4)
        # The NUL stands for a space at which no line may break, so that `*/` is never alone.
        first, *rest = textwrap.wrap(f"{safe(text)}\0*/", width, break_long_words=False)
        lines = [f"{indent}/* {first}", *(f"{indent} * {line}" for line in rest)]
        return [line.replace("\0", " ") for line in lines]

    def _code(self, text: str, indent: str) -> list[str]:
        """Spaces and wraps a line. One that has a literal, a comment or a break stays as it is."""
        if _UNBREAKABLE.search(text):
            return [indent + text]
        is_copied = isinstance(text, Copied)
        if self.spaces_casts and not is_copied:
            text = _OUR_CAST.sub(") ", text)
        if self.spaces_loop_macros:
            text = _OUR_BLOCK.sub(r"\1 (", text)
        room = self.width - 1 - len(indent.expandtabs())
        return [indent + row for row in wrapped(text, room, only_at_spaces=is_copied)]


def _width(source: bytes) -> int:
    """Returns the limit that all but a hundredth of a file's lines keep to."""
    lengths = sorted(map(len, source.expandtabs().splitlines()))
    usual = lengths[len(lengths) * 99 // 100] if lengths else 0
    return next((width for width in _WIDTHS if usual <= width), _WIDTHS[-1])


def indented(lines: Iterable[Line]) -> list[Line]:
    return [(depth + 1, text) for depth, text in lines]


def safe(text: str) -> str:
    """Makes text from a plan fit for a C comment or a commit message.

    The result is one line of ASCII, with no comment delimiter, trigraph or final backslash."""
    plain = re.sub(r"[^ -~]", "?", " ".join(text.split()))
    return plain.replace("*/", "* /").replace("/*", "/ *").replace("??", "? ?").rstrip("\\")


def declaration(ctype: str, name: str) -> str:
    """Declares `name` with the stars next to it, as in `char *name`."""
    base = ctype.rstrip("* ")
    return f"{base} {'*' * ctype[len(base) :].count('*')}{name}"
