"""Estimates where a bundle is worth a look, for a trace that has no arguments.

Without arguments, nothing shows whether a graph is possible. So each estimate is the most that a
bundle could save, and no plan is made.
"""

from collections.abc import Iterator
from dataclasses import replace
from statistics import median_low

from callfold.analyzer import Fold, Survey
from callfold.analyzer.structure.folds import call_gaps
from callfold.analyzer.structure.shapes import calls_in
from callfold.store import Bundle, Call
from callfold.store.plan.plan import CallStep
from callfold.suggest.advice import LEAST_SAVED, Advice, Declined, Saving, Suggestion, total
from callfold.suggest.pricing import bundling_gain
from callfold.suggest.rewrites.bundle.bundle import BUNDLE_ASSUMES, why_no_gain
from callfold.suggest.scaling import Scale
from callfold.suggest.wording import explain_bundle

_ASSUMES_ARGUMENTS_FIT = "the arguments, which were not recorded, allow a graph"


def estimate_bundles(analysis: Survey, scale: Scale) -> Advice:
    declined: list[Declined] = []
    ranked = sorted(_estimates(analysis, scale, declined), key=lambda s: -s.predicted_ns_saved)
    saved = total(suggestion.gain for suggestion in ranked)
    return Advice(None, ranked, declined, whole=saved, by_patch=saved)


def _estimates(analysis: Survey, scale: Scale, declined: list[Declined]) -> Iterator[Suggestion]:
    claimed: set[Call] = set()
    for fold in _promising_folds(analysis, declined):
        runs = [run for run in _runs(fold) if claimed.isdisjoint(run)]
        calls = scale.count(sum(call.weight for run in runs for call in run))
        graphs = scale.count(sum(run[0].weight for run in runs))
        if (saved := calls - graphs) >= LEAST_SAVED:
            claimed.update(call for run in runs for call in run)
            bundle = Bundle(
                steps=tuple(CallStep(name, 0) for name in fold.calls),
                assumes=(*BUNDLE_ASSUMES, _ASSUMES_ARGUMENTS_FIT),
                transitions_saved=saved,
                **fold.place._asdict(),
            )
            gain = Saving(saved, bundling_gain(calls, graphs, analysis.costs))
            yield Suggestion(
                bundle,
                f"{fold.formula.expression}: {calls:,} transitions could become {graphs:,}",
                explain_bundle(fold.place.function, calls, graphs),
                saving=gain,
                transitions_saved_alone=saved,
                gain=gain,
            )


def _promising_folds(analysis: Survey, declined: list[Declined]) -> Iterator[Fold]:
    # A fold that includes its callees' loops comes last. It would otherwise claim their calls,
    # although it is far less likely to have a graph.
    for fold in sorted(analysis.folds, key=lambda fold: fold.shape.has_callee_loop):
        if not (reason := why_no_gain(fold, analysis.costs)):
            yield fold
            continue
        declined.append(Declined(Bundle.kind, fold.calls, fold.place, reason))
        body = fold.shape.inside(fold.loop) if fold.loop else None
        if body and (gaps := call_gaps(body)):
            # The loop as a whole gains nothing, but each of its rounds may still be one graph.
            one_round = replace(
                fold, kind="sequence", shape=body, loop=None, gap_ns=median_low(gaps)
            )
            if not why_no_gain(one_round, analysis.costs):
                yield one_round


def _runs(fold: Fold) -> Iterator[list[Call]]:
    """Yields the calls of each pass through the fold that one graph could replace."""
    for done in fold.shape.passes:
        calls = list(calls_in(done))
        if len(calls) > 1 and all(call.is_root for call in calls):
            yield calls
