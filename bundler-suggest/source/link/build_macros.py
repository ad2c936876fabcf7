"""Which code depends on macros that only the build could define, or on which compiler it uses."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

from clang.cindex import Cursor

from callfold.paths import read_text
from callfold.suggest.source.cursors import children, declarations, kind_of
from callfold.suggest.source.ir.compilation import Compiled
from callfold.suggest.source.ir.compiler_macros import COMPILER_MACROS
from callfold.suggest.source.ir.operations import Routine
from callfold.suggest.source.tree import SourceTree

_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w+)((?:.*\\\n)*.*)", re.MULTILINE)
_ENDIF = re.compile(r"\s*#[ \t]*endif")
_DECLARATIONS = ("VAR_DECL", "TYPEDEF_DECL", "STRUCT_DECL", "UNION_DECL", "ENUM_DECL")
_CXX_DECLARATIONS = ("CLASS_DECL", "CLASS_TEMPLATE", "TYPE_ALIAS_DECL")
_SCOPES = ("STRUCT_DECL", "CLASS_DECL", "UNION_DECL", "CLASS_TEMPLATE")
_DEFINED = re.compile(r"#[ \t]*define[ \t]+(\w+)")
_WORD = re.compile(r"\b[A-Za-z_]\w*")
# Every compiler for x86-64 Linux sets these alike.
_ALIKE = re.compile(
    r"__(cplusplus|STDC|STDC_VERSION|x86_64|amd64|i386|aarch64|arm|linux|unix|APPLE|LP64|ELF)(__)?|"
    r"__(SIZEOF_\w+|BYTE_ORDER|ORDER_\w+|CHECKER|has_\w+)(__)?|_WIN(32|64)|_MSC_VER|"
    r"defined|true|false"
)
_ALIKE_TEST = re.compile(
    r"__has_\w+\s*\(.*?\)|__GNU[CG]__\b(?:\s*>=\s*[1-4]\b|(?!\s*[-+*<>=!]))"
    r"(?:\)?\s*\|\|\s*defined[ (]*__clang__)?"
)


@dataclass
class _Group:
    """From an #if to its #endif."""

    first: int
    last: int = 0
    tested: set[str] = field(default_factory=set)
    includes: set[str] = field(default_factory=set)
    is_guard: bool = False  # it defines the macro that it tests, as nothing


@dataclass(frozen=True)
class _Name:
    """A macro, a type or a variable, and the words of its definition."""

    name: str
    words: frozenset[str]
    groups: tuple[_Group, ...]  # those around it


class BuildMacros:
    def __init__(self, tree: SourceTree) -> None:
        self._tree = tree
        self._by_unit: dict[tuple[Compiled, bool], _OpenMacros] = {}
        # This message names the first code found that tests which compiler builds it, or is "".
        self.compiler_doubt = ""

    def doubt(self, routine: Routine, unit: Compiled) -> str:
        """Returns why what clang saw of a function may not be what the build compiles, or ""."""
        file, line = routine.entity.module.debug.position(routine.entity.debug_id)
        depends = f"{self._tree.place(file, line)}: {routine.name} depends on"
        if macro := self._open(unit, of_compilers=False).deciding(file, line):
            return f"{depends} whether the build defines {macro}; a compile_commands.json would say"
        if unit.has_posed or self.compiler_doubt:
            return ""
        if macro := self._open(unit, of_compilers=True).deciding(file, line):
            self.compiler_doubt = (
                f"{depends} {macro}, which the build's compiler may set otherwise than clang"
            )
        return ""

    def _open(self, unit: Compiled, *, of_compilers: bool) -> "_OpenMacros":
        if (unit, of_compilers) not in self._by_unit:
            found = _OpenMacros(self._tree, unit, of_compilers=of_compilers)
            self._by_unit[unit, of_compilers] = found
        return self._by_unit[unit, of_compilers]


