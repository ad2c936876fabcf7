"""The view of working sets and asynchronous exits, for a trace that has either."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from rich.console import Console, ConsoleOptions, RenderableType
from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult

from callfold.ui.display.memory_sizes import size
from callfold.ui.report.memory_figures import (
    EXIT_COLUMNS,
    WORKING_SET_COLUMNS,
    Curve,
    MemoryFigures,
)
from callfold.ui.tui import styles
from callfold.ui.tui.keys import SEARCH
from callfold.ui.tui.views.view import View
from callfold.ui.tui.widgets.line_widgets import Panel

_MARGIN = 11  # the columns to the left of a chart, for its scale
_HEIGHT = 4
_MOST_CHARTS = 12


class MemoryView(View, inherit_bindings=False):
    BINDINGS: ClassVar = [SEARCH]

    def __init__(self, figures: MemoryFigures) -> None:
        super().__init__(id="memory")
        self._figures = figures

    def compose(self) -> ComposeResult:
        yield Panel()

    def on_mount(self) -> None:
        self.search("")

    def search(self, words: str) -> None:
        self.query_one(Panel).show("Memory and exits", _parts(self._figures, words.lower()))


def _parts(figures: MemoryFigures, words: str) -> Iterator[RenderableType]:
    yield styles.text("Working set", "bold")
    if figures.curves:
        yield _table(WORKING_SET_COLUMNS, figures.working_set_rows, words)
    yield from map(
        styles.text, figures.working_set_notes or ["Record with --working-set to see it."]
    )
    for curve in [curve for curve in figures.curves if words in curve.name.lower()][:_MOST_CHARTS]:
        yield styles.heading(curve.name)
        yield _Chart(curve, figures)
    yield styles.heading("Asynchronous exits")
    yield from map(styles.text, figures.exit_notes or ["Record with --exits to see them."])
    if figures.exit_rows:
        yield _table(EXIT_COLUMNS, figures.exit_rows, words)


def _table(columns: Sequence[str], rows: Sequence[Sequence[str]], words: str) -> Table:
    grid = Table(box=None, pad_edge=False, header_style="dim")
    for title in columns:
        is_number = title.endswith(">")
        grid.add_column(
            title.rstrip(">"), justify="right" if is_number else "left", overflow="fold"
        )
    for row in rows:
        if words in row[0].lower():
            grid.add_row(*map(styles.text, row))
    return grid


class _Chart:
    """Draws a working set across the panel. Lines that reach above the EPC's size are red."""

    def __init__(self, curve: Curve, figures: MemoryFigures) -> None:
        self._curve, self._figures = curve, figures

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        peak, width = self._curve.peak_bytes, max(options.max_width - _MARGIN, 1)
        for row, bars in enumerate(self._curve.bars(width, _HEIGHT)):
            is_over = peak * (_HEIGHT - row) / _HEIGHT > self._figures.epc_bytes
            scale = size(peak) if row == 0 else ""
            colour = styles.BAD if is_over else styles.CODE
            yield Text.assemble((f"{scale:>{_MARGIN - 1}}│", "dim"), (bars, colour))
        start, end = self._figures.span
        yield Text(f"{0:>{_MARGIN - 1}}└{start}{end:─>{max(width - len(start), 1)}}", "dim")
