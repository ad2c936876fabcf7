"""The parts of a plan that fill and empty caches. docs/plans.md says how they behave."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from operator import eq, ge, lt, ne
from typing import Literal, NamedTuple

_COMPARISONS: dict[str, Callable[[int, int], bool]] = {"==": eq, "!=": ne, "<": lt, ">=": ge}
TESTS = tuple(_COMPARISONS)  # an operator's index is its number in the runtime's `hotcall_test`
RESULT = "return"  # names a call's result; as a C keyword, it cannot be a parameter's name


def compare(left: int, operator: str, right: int) -> bool:
    return _COMPARISONS[operator](left, right)


class BoundedKey(NamedTuple):
    """An invalidator's key that holds only while its argument is between `low` and `high`.

    With an argument outside that range, the invalidator drops every entry.
    """

    cached: str  # the cached call's parameter
    own: str  # the invalidator's parameter
    low: int
    high: int


@dataclass(frozen=True)
class Invalidator:
    """A call that drops the cache entries that meet all of its conditions.

    With no conditions it drops every entry. With `key = (("table", "id"),)` it drops the entries
    whose argument `table` equals its own argument `id`.
    """

    call: str
    # Each pair is a parameter of the cached call, and the invalidator's parameter (or RESULT) that
    # must equal it.
    key: tuple[tuple[str, str], ...] = ()
    value: str = ""  # the invalidator's parameter (or RESULT) that must equal the cached result
    bounded: BoundedKey | None = None  # if this is set, `key` and `value` are empty

    @cached_property
    def narrowest(self) -> "Invalidator":
        """The invalidator as it acts while its argument is in bounds, with a plain `key`."""
        key = self.bounded
        return Invalidator(self.call, ((key.cached, key.own),)) if key else self

    @cached_property
    def compared(self) -> tuple[str, ...]:
        """For each condition, the name of the cached call's parameter, or RESULT."""
        names = tuple(cached for cached, _ in self.key)
        return (*names, RESULT) if self.value else names

    @cached_property
    def own(self) -> tuple[str, ...]:
        """For each condition, the name of the invalidator's parameter, or RESULT."""
        names = tuple(own for _, own in self.key)
        return (*names, self.value) if self.value else names

    @property
    def needs_result(self) -> bool:
        return RESULT in self.own


@dataclass(frozen=True)
class Narrowing:
    """Lets an invalidator drop only the answers that match the origin of a handle that it takes.

    For example, if `flow_add(table)` created a flow, then `flow_destroy(flow)` needs to drop only
    the answer of `table_count` for that table, and not the whole cache.
    """

    cached: str  # the cached call
    by: str  # the invalidator
    handle: str  # the invalidator's parameter that takes the handle
    # Each pair is a parameter of the cached call, and the parameter of the handle's creator that
    # must equal it.
    key: tuple[tuple[str, str], ...]


class Operand(NamedTuple):
    """A number that a prefetch can pass to a getter, test in a guard, or use as its count.

    - `constant` is `number`.
    - `argument` is the trigger's parameter `name`, and `result` is the trigger's result.
    - `element` is the current element of the list `name`, which the trigger filled.
    - `answer` is the result of the earlier getter `name`.
    - `latest` is `number` plus the value that the program last passed for the parameter `name`.
      For a `Prefetch`, only calls of the getter itself count. For a `Guess`, those in `watch` do.
    """

    kind: Literal["constant", "argument", "result", "element", "answer", "latest"]
    name: str = ""
    number: int = 0

    def __str__(self) -> str:
        """Spells the operand as a plan file does."""
        match self.kind:
            case "constant":
                return str(self.number)
            case "argument":
                return self.name
            case "result":
                return RESULT
            case "element":
                return f"{self.name}[]"
            case "answer":
                return f"{self.name}()"
        if not self.number:
            return f"latest {self.name}"
        sign = "-" if self.number < 0 else "+"
        return f"latest {self.name} {sign} {abs(self.number)}"


@dataclass(frozen=True)
class Guard:
    """A comparison that must hold for a prefetch to run a getter."""

    operand: Operand
    operator: str
    value: int

    def __str__(self) -> str:
        return f"{self.operand} {self.operator} {self.value}"


@dataclass(frozen=True, eq=False)
class Getter:
    """A getter as one prefetch calls it."""

    call: str
    arguments: dict[str, Operand] = field(default_factory=dict)  # output buffers have no entry
    guards: tuple[Guard, ...] = ()
    invalidated_by: tuple[Invalidator, ...] = ()


@dataclass(frozen=True)
class Cache:
    """The settings of an ECall's cache, which all suggestions that name the ECall share."""

    call: str
    entries: int
    policy: str
    invalidated_by: tuple[Invalidator, ...]
    owner: int  # the id of its memoization, or else of the first prefetch or bundle that fills it
    only_result: int | None = None  # if set, only answers with this result are stored
