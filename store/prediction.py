"""Runs a plan over a trace, by the rules of docs/plans.md, and counts what it would save."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

from callfold.edl import Field
from callfold.store.answers import Answer, Answers, Key, Races
from callfold.store.calls import Call, Enclave
from callfold.store.coverage import Instance
from callfold.store.fetching import run_getters
from callfold.store.plan import Defer, Plan, Prefetch
from callfold.store.plan_caches import Getter, Invalidator
from callfold.store.recorded import Recorded, descendants
from callfold.store.trace import Trace


@dataclass
class Share:
    """What one suggestion does. Calls are counted by name."""

    saved: int = 0  # transitions
    bundled: int = 0  # calls
    graphs: int = 0  # transitions that were its bundle, or took its deferred calls or getters
    passed: float = 0  # its part of the transitions that stay, all of which pass the engine
    misses: int = 0
    hits: Counter[str] = field(default_factory=Counter)
    fetched: Counter[str] = field(default_factory=Counter)
    used: Counter[str] = field(default_factory=Counter)  # fetched answers that were asked for
    queued: Counter[str] = field(default_factory=Counter)
    hot: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class Prediction:
    before: int  # transitions
    shares: dict[int, Share]  # by suggestion; an answer's first hit goes to the one that stored it
    stale: list[Call]  # that would have got another answer than the recorded one
    late_failures: list[Call]  # deferred, and did not end as the program was told

    @property
    def saved(self) -> int:
        return sum(share.saved for share in self.shares.values())

    @property
    def transitions(self) -> int:
        return self.before - self.saved


def predict(
    trace: Trace | Recorded,
    plan: Plan,
    instances: Sequence[Instance] | None = None,
    *,
    deadlines: bool = False,
) -> Prediction:
    """Applies every suggestion, on or off. The calls arrive one by one, in order of their start."""
    recorded = trace if isinstance(trace, Recorded) else Recorded(trace)
    if instances is None:
        instances = recorded.coverage.instances(plan.bundles)
    prediction = Prediction(len(recorded.made), {s.id: Share() for s in plan.suggestions}, [], [])
    bundled = {call: instance for instance in instances for call in instance.calls}
    for enclave, calls in recorded.outermost.items():
        if enclave.layout and enclave.layout.digest == plan.interface:
            engine = _Engine(recorded, plan, enclave, prediction, deadlines=deadlines)
            engine.run(calls, bundled)
    _share_passing(prediction, plan, len(instances))
    return prediction


def _share_passing(prediction: Prediction, plan: Plan, graphs: int) -> None:
    """Among the rewrites that need the engine, by how many calls each one spares."""
    shares = [prediction.shares[s.id] for s in plan.suggestions if s not in plan.bundles]
    spared = [max(share.saved, 0) + share.hot.total() for share in shares]
    for share, own in zip(shares, spared, strict=True):
        share.passed = (prediction.transitions - graphs) * own / max(sum(spared), 1)


@dataclass(slots=True)
class _Rule:
    """What the plan says of one call."""

    is_named: bool = True
    roleless: Sequence[Field] = ()  # its user_check pointers
    answers: Answers | None = None
    is_memoized: bool = False
    invalidates: list[tuple[Answers, Invalidator]] = field(default_factory=list)
    prefetch: Prefetch | None = None
    defer: Defer | None = None
    hot: Share | None = None

    def is_opaque(self, call: Call) -> bool:
        return bool(self.roleless) and any(map(call.input, self.roleless))


def _rules(plan: Plan, enclave: Enclave, shares: Mapping[int, Share]) -> dict[str, _Rule]:
    assert enclave.layout
    signatures, caches = enclave.layout.by_name, plan.caches
    named = {by.call for each in caches.values() for by in each.invalidated_by}
    named.update(call for suggestion in plan.suggestions for call in suggestion.calls)
    named.update(s.name for n, s in enumerate(enclave.layout.ecalls) if n == enclave.runtime_ecall)
    rules: dict[str, _Rule] = defaultdict(_Rule)
    for name, signature in signatures.items():
        pointers = (p for p in signature.parameters if p.is_unchecked)
        roleless = [p for p in pointers if (name, p.name) not in plan.identities]
        rules[name] = _Rule(name in named or bool(signature.unknown), roleless)
    for name, each in caches.items():
        answers = rules[name].answers = Answers(each, signatures[name])
        for by in each.invalidated_by:
            rules[by.call].invalidates.append((answers, by))
    for memo in plan.memos:
        rules[memo.call].is_memoized = True
    for prefetch in plan.prefetches:
        rules[prefetch.after].prefetch = prefetch
    for defer in plan.defers:
        for name in defer.calls:
            rules[name].defer = defer
    for switchless in plan.switchless:
        for name in switchless.calls:
            rules[name].hot = shares[switchless.id]
    return rules


class _Engine:
    """One enclave's queue and caches."""

    def __init__(
        self, recorded: Recorded, plan: Plan, enclave: Enclave, out: Prediction, *, deadlines: bool
    ) -> None:
        self._recorded, self._enclave, self._out = recorded, enclave, out
        self._rules = _rules(plan, enclave, out.shares)
        self._caches = {name: rule.answers for name, rule in self._rules.items() if rule.answers}
        self._capacity = min((defer.capacity for defer in plan.defers), default=0)
        waits = [defer.deadline_us for defer in plan.defers if defer.deadline_us and deadlines]
        self._deadline_ns = 1000 * min(waits, default=0)
        self._queue: list[tuple[Call, _Rule]] = []
        self._flush_owner = Share()
        self._now = 0
        self._invalidators: list[Call] = []  # in the order in which they invalidated
        self._mismatches: list[tuple[Call, Call]] = []

    def run(self, calls: Sequence[Call], bundled: Mapping[Call, Instance]) -> None:
        rules, queue = self._rules, self._queue
        for call in calls:
            self._now = call.start
            if call in bundled:
                if call is bundled[call].calls[0]:
                    self._run_graph(bundled[call])
            elif (rule := rules[call.name]).is_named or queue or call.children:
                self._arrive(call, rule)
        self._flush()
        races = cache(self._races)
        self._out.stale.extend(
            call
            for source, call in self._mismatches
            if not (races(call.name).overlap(source) or races(call.name).overlap(call))
        )

    def _races(self, name: str) -> Races:
        names = {by.call for by in self._caches[name].cache.invalidated_by}
        return Races(call for call in self._invalidators if call.name in names)

    def _arrive(self, call: Call, rule: _Rule) -> None:
        function = call.function
        if self._queue and 0 < self._deadline_ns < call.start - self._queue[0][0].start:
            self._flush()
        if function.kind == "ocall" or call.missing_parent is not None:
            self._ran(call)
        elif function.signature is None or function.number == self._enclave.runtime_ecall:
            self._flush()
            for answers in self._caches.values():
                answers.clear()
        elif rule.answers and not rule.is_opaque(call) and self._answer(call, rule, rule.answers):
            return
        elif not function.fits_runtime:
            self._flush()
            self._run(call, rule)
        elif rule.defer and len(self._queue) < self._capacity and not rule.is_opaque(call):
            self._enqueue(call, rule, rule.defer)
        else:
            if self._queue:
                self._run_queue()
            elif rule.prefetch:
                self._out.shares[rule.prefetch.id].graphs += 1
            self._run(call, rule)
            if rule.hot:
                rule.hot.hot[call.name] += 1

    def _run_graph(self, instance: Instance) -> None:
        self._flush()
        share = self._out.shares[instance.bundle.id]
        share.saved += len(instance.calls) - 1
        share.bundled += len(instance.calls)
        share.graphs += 1
        for call in instance.calls:
            self._ran(call)

    def _answer(self, call: Call, rule: _Rule, answers: Answers) -> bool:
        answer = answers.find(call.inputs())
        if not answer:
            self._out.shares[answers.cache.owner].misses += 1
            return False
        share = self._out.shares[answer.owner]
        share.saved += 1
        if call.children:
            share.saved += sum(not each.function.synchronises for each in descendants(call))
        share.hits[call.name] += 1
        if answer.unused:
            share.used[call.name] += 1
        answer.unused, source = False, answer.source or call
        if rule.is_memoized:  # from now on, the cache alone would have had it
            answer.owner = answers.cache.owner
        if not call.is_cacheable or (source is not call and source.outputs() != call.outputs()):
            self._mismatches.append((source, call))
        return True

    def _enqueue(self, call: Call, rule: _Rule, defer: Defer) -> None:
        self._queue.append((call, rule))
        share, told = self._out.shares[defer.id], defer.results[call.name] or 0
        self._flush_owner = share
        share.saved += 1
        share.queued[call.name] += 1
        if call.status != 0 or (call.signed_result != told and call.name not in defer.ignored):
            self._out.late_failures.append(call)
        self._invalidate(call, rule, told)

    def _flush(self) -> None:
        if self._queue:
            self._flush_owner.saved -= 1
            self._run_queue()

    def _run_queue(self) -> None:
        self._flush_owner.graphs += 1
        for call, rule in self._queue:
            self._run(call, rule)
        self._queue.clear()

    def _run(self, call: Call, rule: _Rule) -> None:
        if rule.invalidates or call.children:
            self._ran(call)
        if rule.answers and call.is_cacheable and not rule.is_opaque(call):
            rule.answers.keep(call.inputs(), Answer(rule.answers.cache.owner, call))
        if rule.prefetch and call.is_foldable:
            run_getters(self._recorded, rule.prefetch, call, partial(self._fetch, rule.prefetch.id))

    def _fetch(self, owner: int, getter: Getter, key: Key) -> Call | None:
        answers, share = self._caches[getter.call], self._out.shares[owner]
        share.fetched[getter.call] += 1
        known = answers.peek(key)  # still valid, so an answer that differs from it is stale
        source = known and known.source
        source = source or self._recorded.next_answer(self._enclave, getter.call, key, self._now)
        answers.keep(key, Answer(owner, source, unused=True))
        return source

    def _ran(self, root: Call) -> None:
        """For a call that has run, and for those made within it."""
        for call in (root, *descendants(root)) if root.children else (root,):
            rule = self._rules[call.name]
            if rule.hot and call.function.kind == "ocall":
                rule.hot.hot[call.name] += 1
            if rule.invalidates:
                self._invalidate(call, rule, call.signed_result if call.status == 0 else None)

    def _invalidate(self, call: Call, rule: _Rule, result: int | None) -> None:
        self._invalidators.append(call)
        for answers, by in rule.invalidates:
            if answers.entries:
                answers.invalidate(by, call, result)
