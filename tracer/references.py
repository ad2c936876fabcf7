"""Who may refer to a function. It scans bytes, not instructions, and so can find too much."""

from functools import cached_property

import numpy as np

from callfold.store.arrays import Ints
from callfold.tracer.binary import Binary

_LEA, _JUMP, _SHORT_JUMP, _TWO_BYTE_OPCODE = 0x8D, 0xE9, 0xEB, 0x0F


class References:
    def __init__(self, binary: Binary) -> None:
        self._binary = binary
        self._taken: dict[int, bool] = {}

    def is_taken(self, function: int) -> bool:
        """Whether a pointer to it can exist: in data, a relocation, an export or an operand."""
        if function not in self._taken:
            word = (function & 0xFFFFFFFF).to_bytes(4, "little")
            stored = any(word in data for data in self._binary.loaded)
            self._taken[function] = stored or any(function in loads for loads in self._loads)
        return self._taken[function]

    def jumps_to(self, function: int) -> list[int]:
        return [int(at) for sources, targets in self._jumps for at in sources[targets == function]]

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
    """The addresses of these displacements, which end their instructions, and where they lead."""
    offsets = offsets[offsets + width <= len(code)]
    displacements = code[offsets[:, None] + np.arange(width)].view(f"<i{width}")[:, 0]
    return base + offsets, base + offsets + width + displacements
