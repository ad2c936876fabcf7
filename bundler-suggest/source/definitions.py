"""Finds the definitions that the enclave may link a name to. Files are parsed only if needed."""

import re
from collections import defaultdict
from pathlib import Path

from clang.cindex import Cursor, LinkageKind, StorageClass

from callfold.suggest.source.cursors import attributes, children, declarations, initializer, kind_of
from callfold.suggest.source.library import is_known
from callfold.suggest.source.tree import SourceTree, Unit
from callfold.suggest.source.variants import Variants

_UNTRUSTED = re.compile(r"(\w+_u|sgx_urts)\.h")
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<](?:.*/)?(.+?)[">]', re.MULTILINE)
_MOST_FILES = 64  # that are worth parsing on the off chance
_PARAMETERS = r"\((?:[^;{}()]|\((?:[^;{}()]|\([^;{}()]*\))*\))*\)"
# After a call comes an operator or a semicolon; after a definition's parameters, neither.
_MAY_DEFINE = re.compile(rf"[\s)]*{_PARAMETERS}\s*(?:[\w#{{]|\)\s*\()")
_DEFINES = re.compile(rf"\s*{_PARAMETERS}\s*\{{")
_BOUNDARY = re.compile(r"\b")


class Definitions:
    def __init__(self, tree: SourceTree) -> None:
        self._tree = tree
        self.trusts_commands = True
        self._indexes: dict[Unit, dict[str, list[Cursor]]] = {}
        self._variants: dict[Unit, Variants] = {}
        self._units: dict[int, Unit] = {}
        self._trusted: dict[Path, bool] = {}
        self._linked: dict[Path, None] = {}  # files that alone define something that is reached

    def unit_of(self, cursor: Cursor) -> Unit:
        return self._units[id(cursor.translation_unit)]

    def in_unit(self, name: str, unit: Unit) -> list[Cursor]:
        if unit not in self._indexes:
            self._units[id(unit.parsed)] = unit
            self._indexes[unit] = defaultdict(list)
            self._index(unit.parsed.cursor, self._indexes[unit])
        return self._indexes[unit].get(name, [])

    def function(self, name: str, linked_as: str) -> list[Cursor]:
        mentions = self._mentions(name)
        likely = self._likely(name, mentions)
        return self._exported(name, linked_as, [likely] if is_known(name) else [likely, mentions])

    def variable(self, name: str, linked_as: str) -> list[Cursor]:
        return self._exported(name, linked_as, [self._mentions(name)])

    def _exported(self, name: str, linked_as: str, attempts: list[list[Path]]) -> list[Cursor]:
        """If the enclave's files have compile commands, those without one count only after them."""
        everywhere = list(filter(self._is_trusted, self._tree.commands or self._tree.sources))
        if not is_known(name) and len(everywhere) <= _MOST_FILES:  # a macro may hide the name
            attempts = [*attempts, list(self._linked), everywhere]
        compiled = [[path for path in paths if path in self._tree.commands] for paths in attempts]
        for paths in compiled * self.trusts_commands + attempts:
            found = [
                cursor
                for unit in self._trusted_units(paths)
                for cursor in self.in_unit(name, unit)
                if cursor.linkage == LinkageKind.EXTERNAL and cursor.mangled_name == linked_as
            ]
            if len(found) == 1:
                self._linked[self.unit_of(found[0]).path] = None
            if found:
                return found
        return []

    def _mentions(self, name: str) -> list[Path]:
        return list(filter(self._is_trusted, self._tree.mentioning(name)))

    def _likely(self, name: str, paths: list[Path]) -> list[Path]:
        return [path for path in paths if _find(name, _MAY_DEFINE, self._tree.text(path)) >= 0]

    def constructors(self) -> list[Cursor]:
        """The functions that run when the enclave starts."""
        units = dict.fromkeys([*self._indexes, *self._trusted_units(self._mentions("constructor"))])
        for unit in units:
            self.in_unit("", unit)
        cursors = (c for unit in units for found in self._indexes[unit].values() for c in found)
        return [c for c in cursors if re.search(r"\(\(constructor\b", attributes(c))]

    def broken(self, name: str) -> str:
        """An error that may have hidden a definition of `name`, or ""."""
        units = self._trusted_units(self._likely(name, self._mentions(name)))
        return next((self._first_error(unit, None) for unit in units if unit.errors), "")

    def rival(self, name: str, found: list[Cursor]) -> str:
        """Why the enclave may be linked to another definition than those found, or ""."""
        if all("((weak" in attributes(each) for each in found):
            file, line, _ = _lines(found[0])
            return f"{self._tree.place(file, line)}: {name} is weak, so a library may replace it"
        if all(self.unit_of(each).has_command for each in found):
            return ""
        for unit in self._trusted_units(self._likely(name, self._mentions(name))):
            text = self._tree.text(unit.path)
            if not self.in_unit(name, unit) and (at := _find(name, _DEFINES, text)) >= 0:
                place = self._tree.place(str(unit.path), text.count("\n", 0, at) + 1)
                return f"{place}: an #if or an error hides this definition of {name}"
        return ""

    def doubt(self, definition: Cursor) -> str:
        """Why what clang saw of a definition may not be what is compiled, or ""."""
        unit = self.unit_of(definition)
        if error := self._first_error(unit, definition):
            return error
        if unit not in self._variants:
            self._variants[unit] = Variants(self._tree, unit)
        file, first, last = _lines(definition)
        if macro := self._variants[unit].deciding(file, first, last):
            return (
                f"{self._tree.place(file, first)}: {definition.spelling} depends on whether the "
                f"build defines {macro}; a compile_commands.json would say"
            )
        return ""

    def _first_error(self, unit: Unit, definition: Cursor | None) -> str:
        """An error in the body of another function does no harm."""
        if not unit.errors:
            return ""
        self.in_unit("", unit)
        others = [
            _lines(children(cursor)[-1])
            for found in self._indexes[unit].values()
            for cursor in found
            if definition is not None and kind_of(cursor) == "FUNCTION_DECL"
            if not _overlap(_lines(cursor), _lines(definition))
        ]
        for error in unit.errors:
            line = (error.file, error.line, error.line)
            is_missing = error.message.endswith("file not found")
            if is_missing or not any(_overlap(line, body) for body in others):
                advice = "; name its folder with -I" if is_missing else ""
                return f"{self._tree.place(error.file, error.line)}: {error.message}{advice}"
        return ""

    def _is_trusted(self, path: Path) -> bool:
        """By its text, which saves parsing most of the untrusted side."""
        if path not in self._trusted:
            included = _INCLUDE.findall(self._tree.text(path))
            has_both = any(name.endswith("_t.h") for name in included)
            self._trusted[path] = has_both or not any(map(_UNTRUSTED.fullmatch, included))
        return self._trusted[path]

    def _trusted_units(self, paths: list[Path]) -> list[Unit]:
        units = self._tree.units(paths)
        return [u for u in units if not any(_UNTRUSTED.fullmatch(p.name) for p in u.includes)]

    def _index(self, scope: Cursor, index: dict[str, list[Cursor]]) -> None:
        for cursor in declarations(scope):
            kind = kind_of(cursor)
            if (kind == "FUNCTION_DECL" and cursor.is_definition()) or (
                kind == "VAR_DECL"
                and (cursor.storage_class != StorageClass.EXTERN or initializer(cursor))
            ):
                index[cursor.spelling].append(cursor)


def _find(name: str, following: re.Pattern[str], text: str) -> int:
    """Where `name` is followed so, or -1. One pattern for both would be ten times as slow."""
    at = text.find(name)
    while at >= 0 and not (_BOUNDARY.match(text, at) and following.match(text, at + len(name))):
        at = text.find(name, at + 1)
    return at


def _lines(cursor: Cursor) -> tuple[str, int, int]:
    extent = cursor.extent
    return str(extent.start.file), extent.start.line, extent.end.line


def _overlap(one: tuple[str, int, int], other: tuple[str, int, int]) -> bool:
    return one[0] == other[0] and one[1] <= other[2] and other[1] <= one[2]
