"""Describes each recorded return address: its source, and the control flow around it.

Stacks alone cannot tell a wrapper called in a loop from a function that loops. The code can.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from callfold.errors import CallfoldError
from callfold.store import Frame, Site
from callfold.store.trace.frame_owners import module_owner
from callfold.store.trace.stacks import CodeLoop, Owner
from callfold.store.trace.writing.trace_writer import TraceWriter
from callfold.tracer.elf.binary import Binary
from callfold.tracer.elf.control_flow import Cycle
from callfold.tracer.elf.disassembly import Disassembler, FunctionCode
from callfold.tracer.symbols.source_lines import source_frames
from callfold.tracer.symbols.source_loops import SourceLoops, possible_copies
from callfold.tracer.symbols.split_dwarf import split_dwarf_problem
from callfold.tracer.symbols.tail_calls import restore_tail_calls

_V8_NAMESPACE = "_ZN2v88internal"  # v8::internal, of Node.js's engine


def add_symbols(
    trace: TraceWriter,
    binaries: Mapping[int, Binary],
    note: Callable[[str], None],
) -> None:
    """Adds a site for each return address in the trace's stacks. `note` is told of each module
    whose source lines are missing or wrong, and why."""
    for module, binary in binaries.items():
        disassembler = Disassembler(binary)
        if not _is_interpreter(binary):
            restore_tail_calls(trace, module, binary, disassembler)
        addresses = {node.address for node in trace.stack_nodes() if node.module == module}
        trace.add_sites(_ModuleSites(module, binary, disassembler).sites(addresses, note))


def _is_interpreter(binary: Binary) -> bool:
    """Returns whether the binary is an interpreter. An interpreter is not disassembled: its loops
    are not the script's, and its main function would take long to read."""
    exports = (symbol.name for symbol in binary.dynamic_symbols if symbol.section)
    has_v8 = any(name.startswith(_V8_NAMESPACE) for name in exports)
    return has_v8 or module_owner(str(binary.path)) is Owner.INTERPRETER


class _ModuleSites:
    """Describes the recorded return addresses of one program or library."""

    def __init__(self, number: int, binary: Binary, disassembler: Disassembler) -> None:
        self._number = number
        self._binary = binary
        self._disassembler = disassembler
        self._is_interpreter = _is_interpreter(binary)

    def sites(self, addresses: Collection[int], note: Callable[[str], None]) -> Iterator[Site]:
        by_function = defaultdict(list)
        for address in addresses:
            if extent := self._binary.function_at(address - 1):
                by_function[extent].append(address)
        flows = [
            _FunctionSites(self._code(extent), extent.start, returns)
            for extent, returns in by_function.items()
        ]
        wanted = {address for flow in flows for address in flow.addresses_to_look_up()}
        source = self._source(wanted, note) if wanted else {}
        if table := self._binary.go_table:
            without_lines = (
                at for at in wanted if not any(frame.line for frame in source.get(at, ()))
            )
            source |= {at: in_go for at in without_lines if (in_go := table.frames(at))}
        for flow in flows:
            for address, loops, reach in flow.sites(source):
                frames = self._checked_frames(source.get(address - 1, []), flow.entry)
                yield Site(self._number, address, flow.entry, frames, tuple(loops), reach)

    def _code(self, extent: range) -> FunctionCode:
        return FunctionCode({}) if self._is_interpreter else self._disassembler.function(extent)

    def _source(
        self, addresses: Collection[int], note: Callable[[str], None]
    ) -> dict[int, list[Frame]]:
        """Returns each address's frames. If every symbolizer fails, it tells `note` and returns
        {}."""
        path = self._binary.path
        try:
            source = source_frames(path, addresses)
        except CallfoldError as error:
            note(f"the stacks have no source lines in {path.name}: {error}")
            return {}
        if problem := split_dwarf_problem(path):
            note(f"the stacks may have wrong lines in {path.name}: {problem.cause}. {problem.fix}")
        return source

    def _checked_frames(self, frames: Sequence[Frame], entry: int) -> tuple[Frame, ...]:
        """Returns the symbolizer's frames, or else one frame for the function at `entry`. In a
        stripped file, a symbolizer names the nearest symbol, which is another function's."""
        names = self._binary.function_names.get(entry)
        if frames and (frames[0].line or (names and frames[0].function != "??")):
            return tuple(frames)
        return (Frame(names[0] if names else f"{self._binary.path.name}+{entry:#x}"),)


class _FunctionSites:
    """The recorded sites of one function, and the loops that hold any of them."""

    def __init__(self, code: FunctionCode, entry: int, returns: list[int]) -> None:
        self.entry = entry
        self._code, self._returns = code, returns
        found = {address: code.ending_at(address) for address in returns}
        self._calls = {address: call.address for address, call in found.items() if call}
        self._copies = {
            call: code.instructions[call].end - 1
            for call in possible_copies(code, self._calls.values())
        }
        # A loop's source position is taken only from its conditional branches and its calls, since
        # a compiler moves other instructions too freely. This maps each such instruction to the
        # address to look up for it.
        branches = (i for i in code.instructions.values() if i.is_jump and i.mnemonic != "jmp")
        self._line_markers = {i.address: i.address for i in branches} | self._copies

    def addresses_to_look_up(self) -> list[int]:
        return [*(address - 1 for address in self._returns), *self._line_markers.values()]

    def sites(
        self, source: Mapping[int, list[Frame]]
    ) -> Iterator[tuple[int, list[CodeLoop], frozenset[int]]]:
        """Yields each return address, the loops around it, and the sites that it can reach."""
        frames = {call: source.get(last, []) for call, last in self._copies.items()}
        loops = SourceLoops(self._code, self._calls.values(), frames)
        yield from ((a, [], frozenset()) for a in self._returns if a not in self._calls)
        for address, call in self._calls.items():
            around = [self._place(loop, source, len(frames[call])) for loop in loops.around(call)]
            reach = (end for end, other in self._calls.items() if loops.leads_to(call, other))
            yield address, around, frozenset(reach)

    def _place(self, loop: Cycle, source: Mapping[int, list[Frame]], n_frames: int) -> CodeLoop:
        """Finds the inlined frame and the first source line of a loop."""
        chains = [source.get(at, []) for i, at in self._line_markers.items() if i in loop.body]
        chains = [chain for chain in chains if chain and chain[0].line] or [[Frame("")]]
        # The loop belongs to the innermost inlined function that holds all of it.
        depth = 0
        while depth + 1 < n_frames and _share_callee(chains, depth):
            depth += 1
        return CodeLoop(loop.head, depth, min(chain[depth].line for chain in chains))


def _share_callee(chains: list[list[Frame]], depth: int) -> bool:
    """Returns whether all the chains of frames pass through the same inlined call at `depth`."""
    if any(len(chain) <= depth + 1 for chain in chains):
        return False
    return len({(chain[depth], chain[depth + 1].function) for chain in chains}) == 1
