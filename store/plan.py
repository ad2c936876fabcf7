"""The plan: which calls to fold, and how."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, TypeVar

from callfold.edl import Layout
from callfold.store.plan_caches import Cache, Getter, Invalidator, Narrowing, Operand, compare

PLAN_VERSION = 1
BASES = ("derived", "declared", "observed")
POLICIES = ("lru", "fifo")


@dataclass(frozen=True)
class Source:
    """A value that an earlier step of the graph gave."""

    step: str
    buffer: str = ""  # a buffer that it filled; otherwise its result
    element: bool = False  # this round's element of that buffer
    previous: bool = False  # its result in the round before; the host supplies the first

    def __str__(self) -> str:
        name = f"{self.step}.{self.buffer}" if self.buffer else self.step
        return f"{'previous ' * self.previous}{name}{'[]' * self.element}"


@dataclass(frozen=True)
class Test:
    step: str
    operator: str
    value: int

    def holds(self, result: int) -> bool:
        return compare(result, self.operator, self.value)

    def __str__(self) -> str:
        return f"{self.step} {self.operator} {self.value}"


@dataclass(frozen=True, eq=False)
class CallStep:
    call: str
    line: int  # in the bundle's function; 0 matches any
    via: str = ""  # the function that it calls there, if not the proxy; empty matches any
    label: str = ""
    arguments: dict[str, Source] = field(default_factory=dict)  # the host supplies the rest


@dataclass(frozen=True, eq=False)
class ForEach:
    count: str | None  # the step whose result it is; None if the host supplies it
    body: tuple["Step", ...]


@dataclass(frozen=True, eq=False)
class If:
    test: Test | None  # None if the host decides
    body: tuple["Step", ...]


Step = CallStep | ForEach | If


def walk(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        if not isinstance(step, CallStep):
            yield from walk(step.body)


@dataclass(frozen=True, eq=False, kw_only=True)
class Rewrite:
    kind: ClassVar[str]
    id: int = 0
    enabled: bool = False
    basis: str = "observed"
    function: str = ""
    file: str = ""
    line: int = 0
    assumes: tuple[str, ...] = ()
    # In the trace that it was made from: its share of the whole plan, and of that without bundles.
    transitions_saved: int = 0
    transitions_saved_by_preload: int = 0

    @property
    def calls(self) -> list[str]:
        raise NotImplementedError


@dataclass(frozen=True, eq=False, kw_only=True)
class Bundle(Rewrite):
    kind: ClassVar[str] = "bundle"
    steps: tuple[Step, ...]
    max_pause_us: int = 1000
    reorder: bool = False  # the user's yes to what a patch cannot prove

    @property
    def calls(self) -> list[str]:
        return list(dict.fromkeys(s.call for s in walk(self.steps) if isinstance(s, CallStep)))


@dataclass(frozen=True, eq=False, kw_only=True)
class Memo(Rewrite):
    kind: ClassVar[str] = "memoize"
    call: str
    entries: int
    policy: str = "lru"
    invalidated_by: tuple[Invalidator, ...] = ()
    idempotent: bool = False  # it has effects, but a repeat has none
    only_result: int | None = None  # no answer with another result is stored

    @property
    def calls(self) -> list[str]:
        return [self.call]


@dataclass(frozen=True, eq=False, kw_only=True)
class Prefetch(Rewrite):
    kind: ClassVar[str] = "prefetch"
    after: str  # the trigger
    fetch: tuple[Getter, ...] = ()  # once
    for_each: str = ""  # a buffer that the trigger fills with elements of 4 or 8 bytes
    count: Operand | None = None  # how many of them; None if all
    do: tuple[Getter, ...] = ()  # for each of them
    entries: int = 1024  # of each getter's cache; also the most elements

    @property
    def getters(self) -> tuple[Getter, ...]:
        return self.fetch + self.do

    @property
    def calls(self) -> list[str]:
        return list(dict.fromkeys([self.after, *(getter.call for getter in self.getters)]))


@dataclass(frozen=True, eq=False, kw_only=True)
class Defer(Rewrite):
    kind: ClassVar[str] = "defer"
    results: dict[str, int | None]  # what each call is taken to return; None if nothing
    ignored: frozenset[str] = frozenset()  # the calls for which another result is no failure
    capacity: int = 256
    deadline_us: int = 10_000  # 0 for none

    @property
    def calls(self) -> list[str]:
        return list(self.results)


@dataclass(frozen=True, eq=False, kw_only=True)
class Switchless(Rewrite):
    kind: ClassVar[str] = "switchless"
    ecalls: tuple[str, ...] = ()
    ocalls: tuple[str, ...] = ()

    @property
    def calls(self) -> list[str]:
        return [*self.ecalls, *self.ocalls]


@dataclass(frozen=True, eq=False, kw_only=True)
class Guess(Prefetch):
    """A prefetch whose getter takes an argument from what other calls were last given."""

    kind: ClassVar[str] = "guess"
    watch: tuple[str, ...]  # those calls

    @property
    def parameters(self) -> list[str]:
        """Those that the calls are watched for. There must be just one."""
        operands = (operand for getter in self.getters for operand in getter.arguments.values())
        return sorted({operand.name for operand in operands if operand.kind == "latest"})


@dataclass(frozen=True, eq=False, kw_only=True)
class Origin(Rewrite):
    """Remembers the arguments with which each handle of one kind was created."""

    kind: ClassVar[str] = "origin"
    creator: str
    others: dict[str, str]  # its other creators, and the parameter whose origin each shares, or ""
    ends: dict[str, str]  # its destroyers, and the parameter that each destroys, or "" for any
    narrowings: tuple[Narrowing, ...]

    @property
    def calls(self) -> list[str]:
        return list(dict.fromkeys(name for n in self.narrowings for name in (n.cached, n.by)))


@dataclass(frozen=True)
class Spare:
    """A getter that a prefetch need not fetch, once the graphs of some bundles ask for it."""

    after: str
    call: str
    bundles: tuple[int, ...]


@dataclass(frozen=True)
class Patching:
    """What only `callfold patch` reads."""

    transitions: int = 0  # in the trace
    loops: tuple[Bundle, ...] = ()  # those that got no suggestion; their source may allow a graph
    # The bundled ECalls that are known to have no effects, and what changes their answers.
    getters: dict[str, tuple[Invalidator, ...]] = field(default_factory=dict)
    undo: dict[str, str] = field(default_factory=dict)  # the ECall that destroys what one creates
    sources: dict[str, str] = field(default_factory=dict)  # the digest of each traced file
    spares: tuple[Spare, ...] = ()
    guesses: tuple[Guess, ...] = ()
    origins: tuple[Origin, ...] = ()

    @property
    def rewrites(self) -> list[Rewrite]:
        return [*self.loops, *self.guesses, *self.origins]


R = TypeVar("R", bound=Rewrite)


@dataclass(frozen=True)
class Plan:
    """Whoever applies one chooses its suggestions first: the properties ignore `enabled`."""

    interface: str  # the digest of the interface that it is for
    suggestions: tuple[Rewrite, ...]  # where two bundles fit a call, the first has it
    layout: Layout | None = None  # with the hints' buffers
    identities: frozenset[tuple[str, str]] = frozenset()  # (ECall, pointer) that are only names
    enclaves: tuple[str, ...] = ()  # the SHA-256 of each file that it was made from
    patching: Patching = field(default_factory=Patching)

    def _all(self, kind: type[R]) -> list[R]:
        return [rewrite for rewrite in self.suggestions if isinstance(rewrite, kind)]

    @property
    def bundles(self) -> list[Bundle]:
        return self._all(Bundle)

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
    def switchless(self) -> list[Switchless]:
        return self._all(Switchless)

    @property
    def caches(self) -> dict[str, Cache]:
        """By ECall. One that is named twice gets the most entries, and every invalidator."""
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
