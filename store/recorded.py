"""What a simulation looks up in a trace, worked out once for any number of plans."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property

from callfold.store.answers import Key
from callfold.store.calls import Call, Enclave
from callfold.store.coverage import Coverage
from callfold.store.status import NEVER_ENTERED
from callfold.store.trace import Trace

_LARGEST_LIST = 1 << 20  # bytes; the engine does not look into a larger buffer


class Recorded:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.made = [c for c in trace.calls if c.status not in NEVER_ENTERED or c.children]
        self.coverage = Coverage(trace)
        self.elements = cache(self._elements)
        self._asked = cache(self._index)

    @cached_property
    def by_name(self) -> dict[str, list[Call]]:
        calls = defaultdict(list)
        for call in self.made:
            calls[call.name].append(call)
        return dict(calls)

    @cached_property
    def outermost(self) -> dict[Enclave, list[Call]]:
        calls = defaultdict(list)
        for call in self.made:
            if call.parent is None:
                calls[call.function.enclave].append(call)
        return dict(calls)

    @cached_property
    def lists(self) -> set[tuple[int | None, ...]]:
        """Every list that a call filled, without its zeroes."""
        return {
            tuple(element for element in self.elements(call, parameter.name) if element != 0)
            for calls in self.by_name.values()
            for parameter in calls[0].parameters
            if parameter.buffer and parameter.buffer.outward and parameter.buffer.is_list
            for call in calls
        }

    def next_answer(self, enclave: Enclave, name: str, key: Key, time: int) -> Call | None:
        """The first call from `time` on that asks this."""
        asked = self._asked(name).get((enclave, key), [])
        at = bisect_left(asked, time, key=lambda call: call.start)
        return asked[at] if at < len(asked) else None

    @staticmethod
    def capacity(call: Call, name: str) -> int:
        """How many elements a buffer has, with its last zeroes."""
        parameter = next(p for p in call.parameters if p.name == name)
        buffer, contents = parameter.buffer, call.contents(parameter, after=True)
        if not (contents and buffer and buffer.size in (4, 8)) or contents.size > _LARGEST_LIST:
            return 0
        return contents.size // int(buffer.size) if buffer.is_list else 1

    def _index(self, name: str) -> dict[tuple[Enclave, Key], list[Call]]:
        asked = defaultdict(list)
        for call in self.by_name.get(name, ()):
            if call.status == 0:
                asked[call.function.enclave, call.inputs()].append(call)
        return asked

    def _elements(self, call: Call, name: str) -> list[int | None]:
        """What it left in a buffer, up to its last zeroes. None where the trace does not say."""
        parameter = next(p for p in call.parameters if p.name == name)
        if not self.capacity(call, name):
            return []
        if found := self.trace.elements(call, parameter):
            return [*found.known, *[None] * (found.used - len(found.known))][: found.capacity]
        contents = call.contents(parameter, after=True)
        return [contents.number()] if contents else []


def descendants(call: Call) -> Iterator[Call]:
    waiting = call.children[::-1]
    while waiting:
        yield (child := waiting.pop())
        waiting += child.children[::-1]
