"""Ranks the suggestions, and makes a plan of them."""

from collections import Counter
from dataclasses import replace

from callfold.analyzer import Analysis, analyze
from callfold.errors import CallfoldError
from callfold.store import Plan
from callfold.store.coverage import cache_hits, find_instances, only_interface
from callfold.suggest.advice import Advice, Declined
from callfold.suggest.bundles import suggest_bundles
from callfold.suggest.memos import suggest_memos


def suggest(analysis: Analysis) -> Advice:
    """The plan is for the interface that has the most calls."""
    busiest = Counter(call.function.enclave for call in analysis.trace.calls).most_common()
    layout = next((enclave.layout for enclave, _ in busiest if enclave.layout), None)
    if layout is None:
        raise CallfoldError("suggestions need the calls' arguments: record with an --edl that fits")
    trace = only_interface(analysis.trace, layout.digest)
    if trace is not analysis.trace:
        analysis = analyze(trace, analysis.costs)

    declined: list[Declined] = []
    ranked = suggest_bundles(analysis, declined)
    for memo in suggest_memos(analysis, layout, declined):
        # Slotted in, not sorted: the order of the bundles is settled.
        smaller = (
            n for n, s in enumerate(ranked) if s.predicted_ns_saved < memo.predicted_ns_saved
        )
        ranked.insert(next(smaller, len(ranked)), memo)
    ranked = [replace(s, rewrite=replace(s.rewrite, id=n)) for n, s in enumerate(ranked, 1)]
    plan = Plan(layout.digest, tuple(suggestion.rewrite for suggestion in ranked))

    instances = find_instances(trace, plan.bundles)
    bundled = {call for instance in instances for call in instance.calls}
    hits = sum(1 for memo in plan.memos for _ in cache_hits(memo, trace.calls, bundled))
    unique = {(d.kind, d.place, d.reason): d for d in declined}
    return Advice(plan, ranked, list(unique.values()), len(bundled) - len(instances) + hits)
