"""Copies the first calls of a trace into a new trace."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from callfold.paths import replacing
from callfold.store.trace.database import (
    check_pages,
    connect,
    harden,
    reading_uri,
    reporting_damage,
)
from callfold.store.trace.writing.trace_writer import create_trace

_KEPT = "IN (SELECT id FROM main.calls)"
_FILTERS = {
    "calls": "start <= :end",
    "exits": f"call {_KEPT}",
    "wakeups": f"sleeper {_KEPT} AND waker {_KEPT}",
    "paging": "time <= :end",
    "working_sets": "start <= :end",
}


def copy_beginning(path: Path, copy: Path, end_ns: int) -> None:
    """Copies the calls that start by `end_ns`, and all calls that are nested in them."""
    with connect(path) as old, reporting_damage(path):
        tables = check_pages(old)
    with reporting_damage(path), replacing(copy, over_trace=True) as new:
        # The copy gets callfold's own schema, since the old file's SQL is not trusted.
        create_trace(new, [], 0)
        with closing(sqlite3.connect(new.absolute().as_uri(), uri=True)) as db, db:
            harden(db)
            db.execute("PRAGMA synchronous = OFF")
            db.execute("ATTACH ? AS old", (reading_uri(path),))
            # The calls are copied first, since the filters of other tables refer to them.
            for table in sorted(tables, key=lambda table: table != "calls"):
                db.execute(
                    f"INSERT OR REPLACE INTO main.{table} SELECT {_columns(db, table)}"
                    f" FROM old.{table} WHERE {_FILTERS.get(table, '1')}",
                    {"end": end_ns},
                )
            _add_nested(db, end_ns)
        # The copy keeps the trace's mtime, which the planner compares with the source files'.
        os.utime(new, ns=(path.stat().st_atime_ns, path.stat().st_mtime_ns))


def _columns(db: sqlite3.Connection, table: str) -> str:
    """Returns the SELECT list that reads a table of the old trace in the current schema.

    An older trace lacks the columns that were added later. All of those may be NULL.
    """
    old = {column[1].lower() for column in db.execute(f"PRAGMA old.table_info({table})")}
    ours = (column[1] for column in db.execute(f"PRAGMA main.table_info({table})"))
    return ", ".join(name if name in old else "NULL" for name in ours)


def _add_nested(db: sqlite3.Connection, end_ns: int) -> None:
    """Adds the calls that start after `end_ns` inside a call that started before it.

    An ECall that is still running at `end_ns` could not be replayed without its later OCalls.
    """
    db.execute("CREATE TEMP TABLE under_way (who INTEGER PRIMARY KEY, until INTEGER)")
    db.execute(
        "INSERT INTO under_way SELECT thread, max(start + duration) FROM main.calls"
        " WHERE start + duration > ? GROUP BY thread",
        (end_ns,),
    )
    db.execute(
        f"INSERT INTO main.calls SELECT {_columns(db, 'calls')} FROM old.calls"
        " WHERE parent NOTNULL AND start > ?"
        " AND start <= (SELECT until FROM under_way WHERE who = thread)",
        (end_ns,),
    )
