"""Finds which variables a pointer may lead to, and whether types keep pointers apart.

A variable is *exposed* if the program may take its address and keep it. Only an exposed variable
can change through a pointer.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from clang.cindex import Cursor, LinkageKind

from callfold.suggest.patch.parse.standard_functions import FRESH_MEMORY
from callfold.suggest.patch.parse.supported_syntax import (
    has_hidden_statement,
    is_reference_cast,
    unknown_syntax,
)
from callfold.suggest.patch.parse.syntax_tree import (
    CONTAINER_PART,
    OBJECTS,
    HostVariable,
    SyntaxNode,
)
from callfold.suggest.source import cursors
from callfold.suggest.source.tree import Unit

if TYPE_CHECKING:
    from callfold.suggest.patch.parse.host_program import HostProgram

# These functions write through their pointer arguments, and keep none of them.
_CREATORS = ("sgx_create_enclave", "sgx_create_enclave_ex", "sgx_create_encrypted_enclave")
_LAX, _STRICT = "-fno-strict-aliasing", "-fstrict-aliasing"
_LAX_IN_SOURCE = re.compile(rb"may_alias|no-strict-aliasing")
# In C++, these may convert a pointer where the syntax tree shows no conversion.
_HIDES_CONVERSIONS = re.compile(
    rb"\b(template|reinterpret_cast|\w+_pointer_cast|bit_cast)\b|\bnew\s*\("
)
_UNION = re.compile(rb"\bunion\b")


class Aliasing:
    def __init__(self, program: "HostProgram") -> None:
        self._program, self._exposed = program, dict[HostVariable, bool]()

    def addressed(self, root: SyntaxNode, unknown: Iterable[SyntaxNode]) -> set[HostVariable]:
        """Returns the variables that the code under `root` exposes.

        Every variable that is mentioned in one of the `unknown` nodes counts, since the patcher
        does not understand their syntax."""
        found = {part.variable for node in unknown for part in node.walk()}
        temporary = set[SyntaxNode]()  # addresses that do not outlive their expression
        discarded = set[SyntaxNode]()  # expressions whose values nothing uses
        for node in root.walk():
            if node.kind == "COMPOUND_STMT":
                discarded.update(node.children[:-1])  # the last may be the value of a `({ ... })`
            elif node.kind == "ARRAY_SUBSCRIPT_EXPR":
                temporary.add(node.children[0].bare)
            elif node.callee:
                temporary.update(self._lent_arguments(node, is_discarded=node in discarded))
            is_address = node.kind == "UNARY_OPERATOR" and node.operator == "&"
            is_array = node.kind in (*OBJECTS, CONTAINER_PART) and node.type.kind == "array"
            if (is_address or is_array) and node not in temporary:
                found.add(_container(node.children[0].bare if is_address else node))
        return {variable for variable in found if variable}

    def is_exposed(self, variable: HostVariable, unit: Unit) -> bool:
        """Whether any code of the program may take a global's address."""
        # A struct is usually exposed, and proving otherwise takes long.
        if variable.type.kind == "other":
            return True
        if variable not in self._exposed:
            self._exposed[variable] = self._is_exposed(variable, unit)
        return self._exposed[variable]

    def types_keep_apart(self, unit: Unit) -> bool:
        """Whether a write through a pointer can be trusted not to change objects of other types.

        That holds if the build is known to use strict aliasing, or if the program never converts a
        pointer to another type."""
        commands = (command for each in self._program.tree.commands.values() for command in each)
        is_lax = _LAX in unit.flags or any(_LAX in command.flags for command in commands)
        is_known = unit.has_command or _STRICT in unit.flags
        is_strict = is_known and not is_lax and not self._program.mentions(_LAX_IN_SOURCE)
        return is_strict or not self._may_pun

    def _lent_arguments(self, call: SyntaxNode, *, is_discarded: bool) -> list[SyntaxNode]:
        """Returns the arguments, such as `&x` or `array`, whose addresses a call uses but does not
        keep.

        This is known only of the functions that create an enclave, of a proxy's result and copied
        buffers, and of the standard functions that neither keep state nor return a pointer."""
        callee = call.callee
        arguments = [a.uncast if a.type.is_address else a.bare for a in call.children[1:]]
        assert callee
        if self._program.is_proxy(callee):
            signature = self._program.layout.by_name[callee.spelling]
            is_lent = [False]  # the enclave's id
            if signature.result:
                is_lent.append(True)
            is_lent += [bool(p.buffer and p.buffer.copied) for p in signature.parameters]
            arguments = [a for a, lent in zip(arguments, is_lent, strict=False) if lent]
        elif standard := self._program.standard(callee):
            may_keep = standard.varies or standard.waits or standard.allocates or standard.ending
            is_builtin = callee.spelling.startswith("__builtin_")
            if may_keep or is_builtin or (call.type.is_address and not is_discarded):
                return []
        elif callee.spelling not in _CREATORS:
            return []
        return [a for a in arguments if _addressed_variable(a)]

    def _is_exposed(self, variable: HostVariable, unit: Unit) -> bool:
        is_external = variable.cursor.linkage == LinkageKind.EXTERNAL
        units = self._program.units_naming(variable.name) if is_external else [unit]
        if units is None or any(each.errors for each in units):
            return True
        named = [(c, u) for u in units for c in self._program.declarations_naming(variable.name, u)]
        kinds = ("FUNCTION_DECL", "VAR_DECL")
        roots = [(SyntaxNode(cursor), u) for cursor, u in named if cursors.kind_of(cursor) in kinds]
        is_in_class = any(u.is_cxx and cursors.kind_of(cursor) not in kinds for cursor, u in named)
        is_defined = not is_external or any(
            root.variable == variable and root.cursor.storage_class.name != "EXTERN"
            for root, _ in roots
        )
        # Code in a C++ class is not examined, nor is the library that defines a variable.
        if is_in_class or not is_defined:
            return True
        if any(each.is_cxx and has_hidden_statement(root.cursor) for root, each in roots):
            return True
        if any(variable in self.addressed(root, _returned_references(root)) for root, _ in roots):
            return True
        return any(
            node.kind != "FUNCTION_DECL"
            and unknown_syntax(node, is_cxx=each.is_cxx)
            and any(part.variable == variable for part in node.walk())
            for root, each in roots
            for node in root.walk()
        )

    @cached_property
    def _may_pun(self) -> bool:
        """Whether the program may access an object through a pointer to another type."""
        units = self._program.all_units()
        if units is None or any(u.errors for u in units) or self._program.mentions(_UNION):
            return True
        if any(unit.is_cxx for unit in units) and self._program.mentions(_HIDES_CONVERSIONS):
            return True
        return any(
            self._retypes(node) or (unit.is_cxx and is_reference_cast(node))
            for unit in units
            for cursor in self._program.declarations(unit)
            for node in (_all_nodes(cursor) if unit.is_cxx else SyntaxNode(cursor).walk())
        )

    def _retypes(self, node: SyntaxNode) -> bool:
        """Whether a node converts something to a pointer of another type.

        Null, fresh memory from `malloc`, and pointers to bytes, to `void` or to functions do not
        count."""
        is_cast = node.kind.endswith("CAST_EXPR") or node.kind == "UNEXPOSED_EXPR"
        if not (is_cast and node.type.kind == "pointer" and node.children) or node.is_null:
            return False
        given, pointee = node.children[0].bare, node.type.pointee
        if pointee in ("void", "char", "unsigned char", given.type.pointee) or "(" in pointee:
            return False
        callee = given.callee
        return not (callee and callee.spelling in FRESH_MEMORY and self._program.standard(callee))


