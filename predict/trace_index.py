"""Indexes a trace once, so that any number of plans can be simulated on it cheaply."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from operator import attrgetter

from callfold.predict.coverage import Coverage
from callfold.predict.simulated_caches import Key
from callfold.store.trace.calls import Call, Enclave, Thread
from callfold.store.trace.status import NEVER_ENTERED
from callfold.store.trace.trace import Gap, Trace

_MAX_LIST_BYTES = 1 << 20  # the engine does not look into a larger buffer
_START = attrgetter("start")


class TraceIndex:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        # These calls took a transition. The uRTS refused all others without entering.
        self.entered = [c for c in trace.calls if c.status not in NEVER_ENTERED or c.children]
        self.coverage = Coverage(trace)
        self.elements = cache(self._elements)
        self._calls_by_key = cache(self._group_by_key)

    @cached_property
    def by_name(self) -> dict[str, list[Call]]:
        calls = defaultdict(list)
        for call in self.entered:
            calls[call.name].append(call)
        return dict(calls)

    @cached_property
    def outermost(self) -> dict[Enclave, list[Call]]:
        """The calls that have no parent in the trace, by enclave."""
        calls = defaultdict(list)
        for call in self.entered:
            if call.parent is None:
                calls[call.function.enclave].append(call)
        return dict(calls)

    def gaps(self, enclave: Enclave) -> dict[Call, list[Gap]]:
        """Maps each outermost call into the enclave that follows gaps of the trace to them."""
        calls, found = self.outermost[enclave], defaultdict(list)
        for gap in self.trace.gaps:
            if (at := bisect_left(calls, gap.until, key=_START)) < len(calls):
                found[calls[at]].append(gap)
        return dict(found)

    @cached_property
    def lists(self) -> set[tuple[int | None, ...]]:
        """The elements of every list that any call filled, leaving out those that are zero."""
        return {
            tuple(element for element in self.elements(call, parameter.name) if element != 0)
            for calls in self.by_name.values()
            for parameter in calls[0].parameters
            if parameter.buffer and parameter.buffer.outward and parameter.buffer.is_list
            for call in calls
        }

    @cached_property
    def _lifetimes(self) -> dict[Thread, tuple[int, int]]:
        """The start times of each thread's first and last calls."""
        spans: dict[Thread, tuple[int, int]] = {}
        for call in self.entered:
            first, _ = spans.get(call.thread, (call.start, call.start))
            spans[call.thread] = first, call.start
        return spans

    def has_other_thread(self, call: Call) -> bool:
        """Whether another thread made calls both before this one and after it."""
        spans = (span for thread, span in self._lifetimes.items() if thread is not call.thread)
        return any(first < call.start < last for first, last in spans)

    def next_answer(self, enclave: Enclave, name: str, key: Key, time: int) -> Call | None:
        """Returns the first successful call of `name` with this key that starts from `time` on."""
        asked = self._calls_by_key(name).get((enclave, key), [])
        at = bisect_left(asked, time, key=_START)
        return asked[at] if at < len(asked) else None

    @staticmethod
    def capacity(call: Call, name: str) -> int:
        """Returns how many elements the call's buffer `name` holds, counting trailing zeroes.

        Returns 0 for a buffer that a prefetch cannot loop over.
        """
        parameter = next(p for p in call.parameters if p.name == name)
        buffer, contents = parameter.buffer, call.contents(parameter, after=True)
        if not (contents and buffer and buffer.size in (4, 8)) or contents.size > _MAX_LIST_BYTES:
            return 0
        return contents.size // int(buffer.size) if buffer.is_list else 1

    def _group_by_key(self, name: str) -> dict[tuple[Enclave, Key], list[Call]]:
        asked = defaultdict(list)
        for call in self.by_name.get(name, ()):
            if call.status == 0:
                asked[call.function.enclave, call.inputs()].append(call)
        return asked

    def _elements(self, call: Call, name: str) -> list[int | None]:
        """Returns the elements that the call left in its buffer `name`, up to the trailing zeroes.

        An element whose value the trace does not show is None.
        """
        parameter = next(p for p in call.parameters if p.name == name)
        if not self.capacity(call, name):
            return []
        if found := self.trace.elements(call, parameter):
            return [*found.known, *[None] * (found.used - len(found.known))][: found.capacity]
        contents = call.contents(parameter, after=True)
        return [contents.number()] if contents else []


def descendants(call: Call) -> Iterator[Call]:
    """Yields all calls that are nested in `call`, in the order in which they started."""
    waiting = call.children[::-1]
    while waiting:
        yield (child := waiting.pop())
        waiting += child.children[::-1]
