"""Wraps libclang's cursors and types in what the patcher needs of a syntax tree.

Each query to libclang is slow, so a node reads its properties on demand, and keeps most of them.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from weakref import WeakKeyDictionary

from clang.cindex import Cursor, SourceRange, TranslationUnit, Type, TypeKind

from callfold.suggest.source import cursors

_SIGNED = ("CHAR_S", "SCHAR", "SHORT", "INT", "LONG", "LONGLONG", "WCHAR")
_UNSIGNED = ("CHAR_U", "UCHAR", "USHORT", "UINT", "ULONG", "ULONGLONG")
_VARIABLES = ("VAR_DECL", "UNEXPOSED_DECL")  # the second is a structured binding
_VA_LIST = "__va_list_tag"
# These are libclang's numbers for the kinds of expression, and of expression or statement.
_EXPRESSION_KINDS, _CODE_KINDS = range(100, 200), range(100, 400)
LOOPS = ("FOR_STMT", "WHILE_STMT", "DO_STMT", "CXX_FOR_RANGE_STMT")
RECORDS = ("STRUCT_DECL", "CLASS_DECL", "UNION_DECL")
# These kinds of expression designate an object in memory.
OBJECTS = ("DECL_REF_EXPR", "MEMBER_REF_EXPR", "ARRAY_SUBSCRIPT_EXPR")
# C++ adds these kinds of node, which `cxx_lowering` and `std_calls` make.
CONTAINER_PART = "CONTAINER_PART"  # the size or the elements' address of its child, as `name` says
APPENDING = "APPENDING"  # `push_back`: its children are the vector's elements and the new value
MAP_LOOKUP = "MAP_LOOKUP"  # the address of `map[key]`: its children are the map and the key
NEW_STRING = "NEW_STRING"  # a std::string that is made from its children
PRINTING = "PRINTING"  # its children are printed to a standard stream
TEMPORARY = "TEMPORARY"  # the address of a copy of its child
THIS, STRING_TYPE = "this", "std::basic_string<char>"
MAP_TYPES = ("std::map<", "std::unordered_map<")
_UPDATES = ("add", "sub", "and", "or", "xor", "nand")
ATOMIC_LOADS = ("__atomic_load_n", "__c11_atomic_load")
_ATOMICS = {
    *ATOMIC_LOADS,
    *(f"__atomic_{name}" for name in ("load", "store", "store_n", "exchange", "exchange_n")),
    *(f"__atomic_compare_exchange{end}" for end in ("", "_n")),
    *(f"__atomic_{update}_fetch" for update in _UPDATES),
    *(f"{start}_fetch_{update}" for start in ("__atomic", "__c11_atomic") for update in _UPDATES),
    *(f"__c11_atomic_{name}" for name in ("init", "store", "exchange")),
    *(f"__c11_atomic_compare_exchange_{strength}" for strength in ("weak", "strong")),
}


class DeclinedError(Exception):
    """The patcher leaves a suggestion out. The message tells the user why."""


class UnreadError(DeclinedError):
    """A suggestion is declined because its source is missing, or needs other flags."""


@dataclass(frozen=True)
class ClangType:
    """A C type, reduced to what the analysis tells apart. Typedefs of one type are equal."""

    kind: str  # "int", "uint", "bool", "pointer", "array", "void" or "other"
    size: int = 0
    pointee: str = ""  # the canonical name of a pointer's target, or of an array's element
    spelling: str = field(default="", compare=False)
    # The alias class: an integer's size, "pointer", or "any". By C's aliasing rules, two accesses
    # can touch the same bytes only if their classes are equal, or one of them is "any".
    alias: str = field(default="any", compare=False)
    pointee_alias: str = field(default="any", compare=False)
    is_shared: bool = field(default=False, compare=False)  # volatile or atomic

    @property
    def is_integer(self) -> bool:
        return self.kind in ("int", "uint", "bool")

    @property
    def is_address(self) -> bool:
        """Whether it is a pointer or an array. libclang calls the parameter `int a[]` an array."""
        return self.kind in ("pointer", "array")

    @property
    def is_scalar(self) -> bool:
        return self.is_integer or self.kind == "pointer"


INT, BOOL = ClangType("int", 4, spelling="int"), ClangType("bool", 1, spelling="bool")


_ctypes: WeakKeyDictionary[TranslationUnit, dict[int, ClangType]] = WeakKeyDictionary()


def ctype_of(declared: Type) -> ClangType:
    """Converts a libclang type. The result is cached by clang's address for the type, which is
    unique within one translation unit."""
    known, address = _ctypes.setdefault(declared.translation_unit, {}), declared.data[0]
    if address not in known:
        known[address] = _described(declared)
    return known[address]


def _described(declared: Type) -> ClangType:
    real = declared.get_canonical()
    spelling = declared.spelling if "typeof" not in declared.spelling else real.spelling
    shared = real.is_volatile_qualified() or "_Atomic" in real.spelling.rpartition("*")[2]
    if "_Atomic" in real.spelling and "*" not in real.spelling:
        return ClangType("other", spelling=spelling, is_shared=True)
    if real.kind == TypeKind.ENUM:
        real = real.get_declaration().enum_type.get_canonical()
    name = real.kind.name
    if name == "POINTER" or name.endswith("ARRAY"):
        target = real.get_pointee() if name == "POINTER" else real.get_array_element_type()
        target_alias = _target_alias(target)
        kind, alias = ("pointer", "pointer") if name == "POINTER" else ("array", target_alias)
        pointee = target.spelling.removeprefix("const ")
        return ClangType(kind, 8, pointee, spelling, alias, target_alias, shared)
    kinds = {"BOOL": "bool", "VOID": "void"} | dict.fromkeys(_SIGNED, "int")
    kind = "uint" if name in _UNSIGNED else kinds.get(name, "other")
    size = real.get_size() if kind not in ("void", "other") else 0
    alias = _record_alias(real) if name == "RECORD" else str(size or "any")
    spelling = spelling.removeprefix("const ").replace("_Bool", "bool")
    return ClangType(kind, size, "", spelling, alias, "any", shared)


def _target_alias(target: Type) -> str:
    is_pointer = "*" in target.spelling and ">" not in target.spelling
    alias = "pointer" if is_pointer else ctype_of(target).alias
    return "any" if alias == "1" else alias  # a pointer to bytes may point into any object


def _record_alias(record: Type) -> str:
    """Returns a struct's alias class. No member of a vector, a map or a string can be named, so
    only an access of that very type touches one."""
    name = str(record.spelling).removeprefix("const ")
    if name.startswith("std::array<"):
        return _target_alias(record.get_template_argument_type(0).get_canonical())
    return name if name == STRING_TYPE or name.startswith(("std::vector<", *MAP_TYPES)) else "any"


def pointer_to(target: Type) -> ClangType:
    real = target.get_canonical()
    pointee = real.spelling.removeprefix("const ")
    return ClangType("pointer", 8, pointee, f"{real.spelling} *", "pointer", _target_alias(real))


@dataclass(frozen=True)
class HostVariable:
    key: str  # tells it from other variables of the same name
    name: str = field(compare=False)
    type: ClangType = field(compare=False)
    is_global: bool = field(compare=False)  # also true of a `static` local
    cursor: Cursor = field(compare=False)
    is_reference: bool = field(default=False, compare=False)  # `type` is then a pointer

    @property
    def lacks_initialiser(self) -> bool:
        is_automatic = cursors.kind_of(self.cursor) == "VAR_DECL" and not self.is_global
        return is_automatic and self.type.is_scalar and cursors.initializer(self.cursor) is None


class SyntaxNode:
    """A statement, an expression or a declaration. `kind` is libclang's name, such as FOR_STMT."""

    def __init__(
        self, cursor: Cursor, make_child: Callable[[Cursor], "SyntaxNode"] | None = None
    ) -> None:
        self.cursor, self.kind = cursor, cursors.kind_of(cursor)
        self._make_child = make_child or SyntaxNode
        self.is_lowered = False  # it is C++ that has been rewritten to mean the same in C

    def lowered(
        self,
        kind: str,
        ctype: ClangType,
        children: list["SyntaxNode"],
        *,
        name: str = "",
        operator: str = "",
    ) -> "SyntaxNode":
        """Returns a node that the source does not have, at the position of this one."""
        node = SyntaxNode(self.cursor)
        node.kind, node.type, node.children, node.is_lowered = kind, ctype, children, True
        node.name, node.operator = name, operator
        node.constant = node.variable = node.callee = None
        node.depends_on_location = False
        return node

    def number(self, value: int, ctype: ClangType = INT) -> "SyntaxNode":
        node = self.lowered("INTEGER_LITERAL", ctype, [])
        node.constant = value
        return node

    @cached_property
    def children(self) -> list["SyntaxNode"]:
        """The statements, expressions and variable declarations directly inside the node.

        `sizeof` and `offsetof` have no children, since they evaluate nothing."""
        if self.kind == "CXX_UNARY_EXPR" or self._is_offsetof:
            return []
        if self.kind == "VAR_DECL":
            value = cursors.initializer(self.cursor)
            return [] if value is None else [self._make_child(value)]
        found = [
            self._make_child(child)
            for child in cursors.children(self.cursor)
            if child._kind_id in _CODE_KINDS or cursors.kind_of(child) in _VARIABLES
        ]
        return found[-1:] if self.kind.endswith(("CAST_EXPR", "LITERAL_EXPR")) else found

    @property
    def _is_offsetof(self) -> bool:
        """Whether the node is an `offsetof`. libclang has no kind for that, but it is the only
        integer constant that refers directly to a member."""
        parts = cursors.children(self.cursor) if self.kind == "UNEXPOSED_EXPR" else []
        names_member = any(cursors.kind_of(part) == "MEMBER_REF" for part in parts)
        return names_member and self.type.is_integer and cursors.integer(self.cursor) is not None

    @cached_property
    def is_va_arg(self) -> bool:
        """Whether the node is a `va_arg`. libclang has no kind for that, but it is the only
        unexposed expression that turns a `va_list` into another type."""
        if self.kind != "UNEXPOSED_EXPR" or len(self.children) != 1:
            return False
        return _VA_LIST in self.children[0].type.pointee and _VA_LIST not in self.type.pointee

    @cached_property
    def is_atomic(self) -> bool:
        """Whether the node is an atomic builtin, for which libclang has no kind."""
        is_unnamed = self.kind == "UNEXPOSED_EXPR" and len(self.children) > 1
        if not (is_unnamed and self.first_token in _ATOMICS):
            return False
        # `__atomic_load_n(...) ?: 1` starts with the same token, but there the token belongs to the
        # first operand.
        return bool(self.children[0].cursor.location != self.cursor.location)

    @cached_property
    def first_token(self) -> str:
        """The node's first token as it is written, even if that is in a macro's definition."""
        start = SourceRange.from_locations(self.cursor.location, self.cursor.location)
        token = next(self.cursor.translation_unit.get_tokens(extent=start), None)
        return str(token.spelling) if token else ""

    @property
    def is_object(self) -> bool:
        """Whether the node designates a variable, a member, an element, or a pointer's target."""
        return self.kind in OBJECTS or (self.kind == "UNARY_OPERATOR" and self.operator == "*")

    @cached_property
    def bare(self) -> "SyntaxNode":
        """The expression without the parentheses and implicit conversions around it."""
        is_wrapper = self.kind in ("PAREN_EXPR", "UNEXPOSED_EXPR") and len(self.children) == 1
        if not is_wrapper or self.is_va_arg:
            return self
        (inner,) = self.children
        is_plain = self.kind == "PAREN_EXPR" or inner.cursor.extent == self.cursor.extent
        return inner.bare if is_plain or inner.span == self.span else self

    @property
    def uncast(self) -> "SyntaxNode":
        """The expression without the parentheses, conversions and casts around it."""
        bare = self.bare
        return bare.children[0].uncast if bare.kind.endswith("CAST_EXPR") else bare

    @cached_property
    def type(self) -> ClangType:
        return ctype_of(self.cursor.type)

    @property
    def bits(self) -> int:
        """The width of the bit-field that the node names, or 0 if it names no bit-field."""
        member = self.cursor.referenced if self.kind == "MEMBER_REF_EXPR" else None
        return int(member.get_bitfield_width()) if member and member.is_bitfield() else 0

    @property
    def promoted(self) -> ClangType:
        """The type that the node has as an operand: C promotes a narrow bit-field to `int`."""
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
        """The node's start and end as byte offsets. A macro's nodes have those of its use."""
        extent = self.cursor.extent
        return extent.start.offset, extent.end.offset

    @cached_property
    def lines(self) -> range:
        extent = self.cursor.extent
        return range(extent.start.line, extent.end.line + 1)

    @cached_property
    def variable(self) -> HostVariable | None:
        """The variable that the node declares or names, if any."""
        if self.kind not in ("VAR_DECL", "PARM_DECL", "DECL_REF_EXPR"):
            return None
        cursor = self.cursor.referenced
        if cursor is None or cursors.kind_of(cursor) not in ("VAR_DECL", "PARM_DECL"):
            return None
        is_global = cursors.has_global_storage(cursor) == 1
        # One use of a macro may declare the same name twice, and clang's USR (its unique name for a
        # symbol) is then the same for both. So a local is keyed by its cursor's hash.
        key = cursor.get_usr() if is_global else f"{cursor.spelling}@{cursor.hash}"
        ctype = ctype_of(cursor.type)
        if ctype.kind == "array" and cursors.kind_of(cursor) == "PARM_DECL":
            ctype = ClangType(
                "pointer", 8, ctype.pointee, f"{ctype.pointee} *", "pointer", ctype.alias
            )
        return HostVariable(key, cursor.spelling, ctype, is_global, cursor)

    @cached_property
    def callee(self) -> Cursor | None:
        """The function that a call names, unless it goes through a pointer or is a method."""
        named = self.children[0].bare if self.kind == "CALL_EXPR" and self.children else None
        target = named.cursor.referenced if named and named.kind == "DECL_REF_EXPR" else None
        return target if target and cursors.kind_of(target) == "FUNCTION_DECL" else None

    @property
    def changes(self) -> "SyntaxNode | None":
        """The object that the node modifies, if the node is an assignment, `++` or `--`."""
        is_update = self.kind == "COMPOUND_ASSIGNMENT_OPERATOR" or self.operator in ("++", "--")
        return self.children[0].bare if is_update or self.operator == "=" else None

    def walk(self) -> Iterator["SyntaxNode"]:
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
        """The expression's value, if it is an integer constant that has no side effects and does
        not depend on `__LINE__` or its like."""
        number = cursors.integer(self.cursor) if self.cursor._kind_id in _EXPRESSION_KINDS else None
        parts = self.walk() if number is not None else ()
        varies = any(n.changes or n.kind == "CALL_EXPR" or n.depends_on_location for n in parts)
        return None if varies else number

    @cached_property
    def depends_on_location(self) -> bool:
        """Whether the node is a literal from `__LINE__`, `__FILE__` or their like, whose value
        depends on where the code stands."""
        # A string that is not written out here may have been joined from several, of which clang
        # shows only the first token. So its text is searched for the line number and the file's
        # name.
        if self.kind == "STRING_LITERAL" and self.span[1] - self.span[0] != len(self.name):
            marks = [*map(str, self.lines), Path(str(self.cursor.location.file)).name]
            has_mark = any(re.search(rf"(?<!\d){re.escape(m)}(?!\d)", self.name) for m in marks)
            return has_mark or bool(cursors.made_up_token(self.cursor))
        return self.kind == "INTEGER_LITERAL" and cursors.made_up_token(self.cursor).isdecimal()


def with_methods(declaration: Cursor) -> Iterator[Cursor]:
    """Yields a declaration, and if it is a class, all that it and its inner classes declare."""
    yield declaration
    if cursors.kind_of(declaration) in RECORDS:
        for member in cursors.children(declaration):
            yield from with_methods(member)


def jumps(node: SyntaxNode, *, all_kinds: bool) -> list[SyntaxNode]:
    """Returns the jumps that leave a statement.

    These are each `break` and `continue` that no loop or switch inside the statement catches, and
    with `all_kinds` also each `goto` and `return`."""

    def find(part: SyntaxNode, ignored: frozenset[str]) -> list[SyntaxNode]:
        if part.kind in ("BREAK_STMT", "CONTINUE_STMT", "GOTO_STMT", "RETURN_STMT"):
            return [] if part.kind in ignored else [part]
        if part.kind in LOOPS:
            ignored |= {"BREAK_STMT", "CONTINUE_STMT"}
        elif part.kind == "SWITCH_STMT":
            ignored |= {"BREAK_STMT"}
        return [jump for child in part.children for jump in find(child, ignored)]

    return find(node, frozenset() if all_kinds else frozenset(["GOTO_STMT", "RETURN_STMT"]))
