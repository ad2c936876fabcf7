"""The base classes of the browser's views."""

from dataclasses import dataclass
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.message import Message

from callfold.ui.tui.data.findings import RowPlace


class Box(Container):
    BLANK = True  # Otherwise Textual would style each line, although the children cover them all.


class View(Box):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "open", "Source", key_display="⏎")]
    DEFAULT_CSS = """
    View { layout: vertical; }
    View > * { height: 1fr; width: 1fr; }
    """

    @dataclass
    class Opened(Message):
        """The user wants to see the source and the suggestions of a row."""

        place: RowPlace

    def place(self) -> RowPlace | None:
        """Returns what the row at the cursor stands for."""
        return None

    def action_open(self) -> None:
        if place := self.place():
            self.post_message(self.Opened(place))

    def show_findings(self) -> None:
        """The browser calls this when patterns or suggestions have arrived, or have failed to."""

    def search(self, words: str) -> None:
        """Shows what matches `words`. The browser calls this whenever the search text changes."""

    def enter(self) -> None:
        """Focuses the view's first widget. The browser calls this when it shows the view."""
        self.screen.set_focus(
            next(widget for widget in self.query("*") if widget.can_focus and widget.display)
        )