def _all_nodes(cursor: Cursor) -> Iterator[SyntaxNode]:
    """Yields every node under a cursor, those in a class's methods and initialisers too."""
    pending = [cursor]
    while pending:
        yield SyntaxNode(each := pending.pop())
        pending += cursors.children(each)


def _returned_references(root: SyntaxNode) -> list[SyntaxNode]:
    """Returns the `return` statements of a function whose result is a reference."""
    is_function = root.kind == "FUNCTION_DECL"
    if not (
        is_function and root.cursor.result_type.get_canonical().kind.name.endswith("REFERENCE")
    ):
        return []
    return [node for node in root.walk() if node.kind == "RETURN_STMT"]


def _addressed_variable(pointer: SyntaxNode) -> HostVariable | None:
    """Returns the variable of `&x`, `array` or `array.data()`."""
    is_indirect = pointer.operator == "&" or pointer.kind == CONTAINER_PART
    return (pointer.children[0].bare if is_indirect else pointer).variable


def _container(part: SyntaxNode) -> HostVariable | None:
    """Returns the variable that contains an object, such as `s` for `s.a[1]`, or None if the object
    is reached through a pointer."""
    while (
        part.kind in ("MEMBER_REF_EXPR", "ARRAY_SUBSCRIPT_EXPR", CONTAINER_PART) and part.children
    ):
        part = part.children[0].bare
        if part.type.kind == "pointer":
            return None
    return part.variable
