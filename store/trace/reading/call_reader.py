"""Reads single calls by their ids, without reading the rest of a long trace."""

from functools import cached_property
from pathlib import Path

from callfold.errors import CallfoldError
from callfold.store.trace.calls import Call, Function, Thread
from callfold.store.trace.database import connect, reporting_damage
from callfold.store.trace.reading.trace_reader import THREAD_COLUMNS, read_enclaves, read_functions
from callfold.store.trace.reading.value_reader import read_values
from callfold.store.trace.stacks import Stack

_QUERY = (
    f"SELECT function, thread, {THREAD_COLUMNS}, start, duration, status, switchless"
    " FROM calls JOIN threads ON threads.id = thread WHERE calls.id = ?"
)


class CallReader:
    def __init__(self, path: Path) -> None:
        self._path = path

    @cached_property
    def _by_id(self) -> dict[int, Function]:
        with connect(self._path) as db:
            return read_functions(db, read_enclaves(db))

    def read(self, key: int) -> Call:
        """Returns the call with this id. Its stack is empty, and it has no parent or children."""
        with reporting_damage(self._path), connect(self._path) as db:
            if not (row := db.execute(_QUERY, (key,)).fetchone()):
                raise CallfoldError(f"{self._path} no longer holds call {key}")
            function, *thread, start, duration, status, switchless = row
            values = read_values(db, self._path, self._by_id, [key]).get(key, (b"", b""))
            known = (key, Thread(*thread), self._by_id[function], Stack())
            return Call(*known, start, duration, status, bool(switchless), *values)
