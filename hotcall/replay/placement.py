"""Lays out one call's buffers and arguments on a tape, and remembers where its outputs will be."""

from dataclasses import dataclass, field

from callfold.edl import Field
from callfold.hotcall.replay.handles import Handles, Spot
from callfold.hotcall.replay.tape import Code, Op, Tape
from callfold.store import Call


@dataclass(slots=True)
class Placement:
    report: int = 0  # its status, and then its time; the calls of a graph share one
    result: int = 0
    buffers: dict[Field, tuple[int, int]] = field(default_factory=dict)  # address and size
    ocall_digests: list[int] = field(default_factory=list)


class Placer:
    def __init__(self, tape: Tape, handles: Handles) -> None:
        self.placed: dict[Call, Placement] = {}
        self._tape = tape
        self._handles = handles

    def place(self, call: Call, ops: list[Op]) -> Placement:
        """Add the call's buffers."""
        placement = self.placed[call] = Placement()
        for parameter in call.parameters:
            if parameter.buffer:
                self._place_buffer(call, parameter, placement, ops)
        return placement

    def _place_buffer(self, call: Call, buffer: Field, placement: Placement, ops: list[Op]) -> None:
        before = call.contents(buffer, after=False)
        if contents := before or call.contents(buffer, after=True):
            address = self._tape.add((before and before.payload) or b"", contents.size)
            placement.buffers[buffer] = address, contents.size
            ops += self.remap(call, buffer, address)

    def struct(self, call: Call, ops: list[Op]) -> int:
        """Add the marshalling struct of a call that is placed, without its recorded result."""
        result = call.function.signature and call.function.signature.result
        skipped = result.size if result else 0
        address = self._tape.add(bytes(skipped) + call.arguments[skipped:])
        for parameter in call.parameters:
            if parameter.buffer:
                self._tape.write_word(address + parameter.offset, self.address(call, parameter))
            else:
                ops += self.remap(call, parameter, address + parameter.offset)
        return address if call.arguments else 0

    def address(self, call: Call, buffer: Field) -> int:
        return self.placed[call].buffers.get(buffer, (0, 0))[0]

    def word(self, call: Call, parameter: Field) -> int:
        """An argument as the runtime takes it."""
        if parameter.buffer:
            return self.address(call, parameter)
        if parameter.size > 8:
            return self._tape.add(call.arguments[parameter.offset :][: parameter.size])
        return parameter.bits(call.arguments)

    def remap(self, call: Call, parameter: Field, address: int) -> list[Op]:
        """The moves that put the live handles into an argument at `address`."""
        return [
            (Code.MOVE, address + use.offset, source, use.size)
            for use, origin in self._handles.uses[call].items()
            if use.field is parameter and (source := self.locate(origin))
        ]

    def locate(self, output: Spot) -> int:
        """Where an output will be; 0 if its call has no place yet."""
        placement = self.placed.get(output.call)
        if placement is None:
            return 0
        if output.field.buffer:
            return placement.buffers[output.field][0] + output.offset
        return placement.result


def string_size(call: Call, parameter: Field) -> list[int]:
    """The extra argument that follows a copied string; empty for any other parameter."""
    if not (parameter.buffer and parameter.buffer.length_offset):
        return []
    return [int.from_bytes(call.arguments[parameter.buffer.length_offset :][:8], "little")]
