"""Where the arguments of a loop's or a sequence's calls come from."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from callfold.analyzer import evidence
from callfold.analyzer.evidence import Moment
from callfold.analyzer.shapes import Shape, Term, rounds, sample
from callfold.edl import Field
from callfold.store import Trace

_PASSES_TRIED, _ROUNDS_TRIED, _TERMS_TRIED = 64, 8, 256
_NEARLY_ALWAYS = 0.8


class Origin(NamedTuple):
    term: Term
    buffer: str = ""  # that it filled; otherwise its result
    element: bool = False  # this round's element of that buffer

    def __str__(self) -> str:
        return f"{self.term.name}{f'.{self.buffer}' * bool(self.buffer)}{'[]' * self.element}"


class Edge(NamedTuple):
    origin: Origin | None  # None for elements that the caller holds
    term: Term
    parameter: str

    @property
    def target(self) -> str:
        return f"{self.term.name}.{self.parameter}"


class Origins:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._elements = cache(trace.elements)

    def of(
        self, term: Term, parameter: Field, moments: Sequence[Moment], scope: Sequence[Term]
    ) -> Origin | None:
        """The nearest call in `scope` that gave this argument at every one of the moments."""
        calls = [moment.call(term) for moment in moments]
        values = [call.input(parameter) for call in calls]
        is_handle = calls[0].function.is_handle(parameter)
        for giver in () if parameter.buffer else reversed(scope):
            if evidence.passes_on((moment.call(giver) for moment in moments), values, parameter):
                function = moments[0].call(giver).function
                given = function.signature and function.signature.result
                are_handles = is_handle and bool(given and function.is_handle(given))
                if evidence.is_telling(values, is_handle=are_handles):
                    return Origin(giver)
        for giver, filled in evidence.filled_buffers(scope, moments[0]):
            givers = (moment.call(giver) for moment in moments)
            if parameter.buffer:
                contents = (call.contents(filled, after=True) for call in givers)
                if all(c and c.identity == v for c, v in zip(contents, values, strict=True)):
                    return Origin(giver, filled.name)
            elif giver not in moments[0].done and any(values):
                lists = (self._elements(call, filled) for call in givers)
                if all(
                    isinstance(value, int) and elements and elements.may_be(moment.index, value)
                    for moment, value, elements in zip(moments, values, lists, strict=True)
                ):
                    return Origin(giver, filled.name, element=True)
        return None

    def _loosely(
        self, term: Term, parameter: Field, moments: Sequence[Moment], scope: Sequence[Term]
    ) -> Origin | None:
        """What no graph has: a value written through a pointer, or a list in another order."""
        values = [moment.call(term).input(parameter) for moment in moments]
        if parameter.buffer or not evidence.is_telling(values, is_handle=False):
            return None
        for giver, filled in evidence.filled_buffers(scope, moments[0]):
            written = (self._trace.written(moment.call(giver), filled) for moment in moments)
            if all(one == value for one, value in zip(written, values, strict=True)):
                return Origin(giver, filled.name)
            lists = (self._elements(moment.call(giver), filled) for moment in moments)
            if giver not in moments[0].done and all(
                elements and value in elements.known
                for elements, value in zip(lists, values, strict=True)
            ):
                return Origin(giver, filled.name, element=True)
        return None

    def edges(self, shape: Shape) -> Iterator[Edge]:
        """Judged by a sample of the passes, and by the first rounds of their loops."""
        moments = [Moment(done) for done in sample(shape.passes, _PASSES_TRIED)]
        return self._edges(shape.terms, moments, [])

    def _edges(
        self, terms: Sequence[Term], moments: list[Moment], outer: list[Term]
    ) -> Iterator[Edge]:
        for at, term in enumerate(terms):
            own = [moment for moment in moments if term in moment.done]
            near = terms[max(0, at - _TERMS_TRIED) : at]
            always = (t for t in near if not t.is_loop and all(t in m.done for m in own))
            scope = [*outer, *always]
            if term.is_loop:
                own = own if term.is_own_loop else []  # a callee's loop has its own pattern
                inside = [
                    Moment(one, moment, index)
                    for moment in own[:_PASSES_TRIED]
                    for index, one in enumerate(rounds(moment.done, term)[:_ROUNDS_TRIED])
                ]
                yield from self._edges(term.body.terms, inside, scope)
                continue
            for parameter in own[0].call(term).parameters if own else ():
                if parameter.buffer is None or parameter.buffer.inward:
                    origin = self.of(term, parameter, own, scope)
                    origin = origin or self._loosely(term, parameter, own, scope)
                    if origin or _is_held(term, parameter, own):
                        yield Edge(origin, term, parameter.name)


def _is_held(term: Term, parameter: Field, moments: Sequence[Moment]) -> bool:
    """Whether an argument is another one in nearly every round, and is no mere counter."""
    calls = [moment.call(term) for moment in moments]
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
