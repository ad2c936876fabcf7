"""A table with a row cursor. Textual's `DataTable` lays out each cell alone, which is too slow."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import ClassVar, NamedTuple

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from callfold.ui.display.text import plain
from callfold.ui.tui.keys import vi_keys
from callfold.ui.tui.styles import clipped

_NARROWEST = 8


class TableCell(NamedTuple):
    words: str
    style: str = ""


class CursorTable(ScrollView, can_focus=True):
    BINDINGS: ClassVar = vi_keys("move(1)", "move(-1)", "jump(False)", "jump(True)")
    COMPONENT_CLASSES: ClassVar = {"table--header", "table--cursor"}
    ALLOW_SELECT = False
    DEFAULT_CSS = """
    CursorTable { overflow-x: hidden; }
    CursorTable > .table--header { text-style: bold underline; }
    CursorTable > .table--cursor { background: $primary; color: $text; text-style: bold; }
    CursorTable:nocolor > .table--cursor { background: $background; text-style: bold reverse; }
    """

    class Moved(Message):
        """The cursor is on another row."""

    @dataclass
    class TitleClicked(Message):
        column: int

    def __init__(self, elastic: int = 0) -> None:
        """`elastic` is the index of the column that shrinks if the table is too wide."""
        super().__init__()
        self.cursor_row, self._elastic = 0, elastic
        self._rows: list[list[TableCell]] = [[]]  # Row 0 holds the titles.
        self._is_right: list[bool] = []
        self._full_widths: list[int] = []  # the width of each column's longest cell

    def fill(self, titles: Sequence[str], rows: Sequence[Sequence[TableCell]], cursor: int) -> None:
        """Replaces the table's contents. A column whose title ends in `>` is aligned right."""
        self._is_right = [title.endswith(">") for title in titles]
        self._rows = [
            [TableCell(title.removesuffix(">")) for title in titles],
            *([TableCell(plain(words), style) for words, style in row] for row in rows),
        ]
        columns = zip(*self._rows, strict=True)
        self._full_widths = [max(cell_len(cell.words) for cell in column) for column in columns]
        self.virtual_size = Size(1, len(self._rows))
        self._set_cursor(cursor)

    def render_lines(self, crop: Region) -> list[Strip]:
        self._widths, self._base = self._fitted_widths(), self.rich_style
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        index = 0 if y == 0 else y + self.scroll_offset.y  # The titles do not scroll.
        has_row = index < len(self._rows)
        is_cursor = has_row and index == self.cursor_row + 1
        if is_cursor:
            base = self.get_component_rich_style("table--cursor")
        elif index == 0:
            base = self.get_component_rich_style("table--header")
        else:
            base = self._base
        row = self._rows[index] if has_row else []
        segments = []
        for (whole, style), width, is_right in zip(row, self._widths, self._is_right, strict=False):
            words = whole if cell_len(whole) <= width else clipped(whole, width).plain
            gap = " " * (width - cell_len(words))
            cell_style = base + Style.parse(style) if style and not is_cursor else base
            segments.append(Segment(f" {gap + words if is_right else words + gap} ", cell_style))
        return Strip(segments).simplify().adjust_cell_length(self.size.width, base)

    def action_move(self, rows: int) -> None:
        self._set_cursor(self.cursor_row + rows)
        self.post_message(self.Moved())

    def action_jump(self, to_end: bool) -> None:
        self.action_move(len(self._rows) if to_end else -len(self._rows))

    def action_page_down(self) -> None:
        self.action_move(self.size.height - 1)

    def action_page_up(self) -> None:
        self.action_move(1 - self.size.height)

    def on_click(self, event: events.Click) -> None:
        if event.y:
            self.action_move(event.y + self.scroll_offset.y - 1 - self.cursor_row)
        elif self._full_widths:
            ends = accumulate(width + 2 for width in self._fitted_widths()[:-1])
            self.post_message(self.TitleClicked(sum(event.x >= end for end in ends)))

    def on_resize(self) -> None:
        self._scroll_to_cursor()

    def _fitted_widths(self) -> list[int]:
        widths = list(self._full_widths)
        excess = sum(widths) + 2 * len(widths) - self.scrollable_content_region.width - 1
        if widths and excess > 0:
            widths[self._elastic] = max(widths[self._elastic] - excess, _NARROWEST)
        return widths

    def _set_cursor(self, row: int) -> None:
        self.cursor_row = max(min(row, len(self._rows) - 2), 0)
        self._scroll_to_cursor()
        self.refresh()

    def _scroll_to_cursor(self) -> None:
        lowest = self.cursor_row + 2 - self.size.height
        if self.size.height > 1 and not lowest <= self.scroll_offset.y <= self.cursor_row:
            y = min(max(self.scroll_offset.y, lowest), self.cursor_row)
            self.scroll_to(y=y, animate=False)
