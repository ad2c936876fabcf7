"""Chooses the OCalls to send to the worker, among those that still leave the enclave."""

from collections.abc import Sequence
from statistics import median_low

from callfold.store import Rewrite, Switchless
from callfold.suggest.advice import LEAST_SAVED, UnfitError
from callfold.suggest.context import Context
from callfold.suggest.facts.call_profile import CallProfile
from callfold.suggest.facts.ocall_facts import Terms
from callfold.suggest.rewrites.ocalls.without_exit import by_proof, checked_for_threads
from callfold.suggest.rewrites.switchless import LEAST_HOT_CALLS, NEEDS_CORE, check_worker_pays

# The enclave's thread spins while its OCall runs. One that takes no longer than this is still worth
# it among short ones, since an exit in its place would let the worker fall asleep.
_LONGEST_NS = 1_000_000


def suggest_hot_ocalls(context: Context, others: Sequence[Rewrite]) -> list[Rewrite]:
    """Returns at most two rewrites: one for the proven OCalls, and one for the rest."""
    if not context.ocalls:
        return []
    # An OCall that is nearly always posted or answered ahead has nothing left to gain.
    on = [rewrite for rewrite in others if rewrite.enabled]
    folded = [share.queued + share.hits for share in context.simulate(on).shares]
    left = {p.name: len(p.calls) - sum(each[p.name] for each in folded) for p in context.ocalls}
    if sum(left.values()) < LEAST_HOT_CALLS:
        return []
    terms: dict[str, Terms] = {}
    for profile in (profile for profile in context.ocalls if left[profile.name] >= LEAST_SAVED):
        with context.declining(Switchless.kind, profile):
            _check_hot(context, profile)
            found = context.knowledge.ocall_facts.going_hot(profile.name)
            # Nobody is asked to vouch for an OCall that adds little.
            if not found.needs or left[profile.name] >= LEAST_HOT_CALLS:
                terms[profile.name] = checked_for_threads(context, profile, found)
    chosen: list[Rewrite] = []
    for fields in by_proof(context, terms):
        hot = Switchless(**fields | {"assumes": (*fields["assumes"], NEEDS_CORE)})
        rivals = on if hot.enabled else others
        if context.simulate([*rivals, *chosen, hot]).shares[-1].hot.total() >= LEAST_HOT_CALLS:
            chosen.append(hot)
        elif hot.enabled and left[hot.ocalls[0]] >= LEAST_HOT_CALLS:
            reason = "its calls are too few or too far apart to pay for a polling worker"
            context.decline(Switchless.kind, context.knowledge.profiles[hot.ocalls[0]], reason)
    return chosen


def _check_hot(context: Context, profile: CallProfile) -> None:
    if profile.signature.allows or any(call.children for call in profile.calls):
        raise UnfitError("it depends on its thread: it calls back into the enclave")
    if profile.signature.switchless:
        raise UnfitError("it is one of Intel's switchless calls already")
    check_worker_pays(context, "ocall")
    if (usual_ns := median_low(call.duration or 0 for call in profile.calls)) > _LONGEST_NS:
        raise UnfitError(f"it works or blocks for {usual_ns / 1000:,.0f} µs")
