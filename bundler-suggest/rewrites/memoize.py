"""Chooses the calls to memoize, and the idempotent ones to skip."""

from collections.abc import Sequence

from callfold.predict.shares import Share
from callfold.store import Memo, Rewrite
from callfold.store.plan.assumptions import Assumption, AssumptionKind
from callfold.suggest.advice import LEAST_SAVED, UnfitError
from callfold.suggest.context import NOT_SHOWN, Context, common_fields
from callfold.suggest.facts.call_facts import DERIVED, OBSERVED
from callfold.suggest.facts.call_profile import CallProfile
from callfold.suggest.facts.observed import STALE

# Even a small trace gets a large cache, since a plan is used on larger workloads too.
_LEAST_ENTRIES, _MOST_ENTRIES = 1024, 16384
_LEAST_HIT_RATE = 0.1
RESULTS_LINGER = "the results may stay in untrusted memory for longer"


def entries_for(distinct: int) -> int:
    """Returns the size of a cache for `distinct` keys: the next power of two, within limits."""
    return min(max(1 << distinct.bit_length(), _LEAST_ENTRIES), _MOST_ENTRIES)


def suggest_memos(context: Context) -> list[Rewrite]:
    memos = []
    for profile in context.ecalls:
        distinct = len({(call.function.enclave, call.inputs()) for call in profile.calls})
        repeats = len(profile.calls) - distinct
        repeats_enough = repeats >= max(LEAST_SAVED, _LEAST_HIT_RATE * len(profile.calls))
        if repeats_enough and _can_answer_repeats(context, profile):
            with context.declining(Memo.kind, profile):
                memos.append(_memo(context, profile, distinct))
    # The caches are simulated together, because an idempotent call that one of them skips does not
    # invalidate the others.
    shares, stale = context.simulate(memos)
    kept: list[Rewrite] = []
    for memo, share in zip(memos, shares, strict=True):
        with context.declining(Memo.kind, context.knowledge.profiles[memo.call]):
            if memo.call in stale:
                raise UnfitError(STALE)
            _check_gain(context, memo, share, memos)
            kept.append(memo)
    return kept


def _can_answer_repeats(context: Context, profile: CallProfile) -> bool:
    """Returns whether the call has an output to cache, or is idempotent and could be skipped.

    A user_check pointer with no role counts, because the call may write an output through it.
    """
    declared = context.knowledge.hints.effects.get(profile.name)
    identities = context.knowledge.identities
    may_hide_output = any(
        p.is_unchecked and (profile.name, p.name) not in identities
        for p in profile.signature.parameters
    )
    has_output = profile.signature.result or profile.fills_buffers or may_hide_output
    return bool(has_output or (declared and declared.idempotent))


def caching_needs(context: Context, name: str) -> list[Assumption]:
    """Returns the assumptions that the user must vouch for before the call is cached."""
    if context.knowledge.cacheable(name).basis != OBSERVED:
        return []
    if context.knowledge.is_pure(name):
        why = "the trace has ECalls whose effects are not declared"
        return [Assumption(AssumptionKind.KNOWN_WRITERS, name, why)]
    return [
        Assumption(kind, name, NOT_SHOWN)
        for kind in (AssumptionKind.NO_EFFECTS, AssumptionKind.KNOWN_WRITERS)
    ]


def _memo(context: Context, profile: CallProfile, distinct: int) -> Memo:
    cacheable = context.knowledge.cacheable(profile.name)
    is_only_hinted = cacheable.idempotent and cacheable.basis != DERIVED
    assumes = ["a repeat changes nothing"] if is_only_hinted else [RESULTS_LINGER]
    return Memo(
        **common_fields(profile, [cacheable.basis], caching_needs(context, profile.name), assumes),
        call=profile.name,
        entries=entries_for(distinct),
        invalidated_by=cacheable.invalidated_by,
        idempotent=cacheable.idempotent,
        only_result=cacheable.only_result,
    )


def _check_gain(context: Context, memo: Memo, share: Share, memos: Sequence[Memo]) -> None:
    """Raises UnfitError if the cache would have too few hits, or would save no time."""
    profiles = context.knowledge.profiles
    reads, hits = len(profiles[memo.call].calls), share.hits.total()
    skipped = {other.call for other in memos if other.idempotent}
    writers = {by.call for by in memo.invalidated_by} & (profiles.keys() - skipped)
    writes = sum(len(profiles[name].calls) for name in writers)
    few = f"{hits:,} of {reads:,} calls would hit the cache"
    if hits < max(LEAST_SAVED, _LEAST_HIT_RATE * reads) or not context.pays(share):
        if writes >= reads:
            raise UnfitError(f"more writes than reads: {writes:,} calls invalidate it, and {few}")
        raise UnfitError(f"too little gain: {few}")
