"""callfold run"""

import os
import shlex
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import click

from callfold.errors import CallfoldError
from callfold.hotcall.session import Counts, open_session
from callfold.hotcall.supervisor import supervise
from callfold.hotcall.tally import Tally
from callfold.store import Bundle, Defer, Memo, Plan, Prefetch, read_plan
from callfold.ui.fitting import Fitting, select
from callfold.ui.options import PATH, note
from callfold.ui.text import counted


@click.command(epilog="Example: callfold run plan.toml --verify -- ./app")
@click.argument("plan_file", metavar="PLAN", type=PATH)
@click.option("--verify", is_flag=True, help="Make the calls that a cache answers, and compare.")
@click.option("--only", type=int, multiple=True, metavar="ID", help="Just this one, on or off.")
@click.option("--all", "everything", is_flag=True, help="Also the suggestions that are off.")
@click.option("-q", "--quiet", is_flag=True, help="Print no summary.")
@click.argument("command", nargs=-1, required=True, metavar="-- CMD...")
def run(
    plan_file: Path,
    verify: bool,
    only: tuple[int, ...],
    everything: bool,
    quiet: bool,
    command: tuple[str, ...],
) -> None:
    """Run an unmodified program with a plan applied.

    This applies the switchless, defer, prefetch and memoize suggestions that are on, to the
    command and to every process that it starts. The exit status is the command's, but 1 instead
    of 0 if the plan fitted no enclave, or if --verify found a failure.
    """
    if "CALLFOLD_RUN" in os.environ:
        raise CallfoldError("this already runs under a plan, and two cannot be applied at once")
    plan = _applicable(select(read_plan(plan_file), only, enabled=not everything))
    fitting = Fitting(plan, plan_file, note)
    fitting.check_program(command[0])
    with open_session(plan, fitting, verify=verify, on_failure=_note_failure) as session:
        status = supervise(command, session.environment, note)
    counts, tallies = session.counts, session.tallies

    for line in _warnings(command[0], counts):
        note(line)
    if counts.calls and not quiet:
        note(f"{counted(counts.calls, 'ECall')} took {counted(counts.trips, 'transition')}")
    for tally in tallies if verify and counts.calls else ():
        if not tally.failure:
            note(f"{_name(tally)}: {_verified(tally)}")
    if counts.calls and not (quiet or verify):
        checked = ["callfold", "run", "--verify", str(plan_file), "--", "CMD"]
        note(f"next: {shlex.join(checked)}, which checks what the plan assumes")
    failed = verify and any(tally.failure for tally in tallies)
    sys.exit(status or int(failed or bool(fitting.refused and not fitting.accepted)))


def _applicable(plan: Plan) -> Plan:
    if plan.bundles:
        note(f"left out {counted(len(plan.bundles), 'bundle')}: those need `callfold patch`")
    kept = tuple(s for s in plan.suggestions if not isinstance(s, Bundle))
    if not kept:
        note("nothing is folded: turn suggestions on in the plan, or pass --all or --only")
    return replace(plan, suggestions=kept)


def _name(tally: Tally) -> str:
    return f"suggestion {tally.suggestion.id} ({tally.suggestion.kind})"


def _note_failure(tally: Tally) -> None:
    note(f"{_name(tally)} failed, and is now off: {tally.failure}")


def _warnings(program: str, counts: Counts) -> Iterator[str]:
    if not counts.processes:
        yield "nothing was folded: a static or setuid program loads no preloaded library"
    elif not counts.questions:
        yield f"nothing was folded: {program} made no ECall through a shared uRTS"
    if counts.unfolded:
        yield f"{counted(counts.unfolded, 'enclave')} could not be folded, for lack of resources"
    if counts.lost:
        yield f"an enclave was lost with {counted(counts.lost, 'deferred call')} still to run"


def _verified(tally: Tally) -> str:
    rewrite = tally.suggestion
    if isinstance(rewrite, Defer):
        checked = f"{counted(tally.checked, 'deferred call')} ended as assumed"
        unchecked = "that they can run later, and on any thread"
    elif isinstance(rewrite, Memo | Prefetch):
        checked = f"{counted(tally.checked, 'cached answer')} agreed with the enclave's"
        if isinstance(rewrite, Prefetch):
            getters = ", ".join(dict.fromkeys(getter.call for getter in rewrite.getters))
            unchecked = f"that the getters ({getters}) have no effects"
        else:
            repeating = "repeating " * rewrite.idempotent
            unchecked = f"that {repeating}{rewrite.call} has no effects"
    else:
        checked = "nothing can be compared"
        unchecked = "that its calls do not block, and do not care which thread runs them"
    return f"{checked}; not checked: {unchecked}"
