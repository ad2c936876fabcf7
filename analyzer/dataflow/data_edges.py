"""Finds where the arguments of a loop's or a sequence's calls come from.

An argument's recorded values are compared with what each earlier call gave in the same passes: its
result, a buffer that it filled, or this round's element of a list that it filled. A source must
match in every pass that is tried. The report shows each match as an edge, such as
`collect.flows[] → unlink.flow`, and the planner builds a graph's data flow from the matches.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from callfold.analyzer.dataflow import value_evidence
from callfold.analyzer.dataflow.ocall_roles import descriptor_of, opens
from callfold.analyzer.dataflow.value_evidence import Moment
from callfold.analyzer.structure.shapes import Shape, Term, rounds, sample
from callfold.edl import Field
from callfold.store import Trace

_PASSES_TRIED, _ROUNDS_TRIED, _TERMS_TRIED = 64, 8, 256
_NEARLY_ALWAYS = 0.8


class ArgumentSource(NamedTuple):
    term: Term
    buffer: str = ""  # the parameter that the call filled or was given; empty for its result
    element: bool = False  # whether the argument is this round's element of that buffer

    def __str__(self) -> str:
        name = f"{self.term.name}.{self.buffer}" if self.buffer else self.term.name
        return f"{name}[]" if self.element else name


class Edge(NamedTuple):
    """A flow of data from a source into a parameter of a term."""

    source: ArgumentSource | None  # None if the values are elements of a list that the host holds
    term: Term
    parameter: str

    @property
    def target(self) -> str:
        return f"{self.term.name}.{self.parameter}"


class ArgumentSources:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._elements = cache(trace.elements)

    def of(
        self, term: Term, parameter: Field, moments: Sequence[Moment], scope: Sequence[Term]
    ) -> ArgumentSource | None:
        """Returns the output of an earlier call that equals this argument at all the moments.

        `scope` holds the terms that ran earlier. Results are tried before buffers, and nearer calls
        first. Only the sources that a graph can use are considered.
        """
        calls = [moment.call(term) for moment in moments]
        values = [call.input(parameter) for call in calls]
        is_handle = calls[0].function.is_handle(parameter)
        if not parameter.buffer:
            for producer in reversed(scope):
                producers = (moment.call(producer) for moment in moments)
                if value_evidence.passes_on(producers, values, parameter):
                    function = moments[0].call(producer).function
                    result = function.signature and function.signature.result
                    are_handles = is_handle and bool(result and function.is_handle(result))
                    if value_evidence.rules_out_chance(values, is_handle=are_handles):
                        return ArgumentSource(producer)
        for producer, filled in value_evidence.filled_buffers(scope, moments[0]):
            producers = (moment.call(producer) for moment in moments)
            if parameter.buffer:
                contents = (call.contents(filled, after=True) for call in producers)
                if all(c and c.identity == v for c, v in zip(contents, values, strict=True)):
                    return ArgumentSource(producer, filled.name)
            elif producer not in moments[0].done and any(values):
                # The producer ran outside this loop, so the loop may be walking its list.
                lists = (self._elements(call, filled) for call in producers)
                if all(
                    isinstance(value, int) and elements and elements.may_be(moment.index, value)
                    for moment, value, elements in zip(moments, values, lists, strict=True)
                ):
                    return ArgumentSource(producer, filled.name, element=True)
        return None

    def _for_report_only(
        self, term: Term, parameter: Field, moments: Sequence[Moment], scope: Sequence[Term]
    ) -> ArgumentSource | None:
        """Finds a source that no graph can use, but that the report can still name.

        That is a single value written through a pointer, or a list that is walked in another order.
        """
        values = [moment.call(term).input(parameter) for moment in moments]
        if parameter.buffer or not value_evidence.rules_out_chance(values, is_handle=False):
            return None
        for producer, filled in value_evidence.filled_buffers(scope, moments[0]):
            written = (self._trace.written(moment.call(producer), filled) for moment in moments)
            if all(output == value for output, value in zip(written, values, strict=True)):
                return ArgumentSource(producer, filled.name)
            lists = (self._elements(moment.call(producer), filled) for moment in moments)
            if producer not in moments[0].done and all(
                elements and value in elements.known
                for elements, value in zip(lists, values, strict=True)
            ):
                return ArgumentSource(producer, filled.name, element=True)
        return None

    def edges(self, shape: Shape) -> Iterator[Edge]:
        """Yields a shape's edges, judged by a sample of its passes and their first rounds."""
        moments = [Moment(pass_) for pass_ in sample(shape.passes, _PASSES_TRIED)]
        return self._edges(shape.terms, moments, [])

    def _edges(
        self, terms: Sequence[Term], moments: list[Moment], outer: list[Term]
    ) -> Iterator[Edge]:
        for at, term in enumerate(terms):
            reached = [moment for moment in moments if term in moment.done]
            # A callee's loop has a pattern of its own, which shows its edges.
            if not reached or (term.is_loop and not term.is_own_loop):
                continue
            near = terms[max(0, at - _TERMS_TRIED) : at]
            always = (t for t in near if not t.is_loop and all(t in m.done for m in reached))
            scope = [*outer, *always]
            if term.is_loop:
                inside = [
                    Moment(round_, moment, index)
                    for moment in reached[:_PASSES_TRIED]
                    for index, round_ in enumerate(rounds(moment.done, term)[:_ROUNDS_TRIED])
                ]
                yield from self._edges(term.body.terms, inside, scope)
                continue
            for parameter in reached[0].call(term).parameters:
                if parameter.buffer is None or parameter.buffer.inward:
                    source = _descriptor_source(term, parameter, reached, scope)
                    source = source or self.of(term, parameter, reached, scope)
                    source = source or self._for_report_only(term, parameter, reached, scope)
                    if source or _comes_from_hosts_list(term, parameter, reached):
                        yield Edge(source, term, parameter.name)


def _descriptor_source(
    term: Term, parameter: Field, moments: Sequence[Moment], scope: Sequence[Term]
) -> ArgumentSource | None:
    """Finds the earlier OCall that returned a descriptor, or else the first that was given it.

    A descriptor is often the same small number every time, which no other argument may be.
    """
    calls = [moment.call(term) for moment in moments]
    if parameter != descriptor_of(calls[0].function):
        return None
    values = [call.input(parameter) for call in calls]
    for earlier in reversed(scope):
        if all(opens(m.call(earlier), value) for m, value in zip(moments, values, strict=True)):
            return ArgumentSource(earlier)
    for earlier in scope:
        given = descriptor_of(moments[0].call(earlier).function)
        if not given or values != [moment.call(earlier).input(given) for moment in moments]:
            continue
        if given.name == parameter.name or len(set(values)) > 1:
            return ArgumentSource(earlier, given.name)
    return None


def _comes_from_hosts_list(term: Term, parameter: Field, moments: Sequence[Moment]) -> bool:
    """Returns whether an argument changes in nearly every round, and is not just a counter."""
    calls = [moment.call(term) for moment in moments]
    if calls[0].function.kind == "ocall":
        return False
    values = [call.input(parameter) for call in calls]
    pairs = [
        (a, b)
        for (before, a), (after, b) in pairwise(zip(moments, values, strict=True))
        if after.outer and after.outer is before.outer
    ]
    if len(pairs) < 2 or sum(a != b for a, b in pairs) < _NEARLY_ALWAYS * len(pairs):
        return False
    strides = Counter(b - a for a, b in pairs if isinstance(a, int) and isinstance(b, int))
    is_counter = 2 * max(strides.values(), default=0) > len(pairs)
    return not is_counter or calls[0].function.is_handle(parameter)
