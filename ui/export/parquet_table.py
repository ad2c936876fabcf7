"""Exports Parquet, with a row for each call. Every file has the same columns, and no arguments."""

from collections.abc import Iterable
from pathlib import Path, PurePosixPath

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from callfold.analyzer.metrics.call_paths import call_paths, own_durations
from callfold.analyzer.metrics.totals import transition_rows
from callfold.arrays import Ints, Mask, labelled
from callfold.progress import Progress
from callfold.store import Trace
from callfold.store.trace.call_table import NONE
from callfold.ui.display.call_text import outcome
from callfold.ui.display.text import plain, with_kind

# A row's stack takes about a kilobyte until it is written, so this bounds the memory.
_ROWS_A_GROUP = 1 << 16


def write_parquet(trace: Trace, path: Path, host: str, progress: Progress) -> None:
    rows, total = _CallRows(trace, host), len(trace.table)
    with (
        path.open("wb") as file,
        parquet.ParquetWriter(file, rows.of(slice(0)).schema, compression="zstd") as writer,
    ):
        for at in range(0, total, _ROWS_A_GROUP):
            progress("writing the calls", at / total)
            writer.write_table(rows.of(slice(at, at + _ROWS_A_GROUP)))


class _CallRows:
    """Turns parts of a trace's table into Arrow tables."""

    def __init__(self, trace: Trace, host: str) -> None:
        self._trace = trace
        table, found = trace.table, call_paths(trace.table)
        statuses, status_of_row = labelled(table.status)
        outcomes = (outcome(None if s == NONE else s) for s in statuses.tolist())
        files = (PurePosixPath(function.enclave.path).name for function in table.functions)
        stacks = [
            [plain(with_kind(entry.frame.function, entry.kind)) for entry in entries]
            for entries in found.paths
        ]
        zeroes = np.zeros(len(table), np.int8)
        # Each of these columns has a few values, and an index into them for each row.
        self._indexed = {
            "host": (_texts([host]), zeroes),
            "program": (_texts([trace.program]), zeroes),
            "backend": (_texts([trace.backend]), zeroes),
            "pid": (pa.array([t.pid for t in table.threads], pa.int64()), table.thread),
            "tid": (pa.array([t.tid for t in table.threads], pa.int64()), table.thread),
            "thread": (_texts(thread.name for thread in table.threads), table.thread),
            "enclave": (_texts(files), table.function),
            "kind": (_texts(function.kind for function in table.functions), table.function),
            "name": (_texts(function.name for function in table.functions), table.function),
            "status": (_texts(outcomes), status_of_row),
            "stack": (pa.array(stacks, pa.list_(pa.string())), found.of_row),
        }
        self._own_ns, self._is_transition = own_durations(table), transition_rows(table)

    def of(self, part: slice) -> pa.Table:
        table, origin = self._trace.table, self._trace.origin_unix_ns
        start, unfinished = table.start[part].astype(np.int64), table.duration[part] == NONE
        date = pa.timestamp("ns", "UTC")
        time = pa.nulls(len(start), date) if origin is None else pa.array(start + origin, date)
        columns = {name: values.take(at[part]) for name, (values, at) in self._indexed.items()}
        columns |= {
            "id": _numbers(table.id[part]),
            "parent": _numbers(table.parent_id[part], table.parent_id[part] == NONE),
            "time": time,
            "start_ns": _numbers(start),
            "duration_ns": _numbers(table.duration[part], unfinished),
            "own_ns": _numbers(self._own_ns[part], unfinished),
            "is_transition": pa.array(self._is_transition[part]),
            "switchless": _numbers(table.switchless[part]),
        }
        return pa.table(columns)


def _texts(texts: Iterable[str]) -> pa.Array:
    return pa.array([plain(text) or None for text in texts], pa.string())


def _numbers(values: Ints, missing: Mask | None = None) -> pa.Array:
    return pa.array(values.astype(np.int64), mask=missing)
