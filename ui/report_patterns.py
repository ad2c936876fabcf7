"""The part of the report that gives advice: the patterns, and the hints on the interface."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from callfold.analyzer import Analysis, Pattern
from callfold.analyzer.interface import InterfaceHints
from callfold.ui.output import heading, place, say, say_hidden
from callfold.ui.text import duration


def show_patterns(analysis: Analysis, limit: int | None) -> None:
    heading("Patterns")
    if any(not pattern.place.function for pattern in analysis.folds):
        say("Calls with no stacks are grouped by their names and the pauses between them.")
    if analysis.examined:
        counts = "are estimates" if analysis.is_estimate else "are of the whole trace"
        say(f"Found in an excerpt of {analysis.examined:,} ECalls; counts {counts}. See --exact.")
    for pattern in analysis.patterns[:limit]:
        _show_pattern(pattern)
    say_hidden(len(analysis.patterns), limit)
    if not analysis.patterns:
        say("None.")


def title(pattern: Pattern) -> str:
    return f"{pattern.kind} in {place(pattern.place)}" if pattern.place.function else pattern.kind


def _show_pattern(pattern: Pattern) -> None:
    ranges = "".join(
        f", {name} = {low:,}" + f" to {high:,}" * (low != high)
        for name, (low, high) in pattern.variables.items()
    )
    say(title(pattern), style="bold")
    say(pattern.expression, style="cyan", indent=4)
    say(
        f"{pattern.formula} transition{'s' * (pattern.formula != '1')}{ranges}; "
        f"{pattern.transitions:,} in all; {duration(pattern.wasted_ns)} predicted waste",
        indent=4,
    )
    for remark in pattern.remarks:
        say(remark, indent=4)
    say(f"{pattern.agreeing:,} of {pattern.instances:,} {pattern.agreement}", style="dim", indent=4)


def show_interface(hints: Sequence[InterfaceHints], limit: int | None) -> None:
    for one in hints:
        allow = [
            f"{ocall} allow({', '.join(names)})" for ocall, names in one.narrowest_allow.items()
        ]
        unchecked = [f"{call}({', '.join(names)})" for call, names in one.user_check.items()]
        parts = {
            "Never called, so a gap in this trace's coverage or in need of removal": one.never_used,
            "Called only inside OCalls, so they could be private": one.could_be_private,
            "The narrowest allow lists for this trace": allow,
            "user_check pointers, which the enclave must check itself": unchecked,
        }
        if any(parts.values()):
            heading(f"Interface of {PurePosixPath(one.enclave).name or 'the enclave'}")
        for what, items in parts.items():
            if items:
                hidden = len(items[limit:]) if limit else 0
                say(f"{what}:")
                say(", ".join(items[:limit]) + f", and {hidden} more" * bool(hidden), indent=4)
