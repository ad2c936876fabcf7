"""The planner's advice, as text and as JSON."""

from collections.abc import Sequence

import tomlkit

from callfold.analyzer import Analysis
from callfold.store import Frame
from callfold.store.plan_writer import format_rewrite
from callfold.suggest import Advice, Declined, Saving, Suggestion
from callfold.ui.output import heading, place, say, table
from callfold.ui.text import counted, duration

_IN_FULL, _IN_BRIEF, _DECLINED = 3, 7, 6  # of each list, without --all
_ROUTES = {"preload": "With no change to the program", "patch": "By patching the program"}


def show_advice(analysis: Analysis, advice: Advice, *, everything: bool = False) -> None:
    if advice.suggestions:
        _show_totals(analysis, advice)
    else:
        say("Nothing to fold.", style="bold")
    for route, title in _ROUTES.items():
        if own := [s for s in advice.suggestions if s.applied_by == route]:
            heading(title)
            _show_ranked(own, len(own) if everything else _IN_FULL)
    if advice.contradictions:
        heading("Hints that may be wrong")
    for contradiction in advice.contradictions:
        say(contradiction)
    if advice.declined:
        heading("Declined")
        _show_declined(advice.declined, len(advice.declined) if everything else _DECLINED)
    if advice.unseen:
        heading("Gap in coverage")
        say(f"The trace has no call of: {', '.join(advice.unseen)}")


def _show_totals(analysis: Analysis, advice: Advice) -> None:
    total = counted(analysis.transitions, "transition")
    if not advice.plan:
        say(f"Bundles could save up to {advice.transitions_saved:,} of {total}", style="bold")
    else:
        say(f"The plan would save {advice.transitions_saved:,} of {total}", style="bold")
        rows = {
            "by preload, as the plan stands": advice.enabled,
            "by preload, with everything on": advice.by_preload,
            "by patch, the bundles alone": advice.by_patch,
            "both together": advice.whole,
        }
        table(
            ["", "transitions saved>", "time saved>"],
            ([name, f"{s.transitions:,}", duration(s.predicted_ns)] for name, s in rows.items()),
        )
    say(f"Times are predictions, from {analysis.costs.source}.")
    if advice.needs_runtime:
        say("This enclave does not link the HotCall runtime, which all but memoize needs.")


def _show_ranked(suggestions: Sequence[Suggestion], in_full: int) -> None:
    for rank, suggestion in enumerate(suggestions[: in_full + _IN_BRIEF]):
        rewrite, gain = suggestion.rewrite, suggestion.gain
        where = place(Frame(rewrite.function, rewrite.file, rewrite.line))
        saved = counted(gain.transitions, "transition")
        if suggestion.crossings_saved:
            saved = counted(suggestion.crossings_saved, "crossing")
        say(
            f"{rewrite.id}. {rewrite.kind} in {where}: saves {saved}, "
            f"{duration(gain.predicted_ns)} predicted; "
            f"{rewrite.basis}, so {'on' if rewrite.enabled else 'off'}",
            style="bold",
        )
        say(suggestion.summary, style="cyan", indent=4)
        if rank < in_full:
            say(suggestion.explanation, indent=4)
            say(f"It assumes that {'; '.join(rewrite.assumes)}.", style="dim", indent=4)
    if rest := suggestions[in_full + _IN_BRIEF :]:
        saved = counted(sum(suggestion.gain.transitions for suggestion in rest), "transition")
        say(f"... and {len(rest)} more, saving {saved}: see --all")


def _show_declined(declined: Sequence[Declined], most: int) -> None:
    for one in declined[:most]:
        say(f"{one.kind} {', '.join(one.calls)} in {place(one.place)}")
        say(one.reason, style="dim", indent=4)
    if len(declined) > most:
        say(f"... and {len(declined) - most} more: see --all")


def advice_as_json(analysis: Analysis, advice: Advice) -> dict[str, object]:
    return {
        "backend": analysis.trace.backend,
        "cost_model": analysis.costs.source,
        "transitions": analysis.transitions,
        **_saving(advice.whole),
        "enabled": _saving(advice.enabled),
        "by_preload": _saving(advice.by_preload),
        "by_patch": _saving(advice.by_patch),
        "suggestions": [_suggestion(s, has_plan=bool(advice.plan)) for s in advice.suggestions],
        "declined": [
            {"kind": d.kind, "calls": d.calls, **d.place._asdict(), "reason": d.reason}
            for d in advice.declined
        ],
        "contradictions": advice.contradictions,
        "unseen": advice.unseen,
        "needs_runtime": advice.needs_runtime,
    }


def _saving(saving: Saving) -> dict[str, int]:
    return {
        "transitions_saved": saving.transitions,
        "predicted_ns_saved": round(saving.predicted_ns),
    }


def _suggestion(suggestion: Suggestion, *, has_plan: bool) -> dict[str, object]:
    rewrite = suggestion.rewrite
    keys = ("id", "kind", "calls", "function", "file", "line", "basis", "enabled", "assumes")
    return {
        **{key: getattr(rewrite, key) for key in keys},
        **_saving(Saving(rewrite.transitions_saved, suggestion.predicted_ns_saved)),
        "applied_by": suggestion.applied_by,
        "gain": _saving(suggestion.gain),
        "transitions_saved_alone": suggestion.transitions_saved_alone,
        "crossings_saved": suggestion.crossings_saved,
        "summary": suggestion.summary,
        "explanation": suggestion.explanation,
        "rewrite": tomlkit.parse("\n".join(format_rewrite(rewrite))).unwrap() if has_plan else None,
    }
