"""`callfold graph` draws the call graph, or a plan's suggestions."""

import shlex
from pathlib import Path

import click
import graphviz

from callfold.analyzer import EXAMINED, analyze
from callfold.errors import CallfoldError
from callfold.paths import check_output, write_file
from callfold.store import Selection, open_trace, read_plan
from callfold.store.trace.database import check_pages, connect, reporting_damage
from callfold.store.trace.reading.trace_reader import read_enclaves
from callfold.ui.display.output import warn_about
from callfold.ui.display.progress_line import showing_progress
from callfold.ui.graph.before_and_after import rewrite_drawing
from callfold.ui.graph.call_graph import MOST_NODES, call_graph_drawing
from callfold.ui.graph.dot import FORMATS, rendered
from callfold.ui.options.common import PATH, note, window_options


@click.command(epilog="Example: callfold graph trace.db -o calls.svg")
@click.argument("trace", type=PATH)
@click.option(
    "-o",
    "output",
    type=PATH,
    default="graph.svg",
    show_default=True,
    metavar="FILE",
    help="Its ending chooses the format: .svg, .png or .dot.",
)
@click.option("--plan", type=PATH, help="Draw its suggestions instead, each to FILE-ID.")
@click.option("--only", type=int, metavar="ID", help="Draw just this suggestion, to FILE.")
@click.option(
    "--nodes",
    type=click.IntRange(1, 2000),
    default=MOST_NODES,
    show_default=True,
    help="The most functions and calls to show.",
)
@window_options
def graph(
    trace: Path, output: Path, plan: Path | None, only: int | None, nodes: int, selection: Selection
) -> None:
    """Draw the call graph, or suggestions before and after."""
    form = output.suffix.lower().removeprefix(".")
    if form not in FORMATS:
        raise click.UsageError(f"{output.name} must end in .svg, .png or .dot")
    if only is not None and not plan:
        raise click.UsageError("--only needs a --plan")
    if plan:
        drawings = _suggestions(trace, plan, only, output)
    else:
        check_output(output)
        drawings = {output: _call_graph(trace, selection, nodes)}
    with showing_progress() as progress:
        for done, (path, drawing) in enumerate(drawings.items()):
            progress("drawing", done / len(drawings))
            write_file(path, rendered(drawing, form), private=True)
    next_step = ["patch", str(plan), "--source", "DIR"] if plan else ["suggest", str(trace)]
    names = list(map(str, drawings))
    written = f"{names[0]} to {names[-1]}" if len(names) > 2 else " and ".join(names)
    note(f"wrote {written}; next: callfold {shlex.join(next_step)}")


def _call_graph(trace: Path, selection: Selection, nodes: int) -> graphviz.Digraph:
    with showing_progress() as progress, open_trace(trace, selection, progress) as opened:
        if not opened.calls:
            raise CallfoldError(f"{trace} holds no calls, so there is nothing to draw")
        drawing = call_graph_drawing(analyze(opened, most=EXAMINED, progress=progress), nodes)
    warn_about(opened)
    return drawing


def _suggestions(
    trace: Path, plan: Path, only: int | None, output: Path
) -> dict[Path, graphviz.Digraph]:
    with connect(trace) as db, reporting_damage(trace):
        check_pages(db)
        layouts = [enclave.layout for enclave in read_enclaves(db).values() if enclave.layout]
    rewrites = {rewrite.id: rewrite for rewrite in read_plan(plan, layouts).suggestions}
    if not rewrites or only not in (None, *rewrites):
        wanted = "suggestion" if only is None else f"suggestion {only}"
        raise CallfoldError(f"{plan} has no {wanted} to draw")
    if only is not None:
        return {output: rewrite_drawing(rewrites[only])}
    return {output.with_stem(f"{output.stem}-{n}"): rewrite_drawing(r) for n, r in rewrites.items()}
