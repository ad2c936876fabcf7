"""Finds the places where one call's output decides which calls follow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from statistics import median_low

from callfold.analyzer import evidence
from callfold.analyzer.predicates import Predicate, infer_predicate
from callfold.analyzer.shapes import (
    Pass,
    Shape,
    Term,
    first_call,
    last_call,
    loop_length,
    sample,
)
from callfold.store import Call

_NEAREST = 6  # the earlier calls that are tried as the cause
# By whether a test holds for less, for as much, and for more.
_RELATIONS = dict(
    zip(product((False, True), repeat=3), ["?", ">", "==", ">=", "<", "!=", "<=", "?"], strict=True)
)


@dataclass(frozen=True)
class Branch:
    """Terms that run when a test on an earlier call's output holds."""

    decider: Term
    output: str  # the parameter that it is written through; empty for the result
    test: Predicate
    then: list[Term]
    passes: list[Pass]  # in which the decider ran
    against: str = ""  # an argument of the pass; the test is then of the sign of the difference

    @property
    def condition(self) -> str:
        subject = ".".join(filter(None, (self.decider.name, self.output)))
        if self.against:
            return f"{subject} {_RELATIONS[tuple(map(self.test.holds, (-1, 0, 1)))]} {self.against}"
        return self.test.about(subject)

    @property
    def gap_ns(self) -> int:
        """The longest of the usual times outside the enclave, on the way to what it decides."""
        taken = sample([done for done in self.passes if self.then[0] in done], 101)
        return median_low(_longest_gap(done, self.decider, self.then[0]) for done in taken)

    def holds(self, done: Pass) -> bool:
        given = _outputs(done, self.decider).get(self.output, 0)
        if self.against:
            given = _sign(given - _arguments(done, self.decider).get(self.against, 0))
        return self.test.holds(given)


def find_branches(shape: Shape) -> Iterator[Branch]:
    """Also in the function's own loops. One that lies wholly in a callee is the callee's."""
    earlier: list[Term] = []
    for group, _ in shape.groups():
        if any(group[0] not in done for done in shape.passes):
            found = (_explain(shape, decider, group) for decider in earlier[: -_NEAREST - 1 : -1])
            best = min(filter(None, found), key=lambda pair: pair[1], default=None)
            if best and best[0].decider.visit != group[0].visit:
                yield best[0]
        earlier += [term for term in group if not term.is_loop]
        for loop in filter(lambda term: term.is_own_loop, group):
            yield from find_branches(shape.inside(loop))


def explains_choices(shape: Shape) -> bool:
    """Whether, of two calls that never run together, outputs choose between them."""
    arms = [b.then[0] for b in find_branches(shape) if b.then[0] in shape.terms]
    return any(
        not any(a in done and b in done for done in shape.passes)
        for at, a in enumerate(arms)
        for b in arms[:at]
    )


def _explain(shape: Shape, decider: Term, group: list[Term]) -> tuple[Branch, float] | None:
    """With the share of the passes for which it is wrong."""
    if not any(decider in done and group[0] in done for done in shape.passes):
        return None
    passes = [done for done in shape.passes if decider in done]
    tried = sample(passes)
    taken = [group[0] in done for done in tried]
    if all(taken):
        return None
    outputs = [_outputs(done, decider) for done in tried]
    found = []
    for name in outputs[0]:
        given = [values.get(name, 0) for values in outputs]
        if group[0].is_loop and given == [loop_length(done, group[0]) for done in tried]:
            continue  # a count, which is sometimes 0
        is_number = not name or evidence.written(first_call(tried[0][decider]))[name].is_number
        for against, series in _series(given, tried, decider) if is_number else [("", given)]:
            if inferred := infer_predicate(series, taken, is_number=is_number):
                test, errors = inferred
                branch = Branch(decider, name, test, group, passes, against)
                if not errors:
                    return branch, 0
                found.append((branch, errors / len(tried)))
    return min(found, key=lambda pair: pair[1], default=None)


def _series(
    given: list[int], passes: Sequence[Pass], decider: Term
) -> Iterator[tuple[str, list[int]]]:
    """The values themselves, then how they compare with each argument that every pass has."""
    yield "", given
    arguments = [_arguments(done, decider) for done in passes]
    asked = {parameter.name for parameter in first_call(passes[0][decider]).parameters}
    for name in arguments[0]:
        if all(name in own for own in arguments):
            signs = [_sign(value - own[name]) for value, own in zip(given, arguments, strict=True)]
            # Another call's argument that often equals the value is just that value, passed on.
            is_own = name in asked or 4 * signs.count(0) < len(signs)
            # If the argument alone tells how they compare, the value has no part in it.
            alone = infer_predicate(
                [own[name] for own in arguments], [s == signs[0] for s in signs]
            )
            if is_own and not (alone and not alone[1]):
                yield name, signs


def _arguments(done: Pass, decider: Term) -> dict[str, int]:
    """Of two with one name, the decider's."""
    parts = (*done.values(), done[decider])
    calls = (part for part in parts if isinstance(part, Call) and part.arguments)
    values = (
        (p.name, p.value(call.arguments))
        for call in calls
        for p in call.parameters
        if p.kind.endswith("int")
    )
    return {name: value for name, value in values if isinstance(value, int)}


def _sign(number: int) -> int:
    return (number > 0) - (number < 0)


def _longest_gap(done: Pass, first: Term, last: Term) -> int:
    terms = list(done)
    parts = [done[term] for term in terms[terms.index(first) : terms.index(last) + 1]]
    return max((first_call(b).gap_after(last_call(a)) for a, b in pairwise(parts)), default=0)


def _outputs(done: Pass, term: Term) -> dict[str, int]:
    call = first_call(done[term])
    result = {} if call.result is None else {"": call.signed_result}
    return result | {name: output.value for name, output in evidence.written(call).items()}
