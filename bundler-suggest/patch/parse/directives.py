"""Finds the preprocessor directives in a file whose comments have been blanked out."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from callfold.suggest.patch.file_edits import to_bytes, to_text

_DIRECTIVE = re.compile(rb"^[ \t]*#[ \t]*(\w+)((?:\\\r?\n|[^\n])*)\n?", re.M)
_MACRO = re.compile(r"(\w+)(\([^)]*\))?\s*(.*)")


@dataclass(frozen=True)
class Directive:
    name: str
    rest: str  # the text after the name, with continued lines joined
    start: int
    end: int


@dataclass(frozen=True)
class Macro:
    name: str
    body: bytes
    at: int  # the offset of its `#define`


@dataclass
class IfGroup:
    """One conditional group: an `#if`, its `#elif` and `#else` lines, and its `#endif`."""

    directives: list[Directive] = field(default_factory=list)
    # The group is `#ifndef X` followed by `#define X`: an include guard, or a macro's default.
    defines_its_test: bool = False

    @property
    def tests(self) -> list[str]:
        """The condition of each branch, as an expression for `#if`. Both `#ifdef X` and `#ifndef X`
        give `defined(X)`."""
        found = (each for each in self.directives if each.name not in ("else", "endif"))
        return [f"defined({d.rest})" if d.name.endswith("def") else d.rest for d in found]

    def contains(self, offset: int) -> bool:
        return self.directives[0].start < offset < self.directives[-1].end

    def overlaps(self, start: int, end: int) -> bool:
        return self.directives[0].start < end and start < self.directives[-1].end

    def has_in_one_branch(self, start: int, end: int) -> bool:
        """Whether the code from `start` to `end` lies within a single branch of the group."""
        return self.contains(start) and not any(
            start < each.start < end for each in self.directives
        )


@lru_cache(maxsize=1024)
def directives(code: bytes) -> list[Directive]:
    return [
        Directive(to_text(found[1]), _on_one_line(found[2]), *found.span())
        for found in _DIRECTIVE.finditer(code)
    ]


def _on_one_line(continued: bytes) -> str:
    return to_text(b" ".join(re.sub(rb"\\\r?\n", b" ", continued).split()))


def macros(code: bytes) -> Iterator[Macro]:
    for directive in directives(code):
        if directive.name == "define" and (found := _MACRO.match(directive.rest)):
            yield Macro(found[1], to_bytes(found[3]), directive.start)


def groups(code: bytes) -> list[IfGroup]:
    found: list[IfGroup] = []
    opened: list[IfGroup] = []
    previous = None
    for directive in directives(code):
        if directive.name in ("if", "ifdef", "ifndef"):
            found.append(IfGroup([directive]))
            opened.append(found[-1])
        elif opened and directive.name in ("elif", "elifdef", "elifndef", "else", "endif"):
            opened[-1].directives.append(directive)
            if directive.name == "endif":
                opened.pop()
        elif previous and previous.name == "ifndef" and directive.name == "define":
            opened[-1].defines_its_test = re.findall(r"\w+", directive.rest)[:1] == [previous.rest]
        previous = directive
    return found
