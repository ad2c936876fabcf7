"""Chooses the ECalls to make switchless, among the transitions that the other rewrites leave."""

import os
from collections.abc import Sequence

import numpy as np

from callfold.analyzer.patterns.short_calls import ShortCalls
from callfold.store import Rewrite, Switchless
from callfold.store.plan.assumptions import Assumption, AssumptionKind
from callfold.suggest.advice import LEAST_SAVED, UnfitError
from callfold.suggest.context import NOT_SHOWN, Context, common_fields
from callfold.suggest.facts.call_facts import OBSERVED
from callfold.suggest.facts.call_profile import CallProfile
from callfold.suggest.pricing import MODEL_ERROR

# The worker spins on a core of its own, which a few calls do not pay for. So some ECall must
# account for this many of the transitions that the worker could take, and for this share of them.
LEAST_HOT_CALLS, _LEAST_SHARE = 100, 0.05
# Calls that are closer than this keep the worker awake, as in hotcall/untrusted/worker.h.
_BURST_GAP_NS = 50_000
NEEDS_CORE = "a core is free for the worker while calls come"


def suggest_switchless(
    context: Context, short: Sequence[ShortCalls], others: Sequence[Rewrite]
) -> list[Rewrite]:
    """Returns at most two rewrites: one that is on, for the calls that are proven safe on the
    worker's thread, and one that is off, for the rest."""
    profiles = [profile for profile in context.ecalls if profile.function.fits_runtime]
    if not profiles:
        return []
    left = context.simulate([*others, _switchless(context, profiles)]).shares[-1].hot
    least = max(LEAST_HOT_CALLS, _LEAST_SHARE * left.total())
    frequent = [profile for profile in profiles if left[profile.name] >= least]
    worthwhile = {function.name for group in short for function in group.functions}
    paying = [p for p in frequent if p.name in worthwhile and _fits_worker(context, p)]
    proven = [profile for profile in paying if _is_proven(context, profile)]
    unproven = [profile for profile in paying if not _is_proven(context, profile)]
    if proven:
        proven += _joining(context, proven, [p for p in profiles if left[p.name] >= LEAST_SAVED])
    chosen = {profile.name for profile in (*proven, *unproven)}
    for profile in frequent:
        if profile.name not in chosen:
            with context.declining(Switchless.kind, profile):
                _check_fits_worker(context, profile)
                raise UnfitError(_why_not_worthwhile(context, profile))
    return [_switchless(context, group) for group in (proven, unproven) if group]


def _joining(
    context: Context, paying: Sequence[CallProfile], candidates: Sequence[CallProfile]
) -> list[CallProfile]:
    """Returns the candidates that share the worker, once the calls in `paying` have paid for it.

    Such a call need not be frequent. It must do less work than a crossing costs, since its sender
    spins meanwhile, and most of its calls must come in bursts, for which the worker is awake.
    """
    taken = {profile.name for profile in paying}
    fitting = [
        profile
        for profile in candidates
        if profile.name not in taken and not profile.synchronising
        if profile.work_ns <= context.costs.ecall_ns
        if _is_proven(context, profile) and _fits_worker(context, profile)
    ]
    starts = np.sort([call.start for profile in (*paying, *fitting) for call in profile.calls])

    def comes_in_bursts(profile: CallProfile) -> bool:
        own = np.array([call.start for call in profile.calls])
        just_before = np.searchsorted(starts, own) - np.searchsorted(starts, own - _BURST_GAP_NS)
        return 2 * int(np.count_nonzero(just_before)) > len(own)

    return list(filter(comes_in_bursts, fitting))


def _is_proven(context: Context, profile: CallProfile) -> bool:
    return context.knowledge.basis_of_moving(profile.name) != OBSERVED


def _fits_worker(context: Context, profile: CallProfile) -> bool:
    try:
        _check_fits_worker(context, profile)
    except UnfitError:
        return False
    return True


def _check_fits_worker(context: Context, profile: CallProfile) -> None:
    context.knowledge.check_movable(profile)
    if (derived := context.knowledge.derived(profile.name)) and derived.blocks:
        raise UnfitError(f"it may block the worker: {derived.blocks}")
    for ocall in context.knowledge.ocalls(profile.name):
        declared = context.knowledge.hints.effects.get(ocall)
        if declared and (declared.blocks or declared.thread_bound):
            raise UnfitError(f"the hints keep its OCall {ocall} from the worker")
    if any(call.switchless for call in profile.calls):
        raise UnfitError("it is one of Intel's switchless calls already")
    check_worker_pays(context, "ecall")


def _why_not_worthwhile(context: Context, profile: CallProfile) -> str:
    if profile.synchronising:
        return "it blocks at times, by the SDK's own synchronisation"
    if profile.work_ns > context.costs.ecall_ns:
        return f"it works or blocks for {profile.work_ns / 1000:,.0f} µs"
    return "its calls are too few or too far apart to pay for a polling worker"


def check_worker_pays(context: Context, kind: str) -> None:
    if context.costs.hot_call_ns >= (1 - MODEL_ERROR) * context.costs.crossing_ns(kind):
        raise UnfitError("by these costs, a hot call is no faster, or too little to tell")
    if (os.cpu_count() or 1) < 2:
        raise UnfitError("this machine has no second core for the worker")


def _switchless(context: Context, profiles: list[CallProfile]) -> Switchless:
    bases = {profile.name: context.knowledge.basis_of_moving(profile.name) for profile in profiles}
    needs = [
        Assumption(AssumptionKind.ANY_THREAD, name, NOT_SHOWN)
        for name, basis in bases.items()
        if basis == OBSERVED
    ]
    return Switchless(
        **common_fields(profiles[0], bases.values(), needs, [NEEDS_CORE]),
        ecalls=tuple(profile.name for profile in profiles),
    )
