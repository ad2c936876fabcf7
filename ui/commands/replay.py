"""`callfold replay` checks a plan's results on the real enclave, and measures its gain."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import click

from callfold.analyzer import Costs
from callfold.errors import CallfoldError
from callfold.hotcall.replay.from_command import Workload, replay_command
from callfold.hotcall.replay.from_trace import replay_calls
from callfold.hotcall.replay.measures import Measured
from callfold.hotcall.replay.program_run import Invocation
from callfold.hotcall.replay.replay_options import ReplayOptions
from callfold.hotcall.replay.replayable import MOST_CALLS, NotReplayableError, load_first_calls
from callfold.paths import check_output, file_digest
from callfold.predict.trace_index import TraceIndex
from callfold.store import Plan, Trace, open_trace, read_plan, vouch
from callfold.suggest.advice import total as summed
from callfold.suggest.facts.call_profile import find_profiles
from callfold.suggest.pricing import saving_of
from callfold.ui.display.progress_line import showing_progress
from callfold.ui.options.common import (
    PATH,
    json_option,
    note,
    note_unneeded,
    print_json,
    vouch_option,
)
from callfold.ui.options.cost_profile import profile_option
from callfold.ui.options.other_hints import add_hint_option, hints_option, rehinted
from callfold.ui.plans.applicable import ApplicablePlan, select, without_open_false_alarms
from callfold.ui.plans.enclave_identity import replayable_part, traced_part
from callfold.ui.plans.replay_json import replay_json
from callfold.ui.plans.replay_output import Forecast, show_replay
from callfold.ui.plans.replay_plot import FORMATS, plot_times
from callfold.ui.plans.rerun import advice_to_rerun, short_command

_SECONDS = click.FloatRange(0, 1e9)


@click.command(epilog="Example: callfold replay trace.db plan.toml --cold --plot times.svg")
@click.argument("trace_file", metavar="TRACE", type=PATH)
@click.argument("plan_file", metavar="PLAN", type=PATH)
@click.option("--only", type=int, multiple=True, metavar="ID", help="Replay just this suggestion.")
@click.option("--enabled", is_flag=True, help="Leave out the suggestions that are switched off.")
@hints_option
@add_hint_option
@vouch_option
@click.option("--total", is_flag=True, help="Do not measure each suggestion by itself.")
@click.option("--hot", is_flag=True, help="Also send every call through the polling worker.")
@click.option("--cold", is_flag=True, help="Also measure with the processor's caches cold.")
@click.option("--from", "start", type=_SECONDS, metavar="SECONDS", help="Measure from this time.")
@click.option("--to", "end", type=_SECONDS, metavar="SECONDS", help="Measure up to this time.")
@click.option(
    "--rounds",
    type=click.IntRange(1, 1000),
    default=ReplayOptions.rounds,
    show_default=True,
    help="Runs of each variant.",
)
@click.option(
    "--patched",
    metavar="DIR|CMD",
    help="Measure this patched build against CMD: the folder to run CMD in, or its own command.",
)
@click.option(
    "--input",
    "input_file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Give CMD this file as its standard input, in every run.",
)
@click.option("--plot", type=PATH, metavar="FILE", help="Draw the times' CDFs: SVG, PNG or PDF.")
@profile_option
@click.option("--all", "everything", is_flag=True, help="Show every variant, with its spread.")
@json_option
@click.argument("command", nargs=-1, metavar="[-- CMD...]")
def replay(
    trace_file: Path,
    plan_file: Path,
    only: tuple[int, ...],
    enabled: bool,
    hints_file: Path | None,
    hint_lines: tuple[str, ...],
    vouches: tuple[str, ...],
    total: bool,
    hot: bool,
    cold: bool,
    start: float | None,
    end: float | None,
    rounds: int,
    patched: str | None,
    input_file: Path | None,
    plot: Path | None,
    costs: Costs,
    everything: bool,
    as_json: bool,
    command: tuple[str, ...],
) -> None:
    """Check a plan's results on the real enclave, and measure its gain.

    This loads the enclave and the uRTS that the trace names, so it runs their code. With a
    command, it runs that instead, with the plan and without, or beside a patched build. The
    exit status is 1 if any variant's results differ from the plain one's.
    """
    window = None
    if (start, end) != (None, None):
        window = round((start or 0) * 1e9), round((1e9 if end is None else end) * 1e9)
    if command and (window or cold):
        raise click.UsageError("--from, --to and --cold are for recorded calls, not for a command")
    if not command and (patched is not None or input_file):
        raise click.UsageError("--patched and --input need the plain program's command, after --")
    if patched is not None and (only or enabled or vouches or hot):
        raise click.UsageError("--only, --enabled, --vouch and --hot cannot change a patched build")
    if input_file and not input_file.is_file():
        raise click.UsageError("--input needs a regular file, since every run reads it anew")
    plain_build = Invocation(command, input_file=input_file)
    patched_build = None if patched is None else _patched_build(patched, plain_build)
    if plot and plot.suffix.lower() not in FORMATS:
        raise click.UsageError(f"the file for --plot must end in {', '.join(FORMATS)}")
    if plot:
        check_output(plot)
    options = ReplayOptions(rounds, window, not total, hot, cold, time_calls=bool(plot))
    flags = {"--enabled": enabled, "--total": total, "--hot": hot}
    choice = [f"--only={number}" for number in only] + [f"--vouch={name}" for name in vouches]
    choice += [flag for flag, is_given in flags.items() if is_given]

    with showing_progress() as progress, open_trace(trace_file, progress=progress) as opened:
        progress("reading the calls' arguments")
        advice = advice_to_rerun(opened, trace_file, plan_file, choice)
        if command and len(opened.table) > MOST_CALLS:
            note(f"the trace has over {MOST_CALLS:,} calls, so nothing is predicted")
            trace = opened.loaded(0)
        else:
            with _advising(advice):
                trace = load_first_calls(opened, window[1] if window else None, note)
    trace = rehinted(trace, hints_file, hint_lines)
    layouts = [enclave.layout for enclave in trace.enclaves if enclave.layout]
    if not layouts and not command:
        raise CallfoldError("replay needs the calls' arguments: record again with --edl")
    whole_plan = vouch(read_plan(plan_file, layouts or None), vouches)
    note_unneeded(vouches, whole_plan.rewrites)
    plan = select(whole_plan, only, enabled=enabled)
    _warn_if_rebuilt(trace)
    with showing_progress() as progress, _advising(advice):
        if command:
            plan = without_open_false_alarms(plan, note)
            applicable = ApplicablePlan(plan, plan_file, note)
            applicable.check_program(command[0])
            plan = plan if patched_build else applicable.plan
            workload = Workload(plain_build, applicable, traced_part(trace, plan), patched_build)
            result = replay_command(workload, plan, options, note, progress)
        else:
            trace = replayable_part(trace, plan, note)
            result = replay_calls(trace, plan, options, note, progress)

    forecast = _forecast(trace, result, costs, None if window else whole_plan)
    if as_json:
        print_json(replay_json(result, forecast))
    else:
        show_replay(result, forecast, everything=everything)
    if plot:
        plot_times(result, plot)
        note(f"wrote {plot}")
    if wrong := [variant.name for variant in result.variants if variant.problem]:
        raise CallfoldError(
            f"results differ in {' and '.join(map(repr, wrong))}, which is wrong for this program"
        )
    if result.is_incomplete:
        note(f"this replay does not check every call as it was recorded. {advice}")
    elif not patched_build:
        quoted, program = shlex.quote(str(plan_file)), short_command(command or trace.command)
        source = "" if whole_plan.patching.source else " --source DIR"
        note(f"next: callfold patch {quoted}{source}, or callfold run {quoted} -- {program}")


@contextmanager
def _advising(advice: str) -> Iterator[None]:
    """Adds the way out to an error that says why the recorded calls cannot be replayed."""
    try:
        yield
    except NotReplayableError as error:
        raise CallfoldError(f"{error}. {advice}") from error


def _patched_build(given: str, plain_build: Invocation) -> Invocation:
    if os.path.isdir(given):
        return replace(plain_build, folder=Path(given))
    try:
        words = shlex.split(given)
    except ValueError as error:
        raise click.UsageError(f"cannot split the command of --patched: {error}") from error
    if not words:
        raise click.UsageError("--patched needs a folder or a command")
    return replace(plain_build, command=words)


def _forecast(trace: Trace, result: Measured, costs: Costs, plan: Plan | None) -> Forecast:
    """Predicts each variant's saving. `plan` is None if its own counts do not apply."""
    predictions = {v.name: v.prediction for v in result.variants if v.prediction}
    profiles = find_profiles(TraceIndex(trace), costs) if predictions else {}
    savings = {
        name: summed(saving_of(share, profiles, costs) for share in each.shares.values())
        for name, each in predictions.items()
    }
    # A plan that was written by hand has no counts.
    if not (plan and plan.patching.transitions):
        return Forecast(costs.source, savings, {}, 0)
    counts = {rewrite.id: rewrite.transitions_saved for rewrite in plan.suggestions}
    return Forecast(costs.source, savings, counts, plan.patching.transitions)


def _warn_if_rebuilt(trace: Trace) -> None:
    for path, digest in {(e.path, e.digest) for e in trace.enclaves if e.digest}:
        if file_digest(Path(path)) not in ("", digest):
            note(f"{path} has changed since it was recorded")
