"""`callfold diff` compares two traces."""

import shlex
from pathlib import Path

import click

from callfold.analyzer import EXAMINED, Analysis, Costs, analyze
from callfold.analyzer.metrics.difference import CountChange, Difference, PatternChange, compare
from callfold.store import Selection, open_trace
from callfold.ui.display.output import heading, say, say_hidden, table, warn_about
from callfold.ui.display.progress_line import showing_progress
from callfold.ui.display.text import duration, listed
from callfold.ui.options.common import PATH, json_option, note, print_json, window_options
from callfold.ui.options.cost_profile import profile_option
from callfold.ui.report.json_report import crossings_json, pattern_json
from callfold.ui.report.pattern_section import title

_SHOWN = 10


@click.command(epilog="Example: callfold diff before.db after.db")
@click.argument("before", type=PATH)
@click.argument("after", type=PATH)
@click.option("--all", "everything", is_flag=True, help="Show the small changes, and formulas.")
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
        _show_changes(difference, everything=everything)
        if not (difference.calls or difference.functions):
            how = "" if old.totals.crossings == new.totals.crossings else ", but cross differently"
            say()
            say(f"The two make the same calls from the same functions{how}.", style="bold")
        note(f"next: {shlex.join(['callfold', 'report', str(after)])}, for what is left")


def _show_totals(old: Analysis, new: Analysis) -> None:
    times = [analysis.totals.transitions_ns for analysis in (old, new)]
    copies = [analysis.totals.copies_ns for analysis in (old, new)]
    # Crossings are a pair (least, most). Two equal numbers are shown as one.
    ranges = (dict.fromkeys(analysis.totals.crossings) for analysis in (old, new))
    (least, most), (new_least, new_most) = old.totals.crossings, new.totals.crossings
    change = _relative_change(most, new_most) if (least, new_least) == (most, new_most) else ""
    table(
        ["", "before>", "after>", "change>"],
        [
            _row(CountChange("transitions", old.transitions, new.transitions)),
            ["crossings", *(" to ".join(f"{n:,}" for n in ends) for ends in ranges), change],
            ["predicted cost", *map(duration, times), _relative_change(*times)],
            ["and in copies", *map(duration, copies), _relative_change(*copies)],
        ],
    )
    say(f"Backend: {', then '.join(dict.fromkeys([old.trace.backend, new.trace.backend]))}")
    say(f"Priced by {old.costs.source}")


def _show_changes(difference: Difference, *, everything: bool) -> None:
    limit = None if everything else _SHOWN
    patterns = [_pattern_change(one, with_formula=everything) for one in difference.patterns]
    parts = {
        "Calls": difference.calls,
        "Transitions under each function": difference.functions,
        "Transitions in each pattern": patterns,
    }
    for name, changes in parts.items():
        if changes:
            heading(name)
            table(["", "before>", "after>", "change>"], map(_row, changes[:limit]))
            say_hidden(len(changes), limit)


def _pattern_change(change: PatternChange, *, with_formula: bool) -> CountChange:
    pattern = change.before or change.after
    assert pattern
    formulas = " → ".join(dict.fromkeys(version.formula for version in change if version))
    what = formulas if with_formula and pattern.place.function else listed(pattern.calls, 2)
    return CountChange(f"{title(pattern)}: {what}", *change.transitions)


def _row(change: CountChange) -> list[str]:
    before, after = change.before, change.after
    return [change.name, f"{before:,}", f"{after:,}", _relative_change(before, after)]


def _relative_change(before: float, after: float) -> str:
    if before == after:
        return "none"
    if not before:
        return "new"
    return f"{after / before - 1:+.1%}" if after else "gone"


def _as_json(old: Analysis, new: Analysis, difference: Difference) -> dict[str, object]:
    def side(analysis: Analysis) -> dict[str, object]:
        totals = analysis.totals
        return {
            "backend": analysis.trace.backend,
            "transitions": totals.transitions,
            "crossings": crossings_json(totals),
            "lost": analysis.trace.lost,
            "predicted_ns": round(totals.cost_ns),
        }

    return {
        "cost_model": old.costs.source,
        "before": side(old),
        "after": side(new),
        "calls": [change._asdict() for change in difference.calls],
        "functions": [change._asdict() for change in difference.functions],
        "patterns": [
            {
                key: pattern_json(version) if version else None
                for key, version in change._asdict().items()
            }
            for change in difference.patterns
        ],
    }
