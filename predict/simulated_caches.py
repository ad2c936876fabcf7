"""The caches of a simulated plan. They hold recorded calls in place of answers."""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from struct import Struct
from typing import Any

from callfold.edl import Field, Signature
from callfold.predict.accounts import Account
from callfold.predict.bounded_cache import BoundedCache
from callfold.store.plan.caches import RESULT, Cache, Invalidator
from callfold.store.plan.file.embedded_interface import named_field
from callfold.store.trace.calls import Call, Function

Key = tuple[object, ...]  # a call's arguments, as `Call.inputs` returns them
_SIGNED_CODES = {1: "b", 2: "h", 4: "i", 8: "q"}


def widened(bits: int, value: Field) -> int:
    """Returns the value as a graph sees it: widened to 64 bits by its type, then read as signed."""
    width = 8 * value.size
    signed = value.kind == "int" or width == 64
    return bits - (1 << width) if signed and bits >> (width - 1) else bits


def number(call: Call, name: str) -> int:
    """Returns an argument of the call, or its result for RESULT, as `widened` would.

    Returns 0 if the call has no such value.
    """
    unpack = _unpacker(call.function, name)
    value: int = unpack(call.arguments)[0] if call.arguments else 0
    return value


def as_applied(by: Invalidator, call: Call) -> Invalidator:
    """Returns the invalidator with its bounded key made plain if `call` is within the bounds.

    Outside the bounds it is returned unchanged, and so has no conditions and empties the cache.
    """
    key = by.bounded
    return by.narrowest if key and key.low <= number(call, key.own) <= key.high else by


@lru_cache(maxsize=4096)
def _unpacker(function: Function, name: str) -> Callable[[bytes], tuple[Any, ...]]:
    """Returns a function that reads one value of a marshalling struct, as a tuple of one."""
    value = function.signature and named_field(function.signature, name)
    if not value:
        return lambda _: (0,)
    if not (code := _SIGNED_CODES.get(value.size)):
        return lambda struct: (widened(value.bits(struct), value),)
    signed = value.kind == "int" or value.size == 8
    return Struct(f"<{value.offset}x{code if signed else code.upper()}").unpack_from


@dataclass(slots=True)
class Answer:
    owner: int  # the id of the suggestion that is credited with a hit on this answer
    source: Call | None  # a recorded call with this answer; None if the program never asks for it
    # If the answer was fetched ahead and the program has not used it yet, this account paid for it.
    account: Account | None = None


class SimulatedCache(BoundedCache[Answer]):
    """The cache of one ECall in one enclave.

    An entry gets one tag for each set of names that an invalidator compares. For example, if an
    invalidator has the key `table`, the answer for table 3 is tagged `(("table",), 3)`.
    Invalidating is then a lookup of one tag, and not a scan of the cache.
    """

    def __init__(self, cache: Cache, signature: Signature) -> None:
        super().__init__(cache.entries, cache.policy)
        self.cache = cache
        self._fields = {p.name: (n, p) for n, p in enumerate(signature.parameters)}
        self._compared = {by.narrowest.compared for by in cache.invalidated_by} - {()}

    def keep(self, key: Key, answer: Answer) -> None:
        """Stores the answer with its tags, unless the cache's `only_result` rules it out."""
        wanted = self.cache.only_result
        result = answer.source.signed_result if answer.source else None
        if wanted is None or result == wanted:
            tags = [
                (names, *[result if n == RESULT else self._argument(key, n) for n in names])
                for names in self._compared
            ]
            self.store(key, answer, tags)

    def invalidate(self, by: Invalidator, call: Call, result: int | None) -> None:
        """Drops the entries that `call` makes stale. `result` is None if it is not known."""
        by = as_applied(by, call) if by.bounded else by
        if not by.own or (result is None and by.needs_result):
            self.clear()
        elif len(by.own) == 1:  # the usual case, in which building a list would take most time
            self.drop((by.compared, result if by.own[0] == RESULT else number(call, by.own[0])))
        else:
            self.drop((by.compared, *[result if n == RESULT else number(call, n) for n in by.own]))

    def _argument(self, key: Key, name: str) -> object:
        at, parameter = self._fields[name]
        bits = key[at]
        return widened(bits, parameter) if isinstance(bits, int) else bits


class InvalidatorTimes:
    """The times at which a cache's invalidators ran, for finding the calls that raced with them."""

    def __init__(self, spans: Iterable[tuple[int, int]]) -> None:
        """Each of `spans` is the start and the end of an invalidator."""
        self._starts: list[int] = []
        self._ends: list[int] = []  # for each start, the latest end of any invalidator up to it
        for start, end in sorted(spans):
            self._starts.append(start)
            self._ends.append(max([end, *self._ends[-1:]]))

    def overlaps(self, call: Call) -> bool:
        """Whether an invalidator ran at the same time as `call`, so that their order is unknown."""
        before = bisect_left(self._starts, call.end)
        latest = self._ends[before - 1] if before else call.start
        # A call that is itself an invalidator does not race with itself.
        return latest > call.start and latest != call.end
