"""callfold suggest"""

import re
import shlex
from pathlib import Path

import click

from callfold import suggest as planner
from callfold.analyzer import Analysis, Costs, analyze
from callfold.errors import CallfoldError
from callfold.store import Frame, read_trace, write_plan
from callfold.store.plan_writer import format_plan
from callfold.ui.options import PATH, json_option, note, print_json
from callfold.ui.output import heading, place, say, warn_about
from callfold.ui.profiles import profile_option
from callfold.ui.text import counted, duration


@click.command(epilog="Example: callfold suggest trace.db -o plan.toml")
@click.argument("trace", type=PATH)
@click.option(
    "-o",
    "output",
    type=PATH,
    metavar="PLAN",
    help="The plan to write.  [default: plan.toml, or none with --json]",
)
@profile_option
@json_option
def suggest(trace: Path, output: Path | None, costs: Costs, as_json: bool) -> None:
    """Rank the bundles and caches that would save most, and write a plan."""
    if output and output.is_file() and output.stat().st_size and not _is_plan(output):
        raise CallfoldError(f"{output} exists and is not a plan: choose another name")
    analysis = analyze(read_trace(trace), costs)
    warn_about(analysis.trace)
    advice = planner.suggest(analysis)
    if not output and not as_json:
        output = Path("plan.toml")
        # It may hold the user's edits, and nobody named it.
        if output.is_file() and output.read_bytes() != format_plan(advice.plan).encode():
            raise CallfoldError(
                f"{output} exists: replace it with -o {output}, or choose another name"
            )
    if output:
        write_plan(advice.plan, output)
    if as_json:
        print_json(_as_json(analysis, advice))
    else:
        show_advice(analysis, advice)
    if output:
        note(f"wrote {output}; next: {shlex.join(['callfold', 'replay', str(trace), str(output)])}")


def _is_plan(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(re.search(rb"^interface *=", file.read(1 << 16), re.MULTILINE))


def show_advice(analysis: Analysis, advice: planner.Advice) -> None:
    if not advice.suggestions:
        say("Nothing to fold.", style="bold")
    else:
        total = counted(analysis.transitions, "transition")
        say(f"The plan would save {advice.transitions_saved:,} of {total}", style="bold")
        say(f"Times are predictions, from {analysis.costs.source}.")
        heading("Suggestions")
    for suggestion in advice.suggestions:
        rewrite = suggestion.rewrite
        where = place(Frame(rewrite.function, rewrite.file, rewrite.line))
        say(f"{rewrite.id}. {rewrite.kind} in {where}", style="bold")
        say(suggestion.summary, style="cyan", indent=4)
        say(
            f"saves {counted(rewrite.transitions_saved, 'transition')}, "
            f"{duration(suggestion.predicted_ns_saved)} predicted; "
            f"{rewrite.basis}, so {'on' if rewrite.enabled else 'off'} in the plan",
            indent=4,
        )
    if advice.declined:
        heading("Declined")
    for declined in advice.declined:
        say(f"{declined.kind} {', '.join(declined.calls)} in {place(declined.place)}")
        say(declined.reason, style="dim", indent=4)


def _as_json(analysis: Analysis, advice: planner.Advice) -> dict[str, object]:
    keys = (
        "id",
        "kind",
        "calls",
        "function",
        "file",
        "line",
        "transitions_saved",
        "basis",
        "enabled",
        "assumes",
    )
    return {
        "backend": analysis.trace.backend,
        "cost_model": analysis.costs.source,
        "transitions": analysis.transitions,
        "transitions_saved": advice.transitions_saved,
        "suggestions": [
            {
                **{key: getattr(suggestion.rewrite, key) for key in keys},
                "summary": suggestion.summary,
                "predicted_ns_saved": round(suggestion.predicted_ns_saved),
            }
            for suggestion in advice.suggestions
        ],
        "declined": [
            {"kind": d.kind, "calls": d.calls, **d.place._asdict(), "reason": d.reason}
            for d in advice.declined
        ],
    }
