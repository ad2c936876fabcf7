"""Notes where the code may abort or throw, and then removes what only leads to an abort.

No later call can see what the enclave did on its way to an abort, such as logging the reason.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator

from callfold.suggest.source.ir.natural_loops import BlockOrder, block_order, start_of
from callfold.suggest.source.ir.operations import BasicBlock, Op, Routine
from callfold.suggest.source.libraries.library_table import action_of, model_for
from callfold.suggest.source.link.mangling import shown_name


def spread_failures(routines: list[Routine]) -> None:
    """Gives each routine the first failure of those that it calls by name."""
    _spread_exceptions(routines)
    for routine in routines:
        order = _without_idle_handlers(routine)
        for op in routine.calls:
            if not routine.failure and (why := _why_call_fails(op)):
                routine.failure = op, why
        for loop in order.loops.values():
            if not (routine.failure or order.has_test(loop, routine)):
                routine.failure = start_of(loop, routine), "this loop is not shown to end"
    _pass_failures_on(routines)
    # A callee's own failure is the better reason, so this one comes last.
    for routine in routines:
        if not routine.failure and (last := _call_that_may_end_it(routine)):
            routine.failure = last, "the code that follows is marked as unreachable"
    _pass_failures_on(routines)


def _pass_failures_on(routines: list[Routine]) -> None:
    for callee, caller in _upwards(routines, lambda routine: bool(routine.failure)):
        caller.failure = callee.failure


def _spread_exceptions(routines: list[Routine]) -> None:
    for routine in routines:
        routine.may_throw = any(map(may_throw, routine.calls))
    for _, caller in _upwards(routines, lambda routine: routine.may_throw):
        caller.may_throw = True


def _without_idle_handlers(routine: Routine) -> BlockOrder:
    """Drops the handlers of calls that cannot throw, and all the blocks that no path reaches."""
    for block in routine.blocks:
        if block.handler and not may_throw(block.ops[-1]):
            block.handler = None
    order = block_order(routine)
    reached = set(order.blocks)
    routine.blocks = [block for block in routine.blocks if block in reached]
    return order


def _upwards(
    routines: list[Routine], has: Callable[[Routine], bool]
) -> Iterator[tuple[Routine, Routine]]:
    """Yields each routine that has a property, with each caller that must be given it too."""
    callers: dict[Routine, list[Routine]] = defaultdict(list)
    for routine in routines:
        for op in routine.calls:
            for callee in op.detail.definitions if op.detail else ():
                callers[callee].append(routine)
    having = list(filter(has, routines))
    for callee in having:
        for caller in callers[callee]:
            if not has(caller):
                yield callee, caller
                having.append(caller)


def _call_that_may_end_it(routine: Routine) -> Op | None:
    """Returns a call that may be meant never to return, such as an OCall that exits."""

    def is_of_library(op: Op) -> bool:
        symbol = op.detail if op.kind == "call" else None
        return bool(symbol and not (symbol.definitions or symbol.leaves_side))

    dead_ends = (block for block in routine.blocks if block.ending == "abort")
    if all(block.ops and is_of_library(block.ops[-1]) for block in dead_ends):
        return None
    return next((op for op in routine.calls if not is_of_library(op)), None)


def _why_call_fails(op: Op) -> str:
    model = model_for(op.detail) if op.detail and not op.detail.definitions else None
    if not model or "fails" not in model.reasons:
        return ""
    if model.action == "allocate":
        return "`new` throws an exception if it finds no memory"
    if op.detail.name == "variable array":
        return "it has a variable array"
    if op.detail.name == "a division in assembly":
        return "a division in assembly may trap"
    return "it may throw an exception" if model.throws else f"it calls {shown_name(op.detail.name)}"


def may_throw(call: Op) -> bool:
    if call.kind != "call":
        return False
    if call.detail is None:
        return True
    if call.detail.definitions:
        return any(routine.may_throw for routine in call.detail.definitions)
    model = model_for(call.detail)
    return model.throws if model else not (call.detail.leaves_side or call.detail.is_pure)


def drop_abort_paths(routines: list[Routine]) -> None:
    ending = _those_that_end(routines)
    aborting: set[Routine] = set()
    doomed: set[BasicBlock] = set()

    def is_abort(op: Op) -> bool:
        if op.kind != "call" or op.detail is None:
            return False
        if op.detail.definitions:
            return aborting.issuperset(op.detail.definitions)
        return action_of(op.detail.name) == "abort"

    def cut(block: BasicBlock) -> bool:
        """Shortens a block that ends in an abort. Returns whether nothing is left of it."""
        end = next((index for index, op in enumerate(block.ops) if is_abort(op)), None)
        if end is not None or (block.successors and doomed.issuperset(block.exits)):
            block.aborts_by = block.successors[0].aborts_by if end is None else block.ops[end]
            block.ops, block.successors, block.ending = block.ops[:end], [], "abort"
            block.handler = block.condition = None
        while block.ending == "abort" and block.ops and _ends(block.ops[-1], ending):
            last = block.ops.pop()
            if last.kind == "call" and last.detail and not block.aborts_by:
                block.aborts_by = last
        return block.ending == "abort" and not block.ops

    # Only a routine that has an abort of its own, or calls one that always aborts, can change.
    changing = [routine for routine in routines if _may_abort(routine)]
    while changing:
        found = set()
        for routine in changing:
            while blocks := [b for b in routine.blocks[::-1] if b not in doomed and cut(b)]:
                doomed.update(blocks)
            if routine.blocks[0] in doomed and routine not in aborting:
                found.add(routine)
        aborting |= found
        changing = [routine for routine in routines if found and any(map(is_abort, routine.calls))]


def _may_abort(routine: Routine) -> bool:
    calls_abort = any(op.detail and action_of(op.detail.name) == "abort" for op in routine.calls)
    return calls_abort or any(block.ending == "abort" for block in routine.blocks)


def _those_that_end(routines: list[Routine]) -> set[Routine]:
    """A routine that may loop for ever works on, whatever follows it."""
    ending: set[Routine] = set()
    left = {
        routine: [op for op in routine.ops if op.kind in ("call", "unknown")]
        for routine in routines
        if not block_order(routine).loops
    }
    while found := [r for r, ops in left.items() if all(_ends(op, ending) for op in ops)]:
        ending.update(found)
        left = {routine: ops for routine, ops in left.items() if routine not in ending}
    return ending


def _ends(op: Op, ending: set[Routine]) -> bool:
    """Whether the next operation is sure to follow, unless the program ends first."""
    if op.kind != "call":
        return op.kind != "unknown"
    if may_throw(op):
        return False
    return not op.detail.definitions or ending.issuperset(op.detail.definitions)
