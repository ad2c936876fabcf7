"""Reads what is added to a trace while it grows."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import NamedTuple


class IntervalCount(NamedTuple):
    """The calls of one function that ended in an interval."""

    function: int
    calls: int
    failed: int
    switchless: int
    # These two times cover only the calls that succeeded.
    total_ns: int
    max_ns: int


class Interval(NamedTuple):
    tallies: list[IntervalCount]
    lost: int  # the calls lost since the recording began
    backend: str


def read_interval(path: Path, start_ns: int, end_ns: int) -> Interval:
    """Counts, by function, the calls that ended between two CLOCK_MONOTONIC times."""
    with _reading(path) as db:
        meta = dict(db.execute("SELECT key, value FROM meta"))
        rows = db.execute(
            "SELECT function, count(*), sum(status != 0), sum(switchless != 0),"
            " sum(duration * (status = 0)), max(duration * (status = 0)) FROM calls"
            " WHERE start + duration >= ? AND start + duration < ? GROUP BY function",
            (start_ns - meta["origin_ns"], end_ns - meta["origin_ns"]),
        )
        tallies = [IntervalCount(*row) for row in rows]
        backends = db.execute("SELECT DISTINCT backend FROM enclaves WHERE backend != ''")
        return Interval(tallies, meta["lost"], "; ".join(name for (name,) in backends))


def copy_trace(path: Path, copy: Path, latest: int | None = None) -> bool:
    """Copies a trace as it is now, and returns whether it was complete.

    With `latest`, the copy holds only about that many of the most recent calls.
    """
    copy.touch(0o600)
    with _reading(path) as db, closing(sqlite3.connect(copy.absolute(), uri=True)) as new:
        new.execute("PRAGMA synchronous = OFF")
        if latest is None:
            db.backup(new)
        else:
            _copy_latest(path, new, latest)
        return bool(new.execute("SELECT value FROM meta WHERE key = 'complete'").fetchone()[0])


def _copy_latest(path: Path, new: sqlite3.Connection, latest: int) -> None:
    new.execute("ATTACH ? AS old", (_uri(path),))
    for pragma in ("application_id", "user_version"):
        new.execute(f"PRAGMA {pragma} = {new.execute(f'PRAGMA old.{pragma}').fetchone()[0]}")
    with new:
        new.execute("BEGIN")
        tables = new.execute("SELECT name, sql FROM old.sqlite_master WHERE type = 'table'")
        for name, definition in tables.fetchall():
            recent = ""
            if name == "calls":
                recent = f"WHERE id > (SELECT max(id) FROM old.calls) - {latest}"
            new.execute(definition)
            new.execute(f"INSERT INTO main.{name} SELECT * FROM old.{name} {recent}")


def _reading(path: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(_uri(path), uri=True))


def _uri(path: Path) -> str:
    return f"{path.absolute().as_uri()}?mode=ro"
