"""Pieces of the program's memory, and whether two of them can be the same."""

from dataclasses import dataclass, field, replace

from clang.cindex import Cursor

from callfold.suggest.patch.functions import Function
from callfold.suggest.patch.nodes import Node, Variable
from callfold.suggest.source import cursors


@dataclass(frozen=True)
class Place:
    kind: str  # "variable", "member", "pointee", or "parameter" for what one points to
    key: str
    alias: str
    name: str = field(compare=False)
    is_exposed: bool = field(default=True, compare=False)  # a pointer may lead to it
    is_local: bool = field(default=False, compare=False)
    part: str = ""  # of a variable: the key of the one scalar member that is meant

    def is_same(self, other: "Place") -> bool:
        """The same variable, or the same member of some two objects."""
        is_named = self.kind == other.kind and self.kind in ("variable", "member")
        return is_named and self.key == other.key and len({self.part, other.part} - {""}) < 2

    def may_overlap(self, other: "Place") -> bool:
        kinds, is_untyped = {self.kind, other.kind}, "any" in (self.alias, other.alias)
        if kinds == {"variable"} or not (self.is_exposed and other.is_exposed):
            return self.is_same(other)
        if kinds <= {"variable", "member"}:
            return is_untyped or (self.part or self.key) == (other.part or other.key)
        return is_untyped or self.alias == other.alias

    def narrowed(self, member: "Place") -> "Place":
        is_variable = self.kind == "variable"
        return replace(self, part=member.key, alias=member.alias) if is_variable else self

    def as_bytes(self) -> "Place":
        return replace(self, alias="any")


def variable_place(variable: Variable, function: Function) -> Place:
    exposed = variable.is_global or variable in function.exposed
    name = f"`{variable.name}`"
    return Place(
        "variable", variable.key, variable.type.alias, name, exposed, not variable.is_global
    )


def member_place(access: Node) -> Place:
    """All that lies in one union is one place, to which a pointer of any type may lead."""
    union, part = "", access
    while part.kind in ("MEMBER_REF_EXPR", "ARRAY_SUBSCRIPT_EXPR") and part.children:
        member = part.cursor.referenced if part.kind == "MEMBER_REF_EXPR" else None
        union = _union_around(member) or union if member else union
        if (part := part.children[0].bare).type.kind == "pointer":
            break
    name = f"the member `{access.name}`"
    if union:
        return Place("member", union, "any", name)
    return Place("member", access.cursor.referenced.get_usr(), access.type.alias, name)


def _union_around(member: Cursor) -> str:
    """Also one that holds it in anonymous structs, which libclang leaves out of an access."""
    union, record = "", member.semantic_parent
    while record is not None and (kind := cursors.kind_of(record)) in ("STRUCT_DECL", "UNION_DECL"):
        union = record.get_usr() if kind == "UNION_DECL" else union
        record = record.semantic_parent if cursors.is_anonymous_member(record) else None
    return union


def pointee_place(pointer: Variable | None, alias: str, function: Function) -> Place:
    name = f"what `{pointer.name}` points to" if pointer else "memory behind a pointer"
    if pointer in function.owners:
        return Place("variable", f"*{pointer.key}", alias, name)
    return Place("pointee", "", alias, name)


def place_of(node: Node, function: Function) -> Place:
    """Of an expression that designates an object."""
    node = node.bare
    if node.variable:
        return variable_place(node.variable, function)
    if node.kind == "MEMBER_REF_EXPR" and node.children:
        base = node.children[0].bare
        whole = None if base.type.is_address else place_of(base, function)
        if not whole or whole.kind != "variable":
            return member_place(node)
        return whole.narrowed(member_place(node)) if node.type.is_scalar else whole
    if node.kind == "ARRAY_SUBSCRIPT_EXPR" or node.operator == "*":
        return target_of(node.children[0], function)
    if node.kind.endswith(("LITERAL", "LITERAL_EXPR")):
        return Place("variable", "", "any", "a literal", is_exposed=False, is_local=True)
    return pointee_place(None, "any", function)


def target_of(pointer: Node, function: Function) -> Place:
    """What an expression points to."""
    node, alias = pointer.bare, pointer.bare.type.pointee_alias
    while node.kind.endswith("CAST_EXPR") or (node.operator in ("+", "-") and node.children[1:]):
        node = node.children[0].bare
    variable = node.variable
    if node.kind == "UNARY_OPERATOR" and node.operator == "&":
        return place_of(node.children[0], function)
    if (variable or node).type.kind == "array":
        return place_of(node, function)
    is_fixed = variable not in function.assigned | function.exposed
    if variable and variable in function.parameters and is_fixed:
        index = str(function.parameters.index(variable))
        return Place("parameter", index, alias, f"what `{variable.name}` points to")
    return pointee_place(variable, alias, function)
