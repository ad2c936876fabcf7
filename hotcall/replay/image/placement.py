"""Places a call's arguments and buffers in a memory image, and notes where its outputs will be."""

from dataclasses import dataclass, field

from callfold.edl import Field
from callfold.hotcall.replay.image.handles import HandleLocation, Handles
from callfold.hotcall.replay.image.memory_image import MemoryImage, Op, Opcode
from callfold.store import Call


@dataclass(slots=True)
class Placement:
    """The addresses of one call's data in the image."""

    report: int = 0  # two words, where the player writes the call's status and its time
    result: int = 0  # the marshalling struct, which begins with the result
    buffers: dict[Field, tuple[int, int]] = field(default_factory=dict)  # address and size
    ocall_digests: list[int] = field(default_factory=list)  # a digest of each OCall's inputs


class Placer:
    def __init__(self, image: MemoryImage, handles: Handles) -> None:
        self.placed: dict[Call, Placement] = {}
        self._image = image
        self._handles = handles

    def place(self, call: Call, ops: list[Op]) -> Placement:
        """Adds the call's buffers to the image, and to `ops` the moves that put handles in them."""
        placement = self.placed[call] = Placement()
        for parameter in call.parameters:
            if parameter.buffer:
                self._place_buffer(call, parameter, placement, ops)
        return placement

    def _place_buffer(self, call: Call, buffer: Field, placement: Placement, ops: list[Op]) -> None:
        before = call.contents(buffer, after=False)
        if contents := before or call.contents(buffer, after=True):
            address = self._image.add((before and before.payload) or b"", contents.size)
            placement.buffers[buffer] = address, contents.size
            ops += self.remap(call, buffer, address)

    def struct(self, call: Call, ops: list[Op]) -> int:
        """Adds a placed call's marshalling struct with its result zeroed, and returns its address.

        The moves that put handles into the struct are added to `ops`.
        """
        result = call.function.signature and call.function.signature.result
        skipped = result.size if result else 0
        address = self._image.add(bytes(skipped) + call.arguments[skipped:])
        for parameter in call.parameters:
            if parameter.buffer:
                self._image.write_word(address + parameter.offset, self.address(call, parameter))
            else:
                ops += self.remap(call, parameter, address + parameter.offset)
        return address if call.arguments else 0

    def address(self, call: Call, buffer: Field) -> int:
        return self.placed[call].buffers.get(buffer, (0, 0))[0]

    def remap(self, call: Call, parameter: Field, address: int) -> list[Op]:
        """Returns the moves that copy the fresh enclave's handles into an argument at `address`."""
        return [
            (Opcode.MOVE, address + use.offset, source, use.size)
            for use, issuer in self._handles.uses[call].items()
            if use.field is parameter and (source := self.locate(issuer))
        ]

    def locate(self, output: HandleLocation) -> int:
        """Returns the address at which an output will be, or 0 if its call is not placed yet."""
        placement = self.placed.get(output.call)
        if placement is None:
            return 0
        if output.field.buffer:
            return placement.buffers[output.field][0] + output.offset
        return placement.result


def string_size(call: Call, string: Field) -> int:
    """Returns the size of a copied string, which has its own member in the marshalling struct."""
    assert string.buffer
    return int.from_bytes(call.arguments[string.buffer.length_offset :][:8], "little")
