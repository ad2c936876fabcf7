"""The classes of a plan, which says which calls to fold and how. docs/plans.md has its keys."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, TypeVar

from callfold.edl import Layout
from callfold.edl.hints.ocall_hints import Expectation
from callfold.store.plan.assumptions import Assumption, AssumptionKind, not_vouched_for
from callfold.store.plan.caches import Cache, Getter, Invalidator, Narrowing, Operand, compare
from callfold.store.trace.calls import Call

PLAN_VERSION = 2
# This value in `Plan.enclaves` equals no file's digest, so it matches no enclave.
UNKNOWN_ENCLAVE = "unknown"
BASES = ("derived", "declared", "observed")
POLICIES = ("lru", "fifo")
# The forms of a bundle's graph, which docs/plans.md describes.
FORMS = MAKING, CREATING, ASKING, ASKING_AGAIN, ASKING_NOW = (
    "making", "creating", "asking", "asking-again", "asking-now",
)  # fmt: skip


@dataclass(frozen=True)
class StepOutput:
    """A value that an earlier step of a bundle produced, and a later step takes as an argument."""

    step: str  # the earlier step's label
    buffer: str = ""  # a buffer that the step filled; if empty, the value is the step's result
    element: bool = False  # the value is the current round's element of that buffer
    previous: bool = False  # the value is from the previous round; the host supplies the first

    def __str__(self) -> str:
        name = f"{self.step}.{self.buffer}" if self.buffer else self.step
        prefix = "previous " if self.previous else ""
        suffix = "[]" if self.element else ""
        return f"{prefix}{name}{suffix}"


@dataclass(frozen=True)
class Test:
    """Compares the result of the step whose label is `step` with a constant."""

    step: str
    operator: str
    value: int

    def holds(self, result: int) -> bool:
        return compare(result, self.operator, self.value)

    def __str__(self) -> str:
        return f"{self.step} {self.operator} {self.value}"


@dataclass(frozen=True, eq=False)
class CallStep:
    """One ECall of a bundle, identified by its place in the source."""

    call: str
    line: int  # the call's line in the bundle's function; 0 matches any line
    via: str = ""  # the function called on that line, if it is not the proxy; "" matches any
    label: str = ""  # the name by which later steps refer to this step
    # The host supplies every parameter that is not listed here.
    arguments: dict[str, StepOutput] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class ForEach:
    count: str | None  # the step whose result is the number of rounds; None if the host decides
    body: tuple["Step", ...]


@dataclass(frozen=True, eq=False)
class If:
    test: Test | None  # None if the host decides
    body: tuple["Step", ...]


Step = CallStep | ForEach | If


def walk(steps: Sequence[Step]) -> Iterator[Step]:
    """Yields every step, including those nested in loops and branches, in source order."""
    for step in steps:
        yield step
        if not isinstance(step, CallStep):
            yield from walk(step.body)


@dataclass(frozen=True, eq=False, kw_only=True)
class Rewrite:
    """The fields that every kind of suggestion has."""

    kind: ClassVar[str]
    id: int = 0
    enabled: bool = False
    basis: str = "observed"
    function: str = ""
    file: str = ""
    line: int = 0
    assumes: tuple[str, ...] = ()  # sentences for the reader of the plan
    needs: tuple[Assumption, ...] = ()  # the assumptions that callfold could not prove
    vouched: frozenset[str] = frozenset()  # the names of the assumptions that the user accepts
    # Both figures are predicted on the trace that the plan was made from. The first is the count
    # that every command shows: for a suggestion, its part of what the whole plan saves. The second
    # is its share if every suggestion but the bundles is on.
    transitions_saved: int = 0
    transitions_saved_by_preload: int = 0

    @property
    def calls(self) -> list[str]:
        raise NotImplementedError

    @property
    def moves_ocalls(self) -> bool:
        """Whether the rewrite runs an OCall at another time, or on another thread."""
        return isinstance(self, OCallFold | Switchless) and bool(self.ocalls)

    @property
    def unvouched(self) -> list[Assumption]:
        """The assumptions that the user must still vouch for."""
        return not_vouched_for(self.needs, self.vouched)

    @property
    def open_false_alarms(self) -> list[Assumption]:
        """The open assumptions that keep the rewrite from any program, even if it is turned on.

        Other assumptions held in the trace. With these, even the traced run gets other results.
        """
        return [need for need in self.unvouched if need.kind == AssumptionKind.FALSE_ALARM]


@dataclass(frozen=True, eq=False, kw_only=True)
class Bundle(Rewrite):
    """Runs the calls of a loop or a sequence as one graph, ahead of the program's own code."""

    kind: ClassVar[str] = "bundle"
    steps: tuple[Step, ...]
    max_pause_us: int = 1000  # if the host decides every step, a longer pause ends the graph
    # `form`, `ask` and `make` describe the graph that the patcher writes for this bundle. If `ask`
    # and `make` are both empty, the patcher has not seen the bundle's source.
    form: str = MAKING
    ask: tuple[str, ...] = ()  # the getters whose answers go to caches ahead of the loop
    make: tuple[str, ...] = ()  # the calls that are made ahead, whose answers wait for the program
    note: str = ""  # why the patcher has not seen the source, or which calls the graph leaves out

    @property
    def is_judged(self) -> bool:
        """Whether the patcher has seen the source and chosen the calls of the graph."""
        return bool(self.ask or self.make)

    @property
    def calls(self) -> list[str]:
        return list(dict.fromkeys(s.call for s in walk(self.steps) if isinstance(s, CallStep)))


