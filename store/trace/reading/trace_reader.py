"""Reads a trace. A file that is damaged or is no trace is refused with the reason."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from callfold.arrays import Ints, labelled
from callfold.edl import Hints, Layout, Signature
from callfold.edl.hints.hints import parse_hints
from callfold.edl.marshalling.layout import WORD_MASK
from callfold.garbage_collector import return_freed_memory
from callfold.progress import Progress, silently
from callfold.store.trace.call_table import NONE, CallTable
from callfold.store.trace.calls import Enclave, Function, Thread
from callfold.store.trace.database import check_pages, connect, reporting_damage
from callfold.store.trace.reading.memory_reader import read_memory
from callfold.store.trace.reading.scan import scan_calls
from callfold.store.trace.reading.stack_reader import Stacks
from callfold.store.trace.reading.value_reader import ElementValues, read_values
from callfold.store.trace.selection import Selection
from callfold.store.trace.trace import PageMove, Trace
from callfold.tables import TomlTable

# The values are cast, because SQLite lets any column hold any type.
THREAD_COLUMNS = (
    "ifnull(CAST(pid AS INTEGER), 0), ifnull(CAST(tid AS INTEGER), 0),"
    " ifnull(CAST(name AS TEXT), '')"
)
_EVERYTHING = Selection()
_LONGEST_NS = 1 << 56  # over two years; sums and differences of such times still fit in 64 bits
_LATEST_DATE_NS = 1 << 62  # in the year 2116; adding a call's time to it cannot overflow
_MAX_NESTING = 256  # as in the tracer's session.h


def read_trace(
    path: Path, selection: Selection = _EVERYTHING, progress: Progress = silently
) -> Trace:
    """Reads a trace into memory, with a `Call` object of about 0.5 kB for each call."""
    with open_trace(path, selection, progress) as trace:
        progress("reading the calls' arguments")
        return trace.loaded()


@contextmanager
def open_trace(
    path: Path, selection: Selection = _EVERYTHING, progress: Progress = silently
) -> Iterator[Trace]:
    """Opens a trace, and reads only `Trace.table`, which takes about 30 bytes for each call.

    `Call` objects are built on demand from the file, which stays open until the block ends.
    """
    with connect(path) as db:
        with reporting_damage(path):
            trace = _read(db, path, selection, progress)
        return_freed_memory()
        yield trace


def _read(db: sqlite3.Connection, path: Path, selection: Selection, progress: Progress) -> Trace:
    first, last = (
        db.execute(f"SELECT {end}(id) FROM calls").fetchone()[0] for end in ("min", "max")
    )
    columns = scan_calls(path, first or 0, last or 0, progress)
    # The other tables are read after the calls. That way, even a trace that is still growing has
    # every thread, function and stack that those calls refer to.
    db.execute("BEGIN")
    tables = check_pages(db)

    def optional(table: str, columns: str) -> Iterable[tuple[Any, ...]]:
        return db.execute(f"SELECT {columns} FROM {table}") if table in tables else ()

    meta = dict(db.execute("SELECT key, value FROM meta"))
    enclaves = read_enclaves(db)
    functions = read_functions(db, enclaves)
    calls = _table(db, path, columns, functions)
    memory = read_memory(db, tables, meta, enclaves, calls, selection)
    if memory.counts_exits:
        exits = {call: sum(causes) for call, causes in memory.exit_causes.items()}
    else:
        exits = _by_call(calls, optional("exits", "call, count"))
    return Trace(
        command=_strings(meta["command"]),
        origin_ns=int(meta["origin_ns"]),
        lost=_count(meta["lost"]),
        complete=bool(meta["complete"]),
        enclaves=list(enclaves.values()),
        calls=selection.of(calls),
        element_values=ElementValues(db, path),
        tracer_inside_ns=_cost(meta.get("tracer_inside_ns", 0)),
        tracer_total_ns=_cost(meta.get("tracer_total_ns", 0)),
        partial=_strings(meta.get("partial", "[]")),
        selection=selection,
        functions=list(functions.values()),
        written_at=path.stat().st_mtime,
        host=str(meta.get("host", "")),
        executable=str(meta.get("program", "")),
        origin_unix_ns=_date(meta["origin_unix_ns"]) if "origin_unix_ns" in meta else None,
        imported_from=str(meta.get("imported_from", "")),
        exits=exits,
        memory=memory,
        paging=[
            PageMove(int(time), enclaves[enclave], str(direction), int(address) & WORD_MASK)
            for time, enclave, direction, address in optional(
                "paging", "time, enclave, direction, address"
            )
        ],
        wakers=_by_call(calls, optional("wakeups", "sleeper, waker")),
    )


def _by_call(calls: CallTable, rows: Iterable[tuple[Any, ...]]) -> dict[int, int]:
    """Returns (call id, number) rows as a dict, after checking that each call exists."""
    found = {int(key): _count(value) for key, value in rows}
    if found and not np.isin(np.array(list(found), np.int64), calls.id).all():
        raise ValueError("an exit or a wake-up names no call")
    return found


def _strings(text: str) -> list[str]:
    if not isinstance(values := json.loads(text), list):
        raise ValueError(f"{text[:40]!r} is not a list")
    return list(map(str, values))


def _count(value: str | int) -> int:
    if not 0 <= int(value) <= _LONGEST_NS:
        raise ValueError(f"it has a count of {value}")
    return int(value)


def _date(value: str | int) -> int:
    if not 0 <= int(value) < _LATEST_DATE_NS:
        raise ValueError(f"it was recorded {value} ns after 1970")
    return int(value)


def _cost(value: str | float) -> float:
    if not abs(cost := float(value)) <= _LONGEST_NS:
        raise ValueError(f"the tracer's cost is {cost}")
    return max(cost, 0)


def read_enclaves(db: sqlite3.Connection) -> dict[int, Enclave]:
    interfaces: dict[int | None, tuple[Layout | None, Hints, str]] = {None: (None, Hints(), "")}
    query = "SELECT id, layout, hints, CAST(path AS BLOB) FROM interfaces"
    for key, text, hints, edl in db.execute(query):
        layout = Layout.from_json(text)
        given = TomlTable({**json.loads(hints)}, "the trace's hints")
        interfaces[key] = layout, parse_hints(given, layout), os.fsdecode(edl or b"")
    enclaves = {}
    for key, *texts, created, entry, interface in db.execute(
        "SELECT id, CAST(path AS BLOB), CAST(digest AS BLOB), CAST(urts AS BLOB),"
        " CAST(backend AS BLOB), CAST(created AS INTEGER), CAST(runtime_ecall AS INTEGER),"
        " interface FROM enclaves"
    ):
        path, digest, urts, backend = (text or b"" for text in texts)
        enclaves[key] = Enclave(
            key,
            os.fsdecode(path),
            digest.decode(errors="replace"),
            os.fsdecode(urts),
            backend.decode(errors="replace"),
            created,
            entry,
            *interfaces[interface],
        )
    return enclaves


def read_functions(db: sqlite3.Connection, enclaves: dict[int, Enclave]) -> dict[int, Function]:
    functions = {}
    rows = db.execute(
        "SELECT id, enclave, CAST(kind AS TEXT), number, CAST(name AS TEXT) FROM functions"
    )
    for key, enclave, kind, number, stored_name in rows:
        if kind not in ("ecall", "ocall") or not isinstance(number, int):
            raise ValueError(f"function {key} is neither an ECall nor an OCall")
        layout = enclaves[enclave].layout
        declared: tuple[Signature, ...] = ()
        if layout is not None:
            declared = layout.ecalls if kind == "ecall" else layout.ocalls
        signature = declared[number] if 0 <= number < len(declared) else None
        name = stored_name or (signature.name if signature else f"{kind}_{number}")
        if signature and (signature.unknown or signature.name != name):
            signature = None
        functions[key] = Function(enclaves[enclave], kind, number, name, signature)
    return functions


def _table(
    db: sqlite3.Connection, path: Path, columns: dict[str, Ints], functions: dict[int, Function]
) -> CallTable:
    """Builds the table, replacing the ids of threads, functions and stacks by list indexes."""
    rows = db.execute(f"SELECT id, {THREAD_COLUMNS} FROM threads")
    stacks = Stacks(db)
    stacks[NONE] = stacks[None]
    known: dict[str, dict[Any, Any]] = {
        "thread": {row[0]: Thread(*row) for row in rows},
        "function": functions,
        "stack": stacks,
    }
    used: dict[str, Any] = {}
    for name, by_key in known.items():
        keys, columns[name] = labelled(columns[name])
        used[f"{name}s"] = [by_key[key] for key in keys.tolist()]
    used.update(columns)
    table = CallTable(**used, source=partial(read_values, db, path, functions))
    _check_calls(table)
    return table


def _check_calls(table: CallTable) -> None:
    times = (table.start, -_LONGEST_NS), (table.duration, NONE), (table.delay, 0)
    for column, least in times:
        if not least <= int(column.min(initial=0)) <= int(column.max(initial=0)) <= _LONGEST_NS:
            raise ValueError("a call's time is impossible")
    if len(table.levels) > _MAX_NESTING:
        raise ValueError(f"its calls nest more than {_MAX_NESTING} deep")
