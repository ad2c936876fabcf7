"""Which getters a prefetch runs after a recorded trigger."""

from collections.abc import Callable, Iterator, Sequence

from callfold.store.answers import Key, number
from callfold.store.calls import Call
from callfold.store.plan import Prefetch
from callfold.store.plan_caches import RESULT, Getter, Guard, Operand, compare
from callfold.store.recorded import Recorded

# Told a getter and its key, gives the recorded call that shows its answer, if there is one.
Fetch = Callable[[Getter, Key], Call | None]


def run_getters(recorded: Recorded, prefetch: Prefetch, trigger: Call, fetch: Fetch) -> None:
    """A guard on a value that the trace does not show is taken to fail."""
    once = _Round(trigger, None, {})
    once.run(prefetch.fetch, fetch)
    for element in listed(recorded, prefetch, trigger):
        _Round(trigger, element, dict(once.answers)).run(prefetch.do, fetch)


def listed(recorded: Recorded, prefetch: Prefetch, trigger: Call) -> list[int | None]:
    if not prefetch.for_each:
        return []
    count = _Round(trigger, None, {}).value(prefetch.count) if prefetch.count else prefetch.entries
    n = max(0, min(count or 0, prefetch.entries, recorded.capacity(trigger, prefetch.for_each)))
    elements = recorded.elements(trigger, prefetch.for_each)[:n]
    return elements + [0] * (n - len(elements))


class _Round:
    def __init__(self, trigger: Call, element: int | None, answers: dict[str, int | None]) -> None:
        self._trigger, self._element, self.answers = trigger, element, answers

    def run(self, getters: Sequence[Getter], fetch: Fetch) -> None:
        for getter in getters:
            if all(map(self._holds, getter.guards)):
                source = fetch(getter, tuple(self._key(getter)))
                self.answers[getter.call] = source.signed_result if source else None

    def _holds(self, guard: Guard) -> bool:
        value = self.value(guard.operand)
        return value is not None and compare(value, guard.operator, guard.value)

    def value(self, operand: Operand) -> int | None:
        if operand.kind == "constant":
            return operand.number
        if operand.kind == "answer":
            return self.answers.get(operand.name)
        if operand.kind == "element":
            element = self._element
            return element and element - (element >> 63 << 64)
        return number(self._trigger, operand.name or RESULT)

    def _key(self, getter: Getter) -> Iterator[object]:
        layout = self._trigger.function.enclave.layout
        assert layout
        for parameter in layout.by_name[getter.call].parameters:
            if parameter.name not in getter.arguments:
                yield True  # an output buffer
            elif (value := self.value(getter.arguments[parameter.name])) is None:
                yield object()  # takes an entry, and equals no other
            else:
                yield value % (1 << 8 * parameter.size)
