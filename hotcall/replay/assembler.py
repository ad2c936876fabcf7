"""Turns a schedule of calls and graphs into the tape of one variant."""

import os
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field

from callfold.edl import Field
from callfold.edl.packed import pack_layout
from callfold.hotcall.replay.compiler import Program
from callfold.hotcall.replay.handles import Handles
from callfold.hotcall.replay.placement import Placement, Placer, string_size
from callfold.hotcall.replay.replayable import nested_in, ocalls_of
from callfold.hotcall.replay.schedule import Entry, calls_of
from callfold.hotcall.replay.tape import BASE, Code, Op, Tape
from callfold.store import Bundle, Call, Enclave
from callfold.store.calls import is_synchronisation
from callfold.store.coverage import Instance

_NODE_BYTES = 24


@dataclass(frozen=True)
class Assembled:
    tape: Tape
    placed: dict[Call, Placement]
    measured: list[Call]
    agreeing: list[bytes] = field(default_factory=list)  # the last run, if its results were right


def assemble(
    schedule: Sequence[Entry],
    measured: range,
    pauses: Set[Call],
    handles: Handles,
    programs: Mapping[Bundle, Program],
    invalidators: Set[str],
) -> Assembled:
    """`measured` is a range of the schedule's indices. The program was idle before `pauses`."""
    assembler = _Assembler(handles, programs, invalidators)
    ops: list[Op] = []
    for index, entry in enumerate(schedule):
        if index == measured.start:
            ops.append((Code.START, assembler.may_wake(schedule[index:])))
        elif index in measured:
            ops += [(Code.PAUSE,) for call in calls_of(entry) if call in pauses]
        ops += assembler.graph(entry) if isinstance(entry, Instance) else assembler.call(entry)
        ops += [(Code.STOP,)] * (index == measured.stop - 1)
    assembler.tape.write_word(BASE, assembler.tape.add_ops(assembler.preamble() + ops))
    timed = [call for index in measured for call in calls_of(schedule[index])]
    return Assembled(assembler.tape, assembler.placer.placed, timed)


