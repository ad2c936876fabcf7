"""Decides which ECalls' answers may be cached, and which ECalls invalidate them.

Each decision has a basis. It is taken from the enclave's source or the hints where they cover the
call, and is otherwise inferred from the trace.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain

from callfold.edl import Hints, Layout, Signature
from callfold.store.plan.caches import Invalidator
from callfold.suggest.advice import UnfitError
from callfold.suggest.facts.call_facts import (
    DECLARED,
    DERIVED,
    MOSTLY,
    OBSERVED,
    CallFacts,
    weakest,
)
from callfold.suggest.facts.call_profile import CallProfile
from callfold.suggest.facts.contradictions import (
    contradicted_by_trace,
    contradicted_effects,
    contradicted_roles,
    is_same_result,
)
from callfold.suggest.facts.declared import declared_invalidators, handle_reuse_invalidators
from callfold.suggest.facts.observed import STALE, Observations
from callfold.suggest.facts.reconcile import reconcile
from callfold.suggest.source import Derived, PointerUse, SourceEffects


@dataclass(frozen=True)
class Cacheable:
    """The terms on which an ECall's answers may be cached."""

    basis: str
    invalidated_by: tuple[Invalidator, ...]
    idempotent: bool = False  # the call has effects, but a repeat has none and may be skipped
    only_result: int | None = None  # if set, only answers with this result are stored


