"""Orders the calls of a replay. It has one thread, and a graph runs where its first call stood."""

from collections.abc import Sequence
from itertools import groupby

from callfold.store import Bundle, Call
from callfold.store.coverage import Instance, find_instances
from callfold.store.recorded import Recorded

Entry = Call | Instance


class Schedule:
    def __init__(
        self, recorded: Recorded, calls: Sequence[Call], bundles: Sequence[Bundle]
    ) -> None:
        self._trace = recorded.trace
        self._calls = calls
        self._position = {call: index for index, call in enumerate(calls)}
        found = recorded.coverage.instances(bundles)
        self.instances = [i for i in found if all(call in self._position for call in i.calls)]

    def entries(self) -> list[Entry]:
        first = {instance.calls[0]: instance for instance in self.instances}
        bundled = {call for instance in self.instances for call in instance.calls}
        return [
            first.get(call, call) for call in self._calls if call in first or call not in bundled
        ]

    def overtaking(self, before: Call | None = None) -> list[Instance]:
        """The graphs that run ahead of other threads' calls, in order; up to a call, if given."""
        found = [
            instance
            for instance in self.instances
            if self._position[instance.calls[-1]] - self._position[instance.calls[0]]
            >= len(instance.calls)
            and (before is None or instance.calls[0].start <= before.end)
        ]
        return sorted(found, key=lambda instance: instance.calls[0].start)

    def cut(self, instances: Sequence[Instance]) -> None:
        """Keep the recorded order: end these graphs wherever another thread made a call."""
        cut = set(instances)
        self.instances = [instance for instance in self.instances if instance not in cut]
        for instance in instances:
            numbered = enumerate(instance.calls)
            pieces = groupby(numbered, lambda pair: self._position[pair[1]] - pair[0])
            runs = [[call for _, call in piece] for _, piece in pieces]
            self.instances += find_instances(self._trace, [instance.bundle], runs)


def calls_of(entry: Entry) -> Sequence[Call]:
    return entry.calls if isinstance(entry, Instance) else [entry]
