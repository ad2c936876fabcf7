"""`callfold run` runs an unmodified program with a plan applied."""

import os
import shlex
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import click

from callfold.errors import CallfoldError
from callfold.hotcall.run.run_session import Counts, open_session
from callfold.hotcall.run.supervisor import supervise
from callfold.hotcall.run.tally import Tally
from callfold.store import Bundle, Defer, Memo, Plan, Prefetch, read_plan, vouch
from callfold.store.plan.plan import AnswerAhead, Chain, Post
from callfold.ui.display.text import counted
from callfold.ui.options.common import PATH, note, note_unneeded, vouch_option
from callfold.ui.plans.applicable import ApplicablePlan, select, without_open_false_alarms


@click.command(epilog="Example: callfold run plan.toml --verify -- ./app")
@click.argument("plan_file", metavar="PLAN", type=PATH)
@click.option("--verify", is_flag=True, help="Make the calls that a cache answers, and compare.")
@click.option("--only", type=int, multiple=True, metavar="ID", help="Just this one, on or off.")
@click.option("--all", "everything", is_flag=True, help="Also the suggestions that are off.")
@vouch_option
@click.option("-q", "--quiet", is_flag=True, help="Print no summary.")
@click.argument("command", nargs=-1, required=True, metavar="-- CMD...")
def run(
    plan_file: Path,
    verify: bool,
    only: tuple[int, ...],
    everything: bool,
    vouches: tuple[str, ...],
    quiet: bool,
    command: tuple[str, ...],
) -> None:
    """Run an unmodified program with a plan applied.

    This applies the suggestions that are on, except bundles, to the
    command and to every process that it starts. The exit status is the command's, but 1 instead
    of 0 if the plan fitted no enclave, or if --verify found a failure. A program that was
    patched with the plan is counted and verified, and not folded again.
    """
    if "CALLFOLD_RUN" in os.environ:
        raise CallfoldError("this already runs under a plan, and two cannot be applied at once")
    whole_plan = vouch(read_plan(plan_file), vouches)
    note_unneeded(vouches, whole_plan.rewrites)
    chosen = without_open_false_alarms(select(whole_plan, only, enabled=not everything), note)
    applicable = ApplicablePlan(_preloadable(chosen), plan_file, note)
    plan = applicable.plan
    # The preloaded library does not apply these rewrites, but a patched program may hold them.
    in_patch = [
        r
        for r in (*whole_plan.suggestions, *whole_plan.patching.rewrites)
        if r not in plan.suggestions
    ]
    applicable.check_program(command[0])
    with open_session(
        plan, applicable, verify=verify, in_patch=in_patch, on_failure=_note_failure
    ) as session:
        status = supervise(command, session.environment, note)
    counts = session.counts
    tallies = [t for t in session.tallies if t.suggestion in plan.suggestions or t.was_used]

    for line in _warnings(command[0], counts, chosen):
        note(line)
    if counts.calls and not quiet:
        taken = counted(counts.transitions, "transition")
        note(f"{counted(counts.calls, 'ECall')} took {taken}")
        for line in _ocall_summary(counts):
            note(line)
    if counts.calls and verify:
        for tally in tallies:
            if not tally.failure:
                note(f"{_name(tally)}: {_verified(tally)}")
    if counts.calls and not (quiet or verify):
        checked = ["callfold", "run", "--verify", str(plan_file), "--", "CMD"]
        note(f"next: {shlex.join(checked)}, which checks what the plan assumes")
    failed = verify and any(tally.failure for tally in tallies)
    fits_no_enclave = applicable.refused and not applicable.accepted
    sys.exit(status or (1 if failed or fits_no_enclave else 0))


def _preloadable(plan: Plan) -> Plan:
    """Returns the plan without its bundles, which only a patch can apply."""
    kept = tuple(s for s in plan.suggestions if not isinstance(s, Bundle))
    return replace(plan, suggestions=kept)


