"""What the interpreter can skip in a function: most operations only make numbers."""

from collections import defaultdict
from typing import NamedTuple

from callfold.suggest.source.code import NUMBER, RESULT, Function, Op
from callfold.suggest.source.targets import NOTHING, NULL, NUMBERS, Values


class Schedule(NamedTuple):
    registers: list[Values]  # at the start
    ops: list[Op]
    users: dict[int, list[int]]  # by register, the indexes of the operations that take it


def schedule_of(function: Function) -> Schedule:
    registers = [NOTHING] * function.registers
    registers[NUMBER] = NUMBERS
    ops = []
    for op in function.ops:
        if op.kind in ("const", "compute"):
            registers[op.out] = frozenset([NULL]) if op.detail == 0 else NUMBERS
        else:
            ops.append(op)

    def is_move(op: Op) -> bool:
        return op.kind in ("copy", "widen")

    sources = defaultdict(list)
    for op in filter(is_move, ops):
        sources[op.out].append(op.args[0])
    needed: set[int] = set()
    waiting = [RESULT, *(arg for op in ops if not is_move(op) for arg in op.args)]
    while waiting:
        if (register := waiting.pop()) not in needed:
            needed.add(register)
            waiting += sources[register]
    ops = [op for op in ops if op.out in needed or not is_move(op)]
    users = defaultdict(list)
    for index, op in enumerate(ops):
        for arg in op.args:
            users[arg].append(index)
    return Schedule(registers, ops, users)
