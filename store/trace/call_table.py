"""Holds a trace's calls as NumPy columns, which take far less memory than `Call` objects."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, overload

import numpy as np

from callfold.arrays import (
    Ints,
    Mask,
    chunks,
    grouped,
    labelled,
    looked_up,
    narrowed,
    rows_of,
)
from callfold.store.trace.calls import Call, Function, Thread
from callfold.store.trace.stacks import Stack

NONE = -1  # stands for None in a column
# The nonzero values of the column `switchless`, as in edl/detour.h: one of Intel's switchless
# calls, a call through the runtime's worker, and an entry that the runtime makes for itself.
INTEL, HOT, SERVICE = 1, 2, 3
_NUMBERS = ("id", "parent_id", "start", "duration", "status", "switchless", "delay")
_INDEXES = ("thread", "function", "stack")

# Takes the ids of calls, and returns the marshalling struct and the buffer records of each.
ValueReader = Callable[[list[int]], Mapping[int, tuple[bytes, bytes]]]


@dataclass(frozen=True, eq=False)
class CallTable(Sequence[Call]):
    """A table with one row for each call, sorted by start time. Each column is an array."""

    threads: list[Thread]
    functions: list[Function]
    stacks: list[Stack]
    # These three columns hold indexes into the three lists above.
    thread: Ints
    function: Ints
    stack: Ints
    id: Ints
    parent_id: Ints
    start: Ints
    duration: Ints
    status: Ints
    switchless: Ints
    delay: Ints
    # Either the `Call` object of each row, or a function that reads what is needed to build them.
    source: ValueReader | Sequence[Call] = field(repr=False)

    @classmethod
    def of(cls, calls: Sequence[Call]) -> "CallTable":
        """Builds a table from `Call` objects. Its `at` returns these same objects."""
        if isinstance(calls, CallTable):
            return calls

        def column(values: list[int | None]) -> Ints:
            return narrowed(np.array([NONE if v is None else v for v in values], np.int64))

        columns: dict[str, Any] = {}
        for name in _INDEXES:
            seen: dict[object, int] = {}
            columns[name] = column([seen.setdefault(getattr(c, name), len(seen)) for c in calls])
            columns[f"{name}s"] = list(seen)
        for name in _NUMBERS:
            columns[name] = column([getattr(call, name) for call in calls])
        return cls(**columns, source=calls)

    def only(self, kept: Mask) -> "CallTable":
        """Returns a table of the rows for which `kept` is true."""
        columns = {name: getattr(self, name)[kept] for name in _INDEXES + _NUMBERS}
        source = self.source if callable(self.source) else self.at(np.flatnonzero(kept))
        return replace(self, **columns, source=source)

    @cached_property
    def in_enclave(self) -> "CallTable":
        """The same rows, with each call's stack inside the enclave in place of the host's.

        Only OCalls have such a stack. The other calls get an empty one.
        """
        none, numbers = Stack(), dict[Stack, int]()
        own = [numbers.setdefault(stack.in_enclave or none, len(numbers)) for stack in self.stacks]
        stack = looked_up(narrowed(np.array(own, np.int64)), self.stack)
        # Any existing objects have the host's stacks, so new ones must be built.
        return replace(self, stacks=list(numbers), stack=stack, source=self.value_reader)

    @property
    def value_reader(self) -> ValueReader:
        if callable(self.source):
            return self.source
        values = {call.id: (call.arguments, call.buffers) for call in self.source}
        return lambda _: values

    def values(self, rows: Ints) -> Iterator[tuple[bytes, bytes]]:
        """Yields the marshalling struct and the buffer records of each row, and keeps none."""
        read = self.value_reader
        for part in chunks(len(rows)):
            ids = self.id[rows[part]].tolist()
            found = read(ids)
            yield from (found.get(key, (b"", b"")) for key in ids)

    def where(self, holds: Callable[[Function], bool]) -> Mask:
        """Returns a mask of the rows whose function satisfies `holds`."""
        chosen = np.array(list(map(holds, self.functions)), bool)
        return looked_up(chosen, self.function) if chosen.any() else np.zeros(len(self), bool)

    def ends(self, rows: Ints) -> Ints:
        return np.add(self.start[rows], np.maximum(self.duration[rows], 0), dtype=np.int64)

    def gaps(self, earlier: Ints, later: Ints) -> Ints:
        """Returns the time from the end of each `earlier` call to the start of the `later` one.

        The tracer's delay is left out, so this is the program's own time.
        """
        gaps = np.subtract(self.start[later], self.delay[later], dtype=np.int64)
        gaps -= self.ends(earlier)
        return gaps

    @cached_property
    def parent(self) -> Ints:
        """The row of each call's parent, or NONE if it has none or the table lacks the parent."""
        nested = rows_of(self.parent_id != NONE)
        if not len(nested):
            return np.full(len(self), NONE, np.int8)
        wanted, labels = labelled(self.parent_id[nested])
        rows = np.full(len(wanted), NONE, np.int32)
        for part in chunks(len(self)):
            at = np.searchsorted(wanted, self.id[part]).clip(max=len(wanted) - 1)
            is_parent = wanted[at] == self.id[part]
            rows[at[is_parent]] = np.flatnonzero(is_parent) + part.start
        parent, found = np.full(len(self), NONE, np.int32), looked_up(rows, labels)
        # A parent must come before its child, which rules out cycles in a damaged trace.
        parent[nested] = np.where(found < nested, found, NONE)
        return parent

    @cached_property
    def levels(self) -> list[Ints]:
        """The rows of nested calls, grouped by depth: first those one deep, then two, and so on."""
        nested = rows_of(self.parent != NONE)
        depth, above = (self.parent != NONE).astype(np.int32), self.parent.copy()
        active = nested
        # This is pointer jumping: `above` is an ancestor and `depth` the distance to it, and each
        # pass doubles that distance until `above` passes the root.
        while len(active):
            depth[active] += depth[above[active]]
            above[active] = above[above[active]]
            active = active[above[active] != NONE]
        return [nested[positions] for _, positions in grouped(narrowed(depth[nested]))]

    @cached_property
    def canonical(self) -> Ints:
        """Maps each index in `functions` to the first index that stands for the same call.

        Enclaves that were loaded from one file each have their own `Function` objects. This lets
        their calls be counted together.
        """
        first: dict[object, int] = {}
        keys = ((f.enclave.identity, f.kind, f.name) for f in self.functions)
        return narrowed(np.array([first.setdefault(k, n) for n, k in enumerate(keys)], np.int64))

    @cached_property
    def by_function(self) -> dict[Function, Ints]:
        """The rows of each canonical function that was called."""
        return {
            self.functions[n]: rows for n, rows in grouped(looked_up(self.canonical, self.function))
        }

    @property
    def span_ns(self) -> int:
        """The time from the start of the first call to the start of the last."""
        return int(self.start[-1]) - int(self.start[0]) if len(self) else 0

    def at(self, rows: Ints) -> list[Call]:
        """Returns the `Call` objects of these rows.

        If the objects have to be built, their `parent` and `children` link only to calls among
        `rows`.
        """
        if not callable(self.source):
            return [self.source[row] for row in rows.tolist()]
        columns = [getattr(self, name)[rows].tolist() for name in _INDEXES + _NUMBERS]
        values = self.source(columns[len(_INDEXES)])
        calls: dict[int, Call] = {}
        for thread, function, stack, key, above, start, duration, status, switchless, delay in zip(
            *columns, strict=True
        ):
            parent = calls.get(above)
            call = calls[key] = Call(
                key,
                self.threads[thread],
                self.functions[function],
                self.stacks[stack],
                start,
                None if duration == NONE else duration,
                None if status == NONE else status,
                bool(switchless),
                *values.get(key, (b"", b"")),
                parent,
                None if parent or above == NONE else above,
                delay,
            )
            if parent:
                parent.children.append(call)
        return list(calls.values())

    @cached_property
    def _all(self) -> list[Call]:
        return self.at(np.arange(len(self)))

    def __len__(self) -> int:
        return len(self.id)

    def __iter__(self) -> Iterator[Call]:
        return iter(self._all)

    @overload
    def __getitem__(self, index: int) -> Call: ...
    @overload
    def __getitem__(self, index: slice) -> list[Call]: ...
    def __getitem__(self, index: int | slice) -> Call | list[Call]:
        return self._all[index]
