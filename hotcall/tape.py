"""The memory image that the player runs. Its layout is in player/player.h."""

import struct
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

from callfold.edl.layout import WORD_MASK

BASE = 0x5500_0000_0000
_HEADER = struct.Struct("<5Q128s")


class Code(IntEnum):
    RETURN = 0
    CREATE = 1
    USE = 2
    START = 3
    STOP = 4
    MOVE = 5
    ECALL = 6
    HOT = 7
    GRAPH = 8
    CACHE = 9
    FIND = 10
    STORE = 11
    CLEAR = 12
    EXPECT = 13
    OCALL = 14
    GIVE = 15
    GIVE_BUFFER = 16
    IGNORE = 17


Op = tuple[int, ...]


class Totals(NamedTuple):
    nanoseconds: int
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
        return self.add(struct.pack(f"<{len(words)}Q", *(word & WORD_MASK for word in words)))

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

    @property
    def totals(self) -> Totals:
        _, nanoseconds, transitions, crossings, unexpected, backend = _HEADER.unpack_from(
            self.image
        )
        return Totals(
            nanoseconds, transitions, crossings, unexpected, backend.rstrip(b"\0").decode()
        )
