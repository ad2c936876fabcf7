"""Simulates a plan over a trace, and counts what each suggestion would save.

The recorded calls are fed one at a time, in order of their start, to a model of the engine that
follows "What happens to a call" in docs/plans.md. Nothing is executed: a simulated cache stores a
recorded call in place of its answer. On a hit, the outputs of that call are compared with those of
the call that hits, which shows where the plan would have given the program a stale answer.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

from callfold.edl import Field
from callfold.predict.accounts import (
    PRICE_OF_ANSWER,
    PRICE_OF_GRAPH,
    PRICE_OF_TRANSITION,
    Account,
)
from callfold.predict.asking_ahead import AskingLoop, PastLoops
from callfold.predict.graph_runs import GraphRun, Round, graph_runs_of
from callfold.predict.ocall_folding import OCallFolding
from callfold.predict.prefetching import run_getters
from callfold.predict.shares import Share
from callfold.predict.simulated_caches import Answer, InvalidatorTimes, Key, SimulatedCache
from callfold.predict.trace_index import TraceIndex, descendants
from callfold.store.plan.bundle_graph import BATCH, BundleGraph
from callfold.store.plan.bundle_rules import BundleRules, with_graphs
from callfold.store.plan.caches import Getter, Invalidator
from callfold.store.plan.plan import ASKING_NOW, Defer, Plan, Prefetch
from callfold.store.trace.calls import Call, Enclave
from callfold.store.trace.trace import Gap, Trace


@dataclass(frozen=True)
class Prediction:
    before: int  # the number of transitions without the plan
    # The key is a suggestion's id. An answer's first hit counts for the suggestion that stored it.
    shares: dict[int, Share]
    stale: list[Call]  # the calls that would have got an answer other than the recorded one
    late_failures: list[Call]  # the deferred or chained calls that did not end as expected

    @property
    def saved(self) -> int:
        return sum(share.saved for share in self.shares.values())

    @property
    def transitions(self) -> int:
        return self.before - self.saved


def predict(
    trace: Trace | TraceIndex,
    plan: Plan,
    graph_runs: Sequence[GraphRun] | None = None,
    *,
    deadlines: bool = False,
) -> Prediction:
    """Simulates every suggestion of the plan, enabled or not.

    `graph_runs` says which calls the bundles cover, and is found from the trace by default. With
    `deadlines`, the queue is also flushed when its oldest call has waited too long.
    """
    index = trace if isinstance(trace, TraceIndex) else TraceIndex(trace)
    if graph_runs is None:
        graph_runs = graph_runs_of(index.coverage.instances(plan.bundles), plan.patching)
    prediction = Prediction(len(index.entered), {s.id: Share() for s in plan.suggestions}, [], [])
    rules = with_graphs(plan)
    bundled = {call: graph_run for graph_run in graph_runs for call in graph_run.calls}
    for enclave, calls in index.outermost.items():
        if enclave.layout and enclave.layout.digest == plan.interface:
            engine = _Engine(index, rules, enclave, prediction, deadlines=deadlines)
            engine.run(calls, bundled)
    _share_engine_overhead(prediction, plan)
    return prediction


def _share_engine_overhead(prediction: Prediction, plan: Plan) -> None:
    """Divides the remaining transitions among the suggestions, as `Share.engine_calls`.

    Each suggestion other than a bundle gets a part in proportion to the calls that it saves or
    makes switchless. The transitions of the bundles' own graphs are left out.
    """
    graphs = sum(prediction.shares[bundle.id].graphs for bundle in plan.bundles)
    shares = [prediction.shares[s.id] for s in plan.suggestions if s not in plan.bundles]
    handled = [max(share.saved, 0) + share.hot.total() for share in shares]
    for share, own in zip(shares, handled, strict=True):
        share.engine_calls = (prediction.transitions - graphs) * own / max(sum(handled), 1)


@dataclass(slots=True)
class _CallRules:
    """Everything that the plan says about one ECall or OCall."""

    is_affected: bool = True  # false if no rule concerns the call, which allows a fast path
    roleless_pointers: Sequence[Field] = ()  # its `user_check` pointers that the hints give no role
    answers: SimulatedCache | None = None
    is_memoized: bool = False
    invalidates: list[tuple[SimulatedCache, Invalidator]] = field(default_factory=list)
    prefetch: Prefetch | None = None
    account: Account = field(default_factory=Account)  # is charged for that prefetch's getters
    defer: Defer | None = None
    hot: Share | None = None  # the share of the switchless suggestion that names the call
    keeps_memory: bool = False
    can_be_undone: bool = False

    def is_opaque(self, call: Call) -> bool:
        """Whether the call passes a pointer to memory of which the engine knows nothing."""
        return bool(self.roleless_pointers) and any(map(call.input, self.roleless_pointers))


def _rules(
    bundle_rules: BundleRules, enclave: Enclave, shares: Mapping[int, Share]
) -> dict[str, _CallRules]:
    assert enclave.layout
    signatures = enclave.layout.by_name
    plan, caches, undo = bundle_rules
    named = {by.call for each in caches.values() for by in each.invalidated_by}
    named.update(call for suggestion in plan.suggestions for call in suggestion.calls)
    named.update(s.name for n, s in enumerate(enclave.layout.ecalls) if n == enclave.runtime_ecall)
    rules: dict[str, _CallRules] = defaultdict(_CallRules)
    for name, signature in signatures.items():
        pointers = (p for p in signature.parameters if p.is_unchecked)
        roleless_pointers = [p for p in pointers if (name, p.name) not in plan.identities]
        rules[name] = _CallRules(name in named or bool(signature.unknown), roleless_pointers)
    for name, each in caches.items():
        answers = rules[name].answers = SimulatedCache(each, signatures[name])
        for by in each.invalidated_by:
            rules[by.call].invalidates.append((answers, by))
    for name in undo:
        rules[name].can_be_undone = True
    for memo in plan.memos:
        rules[memo.call].is_memoized = True
    for prefetch in plan.prefetches:
        rules[prefetch.after].prefetch = prefetch
    for defer in plan.defers:
        for name in defer.calls:
            rules[name].defer = defer
        for name in defer.keep_memory:
            rules[name].keeps_memory = rules[name].is_affected = True
    for switchless in plan.switchless:
        for name in switchless.ecalls:
            rules[name].hot = shares[switchless.id]
    return rules


def _copied_sizes(call: Call) -> dict[str, int]:
    """Returns the size of each buffer that the call's bridge copies to the enclave's heap."""
    buffers = ((p, p.buffer) for p in call.parameters if p.buffer and p.buffer.copied)
    found = {p.name: call.contents(p, after=not buffer.inward) for p, buffer in buffers}
    return {name: contents.size for name, contents in found.items() if contents}


def _reserved_bytes(made: Collection[Call]) -> int:
    """Returns the space for the outputs of a graph's calls. Each gets what its largest needs."""
    sizes: dict[tuple[str, str], list[int]] = defaultdict(list)
    for call in made:
        for p in call.parameters:
            if p.buffer and p.buffer.outward and (found := call.contents(p, after=True)):
                sizes[call.name, p.name].append(found.size)
    return sum(len(each) * max(each) for each in sizes.values())


