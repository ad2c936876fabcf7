"""The text that describes a suggestion: its drawing, figures, evidence and assumptions."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from callfold.ui.display.text import counted, duration
from callfold.ui.tui import styles
from callfold.ui.tui.data.choices import Choice, Choices, Json
from callfold.ui.tui.data.summary import PatternRow
from callfold.ui.tui.styles import heading, indented, text
from callfold.ui.tui.widgets.cursor_table import TableCell
from callfold.ui.tui.widgets.rewrite_drawing import draw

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
    if choice.needs:
        yield heading("It needs your approval (v)" if choice.needs_approval else "To vouch for (v)")
        yield styles.bullets(
            f"[{'x' if n.vouched else ' '}] {n.name}: {n.why}" for n in choice.needs
        )
    if note := (choice.rewrite or {}).get("note"):
        yield heading("Note that")
        yield indented(note)
    yield heading("It assumes that")
    yield styles.bullets(choice.assumes)
    yield heading("Evidence")
    yield text(f"{choice.basis.capitalize()}: {_BASES.get(choice.basis, '')}.")
    yield text(choice.summary, styles.CODE)
    related = (
        p
        for p in patterns
        if p.function == choice.place.function and set(p.calls) & set(choice.calls)
    )
    yield from styles.pattern_lines(list(related)[:_MOST_PATTERNS])


def measured(choice: Choice) -> TableCell:
    """Returns the table's cell for what a replay of this suggestion alone measured."""
    if not (variant := choice.replayed):
        return TableCell("")
    if variant["problem"]:
        return TableCell("DIFFERS", styles.BAD)
    if not variant["folds"] or variant["measured_ns_saved"] is None:
        return TableCell("untested", "dim")
    if _is_noise(variant):
        return TableCell("unclear", "dim")
    return TableCell(duration(variant["measured_ns_saved"]), _colour(variant))


def status(choices: Choices) -> Text:
    """Returns the line below the table: how many suggestions are on, and their measured gain."""
    on = text(f"{len(choices.enabled_ids)} of {len(choices.ranked)} on. ", "bold")
    if choices.warnings:
        on += text(f"{counted(len(choices.warnings), 'warning')} (w). ", styles.WARNING)
    if not choices.plan:
        return text("Without arguments there is no plan: record with --edl.", styles.WARNING)
    if not choices.replay:
        return on + text("Nothing is measured yet: r replays.", "dim")
    backend = text(f" Measured on: {choices.replay['backend']}", "dim")
    if choices.replayed_ids != choices.enabled_ids:
        return on + text("r replays this choice.", "dim") + backend
    whole = next(variant for variant in choices.replay["variants"] if variant["name"] == "plan")
    return on + text("Together: ") + _outcome(whole) + backend


def _outcome(variant: Json) -> Text:
    if variant["problem"]:
        return text(f"the results DIFFER: {variant['problem']}.", styles.BAD)
    if not variant["folds"] or variant["measured_ns_saved"] is None:
        return text("nothing was folded.", styles.WARNING)
    saved, predicted = duration(variant["measured_ns_saved"]), variant["predicted_ns_saved"]
    figures = f"{variant['speedup']:.1f}× the speed; {saved} saved"
    if _is_noise(variant):
        low, high = map(duration, variant["measured_ns_saved_spread"]["interval"])
        figures = f"the gain is within the noise: {low} to {high} saved"
    beside = "" if predicted is None else f" ({duration(predicted)} predicted)"
    left_out = ", ".join(variant["not_compared"])
    verdict = f"{left_out} not compared" if left_out else "same results"
    return text(f"{verdict}, {figures}{beside}.", _colour(variant))


def _is_noise(variant: Json) -> bool:
    """Returns whether the confidence interval of the measured saving includes zero."""
    low, high = variant["measured_ns_saved_spread"]["interval"]
    return bool(low <= 0 <= high)


def _colour(variant: Json) -> str:
    if _is_noise(variant):
        return ""
    return styles.GOOD if variant["measured_ns_saved"] > 0 else styles.WARNING


def remarks(choices: Choices) -> Iterator[RenderableType]:
    """Yields the warnings, the replay's caveats, and the rewrites that the planner declined."""
    yield from (text(warning, styles.WARNING) for warning in choices.warnings)
    yield from map(text, choices.replay["caveats"] if choices.replay else ())
    for declined in choices.declined:
        where = f" in {declined['function']}" if declined["function"] else ""
        yield text(f"Declined: {declined['kind']} {', '.join(declined['calls'])}{where}")
        yield indented(declined["reason"], "dim")
