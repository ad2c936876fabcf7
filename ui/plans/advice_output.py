"""Prints the planner's advice, as text or as JSON."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from itertools import chain

import click
import tomlkit

from callfold.analyzer import Survey
from callfold.store import Frame, Memo, Rewrite
from callfold.store.plan.file.plan_writer import format_rewrite
from callfold.store.plan.plan import Patching
from callfold.suggest import Advice, Declined, Saving, Suggestion
from callfold.suggest.advice import HintGain, MissingHints, total
from callfold.ui.commands.patch import needs_as_json
from callfold.ui.display.output import heading, in_function, say, table
from callfold.ui.display.text import counted, duration, plain

# Without --all, each list of suggestions explains `_IN_FULL` entries and names `_IN_BRIEF` more.
# The other lists, such as that of declined rewrites, have at most `_MOST_LISTED` entries.
_IN_FULL, _IN_BRIEF, _MOST_LISTED = 3, 5, 6
_ROUTES = {"preload": "With no change to the program", "patch": "By patching the program"}


def show_advice(survey: Survey, advice: Advice, *, everything: bool = False) -> None:
    if advice.suggestions:
        _show_totals(survey, advice)
    else:
        say("Nothing to fold.", style="bold")
    for route, title in _ROUTES.items():
        if own := [s for s in advice.suggestions if s.applied_by == route]:
            heading(title)
            _show_ranked(own, len(own) if everything else _IN_FULL)
    if advice.plan:
        _show_patch_only(advice.plan.patching)
        _show_assumptions(advice.plan.rewrites, everything=everything)
    if advice.missing_hints.lines:
        heading("Hints that would help, if they are true")
        _show_missing_hints(advice.missing_hints)
    if advice.contradictions:
        heading("Hints that may be wrong")
    for contradiction in advice.contradictions:
        say(contradiction)
    if advice.underived:
        heading("Unknown from the source")
        _show_underived(advice.underived, len(advice.underived) if everything else _MOST_LISTED)
    if advice.declined:
        heading("Declined")
        _show_declined(advice.declined, everything=everything)
    if advice.unseen:
        heading("Gap in coverage")
        say(f"The trace has no call of: {', '.join(advice.unseen)}")


def _show_totals(survey: Survey, advice: Advice) -> None:
    made = counted(survey.transitions, "transition")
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
            rows.popitem()  # With only one of the two routes, the row "both" adds nothing.
        table(
            ["", "transitions>", "time>"],
            ([name, f"{s.transitions:,}", duration(s.predicted_ns)] for name, s in rows.items()),
        )
    say(f"Times are predictions, from {survey.costs.source}.")
    is_all_off = advice.by_preload.transitions and not advice.enabled.transitions
    if is_all_off and advice.underived is None:
        say("A trace cannot prove a rewrite safe. Give --source, or hints, to switch some on.")
    unjudged = (b.note for b in advice.plan.bundles if not b.is_judged) if advice.plan else ()
    if (why := next(iter(unjudged), None)) is not None:
        say(f"A bundle is off while {why}.")
    if advice.needs_runtime:
        say("This enclave does not link the HotCall runtime, which all but memoize needs.")


def _show_ranked(suggestions: Sequence[Suggestion], in_full: int) -> None:
    """Prints suggestions by their gain. A function's memoize suggestions share one entry."""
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
            _show_needs(suggestion.rewrite)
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
        f"{in_function(Frame(rewrite.function, rewrite.file, rewrite.line))}: saves {saved}, "
        f"{duration(gain.predicted_ns)} predicted; "
        f"{_state(rewrite)}"
    )


def _state(rewrite: Rewrite) -> str:
    if rewrite.unvouched:
        return "off until you vouch for it"
    if any(not need.is_optional for need in rewrite.needs) and rewrite.enabled:
        return "vouched for, so on"
    return f"{rewrite.basis}, so {'on' if rewrite.enabled else 'off'}"


def _show_needs(rewrite: Rewrite) -> None:
    for need in rewrite.needs:
        if need.name not in rewrite.vouched:
            verb = "does more with" if need.is_optional else "needs"
            say(f"{verb} {need.name}: {need.why}", style="yellow", indent=4)


def _show_assumptions(rewrites: Sequence[Rewrite], *, everything: bool) -> None:
    needs = {n.name: n for r in rewrites for n in r.needs if n.name not in r.vouched}
    if needs:
        heading("To vouch for, by --vouch NAME or --vouch ID:NAME")
    shown = list(needs.values())[: None if everything else _MOST_LISTED]
    for need in shown:
        say(need.name)
        say(need.sentence, style="dim", indent=4)
    if len(shown) < len(needs):
        say(f"... and {len(needs) - len(shown)} more: see --all")


def _show_missing_hints(missing: MissingHints) -> None:
    for hint in missing.lines:
        # The line is not wrapped, so that it can be copied.
        click.echo(plain(hint.line))
        saves = _hint_saving(hint.gain) if hint.gain.transitions else "only with the other lines"
        again = (
            "; the role is a guess, and you must record again with it"
            if hint.needs_recording
            else ""
        )
        say(f"saves {saves}{again}", style="cyan", indent=4)
    if len(missing.lines) > 1:
        say(f"Together they save {_hint_saving(missing.together)}.")
    how = "give it by --add-hint 'LINE'"
    if all(hint.needs_recording for hint in missing.lines):
        how = "put it in the hints for `record`"
    say(f"Check a line against the enclave's source, then {how}.")


