"""Counts, from outside and without privilege, the pages that a process has touched.

The processor marks a page as accessed when it loads the page's entry into the TLB. The kernel
counts those marks in `smaps`, and clears them through `clear_refs`."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from callfold.tracer.process.access import live_task
from callfold.tracer.process.maps import PAGE
from callfold.tracer.working_set.sample_requests import FLUSH_BYTES, Requests

_MAPPING = re.compile(rb"^([0-9a-f]+)-([0-9a-f]+) \S+ \S+ \S+ (\d+)", re.MULTILINE)
_REFERENCED = re.compile(rb"^Referenced: +(\d+) kB", re.MULTILINE)
_HUGE = re.compile(rb"^(?:AnonHugePages|ShmemPmdMapped|FilePmdMapped): +(\d+) kB", re.MULTILINE)


class Usage(NamedTuple):
    touched_bytes: int
    huge_bytes: int


class ProcessPages:
    """Reads and clears the accessed marks of one process. The methods raise ProcessLookupError once
    the process has ended or runs another program."""

    def __init__(self, pid: int, flush_address: int, requests: Requests) -> None:
        _require_session(pid, flush_address, requests.inode)
        self.pid = pid
        self._flush_address, self._requests = flush_address, requests
        # The descriptor stays with this address space, so a later process with the same id is never
        # touched.
        self._memory = os.open(live_task(pid) / "mem", os.O_RDONLY)

    def close(self) -> None:
        os.close(self._memory)

    def read(self, address: int, size: int) -> bytes:
        """Reads the process's memory. Returns fewer bytes, or none, where it is not mapped."""
        try:
            return os.pread(self._memory, size, address)
        except (OSError, OverflowError):
            return b""

    def usage(self, enclaves: Sequence[Sequence[range]]) -> list[Usage | None]:
        """Returns what each enclave touched since the last `clear`, or None if it is unmapped."""
        text = (live_task(self.pid) / "smaps").read_bytes()
        self._map_flush_pages()
        heads = list(_MAPPING.finditer(text))
        ends = [*(head.start() for head in heads[1:]), len(text)]
        mappings = [(_extent(h), text[h.end() : end]) for h, end in zip(heads, ends, strict=False)]
        return [_usage_of(ranges, mappings) for ranges in enclaves]

    def clear(self) -> None:
        """Clears the accessed marks, and has the kernel flush the process's TLB.

        Without the flush, the hottest pages would stay in the TLB and never be marked again. The
        kernel flushes the whole TLB when it unmaps pages that lie far apart. So this faults in the
        first and the last of the session's *flush pages*, and then drops them.

        Writing 4 to `clear_refs` would flush the TLB too, but would make every page fault, and
        would take the soft-dirty bits from a garbage collector that relies on them.
        """
        self._map_flush_pages()
        with open(live_task(self.pid) / "clear_refs", "wb", buffering=0) as file:
            file.write(b"1")
        self._requests.drop_flush_pages()

    def _map_flush_pages(self) -> None:
        for offset in (0, FLUSH_BYTES - PAGE):
            if not self.read(self._flush_address + offset, 1):
                raise ProcessLookupError


def _require_session(pid: int, address: int, inode: int) -> None:
    """Raises unless the process has the session mapped at `address`. The process reported its id
    itself, and in the recorder's namespace that id may be another process's."""
    heads = _MAPPING.finditer((live_task(pid) / "maps").read_bytes())
    if not any(address in _extent(head) for head in heads if int(head[3]) == inode):
        raise ProcessLookupError


def _extent(head: re.Match[bytes]) -> range:
    return range(int(head[1], 16), int(head[2], 16))


def _usage_of(ranges: Sequence[range], mappings: Sequence[tuple[range, bytes]]) -> Usage | None:
    mapped = touched = huge = 0
    for part in ranges:
        for extent, fields in mappings:
            # The kernel may have merged the enclave's last mapping with a neighbour.
            if (shared := min(part.stop, extent.stop) - max(part.start, extent.start)) > 0:
                mapped += shared
                touched += min(_bytes(_REFERENCED, fields), shared)
                huge += min(_bytes(_HUGE, fields), shared)
    return Usage(touched, huge) if mapped == sum(map(len, ranges)) else None


def _bytes(field: re.Pattern[bytes], fields: bytes) -> int:
    return sum(map(int, field.findall(fields))) << 10
