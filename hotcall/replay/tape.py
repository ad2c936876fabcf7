"""The memory image that the player runs. Its layout is in hotcall/player/player.h."""

import struct
from collections.abc import Iterable, Sequence
from enum import IntEnum, IntFlag
from typing import NamedTuple

from callfold.edl.layout import WORD_MASK

BASE = 0x5500_0000_0000
_HEADER = struct.Struct("<9Q128s")
_PLAN, _TALLIES, _MODE = (BASE + 8 * word for word in (1, 2, 3))


class Code(IntEnum):
    RETURN = 0
    CREATE = 1
    USE = 2
    START = 3
    PAUSE = 4
    STOP = 5
    MOVE = 6
    ECALL = 7
    GRAPH = 8
    INVALIDATE = 9
    EXPECT = 10
    OCALL = 11
    GIVE = 12
    GIVE_BUFFER = 13
    IGNORE = 14


class Mode(IntFlag):
    WARM = 0
    COLD = 1
    TIME_CALLS = 2
    HOT_GRAPHS = 4


Op = tuple[int, ...]


class Totals(NamedTuple):
    nanoseconds: int
    cpu_nanoseconds: int
    transitions: int
    crossings: int
    unexpected_ocalls: int
    backend: str


class Tape:
    """Everything in it is 8-byte aligned, and named by the address that it will have."""

    def __init__(self, image: bytes = bytes(_HEADER.size)) -> None:
        self.image = bytearray(image)

    @property
    def end(self) -> int:
        return BASE + len(self.image)

    def add(self, data: bytes, size: int = 0) -> int:
        """Append `data`, with zeroes up to `size`."""
        address = self.end
        self.image += data.ljust(-(-max(size, len(data)) // 8) * 8, b"\0")
        return address

    def add_words(self, words: Sequence[int]) -> int:
        return self.add(struct.pack(f"<{len(words)}Q", *[word & WORD_MASK for word in words]))

    def add_ops(self, ops: Iterable[Op]) -> int:
        return self.add_words(
            [w for op in (*ops, (Code.RETURN,)) for w in (*op, *[0] * (7 - len(op)))]
        )

    def write_word(self, address: int, word: int) -> None:
        struct.pack_into("<Q", self.image, address - BASE, word)

    def read(self, address: int, size: int) -> bytes:
        return bytes(self.image[address - BASE : address - BASE + size])

    def number(self, address: int, size: int = 8) -> int:
        return int.from_bytes(self.read(address, size), "little")

    def set_up(self, plan: bytes, tallies_size: int, mode: Mode) -> "Tape":
        """A copy that is ready to run. Without a plan, the engine is left out."""
        tape = Tape(bytes(self.image))
        tape.write_word(_PLAN, tape.add(plan) if plan else 0)
        tape.write_word(_TALLIES, tape.add(b"", tallies_size))
        tape.write_word(_MODE, mode)
        return tape

    @property
    def body(self) -> bytes:
        """What the calls were given and gave."""
        return bytes(self.image[_HEADER.size : (self.number(_PLAN) or self.end) - BASE])

    @property
    def tallies(self) -> bytes:
        return bytes(self.image[self.number(_TALLIES) - BASE :])

    @property
    def totals(self) -> Totals:
        *figures, backend = _HEADER.unpack_from(self.image)[4:]
        return Totals._make([*figures, backend.rstrip(b"\0").decode()])
