"""Which code depends on macros that only the build could define."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from callfold.paths import read_text
from callfold.suggest.source.tree import SourceTree, Unit

_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w+)((?:.*\\\n)*.*)", re.MULTILINE)
_DEFINED = re.compile(r"#[ \t]*define[ \t]+(\w+)")
_WORD = re.compile(r"\b[A-Za-z_]\w*")
_COMPILERS_OWN = re.compile(r"__\w+|_WIN(32|64)|_MSC_VER|defined|true|false")
_FEATURE_TEST = re.compile(r"__has_\w+\s*\(.*?\)")


@dataclass
class _Group:
    """From an #if to its #endif."""

    first: int
    last: int = 0
    tested: set[str] = field(default_factory=set)
    includes: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class _Macro:
    name: str
    words: frozenset[str]
    groups: tuple[_Group, ...]  # those around it


class Variants:
    """Read from the text, since clang sees only one side of each #if."""

    def __init__(self, tree: SourceTree, unit: Unit) -> None:
        self._tree = tree
        self._groups: dict[Path, list[_Group]] = {}
        macros: list[_Macro] = []
        files = [] if unit.has_command else [unit.path, *unit.includes]
        fixed: set[str] = set()
        for path in files:
            if tree.headers.is_the_programs(path):
                self._groups[path] = []
                macros += _scan(tree.text(path), self._groups[path])
            elif path.is_file():
                fixed |= _defined_in(path, path.stat().st_mtime_ns)
        tested = {name for groups in self._groups.values() for g in groups for name in g.tested}
        # What stands under an #ifndef of its own name is a default, which the build may override.
        fixed |= {m.name for m in macros if not any(m.name in g.tested for g in m.groups)}
        self._open = {name: name for name in tested - fixed}
        self._unsure: dict[str, str] = {}  # a macro, and the open one on which its body depends
        self._spread(macros)

    def deciding(self, file: str, first: int, last: int) -> str:
        """A macro whose definition by the build would change these lines, or ""."""
        path = Path(file)
        if path not in self._groups:
            return ""
        around = [g for g in self._groups[path] if g.first <= last and first <= g.last]
        if cause := self._cause(around):
            return cause
        lines = "\n".join(self._tree.text(path).split("\n")[first - 1 : last])
        used = self._unsure.keys() & _WORD.findall(lines)
        return self._unsure[min(used)] if used else self._cause(self._including(path))

    def _including(self, path: Path) -> list[_Group]:
        return [g for groups in self._groups.values() for g in groups if path.name in g.includes]

    def _cause(self, groups: list[_Group] | tuple[_Group, ...]) -> str:
        return min((self._open[n] for g in groups for n in g.tested if n in self._open), default="")

    def _spread(self, macros: list[_Macro]) -> None:
        chosen = {
            macro.name: self._including(path)
            for path in self._groups
            if self._including(path)
            for macro in _scan(self._tree.text(path), [])
        }
        before = -1
        while before != len(self._unsure):
            before = len(self._unsure)
            for macro in macros:
                others = [g for g in macro.groups if g.tested != {macro.name}]
                used = (self._unsure[word] for word in macro.words if word in self._unsure)
                if cause := self._cause(others + chosen.get(macro.name, [])) or min(
                    used, default=""
                ):
                    self._unsure.setdefault(macro.name, cause)
                    self._open.setdefault(macro.name, cause)


@cache
def _defined_in(path: Path, _version: int) -> frozenset[str]:
    return frozenset(_DEFINED.findall(read_text(path)))


def _scan(text: str, groups: list[_Group]) -> Iterator[_Macro]:
    """Yield the macros of a file, and add its conditionals to `groups`."""
    around: list[_Group] = []
    line, counted = 1, 0
    for index, found in enumerate(_DIRECTIVE.finditer(text)):
        line, counted = line + text.count("\n", counted, found.start()), found.start()
        directive, words = found[1], _WORD.findall(_FEATURE_TEST.sub("", found[2]))
        if directive.startswith("if"):
            around.append(_Group(line))
            groups.append(around[-1])
        if directive.startswith(("if", "elif")) and around:
            around[-1].tested.update(w for w in words if not _COMPILERS_OWN.fullmatch(w))
        elif directive == "endif" and around:
            around.pop().last = line
        elif directive == "include":
            for group in around:
                group.includes.add(Path(found[2].strip(' \t"<>')).name)
        elif directive in ("define", "undef") and words:
            is_guard = index == 1 and around and found[2].split()[1:] in ([], ["1"])
            if is_guard and around[0].tested == {words[0]}:
                around[0].tested.clear()
            yield _Macro(words[0], frozenset(words[1:]), tuple(around))
