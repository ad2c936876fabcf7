"""Picks the calls of a site that may go ahead, and notes what must be assumed for that.

There are two ways to pick them. `all_calls` has the graph make every call, in the program's order.
That cannot be taken back, so each argument and each condition must be certain. `reversible_calls`
takes only getters, whose answers wait in caches, and calls whose new handles can be destroyed
again. It tolerates more doubt, since a harmless call that the program turns out not to make is
merely wasted. `call_hazards` checks that such a call is harmless.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from callfold.store import Plan
from callfold.store.plan.assumptions import Assumption, AssumptionKind
from callfold.store.trace.calls import fits_runtime
from callfold.suggest.patch.analyze import symbolic_values
from callfold.suggest.patch.analyze.bundle_sites import BundleSite
from callfold.suggest.patch.analyze.footprints import Footprint
from callfold.suggest.patch.analyze.graph_writer import is_computable
from callfold.suggest.patch.analyze.symbolic_values import Value
from callfold.suggest.patch.analyze.walk_state import Exit, Guard, WalkedCall, WalkState
from callfold.suggest.patch.parse.syntax_tree import DeclinedError

_MAX_OUTPUT_BYTES = 16 << 10  # the limit for one output buffer in one round of a loop


@dataclass
class AheadCalls:
    """The calls that a graph runs ahead of the program, and the exits at which it stops."""

    events: list[WalkedCall | Exit]
    asked: set[WalkedCall] = field(default_factory=set)  # getters, whose answers go to their caches
    is_irreversible: bool = False  # some call has effects that cannot be undone
    needs: list[Assumption] = field(default_factory=list)
    # The exits that the graph does not test for, so that it runs on past them.
    untested_exits: list[Exit] = field(default_factory=list)
    # The program is sure to make exactly these calls in each round, unless it ends.
    is_exact: bool = True
    may_overshoot: bool = False  # the loop may end long before its header says

    @property
    def calls(self) -> list[WalkedCall]:
        return [event for event in self.events if isinstance(event, WalkedCall)]

    @property
    def made(self) -> list[WalkedCall]:
        """The calls that are made and not asked: each answer waits for the program's own call."""
        return [call for call in self.calls if call not in self.asked]

    def has(self, call: WalkedCall) -> bool:
        return any(call.result == own.result for own in self.calls)


