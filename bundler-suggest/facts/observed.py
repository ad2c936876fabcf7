"""Infers a call's effects from the trace alone, where neither the source nor a hint gives them.

Equal results never prove that a call has no effects, so a rewrite that rests on this module is off
until the user approves it.
"""

from collections.abc import Collection, Iterable, Mapping
from functools import cache

from callfold.analyzer.patterns.repeats import Repeat
from callfold.edl import Layout, Signature
from callfold.predict.prediction import predict
from callfold.predict.trace_index import TraceIndex
from callfold.store import Memo, Plan
from callfold.store.plan.caches import Invalidator
from callfold.store.plan.file.embedded_interface import is_number
from callfold.suggest.advice import UnfitError
from callfold.suggest.facts.call_profile import CallProfile
from callfold.suggest.facts.declared import keyed_invalidator

STALE = "the trace contradicts it: a cached result would have been stale"
_STATUS_CODES = {0, 1, -1}


class Observations:
    """Says which calls look like getters in the trace, and which calls seem to invalidate them."""

    def __init__(
        self,
        index: TraceIndex,
        layout: Layout,
        profiles: Mapping[str, CallProfile],
        repeats: Iterable[Repeat],
        stale_elsewhere: Collection[str] = (),
    ) -> None:
        # The caches of these ECalls would have gone stale in calls that `index` leaves out.
        self.stale_elsewhere = frozenset(stale_elsewhere)
        self._index, self._layout, self._profiles = index, layout, profiles
        self._repeats = {repeat.function.name: repeat for repeat in repeats}
        self._getter_changed_by = {
            by.call: name for name, r in self._repeats.items() for by in r.invalidators or ()
        }
        self._why_impure = cache(self._find_why_impure)
        self._inferred = cache(self._infer_invalidators)

    def check_pure(self, profile: CallProfile) -> None:
        """Raises UnfitError if the trace suggests that the call is not a getter."""
        if reason := self._why_impure(profile.name):
            raise UnfitError(reason)

    def invalidators(self, writer: Signature, reader: Signature) -> list[Invalidator]:
        return [by for by in self._inferred(reader.name) if by.call == writer.name]

    def _find_why_impure(self, name: str) -> str:
        """Returns why the call does not look like a getter, or "" if it does."""
        profile, repeat = self._profiles[name], self._repeats.get(name)
        if (
            not profile.fills_buffers
            and len(profile.results) == 1
            and profile.results <= _STATUS_CODES
        ):
            return "it only looks pure: a call with effects also gives the same status each time"
        if profile.function.creates_handle:
            return "it has effects: it creates a handle"
        if repeat and repeat.invalidators is None and not self._gaps_explain_changes(name):
            return "its result changes with no other call in between"
        if name in self._getter_changed_by:
            getter = self._getter_changed_by[name]
            return f"it may have effects: the result of {getter} changes after it"
        same, changed = self._count_repeats(profile)
        others = (writer for writer in self._layout.ecalls if writer.name != name)
        candidates = (self._keyed_by_shared_parameters(w, profile.signature) for w in others)
        # Changed answers are excused if other calls on the same object explain all of them.
        if changed > same and self._goes_stale(name, [by for by in candidates if by.key]):
            return "it gives another result each time that it is asked the same"
        return ""

    def _gaps_explain_changes(self, name: str) -> bool:
        """Returns whether calls that were left out of the trace may have changed the answers."""
        others = [Invalidator(call.name) for call in self._layout.ecalls if call.name != name]
        return bool(self._index.trace.gaps) and not self._goes_stale(name, others)

    def _count_repeats(self, profile: CallProfile) -> tuple[int, int]:
        """Counts the calls with repeated inputs that gave the same answer, and another answer."""
        latest: dict[object, object] = {}
        same = changed = 0
        for call in profile.calls:
            key, outputs = (call.function, call.inputs()), call.outputs()
            if key in latest:
                if latest[key] == outputs:
                    same += 1
                else:
                    changed += 1
            latest[key] = outputs
        return same, changed

    def _infer_invalidators(self, name: str) -> list[Invalidator]:
        """Returns the likely invalidators of the getter `name`.

        A writer after which the analyzer saw an answer change keeps the analyzer's keys. Any other
        ECall is suspected too. If it shares a parameter with the getter, such as `flow`, it drops
        the answers for that value, unless it looks like a getter itself. If it shares none, it
        drops all answers, unless the trace has it between two equal answers. If these rules would
        still give a stale answer in the trace, all the keys are removed.
        """
        reader, repeat = self._layout.by_name[name], self._repeats.get(name)
        seen_rules = repeat.invalidators if repeat and repeat.invalidators else ()
        hints = self._profiles[name].function.enclave.hints
        inferred: list[Invalidator] = []
        for writer in self._layout.ecalls:
            profile = self._profiles.get(writer.name)
            by = Invalidator(writer.name)
            if profile:
                by = self._keyed_by_shared_parameters(writer, reader)
            said_to_write = writer.name in hints.effects and hints.effects[writer.name].writes
            if by.key:
                has_outputs = profile and (writer.result or profile.fills_buffers)
                is_cleared = bool(has_outputs and not self._why_impure(writer.name))
            else:
                is_cleared = bool(repeat and writer.name in repeat.unaffected_by)
            if seen := [rule for rule in seen_rules if rule.call == writer.name]:
                for rule in seen:
                    pairs = zip(rule.compared, rule.own, strict=True)
                    inferred.append(keyed_invalidator(writer, reader, pairs))
            elif writer.name != name and (said_to_write or not is_cleared):
                inferred.append(by)
        if self._goes_stale(name, inferred):
            return [Invalidator(by.call) for by in inferred]
        return inferred

    def _keyed_by_shared_parameters(self, writer: Signature, reader: Signature) -> Invalidator:
        """Returns an invalidator keyed by the numbers that both calls take, by name and type."""
        taken = {(p.name, p.type) for p in writer.parameters if is_number(p)}
        shared = [p.name for p in reader.parameters if is_number(p) and (p.name, p.type) in taken]
        return Invalidator(writer.name, tuple((name, name) for name in shared))

    def _goes_stale(self, name: str, invalidators: list[Invalidator]) -> bool:
        """Returns whether a cache with these invalidators gives a wrong answer in the trace."""
        memo = Memo(call=name, entries=1 << 24, invalidated_by=tuple(invalidators))
        pointers = frozenset((name, p.name) for p in self._layout.by_name[name].parameters)
        plan = Plan(self._layout.digest, (memo,), self._layout, pointers)
        return bool(predict(self._index, plan).stale)
