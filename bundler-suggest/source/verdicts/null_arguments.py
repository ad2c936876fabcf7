"""Finds the pointers that, when null, keep a call away from all the code that may fail.

A setter often allocates for a value, and only frees for a null pointer.
"""

from collections.abc import Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import TypeVar

from callfold.edl import Signature
from callfold.suggest.source.ir.operations import BasicBlock, Op, Routine
from callfold.suggest.source.libraries.library_table import model_of
from callfold.suggest.source.link.parameters import edl_parameters
from callfold.suggest.source.pointers.call_analysis import CallAnalysis
from callfold.suggest.source.pointers.schedule import Schedule
from callfold.suggest.source.verdicts.fallbacks import pointer_names

_Node = TypeVar("_Node")


def returning_if_null(call: Signature, analysis: CallAnalysis) -> Iterator[str]:
    """Yields the user_check parameters for which a null pointer makes the call sure to return."""
    routine, *others = analysis.program.entries[call.name].definitions
    fields = () if others else edl_parameters(call, routine) or ()
    for field, parameter in zip(fields, routine.parameters, strict=False):
        if field.name in pointer_names(call):
            paths = _paths_if_null(analysis.schedules[routine], parameter.register)
            if _only_return(paths) and _all_return(analysis, _calls_in(paths)):
                yield field.name


def _paths_if_null(schedule: Schedule, pointer: int) -> dict[BasicBlock, list[BasicBlock]]:
    """Returns the blocks that can run while that parameter is null, each with its successors."""
    paths: dict[BasicBlock, list[BasicBlock]] = {}
    waiting = [schedule.routine.blocks[0]]
    while waiting:
        if (block := waiting.pop()) not in paths:
            paths[block] = _successors_if_null(schedule, block, pointer)
            waiting += paths[block]
    return paths


def _successors_if_null(schedule: Schedule, block: BasicBlock, pointer: int) -> list[BasicBlock]:
    test = schedule.source(block.condition) if block.condition and block.cases == (0,) else None
    if test and test.kind == "compute" and test.detail.operator in ("eq", "ne"):
        others = [arg for arg in test.args if schedule.origin(arg) != pointer]
        if len(others) == 1 and schedule.constant(others[0]) == 0:
            if_false, if_true = block.successors
            return [if_true if test.detail.operator == "eq" else if_false]
    return block.exits


def _only_return(paths: dict[BasicBlock, list[BasicBlock]]) -> bool:
    return not _has_cycle(paths) and all(block.ending in ("", "return") for block in paths)


def _calls_in(blocks: Iterable[BasicBlock]) -> list[Op]:
    return [op for block in blocks for op in block.ops if op.kind == "call"]


def _all_return(analysis: CallAnalysis, calls: list[Op]) -> bool:
    callees: dict[Routine, list[Routine]] = {}
    waiting = list(calls)
    for op in waiting:
        for symbol in analysis.callees.get(op, ()):
            model = None if symbol.definitions else model_of(symbol.name)
            if (model and "fails" in model.reasons) or any(r.failure for r in symbol.definitions):
                return False
            callees.setdefault(op.routine, []).extend(symbol.definitions)
            for routine in symbol.definitions:
                if routine not in callees:
                    callees[routine] = []
                    waiting += routine.calls
    return not _has_cycle(callees)


def _has_cycle(graph: Mapping[_Node, Iterable[_Node]]) -> bool:
    try:
        TopologicalSorter(graph).prepare()
    except CycleError:
        return True
    return False
