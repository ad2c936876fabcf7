"""Finds the best graph that may run ahead of a bundle's code, or the reason why none may.

A loop that has only getters, besides deferred calls, is best served by a graph that asks them,
since that changes the least. The next best graph makes all of the calls. The last resort takes just
the reversible calls, and leaves the others to the loop. Each graph comes with its assumptions, and
the first for which the user has vouched is chosen.

If the calls' arguments are not known otherwise, the gathering repeats a part of the loop's body. If
the site is inside other loops, one graph for all of them is tried first.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product

from callfold.edl import Interface
from callfold.phrases import join_names
from callfold.store import Bundle, Plan
from callfold.store.plan.assumptions import (
    Assumption,
    AssumptionKind,
    merge_assumptions,
    not_vouched_for,
)
from callfold.store.plan.plan import ASKING, ASKING_AGAIN, ASKING_NOW, CREATING, MAKING
from callfold.suggest.patch.analyze.bundle_sites import BundleSite, find_site
from callfold.suggest.patch.analyze.call_hazards import CallHazards
from callfold.suggest.patch.analyze.footprints import Footprint, Footprints
from callfold.suggest.patch.analyze.graph_writer import GraphBody, GraphWriter
from callfold.suggest.patch.analyze.handlers import Handlers
from callfold.suggest.patch.analyze.interference import (
    between_needs,
    header_needs,
    may_insert,
    one_enclave,
    why_observable,
)
from callfold.suggest.patch.analyze.loop_nests import joined
from callfold.suggest.patch.analyze.loop_parts import Loop, take_apart
from callfold.suggest.patch.analyze.preamble import with_preamble
from callfold.suggest.patch.analyze.round_tests import Round, split_tests
from callfold.suggest.patch.analyze.safety import AheadCalls, SafetyJudge
from callfold.suggest.patch.analyze.spellings import NO_SPELLINGS, Spellings, probe
from callfold.suggest.patch.analyze.symbolic_values import Value, fault_points
from callfold.suggest.patch.analyze.walk_state import Exit, WalkedCall, WalkState
from callfold.suggest.patch.analyze.walker import Walker
from callfold.suggest.patch.parse.syntax_tree import DeclinedError, SyntaxNode

# If a graph only asks, a wrong argument just causes a cache miss. These assumptions then matter
# only in that gathering must not fault, so `readable` stands for all of them.
_ONLY_FOR_READING = (AssumptionKind.READABLE, AssumptionKind.UNCHANGED, AssumptionKind.UNSEEN_CODE)

_Picker = Callable[[SafetyJudge], AheadCalls]


class CoveredError(DeclinedError):
    """A graph would save nothing that the other suggestions do not."""


@dataclass(frozen=True)
class BundleCode:
    """The code that makes a bundle's calls."""

    site: BundleSite
    loop: Loop | None
    footprint: Footprint  # that of the sequence, or of the loop's body


@dataclass(frozen=True)
class PatchGraph:
    """A graph that may run ahead of a site, with all that is needed to write it into the source."""

    site: BundleSite
    loop: Loop | None
    footprint: Footprint  # that of the sequence, or of the loop's body
    ahead: AheadCalls
    round: Round
    body: GraphBody
    shared_body: GraphBody  # the body without spellings that only the site's file knows
    # The enclave's id. If the site cannot name it, this is None, and the runtime takes the id of
    # the first ECall that the code makes.
    eid: Value | None
    needs: tuple[Assumption, ...]
    may_free_inputs: bool  # the loop may free the input buffers of rounds that it has finished
    spellings: Spellings = NO_SPELLINGS  # for the gathering code
    note: str = ""  # says which calls still cost a transition in each round, and why
    is_alone: bool = False  # the graph runs only while no other thread or process could see it
    suggestion: int = 0  # the bundle's id in the plan

    @property
    def form(self) -> str:
        if self.ahead.made:
            return MAKING if self.ahead.is_irreversible else CREATING
        if self.may_free_inputs:
            return ASKING_NOW
        return ASKING_AGAIN if self.ahead.is_exact else ASKING


