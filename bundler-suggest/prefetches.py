"""Chooses the getters to run along with the call that they follow."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from statistics import median_low

from callfold.store import Call, Plan, Prefetch, Rewrite
from callfold.store.plan_interface import is_number
from callfold.store.recorded import Recorded
from callfold.suggest.advice import LEAST_SAVED, UnfitError
from callfold.suggest.case import Case
from callfold.suggest.getters import build_prefetch, gained
from callfold.suggest.knowledge import OBSERVED
from callfold.suggest.wirings import Uses, Wiring, find_wirings

_STRETCHES, _STRETCH = 8, 4000


def suggest_prefetches(case: Case, chosen: Plan, *, trusted: bool) -> list[Rewrite]:
    """Those that can join `chosen`, with getters whose basis is firm or is not."""
    case = replace(case, recorded=sample(case.recorded))
    deferred = {call for defer in chosen.defers for call in defer.calls}
    triggers = {prefetch.after for prefetch in chosen.prefetches}
    fetched = {getter.call for prefetch in chosen.prefetches for getter in prefetch.getters}
    getters = {
        name: case.knowledge.cacheable(name).invalidated_by
        for name in plain_getters(case, trusted=trusted)
        if name in case.recorded.by_name and name not in deferred | triggers
    }
    if not getters:
        return []
    findings = find_wirings(case.recorded, getters, deferred)
    for (trigger, getter), late in findings.too_late.items():
        if 2 * late > max(len(case.recorded.by_name[getter]), 2 * LEAST_SAVED):
            reason = (
                f"answers fetched with {trigger} would be invalidated before they are used: "
                "keyed effects in the hints may spare them"
            )
            case.decline(Prefetch.kind, case.knowledge.habits[getter], reason)
    by_trigger: dict[str, dict[Wiring, Uses]] = defaultdict(dict)
    for wiring, uses in findings.uses.items():
        if len(uses) >= LEAST_SAVED and wiring.trigger not in triggers:
            by_trigger[wiring.trigger][wiring] = uses

    covered: set[Call] = set()

    def promise(name: str) -> tuple[bool, bool, int, int]:
        """A call that is answered from a cache triggers nothing, so getters come last."""
        best = dict(_best(by_trigger[name], covered))
        gain = sum(len(gained(wiring, uses, covered)) for wiring, uses in best.items())
        calls = len(case.recorded.by_name[name])
        return any(wiring.list_name for wiring in best), name not in getters, gain, -calls

    prefetches: list[Rewrite] = []
    while candidates := [name for name in by_trigger if name not in fetched]:
        name = max(candidates, key=promise)
        free = {w: uses for w, uses in by_trigger.pop(name).items() if w.getter not in triggers}
        if prefetch := build_prefetch(
            case, case.knowledge.habits[name], _best(free, covered), covered
        ):
            prefetches.append(prefetch)
            triggers.add(name)
            fetched.update(getter.call for getter in prefetch.getters)
    return prefetches


def sample(recorded: Recorded) -> Recorded:
    """Stretches from all over a long trace. What they suggest is then tried on all of it."""
    calls = recorded.made
    if len(calls) <= _STRETCHES * _STRETCH:
        return recorded
    starts = (n * (len(calls) - _STRETCH) // (_STRETCHES - 1) for n in range(_STRETCHES))
    kept = [call for start in starts for call in calls[start : start + _STRETCH]]
    return Recorded(replace(recorded.trace, calls=kept))


def plain_getters(case: Case, *, trusted: bool) -> Iterator[str]:
    for habit in case.ecalls:
        known = case.knowledge.identities
        inputs = [p for p in habit.signature.parameters if not p.buffer or p.buffer.inward]
        plain = all(
            is_number(p) and (not p.is_unchecked or (habit.name, p.name) in known) for p in inputs
        )
        gives = habit.signature.result or habit.fills_buffers
        if plain and gives and habit.function.fits_runtime and not habit.ocalls:
            with suppress(UnfitError):
                cacheable = case.knowledge.cacheable(habit.name)
                if not cacheable.idempotent and trusted == (cacheable.basis != OBSERVED):
                    yield habit.name


def _best(wirings: Mapping[Wiring, Uses], covered: set[Call]) -> list[tuple[Wiring, Uses]]:
    """One wiring for each getter, and one list, in the order in which the program asks."""

    def merit(wiring: Wiring) -> tuple[int, int]:
        constants = sum(operand.kind == "constant" for _, operand in wiring.arguments)
        return len(gained(wiring, wirings[wiring], covered)), -constants

    ranked = [w for w in sorted(wirings, key=merit, reverse=True) if merit(w)[0] >= LEAST_SAVED]
    lists = ("", next((wiring.list_name for wiring in ranked if wiring.list_name), ""))
    best = {w.getter: w for w in reversed(ranked) if w.list_name in lists}

    def delay(wiring: Wiring) -> tuple[bool, int, str]:
        # Every wiring of a list is compared on its first elements, or long lists would decide.
        firsts: dict[Call, int] = {}
        for (trigger, _), use in wirings[wiring].items():
            firsts.setdefault(trigger, use.ask.id - trigger.id)
        return bool(wiring.list_name), median_low(firsts.values()), wiring.getter

    return [(wiring, wirings[wiring]) for wiring in sorted(best.values(), key=delay)]
