"""Textual's widgets with vi's keys, and what every view has in common."""

from collections.abc import Iterable
from typing import ClassVar

from rich.console import Group, RenderableType
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, VerticalScroll
from textual.widgets import Static

from callfold.ui.tui.look import text


def vi_keys(down: str, up: str, top: str, bottom: str, *sideways: str) -> list[BindingType]:
    actions = (down, up, top, bottom, "page_down", "page_up", *sideways)
    keys = (
        "j,down",
        "k,up",
        "g,home",
        "G,end",
        "ctrl+d,pagedown",
        "ctrl+u,pageup",
        "h,left",
        "l,right",
    )
    return [Binding(key, action, show=False) for key, action in zip(keys, actions, strict=False)]


# With priority, it is handled before the next key is sent anywhere.
SEARCH = Binding("slash", "app.search", "Search", priority=True)


class View(Container):
    """One of the tabs."""

    DEFAULT_CSS = """
    View { layout: vertical; }
    View > * { height: 1fr; width: 1fr; }
    """

    def search(self, words: str) -> None:
        """Called at each change of the search."""

    def enter(self) -> None:
        """Called when it comes to the front."""
        self.screen.set_focus(next(widget for widget in self.query("*") if widget.can_focus))


class Panel(VerticalScroll):
    BINDINGS: ClassVar = vi_keys("scroll_down", "scroll_up", "scroll_home", "scroll_end")
    DEFAULT_CLASSES = "titled"

    def compose(self) -> ComposeResult:
        yield Static()

    def show(self, title: str, parts: Iterable[RenderableType], at: float = 0) -> None:
        self.border_title = text(title)
        self.query_one(Static).update(Group(*parts))
        self.scroll_to(y=at, animate=False)
