"""Prints the one screen that `suggest` shows by default."""

from collections.abc import Collection, Sequence

from callfold.analyzer import Survey
from callfold.analyzer.metrics.requests import find_requests
from callfold.analyzer.metrics.totals import count_totals
from callfold.store import Bundle, Frame, Rewrite
from callfold.store.plan.plan import Guess
from callfold.store.plan.small_savings import too_small
from callfold.suggest import Advice, Saving, Suggestion
from callfold.suggest.advice import total
from callfold.ui.display.output import heading, in_function, say, say_command, table
from callfold.ui.display.text import counted, duration, listed, percent
from callfold.ui.plans.advice_steps import CommandParts, next_steps
from callfold.ui.report.cost_section import show_cost, show_requests

_REQUESTS_SHOWN, _SUGGESTIONS_SHOWN, _STEPS_SHOWN, _REMAINING_SHOWN = 3, 5, 3, 3


def show_summary(
    survey: Survey,
    advice: Advice,
    commands: CommandParts,
    handlers: Collection[str] = (),
    *,
    everything: bool = False,
) -> None:
    def limit(shown: int) -> int | None:
        return None if everything else shown

    calls = survey.trace.table
    show_cost(survey.trace, count_totals(calls, survey.costs), survey.costs)
    show_requests(find_requests(calls, handlers), survey.transitions, limit(_REQUESTS_SHOWN))
    _show_suggestions(advice, limit(_SUGGESTIONS_SHOWN))
    _warn_of_unread_source(advice)
    if advice.contradictions and not everything:
        first, *others = advice.contradictions
        more = f" ({len(others)} more: see --all)" if others else ""
        say(f"A hint may be wrong: {first}{more}", style="yellow")
    if steps := next_steps(advice, commands):
        heading("What to do")
    for number, step in enumerate(steps[: limit(_STEPS_SHOWN)], 1):
        say(f"{number}. {step.title}", style="bold")
        for detail in step.details:
            say(detail, indent=3)
        say_command(step.command, step.program, indent=3)
    _show_remaining(advice, limit(_REMAINING_SHOWN))


def state_of(rewrite: Rewrite, advice: Advice) -> str:
    is_on = rewrite.enabled and not rewrite.unvouched
    if advice.plan and rewrite.id in too_small(advice.plan):
        if isinstance(rewrite, Bundle | Guess):
            return "too small to patch"
        return f"{'on' if is_on else 'needs your approval'}; too small to patch"
    if is_on:
        return "on, in a patch" if isinstance(rewrite, Bundle) else "on"
    if isinstance(rewrite, Bundle) and not rewrite.is_judged:
        return "needs the source"
    return "needs your approval"


def _warn_of_unread_source(advice: Advice) -> None:
    """Says why no bundle was judged, if the user did give the source."""
    bundles = advice.plan.bundles if advice.plan else []
    if advice.underived is not None and bundles and not any(one.is_judged for one in bundles):
        say(f"Every bundle is off, since {bundles[0].note}.", style="yellow")


def _show_suggestions(advice: Advice, limit: int | None) -> None:
    say()
    if not advice.suggestions:
        declined = counted(len(advice.declined), "rewrite")
        why = f" --all says why {declined} cannot be made." if advice.declined else ""
        say(f"Nothing to fold.{why}", style="bold")
        return
    show_suggestion_table(advice.suggestions, advice, limit)
    if advice.is_estimate:
        say(f"These are estimates, from {advice.estimated_from:,} calls all over the trace.")


def show_suggestion_table(
    suggestions: Sequence[Suggestion], advice: Advice, limit: int | None = None
) -> None:
    ranked = sorted(suggestions, key=lambda one: -one.saving.predicted_ns)
    rows = [[*_figures(one.saving, advice), *_names(one.rewrite, advice)] for one in ranked[:limit]]
    if rest := ranked[len(rows) :]:
        more = f"({len(rest)} more: see --all, or --explain ID)"
        rows.append([*_figures(total(one.saving for one in rest), advice), "", more, ""])
    table(["share>", "predicted gain>", "transitions>", "id>", "suggestion", "state"], rows)


def _figures(saving: Saving, advice: Advice) -> list[str]:
    share = percent(saving.predicted_ns, advice.cost.predicted_ns)
    return [share, duration(saving.predicted_ns), f"{saving.transitions:,}"]


def _names(rewrite: Rewrite, advice: Advice) -> list[str]:
    what = f" {listed(rewrite.calls, 1)}"
    if isinstance(rewrite, Bundle) and rewrite.function:
        what = in_function(Frame(rewrite.function, rewrite.file, rewrite.line))
    return [str(rewrite.id), f"{rewrite.kind}{what}", state_of(rewrite, advice)]


def _show_remaining(advice: Advice, limit: int | None) -> None:
    whole, remaining = advice.cost.transitions, advice.remaining
    if not remaining:
        return
    left = sum(one.transitions for one in remaining)
    heading(f"What will remain as the plan stands: {left:,} ({percent(left, whole)})")
    if cheaper := sum(one.switchless for one in remaining):
        say(f"{cheaper:,} of these go through the worker, and so do not cross.")
    shown = remaining if limit is None or len(remaining) <= limit + 1 else remaining[:limit]
    rows = [(one.transitions, one.call, one.reason) for one in shown]
    if rest := remaining[len(shown) :]:
        rows.append((sum(one.transitions for one in rest), f"({len(rest)} other calls)", ""))
    cells: Sequence[list[str]] = [[percent(n, whole), f"{n:,}", *words] for n, *words in rows]
    table(["share>", "transitions>", "call", "why"], cells, has_header=False)
