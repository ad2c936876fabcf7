"""The report's sections in detail: the patterns, and the hints on the interface."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from callfold.analyzer import Analysis, Pattern
from callfold.analyzer.patterns.interface_hints import InterfaceHints
from callfold.errors import CallfoldError
from callfold.ui.display.output import heading, place, say
from callfold.ui.display.text import counted, duration


def show_patterns(analysis: Analysis) -> None:
    heading("Patterns")
    if any(not pattern.place.function for pattern in analysis.folds):
        say("Where no stack shows a loop, calls are grouped by their names and their pauses.")
    if analysis.examined:
        counts = "are estimates" if analysis.is_estimate else "are of the whole trace"
        ocalls = sum(len(run) for part in analysis.ocalls for run in part.excerpt.runs)
        calls = f"{analysis.examined:,} ECalls" + (f" and {ocalls:,} OCalls" if ocalls else "")
        say(f"Found in an excerpt of {calls}; counts {counts}. See --exact.")
    for number, pattern in enumerate(analysis.patterns, 1):
        _show_pattern(number, pattern)
    if not analysis.patterns:
        say("None.")


def explain_patterns(analysis: Analysis, wanted: str) -> None:
    """Prints the pattern with this number, or those of the function or call with this name."""
    chosen = [
        (number, pattern)
        for number, pattern in enumerate(analysis.patterns, 1)
        if wanted and wanted in (str(number), pattern.place.function, *pattern.calls)
    ]
    if not chosen:
        count = counted(len(analysis.patterns), "pattern")
        raise CallfoldError(f"'{wanted}' names none of this trace's {count}: --all lists them")
    for number, pattern in chosen:
        _show_pattern(number, pattern)
    say(f"Waste is predicted from {analysis.costs.source}.", style="dim")


def title(pattern: Pattern) -> str:
    return f"{pattern.kind} in {place(pattern.place)}" if pattern.place.function else pattern.kind


def figures(pattern: Pattern) -> str:
    ranges = "".join(
        f", {name} = {low:,}" if low == high else f", {name} = {low:,} to {high:,}"
        for name, (low, high) in pattern.variables.items()
    )
    noun = "transition" if pattern.formula == "1" else "transitions"
    return (
        f"{pattern.formula} {noun}{ranges}; "
        f"{pattern.transitions:,} in all; {duration(pattern.wasted_ns)} predicted waste"
    )


def evidence(pattern: Pattern) -> str:
    return f"{pattern.agreeing:,} of {pattern.instances:,} {pattern.agreement}"


def _show_pattern(number: int, pattern: Pattern) -> None:
    say(f"{number}. {title(pattern)}", style="bold")
    say(pattern.expression, style="cyan", indent=4)
    for line in (figures(pattern), *pattern.remarks):
        say(line, indent=4)
    say(evidence(pattern), style="dim", indent=4)


def interface_parts(hints: InterfaceHints) -> dict[str, list[str]]:
    allow = [f"{ocall} allow({', '.join(names)})" for ocall, names in hints.narrowest_allow.items()]
    unchecked = [f"{call}({', '.join(names)})" for call, names in hints.user_check.items()]
    parts = {
        "Never called, so unused or a gap in this trace's coverage": hints.never_used,
        "Called only inside OCalls, so they could be private": hints.could_be_private,
        "The narrowest allow lists for this trace": allow,
        "user_check pointers, which the enclave must check itself": unchecked,
    }
    return {what: items for what, items in parts.items() if items}


def show_interface(hints: Sequence[InterfaceHints]) -> None:
    for interface in hints:
        if parts := interface_parts(interface):
            heading(f"Interface of {PurePosixPath(interface.enclave).name or 'the enclave'}")
        for what, items in parts.items():
            say(f"{what}:")
            say(", ".join(items), indent=4)
