"""Finds the places where one call's output decides which calls follow."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_low

from callfold.analyzer import evidence
from callfold.analyzer.costs import Costs
from callfold.analyzer.formulas import infer_formula
from callfold.analyzer.patterns import Pattern
from callfold.analyzer.predicates import Predicate, infer_predicate
from callfold.analyzer.shapes import (
    Pass,
    Shape,
    Term,
    count_calls,
    count_passes,
    first_call,
    last_call,
    loop_length,
    sample,
)
from callfold.store import Call

_NEAREST = 6  # the earlier calls that are tried as the cause


@dataclass(frozen=True)
class Branch:
    """Terms that run when a test on an earlier call's output holds."""

    decider: Term
    output: str  # the parameter that it is written through; empty for the result
    test: Predicate
    then: list[Term]
    passes: list[Pass]  # in which the decider ran

    @property
    def condition(self) -> str:
        return self.test.about(".".join(filter(None, (self.decider.name, self.output))))

    @property
    def gap_ns(self) -> int:
        """The longest of the usual times outside the enclave, on the way to what it decides."""
        taken = sample([done for done in self.passes if self.then[0] in done], 101)
        return median_low(_longest_gap(done, self.decider, self.then[0]) for done in taken)

    def holds(self, done: Pass) -> bool:
        return self.test.holds(_outputs(done, self.decider).get(self.output, 0))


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
    for name in outputs[0]:
        given = [values.get(name, 0) for values in outputs]
        if group[0].is_loop and given == [loop_length(done, group[0]) for done in tried]:
            continue  # a count, which is sometimes 0
        is_number = not name or name in _stored_outputs(first_call(tried[0][decider]))
        if found := infer_predicate(given, taken, is_number=is_number):
            return Branch(decider, name, found[0], group, passes), found[1] / len(tried)
    return None


def _longest_gap(done: Pass, first: Term, last: Term) -> int:
    terms = list(done)
    parts = [done[term] for term in terms[terms.index(first) : terms.index(last) + 1]]
    return max((first_call(b).gap_after(last_call(a)) for a, b in pairwise(parts)), default=0)


def _outputs(done: Pass, term: Term) -> dict[str, int]:
    call = first_call(done[term])
    result = {} if call.result is None else {"": call.signed_result}
    return result | dict(evidence.small_outputs(call)) | _stored_outputs(call)


def _stored_outputs(call: Call) -> dict[str, int]:
    """The single values that it wrote, if the trace has payloads."""
    numbers = {}
    for parameter in call.parameters:
        buffer, contents = parameter.buffer, call.contents(parameter, after=True)
        if (
            buffer
            and not buffer.is_list
            and contents
            and contents.size <= 8
            and contents.payload is not None
        ):
            signed = not buffer.element.startswith(("u", "size_t", "bool"))
            padded = contents.payload.ljust(contents.size, b"\0")
            numbers[parameter.name] = int.from_bytes(padded, "little", signed=signed)
    return numbers


def branch_patterns(branches: Sequence[Branch], costs: Costs) -> Iterator[Pattern]:
    """One for each call that decides, with all its arms."""
    by_decider = defaultdict(list)
    for branch in filter(lambda branch: branch.gap_ns <= costs.close_ns, branches):
        by_decider[branch.decider].append(branch)
    for decider, arms in by_decider.items():
        passes = arms[0].passes
        terms = [decider, *(term for arm in arms for term in arm.then)]
        shape = Shape(terms, [{t: done[t] for t in terms if t in done} for done in passes])
        holding = [list(map(arm.holds, passes)) for arm in arms]
        agreeing = [
            done
            for done, *holds in zip(passes, *holding, strict=True)
            if holds == [arm.then[0] in done for arm in arms]
        ]
        instances, transitions = count_passes(passes), count_calls(shape.passes)
        shares = [
            count_passes(done for done, holds in zip(passes, own, strict=True) if holds) / instances
            for own in holding
        ]
        formula = infer_formula(shape)
        yield Pattern(
            kind="branch",
            place=decider.path[0],
            calls=shape.names,
            expression=formula.expression,
            formula=str(formula),
            variables=formula.variables,
            instances=instances,
            agreeing=count_passes(agreeing),
            agreement="went as the test says",
            transitions=transitions,
            wasted_ns=(transitions - instances) * costs.ecall_ns,
            remarks=[
                f"{', '.join(Shape(arm.then, []).names)} if {arm.condition}, "
                f"which holds {100 * share:.3g}% of the time"
                for arm, share in zip(arms, shares, strict=True)
            ],
            details={
                "predicate": arms[0].condition,
                "holds": shares[0],
                "arms": [
                    {"predicate": arm.condition, "holds": share, "calls": Shape(arm.then, []).names}
                    for arm, share in zip(arms, shares, strict=True)
                ],
            },
        )
