"""The base classes of the browser's views."""

from textual.containers import Container


class Box(Container):
    BLANK = True  # Otherwise Textual would style each line, although the children cover them all.


class View(Box):
    DEFAULT_CSS = """
    View { layout: vertical; }
    View > * { height: 1fr; width: 1fr; }
    """

    def search(self, words: str) -> None:
        """Shows what matches `words`. The browser calls this whenever the search text changes."""

    def enter(self) -> None:
        """Focuses the view's first widget. The browser calls this when it shows the view."""
        self.screen.set_focus(next(widget for widget in self.query("*") if widget.can_focus))
