"""Turns a schedule of calls and graphs into the tape of one variant."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from callfold.edl import Field
from callfold.edl.packed import pack_layout
from callfold.hotcall.compiler import Program
from callfold.hotcall.handles import Handles
from callfold.hotcall.placement import Placement, Placer, string_size
from callfold.hotcall.replayable import nested_in, ocalls_of, with_nested
from callfold.hotcall.schedule import Entry, calls_of
from callfold.hotcall.tape import BASE, Code, Op, Tape
from callfold.store import Bundle, Call, Enclave, Memo
from callfold.store.calls import is_synchronisation
from callfold.store.coverage import Instance

_NODE_BYTES = 24


@dataclass(frozen=True)
class Assembled:
    tape: Tape
    placed: dict[Call, Placement]


def assemble(
    schedule: Sequence[Entry],
    measured: range,
    handles: Handles,
    programs: Mapping[Bundle, Program],
    memos: Sequence[Memo],
    *,
    hot: bool,
) -> Assembled:
    """`measured` is a range of the schedule's indices."""
    assembler = _Assembler(handles, programs, memos, hot=hot)
    ops: list[Op] = []
    for index, entry in enumerate(schedule):
        if index == measured.start:
            ops.append((Code.START, assembler.may_wake(schedule[index:])))
        ops += assembler.graph(entry) if isinstance(entry, Instance) else assembler.call(entry)
        ops += [(Code.STOP,)] * (index == measured.stop - 1)
    assembler.tape.write_word(BASE, assembler.tape.add_ops(assembler.preamble() + ops))
    return Assembled(assembler.tape, assembler.placer.placed)


class _Assembler:
    def __init__(
        self,
        handles: Handles,
        programs: Mapping[Bundle, Program],
        memos: Sequence[Memo],
        *,
        hot: bool,
    ) -> None:
        self.tape = Tape()
        self.placer = Placer(self.tape, handles)
        self._programs = {
            bundle: (program, self.tape.add(program.nodes), self.tape.add_words(program.values))
            for bundle, program in programs.items()
        }
        self._memos = memos
        self._hot = hot
        self._slots: dict[Enclave, int] = {}
        self._current: Enclave | None = None
        self._caches: dict[tuple[Enclave, Memo], list[int]] = {}  # slot, key bytes, value bytes

    def preamble(self) -> list[Op]:
        ops: list[Op] = []
        for enclave, slot in self._slots.items():
            paths = (self.tape.add(os.fsencode(p) + b"\0") for p in (enclave.path, enclave.urts))
            entry = -1 if enclave.runtime_ecall is None else enclave.runtime_ecall
            layout = self.tape.add(pack_layout(enclave.layout))
            ops.append((Code.CREATE, slot, *paths, layout, entry, self._hot))
            ocalls = enumerate(enclave.layout.ocalls if enclave.layout else ())
            ops += [(Code.IGNORE, n) for n, ocall in ocalls if is_synchronisation(ocall.name)]
        for (_, memo), (slot, *sizes) in self._caches.items():
            ops.append((Code.CACHE, slot, memo.entries, *sizes, memo.policy == "lru"))
        return ops

    def may_wake(self, rest: Sequence[Entry]) -> bool:
        """Not if a worker's entry could run constructors whose OCalls a later call expects."""
        calls = [call for entry in rest for call in calls_of(entry)]
        first = {call.function.enclave: call for call in reversed(calls)}
        return not any(call.children for e, call in first.items() if e not in self._slots)

    def call(self, call: Call) -> list[Op]:
        ops = self._use(call.function.enclave)
        placement = self.placer.place(call, ops)
        making: list[Op] = []
        request: Op
        # The result, or the struct that starts with it, directly follows the written buffers.
        if self._hot and call.is_foldable and call.function.enclave.runtime_ecall is not None:
            placement.result = self.tape.add_words([0])
            words: list[int] = []
            moves = []
            for parameter in call.parameters:
                moves.append((parameter, len(words)))
                words += [self.placer.word(call, parameter), *string_size(call, parameter)]
            arguments = self.tape.add_words(words)
            making += self._remap(call, moves, arguments)
            request = (Code.HOT, call.function.number, arguments, len(words), placement.result)
        else:
            placement.result = self.placer.struct(call, making)
            request = (Code.ECALL, call.function.number, placement.result)
        placement.status = self.tape.add_words([0])  # a cache hit leaves it as success
        making += [*self._expect([call]), (*request, placement.status)]
        return ops + self._cached(call, placement, making) + self._invalidate([call])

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
        results, status = self.tape.end + 8, self.tape.add_words([0])
        for call in instance.calls:
            self.placer.placed[call].status = status
            if call.result is not None:
                self.placer.placed[call].result = self.tape.add_words([0])
        size = self.tape.end - BASE
        lists = [inputs, len(words), 8, results, (self.tape.end - results) // 8, 8]
        lists += [BASE, size // 4, 4, BASE, size // 8, 8]
        counts = [len(program.nodes) // _NODE_BYTES, len(program.values), len(lists) // 3]
        wire = self.tape.add_words([nodes, values, self.tape.add_words(lists), *counts])
        ops += [*self._expect(instance.calls), (Code.GRAPH, wire, status)]
        return ops + self._invalidate(instance.calls)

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

    def _cached(self, call: Call, placement: Placement, making: list[Op]) -> list[Op]:
        memo = next((memo for memo in self._memos if memo.call == call.name), None)
        if memo is None or not call.is_cacheable:
            return making
        result = call.function.signature and call.function.signature.result
        key = _key(call)
        value_size = placement.result + (result.size if result else 0) - placement.outputs
        cache = self._caches.setdefault((call.function.enclave, memo), [len(self._caches), 0, 0])
        cache[1:] = max(cache[1], len(key)), max(cache[2], value_size)
        operands = (cache[0], self.tape.add(key), len(key), placement.outputs, value_size)
        return [(Code.FIND, *operands, len(making) + 1), *making, (Code.STORE, *operands)]

    def _invalidate(self, calls: Sequence[Call]) -> list[Op]:
        made = {(each.function.enclave, each.name) for call in calls for each in with_nested(call)}
        return [
            (Code.CLEAR, slot)
            for (enclave, memo), (slot, _, _) in self._caches.items()
            if any((enclave, by.call) in made for by in memo.invalidated_by)
        ]


def _key(call: Call) -> bytes:
    """Every input, whole."""
    parts = []
    for parameter in call.parameters:
        if not parameter.buffer:
            parts.append(call.arguments[parameter.offset :][: parameter.size])
        elif contents := call.contents(parameter, after=False):
            parts += [
                contents.size.to_bytes(8, "little"),
                (contents.payload or b"").ljust(contents.size, b"\0"),
            ]
        else:
            parts.append(b"\xfe" * 8 if parameter.bits(call.arguments) else b"\xff" * 8)
    return b"".join(parts)
