"""Chooses what the user should do next with the planner's advice, each step with its command."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from callfold.store import Bundle
from callfold.store.plan.small_savings import too_small
from callfold.suggest import Advice, Saving, Suggestion
from callfold.suggest.advice import total
from callfold.ui.display.text import counted, duration, listed, percent


@dataclass(frozen=True)
class CommandParts:
    """What the advised commands need to know of the running one."""

    suggest: Sequence[str]  # the words that run `suggest` again, with the same options
    plan: str
    program: str  # the traced command, quoted for a shell, or CMD


class NextStep(NamedTuple):
    title: str
    details: list[str]
    command: Sequence[str]
    program: str = ""  # what follows the command's `--`


def next_steps(advice: Advice, commands: CommandParts) -> list[NextStep]:
    """Returns the steps in the order in which to take them."""
    if not advice.plan:
        title = "Record again with the EDL: a plan needs the calls' arguments"
        return [NextStep(title, [], ["callfold", "record", "--edl", "EDL"], commands.program)]
    steps = [_link_runtime()] if advice.needs_runtime else []
    if advice.enabled.total_ns:
        title = "Run the program under the plan, with no change to its source"
        run = ["callfold", "run", commands.plan]
        steps.append(NextStep(title, [_saves(advice.enabled, advice)], run, commands.program))
    unlocking = [
        step for _, step in sorted(_ways_to_save_more(advice, commands), key=lambda way: -way[0])
    ]
    return [*steps, *unlocking[:1], *_export_patch(advice, commands), *unlocking[1:]]


def _saves(saving: Saving, advice: Advice, more: str = "") -> str:
    time = f"{duration(saving.predicted_ns)} predicted" if saving.predicted_ns else "but no time"
    if not saving.transitions:
        return f"saves {time}{more}, and keeps the transitions"
    share = percent(saving.transitions, advice.cost.transitions)
    return f"saves {counted(saving.transitions, 'transition')}{more} ({share}), {time}"


def _link_runtime() -> NextStep:
    why = "This enclave does not link it, and all suggestions but memoize need it."
    command = ["callfold", "runtime", "install", "hotcall"]
    return NextStep("Link the HotCall runtime into the enclave", [why], command)


def _export_patch(advice: Advice, commands: CommandParts) -> Iterator[NextStep]:
    assert advice.plan
    on = [suggestion for suggestion in advice.suggestions if suggestion.rewrite.enabled]
    if not on:
        return
    bundles = total(one.saving for one in on if isinstance(one.rewrite, Bundle))
    details = ["saves the same, in a program that needs no plan to run"]
    if bundles.transitions and not bundles.predicted_ns and advice.enabled.predicted_ns:
        details = [f"saves as much time, and {counted(bundles.transitions, 'transition')} more"]
    elif bundles.transitions:
        details = [_saves(bundles, advice, " more" if advice.enabled.transitions else "")]
    command = ["callfold", "patch", commands.plan, *_source_option(advice), "-o", "fold.patch"]
    yield NextStep("Export the plan as a patch", details, command)


def _source_option(advice: Advice) -> list[str]:
    return [] if advice.plan and advice.plan.patching.source else ["--source", "DIR"]


def _ways_to_save_more(advice: Advice, commands: CommandParts) -> Iterator[tuple[int, NextStep]]:
    """Yields the steps that would switch more suggestions on, each with its transitions."""
    off = [one for one in advice.suggestions if not one.rewrite.enabled and one.saving != Saving()]
    if off and advice.underived is None:
        saving = total(one.saving for one in off)
        details = ["A trace alone cannot show that a rewrite is safe."]
        details.append(_saves(saving, advice, " more at best"))
        command = [*commands.suggest, "--source", "DIR"]
        yield saving.transitions + 1, NextStep("Give the source", details, command)
    small = too_small(advice.plan) if advice.plan else {}
    if waiting := [one for one in off if one.rewrite.unvouched and one.rewrite.id not in small]:
        best = max(waiting, key=lambda one: _share(one.saving, advice.cost))
        yield best.saving.transitions, _approve(best, advice, commands)
    for hint in advice.missing_hints.lines[:1]:
        details = [f"saves {counted(hint.gain.transitions, 'more transition')}, predicted"]
        if hint.gain.transitions and not hint.needs_recording:
            title = f"Describe {hint.call} by this hint, if the enclave's source bears it out"
            command = [*commands.suggest, "--add-hint", hint.line]
            yield hint.gain.transitions, NextStep(title, details, command)


def _share(saving: Saving, cost: Saving) -> float:
    """Returns the greater of a saving's two shares. Removing a hot call saves little time."""
    return max(saving.transitions / cost.transitions, saving.total_ns / max(cost.total_ns, 1))


def _approve(suggestion: Suggestion, advice: Advice, commands: CommandParts) -> NextStep:
    rewrite = suggestion.rewrite
    first, *others = rewrite.unvouched
    assumed = f"{first.name}: {first.sentence}"
    if others:
        assumed = f"It assumes {listed([need.name for need in rewrite.unvouched], 4)}."
        assumed += f" `--explain {rewrite.id}` says what each means."
    vouches = (word for n in rewrite.unvouched for word in ("--vouch", f"{rewrite.id}:{n.name}"))
    return NextStep(
        f"Approve suggestion {rewrite.id}, if what it assumes is true",
        [assumed, _saves(suggestion.saving, advice, " more")],
        [*commands.suggest, *vouches],
    )
