"""Runs a plan over a trace, by the rules of docs/plans.md, and counts what it would save."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from callfold.store.answers import Answer, Answers, Key
from callfold.store.calls import Call, Enclave
from callfold.store.coverage import Instance, find_instances
from callfold.store.fetching import run_getters
from callfold.store.plan import Plan
from callfold.store.plan_caches import Getter, Invalidator
from callfold.store.recorded import Recorded, descendants
from callfold.store.trace import Trace


@dataclass
class Share:
    """What one suggestion does. Calls are counted by name."""

    saved: int = 0  # transitions
    graph_calls: int = 0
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
        instances = find_instances(recorded.trace, plan.bundles)
    prediction = Prediction(len(recorded.made), {s.id: Share() for s in plan.suggestions}, [], [])
    engines = {
        enclave: _Engine(recorded, plan, enclave, prediction, deadlines=deadlines)
        for enclave in recorded.trace.enclaves
        if enclave.layout and enclave.layout.digest == plan.interface
    }
    bundled = {call: instance for instance in instances for call in instance.calls}
    for call in recorded.made:
        if call.parent is None and (engine := engines.get(call.function.enclave)):
            if (instance := bundled.get(call)) is None:
                engine.arrive(call)
            elif call is instance.calls[0]:
                engine.run_graph(instance)
    for engine in engines.values():
        engine.finish()
    return prediction


class _Engine:
    """One enclave's queue and caches."""

    def __init__(
        self, recorded: Recorded, plan: Plan, enclave: Enclave, out: Prediction, *, deadlines: bool
    ) -> None:
        assert enclave.layout
        self._recorded, self._enclave, self._out = recorded, enclave, out
        signatures = enclave.layout.by_name
        self._caches = {n: Answers(cache, signatures[n]) for n, cache in plan.caches.items()}
        self._invalidates: dict[str, list[tuple[Answers, Invalidator]]] = defaultdict(list)
        for answers in self._caches.values():
            for by in answers.cache.invalidated_by:
                self._invalidates[by.call].append((answers, by))
        self._roleless = {
            name: [
                p for p in s.parameters if p.is_unchecked and (name, p.name) not in plan.identities
            ]
            for name, s in signatures.items()
        }
        self._memoized = {memo.call for memo in plan.memos}
        self._prefetches = {prefetch.after: prefetch for prefetch in plan.prefetches}
        self._defers = {name: defer for defer in plan.defers for name in defer.results}
        self._hot = {name: out.shares[s.id] for s in plan.switchless for name in s.calls}
        self._capacity = min((defer.capacity for defer in plan.defers), default=0)
        waits = [defer.deadline_us for defer in plan.defers if defer.deadline_us and deadlines]
        self._deadline_ns = 1000 * min(waits, default=0)
        runtime = [
            s.name for n, s in enumerate(enclave.layout.ecalls) if n == enclave.runtime_ecall
        ]
        named = {*self._invalidates, *runtime, *(c for s in plan.suggestions for c in s.calls)}
        self._unnamed = {n for n, s in signatures.items() if n not in named and not s.unknown}
        self._queue: list[Call] = []
        self._now = 0
        self._mismatches: list[tuple[Call, Call]] = []

    def arrive(self, call: Call) -> None:
        self._now, function = call.start, call.function
        if function.name in self._unnamed and not (self._queue or call.children):
            return
        if self._queue and 0 < self._deadline_ns < call.start - self._queue[0].start:
            self._flush()
        if function.kind == "ocall" or not call.is_root:
            self._invalidate(call)
        elif function.signature is None or function.number == self._enclave.runtime_ecall:
            self._flush()
            for answers in self._caches.values():
                answers.clear()
        elif self._answer(call) or self._enqueue(call):
            return
        elif function.fits_runtime:
            self._run_queue()
            self._run(call)
            self._count_hot(call)
        else:
            self._flush()
            self._run(call)

    def run_graph(self, instance: Instance) -> None:
        self._now = instance.calls[0].start
        self._flush()
        share = self._out.shares[instance.bundle.id]
        share.saved += len(instance.calls) - 1
        share.graph_calls += len(instance.calls)
        for call in instance.calls:
            self._invalidate(call)

    def finish(self) -> None:
        self._flush()
        for source, call in self._mismatches:
            answers = self._caches[call.name]
            if not (answers.raced(source) or answers.raced(call)):
                self._out.stale.append(call)

    def _is_opaque(self, call: Call) -> bool:
        return any(p.bits(call.arguments) for p in self._roleless[call.name])

    def _answer(self, call: Call) -> bool:
        answers = self._caches.get(call.name)
        if not answers or self._is_opaque(call):
            return False
        answer = answers.find(self._recorded.key(call))
        if not answer:
            self._out.shares[answers.cache.owner].misses += 1
            return False
        share = self._out.shares[answer.owner]
        share.saved += 1 + sum(not each.function.synchronises for each in descendants(call))
        share.hits[call.name] += 1
        share.used[call.name] += answer.unused
        answer.unused, source = False, answer.source or call
        if call.name in self._memoized:  # from now on, the cache alone would have had it
            answer.owner = answers.cache.owner
        outputs = self._recorded.outputs
        if not call.is_cacheable or (source is not call and outputs(source) != outputs(call)):
            self._mismatches.append((source, call))
        return True

    def _enqueue(self, call: Call) -> bool:
        defer = self._defers.get(call.name)
        if not (defer and call.function.fits_runtime and len(self._queue) < self._capacity):
            return False
        if self._is_opaque(call):
            return False
        self._queue.append(call)
        share, told = self._out.shares[defer.id], defer.results[call.name] or 0
        share.saved += 1
        share.graph_calls += 1
        share.queued[call.name] += 1
        if call.status != 0 or (call.signed_result != told and call.name not in defer.ignored):
            self._out.late_failures.append(call)
        for answers, by in self._invalidates[call.name]:
            answers.invalidate(by, call, told)
        return True

    def _flush(self) -> None:
        if self._queue:
            self._out.shares[self._defers[self._queue[-1].name].id].saved -= 1
            self._run_queue()

    def _run_queue(self) -> None:
        for call in self._queue:
            self._run(call)
        self._queue.clear()

    def _run(self, call: Call) -> None:
        self._invalidate(call)
        answers = self._caches.get(call.name)
        if answers and call.is_cacheable and not self._is_opaque(call):
            answers.store(self._recorded.key(call), Answer(answers.cache.owner, call))
        prefetch = self._prefetches.get(call.name)
        if prefetch and call.is_foldable:
            run_getters(self._recorded, prefetch, call, partial(self._fetch, prefetch.id))

    def _fetch(self, owner: int, getter: Getter, key: Key) -> Call | None:
        answers, share = self._caches[getter.call], self._out.shares[owner]
        share.graph_calls += 1
        share.fetched[getter.call] += 1
        known = answers.peek(key)  # still valid, so an answer that differs from it is stale
        source = known and known.source
        source = source or self._recorded.next_answer(self._enclave, getter.call, key, self._now)
        answers.store(key, Answer(owner, source, unused=True))
        return source

    def _invalidate(self, root: Call) -> None:
        """For a call that has run, and for those made within it."""
        for call in (root, *descendants(root)) if root.children else (root,):
            if call.function.kind == "ocall":
                self._count_hot(call)
            for answers, by in self._invalidates.get(call.name, ()):
                answers.invalidate(by, call, call.signed_result if call.status == 0 else None)

    def _count_hot(self, call: Call) -> None:
        if share := self._hot.get(call.name):
            share.hot[call.name] += 1
