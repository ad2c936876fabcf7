"""Converts a database of sgx-perf (github.com/ibr-ds/sgx-perf) into a trace.

sgx-perf keeps one table of events. The event of a return, a nested call or a wait refers, in
`call_event`, to the event that began its call.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from callfold.errors import CallfoldError
from callfold.paths import check_input, is_database, replacing
from callfold.store.trace.database import harden, plain_tables, reading_uri
from callfold.store.trace.writing.trace_writer import check_new_trace, create_trace

_VERSION = 1
_STEPS_PER_BYTE, _STEPS_PER_CHECK = 200, 10_000  # steps of SQLite's virtual machine
_TABLES = {"event_map", "general", "threads", "events", "ecalls", "ocalls"}
_SDK_OCALLS = ("_sgx_thread_", "_sgx_oc_cpuidex", "_pthread_wait_timeout_ocall")

# A database is refused, with the key as the reason, if one of these queries finds a row.
_DAMAGE = {
    "an event has no type, time or thread": """
        SELECT 1 FROM perf.events WHERE type NOT IN (SELECT id FROM perf.event_map)
            OR typeof(time) != 'integer' OR typeof(involved_thread) != 'integer'""",
    "a call has no id or no enclave": """
        SELECT 1 FROM entries WHERE typeof(call_id) != 'integer' OR typeof(eid) != 'integer'""",
    "a return does not match a call": """
        SELECT 1 FROM returns LEFT JOIN entries ON entries.id = returns.call_event
        WHERE entries.id ISNULL OR returns.time < entries.time OR returns.kind != entries.kind""",
}

_VIEWS = """
CREATE TEMP VIEW named AS
    SELECT events.*, event_map.name AS event
    FROM perf.events CROSS JOIN perf.event_map ON event_map.id = type;
CREATE TEMP VIEW entries AS
    SELECT *, lower(substr(event, 8, 5)) AS kind FROM named
    WHERE event IN ('EnclaveECallEvent', 'EnclaveOCallEvent');
CREATE TEMP VIEW returns AS
    SELECT *, lower(substr(event, 8, 5)) AS kind FROM named
    WHERE event IN ('EnclaveECallReturnEvent', 'EnclaveOCallReturnEvent');
"""

# A call's id is that of its event. sgx-perf records no tids, so a thread's number serves as its
# tid.
_COPY = """
INSERT INTO main.threads (id, pid, tid, name)
    SELECT id, 0, id, coalesce((SELECT name FROM perf.threads WHERE id = used.id), '')
    FROM (SELECT DISTINCT involved_thread AS id FROM entries) AS used;
INSERT INTO enclaves (eid, path, created, destroyed)
    SELECT eid, max(file_name),
        min(CASE event WHEN 'EnclaveCreationEvent' THEN time - :origin END),
        max(CASE event WHEN 'EnclaveDestructionEvent' THEN time - :origin END)
    FROM named WHERE eid NOTNULL GROUP BY eid;
INSERT INTO functions (enclave, kind, number)
    SELECT DISTINCT enclaves.id, kind, call_id FROM entries JOIN enclaves USING (eid);
INSERT INTO calls (id, thread, function, parent, start, duration, status, switchless)
    SELECT entries.id, entries.involved_thread, functions.id, entries.call_event,
        entries.time - :origin, returns.time - entries.time, returns.return_value, 0
    FROM entries JOIN enclaves ON enclaves.eid = entries.eid
    JOIN functions ON (enclave, functions.kind, number) = (enclaves.id, entries.kind, call_id)
    LEFT JOIN (SELECT call_event, time, return_value FROM returns LIMIT -1) AS returns
        ON returns.call_event = entries.id;
INSERT INTO exits (call, count)
    SELECT call_event, max(n) FROM (
        SELECT call_event, aex_count + 0 AS n FROM returns WHERE n > 0
        UNION ALL
        SELECT call_event, count(*) FROM named WHERE event = 'EnclaveAEXEvent' GROUP BY call_event
    ) WHERE call_event IN (SELECT id FROM calls) GROUP BY call_event;
INSERT INTO paging
    SELECT time - :origin, enclaves.id,
        CASE event WHEN 'EnclavePageInEvent' THEN 'in' ELSE 'out' END, arg + 0
    FROM named JOIN enclaves USING (eid)
    WHERE event IN ('EnclavePageInEvent', 'EnclavePageOutEvent') ORDER BY time;
INSERT OR IGNORE INTO wakeups
    SELECT wait.call_event, wake.call_event
    FROM named AS wake JOIN named AS wait ON wait.id = wake.arg
    WHERE wake.event = 'EnclaveSyncSetEvent' AND wait.event = 'EnclaveSyncWaitEvent'
        AND wait.call_event IN (SELECT id FROM calls) AND wake.call_event IN (SELECT id FROM calls);
