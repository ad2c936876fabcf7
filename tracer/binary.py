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

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from callfold.tracer.debug_files import debug_file

_SYMBOL = struct.Struct("<IBBHQQ")
_RELOCATION = struct.Struct("<QIIq")
_FUNCTION, _RELATIVE = 2, 8
_USUAL_FRAME_INDEX = bytes([1, 0x1B, 0x03, 0x3B])


class Binary:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.data = path.read_bytes()
        elf = ELFFile(BytesIO(self.data))
        self._segments = [segment.header for segment in elf.iter_segments()]
        self._sections = {section.name: section.header for section in elf.iter_sections()}

    @staticmethod
    def load(path: str) -> "Binary":
        """A recording asks for a file several times. It is parsed again only if it has changed."""
        status = os.stat(path)
        return _parsed(path, (status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns))

    @staticmethod
    def open(path: str) -> "Binary | None":
        """None if the file is gone, or is not ELF."""
        try:
            return Binary.load(path)
        except (OSError, ELFError):
            return None

    def read(self, address: int, size: int) -> bytes:
        """The bytes at a link-time address; fewer where the file ends first."""
        for segment in self._segments:
            offset = address - segment.p_vaddr
            if segment.p_type == "PT_LOAD" and 0 <= offset < segment.p_filesz:
                start = segment.p_offset + offset
                return self.data[start : start + min(size, segment.p_filesz - offset)]
        return b""

    def pointer_at(self, address: int) -> int:
        return self._relative.get(address) or int.from_bytes(self.read(address, 8), "little")

    def function_at(self, address: int) -> range | None:
        """The extent of the function around an address, with any padding after it."""
        starts = self._function_starts
        index = bisect_right(starts, address)
        return range(starts[index - 1], starts[index]) if 0 < index < len(starts) else None

    @cached_property
    def addresses(self) -> dict[str, int]:
        """Of every defined symbol."""
        return dict(self.symbols())

    def symbols(self) -> Iterator[tuple[str, int]]:
        """Names and addresses. Static symbols of different files may share a name."""
        return ((name, address) for name, _, address in self._defined)

    def code(self) -> Iterator[tuple[int, bytes]]:
        for segment in self._segments:
            if segment.p_type == "PT_LOAD" and segment.p_flags & 1:
                yield segment.p_vaddr, self.read(segment.p_vaddr, segment.p_filesz)

    @cached_property
    def loaded(self) -> list[bytes]:
        """What the file puts into memory."""
        return [self.read(s.p_vaddr, s.p_filesz) for s in self._segments if s.p_type == "PT_LOAD"]

    @cached_property
    def debug_path(self) -> Path:
        return debug_file(self.path)

    @cached_property
    def function_names(self) -> dict[int, list[str]]:
        """A linker may fold identical functions into one, which then has several names."""
        names: dict[int, list[str]] = {}
        for name, kind, address in self._defined:
            if kind == _FUNCTION:
                names.setdefault(address, []).append(name)
        return names

    @cached_property
    def imports(self) -> dict[int, str]:
        """The symbol behind each GOT slot."""
        names = [name for name, _, _, _ in self._symbols(".dynsym", ".dynstr")]
        return {
            at: names[symbol] for at, _, symbol, _ in self._relocations if 0 < symbol < len(names)
        }

    @cached_property
    def _relative(self) -> dict[int, int]:
        return {at: addend for at, kind, _, addend in self._relocations if kind == _RELATIVE}

    @cached_property
    def _relocations(self) -> list[tuple[int, int, int, int]]:
        return list(
            _RELOCATION.iter_unpack(self._section(".rela.dyn") + self._section(".rela.plt"))
        )

    @cached_property
    def _defined(self) -> list[tuple[str, int, int]]:
        stripped = ".symtab" not in self._sections and self.debug_path != self.path
        full = (stripped and Binary.open(str(self.debug_path))) or self
        symbols = [*self._symbols(".dynsym", ".dynstr"), *full._symbols(".symtab", ".strtab")]
        return [(name, kind, address) for name, kind, section, address in symbols if section]

    @cached_property
    def _function_starts(self) -> list[int]:
        """From the unwinder's index, which stripping keeps."""
        starts = set(self.function_names)
        for segment in self._segments:
            if segment.p_type == "PT_GNU_EH_FRAME":
                index = self.read(segment.p_vaddr, segment.p_filesz)
                if index.startswith(_USUAL_FRAME_INDEX) and len(index) % 8 == 4:
                    pairs = struct.iter_unpack("<ii", index[12:])
                    starts.update(segment.p_vaddr + start for start, _ in pairs)
            elif segment.p_type == "PT_LOAD" and segment.p_flags & 1:
                starts.add(segment.p_vaddr + segment.p_filesz)
        return sorted(starts)

    def _section(self, name: str) -> bytes:
        header = self._sections.get(name)
        return self.data[header.sh_offset : header.sh_offset + header.sh_size] if header else b""

    def _symbols(self, table: str, strings: str) -> Iterator[tuple[str, int, int, int]]:
        """Unpacked here: pyelftools takes seconds over a large program's table."""
        text = self._section(strings)
        for name, info, _, section, address, _ in _SYMBOL.iter_unpack(self._section(table)):
            yield os.fsdecode(text[name : text.find(0, name)]), info & 0xF, section, address


@lru_cache(maxsize=16)
def _parsed(path: str, version: tuple[int, ...]) -> Binary:
    return Binary(Path(path))


def mentions(path: str, name: bytes) -> bool:
    """Without reading the file into memory, or parsing it."""
    with (
        suppress(OSError, ValueError),
        open(path, "rb") as file,
        mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data,
    ):
        return data.find(name) >= 0
    return False
