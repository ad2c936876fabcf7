"""`callfold suggest` ranks the rewrites that would save most, and writes a plan."""

import re
import shlex
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from callfold.analyzer import Costs
from callfold.analyzer.metrics.requests import check_handlers
from callfold.edl import Layout
from callfold.errors import CallfoldError
from callfold.hotcall.replay.replayable import seems_replayable
from callfold.paths import check_output, is_database, read_text
from callfold.progress import Progress
from callfold.store import Plan, Selection, open_trace, write_plan
from callfold.store.plan.file.plan_writer import format_plan
from callfold.suggest import plan_trace
from callfold.suggest.patch import SourceOptions
from callfold.suggest.source import SourceEffects, derive_effects
from callfold.ui.commands.patch import RUNTIME
from callfold.ui.discovery.planned_source import with_source_place
from callfold.ui.discovery.source_search import FoundSource, find_source
from callfold.ui.display.output import warn_about
from callfold.ui.display.progress_line import showing_progress
from callfold.ui.options.common import (
    PATH,
    cflags_option,
    edl_search_path,
    include_option,
    json_option,
    note,
    note_unneeded,
    print_json,
    search_option,
    typed_command,
    vouch_option,
    window_options,
)
from callfold.ui.options.cost_profile import profile_option
from callfold.ui.options.other_hints import add_hint_option, hints_option, rehinted
from callfold.ui.options.request_handlers import request_option
from callfold.ui.plans.advice_details import explain, show_details
from callfold.ui.plans.advice_json import advice_as_json
from callfold.ui.plans.advice_steps import CommandParts
from callfold.ui.plans.advice_summary import show_summary
from callfold.ui.plans.enclave_identity import with_identity
from callfold.ui.plans.rerun import replay_with_command, short_command

_DEFAULT_PLAN = Path("plan.toml")
_MOST_TIMED_ALONE = 8  # With more suggestions, a replay of each takes too long to advise.
_PLAN_KEY = re.compile(r"^[ \t]*interface[ \t]*=", re.MULTILINE)


@click.command(epilog="Example: callfold suggest trace.db -o plan.toml")
@click.argument("trace", type=PATH)
@click.option(
    "-o",
    "output",
    type=PATH,
    metavar="PLAN",
    help="The plan to write.  [default: plan.toml, or none with --json or --explain]",
)
@click.option(
    "--source",
    type=PATH,
    metavar="DIR",
    help="The enclave's source, for the ECalls' effects; and the program's, for the bundles."
    "  [default: where the enclave was compiled from]",
)
@click.option("--edl", type=PATH, metavar="FILE", help="The EDL, if it is not the one in DIR.")
@click.option(
    "--enclave",
    type=PATH,
    metavar="FILE",
    help="The enclave that the plan is for, if the trace does not say.",
)
@include_option
@cflags_option
@search_option
@hints_option
@add_hint_option
@vouch_option
@window_options
@profile_option
@click.option("--all", "everything", is_flag=True, help="Show every suggestion and reason in full.")
@click.option(
    "--explain",
    "explained",
    metavar="ID|NAME",
    help="Show one suggestion in full, or all that concerns a function or a call.",
)
# `callfold ui` shows this quicker plan while it waits for the full one.
@click.option("--no-bundles", is_flag=True, hidden=True)
@request_option
@json_option
def suggest(
    trace: Path,
    output: Path | None,
    source: Path | None,
    edl: Path | None,
    enclave: Path | None,
    include_dirs: tuple[Path, ...],
    cflags: list[str],
    no_search: bool,
    hints_file: Path | None,
    hint_lines: tuple[str, ...],
    vouches: tuple[str, ...],
    selection: Selection,
    costs: Costs,
    everything: bool,
    explained: str | None,
    no_bundles: bool,
    handlers: tuple[str, ...],
    as_json: bool,
) -> None:
    """Rank the rewrites that would save most, and write a plan."""
    if output and output.is_file() and output.stat().st_size and not _is_plan(output):
        raise CallfoldError(f"{output} exists and is not a plan: choose another name")
    if output:
        check_output(output)
    if source and not source.is_dir():
        raise CallfoldError(f"{source} is not a folder: --source takes the enclave's source tree")
    # An advised `suggest` replaces the plan, which -o allows.
    again = [word for word in typed_command() if word != "--all"]
    again += [] if output else ["-o", str(_DEFAULT_PLAN)]
    with showing_progress() as progress, open_trace(trace, selection, progress) as opened:
        check_handlers(opened.table, handlers)
        hinted = rehinted(opened, hints_file, hint_lines)
        found = None if source or no_search else find_source(hinted, edl, include_dirs)
        if found:
            source, edl, include_dirs = found.root, found.edl, found.include_dirs
        derive = partial(_derive, source, include_dirs, found, progress) if source else None
        host = (
            SourceOptions(source, RUNTIME, edl, edl_search_path(include_dirs), cflags)
            if source
            else None
        )
        surveyed, advice = plan_trace(
            hinted, costs, derive, progress, host, vouches, with_bundles=not no_bundles
        )
        can_replay_calls = seems_replayable(hinted)
    note_unneeded(vouches, advice.plan.rewrites if advice.plan else ())
    warn_about(surveyed.trace)
    if advice.plan:
        advice = replace(advice, plan=with_identity(advice.plan, surveyed.trace, enclave, note))
    if advice.plan and source:
        plan = with_source_place(advice.plan, source, edl, include_dirs, cflags)
        advice = replace(advice, plan=plan)
    if advice.plan and not output and not as_json and explained is None:
        output = _default_output(advice.plan)
    if advice.plan and output:
        write_plan(advice.plan, output)
    if as_json:
        print_json(advice_as_json(surveyed, advice))
    elif explained is not None:
        explain(surveyed, advice, explained)
    else:
        commands = CommandParts(again, str(output), short_command(surveyed.trace.command))
        show_summary(surveyed, advice, commands, handlers, everything=everything)
        if everything:
            show_details(advice)
    if not advice.plan:
        lack = "a plan needs the calls' arguments: record with an --edl that fits"
        if output:
            raise CallfoldError(f"{output} was not written: {lack}")
        note(lack)
    elif output:
        hints = ["--hints", str(hints_file)] if hints_file else []
        hints += [word for line in hint_lines for word in ("--add-hint", line)]
        total = ["--total"] if len(advice.suggestions) > _MOST_TIMED_ALONE else []
        command = shlex.join(["callfold", "replay", str(trace), str(output), *hints, *total])
        if not can_replay_calls:
            command = replay_with_command(surveyed.trace, trace, output, [*hints, "--total"])
        note(f"wrote {output}; next: {command}")


def _derive(
    source: Path,
    include_dirs: tuple[Path, ...],
    found: FoundSource | None,
    progress: Progress,
    layout: Layout,
) -> SourceEffects | None:
    effects = derive_effects(source, layout, edl_search_path(include_dirs), progress)
    if found and not found.has_all(effects.files):
        return None
    for problem in effects.problems:
        note(problem)
    return effects


def _default_output(plan: Plan) -> Path:
    output = _DEFAULT_PLAN
    # A different plan.toml may hold the user's edits, so it is replaced only if -o names it.
    if output.is_file() and output.read_bytes() != format_plan(plan).encode():
        raise CallfoldError(f"{output} exists: replace it with -o {output}, or choose another name")
    return output


def _is_plan(path: Path) -> bool:
    return not is_database(path) and bool(_PLAN_KEY.search(read_text(path)))
