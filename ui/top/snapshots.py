"""Copies a growing trace into a finished one, to save it or to analyse its latest calls."""

import sqlite3
import tempfile
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from callfold.analyzer import Costs, analyze
from callfold.analyzer.metrics.requests import Request
from callfold.errors import CallfoldError
from callfold.paths import replacing
from callfold.store import open_trace
from callfold.store.trace.reading.growing_trace import copy_trace
from callfold.store.trace.writing.trace_writer import completing
from callfold.tracer.collector.collector import TracedFunction
from callfold.tracer.completion import add_names
from callfold.tracer.elf.binary import Binary
from callfold.tracer.symbols.return_addresses import add_symbols
from callfold.tracer.symbols.symbolizers import symbolizers
from callfold.ui.tui.data.pattern_search import pattern_row
from callfold.ui.tui.data.summary import PatternRow

LATEST = 10_000  # Patterns and requests are searched for in this many of the latest calls.


class LatestCalls(NamedTuple):
    transitions: int = 0
    requests: Sequence[Request] = ()
    patterns: Sequence[PatternRow] = ()

    @property
    def title(self) -> str:
        return f"Requests of the last {self.transitions:,} calls"


def save_trace(
    trace: Path, output: Path, functions: Mapping[int, TracedFunction], caveats: str
) -> None:
    """Saves a finished copy. `caveats` is the JSON list that goes into its meta key `partial`."""
    with replacing(output, over_trace=True) as copy:
        _finish(trace, copy, functions, caveats, None)


def analyse_latest(
    trace: Path, functions: Mapping[int, TracedFunction], costs: Costs, handlers: Collection[str]
) -> LatestCalls:
    with tempfile.TemporaryDirectory(dir=trace.parent) as folder:
        _finish(trace, copy := Path(folder) / "latest.db", functions, "[]", LATEST)
        with open_trace(copy) as opened:
            found = analyze(opened, costs, handlers=handlers)
    return LatestCalls(found.transitions, found.requests, list(map(pattern_row, found.patterns)))


def _finish(
    trace: Path,
    copy: Path,
    functions: Mapping[int, TracedFunction],
    caveats: str,
    latest: int | None,
) -> None:
    """Copies the trace, or its `latest` calls, and adds the names and source lines it lacks."""
    try:
        was_complete = copy_trace(trace, copy, latest)
        if was_complete:
            return
    except sqlite3.Error as error:
        raise CallfoldError(f"cannot copy the recording: {error}") from error
    with completing(copy) as writer:
        add_names(writer, functions, lambda _: None)
        writer.set_meta("partial", caveats)
        if symbolizers():
            opened = {number: Binary.open(path) for number, path in writer.modules().items()}
            binaries = {number: binary for number, binary in opened.items() if binary}
            add_symbols(writer, binaries, lambda _: None)
