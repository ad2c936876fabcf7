"""A table with a row cursor. Textual's `DataTable` lays out each cell alone, which is too slow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import ClassVar, NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from callfold.ui.display.text import plain
from callfold.ui.tui import styles
from callfold.ui.tui.keys import vi_keys

_NARROWEST = 8
_SHORTEST_LEAD = 6


class TableCell(NamedTuple):
    words: str
    style: str = ""
    # These stand before and after the words. If the cell is too narrow, they are cut first.
    lead: str = ""
    remark: str = ""

    @property
    def width(self) -> int:
        return cell_len(self.lead + self.words + self.remark)

    def parts(self, width: int) -> Iterator[tuple[str, str]]:
        """Yields the text and the style of each part, cut to fit in `width` columns."""
        lead, remark = self.lead, self.remark if self.width <= width else ""
        if (room := width - cell_len(self.words)) < cell_len(lead):
            # A lead begins with the indentation of a tree, which must stay.
            least = min(len(lead) - len(lead.lstrip()) + _SHORTEST_LEAD, len(lead))
            if max(room, least) < cell_len(lead):
                lead = set_cell_size(lead, max(max(room, least) - 2, 0)).rstrip(" ›‹…") + "… "
        lead = styles.clipped(lead, width - 1).plain
        yield lead, ""
        yield styles.clipped(self.words, width - cell_len(lead)).plain, self.style
        yield remark, styles.LOOP


def share_cell(part: float, whole: float, bar_width: int = 6) -> TableCell:
    return TableCell(styles.share_bar(part, whole, bar_width), styles.heat(part, whole))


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
        """`elastic` is the index of the column that takes up the width that the others leave."""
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
            *([TableCell(*map(plain, cell)) for cell in row] for row in rows),
        ]
        columns = zip(*self._rows, strict=True)
        self._full_widths = [max(cell.width for cell in column) for column in columns]
        self.virtual_size = Size(1, len(self._rows))
        self._set_cursor(cursor)

    def render_lines(self, crop: Region) -> list[Strip]:
        self._widths, self._base = self._fitted_widths(), self.rich_style
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        index = 0 if y == 0 else y + self.scroll_offset.y  # The titles do not scroll.
        has_row = index < len(self._rows)
        is_cursor = has_row and index == self.cursor_row + 1 and self._shows_cursor
        if is_cursor:
            base = self.get_component_rich_style("table--cursor")
        elif index == 0:
            base = self.get_component_rich_style("table--header")
        else:
            base = self._base
        row = self._rows[index] if has_row else []
        segments = []
        for cell, width, is_right in zip(row, self._widths, self._is_right, strict=False):
            parts = list(cell.parts(width))
            gap = " " * (width - sum(cell_len(words) for words, _ in parts)), ""
            for words, style in [(" ", ""), *([gap, *parts] if is_right else [*parts, gap])]:
                own = base + Style.parse(style) if style and not is_cursor else base
                segments.append(Segment(words, own))
            segments.append(Segment(" ", base))
        return Strip(filter(None, segments)).simplify().adjust_cell_length(self.size.width, base)

    @property
    def _shows_cursor(self) -> bool:
        return True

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
            if event.chain > 1:
                self.app.simulate_key("enter")
        elif self._full_widths:
            ends = accumulate(width + 2 for width in self._fitted_widths()[:-1])
            self.post_message(self.TitleClicked(sum(event.x >= end for end in ends)))

    def on_resize(self) -> None:
        self._scroll_to_cursor()

    def _fitted_widths(self) -> list[int]:
        widths = list(self._full_widths)
        excess = sum(widths) + 2 * len(widths) - self.scrollable_content_region.width - 1
        if widths:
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
