"""Turns the calls and graph runs of one variant into a memory image for the player.

The image holds each call's marshalling struct and buffers, and a list of operations. These create
the enclaves, copy fresh handles into arguments, make the ECalls, and start and stop the clock.
Before an ECall that made OCalls comes a script, from which the player answers them as recorded.
"""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace

from callfold.edl import Field, Layout, Signature
from callfold.edl.marshalling.packed_layout import pack_layout
from callfold.hotcall.replay.call_order import Entry, calls_of
from callfold.hotcall.replay.image.graph_layout import lay_out
from callfold.hotcall.replay.image.handles import Handles
from callfold.hotcall.replay.image.memory_image import BASE, MemoryImage, Op, Opcode
from callfold.hotcall.replay.image.placement import Placement, Placer
from callfold.hotcall.replay.replayable import nested_in, ocalls_of
from callfold.predict.graph_runs import GraphRun
from callfold.store import Call, Enclave
from callfold.store.plan.bundle_graph import BundleGraph
from callfold.store.trace.calls import is_synchronisation

# Maps an OCall to its [in, out] buffers that the host never reads. They often hold whatever was on
# the enclave's stack, which differs from variant to variant.
Unread = Mapping[str, Collection[str]]


@dataclass
class Assembled:
    """A variant's memory image, and where each call's outputs will be in it."""

    image: MemoryImage
    placed: dict[Call, Placement]
    measured: Sequence[Entry]  # the entries that are timed
    # The body of the last run, if its results were right. An equal run needs no second check.
    verified_body: bytes | None = None


def assemble(
    entries: Sequence[Entry], measured: range, pauses: Set[Call], handles: Handles, unread: Unread
) -> Assembled:
    """Lays out the entries, of which those with an index in `measured` are timed.

    `pauses` holds the calls before which the program was idle. The `unread` buffers are left out
    when the inputs of OCalls are compared.
    """
    assembler = _Assembler(handles, unread)
    ops: list[Op | GraphRun] = []
    for index, entry in enumerate(entries):
        if index == measured.start:
            ops.append((Opcode.START, assembler.may_wake_workers(entries[index:])))
        elif index in measured:
            ops += [(Opcode.PAUSE,) for call in calls_of(entry) if call in pauses]
        ops += assembler.graph_run(entry) if isinstance(entry, GraphRun) else assembler.call(entry)
        if index == measured.stop - 1:
            ops.append((Opcode.STOP,))
    begin_ops = dict(assembler.begin_ops())
    whole = [begin_ops[op] if isinstance(op, GraphRun) else op for op in ops]
    # The first word of the image points at the operations.
    assembler.image.write_word(BASE, assembler.image.add_ops(assembler.preamble() + whole))
    timed = entries[measured.start : measured.stop]
    return Assembled(assembler.image, assembler.placer.placed, timed)


def _as_outputs(layout: Layout, unread: Unread) -> Layout:
    def changed(ocall: Signature, p: Field) -> Field:
        is_unread = p.name in unread.get(ocall.name, ())
        return replace(p, buffer=replace(p.buffer, inward=False)) if p.buffer and is_unread else p

    ocalls = (
        replace(ocall, parameters=tuple(changed(ocall, p) for p in ocall.parameters))
        for ocall in layout.ocalls
    )
    return Layout(layout.ecalls, tuple(ocalls))


