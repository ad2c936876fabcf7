"""Chooses the getters to run along with the call that they follow."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import median_low

from callfold.store import Call, Plan, Prefetch, Rewrite
from callfold.store.fetching import listed
from callfold.store.plan_caches import Getter, Guard, Operand
from callfold.store.plan_interface import is_number
from callfold.store.recorded import Recorded
from callfold.suggest.advice import LEAST_SAVED, UnfitError
from callfold.suggest.case import Case, common
from callfold.suggest.guards import infer_guards
from callfold.suggest.habits import Habit
from callfold.suggest.knowledge import OBSERVED
from callfold.suggest.memos import LINGERS, STALE, entries_for
from callfold.suggest.pricing import fetching_gain
from callfold.suggest.wirings import Slot, Use, Wiring, find_wirings

_USUALLY = 0.75  # of the times that its guards hold, a place must ask
_SELDOM = 0.1
_ENTRIES = 4096
_STRETCHES, _STRETCH = 8, 4000
Uses = dict[Slot, Use]


def suggest_prefetches(case: Case, chosen: Plan, *, trusted: bool) -> list[Rewrite]:
    """Those that can join `chosen`, with getters whose basis is firm or is not."""
    case = replace(case, recorded=_sample(case.recorded))
    deferred = {call for defer in chosen.defers for call in defer.calls}
    triggers = {prefetch.after for prefetch in chosen.prefetches}
    fetched = {getter.call for prefetch in chosen.prefetches for getter in prefetch.getters}
    getters = {
        name: case.knowledge.cacheable(name).invalidated_by
        for name in _getters(case, trusted=trusted)
        if name in case.recorded.by_name and name not in deferred | triggers
    }
    by_trigger: dict[str, dict[Wiring, Uses]] = defaultdict(dict)
    for wiring, uses in find_wirings(case.recorded, getters, deferred).items() if getters else ():
        if len(uses) >= LEAST_SAVED and wiring.trigger not in triggers:
            by_trigger[wiring.trigger][wiring] = uses

    covered: set[Call] = set()

    def promise(name: str) -> tuple[bool, bool, int, int]:
        """A call that is answered from a cache triggers nothing, so getters come last."""
        best = dict(_best(by_trigger[name], covered))
        gain = sum(len(_gain(wiring, uses, covered)) for wiring, uses in best.items())
        calls = len(case.recorded.by_name[name])
        return any(wiring.list_name for wiring in best), name not in getters, gain, -calls

    prefetches: list[Rewrite] = []
    while candidates := [name for name in by_trigger if name not in fetched]:
        name = max(candidates, key=promise)
        free = {w: uses for w, uses in by_trigger.pop(name).items() if w.getter not in triggers}
        if prefetch := _prefetch(case, case.knowledge.habits[name], _best(free, covered), covered):
            prefetches.append(prefetch)
            triggers.add(name)
            fetched.update(getter.call for getter in prefetch.getters)
    return prefetches


def _sample(recorded: Recorded) -> Recorded:
    """Stretches from all over a long trace. What they suggest is then tried on all of it."""
    calls = recorded.made
    if len(calls) <= _STRETCHES * _STRETCH:
        return recorded
    starts = (n * (len(calls) - _STRETCH) // (_STRETCHES - 1) for n in range(_STRETCHES))
    kept = [call for start in starts for call in calls[start : start + _STRETCH]]
    return Recorded(replace(recorded.trace, calls=kept))


def _getters(case: Case, *, trusted: bool) -> Iterator[str]:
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


def _gain(wiring: Wiring, uses: Uses, covered: Collection[Call]) -> list[Use]:
    """A list's getters are always worth it: a cache may not have seen, or kept, its elements."""
    if wiring.list_name:
        return list(uses.values())
    return [use for use in uses.values() if use.ask is use.first and use.first not in covered]


def _best(wirings: Mapping[Wiring, Uses], covered: set[Call]) -> list[tuple[Wiring, Uses]]:
    """One wiring for each getter, and one list, in the order in which the program asks."""

    def merit(wiring: Wiring) -> tuple[int, int]:
        constants = sum(operand.kind == "constant" for _, operand in wiring.arguments)
        return len(_gain(wiring, wirings[wiring], covered)), -constants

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


