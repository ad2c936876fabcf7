"""Turns a shape into an execution graph, or says why no graph can stand for it.

Every argument, loop length and branch condition must come either from an earlier call of the same
graph, or from the host, which has to know it before the graph starts. The builder walks the shape's
terms in order, and compares recorded values to find which it is. An argument that always equals an
earlier result, for example, is taken from that result. A value that seems to be computed from a
result rules out a graph: the runtime cannot compute it, and the host would learn it too late.

Throughout, `moments` are the recorded passes that reach the current term, and `scope` has the
earlier calls whose outputs a step there can use. `length_unknown` is true inside a loop whose
length is a result, where the host cannot prepare a value for each round.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from callfold.analyzer.dataflow import value_evidence
from callfold.analyzer.dataflow.data_edges import ArgumentSources
from callfold.analyzer.dataflow.value_evidence import Moment
from callfold.analyzer.structure.shapes import Shape, Term, calls_in, rounds
from callfold.edl import Field
from callfold.predict.trace_index import TraceIndex
from callfold.store import Call
from callfold.store.plan.plan import CallStep, ForEach, If, Step, StepOutput, Test
from callfold.suggest.rewrites.bundle.loop_bounds import what_ends_loop

_MAX_NODES, _MAX_DEPTH = 256, 15  # the runtime's limits


class UnfoldableError(Exception):
    """Says that a shape has no graph. The message is the reason that the user sees."""


def build_graph(index: TraceIndex, shape: Shape) -> tuple[Step, ...]:
    """Returns the graph's steps, or raises UnfoldableError."""
    passes = [done for done in shape.passes if all(call.is_foldable for call in calls_in(done))]
    if not passes:
        raise UnfoldableError(
            _why_unfoldable(next(c for c in calls_in(shape.passes[0]) if not c.is_foldable))
        )
    builder = _GraphBuilder(index)
    steps = builder.steps(shape.terms, [Moment(done) for done in passes], [], length_unknown=False)
    steps = _without_unused_labels(steps, builder.used_labels)
    if builder.nodes > _MAX_NODES or _depth(steps) > _MAX_DEPTH:
        raise UnfoldableError("it is too large for one graph")
    return steps


def _why_unfoldable(call: Call) -> str:
    if call.function.signature is None:
        return f"the arguments of {call.name} were not recorded"
    if not call.is_root:
        return "it runs inside an OCall, and a graph runs only as a root call"
    if call.status != 0:
        return f"{call.name} fails"
    return f"the runtime cannot make {call.name}: its result or its arguments are too large"


