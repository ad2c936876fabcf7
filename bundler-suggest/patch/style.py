"""Lays out new code like the code around it, and prepares text for comments and messages."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from callfold.suggest.patch.file_edits import to_text

Line = tuple[int, str]  # a line of new code: its depth of indentation, and its text
_WIDTHS = (80, 100, 120)
# A long line may be broken at a space after a comma, or before one of these operators.
_BREAK = re.compile(r"(?<=,) | (?=&& |\|\| |\? |[&|^] )")


@dataclass(frozen=True)
class Style:
    unit: str = "    "  # one level of indentation
    width: int = 100
    is_allman: bool = False  # an opening brace goes on a line of its own

    @classmethod
    def of(cls, source: bytes) -> "Style":
        """Infers the style of a file from what most of its lines do."""
        text = to_text(source)
        steps = Counter(re.findall(r"^\S.*\{\r?\n([ \t]+)\S|^\{\r?\n([ \t]+)\S", text, re.M))
        unit = "".join(steps.most_common(1)[0][0]) if steps else cls.unit
        lengths = sorted(len(line.expandtabs()) for line in text.splitlines())
        usual = lengths[len(lengths) * 99 // 100] if lengths else 0
        width = next((width for width in _WIDTHS if usual <= width), _WIDTHS[-1])
        braces_on_own_line = len(re.findall(r"\n[ \t]+\{\r?\n", text))
        braces_on_same_line = len(re.findall(r"\) \{\r?\n", text))
        return cls(unit, width, is_allman=braces_on_own_line > braces_on_same_line)

    def lines(self, lines: Iterable[Line], margin: str = "") -> str:
        """Indents and wraps the lines, each after `margin`. A line that starts with `//` becomes a
        block comment."""
        out = []
        for depth, text in lines:
            indent = margin + self.unit * depth
            if text.startswith("//"):
                out += self._comment(text[2:].strip(), indent)
            elif self.is_allman and text.endswith(") {"):
                out += [*self._wrapped(text[:-2], indent), f"{indent}{{"]
            else:
                out += self._wrapped(text, indent) if text else [""]
        return "".join(f"{line}\n" for line in out)

    def _comment(self, text: str, indent: str) -> list[str]:
        width = max(40, self.width - len(indent.expandtabs()) - 4)
        # The NUL stands for a space at which no line may break, so that `*/` is never alone.
        first, *rest = textwrap.wrap(f"{safe(text)}\0*/", width, break_long_words=False)
        lines = [f"{indent}/* {first}", *(f"{indent} * {line}" for line in rest)]
        return [line.replace("\0", " ") for line in lines]

    def _wrapped(self, text: str, indent: str) -> list[str]:
        """Breaks a long line where the fewest parentheses are open.

        A line that has a string literal or a line break in it is left as it is."""
        if '"' in text or "\n" in text:
            return [indent + text]
        lines, start = [], 0
        continuation_indent = indent + self.unit * 2
        ranks = {found.start(): _rank(text, found.start()) for found in _BREAK.finditer(text)}
        while ranks and len(text) - start >= (width := self.width - len(indent.expandtabs())):
            fitting = [at for at in ranks if at - start < width] or [min(ranks)]
            end = min(reversed(fitting), key=ranks.__getitem__)
            lines.append(indent + text[start:end])
            start, indent = end + 1, continuation_indent
            ranks = {at: rank for at, rank in ranks.items() if at > end}
        return [*lines, indent + text[start:]]


def _rank(text: str, at: int) -> tuple[int, bool]:
    """Ranks a line break. The lowest rank is best: few open parentheses, and then a break after a
    comma rather than before an operator."""
    return text.count("(", 0, at) - text.count(")", 0, at), text[at - 1] != ","


def indented(lines: Iterable[Line]) -> list[Line]:
    return [(depth + 1, text) for depth, text in lines]


def listed(names: list[str]) -> str:
    """Joins names as in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def safe(text: str) -> str:
    """Makes text from a plan fit for a C comment or a commit message.

    The result is one line of ASCII, with no comment delimiter, trigraph or final backslash."""
    plain = re.sub(r"[^ -~]", "?", " ".join(text.split()))
    return plain.replace("*/", "* /").replace("/*", "/ *").replace("??", "? ?").rstrip("\\")


def declaration(ctype: str, name: str) -> str:
    """Declares `name` with the stars next to it, as in `char *name`."""
    base = ctype.rstrip("* ")
    return f"{base} {'*' * ctype[len(base) :].count('*')}{name}"
