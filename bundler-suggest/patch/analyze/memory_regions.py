"""Names parts of the program's memory, and says whether two of them may overlap.

Regions are coarse. All elements of an array are one region, and so is `p->count` for every `p`.
"""

from dataclasses import dataclass, field, replace

from clang.cindex import Cursor

from callfold.suggest.patch.parse.host_function import HostFunction
from callfold.suggest.patch.parse.syntax_tree import (
    CONTAINER_PART,
    STRING_TYPE,
    HostVariable,
    SyntaxNode,
)
from callfold.suggest.source import cursors


@dataclass(frozen=True)
class Region:
    """A set of memory locations. `kind` says what `key` means:

    | kind      | the memory                                     | key                    |
    |-----------|------------------------------------------------|------------------------|
    | variable  | a variable, or the allocation that it owns     | the variable's key     |
    | member    | one member, in every object of a struct's type | the member's USR       |
    | parameter | what a parameter of the function points to     | the parameter's number |
    | pointee   | what any other pointer points to               | ""                     |
    | text      | the characters of every std::string            | ""                     |

    A USR is clang's name for a symbol, which is the same in every unit. The elements of a vector
    have the key of its variable or member, with a `*` in front.
    """

    kind: str
    key: str
    alias: str  # the alias class of its type: see `ClangType.alias`
    name: str = field(compare=False)  # for messages
    is_exposed: bool = field(default=True, compare=False)  # a pointer may lead to it
    is_local: bool = field(default=False, compare=False)
    part: str = ""  # if only one scalar member of a variable is meant, that member's key

    def is_same(self, other: "Region") -> bool:
        """Whether both regions name the same variable, or the same member of a struct type.

        Two different members of one variable are not the same."""
        is_named = self.kind == other.kind and self.kind in ("variable", "member")
        return is_named and self.key == other.key and len({self.part, other.part} - {""}) < 2

    def may_overlap(self, other: "Region") -> bool:
        """Whether the regions may share bytes in a program that keeps C's aliasing rules."""
        kinds, is_untyped = {self.kind, other.kind}, "any" in (self.alias, other.alias)
        if "text" in kinds:
            rest = other if self.kind == "text" else self
            is_pointed_to = rest.kind in ("text", "parameter", "pointee")
            return is_pointed_to and rest.alias in ("any", "1")
        if kinds == {"variable"} or not (self.is_exposed and other.is_exposed):
            return self.is_same(other)
        if kinds <= {"variable", "member"}:
            return is_untyped or (self.part or self.key) == (other.part or other.key)
        return is_untyped or self.alias == other.alias

    def may_be_punned(self, other: "Region") -> bool:
        """Whether the regions may share bytes in a program that breaks C's aliasing rules."""
        if "text" in (self.kind, other.kind):
            return "variable" not in (self.kind, other.kind)
        # A member's USR is that of its struct, then "@FI@", then its name.
        structs = {(region.part or region.key).rpartition("@FI@")[0] for region in (self, other)}
        are_siblings = len(structs) == 1 and "" not in structs
        return not are_siblings and self.as_bytes().may_overlap(other)

    def narrowed(self, member: "Region") -> "Region":
        """Narrows a variable's region to one member. Any other region is returned as it is."""
        is_variable = self.kind == "variable"
        return replace(self, part=member.key, alias=member.alias) if is_variable else self

    def as_bytes(self) -> "Region":
        """Returns the region as accessed through a `char *`, which may alias any type."""
        return replace(self, alias="any")


TEXT = Region("text", "", "any", "the characters of a string")


def elements_region(elements: SyntaxNode, owner: Region | None) -> Region:
    """Returns the region that a vector's or a string's `elements` point into.

    `owner` is the region of the variable or the member that is the container, if one is."""
    if elements.children[0].type.alias == STRING_TYPE:
        return TEXT
    alias = elements.type.pointee_alias
    if owner is None:
        return Region("pointee", "", alias, "the elements of a vector")
    return Region(owner.kind, f"*{owner.key}", alias, f"the elements of {owner.name}")