class _Assembler:
    def __init__(self, handles: Handles, unread: Unread) -> None:
        self._unread = unread
        self.image = MemoryImage()
        self.placer = Placer(self.image, handles)
        self._handles = handles
        self._graph_runs: dict[BundleGraph, list[GraphRun]] = defaultdict(list)
        self._slots: dict[Enclave, int] = {}
        self._current: Enclave | None = None

    def preamble(self) -> list[Op]:
        """Returns the operations that create every enclave that the other operations use."""
        ops: list[Op] = []
        for enclave, slot in self._slots.items():
            paths = (self.image.add(os.fsencode(p) + b"\0") for p in (enclave.path, enclave.urts))
            entry = -1 if enclave.runtime_ecall is None else enclave.runtime_ecall
            layout = self.image.add(
                pack_layout(enclave.layout and _as_outputs(enclave.layout, self._unread))
            )
            ops.append((Opcode.CREATE, slot, *paths, layout, entry))
            ocalls = enumerate(enclave.layout.ocalls if enclave.layout else ())
            ops += [(Opcode.IGNORE, n) for n, ocall in ocalls if is_synchronisation(ocall.name)]
        return ops

    def may_wake_workers(self, rest: Sequence[Entry]) -> bool:
        """Whether the player may start the workers before it makes the calls of `rest`.

        The first entry into an enclave runs its constructors. If an enclave's first call is still
        to come and made OCalls, those may be the constructors', so a worker must not enter before
        it.
        """
        calls = [call for entry in rest for call in calls_of(entry)]
        first = {call.function.enclave: call for call in reversed(calls)}
        return not any(call.children for e, call in first.items() if e not in self._slots)

    def call(self, call: Call) -> list[Op]:
        ops = self._use(call.function.enclave)
        self.placer.place(call, ops)
        ecall_op = self._ecall_op(call, ops)
        return [*ops, *self._expect([call]), ecall_op]

    def graph_run(self, graph_run: GraphRun) -> list[Op | GraphRun]:
        """Returns the operations of a graph run, and of the program's own calls that follow it.

        The `GraphRun` itself stands in the list as a placeholder for its BEGIN_AHEAD operation,
        which `begin_ops` supplies later.
        """
        self._graph_runs[graph_run.graph].append(graph_run)
        ahead, made = {c for each in graph_run.rounds for c in each.values()}, set(graph_run.made)
        before, ops = self._use(graph_run.calls[0].function.enclave), list[Op]()
        for call in graph_run.calls:
            self.placer.place(call, before if call in ahead else ops)
            ecall_op = self._ecall_op(call, ops)
            ops += [ecall_op] if call in made else [*self._expect([call]), ecall_op]
        return [*before, *self._expect(graph_run.made), graph_run, *ops, (Opcode.END_AHEAD,)]

    def begin_ops(self) -> Iterator[tuple[GraphRun, Op]]:
        """Lays out the graphs, and yields each graph run with its BEGIN_AHEAD operation.

        All runs of a graph share one layout, so this can be done only when all of them are known.
        """
        for graph_runs in self._graph_runs.values():
            ops = lay_out(graph_runs, self.image, self.placer, self._handles)
            yield from zip(graph_runs, ops, strict=True)

    def _ecall_op(self, call: Call, ops: list[Op]) -> Op:
        """Adds the call's struct and returns its ECALL operation. Handle moves go to `ops`."""
        placement = self.placer.placed[call]
        placement.result = self.placer.struct(call, ops)
        placement.report = self.image.add_words([0, 0])
        return Opcode.ECALL, call.function.number, placement.result, placement.report

    def _use(self, enclave: Enclave) -> list[Op]:
        """Returns the operation that switches to the enclave, unless it is the current one."""
        if enclave is self._current:
            return []
        self._current = enclave
        return [(Opcode.USE, self._slots.setdefault(enclave, len(self._slots)))]

    def _expect(self, calls: Sequence[Call]) -> list[Op]:
        """Returns the operation that tells the player which OCalls the calls will make, if any."""
        script = []
        for call in calls:
            for ocall in ocalls_of(call):
                digest = self.image.add_words([0])
                self.placer.placed[call].ocall_digests.append(digest)
                answer = self.image.add_ops(self._answer(ocall))
                script.append((Opcode.OCALL, ocall.function.number, digest, answer))
        return [(Opcode.EXPECT, self.image.add_ops(script))] if script else []

    def _answer(self, ocall: Call) -> list[Op]:
        """Returns the operations that make an OCall's nested ECalls and set its outputs."""
        ops = [op for nested in nested_in(ocall) for op in self.call(nested)]
        ops += self._use(ocall.function.enclave)
        signature = ocall.function.signature
        assert signature
        given = [(0, signature.result.size)] if signature.result else []
        if signature.errno_offset is not None:
            given.append((signature.errno_offset, 4))
        for offset, size in given:
            ops.append((Opcode.GIVE, offset, self.image.add(ocall.arguments[offset:][:size]), size))
        for index, parameter in enumerate(signature.parameters):
            if contents := ocall.contents(parameter, after=True):
                data = self.image.add(contents.payload or b"", contents.size)
                ops.append((Opcode.GIVE_BUFFER, index, data, contents.size))
        return ops
