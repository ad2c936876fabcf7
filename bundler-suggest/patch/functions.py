"""A function of the untrusted program, and what may happen to its variables."""

from functools import cached_property
from pathlib import Path

from clang.cindex import Cursor

from callfold.suggest.patch.files import read
from callfold.suggest.patch.library import never_returns
from callfold.suggest.patch.nodes import Node, Variable
from callfold.suggest.source.tree import Unit

_ALLOCATORS = ("malloc", "calloc", "aligned_alloc")
_OBJECTS = ("DECL_REF_EXPR", "MEMBER_REF_EXPR", "ARRAY_SUBSCRIPT_EXPR")


class Function:
    def __init__(self, cursor: Cursor, unit: Unit) -> None:
        self.cursor, self.unit, self.name = cursor, unit, str(cursor.spelling)
        self.node, self.path = Node(cursor), Path(cursor.extent.start.file.name).resolve()
        self.body = self.node.children[-1]

    @cached_property
    def parameters(self) -> list[Variable]:
        return [v for cursor in self.cursor.get_arguments() if (v := Node(cursor).variable)]

    @cached_property
    def text(self) -> str:
        """That of its whole file."""
        return read(self.path)

    @cached_property
    def local_names(self) -> set[str]:
        own = (node.name for node in self.body.walk() if node.kind == "VAR_DECL")
        return {*own, *(parameter.name for parameter in self.parameters)}

    @cached_property
    def error(self) -> str:
        """Clang leaves out the code that it could not read."""
        errors = (e for e in self.unit.errors if Path(e.file).resolve() == self.path)
        return next((e.message for e in errors if e.line in self.node.lines), "")

    @cached_property
    def ends(self) -> bool:
        """Whether every way through it ends in a call that never returns."""
        callee = self.body.children[-1].bare.callee if self.body.children else None
        if not callee or not never_returns(callee) or self.error:
            return False
        return not any(node.kind == "RETURN_STMT" for node in self.body.walk())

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
            is_array = node.kind in _OBJECTS and node not in subscripted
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
        """The pointers that each have memory of their own, fresh from malloc."""
        found = set()
        for node in self.body.walk():
            if node.kind == "VAR_DECL" and node.children and node.variable:
                value = node.children[0].uncast
                if value.callee and value.callee.spelling in _ALLOCATORS:
                    found.add(node.variable)
        return found - self.assigned - self.exposed
