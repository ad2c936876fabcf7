"""Chooses the calls to memoize, and the idempotent ones to skip."""

from collections.abc import Sequence

from callfold.store import Memo, Rewrite
from callfold.store.prediction import Share
from callfold.suggest.advice import LEAST_SAVED, UnfitError
from callfold.suggest.case import Case, common
from callfold.suggest.habits import Habit

# A plan is used on larger workloads than the one that was recorded.
_LEAST_ENTRIES, _MOST_ENTRIES = 1024, 16384
_LEAST_HIT_RATE = 0.1
LINGERS = "its results may stay in untrusted memory for longer"
STALE = "the trace contradicts it: a cached result would have been stale"


def entries_for(distinct: int) -> int:
    return min(max(1 << distinct.bit_length(), _LEAST_ENTRIES), _MOST_ENTRIES)


def suggest_memos(case: Case) -> list[Rewrite]:
    memos = []
    for habit in case.ecalls:
        distinct = len({(call.function.enclave, call.inputs()) for call in habit.calls})
        repeats = len(habit.calls) - distinct
        if repeats >= max(LEAST_SAVED, _LEAST_HIT_RATE * len(habit.calls)) and _gives(case, habit):
            with case.declining(Memo.kind, habit):
                memos.append(_memo(case, habit, distinct))
    # A skipped call invalidates nothing, so they are tried together.
    shares, stale = case.simulate(memos)
    kept: list[Rewrite] = []
    for memo, share in zip(memos, shares, strict=True):
        with case.declining(Memo.kind, case.knowledge.habits[memo.call]):
            if memo.call in stale:
                raise UnfitError(STALE)
            _check_gain(case, memo, share, memos)
            kept.append(memo)
    return kept


def _gives(case: Case, habit: Habit) -> bool:
    """Whether a repeat could be answered. An output may hide behind a pointer with no role."""
    declared = case.knowledge.hints.effects.get(habit.name)
    known = case.knowledge.identities
    hidden = any(
        p.is_unchecked and (habit.name, p.name) not in known for p in habit.signature.parameters
    )
    skips = declared and declared.idempotent
    return bool(habit.signature.result or habit.fills_buffers or hidden or skips)


def _memo(case: Case, habit: Habit, distinct: int) -> Memo:
    cacheable = case.knowledge.cacheable(habit.name)
    guessed = ["it has no effects", "only the calls in `invalidated_by` change its result"]
    always = ["a repeat changes nothing"] if cacheable.idempotent else [LINGERS]
    return Memo(
        **common(habit, [cacheable.basis], guessed, always),
        call=habit.name,
        entries=entries_for(distinct),
        invalidated_by=cacheable.invalidated_by,
        idempotent=cacheable.idempotent,
        only_result=cacheable.only_result,
    )


def _check_gain(case: Case, memo: Memo, share: Share, memos: Sequence[Memo]) -> None:
    habits = case.knowledge.habits
    reads, hits = len(habits[memo.call].calls), share.hits.total()
    skipped = {other.call for other in memos if other.idempotent}
    writers = {by.call for by in memo.invalidated_by} & habits.keys() - skipped
    writes = sum(len(habits[name].calls) for name in writers)
    few = f"{hits:,} of {reads:,} calls would hit the cache"
    if hits < max(LEAST_SAVED, _LEAST_HIT_RATE * reads) or case.own_gain(share) <= 0:
        if writes >= reads:
            raise UnfitError(f"more writes than reads: {writes:,} calls invalidate it, and {few}")
        raise UnfitError(f"too little gain: {few}")