def _ocall_summary(counts: Counts) -> Iterator[str]:
    transitions = counts.ocalls + counts.hot_ocalls
    if not (made := transitions + counts.posted_ocalls + counts.answered_ocalls):
        return
    ways = {
        "posted": counts.posted_ocalls,
        "answered ahead": counts.answered_ocalls,
        "through the worker": counts.hot_ocalls,
    }
    how = ", ".join(f"{n:,} {way}" for way, n in ways.items() if n)
    taken = f"{counted(made, 'OCall')} took {counted(transitions, 'transition')}"
    if counts.hot_ocalls:
        taken += f" and {counted(counts.ocalls, 'crossing')}"
    yield f"{taken}: {how}" if how else taken
    if counts.missed_ocalls > counts.hot_ocalls:
        yield (
            f"the worker missed {counted(counts.missed_ocalls, 'hot OCall')}: it needs an idle "
            "core, and calls that come close together"
        )


def _name(tally: Tally) -> str:
    return f"suggestion {tally.suggestion.id} ({tally.suggestion.kind})"


def _note_failure(tally: Tally) -> None:
    note(f"{_name(tally)} failed, and is now off: {tally.failure}")


def _warnings(program: str, counts: Counts, chosen: Plan) -> Iterator[str]:
    if counts.patched:
        yield f"{program} is patched, so the patch folded its calls, and the plan only names them"
    elif not counts.processes:
        yield "nothing was folded: a static or setuid program loads no preloaded library"
    elif not counts.questions:
        yield f"nothing was folded: {program} made no ECall through a shared uRTS"
    if chosen.bundles and not counts.patched:
        yield f"left out {counted(len(chosen.bundles), 'bundle')}: those need `callfold patch`"
    if chosen.patching.rewrites and not chosen.suggestions and not counts.patched:
        yield "nothing is folded: the chosen suggestions exist only in a patch"
    elif len(chosen.bundles) == len(chosen.suggestions) and not counts.patched:
        yield "nothing is folded: turn suggestions on in the plan, or pass --vouch, --only or --all"
    if counts.shared:
        calls = counted(counts.shared, "call")
        yield f"{calls} could not be deferred, because a forked process shared the enclave"
    if counts.unfolded:
        yield f"{counted(counts.unfolded, 'enclave')} could not be folded, for lack of resources"
    if counts.lost:
        yield f"an enclave was lost with {counted(counts.lost, 'deferred call')} still to run"


def _verified(tally: Tally) -> str:
    """Says what `--verify` checked of a suggestion, and what it could not check."""
    rewrite = tally.suggestion
    if isinstance(rewrite, Defer):
        checked = f"{counted(tally.checked, 'deferred call')} ended as assumed"
        unchecked = "that they can run later, and on any thread"
        if rewrite.ignored:
            unchecked += ", nor that the program copes with the result that it is told"
    elif isinstance(rewrite, Bundle):
        checked = f"{counted(tally.checked, 'call')} agreed with what its graph had done ahead"
        unchecked = "that nobody can tell that they ran early"
    elif isinstance(rewrite, Post):
        checked = f"{counted(tally.applied, 'posted OCall')} ran, with no result to compare"
        unchecked = "that they can run later, and on any thread"
    elif isinstance(rewrite, Chain):
        checked = f"{counted(tally.checked, 'chained OCall')} ended as expected, or failed"
        unchecked = "that the enclave copes with a failure that comes late"
    elif isinstance(rewrite, AnswerAhead):
        checked = f"{counted(tally.checked, 'answer')} given ahead agreed with the real ones"
        unchecked = f"that the OCalls ({', '.join(rewrite.ocalls)}) have no effects"
    elif isinstance(rewrite, Memo | Prefetch):
        checked = f"{counted(tally.checked, 'cached answer')} agreed with the enclave's"
        if not tally.checked:
            checked = "nothing was compared, since its cache held no answer when one was asked for"
        if isinstance(rewrite, Prefetch):
            getters = ", ".join(dict.fromkeys(getter.call for getter in rewrite.getters))
            unchecked = f"that the getters ({getters}) have no effects"
        else:
            repeating = "repeating " if rewrite.idempotent else ""
            unchecked = f"that {repeating}{rewrite.call} has no effects"
    else:
        checked = "nothing can be compared"
        unchecked = "that its calls do not block, and do not care which thread runs them"
    return f"{checked}; not checked: {unchecked}"
