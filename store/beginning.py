"""Makes a trace of the first calls of another."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from callfold.paths import replacing
from callfold.store.database import check_pages, connect, distrust, reading_uri, refusing
from callfold.store.trace_writer import create_trace

_KEPT = "IN (SELECT id FROM main.calls)"
_FILTERS = {
    "calls": "start <= :end",
    "exits": f"call {_KEPT}",
    "wakeups": f"sleeper {_KEPT} AND waker {_KEPT}",
    "paging": "time <= :end",
}


def copy_beginning(path: Path, copy: Path, end_ns: int) -> None:
    """The calls that start by then, and those nested in them."""
    with connect(path) as old, refusing(path):
        tables = check_pages(old)
    with refusing(path), replacing(copy, over_trace=True) as new:
        create_trace(new, [], 0)  # with our schema: the trace's own is not to be run
        with closing(sqlite3.connect(new.absolute().as_uri(), uri=True)) as db, db:
            distrust(db)
            db.execute("PRAGMA synchronous = OFF")
            db.execute("ATTACH ? AS old", (reading_uri(path),))
            for table in sorted(tables, key=lambda table: table != "calls"):
                db.execute(
                    f"INSERT OR REPLACE INTO main.{table} SELECT {_columns(db, table)}"
                    f" FROM old.{table} WHERE {_FILTERS.get(table, '1')}",
                    {"end": end_ns},
                )
            _add_nested(db, end_ns)
        # The planner compares it with the source files' times.
        os.utime(new, ns=(path.stat().st_atime_ns, path.stat().st_mtime_ns))


def _columns(db: sqlite3.Connection, table: str) -> str:
    return ", ".join(column[1] for column in db.execute(f"PRAGMA main.table_info({table})"))


def _add_nested(db: sqlite3.Connection, end_ns: int) -> None:
    """An ECall that is under way at the end cannot be replayed without its later OCalls."""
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
