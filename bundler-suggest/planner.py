"""Chooses the rewrites for a trace, ranks them, and makes a plan of them.

The planner first collects what is known of each call (`facts/`). It then chooses the rewrites that
work by preload: the queue and the caches together, then the OCalls that need no exit, and
switchless calls for the transitions that remain. Bundles are chosen next, and the patcher judges
each against the program's source. Every saving comes from simulating the rewrites over the trace.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from callfold.analyzer import Costs
from callfold.analyzer.metrics.totals import count_totals
from callfold.analyzer.survey import Survey, survey
from callfold.edl import Layout
from callfold.garbage_collector import without_collection
from callfold.paths import source_digest
from callfold.predict.coverage import only_enclaves
from callfold.predict.trace_index import TraceIndex
from callfold.progress import Progress, silently
from callfold.store import Bundle, Enclave, Plan, Rewrite, Switchless, Trace, vouch
from callfold.store.plan.plan import first_loop
from callfold.store.trace.call_table import CallTable
from callfold.suggest.advice import Advice, Declined, Saving, Suggestion
from callfold.suggest.context import Context
from callfold.suggest.facts.cacheability import Knowledge
from callfold.suggest.facts.call_profile import find_profiles
from callfold.suggest.facts.idle_roles import without_idle_inputs, without_idle_outputs
from callfold.suggest.facts.observed import Observations
from callfold.suggest.ledger import Ledger
from callfold.suggest.missing_hints.line_savings import find_missing_hints
from callfold.suggest.patch import SourceOptions
from callfold.suggest.patch_verdicts import Patcher
from callfold.suggest.remaining import all_remaining, find_remaining
from callfold.suggest.rewrites.bundle.bundle import find_bundles, suggest_bundles, that_pay
from callfold.suggest.rewrites.bundle.estimates import estimate_bundles
from callfold.suggest.rewrites.ocalls.hot import suggest_hot_ocalls
from callfold.suggest.rewrites.ocalls.without_exit import suggest_ocall_folds
from callfold.suggest.rewrites.patch_only.patch_section import other_loops, patching_for_plan
from callfold.suggest.rewrites.queue_and_caches import suggest_preloads
from callfold.suggest.rewrites.switchless import suggest_switchless
from callfold.suggest.scaling import Scale, transitions_by_function
from callfold.suggest.source import SourceEffects
from callfold.suggest.wording import describe


class Whole(NamedTuple):
    """The long trace from whose windows a plan is made."""

    table: CallTable
    stale: Collection[str]  # the ECalls whose caches went stale outside the windows


def busiest_enclave(trace: Trace) -> Enclave | None:
    """Returns the enclave that the plan is for, or None if no enclave's interface is known.

    That is the busiest instance of the enclave file with the most calls. The plan also covers the
    other instances of that file.
    """
    calls = _calls_that_entered(trace)
    known = [enclave for enclave in trace.enclaves if enclave.layout]
    by_file: Counter[object] = Counter()
    for enclave in known:
        by_file[_file_and_interface(enclave)] += calls[enclave]
    return max(known, key=lambda e: (by_file[_file_and_interface(e)], calls[e]), default=None)


def _calls_that_entered(trace: Trace) -> Counter[Enclave]:
    """Counts each enclave's calls, except those that the uRTS refused.

    A call with the id of a destroyed enclave is refused, and the trace files it under an enclave
    that never existed.
    """
    calls: Counter[Enclave] = Counter()
    for function, n in transitions_by_function(trace.table).items():
        calls[function.enclave] += n
    return calls


def _file_and_interface(enclave: Enclave) -> object:
    """Returns a key that is equal for the enclaves that can share a plan.

    The interface alone is not enough: two files built from one EDL may hold different code.
    """
    return enclave.identity, enclave.layout.digest if enclave.layout else None


def suggest(
    analysis: Survey,
    derive: Callable[[Layout], SourceEffects | None] | None = None,
    progress: Progress = silently,
    host: SourceOptions | None = None,
    vouches: Sequence[str] = (),
    *,
    whole: Whole | None = None,
) -> Advice:
    """Returns the suggestions and the plan for an analysed trace.

    `derive` reads the effects of an interface's ECalls from the enclave's source. `host` says where
    to look for the program's source. Each of `vouches` is an `[ID:]NAME`, as `--vouch` takes it.
    If the analysis is only of windows, the figures are scaled to `whole`.
    """
    windows, table = analysis.trace.table, (whole or analysis.trace).table
    enclave = busiest_enclave(analysis.trace)
    if not (enclave and enclave.layout):
        scale = Scale.between(table, windows, lambda _: True) if whole else Scale()
        advice = estimate_bundles(analysis, scale)
        return replace(
            advice,
            suggestions=_numbered(advice.suggestions),
            cost=_cost(table, analysis.costs),
            remaining=all_remaining(table),
            estimated_from=len(windows) if whole else 0,
        )
    layout, trace = enclave.layout, without_idle_outputs(analysis.trace, enclave)
    source = derive(layout) if derive and trace is analysis.trace else None
    if source:
        trace = without_idle_inputs(trace, enclave, source)
    if trace is not analysis.trace:
        return suggest(survey(trace, analysis.costs), derive, progress, host, vouches, whole=whole)
    other_files = {
        other.identity
        for other in _calls_that_entered(analysis.trace)
        if other.layout and other.layout.digest == layout.digest
    } - {enclave.identity}
    planned = _file_and_interface(enclave)
    trace = only_enclaves(analysis.trace, lambda other: _file_and_interface(other) == planned)
    if trace is not analysis.trace:
        analysis = survey(trace, analysis.costs)
    scale = Scale()
    if whole:
        ids = {each.id for each in trace.enclaves}
        scale = Scale.between(table, windows, lambda function: function.enclave.id in ids)
    with without_collection():
        progress("looking at each call")
        index = TraceIndex(trace)
        profiles = find_profiles(index, analysis.costs)
        stale = whole.stale if whole else ()
        observations = Observations(index, layout, profiles, analysis.repeats, stale)
        knowledge = Knowledge(layout, enclave.hints, profiles, observations, source)
        cost = _cost(table, analysis.costs)
        context = Context(index, knowledge, analysis.costs, scale=scale, cost=cost)
        progress("trying queues and caches")
        preloads = suggest_preloads(context, has_runtime=enclave.runtime_ecall is not None)
        progress("trying OCalls")
        preloads += suggest_ocall_folds(context, preloads)
        preloads += suggest_switchless(context, analysis.short_calls, preloads)
        preloads += suggest_hot_ocalls(context, preloads)
        preloads = _without_net_loss(context, preloads)
        progress("trying bundles")
        patcher = Patcher(context, host, preloads, progress)
        bundles, loops = _choose_bundles(analysis, context, patcher)
        progress("adding up")
        ranked = _ranked(context, preloads, bundles)
        rewrites = [suggestion.rewrite for suggestion in ranked]
        patching = patching_for_plan(context, rewrites, loops, source.files if source else ())
        patching = replace(patching, other_enclaves=len(other_files))
        plan = _apply_vouches(replace(context.plan(rewrites), patching=patching), vouches, patcher)
        plan = replace(plan, host_sources=_host_sources(context, plan))
        advice = _advice(context, enclave, plan, ranked, table)
        progress("trying more hints")
        return replace(
            advice,
            missing_hints=find_missing_hints(context, advice.suggestions),
            estimated_from=len(windows) if whole else 0,
        )


def _cost(table: CallTable, costs: Costs) -> Saving:
    totals = count_totals(table, costs)
    return Saving(totals.transitions, totals.transitions_ns)


def _without_net_loss(context: Context, preloads: list[Rewrite]) -> list[Rewrite]:
    """Declines the rewrites that are on, if together they do not even pay for the engine."""
    enabled = [rewrite for rewrite in preloads if rewrite.enabled]
    if sum(map(context.time_saved, context.simulate(enabled).shares)) > 0:
        return preloads
    for rewrite in enabled:
        context.decline_whole(rewrite, "it saves less than the engine adds to the other calls")
    return [rewrite for rewrite in preloads if not rewrite.enabled]


def _host_sources(context: Context, plan: Plan) -> dict[str, str]:
    holds = any(hazards.held for hazards in plan.patching.hazards.values())
    if not (holds or any(rewrite.moves_ocalls for rewrite in plan.suggestions)):
        return {}
    return {str(path): source_digest(path) for path in context.knowledge.ocall_facts.host_files}


def _choose_bundles(
    analysis: Survey, context: Context, patcher: Patcher
) -> tuple[list[Suggestion], list[Bundle]]:
    """Returns the suggested bundles, and the other loops that a patch may still bundle."""
    candidates = find_bundles(analysis, context)
    loops = other_loops(analysis, context, list(candidates))
    verdicts = patcher.judge([*candidates, *loops])
    kept = {b: verdict for b, verdict in verdicts.items() if isinstance(verdict, Bundle)}
    # Where the patcher found a graph in the source, the trace's reason against one is dropped.
    judged = {(b.function, b.line) for b in kept.values() if b.is_judged}
    context.declined[:] = [
        d
        for d in context.declined
        if d.kind != Bundle.kind or (d.place.function, d.place.line) not in judged
    ]
    context.declined.extend(v for v in verdicts.values() if isinstance(v, Declined))
    accepted = that_pay(context, {kept[b]: each for b, each in candidates.items() if b in kept})
    suggested = suggest_bundles(context, accepted)
    taken = {(s.rewrite.function, s.rewrite.line) for s in suggested}
    # These loops lost their calls to another bundle in the simulation. They stay in the plan,
    # because that other bundle may end up not being patched.
    displaced = {
        (bundle.function, bundle.line): replace(
            bundle, transitions_saved=context.scale.count(candidate.saved_alone)
        )
        for bundle, candidate in accepted.items()
        if first_loop(bundle) and bundle.line and (bundle.function, bundle.line) not in taken
    }
    others = [*displaced.values(), *(kept[loop] for loop in loops if loop in kept)]
    return suggested, list(map(patcher.recounted, others))


def _apply_vouches(plan: Plan, vouches: Sequence[str], patcher: Patcher) -> Plan:
    def without_needless_vouches(rewrite: Rewrite) -> Rewrite:
        if isinstance(rewrite, Bundle) and not rewrite.is_judged:
            return rewrite  # its needs are unknown until the patcher has read its source
        return replace(rewrite, vouched=rewrite.vouched & {need.name for need in rewrite.needs})

    plan = vouch(plan, vouches).with_each(without_needless_vouches)
    # A bundle's note names the calls that its graph leaves out. Once an optional assumption is
    # vouched for, the patcher may find a graph that includes them.
    improvable = [
        rewrite
        for rewrite in plan.rewrites
        if isinstance(rewrite, Bundle) and rewrite.note
        if any(need.is_optional and need.name in rewrite.vouched for need in rewrite.needs)
    ]
    verdicts = patcher.judge(improvable)
    improved = {old: new for old, new in verdicts.items() if isinstance(new, Bundle)}
    return plan.with_each(lambda rewrite: improved.get(rewrite, rewrite))


def _ranked(
    context: Context, preloads: Sequence[Rewrite], bundles: list[Suggestion]
) -> list[Suggestion]:
    """Returns all the suggestions, numbered, the greatest gain first."""
    ranked = list(bundles)
    for suggestion in _preload_suggestions(context, preloads):
        # Sorting could reorder the bundles, whose order decides which of them gets a call.
        gain = suggestion.gain.total_ns
        smaller = (n for n, other in enumerate(ranked) if other.gain.total_ns < gain)
        ranked.insert(next(smaller, len(ranked)), suggestion)
    return _numbered(ranked)


def _advice(
    context: Context, enclave: Enclave, plan: Plan, ranked: Sequence[Suggestion], table: CallTable
) -> Advice:
    """Gives each suggestion its final rewrite from the plan, and its part of the plan's saving."""
    has_runtime, knowledge = enclave.runtime_ecall is not None, context.knowledge
    ledger = Ledger(context, plan)
    suggestions = [
        _with_saving(context, replace(suggestion, rewrite=rewrite), ledger)
        for suggestion, rewrite in zip(ranked, plan.suggestions, strict=True)
    ]
    plan = replace(plan, suggestions=tuple(suggestion.rewrite for suggestion in suggestions))
    ecalls = (c.name for n, c in enumerate(knowledge.layout.ecalls) if n != enclave.runtime_ecall)
    uses_runtime = any(rewrite.kind != "memoize" for rewrite in plan.suggestions)
    return Advice(
        plan,
        suggestions,
        _without_redundant(context.declined, plan),
        whole=ledger.whole,
        by_patch=ledger.by_patch,
        by_preload=ledger.by_preload,
        enabled=ledger.enabled,
        contradictions=list(knowledge.contradictions()),
        unseen=[name for name in ecalls if name not in knowledge.profiles],
        needs_runtime=uses_runtime and not has_runtime,
        underived=knowledge.underived(),
        cost=context.cost,
        remaining=find_remaining(context, plan, ledger, table),
    )


