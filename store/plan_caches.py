"""The parts of a plan that fill and empty caches. docs/plans.md says how they behave."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

TESTS = ("==", "!=", "<", ">=")
RESULT = "return"  # stands where a parameter's name may, and is no C identifier


def compare(left: int, operator: str, right: int) -> bool:
    equal, less = left == right, left < right
    return (equal, not equal, less, not less)[TESTS.index(operator)]


@dataclass(frozen=True)
class Invalidator:
    """A call that drops the entries that meet all of its conditions; with none, every entry."""

    call: str
    # A parameter of the cached call, and the parameter of this one (or RESULT) that it equals.
    key: tuple[tuple[str, str], ...] = ()
    value: str = ""  # the parameter of this call (or RESULT) that the cached result equals

    @cached_property
    def compared(self) -> tuple[str, ...]:
        """The cached call's side of each condition."""
        return (*(cached for cached, _ in self.key), *[RESULT] * bool(self.value))

    @cached_property
    def own(self) -> tuple[str, ...]:
        """This call's side of each."""
        return (*(own for _, own in self.key), *[self.value] * bool(self.value))

    @property
    def needs_result(self) -> bool:
        return RESULT in self.own


@dataclass(frozen=True)
class Narrowing:
    """A writer that drops fewer answers than all, going by the origin of a handle that it takes."""

    cached: str
    by: str
    handle: str  # the writer's parameter
    # A parameter of the cached call, and the parameter of the handle's creator that it equals.
    key: tuple[tuple[str, str], ...]


class Operand(NamedTuple):
    """A number that a prefetch knows: of its trigger, or an earlier getter's answer."""

    kind: Literal["constant", "argument", "result", "element", "answer", "latest"]
    name: str = ""  # of the trigger's parameter or list, of the getter, or of a watched parameter
    number: int = 0  # the constant, or what is added to the latest value

    def __str__(self) -> str:
        if self.kind == "latest":
            return f"latest {self.name} {'-' if self.number < 0 else '+'} {abs(self.number)}"
        named = {"argument": self.name, "element": f"{self.name}[]", "answer": f"{self.name}()"}
        return {"constant": str(self.number), "result": RESULT, **named}[self.kind]


@dataclass(frozen=True)
class Guard:
    operand: Operand
    operator: str
    value: int

    def __str__(self) -> str:
        return f"{self.operand} {self.operator} {self.value}"


@dataclass(frozen=True, eq=False)
class Getter:
    call: str
    arguments: dict[str, Operand] = field(default_factory=dict)  # all but its output buffers
    guards: tuple[Guard, ...] = ()
    invalidated_by: tuple[Invalidator, ...] = ()


@dataclass(frozen=True)
class Cache:
    """The one cache of an ECall, whichever suggestions name it."""

    call: str
    entries: int
    policy: str
    invalidated_by: tuple[Invalidator, ...]
    owner: int  # the id of the memoization, or else of the first prefetch
    only_result: int | None = None  # no answer with another result is stored
