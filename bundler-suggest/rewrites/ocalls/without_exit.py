"""Chooses the OCalls that need no exit of their own: those to post, answer ahead or chain."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

from callfold.edl.hints.ocall_hints import Expectation
from callfold.store import Rewrite
from callfold.store.plan.assumptions import Assumption, AssumptionKind
from callfold.store.plan.foldable_ocalls import (
    why_not_answerable,
    why_not_chain_end,
    why_not_chainable,
)
from callfold.store.plan.plan import AnswerAhead, Chain, OCallFold, Post
from callfold.suggest.advice import LEAST_SAVED, UnfitError
from callfold.suggest.context import Context, ocall_fields
from callfold.suggest.facts.call_facts import DECLARED, OBSERVED
from callfold.suggest.facts.call_profile import CallProfile
from callfold.suggest.facts.ocall_facts import Terms
from callfold.suggest.pricing import WITHIN_NOISE

_LEAST_EQUAL_RESULTS = 8  # the trace suggests a chain only after this many calls


def suggest_ocall_folds(context: Context, others: Sequence[Rewrite]) -> list[Rewrite]:
    """Returns the rewrites that still save enough beside `others`."""
    knowledge, facts = context.knowledge, context.knowledge.ocall_facts
    posted = _terms_of(
        context, Post.kind, lambda p: knowledge.fits_post_queue(p.name), facts.posting
    )
    with_result = {name for name in posted if knowledge.layout.by_name[name].result}
    answered = _terms_of(
        context,
        AnswerAhead.kind,
        lambda p: p.name not in posted and _is_repeated(p) and not facts.surely_has_effects(p.name),
        facts.answering,
    )
    folds: list[OCallFold] = [
        *(
            Post(**fields, ignored=frozenset(with_result & {*fields["ocalls"]}))
            for fields in by_proof(context, posted)
        ),
        *(
            AnswerAhead(**fields, overwritten={n: facts.overwritten(n) for n in fields["ocalls"]})
            for fields in by_proof(context, answered)
        ),
    ]
    folds += _chains(context, {*posted, *answered})
    if not folds:
        return []
    shares = context.simulate([*others, *folds]).shares[len(others) :]
    kept: list[Rewrite] = []
    for fold, share in zip(folds, shares, strict=True):
        if share.saved >= LEAST_SAVED and context.pays(share):
            kept.append(fold)
        elif share.saved >= LEAST_SAVED:
            context.decline_whole(fold, WITHIN_NOISE)
    return kept


def by_proof(context: Context, terms: Mapping[str, Terms]) -> Iterator[Any]:
    """Yields the fields of a rewrite for the proven OCalls, and of one for the rest."""
    for is_proven in (True, False):
        group = {name: each for name, each in terms.items() if (not each.needs) == is_proven}
        if group:
            yield ocall_fields(context, group)


def _terms_of(
    context: Context, kind: str, fits: Callable[[CallProfile], bool], judge: Callable[[str], Terms]
) -> dict[str, Terms]:
    found = {}
    for profile in filter(fits, context.ocalls):
        with context.declining(kind, profile):
            terms = judge(profile.name)
            _check_for_shared_memory(profile, terms)
            found[profile.name] = checked_for_threads(context, profile, terms)
    return found


def _check_for_shared_memory(profile: CallProfile, terms: Terms) -> None:
    """Raises UnfitError for a doorbell, such as an OCall that has the host refill a ring."""
    is_bare = not (profile.signature.parameters or profile.signature.result)
    if is_bare and any(need.kind == AssumptionKind.UNWATCHED for need in terms.needs):
        raise UnfitError("it passes nothing either way, so it probably works on shared memory")


def checked_for_threads(context: Context, profile: CallProfile, terms: Terms) -> Terms:
    """Returns `terms`, or raises UnfitError if they need a thread alone and the trace has more."""
    if terms.only_alone and any(map(context.index.has_other_thread, profile.calls[::16])):
        raise UnfitError("that is safe only in a process with one thread, and this has more")
    return terms


def _is_repeated(profile: CallProfile) -> bool:
    """Returns whether the OCall has an answer, and is mostly made with values that it had before.

    Buffers that it writes are left out, since what the enclave passes in them may not matter."""
    if why_not_answerable(profile.signature):
        return False
    read = [p for p in profile.signature.parameters if not (p.buffer and p.buffer.outward)]
    distinct = {tuple(map(call.input, read)) for call in profile.calls}
    return len(profile.calls) - len(distinct) >= LEAST_SAVED


def _chains(context: Context, taken: Collection[str]) -> Iterator[Chain]:
    """Yields a rewrite for each OCall by itself, since each takes the user's own decision."""
    facts = context.knowledge.ocall_facts
    for profile in context.ocalls:
        name, hinted = profile.name, facts.hinted(profile.name).expectation
        with context.declining(Chain.kind, profile):
            if why := why_not_chainable(profile.signature):
                if hinted:
                    raise UnfitError(why)
                continue
            expectation = hinted or _echoed_parameter(profile)
            if not expectation or name in taken:
                continue
            ends = tuple(
                ocall.name
                for ocall in context.knowledge.layout.ocalls
                if not (why_not_chain_end(ocall) or facts.has_no_effects(ocall.name))
                if not context.knowledge.ignores_result(ocall.name)
            )
            terms = Terms(DECLARED) if hinted else _unproven_chain(profile, ends)
            chain = Chain(
                **ocall_fields(context, {name: terms}), expectation=expectation, ends=ends
            )
            yield _checked_against_trace(chain, profile)


def _echoed_parameter(profile: CallProfile) -> Expectation | None:
    """Returns the parameter that the OCall always returned, as lseek does its offset.

    A constant result is not offered. That of fsync or of taking a lock is always 0 in a good run,
    and yet it is the whole point of the call. Nor is an OCall that hands over data, as write does.
    An enclave that takes lost data for written may go on to destroy its other copy."""
    if any(p.buffer for p in profile.signature.parameters):
        return None
    if len(profile.calls) < _LEAST_EQUAL_RESULTS or profile.results <= {0, 1}:
        return None
    for p in profile.signature.parameters:
        if p.kind in ("int", "uint") and all(
            call.status == 0 and p.value(call.arguments) == call.signed_result
            for call in profile.calls
        ):
            return Expectation(p.name)
    return None


def _unproven_chain(profile: CallProfile, ends: Sequence[str]) -> Terms:
    """Returns the terms of a chain that only the trace suggests, or raises UnfitError."""
    followers: Counter[str] = Counter()
    for ecall in dict.fromkeys(call.parent for call in profile.calls if call.parent):
        names = [call.name for call in ecall.children if call.name in (profile.name, *ends)]
        if names[-1] == profile.name:
            raise UnfitError(f"at times no OCall follows it in {ecall.name}, to fail in its place")
        followers.update(b for a, b in pairwise(names) if a == profile.name != b)
    why = f"if it fails, the enclave learns that from {' or '.join(sorted(followers))}"
    return Terms(OBSERVED, (Assumption(AssumptionKind.CHAINED, profile.name, why),))


def _checked_against_trace(chain: Chain, profile: CallProfile) -> Chain:
    for call in filter(chain.applies_to, profile.calls):
        if call.status == 0 and call.signed_result >= 0 and not chain.is_as_expected(call):
            raise UnfitError(f"the trace contradicts the hints: it returned {call.signed_result}")
    return chain
