"""Times the tracer against an unwind, and floods it."""

import sys
from collections.abc import Sequence
from pathlib import Path

from callfold.tracer.target import preloading
from harness import CALLFOLD, HERE, NO_INJECTED_COST, build, figures, row, summary, verdict


def record(trace: Path, app: Sequence[object]) -> list[object]:
    return [*CALLFOLD, "record", "-o", trace, "--edl", HERE / "tracer/tracer.edl", "--", *app]


def tracer(folder: Path) -> None:
    app = build("tracer", folder, ["-lunwind", "-ldl"])
    recording = figures(record(folder / "timed.db", app), **NO_INJECTED_COST)
    dormant = figures(app, **preloading(), **NO_INJECTED_COST)
    calls, lost, backend = summary(folder / "timed.db")
    if lost or not calls:
        sys.exit("the tracer did not record every timed call with its arguments")
    print(f"Tracer ({backend}; medians of 31 interleaved rounds)")
    row("yardstick: unw_backtrace of 16 frames", f"{recording['unwind']:.1f} ns")
    for what, times, limit in (
        ("added to an ECall, with stack and arguments", recording, 1.5),
        ("added to an ECall, dormant", dormant, 0.05),
    ):
        added = times["added"]
        ratio = added / times["unwind"]
        row(what, f"{added:.1f} ns", f"{ratio:.2f}× the unwind; {verdict(ratio, limit, '×')}")


def flood(folder: Path, n: int = 20_000_000) -> None:
    app, trace = build("tracer", folder, ["-lunwind", "-ldl"]), folder / "flood.db"
    growth = figures(record(trace, [*app, n]))["growth_kib"] / 1024
    calls, lost, backend = summary(trace)
    size = trace.stat().st_size / calls
    print(f"\n{n:,} calls back to back ({backend})")
    row("lost", f"{n - calls:,}", verdict(max(lost, n - calls), 0, ""))
    row("growth of the program's memory", f"{growth:.1f} MiB", verdict(growth, 8, " MiB"))
    row("trace for each call", f"{size:.1f} B", verdict(size, 60, " B"))
