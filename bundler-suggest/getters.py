"""Builds one prefetch from its trigger's wirings, with the getters that are safe and that pay."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from callfold.store import Call, Prefetch
from callfold.store.fetching import listed
from callfold.store.plan_caches import Getter, Guard, Operand
from callfold.store.plan_interface import is_number
from callfold.suggest.advice import LEAST_SAVED, UnfitError
from callfold.suggest.case import Case, Demand, common
from callfold.suggest.guards import infer_guards
from callfold.suggest.habits import Habit
from callfold.suggest.memos import LINGERS, STALE, entries_for
from callfold.suggest.pricing import fetching_gain
from callfold.suggest.source.effects import HEAP, Access
from callfold.suggest.wirings import Slot, Use, Uses, Wiring

_USUALLY = 0.75  # of the times that its guards hold, a place must ask
_SELDOM, _BY_CHANCE = 0.1, 0.01
_ENTRIES = 4096


def gained(wiring: Wiring, uses: Uses, covered: Collection[Call]) -> list[Use]:
    """A list's getters are always worth it: a cache may not have seen, or kept, its elements."""
    if wiring.list_name:
        return list(uses.values())
    return [use for use in uses.values() if use.ask is use.first and use.first not in covered]


def build_prefetch(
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
        if len(asked) < max(LEAST_SAVED, _BY_CHANCE * len(own)):
            continue
        guards, passing = infer_guards(wiring, own, asked, earlier)
        if wiring.list_name:
            guards = (Guard(Operand("element", wiring.list_name), "!=", 0), *guards)
        with case.declining(Prefetch.kind, habit):
            _check(case, wiring, passing, asked, len(gained(wiring, asked, covered)))
            invalidators = case.knowledge.cacheable(habit.name).invalidated_by
            getter = Getter(habit.name, dict(wiring.arguments), guards, invalidators)
            if wiring.list_name:
                prefetch = replace(prefetch, do=(*prefetch.do, getter))
            else:
                prefetch = replace(prefetch, fetch=(*prefetch.fetch, getter))
            earlier[habit.name] = asked
            idle = {call.stack for call, _ in passing} - {call.stack for call, _ in asked}
            asks = [use.ask for use in asked.values()]
            case.demand[trigger.name, habit.name] = Demand(asks, bool(idle and wiring.list_name))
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
        max(0, min(call.signed_result, case.recorded.capacity(call, name))) == lengths[call]
        for call in calls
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
    if len(uses) < len(passing) and (harm := _harm(case, wiring)):
        raise UnfitError(f"a wrong guess may do harm, since {harm}: {share}")


def _harm(case: Case, wiring: Wiring) -> str:
    """What the enclave has just returned is live. What the program passed to it need not be."""
    knowledge = case.knowledge
    getter, trigger = knowledge.derived(wiring.getter), knowledge.derived(wiring.trigger)
    is_passed = any(operand.kind == "argument" for _, operand in wiring.arguments)
    if not (getter and is_passed) or wiring.getter in knowledge.hints.effects:
        return ""
    if not trigger or Access(HEAP) in trigger.writes:
        return f"{wiring.trigger} may free what it is about"
    return getter.aborts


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
