"""Finds the results by which a call tells that it has written.

An update that returns "changed" on each path that writes has had no effect if it returns anything
else. So that other answer can be cached like a getter's.
"""

from collections import defaultdict
from collections.abc import Collection

from callfold.suggest.source.ir.operations import BasicBlock, Op, Routine
from callfold.suggest.source.pointers.call_analysis import CallAnalysis

_MOST_STATES = 2000
_Constants = frozenset[tuple[int, int]]  # registers, each with the constant that it holds


def results_after(
    writes: Collection[Op], routine: Routine, analysis: CallAnalysis
) -> set[int] | None:
    """Returns what the paths through those writes return, or None unless each is a constant."""
    if len(routine.results) != 1:
        return None
    writing, followed = _with_callers(writes, analysis), _sources_of_result(routine)
    waiting: list[tuple[BasicBlock, bool, _Constants]] = [(routine.blocks[0], False, frozenset())]
    seen, results = set(waiting), set[int]()
    while waiting and len(seen) <= _MOST_STATES:
        block, has_written, before = waiting.pop()
        has_written |= not writing.isdisjoint(block.ops)
        constants = _after(block, dict(before), followed)
        if block.ending == "return" and has_written:
            if routine.results[0] not in constants:
                return None
            results.add(constants[routine.results[0]])
        states = {(each, has_written, frozenset(constants.items())) for each in block.exits}
        waiting += states - seen
        seen |= states
    return None if waiting else results


def _with_callers(writes: Collection[Op], analysis: CallAnalysis) -> set[Op]:
    """Returns the operations, and every call that may lead to one of them."""
    callers = defaultdict(list)
    for call, symbols in analysis.callees.items():
        for routine in (routine for symbol in symbols for routine in symbol.definitions):
            callers[routine].append(call)
    found = list(writes)
    for op in found:
        found += callers.pop(op.routine, ())
    return set(found)


def _is_conversion(op: Op) -> bool:
    return op.kind == "compute" and op.detail.operator in ("zext", "trunc")


def _sources_of_result(routine: Routine) -> set[int]:
    moves = [op for op in routine.ops if op.kind == "copy" or _is_conversion(op)]
    found = set(routine.results)
    while more := {op.args[0] for op in moves if op.out in found} - found:
        found |= more
    return found


def _after(block: BasicBlock, constants: dict[int, int], followed: set[int]) -> dict[int, int]:
    for op in block.ops:
        value = None
        if op.kind == "copy" or _is_conversion(op):
            value = op.routine.constants.get(op.args[0], constants.get(op.args[0]))
        if _is_conversion(op) and value not in (0, 1):  # only a bool's values survive any width
            value = None
        for register in followed.intersection(op.results or (op.out,)):
            if value is None:
                constants.pop(register, None)
            else:
                constants[register] = value
    return constants
