"""Chooses the defers, memoizations and prefetches together, since they compete for calls.

The choice is made in two tiers. The proven rewrites, which will be on, come first, so that they are
a good plan without the rest. The rewrites that need approval are then added to them. Within a tier,
the plan is simulated and what saves too little is dropped, until nothing more changes.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from callfold.store import Memo, Prefetch, Rewrite
from callfold.suggest.advice import LEAST_SAVED
from callfold.suggest.context import Context
from callfold.suggest.facts.observed import STALE
from callfold.suggest.pricing import WITHIN_NOISE
from callfold.suggest.rewrites.defer import suggest_defers
from callfold.suggest.rewrites.memoize import suggest_memos
from callfold.suggest.rewrites.prefetch.getters import without_useless_getters
from callfold.suggest.rewrites.prefetch.prefetch import suggest_prefetches


def suggest_preloads(
    context: Context, *, has_runtime: bool, only_proven: bool = False
) -> list[Rewrite]:
    defers = suggest_defers(context)
    offered = defers + suggest_memos(context)
    proven = _tier(context, [], offered, proven=True, has_runtime=has_runtime)
    if only_proven:
        return proven
    unproven = _tier(context, proven, offered, proven=False, has_runtime=has_runtime)
    # Once a getter is hinted, every unknown ECall empties its cache. If that leaves it without
    # one, the user is still offered the cache whose invalidators the trace suggests.
    if knowledge := context.knowledge.guessing_writers(context.plan(proven).caches):
        guessing = replace(context, knowledge=knowledge, declined=[], demand={})
        offered = defers + suggest_memos(guessing)
        guessed = _tier(guessing, proven, offered, proven=False, has_runtime=has_runtime)
        if context.saved(proven + guessed) >= context.saved(proven + unproven) + LEAST_SAVED:
            unproven = guessed
            context.demand.update(guessing.demand)
    # The unproven tier must add to the saving, and not just take calls from the proven tier.
    if not proven or context.saved(proven + unproven) >= context.saved(proven) + LEAST_SAVED:
        return proven + unproven
    return proven


def _tier(
    context: Context,
    settled: list[Rewrite],
    offered: Sequence[Rewrite],
    *,
    proven: bool,
    has_runtime: bool,
) -> list[Rewrite]:
    """Returns the proven rewrites, or the unproven ones, that are worth adding to `settled`."""
    tier = [rewrite for rewrite in offered if rewrite.enabled == proven]
    tier += suggest_prefetches(context, context.plan(settled + tier), proven=proven)
    # A trigger that its own cache answers fetches nothing, which may lose more than the hit saves.
    triggers = {rewrite.after for rewrite in tier if isinstance(rewrite, Prefetch)}
    for memo in [r for r in tier if isinstance(r, Memo) and r.call in triggers and has_runtime]:
        others = [rewrite for rewrite in tier if rewrite is not memo]
        if context.saved(settled + others) > context.saved(settled + tier):
            reason = "a call that its cache answers would not run the prefetch after it"
            context.decline(Memo.kind, context.knowledge.profiles[memo.call], reason)
            tier = others
    while (kept := _worth_keeping(context, settled, tier, has_runtime=has_runtime)) != tier:
        tier = kept
    return tier


def _worth_keeping(
    context: Context, settled: Sequence[Rewrite], tier: Sequence[Rewrite], *, has_runtime: bool
) -> list[Rewrite]:
    """Simulates `tier` beside `settled`, and returns its rewrites that still save enough.

    A prefetch may come back with fewer getters.
    """
    if not tier:
        return []
    shares, stale = context.simulate([*settled, *tier])
    prefetch_hits = sum((share.used for share in shares), Counter[str]())
    kept: list[Rewrite] = []
    for rewrite, share in zip(tier, shares[len(settled) :], strict=True):
        if isinstance(rewrite, Prefetch):
            smaller = without_useless_getters(context, rewrite, share.used, stale)
            if smaller is rewrite and not context.pays(share):
                for getter in rewrite.getters:
                    reason = f"{rewrite.after} would fetch too few answers to pay for their cache"
                    context.decline(rewrite.kind, context.knowledge.profiles[getter.call], reason)
            elif smaller.getters:
                kept.append(smaller)
        elif not isinstance(rewrite, Memo):
            if share.saved >= LEAST_SAVED and context.pays(share):
                kept.append(rewrite)
            elif share.saved >= LEAST_SAVED:
                context.decline_whole(rewrite, WITHIN_NOISE)
        elif rewrite.call in stale:
            context.decline(rewrite.kind, context.knowledge.profiles[rewrite.call], STALE)
        # A prefetched getter has a cache anyway, so its memoization is kept only if it saves at
        # least as much as the prefetch. Without the runtime, only the memoization would work.
        elif share.saved >= max(LEAST_SAVED, prefetch_hits[rewrite.call]) or not has_runtime:
            kept.append(rewrite)
    return kept
