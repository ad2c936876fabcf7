"""callfold replay"""

import shlex
from pathlib import Path

import click

from callfold.analyzer import Costs
from callfold.errors import CallfoldError
from callfold.hotcall.replay.calls import replay_calls
from callfold.hotcall.replay.commands import Workload, replay_command
from callfold.hotcall.replay.measures import Measured
from callfold.hotcall.replay.replayable import MOST_CALLS, beginning
from callfold.hotcall.replay.variants import Options
from callfold.paths import check_output, file_digest
from callfold.store import Trace, open_trace, read_plan
from callfold.store.recorded import Recorded
from callfold.suggest import Saving
from callfold.suggest.habits import find_habits
from callfold.suggest.pricing import time_saved
from callfold.ui.fitting import Fitting, select
from callfold.ui.options import PATH, json_option, note, print_json
from callfold.ui.profiles import profile_option
from callfold.ui.progress import showing_progress
from callfold.ui.replay_plot import FORMATS, plot_times
from callfold.ui.replay_views import Forecast, replay_json, show_replay

_SECONDS = click.FloatRange(0, 1e9)


@click.command(epilog="Example: callfold replay trace.db plan.toml --cold --plot times.svg")
@click.argument("trace_file", metavar="TRACE", type=PATH)
@click.argument("plan_file", metavar="PLAN", type=PATH)
@click.option("--only", type=int, multiple=True, metavar="ID", help="Replay just this suggestion.")
@click.option("--enabled", is_flag=True, help="Leave out the suggestions that are switched off.")
@click.option("--total", is_flag=True, help="Do not measure each suggestion by itself.")
@click.option("--hot", is_flag=True, help="Also send every call through the polling worker.")
@click.option("--cold", is_flag=True, help="Also measure with the processor's caches cold.")
@click.option("--from", "start", type=_SECONDS, metavar="SECONDS", help="Measure from this time.")
@click.option("--to", "end", type=_SECONDS, metavar="SECONDS", help="Measure up to this time.")
@click.option(
    "--rounds",
    type=click.IntRange(1, 1000),
    default=Options.rounds,
    show_default=True,
    help="Runs of each variant.",
)
@click.option("--plot", type=PATH, metavar="FILE", help="Draw the times' CDFs: SVG, PNG or PDF.")
@profile_option
@json_option
@click.argument("command", nargs=-1, metavar="[-- CMD...]")
def replay(
    trace_file: Path,
    plan_file: Path,
    only: tuple[int, ...],
    enabled: bool,
    total: bool,
    hot: bool,
    cold: bool,
    start: float | None,
    end: float | None,
    rounds: int,
    plot: Path | None,
    costs: Costs,
    as_json: bool,
    command: tuple[str, ...],
) -> None:
    """Check a plan's results on the real enclave, and measure its gain.

    This loads the enclave and the uRTS that the trace names, so it runs their code. With a
    command, it runs that instead, with the plan and without. The exit status is 1 if any
    variant's results differ from the plain one's.
    """
    window = None
    if (start, end) != (None, None):
        window = round((start or 0) * 1e9), round((1e9 if end is None else end) * 1e9)
    if command and (window or cold):
        raise click.UsageError("--from, --to and --cold are for recorded calls, not for a command")
    if plot and plot.suffix.lower() not in FORMATS:
        raise click.UsageError(f"the file for --plot must end in {', '.join(FORMATS)}")
    if plot:
        check_output(plot)
    options = Options(rounds, window, not total, hot, cold, time_calls=bool(plot))

    with showing_progress() as progress, open_trace(trace_file, progress=progress) as opened:
        progress("reading the calls' arguments")
        if command and len(opened.table) > MOST_CALLS:
            note(f"the trace has over {MOST_CALLS:,} calls, so nothing is predicted")
            trace = opened.loaded(0)
        else:
            trace = beginning(opened, window[1] if window else None, note)
    layouts = [enclave.layout for enclave in trace.enclaves if enclave.layout]
    if not layouts and not command:
        raise CallfoldError("replay needs the calls' arguments: record again with --edl")
    plan = select(read_plan(plan_file, layouts or None), only, enabled=enabled)
    _warn_if_rebuilt(trace)
    with showing_progress() as progress:
        if command:
            fitting = Fitting(plan, plan_file, note)
            fitting.check_program(command[0])
            workload = Workload(command, fitting, trace)
            result = replay_command(workload, plan, options, note, progress)
        else:
            result = replay_calls(trace, plan, options, note, progress)

    forecast = _forecast(trace, result, costs)
    if as_json:
        print_json(replay_json(result, forecast))
    else:
        show_replay(result, forecast)
    if plot:
        plot_times(result, plot)
        note(f"wrote {plot}")
    if wrong := [variant.name for variant in result.variants if variant.problem]:
        raise CallfoldError(
            f"results differ in {' and '.join(map(repr, wrong))}, which is wrong for this program"
        )
    quoted = shlex.quote(str(plan_file))
    note(f"next: callfold run {quoted} -- CMD, or callfold patch {quoted} --source DIR")


def _forecast(trace: Trace, result: Measured, costs: Costs) -> Forecast:
    predictions = {v.name: v.prediction for v in result.variants if v.prediction}
    habits = find_habits(Recorded(trace), costs) if predictions else {}
    savings = {
        name: Saving(each.saved, sum(time_saved(s, habits, costs) for s in each.shares.values()))
        for name, each in predictions.items()
    }
    return Forecast(costs.source, savings)


def _warn_if_rebuilt(trace: Trace) -> None:
    for path, digest in {(e.path, e.digest) for e in trace.enclaves if e.digest}:
        if file_digest(Path(path)) not in ("", digest):
            note(f"{path} has changed since it was recorded")
