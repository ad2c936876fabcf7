"""Measures a plan by running the program itself, with the plan and without."""

import hashlib
import os
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import NamedTuple

from callfold.errors import CallfoldError
from callfold.hotcall.replay.measures import Measured, Run, Variant
from callfold.hotcall.replay.variants import Options, variants_of
from callfold.hotcall.session import Judge, Session, open_session
from callfold.hotcall.supervisor import shell_status, start
from callfold.progress import Progress
from callfold.store import Plan, Trace
from callfold.store.prediction import predict
from callfold.store.recorded import Recorded


class _Ending(NamedTuple):
    status: int
    output: bytes  # a digest


@dataclass(frozen=True)
class Workload:
    command: Sequence[str]
    judge: Judge
    trace: Trace  # of a run like it


def replay_command(
    workload: Workload,
    plan: Plan,
    options: Options,
    note: Callable[[str], None],
    progress: Progress,
) -> Measured:
    """The first run of each variant is not timed: it waits for its interface to be checked."""
    if plan.bundles:
        note("bundles need a patch, so they are left out")
        kept = (suggestion for suggestion in plan.suggestions if suggestion not in plan.bundles)
        plan = replace(plan, suggestions=tuple(kept))
    plans = {name: chosen for name, chosen, _ in variants_of(plan, options)}
    command, plain = workload.command, Variant("plain")

    progress("running the program as it is")
    with open_session(replace(plan, suggestions=()), workload.judge) as counting:
        reference, counted = _run(command, counting.environment, counting)
    if not counted.transitions:
        raise CallfoldError(
            f"{command[0]} made no call that the plan is for (its exit status: {reference.status})"
        )
    endings: dict[str, list[_Ending]] = {name: [] for name in ("plain", *plans)}
    variants = [Variant(name, chosen) for name, chosen in plans.items()]
    if workload.trace.calls and any(enclave.layout for enclave in workload.trace.enclaves):
        recorded = Recorded(workload.trace)
        for variant, chosen in zip(variants, plans.values(), strict=True):
            variant.prediction = predict(recorded, chosen, deadlines=True)
    with ExitStack() as stack:
        sessions = [stack.enter_context(open_session(p, workload.judge)) for p in plans.values()]
        for done in range(1 + options.rounds):
            progress("measuring", done / (1 + options.rounds))
            ending, run = _run(command, os.environ, None)
            endings["plain"].append(ending)
            plain.runs += [run._replace(transitions=counted.transitions)] * (done > 0)
            for variant, session in zip(variants, sessions, strict=True):
                ending, run = _run(command, session.environment, session)
                endings[variant.name].append(ending)
                variant.runs += [run] * (done > 0)
                variant.tallies = variant.tallies or session.tallies
                variant.fail_if_any(session.tallies)

    statuses = {ending.status for ending in (reference, *endings["plain"])}
    is_steady = {ending.output for ending in endings["plain"]} == {reference.output}
    for variant in variants:
        variant.folds = any(tally.applied for tally in variant.tallies)
        for ending in endings[variant.name]:
            if ending.status not in statuses:
                variant.problem = variant.problem or f"its exit status was {ending.status}"
            elif is_steady and ending.output != reference.output:
                variant.problem = variant.problem or "its standard output differs"
    caveats = ["The output was not compared, since it varies without the plan."] * (not is_steady)
    caveats += [f"The program fails even without the plan ({max(statuses)})."] * any(statuses)
    compared = "the exit status and the standard output" if is_steady else "the exit status"
    backend = f"{workload.trace.backend}, if it is as recorded"
    return Measured([plain, *variants], backend, "the whole program", compared, caveats)


def _run(
    command: Sequence[str], environment: Mapping[str, str], session: Session | None
) -> tuple[_Ending, Run]:
    def transitions() -> int:
        return session.counts.trips + session.counts.ocalls if session else 0

    with tempfile.TemporaryFile() as output:
        before, began = transitions(), time.perf_counter_ns()
        program = start(command, environment, output)
        _, how, usage = os.wait4(program.pid, 0)
        elapsed = time.perf_counter_ns() - began
        program.returncode = shell_status(how)
        output.seek(0)
        digest = hashlib.sha256()
        while block := output.read(1 << 20):
            digest.update(block)
    cpu = round((usage.ru_utime + usage.ru_stime) * 1e9)
    run = Run(elapsed, cpu, transitions() - before, None)
    return _Ending(program.returncode, digest.digest()), run
