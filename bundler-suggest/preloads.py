"""Chooses, together, the queue and the caches, which need no change to the program."""

from collections import Counter
from collections.abc import Sequence

from callfold.store import Memo, Prefetch, Rewrite
from callfold.suggest.advice import LEAST_SAVED
from callfold.suggest.case import Case
from callfold.suggest.defers import suggest_defers
from callfold.suggest.getters import without_losers
from callfold.suggest.memos import STALE, suggest_memos
from callfold.suggest.prefetches import suggest_prefetches


def suggest_preloads(case: Case, *, has_runtime: bool) -> list[Rewrite]:
    """Those that are on are settled first, so that they are the best plan by themselves."""
    offered = suggest_defers(case) + suggest_memos(case)
    chosen: list[Rewrite] = []
    for trusted in (True, False):
        tier = [rewrite for rewrite in offered if rewrite.enabled == trusted]
        tier += suggest_prefetches(case, case.plan(chosen + tier), trusted=trusted)
        while (kept := _winners(case, chosen, tier, has_runtime=has_runtime)) != tier:
            tier = kept
        # A guess must add something, and not just take over what is saved already.
        if tier and (
            not chosen or _saved(case, chosen + tier) >= _saved(case, chosen) + LEAST_SAVED
        ):
            chosen += tier
    return chosen


def _saved(case: Case, rewrites: Sequence[Rewrite]) -> int:
    return sum(share.saved for share in case.simulate(rewrites).shares)


def _winners(
    case: Case, settled: Sequence[Rewrite], tier: Sequence[Rewrite], *, has_runtime: bool
) -> list[Rewrite]:
    if not tier:
        return []
    shares, stale = case.simulate([*settled, *tier])
    fetched = sum((share.used for share in shares), Counter[str]())
    kept: list[Rewrite] = []
    for rewrite, share in zip(tier, shares[len(settled) :], strict=True):
        if isinstance(rewrite, Prefetch):
            smaller = without_losers(case, rewrite, share.used, stale)
            if smaller is rewrite and case.own_gain(share) <= 0:
                for getter in rewrite.getters:
                    reason = f"{rewrite.after} would fetch too few answers to pay for their cache"
                    case.decline(rewrite.kind, case.knowledge.habits[getter.call], reason)
            elif smaller.getters:
                kept.append(smaller)
        elif not isinstance(rewrite, Memo):
            kept += [rewrite] * (share.saved >= LEAST_SAVED)
        elif rewrite.call in stale:
            case.decline(rewrite.kind, case.knowledge.habits[rewrite.call], STALE)
        # A prefetch brings the same cache with it, but only a cache works without the runtime.
        elif share.saved >= max(LEAST_SAVED, fetched[rewrite.call]) or not has_runtime:
            kept.append(rewrite)
    return kept
