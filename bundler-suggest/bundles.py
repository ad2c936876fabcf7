"""Chooses the bundles: a graph for each pattern that can have one, and no call in two."""

from collections.abc import Iterator
from dataclasses import replace

from callfold.analyzer import Costs, Fold, Survey
from callfold.analyzer.folds import find_folds
from callfold.analyzer.formulas import infer_formula
from callfold.analyzer.shapes import Body, Shape, Term, rounds
from callfold.store import Bundle
from callfold.store.coverage import Instance
from callfold.store.plan import ForEach, If, Step, walk
from callfold.store.recorded import Recorded
from callfold.suggest.advice import LEAST_SAVED, Declined, Suggestion
from callfold.suggest.case import Case
from callfold.suggest.graphs import UnfoldableError, build_graph
from callfold.suggest.pricing import bundling_gain
from callfold.suggest.wording import explain_bundle

# A bundle that swallows its callees' loops moves far more code. It must save this share more.
_WORTH_WIDENING = 0.25
_SELDOM = 0.25
_POLLS = "it polls, and what it waits for would not come while a graph spins"
BUNDLE_ASSUMES = (
    "the untrusted code between these calls can move before or after them",
    "no result decides an argument, or whether a call follows, except as the steps say",
)


def suggest_bundles(analysis: Survey, case: Case) -> list[Suggestion]:
    find_instances = case.recorded.coverage.instances
    shapes: dict[Bundle, Shape] = {}
    polls = {poll.place for poll in analysis.polls}
    for pattern in analysis.folds:
        reason = objection(pattern, case.costs) or _slow_call(case, pattern)
        found = {} if reason else dict(_candidates(case, pattern, case.declined))
        if found and pattern.loop and pattern.place in polls:
            reason, found = _POLLS, {}
        if reason:
            case.declined.append(Declined(Bundle.kind, pattern.calls, pattern.place, reason))
        shapes.update(found)
    alone = {bundle: find_instances([bundle]) for bundle in shapes}
    ranked = sorted(shapes, key=lambda bundle: -_saved(alone[bundle]))
    chosen = [bundle for bundle in ranked if not shapes[bundle].has_callee_loop]
    saved = _saved(find_instances(chosen))
    for wide in reversed([bundle for bundle in ranked if bundle not in chosen]):
        with_it = _saved(find_instances([wide, *chosen]))
        if with_it - saved > _WORTH_WIDENING * sum(len(i.calls) for i in alone[wide]):
            chosen, saved = [wide, *chosen], with_it

    # The plan lists them by gain, and its order decides which one gets a call: settle both.
    first = _price(case, chosen, shapes, alone)
    worthwhile = [
        bundle for bundle in first if first[bundle].rewrite.transitions_saved >= LEAST_SAVED
    ]
    order = sorted(worthwhile, key=lambda bundle: -first[bundle].predicted_ns_saved)
    return list(_price(case, order, shapes, alone).values())


def _price(
    case: Case,
    bundles: list[Bundle],
    shapes: dict[Bundle, Shape],
    alone: dict[Bundle, list[Instance]],
) -> dict[Bundle, Suggestion]:
    instances = case.recorded.coverage.instances(bundles)
    priced = {}
    for bundle in bundles:
        if own := [instance for instance in instances if instance.bundle is bundle]:
            calls, saved = sum(len(instance.calls) for instance in own), _saved(own)
            expression = infer_formula(shapes[bundle]).expression
            priced[bundle] = Suggestion(
                replace(bundle, transitions_saved=saved),
                f"{expression}: {calls:,} transitions become {len(own):,}",
                explain_bundle(bundle.function, calls, len(own)),
                bundling_gain(calls, len(own), case.costs),
                transitions_saved_alone=_saved(alone[bundle]),
            )
    return priced


def _saved(instances: list[Instance]) -> int:
    return sum(len(instance.calls) - 1 for instance in instances)


def objection(pattern: Fold, costs: Costs) -> str:
    """Why no bundle would gain here, whatever the arguments are."""
    if pattern.gap_ns > costs.close_ns:
        return f"the program works or waits for {pattern.gap_ns / 1000:,.0f} µs between the calls"
    passes = pattern.shape.passes
    longer = sum(len(done) > 1 for done in passes)
    if not pattern.loop and longer < _SELDOM * len(passes):
        return f"a mostly false branch: a second call follows {longer:,} times in {len(passes):,}"
    return ""


def _slow_call(case: Case, pattern: Fold) -> str:
    habits = [case.knowledge.habits[name] for name in pattern.calls]
    if (work := min(habit.work_ns for habit in habits)) > 10 * case.costs.close_ns:
        return f"each call works or blocks for {work / 1000:,.0f} µs or more"
    return ""


def _candidates(
    case: Case, pattern: Fold, declined: list[Declined]
) -> Iterator[tuple[Bundle, Shape]]:
    found = False
    for attempts in _attempts(pattern):
        for shape in attempts:
            try:
                yield _bundle(case.recorded, pattern, shape), shape
            except UnfoldableError as error:
                reason = str(error)
            else:
                found = True
                break
    if found:
        return
    reason = f"not the whole {pattern.kind}: {reason}"
    declined.append(Declined(Bundle.kind, pattern.calls, pattern.place, reason))
    for part in _parts(case, pattern):
        if not objection(part, case.costs):
            yield from _candidates(case, part, [])


def _attempts(pattern: Fold) -> Iterator[list[Shape]]:
    """Lists of shapes to try in turn, each smaller than the last."""
    shape, loop = pattern.shape, pattern.loop
    if loop is None:
        yield [shape]
        return
    at = shape.terms.index(loop)
    spans = [(0, len(shape.terms)), (0, at + 1), (max(at - 1, 0), at + 1), (at, at + 1)]
    yield [shape.only(shape.terms[start:end]) for start, end in dict.fromkeys(spans)]
    # A loop over callbacks: the rounds that have no loop of their own can go together.
    plain = [one for one in shape.inside(loop).passes if not any(term.is_loop for term in one)]
    if shape.has_callee_loop and len(plain) > 1:
        terms = [term for term in loop.body.terms if any(term in one for one in plain)]
        narrow = Term(loop.path, "", loop.visit, Body(terms))
        kept = {id(one) for one in plain}
        runs = ([one for one in rounds(done, loop) if id(one) in kept] for done in shape.passes)
        yield [Shape([narrow], [{narrow: run} for run in runs if run])]


def _parts(case: Case, pattern: Fold) -> Iterator[Fold]:
    """What may still fold when the whole does not."""
    shape = pattern.shape
    if pattern.loop:
        inner = find_folds(shape.inside(pattern.loop), case.costs)
        yield from (part for part in inner if not part.loop)
        return
    start = 0
    for end in range(2, len(shape.terms) + 2):
        if end > len(shape.terms) or not _folds(case.recorded, shape.only(shape.terms[start:end])):
            if 1 < end - 1 - start < len(shape.terms):
                part = shape.only(shape.terms[start : end - 1])
                yield replace(pattern, shape=part, place=part.frame)
            start = end - 1


def _folds(recorded: Recorded, shape: Shape) -> bool:
    try:
        build_graph(recorded, shape)
    except UnfoldableError:
        return False
    return True


def _bundle(recorded: Recorded, pattern: Fold, shape: Shape) -> Bundle:
    steps = build_graph(recorded, shape)
    function, file, line = pattern.place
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
