"""From a bundle to a graph that may run ahead of its code, or to the reason why none may."""

from dataclasses import dataclass, replace

from callfold.edl import Interface
from callfold.store import Bundle, Plan
from callfold.suggest.patch.doubts import condensed, listed
from callfold.suggest.patch.footprints import Footprint, Footprints
from callfold.suggest.patch.graphs import Graph, GraphWriter
from callfold.suggest.patch.interference import enclave_doubts, header_doubts
from callfold.suggest.patch.loops import Loop, take_apart
from callfold.suggest.patch.nodes import DeclinedError
from callfold.suggest.patch.rounds import Round, share
from callfold.suggest.patch.sites import Site, find_site
from callfold.suggest.patch.spellings import NUMBERS, Spellings, probe
from callfold.suggest.patch.state import Call, Exit, State
from callfold.suggest.patch.values import Value, hazards
from callfold.suggest.patch.verdicts import Choice, Judge
from callfold.suggest.patch.walker import Walker


class CoveredError(DeclinedError):
    """A graph would save nothing that the other suggestions do not."""


class NeedsYesError(DeclinedError):
    """It can be patched, if the user vouches for it."""


@dataclass(frozen=True)
class Ahead:
    site: Site
    loop: Loop | None
    choice: Choice
    round: Round
    graph: Graph
    shared_graph: Graph  # the same, without the names that only the function's file knows
    spellings: Spellings  # for the code that gathers
    eid: Value | None  # None if the place cannot name it
    may_free_inputs: bool  # of the rounds that it has passed
    leaves: str  # which calls still cross in each round, and why


