"""Reads the numeric columns of a trace's calls into arrays, by running scan.c on each core."""

import os
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np

from callfold.arrays import Ints, looked_up, narrowed
from callfold.paths import native_file
from callfold.progress import Progress
from callfold.store.trace.database import reading_uri

# The columns, in the order in which scan.c writes them.
_COLUMNS = (
    *("id", "thread", "function", "parent_id", "stack"),
    *("start", "duration", "status", "switchless", "delay"),
)
_CHUNK_ROWS = 1 << 13  # small enough to stay in the processor's cache
_MIN_CALLS_PER_PROCESS = 200_000
_MAX_PROCESSES = 8


def scan_calls(path: Path, first: int, last: int, progress: Progress) -> dict[str, Ints]:
    """Returns the columns of the calls with ids from `first` to `last`, sorted by start time.

    A NULL becomes -1, except that a NULL `delay` becomes 0.
    """
    program = native_file("callfold.store", "callfold-scan")
    span = last - first + 1
    n_cores = len(os.sched_getaffinity(0))
    n_processes = max(min(span // _MIN_CALLS_PER_PROCESS, n_cores, _MAX_PROCESSES), 1)
    bounds = [first + span * index // n_processes for index in range(n_processes + 1)]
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

    with ThreadPoolExecutor(n_processes) as pool:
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
