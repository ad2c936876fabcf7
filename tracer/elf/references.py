"""Finds the places in a binary that may call, jump to or point to a function.

It scans bytes without decoding instructions, so it can report places that are not references.
"""

from functools import cached_property

import numpy as np

from callfold.arrays import Ints
from callfold.tracer.elf.binary import Binary

_LEA, _CALL, _JUMP, _SHORT_JUMP, _TWO_BYTE_OPCODE = 0x8D, 0xE8, 0xE9, 0xEB, 0x0F
_INDIRECT, _THROUGH_RIP = 0xFF, (0x15, 0x25)  # an opcode; the ModRM bytes of a call and a jump


class References:
    def __init__(self, binary: Binary) -> None:
        self._binary = binary
        self._taken: dict[int, bool] = {}

    def is_address_taken(self, function: int) -> bool:
        """Returns whether data, a relocation, an export or an operand may point to `function`."""
        if function not in self._taken:
            word = (function & 0xFFFFFFFF).to_bytes(4, "little")
            stored = any(word in data for data in self._binary.loaded)
            self._taken[function] = stored or any(function in loads for loads in self._loads)
        return self._taken[function]

    def jumps_to(self, function: int) -> list[int]:
        return [int(at) for sources, targets in self._jumps for at in sources[targets == function]]

    def calls_of(self, function: int) -> list[int]:
        return [int(at) for sources, targets in self._calls for at in sources[targets == function]]

    def uses_of_slot(self, slot: int) -> list[int]:
        """Returns the calls and jumps that go through a slot of the GOT."""
        return [int(at) for sources, slots in self._slot_uses for at in sources[slots == slot]]

    @cached_property
    def _calls(self) -> list[tuple[Ints, Ints]]:
        return [
            _relative(base, code, np.flatnonzero(code == _CALL) + 1, 4) for base, code in self._code
        ]

    @cached_property
    def _slot_uses(self) -> list[tuple[Ints, Ints]]:
        found = []
        for base, code in self._code:
            indirect = (code[:-1] == _INDIRECT) & np.isin(code[1:], _THROUGH_RIP)
            found.append(_relative(base, code, np.flatnonzero(indirect) + 2, 4))
        return found

    @cached_property
    def _code(self) -> list[tuple[int, Ints]]:
        return [(base, np.frombuffer(data, np.uint8)) for base, data in self._binary.code()]

    @cached_property
    def _loads(self) -> list[Ints]:
        found = []
        for base, code in self._code:
            rip_relative = (code[:-1] == _LEA) & (code[1:] & 0xC7 == 0x05)
            found.append(_relative(base, code, np.flatnonzero(rip_relative) + 2, 4)[1])
        return found

    @cached_property
    def _jumps(self) -> list[tuple[Ints, Ints]]:
        found = []
        for base, code in self._code:
            far = code[1:] == _JUMP
            far |= (code[:-1] == _TWO_BYTE_OPCODE) & (code[1:] & 0xF0 == 0x80)
            near = (code == _SHORT_JUMP) | (code & 0xF0 == 0x70)
            found.append(_relative(base, code, np.flatnonzero(far) + 2, 4))
            found.append(_relative(base, code, np.flatnonzero(near) + 1, 1))
        return found


def _relative(base: int, code: Ints, offsets: Ints, width: int) -> tuple[Ints, Ints]:
    """Returns the addresses of the displacements at `offsets`, and the addresses that they lead to.
    Each displacement must be the last field of its instruction."""
    offsets = offsets[offsets + width <= len(code)]
    displacements = code[offsets[:, None] + np.arange(width)].view(f"<i{width}")[:, 0]
    return base + offsets, base + offsets + width + displacements
