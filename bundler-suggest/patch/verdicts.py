"""Decides which of a site's calls may go ahead, and what that takes for granted."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from callfold.store import Plan
from callfold.store.calls import fits_runtime
from callfold.store.plan_caches import RESULT
from callfold.suggest.patch import values
from callfold.suggest.patch.footprints import Footprint
from callfold.suggest.patch.graphs import is_computable
from callfold.suggest.patch.nodes import DeclinedError
from callfold.suggest.patch.sites import Site
from callfold.suggest.patch.state import Call, Exit, State
from callfold.suggest.patch.values import Value

_MOST_ROOM = 16 << 10  # for one output of one round


@dataclass
class Choice:
    events: list[Call | Exit]
    asked: set[Call] = field(default_factory=set)  # getters, whose answers go to their caches
    is_final: bool = False  # some call cannot be taken back
    doubts: dict[str, None] = field(default_factory=dict)  # each needs the user's yes
    is_exact: bool = True  # the code is sure to make these calls, so their handles stay live
    may_overshoot: bool = False  # the loop may end long before its header says

    @property
    def calls(self) -> list[Call]:
        return [event for event in self.events if isinstance(event, Call)]


class Judge:
    def __init__(self, plan: Plan, site: Site, state: State, *, reorder: bool) -> None:
        self._plan, self._site, self._state, self._reorder = plan, site, state, reorder
        self._traced = {step.call for step in site.calls}

    def whole(self) -> Choice:
        """Every call of a loop, in order. Of a sequence, as many as go, from the first."""
        choice, why = Choice([], is_final=True), ""
        try:
            if self._site.is_loop:
                _check_nothing_hides(self._state.done)
            for event in self._state.events:
                if isinstance(event, Call):
                    _check_nothing_hides(event.before)
                self._add(choice, event)
        except DeclinedError as error:
            why = str(error)
        while not self._site.is_loop and choice.events and isinstance(choice.events[-1], Exit):
            choice.events.pop()
        if len(choice.calls) < 2 - self._site.is_loop or (why and self._site.is_loop):
            raise DeclinedError(why or "it has no two calls that follow one another")
        if self._site.is_loop and (unseen := self._traced - {call.name for call in choice.calls}):
            raise DeclinedError(
                f"the trace has {min(unseen)} here, and the source shows no way to it"
            )
        return choice

    def part(self) -> Choice:
        """The getters, and the calls that can be undone. The others stay where they are."""
        choice, earlier, whys = Choice([]), set[str](), list[str]()
        names = [event.name for event in self._state.events if isinstance(event, Call)]
        undoable = self._traced & self._plan.patching.undo.keys() - self._state.done.ecalls
        undoable = {name for name in undoable if names.count(name) == 1}
        for event in self._state.events:
            try:
                if isinstance(event, Exit):
                    self._add(choice, event)
                elif event.name in self._traced and self._keeps_answer(event, earlier):
                    self._add(choice, event)
                    choice.asked.add(choice.calls[-1])
                    choice.doubts |= dict.fromkeys(self._too_early(event))
                elif event.name in undoable:
                    self._add(choice, event)
                    undo = self._plan.patching.undo[event.name]
                    doubt = f"{event.name} goes ahead of the loop's other ECalls"
                    rest = f"{undo} undoes what is left over, unless it is 0 or negative"
                    choice.doubts[f"{doubt}, so all its handles are live at once; {rest}"] = None
            except DeclinedError as error:
                whys.append(str(error))
            if isinstance(event, Call) and event.name in self._traced:
                earlier.add(event.name)
        if not choice.calls:
            raise DeclinedError(whys[0] if whys else "none of its calls can go ahead of the others")
        return choice

    def _keeps_answer(self, call: Call, earlier: Collection[str]) -> bool:
        """Whether it is a getter whose answer differs by round, and would last until its round."""
        invalidators = self._plan.patching.getters.get(call.name)
        moving = {place.key for place in self._state.moving}
        inputs = (p for p in call.signature.parameters if not p.buffer or p.buffer.inward)
        parts = (part for p in inputs for part in call.arguments[p.name].walk())
        varies = any(p.results or p.obstacle or (p.place and p.place.key in moving) for p in parts)
        return (
            varies
            and invalidators is not None
            and not any(
                by.call in (earlier if by.compared else self._traced) for by in invalidators
            )
        )

    def _too_early(self, getter: Call) -> Iterator[str]:
        """A call that changes its answer may be the one that creates what it asks about."""
        calls = [event for event in self._state.events if isinstance(event, Call)]
        for by in self._plan.patching.getters[getter.name]:
            pairs = list(zip(by.compared, by.own, strict=True))
            is_harmless = by.call not in self._state.done.ecalls and all(
                calls.index(call) > calls.index(getter)
                and pairs
                and all(call.arguments.get(a) == getter.arguments.get(b) for a, b in pairs)
                for call in calls
                if call.name == by.call
            )
            if not is_harmless and RESULT not in by.compared:
                yield f"{getter.name} is asked ahead of {by.call}, which may create what it names"

    def _add(self, choice: Choice, event: Call | Exit) -> None:
        made = {call.result for call in choice.calls}
        known = tuple(t for t in event.guard if is_computable(t) and t.results <= made)
        lost = next((test for test in event.guard if test not in known), None)
        why = lost and (lost.obstacle or "it tests a result in a way that a graph cannot")
        doubts = []
        if isinstance(event, Exit):
            choice.doubts |= dict.fromkeys(self._early_end(choice, event))
            if event.is_crash and not choice.is_final:
                return
            if lost and choice.is_final and event.kind != "abort":
                skips = f"the `{event.kind}` at {event.where} may skip calls"
                raise DeclinedError(f"{skips}, and no graph can test its condition: {why}")
            if lost and event.kind == "abort":
                doubts.append(f"the program may end at {event.where}, with later calls made")
        else:
            if lost and (choice.is_final or event.name not in self._plan.patching.getters):
                raise DeclinedError(f"whether {event.name} is called cannot be known ahead: {why}")
            if lost:
                doubts.append(
                    f"{event.name} is asked, and its arguments read, where it might not be"
                )
            event = replace(event, guard=known, arguments=dict(event.arguments))
            doubts += self._check_call(event, made, choice)
        choice.is_exact &= isinstance(event, Call) and not lost and not _is_guess(event)
        if isinstance(event, Call) or not lost:
            doubts += _risks(known, is_final=choice.is_final)
            choice.events.append(event)
        choice.doubts |= dict.fromkeys(doubts)

    def _early_end(self, choice: Choice, end: Exit) -> Iterator[str]:
        """The rounds after it are gathered too, unless the host can test for it."""
        is_unseen = not values.all_of(end.guard).is_host
        is_orderly = not end.is_crash or end.may_be_orderly
        if self._site.is_loop and (end.kind != "abort" or (is_unseen and is_orderly)):
            choice.may_overshoot |= is_unseen and not end.is_crash
            what = "call" if end.kind == "abort" else f"`{end.kind}`"
            yield f"the {what} at {end.where} may end the loop early"

    def _check_call(self, call: Call, made: set[Value], choice: Choice) -> Iterator[str]:
        signature = call.signature
        locked = "under a lock that is taken between the calls"
        if call.is_locked and (choice.is_final or call.name not in self._plan.patching.getters):
            raise DeclinedError(f"{call.name} cannot go ahead: it is made {locked}")
        if call.is_locked:
            yield f"{call.name} is asked without its lock: the program asks it {locked}"
        if call.obstacle:
            raise DeclinedError(f"{call.name} cannot go ahead: {call.obstacle}")
        if call.unordered and choice.is_final:
            where, is_likely = call.unordered
            why = f"the compiler chooses in which order the ECalls at {where} are made"
            if is_likely:
                raise DeclinedError(why)
            yield f"{why}, and the graph takes them from the left"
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
                raise DeclinedError(f"{what} is a struct that the gate cannot compare")
            if p.buffer and p.buffer.outward and not is_null:
                yield from self._check_output(call, p.name, what, is_final=choice.is_final)
                if not p.buffer.inward and (self._site.is_loop or not value.is_host):
                    call.arguments[p.name] = values.unknown("it may lie anywhere", value.type)
                    continue
            if p.buffer and not value.is_host:
                raise DeclinedError(
                    f"{what} is not known ahead: {value.obstacle or 'it is a result'}"
                )
            if p.buffer and p.buffer.is_unchecked_string:
                raise DeclinedError(f"{what} is a user_check string, which the gate cannot measure")
            if p.buffer and p.buffer.terminated and self._site.is_loop and value.text[:1] != '"':
                raise DeclinedError(f"{what} is a string, whose length a loop's graph cannot take")
            if not (is_computable(value) and value.results <= made):
                call.arguments[p.name] = wired = self._as_traced(call, p.name, choice, what)
                yield f"{what} is the result of {wired.text} and that is found, as in the trace"
            yield from _risks([call.arguments[p.name]], is_final=choice.is_final)

    def _check_output(self, call: Call, name: str, what: str, *, is_final: bool) -> Iterator[str]:
        p, value = call.signature.parameter(name), call.arguments[name]
        assert p
        assert p.buffer
        if p.buffer.inward and (self._site.is_loop or p.buffer.terminated):
            raise DeclinedError(f"{what} is both read and written, so one round may feed the next")
        room = 1
        for extent in (p.buffer.size, p.buffer.count):
            size = call.arguments[extent] if isinstance(extent, str) else None
            if size and not (size.kind == "constant" or (size.is_host and not self._site.is_loop)):
                raise DeclinedError(f"the size of {what} is not fixed")
            room *= extent if isinstance(extent, int) else size.number if size else 1
        if self._site.is_loop and room > _MOST_ROOM:
            raise DeclinedError(f"{what} takes {room:,} bytes, and a graph holds every round's")
        if is_final and not value.is_object and (self._site.is_loop or not value.is_host):
            yield f"{what} is never null"

    def _as_traced(self, call: Call, name: str, choice: Choice, what: str) -> Value:
        """A handle that went through the program's own tables, and came back."""
        value, steps = call.arguments[name], self._site.calls
        sources = [s.arguments.get(name) for s in steps if s.call == call.name]
        labels = {s.step for s in sources if s and not s.buffer and not s.previous}
        givers = [c for c in choice.calls for s in steps if s.label in labels and s.call == c.name]
        is_traced = len(givers) == 1 and value.results == {givers[0].result}
        if self._reorder and is_traced and value.kind == "unknown":
            return givers[0].result
        used = min((result.text for result in value.results), default="")
        why = value.obstacle or f"it is worked out from the result of {used} between the calls"
        raise DeclinedError(f"{what} is not known ahead: {why}")


def _check_nothing_hides(between: Footprint) -> None:
    """An ECall that is not in the graph would come after those that are."""
    for name, where in between.ecalls.items():
        raise DeclinedError(f"{where} may call {name} in between, where no graph can follow")
    if between.indirect:
        raise DeclinedError(f"the call through a pointer at {between.indirect} may make any ECall")


def _is_literal_address(value: Value) -> bool:
    is_passed_on = value.kind in ("cast", "choice") or value.text in ("+", "-", "&")
    return value.text[:1] == '"' or (is_passed_on and any(map(_is_literal_address, value.parts)))


def _is_guess(call: Call) -> bool:
    parts = (part for value in (*call.guard, *call.arguments.values()) for part in value.walk())
    return any(part.risk and part.risk[1] for part in parts)


def _risks(used: Collection[Value], *, is_final: bool) -> Iterator[str]:
    """A wrong guess costs a getter only its answer, but a call with effects cannot be wrong."""
    for part in (part for value in used for part in value.walk()):
        if part.risk:
            why, is_likely = part.risk
            if is_likely and is_final:
                raise DeclinedError(why)
            yield why