def _prefetch(
    case: Case, trigger: Habit, wirings: Sequence[tuple[Wiring, Uses]], covered: set[Call]
) -> Prefetch | None:
    calls = [call for call in case.recorded.by_name[trigger.name] if call.is_foldable]
    prefetch, slots = _over_list(case, calls, wirings)
    earlier: dict[str, Uses] = {}
    for wiring, uses in wirings:
        habit = case.knowledge.habits[wiring.getter]
        own = slots if wiring.list_name else [(call, None) for call in calls]
        within = set(own)
        asked = {slot: use for slot, use in uses.items() if slot in within}
        if len(asked) < LEAST_SAVED:
            continue
        guards, passing = infer_guards(wiring, own, asked, earlier)
        if wiring.list_name:
            guards = (Guard(Operand("element", wiring.list_name), "!=", 0), *guards)
        with case.declining(Prefetch.kind, habit):
            _check(case, wiring, passing, asked, len(_gain(wiring, asked, covered)))
            invalidators = case.knowledge.cacheable(habit.name).invalidated_by
            getter = Getter(habit.name, dict(wiring.arguments), guards, invalidators)
            if wiring.list_name:
                prefetch = replace(prefetch, do=(*prefetch.do, getter))
            else:
                prefetch = replace(prefetch, fetch=(*prefetch.fetch, getter))
            earlier[habit.name] = asked
            covered.update(use.ask for use in asked.values())
    return _described(case, prefetch) if prefetch.getters else None


def _over_list(
    case: Case, calls: list[Call], wirings: Sequence[tuple[Wiring, Uses]]
) -> tuple[Prefetch, list[Slot]]:
    """A prefetch with no getters yet, and the elements that it would run them for."""
    name = next((wiring.list_name for wiring, _ in wirings if wiring.list_name), "")
    prefetch = Prefetch(after=calls[0].name, for_each=name, entries=_ENTRIES)
    if not name:
        return prefetch, []
    lists = {call: case.recorded.elements(call, name) for call in calls}
    lengths = {
        c: max((n for n, e in enumerate(es, 1) if e != 0), default=0) for c, es in lists.items()
    }
    signature = calls[0].function.signature
    assert signature
    if is_number(signature.result) and all(
        max(0, min(call.signed_result, len(lists[call]))) == lengths[call] for call in calls
    ):
        prefetch = replace(prefetch, count=Operand("result"))
    elif any(p.name == name and p.buffer and p.buffer.inward for p in signature.parameters):
        return prefetch, []  # past its unknown end lies whatever the caller left there
    prefetch = replace(prefetch, entries=max(_ENTRIES, entries_for(max(lengths.values()))))
    return prefetch, [(c, e) for c in calls for e in listed(case.recorded, prefetch, c) if e]


def _check(case: Case, wiring: Wiring, passing: list[Slot], uses: Uses, gain: int) -> None:
    """A getter must not run on a value that the program would have kept from it."""
    ran = Counter(trigger.stack for trigger, _ in passing)
    asked = Counter(trigger.stack for trigger, _ in uses)
    usual = sum(count for stack, count in asked.items() if count >= _USUALLY * ran[stack])
    share = f"it follows only {len(uses):,} of {len(passing):,} times after {wiring.trigger}"
    if len(uses) < _SELDOM * len(passing) or 2 * usual < len(uses):
        mostly_false = 2 * len(uses) < len(passing)
        why = "a mostly false branch" if mostly_false else "no result shows when the program asks"
        raise UnfitError(f"{why}: {share}")
    if fetching_gain(case.knowledge.habits[wiring.getter], len(passing), gain, case.costs) <= 0:
        raise UnfitError(f"wrong guesses would cost more than it saves: {share}")


def _described(case: Case, prefetch: Prefetch) -> Prefetch:
    guessed = ["the getters have no effects", "only the calls in `invalidated_by` change them"]
    always = ["a getter does no harm for any value that meets its guards", LINGERS]
    bases = [case.knowledge.cacheable(getter.call).basis for getter in prefetch.getters]
    if not prefetch.do:
        prefetch = replace(prefetch, for_each="", count=None)
    return replace(
        prefetch, **common(case.knowledge.habits[prefetch.after], bases, guessed, always)
    )


def without_losers(case: Case, prefetch: Prefetch, used: Counter[str], stale: set[str]) -> Prefetch:
    """Drops the getters that a whole plan leaves unused or stale, and those that they guard."""
    guarding = {g.operand.name for getter in prefetch.getters for g in getter.guards}
    lost = set()
    for getter in prefetch.getters:
        if getter.call in stale:
            case.decline(Prefetch.kind, case.knowledge.habits[getter.call], STALE)
        idle = used[getter.call] < LEAST_SAVED and getter.call not in guarding
        if idle or getter.call in stale or any(g.operand.name in lost for g in getter.guards):
            lost.add(getter.call)
    fetch, do = (tuple(g for g in gs if g.call not in lost) for gs in (prefetch.fetch, prefetch.do))
    if not lost:
        return prefetch
    smaller = replace(prefetch, fetch=fetch, do=do)
    return _described(case, smaller) if smaller.getters else smaller
