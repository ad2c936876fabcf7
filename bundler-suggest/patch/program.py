"""The untrusted program: its functions, found by name or through a table of pointers."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from clang.cindex import Cursor, LinkageKind

from callfold.edl import Layout
from callfold.suggest.patch.functions import Function
from callfold.suggest.patch.nodes import Node
from callfold.suggest.source import cursors
from callfold.suggest.source.tree import SourceTree, Unit

_SMALL_TREE = 12  # files; in a larger one, only those near the ECalls are read
_DEFINITION = re.compile(r"(\w+)\s*\([^;{}()]*(?:\([^;{}()]*\)[^;{}()]*)*\)[\w\s(),&>*.-]*\{")
_KEYWORDS = {"if", "for", "while", "switch", "main"}


class Program:
    def __init__(self, tree: SourceTree, layout: Layout, stem: str, traced: Iterable[Path]) -> None:
        self._traced = set(traced)
        self.tree, self.layout = tree, layout
        self._ecalls = {call.name for call in layout.ecalls}
        self._generated = (f"{stem}_u", f"{stem}_t", f"{stem}_hotcall_t")
        self._functions: dict[Unit, dict[str, list[Cursor]]] = {}
        self._made: dict[tuple[Unit, str], Function] = {}
        self._found: dict[str, Function | None] = {}
        self._targets: dict[str, list[Function]] = {}
        self._definitions: dict[Path, set[str]] = {}

    def is_proxy(self, function: Cursor) -> bool:
        first = next(function.get_arguments(), None) if function.spelling in self._ecalls else None
        return first is not None and first.type.spelling == "sgx_enclave_id_t"

    def functions(self, unit: Unit) -> dict[str, list[Cursor]]:
        """Those that its own file defines."""
        if unit not in self._functions:
            self._functions[unit] = {}
            for cursor in _declarations(unit):
                if cursors.kind_of(cursor) == "FUNCTION_DECL" and cursor.is_definition():
                    self._functions[unit].setdefault(cursor.spelling, []).append(cursor)
        return self._functions[unit]

    def function(self, cursor: Cursor, unit: Unit) -> Function:
        key = unit, cursor.get_usr()
        if key not in self._made:
            self._made[key] = Function(cursor, unit)
        return self._made[key]

    def definition(self, declared: Cursor, unit: Unit) -> Function | None:
        own = declared.get_definition()
        if own is not None and not re.search(r"\bweak\b", cursors.attributes(own)):
            return self.function(own, unit)
        return self.named(declared.spelling)

    def named(self, name: str) -> Function | None:
        """The one function of the program's with that name and external linkage."""
        if name not in self._found:
            files = [path for path in self._near if name in self._defined_in(path)]
            found = [
                self.function(cursor, unit)
                for unit in self._untrusted(files)
                for cursor in self.functions(unit).get(name, [])
                if cursor.linkage == LinkageKind.EXTERNAL
            ]
            self._found[name] = found[0] if len(found) == 1 else None
        return self._found[name]

    def targets(self, call: Node) -> list[Function]:
        """What initialisers put in the member that a call goes through. There may be others."""
        pointer = call.children[0].bare if call.children else call
        member = pointer.cursor.referenced if pointer.kind == "MEMBER_REF_EXPR" else None
        if member is None or cursors.kind_of(member) != "FIELD_DECL":
            return []
        if member.get_usr() not in self._targets:
            table = re.compile(rf"\b{re.escape(member.semantic_parent.spelling)}\s+\w+\s*=\s*\{{")
            files = [path for path in self._near if table.search(self.tree.text(path))]
            self._targets[member.get_usr()] = [
                function
                for unit in self._untrusted(files)
                for target in _initialisers(unit, member)
                if (function := self.definition(target, unit))
            ]
        return self._targets[member.get_usr()]

    def _untrusted(self, files: Iterable[Path]) -> Iterator[Unit]:
        for unit in {unit.path: unit for unit in self.tree.units(files)}.values():
            if not any(header.stem == self._generated[1] for header in unit.includes):
                yield unit

    def _defined_in(self, path: Path) -> set[str]:
        """A guess by the text, which only picks the files to parse."""
        if path not in self._definitions:
            self._definitions[path] = set(_DEFINITION.findall(self.tree.text(path))) - _KEYWORDS
        return self._definitions[path]

    @cached_property
    def _near(self) -> list[Path]:
        files = [path for path in self.tree.sources if path.stem not in self._generated]
        names = {path.name for path in self._traced}  # a namesake of one of these is a spare copy
        files = [path for path in files if path in self._traced or path.name not in names]
        if len(files) > _SMALL_TREE:
            header = f"{self._generated[0]}.h"
            near = {path for name in self._ecalls for path in self.tree.mentioning(name)}
            direct = [path for path in near if header in self.tree.text(path)] or near
            wrappers = {name for path in direct for name in self._defined_in(path)}
            near.update(path for name in wrappers if "_" in name.strip("_") and not name.isupper()
                        for path in self.tree.mentioning(name))  # fmt: skip
            files = [path for path in files if path in near]
        return [path for path in files if path in self.tree.commands] or files


def _declarations(unit: Unit) -> Iterator[Cursor]:
    for cursor in cursors.declarations(unit.parsed.cursor):
        kind = cursors.kind_of(cursor)
        if kind in ("FUNCTION_DECL", "VAR_DECL") and str(cursor.location.file) == str(unit.path):
            yield cursor


def _initialisers(unit: Unit, member: Cursor) -> Iterator[Cursor]:
    for cursor in _declarations(unit):
        record = cursor.type.get_canonical()
        if record.get_declaration().get_usr() != member.semantic_parent.get_usr():
            continue
        names, at = [each.spelling for each in record.get_fields()], 0
        for value in (item for listed in Node(cursor).children for item in listed.children):
            first = next(iter(cursors.children(value.cursor)), None)
            if first is not None and cursors.kind_of(first) == "MEMBER_REF":
                at = names.index(first.spelling)
            if names[at : at + 1] == [member.spelling]:
                named = (n.cursor.referenced for n in value.walk() if n.kind == "DECL_REF_EXPR")
                yield from (each for each in named if cursors.kind_of(each) == "FUNCTION_DECL")
            at += 1
