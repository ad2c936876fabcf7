"""Finds what must be assumed about the ECalls themselves, if they are to run ahead.

The plan lists each ECall's hazards: it may do *harm* on arguments that the program would not pass,
*fail* to return, or have *contact* with the host, as by an OCall.
"""

from collections.abc import Iterator
from dataclasses import replace

from clang.cindex import TypeKind

from callfold.edl import Signature
from callfold.store import Plan
from callfold.store.plan.assumptions import Assumption, AssumptionKind
from callfold.store.plan.plan import Hazards
from callfold.suggest.patch.analyze.footprints import Footprint, Footprints
from callfold.suggest.patch.analyze.handlers import Handlers
from callfold.suggest.patch.analyze.safety import AheadCalls
from callfold.suggest.patch.analyze.walk_state import Exit, WalkedCall, WalkState
from callfold.suggest.patch.parse.library_types import has_pointer
from callfold.suggest.patch.parse.syntax_tree import DeclinedError


class CallHazards:
    def __init__(self, plan: Plan, footprints: Footprints, handlers: Handlers) -> None:
        self._patching, self._footprints, self._handlers = plan.patching, footprints, handlers

    def of(self, name: str) -> Hazards:
        return self._patching.hazards.get(name, Hazards())

    @property
    def with_held_ocalls(self) -> set[str]:
        return {name for name, hazards in self._patching.hazards.items() if hazards.held}

    def needs(self, ahead: AheadCalls, between: Footprint, doubt: str) -> Iterator[Assumption]:
        """Yields the assumptions that the hazards of the graph's calls require.

        `doubt` says why the program might not make exactly these calls in the same state of the
        enclave. It is "" if the program is sure to."""
        inputs = {region for call in ahead.calls for region in call.inputs}
        fails_alike = _is_failure_alike(ahead, between)
        for call in ahead.calls:
            name, hazards = call.name, self.of(call.name)
            if hazards.harm and doubt and not ahead.is_irreversible:
                yield Assumption(AssumptionKind.HARMLESS, name, f"{hazards.harm}, and {doubt}")
            elif hazards.failure and not (fails_alike and hazards.fits_stack):
                yield Assumption(AssumptionKind.ALWAYS_RETURNS, name, hazards.failure)
            contact = hazards.contact
            if hazards.held and not ahead.is_irreversible:
                # The program may never come to this call, so its OCalls have nothing to wait for.
                contact = f"it may make the OCall {hazards.held[0]}"
            if contact:
                self._check_contact(call, replace(between, reads=between.reads | inputs))
                yield Assumption(AssumptionKind.SELF_CONTAINED, name, contact)
        if ahead.made and (why := self._handlers.at_signal):
            yield Assumption(AssumptionKind.QUIET_HANDLERS, why=why)
        if not ahead.is_irreversible:
            return
        for end in ahead.untested_exits:
            if why := self._after_exit(end, ahead):
                why = f"the program may end at {end.where} with later calls made, and {why}"
                yield Assumption(AssumptionKind.NO_EXIT, why=why)

    def why_uncertain(self, state: WalkState, ahead: AheadCalls, between: Footprint) -> str:
        """Returns why the code's other ECalls may keep it from asking just what the graph asks, or
        ""."""
        others = [e.name for e in state.events if isinstance(e, WalkedCall) and not ahead.has(e)]
        others += between.ecalls
        for getter in (call.name for call in ahead.calls if call in ahead.asked):
            invalidators = {by.call for by in self._patching.getters[getter]}
            for name in others:
                if name in invalidators:
                    return f"{name} may change what {getter} looks at"
                if name == getter:
                    return f"the loop also asks {getter} outside of its graph"
                if self.of(name).failure or self.of(name).contact:
                    return f"{name} may end the loop early"
        if between.ecalls and not ahead.calls[0].eid.is_nameable:
            return f"{min(between.ecalls)} may come first, and be for another enclave"
        return "the loop's handles are created first" if ahead.made else ""

    def _after_exit(self, end: Exit, ahead: AheadCalls) -> str:
        """Returns how it could matter that calls were made which the program exits before reaching.

        The result is "" if nothing could notice them."""
        if end.ending.ecall_after_exit:
            return f"that code {end.ending.ecall_after_exit}"
        if end.ending.runs_exit_handlers and self._handlers.at_exit:
            return self._handlers.at_exit
        hazards = {call.name: self.of(call.name) for call in ahead.calls}
        risky = [name for name, own in hazards.items() if own.harm or own.contact]
        return f"{risky[0]} is not known to be harmless" if risky else ""

    def _check_contact(self, call: WalkedCall, between: Footprint) -> None:
        """Declines a call that has contact with the host, if the source shows memory that both the
        call and the code between the calls may use."""
        written = sorted((region for region in between.writes if region.is_exposed), key=str)
        for name, target in call.addresses.items():
            for write in (write for write in written if write.is_same(target)):
                raise DeclinedError(
                    f"`{name}` of {call.name} is the address of {write.name}, which changes "
                    "between the calls, and the enclave may follow it"
                )
        shared = [region for region in written if not region.is_local]
        if shared and call.name in self._patching.hazards and (name := _buffer_with_pointers(call)):
            raise DeclinedError(
                f"`{name}` of {call.name} holds a pointer that the enclave may follow, and "
                f"{shared[0].name} changes between the calls"
            )
        for ocall in self._footprints.program.layout.ocalls:
            self._check_ocall(ocall, between)

    def _check_ocall(self, ocall: Signature, between: Footprint) -> None:
        handler = self._footprints.program.named(ocall.name)
        if not handler or handler.always_exits:
            return
        own = self._footprints.of_function(handler)
        pairs = (own.writes, between.reads | between.writes), (own.reads, between.writes)
        for ours, theirs in pairs:
            for region in sorted(ours, key=str):
                if any(map(region.is_same, theirs)):
                    raise DeclinedError(f"{region.name} is shared with the OCall {ocall.name}")


def _is_failure_alike(ahead: AheadCalls, between: Footprint) -> bool:
    """Whether a call that never returns leaves the same behind with the graph as without it.

    The graph must make just the program's calls, in order, so that the same one fails. The code
    between the earlier calls then never runs, so it must do nothing that a file, a signal handler
    or another thread could show."""
    is_private = all(region.is_local and not region.is_exposed for region in between.writes)
    is_quiet = is_private and replace(between, writes=set()).is_pure
    return ahead.is_irreversible and not ahead.untested_exits and is_quiet


def _buffer_with_pointers(call: WalkedCall) -> str:
    """Returns the name of the call's first input buffer whose elements contain a pointer, or ""."""
    declared = {p.spelling: p.type.get_canonical() for p in call.proxy.get_arguments()}
    for p in call.signature.parameters:
        given = declared.get(p.name) if p.buffer and p.buffer.inward else None
        if given and given.kind == TypeKind.POINTER and has_pointer(given.get_pointee()):
            return p.name
    return ""
