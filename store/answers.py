"""The caches of a simulated plan. They hold recorded calls in place of answers."""

from bisect import bisect_left
from collections import OrderedDict, defaultdict
from dataclasses import dataclass
from functools import lru_cache

from callfold.edl import Field, Signature
from callfold.store.calls import Call, Function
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


class Answers:
    """One ECall's cache in one enclave."""

    def __init__(self, cache: Cache, signature: Signature) -> None:
        self.cache = cache
        self._fields = {p.name: (n, p) for n, p in enumerate(signature.parameters)}
        self._entries: OrderedDict[Key, Answer] = OrderedDict()
        # For each set of things that an invalidator compares: the keys, by their values.
        self._indexes: dict[tuple[str, ...], dict[Key, set[Key]]] = {
            by.compared: defaultdict(set) for by in cache.invalidated_by if by.own
        }
        self._starts: list[int] = []  # of the calls that invalidated
        self._ends: list[int] = []  # the latest end among them so far

    def peek(self, key: Key) -> Answer | None:
        return self._entries.get(key)

    def find(self, key: Key) -> Answer | None:
        answer = self._entries.get(key)
        if answer and self.cache.policy == "lru":
            self._entries.move_to_end(key)
        return answer

    def store(self, key: Key, answer: Answer) -> None:
        wanted = self.cache.only_result
        if wanted is not None and not (answer.source and answer.source.signed_result == wanted):
            return
        self._drop(key)
        self._entries[key] = answer
        for names, index in self._indexes.items():
            index[self._values(names, key, answer)].add(key)
        if len(self._entries) > self.cache.entries:
            self._drop(next(iter(self._entries)))

    def invalidate(self, by: Invalidator, call: Call, result: int | None) -> None:
        """`result` is None if the call failed."""
        if not self._starts or call.start > self._starts[-1]:
            self._starts.append(call.start)
            self._ends.append(max([call.end, *self._ends[-1:]]))
        if not by.own or (result is None and by.needs_result):
            self.clear()
            return
        values = tuple(result if name == RESULT else number(call, name) for name in by.own)
        for key in list(self._indexes[by.compared].get(values, ())):
            self._drop(key)

    def clear(self) -> None:
        if not self._entries:
            return
        self._entries.clear()
        for index in self._indexes.values():
            index.clear()

    def raced(self, call: Call) -> bool:
        """Whether an invalidator overlapped it, so that the trace cannot tell which came first."""
        before = bisect_left(self._starts, call.end)
        latest = self._ends[before - 1] if before else call.start
        return latest > call.start and latest != call.end

    def _drop(self, key: Key) -> None:
        if answer := self._entries.pop(key, None):
            for names, index in self._indexes.items():
                values = self._values(names, key, answer)
                index[values].discard(key)
                if not index[values]:
                    del index[values]

    def _values(self, names: tuple[str, ...], key: Key, answer: Answer) -> Key:
        values: list[object] = []
        for name in names:
            if name == RESULT:
                values.append(answer.source and answer.source.signed_result)
            else:
                at, parameter = self._fields[name]
                bits = key[at]
                values.append(widened(bits, parameter) if isinstance(bits, int) else bits)
        return tuple(values)
