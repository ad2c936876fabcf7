"""`callfold report` shows what a trace's transitions cost, and where they are wasted."""

import shlex
from pathlib import Path

import click

from callfold.analyzer import EXAMINED, Analysis, Costs, analyze
from callfold.analyzer.metrics.budgets import Budget, overruns
from callfold.analyzer.metrics.requests import check_handlers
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
from callfold.ui.options.cost_profile import profile_option, profile_words
from callfold.ui.options.request_handlers import request_option
from callfold.ui.report.json_report import report_json
from callfold.ui.report.pattern_section import explain_patterns
from callfold.ui.report.text_report import show_everything, show_summary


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
@click.option("--all", "everything", is_flag=True, help="Show every call, path and pattern.")
@click.option(
    "--explain",
    metavar="N|NAME",
    help="Show the formula and evidence of pattern N, or of those of a function or call.",
)
@request_option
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
    explain: str | None,
    handlers: tuple[str, ...],
    selection: Selection,
    costs: Costs,
    epc_bytes: int,
    budgets: list[Budget],
    exact: bool,
    edl: Path | None,
    include_dirs: tuple[Path, ...],
    as_json: bool,
) -> None:
    """Show what the transitions cost, which requests make them, and what to do."""
    layout = read_layout(edl, include_dirs) if edl else None
    with showing_progress() as progress, open_trace(trace, selection, progress) as opened:
        check_handlers(opened.table, handlers)
        most = None if exact else EXAMINED
        analysis = analyze(opened, costs, most=most, handlers=handlers, progress=progress)
    over = list(overruns(analysis, budgets))
    warn_about(opened)

    def explainer(verb: str, what: str) -> list[str]:
        # A pattern's number depends on all that ranks the patterns.
        ranking = [*profile_words(), *(["--exact"] if exact and verb == "report" else [])]
        return ["callfold", verb, str(trace), *selection.options, *ranking, "--explain", what]

    if as_json:
        print_json(report_json(analysis, list(interface_hints(opened, layout)), epc_bytes))
    elif explain is not None:
        explain_patterns(analysis, explain)
    elif everything:
        show_everything(analysis, list(interface_hints(opened, layout)), epc_bytes, explainer)
    else:
        show_summary(analysis, epc_bytes, explainer)
    if over:
        raise CallfoldError(f"over budget: {'; '.join(over)}")
    if not as_json:
        _note_next_step(trace, analysis)


def _note_next_step(trace: Path, analysis: Analysis) -> None:
    if analysis.trace.is_folded:
        note(f"next: callfold diff PLAIN {shlex.quote(str(trace))}, with the plain program's trace")
    elif any(enclave.layout for enclave in analysis.trace.enclaves):
        note(f"next: callfold suggest {shlex.quote(str(trace))}")
    else:
        note("next: for a plan, run the program under `callfold record --edl`")
