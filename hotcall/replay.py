"""Replays a trace's calls with and without a plan: results first, then time."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median_low

from callfold.errors import CallfoldError
from callfold.hotcall.assembler import Assembled, assemble
from callfold.hotcall.compiler import Program, TooLargeError, compile_bundle
from callfold.hotcall.handles import Handles
from callfold.hotcall.outcomes import Outcome, agrees_with_trace, read_outcomes
from callfold.hotcall.replayable import check_replayable, root_calls, with_nested
from callfold.hotcall.runner import Player, PlayError
from callfold.hotcall.schedule import Entry, Schedule, calls_of
from callfold.hotcall.tape import Totals
from callfold.store import Bundle, Call, Memo, Plan, Trace
from callfold.store.coverage import cache_hits, only_interface

_CAREFUL_CUTS = 8


@dataclass
class Variant:
    name: str
    folds: bool = True  # false if the plan gave it nothing to do, so that it shows nothing
    runs: list[Totals] = field(default_factory=list)
    problem: str = ""  # how its results differ from the plain replay's; it is then not timed

    def median(self, figure: str) -> int:
        return int(median_low(getattr(run, figure) for run in self.runs))


@dataclass(frozen=True)
class Replay:
    variants: list[Variant]  # the plain one first
    calls: int  # ECalls compared in each run
    unstable: list[Call]  # not compared, since two plain replays differ on them
    unlike_trace: list[Call]  # the plain replay differs from the recording


def replay(
    trace: Trace,
    plan: Plan,
    *,
    rounds: int = 5,
    window: tuple[int, int] | None = None,
    note: Callable[[str], None] = lambda _: None,
) -> Replay:
    """Every call is made and checked. `window`, in the trace's time, limits what is measured."""
    if trace.partial:
        raise CallfoldError(
            f"a replay needs every call since the enclave's creation ({'; '.join(trace.partial)})"
        )
    trace = only_interface(trace, plan.interface)
    roots = root_calls(trace)
    start, end = window or (0, roots[-1].start)
    if not any(start <= call.start <= end for call in roots):
        raise CallfoldError("the trace has no ECall in that stretch of time")
    with tempfile.TemporaryDirectory(prefix="callfold-") as folder:
        stage = _Stage(roots, (start, end), Player(roots, Path(folder)))
        enclaves = dict.fromkeys(call.function.enclave for call in roots)
        for path, urts in dict.fromkeys((enclave.path, enclave.urts) for enclave in enclaves):
            note(f"loading {path} with {urts}")
        has_runtime = all(enclave.runtime_ecall is not None for enclave in enclaves)
        if not has_runtime:
            note("no hotcall_enter was found in the enclave, so only memoization is replayed")

        plain = stage.assemble(roots)
        stage.set_reference(plain)
        schedule = Schedule(trace, roots, stage.compile(plan.bundles) if has_runtime else [])
        _settle_order(stage, schedule, note)
        for bundle in plan.bundles if has_runtime else []:
            if not any(instance.bundle is bundle for instance in schedule.instances):
                note(f"suggestion {bundle.id} is not tested: no calls fit its lines and values")
        cached = [memo for memo in plan.memos if any(cache_hits(memo, trace.calls, set()))]
        for memo in plan.memos:
            if memo not in cached:
                note(f"suggestion {memo.id} is not tested: no call would be answered from it")

        tapes = {"plain": plain}
        if has_runtime:
            tapes["switchless"] = stage.assemble(roots, hot=True)
            tapes["bundled"] = stage.assemble(schedule.entries())
        tapes["memoized"] = stage.assemble(roots, plan.memos)
        if has_runtime:
            tapes["plan"] = stage.assemble(schedule.entries(), plan.memos)
            tapes["plan, hot"] = stage.assemble(schedule.entries(), plan.memos, hot=True)

        folds = {"bundled": bool(schedule.instances), "memoized": bool(cached)}
        folds["plan"] = folds["plan, hot"] = any(folds.values())
        variants = [Variant(name, folds.get(name, True)) for name in tapes]
        for _ in range(rounds):  # interleaved, so that the machine's drift hits all alike
            for variant in variants:
                if not variant.problem:
                    stage.measure(variant, tapes[variant.name])
    return Replay(
        variants, len(stage.calls) - len(stage.unstable), stage.unstable, stage.unlike_trace
    )


