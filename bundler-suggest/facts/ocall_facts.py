"""Decides on what terms an OCall may run later, earlier or on another thread.

The host's source and the hints decide. Where neither does, the terms name what the user must vouch
for. A trace cannot show any of this.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from callfold.edl import Field, Hints, Layout
from callfold.edl.hints.effect_hints import Effects, split_piece
from callfold.edl.hints.ocall_hints import OCallHints
from callfold.store.plan.assumptions import Assumption, AssumptionKind
from callfold.store.plan.foldable_ocalls import output_buffers, why_not_postable
from callfold.store.plan.plan import BASES
from callfold.suggest.advice import UnfitError
from callfold.suggest.source import Derived, HostFacts, SourceEffects
from callfold.suggest.source.host.host_facts import function_that_may_do_anything
from callfold.suggest.source.libraries.library_table import DISPATCHERS

DERIVED, DECLARED, OBSERVED = BASES
_NO_SOURCE = "neither the host's source nor a hint shows it"


@dataclass(frozen=True)
class Terms:
    basis: str = DERIVED
    needs: tuple[Assumption, ...] = ()
    only_alone: bool = False  # they hold only while the process has no other thread

    def __and__(self, other: "Terms") -> "Terms":
        basis = max(self.basis, other.basis, key=BASES.index)
        return Terms(basis, self.needs + other.needs, self.only_alone or other.only_alone)


def _vouched(kind: AssumptionKind, name: str, why: str) -> Terms:
    return Terms(OBSERVED, (Assumption(kind, name, why),))


class OCallFacts:
    def __init__(self, layout: Layout, hints: Hints, source: SourceEffects | None) -> None:
        self._layout, self._hints, self._source = layout, hints, source

    @cached_property
    def _host(self) -> HostFacts:
        """The host is read only once a question needs it."""
        if self._source and self._source.read_host:
            return self._source.read_host()
        unknown = function_that_may_do_anything(_NO_SOURCE)
        functions = {ocall.name: unknown for ocall in self._layout.ocalls}
        return HostFacts(functions, _NO_SOURCE, _NO_SOURCE, _NO_SOURCE)

    @property
    def host_files(self) -> tuple[Path, ...]:
        return self._host.files

    def hinted(self, name: str) -> OCallHints:
        return self._hints.ocalls.get(name, OCallHints())

    def posting(self, name: str) -> Terms:
        """Returns the terms on which the OCall may run at the next exit of any thread."""
        if self.hinted(name).is_posted:
            return Terms(DECLARED)
        return self._any_thread(name) & self._returning(name) & self._unwatched_if_late(name)

    def going_hot(self, name: str) -> Terms:
        """Returns the terms on which the worker may run the OCall while the enclave waits."""
        if self.hinted(name).is_posted:
            return Terms(DECLARED)
        # An OCall that ends the program does so on the worker too, so declared effects are enough.
        returning = Terms(DECLARED) if name in self._hints.effects else self._returning(name)
        return self._any_thread(name) & returning

    def answering(self, name: str) -> Terms:
        """Returns the terms on which the OCall may run before the enclave makes it, or in vain.

        It must not be one of which `surely_has_effects` is true."""
        function, declared = self._host.functions[name], self._hints.effects.get(name)
        if declared and declared.blocks:
            raise UnfitError("the hints say that it blocks")
        obstacle = function.effects or function.clock or function.blocks
        if obstacle and not declared:
            advice = "if it only asks, hint `reads = [], writes = [], harmless = true`"
            raise UnfitError(f"{obstacle}; {advice}")
        harmless = Terms()
        if harm := function.harm or function.failure:
            is_hinted = name in self._hints.harmless
            harmless = (
                Terms(DECLARED) if is_hinted else _vouched(AssumptionKind.HARMLESS, name, harm)
            )
        effect_free = Terms(DECLARED if obstacle else DERIVED)
        return effect_free & harmless & self._any_thread(name) & self._unwatched(name)

    def surely_has_effects(self, name: str) -> bool:
        """Returns whether the source or the hints show an effect. No hint denies the source's."""
        function, declared = self._host.functions[name], self._hints.effects.get(name)
        return bool((function.effects and not function.unknown) or (declared and declared.writes))

    def has_no_effects(self, name: str) -> bool:
        declared = self._hints.effects.get(name)
        return not declared.writes if declared else not self._host.functions[name].effects

    def overwritten(self, name: str) -> tuple[str, ...]:
        """Returns the OCall's [in, out] buffers whose contents its function never reads."""
        unread = {*self._host.functions[name].overwritten, *self.hinted(name).overwritten}
        buffers = ((p.name, p.buffer) for p in self._layout.by_name[name].parameters if p.buffer)
        return tuple(p for p, b in buffers if p in unread and b.inward and not b.terminated)

    def may_hold(self, name: str) -> bool:
        """Returns whether the OCall may wait, on its own thread, for the rest of a graph.

        Its function must leave the program's memory alone, so that it counts as mere output."""
        if name not in self._layout.by_name or why_not_postable(self._layout.by_name[name]):
            return False
        function = self._host.functions[name]
        obstacle = function.state or function.failure or function.blocks
        return not obstacle and self._unwatched_if_late(name) in (Terms(), Terms(DECLARED))

    def _returning(self, name: str) -> Terms:
        if not (failure := self._host.functions[name].failure):
            return Terms()
        if name in self._hints.returning:
            return Terms(DECLARED)
        return _vouched(AssumptionKind.ALWAYS_RETURNS, name, failure)

    def _any_thread(self, name: str) -> Terms:
        """A function that blocks might wait for the very thread that is running it in another's
        place, or for a signal that only the program's own threads get."""
        function, declared = self._host.functions[name], self._hints.effects.get(name)
        if declared and declared.thread_bound:
            raise UnfitError("the hints say that it depends on its thread")
        if not (function.thread_bound or function.blocks or (declared and declared.blocks)):
            return Terms()
        if declared and not declared.blocks:
            return Terms(DECLARED)
        if not (function.thread_bound or self._host.handles_signals):
            return Terms(only_alone=True)
        if declared:
            raise UnfitError("the hints say that it blocks")
        why = function.thread_bound or f"{function.blocks}, and {self._host.handles_signals}"
        return _vouched(AssumptionKind.ANY_THREAD, name, why)

    def _unwatched(self, name: str) -> Terms:
        """Returns the terms on which no memory shows whether the OCall has run yet.

        The enclave could see or change what the function works on. Another thread, a signal handler
        or another process could see how far the enclave has come, or tell it something."""
        function, host = self._host.functions[name], self._host
        touches = self._source.touches_host() if self._source else _NO_SOURCE
        if not touches:
            return Terms()
        if not (function.state or host.shares_memory or host.watches_memory):
            return Terms()
        if self._are_ecalls_declared_apart(name):
            return Terms(DECLARED)
        if not (function.state or host.shares_memory or host.handles_signals):
            return Terms(only_alone=True)
        reasons = dict.fromkeys(
            [touches, function.state or host.shares_memory or host.watches_memory]
        )
        return _vouched(AssumptionKind.UNWATCHED, name, ", and ".join(reasons))

    def _unwatched_if_late(self, name: str) -> Terms:
        """An ECall's bridge writes its outputs before the exit at which a posted OCall runs."""
        state = self._host.functions[name].state
        if why := state and self._why_outputs_may_be_shared(name):
            return _vouched(AssumptionKind.UNWATCHED, name, f"{state}, and {why}")
        return self._unwatched(name)

    def _why_outputs_may_be_shared(self, name: str) -> str:
        if name in self._hints.effects:
            return ""
        for ecall in self._layout.ecalls:
            derived = self._source and self._source.calls.get(ecall.name)
            may_call = not derived or derived.unknown or name in derived.ocalls
            if may_call and (outputs := output_buffers(ecall)):
                return f"that memory may be the output '{outputs[0]}' of {ecall.name}"
        return ""

    def _are_ecalls_declared_apart(self, name: str) -> bool:
        """Returns whether the hints cover every ECall, and keep all of them from the host's memory
        and from the OCall's state."""
        effects = self._hints.effects
        own = effects.get(name)
        if not own or any(call.reads_host or call.writes_host for call in self._known_ecalls):
            return False
        for ecall in self._layout.ecalls:
            if ecall.name in DISPATCHERS:
                continue
            declared = effects.get(ecall.name)
            pointers = (p for p in ecall.parameters if p.kind == "pointer")
            if not declared or declared.blocks or _pieces(own) & _pieces(declared):
                return False
            if not all(
                p.buffer.copied if p.buffer else self._is_name(ecall.name, p) for p in pointers
            ):
                return False
        return True

    @property
    def _known_ecalls(self) -> list[Derived]:
        calls = self._source.calls.values() if self._source else ()
        return [call for call in calls if not (call.unknown or call.doubt)]

    def _is_name(self, ecall: str, p: Field) -> bool:
        return bool(self._hints.handle_of(p)) or self._hints.is_identity(ecall, p)


def _pieces(effects: Effects) -> set[str]:
    return {split_piece(piece)[0] for piece in effects.reads | effects.writes}
