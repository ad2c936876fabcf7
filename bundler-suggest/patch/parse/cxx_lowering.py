"""Rewrites the C++ that the patcher knows into the nodes of C, so that one analysis serves both.

A reference becomes a pointer: binding it takes an address, and each use follows it. `this` becomes
a parameter, and a method's call passes the object first. `std_calls` rewrites the calls into
the standard library. Any other node stays as clang made it, and `supported_syntax` declines it.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from clang.cindex import Cursor, Type, TypeKind

from callfold.suggest.patch.parse.library_types import (
    STRING,
    container_kind,
    element_of,
    is_number,
    is_plain_value,
    unqualified,
)
from callfold.suggest.patch.parse.std_calls import StdCalls
from callfold.suggest.patch.parse.syntax_tree import (
    NEW_STRING,
    TEMPORARY,
    THIS,
    HostVariable,
    SyntaxNode,
    ctype_of,
    pointer_to,
)
from callfold.suggest.source import cursors

if TYPE_CHECKING:
    from callfold.suggest.patch.parse.host_program import HostProgram

# The gathering code takes addresses with `&`, which would call such an operator.
_ADDRESS_OPERATOR = re.compile(rb"\boperator\s*&\s*\(\s*(void\s*)?\)")
_ARITHMETIC = ("+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>")


class CxxLowering:
    """Makes the nodes of one C++ function."""

    def __init__(self, function: Cursor, program: "HostProgram") -> None:
        self._function, self._program = function, program
        self._library = StdCalls(program)
        self._rewrites: dict[str, Callable[[SyntaxNode], SyntaxNode | None]] = {
            "CXX_THIS_EXPR": self._this_at,
            "MEMBER_REF_EXPR": self._member,
            "DECL_REF_EXPR": self._use,
            "PARM_DECL": self._parameter,
            "VAR_DECL": self._declaration,
            "CALL_EXPR": self._call,
            "CXX_FUNCTIONAL_CAST_EXPR": self._string_cast,
            "CXX_FOR_RANGE_STMT": self._range_for,
        }
        if program.mentions(_ADDRESS_OPERATOR):
            self._rewrites = {}

    def node(self, cursor: Cursor) -> SyntaxNode:
        node = SyntaxNode(cursor, self.node)
        rewrite = self._rewrites.get(node.kind)
        return (rewrite and rewrite(node)) or node

    @cached_property
    def this(self) -> HostVariable | None:
        method = self._function
        if cursors.kind_of(method) != "CXX_METHOD" or method.is_static_method():
            return None
        ctype = pointer_to(method.semantic_parent.type)
        if method.is_const_method():
            ctype = replace(ctype, spelling=f"const {ctype.spelling}")
        return HostVariable(f"{THIS}@{method.hash}", THIS, ctype, is_global=False, cursor=method)

    def _this_at(self, node: SyntaxNode) -> SyntaxNode | None:
        return _naming(node, self.this) if self.this else None

    def _member(self, node: SyntaxNode) -> None:
        """Gives a member the `this` that the source leaves out."""
        if not node.children and (this := self._this_at(node)):
            node.children = [this]

    def _use(self, node: SyntaxNode) -> SyntaxNode | None:
        pointer = _as_pointer(node.variable)
        if not pointer:
            return None
        return node.lowered("UNARY_OPERATOR", node.type, [_naming(node, pointer)], operator="*")

    def _parameter(self, node: SyntaxNode) -> None:
        node.variable = _as_pointer(node.variable) or node.variable

    def _declaration(self, node: SyntaxNode) -> None:
        if pointer := _as_pointer(node.variable):
            if node.children and (address := _bound(node.children[0], node.cursor.type)):
                node.variable, node.children, node.is_lowered = pointer, [address], True
        elif node.variable and not node.variable.is_global:
            node.is_lowered = container_kind(node.cursor.type) == STRING

    def _string_cast(self, node: SyntaxNode) -> SyntaxNode | None:
        is_string = container_kind(node.cursor.type) == STRING and len(node.children) == 1
        return node.lowered("PAREN_EXPR", node.type, node.children) if is_string else None

    def _call(self, node: SyntaxNode) -> SyntaxNode | None:
        callee = node.cursor.referenced
        kind = cursors.kind_of(callee) if callee is not None else ""
        if kind not in ("FUNCTION_DECL", "CXX_METHOD", "CONSTRUCTOR"):
            return None
        if kind == "CONSTRUCTOR" and node.cursor.type.get_canonical().is_pod():
            return _trivial_construction(node, callee)
        if self._program.is_system_function(callee):
            return self._library.lowered(node, callee)
        if kind == "CONSTRUCTOR" or not _is_plain_function(callee) or not node.children:
            return None
        named, *given = node.children
        if named.bare.cursor.referenced != callee:
            return None
        arguments: list[SyntaxNode | None] = list(given)
        for n, parameter in enumerate(list(callee.get_arguments())[: len(given)]):
            if parameter.type.get_canonical().kind.name.endswith("REFERENCE"):
                arguments[n] = _bound(given[n], parameter.type)
        if kind == "CXX_METHOD" and not callee.is_static_method():
            arguments.insert(0, _receiver(named.bare))
        elif named.bare.kind != "DECL_REF_EXPR":
            return None
        if None in arguments:
            return None
        node.children = [named.lowered("NULL_STMT", named.type, []), *filter(None, arguments)]
        node.callee, node.is_lowered = callee, True
        return node

    def _range_for(self, node: SyntaxNode) -> None:
        """Gives the loop's variable the first element, in place of clang's hidden iterator."""
        if len(node.children) != 3 or node.children[0].kind != "VAR_DECL":
            return
        declaration, whole, body = node.children
        whole, declared = whole.bare, declaration.cursor.type.get_canonical()
        is_array = whole.cursor.type.get_canonical().kind == TypeKind.CONSTANTARRAY
        elements = whole if is_array and whole.is_object else self._library.elements(whole, "[]")
        if not elements:
            return
        element = element_of(whole.cursor.type)
        start = elements
        if pointer := _as_pointer(SyntaxNode(declaration.cursor).variable):
            if unqualified(declared.get_pointee()) != unqualified(element):
                return
        else:
            if not self._is_plain_copy(declaration, element):
                return
            start = whole.lowered(
                "ARRAY_SUBSCRIPT_EXPR", ctype_of(element), [start, whole.number(0)]
            )
            if container_kind(element) == STRING:
                start = whole.lowered(NEW_STRING, start.type, [start])
        declaration.variable = pointer or declaration.variable
        declaration.children, declaration.is_lowered = [start], True
        node.children, node.is_lowered = [declaration, whole, body], True

    def _is_plain_copy(self, declaration: SyntaxNode, element: Type) -> bool:
        """Whether a range's variable gets its element without running the program's code."""
        declared = declaration.cursor.type
        if is_number(declared) and is_number(element):
            return True
        if unqualified(declared) != unqualified(element):
            return False
        if container_kind(element) == STRING:
            return self._library.may_allocate
        made_by = cursors.initializer(declaration.cursor).referenced
        is_copied = made_by is not None and made_by.is_copy_constructor()
        return is_plain_value(element) or (element.is_pod() and is_copied)


def _as_pointer(variable: HostVariable | None) -> HostVariable | None:
    """Returns the pointer that stands for a local lvalue reference, or None for anything else."""
    declared = variable.cursor.type.get_canonical() if variable else None
    if not (variable and declared) or variable.is_global:
        return None
    if declared.kind != TypeKind.LVALUEREFERENCE:
        return None
    return replace(variable, type=pointer_to(declared.get_pointee()), is_reference=True)


def _naming(node: SyntaxNode, variable: HostVariable) -> SyntaxNode:
    named = node.lowered("DECL_REF_EXPR", variable.type, [], name=variable.name)
    named.variable = variable
    return named


def _address(target: SyntaxNode) -> SyntaxNode:
    return target.lowered("UNARY_OPERATOR", pointer_to(target.cursor.type), [target], operator="&")


def _bound(given: SyntaxNode, reference: Type) -> SyntaxNode | None:
    """Returns the address to which a reference binds, or None if that is not certain.

    A conversion makes a temporary, so `const long &wide = narrow` is no alias of `narrow`."""
    real, bare = reference.get_canonical(), given.bare
    if real.kind != TypeKind.LVALUEREFERENCE or bare.bits:
        return None
    wanted = real.get_pointee()
    is_same = unqualified(bare.cursor.type) == unqualified(wanted)
    if is_same and bare.is_object and (bare.kind != "DECL_REF_EXPR" or bare.variable):
        return _address(bare)
    is_computed = bare.kind in ("CALL_EXPR", NEW_STRING) or bare.kind.endswith("LITERAL")
    is_computed |= bare.kind == "BINARY_OPERATOR" and bare.operator in _ARITHMETIC
    is_converted = not is_same and is_number(wanted) and is_number(bare.cursor.type)
    if is_plain_value(wanted) and (is_computed or is_converted):
        return given.lowered(TEMPORARY, pointer_to(wanted), [given])
    return None


def _receiver(method: SyntaxNode) -> SyntaxNode | None:
    """Returns the pointer that a method gets as `this`."""
    if method.kind != "MEMBER_REF_EXPR" or len(method.children) != 1:
        return None
    target = method.children[0].bare
    if target.type.is_address:
        return target
    return _address(target) if target.is_object else None


def _is_plain_function(callee: Cursor) -> bool:
    """Whether a call of the function runs just its written body, and gives a plain result."""
    result = callee.result_type.get_canonical()
    if result.kind.name.endswith("REFERENCE") or not callee.spelling.isidentifier():
        return False
    if result.kind == TypeKind.RECORD and not (result.is_pod() or is_plain_value(result)):
        return False
    if cursors.kind_of(callee) == "FUNCTION_DECL":
        return True
    is_template = "<" in callee.semantic_parent.type.spelling or "<" in callee.get_usr()
    return not (callee.is_virtual_method() or is_template)


def _trivial_construction(node: SyntaxNode, constructor: Cursor) -> SyntaxNode | None:
    """Rewrites the default or the copy constructor of a struct that C could have."""
    if constructor.is_default_constructor() and not node.children:
        return node.lowered("INIT_LIST_EXPR", node.type, [])
    if len(node.children) != 1:
        return None
    is_copy = constructor.is_copy_constructor() or constructor.is_move_constructor()
    is_whole = unqualified(node.children[0].bare.cursor.type) == unqualified(node.cursor.type)
    return node.lowered("PAREN_EXPR", node.type, node.children) if is_copy and is_whole else None
