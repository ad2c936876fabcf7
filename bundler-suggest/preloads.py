"""Chooses, together, the queue and the caches, which need no change to the program."""

from collections.abc import Sequence

from callfold.store import Defer, Memo, Prefetch, Rewrite
from callfold.store.prediction import Share
from callfold.suggest.advice import LEAST_SAVED
from callfold.suggest.case import Case
from callfold.suggest.defers import suggest_defers
from callfold.suggest.memos import STALE, suggest_memos
from callfold.suggest.prefetches import suggest_prefetches, without_losers


def suggest_preloads(case: Case, *, has_runtime: bool) -> list[Rewrite]:
    """Those that are on are settled first, so that they are the best plan by themselves."""
    offered = suggest_defers(case) + suggest_memos(case)
    chosen: list[Rewrite] = []
    for trusted in (True, False):
        tier = [rewrite for rewrite in offered if rewrite.enabled == trusted]
        tier += suggest_prefetches(case, case.plan(chosen + tier), trusted=trusted)
        while (kept := _winners(case, chosen, tier, has_runtime=has_runtime)) != tier:
            tier = kept
        chosen += tier
    return chosen


def _winners(
    case: Case, settled: Sequence[Rewrite], tier: Sequence[Rewrite], *, has_runtime: bool
) -> list[Rewrite]:
    if not tier:
        return []
    shares, stale = case.simulate([*settled, *tier])
    kept: list[Rewrite] = []
    for rewrite, share in zip(tier, shares[len(settled) :], strict=True):
        if isinstance(rewrite, Prefetch):
            smaller = without_losers(case, rewrite, share.used, stale)
            kept += [smaller] if smaller.getters else []
        elif isinstance(rewrite, Memo) and rewrite.call in stale:
            case.decline(rewrite.kind, case.knowledge.habits[rewrite.call], STALE)
        elif _gains(rewrite, share, has_runtime=has_runtime):
            kept.append(rewrite)
    return kept


def _gains(rewrite: Rewrite, share: Share, *, has_runtime: bool) -> bool:
    """A prefetch may take all of a cache's hits, but only the cache works without the runtime."""
    return share.saved >= LEAST_SAVED or not (has_runtime or isinstance(rewrite, Defer))
