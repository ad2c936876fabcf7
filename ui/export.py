"""callfold export"""

from pathlib import Path

import click

from callfold.analyzer import EXAMINED, Costs, analyze
from callfold.errors import CallfoldError
from callfold.paths import check_output, replacing
from callfold.progress import Progress
from callfold.store import Selection, Trace, open_trace, read_plan
from callfold.ui.export_csv import write_csv
from callfold.ui.export_folded import write_folded
from callfold.ui.export_html import html_report
from callfold.ui.options import PATH, note, window_options
from callfold.ui.output import warn_about
from callfold.ui.profiles import profile_option
from callfold.ui.progress import showing_progress

# The endings of each format's files, and what to do with one.
_FORMATS = {
    "perfetto": ((".pftrace", ".perfetto-trace", ".perfetto"), "open it in Perfetto's UI"),
    "folded": ((".folded",), "give it to flamegraph.pl or speedscope"),
    "csv": ((".csv",), "open it in a spreadsheet"),
    "html": ((".html", ".htm"), "open it in a browser, or attach it to a bug"),
}


@click.command(epilog="Example: callfold export trace.db --format html -o report.html")
@click.argument("trace", type=PATH)
@click.option(
    "--format", "form", type=click.Choice(list(_FORMATS)), help="[default: by FILE's ending]"
)
@click.option("-o", "output", type=PATH, metavar="FILE", help="[default: beside the trace]")
@click.option(
    "--weight",
    type=click.Choice(["transitions", "time"]),
    default="transitions",
    show_default=True,
    help="What the numbers of folded stacks count.",
)
@click.option("--plan", type=PATH, help="Add its suggestions to the HTML report.")
@window_options
@profile_option
def export(
    trace: Path,
    form: str | None,
    output: Path | None,
    weight: str,
    plan: Path | None,
    selection: Selection,
    costs: Costs,
) -> None:
    """Write a trace for Perfetto, a flame graph, a spreadsheet or a browser."""
    ending = output.suffix.lower() if output else ""
    form = form or next((name for name, (own, _) in _FORMATS.items() if ending in own), None)
    if not form:
        raise click.UsageError(f"choose a --format: {', '.join(_FORMATS)}")
    endings, advice = _FORMATS[form]
    output = output or trace.with_suffix(endings[0])
    check_output(output)
    if plan and plan.exists() and output.exists() and output.samefile(plan):
        raise CallfoldError(f"{output} is the plan: choose another name with -o")
    with showing_progress() as progress, open_trace(trace, selection, progress) as opened:
        if not opened.calls:
            raise CallfoldError(f"{trace} holds no calls, so there is nothing to export")
        with replacing(output) as temporary:
            if form == "folded":
                write_folded(opened, temporary, by_time=weight == "time")
            elif form == "csv":
                write_csv(opened, temporary, progress)
            elif form == "html":
                _write_html(opened, temporary, plan, costs, progress)
            else:
                # Its schema is slow to load.
                from callfold.ui.export_perfetto import write_perfetto

                write_perfetto(opened, temporary, progress)
    warn_about(opened)
    note(f"wrote {output}; next: {advice}")


def _write_html(
    trace: Trace, path: Path, plan: Path | None, costs: Costs, progress: Progress
) -> None:
    layouts = [enclave.layout for enclave in trace.enclaves if enclave.layout]
    rewrites = read_plan(plan, layouts).suggestions if plan else ()
    analysis = analyze(trace, costs, most=EXAMINED, progress=progress)
    progress("drawing")
    path.write_text(html_report(analysis, rewrites), encoding="utf-8")
