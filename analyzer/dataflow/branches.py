"""Finds the places where one call's output decides which calls follow.

For each optional group of terms in a shape, the nearest earlier calls are tried as its *decider*.
Each output of such a call is a candidate, both by itself and compared with an argument of the same
pass. predicates.py looks for a test on it, and the test with the fewest errors wins.

In `( is_hidden · [ unlink ] )ⁿ`, for example, the result may be "unlink if is_hidden == 0".
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from callfold.analyzer.dataflow import value_evidence
from callfold.analyzer.dataflow.predicates import Predicate, infer_predicate
from callfold.analyzer.structure.shapes import (
    Pass,
    Shape,
    Term,
    first_call,
    last_call,
    loop_length,
    sample,
)
from callfold.store import Call

_DECIDERS_TRIED = 6
# The relation between an output and an argument, by the signs of their difference that pass a test.
_RELATIONS: dict[tuple[int, ...], str] = {
    (-1,): "<",
    (0,): "==",
    (1,): ">",
    (-1, 0): "<=",
    (-1, 1): "!=",
    (0, 1): ">=",
}


@dataclass(frozen=True)
class Branch:
    """Terms that run when a test on an earlier call's output holds."""

    decider: Term
    output: str  # the parameter through which the decider writes the value; empty for its result
    test: Predicate
    then: list[Term]
    passes: list[Pass]  # the passes in which the decider ran
    # If the output is compared with an argument of a call in the pass, this is the argument's name.
    # `test` then applies to the sign of the output minus the argument.
    argument: str = ""

    @property
    def condition(self) -> str:
        subject = ".".join(filter(None, (self.decider.name, self.output)))
        if self.argument:
            signs = tuple(filter(self.test.holds, (-1, 0, 1)))
            return f"{subject} {_RELATIONS.get(signs, '?')} {self.argument}"
        return self.test.describe(subject)

    @property
    def gap_ns(self) -> int:
        """The longest gap between the decider and the branch's first call, as a median."""
        taken = sample([pass_ for pass_ in self.passes if self.then[0] in pass_], 101)
        return median_low(_longest_gap(pass_, self.decider, self.then[0]) for pass_ in taken)

    def holds(self, pass_: Pass) -> bool:
        value = _outputs(pass_, self.decider).get(self.output, 0)
        if self.argument:
            value = _sign(value - _arguments(pass_, self.decider).get(self.argument, 0))
        return self.test.holds(value)


class _Explanation(NamedTuple):
    branch: Branch
    error_rate: float  # the share of the passes for which the branch's test is wrong


def find_branches(shape: Shape) -> Iterator[Branch]:
    """Yields the branches of a shape, with those in the function's own loops.

    A branch whose decider and calls lie in the same callee is left to that callee's shape. A
    recursive term is left out, because the inner activations have passes of their own.
    """
    earlier: list[Term] = []
    for whole_group, _ in shape.groups():
        group = [term for term in whole_group if not term.is_recursive]
        if group and any(group[0] not in pass_ for pass_ in shape.passes):
            nearest_first = reversed(earlier[-_DECIDERS_TRIED:])
            found = (_explain(shape, decider, group) for decider in nearest_first)
            best = min(filter(None, found), key=lambda each: each.error_rate, default=None)
            if best and best.branch.decider.visit != group[0].visit:
                yield best.branch
        earlier += [term for term in group if not term.is_loop]
        for loop in filter(lambda term: term.is_own_loop, whole_group):
            yield from find_branches(shape.inside(loop))


def explains_choices(shape: Shape) -> bool:
    """Returns whether outputs decide between two terms that never run in the same pass.

    Two jobs of a function are then really the arms of one if, and belong in one shape.
    """
    arms = [b.then[0] for b in find_branches(shape) if b.then[0] in shape.terms]
    return any(
        not any(a in pass_ and b in pass_ for pass_ in shape.passes)
        for at, a in enumerate(arms)
        for b in arms[:at]
    )


def _explain(shape: Shape, decider: Term, group: list[Term]) -> _Explanation | None:
    """Returns the test on an output of `decider` that best predicts whether `group` runs."""
    if not any(decider in pass_ and group[0] in pass_ for pass_ in shape.passes):
        return None
    passes = [pass_ for pass_ in shape.passes if decider in pass_]
    tried = sample(passes)
    taken = [group[0] in pass_ for pass_ in tried]
    if all(taken):
        return None
    outputs = [_outputs(pass_, decider) for pass_ in tried]
    found = []
    for name in outputs[0]:
        values = [own.get(name, 0) for own in outputs]
        if group[0].is_loop and values == [loop_length(pass_, group[0]) for pass_ in tried]:
            continue  # This output is the loop's length, which is sometimes 0. That is no branch.
        call = first_call(tried[0][decider])
        is_number = not name or value_evidence.written(call)[name].is_number
        is_handle = value_evidence.gives_handle(call, name)
        candidates = _series_to_test(values, tried, decider) if is_number else [("", values)]
        for argument, signed in candidates:
            # A handle may equal an argument, but it is neither greater nor less.
            series = list(map(abs, signed)) if is_handle and argument else signed
            if inferred := infer_predicate(series, taken, is_number=is_number, is_handle=is_handle):
                branch = Branch(decider, name, inferred.test, group, passes, argument)
                if not inferred.errors:
                    return _Explanation(branch, 0)
                found.append(_Explanation(branch, inferred.errors / len(tried)))
    return min(found, key=lambda each: each.error_rate, default=None)


def _series_to_test(
    values: list[int], passes: Sequence[Pass], decider: Term
) -> Iterator[tuple[str, list[int]]]:
    """Yields an output's values, and then the signs of their differences from each argument.

    Each series comes with the argument's name, which is empty for the values themselves.
    """
    yield "", values
    arguments = [_arguments(pass_, decider) for pass_ in passes]
    decider_parameters = {parameter.name for parameter in first_call(passes[0][decider]).parameters}
    for name in arguments[0]:
        if all(name in own for own in arguments):
            signs = [_sign(value - own[name]) for value, own in zip(values, arguments, strict=True)]
            # Another call's argument that often equals the output is just that output, passed on.
            if name not in decider_parameters and signs.count(0) >= len(signs) / 4:
                continue
            # If the argument alone predicts the comparison, the output plays no part in it.
            by_argument = infer_predicate(
                [own[name] for own in arguments], [sign == signs[0] for sign in signs]
            )
            if by_argument is None or by_argument.errors:
                yield name, signs


def _arguments(pass_: Pass, decider: Term) -> dict[str, int]:
    """Returns the integer arguments of a pass's calls, by name. The decider's own take priority."""
    parts = (*pass_.values(), pass_[decider])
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


def _longest_gap(pass_: Pass, first: Term, last: Term) -> int:
    terms = list(pass_)
    parts = [pass_[term] for term in terms[terms.index(first) : terms.index(last) + 1]]
    return max((first_call(b).gap_after(last_call(a)) for a, b in pairwise(parts)), default=0)


def _outputs(pass_: Pass, term: Term) -> dict[str, int]:
    """Returns the single values that a call gave, by parameter. Its result has the empty name."""
    call = first_call(pass_[term])
    result = {} if call.result is None else {"": call.signed_result}
    return result | {name: output.value for name, output in value_evidence.written(call).items()}
