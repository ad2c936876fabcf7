"""Reads the table of functions and lines that Go's runtime keeps, which stripping leaves in place.

Go's code is not in the unwinder's index, so without the table a stripped program would read as
one huge function. The layouts are those of `runtime/symtab.go`, from Go 1.18 on.
"""

import os
import struct
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from callfold.store import Frame

if TYPE_CHECKING:
    from callfold.tracer.elf.binary import Binary

_HEADER = struct.Struct("<8xQ16x5Q")  # the number of functions, and the offsets of five tables
# A function's entry holds the offsets of its name, its file table and its line table, then its
# number of further value tables, and its compilation unit.
_FUNCTION = struct.Struct("<4xi12x4I")
_TEXT = 176  # where the runtime's `moduledata` holds the address of the first function
# The first is a position among a function's value tables (pcdata), and the second among its data
# (funcdata).
_INLINE_INDEX, _INLINE_TREE = 2, 3
_NO_DATA = 0xFFFFFFFF
_MAX_INLINING = 64


class _Layout(NamedTuple):
    function_size: int
    function_data: int  # where `moduledata` holds the address that a function's data is relative to
    inlined_call: struct.Struct  # holds the callee's name, and an address in the caller


_LAYOUTS = {
    b"\xf0\xff\xff\xff\0\0\1\x08": _Layout(40, 304, struct.Struct("<12xii")),  # Go 1.18 and 1.19
    b"\xf1\xff\xff\xff\0\0\1\x08": _Layout(44, 320, struct.Struct("<4xii4x")),
}


def find_go_table(binary: "Binary") -> "GoTable | None":
    """Finds the table. Returns None if the binary has no Go, or an unknown or damaged table."""
    if ".go.buildinfo" not in binary.sections:
        return None
    for magic, layout in _LAYOUTS.items():
        for table, offset in _occurrences(binary, magic):
            with suppress(struct.error):
                names = table + _HEADER.unpack_from(binary.data, offset)[1]
                for module in _pointers_to(binary, table):
                    if binary.pointer_at(module + 8) == names:
                        return GoTable(binary, layout, offset, module)
    return None


def _occurrences(binary: "Binary", pattern: bytes) -> Iterator[tuple[int, int]]:
    """Yields the address and the file offset of each occurrence of `pattern` in loaded data."""
    for segment in (segment for segment in binary.segments if segment.p_type == "PT_LOAD"):
        offset, end = segment.p_offset - 1, segment.p_offset + segment.p_filesz
        while (offset := binary.data.find(pattern, offset + 1, end)) >= 0:
            yield segment.p_vaddr + offset - segment.p_offset, offset


def _pointers_to(binary: "Binary", address: int) -> Iterator[int]:
    yield from (at for at, _ in _occurrences(binary, address.to_bytes(8, "little")))
    yield from (at for at, _, _, addend in binary.relocations if addend == address)


class GoTable:
    def __init__(self, binary: "Binary", layout: _Layout, offset: int, module: int) -> None:
        self._binary, self._data, self._layout = binary, binary.data, layout
        count, *tables = _HEADER.unpack_from(self._data, offset)
        self._names, self._units, self._files, self._values, index = (offset + t for t in tables)
        self._function_data = binary.pointer_at(module + layout.function_data)
        text = binary.pointer_at(module + _TEXT)
        rows = list(struct.iter_unpack("<II", self._data[index : index + 8 * (count + 1)]))
        self.starts = [text + start for start, _ in rows]  # the last entry is the end of Go's code
        self._functions = [index + function for _, function in rows[:-1]]

    def frames(self, address: int) -> list[Frame]:
        """Returns the frames at an address, outermost first, or none outside Go's code."""
        number = bisect_right(self.starts, address) - 1
        if not 0 <= number < len(self._functions):
            return []
        try:
            return list(self._frames(self._functions[number], address - self.starts[number]))[::-1]
        except (struct.error, IndexError):
            return []

    def _frames(self, function: int, at: int) -> Iterator[Frame]:
        """Yields the frames, innermost first. `at` is an offset from the function's start."""
        name, files, lines, n_tables, unit = _FUNCTION.unpack_from(self._data, function)

        def frame(name: int, at: int) -> Frame:
            called, line = self._string(self._names + name), self._value(lines, at)
            if line <= 0:
                return Frame(called)
            file = self._word(self._units + 4 * (unit + self._value(files, at)))
            return Frame(called, os.path.normpath(self._string(self._files + file)), line)

        tables, form = function + self._layout.function_size, self._layout.inlined_call
        has_inlining = n_tables > _INLINE_INDEX and self._data[tables - 1] > _INLINE_TREE
        tree = self._word(tables + 4 * (n_tables + _INLINE_TREE)) if has_inlining else _NO_DATA
        for _ in range(_MAX_INLINING if tree != _NO_DATA else 0):
            if (call := self._value(self._word(tables + 4 * _INLINE_INDEX), at)) < 0:
                break
            row = self._binary.read(self._function_data + tree + call * form.size, form.size)
            callee, in_caller = form.unpack(row)
            yield frame(callee, at)
            at = in_caller
        yield frame(name, at)

    def _value(self, table: int, at: int) -> int:
        """Returns a value table's value at the offset `at`, or -1 if it has none there.

        A table is a list of pairs of varints: a zigzag-encoded change of the value, and the number
        of bytes of code for which the new value holds.
        """
        position, value, end = self._values + table, -1, 0
        while table and (self._data[position] or not end):
            change, position = self._varint(position)
            length, position = self._varint(position)
            value += ~(change >> 1) if change & 1 else change >> 1
            if at < (end := end + length):
                return value
        return -1

    def _varint(self, position: int) -> tuple[int, int]:
        """Returns the varint (seven bits to a byte) at `position`, and the position after it."""
        number = shift = 0
        while self._data[position] & 0x80:
            number |= (self._data[position] & 0x7F) << shift
            position, shift = position + 1, shift + 7
        return number | self._data[position] << shift, position + 1

    def _word(self, position: int) -> int:
        return int(struct.unpack_from("<I", self._data, position)[0])

    def _string(self, position: int) -> str:
        return os.fsdecode(self._data[position : self._data.find(0, position)])
