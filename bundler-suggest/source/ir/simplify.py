"""Takes out of a routine what clang adds for every variable, without changing what it means."""

from collections import Counter, defaultdict

from callfold.suggest.source.ir.ir_types import Scalar
from callfold.suggest.source.ir.operations import ANY_NUMBER, Op, Routine, Variable

# A division stays even if its result is unused, since it may trap.
DIVISIONS = ("sdiv", "udiv", "srem", "urem")


def simplify(routine: Routine) -> None:
    _promote_variables(routine)
    _forward_copies(routine)
    _drop_unused(routine)


def _promote_variables(routine: Routine) -> None:
    """Keeps in a register each local whose address is only loaded from and stored to."""
    types = {
        register: variable.type
        for register, variable in routine.addresses.items()
        if isinstance(variable, Variable) and not variable.is_global
        if isinstance(variable.type, Scalar)
    }
    for op in routine.ops:
        args = op.args
        if op.kind in ("load", "store") and types.get(args[0]) is op.detail.type:
            args = args if op.detail.is_volatile else args[1:]
        for arg in args:
            types.pop(arg, None)
    assigned = {op.args[0] for op in routine.ops if op.kind == "store"}
    for op in routine.ops:
        if op.kind == "load" and op.args[0] in types:
            op.kind, op.args = "copy", op.args if op.args[0] in assigned else (ANY_NUMBER,)
        elif op.kind == "store" and op.args[0] in types:
            op.kind, op.out, op.args = "copy", op.args[0], op.args[1:]
    for register, held in types.items():
        del routine.addresses[register]
        routine.bits[register] = held.bits if held.kind == "integer" else 0


def _forward_copies(routine: Routine) -> None:
    """Uses a parameter, a constant or an address itself in place of a variable that only holds it.

    Such a variable is set once, in the block that uses it or in the first one, so no path reads it
    before it is set."""
    writers = Counter(op.out for op in routine.ops)
    fixed = {*routine.constants, *routine.addresses, *(p.register for p in routine.parameters)}
    readers = defaultdict(set)
    for block in routine.blocks:
        for arg in (block.condition, *(arg for op in block.ops for arg in op.args)):
            readers[arg].add(block)
    same: dict[int, int] = {}
    for block in routine.blocks:
        kept, read = [], set[int]()
        for op in block.ops:
            op.args = tuple(same.get(arg, arg) for arg in op.args)
            read.update(op.args)
            is_alias = op.kind == "copy" and op.args[0] in fixed and writers[op.out] == 1
            comes_first = block is routine.blocks[0] or readers[op.out] == {block}
            if is_alias and comes_first and op.out not in read and op.out not in routine.results:
                same[op.out] = op.args[0]
            else:
                kept.append(op)
        block.ops = kept
        if block.condition is not None:
            block.condition = same.get(block.condition, block.condition)


def _drop_unused(routine: Routine) -> None:
    sources: dict[int, list[int]] = defaultdict(list)
    waiting = [*routine.results, *(b.condition for b in routine.blocks if b.condition is not None)]
    for op in routine.ops:
        if _only_computes(op):
            sources[op.out] += op.args
        else:
            waiting += op.args
    used = set()
    while waiting:
        if (register := waiting.pop()) not in used:
            used.add(register)
            waiting += sources[register]
    for block in routine.blocks:
        block.ops = [op for op in block.ops if op.out in used or not _only_computes(op)]
        for op in block.ops:
            if used.isdisjoint(op.results):
                op.results = ()


def _only_computes(op: Op) -> bool:
    if op.kind == "compute":
        return op.detail.operator not in DIVISIONS
    return op.kind not in ("load", "store", "call", "unknown")
