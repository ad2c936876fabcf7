"""The caches of a simulated plan. They hold recorded calls in place of answers."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from callfold.edl import Field, Signature
from callfold.store.calls import Call, Function
from callfold.store.eviction import BoundedCache
from callfold.store.plan_caches import RESULT, Cache, Invalidator
from callfold.store.plan_interface import named_field

Key = tuple[object, ...]


def widened(bits: int, value: Field) -> int:
    """As a graph sees it: widened to 64 bits by its type, then read as signed."""
    width = 8 * value.size
    signed = value.kind == "int" or width == 64
    return bits - (1 << width) if signed and bits >> (width - 1) else bits


def number(call: Call, name: str) -> int:
    """One of its arguments, or RESULT; 0 if it has no result."""
    start, end, signed = _position(call.function, name)
    return int.from_bytes(call.arguments[start:end], "little", signed=signed)


@lru_cache(maxsize=4096)
def _position(function: Function, name: str) -> tuple[int, int, bool]:
    value = function.signature and named_field(function.signature, name)
    if not value:
        return 0, 0, False
    return value.offset, value.offset + value.size, value.kind == "int" or value.size == 8


@dataclass(slots=True)
class Answer:
    owner: int  # the suggestion that stored it
    source: Call | None  # a recorded call that shows it; None if the program never asked
    unused: bool = False  # fetched, and not yet asked for


class Answers(BoundedCache[Answer]):
    """One ECall's cache in one enclave."""

    def __init__(self, cache: Cache, signature: Signature) -> None:
        super().__init__(cache.entries, cache.policy)
        self.cache = cache
        self._fields = {p.name: (n, p) for n, p in enumerate(signature.parameters)}
        self._compared = {by.compared for by in cache.invalidated_by if by.own}

    def keep(self, key: Key, answer: Answer) -> None:
        wanted, result = self.cache.only_result, answer.source and answer.source.signed_result
        if wanted is None or result == wanted:
            tags = [
                (names, *[result if n == RESULT else self._argument(key, n) for n in names])
                for names in self._compared
            ]
            self.store(key, answer, tags)

    def invalidate(self, by: Invalidator, call: Call, result: int | None) -> None:
        """`result` is None if the call failed."""
        if not by.own or (result is None and by.needs_result):
            self.clear()
        else:
            self.drop((by.compared, *[result if n == RESULT else number(call, n) for n in by.own]))

    def _argument(self, key: Key, name: str) -> object:
        at, parameter = self._fields[name]
        bits = key[at]
        return widened(bits, parameter) if isinstance(bits, int) else bits


class Races:
    """When a cache's invalidators ran."""

    def __init__(self, invalidators: Iterable[Call]) -> None:
        self._starts: list[int] = []
        self._ends: list[int] = []  # the latest so far
        for call in invalidators:
            if not self._starts or call.start > self._starts[-1]:
                self._starts.append(call.start)
                self._ends.append(max([call.end, *self._ends[-1:]]))

    def overlap(self, call: Call) -> bool:
        """If one does, the trace cannot tell which came first."""
        before = bisect_left(self._starts, call.end)
        latest = self._ends[before - 1] if before else call.start
        return latest > call.start and latest != call.end
