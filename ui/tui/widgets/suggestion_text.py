"""The text that describes a suggestion: its drawing, figures, evidence and assumptions."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from callfold.ui.display.text import counted, duration, percent
from callfold.ui.tui import styles
from callfold.ui.tui.data.choices import Choice
from callfold.ui.tui.data.findings import Findings
from callfold.ui.tui.data.replays import Replay, rules_of
from callfold.ui.tui.styles import heading, indented, text
from callfold.ui.tui.widgets.cursor_table import TableCell, share_cell
from callfold.ui.tui.widgets.rewrite_drawing import draw

TITLES = ("on", "id>", "kind", "where", "removes>", "of the cost")
_BASES = {
    "derived": "the enclave's source shows what these calls read and write",
    "declared": "the hints say what these calls read and write",
    "observed": "only the trace speaks for it, so read its assumptions before you turn it on",
}
_MOST_PATTERNS = 2


def cells(choice: Choice, findings: Findings) -> list[TableCell]:
    """Returns a suggestion's row, for the columns of `TITLES`."""
    if choice.enabled:
        state = TableCell("[x]", "bold")
    else:
        state = (
            TableCell("[?]", styles.WARNING) if choice.needs_approval else TableCell("[ ]", "dim")
        )
    return [
        state,
        TableCell(str(choice.id)),
        TableCell(choice.kind),
        where(choice),
        TableCell(f"{choice.transitions:,}"),
        share_cell(choice.predicted_ns, findings.choices.cost_ns, 4)._replace(style=styles.GOOD),
    ]


def where(choice: Choice) -> TableCell:
    """A bundle applies in one function, and any other rewrite wherever its calls are made."""
    if choice.kind == "bundle" and choice.place.function:
        return TableCell(choice.place.function)
    more = f" +{len(choice.calls) - 1} more" if len(choice.calls) > 1 else ""
    return TableCell("".join(choice.calls[:1]) + more, styles.CODE)


def describe(choice: Choice, findings: Findings) -> Iterator[RenderableType]:
    noun = "crossing" if choice.crossings else "transition"
    saved = counted(choice.crossings or choice.transitions, noun)
    yield text(f"Saves {saved}, {duration(choice.predicted_ns)} predicted, by {choice.applied_by}.")
    if choice.crossings:
        yield text("The calls remain transitions, but cost much less.")
    if choice.transitions_alone > choice.transitions:
        yield text("Alone it saves more, but others take the same calls. m times it alone.")
    if choice.needs_approval and not choice.enabled:
        yield text("It needs your approval: Space shows what for.", styles.WARNING)
    elif choice.is_unchecked:
        yield text("Its source was not read. A patch (d) checks it.", styles.WARNING)
    if timing := findings.timings.get(rules_of(choice)):
        yield text("Timed alone: ") + _outcome(timing)
        yield text(timing.setting, "dim")
    yield draw(choice)
    yield text()
    yield text(choice.explanation)
    if choice.needs:
        yield heading("To vouch for (v)")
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
    if choice.kind != "bundle":  # A bundle's summary is a formula of what its drawing shows.
        yield text(choice.summary, styles.CODE)
    for pattern in findings.patterns_at(findings.place_of_choice(choice))[:_MOST_PATTERNS]:
        yield from styles.pattern_lines(pattern)


def replayed(choice: Choice, replay: Replay) -> TableCell:
    """Returns the table's cell for the transitions that the suggestion saved in a replay."""
    if replay.folded["problem"] or (saved := replay.saved.get(rules_of(choice))) is None:
        return TableCell("")
    return TableCell(f"{saved:,}")


def timed(timing: Replay | None) -> TableCell:
    """Returns the table's cell for what a replay of one suggestion alone measured."""
    if not timing:
        return TableCell("")
    if timing.folded["problem"]:
        return TableCell("DIFFERS", styles.BAD)
    if not timing.is_timed:
        return TableCell("untested", "dim")
    if timing.is_noise:
        return TableCell("in noise", "dim")
    return TableCell(duration(timing.folded["measured_ns_saved"]), _colour(timing))


def status(findings: Findings) -> Text:
    """Returns the lines below the table: how many suggestions are on, and their measured gain."""
    choices, replay = findings.choices, findings.replay
    if not choices.plan:
        return text("Without arguments there is no plan: record with --edl.", styles.WARNING)
    line = text(f"{len(choices.enabled)} of {len(choices.ranked)} on. ", "bold")
    if waiting := sum(choice.needs_approval and not choice.enabled for choice in choices.ranked):
        verb = "needs" if waiting == 1 else "need"
        line += text(f"[?] {waiting} {verb} your approval. ", styles.WARNING)
    if choices.advice["estimated_from"]:
        line += text("Counts are estimates. ")
    if choices.warnings:
        line += text(f"{counted(len(choices.warnings), 'warning')} (w). ", styles.WARNING)
    lines = [line]
    if findings.why_provisional:
        lines.append(text(findings.why_provisional, styles.WARNING))
    if replay and replay.is_of(choices.enabled):
        lines += _replay_lines(replay, findings.summary.transitions)
    else:
        line.append("r replays those that are on.", "dim")
    return Text("\n").join(lines)


def _replay_lines(replay: Replay, traced: int) -> Iterator[Text]:
    def fewer(noun: str) -> str:
        before, after = replay.plain[noun], replay.folded[noun]
        return f"{before:,} → {after:,} {noun}" if None not in (before, after) else ""

    if counts := fewer("transitions"):
        if fewer("crossings") and replay.folded["crossings"] != replay.folded["transitions"]:
            counts += f", {replay.folded['crossings']:,} of them crossings"
        if replay.plain["transitions"] != traced:
            counts += f" (of the trace's {traced:,}: see w)"
        yield text(f"Replayed: {counts}.", "bold")
    yield text("Together: ") + _outcome(replay)
    yield text(replay.setting, "dim")


def _outcome(replay: Replay) -> Text:
    variant = replay.folded
    if variant["problem"]:
        return text(f"the results DIFFER: {variant['problem']}.", styles.BAD)
    if not replay.is_timed:
        return text("nothing was folded.", styles.WARNING)
    before, saved = replay.plain["measured_ns"], variant["measured_ns_saved"]
    figures = f"{duration(saved)} saved of {duration(before)}"
    if replay.is_noise:
        low, high = map(duration, variant["measured_ns_saved_spread"]["interval"])
        figures = f"the gain is within the noise: {low} to {high} saved"
    elif saved > 0:
        figures += f" ({percent(saved, before)})"
    left_out = ", ".join(variant["not_compared"])
    verdict = f"{left_out} not compared" if left_out else "same results"
    return text(f"{verdict}, {figures}.", _colour(replay))


def _colour(replay: Replay) -> str:
    if replay.is_noise:
        return ""
    return styles.GOOD if replay.folded["measured_ns_saved"] > 0 else styles.WARNING


def remarks(findings: Findings) -> Iterator[RenderableType]:
    """Yields the warnings, the replay's caveats, and the rewrites that the planner declined."""
    yield from (text(warning, styles.WARNING) for warning in findings.choices.warnings)
    for remark in findings.replay.remarks if findings.replay else ():
        yield text(f"Replay: {remark}")
    for declined in findings.choices.declined:
        where = f" in {declined['function']}" if declined["function"] else ""
        yield text(f"Declined: {declined['kind']} {', '.join(declined['calls'])}{where}")
        yield indented(declined["reason"], "dim")
