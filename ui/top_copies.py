"""Makes finished traces out of a growing one: to save, and to look for patterns in."""

import shutil
import sqlite3
import tempfile
from collections.abc import Mapping
from pathlib import Path

from callfold.analyzer import Costs, analyze
from callfold.errors import CallfoldError
from callfold.paths import replacing
from callfold.store import open_trace
from callfold.store.live import copy_trace
from callfold.store.trace_writer import completing
from callfold.tracer.binary import Binary
from callfold.tracer.collector import Seen
from callfold.tracer.symbols import add_symbols
from callfold.ui.tui.digest import pattern_row
from callfold.ui.tui.summary import PatternRow

LATEST = 10_000  # calls


def save_trace(trace: Path, output: Path, functions: Mapping[int, Seen], caveats: str) -> None:
    """`caveats` is the JSON for the trace's `partial`."""
    with replacing(output, over_trace=True) as copy:
        _finish(trace, copy, functions, caveats, None)


def find_patterns(trace: Path, functions: Mapping[int, Seen], costs: Costs) -> list[PatternRow]:
    with tempfile.TemporaryDirectory(dir=trace.parent) as folder:
        _finish(trace, copy := Path(folder) / "latest.db", functions, "[]", LATEST)
        with open_trace(copy) as opened:
            return list(map(pattern_row, analyze(opened, costs).patterns))


def _finish(
    trace: Path, copy: Path, functions: Mapping[int, Seen], caveats: str, latest: int | None
) -> None:
    try:
        if copy_trace(trace, copy, latest):
            return
    except sqlite3.Error as error:
        raise CallfoldError(f"cannot copy the recording: {error}") from error
    with completing(copy) as writer:
        for key, seen in functions.items():
            writer.name_function(key, seen.name)
            writer.identify_enclave(seen.enclave, seen.verdict.digest, seen.verdict.runtime_ecall)
        writer.set_meta("partial", caveats)
        if shutil.which("addr2line"):
            opened = {number: Binary.open(path) for number, path in writer.modules().items()}
            add_symbols(writer, {number: binary for number, binary in opened.items() if binary})
