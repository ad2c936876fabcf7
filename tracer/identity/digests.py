"""Computes two digests that recognize an enclave after its file has changed.

`image_digest` hashes the loaded bytes, so it survives stripping and signing.

`code_digest` also survives relinking, for example with the HotCall runtime. It cuts the file into
fragments (see fragments.py) and follows their references from the *roots*: the ECalls' bridges, the
constructors and the like. Fragments are numbered in the order in which they are found. Each is
hashed with its addresses blanked out, and with each reference written as its target's number. So
the digest does not depend on where the linker put anything.
"""

import hashlib
import re
import struct
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from itertools import islice

from callfold.edl.model import ENTRY_ECALL
from callfold.tracer.elf.binary import Binary
from callfold.tracer.elf.operands import Reference, UnreadableError
from callfold.tracer.identity.fragments import Fragment, Fragments
from callfold.tracer.process.enclave_files import SIMULATED_IMAGE

_SOURCE_FILE = 4  # STT_FILE
_RUNTIME_BRIDGE = f"sgx_{ENTRY_ECALL}"
# Linking the runtime extends these tables and wraps this function, so only their names count.
_BY_NAME = {
    "g_ecall_table": "ECalls",
    "g_dyn_entry_table": "allowed ECalls",
    "sgx_ocall": "OCall",
    "__wrap_sgx_ocall": "OCall",
}
# These sections are roots, since they are used whole and nothing refers to their entries.
_ROOT_SECTIONS = (
    *(".preinit_array", ".init_array", ".ctors", ".enclave_init"),
    *(".fini_array", ".dtors", ".enclave_fini", ".tdata"),
)
# This matches a source file's absolute path. Its folders may have spaces only if the string begins
# with the path.
_SOURCE_PATH = re.compile(rb"(?:\A/[^\0:]*|/[^\0\s:]*)/([\w.+-]+\.(?:[ch](?:pp|xx)?|cc|hh|C))\b")
_LONGEST_PATH = 4096


def image_digest(binary: Binary) -> str:
    """Hashes what the file loads into memory. Stripping and signing do not change the result."""
    header, data = binary.header, bytearray(binary.data)
    blanks = [(0, header.e_ehsize), (header.e_phoff, header.e_phnum * header.e_phentsize)]
    # The build id is left out, because it also depends on the debug information.
    if build_id := binary.sections.get(".note.gnu.build-id"):
        blanks.append((build_id.sh_offset, build_id.sh_size))
    for offset, size in blanks:
        data[offset : offset + size] = bytes(len(data[offset : offset + size]))
    digest = hashlib.sha256(repr(header.e_entry).encode())
    for each in binary.segments:
        if each.p_type in ("PT_LOAD", "PT_TLS"):
            digest.update(repr((each.p_vaddr, each.p_filesz, each.p_memsz, each.p_flags)).encode())
            digest.update(data[each.p_offset : each.p_offset + each.p_filesz])
    return digest.hexdigest()


def code_digest(binary: Binary) -> str:
    """Hashes the code and data that the enclave's own ECalls and constructors can reach, whatever
    their addresses are. Raises UnreadableError if a reference could be missed."""
    digest = hashlib.sha256()
    for fact in _OwnCode(binary).facts():
        digest.update(repr(fact).encode())
    return digest.hexdigest()


