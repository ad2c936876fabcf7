"""Describes each recorded return address: its source, and the control flow around it.

Stacks alone cannot tell a wrapper called in a loop from a function that loops. The code can.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from callfold.store import Frame, Site
from callfold.store.stacks import CodeLoop
from callfold.store.trace_writer import TraceWriter
from callfold.tracer.binary import Binary
from callfold.tracer.copies import SourceLoops, possible_copies
from callfold.tracer.disassembly import Code, Disassembler
from callfold.tracer.lines import source_frames
from callfold.tracer.loops import Cycle
from callfold.tracer.tail_calls import restore_tail_calls


def add_symbols(trace: TraceWriter, binaries: Mapping[int, Binary]) -> None:
    for module, binary in binaries.items():
        disassembler = Disassembler(binary)
        restore_tail_calls(trace, module, binary, disassembler)
        addresses = {node.address for node in trace.stack_nodes() if node.module == module}
        trace.add_sites(_Module(module, binary, disassembler).sites(addresses))


class _Module:
    def __init__(self, number: int, binary: Binary, disassembler: Disassembler) -> None:
        self._number = number
        self._binary = binary
        self._disassembler = disassembler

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
            for address, loops, reach in flow.sites(source):
                frames = self._trusted(source.get(address - 1, []), flow.entry)
                yield Site(self._number, address, flow.entry, frames, tuple(loops), reach)

    def _trusted(self, frames: Sequence[Frame], entry: int) -> tuple[Frame, ...]:
        """In a stripped file addr2line names the nearest symbol, which is some other function's."""
        if frames and (frames[0].line or entry in self._binary.function_names):
            return tuple(frames)
        return (Frame(f"{self._binary.path.name}+{entry:#x}"),)


class _Flow:
    """The recorded sites of one function, and the loops that hold any of them."""

    def __init__(self, code: Code, entry: int, returns: list[int]) -> None:
        self.entry = entry
        self._code, self._returns = code, returns
        found = {address: code.ending_at(address) for address in returns}
        self._calls = {address: call.address for address, call in found.items() if call}
        self._copies = {
            call: code.instructions[call].end - 1
            for call in possible_copies(code, self._calls.values())
        }
        # Only branches and calls tell where a loop is: a compiler moves the rest too freely.
        branches = (i for i in code.instructions.values() if i.is_jump and i.mnemonic != "jmp")
        self._witnesses = {i.address: i.address for i in branches} | self._copies

    def addresses_to_look_up(self) -> list[int]:
        return [*(address - 1 for address in self._returns), *self._witnesses.values()]

    def sites(
        self, source: Mapping[int, list[Frame]]
    ) -> Iterator[tuple[int, list[CodeLoop], frozenset[int]]]:
        """Each return address, with its loops and the sites that it reaches."""
        frames = {call: source.get(last, []) for call, last in self._copies.items()}
        loops = SourceLoops(self._code, self._calls.values(), frames)
        yield from ((a, [], frozenset()) for a in self._returns if a not in self._calls)
        for address, call in self._calls.items():
            around = [self._place(loop, source, len(frames[call])) for loop in loops.around(call)]
            reach = (end for end, other in self._calls.items() if loops.leads_to(call, other))
            yield address, around, frozenset(reach)

    def _place(self, loop: Cycle, source: Mapping[int, list[Frame]], n_frames: int) -> CodeLoop:
        chains = [source.get(at, []) for i, at in self._witnesses.items() if i in loop.body]
        chains = [chain for chain in chains if chain and chain[0].line] or [[Frame("")]]
        # The loop belongs to the innermost inlined function that holds all of it.
        depth = 0
        while depth + 1 < n_frames and _share_callee(chains, depth):
            depth += 1
        return CodeLoop(loop.head, depth, min(chain[depth].line for chain in chains))


def _share_callee(chains: list[list[Frame]], depth: int) -> bool:
    if any(len(chain) <= depth + 1 for chain in chains):
        return False
    return len({(chain[depth], chain[depth + 1].function) for chain in chains}) == 1
