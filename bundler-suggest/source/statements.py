"""Lowers a function's body, or a global's initializer."""

import re
from dataclasses import dataclass

from clang.cindex import Cursor

from callfold.suggest.source.builder import Linker, has_variable_length, is_array
from callfold.suggest.source.code import NUMBER, RESULT, Block, Function, Variable
from callfold.suggest.source.cursors import (
    attributes,
    children,
    has_global_storage,
    initializer,
    kind_of,
    operands,
    printed,
)
from callfold.suggest.source.expressions import Expressions
from callfold.suggest.source.typetable import UnmodelledError, is_record

_CLEANUP = re.compile(r"\bcleanup\((\w+)\)")
_NO_RETURN = re.compile(r"\b_Noreturn\b|\[\[noreturn]]|\(\(noreturn\)\)$")
_ASSEMBLY = re.compile(r'\basm (?:volatile |goto )*\("((?:\\.|[^"\\])*)"')
_FENCE = re.compile(r"|[lms]fence|nop|pause|rep;? nop")


@dataclass(frozen=True)
class _Jump:
    to: Block
    cleanups: int  # how many are still pending there


class Statements(Expressions):
    def __init__(self, function: Function, linker: Linker) -> None:
        super().__init__(function, linker)
        self._jumps = {"RETURN_STMT": _Jump(function.exit, 0)}
        self._cleanups: list[tuple[str, int]] = []
        self._labels: dict[str, Block] = {}
        self._pending: dict[str, set[int]] = {}  # the cleanups at a label and at its gotos
        self._cases: list[Block] = []
        self._has_default = False

    def lower_body(self) -> None:
        function, parts = self.function, children(self.function.cursor)
        declared = list(function.cursor.get_arguments())
        function.registers += len(declared)
        function.parameter_types = [self.decayed(parameter.type) for parameter in declared]
        function.result = self.types.name(function.cursor.result_type)
        for register, parameter in enumerate(declared, RESULT + 1):
            self.at = parameter
            variable = Variable(parameter.spelling, self.decayed(parameter.type))
            self.store(self.declare(variable, parameter), register, variable.type)
            self._sizes(parameter)
        self._statement([part for part in parts if kind_of(part).endswith("_STMT")][-1])
        self.enter(function.exit)
        function.reads_shared = self.shared_reads > 0
        heading = f"{attributes(function.cursor)} {function.cursor.type.get_canonical().spelling}"
        function.exit.aborts = function.result == "void" and bool(_NO_RETURN.search(heading))
        if any(len(depths) > 1 for depths in self._pending.values()):
            raise UnmodelledError("a goto past a cleanup is not modelled")

    def lower_initializer(self, variable: Variable, value: Cursor) -> None:
        self.initialize(self.declare(variable), variable.type, variable.is_array, value)

    def statement_value(self, compound: Cursor) -> int:
        depth, result = len(self._cleanups), NUMBER
        for child in children(compound):
            result = self._statement(child)
        self._clean_up(depth)
        del self._cleanups[depth:]
        return result

    def _statement(self, node: Cursor) -> int:
        self.at, kind = node, kind_of(node)
        if node.kind.is_expression():
            return self.value(node)
        if kind == "COMPOUND_STMT":
            return self.statement_value(node)
        parts = children(node)
        if kind == "DECL_STMT":
            for part in parts:
                self._declaration(part)
        elif kind == "IF_STMT":
            self._if(*parts)
        elif kind in ("WHILE_STMT", "DO_STMT", "FOR_STMT"):
            self._loop(node, kind, parts)
        elif kind == "SWITCH_STMT" and len(parts) == 2:
            self._switch(*parts)
        elif kind in ("CASE_STMT", "DEFAULT_STMT"):
            self._has_default |= kind == "DEFAULT_STMT"
            self._cases.append(Block())
            self.enter(self._cases[-1])
            self._statement(parts[-1])
        elif kind in self._jumps:
            for value in parts:
                result = self.value(value)
                if is_record(self.function.result):  # its value is its address, so read it now
                    self.emit("load", result, ctype=self.function.result)
                self.emit("copy", result, out=RESULT)
            self._clean_up(self._jumps[kind].cleanups)
            self.go(self._jumps[kind].to)
        elif kind == "GOTO_STMT":
            label = self._label(parts[0].spelling)
            self.function.loops |= label in self.function.blocks
            self.go(label)
        elif kind == "LABEL_STMT":
            if self._label(node.spelling) in self.function.blocks:
                raise UnmodelledError("a local label is not modelled")
            self.enter(self._label(node.spelling))
            return self._statement(parts[0])
        elif kind == "ASM_STMT":
            self._assembly(parts)
        elif kind == "UNEXPOSED_STMT" and len(parts) == 1:  # it has an attribute
            self._statement(parts[0])
        elif kind != "NULL_STMT":
            raise UnmodelledError(f"{kind.lower().replace('_', ' ')} is not modelled")
        return NUMBER

    def _declaration(self, node: Cursor) -> None:
        self.at = node
        self._sizes(node)
        if kind_of(node) != "VAR_DECL":
            return
        value = initializer(node)
        if has_global_storage(node):
            if value and any(kind_of(part) == "CALL_EXPR" for part in value.walk_preorder()):
                raise UnmodelledError("a static that is initialized by a call is not modelled")
            return
        is_const = node.type.get_canonical().is_const_qualified()
        variable = Variable(
            node.spelling, self.types.name(node.type), is_array(node.type), is_const
        )
        address = self.declare(variable, node)
        if value:
            self.initialize(address, variable.type, variable.is_array, value)
        if cleanup := _CLEANUP.search(attributes(node)):
            self._cleanups.append((cleanup[1], address))

    def _sizes(self, declaration: Cursor) -> None:
        """The length of a variable array is code too."""
        if has_variable_length(declaration.type):
            self._any_of([p for p in operands(declaration) if kind_of(p) != "INIT_LIST_EXPR"])

    def _if(self, condition: Cursor, *arms: Cursor) -> None:
        if len(arms) > 2 or not condition.kind.is_expression():
            raise UnmodelledError("a declaration in an if is not modelled")
        blocks, after = [Block() for _ in arms], Block()
        self.go(*[*blocks, after][:2], condition=self.value(condition))
        for block, arm in zip(blocks, arms, strict=True):
            self.enter(block)
            self._statement(arm)
            self.go(after)
        self.enter(after)

    def _loop(self, node: Cursor, kind: str, parts: list[Cursor]) -> None:
        *header, body = reversed(parts) if kind == "DO_STMT" else parts
        depth, outer = len(self._cleanups), self._jumps
        is_clear = kind != "FOR_STMT" or len(header) in (0, 3)
        if header and (len(header) == 3 or kind_of(header[0]) == "DECL_STMT"):
            self._statement(header.pop(0))
        test, inside, again, after = Block(), Block(), Block(), Block()
        self.go(inside if kind == "DO_STMT" else test)
        self.enter(test)
        reads, condition = self.shared_reads, self.constant(1)
        if not is_clear:  # libclang does not say which of a for's three parts are missing
            condition = NUMBER
            self._any_of(header)
        elif header:
            condition = self._statement(header[0])
        if self.shared_reads > reads and kind != "FOR_STMT":
            self.function.polls = node
        known = self.constants.get(condition)
        self.function.loops |= known != 0
        if known is None:
            self.go(inside, after, condition=condition)
        else:
            self.go(inside if known else after)
        self.enter(inside)
        pending = len(self._cleanups)
        jumps = {"BREAK_STMT": _Jump(after, pending), "CONTINUE_STMT": _Jump(again, pending)}
        self._jumps = outer | jumps
        reads, steps = self.shared_reads, self.atomic_steps
        self._statement(body)
        # One that also counts itself in is taken to retry, not to wait.
        if known and self.shared_reads > reads and self.atomic_steps == steps:
            self.function.polls = node
        self._jumps = outer
        self.enter(again)
        for step in header[1:] if is_clear else []:
            self._statement(step)
        self.go(test)
        self.enter(after)
        self._clean_up(depth)
        del self._cleanups[depth:]

    def _switch(self, value: Cursor, body: Cursor) -> None:
        self.value(value)
        start, after = self.block, Block()
        outer = self._jumps, self._cases, self._has_default
        self._jumps = self._jumps | {"BREAK_STMT": _Jump(after, len(self._cleanups))}
        self._cases, self._has_default = [], False
        self.go()
        self._statement(body)
        self.enter(after)
        start.successors = self._cases + [after] * (not self._has_default)
        self._jumps, self._cases, self._has_default = outer

    def _label(self, name: str) -> Block:
        self._pending.setdefault(name, set()).add(hash(tuple(self._cleanups)))
        return self._labels.setdefault(name, Block())

    def _clean_up(self, depth: int) -> None:
        for name, address in reversed(self._cleanups[depth:]):
            self.emit("call", address, ctype="void", detail=self.linker.named(name, self.at))

    def _assembly(self, parts: list[Cursor]) -> None:
        templates = _ASSEMBLY.findall(printed(self.function.cursor, body=True))
        if parts or not templates or not all(map(_FENCE.fullmatch, templates)):
            raise UnmodelledError("inline assembly is not modelled")
        if {"pause", "rep nop", "rep; nop"} & set(templates):
            self.function.polls = self.at
