"""A child process that counts a trace's calls, and writes that in a form that loads quickly."""

from collections.abc import Collection
from pathlib import Path

import click
import numpy as np

from callfold.analyzer import EXAMINED, Costs
from callfold.analyzer.metrics.call_paths import CallPaths, call_paths
from callfold.analyzer.metrics.requests import check_handlers, find_requests
from callfold.analyzer.metrics.statistics import call_statistics
from callfold.analyzer.metrics.totals import count_totals
from callfold.analyzer.metrics.working_sets import DEFAULT_EPC_BYTES
from callfold.analyzer.patterns.buffers import buffer_uses
from callfold.analyzer.structure.source_places import SourcePlaces
from callfold.arrays import Ints, chunks
from callfold.progress import Progress, silently
from callfold.store import Selection, Trace, open_trace
from callfold.store.trace.call_table import NONE
from callfold.ui.display.memory_sizes import epc_option
from callfold.ui.display.progress_line import showing_progress
from callfold.ui.graph.call_tree import routes_of
from callfold.ui.options.common import PATH, window_options
from callfold.ui.options.cost_profile import profile_option
from callfold.ui.options.request_handlers import request_option
from callfold.ui.report.cost_section import cost_and_share
from callfold.ui.report.memory_figures import memory_figures
from callfold.ui.tui.data.jobs import as_child
from callfold.ui.tui.data.summary import BINS_A_DECADE, CallRow, Summary
from callfold.ui.tui.data.summary_cache import SUMMARY
from callfold.ui.tui.data.track_writer import write_tracks

_BINS = 13 * BINS_A_DECADE


def write_summary(
    trace: Trace,
    costs: Costs,
    folder: Path,
    handlers: Collection[str] = (),
    epc_bytes: int = DEFAULT_EPC_BYTES,
    progress: Progress = silently,
) -> None:
    """Writes the `Summary` and the timeline's tracks into `folder`."""
    table = trace.table
    check_handlers(table, handlers)
    progress("counting")
    paths, places = call_paths(table), SourcePlaces(table)
    buffers = buffer_uses(table, places, EXAMINED if len(table) > EXAMINED else None)
    totals = count_totals(table, costs, sum(use.cost_ns(costs) for use in buffers))
    progress("laying out the timeline", 0.3)
    tracks, successions = write_tracks(table, paths.of_row, folder)
    progress("finding the requests", 0.7)
    start_ns = int(table.start[0]) if len(table) else 0
    summary = Summary(
        command=[str(word) for word in trace.command],
        backend=trace.backend,
        cost_model=costs.source,
        transitions=totals.transitions,
        cost_ns=totals.cost_ns,
        cost=cost_and_share(totals),
        threads=totals.threads,
        start_ns=start_ns,
        end_ns=start_ns + totals.run_ns,
        caveats=_caveats(trace),
        binaries=sorted({str(path) for e in trace.enclaves for path in (e.path, e.urts) if path}),
        names=[function.name for function in table.functions],
        calls=_calls(trace),
        requests=find_requests(table, handlers),
        routes=routes_of(table, paths),
        places=[places.usual_place(np.array([row])) for row in example_rows(paths)],
        successions=successions,
        tracks=tracks,
        memory=memory_figures(trace, epc_bytes),
    )
    (folder / SUMMARY).write_text(summary.to_json())


def example_rows(paths: CallPaths) -> Ints:
    """Returns, for each path, the row of one call that has it."""
    rows = np.zeros(len(paths.paths), np.int64)
    for part in chunks(len(paths.of_row)):
        rows[paths.of_row[part]] = np.arange(part.start, part.stop)
    return rows


def _caveats(trace: Trace) -> list[str]:
    caveats = {
        f"Only the calls {trace.selection} are shown.": str(trace.selection),
        f"{trace.lost:,} calls were lost: record with --lossless.": trace.lost,
        f"Some calls are missing: {'; '.join(trace.partial)}.": trace.partial,
        "No source lines: it is still growing, or its recorder was killed.": not trace.complete,
    }
    return [caveat for caveat, holds in caveats.items() if holds]


def _calls(trace: Trace) -> list[CallRow]:
    rows = {(f.name, f.kind, f.enclave.path): own for f, own in trace.table.by_function.items()}
    return [
        CallRow(
            *(call.name, call.kind, call.count, call.failed),
            *(call.median_ns, call.p99_ns, call.max_ns, call.total_ns),
            _histogram(trace, rows[call.name, call.kind, call.enclave]),
        )
        for call in call_statistics(trace)
    ]


def _histogram(trace: Trace, rows: Ints) -> list[int]:
    """Counts the latencies of the successful calls among `rows`, less the tracer's own cost."""
    table, counts = trace.table, np.zeros(_BINS, np.int64)
    for part in chunks(len(rows)):
        took = table.duration[rows[part]]
        has_succeeded = (table.status[rows[part]] == 0) & (took != NONE)
        times = took[has_succeeded] - float(trace.tracer_inside_ns)
        bins = (np.log10(times.clip(min=1)) * BINS_A_DECADE).astype(np.int64)
        counts += np.bincount(bins.clip(max=_BINS - 1), minlength=_BINS)
    return [int(count) for count in np.trim_zeros(counts, "b")]


@click.command()
@click.argument("trace", type=PATH)
@click.argument("folder", type=PATH)
@window_options
@profile_option
@request_option
@epc_option
def _main(
    trace: Path,
    folder: Path,
    selection: Selection,
    costs: Costs,
    handlers: tuple[str, ...],
    epc_bytes: int,
) -> None:
    with showing_progress() as progress, open_trace(trace, selection, progress) as opened:
        write_summary(opened, costs, folder, handlers, epc_bytes, progress)


if __name__ == "__main__":
    as_child(_main)
