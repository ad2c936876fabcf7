"""callfold diff"""

import shlex
from pathlib import Path

import click

from callfold.analyzer import EXAMINED, Analysis, Costs, analyze
from callfold.analyzer.difference import Change, Difference, PatternChange, compare
from callfold.store import Selection, open_trace
from callfold.ui.options import PATH, json_option, note, print_json, window_options
from callfold.ui.output import heading, say, say_hidden, table, warn_about
from callfold.ui.profiles import profile_option
from callfold.ui.progress import showing_progress
from callfold.ui.report_json import crossings_json, pattern_json
from callfold.ui.report_patterns import title
from callfold.ui.text import duration

_SHOWN = 15


@click.command(epilog="Example: callfold diff before.db after.db")
@click.argument("before", type=PATH)
@click.argument("after", type=PATH)
@click.option("--all", "everything", is_flag=True, help="Show the small changes too.")
@window_options
@profile_option
@json_option
def diff(
    before: Path, after: Path, everything: bool, selection: Selection, costs: Costs, as_json: bool
) -> None:
    """Compare two traces: their transitions, calls, functions and patterns."""
    analyses = []
    with showing_progress() as progress:
        for path in (before, after):
            with open_trace(path, selection, progress) as trace:
                analyses.append(analyze(trace, costs, most=EXAMINED, progress=progress))
    old, new = analyses
    warn_about(old.trace, str(before))
    warn_about(new.trace, str(after))
    difference = compare(old, new)
    if as_json:
        print_json(_as_json(old, new, difference))
    else:
        _show_totals(old, new)
        _show_changes(difference, None if everything else _SHOWN)
        note(f"next: {shlex.join(['callfold', 'report', str(after)])}, for what is left")


def _show_totals(old: Analysis, new: Analysis) -> None:
    times = [analysis.totals.transitions_ns + analysis.totals.copies_ns for analysis in (old, new)]
    ranges = (dict.fromkeys(analysis.totals.crossings) for analysis in (old, new))
    table(
        ["", "before>", "after>", "change>"],
        [
            _row(Change("transitions", old.transitions, new.transitions)),
            ["crossings", *(" to ".join(f"{n:,}" for n in ends) for ends in ranges), ""],
            ["predicted cost", *map(duration, times), _share(*times)],
        ],
    )
    say(f"Backend: {', then '.join(dict.fromkeys([old.trace.backend, new.trace.backend]))}")
    say(f"The cost is of transitions and copies, from {old.costs.source}.")


def _show_changes(difference: Difference, limit: int | None) -> None:
    parts = {
        "Calls": difference.calls,
        "Transitions under each function": difference.functions,
        "Transitions in each pattern": list(map(_pattern_change, difference.patterns)),
    }
    for name, changes in parts.items():
        if changes:
            heading(name)
            table(["", "before>", "after>", "change>"], map(_row, changes[:limit]))
            say_hidden(len(changes), limit)
    if not any(parts.values()):
        say("The two make the same calls, as often and from the same functions.", style="bold")


def _pattern_change(change: PatternChange) -> Change:
    pattern = change.after or change.before
    assert pattern
    formulas = " → ".join(dict.fromkeys(one.formula for one in change if one))
    what = formulas if pattern.place.function else pattern.expression
    return Change(f"{title(pattern)}: {what}", *change.transitions)


def _row(change: Change) -> list[str]:
    return [change.name, f"{change.before:,}", f"{change.after:,}", _share(*change[1:])]


def _share(before: float, after: float) -> str:
    if before == after:
        return "none"
    return "new" if not before else "gone" if not after else f"{after / before - 1:+.1%}"


def _as_json(old: Analysis, new: Analysis, difference: Difference) -> dict[str, object]:
    def side(analysis: Analysis) -> dict[str, object]:
        totals = analysis.totals
        return {
            "backend": analysis.trace.backend,
            "transitions": totals.transitions,
            "crossings": crossings_json(totals),
            "lost": analysis.trace.lost,
            "predicted_ns": round(totals.transitions_ns + totals.copies_ns),
        }

    return {
        "cost_model": old.costs.source,
        "before": side(old),
        "after": side(new),
        "calls": [change._asdict() for change in difference.calls],
        "functions": [change._asdict() for change in difference.functions],
        "patterns": [
            {key: one and pattern_json(one) for key, one in change._asdict().items()}
            for change in difference.patterns
        ],
    }
