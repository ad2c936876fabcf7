"""Chooses the bundles, so that no traced call belongs to two of them.

Each loop or sequence that the analyzer found gets a graph if the trace allows one. If it does not,
smaller parts of it are tried. Bundles overlap where a function's loop contains a callee's loop: the
narrow bundles are taken first, and a wide one is put ahead of them only if it saves much more.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from callfold.analyzer import Costs, Fold, Survey
from callfold.analyzer.structure.folds import find_folds
from callfold.analyzer.structure.formulas import infer_formula
from callfold.analyzer.structure.shapes import Body, Shape, Term, rounds
from callfold.predict.coverage import Instance
from callfold.predict.shares import Share
from callfold.predict.trace_index import TraceIndex
from callfold.store import Bundle, Frame
from callfold.store.plan.plan import ForEach, If, Step, walk
from callfold.suggest.advice import LEAST_SAVED, Declined, Suggestion
from callfold.suggest.context import Context
from callfold.suggest.pricing import WITHIN_NOISE
from callfold.suggest.rewrites.bundle.graph_builder import UnfoldableError, build_graph
from callfold.suggest.rewrites.patch_only.patch_section import simulate_bundles
from callfold.suggest.wording import explain_bundle

# A wide bundle, which includes its callees' loops, moves far more code. To be chosen, it must save
# this share of its calls on top of what the bundles chosen before it save.
_WORTH_WIDENING = 0.25
# A sequence is declined if it gets past its first call in less than this share of its passes.
_SELDOM = 0.25
_POLLS = "it polls, and what it waits for would not come while a graph spins"
BUNDLE_ASSUMES = (
    "the untrusted code between these calls can move before or after them",
    "no result decides an argument, or whether a call follows, except as the steps say",
)


class Candidate(NamedTuple):
    """The shape that a bundle was built from, and the transitions that it saves by itself."""

    shape: Shape
    saved_alone: int


def find_bundles(analysis: Survey, context: Context) -> dict[Bundle, Candidate]:
    """Returns the bundles that the trace allows. Where two fit a call, the earlier one gets it."""
    find_instances = context.index.coverage.instances
    shapes: dict[Bundle, Shape] = {}
    polls = {poll.place for poll in analysis.polls}
    for fold in analysis.folds:
        reason = why_no_gain(fold, context.costs) or _why_calls_are_unfit(context, fold)
        found = {} if reason else dict(_bundles_for(context, fold, context.declined))
        if found and fold.loop and fold.place in polls:
            reason, found = _POLLS, {}
        if reason:
            context.declined.append(Declined(Bundle.kind, fold.calls, fold.place, reason))
        shapes.update(found)
    alone = {bundle: find_instances([bundle]) for bundle in shapes}
    ranked = sorted(shapes, key=lambda bundle: -_saved(alone[bundle]))
    chosen = [bundle for bundle in ranked if not shapes[bundle].has_callee_loop]
    saved = _saved(find_instances(chosen))
    for wide in reversed([bundle for bundle in ranked if bundle not in chosen]):
        with_it = _saved(find_instances([wide, *chosen]))
        if with_it - saved > _WORTH_WIDENING * sum(len(i.calls) for i in alone[wide]):
            chosen, saved = [wide, *chosen], with_it
    return {
        bundle: Candidate(shapes[bundle], _saved(alone[bundle]))
        for bundle in chosen
        if _saved(alone[bundle]) >= LEAST_SAVED
    }


def that_pay(context: Context, candidates: dict[Bundle, Candidate]) -> dict[Bundle, Candidate]:
    """Declines the bundles that save transitions but no time, and returns the others."""
    kept = dict(candidates)
    for bundle, share in zip(candidates, simulate_bundles(context, list(candidates)), strict=True):
        if share.saved >= LEAST_SAVED and not context.pays(share):
            place = Frame(bundle.function, bundle.file, bundle.line)
            context.declined.append(Declined(Bundle.kind, bundle.calls, place, WITHIN_NOISE))
            del kept[bundle]
    return kept


def suggest_bundles(context: Context, candidates: dict[Bundle, Candidate]) -> list[Suggestion]:
    """Returns a suggestion for each candidate that saves enough, the greatest gain first.

    The order of the bundles also decides which of them gets a call. So they are simulated once to
    find the order, and again in that order to find each one's saving.
    """
    unranked = dict(zip(candidates, simulate_bundles(context, list(candidates)), strict=True))
    worthwhile = [bundle for bundle, share in unranked.items() if share.saved >= LEAST_SAVED]
    order = sorted(worthwhile, key=lambda bundle: -context.time_saved(unranked[bundle]))
    return [
        _suggestion(context, bundle, share, candidates[bundle].shape)
        for bundle, share in zip(order, simulate_bundles(context, order), strict=True)
        if share.graphs
    ]


def _suggestion(context: Context, bundle: Bundle, share: Share, shape: Shape) -> Suggestion:
    share, alone = map(context.scale.share, [share, *simulate_bundles(context, [bundle])])
    calls, gain = share.saved + share.graphs, context.saving(share)
    return Suggestion(
        replace(bundle, transitions_saved=share.saved),
        f"{infer_formula(shape).expression}: {calls:,} transitions become {share.graphs:,}",
        explain_bundle(bundle.function, calls, share.graphs),
        saving=gain,
        transitions_saved_alone=alone.saved,
        gain=gain,
    )


def _saved(instances: list[Instance]) -> int:
    return sum(len(instance.calls) - 1 for instance in instances)


def why_no_gain(fold: Fold, costs: Costs) -> str:
    """Returns why no bundle would save time here, whatever the arguments are, or ""."""
    if fold.gap_ns > costs.close_ns:
        return f"the program works or waits for {fold.gap_ns / 1000:,.0f} µs between the calls"
    passes = fold.shape.passes
    longer = sum(len(done) > 1 for done in passes)
    if not fold.loop and longer < _SELDOM * len(passes):
        return f"a mostly false branch: a second call follows {longer:,} times in {len(passes):,}"
    return ""


def _why_calls_are_unfit(context: Context, fold: Fold) -> str:
    if refused := [name for name in fold.calls if name not in context.knowledge.profiles]:
        return f"{refused[0]} never entered the enclave"
    profiles = [context.knowledge.profiles[name] for name in fold.calls]
    if (work := min(profile.work_ns for profile in profiles)) > 10 * context.costs.close_ns:
        return f"each call works or blocks for {work / 1000:,.0f} µs or more"
    return ""


def _bundles_for(
    context: Context, fold: Fold, declined: list[Declined]
) -> Iterator[tuple[Bundle, Shape]]:
    """Yields the bundles for a fold, or if it has no graph as a whole, those for its parts."""
    found = False
    for alternatives in _shapes_to_try(fold):
        for shape in alternatives:
            try:
                bundle = _bundle(context.index, fold, shape)
            except UnfoldableError as error:
                reason = str(error)
            else:
                yield bundle, shape
                found = True
                break
    if found:
        return
    reason = f"not the whole {fold.kind}: {reason}"
    declined.append(Declined(Bundle.kind, fold.calls, fold.place, reason))
    for part in _smaller_folds(context, fold):
        if not why_no_gain(part, context.costs):
            yield from _bundles_for(context, part, [])


def _shapes_to_try(fold: Fold) -> Iterator[list[Shape]]:
    """Yields lists of alternative shapes. In each list, the first that has a graph is bundled."""
    shape, loop = fold.shape, fold.loop
    if loop is None:
        yield [shape]
        return
    at = shape.terms.index(loop)
    # The alternatives are the whole shape, everything up to the end of the loop, the loop with the
    # term before it, and the loop alone.
    spans = [(0, len(shape.terms)), (0, at + 1), (max(at - 1, 0), at + 1), (at, at + 1)]
    yield [shape.only(shape.terms[start:end]) for start, end in dict.fromkeys(spans)]
    # In a loop over callbacks, only some callbacks may have loops of their own. The rounds without
    # an inner loop can then share a graph.
    flat = [done for done in shape.inside(loop).passes if not any(term.is_loop for term in done)]
    if shape.has_callee_loop and len(flat) > 1:
        terms = [term for term in loop.body.terms if any(term in done for done in flat)]
        narrow = Term(loop.path, "", loop.visit, Body(terms))
        flat_ids = {id(done) for done in flat}
        runs = ([r for r in rounds(done, loop) if id(r) in flat_ids] for done in shape.passes)
        yield [Shape([narrow], [{narrow: run} for run in runs if run])]


def _smaller_folds(context: Context, fold: Fold) -> Iterator[Fold]:
    """Yields the parts to try when a fold has no graph as a whole.

    A loop's parts are the sequences in its body. A sequence is cut, from left to right, into the
    longest parts that have a graph.
    """
    shape = fold.shape
    if fold.loop:
        inner = find_folds(shape.inside(fold.loop), context.costs)
        yield from (part for part in inner if not part.loop)
        return
    terms, start = shape.terms, 0
    for end in range(1, len(terms) + 1):
        can_grow = end < len(terms) and _has_graph(
            context.index, shape.only(terms[start : end + 1])
        )
        if not can_grow:
            if 1 < end - start < len(terms):
                part = shape.only(terms[start:end])
                yield replace(fold, shape=part, place=part.frame)
            start = end


def _has_graph(index: TraceIndex, shape: Shape) -> bool:
    try:
        build_graph(index, shape)
    except UnfoldableError:
        return False
    return True


def _bundle(index: TraceIndex, fold: Fold, shape: Shape) -> Bundle:
    steps = build_graph(index, shape)
    function, file, line = fold.place
    return Bundle(steps=steps, function=function, file=file, line=line, assumes=_assumptions(steps))


def _assumptions(steps: tuple[Step, ...]) -> tuple[str, ...]:
    assumes = list(BUNDLE_ASSUMES)
    if any(isinstance(step, ForEach) and not step.count for step in walk(steps)):
        assumes.append("the host knows the number of rounds before the first call")
    if any(isinstance(step, If) and not step.test for step in walk(steps)):
        assumes.append("the host knows which optional calls it needs before the first call")
    if any(isinstance(step, If) and step.test for step in walk(steps)):
        assumes.append("the program's own conditions are the tests that the trace showed")
    return tuple(assumes)
