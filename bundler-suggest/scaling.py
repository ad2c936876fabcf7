"""Scales what was counted in the windows of a long trace to the whole of it."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from callfold.analyzer.metrics.totals import transition_rows
from callfold.arrays import counted
from callfold.predict.shares import Share
from callfold.store import Function
from callfold.store.trace.call_table import CallTable


def transitions_by_function(table: CallTable) -> dict[Function, int]:
    counts = counted(table.function[transition_rows(table)], len(table.functions))
    return {f: n for f, n in zip(table.functions, counts.tolist(), strict=True) if n}


@dataclass(frozen=True)
class Scale:
    """The transitions of each call, by name. The default changes no count."""

    in_whole: Mapping[str, int] = field(default_factory=dict)
    in_windows: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def between(
        cls, whole: CallTable, windows: CallTable, is_planned: Callable[[Function], bool]
    ) -> "Scale":
        def by_name(table: CallTable) -> Counter[str]:
            counts: Counter[str] = Counter()
            for function, n in transitions_by_function(table).items():
                counts[function.name] += n if is_planned(function) else 0
            return +counts

        return cls(by_name(whole), by_name(windows))

    def calls(self, name: str, n: int) -> int:
        """Scales a count of one call. It is rounded down, so that no sum exceeds the whole."""
        return n * self.in_whole[name] // self.in_windows[name] if name in self.in_windows else n

    def count(self, n: float) -> int:
        """Scales a count of calls of any name."""
        windows = sum(self.in_windows.values())
        return int(n * sum(self.in_whole.values()) // windows if windows else n)

    def share(self, share: Share) -> Share:
        if not self.in_windows:
            return share

        def each(counts: Counter[str]) -> Counter[str]:
            return Counter({name: self.calls(name, n) for name, n in counts.items()})

        saved_by_call = each(share.saved_by_call)
        return Share(
            saved=saved_by_call.total(),
            saved_by_call=saved_by_call,
            saved_ocalls=saved_by_call.total() if share.saved_ocalls else 0,
            bundled=self.count(share.bundled),
            output_bytes=self.count(share.output_bytes),
            most_output_bytes=share.most_output_bytes,
            graphs=-self.count(-share.graphs),  # rounded up, so that some never become none
            engine_calls=self.count(share.engine_calls),
            misses=self.count(share.misses),
            hits=each(share.hits),
            fetched=each(share.fetched),
            used=each(share.used),
            run_twice=each(share.run_twice),
            queued=each(share.queued),
            hot=each(share.hot),
        )
