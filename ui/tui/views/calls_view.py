"""The view of calls: a table, and a histogram of the latencies of the call at the cursor."""

from typing import ClassVar

from textual.app import ComposeResult

from callfold.ui.display.text import duration
from callfold.ui.tui import styles
from callfold.ui.tui.data.findings import Findings, RowPlace
from callfold.ui.tui.data.summary import CallRow
from callfold.ui.tui.keys import SEARCH
from callfold.ui.tui.views.view import View
from callfold.ui.tui.widgets.cursor_table import CursorTable, TableCell, share_cell
from callfold.ui.tui.widgets.histogram import Histogram

# This maps each column's title to its field of `CallRow`.
_COLUMNS = {
    "call": "name",
    "kind": "kind",
    "count>": "calls",
    "failed>": "failed",
    "median>": "median_ns",
    "p99>": "p99_ns",
    "total>": "total_ns",
}
_COUNT = list(_COLUMNS).index("count>")


class CallsView(View):
    BINDINGS: ClassVar = [SEARCH, ("s", "sort", "Sort by next"), ("S", "reverse", "Reverse")]
    DEFAULT_CSS = "CallsView > CursorTable { height: 3fr; } CallsView > Histogram { height: 2fr; }"

    def __init__(self, findings: Findings) -> None:
        super().__init__(id="calls", classes="beside")
        self._table = CursorTable()
        self._findings, self._all, self._shown = findings, findings.summary.calls, list[CallRow]()
        self._whole = sum(row.calls for row in self._all)
        has_failures = any(row.failed for row in self._all)
        self._columns = {t: f for t, f in _COLUMNS.items() if has_failures or f != "failed"}
        self._column, self._descending, self._words = _COUNT, True, ""

    def compose(self) -> ComposeResult:
        yield self._table
        yield Histogram()

    def on_mount(self) -> None:
        self._fill()

    def search(self, words: str) -> None:
        self._words = words
        self._fill()

    def place(self) -> RowPlace | None:
        row = self._selected()
        return self._findings.place_of_call(row.name) if row else None

    def action_sort(self) -> None:
        self._sort_by((self._column + 1) % len(self._columns))

    def action_reverse(self) -> None:
        self._sort_by(self._column)

    def on_cursor_table_title_clicked(self, event: CursorTable.TitleClicked) -> None:
        is_share = event.column == len(self._columns)
        self._sort_by(_COUNT if is_share else event.column)

    def on_cursor_table_moved(self) -> None:
        self._show_latencies()

    def _sort_by(self, column: int) -> None:
        if column == self._column:
            self._descending = not self._descending
        else:
            self._descending = column > 1  # The first two columns are text, the others numbers.
        self._column = column
        self._fill()

    def _selected(self) -> CallRow | None:
        row = self._table.cursor_row
        return self._shown[row] if row < len(self._shown) else None

    def _fill(self) -> None:
        selected, field = self._selected(), list(self._columns.values())[self._column]
        self._shown = sorted(
            (row for row in self._all if self._words.lower() in f"{row.name} {row.kind}".lower()),
            key=lambda row: -1 if getattr(row, field) is None else getattr(row, field),
            reverse=self._descending,
        )
        titles = [*self._columns, "share"]
        titles[self._column] = ("↓" if self._descending else "↑") + titles[self._column]
        cursor = self._shown.index(selected) if selected in self._shown else 0
        self._table.fill(titles, list(map(self._cells, self._shown)), cursor)
        self._show_latencies()

    def _show_latencies(self) -> None:
        if row := self._selected():
            longest = f", at most {duration(row.max_ns)}" if row.max_ns is not None else ""
            self.query_one(Histogram).show(f"Latency of {row.name}{longest}", row.histogram)
        else:
            self.query_one(Histogram).show(f"No call matches '{self._words}'", ())

    def _cells(self, row: CallRow) -> list[TableCell]:
        times = (row.median_ns, row.p99_ns, row.total_ns)
        failed = TableCell(f"{row.failed:,}", styles.BAD if row.failed else "dim")
        return [
            TableCell(row.name, styles.KINDS.get(row.kind, "")),
            TableCell(row.kind),
            TableCell(f"{row.calls:,}"),
            *([failed] if "failed>" in self._columns else []),
            *(TableCell("-" if time is None else duration(time)) for time in times),
            share_cell(row.calls, self._whole, 4),
        ]
