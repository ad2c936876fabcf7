"""Reads what is added to a trace while it grows."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import NamedTuple


class Tally(NamedTuple):
    function: int
    calls: int
    failed: int
    total_ns: int  # of those that succeeded


class Interval(NamedTuple):
    tallies: list[Tally]
    lost: int  # since the start
    backend: str


def read_interval(path: Path, start_ns: int, end_ns: int) -> Interval:
    """The calls that ended in a stretch of CLOCK_MONOTONIC time."""
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as db:
        meta = dict(db.execute("SELECT key, value FROM meta"))
        rows = db.execute(
            "SELECT function, count(*), sum(status != 0), sum(duration * (status = 0)) FROM calls"
            " WHERE start + duration >= ? AND start + duration < ? GROUP BY function",
            (start_ns - meta["origin_ns"], end_ns - meta["origin_ns"]),
        )
        tallies = [Tally(*row) for row in rows]
        backends = db.execute("SELECT DISTINCT backend FROM enclaves WHERE backend != ''")
        return Interval(tallies, meta["lost"], "; ".join(name for (name,) in backends))
