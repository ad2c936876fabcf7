"""Whether a call comes back: what may end it, overrun its stack, or keep it waiting."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter

from callfold.suggest.source.ir.natural_loops import NaturalLoop, block_order, start_of
from callfold.suggest.source.ir.operations import Op, Routine
from callfold.suggest.source.libraries.library_table import action_of
from callfold.suggest.source.pointers.call_analysis import CallAnalysis

_ATOMIC_STEPS = ("add", "subtract")
_SURE_STACK = 32 << 10  # an eighth of the SDK's default, since the source does not give its size


class Termination:
    def __init__(self, analysis: CallAnalysis, sure_stack: int = _SURE_STACK) -> None:
        self._sure_stack = sure_stack
        self._analysis, self._program = analysis, analysis.program
        # The user's own functions come first, so that a message names one of them if it can.
        self._routines = sorted(
            analysis.reached,
            key=lambda routine: (not self._program.is_users(routine), routine.name),
        )

    def overrun(self) -> str:
        """Returns why its variables may not fit on the stack, if only on a rare path; or ""."""
        if sum(routine.frame_size for routine in self._routines) <= self._sure_stack:
            return ""
        largest = max(self._routines, key=lambda routine: routine.frame_size)
        return f"{self._program.place(largest.start())}: its variables may overrun the stack"

    def failure(self) -> str:
        """Returns why it may never return, though it has no undefined behaviour; or ""."""
        for routine in self._routines:
            if routine.failure:
                op, why = routine.failure
                if not self._program.is_users(op.routine):
                    op = next((c for c in routine.calls if _shares_failure(c, routine)), op)
                return f"{self._program.place(op)}: {why}"
        if "fails" in self._analysis.reasons:
            return self._analysis.reasons["fails"]
        return self.recursion()

    def fits_stack(self) -> bool:
        """Whether the stack that it takes has a small bound."""
        called = (symbol for symbols in self._analysis.callees.values() for symbol in symbols)
        grows = any(symbol.name in ("alloca", "variable array") for symbol in called)
        return not (grows or self.overrun() or self.recursion())

    def recursion(self) -> str:
        try:
            TopologicalSorter({r: list(self._callees(r.calls)) for r in self._routines}).prepare()
        except CycleError as error:
            routine = error.args[1][0]
            return f"{self._program.place(routine.start())}: {routine.name} is recursive"
        return ""

    def polling(self) -> str:
        """Returns the place of a loop whose end depends on a volatile or an atomic value, or ""."""
        for routine in self._routines:
            for loop in block_order(routine).loops.values() if _reads_shared(routine) else ():
                if _ends_by_shared_read(loop) and not _counts_itself_in(loop):
                    place = self._program.place(start_of(loop, routine))
                    return f"{place}: a loop waits for another thread"
        return ""

    def hidden_wait(self) -> str:
        """Returns why a loop may wait for another thread by a read that a call hides, or ""."""
        reads_shared = any(map(_reads_shared, self._routines))
        for routine in self._routines:
            loops = block_order(routine).loops.values()
            repeated = [op for loop in loops for block in loop.blocks for op in block.ops]
            if loops and (reads_shared or self._synchronises(repeated)):
                place = self._program.place(routine.start())
                return f"{place}: a loop in {routine.name} may wait for another thread"
        return ""

    def _synchronises(self, ops: Iterable[Op]) -> bool:
        """Whether they reach a lock or a fence, after which a plain read sees another's write."""
        waiting, seen = list(ops), set[Routine]()
        for op in waiting:
            symbols = self._analysis.callees.get(op, ())
            if any(action_of(s.name) in ("lock", "fence") for s in symbols if not s.definitions):
                return True
            for routine in set(self._callees([op])) - seen:
                seen.add(routine)
                waiting += routine.calls
        return False

    def _callees(self, ops: Iterable[Op]) -> Iterator[Routine]:
        symbols = (symbol for op in ops for symbol in self._analysis.callees.get(op, ()))
        return (routine for symbol in symbols for routine in symbol.definitions)


def _shares_failure(call: Op, caller: Routine) -> bool:
    callees = call.detail.definitions if call.detail else ()
    return any(callee.failure == caller.failure for callee in callees)


def _is_atomic_step(op: Op) -> bool:
    return bool(op.kind == "call" and op.detail) and action_of(op.detail.name) in _ATOMIC_STEPS


def _counts_itself_in(loop: NaturalLoop) -> bool:
    """Such a loop, as an RCU reader's, retries rather than waits.

    That is only likely, so `hidden_wait` still reports it, which hints can overrule."""
    return any(_is_atomic_step(op) and not op.results for block in loop.blocks for op in block.ops)


def _is_shared_read(op: Op) -> bool:
    if op.kind == "call":
        return bool(op.results) and _is_atomic_step(op)
    return op.kind == "load" and (op.detail.is_volatile or op.detail.is_atomic)


def _reads_shared(routine: Routine) -> bool:
    return any(map(_is_shared_read, routine.ops))


def _ends_by_shared_read(loop: NaturalLoop) -> bool:
    sources = defaultdict(list)
    for op in (op for block in loop.blocks for op in block.ops):
        for out in op.results or (op.out,):
            sources[out].append(op)
    leaving = (block for block in loop.blocks if not loop.blocks.issuperset(block.successors))
    waiting, seen = [block.condition for block in leaving if block.condition], set[int]()
    while waiting:
        if (register := waiting.pop()) and register not in seen:
            seen.add(register)
            if any(map(_is_shared_read, sources[register])):
                return True
            waiting += (a for op in sources[register] if op.kind != "load" for a in op.args)
    return False
