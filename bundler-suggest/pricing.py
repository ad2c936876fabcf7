"""Turns the counts of a simulation into saved time: a prediction, never a measurement."""

from collections import Counter
from collections.abc import Mapping

from callfold.analyzer import Costs
from callfold.predict.shares import Share
from callfold.suggest.advice import Saving
from callfold.suggest.facts.call_profile import CallProfile

# A predicted time may be off by this share of the price of the transitions that it is about.
MODEL_ERROR = 0.25
WITHIN_NOISE = "folding would cost nearly as much as it saves, so the gain is within the noise"


def price_of_saved(share: Share, costs: Costs) -> float:
    """Returns the nanoseconds that the transitions take which one rewrite removes."""
    return (share.saved - share.saved_ocalls) * costs.ecall_ns + share.saved_ocalls * costs.ocall_ns


def time_saved(share: Share, profiles: Mapping[str, CallProfile], costs: Costs) -> float:
    """Returns the nanoseconds that one rewrite saves, net of what folding costs."""
    engine = costs.engine
    saved = price_of_saved(share, costs)
    # Like a deferred call, one that is made ahead passes the engine and gets a record in the log.
    saved -= share.bundled * (costs.graph_call_ns + engine.queued)
    saved -= costs.keeping_ns(share.output_bytes, share.most_output_bytes)
    saved -= share.engine_calls * engine.call + share.graphs * engine.graph
    saved -= share.misses * costs.cache_miss_ns + share.queued.total() * engine.queued
    for name, hits in share.hits.items():
        saved += hits * (profiles[name].work_ns - costs.cache_lookup_ns)
    for name, fetched in share.fetched.items():
        saved -= fetched * (profiles[name].work_ns + engine.fetched)
    for name, times in share.run_twice.items():
        saved -= times * (profiles[name].work_ns + engine.fetched)
    for name, hot in share.hot.items():
        saved += hot * (costs.crossing_ns(profiles[name].function.kind) - costs.hot_call_ns)
    return saved


def saving_of(share: Share, profiles: Mapping[str, CallProfile], costs: Costs) -> Saving:
    """Splits `time_saved` into the time of transitions and the work of skipped calls.

    If a rewrite adds work, by fetching answers that go unused, that is a cost of folding.
    """
    skipped = Counter(share.hits)
    skipped.subtract(share.fetched + share.run_twice)
    work_ns = max(sum(n * profiles[name].work_ns for name, n in skipped.items()), 0)
    return Saving(share.saved, time_saved(share, profiles, costs) - work_ns, work_ns)


def fetching_gain(profile: CallProfile, fetched: int, used: int, costs: Costs) -> float:
    """Returns the nanoseconds saved by fetching `fetched` answers of a getter, if the program uses
    `used` of them. The getter's work for the unused answers is wasted."""
    share = Share(saved=used)
    share.hits[profile.name], share.fetched[profile.name] = used, fetched
    return time_saved(share, {profile.name: profile}, costs)


def bundling_gain(calls: int, graphs: int, costs: Costs) -> float:
    """Returns the nanoseconds saved by making `calls` calls in `graphs` transitions."""
    return time_saved(Share(saved=calls - graphs, bundled=calls, graphs=graphs), {}, costs)