def _settle_order(stage: "_Stage", schedule: Schedule, note: Callable[[str], None]) -> None:
    """Let graphs overtake other threads' calls only where that is seen to change no result."""
    cuts = 0
    while schedule.overtaking():
        gathered = [call for entry in schedule.entries() for call in calls_of(entry)]
        try:
            differing = stage.differences(stage.assemble(gathered))[1]
            if not differing:
                break
            suspects = schedule.overtaking(differing[0])[-1:]
        except PlayError:
            suspects = []
        suspects = suspects if suspects and cuts < _CAREFUL_CUTS else schedule.overtaking()
        schedule.cut(suspects)
        cuts += len(suspects)
    if cuts:
        note(f"graphs cut short where another thread's calls had to come in between: {cuts:,}")


class _Stage:
    """What the variants share: the calls, their handles, and the plain replay's results."""

    def __init__(self, roots: Sequence[Call], window: tuple[int, int], player: Player) -> None:
        self.calls = [call for root in roots for call in with_nested(root)]
        self.unstable: list[Call] = []
        self.unlike_trace: list[Call] = []
        self._handles = Handles(self.calls)
        check_replayable(self.calls, self._handles)
        self._window = window
        self._player = player
        self._programs: dict[Bundle, Program] = {}
        self._reference: dict[Call, Outcome] = {}
        self._unexpected_ocalls = 0

    def compile(self, bundles: Sequence[Bundle]) -> Sequence[Bundle]:
        layout = self.calls[0].function.enclave.layout
        assert layout
        for bundle in bundles:
            try:
                self._programs[bundle] = compile_bundle(bundle, layout)
            except TooLargeError as error:
                raise CallfoldError(f"suggestion {bundle.id} is too large for one graph") from error
        return bundles

    def assemble(
        self, entries: Sequence[Entry], memos: Sequence[Memo] = (), *, hot: bool = False
    ) -> Assembled:
        start, end = self._window
        inside = [
            index
            for index, entry in enumerate(entries)
            if calls_of(entry)[0].start <= end and calls_of(entry)[-1].start >= start
        ]
        measured = range(inside[0], inside[-1] + 1)
        return assemble(entries, measured, self._handles, self._programs, memos, hot=hot)

    def set_reference(self, plain: Assembled) -> None:
        try:
            totals, self._reference = self._play(plain)
            self._unexpected_ocalls = totals.unexpected_ocalls
            self.unstable = self.differences(plain)[1]
        except PlayError as error:
            raise CallfoldError(f"the plain replay failed: {error}") from error
        for call in self.unstable:
            del self._reference[call]
        stable = self._reference.items()
        self.unlike_trace = [
            call for call, outcome in stable if not agrees_with_trace(call, outcome)
        ]

    def differences(self, assembled: Assembled) -> tuple[Totals, list[Call]]:
        totals, outcomes = self._play(assembled)
        return totals, [call for call, known in self._reference.items() if outcomes[call] != known]

    def measure(self, variant: Variant, assembled: Assembled) -> None:
        try:
            totals, differing = self.differences(assembled)
        except PlayError as error:
            variant.problem = str(error)
            return
        if differing:
            first = differing[0]
            variant.problem = f"{len(differing):,} differ, first {first.name} (call {first.id})"
        elif totals.unexpected_ocalls != self._unexpected_ocalls:
            variant.problem = "it made other OCalls"
        else:
            variant.runs.append(totals)

    def _play(self, assembled: Assembled) -> tuple[Totals, dict[Call, Outcome]]:
        tape = self._player.play(assembled.tape)
        return tape.totals, read_outcomes(tape, assembled.placed, self.calls, self._handles)
