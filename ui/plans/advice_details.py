"""Prints the planner's reasons, for `suggest --all` and `suggest --explain`."""

from collections.abc import Sequence

import click

from callfold.analyzer import Survey
from callfold.errors import CallfoldError
from callfold.store import Bundle, Frame, Rewrite
from callfold.store.plan.plan import Guess, Origin
from callfold.suggest import Advice, Declined, Suggestion
from callfold.suggest.advice import HintGain, MissingHints, total
from callfold.ui.display.output import heading, in_function, say, table
from callfold.ui.display.text import counted, duration, plain
from callfold.ui.plans.advice_summary import show_suggestion_table, state_of

_ROUTES = {"preload": "With no change to the program", "patch": "By patching the program"}


def show_details(advice: Advice) -> None:
    if advice.plan and advice.suggestions:
        _show_totals(advice)
    for route, title in _ROUTES.items():
        if own := [s for s in advice.suggestions if s.applied_by == route]:
            heading(title)
        for suggestion in own:
            _show_suggestion(suggestion, advice)
    if patch_only := _patch_only(advice):
        heading("Also for a patch, and not in the totals")
    for rewrite in patch_only:
        _show_patch_only(rewrite, advice)
    _show_assumptions(advice.plan.rewrites if advice.plan else ())
    if advice.missing_hints.lines:
        heading("Hints that would help, if they are true")
        _show_missing_hints(advice.missing_hints)
    if advice.contradictions:
        heading("Hints that may be wrong")
    for contradiction in advice.contradictions:
        say(contradiction)
    _show_underived(advice.underived or {})
    _show_declined(advice.declined)
    if advice.unseen:
        heading("Gap in coverage")
        say(f"The trace has no call of: {', '.join(advice.unseen)}")


def explain(survey: Survey, advice: Advice, wanted: str) -> None:
    """Prints the suggestion with this id, or all that was decided of this function or call."""
    names = _names_meant(survey, advice, wanted)

    def concerns(rewrite: Rewrite) -> bool:
        return wanted in (str(rewrite.id), rewrite.function) or not names.isdisjoint(rewrite.calls)

    suggestions = [one for one in advice.suggestions if concerns(one.rewrite)]
    patch_only = list(filter(concerns, _patch_only(advice)))
    if not (names or suggestions or patch_only):
        raise CallfoldError(f"--explain: '{wanted}' is no suggestion's id, function or call")
    if len(suggestions) > 1:
        _show_together(wanted, suggestions, advice)
    # Those that lie in other functions only get their row above.
    if any(rewrite.function == wanted for rewrite in (one.rewrite for one in suggestions)):
        suggestions = [one for one in suggestions if one.rewrite.function == wanted]
        patch_only = [one for one in patch_only if one.function == wanted]
    for suggestion in suggestions:
        _show_suggestion(suggestion, advice)
    for rewrite in patch_only:
        _show_patch_only(rewrite, advice)
    if not (suggestions or patch_only):
        say(f"No suggestion folds {wanted}.", style="bold")
    _show_assumptions([*(one.rewrite for one in suggestions), *patch_only])
    _show_underived({name: why for name, why in (advice.underived or {}).items() if name in names})
    _show_declined([one for one in advice.declined if _is_about(one, wanted)])
    if remaining := [one for one in advice.remaining if one.call in names]:
        heading("What will remain as the plan stands")
        rows = ([f"{one.transitions:,}", one.call, one.reason] for one in remaining)
        table(["transitions>", "call", "why"], rows, has_header=False)
    say()
    say(f"Times are predictions, from {survey.costs.source}.", style="dim")


def _show_together(wanted: str, suggestions: Sequence[Suggestion], advice: Advice) -> None:
    saving = total(one.saving for one in suggestions)
    say(
        f"{len(suggestions)} suggestions fold the calls of {wanted}, and the same calls elsewhere. "
        f"Together they save {counted(saving.transitions, 'transition')}, "
        f"{duration(saving.predicted_ns)} predicted. A bundle counts only what the others leave."
    )
    show_suggestion_table(suggestions, advice)
    say()


def _names_meant(survey: Survey, advice: Advice, wanted: str) -> set[str]:
    """Returns the call of this name, or the calls that the function of this name makes."""
    table = survey.trace.table
    if any(function.name == wanted for function in table.functions):
        return {wanted}
    places = {one.place.function for one in advice.declined}
    places |= {one.place.function for one in advice.remaining}
    folds = [fold for fold in survey.folds if wanted and fold.place.function == wanted]
    calls = {name for fold in folds for name in fold.shape.names}
    return calls or ({wanted} if wanted and wanted in places else set())


def _is_about(declined: Declined, wanted: str) -> bool:
    return declined.place.function == wanted or declined.calls == [wanted]


