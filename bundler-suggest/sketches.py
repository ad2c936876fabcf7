"""Advice for a trace with no arguments: where a bundle is worth a look, and what it could save."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import median_low

from callfold.analyzer import Fold, Survey
from callfold.analyzer.folds import call_gaps
from callfold.analyzer.shapes import calls_in
from callfold.store import Bundle, Call
from callfold.store.plan import CallStep
from callfold.suggest.advice import LEAST_SAVED, Advice, Declined, Suggestion, total
from callfold.suggest.bundles import BUNDLE_ASSUMES, objection
from callfold.suggest.pricing import bundling_gain
from callfold.suggest.wording import explain_bundle

_BLIND = "the arguments, which were not recorded, allow a graph"


def sketch(analysis: Survey) -> Advice:
    declined: list[Declined] = []
    ranked = sorted(_sketches(analysis, declined), key=lambda s: -s.predicted_ns_saved)
    saved = total(suggestion.gain for suggestion in ranked)
    return Advice(None, ranked, declined, whole=saved, by_patch=saved)


def _sketches(analysis: Survey, declined: list[Declined]) -> Iterator[Suggestion]:
    claimed: set[Call] = set()
    for fold in _close_folds(analysis, declined):
        runs = [run for run in _runs(fold) if claimed.isdisjoint(run)]
        calls = sum(call.weight for run in runs for call in run)
        graphs = sum(run[0].weight for run in runs)
        if (saved := calls - graphs) >= LEAST_SAVED:
            claimed.update(call for run in runs for call in run)
            bundle = Bundle(
                steps=tuple(CallStep(name, 0) for name in fold.calls),
                assumes=(*BUNDLE_ASSUMES, _BLIND),
                transitions_saved=saved,
                **fold.place._asdict(),
            )
            yield Suggestion(
                bundle,
                f"{fold.formula.expression}: {calls:,} transitions could become {graphs:,}",
                explain_bundle(fold.place.function, calls, graphs),
                bundling_gain(calls, graphs, analysis.costs),
                transitions_saved_alone=saved,
            )


def _close_folds(analysis: Survey, declined: list[Declined]) -> Iterator[Fold]:
    # One that swallows its callees' loops would hide them, and is far less likely to be possible.
    for fold in sorted(analysis.folds, key=lambda fold: fold.shape.has_callee_loop):
        if not (reason := objection(fold, analysis.costs)):
            yield fold
            continue
        declined.append(Declined(Bundle.kind, fold.calls, fold.place, reason))
        body = fold.shape.inside(fold.loop) if fold.loop else None
        if body and (gaps := call_gaps(body)):  # each round may still be one graph
            one = replace(fold, kind="sequence", shape=body, loop=None, gap_ns=median_low(gaps))
            yield from [one] * (not objection(one, analysis.costs))


def _runs(fold: Fold) -> Iterator[list[Call]]:
    for done in fold.shape.passes:
        calls = list(calls_in(done))
        if len(calls) > 1 and all(call.is_root for call in calls):
            yield calls
