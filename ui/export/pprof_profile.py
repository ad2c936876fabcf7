"""Exports a profile in pprof's format, with a sample for each path of calls and thread name."""

import gzip
from pathlib import Path

import numpy as np

from callfold.analyzer.metrics.call_paths import PathEntry, call_paths, own_durations
from callfold.analyzer.metrics.totals import transition_rows
from callfold.arrays import counted, paired
from callfold.store import Trace
from callfold.ui.display.text import plain, with_kind
from callfold.ui.export.pprof_schema import empty_profile

_MAPPING = 1  # All locations have their names already, so one mapping serves them all.


def write_pprof(trace: Trace, path: Path, host: str) -> None:
    table, builder = trace.table, _ProfileBuilder(trace)
    found = call_paths(table)
    pairs, sample_of_row = paired(found.of_row, table.thread, len(table.threads))
    is_transition = transition_rows(table)
    counts = counted(sample_of_row, len(pairs), is_transition.view(np.int8)).tolist()
    times = counted(sample_of_row, len(pairs), own_durations(table) * is_transition).tolist()
    shared = {"host": host, "program": trace.program, "backend": trace.backend}
    for (n, thread), count, time in zip(pairs, counts, times, strict=True):
        if count:
            entries = found.paths[n]
            own = {"thread": table.threads[thread].name, "kind": entries[-1].kind}
            builder.add_sample(entries, [count, time], shared | own)
    path.write_bytes(gzip.compress(builder.profile.SerializeToString(), mtime=0))


class _ProfileBuilder:
    """Fills a profile, and gives each text, function and location its number."""

    def __init__(self, trace: Trace) -> None:
        self.profile = profile = empty_profile()
        self._texts: dict[str, int] = {}
        self._functions: dict[tuple[str, str], int] = {}
        self._locations: dict[PathEntry, int] = {}
        self._text("")  # The format wants the empty text first.
        transitions = {"type": self._text("transitions"), "unit": self._text("count")}
        profile.sample_type.add(**transitions)
        profile.sample_type.add(type=self._text("time"), unit=self._text("nanoseconds"))
        profile.default_sample_type = transitions["type"]
        profile.period_type.type, profile.period_type.unit = transitions.values()
        profile.period = 1
        profile.mapping.add(id=_MAPPING, filename=self._text(trace.program), has_functions=1)
        profile.comment.append(self._text(f"Backend: {trace.backend}"))
        profile.duration_nanos = trace.table.span_ns
        if trace.origin_unix_ns is not None:
            profile.time_nanos = trace.origin_unix_ns + int(trace.table.start[0])

    def add_sample(
        self, entries: tuple[PathEntry, ...], values: list[int], labels: dict[str, str]
    ) -> None:
        locations = [self._location(entry) for entry in reversed(entries)]
        sample = self.profile.sample.add(location_id=locations, value=values)
        for key, text in labels.items():
            if text:
                sample.label.add(key=self._text(key), str=self._text(text))

    def _location(self, entry: PathEntry) -> int:
        if entry not in self._locations:
            number = self._locations[entry] = len(self._locations) + 1
            location = self.profile.location.add(id=number, mapping_id=_MAPPING)
            function = self._function(with_kind(entry.frame.function, entry.kind), entry.frame.file)
            location.line.add(function_id=function, line=entry.frame.line)
        return self._locations[entry]

    def _function(self, name: str, file: str) -> int:
        if (name, file) not in self._functions:
            number = self._functions[name, file] = len(self._functions) + 1
            self.profile.function.add(id=number, name=self._text(name), filename=self._text(file))
        return self._functions[name, file]

    def _text(self, text: str) -> int:
        if text not in self._texts:
            self._texts[text] = len(self._texts)
            self.profile.string_table.append(plain(text))
        return self._texts[text]