class Knowledge(CallFacts):
    """Adds to the facts about single calls how the calls affect each other's answers."""

    def __init__(
        self,
        layout: Layout,
        hints: Hints,
        profiles: Mapping[str, CallProfile],
        observations: Observations,
        source: SourceEffects | None,
    ) -> None:
        super().__init__(layout, hints, profiles, source)
        self.observations = observations
        known = [(layout.by_name[name], derived) for name, derived in self._derived.items()]
        self._wrong_effects = {
            call.name: list(contradicted_effects(hints, call, derived)) for call, derived in known
        }
        self._wrong_roles = {
            call.name: list(contradicted_roles(hints, call, derived, profiles))
            for call, derived in known
        }
        # The source may overstate what a call does, and so contradict a true hint. Such a hint is
        # ignored, and the call keeps what the source alone allows. A warning in it is still heeded.
        trusted = {
            name: declared
            for name, declared in hints.effects.items()
            if not self._wrong_effects.get(name) or declared.blocks or declared.thread_bound
        }
        self.hints = replace(hints, effects=trusted)
        # For each getter, the writes that the source shows to change it and the hints leave out.
        self._omitted_writers: dict[str, list[str]] = defaultdict(list)
        self._noted_contradictions: list[str] = []
        self._guessed_readers: set[str] = set()
        self.cacheable = cache(self._cacheable)
        self._result_without_effects = cache(self._find_result_without_effects)

    def guessing_writers(self, cached: Collection[str]) -> "Knowledge | None":
        """Returns a copy in which the trace says which unknown ECalls change a hinted getter.

        The getters in `cached` keep their proven invalidators. Returns None if no getter is left.
        """
        unknown = [
            name
            for name, profile in self.profiles.items()
            if profile.function.kind == "ecall" and name not in self.hints.effects
            if not self.is_pure(name)
        ]
        readers = {
            name
            for name in self.hints.effects.keys() & self.profiles.keys()
            if self.is_pure(name) and name not in self._derived and name not in cached
        }
        if not (unknown and readers):
            return None
        copy = Knowledge(self.layout, self.hints, self.profiles, self.observations, self.source)
        copy._guessed_readers = readers
        return copy

    def contradictions(self) -> Iterator[str]:
        """Yields a sentence for each hint that the source or the trace contradicts.

        Call this last: a getter's omitted writers are found only when `cacheable` is asked for it.
        """
        yield from chain(*self._wrong_effects.values(), *self._wrong_roles.values())
        yield from contradicted_by_trace(self.hints, self.profiles)
        yield from self._noted_contradictions
        for reader, (first, *others) in self._omitted_writers.items():
            more = f", and {len(others)} more" if others else ""
            yield f"the hints leave out what may change {reader}: {first}{more}"

    def note_contradiction(self, why: str) -> None:
        self._noted_contradictions.append(why)

    def _basis_of_effects(self, name: str) -> str:
        if name in self._derived:
            return DERIVED
        return DECLARED if name in self.hints.effects else OBSERVED

    def check_pointers(self, profile: CallProfile) -> None:
        """Raises UnfitError unless a queue or a cache can hold a copy of the call's inputs.

        A call whose roles the source contradicts fails too. A user_check pointer with no role
        passes if it is null in at least half of the traced calls.
        """
        if contradictions := self._wrong_roles.get(profile.name):
            raise UnfitError(contradictions[0])
        derived = self.derived(profile.name)
        for p in profile.signature.parameters:
            # The address matters to such a call, but a queue would pass the address of a copy, and
            # a cache compares only the contents.
            if p.buffer and derived and derived.pointers.get(p.name, PointerUse()).keeps:
                raise UnfitError(f"it may keep the address of '{p.name}', and not just use it")
            if p.buffer and p.buffer.deep:
                raise UnfitError(f"'{p.name}' holds pointers, which cannot be kept")
            if not p.is_unchecked or (profile.name, p.name) in self.identities:
                continue
            non_null = sum(p.bits(call.arguments) != 0 for call in profile.calls)
            if non_null > MOSTLY * len(profile.calls):
                raise UnfitError(
                    f"what it reads or writes through '{p.name}' is not known: "
                    "give that user_check pointer a role in the hints"
                )

    def _cacheable(self, name: str) -> Cacheable:
        """Returns the terms on which the ECall may be cached, or raises UnfitError."""
        profile, derived = self.profiles[name], self.derived(name)
        declared = self.hints.effects.get(name)
        self.check_pointers(profile)
        self.check_movable(profile)
        if name in self.observations.stale_elsewhere:
            raise UnfitError(STALE)
        if (result := self._result_without_effects(name)) is not None:
            basis, by = self._all_invalidators(profile, DERIVED, is_idempotent=True)
            return Cacheable(basis, by, idempotent=True, only_result=result)
        if declared and declared.writes and not declared.idempotent:
            written = ", ".join(sorted(declared.writes))
            raise UnfitError(f"it has effects: the hints say that it writes {written}")
        if derived and (contradictions := self._wrong_effects[name]):
            try:
                self._check_source(name, derived)
            except UnfitError as error:
                raise UnfitError(contradictions[0]) from error
        elif derived and not declared:
            self._check_source(name, derived)
        if sum(profile.ocalls.values()) > MOSTLY * len(profile.calls):
            raise UnfitError(f"it has effects: it makes the OCall {min(profile.ocalls)}")
        if not declared and not derived:
            self.observations.check_pure(profile)

        # A call that the hints say writes gets this far only if they also call it idempotent.
        is_idempotent = bool(declared and declared.writes)
        own_basis = self._basis_of_caching(name, is_idempotent=is_idempotent)
        basis, by = self._all_invalidators(profile, own_basis, is_idempotent=is_idempotent)
        only_result = None
        if declared and is_idempotent:
            only_result = declared.idempotent_result
            if only_result is None:
                only_result = declared.returns
        return Cacheable(basis, by, is_idempotent, only_result)

    def _find_result_without_effects(self, name: str) -> int | None:
        """Returns the commonest traced result that a writer gives only if it has not written.

        Returns None if there is none, or if the hints say more: that the call is idempotent."""
        derived, declared = self.derived(name), self.hints.effects.get(name)
        if not derived or derived.results_if_written is None or (declared and declared.idempotent):
            return None
        if derived.varies or derived.doubt or derived.allocates or self.ocalls(name):
            return None
        profile = self.profiles[name]
        traced = Counter(call.signed_result for call in profile.calls if not call.status)
        for result, _ in traced.most_common():
            others = derived.results_if_written
            if result is not None and not any(
                is_same_result(profile.signature, result, other) for other in others
            ):
                return result
        return None

    def _all_invalidators(
        self, profile: CallProfile, own_basis: str, *, is_idempotent: bool
    ) -> tuple[str, tuple[Invalidator, ...]]:
        """Returns the weakest basis of a cache, and everything that drops its answers."""
        name, bases = profile.name, [own_basis]
        needs_heap = bases[0] != OBSERVED and self._depends_on_free_heap(name)
        invalidators: list[Invalidator] = []
        for writer in self.layout.ecalls:
            if writer.name == name and not is_idempotent:
                continue
            whole_cache = Invalidator(writer.name)
            basis, found = self._invalidators(writer, profile.signature)
            may_exhaust_heap = needs_heap and self.keeps_memory(writer.name)
            if may_exhaust_heap or self._may_block(writer.name, name):
                basis, found = DERIVED, [whole_cache]
            is_complete = bases[0] == basis == DERIVED and self._source_sees_reuse(writer, name)
            if whole_cache not in found and not is_complete:
                found += handle_reuse_invalidators(self.hints, writer, profile.signature)
            bases.append(basis)
            invalidators += found
        return weakest(bases), tuple(dict.fromkeys(invalidators))

    def _only_reads_when_cached(self, name: str) -> bool:
        return self.is_pure(name) or self._result_without_effects(name) is not None

    def _source_sees_reuse(self, writer: Signature, reader: str) -> bool:
        """Returns whether the source's invalidators also cover a handle that is given out again.

        They do not for a pointer: a new object at an old address is not a write of the old one.
        """
        parameters = self.layout.by_name[reader].parameters
        return writer.name in self._derived and not any(p.is_unchecked for p in parameters)

    def _basis_of_caching(self, name: str, *, is_idempotent: bool) -> str:
        """Returns the basis for the claim that a repeat of the call need not run."""
        derived = self.derived(name)
        if not derived:
            return DECLARED if name in self.hints.effects else OBSERVED
        relies_on_hints = derived.varies or derived.doubt or derived.allocates or is_idempotent
        return DERIVED if derived.has_no_effects and not relies_on_hints else DECLARED

    def _check_source(self, name: str, derived: Derived) -> None:
        """Raises UnfitError if the source rules out caching a call that has no declared effects."""
        if derived.writes:
            write = min(derived.writes)
            raise UnfitError(
                f"it has effects: it writes {write.state} at {derived.witnesses[write]}"
            )
        if derived.ocalls:
            raise UnfitError(f"it has effects: it may make the OCall {min(derived.ocalls)}")
        if derived.varies:
            raise UnfitError(f"its result may change by itself: {derived.varies}")
        if derived.doubt:
            raise UnfitError(f"only hints can say what it depends on: {derived.doubt}")
        if derived.allocates and name not in self.hints.harmless:
            raise UnfitError(
                f"it may fail for lack of memory, unless hinted harmless: {derived.allocates}"
            )

    def _depends_on_free_heap(self, name: str) -> bool:
        """Returns whether the real call may fail for lack of memory once the heap has changed."""
        declared, derived = self.hints.effects.get(name), self.derived(name)
        is_sure = name in self.hints.harmless or (declared and declared.returns is not None)
        return self.needs_memory(name) or bool(derived and derived.allocates and not is_sure)

    def _may_block(self, writer: str, reader: str) -> bool:
        """Returns whether `reader` may have to wait for a lock that `writer` holds.

        A cached answer would let the program skip that wait. So the writer is made an invalidator,
        since a cache does not answer while an invalidator runs.
        """
        holder, waiter = self.derived(writer), self.derived(reader)
        may_wait = holder and waiter and holder.holds_lock and waiter.blocks
        return bool(may_wait) and not self.denies_waiting(reader)

    def _invalidators(self, writer: Signature, reader: Signature) -> tuple[str, list[Invalidator]]:
        """Returns a basis, and the invalidators by which `writer` drops answers of `reader`.

        Emptying the whole cache is always safe, so that gets the strongest basis, DERIVED, even
        without the source.
        """
        whole = [Invalidator(writer.name)]
        declared = None
        if writer.name in self.hints.effects and reader.name in self.hints.effects:
            declared = declared_invalidators(self.hints, writer, reader)
        both_known = {writer.name, reader.name} <= self._derived.keys()
        only_reads = self._only_reads_when_cached(reader.name)
        # Between an idempotent call and another with declared effects, the hints alone decide.
        if self.source and both_known and (only_reads or declared is None):
            derived, declared, omitted = reconcile(
                self.source, writer, reader, declared, is_repeated=not only_reads
            )
            if omitted:
                self._omitted_writers[reader.name].append(omitted)
            if derived is not None:
                return DERIVED, derived
        if declared is not None:
            basis = DERIVED if declared == whole else DECLARED
            return basis, declared
        if self.is_pure(writer.name):
            return self._basis_of_effects(writer.name), []
        is_known = self._basis_of_effects(reader.name) != OBSERVED
        if is_known and reader.name not in self._guessed_readers:
            return DERIVED, whole
        return OBSERVED, self.observations.invalidators(writer, reader)
