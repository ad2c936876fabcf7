"""Reads the numbers of a trace's calls into arrays, with a process for each core."""

import os
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np

from callfold.paths import native_file
from callfold.progress import Progress
from callfold.store.arrays import Ints, looked_up, narrowed
from callfold.store.database import reading_uri

# As scan.c writes them.
_COLUMNS = (
    *("id", "thread", "function", "parent_id", "stack"),
    *("start", "duration", "status", "switchless", "delay"),
)
_CHUNK_ROWS = 1 << 13  # small enough to stay in the processor's cache
_LEAST_SHARE = 200_000
_MOST_PROCESSES = 8


def scan_calls(path: Path, first: int, last: int, progress: Progress) -> dict[str, Ints]:
    """Each column of the calls with these ids, by start time. NULL is -1, but 0 in `delay`."""
    program = native_file(__file__, "callfold-scan")
    span = last - first + 1
    n = max(min(span // _LEAST_SHARE, len(os.sched_getaffinity(0)), _MOST_PROCESSES), 1)
    bounds = [first + span * index // n for index in range(n + 1)]
    sizes: list[int] = []

    def scan(share: tuple[int, int]) -> list[dict[str, Ints]]:
        command: list[Path | str] = [program, reading_uri(path), str(share[0]), str(share[1] - 1)]
        chunks = []
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as scanner:
            assert scanner.stdout and scanner.stderr
            buffer = np.empty((_CHUNK_ROWS, len(_COLUMNS)), np.int64)
            while size := scanner.stdout.readinto(buffer.data):  # type: ignore[attr-defined]
                rows = buffer[: size // buffer[0].nbytes]
                chunks.append(dict(zip(_COLUMNS, map(narrowed, rows.T.copy()), strict=True)))
                sizes.append(len(rows))
                progress("reading the trace", len(sizes) * _CHUNK_ROWS / span)
            problem = scanner.stderr.read().decode(errors="replace")
        if scanner.returncode:
            raise sqlite3.DatabaseError(problem or f"its reader ended with {scanner.returncode}")
        return chunks

    with ThreadPoolExecutor(n) as pool:
        chunks = [chunk for share in pool.map(scan, pairwise(bounds)) for chunk in share]
    empty = np.empty(0, np.int8)
    columns = {name: np.concatenate([empty, *(c.pop(name) for c in chunks)]) for name in _COLUMNS}
    start = columns["start"]
    if (start[1:] < start[:-1]).any():
        order = np.argsort(start, kind="stable").astype(np.int32)
        del start
        for name, column in columns.items():
            columns[name] = looked_up(column, order)
    return columns
