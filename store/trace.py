"""A trace in memory."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from callfold.edl import Field
from callfold.store.calls import Call, Enclave, Function, Thread
from callfold.store.heap import without_collection
from callfold.store.selection import Selection
from callfold.store.table import CallTable


class PageMove(NamedTuple):
    time: int
    enclave: Enclave
    direction: str  # "in" or "out"
    address: int


@dataclass(frozen=True)
class Trace:
    command: list[str]
    origin_ns: int  # the CLOCK_MONOTONIC time that every other time counts from
    lost: int
    complete: bool  # whether the recorder lived to add names and symbols
    enclaves: list[Enclave]
    calls: Sequence[Call]  # by start time
    revealed: Mapping[int, int]  # the hashes of list elements that also appear as arguments
    # The tracer's own measured time for each call; 0 if it is not known.
    tracer_inside_ns: float = 0  # what falls inside the call's duration
    tracer_total_ns: float = 0  # all of it, which falls inside any enclosing call
    # Why it does not hold every call since the enclave's creation.
    partial: list[str] = field(default_factory=list)
    selection: Selection = field(default_factory=Selection)  # the part of it that was read
    functions: list[Function] = field(default_factory=list)  # called in that part or not
    written_at: float = field(default=0, compare=False)  # its file's time, if it has one
    # Only an imported trace has these.
    imported_from: str = ""  # the tool that recorded it
    exits: dict[int, int] = field(default_factory=dict)  # asynchronous ones, by the call's id
    paging: list[PageMove] = field(default_factory=list)
    wakers: dict[int, int] = field(default_factory=dict)  # the OCall that ended each wait, by id

    @property
    def backend(self) -> str:
        if self.imported_from:
            return f"unknown (imported from {self.imported_from})"
        return "; ".join(sorted({e.backend for e in self.enclaves if e.backend})) or "unknown"

    @cached_property
    def table(self) -> CallTable:
        return CallTable.of(self.calls)

    def loaded(self, most: int | None = None) -> "Trace":
        """With an object for each call, or for the first so many. It needs its file no more."""
        table = self.table
        if most is not None and most < len(table):
            table = table.only(np.arange(len(table)) < most)
        with without_collection():
            calls = table.at(np.arange(len(table)))
        trace = replace(self, calls=calls, revealed=dict(self.revealed.items()))
        vars(trace)["table"] = replace(table, source=calls)  # where cached_property looks
        return trace

    @cached_property
    def runs(self) -> list[list[Call]]:
        """The ECalls that follow one another directly: a thread's roots, or one OCall's own."""
        runs: dict[Thread | Call | int, list[Call]] = defaultdict(list)
        for call in self.calls:
            if call.function.kind == "ecall":
                runs[call.parent or call.missing_parent or call.thread].append(call)
        return list(runs.values())

    def elements(self, call: Call, parameter: Field, *, after: bool = True) -> "Elements | None":
        """The list that a call left in a buffer, or the one that it was given."""
        buffer, contents = parameter.buffer, call.contents(parameter, after=after)
        if not (buffer and buffer.is_list and contents and buffer.size in (4, 8)):
            return None
        width = int(buffer.size)
        if contents.payload is None:
            known = [self.revealed.get(digest) for digest in contents.element_hashes]
        else:
            starts = range(0, contents.used, width)
            known = [int.from_bytes(contents.payload[at : at + width], "little") for at in starts]
        return Elements(known, -(-contents.used // width), contents.size // width)

    def written(self, call: Call, parameter: Field) -> int | None:
        """The one value that a call wrote through a pointer, if the trace can tell."""
        contents = call.contents(parameter, after=True)
        if not contents or contents.size not in (4, 8):
            return None
        if (number := contents.number()) is not None:
            return number
        return next(map(self.revealed.get, contents.element_hashes), None)


@dataclass(frozen=True)
class Elements:
    known: list[int | None]  # None: a value that is no call's argument
    used: int  # the rest are zero
    capacity: int

    def may_be(self, index: int, value: int) -> bool:
        """Past the hashed elements, a trace without payloads cannot say no."""
        if index < len(self.known):
            return self.known[index] == value
        return index < self.used or (index < self.capacity and value == 0)
