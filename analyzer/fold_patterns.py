"""Describes a loop or a sequence: its evidence, and the data that flows in it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice, pairwise
from statistics import median_low

from callfold.analyzer.costs import Costs
from callfold.analyzer.edges import Edge, Origins
from callfold.analyzer.excerpt import Excerpt
from callfold.analyzer.folds import Fold
from callfold.analyzer.patterns import Pattern
from callfold.analyzer.shapes import (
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


def fold_pattern(fold: Fold, excerpt: Excerpt, origins: Origins, costs: Costs) -> Pattern:
    fold = _with_its_list(fold, excerpt, origins)
    passes, formula = fold.shape.passes, fold.formula
    instances = excerpt.count(map(first_call, passes))
    edges = list(origins.edges(fold.shape))
    flows = [edge for edge in edges if edge.origin]
    remarks = list(_flows_in_words(flows))
    details: dict[str, object] = {
        "gap_ns": fold.gap_ns,
        "edges": [{"from": str(edge.origin), "to": edge.target} for edge in flows],
    }
    saved = fold.transitions - count_passes(passes)
    if fold.loop:
        details |= {"iterates_over": _iterated(edges), "early_exit": _exits_early(fold, fold.loop)}
        if details["iterates_over"] == "caller":
            held = dict.fromkeys(edge.target for edge in edges if not edge.origin)
            remarks.append(f"the caller holds the elements, for {', '.join(held)}")
        remarks += ["its last round stops part of the way through"] * bool(details["early_exit"])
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
            first_call(done) for done in passes if _gap(done, fold) <= costs.close_ns
        ),
        agreement="ran back to back",
        transitions=excerpt.count(calls_in(list(passes))),
        wasted_ns=saved * costs.ecall_ns,
        stacks=frozenset(call.stack for done in sample(passes) for call in calls_in(done)),
        remarks=remarks,
        details=details,
    )


def _with_its_list(fold: Fold, excerpt: Excerpt, origins: Origins) -> Fold:
    """A helper's loop, led by its caller's call if that returns the elements."""
    if fold.shape.terms[0] is not fold.loop or not fold.place.function:
        return fold
    leads = [excerpt.previous.get(first_call(done)) for done in fold.shape.passes]
    if not leads[0] or any(not call or call.function is not leads[0].function for call in leads):
        return fold
    lead = Term((fold.place,), leads[0].name, None, Body())
    passes = [
        {lead: call, **done} for call, done in zip(leads, fold.shape.passes, strict=True) if call
    ]
    shape = Shape([lead, *fold.shape.terms], passes)
    is_listed = any(
        e.origin and e.origin.term is lead and e.origin.element for e in origins.edges(shape)
    )
    return replace(fold, shape=shape) if is_listed else fold


def _gap(done: Pass, fold: Fold) -> int:
    """The usual one in this pass."""
    parts: Iterable[Pass | Call] = rounds(done, fold.loop) if fold.loop else calls_in(done)
    pairs = pairwise(islice(parts, _GAPS_TRIED + 1))
    return median_low([first_call(b).gap_after(last_call(a)) for a, b in pairs] or [0])


def _flows_in_words(flows: list[Edge]) -> Iterator[str]:
    for origin in dict.fromkeys(str(edge.origin) for edge in flows):
        targets = dict.fromkeys(edge.target for edge in flows if str(edge.origin) == origin)
        yield f"{origin} → {', '.join(targets)}"


def _iterated(edges: list[Edge]) -> str | None:
    lists = (str(e.origin).removesuffix("[]") for e in edges if e.origin and e.origin.element)
    return next(lists, "caller" if any(edge.origin is None for edge in edges) else None)


def _exits_early(fold: Fold, loop: Term) -> bool:
    """Whether the end of the body runs in every round but the last."""
    runs = [run for done in sample(fold.shape.passes) if len(run := rounds(done, loop)) > 1]
    end = loop.body.terms[-1]
    cut_short = sum(end not in run[-1] for run in runs)
    return cut_short > 1 and not end.is_loop and all(end in one for r in runs for one in r[:-1])


def _saved_by_inner_loops(fold: Fold, loop: Term) -> int:
    """They have patterns of their own, if the calls have stacks."""
    body = fold.shape.inside(loop)
    inner = [term for term in body.terms if term.is_loop and fold.place.function]
    runs = (run for done in body.passes for term in inner if (run := rounds(done, term)))
    return sum(count_calls(run) - first_call(run).weight for run in runs)
