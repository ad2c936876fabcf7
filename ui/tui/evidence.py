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
from callfold.ui.tui.table import Cell

_BASES = {
    "derived": "the enclave's source shows what these calls read and write",
    "declared": "the hints say what these calls read and write",
    "observed": "only the trace speaks for it, so read its assumptions before you turn it on",
}
_MOST_PATTERNS = 2


def describe(choice: Choice, patterns: Sequence[PatternRow]) -> Iterator[RenderableType]:
    noun = "crossing" if choice.crossings else "transition"
    saved = counted(choice.crossings or choice.transitions, noun)
    yield text(f"Saves {saved}, {duration(choice.predicted_ns)} predicted, by {choice.applied_by}")
    if choice.replayed:
        yield text("Replayed alone: ") + _outcome(choice.replayed)
    yield draw(choice)
    yield text()
    yield text(choice.explanation)
    yield heading("It assumes that")
    yield look.bullets(choice.assumes)
    yield heading("Evidence")
    yield text(f"{choice.basis.capitalize()}: {_BASES.get(choice.basis, '')}.")
    yield text(choice.summary, look.CODE)
    own = (
        p
        for p in patterns
        if p.function == choice.place.function and set(p.calls) & set(choice.calls)
    )
    yield from look.pattern_lines(list(own)[:_MOST_PATTERNS])


def measured(choice: Choice) -> Cell:
    if not (variant := choice.replayed):
        return Cell("")
    if variant["problem"]:
        return Cell("DIFFERS", look.BAD)
    if not variant["folds"] or variant["measured_ns_saved"] is None:
        return Cell("untested", "dim")
    if _is_noise(variant):
        return Cell("unclear", "dim")
    return Cell(duration(variant["measured_ns_saved"]), _colour(variant))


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
    saved, predicted = duration(variant["measured_ns_saved"]), variant["predicted_ns_saved"]
    figures = f"{variant['speedup']:.1f}× the speed; {saved} saved"
    if _is_noise(variant):
        low, high = map(duration, variant["measured_ns_saved_spread"]["interval"])
        figures = f"the gain is within the noise: {low} to {high} saved"
    beside = "" if predicted is None else f" ({duration(predicted)} predicted)"
    return text(f"same results, {figures}{beside}.", _colour(variant))


def _is_noise(variant: Json) -> bool:
    low, high = variant["measured_ns_saved_spread"]["interval"]
    return bool(low <= 0 <= high)


def _colour(variant: Json) -> str:
    if _is_noise(variant):
        return ""
    return look.GOOD if variant["measured_ns_saved"] > 0 else look.WARNING


def remarks(advice: Advice) -> Iterator[RenderableType]:
    """What concerns no one suggestion."""
    yield from (text(warning, look.WARNING) for warning in advice.warnings)
    yield from map(text, advice.replay["caveats"] if advice.replay else ())
    for declined in advice.declined:
        where = f" in {declined['function']}" * bool(declined["function"])
        yield text(f"Declined: {declined['kind']} {', '.join(declined['calls'])}{where}")
        yield indented(declined["reason"], "dim")
