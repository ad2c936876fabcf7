"""The report's sections on working sets and asynchronous exits, as text and as JSON."""

from dataclasses import asdict

from callfold.analyzer.metrics.exits import exit_statistics
from callfold.analyzer.metrics.working_sets import WorkingSet, combined_peak, working_sets
from callfold.store import Trace
from callfold.ui.display.output import heading, say, say_hidden, table
from callfold.ui.report.memory_figures import EXIT_COLUMNS, WORKING_SET_COLUMNS, memory_figures

_CURVE_WIDTH = 40


def show_memory(trace: Trace, epc_bytes: int, limit: int | None) -> None:
    figures = memory_figures(trace, epc_bytes)
    if figures.working_set_notes:
        heading("Working set")
    if figures.curves:
        table(WORKING_SET_COLUMNS, figures.working_set_rows[:limit])
        table(
            ["over time", f"from {figures.span[0]} to {figures.span[1]}"],
            ([curve.name, *curve.bars(_CURVE_WIDTH)] for curve in figures.curves[:limit]),
        )
        say_hidden(len(figures.curves), limit)
    for note in figures.working_set_notes:
        say(note)
    if figures.exit_notes:
        heading("Asynchronous exits")
        table(EXIT_COLUMNS, figures.exit_rows[:limit])
        say_hidden(len(figures.exit_rows), limit)
    for note in figures.exit_notes:
        say(note)


def working_set_json(trace: Trace, epc_bytes: int) -> dict[str, object] | None:
    memory = trace.memory
    if memory.window_ns is None:
        return None
    peak = combined_peak(memory.samples) if memory.samples else None
    return {
        "window_ns": memory.window_ns,
        "epc_bytes": epc_bytes,
        "peak_bytes": peak,
        "exceeds_epc": None if peak is None else peak > epc_bytes,
        "enclaves": [
            _enclave(working_set, epc_bytes) for working_set in working_sets(memory.samples)
        ],
        "unmeasured": memory.unmeasured,
    }


def _enclave(working_set: WorkingSet, epc_bytes: int) -> dict[str, object]:
    return {
        "enclave": working_set.enclave.path or None,
        "id": working_set.enclave.id,
        "pid": working_set.pid,
        "backend": working_set.enclave.backend or None,
        "peak_bytes": working_set.peak.touched_bytes,
        "peak_start_ns": working_set.peak.start,
        "median_bytes": working_set.median_bytes,
        "over_epc_ns": working_set.time_over(epc_bytes),
        "upper_bound": working_set.is_upper_bound,
        "samples": [
            {
                "start_ns": sample.start,
                "duration_ns": sample.duration,
                "bytes": sample.touched_bytes,
            }
            for sample in working_set.samples
        ],
    }


def exits_json(trace: Trace) -> dict[str, object] | None:
    if not trace.memory.counts_exits:
        return None
    rows = exit_statistics(trace)
    return {"at_least": sum(row.exits for row in rows), "calls": list(map(asdict, rows))}