class _GraphBuilder:
    def __init__(self, index: TraceIndex) -> None:
        self.used_labels: set[str] = set()
        self.nodes = 0  # an upper bound on the size of the compiled graph
        self._index, self._sources = index, ArgumentSources(index.trace)
        self._labels: dict[Term, str] = {}
        # This has the non-zero results of every call so far, even of a call that is out of scope.
        self._results: dict[Term, set[int]] = {}
        self._host_values: set[object] = set()  # the arguments that the host supplies so far
        self._in_every_round: set[Term] = set()

    def steps(
        self,
        terms: Sequence[Term],
        moments: list[Moment],
        scope: list[Term],
        *,
        length_unknown: bool,
    ) -> tuple[Step, ...]:
        terms = [term for term in terms if any(term in moment.done for moment in moments)]
        scope, steps = list(scope), list[Step]()
        groups = deque(Shape(terms, [moment.done for moment in moments]).groups())
        while groups:
            group, always = groups.popleft()
            if not always:
                # A later group that this group's own results decide is nested in its branch.
                while groups:
                    next_group, _ = groups[0]
                    if not _is_decided_within(group, next_group[0], moments, scope):
                        break
                    group += next_group
                    groups.popleft()
                steps.append(self._branch(group, moments, scope, length_unknown=length_unknown))
                continue
            for term in group:
                if term.is_loop:
                    steps.append(self._loop(term, moments, scope, length_unknown=length_unknown))
                else:
                    steps.append(
                        self._call(term, terms, moments, scope, length_unknown=length_unknown)
                    )
                    scope.append(term)
        return tuple(steps)

    def _branch(
        self, group: list[Term], moments: list[Moment], scope: list[Term], *, length_unknown: bool
    ) -> If:
        self.nodes += 2
        is_taken = [group[0] in moment.done for moment in moments]
        test = None
        if deciding := _deciding_test(scope, moments, is_taken):
            term, (operator, value) = deciding
            # A number other than 0 would be a value from the traced run, which no plan may hold.
            # The branch is then left to the host.
            if value == 0:
                test = Test(self._refer_to(term), operator, value)
        else:
            _check_no_output_decides(scope, moments, is_taken)
            if length_unknown:
                raise UnfoldableError(
                    "the host decides what runs in a loop whose length it cannot know"
                )
        inside = [moment for moment, took in zip(moments, is_taken, strict=True) if took]
        return If(test, self.steps(group, inside, scope, length_unknown=length_unknown))

    def _loop(
        self, loop: Term, moments: list[Moment], scope: list[Term], *, length_unknown: bool
    ) -> ForEach:
        self.nodes += 2
        runs = [rounds(moment.done, loop) for moment in moments]
        lengths = list(map(len, runs))
        earlier = value_evidence.with_results(scope, moments)
        count_from = next((term for term, results in earlier if results == lengths), None)
        if max(lengths) < 2:
            count_from = None  # a result that is only ever 0 or 1 may as well be a flag
        if not count_from and length_unknown and len(set(lengths)) > 1:
            raise UnfoldableError("the host sizes a loop inside one whose length it cannot know")
        inside = [
            Moment(done, moment, n, run[n - 1] if n else None)
            for moment, run in zip(moments, runs, strict=True)
            for n, done in enumerate(run)
        ]
        self._in_every_round.update(t for t in loop.body.terms if all(t in m.done for m in inside))
        body = self.steps(
            loop.body.terms, inside, scope, length_unknown=length_unknown or bool(count_from)
        )
        if not count_from and (ending := what_ends_loop(self._index, loop, runs)):
            raise UnfoldableError(ending)
        return ForEach(self._refer_to(count_from) if count_from else None, body)

    def _call(
        self,
        term: Term,
        siblings: Sequence[Term],
        moments: list[Moment],
        scope: list[Term],
        *,
        length_unknown: bool,
    ) -> CallStep:
        calls = [moment.call(term) for moment in moments]
        self.nodes += 2
        arguments = {}
        for parameter in calls[0].parameters:
            buffer = parameter.buffer
            self.nodes += _parameter_nodes(parameter)
            is_output = buffer and buffer.outward
            is_large_value = not buffer and parameter.size > 8
            if is_output or is_large_value:
                continue
            values = [call.input(parameter) for call in calls]
            source = self._source(term, parameter, moments, scope)
            if not source and not buffer:
                later = siblings[siblings.index(term) :]
                source = self._from_previous_round(parameter, values, moments, later)
            if source:
                if source.previous:
                    self.nodes += 2
                if source.element:
                    self.nodes += 1
                arguments[parameter.name] = source
            else:
                what = f"{parameter.name} of {term.name}"
                self._check_host_knows(what, values, moments, scope, length_unknown=length_unknown)
        self._results[term] = {call.result for call in calls if call.result}
        via = term.path[1].function if len(term.path) > 2 else ""
        return CallStep(term.name, term.path[0].line, via, self._label(term), arguments)

    def _source(
        self, term: Term, parameter: Field, moments: list[Moment], scope: list[Term]
    ) -> StepOutput | None:
        """Returns the output of a call in `scope` that always equals this argument, or None."""
        source = self._sources.of(term, parameter, moments, scope)
        if not source:
            return None
        return StepOutput(self._refer_to(source.term), source.buffer, source.element)

    def _from_previous_round(
        self, parameter: Field, values: list[object], moments: list[Moment], later: Sequence[Term]
    ) -> StepOutput | None:
        """Returns the result from the round before that this argument always equals, or None.

        That is how a cursor is passed on, as in `cursor = next(cursor)`.
        """
        pairs = [(m.before, value) for m, value in zip(moments, values, strict=True) if m.before]
        carried = [value for _, value in pairs]
        if len(set(carried)) < 2:
            return None
        for term in later:
            previous_calls = (before.get(term) for before, _ in pairs)
            if value_evidence.passes_on(previous_calls, carried, parameter):
                if term not in self._in_every_round:
                    raise UnfoldableError(f"some rounds need a result of {term.name} from the last")
                return StepOutput(self._refer_to(term), previous=True)
        return None

    def _check_host_knows(
        self,
        what: str,
        values: list[object],
        moments: list[Moment],
        scope: list[Term],
        *,
        length_unknown: bool,
    ) -> None:
        """Raises UnfoldableError if the host may not know an argument before the graph starts.

        `what` names the argument in a message.
        """
        distinct = set(values)
        is_known = len(distinct) == 1 or distinct <= self._host_values
        if not is_known:
            _check_not_computed(what, values, moments, scope)
        if len(distinct) > 1 and not value_evidence.counts_with_rounds(moments, values):
            if length_unknown:
                raise UnfoldableError(
                    f"the host supplies {what} in a loop whose length it cannot know"
                )
            if not is_known and len(distinct) > 2:
                for term, results in self._results.items():
                    if distinct <= results:
                        raise UnfoldableError(
                            f"{what} is a result of {term.name}, kept by the host"
                        )
        self._host_values |= distinct

    def _label(self, term: Term) -> str:
        """Returns a unique name for the term's step. A plan reserves the name "host"."""
        if term not in self._labels:
            same = sum(other.name == term.name for other in self._labels)
            self._labels[term] = (
                f"{term.name}_{same + 1}" if same or term.name == "host" else term.name
            )
        return self._labels[term]

    def _refer_to(self, term: Term) -> str:
        """Returns the term's label, and notes that the plan must keep that label."""
        self.used_labels.add(self._label(term))
        return self._label(term)


