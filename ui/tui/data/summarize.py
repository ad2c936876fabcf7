"""A child process that analyses a trace, and writes the results in a form that loads quickly."""

from collections import Counter, defaultdict
from pathlib import Path

import click
import numpy as np

from callfold.analyzer import EXAMINED, Analysis, Costs, Pattern, analyze
from callfold.analyzer.metrics.call_paths import frames_to
from callfold.analyzer.metrics.working_sets import DEFAULT_EPC_BYTES
from callfold.analyzer.structure.source_places import SourcePlaces
from callfold.arrays import Ints, chunks, counted, paired
from callfold.progress import Progress, silently
from callfold.store import Frame, Selection, Trace, open_trace
from callfold.store.trace.call_table import NONE, CallTable
from callfold.ui.display.memory_sizes import epc_option
from callfold.ui.display.progress_line import showing_progress
from callfold.ui.options.common import PATH, window_options
from callfold.ui.options.cost_profile import profile_option
from callfold.ui.report.memory_figures import memory_figures
from callfold.ui.report.pattern_section import evidence, figures, title
from callfold.ui.tui.data.jobs import as_child
from callfold.ui.tui.data.summary import (
    BINS_A_DECADE,
    PLANNED,
    CallRow,
    PatternRow,
    Summary,
    TreeRow,
)
from callfold.ui.tui.data.summary_cache import SUMMARY
from callfold.ui.tui.data.track_writer import write_tracks

_BINS = 13 * BINS_A_DECADE


def write_summary(
    analysis: Analysis,
    folder: Path,
    progress: Progress = silently,
    epc_bytes: int = DEFAULT_EPC_BYTES,
) -> None:
    """Writes the `Summary` and the timeline's tracks into `folder`."""
    trace, table = analysis.trace, analysis.trace.table
    progress("laying out the timeline")
    tracks, successions = write_tracks(table, analysis.patterns, folder)
    progress("laying out the timeline", 0.7)
    summary = Summary(
        command=[str(word) for word in trace.command],
        backend=trace.backend,
        cost_model=analysis.costs.source,
        transitions=analysis.transitions,
        transitions_ns=analysis.totals.transitions_ns,
        threads=analysis.totals.threads,
        start_ns=int(table.start[0]) if len(table) else 0,
        end_ns=max(
            (int(table.ends(np.arange(p.start, p.stop)).max()) for p in chunks(len(table))),
            default=0,
        ),
        planned_ns=int(table.start[PLANNED - 1]) if len(table) > PLANNED else None,
        caveats=_caveats(analysis),
        binaries=sorted({str(path) for e in trace.enclaves for path in (e.path, e.urts) if path}),
        names=[function.name for function in table.functions],
        calls=_calls(analysis),
        patterns=list(map(pattern_row, analysis.patterns)),
        nodes=_tree_rows(analysis),
        successions=successions,
        tracks=tracks,
        places=_places(table),
        memory=memory_figures(trace, epc_bytes),
    )
    (folder / SUMMARY).write_text(summary.to_json())


def pattern_row(pattern: Pattern) -> PatternRow:
    return PatternRow(
        pattern.kind,
        pattern.place.function,
        pattern.place.line,
        list(pattern.calls),
        title(pattern),
        pattern.expression,
        [figures(pattern), *pattern.remarks, evidence(pattern)],
        pattern.wasted_ns,
    )


def _caveats(analysis: Analysis) -> list[str]:
    trace = analysis.trace
    caveats = {
        f"Only the calls {trace.selection} are shown.": str(trace.selection),
        f"{trace.lost:,} calls were lost: record with --lossless.": trace.lost,
        f"Some calls are missing: {'; '.join(trace.partial)}.": trace.partial,
        "No source lines: it is still growing, or its recorder was killed.": not trace.complete,
        "The counts of its patterns are estimates from an excerpt.": analysis.is_estimate,
    }
    return [caveat for caveat, holds in caveats.items() if holds]


def _calls(analysis: Analysis) -> list[CallRow]:
    by_function = analysis.trace.table.by_function
    rows = {(f.name, f.kind, f.enclave.path): own for f, own in by_function.items()}
    return [
        CallRow(
            *(call.name, call.kind, call.count, call.failed),
            *(call.median_ns, call.p99_ns, call.max_ns, call.total_ns),
            _histogram(analysis.trace, rows[call.name, call.kind, call.enclave]),
        )
        for call in analysis.calls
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


def _tree_rows(analysis: Analysis) -> list[TreeRow]:
    """Flattens the call graph breadth-first, with the heaviest child of each node first."""
    sites = _call_sites(analysis.trace.table)
    nodes: list[TreeRow] = []
    pending = [(-1, analysis.graph)]
    for index, parent in pending:
        for child in sorted(parent.children.values(), key=lambda child: -child.transitions):
            site = sites.get((parent.name, child.name), Frame(""))
            pending.append((len(nodes), child))
            nodes.append(
                TreeRow(
                    index,
                    child.name,
                    child.kind,
                    child.count,
                    child.transitions,
                    site.file,
                    site.line,
                )
            )
    return nodes


def _call_sites(table: CallTable) -> dict[tuple[str, str], Frame]:
    """Finds, for each (caller, callee) pair, the call site that leads to the most calls."""
    pairs, labels = paired(table.stack, table.function, len(table.functions))
    lines: dict[tuple[str, str], Counter[Frame]] = defaultdict(Counter)
    for (stack, function), count in zip(pairs, counted(labels, len(pairs)).tolist(), strict=True):
        called = table.functions[function]
        frames = frames_to(table.stacks[stack], called)
        callees = [*(frame.function for frame in frames[1:]), called.name]
        for frame, callee in zip(frames, callees, strict=False):
            lines[frame.function, callee][frame] += count
    return {pair: counts.most_common(1)[0][0] for pair, counts in lines.items()}


def _places(table: CallTable) -> list[Frame]:
    """Finds the source line to show for each of the table's stacks, from one call that has it."""
    places, example = SourcePlaces(table), np.full(len(table.stacks), NONE, np.int64)
    for part in chunks(len(table)):
        example[table.stack[part]] = np.arange(part.start, part.stop)
    return [Frame("") if row == NONE else places.usual_place(np.array([row])) for row in example]


@click.command()
@click.argument("trace", type=PATH)
@click.argument("folder", type=PATH)
@window_options
@profile_option
@epc_option
def _main(trace: Path, folder: Path, selection: Selection, costs: Costs, epc_bytes: int) -> None:
    with showing_progress() as progress, open_trace(trace, selection, progress) as opened:
        analysis = analyze(opened, costs, most=EXAMINED, progress=progress)
        write_summary(analysis, folder, progress, epc_bytes)


if __name__ == "__main__":
    as_child(_main)
