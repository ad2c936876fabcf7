"""Describes each branch, with all its arms and how often its test holds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress

from callfold.analyzer.dataflow.branches import Branch
from callfold.analyzer.metrics.costs import Costs
from callfold.analyzer.patterns.pattern import Pattern
from callfold.analyzer.structure.formulas import infer_formula
from callfold.analyzer.structure.shapes import (
    Shape,
    count_calls,
    count_passes,
    first_call,
)


def branch_patterns(branches: Sequence[Branch], costs: Costs) -> Iterator[Pattern]:
    """Yields a pattern for each deciding call, with every arm that follows it back to back."""
    by_decider = defaultdict(list)
    for branch in filter(lambda branch: branch.gap_ns <= costs.close_ns, branches):
        by_decider[branch.decider].append(branch)
    for decider, arms in by_decider.items():
        passes = arms[0].passes
        terms = [decider, *(term for arm in arms for term in arm.then)]
        shape = Shape(terms, [{t: pass_[t] for t in terms if t in pass_} for pass_ in passes])
        predictions = [list(map(arm.holds, passes)) for arm in arms]
        agreeing = [
            pass_
            for pass_, *holds in zip(passes, *predictions, strict=True)
            if holds == [arm.then[0] in pass_ for arm in arms]
        ]
        instances, transitions = count_passes(passes), count_calls(shape.passes)
        shares = [count_passes(compress(passes, holds)) / instances for holds in predictions]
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
            removable=transitions - instances,
            stacks=shape.stacks,
            wasted_ns=(transitions - instances)
            * costs.crossing_ns(first_call(passes[0]).function.kind),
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
