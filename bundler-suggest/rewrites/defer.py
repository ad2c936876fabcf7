"""Chooses the calls that can wait in a queue, because the program needs nothing from them."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import pairwise
from math import inf

from callfold.store import Defer, Rewrite
from callfold.store.plan.assumptions import Assumption, AssumptionKind
from callfold.suggest.advice import LEAST_SAVED, UnfitError
from callfold.suggest.context import NOT_SHOWN, Context, common_fields
from callfold.suggest.facts.call_facts import DECLARED, DERIVED, OBSERVED, CallFacts, weakest
from callfold.suggest.facts.call_profile import CallProfile
from callfold.suggest.facts.contradictions import is_same_result
from callfold.suggest.source import Derived

# The trace alone suggests that a result is constant only after this many calls.
_LEAST_EQUAL_RESULTS = 8
# A full queue costs a transition, so the queue is as large as a plan allows.
_CAPACITY = 4096
_NEARLY_ALWAYS = 0.9
_BYTE_TYPES = ("void", "char", "signed char", "unsigned char", "int8_t", "uint8_t")


def suggest_defers(context: Context) -> list[Rewrite]:
    """Returns few rewrites, since all deferred calls share one queue.

    One is on, and has the calls that are proven safe to defer. Another is off, and has the rest.
    Each call that would raise false alarms has its own, so that the user can accept it alone.
    """
    beside = _safe_beside_queue(context.knowledge)
    followed, overlaps = _count_followed_in_time(context), _count_unsafe_overlaps(context, beside)
    proven: dict[str, str] = {}  # each call's basis
    unproven: dict[str, str] = {}
    alarming: list[Rewrite] = []
    for profile in context.ecalls:
        name, alarm = profile.name, _alarm(context, profile)
        basis_of_result = OBSERVED if alarm else result_basis(context, profile)
        if not basis_of_result or len(profile.calls) < LEAST_SAVED:
            continue
        with context.declining(Defer.kind, profile):
            _check_deferrable(context, profile, overlaps.get(name, Counter()))
            moving_basis = context.knowledge.basis_of_moving(name)
            basis = weakest([basis_of_result, moving_basis, _return_basis(context, profile)])
            if basis != OBSERVED:
                proven[name] = basis
            elif 2 * followed[name] < len(profile.calls):
                raise UnfitError("it is seldom followed by another call before the deadline")
            elif alarm:
                alarming.append(_with_alarm(_defer(context, {name: basis}, beside), alarm))
            else:
                unproven[name] = basis
    return [*(_defer(context, bases, beside) for bases in (proven, unproven) if bases), *alarming]


def _alarm(context: Context, profile: CallProfile) -> int | None:
    """Returns the result by which the call reports a change, if it needs that to be deferred.

    Such a call returns one constant, other than 0, whenever it has written. The constant comes from
    the source. The trace only has to show that the call is used as a flag: it has that result, and
    no other but 0.
    """
    derived = context.knowledge.derived(profile.name)
    if not (derived and derived.results_if_written) or result_basis(context, profile):
        return None
    alarm, *others = derived.results_if_written
    if others or profile.fills_buffers or not profile.function.fits_runtime:
        return None
    return alarm if profile.results - {0} == {alarm} else None


def _with_alarm(defer: Defer, alarm: int) -> Defer:
    """Has the one call of `defer` tell the program of a change, without waiting to see."""
    (name,) = defer.calls
    why = f"it returns {alarm} if it has written, and the program would be told {alarm} every time"
    return replace(
        defer,
        results={name: alarm},
        ignored=frozenset([name]),
        assumes=(f"the program copes with being told {alarm} by every call of {name}",),
        needs=(Assumption(AssumptionKind.FALSE_ALARM, name, why), *defer.needs),
    )


def _safe_beside_queue(facts: CallFacts) -> tuple[str, ...]:
    """Returns the ECalls that may be in the enclave while another call is being deferred.

    They have no contact with the host. Any other ECall could learn from the host that the deferred
    call has returned, and then not find its effect.
    """
    return tuple(
        call.name
        for call in facts.layout.ecalls
        if not (facts.ocalls(call.name) or facts.hazards(call.name).contact)
        if all(
            p.buffer.copied or facts.is_untouched(call.name, p.name)
            for p in call.parameters
            if p.buffer
        )
    )


def _count_unsafe_overlaps(context: Context, beside: Collection[str]) -> dict[str, Counter[str]]:
    """Counts the calls that began while an ECall that is not in `beside` was in the enclave.

    The engine would not defer those. `result[a][b]` is how many calls of `a` began during a `b`.
    """
    counts: dict[str, Counter[str]] = {profile.name: Counter() for profile in context.ecalls}
    for calls in context.index.outermost.values():
        # Of the unsafe calls so far, this one is the last to leave the enclave.
        unsafe_name, unsafe_end = "", -inf
        for call in (call for call in calls if call.name in counts):
            if call.start < unsafe_end:
                counts[call.name][unsafe_name] += 1
            end = inf if call.duration is None else call.end
            if call.name not in beside and end > unsafe_end:
                unsafe_name, unsafe_end = call.name, end
    return counts


def _count_followed_in_time(context: Context) -> Counter[str]:
    """Counts, by ECall, the calls that another call follows within the queue's deadline.

    Only such a call saves a transition, by entering the enclave with the later call.
    """
    roots = (call for call in context.index.entered if call.is_root)
    limit = 1000 * Defer.deadline_us
    return Counter(a.name for a, b in pairwise(roots) if b.gap_after(a) <= limit)


def result_basis(context: Context, profile: CallProfile) -> str | None:
    """Returns the basis for the claim that the call has no output, or only a constant result.

    Returns None if the program needs an output, so that the call cannot be deferred.
    """
    knowledge, name = context.knowledge, profile.name
    declared, derived = knowledge.hints.effects.get(name), knowledge.derived(name)
    if profile.fills_buffers or not profile.function.fits_runtime or len(profile.results) != 1:
        return None
    result = profile.signature.result
    if result is None:
        return DERIVED
    if result.kind not in ("int", "uint"):
        return None

    def is_traced(constant: int | None) -> bool:
        traced = min(profile.results)
        return constant is not None and is_same_result(profile.signature, constant, traced)

    if derived and is_traced(derived.constant) and not derived.has_no_effects:
        return DERIVED
    if knowledge.is_pure(name):
        return None
    if declared and is_traced(declared.returns):
        return DECLARED
    return (
        OBSERVED if profile.results == {0} and len(profile.calls) >= _LEAST_EQUAL_RESULTS else None
    )


def _return_basis(context: Context, profile: CallProfile) -> str:
    """Returns the basis for the claim that the call succeeds, which the program is told at once."""
    derived = context.knowledge.derived(profile.name)
    if derived and not (_failure(context, profile, derived) or _bridge_failure(profile)):
        return DERIVED
    return DECLARED if profile.name in context.knowledge.hints.returning else OBSERVED


def _failure(context: Context, profile: CallProfile, derived: Derived) -> str:
    """Returns why a queued call may not return, or "".

    The engine queues a call only if each of its user_check pointers with no role is null.
    """
    unchecked = (p.name for p in profile.signature.parameters if p.is_unchecked)
    null = {name for name in unchecked if (profile.name, name) not in context.knowledge.identities}
    return "" if null & derived.returns_if_null else derived.failure


def _bridge_failure(profile: CallProfile) -> str:
    """Returns why the ECall's bridge may refuse the call, or "".

    Lack of memory does not count, because the engine checks for that before it defers a call.
    """
    for p in profile.signature.parameters:
        is_sized = p.buffer and p.buffer.copied and isinstance(p.buffer.size, str)
        if p.buffer and is_sized and p.buffer.element.removeprefix("const ") not in _BYTE_TYPES:
            return f"its bridge may refuse a size of '{p.name}' that splits an element"
    return ""


def _check_deferrable(context: Context, profile: CallProfile, overlaps: Counter[str]) -> None:
    knowledge, derived = context.knowledge, context.knowledge.derived(profile.name)
    knowledge.check_pointers(profile)
    knowledge.check_movable(profile)
    for ocall in knowledge.ocalls(profile.name):
        if not knowledge.fits_post_queue(ocall):
            raise UnfitError(f"its OCall {ocall} would come late")
        if not knowledge.ocall_facts.hinted(ocall).is_late:
            advice = f"if the host's own work allows that, hint `calls.{ocall}.late = true`"
            raise UnfitError(f"its OCall {ocall} would come late; {advice}")
    if derived:
        varies = derived.reads_host if profile.name in knowledge.hints.effects else derived.varies
        if varies:
            raise UnfitError(f"it matters when it runs: {varies}")
        if derived.writes_host:
            raise UnfitError(f"the program may be watching what it writes: {derived.writes_host}")
    if any(call.status for call in profile.calls):
        raise UnfitError("it fails at times, and the program would not be told")
    if profile.work_ns > context.costs.close_ns:
        work = f"{profile.work_ns / 1000:,.0f} µs"
        raise UnfitError(f"it works for {work}, beside which its transition is small")
    if overlaps.total() > _NEARLY_ALWAYS * len(profile.calls):
        other = overlaps.most_common(1)[0][0]
        raise UnfitError(f"{other} is nearly always in the enclave, and might miss what it does")


def _defer(context: Context, bases: dict[str, str], beside: tuple[str, ...]) -> Defer:
    knowledge = context.knowledge
    profiles = [knowledge.profiles[name] for name in bases]
    needs = (need for profile in profiles for need in defer_needs(context, profile))
    fields = common_fields(profiles[0], bases.values(), needs, [])
    needs_memory = frozenset(filter(knowledge.needs_memory, bases))
    # If nothing is in doubt but that the calls return, the program cannot tell when they run. So
    # the queue needs no deadline, whose timer thread takes a TCS and competes with the worker.
    has_deadline = any(need.kind != AssumptionKind.ALWAYS_RETURNS for need in fields["needs"])
    keepers = (call.name for call in knowledge.layout.ecalls if knowledge.keeps_memory(call.name))
    return Defer(
        **fields,
        results={p.name: min(p.results) if p.signature.result else None for p in profiles},
        capacity=_CAPACITY,
        deadline_us=Defer.deadline_us if has_deadline else 0,
        beside=beside,
        needs_memory=needs_memory,
        keep_memory=tuple(keepers) if needs_memory else (),
    )


def defer_needs(context: Context, profile: CallProfile) -> Iterator[Assumption]:
    """Yields the assumptions that the user must vouch for before the call is deferred."""
    name, derived = profile.name, context.knowledge.derived(profile.name)
    if context.knowledge.basis_of_moving(name) == OBSERVED:
        why = (derived.doubt or derived.may_spin) if derived else NOT_SHOWN
        yield Assumption(AssumptionKind.ANY_THREAD, name, why)
        yield Assumption(AssumptionKind.SELF_CONTAINED, name, why)
    if result_basis(context, profile) == OBSERVED:
        yield Assumption(AssumptionKind.CONSTANT_RESULT, name, "only the trace shows it")
    if _return_basis(context, profile) == OBSERVED:
        why = NOT_SHOWN
        if derived:
            why = _failure(context, profile, derived) or _bridge_failure(profile)
        yield Assumption(
            AssumptionKind.ALWAYS_RETURNS, name, f"{why}; a hint can say `returns = true`"
        )