@dataclass(frozen=True, eq=False, kw_only=True)
class Memo(Rewrite):
    """Caches the answers of one ECall, so that a repeated call needs no transition."""

    kind: ClassVar[str] = "memoize"
    call: str
    entries: int
    policy: str = "lru"
    invalidated_by: tuple[Invalidator, ...] = ()
    idempotent: bool = False  # the call has effects, but repeating it has none
    only_result: int | None = None  # if set, only answers with this result are stored

    @property
    def calls(self) -> list[str]:
        return [self.call]


@dataclass(frozen=True, eq=False, kw_only=True)
class Prefetch(Rewrite):
    """Runs getters in the transition of a trigger, and caches their answers for the program."""

    kind: ClassVar[str] = "prefetch"
    after: str  # the trigger
    fetch: tuple[Getter, ...] = ()  # the getters that run once
    for_each: str = ""  # a buffer that the trigger fills with elements of 4 or 8 bytes
    count: Operand | None = None  # the number of elements; None for the whole buffer
    do: tuple[Getter, ...] = ()  # the getters that run for each element
    entries: int = 1024  # the size of each getter's cache, and the limit on the number of elements

    @property
    def getters(self) -> tuple[Getter, ...]:
        return self.fetch + self.do

    @property
    def calls(self) -> list[str]:
        return list(dict.fromkeys([self.after, *(getter.call for getter in self.getters)]))


@dataclass(frozen=True, eq=False, kw_only=True)
class Defer(Rewrite):
    """Queues calls to run in a later transition, and tells the program their expected results."""

    kind: ClassVar[str] = "defer"
    results: dict[str, int | None]  # the result that the program is told, by call; None if void
    ignored: frozenset[str] = frozenset()  # the calls for which another result is no failure
    capacity: int = 256
    deadline_us: int = 10_000  # the longest that a call may stay queued; 0 for no limit
    # A call is deferred only while no ECall other than these is in the enclave. Any other ECall
    # could be waiting there for the host, and then miss an effect that the host believes has
    # happened.
    beside: tuple[str, ...] = ()
    # The bridge copies the buffers of the `needs_memory` calls to the enclave's heap, which can
    # fail. So such a call is deferred only if it has succeeded with buffers at least as large since
    # the last `keep_memory` call, which may have left less of the heap free.
    needs_memory: frozenset[str] = frozenset()
    keep_memory: tuple[str, ...] = ()

    @property
    def calls(self) -> list[str]:
        return list(self.results)


@dataclass(frozen=True, eq=False, kw_only=True)
class Switchless(Rewrite):
    """Sends calls through a polling worker, so that they do not enter or leave the enclave."""

    kind: ClassVar[str] = "switchless"
    ecalls: tuple[str, ...] = ()
    ocalls: tuple[str, ...] = ()
    only_alone: frozenset[str] = frozenset()  # the OCalls that are hot only with no other thread

    @property
    def calls(self) -> list[str]:
        return [*self.ecalls, *self.ocalls]


@dataclass(frozen=True, eq=False, kw_only=True)
class OCallFold(Rewrite):
    """The fields of the rewrites that spare an OCall its exit."""

    ocalls: tuple[str, ...]
    # These OCalls are folded only while the process has no other thread.
    only_alone: frozenset[str] = frozenset()

    @property
    def calls(self) -> list[str]:
        return list(self.ocalls)


@dataclass(frozen=True, eq=False, kw_only=True)
class Post(OCallFold):
    """Has the enclave queue OCalls that return nothing, to run at its next exit."""

    kind: ClassVar[str] = "post"
    ignored: frozenset[str] = frozenset()  # the OCalls that have a result, which nothing looks at


