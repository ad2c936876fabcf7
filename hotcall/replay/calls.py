"""Replays a trace's calls with and without a plan: results first, then time."""

import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from callfold.errors import CallfoldError
from callfold.hotcall.replay.assembler import Assembled
from callfold.hotcall.replay.measures import Measured, Run, Variant
from callfold.hotcall.replay.player import Player, PlayError
from callfold.hotcall.replay.replayable import root_calls
from callfold.hotcall.replay.schedule import Schedule, calls_of
from callfold.hotcall.replay.stage import Stage, call_times
from callfold.hotcall.replay.tape import Mode
from callfold.hotcall.replay.variants import Options, variants_of
from callfold.hotcall.tally import read_tallies
from callfold.progress import Progress
from callfold.store import Bundle, Call, Plan, Trace
from callfold.store.coverage import only_interface
from callfold.store.heap import without_collection
from callfold.store.prediction import predict
from callfold.store.recorded import Recorded

_CAREFUL_CUTS = 8
_BUSY, _GRAIN_NS = 1.2, 1_000_000  # elapsed time for CPU time, and what is too little to tell by


def replay_calls(
    trace: Trace, plan: Plan, options: Options, note: Callable[[str], None], progress: Progress
) -> Measured:
    """Every call is made and checked, whatever the window."""
    trace = only_interface(trace, plan.interface)
    roots = root_calls(trace)
    start, end = options.window or (0, roots[-1].start)
    if not any(start <= call.start <= end for call in roots):
        raise CallfoldError("the trace has no ECall in that stretch of time")
    enclaves = dict.fromkeys(call.function.enclave for call in roots)
    for path, urts in dict.fromkeys((enclave.path, enclave.urts) for enclave in enclaves):
        note(f"loading {path} with {urts}")
    if any(enclave.runtime_ecall is None for enclave in enclaves):
        note("no hotcall_enter was found in the enclave, so only memoization is replayed")
        plan = replace(plan, suggestions=tuple(plan.memos))
        options = replace(options, hot=False)

    with tempfile.TemporaryDirectory(prefix="callfold-") as folder, without_collection():
        progress("replaying the calls as they were")
        stage = Stage(roots, (start, end), Player(roots, Path(folder)))
        acts = [_Act(Variant("plain"), stage.plain)]
        cast = _Cast(trace, roots, stage, note, predicts=not options.window)
        wanted = list(variants_of(plan, options))
        for name, chosen, mode in wanted:
            progress("laying out the variants", (len(acts) - 1) / len(wanted))
            acts.append(cast.act(name, chosen, mode))
        modes = [Mode.WARM, *[Mode.COLD] * options.cold] * options.rounds
        modes += [Mode.TIME_CALLS] * options.time_calls
        for done, mode in enumerate(modes):  # interleaved, so that drift hits all alike
            for act in acts:
                progress("measuring", done / len(modes))
                act.measure(stage, mode)

    variants = [act.variant for act in acts]
    whole = next(variant for variant in variants if variant.name == "plan")
    for tally in whole.tallies:
        if not any(
            t.suggestion is tally.suggestion and t.applied for v in variants for t in v.tallies
        ):
            note(f"suggestion {tally.suggestion.id} is not tested: no call of this trace fits it")
    plain = variants[0]
    if sum(plain.times()) > _BUSY * sum(plain.times("cpu_nanoseconds")) + _GRAIN_NS:
        note("the machine was busy: trust the CPU times, or replay again when it is idle")
    return _measured(stage, variants)