class Bundler:
    def __init__(self, footprints: Footprints, interface: Interface, others: Plan) -> None:
        """`others` holds the rest of what is being patched."""
        self._footprints, self._interface, self._plan = footprints, interface, others
        self._deferred = {call for defer in others.defers for call in defer.calls}
        self._cheap = self._deferred | others.caches.keys()

    def ahead(self, bundle: Bundle) -> Ahead:
        try:
            ahead = self._ahead(bundle)
        except DeclinedError as error:
            if bundle.reorder or isinstance(error, CoveredError):
                raise
            ahead = self._ahead(replace(bundle, reorder=True))  # a yes lets the walk trust more
            ahead.choice.doubts = ahead.choice.doubts or {str(error): None}
        if ahead.choice.doubts and not bundle.reorder:
            raise NeedsYesError("; ".join(condensed(ahead.choice.doubts)))
        return ahead

    def _ahead(self, bundle: Bundle) -> Ahead:
        site = find_site(self._footprints, bundle)
        traced = [step.call for step in site.calls]
        if set(traced) <= self._deferred:
            raise CoveredError("all of its calls are deferred")
        if not site.is_loop and sum(name not in self._cheap for name in traced) < 2:
            raise CoveredError("all of its calls but one are deferred or cached")
        loop = take_apart(self._footprints, site) if site.is_loop else None
        statements = loop.body if loop else site.statements
        whole = self._footprints.of(statements, site.function)
        if whole.releases:
            raise DeclinedError(f"a lock is released between the calls, at {whole.releases}")
        state = State(
            site.function, whole.writes if loop else set(), loop.moving if loop else set()
        )
        wired = {source.step for step in site.calls for source in step.arguments.values()}
        handles = [step.call for step in site.calls if step.label in wired and bundle.reorder]
        walker = Walker(self._footprints, state, is_loop=site.is_loop, handles=handles)
        for statement in statements:
            walker.run(statement)

        choice, why = self._choose(site, Judge(self._plan, site, state, reorder=bundle.reorder))
        asked = {call.result for call in choice.asked}
        each = (
            share(choice.events, asked, may_break=loop.is_single) if loop else Round(choice.events)
        )
        if loop and loop.is_endless and not (each.breaks or each.ends):
            raise DeclinedError("nothing says before the first round how many there are")
        above, before = probe(site, each.used())
        graph, shared = (
            GraphWriter(self._interface, asked, is_loop=site.is_loop, spellings=own).write(each)
            for own in (above, NUMBERS)
        )
        if whole.unreadable and choice.is_final:
            raise DeclinedError(whole.unreadable)
        between = Footprint()
        for part in (whole, loop.header) if loop else (choice.calls[-1].before,):
            between.add(part)
        doubts = [*choice.doubts, *graph.doubts, *filter(None, [whole.unreadable])]
        doubts += header_doubts(loop.header, whole, is_final=choice.is_final) if loop else []
        doubts += between.doubts
        eid, first = _eid(choice, between), each.events[0]
        if eid and hazards(eid) and (first.guard or isinstance(first, Exit)):
            doubts.append(f"`{eid}` is read even where the program makes no call")
        doubts += enclave_doubts(self._footprints, self._plan, between) if choice.is_final else []
        reads = loop.header.reads if loop else ()
        if any(read.is_same(write) for read in reads for write in whole.writes):
            choice.is_exact, choice.may_overshoot = False, True
        if loop and choice.is_exact and (strays := _stray_getters(state, choice)):
            choice.is_exact = bundle.reorder
            again = f"{listed(strays)} may be asked again about what an earlier round destroyed"
            doubts += [again] * bundle.reorder
        choice.doubts = dict.fromkeys(doubts)
        gone = self._deferred | {call.name for call in choice.calls}
        left = [name for name in dict.fromkeys(traced) if name not in gone]
        leaves = f"the graph cannot make {listed(left)}: {why}" if left and why else ""
        frees = bool(whole.allocates or whole.doubts) and any(map(_has_input, choice.calls))
        return Ahead(site, loop, choice, each, graph, shared, before, eid, frees, leaves)

    def _choose(self, site: Site, judge: Judge) -> tuple[Choice, str]:
        """Also why a loop's other calls cannot go."""
        traced = {step.call for step in site.calls}
        if not site.is_loop:
            choice = judge.whole()
            if sum(call.name not in self._cheap for call in choice.calls) < 2:
                raise CoveredError("all but one of the calls that can move are deferred or cached")
            return choice, ""
        if traced <= self._plan.patching.getters.keys() | self._deferred:
            try:  # the least that moves
                choice = judge.part()
                if traced <= {call.name for call in choice.calls} | self._deferred:
                    return choice, ""
            except DeclinedError:
                pass
        try:
            return judge.whole(), ""
        except DeclinedError as error:
            why = str(error)
        try:
            return judge.part(), why
        except DeclinedError as error:
            has_getters = traced & self._plan.patching.getters.keys() and str(error) != why
            raise DeclinedError(f"{why}; and {error}" if has_getters else why) from None


def _has_input(call: Call) -> bool:
    inputs = (p for p in call.signature.parameters if p.buffer and p.buffer.inward)
    return any(call.arguments[p.name].kind != "constant" for p in inputs)


def _stray_getters(state: State, choice: Choice) -> list[str]:
    """Those that the loop also asks outside of its graph. The gate tells how far a loop has come
    by what it asks, and these would mislead it."""
    if len(choice.asked) < len(choice.calls):
        return []
    asked = {call.result for call in choice.asked}
    others = {e.name for e in state.events if isinstance(e, Call) and e.result not in asked}
    return sorted({call.name for call in choice.asked} & (others | state.done.ecalls.keys()))


def _eid(choice: Choice, between: Footprint) -> Value | None:
    """None for a global that the place cannot name: that is taken to be the gate's enclave."""
    eid, *others = {str(call.eid): call.eid for call in choice.calls}.values()
    places = [part.place for part in eid.walk() if part.place]
    varies = any(place.is_same(write) for place in places for write in between.writes)
    varies |= any(part.risk and part.risk[1] for part in eid.walk())
    if others or varies or not (eid.is_host or eid.kind == "inner"):
        raise DeclinedError("its calls may go to more than one enclave")
    return eid if eid.is_host else None
