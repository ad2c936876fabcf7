"""Replays a trace's calls with and without a plan, and times each variant whose results agree."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from callfold.errors import CallfoldError
from callfold.garbage_collector import without_collection
from callfold.hotcall.replay.baseline import Baseline, call_times
from callfold.hotcall.replay.call_order import CallOrder, calls_of
from callfold.hotcall.replay.fidelity import RANDOM, giving_addresses, names
from callfold.hotcall.replay.image.assembler import Assembled
from callfold.hotcall.replay.image.memory_image import Mode
from callfold.hotcall.replay.measures import Measured, Run, Variant
from callfold.hotcall.replay.player import Player, PlayError
from callfold.hotcall.replay.replay_options import ReplayOptions, variants_of
from callfold.hotcall.replay.replayable import NotReplayableError, listed, root_calls
from callfold.hotcall.run.tally import read_tallies
from callfold.paths import cache_dir
from callfold.predict.coverage import only_interface
from callfold.predict.graph_runs import GraphRun
from callfold.predict.prediction import predict
from callfold.predict.trace_index import TraceIndex
from callfold.progress import Progress
from callfold.store import Bundle, Call, Plan, Trace
from callfold.store.plan.plan import AnswerAhead, Guess, Origin, Patching

_MAX_SINGLE_CUTS = 8  # after this many, all graphs that overtake another thread are cut at once
# The machine counts as busy if the elapsed time exceeds the CPU time by this ratio and margin.
_BUSY_RATIO, _BUSY_MARGIN_NS = 1.2, 1_000_000


def replay_calls(
    trace: Trace,
    plan: Plan,
    options: ReplayOptions,
    note: Callable[[str], None],
    progress: Progress,
) -> Measured:
    """Measures each variant of the plan. Calls outside the window are checked but not timed."""
    trace = only_interface(trace, plan.interface)
    roots = root_calls(trace)
    start, end = options.window or (0, roots[-1].start)
    if not any(start <= call.start <= end for call in roots):
        raise CallfoldError("the trace has no ECall in that time window")
    enclaves = dict.fromkeys(call.function.enclave for call in roots)
    for path, urts in dict.fromkeys((enclave.path, enclave.urts) for enclave in enclaves):
        is_ours = Path(path).resolve().is_relative_to(cache_dir().resolve())
        note(f"loading {'the enclave that callfold built' if is_ours else path} with {urts}")
    if any(enclave.runtime_ecall is None for enclave in enclaves):
        note("no hotcall_enter was found in the enclave, so only memoization is replayed")
        plan = replace(plan, suggestions=tuple(plan.memos), patching=Patching())
        options = replace(options, hot=False)

    unjudged = [bundle for bundle in plan.bundles if not bundle.is_judged]
    for why in dict.fromkeys(bundle.note for bundle in unjudged):
        ids = [str(bundle.id) for bundle in unjudged if bundle.note == why]
        # The note begins by saying that the source was not read, and ends in the cause.
        cause = why.partition(": ")[2] or "the plan has no graph from the source"
        note(f"a patch may save less than the replay of bundle {listed(ids)}: {cause}")

    with tempfile.TemporaryDirectory(prefix="callfold-") as folder, without_collection():
        progress("replaying the calls as they were")
        answers = (fold for fold in plan.ocall_folds if isinstance(fold, AnswerAhead))
        unread = dict(pair for answer in answers for pair in answer.overwritten.items())
        baseline = Baseline(roots, (start, end), Player(roots, Path(folder)), unread)
        runners = [_VariantRunner(Variant("plain"), baseline.plain)]
        builder = _VariantBuilder(trace, roots, baseline, note, predicts=not options.window)
        wanted = list(variants_of(plan, options))
        for name, chosen, mode in wanted:
            progress("laying out the variants", (len(runners) - 1) / len(wanted))
            runners.append(builder.build(name, chosen, mode))
        one_round = [Mode.WARM, Mode.COLD] if options.cold else [Mode.WARM]
        modes = one_round * options.rounds
        if options.time_calls:
            modes.append(Mode.TIME_CALLS)
        # The variants take turns, so that a drift in the machine's speed affects all of them alike.
        for done, mode in enumerate(modes):
            for runner in runners:
                progress("measuring", done / len(modes))
                runner.measure(baseline, mode)
            # The first two plain replays may have agreed by chance, and the plan is not to blame.
            if problem := runners[0].variant.problem:
                raise NotReplayableError(f"the plain replay does not repeat: {problem}. {RANDOM}")

    variants = [runner.variant for runner in runners]
    whole = next(variant for variant in variants if variant.name == "plan")
    for tally in whole.tallies:
        if not any(
            t.suggestion is tally.suggestion and t.applied for v in variants for t in v.tallies
        ):
            note(f"suggestion {tally.suggestion.id} is not tested: no call of this trace fits it")
    for name, result in plan.told_results.items():
        note(f"{name} may return {result} in place of its result: test the program itself on that")
    plain = variants[0]
    if sum(plain.times()) > _BUSY_RATIO * sum(plain.times("cpu_nanoseconds")) + _BUSY_MARGIN_NS:
        note("the machine was busy: trust the CPU times, or replay again when it is idle")
    return _measured(baseline, variants)


@dataclass
class _VariantRunner:
    """Plays one variant's memory image, and collects the results in the `Variant`."""

    variant: Variant
    assembled: Assembled
    mode: Mode = Mode.WARM

    def measure(self, baseline: Baseline, mode: Mode) -> None:
        variant, plan = self.variant, self.variant.plan
        if variant.problem:
            return
        try:
            run = baseline.play(self.assembled, plan, mode | self.mode)
        except PlayError as error:
            variant.problem = str(error)
            return
        if plan:
            variant.tallies = read_tallies(plan, plan.suggestions, run.tallies)
            variant.folds = any(tally.applied for tally in variant.tallies)
        variant.fail_if_any(variant.tallies)
        if variant.problem:
            return
        if differing := baseline.differences(self.assembled, run, plan):
            first = differing[0]
            variant.problem = f"{len(differing):,} differ, first {first.name} (call {first.id})"
        elif run.totals.unexpected_ocalls != baseline.unexpected_ocalls:
            variant.problem = "it made other OCalls"
        elif mode == Mode.TIME_CALLS:
            variant.call_times = call_times(self.assembled, run)
        else:
            totals = run.totals
            runs = variant.cold_runs if mode == Mode.COLD else variant.runs
            runs.append(
                Run(
                    totals.nanoseconds, totals.cpu_nanoseconds, totals.transitions, totals.crossings
                )
            )


