"""Builds the prefetch for one trigger from its bindings, keeping the getters that save time."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from callfold.predict.prefetching import listed_elements
from callfold.store import Call, Prefetch
from callfold.store.plan.assumptions import Assumption, AssumptionKind
from callfold.store.plan.caches import Getter, Operand
from callfold.store.plan.file.embedded_interface import is_number
from callfold.suggest.advice import LEAST_SAVED, UnfitError
from callfold.suggest.context import NOT_SHOWN, Context, Demand, common_fields
from callfold.suggest.facts.call_facts import DECLARED, DERIVED, OBSERVED
from callfold.suggest.facts.call_profile import CallProfile
from callfold.suggest.facts.observed import STALE
from callfold.suggest.pricing import fetching_gain
from callfold.suggest.rewrites.memoize import RESULTS_LINGER, caching_needs, entries_for
from callfold.suggest.rewrites.prefetch.argument_bindings import Binding, Slot, Use, Uses

# These three are shares of the answers that a prefetch would fetch for one getter.
_OFTEN = 1 / 3  # a caller of the trigger that uses this share counts as a regular user
_SELDOM = 0.1  # a getter that is used less is declined
_BY_CHANCE = 0.01  # a getter that is used less is not even reported
_ENTRIES = 4096


def gainful_uses(binding: Binding, uses: Uses, covered: Collection[Call]) -> list[Use]:
    """Returns the uses at which a prefetch saves a transition that a plain cache would not.

    `covered` has the calls that other prefetches answer. Every use of a getter over a list counts,
    because a cache may not have seen, or kept, the answers for the list's elements.
    """
    if binding.list_name:
        return list(uses.values())
    return [use for use in uses.values() if use.call is use.first_miss and use.call not in covered]


def build_prefetch(
    context: Context,
    trigger: CallProfile,
    bindings: Sequence[tuple[Binding, Uses]],
    covered: set[Call],
) -> Prefetch | None:
    """Returns the prefetch after `trigger`, or None if no getter is worth fetching.

    The calls that it would answer are added to `covered`.
    """
    calls = [call for call in context.index.by_name[trigger.name] if call.is_foldable]
    prefetch, list_slots = _empty_prefetch(context, calls, bindings)
    for binding, all_uses in bindings:
        profile = context.knowledge.profiles[binding.getter]
        slots = list_slots if binding.list_name else [(call, None) for call in calls]
        fetched = set(slots)
        uses = {slot: use for slot, use in all_uses.items() if slot in fetched}
        if len(uses) < max(LEAST_SAVED, _BY_CHANCE * len(slots)):
            continue
        with context.declining(Prefetch.kind, profile):
            saved = len(gainful_uses(binding, uses, covered))
            _check_worth_fetching(context, binding, slots, uses, saved)
            invalidators = context.knowledge.cacheable(profile.name).invalidated_by
            getter = Getter(profile.name, dict(binding.arguments), invalidated_by=invalidators)
            if binding.list_name:
                prefetch = replace(prefetch, do=(*prefetch.do, getter))
            else:
                prefetch = replace(prefetch, fetch=(*prefetch.fetch, getter))
            non_users = {call.stack for call, _ in slots} - {call.stack for call, _ in uses}
            answered = [use.call for use in uses.values()]
            is_partial = bool(non_users and binding.list_name)
            context.demand[trigger.name, profile.name] = Demand(answered, is_partial)
            covered.update(answered)
    return _with_common_fields(context, prefetch) if prefetch.getters else None


def _empty_prefetch(
    context: Context, calls: list[Call], bindings: Sequence[tuple[Binding, Uses]]
) -> tuple[Prefetch, list[Slot]]:
    """Returns a prefetch that has no getters yet, and a slot for each element of its lists.

    If the trigger's result always equals the length of its list, it becomes the prefetch's `count`.
    """
    name = next((binding.list_name for binding, _ in bindings if binding.list_name), "")
    prefetch = Prefetch(after=calls[0].name, for_each=name, entries=_ENTRIES)
    if not name:
        return prefetch, []
    signature = calls[0].function.signature
    assert signature
    # Past the list's end, an [in, out] buffer holds whatever the caller left there. So only the
    # result can say where it ends.
    is_inward = any(p.name == name and p.buffer and p.buffer.inward for p in signature.parameters)
    stated = {c: max(0, min(c.signed_result, context.index.capacity(c, name))) for c in calls}
    lengths = stated
    if not is_inward:
        lengths = {call: _used_length(context.index.elements(call, name)) for call in calls}
    is_varied = len(set(lengths.values()) - {0}) > 1
    if is_varied and is_number(signature.result) and lengths == stated:
        prefetch = replace(prefetch, count=Operand("result"))
    elif is_inward:
        return prefetch, []
    prefetch = replace(prefetch, entries=max(_ENTRIES, entries_for(max(lengths.values()))))
    return prefetch, [
        (call, element)
        for call in calls
        for element in listed_elements(context.index, prefetch, call)
        if element
    ]


def _used_length(elements: Sequence[int | None]) -> int:
    """Returns the length of a list without its trailing zeroes."""
    return max((n for n, element in enumerate(elements, 1) if element != 0), default=0)


def _check_worth_fetching(
    context: Context, binding: Binding, slots: Sequence[Slot], uses: Uses, saved: int
) -> None:
    """Raises UnfitError if the program uses too few of the getter's prefetched answers.

    The getter runs in every slot, with no guard: a trace cannot show all the tests by which the
    program decides to call it. At least half of the uses must come from regular users.
    """
    fetched = Counter(trigger.stack for trigger, _ in slots)
    used = Counter(trigger.stack for trigger, _ in uses)
    regular = sum(count for stack, count in used.items() if count >= _OFTEN * fetched[stack])
    share = f"it follows only {len(uses):,} of {len(slots):,} times after {binding.trigger}"
    if len(uses) < _SELDOM * len(slots) or 2 * regular < len(uses):
        raise UnfitError(f"a mostly false branch: {share}")
    if (
        fetching_gain(context.knowledge.profiles[binding.getter], len(slots), saved, context.costs)
        <= 0
    ):
        raise UnfitError(f"wrong guesses would cost more than it saves: {share}")


def harm_basis(context: Context, getter: str) -> str:
    """Returns the basis for the claim that the getter is harmless, whatever its arguments are."""
    derived = context.knowledge.derived(getter)
    if derived and not derived.harm:
        return DERIVED
    return DECLARED if getter in context.knowledge.hints.harmless else OBSERVED


def getter_needs(context: Context, getter: str) -> Iterator[Assumption]:
    """Yields the assumptions that the user must vouch for before the getter is prefetched."""
    yield from caching_needs(context, getter)
    if harm_basis(context, getter) == OBSERVED:
        derived = context.knowledge.derived(getter)
        why = derived.harm if derived else NOT_SHOWN
        yield Assumption(
            AssumptionKind.HARMLESS, getter, f"{why}; a hint can say `harmless = true`"
        )


def _with_common_fields(context: Context, prefetch: Prefetch) -> Prefetch:
    names = [getter.call for getter in prefetch.getters]
    needs = (need for name in names for need in getter_needs(context, name))
    bases = [context.knowledge.cacheable(name).basis for name in names]
    bases += [harm_basis(context, name) for name in names]
    if not prefetch.do:
        prefetch = replace(prefetch, for_each="", count=None)
    return replace(
        prefetch,
        **common_fields(context.knowledge.profiles[prefetch.after], bases, needs, [RESULTS_LINGER]),
    )


def without_useless_getters(
    context: Context, prefetch: Prefetch, used: Counter[str], stale: set[str]
) -> Prefetch:
    """Drops the getters that were hardly used, or went stale, in a simulation of the whole plan.

    Returns `prefetch` itself if it drops none.
    """
    dropped = set()
    for getter in prefetch.getters:
        if getter.call in stale:
            context.decline(Prefetch.kind, context.knowledge.profiles[getter.call], STALE)
        if used[getter.call] < LEAST_SAVED or getter.call in stale:
            dropped.add(getter.call)
    if not dropped:
        return prefetch
    smaller = replace(
        prefetch,
        fetch=tuple(getter for getter in prefetch.fetch if getter.call not in dropped),
        do=tuple(getter for getter in prefetch.do if getter.call not in dropped),
    )
    return _with_common_fields(context, smaller) if smaller.getters else smaller
