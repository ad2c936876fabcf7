"""Prepares the tables, curves and notes on working sets and asynchronous exits.

The report, the browser and the HTML page all show them. They are plain data, which JSON can hold.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from callfold.analyzer.metrics.exits import ExitStatistics, exit_statistics
from callfold.analyzer.metrics.working_sets import WorkingSet, combined_peak, working_sets
from callfold.store import Trace
from callfold.store.trace.memory_use import PageSample
from callfold.ui.display.memory_sizes import size
from callfold.ui.display.text import duration

# A column whose title ends in `>` is aligned right.
WORKING_SET_COLUMNS = ("enclave", "peak>", "at>", "median>", "of the EPC>", "time over it>")
EXIT_COLUMNS = ("ECall", "calls>", "with exits>", "page faults>", "preemptions>", "most in one>")
_POINTS = 240
_BARS = " ▁▂▃▄▅▆▇█"


class Curve(NamedTuple):
    """One working set over time. All curves of a trace span the same time."""

    name: str
    peak_bytes: int
    points: list[int]  # for each equal slice of that time, the largest sample in bytes

    def bars(self, width: int, height: int = 1) -> list[str]:
        """Draws the curve in block characters, top line first. The peak fills the height."""
        n = len(self.points)
        edges = [(at * n // width, _divide_up((at + 1) * n, width)) for at in range(width)]
        columns = [max(self.points[first:end]) for first, end in edges]
        eighths = [_divide_up(8 * height * column, max(self.peak_bytes, 1)) for column in columns]
        return [
            "".join(_BARS[min(max(each - 8 * row, 0), 8)] for each in eighths)
            for row in reversed(range(height))
        ]


class MemoryFigures(NamedTuple):
    """What is shown of both topics. If a topic was not recorded, its list of notes is empty."""

    epc_bytes: int
    span: list[str]  # These are the times at which the curves begin and end.
    curves: list[Curve]
    working_set_rows: list[list[str]]
    working_set_notes: list[str]
    exit_rows: list[list[str]]
    exit_notes: list[str]


def memory_figures(trace: Trace, epc_bytes: int) -> MemoryFigures:
    samples = trace.memory.samples
    found, exits = working_sets(samples), exit_statistics(trace)
    start = min((sample.start for sample in samples), default=0)
    end = max((sample.end for sample in samples), default=0)
    named = list(zip(working_set_names(found), found, strict=True))
    return MemoryFigures(
        epc_bytes,
        span=[duration(start), duration(end)],
        curves=[
            Curve(name, working_set.peak.touched_bytes, _points(working_set.samples, start, end))
            for name, working_set in named
        ],
        working_set_rows=[
            [name, *_working_set_cells(working_set, epc_bytes)] for name, working_set in named
        ],
        working_set_notes=list(_working_set_notes(trace, found, epc_bytes)),
        exit_rows=list(_exit_rows(exits)),
        exit_notes=list(_exit_notes(trace, exits)),
    )


def working_set_names(found: Sequence[WorkingSet]) -> list[str]:
    """Names each working set by its file, and adds the enclave's id and pid to a shared name."""
    files = [
        PurePosixPath(working_set.enclave.path).name or "an unknown enclave"
        for working_set in found
    ]
    uses = Counter(files)
    return [
        file
        if uses[file] == 1
        else f"{file} (enclave {working_set.enclave.id}, pid {working_set.pid})"
        for file, working_set in zip(files, found, strict=True)
    ]


def _divide_up(dividend: int, divisor: int) -> int:
    return (dividend + divisor - 1) // divisor


def _points(samples: Sequence[PageSample], start: int, end: int) -> list[int]:
    """Resamples a working set to `_POINTS` values between `start` and `end`.

    Each sample is held until the next begins. Otherwise the time that sampling itself takes would
    look as if the enclave had been idle.
    """
    points, span = [0] * _POINTS, end - start + 1
    ends = [*(sample.start for sample in samples[1:]), samples[-1].end]
    for sample, until in zip(samples, ends, strict=True):
        first, last = ((time - start) * _POINTS // span for time in (sample.start, until))
        for at in range(first, last + 1):
            points[at] = max(points[at], sample.touched_bytes)
    return points


def _working_set_cells(working_set: WorkingSet, epc_bytes: int) -> list[str]:
    peak, over = working_set.peak, working_set.time_over(epc_bytes)
    return [
        ("≤ " if working_set.is_upper_bound else "") + size(peak.touched_bytes),
        duration(peak.start),
        size(working_set.median_bytes),
        f"{peak.touched_bytes / epc_bytes:.0%}",
        duration(over) if over else "-",
    ]


def _working_set_notes(trace: Trace, found: Sequence[WorkingSet], epc_bytes: int) -> Iterator[str]:
    memory = trace.memory
    if memory.window_ns is None:
        return
    if found:
        peak, epc = combined_peak(memory.samples), f"an EPC of {size(epc_bytes)} (--epc)"
        subject = "The peak" if len(found) == 1 else "The peak of all enclaves together"
        if peak > epc_bytes:
            yield f"{subject}, {size(peak)}, exceeds {epc}: expect paging on such hardware."
        else:
            yield f"{subject}, {size(peak)}, is {peak / epc_bytes:.0%} of {epc}."
        yield (
            f"A sample counts the pages touched in {duration(memory.window_ns)}. "
            f"They were measured on this backend: {trace.backend}."
        )
    elif not memory.unmeasured:
        yield "There are no samples in this part of the trace, or its recorder did not finish."
    if any(working_set.is_upper_bound for working_set in found):
        yield "A peak marked ≤ is an upper bound: that enclave had huge pages, which count whole."
    if len({working_set.enclave for working_set in found}) < len(found):
        yield "Processes that share an enclave are measured apart, and together may touch more."
    yield from memory.unmeasured


def _exit_rows(exits: Sequence[ExitStatistics]) -> Iterator[list[str]]:
    uses = Counter(row.name for row in exits)
    for row in exits:
        file = PurePosixPath(row.enclave).name or "an unknown enclave"
        counts = (row.counted, row.interrupted, row.page_faults, row.preemptions, row.most)
        name = row.name if uses[row.name] == 1 else f"{row.name} in {file}"
        yield [name, *(f"{count:,}" for count in counts)]


def _exit_notes(trace: Trace, exits: Sequence[ExitStatistics]) -> Iterator[str]:
    if trace.memory.counts_exits:
        yield (
            f"Page faults and preemptions in ECalls come to {sum(row.exits for row in exits):,}, "
            f"counted on this backend: {trace.backend}."
        )
        yield (
            "On hardware each is an asynchronous exit. They are a lower bound, since interrupts, "
            "such as the timer's, cause exits too and are not counted."
        )