def _with_saving(context: Context, suggestion: Suggestion, ledger: Ledger) -> Suggestion:
    rewrite, summary = suggestion.rewrite, suggestion.summary
    saving = ledger.savings[rewrite.id]
    if share := ledger.standing.get(rewrite.id):
        summary, _ = describe(rewrite, share, _call_counts(context))
        suggestion = replace(suggestion, crossings_saved=share.hot.total())
    elif (taken := suggestion.gain.transitions - saving.transitions) > 0:
        summary += f"; other suggestions have the credit for {taken:,} of those saved"
    rewrite = replace(rewrite, transitions_saved=saving.transitions)
    return replace(suggestion, rewrite=rewrite, summary=summary, saving=saving)


def _call_counts(context: Context) -> dict[str, int]:
    profiles = context.knowledge.profiles.items()
    return {name: context.scale.calls(name, len(profile.calls)) for name, profile in profiles}


def _preload_suggestions(context: Context, preloads: Sequence[Rewrite]) -> Iterator[Suggestion]:
    for rewrite, share in zip(preloads, context.estimate(preloads), strict=True):
        gain, alone = context.saving(share), share.saved
        if len(preloads) > 1 and not isinstance(rewrite, Switchless):
            alone = context.estimate([rewrite])[0].saved
        yield Suggestion(
            replace(
                rewrite, transitions_saved=share.saved, transitions_saved_by_preload=share.saved
            ),
            *describe(rewrite, share, _call_counts(context)),
            saving=gain,
            transitions_saved_alone=alone,
            gain=gain,
            crossings_saved=share.hot.total(),
        )


def _numbered(ranked: Sequence[Suggestion]) -> list[Suggestion]:
    return [replace(s, rewrite=replace(s.rewrite, id=n)) for n, s in enumerate(ranked, 1)]


def _without_redundant(declined: Sequence[Declined], plan: Plan) -> list[Declined]:
    """Drops repeated refusals, and refusals of a cache to a call that has one in the plan.

    For example, a getter that is prefetched is not also reported as declined for memoization.
    """
    cached = plan.caches
    unique: dict[object, Declined] = {}
    for refusal in declined:
        if refusal.kind == "bundle":
            unique.setdefault((refusal.place, refusal.reason), refusal)
        elif refusal.kind not in ("memoize", "prefetch") or refusal.calls[0] not in cached:
            unique.setdefault((refusal.kind, *refusal.calls), refusal)
    return list(unique.values())
