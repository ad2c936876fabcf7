"""Describes each recorded return address: its source, and the control flow around it.

Stacks alone cannot tell a wrapper called in a loop from a function that loops. The code can.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from callfold.store import Frame, Site
from callfold.store.stacks import CodeLoop
from callfold.store.trace_writer import StackNode, TraceWriter
from callfold.tracer.binary import Binary
from callfold.tracer.disassembly import Code, Disassembler
from callfold.tracer.lines import source_frames
from callfold.tracer.loops import Cycle, find_cycles, reachable

_MAX_TAIL_CALLS = 3


def add_symbols(trace: TraceWriter, binaries: Mapping[int, Binary]) -> None:
    nodes = {node.id: node for node in trace.stack_nodes()}
    for module, binary in binaries.items():
        reader = _Module(module, binary)
        own = [node for node in nodes.values() if node.module == module]
        addresses = {node.address for node in own}
        for node in own:
            caller = nodes.get(node.parent or 0)
            if caller and caller.module == module:
                addresses.update(_restore_tail_calls(trace, reader, caller, node))
        trace.add_sites(reader.sites(addresses))


def _restore_tail_calls(
    trace: TraceWriter, reader: "_Module", caller: StackNode, node: StackNode
) -> list[int]:
    missing = reader.tail_calls_between(caller.address, node.address)
    for address in missing:
        node = trace.insert_frame(node, address)
    return missing


class _Module:
    def __init__(self, number: int, binary: Binary) -> None:
        self._number = number
        self._binary = binary
        self._disassembler = Disassembler(binary)

    def tail_calls_between(self, caller: int, callee: int) -> list[int]:
        """The frames that tail calls removed between two return addresses, if that is certain."""
        outer, inner = self._binary.function_at(caller - 1), self._binary.function_at(callee - 1)
        call = outer and self._disassembler.function(outer).ending_at(caller)
        if not (call and inner and call.mnemonic == "call" and call.target):
            return []
        routes = list(self._routes(call.target, inner.start, _MAX_TAIL_CALLS))
        # If no direct jumps lead there, one through a pointer must have.
        routes = routes or list(self._routes(call.target, None, _MAX_TAIL_CALLS))
        # Several jumps between the same functions leave only the line in doubt.
        functions = {tuple(self._binary.function_at(a - 1) for a in route) for route in routes}
        return routes[0] if len(functions) == 1 else []

    def _routes(self, start: int | None, goal: int | None, limit: int) -> Iterator[list[int]]:
        """None stands for wherever a pointer leads."""
        extent = start and self._binary.function_at(start)
        if start == goal:
            yield []
        elif limit and extent and extent.start == start:
            for jump in self._disassembler.function(extent).tail_calls:
                for rest in self._routes(jump.target, goal, limit - 1):
                    yield [jump.end, *rest]

    def sites(self, addresses: Collection[int]) -> Iterator[Site]:
        by_function = defaultdict(list)
        for address in addresses:
            if extent := self._binary.function_at(address - 1):
                by_function[extent].append(address)
        flows = [
            _Flow(self._disassembler.function(extent), extent.start, returns)
            for extent, returns in by_function.items()
        ]
        wanted = {address for flow in flows for address in flow.addresses_to_look_up()}
        source = source_frames(self._binary.path, wanted)
        for flow in flows:
            for address in flow.calls:
                frames = self._trusted(source.get(address - 1, []), flow.entry)
                loops = tuple(flow.loops_around(address, source, len(frames)))
                yield Site(self._number, address, flow.entry, frames, loops, flow.reach(address))

    def _trusted(self, frames: Sequence[Frame], entry: int) -> tuple[Frame, ...]:
        """In a stripped file addr2line names the nearest symbol, which is some other function's."""
        if frames and (frames[0].line or entry in self._binary.function_names):
            return tuple(frames)
        return (Frame(f"{self._binary.path.name}+{entry:#x}"),)


class _Flow:
    """The recorded sites of one function, and the loops that hold any of them."""

    def __init__(self, code: Code, entry: int, returns: list[int]) -> None:
        self.entry = entry
        self._code = code
        found = {address: code.ending_at(address) for address in returns}
        self.calls = {address: call and call.address for address, call in found.items()}
        cycles = find_cycles(code.successors) if code.successors else []
        self._cycles = [c for c in cycles if not c.body.isdisjoint(self.calls.values())]

    def addresses_to_look_up(self) -> Iterator[int]:
        yield from (address - 1 for address in self.calls)
        for cycle in self._cycles:
            yield from self._witnesses(cycle)

    def loops_around(
        self, address: int, source: Mapping[int, list[Frame]], n_frames: int
    ) -> Iterator[CodeLoop]:
        for cycle in self._around(address):
            chains = [source.get(witness, []) for witness in self._witnesses(cycle)]
            chains = [chain for chain in chains if chain and chain[0].line] or [[Frame("")]]
            # The loop belongs to the innermost inlined function that holds all of it.
            depth = 0
            while depth + 1 < n_frames and _share_callee(chains, depth):
                depth += 1
            yield CodeLoop(cycle.head, depth, min(chain[depth].line for chain in chains))

    def reach(self, address: int) -> frozenset[int]:
        start = self.calls[address]
        if start is None:
            return frozenset()
        own = self._around(address)
        reach: dict[int, set[int]] = {}  # by the number of loops that two sites share
        following = []
        for other, call in self.calls.items():
            shared = sum(call in cycle.body for cycle in own)
            if shared not in reach:
                barriers = [cycle.head for cycle in own[:shared]]
                reach[shared] = reachable(self._code.successors, start, barriers)
            if other != address and call in reach[shared]:
                following.append(other)
        return frozenset(following)

    def _around(self, address: int) -> list[Cycle]:
        return [cycle for cycle in self._cycles if self.calls[address] in cycle.body]

    def _witnesses(self, cycle: Cycle) -> list[int]:
        """Its branches and recorded calls: a compiler moves other instructions too freely."""
        instructions = (self._code.instructions[address] for address in cycle.body)
        branches = [i.address for i in instructions if i.is_jump and i.mnemonic != "jmp"]
        return branches + [end - 1 for end, call in self.calls.items() if call in cycle.body]


def _share_callee(chains: list[list[Frame]], depth: int) -> bool:
    if any(len(chain) <= depth + 1 for chain in chains):
        return False
    return len({(chain[depth], chain[depth + 1].function) for chain in chains}) == 1
