"""The recorder's end of `struct sampling` in sampling.h."""

import mmap
import os
import struct
from enum import IntEnum
from typing import NamedTuple

from callfold.tracer.process.maps import PAGE

FLUSH_BYTES = 256 * PAGE
_SLOTS = 1024
_REQUEST = struct.Struct("<7Q")
# These are offsets in 8-byte words: first within the area, and then within a request.
_IS_ON, _N_REQUESTS, _REQUESTS = range(3)
_ASKED, _ANSWERED = range(2)
_REQUESTS_END = 8 * _REQUESTS + _SLOTS * _REQUEST.size
_FLUSH_OFFSET = (_REQUESTS_END + PAGE - 1) // PAGE * PAGE


class Event(IntEnum):
    FIRST_CALL = 0
    DESTROY = 1
    PROCESS_EXIT = 2


class SampleRequest(NamedTuple):
    ticket: int
    event: int
    pid: int  # the process's id in its own namespace
    enclave: int  # the enclave's number in the trace
    eid: int
    flush_address: int


class Requests:
    """The queue of requests. While it is open, a process waits until its request is answered."""

    def __init__(self, segment: str, offset: int) -> None:
        with open(segment, "r+b") as file:
            self.inode = os.fstat(file.fileno()).st_ino
            self._area = mmap.mmap(file.fileno(), _FLUSH_OFFSET + FLUSH_BYTES, offset=offset)
        self._words = memoryview(self._area).cast("Q")  # this view loads and stores whole words
        self._seen = 0
        self._unwritten: list[int] = []
        self._words[_IS_ON] = 1

    def close(self) -> None:
        self._words[_IS_ON] = 0
        self._words.release()
        self._area.close()

    def take(self) -> list[SampleRequest]:
        """Returns the new requests. A request that is still being written is left for later."""
        latest = self._words[_N_REQUESTS]
        oldest = max(latest - _SLOTS, 0)
        tickets = [ticket for ticket in self._unwritten if ticket > oldest]
        tickets += range(max(self._seen, oldest) + 1, latest + 1)
        self._seen, self._unwritten = latest, []
        taken = []
        for ticket in tickets:
            if self._words[_slot(ticket) + _ASKED] == ticket:
                taken.append(
                    SampleRequest(ticket, *_REQUEST.unpack_from(self._area, 8 * _slot(ticket))[2:])
                )
            else:
                self._unwritten.append(ticket)
        return taken

    def answer(self, request: SampleRequest) -> None:
        self._words[_slot(request.ticket) + _ANSWERED] = request.ticket

    def drop_flush_pages(self) -> None:
        """Frees the flush pages, which unmaps them from every process that has touched them."""
        self._area.madvise(mmap.MADV_REMOVE, _FLUSH_OFFSET, FLUSH_BYTES)


def _slot(ticket: int) -> int:
    return _REQUESTS + ticket % _SLOTS * _REQUEST.size // 8