class _OpenMacros:
    """The macros that a file tests and does not settle, and the code that they decide.

    They are read from the text, since clang sees only one side of each #if."""

    def __init__(self, tree: SourceTree, unit: Compiled, *, of_compilers: bool) -> None:
        """`of_compilers` takes the macros that tell compilers apart, in place of the build's."""
        self._tree, self._unit = tree, unit
        self._groups: dict[Path, list[_Group]] = {}
        macros: list[_Name] = []
        fixed: set[str] = set()
        files = (Path(os.path.normpath(path)) for path in (unit.path, *unit.includes))
        for path in filter(Path.is_file, files) if of_compilers or unit.command is None else ():
            if tree.headers.is_the_programs(path):
                self._groups[path] = []
                macros += _scan(tree.text(path), self._groups[path])
            elif not of_compilers:
                fixed |= _defined_in(path, path.stat().st_mtime_ns)
        tested = {name for groups in self._groups.values() for g in groups for name in g.tested}
        # What stands under an #ifndef of its own name is a default, which the build may override.
        fixed |= {m.name for m in macros if not any(m.name in g.tested for g in m.groups)}
        of_theirs = set(filter(COMPILER_MACROS.fullmatch, tested))
        left = (of_theirs if of_compilers else tested - of_theirs) - fixed
        self._open = {name: name for name in left}
        self._unsure: dict[str, str] = {}  # a name, and the open macro on which its meaning depends
        if self._open:
            self._spread(macros, list(self._declarations()))

    def deciding(self, file: str, line: int) -> str:
        """Returns a macro by which the build could change the function on that line, or ""."""
        path = Path(os.path.normpath(file))
        if not self._open or path not in self._groups:
            return ""
        around = [each for each in self._extents.get(path, ()) if each[0] <= line <= each[1]]
        first = min((first for first, _ in around), default=1)
        last = max((last for _, last in around), default=self._tree.text(path).count("\n") + 1)
        if cause := self._cause(self._around(path, first, last)):
            return cause
        used = self._unsure.keys() & self._words(path, first, last)
        return self._unsure[min(used)] if used else self._cause(self._including(path))

    @cached_property
    def _cursors(self) -> list[Cursor]:
        """The IR does not say where a declaration ends, so the file is parsed for that."""
        unit = self._tree.unit(self._unit.path, self._unit.command)
        return [each for each in declarations(unit.parsed.cursor) if _file_of(each) in self._groups]

    @cached_property
    def _extents(self) -> dict[Path, list[tuple[int, int]]]:
        """The first and last line of each declaration. A class is taken member by member."""
        extents, cursors = defaultdict(list), list(self._cursors)
        for cursor in cursors:
            if kind_of(cursor) in _SCOPES:
                cursors += children(cursor)
            else:
                extents[_file_of(cursor)].append((cursor.extent.start.line, cursor.extent.end.line))
        return extents

    def _declarations(self) -> Iterator[_Name]:
        """A type or a variable that the build may change also changes the code that names it."""
        for cursor in self._cursors:
            start, last = cursor.extent.start, cursor.extent.end.line
            path, kind = _file_of(cursor), kind_of(cursor)
            if kind in (*_DECLARATIONS, *_CXX_DECLARATIONS):
                around = [g for g in self._around(path, start.line, last) if not g.is_guard]
                words = self._words(path, start.line, last)
                for named in [cursor, *(children(cursor) if kind == "ENUM_DECL" else ())]:
                    yield _Name(named.spelling, words, (*around, *self._including(path)))

    def _around(self, path: Path, first: int, last: int) -> list[_Group]:
        return [g for g in self._groups[path] if g.first <= last and first <= g.last]

    def _words(self, path: Path, first: int, last: int) -> frozenset[str]:
        lines = self._tree.text(path).split("\n")[first - 1 : last]
        return frozenset(_WORD.findall("\n".join(lines)))

    def _including(self, path: Path) -> list[_Group]:
        return [g for groups in self._groups.values() for g in groups if path.name in g.includes]

    def _cause(self, groups: list[_Group] | tuple[_Group, ...]) -> str:
        return min((self._open[n] for g in groups for n in g.tested if n in self._open), default="")

    def _spread(self, macros: list[_Name], declared: list[_Name]) -> None:
        chosen = {
            macro.name: self._including(path)
            for path in self._groups
            if self._including(path)
            for macro in _scan(self._tree.text(path), [])
        }
        before = -1
        while before != len(self._unsure):
            before = len(self._unsure)
            for macro in macros + declared:
                groups = [*macro.groups, *chosen.get(macro.name, [])]
                used = (self._unsure[word] for word in macro.words if word in self._unsure)
                if cause := self._cause(groups) or min(used, default=""):
                    self._unsure.setdefault(macro.name, cause)
                    self._open.setdefault(macro.name, cause)


def _file_of(cursor: Cursor) -> Path:
    return Path(os.path.normpath(str(cursor.extent.start.file)))


@cache
def _defined_in(path: Path, _version: int) -> frozenset[str]:
    return frozenset(_DEFINED.findall(read_text(path)))


def _scan(text: str, groups: list[_Group]) -> Iterator[_Name]:
    """Yield the macros of a file, and add its conditionals to `groups`."""
    around: list[_Group] = []
    line, counted = 1, 0
    for index, found in enumerate(_DIRECTIVE.finditer(text)):
        line, counted = line + text.count("\n", counted, found.start()), found.start()
        directive, words = found[1], _WORD.findall(_ALIKE_TEST.sub("", found[2]))
        if directive.startswith("if"):
            around.append(_Group(line))
            groups.append(around[-1])
        if directive.startswith(("if", "elif")) and around:
            around[-1].tested.update(w for w in words if not _ALIKE.fullmatch(w))
        elif directive == "endif" and around:
            around.pop().last = line
        elif directive == "include":
            for group in around:
                group.includes.add(Path(found[2].strip(' \t"<>')).name)
        elif directive in ("define", "undef") and words:
            body = found[2].split()[1:]
            if around and around[-1].tested == {words[0]}:
                around[-1].is_guard |= not body and line == around[-1].first + 1
                if index == 1 and body in ([], ["1"]) and not _ENDIF.match(text, found.end()):
                    around[-1].tested.clear()  # it guards the whole header
            yield _Name(words[0], frozenset(words[1:]), tuple(around))
