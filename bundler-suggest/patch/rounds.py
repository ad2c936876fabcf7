"""Shares a loop's tests between the host, which picks the rounds, and the graph."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from callfold.suggest.patch import values
from callfold.suggest.patch.state import Call, Exit, Guard
from callfold.suggest.patch.values import Value

Event = Call | Exit


@dataclass(frozen=True)
class Round:
    events: Sequence[Event]  # what is left for the graph
    breaks: list[Value] = field(default_factory=list)  # tests that end the gathering at once
    guard: Guard = ()  # a round is gathered only if this holds

    @property
    def ends(self) -> list[Value]:
        """The tests that end the gathering after a round."""
        tests = (values.all_of(event.guard) for event in self.events if isinstance(event, Exit))
        return [test for test in tests if test.is_host]

    def used(self) -> list[Value]:
        return [*self.breaks, *self.guard, *(v for event in self.events for v in _used(event))]


def share(events: Sequence[Event], asked: Collection[Value], *, may_break: bool) -> Round:
    """`asked` are the results of the getters. `may_break` if a `break` leaves the whole loop."""
    left, breaks = list(_without_known_tests(_without_repeats(events, asked))), []
    while may_break and isinstance(left[0], Exit) and values.all_of(left[0].guard).is_host:
        breaks.append(values.all_of(left.pop(0).guard))
    common: Guard = ()
    for first, *others in zip(*(event.guard for event in left), strict=False):
        if not first.is_host or any(other != first for other in others):
            break
        common += (first,)
    return Round([replace(e, guard=e.guard[len(common) :]) for e in left], breaks, common)


def results_used(event: Event) -> set[Value]:
    return {result for value in _used(event) for result in value.results}


def _used(event: Event) -> list[Value]:
    return [*event.guard, *(event.arguments.values() if isinstance(event, Call) else ())]


def _without_repeats(events: Sequence[Event], asked: Collection[Value]) -> Iterator[Event]:
    """A getter's answer is in its cache already, unless the graph needs the result itself."""
    used, earlier = set[Value]().union(*map(results_used, events)), list[Call]()
    for event in events:
        if isinstance(event, Call) and event.result in asked:
            if event.result not in used and any(_covers(call, event) for call in earlier):
                continue
            earlier.append(event)
        yield event


def _covers(first: Call, second: Call) -> bool:
    is_same = (first.name, first.arguments) == (second.name, second.arguments)
    return is_same and set(first.guard) <= set(second.guard)


def _without_known_tests(events: Iterator[Event]) -> Iterator[Event]:
    """A graph that gets past an exit knows that the exit's condition was false."""
    known: set[Value] = set()
    for event in events:
        guard = tuple(test for test in event.guard if test not in known)
        yield replace(event, guard=guard)
        if isinstance(event, Exit) and event.protects:
            known.update(values.conjuncts(values.negated(values.all_of(guard))))