class Bundler:
    def __init__(
        self, footprints: Footprints, handlers: Handlers, interface: Interface, others: Plan
    ) -> None:
        """`others` is a plan with the patch's suggestions other than bundles."""
        self._footprints, self._interface, self._plan = footprints, interface, others
        self._hazards = CallHazards(others, footprints, handlers)
        self._deferred = {call for defer in others.defers for call in defer.calls}
        self._deferred_or_cached = self._deferred | others.caches.keys()

    def graph_for(self, bundle: Bundle) -> PatchGraph:
        """Returns the best graph whose assumptions are all vouched for, or else the best of all.

        Raises DeclinedError if no graph is possible."""
        best, code = None, self._code(bundle)
        for graph in self._nest_graphs(code):
            if not not_vouched_for(graph.needs, bundle.vouched):
                return self._finished(graph, graph, bundle)
        for graph in self._own_graphs(code):
            best = best or graph
            if not not_vouched_for(graph.needs, bundle.vouched):
                return self._finished(graph, best, bundle)
        assert best
        return best

    def _code(self, bundle: Bundle) -> BundleCode:
        """Finds a bundle's code, and declines it for what would rule out any graph."""
        site = find_site(self._footprints, bundle)
        traced = [step.call for step in site.calls]
        if set(traced) <= self._deferred:
            raise CoveredError("all of its calls are deferred")
        if not site.is_loop and sum(name not in self._deferred_or_cached for name in traced) < 2:
            raise CoveredError("all of its calls but one are deferred or cached")
        return self._checked(site, take_apart(self._footprints, site) if site.is_loop else None)

    def _checked(self, site: BundleSite, loop: Loop | None) -> BundleCode:
        statements = [*loop.around, *loop.body] if loop else site.statements
        footprint = self._footprints.of(statements, site.function)
        if loop and (loop.levels[1:] or loop.levels[0].preamble):
            footprint.functions |= loop.header.functions
        if footprint.unreadable:
            raise DeclinedError(footprint.unreadable)
        if footprint.long_jump:
            raise DeclinedError(
                f"{footprint.long_jump}, which may leave the calls where no graph can tell"
            )
        for where in footprint.locks_released.values():
            raise DeclinedError(f"a lock is released between the calls, at {where}")
        return BundleCode(site, loop, footprint)

    def _own_graphs(self, code: BundleCode) -> Iterator[PatchGraph]:
        """Yields the graphs for the site itself. One with a preamble comes first, but only if it
        takes more of the calls."""
        graphs = self._graphs(code)
        try:
            plain = next(graphs)
        except CoveredError:
            raise
        except DeclinedError:
            if not (prepared := self._graphs_with_preamble(code)):
                raise
            yield from prepared
            return
        if left_out := len(self._left_out(plain)):
            prepared = self._graphs_with_preamble(code)
            yield from (graph for graph in prepared if len(self._left_out(graph)) < left_out)
        yield plain
        yield from graphs

    def _graphs_with_preamble(self, code: BundleCode) -> list[PatchGraph]:
        with suppress(DeclinedError):
            loop = code.loop and with_preamble(self._footprints, code.site.function, code.loop)
            if loop is not code.loop:
                return list(self._graphs(self._checked(code.site, loop)))
        return []

    def _nest_graphs(self, code: BundleCode) -> Iterator[PatchGraph]:
        """Yields graphs that cover the site's loop and the loops around it, the outermost first.

        It yields none if all of the site's calls are cached or deferred, since the graph of the
        site's own loop then does better. It also skips a nest in which a loop may end early, since
        the code that gathers the arguments would run on past the `break`."""
        is_served = all(step.call in self._deferred_or_cached for step in code.site.calls)
        if is_served or not (code.loop and code.site.outer):
            return
        starts = [code.loop]
        with suppress(DeclinedError):
            prepared = with_preamble(self._footprints, code.site.function, code.loop)
            starts += [] if prepared is code.loop else [prepared]
        for depth, loop in product(range(len(code.site.outer), 0, -1), starts):
            with suppress(DeclinedError):
                nest = loop
                for site in code.site.outer[:depth]:
                    nest = joined(self._footprints, site, nest)
                wide = self._checked(code.site.outer[depth - 1], nest)
                state = self._walk(wide, ())
                ahead = SafetyJudge(self._plan, wide.site, state, may_break=False).all_calls()
                if not ahead.may_overshoot:
                    yield self._drafted(wide, state, ahead)

    def _graphs(self, code: BundleCode) -> Iterator[PatchGraph]:
        """Yields the possible graphs, the best first. Raises DeclinedError if there is none."""
        site, getters = code.site, self._plan.patching.getters.keys()
        traced = {step.call for step in site.calls}
        # In the trace, the results of these calls come back as arguments of other calls.
        labels = {source.step for step in site.calls for source in step.arguments.values()}
        handle_sources = tuple(step.call for step in site.calls if step.label in labels)
        walk = cache(partial(self._walk, code))
        all_calls, reversible_calls = SafetyJudge.all_calls, SafetyJudge.reversible_calls
        whys: dict[_Picker, str] = {}

        def attempt(pick: _Picker, assumed: tuple[str, ...] = ()) -> PatchGraph | None:
            try:
                state = walk(assumed)
                ahead = pick(SafetyJudge(self._plan, site, state, may_break=_is_single(code)))
                return self._drafted(code, state, ahead)
            except CoveredError:
                raise
            except DeclinedError as error:
                whys[pick] = str(error)
                return None

        is_found = False
        if site.is_loop and traced <= getters | self._deferred:
            graph = attempt(reversible_calls)
            if graph and not self._left_out(graph):
                is_found = True
                yield graph
        for pick in [all_calls, reversible_calls] if site.is_loop and not is_found else [all_calls]:
            graph = attempt(pick)
            if not graph and handle_sources:
                graph = attempt(pick, handle_sources)
            if graph:
                is_found = True
                yield self._with_note(graph, whys.get(all_calls, ""))
            # Creating handles ahead needs the user's yes, and the getters must not wait for that.
            if graph and graph.form == CREATING and (asking := attempt(SafetyJudge.getter_calls)):
                yield self._with_note(asking, whys.get(all_calls, ""))
        if not is_found:
            why = whys[all_calls]
            also = whys.get(reversible_calls) if traced & getters else None
            raise DeclinedError(f"{why}; and {also}" if also and also != why else why)

    def _walk(self, code: BundleCode, handle_sources: tuple[str, ...]) -> WalkState:
        site, loop = code.site, code.loop
        written = code.footprint.writes if loop else set()
        state = WalkState(site.function, written, loop, handle_sources)
        walker = Walker(
            self._footprints, state, self._hazards.with_held_ocalls, is_loop=site.is_loop
        )
        if loop:
            state.footprint.add(self._footprints.of(loop.around, site.function))
            declared = (n for each in loop.around for n in each.walk() if n.kind == "VAR_DECL")
            state.inner.update(node.variable for node in declared if node.variable)
        for statement in loop.body if loop else site.statements:
            walker.run(statement)
            if loop and (state.guard != () or any(isinstance(e, Exit) for e in state.events)):
                _check_no_preamble_after(statement, loop)
        return state

    def _drafted(self, code: BundleCode, state: WalkState, ahead: AheadCalls) -> PatchGraph:
        """Writes the graph for the picked calls, and collects all of its assumptions."""
        site, loop, footprint = code.site, code.loop, code.footprint
        if not loop and sum(call.name not in self._deferred_or_cached for call in ahead.calls) < 2:
            raise CoveredError("all but one of the calls that can move are deferred or cached")
        asked = {call.result for call in ahead.asked}
        one_round = Round(ahead.events)
        if loop:
            one_round = split_tests(ahead.events, asked, may_break=loop.is_single)
            if loop.is_endless and not (one_round.breaks or one_round.ends):
                raise DeclinedError("nothing says before the first round how many there are")
            if any(read.is_same(write) for read in loop.header.reads for write in footprint.writes):
                ahead.is_exact, ahead.may_overshoot = False, True
        body = self._written(site, ahead, one_round, NO_SPELLINGS)

        # This is the host's code that the graph's calls overtake.
        between = Footprint()
        if loop:
            between.add(state.footprint)
            between.add(loop.header)
        else:
            between.add(ahead.calls[-1].before)
        between.allocates |= may_insert(state, ahead)

        eid, needs = one_enclave(state, ahead, between)
        needs += [*ahead.needs, *body.needs, *_host_needs(code, state, ahead, one_round, between)]
        events = one_round.events
        if fault_points(eid) and (events[0].guard or isinstance(events[0], Exit)):
            why = f"`{eid}` is read where no call may follow"
            needs.append(Assumption(AssumptionKind.READABLE, why=why))
        doubts = [*(need.why for need in needs), *between.syncs]
        doubt = doubts[0] if doubts else self._hazards.why_uncertain(state, ahead, between)
        may_fault = _may_fault(code, ahead, one_round, eid)
        needs = _needs_that_matter(needs, code, ahead, may_fault=may_fault)
        needs += self._hazards.needs(ahead, between, doubt)
        if ahead.made and (why := why_observable(between, ahead)):
            needs.append(Assumption(AssumptionKind.UNOBSERVED, why=why, is_optional=True))

        may_free = (
            footprint.allocates or footprint.unseen or footprint.syncs or footprint.ecall_after_exit
        )
        return PatchGraph(
            site=site,
            loop=loop,
            footprint=footprint,
            ahead=ahead,
            round=one_round,
            body=body,
            shared_body=body,
            eid=eid if eid.is_nameable else None,
            needs=merge_assumptions(needs),
            may_free_inputs=bool(may_free) and any(call.inputs for call in ahead.calls),
        )

    def _finished(self, graph: PatchGraph, best: PatchGraph, bundle: Bundle) -> PatchGraph:
        """Completes the chosen graph with the source's spellings.

        If the `best` graph would take more of the calls, the assumptions that it lacks are added as
        optional ones, so that the user learns what vouching for them would gain."""
        if best is not graph and len(self._left_out(best)) < len(self._left_out(graph)):
            wanted = not_vouched_for(best.needs, bundle.vouched)
            needs = merge_assumptions(
                [*graph.needs, *(replace(need, is_optional=True) for need in wanted)]
            )
            why = f"that needs {join_names([need.name for need in wanted])}"
            graph = self._with_note(replace(graph, needs=needs), why)
        above_function, before_site = probe(graph.site, graph.round.used())
        is_alone = any(
            n.kind == AssumptionKind.UNOBSERVED and n.name not in bundle.vouched
            for n in graph.needs
        )
        body = self._written(graph.site, graph.ahead, graph.round, above_function)
        return replace(
            graph, body=body, spellings=before_site, is_alone=is_alone, suggestion=bundle.id
        )

    def _written(
        self, site: BundleSite, ahead: AheadCalls, one_round: Round, spellings: Spellings
    ) -> GraphBody:
        asked = {call.result for call in ahead.asked}
        writer = GraphWriter(self._interface, asked, is_loop=site.is_loop, spellings=spellings)
        return writer.write(one_round)

    def _left_out(self, graph: PatchGraph) -> list[str]:
        """Returns the site's traced ECalls that are neither in the graph nor deferred."""
        folded = self._deferred | {call.name for call in graph.ahead.calls}
        traced = dict.fromkeys(step.call for step in graph.site.calls)
        return [name for name in traced if name not in folded]

    def _with_note(self, graph: PatchGraph, why: str) -> PatchGraph:
        """Notes which of a loop's calls the graph leaves out, for the reason `why`."""
        left = self._left_out(graph) if graph.loop and why else []
        return replace(
            graph, note=f"the graph cannot make {join_names(left)}: {why}" if left else ""
        )


