"""Adds operations and blocks to a function, and knows C's conversions."""

import re
from typing import Any, Protocol

from clang.cindex import Cursor, Type, TypeKind

from callfold.suggest.source.code import NUMBER, Block, Function, Op, Symbol, Variable
from callfold.suggest.source.cursors import bare, kind_of, operator
from callfold.suggest.source.typetable import ARRAYS, TypeTable, is_function, is_pointer, is_record

_ADDRESSES = range(4096, 1 << 56)
_REAL_ARRAYS = ("MEMBER_REF_EXPR", "ARRAY_SUBSCRIPT_EXPR", "COMPOUND_LITERAL_EXPR")


class Linker(Protocol):
    types: TypeTable
    cast_functions: set[str]  # the function types from or to which a pointer is converted
    has_writing_format: bool  # whether any string has a %n

    def symbol(self, declaration: Cursor) -> Symbol: ...
    def named(self, name: str, user: Cursor) -> Symbol: ...
    def variable(self, declaration: Cursor) -> Variable: ...


class Builder:
    def __init__(self, function: Function, linker: Linker) -> None:
        self.function = function
        self.linker = linker
        self.types = linker.types
        self.block = function.blocks[0]
        self.at = function.cursor
        self.constants: dict[int, int] = {}

    def register(self) -> int:
        self.function.registers += 1
        return self.function.registers - 1

    def emit(self, kind: str, *args: int, ctype: str = "", detail: Any = None, out: int = 0) -> int:
        out = out or self.register()
        self.block.ops.append(Op(kind, out, args, ctype, detail, self.at))
        return out

    def constant(self, value: int | None) -> int:
        if value is None:
            return NUMBER
        out = self.emit("const", detail=value)
        self.constants[out] = value
        return out

    def go(self, *successors: Block, condition: int | None = None) -> None:
        """End the block. What follows is unreachable until a block is entered."""
        self.block.successors, self.block.condition = list(successors), condition
        self.block = Block()
        self.function.blocks.append(self.block)

    def enter(self, block: Block) -> None:
        self.block.successors = [block]
        self.function.blocks.append(block)
        self.block = block

    def type_of(self, expression: Cursor) -> str:
        """The type of its value, so an array or a function is a pointer."""
        return self.decayed(expression.type)

    def decayed(self, ctype: Type) -> str:
        name = self.types.name(ctype)
        return name + "*" if is_function(name) or is_array(ctype) else name

    def load(self, address: int, ctype: str, *, volatile: bool = False) -> int:
        if is_record(ctype) and not volatile:
            return address
        value = self.emit("load", address, ctype=ctype, detail=volatile)
        return address if is_record(ctype) else value

    def store(self, address: int, value: int, ctype: str) -> None:
        self.emit("assign" if is_record(ctype) else "store", address, value, ctype=ctype)

    def convert(self, value: int, source: str, target: str) -> int:
        if source == target:
            return value
        if is_pointer(source) and is_pointer(target):
            if value not in self.constants:
                self.linker.cast_functions.update(filter(is_function, (source[:-1], target[:-1])))
        elif is_pointer(source) and target != "void":
            if target != "b1":
                self.emit("lose", value, ctype=source)
            return self.emit("compute", value, detail=target)
        elif is_pointer(target) and not is_pointer(source):
            known = self.constants.get(value)
            is_poison = known is not None and known not in _ADDRESSES  # as harmless as null
            return (
                value
                if known == 0
                else self.emit("forge", self.constant(0) if is_poison else value)
            )
        elif not is_pointer(target) and not is_record(target):
            size = self.types.size
            keeps = source[0] == target[0] == "i" and size(source) <= size(target)
            return self.emit("widen" if keeps else "compute", value, detail=target)
        return value


def is_array(ctype: Type) -> bool:
    return ctype.get_canonical().kind in ARRAYS


def holds_array(lvalue: Cursor) -> bool:
    """libclang also gives an array's type to a parameter that was written as one."""
    if not is_array(lvalue.type):
        return False
    inner = bare(lvalue)
    kind = kind_of(inner)
    if kind == "DECL_REF_EXPR":
        return kind_of(inner.referenced) != "PARM_DECL"
    return kind in _REAL_ARRAYS or (kind == "UNARY_OPERATOR" and operator(inner) == "*")


def is_atomic(ctype: Type) -> bool:
    return bool(ctype.get_canonical().kind == TypeKind.ATOMIC)


def has_variable_length(ctype: Type) -> bool:
    return bool(re.search(r"\[[^\]]*[^\]\d]", ctype.get_canonical().spelling))
