"""The memory image that the player runs. Its layout is in hotcall/player/player.h."""

import struct
from collections.abc import Iterable, Sequence
from enum import IntEnum, IntFlag
from typing import NamedTuple

from callfold.edl.marshalling.layout import WORD_MASK
from callfold.hotcall.run.tally import TALLY

BASE = 0x5500_0000_0000  # the address at which the player maps the image
_OP_WORDS = 7  # an opcode and six operands
_HEADER = struct.Struct("<10Q128s")
# The addresses of the header's fields that `set_up` fills in.
_PLAN, _TALLIES, _N_TALLIES, _MODE = (BASE + 8 * word for word in (1, 2, 3, 4))


class Opcode(IntEnum):
    RETURN = 0
    CREATE = 1
    USE = 2
    START = 3
    PAUSE = 4
    STOP = 5
    MOVE = 6
    ECALL = 7
    BEGIN_AHEAD = 8
    END_AHEAD = 9
    EXPECT = 10
    OCALL = 11
    GIVE = 12
    GIVE_BUFFER = 13
    IGNORE = 14


class Mode(IntFlag):
    WARM = 0
    COLD = 1
    TIME_CALLS = 2
    ALL_HOT = 4


Op = tuple[int, ...]  # an opcode, followed by its operands


class PlayerTotals(NamedTuple):
    nanoseconds: int
    cpu_nanoseconds: int
    transitions: int
    crossings: int
    unexpected_ocalls: int
    backend: str


class MemoryImage:
    """The player's memory, before a run or after it.

    Every item is 8-byte aligned, and is referred to by the address that it has in the player.
    """

    def __init__(self, data: bytes = bytes(_HEADER.size)) -> None:
        self.data = bytearray(data)

    @property
    def end(self) -> int:
        return BASE + len(self.data)

    def add(self, data: bytes, size: int = 0) -> int:
        """Appends `data`, padded with zeroes to at least `size`, and returns its address."""
        address = self.end
        self.data += data.ljust(-(-max(size, len(data)) // 8) * 8, b"\0")
        return address

    def add_words(self, words: Sequence[int]) -> int:
        return self.add(struct.pack(f"<{len(words)}Q", *[word & WORD_MASK for word in words]))

    def add_ops(self, ops: Iterable[Op]) -> int:
        """Appends the operations and a final RETURN, and returns the address of the first."""
        words: list[int] = []
        for op in (*ops, (Opcode.RETURN,)):
            words += op
            words += [0] * (_OP_WORDS - len(op))
        return self.add_words(words)

    def write_word(self, address: int, word: int) -> None:
        struct.pack_into("<Q", self.data, address - BASE, word)

    def read(self, address: int, size: int) -> bytes:
        return bytes(self.data[address - BASE : address - BASE + size])

    def number(self, address: int, size: int = 8) -> int:
        return int.from_bytes(self.read(address, size), "little")

    def set_up(self, plan: bytes, tallies: bytes, mode: Mode) -> "MemoryImage":
        """Returns a copy that is ready to run. With an empty `plan`, calls bypass the engine."""
        copy = MemoryImage(bytes(self.data))
        copy.write_word(_PLAN, copy.add(plan) if plan else 0)
        copy.write_word(_TALLIES, copy.add(tallies))
        copy.write_word(_N_TALLIES, len(tallies) // TALLY.size)
        copy.write_word(_MODE, mode)
        return copy

    @property
    def body(self) -> bytes:
        """The calls' inputs and outputs: everything between the header and the packed plan."""
        return bytes(self.data[_HEADER.size : (self.number(_PLAN) or self.end) - BASE])

    @property
    def tallies(self) -> bytes:
        return bytes(self.data[self.number(_TALLIES) - BASE :])

    @property
    def totals(self) -> PlayerTotals:
        *figures, backend = _HEADER.unpack_from(self.data)[5:]
        return PlayerTotals._make([*figures, backend.rstrip(b"\0").decode()])
