"""The planner's advice, as text and as JSON."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

import tomlkit

from callfold.analyzer import Survey
from callfold.store import Frame, Memo
from callfold.store.plan import Patching
from callfold.store.plan_writer import format_rewrite
from callfold.suggest import Advice, Declined, Saving, Suggestion
from callfold.suggest.advice import total
from callfold.ui.output import heading, place, say, table
from callfold.ui.text import counted, duration

_IN_FULL, _IN_BRIEF, _DECLINED = 3, 5, 6  # of each list, without --all
_ROUTES = {"preload": "With no change to the program", "patch": "By patching the program"}


def show_advice(analysis: Survey, advice: Advice, *, everything: bool = False) -> None:
    if advice.suggestions:
        _show_totals(analysis, advice)
    else:
        say("Nothing to fold.", style="bold")
    for route, title in _ROUTES.items():
        if own := [s for s in advice.suggestions if s.applied_by == route]:
            heading(title)
            _show_ranked(own, len(own) if everything else _IN_FULL)
    if advice.plan:
        _show_refinements(advice.plan.patching)
    if advice.contradictions:
        heading("Hints that may be wrong")
    for contradiction in advice.contradictions:
        say(contradiction)
    if advice.underived:
        heading("Unknown from the source")
        _show_underived(advice.underived, len(advice.underived) if everything else _DECLINED)
    if advice.declined:
        heading("Declined")
        _show_declined(advice.declined, len(advice.declined) if everything else _DECLINED)
    if advice.unseen:
        heading("Gap in coverage")
        say(f"The trace has no call of: {', '.join(advice.unseen)}")


def _show_totals(analysis: Survey, advice: Advice) -> None:
    made = counted(analysis.transitions, "transition")
    if not advice.plan:
        say(f"Bundles could save up to {advice.transitions_saved:,} of {made}", style="bold")
    else:
        say(f"Of {made}, the plan would save:", style="bold")
        rows = {
            "by preload, as the plan stands": advice.enabled,
            "by preload, with everything on": advice.by_preload,
            "by patch, the bundles alone": advice.by_patch,
            "both, where bundles take their calls": advice.whole,
        }
        if not (advice.by_patch.transitions and advice.by_preload.predicted_ns):
            rows.popitem()
        table(
            ["", "transitions>", "time>"],
            ([name, f"{s.transitions:,}", duration(s.predicted_ns)] for name, s in rows.items()),
        )
    say(f"Times are predictions, from {analysis.costs.source}.")
    is_all_off = advice.by_preload.transitions and not advice.enabled.transitions
    if is_all_off and advice.underived is None:
        say("A trace cannot prove a rewrite safe. Give --source, or hints, to switch some on.")
    if advice.needs_runtime:
        say("This enclave does not link the HotCall runtime, which all but memoize needs.")


def _show_ranked(suggestions: Sequence[Suggestion], in_full: int) -> None:
    """The caches of one function read as one piece of advice."""
    groups: dict[object, list[Suggestion]] = defaultdict(list)
    for suggestion in suggestions:
        rewrite = suggestion.rewrite
        is_cache = isinstance(rewrite, Memo)
        groups[(rewrite.function, rewrite.basis) if is_cache else rewrite.id].append(suggestion)
    ranked = sorted(groups.values(), key=lambda group: -total(s.gain for s in group).predicted_ns)
    for rank, group in enumerate(ranked[: in_full + _IN_BRIEF]):
        say(_title(group), style="bold")
        for suggestion in group:
            say(suggestion.summary, style="cyan", indent=4)
        if rank < in_full:
            assumes = dict.fromkeys(chain(*(suggestion.rewrite.assumes for suggestion in group)))
            say(group[0].explanation, indent=4)
            say(f"It assumes that {'; '.join(assumes)}.", style="dim", indent=4)
    if rest := list(chain(*ranked[in_full + _IN_BRIEF :])):
        saved = counted(total(suggestion.gain for suggestion in rest).transitions, "transition")
        say(f"... and {len(rest)} more, saving {saved}: see --all")


def _title(group: Sequence[Suggestion]) -> str:
    rewrite, gain = group[0].rewrite, total(suggestion.gain for suggestion in group)
    crossings = group[0].crossings_saved
    saved = counted(crossings, "crossing") if crossings else counted(gain.transitions, "transition")
    return (
        f"{', '.join(str(suggestion.rewrite.id) for suggestion in group)}. {rewrite.kind}"
        f"{_in(Frame(rewrite.function, rewrite.file, rewrite.line))}: saves {saved}, "
        f"{duration(gain.predicted_ns)} predicted; "
        f"{rewrite.basis}, so {'on' if rewrite.enabled else 'off'}"
    )


def _in(frame: Frame) -> str:
    return f" in {place(frame)}" if frame.function else ""


def _show_refinements(patching: Patching) -> None:
    if patching.guesses or patching.origins:
        heading("Also for a patch, and not in the totals")
    for guess in patching.guesses:
        saved = counted(guess.transitions_saved, "transition")
        where = _in(Frame(guess.function, guess.file, guess.line))
        say(f"{guess.id}. guess{where}: saves {saved}; off until you turn it on", style="bold")
        for getter in guess.getters:
            given = ", ".join(f"{name} = {operand}" for name, operand in getter.arguments.items())
            say(f"{guess.after} fetches {getter.call}({given})", style="cyan", indent=4)
        say(f"It assumes that {'; '.join(guess.assumes)}.", style="dim", indent=4)
    for origin in patching.origins:
        say(f"{origin.id}. origin of what {origin.creator} returns: declared, so on", style="bold")
        cached = ", ".join(dict.fromkeys(narrowing.cached for narrowing in origin.narrowings))
        say(f"writers drop fewer answers of {cached}", style="cyan", indent=4)
        say(f"It assumes that {'; '.join(origin.assumes)}.", style="dim", indent=4)


def _show_declined(declined: Sequence[Declined], most: int) -> None:
    for one in declined[:most]:
        say(f"{one.kind} {', '.join(one.calls)}{_in(one.place)}")
        say(one.reason, style="dim", indent=4)
    if len(declined) > most:
        say(f"... and {len(declined) - most} more: see --all")


def _show_underived(reasons: dict[str, str], most: int) -> None:
    for name, reason in list(reasons.items())[:most]:
        say(reason if reason.startswith(f"{name} ") else f"{name}: {reason}")
    if len(reasons) > most:
        say(f"... and {len(reasons) - most} more: see --all")


def advice_as_json(analysis: Survey, advice: Advice) -> dict[str, object]:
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
        "unknown_from_source": advice.underived,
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
