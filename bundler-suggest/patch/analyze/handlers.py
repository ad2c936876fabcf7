"""Finds out whether a signal handler, an exit handler or a destructor may make an ECall.

Such code runs without being called. Its ECall would come after calls that a graph has made ahead,
but that the program has not reached yet.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from clang.cindex import Cursor, TypeKind

from callfold.suggest.patch.analyze.footprints import Footprint, Footprints
from callfold.suggest.patch.file_edits import whole_word
from callfold.suggest.patch.parse.syntax_tree import OBJECTS, SyntaxNode
from callfold.suggest.source import cursors
from callfold.suggest.source.tree import Unit

_AT_SIGNAL = ("signal", "sigaction", "sigset", "bsd_signal", "sysv_signal", "sa_handler",
              "sa_sigaction")  # fmt: skip
_AT_EXIT = ("atexit", "at_quick_exit", "on_exit", "__cxa_atexit", "destructor", "__destructor__")
_DESTRUCTOR = re.compile(rb"~\s*\w+\s*\(\s*(void\s*)?\)")
_IS_DESTRUCTOR = re.compile(r"(__attribute__\(\(|::)destructor\b")
_FUNCTIONS = (TypeKind.FUNCTIONPROTO, TypeKind.FUNCTIONNOPROTO)


class Handlers:
    """The program's handlers, which are looked for only when a graph depends on them."""

    def __init__(self, footprints: Footprints) -> None:
        self._footprints, self._program = footprints, footprints.program

    @cached_property
    def at_signal(self) -> str:
        """Why a signal may lead to an ECall, or "" if it cannot."""
        for name, footprint in self._installed(_AT_SIGNAL):
            if why := footprint.reaches_enclave:
                return f"the signal handler {name} {why}"
            if footprint.runs_exit_handlers and self.at_exit:
                return f"the signal handler {name} may exit, and {self.at_exit}"
        return ""

    @cached_property
    def at_exit(self) -> str:
        """Why the program's exit may lead to an ECall, or "" if it cannot."""
        for path in self._program.files:
            if path.suffix != ".c" and _DESTRUCTOR.search(self._program.code(path)):
                return f"a destructor in {path.name} may make an ECall"
        for name, footprint in self._installed(_AT_EXIT):
            if why := footprint.reaches_enclave:
                return f"the exit handler {name} {why}"
        return ""

    def _installed(self, words: Sequence[str]) -> Iterator[tuple[str, Footprint]]:
        """Yields the name and the footprint of each function that may be installed as a handler.

        That is any function whose address is taken in a declaration that has one of `words`, such
        as a function that calls `atexit`. A handler that cannot be identified gets a phrase for its
        name."""
        for word in words:
            units = self._program.units_naming(word)
            if units is None:
                yield "that a header installs", _UNKNOWN
            for unit in units or ():
                if unit.errors and whole_word(word).search(self._program.code(unit.path)):
                    yield f"of {unit.path.name}", _UNKNOWN
                for cursor in self._program.declarations_naming(word, unit):
                    yield from self._handlers_in(cursor, unit)

    def _handlers_in(self, declaration: Cursor, unit: Unit) -> Iterator[tuple[str, Footprint]]:
        """Yields each function whose address a declaration takes, and the declaration itself if it
        has the `destructor` attribute."""
        kind, unknown = cursors.kind_of(declaration), f"that {declaration.spelling} installs"
        if kind in ("CLASS_DECL", "STRUCT_DECL", "CLASS_TEMPLATE") and unit.is_cxx:
            yield unknown, _UNKNOWN
        if kind == "FUNCTION_DECL" and _IS_DESTRUCTOR.search(cursors.attributes(declaration)):
            yield self._handler(declaration, unit)
        nodes = list(SyntaxNode(declaration).walk())
        called = {n.children[0].bare for n in nodes if n.kind == "CALL_EXPR" and n.children}
        ignored = {*called, *(node.changes for node in nodes)}
        for node in (node for node in nodes if node not in ignored):
            named = node.cursor.referenced if node.kind == "DECL_REF_EXPR" else None
            if named is not None and cursors.kind_of(named) in ("FUNCTION_DECL", "CXX_METHOD"):
                yield self._handler(named, unit)
            elif node.kind == "LAMBDA_EXPR" or _is_unknown_function(node):
                yield unknown, _UNKNOWN

    def _handler(self, declared: Cursor, unit: Unit) -> tuple[str, Footprint]:
        function = self._program.definition(declared, unit)
        return declared.spelling, self._footprints.of_function(function) if function else _UNKNOWN


_UNKNOWN = Footprint(unreadable="it cannot be read")


def _is_unknown_function(node: SyntaxNode) -> bool:
    """Whether a node is a function pointer that comes from a variable or a call.

    The result of `signal` does not count: it is a handler that was installed elsewhere."""
    if node.kind not in (*OBJECTS, "CALL_EXPR") or node.type.kind != "pointer":
        return False
    if node.callee and node.callee.spelling in _AT_SIGNAL:
        return False
    return node.cursor.type.get_canonical().get_pointee().kind in _FUNCTIONS
