"""Measures a plan or a patched build by running the program itself, and the plain one in turn."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from callfold.errors import CallfoldError
from callfold.hotcall.replay.measures import Measured, Variant
from callfold.hotcall.replay.printed import ExpectedOutput, Printed
from callfold.hotcall.replay.program_run import Invocation, ProgramRun, run_once
from callfold.hotcall.replay.replay_options import ReplayOptions, variants_of
from callfold.hotcall.run.run_session import Judge, RunSession, open_session
from callfold.predict.prediction import predict
from callfold.predict.trace_index import TraceIndex
from callfold.progress import Progress
from callfold.store import Plan, Trace
from callfold.store.plan.plan import Patching

_UNLIKE_RATIO = 2  # a command whose count is this far from the trace's has another workload


@dataclass(frozen=True)
class Workload:
    plain: Invocation
    judge: Judge
    trace: Trace  # the trace of a similar run, on which the prediction is made
    patched: Invocation | None = None  # if given, it is measured in place of the plan


@dataclass
class _Contender:
    """Runs one variant's command, and keeps what each run printed and how it ended."""

    variant: Variant
    invocation: Invocation
    session: RunSession
    # A plain or patched program is timed without the session's library, which would slow it.
    is_timed_apart: bool
    statuses: list[int] = field(default_factory=list)
    outputs: dict[bytes, Printed] = field(default_factory=dict)  # each distinct one, by its digest

    def warm_up(self) -> ProgramRun:
        """Makes a run that is not timed, since it waits for its interface to be checked."""
        run = self.run(self.session)
        self.variant.tallies = self.session.tallies
        return run

    def measure(self) -> None:
        figures = self.run(self.session).figures
        if self.is_timed_apart:
            timed = self.run(None).figures
            figures = timed._replace(transitions=figures.transitions, folded=figures.folded)
        self.variant.runs.append(figures)

    def run(self, session: RunSession | None) -> ProgramRun:
        run = run_once(self.invocation, session)
        self.statuses.append(run.status)
        self.outputs.setdefault(run.printed.digest, run.printed)
        return run


def replay_command(
    workload: Workload,
    plan: Plan,
    options: ReplayOptions,
    note: Callable[[str], None],
    progress: Progress,
) -> Measured:
    """Runs the plain command and each variant in turn, and times and counts each run."""
    # A session without suggestions only counts.
    nothing = replace(plan, suggestions=(), patching=Patching())
    with ExitStack() as stack:
        session = stack.enter_context(open_session(nothing, workload.judge))
        plain = _Contender(Variant("plain"), workload.plain, session, is_timed_apart=True)
        progress("running the program as it is")
        began = time.monotonic()
        _check_plain(plain)
        seconds = time.monotonic() - began
        folded = []
        if workload.patched:
            in_patch = plan.rewrites
            session = stack.enter_context(open_session(nothing, workload.judge, in_patch=in_patch))
            folded = [_Contender(Variant("patched"), workload.patched, session, True)]
            _check_patched(folded[0], plan)
        else:
            chosen_plans = list(variants_of(_without_patch(plan, note), options))
            _note_long_wait(len(chosen_plans), seconds, options, note)
            for name, chosen, _ in chosen_plans:
                session = stack.enter_context(open_session(chosen, workload.judge))
                folded.append(_Contender(Variant(name, chosen), workload.plain, session, False))
                folded[-1].warm_up()
        for done in range(options.rounds):
            progress("measuring", done / options.rounds)
            # The plain program runs first and last, so that a line which changes slowly, such as
            # the time of day, is seen to vary without the plan.
            for contender in (*folded, plain):
                contender.measure()

    expected = ExpectedOutput(list(plain.outputs.values()))
    for contender in folded:
        _compare(contender, plain.statuses, expected)
    variants = [contender.variant for contender in (plain, *folded)]
    if not expected.lines_compared:
        for variant in variants:
            variant.not_compared = ["output"]
    _predict(variants[1:], workload.trace)
    return Measured(
        variants,
        f"{workload.trace.backend}, if it is as recorded",
        "the whole program",
        _what_was_compared(expected),
        list(_caveats(plain, expected, workload.trace)),
        {"lines_printed": expected.lines, "lines_compared": expected.lines_compared},
    )