class SafetyJudge:
    def __init__(self, plan: Plan, site: BundleSite, state: WalkState, *, may_break: bool) -> None:
        """`state` holds the ECalls and exits that `Walker` found in the site's code. `may_break`
        is false for nested loops, where one `break` would leave only the inner loop."""
        self._plan, self._site, self._state, self._may_break = plan, site, state, may_break
        self._traced = {step.call for step in site.calls}

    def all_calls(self) -> AheadCalls:
        """Picks every call of a loop, or the longest possible start of a sequence."""
        if not self._site.is_loop:
            return self._sequence()
        _check_no_hidden_ecall(self._state.footprint)
        ahead = self._all_of(self._state.events)
        if unseen := self._traced - {call.name for call in ahead.calls}:
            raise DeclinedError(
                f"the trace has {min(unseen)} here, and the source shows no way to it"
            )
        return ahead

    def reversible_calls(self) -> AheadCalls:
        """Picks the getters and the calls that can be undone. The rest stay in the loop."""
        undoable = self._plan.patching.undo.keys() - self._state.footprint.ecalls
        return self._getters_and(self._traced & undoable)

    def getter_calls(self) -> AheadCalls:
        """Picks only the getters, which spares the assumption that a call can be undone."""
        return self._getters_and(set())

    def _getters_and(self, undoable: set[str]) -> AheadCalls:
        ahead = self._empty(is_irreversible=False)
        earlier: set[str] = set()
        whys: list[str] = []
        names = [event.name for event in self._state.events if isinstance(event, WalkedCall)]
        undoable = {name for name in undoable if names.count(name) == 1}
        for event in self._state.events:
            try:
                if isinstance(event, Exit):
                    self._add_exit(ahead, event)
                elif event.name in self._traced and self._is_worth_asking(event, earlier):
                    self._add_call(ahead, event)
                    ahead.asked.add(ahead.calls[-1])
                elif event.name in undoable:
                    self._add_call(ahead, event)
                    undo = self._plan.patching.undo[event.name]
                    why = f"it goes ahead of the loop's other ECalls, and {undo} ends what is left"
                    ahead.needs.append(Assumption(AssumptionKind.UNDOABLE, event.name, why))
            except DeclinedError as error:
                whys.append(str(error))
            if isinstance(event, WalkedCall) and event.name in self._traced:
                earlier.add(event.name)
        if not ahead.calls:
            raise DeclinedError(whys[0] if whys else "none of its calls can go ahead of the others")
        return ahead

    def _sequence(self) -> AheadCalls:
        ahead, why = AheadCalls([]), "it has no two calls that follow one another"
        events = self._state.events
        for end in (n + 1 for n, event in enumerate(events) if isinstance(event, WalkedCall)):
            try:
                ahead = self._all_of(events[:end])
            except DeclinedError as error:
                why = str(error)
                break
        if len(ahead.calls) < 2:
            raise DeclinedError(why)
        return ahead

    def _all_of(self, events: Sequence[WalkedCall | Exit]) -> AheadCalls:
        ahead = self._empty(is_irreversible=True)
        for event in events:
            if isinstance(event, Exit):
                self._add_exit(ahead, event)
            else:
                _check_no_hidden_ecall(event.before)
                self._add_call(ahead, event)
        return ahead

    def _empty(self, *, is_irreversible: bool) -> AheadCalls:
        why = "the program tests whether it has found what that result names"
        sources = sorted(self._state.assumed_found)
        needs = [Assumption(AssumptionKind.ROUND_TRIP, name, why) for name in sources]
        return AheadCalls([], is_irreversible=is_irreversible, needs=needs)

    def _is_worth_asking(self, call: WalkedCall, earlier: Collection[str]) -> bool:
        """Whether a call is a getter that differs by round, and whose answer would last until then.

        An invalidator that drops all answers rules that out from anywhere in the loop. One that
        drops only matching answers does so if it is among the `earlier` calls of the round."""
        invalidators = self._plan.patching.getters.get(call.name)
        loop_keys = {region.key for region in self._state.loop_variables}
        inputs = (p for p in call.signature.parameters if not p.buffer or p.buffer.inward)
        parts = (part for p in inputs for part in call.arguments[p.name].walk())
        varies = any(
            p.results or p.obstacle or (p.region and p.region.key in loop_keys) for p in parts
        )
        if not varies or invalidators is None:
            return False
        return not any(by.call in (earlier if by.compared else self._traced) for by in invalidators)

    def _add_call(self, ahead: AheadCalls, call: WalkedCall) -> None:
        """Adds a call to the graph, or raises DeclinedError.

        A getter that is only asked may lose the tests that a graph cannot evaluate. It is then
        asked in more rounds than the program would ask it."""
        known, why = _testable(call.guard, ahead)
        if why and (ahead.is_irreversible or call.name not in self._plan.patching.getters):
            raise DeclinedError(f"whether {call.name} is called cannot be known ahead: {why}")
        call = replace(call, guard=known, arguments=dict(call.arguments))
        needs = [
            *self._check_call(call, ahead),
            *_risks(known, is_irreversible=ahead.is_irreversible),
        ]
        if why:
            needs.append(_readable(f"{call.name} is asked where the program might not ask it"))
        ahead.is_exact &= not why and not _is_likely_to_change(call)
        ahead.events.append(call)
        ahead.needs += needs

    def _add_exit(self, ahead: AheadCalls, end: Exit) -> None:
        """Has the graph stop at an exit that it can test for, and notes what any exit risks."""
        known, why = _testable(end.guard, ahead)
        is_risky = any(_risks(known, is_irreversible=False))
        # The graph stops at a failed `assert` if that is easy, but nothing depends on it.
        if end.is_crash:
            if ahead.is_irreversible and not (why or is_risky):
                ahead.events.append(end)
            return
        is_abort = end.kind == "abort"
        host_can_test = symbolic_values.all_of(end.guard).is_known_ahead
        # A reversible graph stops at an abort only if the host can test for it without any risk.
        is_untested = bool(why) or (
            is_abort and not ahead.is_irreversible and (is_risky or not host_can_test)
        )
        if why and ahead.is_irreversible and not is_abort:
            skips = f"the `{end.kind}` at {end.where} may skip calls"
            raise DeclinedError(f"{skips}, and no graph can test its condition: {why}")
        # The rounds after the exit are gathered too, unless the host can test for the exit and
        # stop.
        if is_untested or (self._site.is_loop and not (host_can_test and self._may_break)):
            what = "call" if is_abort else f"`{end.kind}`"
            rest = "end the loop early" if self._site.is_loop else "skip the later calls"
            ahead.needs.append(_readable(f"the {what} at {end.where} may {rest}"))
            ahead.may_overshoot |= self._site.is_loop
        ahead.is_exact &= is_abort
        if is_untested:
            ahead.untested_exits.append(end)
        else:
            ahead.needs += _risks(known, is_irreversible=ahead.is_irreversible)
            ahead.events.append(end)

    def _check_call(self, call: WalkedCall, ahead: AheadCalls) -> Iterator[Assumption]:
        """Yields what must be assumed to run a call ahead, or raises DeclinedError.

        It also changes `call.arguments` to what the graph will pass: an output buffer becomes
        unknown if the graph needs no address for it, and a handle becomes the result that it comes
        from."""
        made = {earlier.result for earlier in ahead.calls}
        signature = call.signature
        locked = "under a lock that is taken between the calls"
        is_getter = call.name in self._plan.patching.getters
        if call.is_locked and (ahead.is_irreversible or not is_getter):
            raise DeclinedError(f"{call.name} cannot go ahead: it is made {locked}")
        if call.is_locked:
            yield _readable(f"the program asks {call.name} {locked}")
        if call.obstacle:
            raise DeclinedError(f"{call.name} cannot go ahead: {call.obstacle}")
        if call.unordered and ahead.is_irreversible:
            where = call.unordered.where
            why = f"the compiler chooses in which order the ECalls at {where} are made"
            if call.unordered.compilers_differ:
                raise DeclinedError(why)
            yield Assumption(AssumptionKind.LEFT_TO_RIGHT, why=why)
        if signature.unknown or not fits_runtime(signature) or signature.switchless:
            raise DeclinedError(f"a graph cannot make {call.name}")
        for p in signature.parameters:
            value, what = call.arguments[p.name], f"`{p.name}` of {call.name}"
            is_null = value.kind == "constant" and not value.number
            if p.is_unchecked and (call.name, p.name) not in self._plan.identities and not is_null:
                raise DeclinedError(f"{what} is a user_check pointer with no role in the hints")
            if not p.buffer and _is_literal_address(value):
                raise DeclinedError(
                    f"{what} is a string literal's address, which its copy may not share"
                )
            if value.results and p.kind == "float":
                raise DeclinedError(f"{what} is a result converted to floating point")
            if p.kind == "struct" or (p.buffer and p.buffer.deep):
                raise DeclinedError(f"{what} is a struct that the engine cannot compare")
            if p.buffer and p.buffer.outward and not is_null:
                yield from self._check_output(
                    call, p.name, what, is_irreversible=ahead.is_irreversible
                )
                if not p.buffer.inward and (self._site.is_loop or not value.is_known_ahead):
                    call.arguments[p.name] = symbolic_values.unknown(
                        "it may lie anywhere", value.type
                    )
                    continue
            if p.buffer and not value.is_known_ahead:
                raise DeclinedError(
                    f"{what} is not known ahead: {value.obstacle or 'it is a result'}"
                )
            if p.buffer and p.name in call.snapshots:
                extents = (n for n in (p.buffer.size, p.buffer.count) if n in call.arguments)
                if not all(call.arguments[str(n)].is_known_ahead for n in extents):
                    raise DeclinedError(f"the size of {what} is not known ahead")
            if not (is_computable(value) and value.results <= made):
                call.arguments[p.name] = handle = self._as_traced(call, p.name, ahead, what)
                yield Assumption(
                    AssumptionKind.ROUND_TRIP, handle.text, f"in the trace, it comes back as {what}"
                )
            yield from _risks([call.arguments[p.name]], is_irreversible=ahead.is_irreversible)

    def _check_output(
        self, call: WalkedCall, name: str, what: str, *, is_irreversible: bool
    ) -> Iterator[Assumption]:
        p, value = call.signature.parameter(name), call.arguments[name]
        assert p
        assert p.buffer
        if p.buffer.inward and (self._site.is_loop or p.buffer.terminated):
            raise DeclinedError(f"{what} is both read and written, so one round may feed the next")
        n_bytes = 1
        for extent in (p.buffer.size, p.buffer.count):
            size = call.arguments[extent] if isinstance(extent, str) else None
            if size and size.kind != "constant" and (self._site.is_loop or not size.is_known_ahead):
                raise DeclinedError(f"the size of {what} is not fixed")
            if isinstance(extent, int):
                n_bytes *= extent
            elif size:
                n_bytes *= size.number
        if self._site.is_loop and n_bytes > _MAX_OUTPUT_BYTES:
            raise DeclinedError(f"{what} takes {n_bytes:,} bytes, and a graph holds every round's")
        may_be_null = not value.is_object and (self._site.is_loop or not value.is_known_ahead)
        if is_irreversible and may_be_null:
            yield Assumption(
                AssumptionKind.NOT_NULL, call.name, f"`{name}` is not known before the call"
            )

    def _as_traced(self, call: WalkedCall, name: str, ahead: AheadCalls, what: str) -> Value:
        """Returns the earlier result that an argument equals in the trace, or raises DeclinedError.

        This covers a handle that the program looks up in a table of its own, and then reads back
        from the entry. The walk sees only that the argument depends on that result."""
        value, steps = call.arguments[name], self._site.calls
        sources = [s.arguments.get(name) for s in steps if s.call == call.name]
        labels = {s.step for s in sources if s and not s.buffer and not s.previous}
        producers = [
            c for c in ahead.calls for s in steps if s.label in labels and s.call == c.name
        ]
        is_traced = len(producers) == 1 and value.results == {producers[0].result}
        if self._state.handle_sources and is_traced and value.kind == "unknown":
            return producers[0].result
        used = min((result.text for result in value.results), default="")
        why = value.obstacle or f"it is worked out from the result of {used} between the calls"
        raise DeclinedError(f"{what} is not known ahead: {why}")


