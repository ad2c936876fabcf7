"""Lists the assumptions that some suggestions need, for the user to vouch for one at a time."""

from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import ModalScreen

from callfold.ui.tui import styles
from callfold.ui.tui.data.choices import Choice, Need
from callfold.ui.tui.widgets.cursor_table import CursorTable, TableCell
from callfold.ui.tui.widgets.footer import Footer
from callfold.ui.tui.widgets.line_widgets import Panel

_TITLES = ("vouched", "id>", "assumption", "")


class VouchPage(ModalScreen[bool]):
    """The list of assumptions. Its result says whether the user changed any of them."""

    BINDINGS: ClassVar = [
        Binding("space,enter", "toggle_one", "Vouch, or take it back", key_display="space"),
        Binding("escape,q", "close", "Close", key_display="esc"),
    ]
    AUTO_FOCUS = "CursorTable"
    DEFAULT_CSS = "VouchPage { background: $background; CursorTable { height: 40%; } }"

    def __init__(self, choices: Sequence[Choice]) -> None:
        super().__init__()
        self._rows = [(choice, need) for choice in choices for need in choice.needs]
        self._vouched_at_first = self._vouched()

    def compose(self) -> ComposeResult:
        yield CursorTable(_TITLES.index("assumption"))
        yield Panel()
        yield Footer()

    def on_mount(self) -> None:
        self._fill()

    def on_cursor_table_moved(self) -> None:
        choice, need = self._selected()
        parts = [
            styles.text("You vouch that:", "bold"),
            styles.indented(need.meaning),
            styles.heading("It is in doubt because"),
            styles.bullets(need.why.split("; ")),
        ]
        self.query_one(Panel).show(styles.suggestion(choice.id, choice.kind, choice.place), parts)

    def action_toggle_one(self) -> None:
        choice, need = self._selected()
        choice.toggle_vouch(need)
        self._fill()

    def action_close(self) -> None:
        self.dismiss(self._vouched() != self._vouched_at_first)

    def _vouched(self) -> list[bool]:
        return [need.vouched for _, need in self._rows]

    def _selected(self) -> tuple[Choice, Need]:
        return self._rows[self.query_one(CursorTable).cursor_row]

    def _fill(self) -> None:
        table = self.query_one(CursorTable)
        table.fill(_TITLES, [_cells(*row) for row in self._rows], table.cursor_row)
        self.on_cursor_table_moved()


def _cells(choice: Choice, need: Need) -> list[TableCell]:
    return [
        TableCell("[x]", "bold") if need.vouched else TableCell("[ ]", "dim"),
        TableCell(str(choice.id)),
        TableCell(need.name, styles.CODE),
        TableCell("optional" if need.optional else "", "dim"),
    ]