def _without_patch(plan: Plan, note: Callable[[str], None]) -> Plan:
    if plan.bundles:
        note("bundles need a patch, so they are left out; --patched measures a patched build")
    kept = (suggestion for suggestion in plan.suggestions if suggestion not in plan.bundles)
    return replace(plan, suggestions=tuple(kept), patching=Patching())


def _note_long_wait(
    n_variants: int, seconds: float, options: ReplayOptions, note: Callable[[str], None]
) -> None:
    """`seconds` is the time of one run. The plain program runs twice in each round."""
    runs = n_variants + (n_variants + 2) * options.rounds
    if (minutes := runs * seconds / 60) >= 1:
        fewer = "; --total leaves out the single suggestions" if options.each else ""
        note(f"running the command {runs} more times, for about {minutes:.0f} min{fewer}")


def _check_plain(plain: _Contender) -> None:
    run, name = plain.warm_up(), plain.invocation.command[0]
    if plain.session.counts.patched:
        raise CallfoldError(
            f"{name} is a patched build: give it with --patched, and a plain build after --"
        )
    if not run.figures.transitions:
        raise CallfoldError(
            f"{name} made no call that the plan is for (its exit status: {run.status})"
        )


def _check_patched(patched: _Contender, plan: Plan) -> None:
    """Runs the patched build once, and gives its variant the rewrites that the patch used."""
    run, variant = patched.warm_up(), patched.variant
    if not patched.session.counts.patched:
        raise CallfoldError(
            f"the command of --patched made no ECall through a patch (its exit status: "
            f"{run.status}): it must run a build of the tree that `callfold patch` changed"
        )
    variant.tallies = [tally for tally in variant.tallies if tally.was_used]
    used = tuple(tally.suggestion for tally in variant.tallies)
    # The predictor does not model what only a patch has.
    if used and all(rewrite in plan.suggestions for rewrite in used):
        variant.plan = replace(plan, suggestions=used)


def _compare(contender: _Contender, statuses: Sequence[int], expected: ExpectedOutput) -> None:
    variant, tallies = contender.variant, contender.session.tallies
    variant.folds = any(tally.applied for tally in tallies) or any(r.folded for r in variant.runs)
    variant.fail_if_any(tallies)
    problems = [
        variant.problem,
        *(f"its exit status was {each}" for each in contender.statuses if each not in statuses),
        *map(expected.difference, contender.outputs.values()),
    ]
    variant.problem = next(filter(None, problems), "")


def _predict(variants: Sequence[Variant], trace: Trace) -> None:
    if trace.calls and any(enclave.layout for enclave in trace.enclaves):
        index = TraceIndex(trace)
        for variant in variants:
            if variant.plan:
                variant.prediction = predict(index, variant.plan, deadlines=True)


def _what_was_compared(expected: ExpectedOutput) -> str:
    if not expected.lines_compared:
        return "the exit status"
    if expected.is_stable:
        return "the exit status and the standard output"
    return f"the exit status, and {expected.lines_compared:,} of {expected.lines:,} lines of output"


def _caveats(plain: _Contender, expected: ExpectedOutput, trace: Trace) -> Iterator[str]:
    if expected.is_stable and not expected.lines:
        yield "The program prints nothing, so a wrong result would show only in its exit status."
    elif not expected.lines_compared:
        yield "The output was not compared, since it varies without the plan."
    elif not expected.is_stable:
        yield "The rest of the output, and its order, vary without the plan."
    if any(plain.statuses):
        yield f"The program fails even without the plan ({max(plain.statuses)})."
    made, traced = plain.variant.count("transitions") or 0, len(trace.calls)
    if traced and not trace.partial and max(made, traced) > _UNLIKE_RATIO * min(made, traced):
        advice = " If it reads its standard input, give that with --input."
        yield (
            f"The command made {made:,} transitions, but the predictions are for the trace's "
            f"{traced:,}.{'' if plain.invocation.input_file or made > traced else advice}"
        )
