"""Prints what a patch has and what it leaves out, on stderr: stdout may be the patch itself."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import click

from callfold.phrases import join_names
from callfold.store import Rewrite
from callfold.suggest.patch import Commit, Patch, PatchOutcome
from callfold.ui.display.text import counted, plain

_STATUSES = {
    "patched": "patched",
    "covered": "covered by the others",
    "needs-yes": "needs your approval",
    "declined": "declined",
    "off": "off",
}
_MOST_REASONS = 4  # of suggestions that are declined or off, without --all


def show_patch(made: Patch, command_with: Callable[[list[str]], str], *, everything: bool) -> None:
    """`command_with` spells out the user's command with some more options."""
    lines = list(_details(made.outcomes) if everything else ())
    if made.commits:
        lines += ["Commits", *(_commit(n, each) for n, each in enumerate(made.commits, 1))]
    if left_out := [] if everything else list(_left_out(made.outcomes)):
        lines += ["Left out", *left_out]
    waiting = [outcome.rewrite for outcome in made.outcomes if _waits(outcome)]
    if needs := {need.name: need for rewrite in waiting for need in rewrite.unvouched}:
        why = "" if everything else " (--all says why it is in doubt)"
        lines.append(f"To approve, check that each of these holds{why}")
        lines += [f"  {name}: {need.sentence}" for name, need in needs.items()]
        lines += ["and then run", f"  {command_with([f'--vouch={name}' for name in needs])}"]
    for line in lines if made.outcomes else ["The plan is empty."]:
        click.echo(plain(line), err=True)


def _waits(outcome: PatchOutcome) -> bool:
    """Whether vouching would put a suggestion into the patch. It also turns a rule on."""
    is_off = outcome.status == "off" and not outcome.is_too_small
    return outcome.status == "needs-yes" or (is_off and bool(outcome.rewrite.unvouched))


def _commit(number: int, commit: Commit) -> str:
    line = f"  {number}. {commit.subject}"
    if not commit.rewrites:
        return line
    saved = sum(rewrite.transitions_saved for rewrite in (*commit.rewrites, *commit.replaced))
    count = f"; {counted(saved, 'transition')} predicted" if saved > 0 else ""
    instead = f" in place of {_named(commit.replaced)}" if commit.replaced else ""
    return f"{line} ({_named(commit.rewrites)}{instead}{count})"


def _left_out(outcomes: Sequence[PatchOutcome]) -> Iterator[str]:
    """Yields a line for each reason, with all the suggestions that share it."""
    by_needs: dict[str, list[Rewrite]] = {}
    for rewrite in (each.rewrite for each in outcomes if _waits(each)):
        names = join_names([need.name for need in rewrite.unvouched])
        by_needs.setdefault(names, []).append(rewrite)
    for names, rewrites in by_needs.items():
        yield f"  {_named(rewrites)}: needs your approval of {names}"
    if small := [each.rewrite for each in outcomes if each.is_too_small]:
        most = counted(max(rewrite.transitions_saved for rewrite in small), "transition")
        also = ",".join(str(rewrite.id) for rewrite in small)
        yield f"  {_named(small)}: too small, saving {most} at most; --also {also} overrides that"
    if covered := [each.rewrite for each in outcomes if each.status == "covered"]:
        yield f"  {_named(covered)}: {_STATUSES['covered']}"
    others = [o for o in outcomes if o.status in ("declined", "off")]
    others = [outcome for outcome in others if not (outcome.is_too_small or _waits(outcome))]
    for outcome in others[:_MOST_REASONS]:
        sketch = " (--all prints its graph, to put in by hand)" if outcome.sketch else ""
        yield f"  {_named([outcome.rewrite])}, {_verdict(outcome)}{sketch}"
    if rest := others[_MOST_REASONS:]:
        yield f"  {_named([outcome.rewrite for outcome in rest])}: declined or off; --all says why"


def _details(outcomes: Sequence[PatchOutcome]) -> Iterator[str]:
    for outcome in outcomes:
        yield f"{outcome.rewrite.id}. {_verdict(outcome)}"
        if outcome.status == "declined":
            yield from (f"      {line}" for line in outcome.sketch.splitlines())


def _verdict(outcome: PatchOutcome) -> str:
    rewrite = outcome.rewrite
    place = f" ({Path(rewrite.file).name}:{rewrite.line})" if rewrite.file else ""
    status = _STATUSES["needs-yes" if _waits(outcome) else outcome.status]
    head = f"{rewrite.kind} in {rewrite.function}{place}: {status}"
    return f"{head}: {outcome.reason}" if outcome.reason else head


def _named(rewrites: Sequence[Rewrite]) -> str:
    ids = sorted(rewrite.id for rewrite in rewrites)
    return f"suggestion{'s' if ids[1:] else ''} {', '.join(map(str, ids))}"