INSERT OR REPLACE INTO meta VALUES
    ('origin_ns', :origin), ('complete', 1), ('imported_from', 'sgx-perf')
"""


def import_sgx_perf(source: Path, output: Path, *, overwrite: bool = False) -> int:
    """Writes the trace `output`, and returns the number of its calls."""
    check_input(source)
    if not is_database(source):
        raise CallfoldError(f"{source} is not an sgx-perf database: it is no SQLite file")
    if output.exists() and output.samefile(source):
        raise CallfoldError(f"{output} is the database to import: choose another name with -o")
    check_new_trace(output, overwrite=overwrite)
    try:
        with replacing(output, over_trace=overwrite) as path:
            return _import(source, path)
    except sqlite3.IntegrityError as error:
        raise CallfoldError(f"{source} is damaged: its events do not agree ({error})") from error
    except ValueError as error:
        raise CallfoldError(f"{source} is damaged: {error}") from error
    except sqlite3.Error as error:
        raise CallfoldError(f"cannot import {source}: {error}") from error


def _import(source: Path, path: Path) -> int:
    create_trace(path, [], 0, [])
    with closing(sqlite3.connect(path.absolute().as_uri(), uri=True)) as db, db:
        harden(db)
        db.execute("PRAGMA synchronous = OFF")
        db.execute("ATTACH ? AS perf", (reading_uri(source),))
        with _step_limit(db, source.stat().st_size * _STEPS_PER_BYTE):
            _check_contents(db, source)
            calls = _convert(db)
        if not calls:
            raise CallfoldError(f"{source} holds no calls, so there is no trace")
    return calls


@contextmanager
def _step_limit(db: sqlite3.Connection, steps: int) -> Iterator[None]:
    """Aborts the queries in the block once they have taken `steps` steps in all.

    In a damaged file, repeated ids or a cycle of pages could make a join run for ever.
    """
    checks_left = iter(range(steps // _STEPS_PER_CHECK))
    db.set_progress_handler(lambda: next(checks_left, None) is None, _STEPS_PER_CHECK)
    try:
        yield
    except sqlite3.OperationalError as error:
        if next(checks_left, None) is None:
            raise ValueError("its tables do not come to an end") from error
        raise


def _check_contents(db: sqlite3.Connection, source: Path) -> None:
    tables = plain_tables(db, {*_TABLES, "meta", "calls"}, "perf")
    if {"meta", "calls"} <= tables:
        raise CallfoldError(f"{source} is a callfold trace already: try `callfold report`")
    if missing := _TABLES - tables:
        raise CallfoldError(f"{source} is not an sgx-perf database: it has no table {min(missing)}")
    (version,) = db.execute("SELECT max(value) FROM perf.general WHERE key = 'version'").fetchone()
    if version != _VERSION:
        raise CallfoldError(
            f"{source} has sgx-perf's format {version}, and this callfold reads {_VERSION}"
        )
    db.executescript(_VIEWS)
    for reason, query in _DAMAGE.items():
        if db.execute(query).fetchone():
            raise CallfoldError(f"{source} is damaged: {reason}")


def _convert(db: sqlite3.Connection) -> int:
    (origin,) = db.execute("SELECT coalesce(min(time), 0) FROM perf.events").fetchone()
    for statement in _COPY.split(";"):
        db.execute(statement, {"origin": origin})
    for enclave, eid in db.execute("SELECT id, eid FROM enclaves").fetchall():
        for kind in ("ecall", "ocall"):
            query = f"SELECT id, CAST(symbol_name AS TEXT) FROM perf.{kind}s WHERE eid = ?"
            symbols = {number: name for number, name in db.execute(query, (eid,)) if name}
            prefix = "sgx_" if kind == "ecall" else _bridge_prefix(list(symbols.values()))
            for number, name in symbols.items():
                row = name.removeprefix(prefix), enclave, kind, number
                named = "UPDATE functions SET name = ? WHERE (enclave, kind, number) = (?, ?, ?)"
                if not db.execute(named, row).rowcount:  # it was never called
                    db.execute(
                        "INSERT INTO functions (name, enclave, kind, number) VALUES (?, ?, ?, ?)",
                        row,
                    )
    return int(db.execute("SELECT count(*) FROM calls").fetchone()[0])


def _bridge_prefix(symbols: list[str]) -> str:
    """Returns the prefix to strip from the symbols of OCall bridges, to get the OCalls' names.

    A bridge is named `<EDL name>_<OCall>`, and both parts may contain underscores. An OCall of the
    SDK's has a known name, and so shows where the prefix ends. Without one, the prefix is taken to
    end at the first underscore, provided that all symbols agree on it.
    """
    for symbol in symbols:
        for known in _SDK_OCALLS:
            if known in symbol:
                return symbol[: symbol.index(known) + 1]
    stems = {symbol[: symbol.find("_") + 1] for symbol in symbols}
    return stems.pop() if len(stems) == 1 else ""
