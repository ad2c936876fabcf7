"""A trace's calls as columns of numbers, which can hold far more of them than objects can."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, overload

import numpy as np

from callfold.store.arrays import (
    Ints,
    Mask,
    chunks,
    grouped,
    labelled,
    looked_up,
    narrowed,
    rows_of,
)
from callfold.store.calls import Call, Function, Thread
from callfold.store.stacks import Stack

NONE = -1
INTEL, HOT, SERVICE = 1, 2, 3  # values of `switchless`, as in edl/detour.h
_NUMBERS = ("id", "parent_id", "start", "duration", "status", "switchless", "delay")
_INDEXES = ("thread", "function", "stack")

# Gives the arguments and buffers of the calls with these ids.
ValueReader = Callable[[list[int]], Mapping[int, tuple[bytes, bytes]]]


@dataclass(frozen=True, eq=False)
class CallTable(Sequence[Call]):
    """A row for each call, by start time. NONE stands where a Call has None."""

    threads: list[Thread]
    functions: list[Function]
    stacks: list[Stack]
    thread: Ints  # indexes into those
    function: Ints
    stack: Ints
    id: Ints
    parent_id: Ints
    start: Ints
    duration: Ints
    status: Ints
    switchless: Ints
    delay: Ints
    source: ValueReader | Sequence[Call] = field(repr=False)

    @classmethod
    def of(cls, calls: Sequence[Call]) -> "CallTable":
        """A table whose rows are these very objects."""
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
        columns = {name: getattr(self, name)[kept] for name in _INDEXES + _NUMBERS}
        source = self.source if callable(self.source) else self.at(np.flatnonzero(kept))
        return replace(self, **columns, source=source)

    def where(self, holds: Callable[[Function], bool]) -> Mask:
        """Which rows are calls of such functions."""
        chosen = np.array(list(map(holds, self.functions)), bool)
        return looked_up(chosen, self.function) if chosen.any() else np.zeros(len(self), bool)

    def ends(self, rows: Ints) -> Ints:
        return np.add(self.start[rows], np.maximum(self.duration[rows], 0), dtype=np.int64)

    def gaps(self, earlier: Ints, later: Ints) -> Ints:
        """The program's own time between each two calls."""
        gaps = np.subtract(self.start[later], self.delay[later], dtype=np.int64)
        gaps -= self.ends(earlier)
        return gaps

    @cached_property
    def parent(self) -> Ints:
        """Its row; NONE also if the trace does not hold it."""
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
        parent[nested] = np.where(found < nested, found, NONE)
        return parent

    @cached_property
    def levels(self) -> list[Ints]:
        """The rows that have a parent: those one deep, those two deep, and so on."""
        nested = rows_of(self.parent != NONE)
        depth, above = (self.parent != NONE).astype(np.int32), self.parent.copy()
        active = nested
        while len(active):  # each turn doubles the reach
            depth[active] += depth[above[active]]
            above[active] = above[above[active]]
            active = active[above[active] != NONE]
        return [nested[positions] for _, positions in grouped(narrowed(depth[nested]))]

    @cached_property
    def canonical(self) -> Ints:
        """For each function, the first that is the same call of an enclave from the same file."""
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
        """From the first call's start to the last one's."""
        return int(self.start[-1]) - int(self.start[0]) if len(self) else 0

    def at(self, rows: Ints) -> list[Call]:
        """The calls of these rows. Where they must be made, only they are linked to one another."""
        if not callable(self.source):
            return [self.source[row] for row in rows.tolist()]
        columns = [getattr(self, name)[rows].tolist() for name in _INDEXES + _NUMBERS]
        values = self.source(columns[len(_INDEXES)])
        calls: dict[int, Call] = {}
        for thread, function, stack, key, above, start, took, status, switchless, delay in zip(
            *columns, strict=True
        ):
            parent = calls.get(above)
            call = calls[key] = Call(
                key,
                self.threads[thread],
                self.functions[function],
                self.stacks[stack],
                start,
                None if took == NONE else took,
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
