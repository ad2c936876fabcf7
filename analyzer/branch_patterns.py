"""Describes each branch, with all its arms and how often its test holds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from callfold.analyzer.branches import Branch
from callfold.analyzer.costs import Costs
from callfold.analyzer.formulas import infer_formula
from callfold.analyzer.patterns import Pattern
from callfold.analyzer.shapes import (
    Shape,
    count_calls,
    count_passes,
)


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
