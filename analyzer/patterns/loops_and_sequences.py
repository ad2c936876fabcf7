"""Turns a fold into a pattern for the report, with its evidence and the data that flows in it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice, pairwise
from statistics import median_low

from callfold.analyzer.dataflow.data_edges import ArgumentSources, Edge
from callfold.analyzer.metrics.costs import Costs
from callfold.analyzer.patterns.pattern import Pattern
from callfold.analyzer.sampling.excerpt import Excerpt
from callfold.analyzer.structure.folds import Fold
from callfold.analyzer.structure.shapes import (
    Body,
    Pass,
    Shape,
    Term,
    calls_in,
    count_calls,
    count_passes,
    first_call,
    last_call,
    rounds,
    sample,
)
from callfold.store import Call

_GAPS_TRIED = 5
_MOST_CALLEES_OF_A_LINE = 2


def fold_pattern(fold: Fold, excerpt: Excerpt, sources: ArgumentSources, costs: Costs) -> Pattern:
    fold = _with_list_producer(fold, excerpt, sources)
    passes, formula = fold.shape.passes, fold.formula
    instances = excerpt.count(map(first_call, passes))
    transitions = excerpt.count(calls_in(list(passes)))
    edges = list(sources.edges(fold.shape))
    flows = [edge for edge in edges if edge.source]
    remarks = list(_flows_in_words(flows))
    details: dict[str, object] = {
        "gap_ns": fold.gap_ns,
        "edges": [{"from": str(edge.source), "to": edge.target} for edge in flows],
    }
    saved = fold.transitions - count_passes(passes)
    if fold.loop:
        details |= {
            "iterates_over": _iterated_list(edges),
            "early_exit": _exits_early(fold, fold.loop),
        }
        if details["iterates_over"] == "caller":
            held = dict.fromkeys(edge.target for edge in edges if not edge.source)
            remarks.append(f"the caller holds the elements, for {', '.join(held)}")
        if details["early_exit"]:
            remarks.append("its last round stops part of the way through")
        saved -= _saved_by_inner_loops(fold, fold.loop)
    if fold.gap_ns > costs.close_ns:
        remarks.append(f"the program works or waits {fold.gap_ns / 1000:,.0f} µs between rounds")
    return Pattern(
        kind=fold.kind,
        place=fold.place,
        calls=fold.calls,
        expression=formula.expression,
        formula=str(formula),
        variables=formula.variables,
        instances=instances,
        agreeing=excerpt.count(
            first_call(pass_) for pass_ in passes if _median_gap(pass_, fold) <= costs.close_ns
        ),
        agreement="ran back to back",
        transitions=transitions,
        wasted_ns=saved * costs.crossing_ns(first_call(passes[0]).function.kind),
        removable=0 if _is_event_loop(fold) else transitions - instances,
        stacks=fold.shape.stacks,
        remarks=remarks,
        details=details,
    )


def _is_event_loop(fold: Fold) -> bool:
    """Returns whether a loop does so many different things that no graph could replace it.

    Its expression is then very long, or one of its lines calls many functions through a pointer,
    or it calls several functions that each have a loop of their own.
    """
    if not (fold.loop and fold.place.function):
        return False
    in_callees = [term for term in fold.loop.body.terms if len(term.path) > 1]
    callees = {(term.path[0], term.path[1].function) for term in in_callees}
    looping = {term.path[1].function for term in in_callees if term.is_loop}
    most = max(Counter(line for line, _ in callees).values(), default=0)
    return not fold.shape.is_brief or most > _MOST_CALLEES_OF_A_LINE or len(looping) > 1


def _with_list_producer(fold: Fold, excerpt: Excerpt, sources: ArgumentSources) -> Fold:
    """Puts in front of a loop the call that returned the list that it walks, if there is one.

    One function may fetch a list and hand it to a helper that loops over it. The fetching call is
    then no term of the helper's shape, but it comes just before the loop every time.
    """
    if fold.shape.terms[0] is not fold.loop or not fold.place.function:
        return fold
    previous_calls = [excerpt.previous.get(first_call(pass_)) for pass_ in fold.shape.passes]
    first = previous_calls[0]
    if not first or any(not call or call.function is not first.function for call in previous_calls):
        return fold
    producer = Term((fold.place,), first.name, None, Body())
    passes = [
        {producer: call, **pass_}
        for call, pass_ in zip(previous_calls, fold.shape.passes, strict=True)
        if call
    ]
    shape = Shape([producer, *fold.shape.terms], passes)
    walks_its_list = any(
        e.source and e.source.term is producer and e.source.element for e in sources.edges(shape)
    )
    return replace(fold, shape=shape) if walks_its_list else fold


def _median_gap(pass_: Pass, fold: Fold) -> int:
    """Returns the median of the first few gaps between a pass's rounds, or between its calls."""
    parts: Iterable[Pass | Call] = rounds(pass_, fold.loop) if fold.loop else calls_in(pass_)
    pairs = pairwise(islice(parts, _GAPS_TRIED + 1))
    return median_low([first_call(b).gap_after(last_call(a)) for a, b in pairs] or [0])


def _flows_in_words(flows: list[Edge]) -> Iterator[str]:
    for source in dict.fromkeys(str(edge.source) for edge in flows):
        targets = dict.fromkeys(edge.target for edge in flows if str(edge.source) == source)
        yield f"{source} → {', '.join(targets)}"


def _iterated_list(edges: list[Edge]) -> str | None:
    """Names the list that a loop walks: a call's buffer, or "caller" if the host holds the list."""
    lists = (str(e.source).removesuffix("[]") for e in edges if e.source and e.source.element)
    return next(lists, "caller" if any(edge.source is None for edge in edges) else None)


def _exits_early(fold: Fold, loop: Term) -> bool:
    """Returns whether the body's last call runs in every round but the last, as with a `break`."""
    executions = [own for pass_ in sample(fold.shape.passes) if len(own := rounds(pass_, loop)) > 1]
    end = loop.body.terms[-1]
    cut_short = sum(end not in execution[-1] for execution in executions)
    earlier_rounds = (round_ for execution in executions for round_ in execution[:-1])
    return cut_short > 1 and not end.is_loop and all(end in round_ for round_ in earlier_rounds)


def _saved_by_inner_loops(fold: Fold, loop: Term) -> int:
    """Returns the transitions that the patterns of a loop's inner loops already count as saved.

    Inner loops have patterns of their own only if the calls have stacks.
    """
    body = fold.shape.inside(loop)
    inner = [term for term in body.terms if term.is_loop and fold.place.function]
    executions = (own for pass_ in body.passes for term in inner if (own := rounds(pass_, term)))
    return sum(count_calls(execution) - first_call(execution).weight for execution in executions)