@dataclass(frozen=True, eq=False, kw_only=True)
class AnswerAhead(OCallFold):
    """Runs effect-free OCalls at the exit before them, and leaves their answers for the enclave."""

    kind: ClassVar[str] = "answer"
    # Maps an OCall to its [in, out] buffers that the host's function never reads.
    overwritten: dict[str, tuple[str, ...]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, kw_only=True)
class Chain(OCallFold):
    """Posts one OCall with the result that it is expected to have."""

    kind: ClassVar[str] = "chain"
    expectation: Expectation
    ends: tuple[str, ...] = ()  # if it has another result, the next of these fails in its place

    def applies_to(self, call: Call) -> bool:
        guard = self.expectation.guard
        return not guard or _has_value(call, guard[0], guard[1])

    def is_as_expected(self, call: Call) -> bool:
        expected, signature = self.expectation.result, call.function.signature
        assert signature
        assert signature.result
        if isinstance(expected, str):
            parameter = signature.parameters[call.function.positions[expected]]
            expected = int(parameter.value(call.arguments))
        return call.result == expected % (1 << 8 * signature.result.size)


def _has_value(call: Call, name: str, value: int) -> bool:
    parameter = call.parameters[call.function.positions[name]]
    return parameter.bits(call.arguments) == value % (1 << 8 * parameter.size)


@dataclass(frozen=True, eq=False, kw_only=True)
class Guess(Prefetch):
    """A prefetch whose getter takes an argument predicted from the arguments of other calls."""

    kind: ClassVar[str] = "guess"
    watch: tuple[str, ...]  # the calls whose latest argument the prediction starts from

    @property
    def parameters(self) -> list[str]:
        """The names of the watched parameters. A valid guess has exactly one."""
        operands = (operand for getter in self.getters for operand in getter.arguments.values())
        return sorted({operand.name for operand in operands if operand.kind == "latest"})


@dataclass(frozen=True, eq=False, kw_only=True)
class Origin(Rewrite):
    """Remembers the arguments with which each handle of one kind was created."""

    kind: ClassVar[str] = "origin"
    creator: str
    # Maps each other call that returns such a handle to the parameter whose origin the new handle
    # shares, or to "" if the new handle has no known origin.
    others: dict[str, str]
    # Maps each call that destroys such handles to the parameter that takes the handle, or to "" if
    # the call may destroy any of them.
    ends: dict[str, str]
    narrowings: tuple[Narrowing, ...]

    @property
    def calls(self) -> list[str]:
        return list(dict.fromkeys(name for n in self.narrowings for name in (n.cached, n.by)))


@dataclass(frozen=True)
class Spare:
    """Says that the prefetch `after` a trigger can drop the getter `call`.

    This holds only if all of `bundles` are applied, since their graphs then ask that getter.
    """

    after: str
    call: str
    bundles: tuple[int, ...]


@dataclass(frozen=True)
class Hazards:
    """The reasons not to make an ECall ahead of the program. An empty string means no hazard."""

    # Why the call may fault, abort or hang on an argument that the program would not pass.
    harm: str = "neither the enclave's source nor a hint shows that it is harmless"
    # Why the call may abort or hang even where the program is certain to make it.
    failure: str = "neither the enclave's source nor a hint shows that it always returns"
    # Why the call's order relative to the host's code matters: the call makes OCalls, waits for
    # another thread, or reaches the host's memory in a way that the interface does not show.
    contact: str = "neither the enclave's source nor a hint shows what it touches"
    # The call may fail, but not for lack of stack. So the stack that a graph takes cannot make it.
    fits_stack: bool = False
    # These OCalls are no `contact`, as long as each waits for the program to come to its ECall.
    held: tuple[str, ...] = ()


@dataclass(frozen=True)
class SourcePlace:
    """Where `suggest` read the source, and with which options. Each path is absolute."""

    root: str
    edl: str = ""
    include_dirs: tuple[str, ...] = ()
    cflags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Patching:
    """The plan's `[patch]` table, which holds what a patch needs beyond the suggestions."""

    transitions: int = 0  # the number of transitions in the trace
    # These loops got no suggestion, but their source may still allow a graph.
    loops: tuple[Bundle, ...] = ()
    # Maps each bundled ECall that is known to have no effects to its invalidators.
    getters: dict[str, tuple[Invalidator, ...]] = field(default_factory=dict)
    undo: dict[str, str] = field(default_factory=dict)  # maps a handle's creator to its destroyer
    # The digest of each source file on the traced stacks.
    sources: dict[str, str] = field(default_factory=dict)
    spares: tuple[Spare, ...] = ()
    guesses: tuple[Guess, ...] = ()
    origins: tuple[Origin, ...] = ()
    # An ECall that has no entry here is taken to have all three hazards.
    hazards: dict[str, Hazards] = field(default_factory=dict)
    analysed: dict[str, str] = field(default_factory=dict)  # the digest of each enclave source file
    other_enclaves: int = 0  # how many other enclave files in the trace have this interface
    source: SourcePlace | None = None

    @property
    def rewrites(self) -> list[Rewrite]:
        return [*self.loops, *self.guesses, *self.origins]


