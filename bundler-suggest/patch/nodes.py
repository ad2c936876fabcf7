"""A function's syntax tree, as far as a patch looks at it. Everything is read on demand."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from clang.cindex import Cursor, Type, TypeKind

from callfold.suggest.source import cursors

_SIGNED = ("CHAR_S", "SCHAR", "SHORT", "INT", "LONG", "LONGLONG", "WCHAR")
_UNSIGNED = ("CHAR_U", "UCHAR", "USHORT", "UINT", "ULONG", "ULONGLONG")
_VA_LIST = "__va_list_tag"
LOOPS = ("FOR_STMT", "WHILE_STMT", "DO_STMT", "CXX_FOR_RANGE_STMT")


class DeclinedError(Exception):
    """Why a place is left alone."""


@dataclass(frozen=True)
class CType:
    kind: str  # "int", "uint", "bool", "pointer", "array", "void" or "other"
    size: int = 0
    pointee: str = ""  # the canonical name of what it points to or holds
    spelling: str = field(default="", compare=False)
    # Which accesses may touch the same bytes: those of one class, and those of "any".
    alias: str = field(default="any", compare=False)
    pointee_alias: str = field(default="any", compare=False)
    is_shared: bool = field(default=False, compare=False)  # volatile or atomic

    @property
    def is_integer(self) -> bool:
        return self.kind in ("int", "uint", "bool")

    @property
    def is_address(self) -> bool:
        """libclang also calls a parameter an array, if it was declared as one."""
        return self.kind in ("pointer", "array")

    @property
    def is_scalar(self) -> bool:
        return self.is_integer or self.kind == "pointer"


INT, BOOL = CType("int", 4, spelling="int"), CType("bool", 1, spelling="bool")


def ctype_of(declared: Type) -> CType:
    real = declared.get_canonical()
    spelling = declared.spelling if "typeof" not in declared.spelling else real.spelling
    shared = real.is_volatile_qualified() or "_Atomic" in real.spelling.rpartition("*")[2]
    if "_Atomic" in real.spelling and "*" not in real.spelling:
        return CType("other", spelling=spelling, is_shared=True)
    if real.kind == TypeKind.ENUM:
        real = real.get_declaration().enum_type.get_canonical()
    name = real.kind.name
    if name == "POINTER" or name.endswith("ARRAY"):
        held = real.get_pointee() if name == "POINTER" else real.get_array_element_type()
        inner = "pointer" if "*" in held.spelling else ctype_of(held).alias
        inner = "any" if inner == "1" else inner  # bytes may be those of anything
        kind, alias = ("pointer", "pointer") if name == "POINTER" else ("array", inner)
        return CType(kind, 8, held.spelling.removeprefix("const "), spelling, alias, inner, shared)
    kinds = {"BOOL": "bool", "VOID": "void"} | dict.fromkeys(_SIGNED, "int")
    kind = "uint" if name in _UNSIGNED else kinds.get(name, "other")
    size = real.get_size() if kind not in ("void", "other") else 0
    alias = str(size or "any")
    spelling = spelling.removeprefix("const ").replace("_Bool", "bool")
    return CType(kind, size, "", spelling, alias, "any", shared)


@dataclass(frozen=True)
class Variable:
    key: str
    name: str = field(compare=False)
    type: CType = field(compare=False)
    is_global: bool = field(compare=False)
    cursor: Cursor = field(compare=False)

    @property
    def lacks_initialiser(self) -> bool:
        is_automatic = cursors.kind_of(self.cursor) == "VAR_DECL" and not self.is_global
        return is_automatic and self.type.is_scalar and cursors.initializer(self.cursor) is None


class Node:
    def __init__(self, cursor: Cursor) -> None:
        self.cursor, self.kind = cursor, cursors.kind_of(cursor)

    @cached_property
    def children(self) -> list["Node"]:
        """Statements, expressions and variables. `sizeof` and `offsetof` evaluate nothing."""
        if self.kind == "CXX_UNARY_EXPR" or self._is_offsetof:
            return []
        if self.kind == "VAR_DECL" and self.cursor.type.kind == TypeKind.VARIABLEARRAY:
            return list(map(Node, cursors.operands(self.cursor)))
        if self.kind == "VAR_DECL":
            value = cursors.initializer(self.cursor)
            return [] if value is None else [Node(value)]
        found = [
            Node(child)
            for child in cursors.children(self.cursor)
            if 100 <= child._kind_id < 400 or cursors.kind_of(child) == "VAR_DECL"
        ]
        return found[-1:] if self.kind.endswith(("CAST_EXPR", "LITERAL_EXPR")) else found

    @property
    def _is_offsetof(self) -> bool:
        """libclang has no name for it, but no other constant names a member by itself."""
        parts = cursors.children(self.cursor) if self.kind == "UNEXPOSED_EXPR" else []
        names_member = any(cursors.kind_of(part) == "MEMBER_REF" for part in parts)
        return names_member and self.type.is_integer and cursors.integer(self.cursor) is not None

    @cached_property
    def is_va_arg(self) -> bool:
        """libclang has no name for it either. It alone turns a `va_list` into something else."""
        if self.kind != "UNEXPOSED_EXPR" or len(self.children) != 1:
            return False
        return _VA_LIST in self.children[0].type.pointee and _VA_LIST not in self.type.pointee

    @cached_property
    def bare(self) -> "Node":
        """Without its parentheses and implicit conversions."""
        is_wrapper = self.kind in ("PAREN_EXPR", "UNEXPOSED_EXPR") and len(self.children) == 1
        is_wrapper &= not self.is_va_arg
        if is_wrapper and (self.kind == "PAREN_EXPR" or self.children[0].span == self.span):
            return self.children[0].bare
        return self

    @property
    def uncast(self) -> "Node":
        """Without its casts, too."""
        bare = self.bare
        return bare.children[0].uncast if bare.kind.endswith("CAST_EXPR") else bare

    @cached_property
    def type(self) -> CType:
        return ctype_of(self.cursor.type)

    @property
    def bits(self) -> int:
        """The width of the bit-field that it names, or 0."""
        member = self.cursor.referenced if self.kind == "MEMBER_REF_EXPR" else None
        return int(member.get_bitfield_width()) if member and member.is_bitfield() else 0

    @property
    def promoted(self) -> CType:
        """Its type in an expression, where a narrow bit-field is an `int`."""
        is_narrow = 0 < self.bits < 32 and self.type.kind != "bool"
        return replace(self.type, kind="int", size=4, spelling="int") if is_narrow else self.type

    @cached_property
    def name(self) -> str:
        return str(self.cursor.spelling)

    @cached_property
    def operator(self) -> str:
        return cursors.operator(self.cursor) if self.kind.endswith("ARY_OPERATOR") else ""

    @cached_property
    def span(self) -> tuple[int, int]:
        """Byte offsets in its file. Part of a macro has those of the macro's use."""
        extent = self.cursor.extent
        return extent.start.offset, extent.end.offset

    @cached_property
    def lines(self) -> range:
        extent = self.cursor.extent
        return range(extent.start.line, extent.end.line + 1)

    @cached_property
    def variable(self) -> Variable | None:
        """The one that it declares or names."""
        if self.kind not in ("VAR_DECL", "PARM_DECL", "DECL_REF_EXPR"):
            return None
        cursor = self.cursor.referenced
        if cursor is None or cursors.kind_of(cursor) not in ("VAR_DECL", "PARM_DECL"):
            return None
        is_global = cursors.has_global_storage(cursor) == 1
        # One use of a macro may declare the same name twice, which the USR does not tell apart.
        key = cursor.get_usr() if is_global else f"{cursor.spelling}@{cursor.hash}"
        ctype = ctype_of(cursor.type)
        if ctype.kind == "array" and cursors.kind_of(cursor) == "PARM_DECL":
            ctype = CType("pointer", 8, ctype.pointee, f"{ctype.pointee} *", "pointer", ctype.alias)
        return Variable(key, cursor.spelling, ctype, is_global, cursor)

    @cached_property
    def callee(self) -> Cursor | None:
        """The function that a call names, unless it goes through a pointer or is a method."""
        named = self.children[0].bare if self.kind == "CALL_EXPR" and self.children else None
        target = named.cursor.referenced if named and named.kind == "DECL_REF_EXPR" else None
        return target if target and cursors.kind_of(target) == "FUNCTION_DECL" else None

    @property
    def changes(self) -> "Node | None":
        """What it assigns to."""
        is_update = self.kind == "COMPOUND_ASSIGNMENT_OPERATOR" or self.operator in ("++", "--")
        return self.children[0].bare if is_update or self.operator == "=" else None

    def walk(self) -> Iterator["Node"]:
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += reversed(node.children)

    @property
    def is_null(self) -> bool:
        node = self.uncast
        return node.kind in ("GNU_NULL_EXPR", "CXX_NULL_PTR_LITERAL_EXPR") or node.constant == 0

    @cached_property
    def constant(self) -> int | None:
        number = cursors.integer(self.cursor) if 100 <= self.cursor._kind_id < 200 else None
        parts = self.walk() if number is not None else ()
        varies = any(n.changes or n.kind == "CALL_EXPR" or n.is_made_up for n in parts)
        return None if varies else number

    @cached_property
    def is_made_up(self) -> bool:
        """Whether it is a literal from `__LINE__`, `__FILE__` or their like."""
        if self.kind == "STRING_LITERAL" and self.span[1] - self.span[0] != len(self.name):
            marks = [*map(str, self.lines), Path(str(self.cursor.location.file)).name]
            has_mark = any(re.search(rf"(?<!\d){re.escape(m)}(?!\d)", self.name) for m in marks)
            return has_mark or bool(cursors.made_up_token(self.cursor))
        return self.kind == "INTEGER_LITERAL" and cursors.made_up_token(self.cursor).isdecimal()