class _VariantBuilder:
    """Lays out each variant and predicts its saving.

    Variants without bundles share the plain replay's memory image.
    """

    def __init__(
        self,
        trace: Trace,
        roots: Sequence[Call],
        baseline: Baseline,
        note: Callable[[str], None],
        *,
        predicts: bool,
    ) -> None:
        self._roots, self._baseline, self._note = roots, baseline, note
        self._index, self._predicts = TraceIndex(trace), predicts
        self._orders: dict[tuple[Bundle, ...], CallOrder] = {}

    def build(self, name: str, plan: Plan, mode: Mode) -> _VariantRunner:
        bundles = tuple(plan.bundles)
        if bundles not in self._orders:
            self._orders[bundles] = CallOrder(self._index, self._roots, plan)
            if cuts := self._settle_order(self._orders[bundles]):
                self._note(
                    f"{name}: {cuts:,} of the bundles' runs were cut short, since the trace has "
                    "another thread's calls in their middle"
                )
        entries = self._orders[bundles].entries()
        graph_runs = [entry for entry in entries if isinstance(entry, GraphRun)]
        assembled = self._baseline.assemble(entries) if graph_runs else self._baseline.plain
        is_modelled = not any(isinstance(s, Guess | Origin) for s in plan.suggestions)
        prediction = None
        if self._predicts and is_modelled:
            prediction = predict(self._index, plan, graph_runs)
        return _VariantRunner(Variant(name, plan, prediction=prediction), assembled, mode)

    def _settle_order(self, order: CallOrder) -> int:
        """Cuts graphs until overtaking other threads changes no result, and counts the cuts.

        The calls are replayed in the new order without a plan. If a result differs, the last
        overtaking graph that starts before that call ends is cut, and the test is repeated.
        """
        cuts, baseline = 0, self._baseline
        while order.overtaking():
            reordered = baseline.assemble([c for entry in order.entries() for c in calls_of(entry)])
            try:
                differing = baseline.differences(reordered, baseline.play(reordered))
                if not differing:
                    break
                suspects = order.overtaking(differing[0])[-1:]
            except PlayError:
                suspects = []
            if not suspects or cuts >= _MAX_SINGLE_CUTS:
                suspects = order.overtaking()
            order.cut(suspects)
            cuts += len(suspects)
        return cuts


def _measured(baseline: Baseline, variants: list[Variant]) -> Measured:
    def summary(calls: list[Call]) -> str:
        return f"{len(calls):,} of {names(calls)}"

    unstable = dict.fromkeys(call.name for call in baseline.unstable)
    is_mostly_unstable = 2 * len(baseline.unstable) > len(baseline.calls)
    for variant in variants:
        rewrites = variant.plan.suggestions if variant.plan else ()
        folded = {name for rewrite in rewrites for name in rewrite.calls}
        variant.not_compared = [name for name in unstable if is_mostly_unstable or name in folded]

    counts = {
        "calls_compared": len(baseline.calls) - len(baseline.unstable),
        "calls_unstable": len(baseline.unstable),
        "calls_unlike_trace": len(baseline.unlike_trace),
    }
    caveats = {
        "Calls that were not compared, since two plain replays differ on them": baseline.unstable,
        "Calls on which the plain replay differs from the recording": baseline.unlike_trace,
        "OCalls that gave the enclave an address of the host's, whose memory was not compared": (
            giving_addresses(baseline.calls)
        ),
    }
    of_all = f" of {len(baseline.calls):,}" if baseline.unstable else ""
    return Measured(
        variants,
        baseline.backend,
        "the calls alone",
        f"the results of {counts['calls_compared']:,}{of_all} ECalls",
        [f"{what}: {summary(calls)}." for what, calls in caveats.items() if calls],
        counts,
        is_incomplete=bool(baseline.unstable or baseline.unlike_trace),
    )
