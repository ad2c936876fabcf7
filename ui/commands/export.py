"""`callfold export` writes a trace in another tool's format."""

from pathlib import Path

import click

from callfold.analyzer import EXAMINED, Costs, analyze
from callfold.errors import CallfoldError
from callfold.paths import check_output, replacing
from callfold.progress import Progress
from callfold.store import Selection, Trace, open_trace, read_plan
from callfold.ui.display.memory_sizes import epc_option
from callfold.ui.display.output import warn_about
from callfold.ui.display.progress_line import showing_progress
from callfold.ui.export.csv_rows import write_csv, write_working_set_csv
from callfold.ui.export.folded_stacks import write_folded
from callfold.ui.export.html_page import html_report
from callfold.ui.options.common import PATH, note, window_options
from callfold.ui.options.cost_profile import profile_option

# For each format, this gives the endings of its files, and the advice that is printed at the end.
_FORMATS = {
    "perfetto": ((".pftrace", ".perfetto-trace", ".perfetto"), "open it in Perfetto's UI"),
    "folded": ((".folded",), "give it to flamegraph.pl or speedscope"),
    "pprof": ((".pb.gz", ".pprof"), "open it with `go tool pprof`, alone or with others"),
    "parquet": ((".parquet",), "query it with DuckDB, alone or with others"),
    "csv": ((".csv",), "open it in a spreadsheet"),
    "working-set": ((".working-set.csv",), "open it in a spreadsheet"),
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
    type=click.Choice(["transitions", "time", "exits"]),
    default="transitions",
    show_default=True,
    help="What the numbers of folded stacks count.",
)
@click.option("--plan", type=PATH, help="Add its suggestions to the HTML report.")
@click.option(
    "--host",
    metavar="NAME",
    help="The host that pprof and Parquet name.  [default: the one that recorded the trace]",
)
@window_options
@profile_option
@epc_option
def export(
    trace: Path,
    form: str | None,
    output: Path | None,
    weight: str,
    plan: Path | None,
    host: str | None,
    selection: Selection,
    costs: Costs,
    epc_bytes: int,
) -> None:
    """Write a trace for pprof, DuckDB, Perfetto, a spreadsheet or a browser."""
    form = form or (_format_of(output) if output else None)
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
        if form == "working-set" and not opened.memory.samples:
            advice = " ".join(opened.memory.unmeasured) or "Record with --working-set."
            raise CallfoldError(f"{trace} holds no working set. {advice}")
        if form == "folded" and weight == "exits" and not opened.exits:
            advice = "" if opened.memory.counts_exits else ": record with --exits"
            raise CallfoldError(f"{trace} holds no asynchronous exits{advice}")
        host = opened.host if host is None else host
        with replacing(output) as temporary:
            # The libraries of the last three formats are slow to load, so they are imported late.
            if form == "folded":
                write_folded(opened, temporary, weight)
            elif form == "csv":
                write_csv(opened, temporary, progress)
            elif form == "working-set":
                write_working_set_csv(opened, temporary, epc_bytes)
            elif form == "html":
                _write_html(opened, temporary, plan, costs, epc_bytes, progress)
            elif form == "pprof":
                from callfold.ui.export.pprof_profile import write_pprof

                write_pprof(opened, temporary, host)
            elif form == "parquet":
                from callfold.ui.export.parquet_table import write_parquet

                write_parquet(opened, temporary, host, progress)
            else:
                from callfold.ui.export.perfetto_trace import write_perfetto

                write_perfetto(opened, temporary, progress)
    warn_about(opened)
    note(f"wrote {output}; next: {advice}")


def _format_of(output: Path) -> str | None:
    """Returns the format that the name's ending implies. Of several endings, the longest wins."""
    by_ending = {ending: name for name, (endings, _) in _FORMATS.items() for ending in endings}
    matching = [ending for ending in by_ending if output.name.lower().endswith(ending)]
    return by_ending[max(matching, key=len)] if matching else None


def _write_html(
    trace: Trace, path: Path, plan: Path | None, costs: Costs, epc_bytes: int, progress: Progress
) -> None:
    layouts = [enclave.layout for enclave in trace.enclaves if enclave.layout]
    rewrites = read_plan(plan, layouts).suggestions if plan else ()
    analysis = analyze(trace, costs, most=EXAMINED, progress=progress)
    progress("drawing")
    path.write_text(html_report(analysis, rewrites, epc_bytes), encoding="utf-8")
