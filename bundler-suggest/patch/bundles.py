"""From a bundle to a graph that may run ahead of its code, or to the reason why none may."""

from collections.abc import Iterator
from dataclasses import dataclass

from callfold.edl import Interface
from callfold.store import Bundle, Plan
from callfold.store.calls import is_synchronisation
from callfold.suggest.patch.doubts import condensed
from callfold.suggest.patch.footprints import Footprint, Footprints, never_returns
from callfold.suggest.patch.graphs import Graph, GraphWriter
from callfold.suggest.patch.loops import Loop, take_apart
from callfold.suggest.patch.nodes import DeclinedError
from callfold.suggest.patch.sites import Site, find_site
from callfold.suggest.patch.state import State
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
    graph: Graph
    shared_graph: Graph  # the same, without the names that only the function's file knows
    eid: str  # empty if the place cannot name it
    is_repeated: bool = False  # its function has an earlier one


class Bundler:
    def __init__(self, footprints: Footprints, interface: Interface, others: Plan) -> None:
        """`others` holds the rest of what is being patched."""
        self._footprints, self._interface, self._plan = footprints, interface, others
        self._deferred = {call for defer in others.defers for call in defer.calls}
        self._cheap = self._deferred | others.caches.keys()

    def ahead(self, bundle: Bundle) -> Ahead:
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
            site.function, whole.writes if loop else set(), loop.header.writes if loop else set()
        )
        wired = {source.step for step in site.calls for source in step.arguments.values()}
        handles = [step.call for step in site.calls if step.label in wired and bundle.reorder]
        walker = Walker(self._footprints, state, is_loop=site.is_loop, handles=handles)
        for statement in statements:
            walker.run(statement)

        choice = self._choose(site, Judge(self._plan, site, state, reorder=bundle.reorder), bundle)
        graph, shared = (
            GraphWriter(self._interface, choice.asked, is_loop=site.is_loop, has_names=names).write(
                choice.events
            )
            for names in (True, False)
        )
        if whole.unreadable and choice.is_final:
            raise DeclinedError(whole.unreadable)
        between = whole if loop else choice.calls[-1].before
        doubts = [*choice.doubts, *graph.doubts, *filter(None, [whole.unreadable])]
        doubts += _header_doubts(loop, whole, choice) if loop else []
        doubts += [*between.doubts, *self._enclave_doubts(between, choice)]
        choice.doubts = dict.fromkeys(doubts)
        reads = loop.header.reads if loop else ()
        choice.is_exact &= not any(read.is_same(write) for read in reads for write in whole.writes)
        ahead = Ahead(site, loop, choice, graph, shared, _eid(choice, loop))
        if choice.doubts and not bundle.reorder:
            raise NeedsYesError("; ".join(condensed(choice.doubts)))
        return ahead

    def _choose(self, site: Site, judge: Judge, bundle: Bundle) -> Choice:
        traced = {step.call for step in site.calls}
        if not site.is_loop:
            choice = judge.whole()
            if sum(call.name not in self._cheap for call in choice.calls) < 2:
                raise CoveredError("all but one of the calls that can move are deferred or cached")
            return choice
        if traced <= self._plan.patching.getters.keys() | self._deferred:
            try:  # the least that moves
                choice = judge.part()
                if traced <= {call.name for call in choice.calls} | self._deferred:
                    return choice
            except DeclinedError:
                pass
        try:
            return judge.whole()
        except DeclinedError as error:
            why = error
        try:
            choice = judge.part()
        except DeclinedError as error:
            has_getters = traced & self._plan.patching.getters.keys() and str(error) != str(why)
            raise (DeclinedError(f"{why}; and {error}") if has_getters else why) from None
        if not traced <= {call.name for call in choice.calls} | self._cheap and not bundle.reorder:
            raise why
        return choice

    def _enclave_doubts(self, between: Footprint, choice: Choice) -> Iterator[str]:
        """How the enclave and the code between the calls could see each other."""
        if not choice.is_final:
            return
        program, layout = self._footprints.program, self._footprints.program.layout
        shared = [place for place in between.reads | between.writes if place.is_exposed]
        for call in layout.ecalls:
            for p in call.parameters:
                is_known = (
                    call.name,
                    p.name,
                ) in self._plan.identities or call.name == "hotcall_enter"
                if p.is_unchecked and not is_known and any(not s.is_local for s in shared):
                    yield f"the enclave may keep `{p.name}` of {call.name}, and use that memory"
        for ocall in layout.ocalls:
            if is_synchronisation(ocall.name) or ocall.name == "sgx_oc_cpuidex":
                continue
            handler = program.named(ocall.name)
            last = handler.body.children[-1:] if handler else []
            if any(n.callee and never_returns(n.callee) for s in last for n in [s.bare]):
                continue
            own = self._footprints.of_function(handler) if handler else None
            if own is None or own.ecalls or ocall.allows:
                yield f"what the OCall {ocall.name} does is not known"
                continue
            for ours, theirs in (
                (own.writes, between.reads | between.writes),
                (own.reads, between.writes),
            ):
                for place in sorted(ours, key=str):
                    if any(map(place.is_same, theirs)):
                        raise DeclinedError(f"{place.name} is shared with the OCall {ocall.name}")
                    seen = [other for other in theirs if not other.is_local]
                    if place.kind != "parameter" and any(map(place.may_overlap, seen)):
                        yield f"the OCall {ocall.name} may touch what the code in between does"
            if between.prints and (own.prints or own.doubts):
                yield f"the program prints between the calls, and the OCall {ocall.name} may too"


def _header_doubts(loop: Loop, body: Footprint, choice: Choice) -> Iterator[str]:
    """The rounds must be the same both times."""
    for read in sorted(loop.header.reads, key=str):
        for write in sorted(body.writes, key=str):
            is_likely = read.is_same(write) or (read.is_local and read.may_overlap(write))
            if is_likely and (choice.is_final or (read.is_same(write) and not read.is_exposed)):
                raise DeclinedError(
                    f"the loop's body changes {read.name}, on which its rounds depend"
                )
            if read.may_overlap(write):
                yield f"the loop's body may change {read.name}, on which its rounds depend"


def _eid(choice: Choice, loop: Loop | None) -> str:
    """Empty for a global that the place cannot name: that is taken to be the gate's enclave."""
    eid, *others = {call.eid.text or str(call.eid): call.eid for call in choice.calls}.values()
    named = {part.variable.key for part in eid.walk() if part.variable}
    varies = loop and named & {place.key for place in loop.header.writes}
    if others or varies or not (eid.is_host or eid.kind == "inner"):
        raise DeclinedError("its calls may go to more than one enclave")
    return str(eid) if eid.is_host else ""
