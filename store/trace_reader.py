"""Reads a trace, and refuses anything else with the reason."""

import json
import math
import sqlite3
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from callfold.edl import Hints, Layout
from callfold.edl.hints import parse_hints
from callfold.edl.layout import WORD_MASK
from callfold.errors import CallfoldError
from callfold.store.calls import Call, Enclave, Function, Thread
from callfold.store.heap import without_collection
from callfold.store.stacks import CodeLoop, Frame, Site, Stack
from callfold.store.trace import APPLICATION_ID, TRACE_VERSION, PageMove, Trace
from callfold.tables import Table

_MAX_STACK_DEPTH = 100_000


def read_trace(path: Path) -> Trace:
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
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as db:
            db.text_factory = lambda raw: raw.decode(errors="replace")
            db.execute("PRAGMA trusted_schema = OFF")
            db.execute("BEGIN")  # one view of a trace that is still growing
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version > TRACE_VERSION:
                raise CallfoldError(
                    f"{path} has format {version}, and this callfold reads up to "
                    f"{TRACE_VERSION}: upgrade callfold"
                )
            with without_collection():
                return _read(db)
    except sqlite3.Error as error:
        raise CallfoldError(f"cannot read {path}: {error}") from error
    except (LookupError, TypeError, ValueError) as error:
        raise CallfoldError(f"{path} is damaged: its tables do not agree ({error!r})") from error


def _read(db: sqlite3.Connection) -> Trace:
    meta = dict(db.execute("SELECT key, value FROM meta"))
    enclaves = _enclaves(db)
    calls = _calls(db, _functions(db, enclaves))
    revealed = db.execute("SELECT hash, value FROM elements")
    exits = db.execute("SELECT call, count FROM exits")
    paging = db.execute("SELECT time, enclave, direction, address FROM paging")
    wakeups = db.execute("SELECT sleeper, waker FROM wakeups")
    return Trace(
        command=json.loads(meta["command"]),
        origin_ns=int(meta["origin_ns"]),
        lost=int(meta["lost"]),
        complete=bool(meta["complete"]),
        enclaves=list(enclaves.values()),
        calls=list(calls.values()),
        revealed={digest & WORD_MASK: value & WORD_MASK for digest, value in revealed},
        tracer_inside_ns=_cost(meta.get("tracer_inside_ns", 0)),
        tracer_total_ns=_cost(meta.get("tracer_total_ns", 0)),
        partial=[str(reason) for reason in json.loads(meta.get("partial", "[]"))],
        imported_from=str(meta.get("imported_from", "")),
        exits={calls[key]: int(count) for key, count in exits},
        paging=[
            PageMove(int(time), enclaves[enclave], str(direction), int(address) & WORD_MASK)
            for time, enclave, direction, address in paging
        ],
        wakers={calls[a]: calls[b] for a, b in wakeups},
    )


def _cost(value: str | float) -> float:
    if not math.isfinite(cost := float(value)):
        raise ValueError(f"the tracer's cost is {cost}")
    return max(cost, 0)


def _enclaves(db: sqlite3.Connection) -> dict[int, Enclave]:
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


def _functions(db: sqlite3.Connection, enclaves: dict[int, Enclave]) -> dict[int, Function]:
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


def _calls(db: sqlite3.Connection, functions: dict[int, Function]) -> dict[int, Call]:
    # SQLite lets any column hold any type.
    rows = db.execute("SELECT id, pid + 0, tid + 0, CAST(name AS TEXT) FROM threads")
    threads = {row[0]: Thread(*row) for row in rows}
    stacks = _Stacks(db)
    calls: dict[int, Call] = {}
    rows = db.execute(
        "SELECT id, thread, function, parent, stack, CAST(start AS INTEGER),"
        " CAST(duration AS INTEGER), CAST(status AS INTEGER), switchless,"
        " CAST(arguments AS BLOB), CAST(buffers AS BLOB), CAST(delay AS INTEGER)"
        " FROM calls ORDER BY start, id"
    )
    for key, thread, function, above, stack, start, duration, status, switchless, *rest in rows:
        ms, data, delay = rest
        parent = calls.get(above)  # it may be filtered out, overwritten, or still running
        call = calls[key] = Call(
            key,
            threads[thread],
            functions[function],
            stacks[stack],
            start,
            duration,
            status,
            bool(switchless),
            ms or b"",
            data or b"",
            parent,
            None if parent else above,
            delay or 0,
        )
        if parent:
            parent.children.append(call)
    return calls


class _Stacks(dict[int | None, Stack]):
    """Builds each stack when a call first names it."""

    def __init__(self, db: sqlite3.Connection) -> None:
        rows = db.execute("SELECT id, parent, module, address FROM stacks")
        self._nodes = {key: (parent, (module, address)) for key, parent, module, address in rows}
        self._sites = _sites(db, {place for _, place in self._nodes.values()})

    def __missing__(self, key: int | None) -> Stack:
        sites, node = [], key
        while node is not None:
            node, place = self._nodes[node]
            sites.append(self._sites[place])
            if len(sites) > _MAX_STACK_DEPTH:
                raise ValueError("a stack has no end")
        self[key] = Stack(tuple(reversed(sites)))
        return self[key]


def _sites(db: sqlite3.Connection, places: set[tuple[int, int]]) -> dict[tuple[int, int], Site]:
    modules = dict(db.execute("SELECT id, path FROM modules"))
    frames = defaultdict(list)
    for module, address, *frame in db.execute(
        "SELECT module, address, CAST(function AS TEXT), CAST(file AS TEXT), CAST(line AS INTEGER)"
        " FROM frames ORDER BY module, address, depth"
    ):
        frames[module, address].append(Frame(*frame))
    rows = db.execute("SELECT module, address, entry, loops, reaches FROM sites")
    flow = {(module, address): rest for module, address, *rest in rows}

    def site(module: int, address: int) -> Site:
        entry, loops, reaches = flow.get((module, address), (address, "[]", "[]"))
        unnamed = Frame(f"{Path(modules[module]).name}+{address & WORD_MASK:#x}")
        return Site(
            module,
            address,
            entry,
            tuple(frames.get((module, address), [unnamed])),
            tuple(CodeLoop(*map(int, loop)) for loop in json.loads(loops)),
            frozenset(json.loads(reaches)),
        )

    return {place: site(*place) for place in places}
