"""The plan: which calls to fold, and how."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

PLAN_VERSION = 1
BASES = ("derived", "declared", "observed")
POLICIES = ("lru", "fifo")
TESTS = ("==", "!=", "<", ">=")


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
        equal, less = result == self.value, result < self.value
        return (equal, not equal, less, not less)[TESTS.index(self.operator)]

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
    id: int = 0
    enabled: bool = False
    basis: str = "observed"
    function: str = ""
    file: str = ""
    line: int = 0
    assumes: tuple[str, ...] = ()
    transitions_saved: int = 0  # in the trace that it was made from


@dataclass(frozen=True, eq=False, kw_only=True)
class Bundle(Rewrite):
    kind: ClassVar[str] = "bundle"
    steps: tuple[Step, ...]
    max_pause_us: int = 1000

    @property
    def calls(self) -> list[str]:
        return list(dict.fromkeys(s.call for s in walk(self.steps) if isinstance(s, CallStep)))


@dataclass(frozen=True, eq=False, kw_only=True)
class Memo(Rewrite):
    kind: ClassVar[str] = "memoize"
    call: str
    entries: int
    policy: str = "lru"
    invalidated_by: tuple[str, ...] = ()

    @property
    def calls(self) -> list[str]:
        return [self.call]


@dataclass(frozen=True)
class Plan:
    interface: str  # the digest of the interface that it is for
    suggestions: tuple[Bundle | Memo, ...]  # where two bundles fit a call, the first has it

    @property
    def bundles(self) -> list[Bundle]:
        return [rewrite for rewrite in self.suggestions if isinstance(rewrite, Bundle)]

    @property
    def memos(self) -> list[Memo]:
        return [rewrite for rewrite in self.suggestions if isinstance(rewrite, Memo)]
