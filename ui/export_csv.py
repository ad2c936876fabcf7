"""A row of CSV for each call."""

import csv
from pathlib import Path

from callfold.progress import Progress
from callfold.store import Trace
from callfold.ui import values
from callfold.ui.text import plain

_COLUMNS = (
    *("id", "parent", "pid", "tid", "thread", "kind", "name", "start_ns", "duration_ns"),
    *("status", "switchless", "function", "file", "line", "arguments", "result"),
)


def write_csv(trace: Trace, path: Path, progress: Progress) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(_COLUMNS)
        for call, place in values.placed_calls(trace.table, progress):
            thread = call.thread
            given = ", ".join(f"{name}={value}" for name, value in values.arguments(call).items())
            writer.writerow(
                (
                    *(call.id, call.parent_id, thread.pid, thread.tid),
                    *map(_text, (thread.name or "", call.function.kind, call.name)),
                    *(call.start, call.duration, values.outcome(call), int(call.switchless)),
                    *(_text(place.function), _text(place.file), place.line or None),
                    *(_text(given), values.result(call)),
                )
            )


def _text(text: str) -> str:
    """A spreadsheet would run a cell that begins as a formula does."""
    shown = plain(text)
    return f"'{shown}" if shown.lstrip().startswith(("=", "+", "-", "@")) else shown
