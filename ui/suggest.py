"""callfold suggest"""

import re
import shlex
from functools import partial
from pathlib import Path

import click

from callfold import suggest as planner
from callfold.analyzer import Costs
from callfold.analyzer.survey import survey
from callfold.edl import Layout
from callfold.errors import CallfoldError
from callfold.paths import check_output, is_database, read_text
from callfold.progress import Progress
from callfold.store import Plan, Selection, Trace, open_trace, write_plan
from callfold.store.plan_writer import format_plan
from callfold.suggest.source import SourceEffects, derive_effects
from callfold.ui.options import (
    PATH,
    edl_search_path,
    include_option,
    json_option,
    note,
    print_json,
    window_options,
)
from callfold.ui.output import warn_about
from callfold.ui.profiles import profile_option
from callfold.ui.progress import showing_progress
from callfold.ui.suggest_views import advice_as_json, show_advice

_MOST_CALLS = 500_000
_PLAN_KEY = re.compile(r"^[ \t]*interface[ \t]*=", re.MULTILINE)


@click.command(epilog="Example: callfold suggest trace.db --source Enclave -o plan.toml")
@click.argument("trace", type=PATH)
@click.option(
    "-o",
    "output",
    type=PATH,
    metavar="PLAN",
    help="The plan to write.  [default: plan.toml, or none with --json]",
)
@click.option(
    "--source",
    type=PATH,
    metavar="DIR",
    help="Derive what each ECall reads and writes from the enclave's source.",
)
@include_option
@window_options
@profile_option
@click.option("--all", "everything", is_flag=True, help="Show every suggestion and reason in full.")
@json_option
def suggest(
    trace: Path,
    output: Path | None,
    source: Path | None,
    include_dirs: tuple[Path, ...],
    selection: Selection,
    costs: Costs,
    everything: bool,
    as_json: bool,
) -> None:
    """Rank the rewrites that would save most, and write a plan."""
    if output and output.is_file() and output.stat().st_size and not _is_plan(output):
        raise CallfoldError(f"{output} exists and is not a plan: choose another name")
    if output:
        check_output(output)
    if source and not source.is_dir():
        raise CallfoldError(f"{source} is not a folder: --source takes the enclave's source tree")
    with showing_progress() as progress:
        analysis = survey(_read(trace, selection, progress), costs, progress=progress)
        derive = partial(_derive, source, include_dirs, progress) if source else None
        advice = planner.suggest(analysis, derive, progress)
    warn_about(analysis.trace)
    if advice.plan and not output and not as_json:
        output = _default_output(advice.plan)
    if advice.plan and output:
        write_plan(advice.plan, output)
    if as_json:
        print_json(advice_as_json(analysis, advice))
    else:
        show_advice(analysis, advice, everything=everything)
    if not advice.plan:
        lack = "a plan needs the calls' arguments: record with an --edl that fits"
        if output:
            raise CallfoldError(f"{output} was not written: {lack}")
        note(lack)
    elif output:
        # Calls can be made again only from the enclave's start.
        workload = ["--", "CMD"] * bool(analysis.trace.partial or analysis.trace.lost)
        command = shlex.join(["callfold", "replay", str(trace), str(output), *workload])
        note(f"wrote {output}; next: {command}")


def _read(path: Path, selection: Selection, progress: Progress) -> Trace:
    """Planning needs an object for each call, and about 1 kB."""
    with open_trace(path, selection, progress) as trace:
        table = trace.table
        if len(table) > _MOST_CALLS:
            note(
                f"looking at the first {_MOST_CALLS:,} of {len(table):,} calls, "
                f"up to {table.start[_MOST_CALLS] / 1e9:.3f} s: choose others with --from"
            )
        progress("reading the calls' arguments")
        return trace.loaded(_MOST_CALLS)


def _derive(
    source: Path, include_dirs: tuple[Path, ...], progress: Progress, layout: Layout
) -> SourceEffects:
    effects = derive_effects(source, layout, edl_search_path(include_dirs), progress)
    for problem in effects.problems:
        note(problem)
    return effects


def _default_output(plan: Plan) -> Path:
    output = Path("plan.toml")
    # It may hold the user's edits, and nobody named it.
    if output.is_file() and output.read_bytes() != format_plan(plan).encode():
        raise CallfoldError(f"{output} exists: replace it with -o {output}, or choose another name")
    return output


def _is_plan(path: Path) -> bool:
    return not is_database(path) and bool(_PLAN_KEY.search(read_text(path)))
