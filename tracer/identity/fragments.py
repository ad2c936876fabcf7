"""Cuts a linked file into *fragments*: single functions and data objects, with their references.

A symbol with a size gives a fragment its extent. Data without a symbol, such as a string or a jump
table, runs from an address that something refers to up to the next such address.
"""

import re
import struct
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from callfold.tracer.elf.binary import Binary
from callfold.tracer.elf.operands import Reference, UnreadableError, references_in

_NO_TYPE, _OBJECT, _FUNCTION, _INDIRECT_FUNCTION = 0, 1, 2, 10
_ALLOCATED, _EXECUTABLE, _THREAD_LOCAL = 0x2, 0x4, 0x400
_ABSOLUTE, _GOT_SLOT, _PLT_SLOT, _RELATIVE, _RESOLVED = 1, 6, 7, 8, 37
_CONTENTS = ("SHT_PROGBITS", "SHT_NOBITS", "SHT_INIT_ARRAY", "SHT_FINI_ARRAY", "SHT_PREINIT_ARRAY")
_TEXT = re.compile(rb"[\t\n\r\x1b -~\xc2-\xf4\x80-\xbf]*\0")
_PADDING = re.compile(  # int3, the forms of nop, and a jump over more of them
    rb"(?:[\0\xcc]|\x66*\x2e?(?:\x90|\x0f\x1f[\x00\x40\x44\x80\x84])|\xeb.|\xe9.\0\0\0)*", re.DOTALL
)
_LONGEST_PADDING, _LONGEST_TEXT = 64, 4096


@dataclass(eq=False)
class Fragment:
    start: int
    end: int
    names: list[str] = field(default_factory=list)
    is_code: bool = False
    references: list[Reference] = field(default_factory=list)
    imports: list[tuple[int, str]] = field(default_factory=list)  # pointers out of the file
    problem: str = ""  # why `references` may be incomplete; empty if it is complete


