"""Chooses the ECalls to make switchless, among the transitions that the other rewrites leave."""

import os
from collections.abc import Sequence

from callfold.analyzer.patterns.short_calls import ShortCalls
from callfold.store import Rewrite, Switchless
from callfold.store.plan.assumptions import Assumption, AssumptionKind
from callfold.suggest.advice import UnfitError
from callfold.suggest.context import NOT_SHOWN, Context, common_fields
from callfold.suggest.facts.call_facts import OBSERVED
from callfold.suggest.facts.call_profile import CallProfile
from callfold.suggest.pricing import MODEL_ERROR

# The worker spins on a core of its own, which a few calls do not pay for. So an ECall must
# account for this many of the transitions that the worker could take, and for this share of them.
LEAST_HOT_CALLS, _LEAST_SHARE = 100, 0.05
NEEDS_CORE = "a core is free for the worker while calls come"


def suggest_switchless(
    context: Context, short: Sequence[ShortCalls], others: Sequence[Rewrite]
) -> list[Rewrite]:
    """Returns at most two rewrites: one that is on, for the calls that are proven safe on the
    worker's thread, and one that is off, for the rest."""
    profiles = [profile for profile in context.ecalls if profile.function.fits_runtime]
    if not profiles:
        return []
    share = context.simulate([*others, _switchless(context, profiles)]).shares[-1]
    worthwhile = {function.name for group in short for function in group.functions}
    proven: list[CallProfile] = []
    unproven: list[CallProfile] = []
    for profile in profiles:
        if share.hot[profile.name] >= max(LEAST_HOT_CALLS, _LEAST_SHARE * share.hot.total()):
            with context.declining(Switchless.kind, profile):
                _check_switchless(context, profile, is_worthwhile=profile.name in worthwhile)
                if context.knowledge.basis_of_moving(profile.name) == OBSERVED:
                    unproven.append(profile)
                else:
                    proven.append(profile)
    return [_switchless(context, group) for group in (proven, unproven) if group]


def _check_switchless(context: Context, profile: CallProfile, *, is_worthwhile: bool) -> None:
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
    if not is_worthwhile:
        if profile.synchronising:
            raise UnfitError("it blocks at times, by the SDK's own synchronisation")
        if profile.work_ns > context.costs.ecall_ns:
            raise UnfitError(f"it works or blocks for {profile.work_ns / 1000:,.0f} µs")
        raise UnfitError("its calls are too few or too far apart to pay for a polling worker")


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
