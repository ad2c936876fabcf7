"""What the source, the hints and the trace say of each call, taken by itself."""

from collections.abc import Iterable, Mapping

from callfold.edl import Field, Hints, Layout
from callfold.store.plan.foldable_ocalls import why_not_postable
from callfold.store.plan.plan import BASES, Hazards
from callfold.suggest.advice import UnfitError
from callfold.suggest.facts.call_profile import CallProfile
from callfold.suggest.facts.ocall_facts import OCallFacts
from callfold.suggest.source import Derived, PointerUse, SourceEffects

DERIVED, DECLARED, OBSERVED = BASES
MOSTLY = 0.5  # an ECall "mostly" does what more than this share of its traced calls do


def weakest(bases: Iterable[str]) -> str:
    return max(bases, key=BASES.index)


class CallFacts:
    """Answers questions about one call at a time, such as whether it has effects or may block."""

    def __init__(
        self,
        layout: Layout,
        hints: Hints,
        profiles: Mapping[str, CallProfile],
        source: SourceEffects | None,
    ) -> None:
        self.layout, self.hints, self.profiles = layout, hints, profiles
        self.source = source
        self.ocall_facts = OCallFacts(layout, hints, source)
        self._analysed = source.calls if source else {}  # includes calls with unknown effects
        self._derived = {name: call for name, call in self._analysed.items() if not call.unknown}
        # These (ECall, parameter) pairs are the user_check pointers that only name something, so
        # that they can be treated as numbers.
        self.identities = frozenset(
            (call.name, parameter.name)
            for call in layout.ecalls
            for parameter in call.parameters
            if parameter.is_unchecked and self._is_identity(call.name, parameter)
        )

    def underived(self) -> dict[str, str] | None:
        """Returns why the source left each traced ECall unknown, or None without a source."""
        if not self.source:
            return None
        calls = self._analysed.items()
        return {
            name: call.unknown for name, call in calls if call.unknown and name in self.profiles
        }

    def derived(self, name: str) -> Derived | None:
        """Returns the ECall's effects according to the source, or None if they are unknown."""
        return self._derived.get(name)

    def basis_of_moving(self, name: str) -> str:
        """Returns the basis for the claim that the call may run later, or on another thread."""
        derived, ocalls = self.derived(name), self.ocalls(name)
        # The enclave's source proves nothing about the host's side of an OCall, nor about a loop
        # that may be a wait.
        if derived and not (derived.may_spin or derived.doubt):
            if not ocalls:
                return DERIVED
            if all(self.ocall_facts.hinted(ocall).is_posted for ocall in ocalls):
                return DECLARED
        return DECLARED if name in self.hints.effects else OBSERVED

    def is_pure(self, name: str) -> bool:
        """Returns whether the hints, or else the source, say that the call has no effects."""
        if declared := self.hints.effects.get(name):
            return not declared.writes
        return name in self._derived and self._derived[name].has_no_effects

    def is_untouched(self, name: str, pointer: str) -> bool:
        """Returns whether the source shows that a user_check pointer is never followed or kept."""
        derived = self.derived(name)
        return bool(derived and derived.pointers.get(pointer) == PointerUse())

    def denies_waiting(self, name: str) -> bool:
        """Returns whether the call has declared effects, and they do not say that it blocks."""
        declared = self.hints.effects.get(name)
        return bool(declared and not declared.blocks)

    def ocalls(self, name: str) -> list[str]:
        """Returns the call's OCalls according to the trace or the source. No hint removes one."""
        traced = self.profiles[name].ocalls if name in self.profiles else ()
        in_source = self._analysed[name].ocalls if name in self._analysed else ()
        return sorted({*traced, *in_source})

    def ignores_result(self, ocall: str) -> bool:
        """Returns whether the source or a hint says that an OCall's result is never used."""
        is_unused = bool(self.source and ocall in self.source.unused_results)
        return is_unused or self.ocall_facts.hinted(ocall).is_posted

    def fits_post_queue(self, ocall: str) -> bool:
        """Returns whether the enclave needs nothing back from an OCall, which can be copied."""
        if not (signature := self.layout.by_name.get(ocall)):
            return False
        return not why_not_postable(signature, ignores_result=self.ignores_result(ocall))

    def needs_memory(self, name: str) -> bool:
        """Returns whether the ECall's bridge may fail to allocate its copy of a buffer."""
        buffers = (p.buffer for p in self.layout.by_name[name].parameters if p.buffer)
        return any(buffer.copied for buffer in buffers) and name not in self.hints.returning

    def keeps_memory(self, name: str) -> bool:
        """Returns whether the ECall may leave the enclave's heap changed."""
        declared, derived = self.hints.effects.get(name), self.derived(name)
        if declared and not declared.writes:
            return False
        return not derived or bool(derived.keeps_memory)

    def hazards(self, name: str) -> Hazards:
        """Returns the reasons against letting a graph make the ECall ahead of the program."""
        shown = self._analysed.get(name) or Hazards()
        failure = "" if name in self.hints.returning else shown.failure
        # An ECall that an OCall makes runs on the same stack.
        ocalls = self.ocalls(name)
        signatures = map(self.layout.by_name.get, ocalls)
        may_nest = any(not signature or signature.allows != () for signature in signatures)
        held = tuple(ocalls) if all(map(self.ocall_facts.may_hold, ocalls)) else ()
        return Hazards(
            harm="" if name in self.hints.harmless else shown.harm,
            failure=failure,
            contact=f"it may make the OCall {ocalls[0]}"
            if ocalls and not held
            else self._host_contact(name),
            held=held,
            fits_stack=bool(failure) and shown.fits_stack and not may_nest,
        )

    def check_movable(self, profile: CallProfile) -> None:
        """Raises UnfitError if the call may block, or depends on its thread.

        Every rewrite but a bundle needs this check, because it may run the call on another thread,
        with other calls waiting behind it.
        """
        declared, derived = self.hints.effects.get(profile.name), self.derived(profile.name)
        if profile.function.synchronises:
            raise UnfitError("it is the SDK's own synchronisation: threads sleep and wake by it")
        if wait := self._why_it_may_wait(profile.name):
            raise UnfitError(wait)
        if declared and declared.thread_bound:
            raise UnfitError("the hints say that it depends on its thread")
        if derived and derived.thread_bound:
            raise UnfitError(f"it depends on its thread: {derived.thread_bound}")
        if profile.synchronising > MOSTLY * len(profile.calls):
            raise UnfitError("it blocks: it sleeps or wakes a thread by the SDK's synchronisation")

    def _host_contact(self, name: str) -> str:
        """Returns why the ECall may interact with the host's code, other than by an OCall."""
        declared, derived = self.hints.effects.get(name), self.derived(name)
        if not (declared or derived):
            return self._analysed[name].unknown if name in self._analysed else Hazards.contact
        if wait := self._why_it_may_wait(name):
            return wait
        # With TCSPolicy 1 each ECall starts with fresh thread-local data, but a graph is one ECall.
        if (declared and declared.thread_bound) or (derived and derived.thread_bound):
            return "it depends on its thread's state, which the SDK may reset at each ECall"
        for p in self.layout.by_name[name].parameters:
            if p.is_unchecked and (name, p.name) not in self.identities:
                return f"it may follow the user_check pointer '{p.name}', which has no role"
            if p.buffer and derived and derived.pointers.get(p.name, PointerUse()).keeps:
                return f"it may keep the address of '{p.name}'"
        if not derived:
            return ""
        if host_access := derived.reads_host or derived.writes_host:
            return host_access
        if self.denies_waiting(name):
            return ""  # declared effects overrule the doubts below
        holders = [other for other, call in self._analysed.items() if call.holds_lock]
        if derived.blocks and holders:
            return f"it may block on a lock that {holders[0]} holds: {derived.blocks}"
        return derived.may_spin or derived.doubt

    def _why_it_may_wait(self, name: str) -> str:
        """Returns why the call may wait for a thread that in turn waits for the program, or ""."""
        declared, derived = self.hints.effects.get(name), self.derived(name)
        if declared and declared.blocks:
            if not self._waits_only_for_locks(name):
                return "the hints say that it blocks"
            declared = None  # The hint says no more than the source, which is judged below.
        if not (derived and derived.blocks):
            return ""
        # Two kinds of wait end by themselves: taking a lock, and spinning until the calls under
        # way have ended, as an RCU writer does. The second passes only with declared effects.
        if not (derived.only_locks or (declared and derived.awaits_calls)):
            return f"it may block: {derived.blocks}"
        # Waiting for a lock is brief, unless some ECall returns with the lock held. The call might
        # then be moved onto the very thread that holds it.
        holders = [other for other, call in self._derived.items() if call.keeps_lock]
        if holders and not (declared or derived.keeps_lock):
            return f"it may block on a lock that {holders[0]} keeps: {derived.blocks}"
        return ""

    def _waits_only_for_locks(self, name: str) -> bool:
        derived = self.derived(name)
        if not derived or derived.may_spin or derived.doubt or self.ocalls(name):
            return False
        return derived.only_locks

    def _is_identity(self, name: str, parameter: Field) -> bool:
        if self.hints.handle_of(parameter) or self.hints.is_identity(name, parameter):
            return True
        derived = self.derived(name)
        use = derived.pointers.get(parameter.name) if derived else None
        if not use or use.reads or use.writes:
            return False
        # To store a pointer is no more than to store a number. But replay would pass the traced
        # address, so no traced call may follow it.
        return not (use.keeps and any(map(self._may_follow_kept_pointers, self.profiles)))

    def _may_follow_kept_pointers(self, name: str) -> bool:
        call = self._analysed.get(name)
        return bool(call and (call.unknown or call.doubt or call.reads_host or call.writes_host))
