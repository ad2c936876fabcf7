"""Lowers expressions. Whatever is not listed here makes its function unknown."""

import re
from abc import ABC, abstractmethod

from clang.cindex import Cursor

from callfold.suggest.source.builder import has_variable_length, holds_array, is_atomic
from callfold.suggest.source.code import NUMBER, Block, Variable
from callfold.suggest.source.cursors import bare, children, integer, kind_of, operands, operator
from callfold.suggest.source.places import Places
from callfold.suggest.source.typetable import (
    UnmodelledError,
    is_function,
    is_pointer,
    is_record,
)

_LITERALS = ("INTEGER_LITERAL", "CHARACTER_LITERAL", "FLOATING_LITERAL", "CXX_BOOL_LITERAL_EXPR")
_NULLS = ("GNU_NULL_EXPR", "CXX_NULL_PTR_LITERAL_EXPR")
_CASTS = re.compile(r"(CSTYLE|CXX_(STATIC|REINTERPRET|CONST|FUNCTIONAL))_CAST_EXPR")
_LVALUES = ("MEMBER_REF_EXPR", "ARRAY_SUBSCRIPT_EXPR", "COMPOUND_LITERAL_EXPR", "DECL_REF_EXPR")


class Expressions(Places, ABC):
    @abstractmethod
    def statement_value(self, compound: Cursor) -> int: ...

    def value(self, node: Cursor) -> int:
        outer, self.at = self.at, node
        result = self._value(node, kind_of(node))
        self.at = outer
        return result

    def _value(self, node: Cursor, kind: str) -> int:
        if kind == "UNEXPOSED_EXPR":
            return self._unexposed(node)
        if kind == "PAREN_EXPR":
            return self.value(operands(node)[0])
        if kind == "DECL_REF_EXPR" and kind_of(node.referenced) == "ENUM_CONSTANT_DECL":
            return self.constant(integer(node))
        if kind in _LVALUES:
            return self._read(node)
        if kind in _LITERALS + _NULLS:
            return self.constant(0 if kind in _NULLS else integer(node))
        if kind == "STRING_LITERAL":
            return self.literal(node)
        if kind == "CXX_UNARY_EXPR":  # sizeof evaluates only what sizes a variable array
            size = integer(node)
            return self._any_of(operands(node)) if size is None else self.constant(size)
        if _CASTS.fullmatch(kind):
            *in_type, inner = operands(node)
            if has_variable_length(node.type):
                self._any_of(in_type)
            return self._cast(node, inner)
        if kind == "UNARY_OPERATOR":
            return self._unary(node, operator(node), operands(node)[0])
        if kind in ("BINARY_OPERATOR", "COMPOUND_ASSIGNMENT_OPERATOR"):
            return self._binary(node, operator(node), *operands(node))
        if kind == "CONDITIONAL_OPERATOR":
            condition, *choices = operands(node)
            return self._choose(self.value(condition), choices)
        if kind == "GENERIC_SELECTION_EXPR":
            return self._any_of(operands(node)[1:])
        if kind == "CALL_EXPR":
            return self._call(node)
        if kind == "StmtExpr":
            return self.statement_value(children(node)[0])
        raise UnmodelledError(f"{kind.lower().replace('_', ' ')} is not modelled")

    def _read(self, node: Cursor) -> int:
        address = self.address(node)
        is_parameter = kind_of(node) == "DECL_REF_EXPR" and kind_of(node.referenced) == "PARM_DECL"
        if holds_array(node) or (is_function(self.types.name(node.type)) and not is_parameter):
            return address
        volatile = node.type.get_canonical().is_volatile_qualified()
        self.shared_reads += volatile or is_atomic(node.type)
        return self.load(address, self.type_of(node), volatile=volatile)

    def _unexposed(self, node: Cursor) -> int:
        inner = children(node)
        if len(inner) == 1 and inner[0].extent == node.extent:
            return self._cast(node, inner[0])
        parts = operands(node)
        if node.location.file is None:
            raise UnmodelledError("a default argument is not modelled")
        if any(kind_of(child) == "MEMBER_REF" for child in inner) or not parts:
            if (known := integer(node)) is not None:  # offsetof, or a question about types
                return self.constant(known)
            if not parts:
                raise UnmodelledError("an expression is not modelled")
        elif not self._is_choice(node, parts):
            raise UnmodelledError("a builtin is not modelled")
        return self._any_of(parts)

    def _is_choice(self, node: Cursor, parts: list[Cursor]) -> bool:
        """Whether it is `a ?: b` or __builtin_choose_expr, and not an atomic builtin."""
        if len(parts) == 4:
            return bool(parts[0].extent == parts[1].extent)
        return integer(node if len(parts) < 3 else parts[0]) is not None

    def _cast(self, node: Cursor, inner: Cursor) -> int:
        value = self.value(inner)
        source, target = self.type_of(inner), self.type_of(node)
        if is_record(target) and source != target:
            raise UnmodelledError("a cast to a union or a base class is not modelled")
        if node.type == inner.type:
            return value
        if value in self.constants and not is_pointer(target) and not is_pointer(source):
            return self.constant(integer(node))
        return self.convert(value, source, target)

    def _unary(self, node: Cursor, sign: str, inner: Cursor) -> int:
        if sign == "&":
            return self.address(inner)
        if sign == "*":
            return self._read(node)
        if sign in ("++", "--"):
            return self._update(sign[0], inner, self.constant(1))
        if sign == "extension" or (sign == "+" and is_pointer(self.type_of(inner))):
            return self.value(inner)
        return self._compute(node, sign, self.value(inner))

    def _binary(self, node: Cursor, sign: str, left: Cursor, right: Cursor) -> int:
        if sign == "=":
            value = self.value(right)
            self.store(self.address(left), value, self.type_of(left))
            return value
        if kind_of(node) == "COMPOUND_ASSIGNMENT_OPERATOR":
            return self._update(sign[:-1], left, self.value(right))
        first = self.value(left)
        if sign in ("&&", "||"):
            self._choose(first, [right, None] if sign == "&&" else [None, right])
            return NUMBER
        second = self.value(right)
        if sign == ",":
            return second
        if sign in "+-" and is_pointer(self.type_of(node)):
            pointer, by = (first, second) if is_pointer(self.type_of(left)) else (second, first)
            return self.move(pointer, by, self.pointee(node.type), sign)
        if sign == "-" and is_pointer(self.type_of(left)) and second in self.constants:
            self.emit("lose", first, ctype=self.type_of(left))
        return self._compute(node, sign, first, second)

    def _compute(self, node: Cursor, sign: str, *values: int) -> int:
        if all(value in self.constants for value in values):
            return self.constant(integer(node))
        return self.emit("compute", *values, detail=sign)

    def _update(self, sign: str, lvalue: Cursor, by: int) -> int:
        address, ctype = self.address(lvalue), self.type_of(lvalue)
        if is_atomic(lvalue.type) and sign in "+-" and not is_pointer(ctype):
            amount = self.constants.get(by)
            step = self.constant(amount and (amount if sign == "+" else -amount))
            self.atomic_steps += 1
            counter = self.linker.named("__callfold_step", self.at)
            return self.emit("call", address, step, ctype=ctype, detail=counter)
        volatile = lvalue.type.get_canonical().is_volatile_qualified()
        old = self.load(address, ctype, volatile=volatile)
        if not is_pointer(ctype):
            self.store(address, NUMBER, ctype)
            return NUMBER
        new = self.move(old, by, self.pointee(lvalue.type), sign)
        self.store(address, new, ctype)
        either = self.emit("copy", old)
        return self.emit("copy", new, out=either)

    def _choose(self, condition: int | None, choices: list[Cursor] | list[Cursor | None]) -> int:
        result, arms, after = self.register(), [Block() for _ in choices], Block()
        self.go(*arms, condition=condition)
        for arm, choice in zip(arms, choices, strict=True):
            self.enter(arm)
            self.emit(
                "copy", self.constant(0) if choice is None else self.value(choice), out=result
            )
            self.go(after)
        self.enter(after)
        return result

    def _any_of(self, choices: list[Cursor]) -> int:
        """For where it is hidden which operands are evaluated, and which one is the value."""
        result = self.register()
        for choice in choices:
            self.emit("copy", self._choose(None, [choice, None]), out=result)
        return result

    def _call(self, node: Cursor) -> int:
        arguments = list(node.get_arguments())
        declared = kind_of(node.referenced) if node.referenced else ""
        if declared == "CONSTRUCTOR" and node.referenced.is_default_method():
            ctype = self.types.name(node.type)
            empty = Variable("a temporary", ctype)
            return self.value(arguments[0]) if arguments else self.declare(empty)
        if declared in ("CONSTRUCTOR", "DESTRUCTOR", "CXX_METHOD", "CONVERSION_FUNCTION"):
            raise UnmodelledError(f"the C++ method {node.spelling} is not modelled")
        callee = operands(node)[0]
        if not self.type_of(callee).startswith("fn "):
            raise UnmodelledError("a C++ operator is not modelled")
        values = [self.value(argument) for argument in arguments]
        name = bare(callee)
        if kind_of(name) != "DECL_REF_EXPR" or kind_of(name.referenced) != "FUNCTION_DECL":
            return self.emit("call", self.value(callee), *values, ctype=self.type_of(callee)[:-1])
        symbol = self.linker.symbol(name.referenced)
        self.shared_reads += symbol.name == "__callfold_poll"
        return self.emit("call", *values, ctype=self.type_of(node), detail=symbol)
