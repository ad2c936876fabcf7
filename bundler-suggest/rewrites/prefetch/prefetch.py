"""Chooses the prefetches: which getters run in the transition of which trigger.

The bindings found in the trace are grouped by trigger, and the triggers are taken greedily, the
most promising first. No ECall is both a trigger and a prefetched getter, because a call that a
cache answers does not enter the enclave, and so triggers nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from statistics import median_low
from typing import NamedTuple

from callfold.predict.trace_index import TraceIndex
from callfold.store import Call, Plan, Prefetch, Rewrite
from callfold.store.plan.file.embedded_interface import is_number
from callfold.suggest.advice import LEAST_SAVED, UnfitError
from callfold.suggest.context import Context
from callfold.suggest.rewrites.prefetch.argument_bindings import Binding, Uses, find_bindings
from callfold.suggest.rewrites.prefetch.getters import build_prefetch, gainful_uses, getter_needs

_SAMPLE_WINDOWS, _WINDOW_CALLS = 8, 4000
_MOST_RETRIES = 3


def suggest_prefetches(context: Context, chosen: Plan, *, proven: bool) -> list[Rewrite]:
    """Returns the prefetches that can be added to the plan `chosen`.

    With `proven`, only the getters that need no assumption are considered. Without it, only the
    getters that need one are.
    """
    context = replace(context, index=sample(context.index))
    deferred = {call for defer in chosen.defers for call in defer.calls}
    triggers = {prefetch.after for prefetch in chosen.prefetches}
    getters = {
        name: context.knowledge.cacheable(name).invalidated_by
        for name in prefetchable_getters(context)
        if proven == _is_proven(context, name)
        if name in context.index.by_name and name not in deferred | triggers
    }
    if not getters:
        return []
    search = find_bindings(context.index, getters, deferred)
    for (trigger, getter), late in search.too_late.items():
        if 2 * late > max(len(context.index.by_name[getter]), 2 * LEAST_SAVED):
            reason = (
                f"answers fetched with {trigger} would be invalidated before they are used: "
                "keyed effects in the hints may spare them"
            )
            context.decline(Prefetch.kind, context.knowledge.profiles[getter], reason)
    by_trigger: dict[str, dict[Binding, Uses]] = defaultdict(dict)
    for binding, uses in search.uses.items():
        if len(uses) >= LEAST_SAVED and binding.trigger not in triggers:
            by_trigger[binding.trigger][binding] = uses
        elif 2 * len(uses) > max(len(context.index.by_name[binding.getter]), 2 * LEAST_SAVED):
            # The trigger already has a proven prefetch, which this getter could join if proven.
            need = next(getter_needs(context, binding.getter))
            reason = (
                f"to join the prefetch after {binding.trigger} it needs {need.name}: {need.why}"
            )
            context.decline(Prefetch.kind, context.knowledge.profiles[binding.getter], reason)

    best = _choose(context, by_trigger, getters, chosen)
    # A getter that is fetched can trigger nothing, which may lose more than fetching it saves.
    for name in best.better_as_triggers:
        by_trigger_without = {
            trigger: {b: uses for b, uses in bindings.items() if b.getter != name}
            for trigger, bindings in by_trigger.items()
        }
        other = _choose(context, by_trigger_without, getters.keys() - {name}, chosen)
        saved = [context.saved([*chosen.suggestions, *each.prefetches]) for each in (best, other)]
        if saved[1] > saved[0]:
            best, by_trigger = other, by_trigger_without
    context.declined.extend(best.context.declined)
    context.demand.update(best.context.demand)
    return best.prefetches


class _Selection(NamedTuple):
    """One greedy choice of prefetches."""

    prefetches: list[Rewrite]
    context: Context  # holds the refusals and the demand that belong to this choice alone
    better_as_triggers: list[str]  # the fetched getters that might save more as triggers


def _choose(
    context: Context,
    by_trigger: Mapping[str, Mapping[Binding, Uses]],
    getters: Collection[str],
    chosen: Plan,
) -> _Selection:
    context = replace(context, declined=[], demand={})
    triggers = {prefetch.after for prefetch in chosen.prefetches}
    fetched = {getter.call for prefetch in chosen.prefetches for getter in prefetch.getters}
    by_trigger = dict(by_trigger)
    covered: set[Call] = set()

    def priority(name: str) -> tuple[bool, bool, int, int]:
        """Ranks a trigger: first if it fills a list, then if it is not a getter itself, then by its
        saving, and then by how seldom it is called."""
        best = _best_bindings(by_trigger[name], covered)
        fills_list = any(binding.list_name for binding in best)
        saved = sum(len(gainful_uses(binding, uses, covered)) for binding, uses in best.items())
        return fills_list, name not in getters, saved, -len(context.index.by_name[name])

    prefetches: list[Rewrite] = []
    while candidates := [name for name in by_trigger if name not in fetched]:
        name = max(candidates, key=priority)
        free = {b: uses for b, uses in by_trigger.pop(name).items() if b.getter not in triggers}
        bindings = _in_order_of_use(_best_bindings(free, covered))
        if prefetch := build_prefetch(context, context.knowledge.profiles[name], bindings, covered):
            prefetches.append(prefetch)
            triggers.add(name)
            fetched.update(getter.call for getter in prefetch.getters)

    lost = Counter[str]()  # for each fetched getter, the calls that only it could have triggered
    for getter in dict.fromkeys(getter for _, getter in context.demand):
        for binding, uses in _best_bindings(by_trigger.get(getter, {}), covered).items():
            lost[getter] += len(gainful_uses(binding, uses, covered))
    return _Selection(prefetches, context, [name for name, _ in lost.most_common(_MOST_RETRIES)])


def _is_proven(context: Context, getter: str) -> bool:
    return not list(getter_needs(context, getter))


def sample(index: TraceIndex, window_calls: int = _WINDOW_CALLS) -> TraceIndex:
    """Returns evenly spaced windows of a long trace, or the whole of a short one.

    Bindings are searched for in the sample only. The prefetches that come of them are then
    simulated on the whole trace.
    """
    calls = index.entered
    if len(calls) <= _SAMPLE_WINDOWS * window_calls:
        return index
    last_start = len(calls) - window_calls
    starts = (n * last_start // (_SAMPLE_WINDOWS - 1) for n in range(_SAMPLE_WINDOWS))
    kept = [call for start in starts for call in calls[start : start + window_calls]]
    return TraceIndex(replace(index.trace, calls=kept))


def prefetchable_getters(context: Context) -> Iterator[str]:
    """Yields the cacheable ECalls that take only numbers, have an output and make no OCall."""
    knowledge = context.knowledge
    for profile in context.ecalls:
        name, signature = profile.name, profile.signature
        inputs = [p for p in signature.parameters if not p.buffer or p.buffer.inward]
        takes_numbers = all(
            is_number(p) and (not p.is_unchecked or (name, p.name) in knowledge.identities)
            for p in inputs
        )
        has_output = signature.result or profile.fills_buffers
        if (
            takes_numbers
            and has_output
            and profile.function.fits_runtime
            and not knowledge.ocalls(name)
        ):
            with suppress(UnfitError):
                if not knowledge.cacheable(name).idempotent:
                    yield name


def _best_bindings(bindings: Mapping[Binding, Uses], covered: set[Call]) -> dict[Binding, Uses]:
    """Returns the best binding of each getter to one trigger, with its uses.

    A prefetch runs over one list at most, so the bindings to any other list are dropped.
    """

    @cache
    def merit(binding: Binding) -> tuple[int, int]:
        repeated = [name for name, operand in binding.arguments if operand.kind == "latest"]
        return len(gainful_uses(binding, bindings[binding], covered)), -len(repeated)

    ranked = [b for b in sorted(bindings, key=merit, reverse=True) if merit(b)[0] >= LEAST_SAVED]
    chosen_list = next((binding.list_name for binding in ranked if binding.list_name), "")
    best: dict[str, Binding] = {}
    for binding in ranked:
        if binding.list_name in ("", chosen_list):
            best.setdefault(binding.getter, binding)
    return {binding: bindings[binding] for binding in best.values()}


def _in_order_of_use(bindings: Mapping[Binding, Uses]) -> list[tuple[Binding, Uses]]:
    """Puts the getters that run once first. Within each group, the order is the program's."""

    def delay(binding: Binding) -> tuple[bool, int, str]:
        # The delay is the number of calls from a trigger to the first use of one of its answers.
        # Counting the later elements too would measure the length of the list instead.
        delays: dict[Call, int] = {}
        for (trigger, _), use in bindings[binding].items():
            delays.setdefault(trigger, use.call.id - trigger.id)
        return bool(binding.list_name), median_low(delays.values()), binding.getter

    return [(binding, bindings[binding]) for binding in sorted(bindings, key=delay)]
