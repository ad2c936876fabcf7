"""Puts back into the recorded stacks the frames that tail calls removed.

If `a` calls `b`, and `b` ends by jumping to `c`, the stack shows only `a` and `c`. The call in `a`
still names `b`, so following the jumps from `b` finds the missing frames. They are inserted only if
every route passes through the same functions.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from callfold.store.trace.writing.trace_writer import StackNode, TraceWriter
from callfold.tracer.elf.binary import Binary
from callfold.tracer.elf.disassembly import Disassembler
from callfold.tracer.elf.references import References

_MAX_TAIL_CALLS = 5
_MIN_SUCCESSIONS = 4

_Callee = tuple[int, range]  # the node of a call through a pointer, and a function seen under it


def restore_tail_calls(
    trace: TraceWriter, module: int, binary: Binary, disassembler: Disassembler
) -> None:
    code = _TailCallFinder(binary, disassembler)
    for caller, node in _calls_in(trace, module):
        moved = node
        for address in code.tail_calls_between(caller.address, node.address):
            moved = trace.insert_frame(moved, address)
    _restore_between_pointers(trace, module, code)


def _calls_in(trace: TraceWriter, module: int) -> list[tuple[StackNode, StackNode]]:
    """Returns each pair of a caller's and a callee's stack node that both lie in `module`."""
    own = {node.id: node for node in trace.stack_nodes() if node.module == module}
    return [(own[node.parent], node) for node in own.values() if node.parent in own]


def _restore_between_pointers(trace: TraceWriter, module: int, code: "_TailCallFinder") -> None:
    """Restores the frame of a function that is called through a pointer and ends by jumping through
    another pointer.

    The code does not show such a frame, but the order of the ECalls does: those of the second
    function always come straight after those of the first.
    """
    under = [
        (caller, node)
        for caller, node in _calls_in(trace, module)
        if code.is_indirect(caller.address)
    ]
    callees = {n.id: (c.id, extent) for c, n in under if (extent := code.function_of(n.address))}
    if not any(code.pointer_jump(function) for _, function in callees.values()):
        return
    before = _predecessors(trace, callees)
    for _, node in under:
        if node.id not in callees:
            continue
        predecessors = before.get(callees[node.id], Counter())
        if len(predecessors) == 1:
            ((function, times),) = predecessors.items()
            if function and times >= _MIN_SUCCESSIONS and (jump := code.pointer_jump(function)):
                trace.insert_frame(node, jump)


def _predecessors(
    trace: TraceWriter, callees: Mapping[int, _Callee]
) -> dict[_Callee, Counter[range | None]]:
    """Counts, for each function seen under a call through a pointer, which other function under
    that call made the previous ECall. The key None counts previous ECalls from elsewhere."""
    parents = {node.id: node.parent for node in trace.stack_nodes()}

    def callees_on(node: int | None) -> Iterator[_Callee]:
        while node is not None:
            if node in callees:
                yield callees[node]
            node = parents[node]

    before: dict[_Callee, Counter[range | None]] = defaultdict(Counter)
    for (earlier, later), times in trace.successions().items():
        old = dict(callees_on(earlier))
        for caller, function in callees_on(later):
            if old.get(caller) != function:
                before[caller, function][old.get(caller)] += times
    return before


class _TailCallFinder:
    def __init__(self, binary: Binary, disassembler: Disassembler) -> None:
        self._binary = binary
        self._disassembler = disassembler
        self._references = References(binary)

    def function_of(self, return_address: int) -> range | None:
        return self._binary.function_at(return_address - 1)

    def is_indirect(self, return_address: int) -> bool:
        function = self.function_of(return_address)
        call = function and self._disassembler.function(function).ending_at(return_address)
        return bool(call and call.mnemonic == "call" and call.target is None)

    def pointer_jump(self, function: range) -> int | None:
        """Returns the address after the function's tail call through a pointer, if it has one."""
        jumps = self._disassembler.function(function).tail_calls
        return next((jump.end for jump in jumps if jump.target is None), None)

    def tail_calls_between(self, caller: int, callee: int) -> list[int]:
        """Returns the frames that tail calls removed between two return addresses, if certain."""
        outer, inner = self._binary.function_at(caller - 1), self._binary.function_at(callee - 1)
        call = outer and self._disassembler.function(outer).ending_at(caller)
        if not (call and inner and call.mnemonic == "call"):
            return []
        starts = {call.target} if call.target else self._pointed_at(inner.start, _MAX_TAIL_CALLS)
        routes = [r for start in starts for r in self._routes(start, inner.start, _MAX_TAIL_CALLS)]
        # If no direct jumps lead there, one through a pointer must have.
        routes = routes or list(self._routes(call.target, None, _MAX_TAIL_CALLS))
        # Several jumps between the same functions leave only the line in doubt.
        functions = {tuple(self._binary.function_at(a - 1) for a in route) for route in routes}
        return routes[0] if len(functions) == 1 else []

    def _pointed_at(self, goal: int, limit: int) -> set[int]:
        """Returns the functions whose address is taken and that may tail-call into `goal`."""
        if self._references.is_address_taken(goal):
            return {goal}
        extents = map(self._binary.function_at, self._references.jumps_to(goal) if limit else ())
        callers = {extent.start for extent in extents if extent} - {goal}
        return {start for caller in callers for start in self._pointed_at(caller, limit - 1)}

    def _routes(self, start: int | None, goal: int | None, limit: int) -> Iterator[list[int]]:
        """Yields each chain of at most `limit` tail calls from `start` to `goal`, as the addresses
        after its jumps. None stands for the unknown target of a jump through a pointer."""
        extent = start and self._binary.function_at(start)
        if start == goal:
            yield []
        elif limit and extent and extent.start == start:
            for jump in self._disassembler.function(extent).tail_calls:
                for rest in self._routes(jump.target, goal, limit - 1):
                    yield [jump.end, *rest]