class _OwnCode:
    """Describes an enclave's own code and data in a form that holds no addresses."""

    def __init__(self, binary: Binary) -> None:
        self._binary = binary
        self._tables = {s.name: s.address for s in binary.own_symbols if s.name in _BY_NAME}
        if not {"g_ecall_table", "g_dyn_entry_table"} <= set(self._tables):
            raise UnreadableError("it is stripped")
        self._fragments = Fragments(binary)
        self._found: list[Fragment] = []
        self._numbers: dict[Fragment, int] = {}
        self._ending_at = cache(self._find_endings)

        bridges = list(self._bridges())
        self._ecalls = [n for n, bridge in enumerate(bridges) if not _is_runtime(bridge)]
        self._roots = [bridges[number] for number in self._ecalls]
        sections = self._fragments.sections
        self._roots += [
            self._fragments.whole(sections[name]) for name in _ROOT_SECTIONS if name in sections
        ]
        if handlers := sections.get(".gcc_except_table"):
            self._roots.append(self._exception_tables(handlers))

    def facts(self) -> Iterator[object]:
        """Yields the values to hash."""
        yield from self._permissions()
        yield [self._number(root) for root in self._roots]
        yield from map(self._describe, self._found)  # `_describe` appends to this list
        described = len(self._found)
        yield [self._number(fragment) for fragment in self._unreferenced_data()]
        yield from map(self._describe, islice(self._found, described, None))

    def _bridges(self) -> Iterator[Fragment]:
        table = self._tables["g_ecall_table"]
        for number in range(self._binary.pointer_at(table)):
            bridge = self._fragments.at(self._binary.pointer_at(table + 8 + 16 * number))
            if not (bridge and bridge.is_code):
                raise UnreadableError(f"the bridge of ECall {number} has no symbol")
            yield bridge

    def _permissions(self) -> Iterator[object]:
        """Yields for each ECall whether it is private or switchless, and which OCalls allow it."""
        binary = self._binary
        ecalls, allowed = self._tables["g_ecall_table"], self._tables["g_dyn_entry_table"]
        n_ecalls, n_ocalls = binary.pointer_at(ecalls), binary.pointer_at(allowed)
        rows = binary.read(allowed + 8, n_ecalls * n_ocalls)
        for number in self._ecalls:
            yield number, binary.read(ecalls + 16 + 16 * number, 2), rows[number::n_ecalls]

    def _exception_tables(self, extent: range) -> Fragment:
        """Returns the exception tables as one fragment, with references to the types that they
        catch. A table gives such a type as the distance to a slot that points to its typeinfo."""
        tables, slots = self._fragments.whole(extent), set(self._type_slots())
        data = self._binary.read(extent.start, len(extent))
        for at in range(extent.start + -extent.start % 4, extent.stop - 3, 4):
            if (target := at + struct.unpack_from("<i", data, at - extent.start)[0]) in slots:
                tables.references.append(Reference(at, 4, target))
        return tables

    def _type_slots(self) -> Iterator[int]:
        """Yields each slot that points to a typeinfo. gcc names these `DW.ref.*`; clang does
        not."""
        types = {
            fragment.start
            for fragment in self._fragments.named
            if fragment.names[0].startswith("_ZTI")
        }
        for at, _, symbol, addend in self._binary.relocations:
            if addend in types or self._binary.dynamic_symbols[symbol].name.startswith("_ZTI"):
                slot = self._fragments.at(at)
                if slot and all(name.startswith("DW.ref.") for name in slot.names):
                    yield at

    def _unreferenced_data(self) -> Iterator[Fragment]:
        """Yields the named data that nothing seems to refer to. It is hashed too, because a
        compiler may reach `table[i - 1]` through an address that lies before the table."""
        fragments = self._fragments
        code = [fragment for fragment in fragments.named if fragment.is_code]
        referenced = self._reach([*code, *self._roots, *self._foreign_roots], self._all_references)
        data = (p for p in fragments.named if p not in referenced and not _by_name(p))
        yield from sorted(data, key=lambda fragment: min(fragment.names))

    def _number(self, fragment: Fragment) -> int:
        if fragment not in self._numbers:
            self._numbers[fragment] = len(self._found)
            self._found.append(fragment)
        return self._numbers[fragment]

    def _describe(self, fragment: Fragment) -> object:
        if fragment.problem:
            raise UnreadableError(fragment.problem)
        contents = self._fragments.contents(fragment)
        # A fragment without a symbol may end in padding, so its size is left out.
        size = fragment.end - fragment.start if fragment.names else None
        if not (fragment.is_code or fragment.references) and len(contents) <= _LONGEST_PATH:
            shortened = _SOURCE_PATH.sub(self._without_folder, contents)
            if size:
                size -= len(contents) - len(shortened)
            contents = shortened
        return (
            contents,
            size,
            [
                (each.at - fragment.start, self._target(fragment, each))
                for each in fragment.references
            ],
            [(at - fragment.start, name) for at, name in fragment.imports],
        )

    def _without_folder(self, path: re.Match[bytes]) -> bytes:
        """Drops the folder from a source file's path, such as `assert` embeds, so that the digest
        does not depend on where the enclave was built."""
        is_source = path[1] in self._sources or path[1] + b"\0" in self._debug_file_names
        return path[1] if is_source else path[0]

    @cached_property
    def _sources(self) -> set[bytes]:
        files = (s.name for s in self._binary.own_symbols if s.kind == _SOURCE_FILE)
        return {name.rpartition("/")[2].encode(errors="replace") for name in files}

    @cached_property
    def _debug_file_names(self) -> bytes:
        return self._binary.section(".debug_line_str") or self._binary.section(".debug_line")

    def _target(self, source: Fragment, reference: Reference) -> object:
        """Describes where a reference leads, usually as a fragment's number and an offset."""
        address = self._fragments.behind_stub(reference.target)
        fragment = self._fragments.at(address)
        if (before := self._ended_by(source, reference)) and not self._may_be_meant(fragment):
            return self._number(before), "end"
        if not fragment:
            return self._outside(address)
        if name := _by_name(fragment):
            return name, address - fragment.start
        number = self._number(fragment)
        is_within_data = not fragment.is_code and address > fragment.start
        if (
            reference.is_pointer
            and is_within_data
            and (after := self._unreferenced_after(fragment))
        ):
            return number, address - fragment.start, self._number(after)
        return number, address - fragment.start

    def _unreferenced_after(self, fragment: Fragment) -> Fragment | None:
        """Returns the unnamed data that follows `fragment`, if nothing refers to its start. A
        pointer into `fragment` may really be one to before the start of that data."""
        after = (
            None
            if self._fragments.is_referred_to(fragment.end)
            else self._fragments.at(fragment.end)
        )
        return after if after and not after.names and self._fragments.contents(after) else None

    def _outside(self, address: int) -> object:
        """Describes an address in no fragment, such as the image's base or a section's end."""
        if address == 0:
            return "base"
        sections = sorted(self._fragments.sections.items(), key=lambda item: item[1].start)
        for name, extent in sections:
            if address <= extent.stop:
                return name, "end" if address == extent.stop else address - extent.start
        return "after the last section"

    def _ended_by(self, source: Fragment, reference: Reference) -> Fragment | None:
        """Returns the object that ends where a pointer leads, if `source` also refers into that
        object. The pointer may then mean that end, and not whatever the linker put next."""
        return self._ending_at(source).get(reference.target) if reference.is_pointer else None

    def _find_endings(self, source: Fragment) -> dict[int, Fragment]:
        used = (self._fragments.at(each.target) for each in source.references)
        return {fragment.end: fragment for fragment in used if fragment and fragment.names}

    def _may_be_meant(self, following: Fragment | None) -> bool:
        """Returns whether a pointer to one object's end may instead mean the fragment that follows.
        It cannot mean padding, or a fragment that only the runtime or the SDK's entry code uses."""
        if not following or following in self._foreign:
            return False
        return bool(following.names or following.references or self._fragments.contents(following))

    @cached_property
    def _foreign(self) -> set[Fragment]:
        """The fragments that the runtime or the entry code reaches, and the roots do not."""
        own = self._reach(self._roots, self._certain_references)
        return self._reach(self._foreign_roots, self._certain_references) - own

    @cached_property
    def _foreign_roots(self) -> list[Fragment]:
        entries = [self._binary.header.e_entry, self._binary.addresses.get(SIMULATED_IMAGE, 0)]
        runtime = (p for p in self._fragments.named if _is_runtime(p))
        return [*filter(None, map(self._fragments.at, entries)), *runtime]

    def _certain_references(self, fragment: Fragment) -> Iterable[Reference]:
        return (each for each in fragment.references if not self._ended_by(fragment, each))

    @staticmethod
    def _all_references(fragment: Fragment) -> Iterable[Reference]:
        return fragment.references

    def _reach(
        self, roots: Iterable[Fragment], references: Callable[[Fragment], Iterable[Reference]]
    ) -> set[Fragment]:
        reached = set(roots)
        waiting = list(reached)
        while waiting:
            for reference in references(waiting.pop()):
                fragment = self._fragments.at(self._fragments.behind_stub(reference.target))
                if fragment and fragment not in reached and not _by_name(fragment):
                    reached.add(fragment)
                    waiting.append(fragment)
        return reached


def _by_name(fragment: Fragment) -> str | None:
    return next((_BY_NAME[name] for name in fragment.names if name in _BY_NAME), None)


def _is_runtime(fragment: Fragment) -> bool:
    return any(
        name.partition(".")[0] == _RUNTIME_BRIDGE
        or name.startswith(("hotcall_", "__wrap_sgx_ocall"))
        for name in fragment.names
    )
