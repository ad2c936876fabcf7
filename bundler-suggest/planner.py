"""Ranks the suggestions, and makes a plan of them."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from callfold.analyzer.survey import Survey, survey
from callfold.edl import Layout
from callfold.progress import Progress, silently
from callfold.store import Enclave, Plan, Rewrite, Switchless, Trace
from callfold.store.coverage import only_interface
from callfold.store.heap import without_collection
from callfold.store.recorded import Recorded
from callfold.suggest.advice import Advice, Declined, Saving, Suggestion, total
from callfold.suggest.bundles import suggest_bundles
from callfold.suggest.case import Case
from callfold.suggest.habits import find_habits
from callfold.suggest.knowledge import Knowledge
from callfold.suggest.observed import Observations
from callfold.suggest.patching import for_patching
from callfold.suggest.preloads import suggest_preloads
from callfold.suggest.sketches import sketch
from callfold.suggest.source import SourceEffects
from callfold.suggest.switchless import suggest_switchless
from callfold.suggest.wording import describe


def busiest_enclave(trace: Trace) -> Enclave | None:
    """Of those whose interface is known. A plan is for that interface."""
    calls = Counter(call.function.enclave for call in trace.calls)
    known = [enclave for enclave in trace.enclaves if enclave.layout]
    return max(known, key=calls.__getitem__, default=None)


def suggest(
    analysis: Survey,
    derive: Callable[[Layout], SourceEffects] | None = None,
    progress: Progress = silently,
) -> Advice:
    """`derive` gives what the enclave's source says of an interface."""
    enclave = busiest_enclave(analysis.trace)
    if not (enclave and enclave.layout):
        advice = sketch(analysis)
        return replace(advice, suggestions=_numbered(advice.suggestions))
    layout, source = enclave.layout, derive(enclave.layout) if derive else None
    trace = only_interface(analysis.trace, layout.digest)
    if trace is not analysis.trace:
        analysis = survey(trace, analysis.costs)
    with without_collection():
        progress("looking at each call")
        recorded = Recorded(trace)
        habits = find_habits(recorded, analysis.costs)
        observations = Observations(recorded, layout, habits, analysis.repeats)
        knowledge = Knowledge(layout, enclave.hints, habits, observations, source)
        return _advise(analysis, Case(recorded, knowledge, analysis.costs), enclave, progress)


def _advise(analysis: Survey, case: Case, enclave: Enclave, progress: Progress) -> Advice:
    has_runtime, knowledge = enclave.runtime_ecall is not None, case.knowledge
    progress("trying queues and caches")
    preloads = suggest_preloads(case, has_runtime=has_runtime)
    preloads += suggest_switchless(case, analysis.short_calls, preloads)
    progress("trying bundles")
    bundles = suggest_bundles(analysis, case)
    progress("adding up")
    priced = list(_priced(case, preloads, [bundle.rewrite for bundle in bundles]))
    ranked = list(bundles)
    for suggestion in priced:
        # Slotted in, not sorted: the order of the bundles is settled.
        gain = suggestion.gain.predicted_ns
        smaller = (n for n, other in enumerate(ranked) if other.gain.predicted_ns < gain)
        ranked.insert(next(smaller, len(ranked)), suggestion)
    ranked = _numbered(ranked)
    rewrites = [suggestion.rewrite for suggestion in ranked]
    on = case.simulate([rewrite for rewrite in preloads if rewrite.enabled])
    own = (c.name for n, c in enumerate(knowledge.layout.ecalls) if n != enclave.runtime_ecall)
    return Advice(
        replace(case.plan(rewrites), patching=for_patching(analysis, case, rewrites)),
        ranked,
        _unrepeated(case.declined, case.plan(rewrites)),
        whole=total(Saving(s.rewrite.transitions_saved, s.predicted_ns_saved) for s in ranked),
        by_patch=total(suggestion.gain for suggestion in bundles),
        by_preload=total(suggestion.gain for suggestion in priced),
        enabled=total(Saving(share.saved, case.time_saved(share)) for share in on.shares),
        contradictions=list(knowledge.contradictions()),
        unseen=[name for name in own if name not in knowledge.habits],
        needs_runtime=not has_runtime and any(rewrite.kind != "memoize" for rewrite in rewrites),
        underived=knowledge.underived(),
    )


def _priced(
    case: Case, preloads: Sequence[Rewrite], bundles: Sequence[Rewrite]
) -> Iterator[Suggestion]:
    shares = case.simulate(preloads).shares
    in_whole = case.simulate([*preloads, *bundles]).shares if preloads and bundles else shares
    for rewrite, share, rest in zip(preloads, shares, in_whole, strict=False):
        alone = share.saved
        if len(preloads) > 1 and not isinstance(rewrite, Switchless):
            alone = case.simulate([rewrite]).shares[0].saved
        yield Suggestion(
            replace(
                rewrite, transitions_saved=rest.saved, transitions_saved_by_preload=share.saved
            ),
            *describe(rewrite, share, case.knowledge.habits),
            predicted_ns_saved=case.time_saved(rest),
            transitions_saved_alone=alone,
            predicted_ns_saved_by_preload=case.time_saved(share),
            crossings_saved=share.hot.total(),
        )


def _numbered(ranked: Sequence[Suggestion]) -> list[Suggestion]:
    return [replace(s, rewrite=replace(s.rewrite, id=n)) for n, s in enumerate(ranked, 1)]


def _unrepeated(declined: Sequence[Declined], plan: Plan) -> list[Declined]:
    """A call that gets a cache in one way need not hear that it gets none in another."""
    cached = plan.caches
    unique: dict[object, Declined] = {}
    for one in declined:
        if one.kind == "bundle":
            unique.setdefault((one.place, one.reason), one)
        elif one.kind not in ("memoize", "prefetch") or one.calls[0] not in cached:
            unique.setdefault((one.kind, *one.calls), one)
    return list(unique.values())
