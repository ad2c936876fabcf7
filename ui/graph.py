"""callfold graph"""

import shlex
from pathlib import Path

import click
import graphviz

from callfold.analyzer import EXAMINED, analyze
from callfold.edl import Layout
from callfold.errors import CallfoldError
from callfold.store import Selection, open_trace, read_plan
from callfold.ui.dot import FORMATS, write_graph
from callfold.ui.graph_calls import MOST_NODES, call_graph_drawing
from callfold.ui.graph_rewrites import rewrite_drawing
from callfold.ui.options import PATH, note, window_options
from callfold.ui.output import warn_about
from callfold.ui.progress import showing_progress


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
    with showing_progress() as progress, open_trace(trace, selection, progress) as opened:
        if plan:
            layouts = [enclave.layout for enclave in opened.enclaves if enclave.layout]
            drawings = _suggestions(plan, layouts, only, output)
        elif opened.calls:
            analysis = analyze(opened, most=EXAMINED, progress=progress)
            drawings = {output: call_graph_drawing(analysis, nodes)}
        else:
            raise CallfoldError(f"{trace} holds no calls, so there is nothing to draw")
        progress("drawing")
        for path, drawing in drawings.items():
            write_graph(drawing, path, form)
    warn_about(opened)
    next_step = ["patch", str(plan), "--source", "DIR"] if plan else ["suggest", str(trace)]
    note(f"wrote {', '.join(map(str, drawings))}; next: callfold {shlex.join(next_step)}")


def _suggestions(
    plan: Path, layouts: list[Layout], only: int | None, output: Path
) -> dict[Path, graphviz.Digraph]:
    rewrites = {rewrite.id: rewrite for rewrite in read_plan(plan, layouts).suggestions}
    if not rewrites or only not in (None, *rewrites):
        raise CallfoldError(f"{plan} has no suggestion{f' {only}' * (only is not None)} to draw")
    if only is not None:
        return {output: rewrite_drawing(rewrites[only])}
    return {output.with_stem(f"{output.stem}-{n}"): rewrite_drawing(r) for n, r in rewrites.items()}
