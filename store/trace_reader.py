"""Reads a trace, and refuses anything else with the reason."""

import json
import math
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from callfold.edl import Hints, Layout
from callfold.edl.hints import parse_hints
from callfold.edl.layout import WORD_MASK
from callfold.errors import CallfoldError
from callfold.progress import Progress, silently
from callfold.store.arrays import Ints, labelled
from callfold.store.calls import Enclave, Function, Thread
from callfold.store.heap import without_collection
from callfold.store.scan import scan_calls
from callfold.store.selection import Selection
from callfold.store.stack_reader import Stacks
from callfold.store.table import NONE, CallTable
from callfold.store.trace import APPLICATION_ID, TRACE_VERSION, PageMove, Trace
from callfold.store.value_reader import Revealed, connect, read_values, refusing
from callfold.tables import Table

_EVERYTHING = Selection()


def read_trace(
    path: Path, selection: Selection = _EVERYTHING, progress: Progress = silently
) -> Trace:
    """With an object for each call, which takes about 0.5 kB."""
    with open_trace(path, selection, progress) as trace, without_collection():
        progress("reading the calls' arguments")
        calls, revealed = list(trace.calls), dict(trace.revealed.items())
        return replace(trace, calls=calls, revealed=revealed, written_at=path.stat().st_mtime)


@contextmanager
def open_trace(
    path: Path, selection: Selection = _EVERYTHING, progress: Progress = silently
) -> Iterator[Trace]:
    """Reads `Trace.table`, at about 30 bytes a call. Objects are made on demand, until the end."""
    _check_header(path)
    with refusing(path):
        connection = connect(path)
    with connection as db:
        with refusing(path):
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version > TRACE_VERSION:
                raise CallfoldError(
                    f"{path} has format {version}, and this callfold reads up to "
                    f"{TRACE_VERSION}: upgrade callfold"
                )
            trace = _read(db, path, selection, progress)
        yield trace


def _check_header(path: Path) -> None:
    try:
        with path.open("rb") as file:
            header = file.read(100)
    except OSError as error:
        raise CallfoldError(f"cannot read {path}: {error.strerror}") from error
    if header[68:72] != APPLICATION_ID.to_bytes(4, "big"):
        raise CallfoldError(
            f"{path} is not a callfold trace: make one with `callfold record`, "
            "or from an sgx-perf database with `callfold import`"
        )


def _read(db: sqlite3.Connection, path: Path, selection: Selection, progress: Progress) -> Trace:
    first, last = (
        db.execute(f"SELECT {end}(id) FROM calls").fetchone()[0] for end in ("min", "max")
    )
    columns = scan_calls(path, first or 0, last or 0, progress)
    # Only now, so that in a trace that is still growing, all that those calls name is there.
    db.execute("BEGIN")
    meta = dict(db.execute("SELECT key, value FROM meta"))
    enclaves = read_enclaves(db)
    functions = read_functions(db, enclaves)
    paging = db.execute("SELECT time, enclave, direction, address FROM paging")
    return Trace(
        command=json.loads(meta["command"]),
        origin_ns=int(meta["origin_ns"]),
        lost=int(meta["lost"]),
        complete=bool(meta["complete"]),
        enclaves=list(enclaves.values()),
        calls=selection.of(_table(db, path, columns, functions)),
        revealed=Revealed(db, path),
        tracer_inside_ns=_cost(meta.get("tracer_inside_ns", 0)),
        tracer_total_ns=_cost(meta.get("tracer_total_ns", 0)),
        partial=[str(reason) for reason in json.loads(meta.get("partial", "[]"))],
        selection=selection,
        functions=list(functions.values()),
        imported_from=str(meta.get("imported_from", "")),
        exits=_by_call(db, "SELECT call AS key, count FROM exits"),
        paging=[
            PageMove(int(time), enclaves[enclave], str(direction), int(address) & WORD_MASK)
            for time, enclave, direction, address in paging
        ],
        wakers=_by_call(db, "SELECT sleeper AS key, waker FROM wakeups"),
    )


def _by_call(db: sqlite3.Connection, query: str) -> dict[int, int]:
    stray = f"SELECT key FROM ({query}) WHERE key NOT IN (SELECT id FROM calls)"
    if found := db.execute(stray).fetchone():
        raise KeyError(found[0])
    return {key: int(value) for key, value in db.execute(query)}


def _cost(value: str | float) -> float:
    if not math.isfinite(cost := float(value)):
        raise ValueError(f"the tracer's cost is {cost}")
    return max(cost, 0)


def read_enclaves(db: sqlite3.Connection) -> dict[int, Enclave]:
    interfaces: dict[int | None, tuple[Layout | None, Hints]] = {None: (None, Hints())}
    for key, text, hints in db.execute("SELECT id, layout, hints FROM interfaces"):
        layout = Layout.from_json(text)
        interfaces[key] = layout, parse_hints(Table(json.loads(hints), "the trace's hints"), layout)
    rows = db.execute(
        "SELECT id, CAST(path AS TEXT), digest, urts, CAST(backend AS TEXT), created,"
        " runtime_ecall, interface FROM enclaves"
    )
    return {
        key: Enclave(
            key, path or "", digest or "", urts or "", backend or "", created, entry, *interfaces[i]
        )
        for key, path, digest, urts, backend, created, entry, i in rows
    }


def read_functions(db: sqlite3.Connection, enclaves: dict[int, Enclave]) -> dict[int, Function]:
    functions = {}
    rows = db.execute(
        "SELECT id, enclave, CAST(kind AS TEXT), number, CAST(name AS TEXT) FROM functions"
    )
    for key, enclave, kind, number, name in rows:
        layout = enclaves[enclave].layout
        declared = () if layout is None else layout.ecalls if kind == "ecall" else layout.ocalls
        signature = declared[number] if 0 <= number < len(declared) else None
        functions[key] = Function(
            enclaves[enclave],
            kind,
            number,
            name or (signature.name if signature else f"{kind}_{number}"),
            signature if signature and not signature.unknown else None,
        )
    return functions


def _table(
    db: sqlite3.Connection, path: Path, columns: dict[str, Ints], functions: dict[int, Function]
) -> CallTable:
    # SQLite lets any column hold any type.
    rows = db.execute("SELECT id, pid + 0, tid + 0, CAST(name AS TEXT) FROM threads")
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
    return CallTable(**used, source=partial(read_values, db, path))