def _show_totals(advice: Advice) -> None:
    heading(f"Of {counted(advice.cost.transitions, 'transition')}, the plan would save")
    rows = {
        "by preload, as the plan stands": advice.enabled,
        "by preload, with everything on": advice.by_preload,
        "by patch, the bundles alone": advice.by_patch,
        "by patch, with everything on": advice.whole,
    }
    table(
        ["", "transitions>", "their predicted time>", "skipped work>"],
        (
            [name, f"{s.transitions:,}", duration(s.predicted_ns), duration(s.work_ns)]
            for name, s in rows.items()
        ),
    )


def _show_suggestion(suggestion: Suggestion, advice: Advice) -> None:
    rewrite, saving = suggestion.rewrite, suggestion.saving
    crossings = suggestion.crossings_saved
    saved = counted(*((crossings, "crossing") if crossings else (saving.transitions, "transition")))
    _show_title(rewrite, advice, f"saves {saved}, {duration(saving.predicted_ns)} predicted")
    say(suggestion.summary, style="cyan", indent=4)
    if not isinstance(rewrite, Bundle) and suggestion.transitions_saved_alone > saving.transitions:
        alone = f"{suggestion.transitions_saved_alone:,}"
        say(f"Alone it would save {alone}, but other suggestions take some of its calls.", indent=4)
    _show_needs(rewrite)
    say(suggestion.explanation, indent=4)
    _show_basis(rewrite)


def _show_title(rewrite: Rewrite, advice: Advice, saves: str) -> None:
    where = in_function(Frame(rewrite.function, rewrite.file, rewrite.line))
    say(f"{rewrite.id}. {rewrite.kind}{where}: {saves}; {state_of(rewrite, advice)}", style="bold")


def _show_needs(rewrite: Rewrite) -> None:
    for need in rewrite.needs:
        if need.name not in rewrite.vouched:
            verb = "does more with" if need.is_optional else "needs"
            say(f"{verb} {need.name}: {need.why}", style="yellow", indent=4)
    if isinstance(rewrite, Bundle) and not rewrite.is_judged and rewrite.note:
        say(f"It is off while {rewrite.note}.", style="yellow", indent=4)


def _show_basis(rewrite: Rewrite) -> None:
    if rewrite.assumes:
        say(f"It assumes that {'; '.join(rewrite.assumes)}.", style="dim", indent=4)


def _show_assumptions(rewrites: Sequence[Rewrite]) -> None:
    needs = {n.name: n for r in rewrites for n in r.needs if n.name not in r.vouched}
    if needs:
        heading("To approve, by --vouch ID:NAME, or by --vouch NAME wherever it is needed")
    for need in needs.values():
        say(need.name)
        say(need.sentence, style="dim", indent=4)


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


def _patch_only(advice: Advice) -> list[Rewrite]:
    rewrites = advice.plan.patching.rewrites if advice.plan else ()
    return [one for one in rewrites if not isinstance(one, Bundle) or one.is_judged]


def _show_patch_only(rewrite: Rewrite, advice: Advice) -> None:
    saved = counted(rewrite.transitions_saved, "transition")
    if isinstance(rewrite, Bundle):
        _show_title(rewrite, advice, f"saves up to {saved}")
        calls = ", ".join([*rewrite.ask, *rewrite.make])
        say(f"one transition makes the loop's calls of {calls}", style="cyan", indent=4)
    elif isinstance(rewrite, Guess):
        _show_title(rewrite, advice, f"saves {saved}")
        for getter in rewrite.getters:
            given = ", ".join(f"{name} = {operand}" for name, operand in getter.arguments.items())
            say(f"{rewrite.after} fetches {getter.call}({given})", style="cyan", indent=4)
    elif isinstance(rewrite, Origin):
        _show_title(rewrite, advice, f"follows what {rewrite.creator} returns")
        cached = ", ".join(dict.fromkeys(narrowing.cached for narrowing in rewrite.narrowings))
        say(f"writers drop fewer answers of {cached}", style="cyan", indent=4)
    _show_needs(rewrite)
    _show_basis(rewrite)


def _show_declined(declined: Sequence[Declined]) -> None:
    if declined:
        heading("Declined")
    for entry in declined:
        say(f"{entry.kind} {', '.join(entry.calls)}{in_function(entry.place)}")
        say(entry.reason, style="dim", indent=4)
        for line in entry.sketch.splitlines():
            click.echo(f"      {plain(line)}")


def _show_underived(reasons: dict[str, str]) -> None:
    if reasons:
        heading("Unknown from the source")
    for name, reason in reasons.items():
        say(reason if reason.startswith(f"{name} ") else f"{name}: {reason}")
