"""Rewrites the calls into C++'s standard library whose effects the patcher knows.

These read a vector, an array or a string, append to a vector, look a key up in a map, make a
string, or print to a standard stream. None of them runs code of the program's.
"""

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from clang.cindex import Cursor

from callfold.suggest.patch.parse.library_types import (
    ARRAY,
    STRING,
    VECTOR,
    container_kind,
    element_of,
    is_plain_map,
    is_plain_value,
    unqualified,
)
from callfold.suggest.patch.parse.syntax_tree import (
    APPENDING,
    CONTAINER_PART,
    MAP_LOOKUP,
    NEW_STRING,
    PRINTING,
    SyntaxNode,
    pointer_to,
)
from callfold.suggest.source import cursors

if TYPE_CHECKING:
    from callfold.suggest.patch.parse.host_program import HostProgram

# With any of these, the program may notice an allocation, or live on after one has failed.
_SEES_ALLOCATION = re.compile(
    rb"\b(catch|async|packaged_task|set_new_handler|set_terminate|operator\s+(new|delete))\b"
)
# With any of these, printing to a stream may throw, or run code of the program's.
_CHANGES_STREAMS = re.compile(rb"\b(rdbuf|exceptions|imbue|tie)\s*\(")
_STREAMS = tuple(f"c:@N@std@{name}" for name in ("cout", "cerr", "clog"))
_MANIPULATORS = ("endl", "flush", "hex", "dec")


class StdCalls:
    def __init__(self, program: "HostProgram") -> None:
        self._program = program

    @property
    def may_allocate(self) -> bool:
        """Whether a failed allocation is sure to end the program, as running out of stack does."""
        return not self._program.mentions(_SEES_ALLOCATION)

    def lowered(self, call: SyntaxNode, callee: Cursor) -> SyntaxNode | None:
        """Returns the node that stands for a call of a system's function, or None."""
        name, parts = callee.spelling, call.children
        if not callee.get_usr().startswith("c:@N@std@"):
            return None
        if cursors.kind_of(callee) == "CONSTRUCTOR":
            return self._constructed(call, callee)
        if name.startswith("operator") and len(parts) == 3:
            return self._operator(call, name.removeprefix("operator"), parts[0].bare, parts[2])
        if name == "to_string" and len(parts) == 2:
            return self._new_string(call, parts[1:])
        method = parts[0].bare if parts else call
        if method.kind != "MEMBER_REF_EXPR" or len(method.children) != 1:
            return None
        return self._method(call, name, method.children[0].bare, parts[1:])

    def elements(self, container: SyntaxNode, name: str) -> SyntaxNode | None:
        """Returns the address of a container's elements, as the method `name` gives it."""
        kind = container_kind(container.cursor.type)
        if not (kind and container.is_object):
            return None
        ctype = pointer_to(element_of(container.cursor.type))
        if kind == ARRAY:  # its elements are a part of it, as those of a C array are
            ctype = replace(ctype, kind="array", alias=ctype.pointee_alias)
        return container.lowered(CONTAINER_PART, ctype, [container], name=name)

    def _method(
        self, call: SyntaxNode, name: str, target: SyntaxNode, arguments: list[SyntaxNode]
    ) -> SyntaxNode | None:
        declared = target.cursor.type.get_canonical()
        if target.type.is_address or not target.is_object or not container_kind(declared):
            return None
        kind = container_kind(declared)
        if name in ("data", "c_str") and (elements := self.elements(target, name)):
            return call.lowered(CONTAINER_PART, elements.type, [target], name=name)
        if name == "size" and kind == ARRAY and target.variable:
            return call.number(int(unqualified(declared).rstrip(">").rpartition(" ")[2]), call.type)
        if name in ("size", "length", "empty"):
            return call.lowered(CONTAINER_PART, call.type, [target], name=name)
        is_append = name == "push_back" and kind == VECTOR and is_plain_value(element_of(declared))
        if is_append and self.may_allocate and (elements := self.elements(target, "[]")):
            return call.lowered(APPENDING, call.type, [elements, *arguments])
        return None

    def _operator(
        self, call: SyntaxNode, operator: str, left: SyntaxNode, right: SyntaxNode
    ) -> SyntaxNode | None:
        if operator == "[]" and (elements := self.elements(left, "[]")):
            return call.lowered("ARRAY_SUBSCRIPT_EXPR", call.type, [elements, right])
        if operator == "[]":
            return self._map_element(call, left, right)
        if operator == "+":
            return self._new_string(call, [call.children[0], right])
        is_stream = left.variable and left.variable.key in _STREAMS
        if operator != "<<" or not (is_stream or left.kind == PRINTING):
            return None
        if self._program.mentions(_CHANGES_STREAMS):
            return None
        earlier, shown = [] if is_stream else left.children, right.bare
        named = shown.cursor.referenced if shown.kind == "DECL_REF_EXPR" else None
        if named is not None and cursors.kind_of(named) == "FUNCTION_DECL":
            is_known = named.spelling in _MANIPULATORS and self._program.is_system_function(named)
            return call.lowered(PRINTING, call.type, earlier) if is_known else None
        is_text = right.type.is_address and right.type.pointee == "char"
        is_known = is_text or (is_plain_value(right.cursor.type) and not right.type.is_address)
        return call.lowered(PRINTING, call.type, [*earlier, right]) if is_known else None

    def _map_element(
        self, call: SyntaxNode, table: SyntaxNode, key: SyntaxNode
    ) -> SyntaxNode | None:
        """Rewrites `table[key]` as what a pointer points to.

        The lookup may insert the key. That changes no other element, and `[]` gives the same
        whether a key was inserted before or not. A method such as `size` or `count` could tell, so
        to follow one, an insertion would have to count as a write."""
        if not (table.is_object and is_plain_map(table.cursor.type) and self.may_allocate):
            return None
        address = call.lowered(MAP_LOOKUP, pointer_to(call.cursor.type), [table, key])
        return call.lowered("UNARY_OPERATOR", call.type, [address], operator="*")

    def _constructed(self, call: SyntaxNode, constructor: Cursor) -> SyntaxNode | None:
        """Rewrites a string that is empty, or made from one other. A constructor that takes a
        length may throw, whatever memory there is."""
        given = call.children
        if len(given) == 2 and not given[1].children and not given[1].type.is_scalar:
            given = given[:1]  # the second argument is the default allocator
        is_known = len(given) == 1 or constructor.is_default_constructor()
        return self._new_string(call, given) if is_known else None

    def _new_string(self, call: SyntaxNode, operands: list[SyntaxNode]) -> SyntaxNode | None:
        is_known = container_kind(call.cursor.type) == STRING and self.may_allocate
        if is_known and all(is_plain_value(each.cursor.type) for each in operands):
            return call.lowered(NEW_STRING, call.type, operands)
        return None