class _Assembler:
    def __init__(
        self, handles: Handles, programs: Mapping[Bundle, Program], invalidators: Set[str]
    ) -> None:
        self.tape = Tape()
        self.placer = Placer(self.tape, handles)
        self._programs = {
            bundle: (program, self.tape.add(program.nodes), self.tape.add_words(program.values))
            for bundle, program in programs.items()
        }
        self._invalidators = invalidators
        self._slots: dict[Enclave, int] = {}
        self._current: Enclave | None = None

    def preamble(self) -> list[Op]:
        ops: list[Op] = []
        for enclave, slot in self._slots.items():
            paths = (self.tape.add(os.fsencode(p) + b"\0") for p in (enclave.path, enclave.urts))
            entry = -1 if enclave.runtime_ecall is None else enclave.runtime_ecall
            layout = self.tape.add(pack_layout(enclave.layout))
            ops.append((Code.CREATE, slot, *paths, layout, entry))
            ocalls = enumerate(enclave.layout.ocalls if enclave.layout else ())
            ops += [(Code.IGNORE, n) for n, ocall in ocalls if is_synchronisation(ocall.name)]
        return ops

    def may_wake(self, rest: Sequence[Entry]) -> bool:
        """Not if a worker's entry could run constructors whose OCalls a later call expects."""
        calls = [call for entry in rest for call in calls_of(entry)]
        first = {call.function.enclave: call for call in reversed(calls)}
        return not any(call.children for e, call in first.items() if e not in self._slots)

    def call(self, call: Call) -> list[Op]:
        ops = self._use(call.function.enclave)
        placement = self.placer.place(call, ops)
        placement.result = self.placer.struct(call, ops)
        placement.report = self.tape.add_words([0, 0])
        request = (Code.ECALL, call.function.number, placement.result, placement.report)
        return [*ops, *self._expect([call]), request]

    def graph(self, instance: Instance) -> list[Op]:
        program, nodes, values = self._programs[instance.bundle]
        ops = self._use(instance.calls[0].function.enclave)
        words: list[int] = []
        supplied: list[tuple[Call, list[tuple[Field, int]]]] = []
        for choice in instance.choices:
            if isinstance(choice, int):
                words.append(choice)
                continue
            step, call = choice
            self.placer.place(call, ops)
            supplied.append((call, []))
            for parameter in call.parameters:
                source = step.arguments.get(parameter.name)
                if source is None or source.previous:
                    supplied[-1][1].append((parameter, len(words)))
                    words.append(self.placer.word(call, parameter))
                words += string_size(call, parameter)
            for listed in program.listed.get(step, []):
                start = max(self.placer.address(call, listed) - BASE, 0)
                words.append(start // (8 if listed.buffer and listed.buffer.size == 8 else 4))

        inputs = self.tape.add_words(words)
        for call, moves in supplied:
            ops += self._remap(call, moves, inputs)
        report, results = self.tape.add_words([0, 0]), self.tape.end
        for call in instance.calls:
            self.placer.placed[call].report = report
            if call.result is not None:
                self.placer.placed[call].result = self.tape.add_words([0])
        size = self.tape.end - BASE
        lists = [inputs, len(words), 8, results, (self.tape.end - results) // 8, 8]
        lists += [BASE, size // 4, 4, BASE, size // 8, 8]
        counts = [len(program.nodes) // _NODE_BYTES, len(program.values), len(lists) // 3]
        wire = self.tape.add_words([nodes, values, self.tape.add_words(lists), *counts])
        ops += [*self._expect(instance.calls), (Code.GRAPH, wire, report)]
        changing = (call for call in instance.calls if call.name in self._invalidators)
        return ops + [op for call in changing for op in self._invalidate(call)]

    def _use(self, enclave: Enclave) -> list[Op]:
        if enclave is self._current:
            return []
        self._current = enclave
        return [(Code.USE, self._slots.setdefault(enclave, len(self._slots)))]

    def _remap(self, call: Call, moves: list[tuple[Field, int]], words: int) -> list[Op]:
        scalars = ((parameter, index) for parameter, index in moves if not parameter.buffer)
        return [op for p, index in scalars for op in self.placer.remap(call, p, words + 8 * index)]

    def _expect(self, calls: Sequence[Call]) -> list[Op]:
        script = []
        for call in calls:
            for ocall in ocalls_of(call):
                digest = self.tape.add_words([0])
                self.placer.placed[call].ocall_digests.append(digest)
                answer = self.tape.add_ops(self._answer(ocall))
                script.append((Code.OCALL, ocall.function.number, digest, answer))
        return [(Code.EXPECT, self.tape.add_ops(script))] if script else []

    def _answer(self, ocall: Call) -> list[Op]:
        ops = [op for nested in nested_in(ocall) for op in self.call(nested)]
        ops += self._use(ocall.function.enclave)
        signature = ocall.function.signature
        assert signature
        given = [(0, signature.result.size)] if signature.result else []
        given += [] if signature.errno_offset is None else [(signature.errno_offset, 4)]
        for offset, size in given:
            ops.append((Code.GIVE, offset, self.tape.add(ocall.arguments[offset:][:size]), size))
        for index, parameter in enumerate(signature.parameters):
            if contents := ocall.contents(parameter, after=True):
                data = self.tape.add(contents.payload or b"", contents.size)
                ops.append((Code.GIVE_BUFFER, index, data, contents.size))
        return ops

    def _invalidate(self, call: Call) -> list[Op]:
        """The engine reads a struct, which a call in a graph does not have."""
        ops: list[Op] = []
        ms = self.placer.struct(call, ops)
        if result := call.function.signature and call.function.signature.result:
            ops.append((Code.MOVE, ms, self.placer.placed[call].result, result.size))
        return [*ops, (Code.INVALIDATE, call.function.number, ms)]
