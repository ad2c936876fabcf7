"""Adjusts a plan's caches and prefetches for what the graphs of its bundles do."""

from dataclasses import replace
from typing import NamedTuple

from callfold.store.plan.bundle_graph import BATCH, asked_getters, undone_calls
from callfold.store.plan.caches import Cache
from callfold.store.plan.plan import Plan, Prefetch


class BundleRules(NamedTuple):
    """A plan's caches, prefetches and undo calls, once its bundles' graphs are accounted for."""

    plan: Plan  # its prefetches omit the getters that the graphs ask instead
    caches: dict[str, Cache]  # by ECall; large enough for a whole batch if a graph asks the ECall
    undo: dict[str, str]  # maps a creator to the ECall that destroys a handle that went unused


def with_graphs(plan: Plan) -> BundleRules:
    """Gives each getter that a graph asks a cache, and drops prefetches that become redundant."""
    caches, undo, patching = plan.caches, dict[str, str](), plan.patching
    for bundle in plan.bundles:
        for name in asked_getters(bundle, patching):
            cache = caches.get(name, Cache(name, 0, "lru", (), bundle.id))
            invalidators = tuple(dict.fromkeys(cache.invalidated_by + patching.getters[name]))
            caches[name] = replace(
                cache, entries=max(cache.entries, BATCH), invalidated_by=invalidators
            )
        undo |= {name: patching.undo[name] for name in undone_calls(bundle, patching)}
    return BundleRules(_without_spares(plan), caches, undo)


def _without_spares(plan: Plan) -> Plan:
    """Removes from the prefetches each getter that the graphs ask instead (see `Spare`).

    A graph wastes less: it asks only where the program does, whereas a prefetch runs after every
    call of its trigger.
    """
    asked = {(b.id, name) for b in plan.bundles for name in asked_getters(b, plan.patching)}
    redundant = {
        (spare.after, spare.call)
        for spare in plan.patching.spares
        if all((number, spare.call) in asked for number in spare.bundles)
    }
    if not redundant:
        return plan

    def trimmed(prefetch: Prefetch) -> Prefetch:
        dropped = {call for after, call in redundant if after == prefetch.after}
        # A getter must stay if the guard of a later getter that stays tests its answer.
        for getter in reversed(prefetch.getters):
            if getter.call not in dropped:
                dropped -= {g.operand.name for g in getter.guards if g.operand.kind == "answer"}
        return replace(
            prefetch,
            fetch=tuple(getter for getter in prefetch.fetch if getter.call not in dropped),
            do=tuple(getter for getter in prefetch.do if getter.call not in dropped),
        )

    others = [rewrite for rewrite in plan.suggestions if not isinstance(rewrite, Prefetch)]
    prefetches = [prefetch for prefetch in map(trimmed, plan.prefetches) if prefetch.getters]
    return replace(plan, suggestions=(*others, *prefetches))