def _hint_saving(gain: HintGain) -> str:
    route = "by patch" if gain.by_patch > gain.by_preload else "by preload"
    return f"{counted(gain.transitions, 'more transition')} {route}, predicted"


def _show_patch_only(patching: Patching) -> None:
    loops = [loop for loop in patching.loops if loop.is_judged]
    if loops or patching.guesses or patching.origins:
        heading("Also for a patch, and not in the totals")
    for loop in loops:
        where = in_function(Frame(loop.function, loop.file, loop.line))
        saved = counted(loop.transitions_saved, "transition")
        say(f"{loop.id}. loop{where}: saves up to {saved}; {_state(loop)}", style="bold")
        say(f"a graph makes {', '.join([*loop.ask, *loop.make])}", style="cyan", indent=4)
        _show_needs(loop)
    for guess in patching.guesses:
        saved = counted(guess.transitions_saved, "transition")
        where = in_function(Frame(guess.function, guess.file, guess.line))
        say(f"{guess.id}. guess{where}: saves {saved}; {_state(guess)}", style="bold")
        for getter in guess.getters:
            given = ", ".join(f"{name} = {operand}" for name, operand in getter.arguments.items())
            say(f"{guess.after} fetches {getter.call}({given})", style="cyan", indent=4)
        _show_needs(guess)
        say(f"It assumes that {'; '.join(guess.assumes)}.", style="dim", indent=4)
    for origin in patching.origins:
        say(f"{origin.id}. origin of what {origin.creator} returns: declared, so on", style="bold")
        cached = ", ".join(dict.fromkeys(narrowing.cached for narrowing in origin.narrowings))
        say(f"writers drop fewer answers of {cached}", style="cyan", indent=4)
        say(f"It assumes that {'; '.join(origin.assumes)}.", style="dim", indent=4)


def _show_declined(declined: Sequence[Declined], *, everything: bool) -> None:
    most = len(declined) if everything else _MOST_LISTED
    for entry in declined[:most]:
        say(f"{entry.kind} {', '.join(entry.calls)}{in_function(entry.place)}")
        say(entry.reason, style="dim", indent=4)
        if everything:
            for line in entry.sketch.splitlines():
                click.echo(f"      {plain(line)}")
    if len(declined) > most:
        say(f"... and {len(declined) - most} more: see --all")


def _show_underived(reasons: dict[str, str], most: int) -> None:
    for name, reason in list(reasons.items())[:most]:
        say(reason if reason.startswith(f"{name} ") else f"{name}: {reason}")
    if len(reasons) > most:
        say(f"... and {len(reasons) - most} more: see --all")


def advice_as_json(survey: Survey, advice: Advice) -> dict[str, object]:
    return {
        "backend": survey.trace.backend,
        "cost_model": survey.costs.source,
        "transitions": survey.transitions,
        "predicted_ns": round(advice.cost.predicted_ns),
        "estimated_from": advice.estimated_from or None,
        **_saving(advice.whole),
        "enabled": _saving(advice.enabled),
        "by_preload": _saving(advice.by_preload),
        "by_patch": _saving(advice.by_patch),
        "suggestions": [_suggestion(s, has_plan=bool(advice.plan)) for s in advice.suggestions],
        "patch_only": [_rewrite(r) for r in (advice.plan.patching.rewrites if advice.plan else ())],
        "declined": [
            {
                "kind": d.kind,
                "calls": d.calls,
                **d.place._asdict(),
                "reason": d.reason,
                "graph": d.sketch,
            }
            for d in advice.declined
        ],
        "remaining": [
            {"call": each.call, **each.place._asdict()}
            | {k: getattr(each, k) for k in ("transitions", "reason", "suggestion", "switchless")}
            for each in advice.remaining
        ],
        "contradictions": advice.contradictions,
        "unknown_from_source": advice.underived,
        "missing_hints": {
            **_hint_gain(advice.missing_hints.together),
            "lines": [
                {
                    "call": hint.call,
                    "line": hint.line,
                    **_hint_gain(hint.gain),
                    "needs_recording": hint.needs_recording,
                }
                for hint in advice.missing_hints.lines
            ],
        },
        "unseen": advice.unseen,
        "needs_runtime": advice.needs_runtime,
    }


def _hint_gain(gain: HintGain) -> dict[str, int]:
    return {"transitions_saved": gain.transitions, **asdict(gain)}


def _saving(saving: Saving) -> dict[str, int]:
    return {
        "transitions_saved": saving.transitions,
        "predicted_ns_saved": round(saving.predicted_ns),
        "work_ns_saved": round(saving.work_ns),
    }


def _rewrite(rewrite: Rewrite) -> dict[str, object]:
    keys = ("id", "kind", "calls", "function", "file", "line", "basis", "enabled", "assumes")
    return {**{key: getattr(rewrite, key) for key in keys}, "needs": needs_as_json(rewrite)}


def _suggestion(suggestion: Suggestion, *, has_plan: bool) -> dict[str, object]:
    rewrite = suggestion.rewrite
    return {
        **_rewrite(rewrite),
        **_saving(suggestion.saving),
        "applied_by": suggestion.applied_by,
        "gain": _saving(suggestion.gain),
        "transitions_saved_alone": suggestion.transitions_saved_alone,
        "crossings_saved": suggestion.crossings_saved,
        "summary": suggestion.summary,
        "explanation": suggestion.explanation,
        "rewrite": tomlkit.parse("\n".join(format_rewrite(rewrite))).unwrap() if has_plan else None,
    }
