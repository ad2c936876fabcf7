"""`callfold report` shows a trace's statistics, call graph and patterns."""

import shlex
from pathlib import Path

import click

from callfold.analyzer import EXAMINED, Analysis, Costs, analyze
from callfold.analyzer.metrics.budgets import Budget, overruns
from callfold.analyzer.patterns.interface_hints import interface_hints
from callfold.errors import CallfoldError
from callfold.store import Selection, open_trace
from callfold.ui.display.memory_sizes import epc_option
from callfold.ui.display.output import warn_about
from callfold.ui.display.progress_line import showing_progress
from callfold.ui.options.common import (
    PATH,
    include_option,
    json_option,
    note,
    print_json,
    read_layout,
    window_options,
)
from callfold.ui.options.cost_profile import profile_option
from callfold.ui.report.json_report import report_json
from callfold.ui.report.text_report import show_report


def _budgets(_context: click.Context, _option: click.Parameter, texts: list[str]) -> list[Budget]:
    budgets = []
    for text in texts:
        name, _, number = text.rpartition("=")
        if not (number.isascii() and number.isdigit()):
            raise click.BadParameter(f"'{text}' is neither a number nor NAME=number")
        budgets.append(Budget(name, int(number)))
    return budgets


@click.command(epilog="Example: callfold report trace.db --from 2.5 --fail-over 10000")
@click.argument("trace", type=PATH)
@click.option("--all", "everything", is_flag=True, help="Show the small entries too.")
@window_options
@profile_option
@epc_option
@click.option(
    "--fail-over",
    "budgets",
    multiple=True,
    callback=_budgets,
    metavar="[NAME=]N",
    help="Exit with 1 if there are over N transitions: in all, of one call, or under one function.",
)
@click.option("--exact", is_flag=True, help="Look at every call of a long trace, slowly.")
@click.option("--edl", type=PATH, help="For hints on the interface, if the trace has no EDL.")
@include_option
@json_option
def report(
    trace: Path,
    everything: bool,
    selection: Selection,
    costs: Costs,
    epc_bytes: int,
    budgets: list[Budget],
    exact: bool,
    edl: Path | None,
    include_dirs: tuple[Path, ...],
    as_json: bool,
) -> None:
    """Show a trace's statistics, call graph and patterns."""
    layout = read_layout(edl, include_dirs) if edl else None
    with showing_progress() as progress, open_trace(trace, selection, progress) as opened:
        analysis = analyze(opened, costs, most=None if exact else EXAMINED, progress=progress)
    hints = list(interface_hints(opened, layout))
    over = list(overruns(analysis, budgets))
    warn_about(opened)
    if as_json:
        print_json(report_json(analysis, hints, epc_bytes))
    else:
        show_report(analysis, hints, epc_bytes, everything=everything)
    if over:
        raise CallfoldError(f"over budget: {'; '.join(over)}")
    if not as_json:
        _note_next_step(trace, analysis)


def _note_next_step(trace: Path, analysis: Analysis) -> None:
    if any(enclave.layout for enclave in analysis.trace.enclaves):
        note(f"next: callfold suggest {shlex.quote(str(trace))}")
    else:
        note("next: for a plan, run the program under `callfold record --edl`")