class Fragments:
    def __init__(self, binary: Binary) -> None:
        if binary.header.e_type != "ET_DYN" or {".relr.dyn", ".rel.dyn"} & set(binary.sections):
            raise UnreadableError("its pointers are not listed as relocations of the usual form")
        self.binary = binary
        loaded = {
            name: header
            for name, header in binary.sections.items()
            if header.sh_flags & _ALLOCATED and header.sh_size
            if not (header.sh_flags & _THREAD_LOCAL and header.sh_type == "SHT_NOBITS")
        }
        self.sections = {n: range(h.sh_addr, h.sh_addr + h.sh_size) for n, h in loaded.items()}
        self._code = [self.sections[n] for n, h in loaded.items() if h.sh_flags & _EXECUTABLE]
        self._contents = [
            self.sections[name]
            for name, header in loaded.items()
            if header.sh_type in _CONTENTS and not name.startswith((".eh_frame", ".plt"))
        ]
        self.named = self._cut_by_symbols()
        self._starts = [fragment.start for fragment in self.named]
        self._unnamed: dict[int, Fragment] = {}
        self._pointers, self._imports = self._read_relocations()
        self._pointed_from: dict[int, list[Fragment]] = defaultdict(list)
        for fragment in self.named:
            self._add_references(fragment)
        self._find_data_among_code()

    def at(self, address: int) -> Fragment | None:
        """Returns the fragment at an address, or None outside the file's own code and data."""
        if named := self._named_at(address):
            return named
        if address not in self._unnamed and any(address in each for each in self._contents):
            self._unnamed[address] = self._cut_unnamed(address)
        return self._unnamed.get(address)

    def whole(self, extent: range) -> Fragment:
        """Returns a new fragment that covers all of `extent`, whatever symbols lie in it."""
        fragment = Fragment(extent.start, extent.stop)
        self._add_references(fragment)
        return fragment

    def is_referred_to(self, address: int) -> bool:
        return address in self._targets

    def contents(self, fragment: Fragment) -> bytes:
        """Returns a fragment's bytes, with addresses blanked out and trailing zeroes dropped."""
        data = bytearray(self.binary.read(fragment.start, fragment.end - fragment.start))
        blanks = [(each.at, each.width) for each in fragment.references]
        for at, width in blanks + [(at, 8) for at, _ in fragment.imports]:
            data[at - fragment.start : at - fragment.start + width] = bytes(width)
        return bytes(data).rstrip(b"\0")

    def behind_stub(self, address: int) -> int:
        """Returns the GOT slot that a PLT entry jumps through, or any other address unchanged."""
        if any(address in extent for extent in self._stubs):
            return next(references_in(self.binary.read(address, 16), address)).target
        return address

    @cached_property
    def _stubs(self) -> list[range]:
        return [extent for name, extent in self.sections.items() if name.startswith(".plt")]

    def _named_at(self, address: int) -> Fragment | None:
        index = bisect_right(self._starts, address) - 1
        return self.named[index] if index >= 0 and address < self.named[index].end else None

    def _cut_by_symbols(self) -> list[Fragment]:
        """Makes a fragment of each symbol, and one of symbols that overlap. A label in assembly
        code has no size, and runs up to the next symbol that has one."""
        kinds = (_NO_TYPE, _OBJECT, _FUNCTION, _INDIRECT_FUNCTION)
        symbols = [s for s in self.binary.own_symbols if s.section and s.kind in kinds]
        limits = sorted({s.address for s in symbols if s.size} | {each.stop for each in self._code})
        fragments: list[Fragment] = []
        for name, kind, _, start, size in sorted(symbols, key=lambda s: (s.address, -s.size)):
            is_code = kind != _OBJECT and any(start in each for each in self._code)
            if fragments and start < fragments[-1].end:
                fragments[-1].names.append(name)
                fragments[-1].end = max(fragments[-1].end, start + size)
            elif size:
                fragments.append(Fragment(start, start + size, [name], is_code))
            elif is_code:
                end = self._without_padding(start, limits[bisect_right(limits, start)])
                fragments.append(Fragment(start, end, [name], is_code))
        return fragments

    def _without_padding(self, start: int, end: int) -> int:
        """Returns the end of the last `ret`, `ud2` or `jmp` if padding follows it, or else
        `end`."""
        code = self.binary.read(start, end - start)
        for size in range(max(len(code) - _LONGEST_PADDING, 1), len(code)):
            last = code[:size]
            is_end = last.endswith((b"\xc3", b"\x0f\x0b")) or last[-5:-4] == b"\xe9"
            if is_end and _PADDING.fullmatch(code, size):
                return start + size
        return end

    def _read_relocations(self) -> tuple[list[Reference], list[tuple[int, str]]]:
        pointers, imports = [], []
        for at, kind, index, addend in sorted(self.binary.relocations):
            symbol = self.binary.dynamic_symbols[index]
            if kind in (_RELATIVE, _RESOLVED):
                pointers.append(Reference(at, 8, addend, True))
            elif kind in (_ABSOLUTE, _GOT_SLOT, _PLT_SLOT) and symbol.section:
                pointers.append(Reference(at, 8, symbol.address + addend, True))
            elif kind:
                imports.append((at, f"{kind} {symbol.name} {addend}"))
        return pointers, imports

    def _add_references(self, fragment: Fragment) -> None:
        first, end = (fragment.start,), (fragment.end,)
        pointers, imports = self._pointers, self._imports
        fragment.references += pointers[bisect_left(pointers, first) : bisect_left(pointers, end)]
        fragment.imports += imports[bisect_left(imports, first) : bisect_left(imports, end)]
        if fragment.is_code:
            code = self.binary.read(fragment.start, fragment.end - fragment.start)
            try:
                for reference in references_in(code, fragment.start):
                    fragment.references.append(reference)
                    if reference.is_pointer:
                        self._pointed_from[reference.target].append(fragment)
            except UnreadableError as error:
                fragment.problem = f"{fragment.names[0]} cannot be read: {error}"

    def _find_data_among_code(self) -> None:
        """Reclassifies as data the tables that assembly puts among its code. Such a fragment cannot
        be decoded, has no function symbol, and is never branched to."""
        unreadable = [fragment for fragment in self.named if fragment.problem]
        for fragment in unreadable:
            extent = range(fragment.start, fragment.end)
            functions = self.binary.function_names
            if not any(at in functions or at in self._branched_to for at in extent):
                fragment.is_code, fragment.problem, fragment.references = False, "", []
                self._add_references(fragment)

    @cached_property
    def _targets(self) -> set[int]:
        in_code = (each for fragment in self.named for each in fragment.references)
        return {each.target for each in (*in_code, *self._pointers)}

    @cached_property
    def _boundaries(self) -> list[int]:
        slots = (
            at
            for name, extent in self.sections.items()
            if name.startswith(".got")
            for at in extent[::8]
        )
        ends = (extent.stop for extent in self._contents)
        return sorted({*self._targets, *self._starts, *slots, *ends})

    def _cut_unnamed(self, start: int) -> Fragment:
        boundaries = self._boundaries
        fragment = Fragment(start, boundaries[bisect_right(boundaries, start)])
        fragment.references = list(self._jump_table(fragment))
        self._add_references(fragment)
        if not (fragment.references or fragment.imports):
            # A linker lets one string be the tail of another, so a boundary may lie within it.
            following = bisect_right(self._starts, start)
            limits = [each.stop for each in self._contents if start in each]
            limit = min(start + _LONGEST_TEXT, *limits, *self._starts[following : following + 1])
            if text := _TEXT.match(self.binary.read(start, limit - start)):
                fragment.end = boundaries[bisect_left(boundaries, start + text.end())]
        if any(start in each for each in self._code) and start in self._branched_to:
            fragment.problem = f"the code at {start:#x} has no symbol"
        return fragment

    @cached_property
    def _branched_to(self) -> set[int]:
        """The targets of branches, and of pointers in data, since a pointer may be called."""
        from_code = (each for fragment in self.named for each in fragment.references)
        return {each.target for each in from_code if each.is_branch} | {
            each.target for each in self._pointers
        }

    def _jump_table(self, table: Fragment) -> Iterator[Reference]:
        """Yields the entries of `table`, if it is a jump table. Each entry is the distance from the
        table's start to a place in the function that uses it, or in a `.cold` part."""
        users = self._pointed_from.get(table.start, [])
        data = self.binary.read(table.start, (table.end - table.start) // 4 * 4) if users else b""
        for number, (distance,) in enumerate(struct.iter_unpack("<i", data)):
            target = table.start + distance
            found = self._named_at(target)
            is_split_off = found and found.is_code and any(".cold" in n for n in found.names)
            if not (is_split_off or any(user.start <= target <= user.end for user in users)):
                return
            yield Reference(table.start + 4 * number, 4, target, True)
