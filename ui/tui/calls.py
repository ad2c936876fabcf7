"""The table of calls, with the latencies of the one at the cursor."""

from typing import ClassVar

from textual.app import ComposeResult

from callfold.ui.text import duration
from callfold.ui.tui import look
from callfold.ui.tui.histogram import Histogram
from callfold.ui.tui.keys import SEARCH
from callfold.ui.tui.summary import CallRow, Summary
from callfold.ui.tui.table import Cell, Table
from callfold.ui.tui.view import View

# Each column's title, and its field.
_COLUMNS = {
    "call": "name",
    "kind": "kind",
    "count>": "calls",
    "failed>": "failed",
    "median>": "median_ns",
    "p99>": "p99_ns",
    "total>": "total_ns",
}


class Calls(View):
    BINDINGS: ClassVar = [SEARCH, ("s", "sort", "Sort by next"), ("S", "reverse", "Reverse")]
    DEFAULT_CSS = "Calls > Table { height: 3fr; } Calls > Histogram { height: 2fr; }"

    def __init__(self, summary: Summary) -> None:
        super().__init__(id="calls", classes="beside")
        self._table = Table()
        self._all, self._shown = summary.calls, list[CallRow]()
        self._column, self._descending, self._words = 2, True, ""

    def compose(self) -> ComposeResult:
        yield self._table
        yield Histogram()

    def on_mount(self) -> None:
        self._fill()

    def search(self, words: str) -> None:
        self._words = words
        self._fill()

    def action_sort(self) -> None:
        self._sort_by((self._column + 1) % len(_COLUMNS))

    def action_reverse(self) -> None:
        self._sort_by(self._column)

    def on_table_title_clicked(self, event: Table.TitleClicked) -> None:
        self._sort_by(event.column)

    def on_table_moved(self) -> None:
        self._show_latencies()

    def _sort_by(self, column: int) -> None:
        self._descending = not self._descending if column == self._column else column > 1
        self._column = column
        self._fill()

    def _selected(self) -> CallRow | None:
        row = self._table.cursor_row
        return self._shown[row] if row < len(self._shown) else None

    def _fill(self) -> None:
        selected, field = self._selected(), list(_COLUMNS.values())[self._column]
        self._shown = sorted(
            (row for row in self._all if self._words.lower() in f"{row.name} {row.kind}".lower()),
            key=lambda row: -1 if getattr(row, field) is None else getattr(row, field),
            reverse=self._descending,
        )
        titles = list(_COLUMNS)
        titles[self._column] = "↑↓"[self._descending] + titles[self._column]
        cursor = self._shown.index(selected) if selected in self._shown else 0
        self._table.fill(titles, list(map(_cells, self._shown)), cursor)
        self._show_latencies()

    def _show_latencies(self) -> None:
        if row := self._selected():
            longest = f", at most {duration(row.max_ns)}" if row.max_ns is not None else ""
            self.query_one(Histogram).show(f"Latency of {row.name}{longest}", row.histogram)
        else:
            self.query_one(Histogram).show(f"No call matches '{self._words}'", ())


def _cells(row: CallRow) -> list[Cell]:
    times = (row.median_ns, row.p99_ns, row.total_ns)
    return [
        Cell(row.name, look.KINDS.get(row.kind, "")),
        Cell(row.kind),
        Cell(f"{row.calls:,}"),
        Cell(f"{row.failed:,}", look.BAD if row.failed else "dim"),
        *(Cell("-" if time is None else duration(time)) for time in times),
    ]