def _testable(guard: Guard, ahead: AheadCalls) -> tuple[Guard, str]:
    """Returns the tests of a guard that a graph with these calls can evaluate, and why it cannot
    evaluate the rest. That reason is "" if there is no rest."""
    made = {call.result for call in ahead.calls}
    known = tuple(test for test in guard if is_computable(test) and test.results <= made)
    whys = (
        t.obstacle or "it tests a result in a way that a graph cannot"
        for t in guard
        if t not in known
    )
    return known, next(whys, "")


def _readable(why: str) -> Assumption:
    return Assumption(AssumptionKind.READABLE, why=why)


def _check_no_hidden_ecall(between: Footprint) -> None:
    """Declines code that may make an ECall which the walk did not find.

    Such a call would run after all of the graph's calls, and so out of order."""
    for name, where in between.ecalls.items():
        raise DeclinedError(f"{where} may call {name} in between, where no graph can follow")
    if between.indirect:
        raise DeclinedError(f"the call through a pointer at {between.indirect} may make any ECall")


def _is_literal_address(value: Value) -> bool:
    is_passed_on = value.kind in ("cast", "choice") or value.text in ("+", "-", "&")
    return value.text[:1] == '"' or (is_passed_on and any(map(_is_literal_address, value.parts)))


def _is_likely_to_change(call: WalkedCall) -> bool:
    """Whether one of a call's arguments or tests is likely to change after it is gathered."""
    parts = (part for value in (*call.guard, *call.arguments.values()) for part in value.walk())
    return any(part.risk and part.risk.is_likely for part in parts)


def _risks(used: Collection[Value], *, is_irreversible: bool) -> Iterator[Assumption]:
    """Yields an `unchanged` assumption for each part of the values that may change once gathered.

    A wrong argument only wastes a reversible call. An irreversible call must be right, so a likely
    change declines it."""
    for part in (part for value in used for part in value.walk()):
        if part.risk:
            if part.risk.is_likely and is_irreversible:
                raise DeclinedError(part.risk.why)
            yield Assumption(AssumptionKind.UNCHANGED, why=part.risk.why)