def variable_region(variable: HostVariable, function: HostFunction) -> Region:
    if variable.is_global:
        exposed = function.program.aliasing.is_exposed(variable, function.unit)
    else:
        exposed = variable in function.exposed
    name = f"`{variable.name}`"
    is_local = not variable.is_global
    return Region("variable", variable.key, variable.type.alias, name, exposed, is_local)


def member_region(access: SyntaxNode) -> Region:
    """Returns the region of a member access, whichever object it is in.

    Everything inside a union is a single region, to which a pointer of any type may lead."""
    union, part = "", access
    while part.kind in ("MEMBER_REF_EXPR", "ARRAY_SUBSCRIPT_EXPR") and part.children:
        member = part.cursor.referenced if part.kind == "MEMBER_REF_EXPR" else None
        if member:
            union = _union_around(member) or union
        if (part := part.children[0].bare).type.kind == "pointer":
            break
    name = f"the member `{access.name}`"
    if union:
        return Region("member", union, "any", name)
    return Region("member", access.cursor.referenced.get_usr(), access.type.alias, name)


def _union_around(member: Cursor) -> str:
    """Returns the USR of the union that contains a member, or "".

    Anonymous structs and unions are looked through, since libclang leaves them out of an access."""
    union, record = "", member.semantic_parent
    while record is not None and (kind := cursors.kind_of(record)) in ("STRUCT_DECL", "UNION_DECL"):
        union = record.get_usr() if kind == "UNION_DECL" else union
        record = record.semantic_parent if cursors.is_anonymous_member(record) else None
    return union


def pointee_region(pointer: HostVariable | None, alias: str, function: HostFunction) -> Region:
    name = f"what `{pointer.name}` points to" if pointer else "memory behind a pointer"
    if pointer in function.owners:
        return Region("variable", f"*{pointer.key}", alias, name)
    return Region("pointee", "", alias, name)


def region_of(node: SyntaxNode, function: HostFunction) -> Region:
    """Returns the region of the object that an expression designates."""
    node = node.bare
    if node.variable:
        return variable_region(node.variable, function)
    if node.kind == "MEMBER_REF_EXPR" and node.children:
        base = node.children[0].bare
        whole = None if base.type.is_address else region_of(base, function)
        if not whole or whole.kind != "variable":
            return member_region(node)
        return whole.narrowed(member_region(node)) if node.type.is_scalar else whole
    if node.kind == "ARRAY_SUBSCRIPT_EXPR" or node.operator == "*":
        return target_of(_pointer_of(node), function)
    if node.kind == CONTAINER_PART:
        return region_of(node.children[0], function)
    if node.kind.endswith(("LITERAL", "LITERAL_EXPR")):
        return Region("variable", "", "any", "a literal", is_exposed=False, is_local=True)
    return pointee_region(None, "any", function)


def _pointer_of(node: SyntaxNode) -> SyntaxNode:
    """Returns the operand that is a pointer. That is the first, except in `i + p` and `i[p]`."""
    return next((part for part in node.children if part.type.is_address), node.children[0])


def target_of(pointer: SyntaxNode, function: HostFunction) -> Region:
    """Returns the region that a pointer expression points into."""
    node, alias = pointer.bare, pointer.bare.type.pointee_alias
    while node.kind.endswith("CAST_EXPR") or (node.operator in ("+", "-") and node.children[1:]):
        node = _pointer_of(node).bare
    variable = node.variable
    if node.kind == "UNARY_OPERATOR" and node.operator == "&":
        return region_of(node.children[0], function)
    if (variable or node).type.kind == "array":
        return region_of(node, function)
    if node.kind == CONTAINER_PART:
        container = node.children[0]
        if container.kind == "MEMBER_REF_EXPR":
            return elements_region(node, member_region(container))
        return elements_region(node, region_of(container, function) if container.variable else None)
    is_fixed = variable not in function.assigned | function.exposed
    if variable and variable in function.parameters and is_fixed:
        index = str(function.parameters.index(variable))
        return Region("parameter", index, alias, f"what `{variable.name}` points to")
    return pointee_region(variable, alias, function)
