"""Reads types and values from a line of printed IR.

llvmlite does not expose the types that `alloca` and `getelementptr` name, the flags of an
instruction, constant expressions or debug information. So these are read from the text that it
prints, whose syntax is that of llvmlite's own LLVM whichever clang wrote the bitcode.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from callfold.suggest.source.ir.ir_types import POINTER, VOID, IrType, array, record, scalar

_TOKEN = re.compile(r'[%@c]?"[^"]*"|[%@#!]?[-+\w.$]+|\S')
_FLOAT_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64, "x86_fp80": 80, "fp128": 128}
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_NAMED_NUMBERS = {"null": 0, "false": 0, "zeroinitializer": 0, "true": 1}
_EXPRESSIONS = ("getelementptr", "inttoptr", "ptrtoint", "bitcast", "trunc", "add", "sub", "xor")
_OPAQUE_VALUES = ("undef", "poison", "splat", "blockaddress", "asm")


class UnmodelledError(Exception):
    """The code does something whose meaning the analysis does not know."""


class Expression(NamedTuple):
    """A constant that is made of others: an operation, or the "aggregate" of its members."""

    operator: str
    type: IrType  # for getelementptr, the type that it indexes
    operands: list["IrOperand"]


class IrOperand(NamedTuple):
    type: IrType
    # A name with its % or @, an integer, an expression, or None for any other constant.
    value: str | int | Expression | None
    copied_type: IrType | None = None  # the struct that a `byval` pointer passes by value
    is_result: bool = False  # it is the `sret` pointer, through which a struct is returned


@cache
def _simple_type(word: str) -> IrType | None:
    if word[0] == "i" and word[1:].isdecimal():
        return scalar("integer", int(word[1:]))
    if word in _FLOAT_BITS:
        return scalar("other", _FLOAT_BITS[word])
    return {"ptr": POINTER, "void": VOID, "label": VOID, "metadata": VOID}.get(word)


class Tokens:
    def __init__(self, line: str, named_type: Callable[[str], IrType]) -> None:
        self._words = _TOKEN.findall(line)[::-1]
        self._named_type = named_type

    def peek(self) -> str:
        return self._words[-1] if self._words else ""

    def take(self) -> str:
        return str(self._words.pop())

    def accept(self, word: str) -> bool:
        """Takes the next token if it is that word."""
        if self.peek() != word:
            return False
        self._words.pop()
        return True

    def skip_group(self) -> None:
        """Skips an opening bracket, and everything up to the bracket that closes it."""
        closer = _CLOSERS[self.take()]
        while not self.accept(closer):
            self._skip()

    def _skip(self) -> None:
        if self.peek() in _CLOSERS:
            self.skip_group()
        else:
            self.take()

    def flags(self) -> set[str]:
        """Takes the keywords and attributes that stand before a type."""
        words = set()
        while (word := self.peek())[0] not in "%[{<" and not _simple_type(word):
            words.add(word)
            self._skip()
        return words

    def type(self) -> IrType:
        word = self.take()
        if simple := _simple_type(word):
            if self.accept("addrspace"):
                raise UnmodelledError("a pointer into another address space is not modelled")
            return simple
        if word[0] == "%":
            return self._named_type(word)
        if word == "{" or self.accept("{"):
            return self.record_body("", is_packed=word == "<")
        count, _, element = int(self.take()), self.take(), self.type()
        self.take()
        return array(element, count) if word == "[" else scalar("other", 8 * element.size * count)

    def record_body(self, name: str, *, is_packed: bool) -> IrType:
        """Reads the members that follow a record's opening brace."""
        members = []
        while not self.accept("}"):
            members.append(self.type())
            self.accept(",")
        if is_packed:
            self.take()
        return record(name, tuple(members), is_packed)

    def operand(self) -> IrOperand:
        """Reads a type, any attributes, and a value."""
        own_type, copied_type, is_result = self.type(), None, False
        while not self._starts_value():
            word = self.take()
            if word == "byval":
                _, copied_type, _ = self.take(), self.type(), self.take()
            elif word == "align":
                self.take()
            elif self.peek() == "(":
                self.skip_group()
            is_result |= word == "sret"
        return IrOperand(own_type, self.value(own_type), copied_type, is_result)

    def operands(self, closer: str) -> list[IrOperand]:
        found = []
        while not self.accept(closer):
            if not self.accept("..."):
                found.append(self.operand())
            self.accept(",")
        return found

    def _starts_value(self) -> bool:
        word = self.peek()
        is_keyword = word in _NAMED_NUMBERS or word in _EXPRESSIONS or word in _OPAQUE_VALUES
        return is_keyword or not word[0].isalpha() or word.startswith('c"')

    def value(self, own_type: IrType) -> str | int | Expression | None:
        word = self.take()
        if word[0] in "%@":
            return word
        if word in _NAMED_NUMBERS:
            return _NAMED_NUMBERS[word]
        if word.removeprefix("-").isdecimal():
            return int(word)
        if word in _EXPRESSIONS:
            return self._expression(word, own_type)
        if word in _CLOSERS:
            is_packed = word == "<" and self.accept("{")
            members = self.operands("}" if is_packed else _CLOSERS[word])
            if is_packed:
                self.take()
            return Expression("aggregate", own_type, members)
        if self.peek() == "(":
            self.skip_group()
        return None

    def _expression(self, operator: str, own_type: IrType) -> Expression:
        while (word := self.take()) != "(":
            if word == "inrange":
                self.skip_group()
        if operator == "getelementptr":
            own_type, _ = self.type(), self.take()
        operands = [self.operand()]
        while self.accept(","):
            operands.append(self.operand())
        if self.accept("to"):
            self.type()
        self.take()
        return Expression(operator, own_type, operands)
