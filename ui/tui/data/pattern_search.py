"""A child process that finds a trace's patterns, and adds them to its entry in the cache."""

import json
from collections.abc import Sequence
from pathlib import Path

import click

from callfold.analyzer import EXAMINED, Analysis, Costs, Pattern, analyze
from callfold.analyzer.metrics.call_paths import call_paths
from callfold.analyzer.patterns.priorities import sites_of
from callfold.paths import write_file
from callfold.store import Selection, open_trace
from callfold.ui.display.progress_line import showing_progress
from callfold.ui.display.text import counted, duration
from callfold.ui.options.common import PATH, window_options
from callfold.ui.options.cost_profile import profile_option
from callfold.ui.report.pattern_section import evidence, title
from callfold.ui.tui.data.jobs import as_child
from callfold.ui.tui.data.pseudo_code import pseudo_code
from callfold.ui.tui.data.summarize import example_rows
from callfold.ui.tui.data.summary import PatternRow
from callfold.ui.tui.data.summary_cache import PATTERNS
from callfold.ui.tui.data.track_writer import write_loops


def write_patterns(analysis: Analysis, folder: Path) -> None:
    table = analysis.trace.table
    ends = [
        (table.stacks[table.stack[row]], table.functions[table.function[row]])
        for row in example_rows(call_paths(table))
    ]
    rows = [
        pattern_row(
            pattern,
            sites_of(pattern, ends).tolist(),
            is_estimate=analysis.is_estimate,
        )
        for pattern in analysis.patterns
    ]
    write_loops(table, analysis.patterns, folder)
    write_file(folder / PATTERNS, json.dumps(rows), private=True)


def pattern_row(
    pattern: Pattern, routes: Sequence[int] = (), *, is_estimate: bool = False
) -> PatternRow:
    made = counted(pattern.transitions, "transition")
    if is_estimate:
        made += " (estimated from an excerpt)"
    figures = f"{made}, {duration(pattern.wasted_ns)} predicted waste; {evidence(pattern)}"
    return PatternRow(
        pattern.kind,
        pattern.place,
        list(pattern.calls),
        title(pattern),
        pseudo_code(pattern),
        [figures, *pattern.remarks],
        pattern.transitions,
        pattern.wasted_ns,
        list(routes),
    )


@click.command()
@click.argument("trace", type=PATH)
@click.argument("folder", type=PATH)
@window_options
@profile_option
def _main(trace: Path, folder: Path, selection: Selection, costs: Costs) -> None:
    with showing_progress() as progress, open_trace(trace, selection, progress) as opened:
        write_patterns(analyze(opened, costs, most=EXAMINED, progress=progress), folder)


if __name__ == "__main__":
    as_child(_main)
