"""Counts and latencies for each call."""

from dataclasses import dataclass

import numpy as np

from callfold.arrays import Ints, counted, looked_up
from callfold.store import Function, Trace
from callfold.store.trace.call_table import NONE
from callfold.store.trace.status import status_name


@dataclass(frozen=True)
class CallStatistics:
    """The counts and times of one ECall or OCall.

    The times cover the calls that succeeded, and are None if no call did. They include nested
    calls. The tracer's own cost is subtracted, if the trace knows it.
    """

    name: str
    kind: str
    enclave: str  # the path of the enclave's file
    count: int
    switchless: int
    failed: int
    failures: dict[str, int]  # by the name of the status
    unfinished: int
    threads: int
    aex: int  # asynchronous exits; 0 unless they were imported, or recorded with --exits
    total_ns: int | None
    median_ns: int | None
    p99_ns: int | None
    max_ns: int | None


def call_statistics(trace: Trace) -> list[CallStatistics]:
    """Returns the statistics of each ECall and OCall, with the most frequent first."""
    table = trace.table
    below = np.zeros(len(table), np.int32)  # the calls under each call, at any depth
    for rows in reversed(table.levels):
        np.add.at(below, table.parent[rows], below[rows] + 1)
    summaries = [_summarise(trace, f, rows, below) for f, rows in table.by_function.items()]
    return sorted(summaries, key=lambda row: (-row.count, row.name, row.enclave))


def _summarise(trace: Trace, function: Function, rows: Ints, below: Ints) -> CallStatistics:
    table = trace.table
    status, duration = looked_up(table.status, rows), looked_up(table.duration, rows)
    succeeded = (status == 0) & (duration != NONE)
    times = duration[succeeded]
    if table.levels and (nested := looked_up(below, rows)[succeeded]).any():
        times = times - np.rint(trace.tracer_total_ns * nested).astype(np.int64)
    times.sort()
    codes, counts = np.unique(status[(status != 0) & (status != NONE)], return_counts=True)
    failures = sorted(zip(codes.tolist(), counts.tolist(), strict=True), key=lambda f: -f[1])

    def percentile(percent: int) -> int | None:
        index = min(len(times) * percent // 100, len(times) - 1)
        return max(round(int(times[index]) - trace.tracer_inside_ns), 0) if len(times) else None

    total = times.sum(dtype=np.float64) - len(times) * trace.tracer_inside_ns
    exited = table.id[rows][np.isin(table.id[rows], list(trace.exits))] if trace.exits else ()
    return CallStatistics(
        function.name,
        function.kind,
        function.enclave.path,
        count=len(rows),
        switchless=int(np.count_nonzero(looked_up(table.switchless, rows))),
        failed=int(counts.sum()),
        failures={status_name(code): count for code, count in failures},
        unfinished=int(np.count_nonzero(duration == NONE)),
        threads=int(np.count_nonzero(counted(looked_up(table.thread, rows), len(table.threads)))),
        aex=sum(trace.exits[int(key)] for key in exited),
        total_ns=max(round(total), 0) if len(times) else None,
        median_ns=percentile(50),
        p99_ns=percentile(99),
        max_ns=percentile(100),
    )
