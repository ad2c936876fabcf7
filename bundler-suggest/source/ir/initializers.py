"""Turns a global's initial value into a routine that stores it."""

from callfold.suggest.source.ir.builder import Builder
from callfold.suggest.source.ir.ir_types import BYTE, Array, IrType, Record, Scalar
from callfold.suggest.source.ir.operations import ANY_NUMBER, Variable
from callfold.suggest.source.ir.tokens import Expression, IrOperand

_LONGEST_EXACT_ARRAY = 128  # a longer array's elements are not told apart


class InitialValue(Builder):
    def lower(self, variable: Variable) -> None:
        self.routine.blocks.append(self.block)
        self.block.ending = "return"
        self._store(self.address(variable), self.module.tokens(self.routine.entity.after).operand())

    def _store(self, address: int, operand: IrOperand) -> None:
        whole, value = operand.type, operand.value
        if value == 0:
            return
        if isinstance(whole, Scalar):
            self.store(address, whole, self.all(operand))
        elif not isinstance(value, Expression):  # it is a string, or padding
            if isinstance(whole, Array):
                self.store(self._part(address, whole, None), BYTE, [ANY_NUMBER])
        else:
            is_exact = isinstance(whole, Record) or whole.count <= _LONGEST_EXACT_ARRAY
            for index, member in enumerate(value.operands):
                self._store(self._part(address, whole, index if is_exact else None), member)

    def _part(self, address: int, whole: IrType, index: int | None) -> int:
        if isinstance(whole, Record):
            return self.emit("member", self.register(), address, detail=(whole, index))
        position = ANY_NUMBER if index is None else self.constant(index)
        return self.emit("index", self.register(), address, position, detail=whole)
