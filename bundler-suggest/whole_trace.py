"""Plans for the whole of an opened trace, however long it is."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from callfold.analyzer import PUBLISHED, Costs
from callfold.analyzer.sampling.windows import take_windows
from callfold.analyzer.survey import Survey, survey
from callfold.edl import Layout
from callfold.progress import Progress, silently
from callfold.store import Trace
from callfold.suggest.advice import Advice
from callfold.suggest.counterexamples import Counterexamples
from callfold.suggest.patch import SourceOptions
from callfold.suggest.planner import Whole, suggest
from callfold.suggest.source import SourceEffects

# Planning takes about 1 kB and 0.2 ms for each call. A trace of more than MOST_CALLS calls is
# planned from windows that hold WINDOW_CALLS in all.
MOST_CALLS, WINDOW_CALLS = 500_000, 120_000


class Planned(NamedTuple):
    # Its `trace` and `transitions` are the whole trace's. Its findings are those of the windows.
    survey: Survey
    advice: Advice


def plan_trace(
    trace: Trace,
    costs: Costs = PUBLISHED,
    derive: Callable[[Layout], SourceEffects | None] | None = None,
    progress: Progress = silently,
    host: SourceOptions | None = None,
    vouches: Sequence[str] = (),
    *,
    most: int = MOST_CALLS,
    with_bundles: bool = True,
) -> Planned:
    """Surveys a trace from `open_trace`, and plans for it. The other arguments are `suggest`'s.

    With more than `most` calls, the advice is estimated from windows, and `is_estimate` says so.
    If a call outside the windows contradicts the plan, it is made again with that evidence.
    """
    progress("reading the calls' arguments")
    if len(trace.table) <= most:
        surveyed = survey(trace.loaded(), costs, with_folds=with_bundles, progress=progress)
        return Planned(surveyed, suggest(surveyed, derive, progress, host, vouches))
    found, known = Counterexamples(), -1
    while len(found) > known:
        known = len(found)
        windows = take_windows(trace, min(most, WINDOW_CALLS), sorted(found.rows))
        surveyed = survey(windows, costs, with_folds=with_bundles, progress=progress)
        whole = Whole(trace.table, found.stale)
        advice = suggest(surveyed, derive, progress, host, vouches, whole=whole)
        if advice.plan:
            found.search(trace.table, advice.plan, progress)
    return Planned(replace(surveyed, trace=trace, transitions=advice.cost.transitions), advice)
