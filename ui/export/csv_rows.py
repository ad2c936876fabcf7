"""Exports CSV, with a row for each call or for each sample of a working set."""

import csv
from pathlib import Path

from callfold.analyzer.metrics.exits import CallExits
from callfold.progress import Progress
from callfold.store import Trace
from callfold.ui.display import call_text
from callfold.ui.display.text import plain

_COLUMNS = (
    *("id", "parent", "pid", "tid", "thread", "kind", "name", "start_ns", "duration_ns"),
    *("status", "switchless", "function", "file", "line", "arguments", "result"),
)
_EXIT_COLUMNS = ("page_faults", "preemptions")
_SAMPLE_COLUMNS = (
    *("enclave", "id", "pid", "start_ns", "duration_ns", "touched_bytes", "huge_bytes"),
    *("epc_bytes", "backend"),
)


def write_csv(trace: Trace, path: Path, progress: Progress) -> None:
    exits = CallExits(trace)
    exit_columns = _EXIT_COLUMNS if trace.memory.counts_exits else ()
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(_COLUMNS + exit_columns)
        for call, place in call_text.placed_calls(trace.table, progress):
            thread = call.thread
            given = ", ".join(
                f"{name}={value}" for name, value in call_text.arguments(call).items()
            )
            writer.writerow(
                (
                    *(call.id, call.parent_id, thread.pid, thread.tid),
                    *map(_text, (thread.name or "", call.function.kind, call.name)),
                    *(
                        call.start,
                        call.duration,
                        call_text.outcome(call.status),
                        int(call.switchless),
                    ),
                    *(_text(place.function), _text(place.file), place.line or None),
                    *(_text(given), call_text.result(call)),
                    *(exits.of(call.id) or [None] * len(exit_columns)),
                )
            )


def write_working_set_csv(trace: Trace, path: Path, epc_bytes: int) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(_SAMPLE_COLUMNS)
        for enclave, *numbers in trace.memory.samples:
            writer.writerow(
                (_text(enclave.path), enclave.id, *numbers, epc_bytes, _text(enclave.backend))
            )


def _text(text: str) -> str:
    """Escapes a cell. A leading `'` keeps a spreadsheet from running the text as a formula."""
    shown = plain(text)
    return f"'{shown}" if shown.lstrip().startswith(("=", "+", "-", "@")) else shown
