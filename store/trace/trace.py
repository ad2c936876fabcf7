"""A trace in memory."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np

from callfold.edl import Field
from callfold.garbage_collector import without_collection
from callfold.store.trace.call_table import CallTable
from callfold.store.trace.calls import Call, Enclave, Function, Thread
from callfold.store.trace.memory_use import MemoryUse
from callfold.store.trace.selection import Selection


class PageMove(NamedTuple):
    """A page that the kernel moved into or out of an enclave's protected memory."""

    time: int
    enclave: Enclave
    direction: str  # "in" or "out"
    address: int


class Gap(NamedTuple):
    """The calls that are left out between two windows of a long trace."""

    until: int  # the start of the next call that is kept and not nested
    # For each name, times from the start of a call to the end of one, which cover all its calls.
    spans: Mapping[str, Sequence[tuple[int, int]]]
    empties_caches: bool  # an ECall failed, or was one of which the engine knows nothing


@dataclass(frozen=True)
class Trace:
    command: list[str]
    origin_ns: int  # the CLOCK_MONOTONIC time that every other time counts from
    lost: int  # the number of calls that the tracer dropped
    complete: bool  # whether the recorder finished, and so added names and symbols
    enclaves: list[Enclave]
    calls: Sequence[Call]  # sorted by start time
    # Maps the hash of a list element to its value, if that value was also some call's argument.
    element_values: Mapping[int, int]
    # The tracer's own measured time for each call; 0 if it is not known.
    tracer_inside_ns: float = 0  # the part that falls inside the call's own duration
    tracer_total_ns: float = 0  # the whole, which falls inside any enclosing call's duration
    # The reasons why the trace lacks some of the calls since the enclave's creation.
    partial: list[str] = field(default_factory=list)
    selection: Selection = field(default_factory=Selection)  # the part of the file that was read
    functions: list[Function] = field(default_factory=list)  # including those outside the selection
    written_at: float = field(default=0, compare=False)  # the file's mtime; 0 if there is no file
    host: str = ""  # the name of the machine that recorded it, if the trace says
    executable: str = ""  # the name of the program's file, if the trace says
    origin_unix_ns: int | None = None  # `origin_ns` as a time since 1970, if the trace says
    exits: dict[int, int] = field(default_factory=dict)  # asynchronous exits, by the call's id
    memory: MemoryUse = field(default_factory=MemoryUse)
    # If the calls are only windows of a long trace, these are the gaps between them, in order.
    gaps: Sequence[Gap] = ()
    # Only an imported trace has the following fields.
    imported_from: str = ""  # the tool that recorded the trace
    paging: list[PageMove] = field(default_factory=list)
    # Maps the id of a waiting OCall to the id of the OCall that woke it.
    wakers: dict[int, int] = field(default_factory=dict)

    @property
    def backend(self) -> str:
        if self.imported_from:
            return f"unknown (imported from {self.imported_from})"
        return "; ".join(sorted({e.backend for e in self.enclaves if e.backend})) or "unknown"

    @property
    def program(self) -> str:
        """The program's file name, without its arguments, which may hold tokens.

        If the trace does not name the file, the command's first word does. A service that sets
        its title puts all of its arguments into the first, after a space.
        """
        words = self.command[0].split() if self.command else []
        return self.executable or (PurePosixPath(words[0]).name if words else "")

    @property
    def is_folded(self) -> bool:
        """Whether the program ran under a plan or with a patch, and so called the runtime."""
        called = self.table.by_function
        return any(f.kind == "ecall" and f.number == f.enclave.runtime_ecall for f in called)

    @cached_property
    def table(self) -> CallTable:
        return CallTable.of(self.calls)

    def loaded(self, most: int | None = None) -> "Trace":
        """Returns a copy that no longer needs the file, with a `Call` object for each call.

        With `most`, the copy holds only the first `most` calls.
        """
        table = self.table
        if most is not None and most < len(table):
            table = table.only(np.arange(len(table)) < most)
        with without_collection():
            calls = table.at(np.arange(len(table)))
        trace = replace(self, calls=calls, element_values=self._elements_for(calls))
        # This fills the cached property `table`.
        vars(trace)["table"] = replace(table, source=calls)
        return trace

    def _elements_for(self, calls: Sequence[Call]) -> dict[int, int]:
        """Reads `element_values`. Windows get only their own, since a long trace has millions."""
        if not self.gaps:
            return dict(self.element_values.items())
        buffers = (
            call.contents(parameter, after=after)
            for call in calls
            for parameter in (call.parameters if call.buffers else ())
            for after in (False, True)
        )
        hashes = {digest for each in buffers if each for digest in each.element_hashes}
        found = ((digest, self.element_values.get(digest)) for digest in hashes)
        return {digest: value for digest, value in found if value is not None}

    @cached_property
    def runs(self) -> list[list[Call]]:
        """Groups the ECalls into runs, within which the calls follow one another directly.

        A run is either all outermost ECalls of one thread, or all ECalls made inside one OCall.
        """
        runs: dict[Thread | Call | int, list[Call]] = defaultdict(list)
        for call in self.calls:
            if call.function.kind == "ecall":
                runs[call.parent or call.missing_parent or call.thread].append(call)
        return list(runs.values())

    def elements(self, call: Call, parameter: Field, *, after: bool = True) -> "Elements | None":
        """Returns the list in a buffer after the call, or before it if `after` is false.

        Returns None unless the buffer is a recorded list of 4- or 8-byte elements.
        """
        buffer, contents = parameter.buffer, call.contents(parameter, after=after)
        if not (buffer and buffer.is_list and contents and buffer.size in (4, 8)):
            return None
        width = int(buffer.size)
        if contents.payload is None:
            known = [self.element_values.get(digest) for digest in contents.element_hashes]
        else:
            starts = range(0, contents.used, width)
            known = [int.from_bytes(contents.payload[at : at + width], "little") for at in starts]
        return Elements(known, -(-contents.used // width), contents.size // width)

    def written(self, call: Call, parameter: Field) -> int | None:
        """Returns the 4- or 8-byte value that a call wrote through a pointer, if it is known."""
        contents = call.contents(parameter, after=True)
        if not contents or contents.size not in (4, 8):
            return None
        if (number := contents.number()) is not None:
            return number
        return next(map(self.element_values.get, contents.element_hashes), None)


@dataclass(frozen=True)
class Elements:
    """What the trace knows of the elements of one list."""

    known: list[int | None]  # the first elements; None where only the hash is known
    used: int  # the number of elements before the trailing zeroes
    capacity: int

    def may_be(self, index: int, value: int) -> bool:
        """Whether the element at `index` can equal `value`, which must be some call's argument.

        Without payloads only the first elements are hashed, so a later one can be anything.
        """
        if index < len(self.known):
            return self.known[index] == value
        return index < self.used or (index < self.capacity and value == 0)
