"""The time that a simulated plan would save. It is a prediction, never a measurement."""

from collections.abc import Mapping

from callfold.analyzer import Costs
from callfold.store.prediction import Share
from callfold.suggest.habits import Habit


def time_saved(share: Share, habits: Mapping[str, Habit], costs: Costs) -> float:
    engine = costs.engine
    saved = share.saved * costs.ecall_ns - share.bundled * costs.graph_call_ns
    saved -= share.passed * engine.call + share.graphs * engine.graph
    saved -= share.misses * costs.cache_miss_ns + share.queued.total() * engine.queued
    for name, hits in share.hits.items():
        saved += hits * (habits[name].work_ns - costs.cache_lookup_ns)
    for name, fetched in share.fetched.items():
        saved -= fetched * (habits[name].work_ns + engine.fetched)
    for name, hot in share.hot.items():
        saved += hot * (costs.crossing_ns(habits[name].function.kind) - costs.hot_call_ns)
    return saved


def fetching_gain(habit: Habit, fetched: int, used: int, costs: Costs) -> float:
    """For one getter, whose work is wasted whenever the program does not ask."""
    share = Share(saved=used)
    share.hits[habit.name], share.fetched[habit.name] = used, fetched
    return time_saved(share, {habit.name: habit}, costs)


def bundling_gain(calls: int, graphs: int, costs: Costs) -> float:
    return time_saved(Share(saved=calls - graphs, bundled=calls, graphs=graphs), {}, costs)
