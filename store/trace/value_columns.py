"""Reads the arguments and results of many calls of one function as NumPy columns."""

import numpy as np
from numpy.typing import NDArray

from callfold.arrays import Ints
from callfold.edl import Field
from callfold.store.trace.call_table import CallTable

Numbers = NDArray[np.int64]
_MULTIPLIER = np.int64(0x2545F4914F6CDD1D)


class ValueColumns:
    """The marshalling structs of some rows, whose size is `size`, and a hash of their buffers."""

    def __init__(self, table: CallTable, rows: Ints, size: int) -> None:
        structs, hashes = bytearray(), []
        for arguments, buffers in table.values(rows):
            structs += arguments or bytes(size)
            hashes.append(hash(buffers))
        self._structs = np.frombuffer(structs, np.uint8).reshape(len(rows), size)
        self.buffers: Numbers = np.array(hashes, np.int64)

    def number(self, field: Field) -> Numbers:
        """Returns a value as a graph sees it: widened to 64 bits by its type, then read as signed.

        A struct of over 8 bytes gives a hash.
        """
        words = np.zeros((len(self._structs), -(-field.size // 8) * 8), np.uint8)
        words[:, : field.size] = self._structs[:, field.offset : field.offset + field.size]
        numbers = hashed(len(words), list(words.view(np.int64).T))
        unused = 64 - 8 * field.size
        return numbers << unused >> unused if field.kind == "int" and unused > 0 else numbers


def hashed(n_rows: int, columns: list[Numbers]) -> Numbers:
    """Returns one number for each row. That of a single column is its value."""
    mixed = np.zeros(n_rows, np.int64)
    for column in columns:
        mixed = mixed * _MULTIPLIER + column
    return mixed
