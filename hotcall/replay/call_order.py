"""Decides the order in which a replay makes the recorded calls.

A replay has one thread, and makes the calls in recorded order, except that all calls of a graph
move up to the position of its first call. A graph can thereby overtake calls that other threads
made in the meantime. If that changes a result, the graph is cut into pieces that overtake nothing.
"""

from collections.abc import Sequence
from itertools import groupby

from callfold.predict.coverage import Instance, find_instances
from callfold.predict.graph_runs import GraphRun, graph_runs_of
from callfold.predict.trace_index import TraceIndex
from callfold.store import Call, Plan

Entry = Call | GraphRun


class CallOrder:
    def __init__(self, index: TraceIndex, calls: Sequence[Call], plan: Plan) -> None:
        self._trace, self._patching = index.trace, plan.patching
        self._calls = calls
        self._position = {call: position for position, call in enumerate(calls)}
        found = index.coverage.instances(plan.bundles)
        self.instances = [i for i in found if all(call in self._position for call in i.calls)]

    def entries(self) -> list[Entry]:
        """Returns the calls in replay order, with a `GraphRun` in place of the calls it covers."""
        graph_runs = graph_runs_of(self.instances, self._patching)
        first = {graph_run.calls[0]: graph_run for graph_run in graph_runs}
        bundled = {call for graph_run in graph_runs for call in graph_run.calls}
        return [
            first.get(call, call) for call in self._calls if call in first or call not in bundled
        ]

    def overtaking(self, before: Call | None = None) -> list[Instance]:
        """Returns the instances that run ahead of another thread's call, by start time.

        With `before`, only the instances that start before that call has ended are returned.
        """
        found = [
            instance
            for instance in self.instances
            if self._position[instance.calls[-1]] - self._position[instance.calls[0]]
            >= len(instance.calls)
            and (before is None or instance.calls[0].start <= before.end)
        ]
        return sorted(found, key=lambda instance: instance.calls[0].start)

    def cut(self, instances: Sequence[Instance]) -> None:
        """Splits the instances wherever another thread made a call, to keep the recorded order."""
        cut = set(instances)
        self.instances = [instance for instance in self.instances if instance not in cut]
        for instance in instances:
            # Consecutive calls have the same difference between their position and their number.
            numbered = enumerate(instance.calls)
            pieces = groupby(numbered, lambda pair: self._position[pair[1]] - pair[0])
            runs = [[call for _, call in piece] for _, piece in pieces]
            self.instances += find_instances(self._trace, [instance.bundle], runs)


def calls_of(entry: Entry) -> Sequence[Call]:
    return entry.calls if isinstance(entry, GraphRun) else [entry]
