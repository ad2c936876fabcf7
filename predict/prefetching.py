"""Works out which getters a prefetch would run after a recorded trigger, and with which keys."""

from collections.abc import Callable, Mapping, Sequence

from callfold.predict.simulated_caches import Key, number
from callfold.predict.trace_index import TraceIndex
from callfold.store.plan.caches import RESULT, Getter, Guard, Operand, compare
from callfold.store.plan.plan import Prefetch
from callfold.store.trace.calls import Call

# Fetches a getter's answer for a key. Returns a recorded call that shows the answer, if any does.
Fetch = Callable[[Getter, Key], Call | None]


def run_getters(
    index: TraceIndex,
    prefetch: Prefetch,
    trigger: Call,
    latest: Mapping[str, Call],
    fetch: Fetch,
) -> None:
    """Calls `fetch` for each getter that the prefetch runs after `trigger`.

    `latest` holds the program's last call of each getter. A guard on a value that the trace does
    not show is taken to fail.
    """
    once = _Round(trigger, None, {})
    once.run(prefetch.fetch, latest, fetch)
    for element in listed_elements(index, prefetch, trigger) if prefetch.do else ():
        if element != 0:
            _Round(trigger, element, dict(once.answers)).run(prefetch.do, latest, fetch)


def listed_elements(index: TraceIndex, prefetch: Prefetch, trigger: Call) -> list[int | None]:
    """Returns the elements of the trigger's list that the prefetch loops over.

    An element whose value the trace does not show is None.
    """
    if not prefetch.for_each:
        return []
    count = _Round(trigger, None, {}).value(prefetch.count) if prefetch.count else prefetch.entries
    n = max(0, min(count or 0, prefetch.entries, index.capacity(trigger, prefetch.for_each)))
    elements = index.elements(trigger, prefetch.for_each)[:n]
    return elements + [0] * (n - len(elements))


class _Round:
    """Simulates one list of a prefetch's getters.

    A plan has two such lists: `fetch` runs once, and `do` runs for each element of a list."""

    def __init__(self, trigger: Call, element: int | None, answers: dict[str, int | None]) -> None:
        self._trigger, self._element, self.answers = trigger, element, answers

    def run(self, getters: Sequence[Getter], latest: Mapping[str, Call], fetch: Fetch) -> None:
        for getter in getters:
            if not getter.guards or all(map(self._holds, getter.guards)):
                source = fetch(getter, self._key(getter, latest.get(getter.call)))
                self.answers[getter.call] = source.signed_result if source else None

    def _holds(self, guard: Guard) -> bool:
        value = self.value(guard.operand)
        return value is not None and compare(value, guard.operator, guard.value)

    def value(self, operand: Operand) -> int | None:
        """Returns the operand as a signed 64-bit number, or None if the trace does not show it."""
        if operand.kind == "constant":
            return operand.number
        if operand.kind == "answer":
            return self.answers.get(operand.name)
        if operand.kind == "element":
            element = self._element
            if element is not None and element >= 1 << 63:
                return element - (1 << 64)
            return element
        return number(self._trigger, operand.name or RESULT)

    def _key(self, getter: Getter, latest: Call | None) -> Key:
        """Returns the getter's cache key, in the form that `Call.inputs` gives it."""
        layout = self._trigger.function.enclave.layout
        key: list[object] = []
        assert layout
        for parameter in layout.by_name[getter.call].parameters:
            if (operand := getter.arguments.get(parameter.name)) is None:
                key.append(True)  # an output buffer, which a prefetch always passes as non-NULL
            elif operand.kind == "latest":
                key.append(parameter.bits(latest.arguments) if latest else 0)
            elif (value := self.value(operand)) is None:
                # The value is unknown, so this key takes up an entry but never hits.
                key.append(object())
            else:
                key.append(value % (1 << 8 * parameter.size))
        return tuple(key)
