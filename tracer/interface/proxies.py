"""Reads the proxies and the marshalling structs of a generated `_u.c` from debug information.

Only that compilation unit is parsed: pyelftools needs a minute for all of a large program.
"""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from elftools.elf.elffile import ELFFile

_STRUCT_NAME = re.compile(r"ms_(\w+)_t")
_ADDRESS_EXPRESSION = bytes([9, 0x03])  # nine bytes: DW_OP_addr and its operand
_QUALIFIERS = ("typedef", "const_type", "volatile_type", "restrict_type", "atomic_type")
_MAX_TYPE_DEPTH = 64
_UNIT_HEAD = 64  # A unit's first bytes hold its header, and the offset of its list of strings.


class StructMember(NamedTuple):
    name: str
    offset: int | None
    size: int | None
    is_pointer: bool
    pointee_size: int | None


@dataclass(frozen=True)
class Proxies:
    names: list[str]  # in the order of their ids
    structs: dict[str, list[StructMember]]  # by call; absent if it has no arguments and no result


def has_debug_info(path: Path) -> bool:
    with path.open("rb") as file:
        return _has_types(ELFFile(file))


def read_proxies(path: Path, table: int, stem: str) -> Proxies | None:
    """Returns the proxies that use the OCall table at `table`.

    Returns None if the file's debug information does not describe their marshalling structs."""
    with path.open("rb") as file:
        elf: Any = ELFFile(file)
        if not _has_types(elf):
            return None
        dwarf = elf.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)
    unit = _unit_by_address(dwarf, table) or _unit_by_name(dwarf, stem)
    entries = list(unit.get_top_DIE().iter_children()) if unit else []
    structs = [entry for entry in entries if entry.tag == "DW_TAG_structure_type"]
    if not structs:
        return None
    # The generator writes the proxies in id order, whatever the compiler then does with them.
    proxies = sorted(filter(_is_proxy, entries), key=lambda e: _value(e, "decl_line") or 0)
    named = ((_STRUCT_NAME.fullmatch(_name(entry)), entry) for entry in structs)
    return Proxies(
        [_name(proxy) for proxy in proxies],
        {found[1]: list(map(_member, entry.iter_children())) for found, entry in named if found},
    )


def _has_types(elf: Any) -> bool:
    return any(section.name == ".debug_info" for section in elf.iter_sections())


def _unit_by_address(dwarf: Any, table: int) -> Any:
    """Finds the unit that defines the OCall table, by searching for the table's address."""
    info = dwarf.debug_info_sec.stream.getvalue()
    offset = info.find(_ADDRESS_EXPRESSION + struct.pack("<Q", table))
    unit = dwarf.get_CU_containing(offset) if offset >= 0 else None
    return unit if unit and _is_generated(unit) else None


def _unit_by_name(dwarf: Any, stem: str) -> Any:
    """Finds the unit that defines the OCall table, by the table's name.

    clang and link-time optimisation keep the table's address outside the unit. Opening every unit
    would take seconds, so only the units that may refer to the name are opened.
    """
    if not stem or not dwarf.debug_str_sec:
        return None
    name = dwarf.debug_str_sec.stream.getvalue().find(f"ocall_table_{stem}\0".encode())
    if name < 0:
        return None
    reference, info = struct.pack("<I", name), dwarf.debug_info_sec.stream.getvalue()
    bases = [struct.pack("<I", base) for base in _string_lists_with(dwarf, reference)]
    units = []
    for unit in dwarf.iter_CUs():
        data = info[unit.cu_offset : unit.cu_offset + unit.size]
        is_candidate = reference in data or any(base in data[:_UNIT_HEAD] for base in bases)
        if is_candidate and _is_generated(unit):
            units.append(unit)
    return units[0] if len(units) == 1 else None


def _string_lists_with(dwarf: Any, reference: bytes) -> Iterator[int]:
    """Yields the start of each list in .debug_str_offsets that holds `reference`. In DWARF 5, a
    unit may refer to its strings through such a list."""
    lists = dwarf.debug_str_offsets_sec.stream.getvalue() if dwarf.debug_str_offsets_sec else b""
    start = 0
    while start < len(lists):
        end = start + 4 + int.from_bytes(lists[start : start + 4], "little")
        if reference in lists[start + 8 : end]:
            yield start + 8
        start = end


def _is_generated(unit: Any) -> bool:
    return _name(unit.get_top_DIE()).endswith("_u.c")


def _is_proxy(entry: Any) -> bool:
    if entry.tag != "DW_TAG_subprogram" or _value(entry, "declaration") or not _name(entry):
        return False
    first = next(entry.iter_children(), None)
    return bool(_value(entry, "external")) and first is not None and _name(first) == "eid"


def _member(entry: Any) -> StructMember:
    ctype, offset = _type_of(entry), _value(entry, "data_member_location")
    is_pointer = ctype is not None and ctype.tag == "DW_TAG_pointer_type"
    return StructMember(
        _name(entry),
        offset if isinstance(offset, int) else None,
        _size(ctype),
        is_pointer,
        _size(_type_of(ctype)) if is_pointer else None,
    )


def _type_of(entry: Any) -> Any:
    """Returns an entry's type without typedefs and qualifiers, or None for void."""
    for _ in range(_MAX_TYPE_DEPTH):
        if "DW_AT_type" not in entry.attributes:
            break
        entry = entry.get_DIE_from_attribute("DW_AT_type")
        if entry.tag.removeprefix("DW_TAG_") not in _QUALIFIERS:
            return entry
    return None


def _size(ctype: Any) -> int | None:
    return None if ctype is None else _value(ctype, "byte_size")


def _name(entry: Any) -> str:
    name = _value(entry, "name")
    return name.decode(errors="replace") if isinstance(name, bytes) else ""


def _value(entry: Any, attribute: str) -> Any:
    found = entry.attributes.get(f"DW_AT_{attribute}")
    return found.value if found else None
