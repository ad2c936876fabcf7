"""Guesses which of a routine's integers the source declared signed, since the IR does not say.

A wrong guess costs only time and precision: each operation converts its operands as it needs them.
"""

from collections import Counter

from callfold.suggest.source.ir.operations import Op, Routine

_SIGNED = ("sext", "sdiv", "srem", "ashr", "slt", "sle", "sgt", "sge")
_UNSIGNED = ("zext", "udiv", "urem", "lshr", "ult", "ule", "ugt", "uge")
_SAME_TYPE = ("add", "sub", "mul", "sdiv", "udiv", "srem", "urem", "and", "or", "xor")


def signed_registers(routine: Routine) -> set[int]:
    leader = list(range(len(routine.bits)))

    def find(register: int) -> int:
        while leader[register] != register:
            leader[register] = register = leader[leader[register]]
        return register

    def variables(op: Op) -> list[int]:
        return [arg for arg in op.args if arg and arg not in routine.constants]

    computes = [op for op in routine.ops if op.kind == "compute"]
    for op in routine.ops:
        if op.kind == "copy" or (op.kind == "compute" and op.detail.operator in _SAME_TYPE):
            for arg in variables(op):
                leader[find(arg)] = find(op.out)
    votes: Counter[int] = Counter()
    for op in computes:
        for arg in variables(op):
            if op.detail.is_signed or op.detail.operator in _SIGNED:
                votes[find(arg)] += 1
            elif op.detail.operator in _UNSIGNED:
                votes[find(arg)] -= 1
        if op.detail.operator == "sext":
            votes[find(op.out)] += 1
    return {register for register in range(len(leader)) if votes[find(register)] > 0}
