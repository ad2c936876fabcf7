"""Lays out new code like the code around it."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

Line = tuple[int, str]  # its depth, and its text
_WIDTHS = (80, 100, 120)
_BREAK = re.compile(r"(?<=,) | (?=&& |\|\| |\? |[&|^] )")


@dataclass(frozen=True)
class Style:
    unit: str = "    "
    width: int = 100
    is_allman: bool = False  # a statement's brace has a line of its own

    @classmethod
    def of(cls, text: str) -> "Style":
        steps = Counter(re.findall(r"^\S.*\{\r?\n([ \t]+)\S|^\{\r?\n([ \t]+)\S", text, re.M))
        unit = "".join(steps.most_common(1)[0][0]) if steps else cls.unit
        lengths = sorted(len(line.expandtabs()) for line in text.splitlines())
        usual = lengths[len(lengths) * 99 // 100] if lengths else 0
        own_line, same_line = (
            len(re.findall(p, text)) for p in (r"\n[ \t]+\{\r?\n", r"\) \{\r?\n")
        )
        return cls(
            unit, next((w for w in _WIDTHS if usual <= w), _WIDTHS[-1]), own_line > same_line
        )

    def lines(self, lines: Iterable[Line], margin: str = "") -> str:
        """Each has a depth. One that starts with `//` is a comment."""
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
        room = max(40, self.width - len(indent.expandtabs()) - 4)
        first, *rest = textwrap.wrap(f"{safe(text)}\0*/", room, break_long_words=False)
        lines = [f"{indent}/* {first}", *(f"{indent} * {line}" for line in rest)]
        return [line.replace("\0", " ") for line in lines]

    def _wrapped(self, text: str, indent: str) -> list[str]:
        """Breaks after a comma or before an operator, as far out as it can, outside of strings."""
        if '"' in text or "\n" in text:
            return [indent + text]
        lines, start, deeper = [], 0, indent + self.unit * 2
        ranks = {found.start(): _rank(text, found.start()) for found in _BREAK.finditer(text)}
        while ranks and len(text) - start >= (room := self.width - len(indent.expandtabs())):
            fitting = [at for at in ranks if at - start < room] or [min(ranks)]
            end = min(reversed(fitting), key=ranks.__getitem__)
            lines.append(indent + text[start:end])
            start, indent, ranks = end + 1, deeper, {at: ranks[at] for at in ranks if at > end}
        return [*lines, indent + text[start:]]


def _rank(text: str, at: int) -> tuple[int, bool]:
    return text.count("(", 0, at) - text.count(")", 0, at), text[at - 1] != ","


def indented(lines: Iterable[Line]) -> list[Line]:
    return [(depth + 1, text) for depth, text in lines]


def safe(text: str) -> str:
    """A plan's text, fit for a C comment or a line of a commit message."""
    plain = re.sub(r"[^ -~]", "?", " ".join(text.split()))
    return plain.replace("*/", "* /").replace("/*", "/ *").replace("??", "? ?").rstrip("\\")


def declaration(ctype: str, name: str) -> str:
    base = ctype.rstrip("* ")
    return f"{base} {'*' * ctype[len(base) :].count('*')}{name}"