def _check_no_preamble_after(statement: SyntaxNode, loop: Loop) -> None:
    """Declines a preamble that the gathering would run although `statement` has left the round."""
    level = loop.levels[-1]
    later = (node for node in loop.repeated if node.span[0] > statement.span[0])
    if any(node in level.block.children and node not in level.advance for node in later):
        raise DeclinedError("the round may end before its arguments are prepared")


def _is_single(code: BundleCode) -> bool:
    return not code.loop or code.loop.is_single


def _host_needs(
    code: BundleCode, state: WalkState, ahead: AheadCalls, one_round: Round, between: Footprint
) -> Iterator[Assumption]:
    """Yields what must be assumed for the host's code to leave alone all that is read ahead."""
    parts = [part for value in one_round.used() for part in value.walk()]
    read_ahead = {part.region for part in parts if part.region}
    # Another thread may move or free a container's elements, even if a variable owns them.
    read_ahead.update(replace(part.elements, kind="pointee") for part in parts if part.elements)
    read_ahead.update(region for call in ahead.calls for region in call.inputs)
    if code.loop:
        yield from header_needs(
            state, code.loop.header, code.footprint, is_irreversible=ahead.is_irreversible
        )
        read_ahead |= code.loop.header.reads
    yield from between_needs(between, read_ahead)


