"""What is said of a suggestion: its drawing, its figures, its evidence and its assumptions."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from callfold.ui.text import counted, duration
from callfold.ui.tui import look
from callfold.ui.tui.advice import Advice, Choice, Json
from callfold.ui.tui.drawing import draw
from callfold.ui.tui.look import heading, indented, text
from callfold.ui.tui.summary import PatternRow

_BASES = {
    "derived": "the enclave's source shows what these calls read and write",
    "declared": "the hints say what these calls read and write",
    "observed": "only the trace speaks for it, so read its assumptions before you turn it on",
}
_MOST_PATTERNS = 2


def describe(choice: Choice, patterns: Sequence[PatternRow]) -> Iterator[RenderableType]:
    saved = (
        counted(choice.crossings, "crossing")
        if choice.crossings
        else counted(choice.transitions, "transition")
    )
    yield text(f"Saves {saved}, {duration(choice.predicted_ns)} predicted, by {choice.applied_by}")
    if choice.replayed:
        yield text("Replayed alone: ") + _outcome(choice.replayed)
    yield draw(choice)
    yield text(choice.explanation)
    yield heading("It assumes that")
    yield from (indented(f"- {assumption}") for assumption in choice.assumes)
    yield heading("Evidence")
    yield text(f"{choice.basis.capitalize()}: {_BASES.get(choice.basis, '')}.")
    yield text(choice.summary, look.CODE)
    own = (
        p
        for p in patterns
        if p.function == choice.place.function and set(p.calls) & set(choice.calls)
    )
    yield from look.pattern_lines(list(own)[:_MOST_PATTERNS])


def measured(choice: Choice) -> Text:
    if not (variant := choice.replayed):
        return look.right("")
    if variant["problem"]:
        return look.right("DIFFERS", look.BAD)
    return (
        look.time(variant["measured_ns_saved"], look.GOOD)
        if variant["folds"]
        else look.right("untested", "dim")
    )


def status(advice: Advice) -> Text:
    on = text(f"{len(advice.enabled_ids)} of {len(advice.choices)} on. ", "bold")
    if advice.warnings:
        on += text(f"{counted(len(advice.warnings), 'warning')} (w). ", look.WARNING)
    if not advice.plan:
        return text("Without arguments there is no plan: record with --edl.", look.WARNING)
    if not advice.replay:
        return on + text("Nothing is measured yet: r replays.", "dim")
    backend = text(f" Measured on: {advice.replay['backend']}", "dim")
    if advice.replayed_ids != advice.enabled_ids:
        return on + text("r replays this choice.", "dim") + backend
    whole = next(variant for variant in advice.replay["variants"] if variant["name"] == "plan")
    return on + text("Together: ") + _outcome(whole) + backend


def _outcome(variant: Json) -> Text:
    if variant["problem"]:
        return text(f"the results DIFFER: {variant['problem']}.", look.BAD)
    if not variant["folds"] or variant["measured_ns_saved"] is None:
        return text("nothing was folded.", look.WARNING)
    predicted = variant["predicted_ns_saved"]
    return text(
        f"same results, {variant['speedup']:.1f}× the speed; "
        f"{duration(variant['measured_ns_saved'])} saved"
        + (f" ({duration(predicted)} predicted)." if predicted is not None else "."),
        look.GOOD,
    )


def remarks(advice: Advice) -> Iterator[RenderableType]:
    """What concerns no one suggestion."""
    yield from (text(warning, look.WARNING) for warning in advice.warnings)
    yield from map(text, advice.replay["caveats"] if advice.replay else ())
    for declined in advice.declined:
        where = f" in {declined['function']}" * bool(declined["function"])
        yield text(f"Declined: {declined['kind']} {', '.join(declined['calls'])}{where}")
        yield indented(declined["reason"], "dim")
