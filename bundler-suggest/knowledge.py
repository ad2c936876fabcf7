"""What may be relied on about each call, and on what basis: the source, the hints or the trace."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import chain

from callfold.edl import Field, Hints, Layout, Signature
from callfold.store.plan import BASES
from callfold.store.plan_caches import Invalidator
from callfold.suggest.advice import UnfitError
from callfold.suggest.clashes import reconcile
from callfold.suggest.contradictions import against_source, against_trace
from callfold.suggest.declared import declared_invalidators, generations
from callfold.suggest.habits import Habit
from callfold.suggest.observed import Observations
from callfold.suggest.source import Derived, PointerUse, SourceEffects

DERIVED, DECLARED, OBSERVED = BASES
_MOSTLY = 0.5


@dataclass(frozen=True)
class Cacheable:
    basis: str
    invalidated_by: tuple[Invalidator, ...]
    idempotent: bool = False
    only_result: int | None = None


def weakest(bases: Iterable[str]) -> str:
    return max(bases, key=BASES.index)


class Knowledge:
    def __init__(
        self,
        layout: Layout,
        hints: Hints,
        habits: Mapping[str, Habit],
        observations: Observations,
        source: SourceEffects | None,
    ) -> None:
        self.layout, self.hints, self.habits = layout, hints, habits
        self._observations, self._source = observations, source
        self._derived = {n: d for n, d in source.calls.items() if not d.unknown} if source else {}
        self._disputed = {
            name: list(against_source(hints, layout.by_name[name], derived, habits))
            for name, derived in self._derived.items()
        }
        self._denied: dict[str, list[str]] = defaultdict(list)  # writes, by the call they spoil
        self._denials: list[str] = []
        self.identities = frozenset(
            (call.name, parameter.name)
            for call in layout.ecalls
            for parameter in call.parameters
            if parameter.is_unchecked and self._is_identity(call.name, parameter)
        )
        self.cacheable = cache(self._cacheable)

    def contradictions(self) -> Iterator[str]:
        """Omitted writers are known only for the calls whose caches have been considered."""
        yield from chain(*self._disputed.values(), against_trace(self.hints, self.habits))
        yield from self._denials
        for reader, (first, *others) in self._denied.items():
            more = f", and {len(others)} more" * bool(others)
            yield f"the hints leave out what may change {reader}: {first}{more}"

    def note_denial(self, why: str) -> None:
        self._denials.append(why)

    def underived(self) -> dict[str, str] | None:
        if not self._source:
            return None
        calls = self._source.calls.items()
        return {name: call.unknown for name, call in calls if call.unknown and name in self.habits}

    def derived(self, name: str) -> Derived | None:
        return self._derived.get(name)

    def basis(self, name: str) -> str:
        """For the claim that it may run at another time, on another thread."""
        derived = self.derived(name)
        # The source does not show what the program's side of an OCall does, nor every wait.
        if derived and not (derived.ocalls or derived.may_spin):
            return DERIVED
        return DECLARED if name in self.hints.effects else OBSERVED

    def _basis_of_effects(self, name: str) -> str:
        if name in self._derived:
            return DERIVED
        return DECLARED if name in self.hints.effects else OBSERVED

    def is_pure(self, name: str) -> bool:
        """Whether the hints, or else the source, say that it has no effects."""
        if declared := self.hints.effects.get(name):
            return not declared.writes
        return name in self._derived and self._derived[name].has_no_effects

    def check_movable(self, habit: Habit) -> None:
        """Every rewrite but a bundle may run a call on another thread, and hold others up."""
        declared, derived = self.hints.effects.get(habit.name), self.derived(habit.name)
        if habit.function.synchronises:
            raise UnfitError("it is the SDK's own synchronisation: threads sleep and wake by it")
        if declared and (declared.blocks or declared.thread_bound):
            what = "blocks" if declared.blocks else "depends on its thread"
            raise UnfitError(f"the hints say that it {what}")
        # Those calls end by themselves, as an RCU writer's readers do. The hints must agree.
        is_brief = derived and (derived.only_locks or (declared and derived.awaits_calls))
        if derived and derived.blocks and not is_brief:
            raise UnfitError(f"it may block: {derived.blocks}")
        # A lock holds a call up only briefly, unless the thread that now runs it has that lock.
        holders = [name for name, other in self._derived.items() if other.keeps_lock]
        if derived and derived.blocks and holders and not (declared or derived.keeps_lock):
            raise UnfitError(f"it may block on a lock that {holders[0]} keeps: {derived.blocks}")
        if derived and derived.thread_bound:
            raise UnfitError(f"it depends on its thread: {derived.thread_bound}")
        if habit.synchronising > _MOSTLY * len(habit.calls):
            raise UnfitError("it blocks: it sleeps or wakes a thread by the SDK's synchronisation")

    def check_pointers(self, habit: Habit) -> None:
        """Its inputs must be known to be kept. A pointer that is usually null needs no role."""
        if disputes := self._disputed.get(habit.name):
            raise UnfitError(disputes[0])
        derived = self.derived(habit.name)
        for p in habit.signature.parameters:
            # A queue would pass a copy's address, and a cache ignores the address.
            if p.buffer and derived and derived.pointers.get(p.name, PointerUse()).keeps:
                raise UnfitError(f"it may keep the address of '{p.name}', and not just use it")
            if p.buffer and p.buffer.deep:
                raise UnfitError(f"'{p.name}' holds pointers, which cannot be kept")
            given = sum(bool(p.bits(call.arguments)) for call in habit.calls if p.is_unchecked)
            if (habit.name, p.name) not in self.identities and given > _MOSTLY * len(habit.calls):
                raise UnfitError(
                    f"what it reads or writes through '{p.name}' is not known: "
                    "give that user_check pointer a role in the hints"
                )

    def _is_identity(self, name: str, parameter: Field) -> bool:
        if self.hints.handle_of(parameter) or self.hints.is_identity(name, parameter):
            return True
        derived = self.derived(name)
        return bool(derived and derived.pointers.get(parameter.name) == PointerUse())

    def _cacheable(self, name: str) -> Cacheable:
        """Raises UnfitError if its answers may not be kept."""
        habit, derived = self.habits[name], self.derived(name)
        declared = self.hints.effects.get(name)
        self.check_pointers(habit)
        self.check_movable(habit)
        if declared and declared.writes and not declared.idempotent:
            written = ", ".join(sorted(declared.writes))
            raise UnfitError(f"it has effects: the hints say that it writes {written}")
        if derived and derived.writes and not declared:
            write = min(derived.writes)
            raise UnfitError(
                f"it has effects: it writes {write.state} at {derived.witnesses[write]}"
            )
        if derived and derived.ocalls and not declared:
            raise UnfitError(f"it has effects: it may make the OCall {min(derived.ocalls)}")
        if derived and derived.varies and not declared:
            raise UnfitError(f"its result may change by itself: {derived.varies}")
        if sum(habit.ocalls.values()) > _MOSTLY * len(habit.calls):
            raise UnfitError(f"it has effects: it makes the OCall {min(habit.ocalls)}")
        if not declared and not derived:
            self._observations.check_pure(habit)

        skips = bool(declared and declared.writes)
        bases = [DERIVED if derived and derived.has_no_effects and not derived.varies else DECLARED]
        bases += [DECLARED] * skips + [OBSERVED] * (not declared and not derived)
        invalidators: list[Invalidator] = []
        for writer in self.layout.ecalls:
            if writer.name != name or skips:
                basis, found = self._invalidators(writer, habit.signature)
                bases.append(basis)
                if Invalidator(writer.name) not in found:
                    found += generations(self.hints, writer, habit.signature)
                invalidators += found
        results = (declared.idempotent_result, declared.returns) if declared and skips else ()
        only = next((result for result in results if result is not None), None)
        return Cacheable(weakest(bases), tuple(dict.fromkeys(invalidators)), skips, only)

    def _invalidators(self, writer: Signature, reader: Signature) -> tuple[str, list[Invalidator]]:
        """Emptying the whole cache needs no evidence, so it has the firmest basis."""
        whole = [Invalidator(writer.name)]
        declared = None
        if writer.name in self.hints.effects and reader.name in self.hints.effects:
            declared = declared_invalidators(self.hints, writer, reader)
        both_known = {writer.name, reader.name} <= self._derived.keys()
        if self._source and both_known and self.is_pure(reader.name):
            derived, denied = reconcile(self._source, writer, reader, declared)
            if denied:
                self._denied[reader.name].append(denied)
            if derived is not None:
                return DERIVED, derived
        if declared is not None:
            return DERIVED if declared == whole else DECLARED, declared
        if self.is_pure(writer.name):
            return self._basis_of_effects(writer.name), []
        if self._basis_of_effects(reader.name) != OBSERVED:
            return DERIVED, whole
        return OBSERVED, self._observations.invalidators(writer, reader)