def _needs_that_matter(
    needs: list[Assumption], code: BundleCode, ahead: AheadCalls, *, may_fault: bool
) -> list[Assumption]:
    """Drops the assumptions that this graph can do without.

    `readable` is not needed if gathering cannot fault. Gathering rounds that the program never
    reaches then only wastes time, so this sets `may_overshoot`, which limits their number."""
    if not ahead.made:
        needs = [
            replace(n, kind=AssumptionKind.READABLE) if n.kind in _ONLY_FOR_READING else n
            for n in needs
        ]
    if may_fault:
        return needs
    if code.loop and any(need.kind == AssumptionKind.READABLE for need in needs):
        ahead.may_overshoot = True
    return [need for need in needs if need.kind != AssumptionKind.READABLE]


def _may_fault(code: BundleCode, ahead: AheadCalls, one_round: Round, eid: Value) -> bool:
    """Whether it could do harm to gather a round that the program never gets to."""
    # For a loop that may end early, the gathering stops by a `break` once it has enough rounds.
    # It may never stop if a guard skips rounds, or if `break` leaves only an inner loop.
    may_not_end = code.loop and (code.loop.may_fault or one_round.guard or not code.loop.is_single)
    has_inputs = any(isinstance(event, WalkedCall) and event.inputs for event in ahead.events)
    return bool(may_not_end or has_inputs) or any(map(fault_points, (eid, *one_round.used())))
