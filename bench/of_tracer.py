"""Times the tracer against a stack unwind, and checks that it keeps up with a flood of calls."""

import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from callfold.tracer.targets.target import preloading
from harness import CALLFOLD, HERE, NO_INJECTED_COST, build, figures, row, summary, verdict


def record(trace: Path, app: Sequence[object], *options: str) -> list[object]:
    edl = HERE / "tracer/tracer.edl"
    return [*CALLFOLD, "record", "-o", trace, "--edl", edl, *options, "--", *app]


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
    counting = figures(record(folder / "exits.db", app, "--exits"), **NO_INJECTED_COST)
    ratio = counting["added"] / counting["unwind"]
    row("added to an ECall with --exits", f"{counting['added']:.1f} ns", f"{ratio:.2f}× the unwind")
    _working_set(folder)


def _working_set(folder: Path) -> None:
    """Times --working-set in its worst case: a program that does nothing but touch pages."""
    app = build("sweep", folder)
    times: dict[tuple[str, ...], list[float]] = {(): [], ("--working-set",): []}
    for _ in range(5):
        for options, samples in times.items():
            command = [
                *CALLFOLD,
                "record",
                "--no-search",
                "--force",
                "-o",
                folder / "sweep.db",
                *options,
            ]
            samples.append(figures([*command, "--", *app], **NO_INJECTED_COST)["sweep"])
    plain, sampled = map(median, times.values())
    slowdown = f"{sampled / plain - 1:+.1%}"
    row("time of a sweep over 48 MiB with --working-set", slowdown, "medians of 5 runs")


def flood(folder: Path, n: int = 20_000_000) -> None:
    app, trace = build("tracer", folder, ["-lunwind", "-ldl"]), folder / "flood.db"
    growth = figures(record(trace, [*app, n]))["growth_kib"] / 1024
    calls, lost, backend = summary(trace)
    size = trace.stat().st_size / calls
    print(f"\n{n:,} calls back to back ({backend})")
    row("lost", f"{n - calls:,}", verdict(max(lost, n - calls), 0, ""))
    row("growth of the program's memory", f"{growth:.1f} MiB", verdict(growth, 8, " MiB"))
    row("trace for each call", f"{size:.1f} B", verdict(size, 60, " B"))