@dataclass
class _Act:
    variant: Variant
    assembled: Assembled
    mode: Mode = Mode.WARM
    bundled: Counter[int] | None = None  # transitions that each bundle saves

    def measure(self, stage: Stage, mode: Mode) -> None:
        variant, plan = self.variant, self.variant.plan
        if variant.problem:
            return
        try:
            run = stage.play(self.assembled, plan, mode | self.mode)
        except PlayError as error:
            variant.problem = str(error)
            return
        if plan:
            saved = self.bundled or Counter()
            variant.tallies = [
                replace(tally, applied=saved.get(tally.suggestion.id, tally.applied))
                for tally in read_tallies(plan, run.tallies)
            ]
            variant.folds = any(tally.applied for tally in variant.tallies)
        variant.fail_if_any(variant.tallies)
        if variant.problem:
            return
        if differing := stage.differences(self.assembled, run):
            first = differing[0]
            variant.problem = f"{len(differing):,} differ, first {first.name} (call {first.id})"
        elif run.totals.unexpected_ocalls != stage.unexpected_ocalls:
            variant.problem = "it made other OCalls"
        elif mode == Mode.TIME_CALLS:
            variant.call_times = call_times(self.assembled, run)
        else:
            (variant.cold_runs if mode == Mode.COLD else variant.runs).append(Run(*run.totals[:4]))


class _Cast:
    """Lays out the variants. Those without bundles all play the plain tape."""

    def __init__(
        self,
        trace: Trace,
        roots: Sequence[Call],
        stage: Stage,
        note: Callable[[str], None],
        *,
        predicts: bool,
    ) -> None:
        self._roots, self._stage, self._note = roots, stage, note
        self._recorded, self._predicts = Recorded(trace), predicts
        self._schedules: dict[tuple[Bundle, ...], Schedule] = {}

    def act(self, name: str, plan: Plan, mode: Mode) -> _Act:
        bundles = tuple(plan.bundles)
        if bundles not in self._schedules:
            self._schedules[bundles] = Schedule(self._recorded, self._roots, bundles)
            if cuts := self._settle_order(self._schedules[bundles]):
                self._note(f"{name}: graphs cut short to let another thread's calls in: {cuts:,}")
        schedule, assembled = self._schedules[bundles], self._stage.plain
        if schedule.instances:
            invalidators = {by.call for c in plan.caches.values() for by in c.invalidated_by}
            assembled = self._stage.assemble(schedule.entries(), invalidators)
        prediction = predict(self._recorded, plan, schedule.instances) if self._predicts else None
        saved = Counter[int]()
        for instance in schedule.instances:
            saved[instance.bundle.id] += len(instance.calls) - 1
        return _Act(Variant(name, plan, prediction=prediction), assembled, mode, saved)

    def _settle_order(self, schedule: Schedule) -> int:
        """Let graphs overtake other threads' calls only where that is seen to change no result."""
        cuts, stage = 0, self._stage
        while schedule.overtaking():
            gathered = stage.assemble([c for entry in schedule.entries() for c in calls_of(entry)])
            try:
                differing = stage.differences(gathered, stage.play(gathered))
                if not differing:
                    break
                suspects = schedule.overtaking(differing[0])[-1:]
            except PlayError:
                suspects = []
            suspects = suspects if suspects and cuts < _CAREFUL_CUTS else schedule.overtaking()
            schedule.cut(suspects)
            cuts += len(suspects)
        return cuts


def _measured(stage: Stage, variants: list[Variant]) -> Measured:
    def summary(calls: list[Call]) -> str:
        return f"{len(calls):,} of {', '.join(dict.fromkeys(call.name for call in calls))}"

    counts = {
        "calls_compared": len(stage.calls) - len(stage.unstable),
        "calls_unstable": len(stage.unstable),
        "calls_unlike_trace": len(stage.unlike_trace),
    }
    caveats = {
        "Calls that were not compared, since two plain replays differ on them": stage.unstable,
        "Calls on which the plain replay differs from the recording": stage.unlike_trace,
    }
    return Measured(
        variants,
        stage.backend,
        "the calls alone",
        f"the results of {counts['calls_compared']:,} ECalls",
        [f"{what}: {summary(calls)}." for what, calls in caveats.items() if calls],
        counts,
    )
