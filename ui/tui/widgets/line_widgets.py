"""Widgets that give Textual finished lines, because its own rendering of a `Text` is too slow."""

from collections.abc import Iterable
from typing import ClassVar

from rich.console import Console, RenderableType
from rich.style import Style
from rich.text import Text
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widget import Widget

from callfold.ui.tui.keys import vi_keys
from callfold.ui.tui.styles import text


class Lines(Widget):
    """Shows the lines that a subclass's `draw` returns, and cuts off what does not fit.

    The lines are cached until the widget's size or style changes, or `redraw` is called.
    """

    ALLOW_SELECT = False
    _drawn_for: tuple[Size, Style] | None = None

    def draw(self) -> Iterable[Text]:
        raise NotImplementedError

    def redraw(self) -> None:
        self._drawn_for = None
        self.refresh()

    def render_lines(self, crop: Region) -> list[Strip]:
        size, base = self.size, self.rich_style
        if self._drawn_for != (size, base):
            self._drawn_for, self._blank = (size, base), Strip.blank(size.width, base)
            self._strips = [_strip(self.app.console, t, size.width, base) for t in self.draw()]
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        return self._strips[y] if y < len(self._strips) else self._blank


class Panel(ScrollView, can_focus=True):
    """A titled area that wraps its contents, and scrolls vertically."""

    BINDINGS: ClassVar = vi_keys("scroll_down", "scroll_up", "scroll_home", "scroll_end")
    ALLOW_SELECT = False
    DEFAULT_CLASSES = "titled"
    DEFAULT_CSS = "Panel { overflow-x: hidden; scrollbar-gutter: stable; }"

    def __init__(self) -> None:
        super().__init__()
        self._parts: list[RenderableType] = []
        self._lines: list[Text | Strip] = []
        self._width = 0

    def show(self, title: str, parts: Iterable[RenderableType], at: float = 0) -> None:
        """Replaces the title and the contents, and scrolls to line `at`."""
        self.border_title, self._parts = text(title), list(parts)
        self._wrap()
        self.refresh()
        self.scroll_to(y=at, animate=False, immediate=True)

    def _wrap(self) -> None:
        console, self._width = self.app.console, self.scrollable_content_region.width
        options, self._lines = console.options.update_width(self._width), []
        for part in self._parts if self._width > 0 else ():
            if isinstance(part, Text) and part.cell_len <= self._width and "\n" not in part.plain:
                # This line needs no wrapping, so it is rendered only when it comes into view.
                # A diff has thousands of lines, and few of them are ever seen.
                self._lines.append(part)
            else:
                self._lines += map(Strip, console.render_lines(part, options, pad=False))
        self.virtual_size = Size(1, len(self._lines))

    def render_lines(self, crop: Region) -> list[Strip]:
        if self._width != self.scrollable_content_region.width:
            self._wrap()  # Wrapping in a handler of Resize would cost another frame.
        self._base = self.rich_style
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        y += self.scroll_offset.y
        line = self._lines[y] if y < len(self._lines) else Strip([])
        return _strip(self.app.console, line, self.size.width, self._base)


def _strip(console: Console, line: Text | Strip, width: int, base: Style) -> Strip:
    style = base
    if isinstance(line, Text):
        style += console.get_style(line.style or "none")  # `render` may omit this base style.
        line = Strip(line.render(console))
    return line.apply_style(style).adjust_cell_length(width, base)