class _Engine:
    """A model of the engine for one enclave, with its queue and caches."""

    def __init__(
        self,
        index: TraceIndex,
        bundle_rules: BundleRules,
        enclave: Enclave,
        prediction: Prediction,
        *,
        deadlines: bool,
    ) -> None:
        plan = bundle_rules.plan
        self._index, self._enclave, self._prediction = index, enclave, prediction
        self._rules = _rules(bundle_rules, enclave, prediction.shares)
        self._caches = {name: rule.answers for name, rule in self._rules.items() if rule.answers}
        self._capacity = min((defer.capacity for defer in plan.defers), default=0)
        waits = [defer.deadline_us for defer in plan.defers if defer.deadline_us and deadlines]
        self._deadline_ns = 1000 * min(waits, default=0)
        self._queue: list[tuple[Call, _CallRules]] = []
        self._flush_owner = Share()  # the defer that queued the last call pays for the next flush
        self._now = 0
        self._last_succeeded = False  # whether the last ECall to return succeeded
        self._latest: dict[str, Call] = {}  # the program's latest call of each cached ECall
        # The last successful call of each ECall, whose buffers must have fitted in the enclave's
        # heap. A `keep_memory` call clears this.
        self._fitted_in_heap: dict[str, Call] = {}
        self._invalidators: list[Call] = []  # in the order in which they invalidated
        # Each pair is a call whose answer was cached, and a call that hit it but whose recorded
        # outputs differ or that a cache could not have stood in for.
        self._mismatches: list[tuple[Call, Call]] = []
        self._asking: AskingLoop | None = None
        self._past_loops: PastLoops = {}
        self._loop_accounts: dict[tuple[BundleGraph, int], Account] = defaultdict(Account)
        self._n_calls = 0  # the program's ECalls so far, without those nested in an OCall
        self._ocalls = OCallFolding(plan, prediction.shares, prediction.late_failures)

    def run(self, calls: Sequence[Call], bundled: Mapping[Call, GraphRun]) -> None:
        rules, queue, gaps = self._rules, self._queue, self._index.gaps(self._enclave)
        for call in calls:
            self._now = call.start
            if gaps and call in gaps:
                self._cross(gaps[call])
            if call in bundled:
                if call is bundled[call].calls[0]:
                    self._run_bundled(bundled[call])
                continue
            rule = rules[call.name]
            if rule.is_affected or queue or call.children or call.status != 0:
                self._arrive(call, rule)
            else:
                self._n_calls += 1
                self._last_succeeded = True
        self._flush()
        self._ocalls.finish()
        invalidator_times = cache(self._invalidator_times)
        for source, call in self._mismatches:
            # If either call raced with an invalidator, the trace cannot show that the hit is stale.
            times = invalidator_times(call.name)
            if not (times.overlaps(source) or times.overlaps(call)):
                self._prediction.stale.append(call)

    def _invalidator_times(self, name: str) -> InvalidatorTimes:
        names = {by.call for by in self._caches[name].cache.invalidated_by}
        spans = [(call.start, call.end) for call in self._invalidators if call.name in names]
        for gap in self._index.trace.gaps:
            spans += (span for each in names for span in gap.spans.get(each, ()))
        return InvalidatorTimes(spans)

    def _cross(self, gaps: Sequence[Gap]) -> None:
        """Empties each cache that the calls which the trace leaves out may have invalidated."""
        for gap in gaps:
            for answers in self._caches.values():
                invalidators = answers.cache.invalidated_by
                if gap.empties_caches or any(by.call in gap.spans for by in invalidators):
                    answers.clear()

    def _arrive(self, call: Call, rule: _CallRules) -> None:
        """Handles one call of the program by the first rule of docs/plans.md that applies."""
        function = call.function
        if self._queue and 0 < self._deadline_ns < call.start - self._queue[0][0].start:
            self._flush()
        if rule.answers:
            self._latest[call.name] = call
        if function.kind == "ocall" or call.missing_parent is not None:
            self._apply_effects(call)
            return
        self._count_call(rule)
        if function.is_unknown_ecall:
            self._flush()
            self._empty_caches()
            self._fitted_in_heap.clear()
            self._last_succeeded = call.status == 0
        elif self._is_served(call, rule) or (self._asking and self._ask(self._asking, call, rule)):
            return
        elif not function.fits_runtime:
            self._flush()
            self._ocalls.enter(call)
            self._run_unqueued(call, rule)
        elif rule.defer and self._may_defer(call, rule, rule.defer):
            self._enqueue(call, rule, rule.defer)
        else:
            prefetch = None if rule.account.is_resting else rule.prefetch
            self._ocalls.enter(None if self._queue or prefetch else call)
            if self._queue:
                self._run_queue()
            elif prefetch:
                self._prediction.shares[prefetch.id].graphs += 1
            self._run_unqueued(call, rule)

    def _count_call(self, rule: _CallRules) -> None:
        """Counts an ECall of the program, and begins or ends the rest of its prefetch."""
        self._n_calls += 1
        if rule.prefetch:
            rule.account.rests(self._n_calls)

    def _may_defer(self, call: Call, rule: _CallRules, defer: Defer) -> bool:
        """Whether the queue has space for the call, and the call is sure to succeed later."""
        if not self._last_succeeded or len(self._queue) >= self._capacity or rule.is_opaque(call):
            return False
        if call.name not in defer.needs_memory:
            return True
        earlier = self._fitted_in_heap.get(call.name)
        proven_sizes = _copied_sizes(earlier) if earlier else {}
        return all(size <= proven_sizes.get(name, 0) for name, size in _copied_sizes(call).items())

    def _empty_caches(self) -> None:
        for answers in self._caches.values():
            answers.clear()

    def _run_bundled(self, graph_run: GraphRun) -> None:
        """Simulates one run of a bundle's graph, and the program's own calls that it covers."""
        graph, made = graph_run.graph, set(graph_run.made)
        account = self._loop_accounts[graph, len(graph_run.rounds).bit_length()]
        if graph.makes_calls:
            self._run_graph(graph, graph_run.rounds[:BATCH], Account())
        elif graph.bundle.form != ASKING_NOW:
            self._asking = AskingLoop(graph_run, self._past_loops, account)
        elif not account.rests(self._n_calls):
            self._run_graph(graph, graph_run.rounds[:BATCH], account)
            account.charge(self._n_calls, PRICE_OF_TRANSITION + PRICE_OF_GRAPH)
        share = self._prediction.shares[graph.bundle.id]
        share.bundled += len(made)
        output_bytes = _reserved_bytes(made)
        share.output_bytes += output_bytes
        share.most_output_bytes = max(share.most_output_bytes, output_bytes)
        for call in graph_run.calls:
            self._now, rule = call.start, self._rules[call.name]
            if call not in made:
                self._arrive(call, rule)
                continue
            share.save(call.name)
            self._count_call(rule)
            if rule.answers:
                self._latest[call.name] = call
        self._asking = None

    def _ask(self, asking: AskingLoop, call: Call, rule: _CallRules) -> bool:
        """Runs the loop's graph if that is due, now that no cache has answered `call`.

        Returns True if `call` then needs no transition of its own.
        """
        had_run, rounds = asking.has_run, []
        if not had_run and asking.account.rests(self._n_calls):
            self._asking = None
        elif not had_run:
            rounds = asking.rounds_at_first_miss(self._is_cached)
        elif rule.answers and not rule.is_opaque(call):
            rounds = asking.rounds_at_later_miss(call)
        if not rounds:
            return False
        self._run_graph(asking.graph, rounds, asking.account)
        if had_run or not rule.defer:
            asking.account.charge(self._n_calls, PRICE_OF_TRANSITION + PRICE_OF_GRAPH)
            return self._is_served(call, rule)
        # A call that would be queued runs in the graph's transition instead. That transition counts
        # as the call's own, so the bundle does not pay for it.
        self._prediction.shares[asking.graph.bundle.id].save(call.name)
        self._run_unqueued(call, rule)
        return True

    def _run_graph(self, graph: BundleGraph, rounds: Sequence[Round], account: Account) -> None:
        self._ocalls.enter(None)
        if self._queue:
            self._run_queue()
        owner, share = graph.bundle.id, self._prediction.shares[graph.bundle.id]
        names = (call.name for each in rounds for call in each.values())
        share.save(next(names, graph.steps[0].call), -1)
        share.graphs += 1
        self._last_succeeded = True
        for step, call in (pair for each in rounds for pair in each.items()):
            rule = self._rules[call.name]
            if step in graph.asked:
                share.fetched[call.name] += 1
                account.charge(self._n_calls, PRICE_OF_ANSWER)
                if rule.answers and call.is_cacheable and not rule.is_opaque(call):
                    known = rule.answers.peek(call.inputs())
                    source = (known and known.source) or call
                    rule.answers.keep(call.inputs(), Answer(owner, source, account))
            else:
                self._apply_effects(call)
                if rule.can_be_undone:
                    self._run_getters(call, rule)

    def _is_cached(self, call: Call) -> bool:
        """Whether the engine would find the call's answer cached, going by a past loop's log.

        The log keeps no input buffers, so a call that has one never counts as cached.
        """
        answers = self._rules[call.name].answers
        has_inputs = any(p.buffer and p.buffer.inward for p in call.parameters)
        return bool(answers and not has_inputs and answers.peek(call.inputs()))

    def _is_served(self, call: Call, rule: _CallRules) -> bool:
        """Answers the call from its cache if possible, and returns whether it did."""
        answers = rule.answers
        return bool(answers and not rule.is_opaque(call) and self._look_up(call, rule, answers))

    def _look_up(self, call: Call, rule: _CallRules, answers: SimulatedCache) -> bool:
        """Counts a hit or a miss, and returns True for a hit."""
        answer = answers.find(call.inputs())
        if not answer:
            self._prediction.shares[answers.cache.owner].misses += 1
            return False
        share = self._prediction.shares[answer.owner]
        share.save(call.name)
        for nested in descendants(call) if call.children else ():
            share.save(nested.name, not nested.function.synchronises)
        share.hits[call.name] += 1
        if answer.account:
            share.used[call.name] += 1
            answer.account.credit()
        answer.account, source = None, answer.source or call
        if rule.is_memoized:
            # The memoization would have stored this call anyway, so later hits count for it.
            answer.owner = answers.cache.owner
        if not call.is_cacheable or (source is not call and source.outputs() != call.outputs()):
            self._mismatches.append((source, call))
        return True

    def _enqueue(self, call: Call, rule: _CallRules, defer: Defer) -> None:
        self._queue.append((call, rule))
        share, told = self._prediction.shares[defer.id], defer.results[call.name] or 0
        self._flush_owner = share
        share.save(call.name)
        share.queued[call.name] += 1
        if call.status != 0 or (call.signed_result != told and call.name not in defer.ignored):
            self._prediction.late_failures.append(call)
        if rule.keeps_memory:
            self._fitted_in_heap.clear()
        self._invalidate(call, rule, None if call.name in defer.ignored else told)

    def _flush(self) -> None:
        if self._queue:
            self._flush_owner.save(self._queue[-1][0].name, -1)
            self._ocalls.enter(None)
            self._run_queue()

    def _run_queue(self) -> None:
        self._flush_owner.graphs += 1
        for call, rule in self._queue:
            self._run(call, rule)
        self._queue.clear()

    def _run_unqueued(self, call: Call, rule: _CallRules) -> None:
        """Runs a call without deferring it.

        If it succeeds, its buffers fitted in the enclave's heap. So later calls with buffers no
        larger may be deferred without the risk of running out of memory unnoticed."""
        if call.status == 0:
            self._fitted_in_heap[call.name] = call
        self._run(call, rule)
        if rule.hot and call.function.fits_runtime:
            rule.hot.hot[call.name] += 1

    def _run(self, call: Call, rule: _CallRules) -> None:
        self._apply_effects(call)
        if rule.answers and call.is_cacheable and not rule.is_opaque(call):
            rule.answers.keep(call.inputs(), Answer(rule.answers.cache.owner, call))
        if rule.prefetch:
            self._run_getters(call, rule)

    def _run_getters(self, call: Call, rule: _CallRules) -> None:
        if rule.prefetch and call.is_foldable and not rule.account.is_resting:
            fetch = partial(self._fetch, rule.prefetch.id, rule.account)
            run_getters(self._index, rule.prefetch, call, self._latest, fetch)

    def _fetch(self, owner: int, account: Account, getter: Getter, key: Key) -> Call | None:
        """Stores a prefetched answer, and returns a recorded call that shows it, if any does."""
        answers, share = self._caches[getter.call], self._prediction.shares[owner]
        share.fetched[getter.call] += 1
        account.charge(self._n_calls, PRICE_OF_ANSWER)
        # No invalidator has dropped a cached answer, so the getter is taken to give it again. If
        # the trace shows another answer later, that hit is rightly reported as stale.
        known = answers.peek(key)
        source = known.source if known else None
        source = source or self._index.next_answer(self._enclave, getter.call, key, self._now)
        answers.keep(key, Answer(owner, source, account))
        return source

    def _apply_effects(self, root: Call) -> None:
        """Updates the caches and counts for a call that has run, and for the calls nested in it."""
        if root.function.kind == "ecall":
            self._last_succeeded = root.status == 0
            if root.children and root.is_root:
                self._ocalls.fold(root)
        for call in (root, *descendants(root)) if root.children else (root,):
            rule = self._rules[call.name]
            if rule.answers and call is not root:
                self._latest[call.name] = call
            if rule.keeps_memory:
                self._fitted_in_heap.clear()
            if call.status != 0 and call.function.kind == "ecall":
                self._empty_caches()
            if rule.invalidates:
                self._invalidate(call, rule, call.signed_result if call.status == 0 else None)

    def _invalidate(self, call: Call, rule: _CallRules, result: int | None) -> None:
        self._invalidators.append(call)
        for answers, by in rule.invalidates:
            if answers.entries:
                answers.invalidate(by, call, result)
