"""What an ELF file says without debug information: bytes, symbols and function bounds."""

import mmap
import os
import struct
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from callfold.tracer.elf.debug_files import debug_file
from callfold.tracer.elf.go_table import GoTable, find_go_table

_SYMBOL = struct.Struct("<IBBHQQ")
_RELOCATION = struct.Struct("<QIIq")
_FUNCTION, _RELATIVE = 2, 8  # STT_FUNC and R_X86_64_RELATIVE
# An .eh_frame_hdr that starts like this has a table of pairs of 32-bit offsets.
_USUAL_FRAME_INDEX = bytes([1, 0x1B, 0x03, 0x3B])


class ElfSymbol(NamedTuple):
    name: str
    kind: int  # STT_*
    section: int  # 0 for an undefined symbol
    address: int
    size: int


class Binary:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.data = path.read_bytes()
        elf = ELFFile(BytesIO(self.data))
        self.header = elf.header
        self.segments = [segment.header for segment in elf.iter_segments()]
        self.sections = {section.name: section.header for section in elf.iter_sections()}

    @staticmethod
    def load(path: str) -> "Binary":
        """Returns the parsed file, from a cache unless the file has changed."""
        status = os.stat(path)
        return _parsed(path, (status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns))

    @staticmethod
    def open(path: str) -> "Binary | None":
        """Does what `load` does, but returns None if the file cannot be read or is not ELF."""
        try:
            return Binary.load(path)
        except (OSError, ELFError):
            return None

    def read(self, address: int, size: int) -> bytes:
        """Returns the bytes at a link-time address, or fewer if the segment's data ends first."""
        for segment in self.segments:
            offset = address - segment.p_vaddr
            if segment.p_type == "PT_LOAD" and 0 <= offset < segment.p_filesz:
                start = segment.p_offset + offset
                return self.data[start : start + min(size, segment.p_filesz - offset)]
        return b""

    def pointer_at(self, address: int) -> int:
        """Returns the 64-bit word at an address, with any relative relocation applied."""
        return self._relative_relocations.get(address) or int.from_bytes(
            self.read(address, 8), "little"
        )

    def function_at(self, address: int) -> range | None:
        """Returns the extent of the function around an address, with any padding after it."""
        starts = self._function_starts
        index = bisect_right(starts, address)
        return range(starts[index - 1], starts[index]) if 0 < index < len(starts) else None

    @cached_property
    def addresses(self) -> dict[str, int]:
        """Maps the name of each defined symbol to its address."""
        return dict(self.symbols())

    def symbols(self) -> Iterator[tuple[str, int]]:
        """Yields each defined symbol's name and address. Static symbols may share a name."""
        return ((name, address) for name, _, address in self._defined_symbols)

    def code(self) -> Iterator[tuple[int, bytes]]:
        """Yields the address and the bytes of each executable segment."""
        for segment in self.segments:
            if segment.p_type == "PT_LOAD" and segment.p_flags & 1:
                yield segment.p_vaddr, self.read(segment.p_vaddr, segment.p_filesz)

    @cached_property
    def loaded(self) -> list[bytes]:
        """The bytes of each loadable segment."""
        return [self.read(s.p_vaddr, s.p_filesz) for s in self.segments if s.p_type == "PT_LOAD"]

    @cached_property
    def debug_path(self) -> Path:
        return debug_file(self.path)

    @cached_property
    def go_table(self) -> GoTable | None:
        return find_go_table(self)

    @cached_property
    def function_names(self) -> dict[int, list[str]]:
        """Maps each function's address to its names. A linker may merge identical functions."""
        names: dict[int, list[str]] = {}
        for name, kind, address in self._defined_symbols:
            if kind == _FUNCTION:
                names.setdefault(address, []).append(name)
        return names

    @cached_property
    def imports(self) -> dict[int, str]:
        """Maps the address of each GOT slot to the name of the symbol that it is bound to."""
        names = [symbol.name for symbol in self.dynamic_symbols]
        return {
            at: names[symbol] for at, _, symbol, _ in self.relocations if 0 < symbol < len(names)
        }

    @cached_property
    def dynamic_symbols(self) -> list[ElfSymbol]:
        return list(self._symbols(".dynsym", ".dynstr"))

    @cached_property
    def own_symbols(self) -> list[ElfSymbol]:
        """This file's .symtab, ignoring any separate debug file. It is empty after stripping."""
        return list(self._symbols(".symtab", ".strtab"))

    @cached_property
    def _relative_relocations(self) -> dict[int, int]:
        return {at: addend for at, kind, _, addend in self.relocations if kind == _RELATIVE}

    @cached_property
    def relocations(self) -> list[tuple[int, int, int, int]]:
        """The dynamic relocations, as (address, kind, index of a dynamic symbol, addend)."""
        return list(_RELOCATION.iter_unpack(self.section(".rela.dyn") + self.section(".rela.plt")))

    @cached_property
    def _defined_symbols(self) -> list[tuple[str, int, int]]:
        stripped = ".symtab" not in self.sections and self.debug_path != self.path
        debug = Binary.open(str(self.debug_path)) if stripped else None
        symbols = [*self.dynamic_symbols, *(debug or self).own_symbols]
        return [(name, kind, address) for name, kind, section, address, _ in symbols if section]

    @cached_property
    def _function_starts(self) -> list[int]:
        """The sorted starts of the functions, and the end of each code segment. They come from the
        symbols, and from .eh_frame_hdr and Go's table, which both survive stripping."""
        starts = {*self.function_names, *(self.go_table.starts if self.go_table else ())}
        for segment in self.segments:
            if segment.p_type == "PT_GNU_EH_FRAME":
                index = self.read(segment.p_vaddr, segment.p_filesz)
                if index.startswith(_USUAL_FRAME_INDEX) and len(index) % 8 == 4:
                    pairs = struct.iter_unpack("<ii", index[12:])
                    starts.update(segment.p_vaddr + start for start, _ in pairs)
            elif segment.p_type == "PT_LOAD" and segment.p_flags & 1:
                starts.add(segment.p_vaddr + segment.p_filesz)
        return sorted(starts)

    def section(self, name: str) -> bytes:
        header = self.sections.get(name)
        return self.data[header.sh_offset : header.sh_offset + header.sh_size] if header else b""

    def _symbols(self, table: str, strings: str) -> Iterator[ElfSymbol]:
        """Unpacks a symbol table directly, since pyelftools takes seconds over a large one."""
        text = self.section(strings)
        for name, info, _, section, address, size in _SYMBOL.iter_unpack(self.section(table)):
            yield ElfSymbol(
                os.fsdecode(text[name : text.find(0, name)]), info & 0xF, section, address, size
            )


@lru_cache(maxsize=16)
def _parsed(path: str, version: tuple[int, ...]) -> Binary:
    """Parses a file. `version` serves only as a part of the cache's key."""
    return Binary(Path(path))


def mentions(path: str, name: bytes) -> bool:
    """Returns whether the file contains these bytes, which is much cheaper than parsing it."""
    with (
        suppress(OSError, ValueError),
        open(path, "rb") as file,
        mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data,
    ):
        return data.find(name) >= 0
    return False
