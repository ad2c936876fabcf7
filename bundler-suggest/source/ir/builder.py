"""Adds operations to a routine, and gives each of the IR's values its registers."""

from collections.abc import Sequence
from typing import Any, Protocol

from callfold.suggest.source.ir.ir_module import Entity
from callfold.suggest.source.ir.ir_types import (
    POINTER,
    WORD,
    Array,
    IrType,
    Record,
    Scalar,
    scalars_of,
)
from callfold.suggest.source.ir.operations import (
    ANY_NUMBER,
    Arithmetic,
    BasicBlock,
    Op,
    Routine,
    Symbol,
    Transfer,
    Variable,
)
from callfold.suggest.source.ir.tokens import Expression, IrOperand, UnmodelledError


class Linker(Protocol):
    def resolve(self, entity: Entity) -> Variable | Symbol: ...
    def library_symbol(self, name: str) -> Symbol: ...


class Builder:
    def __init__(self, routine: Routine, linker: Linker) -> None:
        self.routine, self.linker, self.module = routine, linker, routine.entity.module
        self.block = BasicBlock("entry")
        self.debug_id = routine.entity.debug_id
        self.values: dict[str, Sequence[int]] = {}  # a struct has a register for each scalar
        self._constants: dict[int, int] = {}

    def register(self, held: IrType = POINTER) -> int:
        is_integer = isinstance(held, Scalar) and held.kind == "integer"
        self.routine.bits.append(held.bits if isinstance(held, Scalar) and is_integer else 0)
        return len(self.routine.bits) - 1

    def registers(self, held: IrType) -> list[int]:
        return [self.register(part) for _, part in scalars_of(held)]

    def emit(self, kind: str, out: int, *args: int, detail: Any = None) -> int:
        self.block.ops.append(Op(kind, out, args, detail, self.routine, self.debug_id))
        return out

    def constant(self, value: int) -> int:
        if value not in self._constants:
            self._constants[value] = self.register(WORD)
            self.routine.constants[self._constants[value]] = value
        return self._constants[value]

    def address(self, of: Variable | Symbol) -> int:
        register = self.register()
        self.routine.addresses[register] = of
        return register

    def call_library(self, name: str, *args: int, results: Sequence[int] = ()) -> None:
        self.emit("call", 0, *args, detail=self.linker.library_symbol(name))
        self.block.ops[-1].results = tuple(results)

    def one(self, operand: IrOperand) -> int:
        return self.all(operand)[0]

    def all(self, operand: IrOperand) -> Sequence[int]:
        """Returns the registers that hold an operand. A constant expression is computed here."""
        value = operand.value
        if isinstance(value, str):
            if value not in self.values:
                if value[0] == "@":
                    resolved = self.linker.resolve(self.module.entities[value])
                    self.values[value] = [self.address(resolved)]
                else:  # a later block defines it
                    self.values[value] = self.registers(operand.type)
            return self.values[value]
        if isinstance(value, Expression):
            return self._expression(value, operand.type)
        register = ANY_NUMBER if value is None else self.constant(value)
        return [register for _ in scalars_of(operand.type)]

    def _expression(self, expression: Expression, own_type: IrType) -> Sequence[int]:
        operator, indexed, operands = expression
        if operator == "getelementptr":
            return [self.element_pointer(indexed, operands)]
        if operator == "aggregate" and not isinstance(own_type, Scalar):
            return [register for member in operands for register in self.all(member)]
        if operator in ("inttoptr", "ptrtoint", "bitcast"):
            return [self.convert(operator, operands[0], own_type)]
        parts = map(self.one, operands)
        return [self.emit("compute", self.register(own_type), *parts, detail=Arithmetic("other"))]

    def element_pointer(self, indexed: IrType, operands: Sequence[IrOperand]) -> int:
        """Splits a `getelementptr` into a step for each of its indexes."""
        base, *indexes = operands
        if base.type is not POINTER:
            raise UnmodelledError("a vector of pointers is not modelled")
        pointer = self.one(base)
        if indexes and indexes[0].value != 0:
            pointer = self.emit(
                "move", self.register(), pointer, self.one(indexes[0]), detail=indexed
            )
        for index in indexes[1:]:
            out = self.register()
            if isinstance(indexed, Record) and isinstance(index.value, int):
                pointer = self.emit("member", out, pointer, detail=(indexed, index.value))
                indexed = indexed.members[index.value]
            elif isinstance(indexed, Array):
                pointer = self.emit("index", out, pointer, self.one(index), detail=indexed)
                indexed = indexed.element
            else:
                raise UnmodelledError("indexing a vector is not modelled")
        return pointer

    def convert(self, operator: str, operand: IrOperand, result: IrType) -> int:
        source = self.one(operand)
        if operator == "ptrtoint":
            return self.emit("to_number", self.register(result), source)
        if operator == "inttoptr":
            return self.emit("to_pointer", self.register(), source)
        if operator == "bitcast" and result is POINTER:
            return source
        bits = bits_of(operand.type)
        is_exact = operator in ("zext", "sext", "trunc") and bits
        arithmetic = Arithmetic(operator, bits) if is_exact else Arithmetic("other")
        return self.emit("compute", self.register(result), source, detail=arithmetic)

    def load(self, address: int, loaded: IrType, **how: bool) -> list[int]:
        return [
            self.emit("load", self.register(part), at, detail=Transfer(part, **how))
            for at, part in self._parts(address, loaded)
        ]

    def store(self, address: int, stored: IrType, values: Sequence[int], **how: bool) -> None:
        for (at, part), value in zip(self._parts(address, stored), values, strict=True):
            self.emit("store", 0, at, value, detail=Transfer(part, **how))

    def _parts(self, address: int, whole: IrType) -> list[tuple[int, Scalar]]:
        """Returns the address of each scalar in a value, with its type."""
        if isinstance(whole, Scalar):
            return [(address, whole)]
        if isinstance(whole, Array):
            raise UnmodelledError("an array as a value is not modelled")
        return [
            part
            for index, member in enumerate(whole.members)
            for part in self._parts(
                self.emit("member", self.register(), address, detail=(whole, index)), member
            )
        ]


def bits_of(own_type: IrType) -> int:
    """Returns the width of an integer type, or 0 for any other type."""
    return own_type.bits if isinstance(own_type, Scalar) and own_type.kind == "integer" else 0
