"""A table with a cursor. Textual's own lays out each cell by itself, which takes too long."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from callfold.ui.tui.look import right, text
from callfold.ui.tui.widgets import vi_keys


class Table(ScrollView, can_focus=True):
    BINDINGS: ClassVar = vi_keys("move(1)", "move(-1)", "jump(False)", "jump(True)")
    COMPONENT_CLASSES: ClassVar = {"table--header", "table--cursor"}
    ALLOW_SELECT = False
    DEFAULT_CSS = """
    Table { overflow-x: hidden; }
    Table > .table--header { background: $panel; text-style: bold; }
    Table > .table--cursor { background: $primary; color: $text; text-style: bold; }
    """

    class Moved(Message):
        """The cursor is on another row."""

    @dataclass
    class TitleClicked(Message):
        column: int

    def __init__(self) -> None:
        super().__init__()
        self.cursor_row = 0
        self._rows: list[Sequence[Text]] = [[]]  # the titles first
        self._widths: list[int] = []

    def fill(self, titles: Sequence[str], rows: Sequence[Sequence[Text]], cursor: int) -> None:
        """A column whose title ends in `>` is aligned right."""
        self._rows = [[right(t[:-1]) if t.endswith(">") else text(t) for t in titles], *rows]
        self._widths = [max(c.cell_len for c in column) for column in zip(*self._rows, strict=True)]
        self.virtual_size = Size(1, len(self._rows))
        self._place(cursor)

    def render_line(self, y: int) -> Strip:
        index, base = y and y + self.scroll_offset.y, self.rich_style
        is_cursor = index == self.cursor_row + 1 < len(self._rows)
        if is_cursor or not index:
            base = self.get_component_rich_style("table--cursor" if index else "table--header")
        segments = []
        for cell, width in zip(*self._rows[index : index + 1] or [[]], self._widths, strict=False):
            own = Style.parse(str(cell.spans[0].style if cell.spans else cell.style) or "none")
            gap = " " * (width - cell.cell_len)
            words = gap + cell.plain if cell.justify == "right" else cell.plain + gap
            segments.append(Segment(f" {words} ", base if is_cursor else base + own))
        return Strip(segments).adjust_cell_length(self.size.width, base)

    def action_move(self, rows: int) -> None:
        self._place(self.cursor_row + rows)
        self.post_message(self.Moved())

    def action_jump(self, to_end: bool) -> None:
        self.action_move(len(self._rows) * (1 if to_end else -1))

    def action_page_down(self) -> None:
        self.action_move(self.size.height - 1)

    def action_page_up(self) -> None:
        self.action_move(1 - self.size.height)

    def on_click(self, event: events.Click) -> None:
        if event.y:
            self.action_move(event.y + self.scroll_offset.y - 1 - self.cursor_row)
        elif self._widths:
            ends = accumulate(width + 2 for width in self._widths[:-1])
            self.post_message(self.TitleClicked(sum(event.x >= end for end in ends)))

    def _place(self, row: int) -> None:
        self.cursor_row = row = max(min(row, len(self._rows) - 2), 0)
        lowest = row + 2 - max(self.size.height, 2)
        self.scroll_to(y=min(max(self.scroll_offset.y, lowest), row), animate=False)
        self.refresh()
