"""Times `callfold report` on a long trace and on one a tenth as long, and `callfold suggest`."""

import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

from harness import CALLFOLD, HERE, NO_INJECTED_COST, build, figures, row, summary, verdict

# sgx-perf's analyzer took 21 µs a call on a machine where Python read a row of 8 integers in 1.36
# µs. That ratio estimates sgx-perf's time on the machine that runs this benchmark.
_SGX_PERF_COST_IN_ROWS = 21 / 1.36
_ROWS_READ = 1_000_000


def analyzer(folder: Path, calls: int = 10_000_000) -> None:
    app, edl = build("analyzer", folder), HERE / "analyzer/analyzer.edl"
    small, short, long = folder / "small.db", folder / "short.db", folder / "long.db"
    for trace, n in ((small, calls // 100), (short, calls // 10), (long, calls)):
        command = [*CALLFOLD, "record", "-o", trace, "--edl", edl, "--lossless", "--", *app, n]
        figures(command, **NO_INJECTED_COST)
    n, _, backend = summary(long)
    read = min(_read_rows(long) for _ in range(3))
    short_seconds, _ = min(_time("report", short) for _ in range(3))
    seconds, mib = min(_time("report", long) for _ in range(3))
    share, growth = seconds / n / (_SGX_PERF_COST_IN_ROWS * read), seconds / short_seconds

    print(f"\nreport on {n:,} calls ({backend}; the best of 3 runs)")
    row("yardstick: Python reads a row of the trace", f"{read * 1e6:.2f} µs")
    row("time", f"{seconds:.1f} s")
    row(
        "for each call",
        f"{seconds / n * 1e6:.2f} µs",
        f"{share:.3f}× sgx-perf's, scaled by the yardstick; {verdict(share, 1 / 20, '×')}",
    )
    row("against a tenth of the calls", f"{growth:.1f}×", verdict(growth, 12, "×"))
    row("peak memory", f"{mib:.0f} MiB", verdict(mib, 1024, " MiB"))

    seconds, mib = _time("suggest", long, "-o", "long.toml")
    print(f"\nsuggest on {n:,} calls, from windows (one run)")
    row("time", f"{seconds:.1f} s", verdict(seconds, 60, " s"))
    row("peak memory", f"{mib:.0f} MiB", verdict(mib, 1024, " MiB"))

    n, (seconds, mib) = summary(small)[0], _time("suggest", small, "-o", "small.toml")
    print(f"\nsuggest on {n:,} calls, from every call (one run; it has no target)")
    row("for each call", f"{seconds / n * 1e6:.0f} µs")
    row("peak memory", f"{mib:.0f} MiB")


def _read_rows(trace: Path) -> float:
    """Returns the seconds that Python takes to read one row of the trace."""
    query = "SELECT id, thread, function, stack, start, duration, status, switchless FROM calls"
    with closing(sqlite3.connect(trace)) as db:
        start = time.process_time()
        rows = db.execute(f"{query} LIMIT {_ROWS_READ}").fetchall()
        return (time.process_time() - start) / len(rows)


def _time(command: str, trace: Path, *options: str) -> tuple[float, float]:
    """Runs a command on `trace`, and returns its seconds and its peak memory in MiB.

    The time is the smaller of elapsed and CPU time, to leave out waiting on a busy machine.
    """
    start, quiet = time.perf_counter(), subprocess.DEVNULL
    # The figure is for the trace alone, without the reading of any source.
    words = [*CALLFOLD, command, str(trace), *options]
    words += ["--no-search"] if command == "suggest" else []
    with subprocess.Popen(words, stdout=quiet, stderr=quiet, cwd=trace.parent) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"callfold {command} {trace} failed")
    seconds = min(time.perf_counter() - start, usage.ru_utime + usage.ru_stime)
    return seconds, usage.ru_maxrss / 1024