def _parameter_nodes(parameter: Field) -> int:
    nodes = 1
    if buffer := parameter.buffer:
        if buffer.length_offset:
            nodes += 1
        if buffer.outward:
            nodes += 1
    return nodes


def _check_not_computed(
    what: str, values: list[object], moments: list[Moment], scope: list[Term]
) -> None:
    """Raises UnfoldableError if an argument's `values` may be computed from an earlier output."""
    for term in scope:
        calls = [moment.call(term) for moment in moments]
        # A creator returns a new handle each time, so every argument that varies would seem to
        # follow from it. For a creator, only a linear relation counts.
        follows = (
            value_evidence.is_computed_from
            if calls[0].function.creates_handle
            else value_evidence.may_follow_from
        )
        for output, given in value_evidence.outputs(calls):
            if follows(given, values):
                raise UnfoldableError(f"{what} may be computed from {output}")


def _check_no_output_decides(
    scope: Sequence[Term], moments: Sequence[Moment], is_taken: Sequence[bool]
) -> None:
    """Raises UnfoldableError if an earlier output seems to decide whether a branch is taken."""
    for term in scope:
        for what, given in value_evidence.outputs([moment.call(term) for moment in moments]):
            if value_evidence.decides(given, is_taken):
                raise UnfoldableError(f"{what} decides what follows, by no test that a graph has")


def _deciding_test(
    scope: Sequence[Term], moments: Sequence[Moment], is_taken: Sequence[bool]
) -> tuple[Term, tuple[str, int]] | None:
    """Finds the nearest call whose result tells when a branch is taken, and the comparison."""
    for term, results in value_evidence.with_results(scope, moments):
        taken = {result for result, took in zip(results, is_taken, strict=True) if took}
        skipped = {result for result, took in zip(results, is_taken, strict=True) if not took}
        is_handle = value_evidence.gives_handle(moments[0].call(term))
        if test := value_evidence.separating_test(taken, skipped, is_handle=is_handle):
            return term, test
    return None


def _is_decided_within(
    arm: list[Term], later: Term, moments: Sequence[Moment], scope: Sequence[Term]
) -> bool:
    """Returns whether `later` runs only after the optional calls of `arm`, and a result of those
    calls, but none from `scope`, tells when it does."""
    inside = [moment for moment in moments if arm[0] in moment.done]
    is_taken = [later in moment.done for moment in inside]
    everywhere = [later in moment.done for moment in moments]
    if later.is_loop or sum(is_taken) < sum(everywhere) or all(is_taken):
        return False
    own = [term for term in arm if not term.is_loop and all(term in m.done for m in inside)]
    return bool(_deciding_test(own, inside, is_taken)) and not _deciding_test(
        scope, moments, everywhere
    )


def _without_unused_labels(steps: Sequence[Step], used_labels: set[str]) -> tuple[Step, ...]:
    return tuple(
        replace(step, label=step.label if step.label in used_labels else "")
        if isinstance(step, CallStep)
        else replace(step, body=_without_unused_labels(step.body, used_labels))
        for step in steps
    )


def _depth(steps: Sequence[Step]) -> int:
    return max((1 + _depth(s.body) for s in steps if not isinstance(s, CallStep)), default=0)
