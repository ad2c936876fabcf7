"""The programs and libraries that a running process has loaded, from /proc."""

import os
import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from callfold.tracer.process.access import explained, live_task

PAGE = 4096
_HEADER = struct.Struct("<5s27xQ16xH6x")
_SEGMENT = struct.Struct("<IIQQ8x8xQ8x")
_DELETED = " (deleted)"


@dataclass(frozen=True)
class Module:
    path: str  # as the process sees it
    bias: int  # the run-time address minus the link-time address
    deleted: bool
    readable_path: str  # the path to open, which differs for a deleted file or in a container


class Segment(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    size: int

    @property
    def is_code(self) -> bool:
        return self.kind == 1 and bool(self.flags & 1)


class _Mapping(NamedTuple):
    start: int
    end: int
    executable: bool
    offset: int
    name: str


def read_segments(read: Callable[[int, int], bytes]) -> list[Segment]:
    """Reads the program headers through `read(size, offset)`. Only 64-bit ELF has any."""
    try:
        magic, table, count = _HEADER.unpack(read(_HEADER.size, 0))
        if magic != b"\x7fELF\x02":
            return []
        return [Segment(*row) for row in _SEGMENT.iter_unpack(read(count * _SEGMENT.size, table))]
    except (struct.error, OverflowError):
        return []


def loaded_modules(pid: int) -> list[Module]:
    """Returns the main program first, and then the libraries by address."""
    with explained(pid):
        task = live_task(pid)
        mappings = _file_mappings(task)
        program = os.readlink(task / "exe")
    modules: dict[Module, bool] = {}  # True for the main program
    first_pages: dict[str, int] = {}
    for mapping in mappings:
        if mapping.offset == 0:
            first_pages[mapping.name] = mapping.start
        if mapping.executable:
            path = mapping.name.removesuffix(_DELETED)
            readable = _readable_path(task, mapping, mapping.name == program)
            try:
                bias = _bias(readable, mapping)
            except OSError:
                bias = first_pages.get(mapping.name)  # libraries are linked at 0
            if bias is not None:
                module = Module(path, bias, path != mapping.name, readable)
                if not any((known.path, known.bias) == (path, bias) for known in modules):
                    modules[module] = mapping.name == program
    return sorted(modules, key=lambda module: not modules[module])


def mapped_files(pid: int) -> set[str]:
    """Returns the paths of all files that a process has mapped, shared memory included."""
    return {mapping.name for mapping in _file_mappings(live_task(pid))}


def _file_mappings(task: Path) -> list[_Mapping]:
    mappings = []
    for line in (task / "maps").read_bytes().split(b"\n"):
        fields = line.split(maxsplit=5)
        if len(fields) == 6 and fields[5].startswith(b"/"):
            extent, access, offset, _, _, name = map(os.fsdecode, fields)
            start, end = (int(part, 16) for part in extent.split("-"))
            name = name.replace("\\012", "\n")
            mappings.append(_Mapping(start, end, "x" in access, int(offset, 16), name))
    return mappings


def _readable_path(task: Path, mapping: _Mapping, is_program: bool) -> str:
    """Returns a path that opens the mapped file. The plain path is preferred to one in /proc if
    both name the same file, because the plain path outlives the process."""
    mapped = f"/proc/{task.name}/map_files/{mapping.start:x}-{mapping.end:x}"  # needs privilege
    candidates = [f"{task}/exe"] if is_program else []
    if not mapping.name.endswith(_DELETED):
        candidates.append(f"{task}/root{mapping.name}")
    for candidate in [*candidates, mapped]:
        if os.path.isfile(candidate) and os.access(candidate, os.R_OK):
            try:
                return mapping.name if os.path.samefile(candidate, mapping.name) else candidate
            except OSError:
                return candidate
    return mapped


def _bias(path: str, mapping: _Mapping) -> int | None:
    if os.path.exists(path) and not os.path.isfile(path):
        return None  # a device: an enclave's pages, on hardware
    with open(path, "rb") as file:
        segments = read_segments(lambda size, offset: os.pread(file.fileno(), size, offset))
    for code in segments:
        if code.is_code and code.offset & -PAGE <= mapping.offset < code.offset + code.size:
            return mapping.start - mapping.offset + code.offset - code.address
    return None
