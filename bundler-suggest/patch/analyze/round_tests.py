"""Divides a loop's tests between the host, which picks the rounds to gather, and the graph.

The host takes the tests that it can evaluate ahead and that apply to a whole round. In

    for (...) { if (!item[i]) break; if (item[i]->dirty) flush(eid, item[i]->id); }

it takes both, and gathers only the dirty items. A test of an ECall's result stays in the graph.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from callfold.suggest.patch.analyze.symbolic_values import Value, all_of, conjuncts, negated
from callfold.suggest.patch.analyze.walk_state import Exit, Guard, WalkedCall

Event = WalkedCall | Exit


@dataclass(frozen=True)
class Round:
    events: Sequence[Event]  # the graph's calls and exits, without the tests that the host takes
    breaks: list[Value] = field(default_factory=list)  # tests that end the gathering before a round
    guard: Guard = ()  # a round is gathered only if this holds

    @property
    def ends(self) -> list[Value]:
        """The conditions of the graph's exits that the host can evaluate too. If one holds, the
        round is the last to be gathered."""
        exits = (event for event in self.events if isinstance(event, Exit))
        tests = (all_of(end.guard) for end in exits)
        return [test for test in tests if test.is_known_ahead]

    def used(self) -> list[Value]:
        """Returns every test and argument of the round."""
        return [*self.breaks, *self.guard, *(v for event in self.events for v in _used(event))]


def split_tests(events: Sequence[Event], asked: Collection[Value], *, may_break: bool) -> Round:
    """Gives the host the exits that start a round, and the tests that all other events share.

    `asked` has the results of the getters that the graph asks. `may_break` says that a `break`
    leaves the whole loop."""
    remaining = list(_without_known_tests(_without_repeats(events, asked)))
    breaks = []
    while (
        may_break and isinstance(remaining[0], Exit) and all_of(remaining[0].guard).is_known_ahead
    ):
        breaks.append(all_of(remaining.pop(0).guard))
    common: Guard = ()
    for first, *others in zip(*(event.guard for event in remaining), strict=False):
        if not first.is_known_ahead or any(other != first for other in others):
            break
        common += (first,)
    return Round([replace(e, guard=e.guard[len(common) :]) for e in remaining], breaks, common)


def results_used(event: Event) -> set[Value]:
    return {result for value in _used(event) for result in value.results}


def _used(event: Event) -> list[Value]:
    return [*event.guard, *(event.arguments.values() if isinstance(event, WalkedCall) else ())]


def _without_repeats(events: Sequence[Event], asked: Collection[Value]) -> Iterator[Event]:
    """Drops a getter that repeats an earlier one, since its answer will be in the cache already.

    The repeat stays if the graph itself uses its result."""
    used, earlier = set[Value]().union(*map(results_used, events)), list[WalkedCall]()
    for event in events:
        if isinstance(event, WalkedCall) and event.result in asked:
            if event.result not in used and any(_covers(call, event) for call in earlier):
                continue
            earlier.append(event)
        yield event


def _covers(first: WalkedCall, second: WalkedCall) -> bool:
    """Whether `first` is the same call as `second`, and is made whenever `second` is."""
    is_same = (first.name, first.arguments) == (second.name, second.arguments)
    return is_same and set(first.guard) <= set(second.guard)


def _without_known_tests(events: Iterator[Event]) -> Iterator[Event]:
    """Drops the tests that an earlier exit decides: past an exit, its condition is false."""
    known: set[Value] = set()
    for event in events:
        guard = tuple(test for test in event.guard if test not in known)
        yield replace(event, guard=guard)
        if isinstance(event, Exit) and event.guards_later_reads:
            known.update(conjuncts(negated(all_of(guard))))
