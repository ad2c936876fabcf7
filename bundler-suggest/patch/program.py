"""The untrusted program: its functions, found by name or through a table of pointers."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from clang.cindex import Cursor, LinkageKind

from callfold.edl import Layout
from callfold.suggest.patch.nodes import Node, Variable
from callfold.suggest.source import cursors
from callfold.suggest.source.tree import SourceTree, Unit

_SMALL_TREE = 12  # files; in a larger one, only those near the ECalls are read
_SCOPES = ("LINKAGE_SPEC", "UNEXPOSED_DECL", "NAMESPACE")
_ALLOCATORS = ("malloc", "calloc", "aligned_alloc")
_DEFINITION = re.compile(r"(\w+)\s*\([^;{}()]*(?:\([^;{}()]*\)[^;{}()]*)*\)[\w\s(),&>*.-]*\{")
_KEYWORDS = {"if", "for", "while", "switch", "main"}


class Function:
    def __init__(self, cursor: Cursor, unit: Unit) -> None:
        self.cursor, self.unit, self.name = cursor, unit, str(cursor.spelling)
        self.node, self.path = Node(cursor), Path(cursor.extent.start.file.name).resolve()
        self.body = self.node.children[-1]

    @cached_property
    def parameters(self) -> list[Variable]:
        return [v for cursor in self.cursor.get_arguments() if (v := Node(cursor).variable)]

    @cached_property
    def error(self) -> str:
        """Clang leaves out the code that it could not read."""
        errors = (e for e in self.unit.errors if Path(e.file).resolve() == self.path)
        return next((e.message for e in errors if e.line in self.node.lines), "")

    @cached_property
    def assigned(self) -> set[Variable]:
        return {v for node in self.body.walk() if node.changes and (v := node.changes.variable)}

    @cached_property
    def exposed(self) -> set[Variable]:
        """The local variables to which a pointer may lead."""
        found, subscripted = set(), set()
        for node in self.body.walk():
            is_address = node.kind == "UNARY_OPERATOR" and node.operator == "&"
            if node.kind == "ARRAY_SUBSCRIPT_EXPR":
                subscripted.add(node.children[0].bare)
            is_array = node.kind in ("DECL_REF_EXPR", "MEMBER_REF_EXPR") and node not in subscripted
            if is_address or (is_array and node.type.kind == "array"):
                root = node.children[0].bare if is_address else node
                while root.kind in ("MEMBER_REF_EXPR", "ARRAY_SUBSCRIPT_EXPR") and root.children:
                    root = root.children[0].bare
                    if root.type.kind == "pointer":
                        break
                else:
                    found.add(root.variable)
        return {variable for variable in found if variable}

    @cached_property
    def owners(self) -> set[Variable]:
        """The pointers that each have memory of their own: fresh from malloc, or `restrict`."""
        found = {v for v in self.parameters if v.cursor.type.is_restrict_qualified()}
        for node in self.body.walk():
            if node.kind == "VAR_DECL" and node.children and node.variable:
                value = node.children[0].bare
                value = value.children[0].bare if value.kind == "CSTYLE_CAST_EXPR" else value
                if value.callee and value.callee.spelling in _ALLOCATORS:
                    found.add(node.variable)
        return found - self.assigned - self.exposed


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

    def is_proxy(self, function: Cursor) -> bool:
        first = next(function.get_arguments(), None) if function.spelling in self._ecalls else None
        return first is not None and first.type.spelling == "sgx_enclave_id_t"

    def functions(self, unit: Unit) -> dict[str, list[Cursor]]:
        """Those that its own file defines."""
        if unit not in self._functions:
            self._functions[unit] = {}
            for cursor in _declarations(unit.parsed.cursor, unit):
                if cursors.kind_of(cursor) == "FUNCTION_DECL" and cursor.is_definition():
                    self._functions[unit].setdefault(cursor.spelling, []).append(cursor)
        return self._functions[unit]

    def function(self, cursor: Cursor, unit: Unit) -> Function:
        key = unit, cursor.get_usr()
        if key not in self._made:
            self._made[key] = Function(cursor, unit)
        return self._made[key]

    def definition(self, declared: Cursor, unit: Unit) -> Function | None:
        if (own := declared.get_definition()) is not None:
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
        if path not in self._definitions:
            self._definitions[path] = set(_DEFINITION.findall(self.tree.text(path))) - _KEYWORDS
        return self._definitions[path]

    @cached_property
    def _definitions(self) -> dict[Path, set[str]]:
        """A guess by the text, which only picks the files to parse."""
        return {}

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


def _declarations(scope: Cursor, unit: Unit) -> Iterator[Cursor]:
    for cursor in cursors.children(scope):
        kind = cursors.kind_of(cursor)
        if kind in _SCOPES:
            yield from _declarations(cursor, unit)
        elif kind in ("FUNCTION_DECL", "VAR_DECL") and str(cursor.location.file) == str(unit.path):
            yield cursor


def _initialisers(unit: Unit, member: Cursor) -> Iterator[Cursor]:
    for cursor in _declarations(unit.parsed.cursor, unit):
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
