"""C's types as short names that mean the same in every file.

"struct flow", "union value", "i4" for a number of four bytes, "fn int (int)", "void", and any of
them followed by "*". An array has the name of its element.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from clang.cindex import Cursor, Type, TypeKind

from callfold.suggest.source.cursors import atomic_value_type

ARRAYS = (TypeKind.CONSTANTARRAY, TypeKind.INCOMPLETEARRAY, TypeKind.VARIABLEARRAY)
_FUNCTIONS = (TypeKind.FUNCTIONPROTO, TypeKind.FUNCTIONNOPROTO)
_NUMBERS = {*range(3, 24), *range(30, 41), 100, 106, 113, 176}  # with enums and vectors
_FLOATS = {21, 22, 23, *range(30, 41), 100}


class UnmodelledError(Exception):
    """Code whose meaning the analysis does not know."""


@dataclass(frozen=True)
class Member:
    name: str  # an anonymous one is named by its position
    slot: str  # "flow.cookie"
    offset: int
    type: str
    is_array: bool
    size: int  # negative if the array is flexible


def is_pointer(name: str) -> bool:
    return name.endswith("*")


def is_struct(name: str) -> bool:
    return name.startswith("struct ") and not is_pointer(name)


def is_union(name: str) -> bool:
    return name.startswith("union ") and not is_pointer(name)


def is_record(name: str) -> bool:
    return is_struct(name) or is_union(name)


def is_function(name: str) -> bool:
    return name.startswith("fn ") and not is_pointer(name)


class TypeTable:
    def __init__(self) -> None:
        self.members: dict[str, tuple[Member, ...]] = {}
        self.beside_their_like: set[str] = set()  # slots that the next member is of one type with
        self._sizes: dict[str, int] = {}
        self._names: dict[int, str] = {}  # by clang's address for the type
        self._leaves: dict[str, tuple[Member, ...]] = {}

    def name(self, ctype: Type) -> str:
        address = ctype.data[0]
        if address not in self._names:
            self._names[address] = self._name(ctype.get_canonical(), complete=True)
        return self._names[address]

    def size(self, name: str) -> int:
        """Of a type or a slot. Not positive if it is not known."""
        if is_pointer(name):
            return 8
        return int(name[1:]) if name[1:].isdigit() else self._sizes.get(name, 0)

    def leaves(self, name: str) -> tuple[Member, ...]:
        """The members of a struct that are no structs, however deep they lie."""
        if name not in self._leaves:
            self._leaves[name] = tuple(
                leaf
                for member in (self.members.get(name, ()) if is_struct(name) else ())
                for leaf in (self.leaves(member.type) if is_struct(member.type) else [member])
            )
        return self._leaves[name]

    def parts(self, name: str, offset: int = 0) -> Iterator[tuple[int, Member]]:
        """Every member within a record, with its offset from the record's start."""
        for member in self.members.get(name, ()):
            yield offset + member.offset, member
            yield from self.parts(member.type, offset + member.offset)

    def path(self, record: str, name: str) -> list[Member]:
        """The way to a named member, which may lead through anonymous ones."""
        for member in self.members.get(record, ()):
            if member.name == name:
                return [member]
            if member.name.isdigit() and (rest := self.path(member.type, name)):
                return [member, *rest]
        return []

    def _name(self, ctype: Type, *, complete: bool) -> str:
        kind = ctype.kind
        if kind in ARRAYS:
            return self._name(ctype.get_array_element_type().get_canonical(), complete=complete)
        if kind == TypeKind.ATOMIC:
            return self._name(atomic_value_type(ctype).get_canonical(), complete=complete)
        if kind == TypeKind.POINTER:
            return self._name(ctype.get_pointee().get_canonical(), complete=False) + "*"
        if kind == TypeKind.RECORD:
            return self._record(ctype) if complete else _tag(ctype.get_declaration())
        if kind in _FUNCTIONS:
            listed = ctype.argument_types() if kind == TypeKind.FUNCTIONPROTO else []
            types = [ctype.get_result(), *listed]
            result, *parameters = (self._name(t.get_canonical(), complete=False) for t in types)
            return f"fn {result} ({', '.join(parameters)})"
        if kind in (TypeKind.VOID, TypeKind.NULLPTR):
            return "void" if kind == TypeKind.VOID else "void*"
        if kind.value in _NUMBERS:
            letter = "b" if kind == TypeKind.BOOL else "f" if kind.value in _FLOATS else "i"
            return f"{letter}{ctype.get_size()}"
        raise UnmodelledError(f"the type {ctype.spelling} is not modelled")

    def _record(self, ctype: Type) -> str:
        tag = _tag(ctype.get_declaration())
        if ctype.get_size() < 0:
            return tag
        if not ctype.is_pod():
            raise UnmodelledError(f"the C++ class {ctype.spelling} is not modelled")
        fields = [
            (
                field.spelling if field.spelling.isidentifier() else str(index),
                field.get_field_offsetof() // 8,
                self.name(field.type),
                field.type.get_canonical().kind in ARRAYS,
                field.type.get_size(),
            )
            for index, field in enumerate(ctype.get_fields())
            if field.spelling or not field.is_bitfield()
        ]
        name = tag
        while True:  # two files may give one tag to different things
            members = tuple(Member(f[0], f"{name.split()[1]}.{f[0]}", *f[1:]) for f in fields)
            if self.members.setdefault(name, members) == members:
                self._sizes[name] = ctype.get_size()
                self._sizes.update((member.slot, member.size) for member in members)
                alike = (one.slot for one, other in pairwise(members) if one.type == other.type)
                self.beside_their_like.update(alike)
                return name
            name += "'"


def _tag(declaration: Cursor) -> str:
    keyword = "union" if declaration.kind.name == "UNION_DECL" else "struct"
    if declaration.spelling.isidentifier():
        return f"{keyword} {declaration.spelling}"
    parent = declaration.semantic_parent
    owner = parent.spelling if parent.spelling.isidentifier() else "unnamed"
    return f"{keyword} {owner}@{declaration.location.line}"
