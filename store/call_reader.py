"""Reads single calls by their ids, without a look at the rest of a long trace."""

from functools import cached_property
from pathlib import Path

from callfold.errors import CallfoldError
from callfold.store.calls import Call, Function, Thread
from callfold.store.database import connect, refusing
from callfold.store.stacks import Stack
from callfold.store.trace_reader import THREAD_COLUMNS, read_enclaves, read_functions
from callfold.store.value_reader import read_values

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
        """It has no stack, and is linked to no other call."""
        with refusing(self._path), connect(self._path) as db:
            if not (row := db.execute(_QUERY, (key,)).fetchone()):
                raise CallfoldError(f"{self._path} no longer holds call {key}")
            function, *thread, start, duration, status, switchless = row
            values = read_values(db, self._path, self._by_id, [key]).get(key, (b"", b""))
            known = (key, Thread(*thread), self._by_id[function], Stack())
            return Call(*known, start, duration, status, bool(switchless), *values)