R = TypeVar("R", bound=Rewrite)


@dataclass(frozen=True)
class Plan:
    """A list of suggestions for one interface.

    Properties such as `bundles` and `caches` ignore `enabled`, so code that applies a plan must
    first remove the suggestions that it does not want.
    """

    interface: str  # the digest of the interface that the plan is for
    suggestions: tuple[Rewrite, ...]  # if two bundles match a call, the earlier one gets it
    layout: Layout | None = None  # the interface, including the buffers that the hints declare
    # Each pair is an ECall and one of its `user_check` pointers that only names an object.
    identities: frozenset[tuple[str, str]] = frozenset()
    enclaves: tuple[str, ...] = ()  # the SHA-256 of each enclave file that the plan was made from
    patching: Patching = field(default_factory=Patching)
    image_digest: str = ""  # a digest of what the enclave file loads into memory
    code_digest: str = ""  # a digest of the enclave's own code and data, whatever their addresses
    # The digest of each source file of the host on which a rewrite of OCalls rests.
    host_sources: dict[str, str] = field(default_factory=dict)

    @property
    def rewrites(self) -> list[Rewrite]:
        """The suggestions, followed by the loops, guesses and origins that only a patch applies."""
        return [*self.suggestions, *self.patching.rewrites]

    def with_each(self, change: Callable[[Any], Any]) -> "Plan":
        """Returns a copy with `change` applied to each of `rewrites`, whose kind it must keep."""
        patching = replace(
            self.patching,
            loops=tuple(map(change, self.patching.loops)),
            guesses=tuple(map(change, self.patching.guesses)),
            origins=tuple(map(change, self.patching.origins)),
        )
        return replace(self, suggestions=tuple(map(change, self.suggestions)), patching=patching)

    def _all(self, kind: type[R]) -> list[R]:
        return [rewrite for rewrite in self.suggestions if isinstance(rewrite, kind)]

    @property
    def bundles(self) -> list[Bundle]:
        return self._all(Bundle)

    @property
    def standing(self) -> list[Rewrite]:
        """The suggestions that `callfold run` applies: those that are on, and need no patch."""
        return [r for r in self.suggestions if r.enabled and not isinstance(r, Bundle)]

    @property
    def memos(self) -> list[Memo]:
        return self._all(Memo)

    @property
    def prefetches(self) -> list[Prefetch]:
        return self._all(Prefetch)

    @property
    def defers(self) -> list[Defer]:
        return self._all(Defer)

    @property
    def told_results(self) -> dict[str, int]:
        """The result of each deferred call that the program gets whatever the real one is."""
        results = ((d, name, result) for d in self.defers for name, result in d.results.items())
        return {name: result or 0 for d, name, result in results if name in d.ignored}

    @property
    def switchless(self) -> list[Switchless]:
        return self._all(Switchless)

    @property
    def ocall_folds(self) -> list[OCallFold]:
        return self._all(OCallFold)

    @property
    def caches(self) -> dict[str, Cache]:
        """The cache of each ECall that is memoized or prefetched.

        If several suggestions name an ECall, its cache gets the largest of their sizes and all of
        their invalidators.
        """
        named = [
            Cache(m.call, m.entries, m.policy, m.invalidated_by, m.id, m.only_result)
            for m in self.memos
        ] + [
            Cache(getter.call, prefetch.entries, "lru", getter.invalidated_by, prefetch.id)
            for prefetch in self.prefetches
            for getter in prefetch.getters
        ]
        caches: dict[str, Cache] = {}
        for cache in named:
            first = caches.get(cache.call, cache)
            caches[cache.call] = replace(
                first,
                entries=max(first.entries, cache.entries),
                invalidated_by=tuple(dict.fromkeys(first.invalidated_by + cache.invalidated_by)),
            )
        return caches


def first_loop(bundle: Bundle) -> ForEach | None:
    return next((step for step in walk(bundle.steps) if isinstance(step, ForEach)), None)
