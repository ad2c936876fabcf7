"""Finds the getters that no call's values can fetch, since one argument is a counter: a version or
a sequence number, say, that is a step on from what the last writer was given."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import fields, replace
from operator import attrgetter

from callfold.edl import Field
from callfold.store import Call, Plan
from callfold.store.answers import number
from callfold.store.plan import Guess
from callfold.store.plan_caches import Operand
from callfold.suggest.case import Case
from callfold.suggest.getters import build_prefetch
from callfold.suggest.habits import Habit
from callfold.suggest.prefetches import plain_getters, sample
from callfold.suggest.wirings import find_wirings

_LONGEST_STEP = 4
_START = attrgetter("start")


def find_guesses(whole: Case, plan: Plan) -> Iterator[Guess]:
    """They are off: the getter runs on a value that the program may never give it."""
    case = replace(whole, recorded=sample(whole.recorded), declined=[], demand={})
    deferred = {call for defer in plan.defers for call in defer.calls}
    taken = {*plan.caches, *deferred}
    getters = set(plain_getters(case, trusted=True))
    triggers = {prefetch.after for prefetch in plan.prefetches}
    for name in sorted(getters & case.recorded.by_name.keys() - taken - triggers):
        habit = case.knowledge.habits[name]
        guesses = (_guess(case, habit, p, getters, taken) for p in _counters(case, habit))
        if guess := next(filter(None, guesses), None):
            share = len(habit.calls) / len(case.recorded.by_name[name])
            saved = round(guess.transitions_saved * share)
            yield replace(guess, transitions_saved=saved, transitions_saved_by_preload=saved)


def _counters(case: Case, getter: Habit) -> Iterator[Field]:
    """Not a handle, a size, or what picks a part of the state, where a step could go too far."""
    parameters = getter.signature.parameters
    picking = {
        n for by in case.knowledge.cacheable(getter.name).invalidated_by for n in by.compared
    }
    sizes = {extent for p in parameters if p.buffer for extent in (p.buffer.size, p.buffer.count)}
    for p in parameters:
        is_plain = p.kind in ("int", "uint") and not getter.function.is_handle(p)
        if is_plain and p.name not in picking | sizes:
            yield p


def _guess(
    case: Case, getter: Habit, counter: Field, getters: set[str], taken: set[str]
) -> Guess | None:
    watched = tuple(
        habit.name
        for habit in case.ecalls
        if not case.knowledge.is_pure(habit.name)
        if (own := habit.signature.parameter(counter.name)) and own.type == counter.type
    )
    given = [call for call in case.recorded.made if call.name in watched and call.is_foldable]
    if not given:
        return None

    def step(trigger: Call, ask: Call) -> list[Operand]:
        n = bisect_right(given, trigger.start, key=_START)
        gap = number(ask, counter.name) - number(given[n - 1], counter.name)
        return [Operand("latest", counter.name, gap)] if n and abs(gap) <= _LONGEST_STEP else []

    invalidators = {getter.name: case.knowledge.cacheable(getter.name).invalidated_by}
    found = find_wirings(case.recorded, invalidators, (), {counter.name: step}).uses
    usable = [w for w in found if w.trigger not in taken | getters and not w.list_name]
    if not usable:
        return None
    best = max(usable, key=lambda wiring: len(found[wiring]))
    saved = set[Call]()
    prefetch = build_prefetch(
        case, case.knowledge.habits[best.trigger], [(best, found[best])], saved
    )
    if not prefetch:
        return None
    harmless = (
        f"{getter.name} does no harm with any `{counter.name}`, even one that it is never given"
    )
    guess = Guess(**{f.name: getattr(prefetch, f.name) for f in fields(prefetch)}, watch=watched)
    return replace(
        guess,
        **getter.place._asdict(),
        enabled=False,
        assumes=(harmless, *prefetch.assumes),
        transitions_saved=len(saved),
    )
