"""Turns a shape into an execution graph, or says why no graph can stand for it.

Whatever the graph does not get from its own earlier calls, the host must know before it starts.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from callfold.analyzer import evidence
from callfold.analyzer.edges import Origins
from callfold.analyzer.evidence import Moment
from callfold.analyzer.shapes import Shape, Term, calls_in, rounds
from callfold.edl import Field
from callfold.store import Call
from callfold.store.plan import CallStep, ForEach, If, Source, Step, Test
from callfold.store.recorded import Recorded
from callfold.suggest.endings import what_ends_loop

_MAX_NODES, _MAX_DEPTH = 256, 15  # the runtime's limits


class UnfoldableError(Exception):
    """The reason why a shape gets no graph."""


def build_graph(recorded: Recorded, shape: Shape) -> tuple[Step, ...]:
    passes = [done for done in shape.passes if all(call.is_foldable for call in calls_in(done))]
    if not passes:
        raise UnfoldableError(
            _obstacle(next(c for c in calls_in(shape.passes[0]) if not c.is_foldable))
        )
    builder = _Builder(recorded)
    steps = builder.steps(shape.terms, [Moment(done) for done in passes], [], counted=False)
    steps = _without_unused_labels(steps, builder.used)
    if builder.nodes > _MAX_NODES or _depth(steps) > _MAX_DEPTH:
        raise UnfoldableError("it is too large for one graph")
    return steps


def _obstacle(call: Call) -> str:
    if call.function.signature is None:
        return f"the arguments of {call.name} were not recorded"
    if not call.is_root:
        return "it runs inside an OCall, and a graph runs only as a root call"
    if call.status != 0:
        return f"{call.name} fails"
    return f"the runtime cannot make {call.name}: its result or its arguments are too large"


class _Builder:
    def __init__(self, recorded: Recorded) -> None:
        self.used: set[str] = set()
        self.nodes = 0  # an upper bound on the size of the compiled graph
        self._recorded, self._origins = recorded, Origins(recorded.trace)
        self._labels: dict[Term, str] = {}
        self._results: dict[Term, set[int]] = {}  # of every call so far, in scope or not
        self._host_values: set[object] = set()
        self._every_round: set[Term] = set()

    def steps(
        self, terms: Sequence[Term], moments: list[Moment], scope: list[Term], *, counted: bool
    ) -> tuple[Step, ...]:
        """`counted` is true inside a loop whose length the host does not know."""
        terms = [term for term in terms if any(term in moment.done for moment in moments)]
        scope, steps = list(scope), list[Step]()
        groups = deque(Shape(terms, [moment.done for moment in moments]).groups())
        while groups:
            group, always = groups.popleft()
            if not always:
                while groups and _is_decided_within(group, groups[0][0][0], moments, scope):
                    group += groups.popleft()[0]
                steps.append(self._branch(group, moments, scope, counted=counted))
                continue
            for term in group:
                if term.is_loop:
                    steps.append(self._loop(term, moments, scope, counted=counted))
                else:
                    steps.append(self._call(term, terms, moments, scope, counted=counted))
                    scope.append(term)
        return tuple(steps)

    def _branch(
        self, group: list[Term], moments: list[Moment], scope: list[Term], *, counted: bool
    ) -> If:
        self.nodes += 2
        taking = [group[0] in moment.done for moment in moments]
        found = _deciding(scope, moments, taking)
        test = Test(self._use(found[0]), *found[1]) if found else None
        for term in scope if not test else ():
            for what, given in evidence.outputs([moment.call(term) for moment in moments]):
                if evidence.decides(given, taking):
                    raise UnfoldableError(
                        f"{what} decides what follows, by no test that a graph has"
                    )
        if counted and not test:
            raise UnfoldableError(
                "the host decides what runs in a loop whose length it cannot know"
            )
        inside = [moment for moment, took in zip(moments, taking, strict=True) if took]
        return If(test, self.steps(group, inside, scope, counted=counted))

    def _loop(
        self, loop: Term, moments: list[Moment], scope: list[Term], *, counted: bool
    ) -> ForEach:
        self.nodes += 2
        runs = [rounds(moment.done, loop) for moment in moments]
        lengths = list(map(len, runs))
        giver = next((t for t, r in evidence.with_results(scope, moments) if r == lengths), None)
        if max(lengths) < 2:
            giver = None  # a result of 1 or 0 is as likely a flag
        if not giver and counted and len(set(lengths)) > 1:
            raise UnfoldableError("the host sizes a loop inside one whose length it cannot know")
        inside = [
            Moment(one, moment, index, run[index - 1] if index else None)
            for moment, run in zip(moments, runs, strict=True)
            for index, one in enumerate(run)
        ]
        self._every_round.update(t for t in loop.body.terms if all(t in m.done for m in inside))
        body = self.steps(loop.body.terms, inside, scope, counted=counted or bool(giver))
        if not giver and (ending := what_ends_loop(self._recorded, loop, runs)):
            raise UnfoldableError(ending)
        return ForEach(self._use(giver) if giver else None, body)

    def _call(
        self,
        term: Term,
        siblings: Sequence[Term],
        moments: list[Moment],
        scope: list[Term],
        *,
        counted: bool,
    ) -> CallStep:
        calls = [moment.call(term) for moment in moments]
        self.nodes += 2
        arguments = {}
        for parameter in calls[0].parameters:
            buffer = parameter.buffer
            self.nodes += 1 if buffer is None else 1 + bool(buffer.length_offset) + buffer.outward
            if buffer.outward if buffer else parameter.size > 8:
                continue
            values = [call.input(parameter) for call in calls]
            source = self._source(term, parameter, moments, scope)
            if not source and not buffer:
                source = self._carried(parameter, values, moments, siblings[siblings.index(term) :])
            if source:
                self.nodes += 2 * source.previous + source.element
                arguments[parameter.name] = source
            else:
                what = f"{parameter.name} of {term.name}"
                self._check_host_knows(what, values, moments, scope, counted=counted)
        self._results[term] = {call.result for call in calls if call.result}
        via = term.path[1].function if len(term.path) > 2 else ""
        return CallStep(term.name, term.path[0].line, via, self._label(term), arguments)

    def _source(
        self, term: Term, parameter: Field, moments: list[Moment], scope: list[Term]
    ) -> Source | None:
        origin = self._origins.of(term, parameter, moments, scope)
        return origin and Source(self._use(origin.term), origin.buffer, origin.element)

    def _carried(
        self, parameter: Field, values: list[object], moments: list[Moment], later: Sequence[Term]
    ) -> Source | None:
        """A value that a call of the round before returned."""
        again = [(m.before, value) for m, value in zip(moments, values, strict=True) if m.before]
        carried = [value for _, value in again]
        for term in later if len(set(carried)) > 1 else ():
            if evidence.passes_on((before.get(term) for before, _ in again), carried, parameter):
                if term not in self._every_round:
                    raise UnfoldableError(f"some rounds need a result of {term.name} from the last")
                return Source(self._use(term), previous=True)
        return None

    def _check_host_knows(
        self,
        what: str,
        values: list[object],
        moments: list[Moment],
        scope: list[Term],
        *,
        counted: bool,
    ) -> None:
        distinct = set(values)
        explained = len(distinct) == 1 or distinct <= self._host_values
        for term in scope if not explained else ():
            calls = [moment.call(term) for moment in moments]
            # Handles and everything else grow with time, so for those it takes a straight line.
            follows = (
                evidence.is_computed_from
                if calls[0].function.creates_handle
                else evidence.may_follow_from
            )
            for output, given in evidence.outputs(calls):
                if follows(given, values):
                    raise UnfoldableError(f"{what} may be computed from {output}")
        if len(distinct) > 1 and not evidence.counts_with_rounds(moments, values):
            if counted:
                raise UnfoldableError(
                    f"the host supplies {what} in a loop whose length it cannot know"
                )
            for term, results in self._results.items() if not explained else ():
                if len(distinct) > 2 and distinct <= results:
                    raise UnfoldableError(f"{what} is a result of {term.name}, kept by the host")
        self._host_values |= distinct

    def _label(self, term: Term) -> str:
        if term not in self._labels:
            same = sum(other.name == term.name for other in self._labels)
            self._labels[term] = (
                f"{term.name}_{same + 1}" if same or term.name == "host" else term.name
            )
        return self._labels[term]

    def _use(self, term: Term) -> str:
        self.used.add(self._label(term))
        return self._label(term)


def _deciding(
    scope: Sequence[Term], moments: Sequence[Moment], taking: Sequence[bool]
) -> tuple[Term, tuple[str, int]] | None:
    """The nearest call whose result tells when a branch is taken, and the test."""
    for term, results in evidence.with_results(scope, moments):
        taken = {result for result, took in zip(results, taking, strict=True) if took}
        skipped = {result for result, took in zip(results, taking, strict=True) if not took}
        if test := evidence.separating_test(taken, skipped):
            return term, test
    return None


def _is_decided_within(
    arm: list[Term], later: Term, moments: Sequence[Moment], scope: Sequence[Term]
) -> bool:
    """Whether `later` runs only after an optional arm, and only that arm's results tell when."""
    inside = [moment for moment in moments if arm[0] in moment.done]
    taking = [later in moment.done for moment in inside]
    everywhere = [later in moment.done for moment in moments]
    if later.is_loop or sum(taking) < sum(everywhere) or all(taking):
        return False
    own = [term for term in arm if not term.is_loop and all(term in m.done for m in inside)]
    return bool(_deciding(own, inside, taking)) and not _deciding(scope, moments, everywhere)


def _without_unused_labels(steps: Sequence[Step], used: set[str]) -> tuple[Step, ...]:
    return tuple(
        replace(step, label=step.label if step.label in used else "")
        if isinstance(step, CallStep)
        else replace(step, body=_without_unused_labels(step.body, used))
        for step in steps
    )


def _depth(steps: Sequence[Step]) -> int:
    return max((1 + _depth(s.body) for s in steps if not isinstance(s, CallStep)), default=0)
