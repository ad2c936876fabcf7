"""A function of the host program, and what its code may do to its variables."""

import re
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from clang.cindex import Cursor

from callfold.suggest.patch.file_edits import uncommented
from callfold.suggest.patch.parse.cxx_lowering import CxxLowering
from callfold.suggest.patch.parse.standard_functions import FRESH_MEMORY, never_returns
from callfold.suggest.patch.parse.supported_syntax import has_hidden_statement, unknown_syntax
from callfold.suggest.patch.parse.syntax_tree import RECORDS, HostVariable, SyntaxNode
from callfold.suggest.source import cursors
from callfold.suggest.source.tree import Unit

if TYPE_CHECKING:
    from callfold.suggest.patch.parse.host_program import HostProgram

# Without -fopenmp, clang leaves these pragmas out of the syntax tree, so they are found as text.
_PARALLEL = re.compile(rb"#[ \t]*pragma[ \t]+(omp|acc)\b")
_PARALLEL_BY_MACRO = re.compile(rb"\b_Pragma\b.*\b(omp|acc)\b|\b(omp|acc)\b.*\b_Pragma\b", re.S)
_MISSING_HEADER = re.compile(r"'.+' file not found")


class HostFunction:
    def __init__(self, cursor: Cursor, unit: Unit, program: "HostProgram") -> None:
        self.cursor, self.unit, self.program = cursor, unit, program
        self.name = str(cursor.spelling)
        self.path = Path(cursor.extent.start.file.name).resolve()
        self._lowering = CxxLowering(cursor, program) if unit.is_cxx else None
        self._node_of = self._lowering.node if self._lowering else SyntaxNode
        self.node = self._node_of(cursor)
        self.body = self.node.children[-1]
        # Code that is added above the function goes to this offset, outside of any class.
        outermost = cursor
        while cursors.kind_of(outermost.lexical_parent) in RECORDS:
            outermost = outermost.lexical_parent
        self.top: int = outermost.extent.start.offset

    @cached_property
    def parameters(self) -> list[HostVariable]:
        """The parameters. A method's first is `this`."""
        declared = (self._node_of(cursor).variable for cursor in self.cursor.get_arguments())
        return [v for v in (self._lowering and self._lowering.this, *declared) if v]

    @cached_property
    def source(self) -> bytes:
        """The contents of the whole file that defines the function."""
        return self.path.read_bytes()

    @cached_property
    def local_names(self) -> set[str]:
        own = (node.name for node in self.body.walk() if node.kind == "VAR_DECL")
        return {*own, *(parameter.name for parameter in self.parameters)}

    @cached_property
    def error(self) -> str:
        """The message of a clang error that makes the function's syntax tree unreliable, or "".

        Clang leaves out code that it cannot parse, so any error inside the function counts. So does
        a missing header anywhere in the unit, since that may change the meaning of any code."""
        for error in self.unit.errors:
            is_inside = error.line in self.node.lines and Path(error.file).resolve() == self.path
            if is_inside or _MISSING_HEADER.match(error.message):
                return error.message
        return ""

    @cached_property
    def is_parallel(self) -> bool:
        """Whether OpenMP or OpenACC may run a part of the function on other threads."""
        codes = (self.program.code(path) for path in self.program.own_files(self.unit))
        if any(b"_Pragma" in code and _PARALLEL_BY_MACRO.search(code) for code in codes):
            return True
        return bool(_PARALLEL.search(uncommented(self.source[slice(*self.node.span)])))

    @cached_property
    def has_hidden_statement(self) -> bool:
        return self.unit.is_cxx and has_hidden_statement(self.cursor)

    @cached_property
    def unknown_syntax(self) -> dict[SyntaxNode, str]:
        """Maps each node that the patcher does not understand to a name for that syntax."""
        is_cxx = self.unit.is_cxx
        return {n: what for n in self.body.walk() if (what := unknown_syntax(n, is_cxx=is_cxx))}

    @cached_property
    def always_exits(self) -> bool:
        """Whether the function has no `return`, and its last statement is a call such as `exit`."""
        callee = self.body.children[-1].bare.callee if self.body.children else None
        if not callee or not never_returns(callee) or self.error:
            return False
        return not any(node.kind == "RETURN_STMT" for node in self.body.walk())

    @cached_property
    def assigned(self) -> set[HostVariable]:
        return {v for node in self.body.walk() if node.changes and (v := node.changes.variable)}

    @cached_property
    def exposed(self) -> set[HostVariable]:
        """The variables whose addresses the function takes, so that a pointer may lead to them."""
        return self.program.aliasing.addressed(self.body, self.unknown_syntax)

    @cached_property
    def owners(self) -> set[HostVariable]:
        """The pointer variables that always point to an allocation of their own.

        Each is initialised by `malloc` or its like, is never assigned, and has no pointer to it."""
        found = set()
        for node in self.body.walk():
            if node.kind == "VAR_DECL" and node.children and node.variable:
                callee = node.children[0].uncast.callee
                if callee and callee.spelling in FRESH_MEMORY and self.program.standard(callee):
                    found.add(node.variable)
        return found - self.assigned - self.exposed
